use serde_json::{Value, json};

use super::{App, Events, KEY, Response, Sse};

/// An accepted message. It outlives restarts, so each call takes the server.
#[derive(Clone, Debug)]
pub struct Turn {
    pub receipt: Value,
    pub session_id: String,
    /// `/api/sessions/ID`.
    pub path: String,
}

impl Turn {
    pub fn new(receipt: Value) -> Self {
        let session_id = receipt["sessionId"].as_str().unwrap().to_owned();
        Self { path: format!("/api/sessions/{session_id}"), session_id, receipt }
    }

    pub fn field(&self, name: &str) -> &str {
        self.receipt[name].as_str().unwrap()
    }

    pub async fn stream(&self, app: &App) -> Events {
        self.stream_after(app, "").await
    }

    pub async fn stream_after(&self, app: &App, last_event_id: &str) -> Events {
        let headers = [("authorization", &*format!("Bearer {KEY}")), ("last-event-id", last_event_id)];
        Events::open(&format!("{}{}", app.url, self.field("streamUrl")), &headers).await
    }

    /// The stored events, once the turn has ended.
    pub async fn events(&self, app: &App) -> Vec<Sse> {
        let mut events = self.stream(app).await.rest().await;
        events.retain(|event| event.id.is_some());
        assert_eq!(events.last().unwrap().kind, "run.completed");
        events
    }

    /// Waits for the turn to end, and returns the data of its `run.completed`.
    pub async fn end(&self, app: &App) -> Value {
        self.events(app).await.pop().unwrap().data
    }

    /// Waits for the turn to end with a ready deliverable, and returns the value.
    pub async fn value(&self, app: &App) -> Value {
        let mut end = self.end(app).await;
        assert_eq!(end["deliverable"]["status"], "ready", "{end}");
        end["deliverable"]["value"].take()
    }

    /// A GET under the session's path.
    pub async fn get(&self, app: &App, route: &str) -> Value {
        app.get(&format!("{}{route}", self.path)).await
    }

    /// The session's `agent/status`.
    pub async fn status(&self, app: &App) -> Value {
        self.get(app, "/agent/status").await
    }

    pub async fn request_status(&self, app: &App) -> Value {
        app.get(self.field("statusUrl")).await
    }

    pub async fn messages(&self, app: &App) -> Vec<Value> {
        self.get(app, "/messages").await["messages"].as_array().unwrap().clone()
    }

    /// The transcript's parts of one type, such as `tool-result`, less what was preloaded.
    pub async fn parts(&self, app: &App, kind: &str) -> Vec<Value> {
        self.all_parts(app).await.filter(|part| part["type"] == kind && part["preloaded"].is_null()).collect()
    }

    /// The results that Errand loaded before a turn's first step.
    pub async fn preloaded(&self, app: &App) -> Vec<Value> {
        self.all_parts(app).await.filter(|part| part["preloaded"].is_string()).collect()
    }

    async fn all_parts(&self, app: &App) -> impl Iterator<Item = Value> {
        self.messages(app).await.into_iter().flat_map(|message| message["parts"].as_array().unwrap().clone())
    }

    pub async fn try_send(&self, app: &App, body: Value) -> Response {
        app.post(&format!("{}/agent/messages", self.path), body).await
    }

    pub async fn send(&self, app: &App, text: &str) -> Self {
        Self::new(self.try_send(app, json!({"text": text})).await.expect(202))
    }

    pub async fn cancel(&self, app: &App) -> Value {
        app.call("POST", &format!("{}/agent/cancel", self.path), "").await.expect(200)
    }
}

pub fn kinds(events: &[Sse]) -> Vec<&str> {
    events.iter().map(|event| event.kind.as_str()).collect()
}
