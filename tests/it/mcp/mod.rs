//! The MCP client, against servers built on the official SDKs and against scripted ones for faults.

mod conformance;
mod faults;
mod listing;
pub mod peers;
mod results;
pub mod scripted;
mod sdk_servers;
mod serving;

use errand::mcp::{CALL_TIMEOUT, LIST_TIMEOUT, McpOutput, McpTools};
use errand::net::{Client, Purpose};
use errand::session::{McpServer, McpTransport};
use serde_json::Value;

use crate::net::wire::{guard, soon};

/// Every test server is sent this, as `Authorization: Bearer`.
const TOKEN: &str = "s3cret/\"t0ken\"+x";

fn config(url: &str, transport: McpTransport) -> McpServer {
    let headers = vec![("Authorization".into(), format!("Bearer {TOKEN}").into())];
    McpServer { url: url.parse().unwrap(), transport, headers }
}

fn client() -> Client {
    Client::guarded(guard("mcp=127.0.0.1"), Purpose::Mcp)
}

/// Connects to one server, with the id `s`.
async fn try_connect(server: &McpServer) -> McpTools {
    let servers = [("s".to_owned(), server.clone())];
    // In a task, as a run does it.
    let connecting = async move {
        McpTools::connect(&client(), servers.iter().map(|(id, server)| (id.as_str(), server)), LIST_TIMEOUT).await
    };
    tokio::spawn(connecting).await.unwrap()
}

async fn connect(url: &str, transport: McpTransport) -> McpTools {
    let toolbox = try_connect(&config(url, transport)).await;
    assert_eq!(toolbox.skipped, []);
    toolbox
}

async fn call(toolbox: &McpTools, name: &str, arguments: Value) -> McpOutput {
    let tool = toolbox.tools.iter().find(|tool| tool.full_name == format!("mcp_s__{name}")).expect(name);
    soon(tool.call(arguments, CALL_TIMEOUT)).await
}
