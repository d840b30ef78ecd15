//! Chromium over the DevTools protocol: one process in the jail, or a remote one, with a context for
//! each session and a runtime for the model's scripts.

mod capture;
mod cdp;
mod chromium;
mod context;
mod dialog;
mod downloads;
mod error;
mod evaluate;
mod frames;
mod instance;
mod intercept;
mod kernel;
mod navigate;
mod observe;
mod page;
mod piece;
mod pool;
mod popups;
mod references;
pub mod script;
mod secrets;
mod shadow;
mod snapshot;
mod traffic;
mod transport;
mod trial;

pub use capture::{Area, Capture, Rect, Tile, TileFormat};
pub use context::{BrowserContext, ScratchPage};
pub use downloads::Download;
pub use error::Error;
pub use frames::{FrameInfo, LoadState};
pub use intercept::Hosted;
pub use kernel::Kernel;
pub use observe::ConsoleLine;
pub use page::{Page, Viewport};
pub use pool::{BrowserTimeouts, Browsers, Settings};
pub use references::Located;
pub use traffic::PageResponse;

use crate::session::bundle;
