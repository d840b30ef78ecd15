//! The one integration-test binary.

mod appliance;
mod batches;
mod browser;
mod editing;
mod mcp;
mod net;
pub mod page;
mod promises;
mod provider;
mod relays;
mod sandbox;
mod schema;
mod sessions;
pub mod standin;
pub mod support;
mod values;
