//! The commands' side of the API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use clap::Args;
use serde_json::Value;
use tokio::sync::mpsc;
use url::Url;

use super::settings::{variable, web_url};
use crate::net::http::{Method, Request, StatusCode, header, request};
use crate::net::{self, Client, Timeouts};
use crate::session::EventKind;

const MAX_REPLY_BYTES: usize = 256 << 20;
/// Several missed heartbeats.
const TIMEOUTS: Timeouts = Timeouts { total: None, idle: Duration::from_secs(60) };
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const MAX_RECONNECTS: u32 = 120;

#[derive(Args)]
pub struct ServerArgs {
    /// The server's address. The key is read from ERRAND_API_KEY
    #[arg(long = "server", env = "ERRAND_SERVER", default_value = "http://127.0.0.1:8787", value_name = "URL", value_parser = web_url, global = true)]
    url: Url,
}

pub struct Api {
    base: String,
    key: String,
    client: Client,
}

impl ServerArgs {
    pub fn connect(&self) -> anyhow::Result<Api> {
        let key = variable("ERRAND_API_KEY")
            .context("set ERRAND_API_KEY to the server's key; `errand keys create` makes one")?;
        Ok(Api { base: self.url.as_str().trim_end_matches('/').into(), key, client: Client::direct() })
    }
}

/// The API's path for a session, whatever characters the id was typed with.
pub fn session_path(id: &str) -> String {
    let id = id.trim().rsplit("/edit/").next().unwrap_or(id);
    format!("/api/sessions/{}", escaped(id))
}

/// Safe in a path and in a query.
pub fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl Api {
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", variable("ERRAND_PUBLIC_URL").as_deref().unwrap_or(&self.base).trim_end_matches('/'))
    }

    fn request(&self, method: Method, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.base));
        request.header(header::AUTHORIZATION, format!("Bearer {}", self.key))
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<Value> {
        let request = self.request(method, path).header(header::CONTENT_TYPE, "application/json");
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into())?;
        let answered = self.client.send(request, TIMEOUTS, read_reply).await;
        answered
            .with_context(|| format!("cannot reach {}; start it with `errand serve`, or pass --server", self.base))?
    }

    /// Tries again while the server cannot be reached or a proxy answers for it, as during a restart.
    pub async fn get_patiently(&self, path: &str) -> anyhow::Result<Value> {
        for _ in 0..MAX_RECONNECTS {
            let read = |response: net::Response| (!response.status.is_server_error()).then(|| read_reply(response));
            let request = self.request(Method::GET, path).body(Bytes::new())?;
            if let Ok(Some(reply)) = self.client.send(request, TIMEOUTS, read).await {
                return reply;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
        self.call(Method::GET, path, None).await
    }

    pub async fn download(&self, path: &str, mut file: impl std::io::Write + Send + 'static) -> anyhow::Result<()> {
        let copy = move |mut response: net::Response| match response.status.is_success() {
            true => Ok(std::io::copy(&mut response, &mut file).and_then(|_| file.flush())?),
            false => read_reply(response).map(drop),
        };
        self.client.send(self.request(Method::GET, path).body(Bytes::new())?, TIMEOUTS, copy).await?
    }

    /// Sends each event of a request, reconnecting through restarts, until `run.completed`.
    pub async fn follow(&self, stream_url: &str, events: mpsc::UnboundedSender<Value>) -> anyhow::Result<()> {
        let (mut last_id, mut failures) = (String::new(), 0);
        loop {
            let request = self.request(Method::GET, stream_url).header("last-event-id", &last_id).body(Bytes::new())?;
            let events = events.clone();
            match self.client.send(request, TIMEOUTS, move |response| relay(response, &events)).await {
                Ok(relayed) => match relayed? {
                    Relayed::Completed => return Ok(()),
                    Relayed::Dropped(Some(id)) => (last_id, failures) = (id, 0),
                    Relayed::Dropped(None) => failures += 1,
                },
                Err(_) => failures += 1,
            }
            if failures > MAX_RECONNECTS {
                bail!("lost the connection to {}; the session goes on there", self.base);
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

fn read_reply(mut response: net::Response) -> anyhow::Result<Value> {
    let status = response.status;
    let reply: Value = serde_json::from_slice(&response.bytes(MAX_REPLY_BYTES)?)
        .map_err(|_| anyhow!("the server answered {status} without JSON; is --server the address of Errand?"))?;
    match reply["error"].as_str() {
        _ if status.is_success() => Ok(reply),
        _ if status == StatusCode::UNAUTHORIZED => bail!("the server does not accept the key in ERRAND_API_KEY"),
        Some(error) => bail!("{error}"),
        None => bail!("the server answered {status}"),
    }
}

enum Relayed {
    Completed,
    /// With the last id seen, if any.
    Dropped(Option<String>),
}

fn relay(response: net::Response, events: &mpsc::UnboundedSender<Value>) -> anyhow::Result<Relayed> {
    if response.status.is_server_error() {
        return Ok(Relayed::Dropped(None));
    } else if response.status != StatusCode::OK {
        return read_reply(response).map(|_| Relayed::Completed);
    }
    let (mut reader, mut last_id, mut is_complete) = (response.events(), None, false);
    while !is_complete {
        let more = reader.read(|event| {
            last_id = event.id.map(String::from).or(last_id.take());
            is_complete |= event.name == EventKind::RunCompleted.as_str();
            let _ = events.send(serde_json::from_str(event.data).unwrap_or_default());
        });
        if !matches!(more, Ok(true)) && !is_complete {
            return Ok(Relayed::Dropped(last_id));
        }
    }
    Ok(Relayed::Completed)
}
