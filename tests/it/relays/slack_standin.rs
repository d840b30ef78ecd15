//! Slack's Web API and Socket Mode.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::{Answers, SECRET};
use crate::support::{Site, eventually, soon};

pub struct SlackApi {
    pub site: Site,
    sockets: TcpListener,
    /// The next message is refused for its rate.
    pub is_throttled: Arc<AtomicBool>,
    /// Those that are posted and not deleted, as they were first sent.
    pub messages: watch::Sender<Vec<Value>>,
    pub answers: Arc<Answers>,
}

impl SlackApi {
    pub async fn start() -> Self {
        let (sockets, is_throttled) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(false)));
        let (address, throttled) = (sockets.local_addr().unwrap(), is_throttled.clone());
        let (messages, answers) = (watch::Sender::<Vec<Value>>::default(), Arc::new(Answers::default()));
        let (kept, given, count) = (messages.clone(), answers.clone(), AtomicU32::new(1));
        let site = Site::start(move |hit| {
            let (method, mut stored) = (hit.path.trim_start_matches('/'), None);
            let token = if method == "apps.connections.open" { "Bearer xapp-test" } else { "Bearer xoxb-test" };
            let form: HashMap<String, String> = serde_urlencoded::from_bytes(&hit.body).unwrap_or_default();
            let ok = |mut fields: Value| {
                fields["ok"] = true.into();
                Json(fields).into_response()
            };
            let reply = match method {
                _ if hit.header("authorization") != token => {
                    Json(json!({"ok": false, "error": "invalid_auth"})).into_response()
                }
                "chat.postMessage" if throttled.swap(false, Ordering::SeqCst) => {
                    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
                }
                "chat.postMessage" => {
                    let (mut message, ts) = (hit.json(), format!("9.{}", count.fetch_add(1, Ordering::SeqCst)));
                    message["ts"] = json!(ts);
                    stored = Some(message.to_string());
                    kept.send_modify(|messages| messages.push(message));
                    ok(json!({"ts": ts}))
                }
                "chat.delete" => {
                    let ts = hit.json()["ts"].take();
                    kept.send_modify(|messages| messages.retain(|message| message["ts"] != ts));
                    ok(json!({}))
                }
                // One message to a page, since Slack may give fewer than were asked for.
                "conversations.replies" => {
                    let (kept, at) = (kept.borrow(), form.get("cursor").map_or(0, |cursor| cursor.parse().unwrap()));
                    let mut rest = kept.iter().filter(|message| message["thread_ts"] == form["ts"]).skip(at);
                    let (page, next) = (Vec::from_iter(rest.next()), rest.next().map(|_| (at + 1).to_string()));
                    ok(json!({"messages": page, "response_metadata": {"next_cursor": next.unwrap_or_default()}}))
                }
                "files/note.txt" => "from Slack".into_response(),
                "files/busy" => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                "auth.test" => ok(json!({"team_id": "T1", "team": "Acme", "user_id": "UBOT", "user": "errand"})),
                "users.info" => ok(json!({"user": match &*form["user"] {
                    "UGUEST" => json!({"team_id": "T1", "is_restricted": true}),
                    "UOTHER" => json!({"team_id": "T2"}),
                    "UGRID" => json!({"team_id": "T2", "enterprise_user": {"teams": ["T2", "T1"]}}),
                    _ => json!({"team_id": "T1", "real_name": "Ana"}),
                }})),
                _ => ok(json!({"url": format!("ws://{address}/link?ticket=1")})),
            };
            given.clone().give(stored, reply)
        })
        .await;
        Self { site, sockets, is_throttled, messages, answers }
    }

    pub fn settings(&self) -> [(&str, &str); 3] {
        [("SLACK_BOT_TOKEN", "xoxb-test"), ("SLACK_SIGNING_SECRET", SECRET), ("ERRAND_SLACK_URL", &self.site.url)]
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
