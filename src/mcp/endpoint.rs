//! HTTP with one server: its headers, its redirects, and its answers as a stream of events.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use rmcp::model::ClientJsonRpcMessage;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sse_stream::Sse;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::error::{Error, OWN_CODE, describe};
use super::{LIST_TIMEOUT, normalize};
use crate::net::http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use crate::net::http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use crate::net::sse::MAX_EVENT_BYTES;
use crate::net::{self, Client, Repeatable, Response, Timeouts};
use crate::session::McpServer;

pub(super) const SESSION_ID: &str = "mcp-session-id";
const CALL: &str = "tools/call";
const EVENT_STREAM: &str = "text/event-stream";
/// A call has its own deadline, and an event stream may be quiet for a whole turn.
const NO_DEADLINE: Timeouts = Timeouts { total: None, idle: Duration::from_secs(24 * 60 * 60) };
const MIN_RETRY_MILLIS: u64 = 20;
const MAX_REDIRECTS: usize = 4;
const MAX_ERROR_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(super) struct Endpoint {
    client: Client,
    /// It moves only within its origin, which alone may see `headers`.
    url: Arc<Mutex<Url>>,
    headers: HeaderMap,
}

/// A successful response. A JSON body reads as events too. Dropping `events` closes the connection.
pub(super) struct Received {
    pub session_id: Option<String>,
    /// `None` if the body holds no MCP message.
    pub events: Option<BoxStream<'static, Sse>>,
}

impl Endpoint {
    pub fn new(client: &Client, server: &McpServer) -> Result<Self, Error> {
        let headers = server.headers.iter().map(|(name, value)| {
            let header = HeaderName::try_from(name.trim()).ok().zip(value.expose_secret().trim().parse().ok());
            header
                .ok_or_else(|| Error::Protocol(format!("the header {name} holds characters that HTTP does not allow")))
        });
        let (headers, url) = (headers.collect::<Result<_, _>>()?, Arc::new(Mutex::new(server.url.clone())));
        Ok(Self { client: client.clone(), url, headers })
    }

    /// Sends all further requests to `reference`.
    pub fn move_to(&self, from: Option<&Url>, reference: &str) -> Result<(), Error> {
        let mut url = self.url.lock();
        *url = from.unwrap_or(&url).join(reference).ok().filter(|to| to.origin() == url.origin()).ok_or_else(|| {
            Error::Protocol("the server points to another origin, where its headers are not sent; use that URL".into())
        })?;
        Ok(())
    }

    pub async fn post(&self, message: &ClientJsonRpcMessage, mut headers: HeaderMap) -> Result<Received, Error> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let message = json!(message);
        match self.send(Method::POST, headers, &message).await {
            Err(Error::Net(net::Error::Transport(why))) if message["method"] == CALL => {
                Err(Error::Protocol(format!("{why}; the tool may or may not have run")))
            }
            received => received,
        }
    }

    pub async fn listen(&self, mut headers: HeaderMap) -> Result<Option<BoxStream<'static, Sse>>, Error> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        Ok(self.send(Method::GET, headers, &Value::Null).await?.events)
    }

    pub async fn send(&self, method: Method, headers: HeaderMap, message: &Value) -> Result<Received, Error> {
        let is_call = message["method"] == CALL;
        let timeouts = if is_call || method == Method::GET { NO_DEADLINE } else { Timeouts::total(LIST_TIMEOUT) };
        let body = if message.is_null() { Bytes::new() } else { message.to_string().into() };
        for _ in 0..=MAX_REDIRECTS {
            let url = self.url.lock().clone();
            let request = Request::builder().method(&method).uri(url.as_str()).body(body.clone());
            let mut request = request.map_err(|why| Error::Protocol(format!("the server's URL is unusable: {why}")))?;
            request.headers_mut().clone_from(&self.headers);
            request.headers_mut().extend(headers.clone());
            if !is_call {
                request.extensions_mut().insert(Repeatable);
            }
            match exchange(self.client.clone(), request, timeouts, message["id"].clone()).await? {
                Hop::Received(received) => return Ok(received),
                Hop::Redirected(location) => self.move_to(Some(&url), &location)?,
            }
        }
        Err(Error::Protocol("the server redirects too many times".into()))
    }
}

