//! The MCP client: the tools of remote servers, in protocol versions 2024-11-05 to 2026-07-28.
//!
//! rmcp speaks the protocol. It reaches a server through `endpoint`, which is our guarded HTTP client, by `streamable`
//! HTTP or by the `legacy_sse` transport that rmcp has dropped.

mod content;
mod endpoint;
mod error;
mod input_schema;
mod legacy_sse;
mod names;
mod normalize;
mod server;
mod streamable;
mod tools;

pub use content::{McpImage, McpOutput};
pub use tools::{CALL_TIMEOUT, LIST_TIMEOUT, McpTool, McpTools, Skipped};
