//! Socket Mode: events over a WebSocket that Errand opens, so that it needs no public address.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use super::Slack;
use crate::net;
use crate::relay::Relay;
use crate::relay::http::acknowledge;

/// Slack pings every few seconds, so a socket this quiet is dead.
const SILENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(60);

impl Slack {
    pub(super) async fn socket_url(&self) -> Result<String> {
        let token = self.app_token.as_ref().context("there is no app token")?;
        let reply = self.call_as(token, "apps.connections.open", json!({})).await?;
        Ok(reply["url"].as_str().context("Slack gave no address for the socket")?.into())
    }

    pub async fn keep_socket_open(self: Arc<Self>, relay: Arc<Relay>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let ((replace, needs_replacing), opened) = (oneshot::channel(), Instant::now());
            let listening = self.clone().listen(relay.clone(), replace);
            // In a task, since a socket that Slack is about to close goes on while the next one opens.
            tokio::spawn(async {
                if let Err(error) = listening.await {
                    tracing::warn!(error = ?error.to_string(), "the socket to Slack failed");
                }
            });
            let _ = needs_replacing.await;
            pause = if opened.elapsed() > MAX_PAUSE { FIRST_PAUSE } else { MAX_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// Drops `replace` when another socket is needed.
    async fn listen(self: Arc<Self>, relay: Arc<Relay>, replace: oneshot::Sender<()>) -> Result<()> {
        let url = Url::parse(&self.socket_url().await?)?;
        let stream = timeout(SILENCE, net::connect_direct(&url)).await??;
        let connecting = timeout(SILENCE, tokio_tungstenite::client_async_tls(url.as_str(), stream));
        // The error can quote the address, which holds a ticket.
        let (mut socket, _) = connecting.await?.map_err(|_| anyhow!("it could not be opened"))?;
        let (mut replace, mut handling) = (Some(replace), FuturesUnordered::new());
        loop {
            tokio::select! {
                Some(taken) = handling.next() => if let Some(id) = taken {
                    socket.send(Message::text(json!({"envelope_id": id}).to_string())).await?;
                },
                received = timeout(SILENCE, socket.next()) => {
                    let Some(message) = received.context("it went silent")?.transpose()? else { return Ok(()) };
                    let mut envelope: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
                    if envelope["type"] == "disconnect" {
                        replace.take();
                    } else if let Some(id) = envelope["envelope_id"].as_str().map(String::from) {
                        let taking = acknowledge(self.clone().handle(relay.clone(), envelope["payload"].take()));
                        handling.push(async move { taking.await.is_success().then_some(id) });
                    }
                }
            }
        }
    }
}
