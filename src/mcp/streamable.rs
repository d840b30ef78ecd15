//! rmcp's Streamable HTTP transport, on our client.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::{BoxStream, StreamExt};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpError::{self, Client, ServerDoesNotSupportSse};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpPostResponse,
};
use serde_json::Value;
use sse_stream::Sse;

use super::endpoint::{Endpoint, Received, SESSION_ID};
use super::error::Error;
use crate::net;
use crate::net::http::{HeaderMap, HeaderName, HeaderValue, Method};

const MAX_RESUMES: usize = 3;

pub(super) fn transport(endpoint: Endpoint) -> StreamableHttpClientTransport<Endpoint> {
    let mut resumes = ExponentialBackoff::default();
    resumes.max_times = Some(MAX_RESUMES);
    // `RemoteServer` replaces a lost session, for both transports.
    let mut config = StreamableHttpClientTransportConfig::default().reinit_on_expired_session(false);
    config.retry_config = Arc::new(resumes);
    StreamableHttpClientTransport::with_client(endpoint, config)
}

fn headers(protocol: HashMap<HeaderName, HeaderValue>, session: Option<&str>, last_event: Option<&str>) -> HeaderMap {
    let ids = [(SESSION_ID, session), ("last-event-id", last_event)].into_iter();
    let ids = ids.filter_map(|(name, id)| Some((HeaderName::from_static(name), id?.parse().ok()?)));
    protocol.into_iter().chain(ids).collect()
}

/// The endpoint knows its own URL and credentials, so rmcp's are unused.
impl StreamableHttpClient for Endpoint {
    type Error = Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        protocol: HashMap<HeaderName, HeaderValue>,
    ) -> Result<StreamableHttpPostResponse, StreamableHttpError<Error>> {
        match self.post(&message, headers(protocol, session.as_deref(), None)).await {
            Ok(_) if !matches!(message, ClientJsonRpcMessage::Request(_)) => Ok(StreamableHttpPostResponse::Accepted),
            Ok(Received { events: Some(events), session_id }) => {
                Ok(StreamableHttpPostResponse::Sse(events.map(Ok).boxed(), session_id))
            }
            Ok(_) => Err(Client(Error::Protocol("the server's reply is no MCP answer; check the URL".into()))),
            Err(error) => Err(Client(if session.is_some() { error.or_session_lost() } else { error })),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        protocol: HashMap<HeaderName, HeaderValue>,
    ) -> Result<(), StreamableHttpError<Error>> {
        self.send(Method::DELETE, headers(protocol, Some(&session), None), &Value::Null).await.map(drop).map_err(Client)
    }

    /// Only resumes an answer. A standing stream would hold a thread for notifications that Errand has no use for.
    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        protocol: HashMap<HeaderName, HeaderValue>,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, StreamableHttpError<Error>> {
        let last_event = last_event.ok_or(ServerDoesNotSupportSse)?;
        match self.listen(headers(protocol, session.as_deref(), Some(&last_event))).await {
            Ok(Some(events)) => Ok(events.map(Ok).boxed()),
            Err(error @ Error::Net(net::Error::Transport(_))) => Err(Client(error)),
            // rmcp gives up at this error, and tries again after others.
            _ => Err(ServerDoesNotSupportSse),
        }
    }
}
