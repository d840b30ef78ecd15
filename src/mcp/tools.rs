//! The tools of one turn's servers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::error::Error;
use super::server::RemoteServer;
use super::{McpOutput, input_schema, names};
use crate::net::Client;
use crate::session::text::excerpt;
use crate::session::{McpServer, Redactor};

/// For connecting to all of a turn's servers and listing their tools.
pub const LIST_TIMEOUT: Duration = Duration::from_secs(15);
pub const CALL_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REASON_CHARS: usize = 400;
const MAX_FAILURE_CHARS: usize = 4000;

#[derive(Debug, Default)]
pub struct McpTools {
    /// In the order of the servers, then in each server's own.
    pub tools: Vec<McpTool>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skipped {
    pub server: String,
    pub reason: String,
}

/// A server's session closes when the last of its tools is dropped.
pub struct McpTool {
    /// `mcp_<id>__<tool>`, for the tool policy to match. Unlike the other fields it is not redacted.
    pub full_name: String,
    /// What the model calls it: the full name wherever providers accept that.
    pub wire_name: String,
    pub description: String,
    pub input_schema: Value,
    remote_name: String,
    server: Arc<RemoteServer>,
    redactor: Arc<Redactor>,
}

impl McpTools {
    /// Lists all servers at once. One that fails, or is not done within `limit`, is skipped.
    pub async fn connect<'a>(
        client: &Client,
        servers: impl IntoIterator<Item = (&'a str, &'a McpServer)>,
        limit: Duration,
    ) -> Self {
        let servers: Vec<_> = servers.into_iter().collect();
        let listings = join_all(servers.iter().map(|(id, config)| list(client, id, config, limit)).collect::<Vec<_>>());
        let (mut all, mut owners) = (Self::default(), Vec::new());
        for (listing, (id, _)) in listings.await.into_iter().zip(&servers) {
            match listing {
                Ok(tools) => all.tools.extend(tools),
                Err(skipped) => all.skipped.push(skipped),
            }
            owners.resize(all.tools.len(), *id);
        }
        let shown: Vec<_> = all.tools.iter().map(|tool| tool.redactor.text(tool.remote_name.clone())).collect();
        let tools: Vec<_> = owners.into_iter().zip(shown.iter().map(String::as_str)).collect();
        let wire_names = names::wire_names(&tools, &servers.iter().map(|(id, _)| *id).collect::<Vec<_>>());
        for (tool, wire_name) in all.tools.iter_mut().zip(wire_names) {
            tool.wire_name = wire_name;
        }
        all
    }

    pub fn get(&self, wire_name: &str) -> Option<&McpTool> {
        self.tools.iter().find(|tool| tool.wire_name == wire_name)
    }
}

/// One server's tools, still without wire names.
async fn list(client: &Client, id: &str, config: &McpServer, limit: Duration) -> Result<Vec<McpTool>, Skipped> {
    let redactor = Arc::new(config.redactor());
    let listing = timeout(limit, async {
        let server = RemoteServer::connect(client, config).await?;
        Ok((server.list().await?, Arc::new(server)))
    });
    let late = |_| Err(Error::Protocol(format!("the server did not list its tools within {limit:?}")));
    let ((listed, rejected), server) = listing.await.unwrap_or_else(late).map_err(|error| Skipped {
        server: id.into(),
        reason: excerpt(&redactor.text(error.to_string()), MAX_REASON_CHARS),
    })?;
    for tool in rejected {
        let tool = excerpt(&redactor.text(tool), MAX_REASON_CHARS);
        tracing::warn!(server = id, ?tool, "an MCP tool is left out, because its x-mcp-header marks are invalid");
    }
    let tools = listed.into_iter().map(|tool| McpTool {
        full_name: names::full_name(id, &tool.name),
        wire_name: String::new(),
        description: redactor.text(tool.description.unwrap_or_default().into()),
        input_schema: input_schema::fit(redactor.json(Arc::unwrap_or_clone(tool.input_schema).into())),
        remote_name: tool.name.into(),
        server: server.clone(),
        redactor: redactor.clone(),
    });
    Ok(tools.collect())
}

impl McpTool {
    /// Every failure is an [`McpOutput`] for the model. Dropping the future cancels the call.
    pub async fn call(&self, arguments: Value, limit: Duration) -> McpOutput {
        let call = async {
            match arguments {
                Value::Object(arguments) => self.server.call(&self.remote_name, arguments).await,
                Value::Null => self.server.call(&self.remote_name, Map::new()).await,
                _ => Err(Error::Protocol("the arguments must be a JSON object".into())),
            }
        };
        let why = match timeout(limit, call).await {
            Ok(Ok(result)) => {
                let mut output = McpOutput::of(&result);
                output.text = self.redactor.text(output.text);
                for image in &mut output.images {
                    image.media_type = self.redactor.text(std::mem::take(&mut image.media_type));
                }
                return output;
            }
            Ok(Err(error)) => excerpt(&self.redactor.text(error.to_string()), MAX_FAILURE_CHARS),
            Err(_) => format!("no answer came within {limit:?}, so it was cancelled; it may still have taken effect"),
        };
        McpOutput { text: format!("The call failed: {why}"), images: Vec::new(), is_error: true }
    }
}

impl std::fmt::Debug for McpTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpTool").field("wire_name", &self.wire_name).finish_non_exhaustive()
    }
}
