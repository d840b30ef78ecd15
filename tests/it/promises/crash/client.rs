//! A backend that retries as a careful one would, and writes down all that it is told.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use errand::net::http::Request;
use errand::net::{self, Timeouts};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::batches::Batch;
use super::team::Thread;
use super::world::World;
use crate::promises::schema;
use crate::support::{App, KEY, PATIENCE, Sse, Turn};

#[derive(Default)]
pub struct Stage {
    /// `None` while the server is down.
    pub url: Option<String>,
    pub is_over: bool,
}

pub struct Accepted {
    pub text: String,
    pub turn: Turn,
    /// As they came, over however many connections. Answers to questions are not followed.
    pub events: Vec<Sse>,
}

#[derive(Default)]
pub struct Session {
    pub messages: Vec<Accepted>,
    pub was_cancelled: bool,
    pub needs_approval: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub sessions: Vec<Session>,
    pub batches: Vec<Batch>,
    pub threads: Vec<Thread>,
}

/// By its id, so that a decision which is sent again is the same.
pub fn approves(approval: &str) -> bool {
    !approval.ends_with(['0', '1', '2', '3'])
}

pub struct Client {
    pub(super) world: Arc<World>,
    stage: watch::Receiver<Stage>,
    http: net::Client,
    pub(super) rng: StdRng,
    pub(super) job: u64,
}

impl Client {
    pub fn new(world: Arc<World>, stage: watch::Receiver<Stage>, seed: u64, number: u64) -> Self {
        let rng = StdRng::seed_from_u64(seed << 8 | number);
        Self { world, stage, http: net::Client::direct(), rng, job: number * 1_000_000 }
    }

    /// Each of the first six clients makes sessions, and the next three keep to batches, Slack and Linear.
    pub async fn work(mut self, number: u64) -> Ledger {
        let mut ledger = Ledger::default();
        while !self.stage.borrow().is_over {
            match number {
                0..6 => ledger.sessions.push(self.session().await),
                6 => ledger.batches.push(self.batch().await),
                _ => ledger.threads.push(self.thread(number == 7).await),
            }
        }
        ledger
    }

    async fn session(&mut self) -> Session {
        let (text, needs_approval) = (self.next_job(), self.rng.random_ratio(1, 3));
        let body = json!({
            "tools": {"approve": Vec::from_iter(needs_approval.then_some("mcp_bank__pay"))},
            "messages": App::messages(&text),
            "idempotencyKey": text,
            "outputSchema": schema(),
            "subAgents": self.rng.random_bool(0.5),
            "capabilities": {"sandbox": self.rng.random_ratio(1, 12), "browser": false},
            "mcpServers": {"bank": {"url": self.world.mcp.url}},
            "callback": {"url": self.world.receiver.url},
        });
        let first = self.submit("/api/session", text, body).await.unwrap();
        let path = format!("{}/agent", first.turn.path);
        let mut session = Session { messages: vec![first], was_cancelled: false, needs_approval };
        let mut answers = Vec::new();
        for at in 0.. {
            if session.messages.len() < 3 && self.rng.random_ratio(1, 3) {
                let text = self.next_job();
                let body = json!({"text": text, "idempotencyKey": text});
                session.messages.push(self.submit(&format!("{path}/messages"), text, body).await.unwrap());
            }
            let Some(message) = session.messages.get_mut(at) else { break };
            let mut cancel_after = self.rng.random_ratio(1, 6).then(|| self.rng.random_range(0..6));
            while message.events.last().is_none_or(|event| event.kind != "run.completed") {
                if cancel_after.take_if(|after| message.events.len() >= *after).is_some() {
                    session.was_cancelled = true;
                    assert_eq!(self.post(&format!("{path}/cancel"), &json!({})).await.0, 200);
                }
                let (approvals, questions): (Vec<_>, _) =
                    self.listen(message).await.into_iter().partition(|id| id.starts_with("approval-"));
                for id in approvals {
                    let decided =
                        self.post(&format!("{path}/approvals/{id}"), &json!({"approve": approves(&id)})).await;
                    assert!(matches!(decided.0, 200 | 409), "{decided:?}");
                }
                for question in questions {
                    let text = format!("answer-{question}");
                    let body = json!({"text": text, "idempotencyKey": text, "inputId": question});
                    answers.extend(self.submit(&format!("{path}/messages"), text, body).await);
                }
            }
        }
        session.messages.extend(answers);
        session
    }

