//! The older HTTP+SSE transport: one long GET names the URL to post to, and carries every answer.

use futures_util::stream::{BoxStream, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use sse_stream::Sse;

use super::endpoint::Endpoint;
use super::error::Error;
use crate::net::http::HeaderMap;

/// Dropping it closes the stream, which ends the session.
pub(super) struct LegacySse {
    endpoint: Endpoint,
    events: BoxStream<'static, Sse>,
    /// Has the protocol version once the server has chosen one.
    headers: HeaderMap,
}

impl LegacySse {
    pub async fn open(endpoint: Endpoint) -> Result<Self, Error> {
        if let Some(mut events) = endpoint.listen(HeaderMap::new()).await? {
            while let Some(event) = events.next().await {
                if event.event.as_deref() == Some("endpoint") {
                    endpoint.move_to(None, event.data.unwrap_or_default().trim())?;
                    return Ok(Self { endpoint, events, headers: HeaderMap::new() });
                }
            }
        }
        let why = r#"the server sent no SSE `endpoint` event; if it speaks Streamable HTTP, use type "http""#;
        Err(Error::Protocol(why.into()))
    }
}

impl Transport<RoleClient> for LegacySse {
    /// The other transport's, so that both fail alike.
    type Error = StreamableHttpError<Error>;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Self::Error>> + 'static {
        let (endpoint, headers) = (self.endpoint.clone(), self.headers.clone());
        async move {
            let posted = endpoint.post(&message, headers).await;
            posted.map(drop).map_err(|error| StreamableHttpError::Client(error.or_session_lost()))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let Sse { event: None, data: Some(data), .. } = self.events.next().await? else { continue };
            let Ok(message) = serde_json::from_str(&data) else { continue };
            if let ServerJsonRpcMessage::Response(response) = &message
                && let rmcp::model::ServerResult::InitializeResult(result) = &response.result
            {
                self.headers.insert("mcp-protocol-version", result.protocol_version.as_str().parse().ok()?);
            }
            return Some(message);
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}
