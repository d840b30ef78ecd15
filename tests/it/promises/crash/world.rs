//! All that is outside the server and remembers through its crashes: the model, an MCP server, a webhook receiver,
//! Slack and Linear.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::promises::{ask, calls, done, schema};
use crate::relays::linear_standin::LinearApi;
use crate::relays::slack_standin::SlackApi;
use crate::standin::{Dialect, Fault, Kind, Reply, Seen, StandIn};
use crate::support::{Hit, Site, soon};

/// What a run must have gone through before it may pass.
const EXERCISES: [&str; 12] = [
    "input.answered",
    "agent.completed",
    "compaction.completed",
    "run.retrying",
    "deliverable.ready",
    "correction",
    "cancelled",
    "interrupted effect",
    "approval.decided",
    "batch.completed",
    "slack",
    "linear",
];

pub struct World {
    pub model: StandIn,
    pub mcp: Site,
    pub receiver: Site,
    pub slack: SlackApi,
    pub linear: LinearApi,
    pub memory: Arc<Memory>,
}

#[derive(Default)]
pub struct Memory {
    seed: u64,
    /// Counts calls from the server, which is the clock that kills go by.
    ticks: watch::Sender<u64>,
    /// How many calls each job has made. A reply that a crash swallowed is not given again.
    calls: Mutex<HashMap<u64, u64>>,
    /// By job, the missed values that a correction was asked of.
    pub corrected: Mutex<HashMap<u64, HashSet<String>>>,
    pub exercised: Mutex<HashSet<String>>,
    pub ended_batches: watch::Sender<HashSet<String>>,
}

impl World {
    pub async fn start(seed: u64) -> Self {
        let memory = Arc::new(Memory { seed, ..Memory::default() });
        let [for_model, for_mcp, for_receiver] = [(); 3].map(|()| memory.clone());
        let receive = move |hit: Hit| {
            if hit.header("x-coframe-event") == "batch.completed" {
                for_receiver
                    .ended_batches
                    .send_modify(|ended| ended.extend(hit.json()["batchId"].as_str().map(Into::into)));
            }
            let is_down = for_receiver.tick() % 16 == 0;
            async move { if is_down { StatusCode::BAD_GATEWAY } else { StatusCode::OK } }
        };
        let (slack, linear) = (SlackApi::start().await, LinearApi::start().await);
        // Slow enough for kills to land between a post and its answer.
        [&slack.answers, &linear.answers].iter().for_each(|answers| answers.delay_ms.store(15, Ordering::SeqCst));
        Self {
            slack,
            linear,
            model: StandIn::start(Dialect::Anthropic, move |seen| for_model.reply(seen)).await,
            mcp: Site::start(move |hit| serve_mcp(for_mcp.clone(), hit)).await,
            receiver: Site::start(receive).await,
            memory,
        }
    }

    /// The fields of a session whose questions nobody answers.
    pub fn unattended(&self) -> Value {
        json!({
            "outputSchema": schema(),
            "capabilities": {"sandbox": false, "browser": false},
            "mcpServers": {"bank": {"url": self.mcp.url}},
            "limits": {"maxWaitSeconds": 0},
        })
    }

    pub async fn after(&self, ticks: u64) {
        let until = *self.memory.ticks.borrow() + ticks;
        soon(self.memory.ticks.subscribe().wait_for(|now| *now >= until)).await.unwrap();
    }

    pub fn unexercised(&self) -> Vec<&str> {
        let exercised = self.memory.exercised.lock();
        EXERCISES.into_iter().filter(|name| !exercised.contains(*name)).collect()
    }
}

impl Memory {
    fn tick(&self) -> u64 {
        let mut now = 0;
        self.ticks.send_modify(|ticks| (now, *ticks) = (*ticks, *ticks + 1));
        now
    }

    fn reply(&self, seen: &Seen) -> Reply {
        let token = format!("token-{}", self.tick());
        let act = || ("mcp_bank__pay", json!({"token": token}));
        if seen.kind == Kind::Probe {
            return Reply::probe();
        } else if seen.kind == Kind::Step && seen.tools.is_empty() {
            return Reply::text("Notes on the work so far.");
        } else if seen.offers("submit_result") {
            return calls([if seen.results.is_empty() { act() } else { ("submit_result", json!({"result": "ok"})) }]);
        }

        // A quoted tool result, such as the transcript, names earlier jobs.
        let mut asked = seen.user_texts.iter().rev().filter(|text| !text.contains("<tool_output>"));
        let marked = asked.find_map(|text| text.rsplit_once("job-")?.1.split_once(';'));
        let job: u64 = marked.expect("every request names its job").0.parse().unwrap();
        let call = *self.calls.lock().entry(job).and_modify(|calls| *calls += 1).or_default();
        let mut rng = StdRng::seed_from_u64(self.seed << 48 ^ job << 8 ^ call);
        if seen.kind == Kind::Structured {
            if let Some(missed) = seen.assistant_texts.last().filter(|text| text.contains("far too long")) {
                self.corrected.lock().entry(job).or_default().insert(missed.clone());
                self.exercised.lock().insert("correction".into());
            }
            let answer = if rng.random_ratio(1, 3) { format!("{token} is far too long an answer") } else { token };
            return Reply::json(json!({"answer": answer}));
        }
        match rng.random_range(0..14) {
            _ if call > 6 => done(),
            0 | 1 => calls([act()]),
            2 => {
                calls([act(), ("list_transcript", json!({})), ("mcp_bank__pay", json!({"token": format!("{token}b")}))])
            }
            3 => ask(),
            4 => calls([
                ("spawn_agents", json!({"agents": [{"objective": "Pay."}, {"objective": "Pay too."}]})),
                ("wait_for_agents", json!({})),
            ]),
            5 | 6 => Reply::text("Thinking aloud. ".repeat(600)).and_call("list_evidence", json!({})),
            7 if call < 4 => Reply::fault(Fault::Overloaded),
            8 if call < 4 => done().then_silence(),
            9..12 if seen.offers("run_shell") => {
                Reply::call("run_shell", json!({"command": format!("echo {token} >>paid")}))
            }
            _ => done(),
        }
    }
}

async fn serve_mcp(memory: Arc<Memory>, hit: Hit) -> Response {
    let request: Value = serde_json::from_slice(&hit.body).unwrap_or_default();
    let result = match request["method"].as_str() {
        Some("initialize") => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
        Some("tools/list") => json!({"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}),
        Some("tools/call") => {
            // Slow enough for kills to land inside it.
            tokio::time::sleep(Duration::from_millis(memory.tick() % 20)).await;
            json!({"content": [{"type": "text", "text": "Paid."}]})
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}
