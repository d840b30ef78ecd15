//! The one way out: the HTTP client, the event-stream reader, the address guard and the proxy that
//! puts the browser and the shell behind the same guard.

mod allowlist;
mod client;
mod dial;
mod egress;
mod error;
mod guard;
mod in_flight;
mod proxy;
mod ranges;
mod response;
mod socket;
pub mod sse;
mod threads;
mod tls;
mod transport;
mod upstream;

pub use allowlist::{Allowlist, InvalidAllowlist};
pub use client::{Client, Repeatable, connect_direct};
pub use egress::{EgressProxy, InvalidProxy};
pub use error::Error;
pub use guard::{Guard, Purpose, Refused};
pub use in_flight::Timeouts;
pub use proxy::Proxy;
pub use response::Response;
pub use ureq::http;
