//! Slack's Web API and Socket Mode.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{Site, eventually, soon};

pub struct SlackApi {
    pub site: Site,
    sockets: TcpListener,
    /// The next message is refused for its rate.
    pub is_throttled: Arc<AtomicBool>,
}

impl SlackApi {
    pub async fn start() -> Self {
        let (sockets, is_throttled) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(false)));
        let (address, throttled) = (sockets.local_addr().unwrap(), is_throttled.clone());
        let site = Site::start(move |hit| {
            let method = hit.path.trim_start_matches('/');
            let token = if method == "apps.connections.open" { "Bearer xapp-test" } else { "Bearer xoxb-test" };
            let user = String::from_utf8_lossy(&hit.body).replace("user=", "");
            let reply = match method {
                _ if hit.header("authorization") != token => Json(json!({"ok": false, "error": "invalid_auth"})).into_response(),
                "chat.postMessage" if throttled.swap(false, Ordering::SeqCst) => {
                    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
                }
                "files/note.txt" => "from Slack".into_response(),
                _ => Json(json!({
                    "ok": true, "ts": "9.9", "url": format!("ws://{address}/link?ticket=1"), "team_id": "T1", "team": "Acme", "user_id": "UBOT",
                    "user": if method == "auth.test" { json!("errand") } else {
                        json!({"real_name": "Ana", "is_restricted": user == "UGUEST", "team_id": if user == "UOTHER" { "T2" } else { "T1" }})
                    },
                }))
                .into_response(),
            };
            async { reply }
        })
        .await;
        Self { site, sockets, is_throttled }
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.site.hits().iter().filter(|hit| hit.path[1..] == *method).map(|hit| hit.json()).collect()
    }

    /// The first call of `method` that has `text` anywhere in it.
    pub async fn called(&self, method: &str, text: &str) -> Value {
        eventually(async || self.calls(method).into_iter().find(|call| call.to_string().contains(text))).await
    }

    pub async fn posted(&self, text: &str) -> Value {
        self.called("chat.postMessage", text).await
    }

    pub async fn accept(&self) -> SlackSocket {
        let stream = soon(self.sockets.accept()).await.unwrap().0;
        let mut socket = SlackSocket(tokio_tungstenite::accept_async(stream).await.unwrap());
        socket.send(json!({"type": "hello", "num_connections": 1})).await;
        socket
    }
}

pub struct SlackSocket(WebSocketStream<TcpStream>);

impl SlackSocket {
    pub async fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).await.unwrap();
    }

    /// Returns once it is acknowledged.
    pub async fn deliver(&mut self, id: &str, payload: Value) {
        self.send(json!({"type": "events_api", "envelope_id": id, "payload": payload, "retry_attempt": 0})).await;
        let reply = loop {
            if let Message::Text(text) = soon(self.0.next()).await.unwrap().unwrap() {
                break text;
            }
        };
        assert_eq!(reply.parse::<Value>().unwrap(), json!({"envelope_id": id}));
    }
}
