//! Carries a connection's messages over a pair of pipes or a WebSocket, until either side ends.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use url::Url;

use super::Error;
use super::cdp::CdpConnection;

const MAX_MESSAGE: usize = 64 << 20;
const BUFFER: usize = 64 << 10;

/// Each message ends with a NUL byte.
pub(super) async fn over_pipes(
    connection: &Arc<CdpConnection>,
    mut outgoing: UnboundedReceiver<String>,
    mut commands: pipe::Sender,
    answers: pipe::Receiver,
) {
    let write = async {
        let mut batch = Vec::new();
        while outgoing.recv_many(&mut batch, 64).await > 0 {
            batch.push(String::new());
            commands.write_all(batch.join("\0").as_bytes()).await.ok()?;
            batch.clear();
        }
        Some(())
    };
    let read = async {
        let mut answers = BufReader::with_capacity(BUFFER, answers);
        let mut skipping = false;
        loop {
            let mut message = Vec::new();
            (&mut answers).take(MAX_MESSAGE as u64).read_until(0, &mut message).await.ok()?;
            let whole = message.pop()? == 0;
            match (skipping, whole) {
                (false, true) => connection.receive(&message),
                (false, false) if message.len() + 1 == MAX_MESSAGE => {
                    connection.fail_command(&message, "the answer is larger than the limit of 64 MiB");
                }
                _ => {}
            }
            skipping = !whole;
        }
    };
    let _: Option<()> = tokio::select! { ended = write => ended, ended = read => ended };
    connection.close();
}

/// Connects, then carries the messages on a task of its own.
pub(super) async fn over_websocket(
    connection: Arc<CdpConnection>,
    mut outgoing: UnboundedReceiver<String>,
    url: &SecretString,
    name: &str,
) -> Result<(), Error> {
    let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE)).max_frame_size(Some(MAX_MESSAGE));
    // Services document addresses such as `wss://host?token=…`. Parsing adds the `/` that a request line needs.
    let url = Url::parse(url.expose_secret()).map(String::from).unwrap_or_default();
    let connecting = tokio_tungstenite::connect_async_with_config(url, Some(config), true);
    let (socket, _) = connecting.await.map_err(|error| {
        let why = match error {
            // This one quotes the address, which usually holds a token.
            tungstenite::Error::Url(_) | tungstenite::Error::HttpFormat(_) => {
                "it is not a ws:// or wss:// address that can be reached".into()
            }
            other => other.to_string(),
        };
        Error::Unavailable(format!("could not connect to {name}: {why}"))
    })?;
    let (mut sink, mut stream) = socket.split();
    tokio::spawn(async move {
        let write = async {
            while let Some(message) = outgoing.recv().await {
                sink.send(Message::text(message)).await?;
            }
            sink.close().await
        };
        let read = async {
            while let Some(Ok(message)) = stream.next().await {
                if let Message::Text(text) = message {
                    connection.receive(text.as_bytes());
                }
            }
        };
        tokio::select! { _ = write => {}, () = read => {} }
        connection.close();
    });
    Ok(())
}