enum Hop {
    Received(Received),
    Redirected(String),
}

/// Returns at the head of an event stream, while a network thread goes on reading it.
async fn exchange(client: Client, request: Request<Bytes>, timeouts: Timeouts, id: Value) -> Result<Hop, Error> {
    let is_get = request.method() == Method::GET;
    let ((opened, mut stream_opened), (sender, mut events)) = (oneshot::channel(), mpsc::channel(16));
    let read = move |mut response: Response| {
        let session_id = response.header(SESSION_ID).map(String::from);
        match (response.status.as_u16(), response.header(LOCATION)) {
            (200..=299, _) => {}
            (307 | 308, Some(location)) => return Ok(Some(Hop::Redirected(location.into()))),
            (301..=303, Some(location)) if is_get => return Ok(Some(Hop::Redirected(location.into()))),
            _ => return Err(refusal(response)),
        }
        if response.header(CONTENT_TYPE).is_some_and(|kind| kind.trim().to_lowercase().starts_with(EVENT_STREAM)) {
            let _ = opened.send(session_id);
            forward_events(response, &id, &sender);
            return Ok(None);
        }
        let messages = normalize::messages(&response.bytes(MAX_EVENT_BYTES)?, &id);
        let events = (!messages.is_empty()).then(|| stream::iter(messages).map(|it| Sse::default().data(it)).boxed());
        Ok(Some(Hop::Received(Received { session_id, events })))
    };
    let mut reading = Box::pin(async move { client.send(request, timeouts, read).await });
    let session_id = tokio::select! {
        biased;
        Ok(session_id) = &mut stream_opened => session_id,
        read = &mut reading => match read?? {
            Some(hop) => return Ok(hop),
            None => stream_opened.try_recv().unwrap_or_default(),
        },
    };
    let events = stream::poll_fn(move |context| {
        let _cancels_when_dropped = &reading;
        events.poll_recv(context)
    });
    Ok(Hop::Received(Received { session_id, events: Some(events.boxed()) }))
}

fn forward_events(response: Response, id: &Value, sender: &mpsc::Sender<Sse>) {
    let (mut reader, send) = (response.events(), |event| drop(sender.blocking_send(event)));
    let last = loop {
        let more = reader.read(|event| match event.name {
            "message" => {
                normalize::messages(event.data.as_bytes(), id).into_iter().for_each(|it| send(Sse::default().data(it)))
            }
            name => send(Sse::default().event(name).data(event.data)),
        });
        match more {
            Ok(true) => {}
            Err(error @ net::Error::TooLarge { .. }) => {
                let error =
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": OWN_CODE, "message": error.to_string()}});
                // The empty id keeps rmcp from fetching the same event again.
                break Sse::default().id("").data(error.to_string());
            }
            // Tells rmcp where and when to resume.
            _ => {
                let retry = reader.parser().retry().map(|pause| MIN_RETRY_MILLIS.max(pause.as_millis() as u64));
                break Sse { id: reader.parser().last_id().map(Into::into), retry, ..Sse::default() };
            }
        }
    };
    send(last);
}

fn refusal(mut response: Response) -> Error {
    let body = response.prefix(MAX_ERROR_BYTES);
    let text = match serde_json::from_slice::<Value>(&body) {
        Ok(json) => match json["error"]["message"].as_str() {
            Some(message) => describe(message, json["error"].get("data")),
            // Serialised again, so that its escapes are the ones that redaction looks for.
            None => json.to_string(),
        },
        Err(_) => String::from_utf8_lossy(&body).trim().into(),
    };
    Error::Status { status: response.status, text }
}
