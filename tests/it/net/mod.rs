//! The HTTP client, event streams, the address guard and the proxy, on loopback only.

mod client;
mod environment;
mod guard;
mod proxy;
pub mod wire;