    pub(super) fn next_job(&mut self) -> String {
        self.job += 1;
        format!("job-{};", self.job)
    }

    /// `None` for an answer that came too late.
    async fn submit(&mut self, path: &str, text: String, body: Value) -> Option<Accepted> {
        let (status, receipt) = self.post(path, &body).await;
        assert!(matches!(status, 201 | 202 | 409), "{receipt}");
        (status != 409).then(|| Accepted { text, turn: Turn::new(receipt), events: Vec::new() })
    }

    pub(super) async fn post(&mut self, path: &str, body: &Value) -> (u16, Value) {
        let (status, bytes) = self.call("POST", path, &[], body.to_string()).await;
        (status, serde_json::from_slice(&bytes).unwrap())
    }

    /// Tries until there is an answer.
    pub(super) async fn call(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&'static str, String)],
        body: String,
    ) -> (u16, Vec<u8>) {
        loop {
            let mut request = self.request(method, path, 0, body.clone().into()).await;
            for (name, value) in headers {
                request.headers_mut().insert(*name, value.parse().unwrap());
            }
            let read = |mut response: net::Response| Some((response.status.as_u16(), response.bytes(1 << 20).ok()?));
            if let Ok(Some(answer)) = self.http.send(request, Timeouts::total(PATIENCE), read).await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Reads some events and hangs up. Returns the ids of the questions and approvals among them.
    async fn listen(&mut self, message: &mut Accepted) -> Vec<String> {
        let after = message.events.last().and_then(|event| event.id).unwrap_or(0);
        let request = self.request("GET", message.turn.field("streamUrl"), after, Bytes::new()).await;
        let read = |response: net::Response| {
            let (status, mut reader, mut events) = (response.status, response.events(), Vec::<Sse>::new());
            while events.len() < 4 && events.iter().all(|event| !event.kind.ends_with(".requested")) {
                let more = reader.read(|event| {
                    let (id, data) =
                        (event.id.map(|id| id.parse().unwrap()), serde_json::from_str(event.data).unwrap());
                    events.extend(id.is_some().then(|| Sse { id, kind: event.name.into(), data }));
                });
                if !more.unwrap_or(false) {
                    break;
                }
            }
            (status, events)
        };
        let Ok((status, events)) = self.http.send(request, Timeouts::total(PATIENCE), read).await else {
            return vec![];
        };
        assert_eq!(status, 200, "an accepted request has no stream: {}", message.turn.receipt);
        for event in &events {
            let is_interrupted = event.data["summary"].as_str().is_some_and(|text| text.contains("by a restart"));
            let outcome = event.data["outcome"].as_str().or(is_interrupted.then_some("interrupted effect"));
            self.world.memory.exercised.lock().extend(outcome.into_iter().chain([&*event.kind]).map(String::from));
        }
        let id = |event: &Sse| event.data["inputId"].as_str().or(event.data["approvalId"].as_str()).unwrap().to_owned();
        let asked = events.iter().filter(|event| event.kind.ends_with(".requested")).map(id).collect();
        message.events.extend(events);
        asked
    }

    async fn request(&mut self, method: &str, path: &str, after: u64, body: Bytes) -> Request<Bytes> {
        let url = self.stage.wait_for(|stage| stage.url.is_some()).await.unwrap().url.clone().unwrap();
        let request = Request::builder().method(method).uri(url + path).header("last-event-id", after);
        request.header("authorization", format!("Bearer {KEY}")).body(body).unwrap()
    }
}
