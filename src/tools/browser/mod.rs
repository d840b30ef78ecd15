//! The tools that look at pages and act on them.

mod capture;
mod execute;
mod files;
mod open;
mod read;
mod recipe;
mod view;

pub use capture::{CapturePreview, Screenshot, keep_capture};
pub use execute::BrowserExecute;
pub use open::{Browsing, OpenPage};
pub use read::{BrowserSearch, DomQuery, InspectFrames, SaveCleanedHtml};
pub use recipe::{RecipeRun, SeenPage};
