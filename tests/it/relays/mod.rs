//! Slack and Linear, against stand-ins on loopback.

mod linear;
pub mod linear_standin;
mod slack;
pub mod slack_standin;

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::response::Response;
use errand::session::Timestamp;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, declared, eventually, installed};

const SECRET: &str = "signing-secret";
const PINGS: &str = "Done, <!here> <@U9> @ana: **two** plans.";

/// When a stand-in answers a post that it has stored.
#[derive(Default)]
pub struct Answers {
    pub delay_ms: AtomicU64,
    /// A post with this text in it is never answered.
    withheld: Mutex<Option<&'static str>>,
}

impl Answers {
    async fn give(self: Arc<Self>, stored: Option<String>, answer: Response) -> Response {
        let Some(post) = stored else { return answer };
        let is_withheld = self.withheld.lock().is_some_and(|text| post.contains(text));
        if is_withheld {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(Duration::from_millis(self.delay_ms.load(Ordering::SeqCst))).await;
        answer
    }
}

/// Acts by the words of the newest message.
async fn model(gate: &Gate) -> StandIn {
    let gate = gate.clone();
    StandIn::scripted(Dialect::Chat, move |seen| match seen.last_user_text() {
        _ if seen.kind == Kind::Structured => Reply::json(json!({"price": if seen.mentions("dear") { 12 } else { 9 }})),
        text if text.contains("Wait.") && seen.results.is_empty() => Reply::call("list_files", json!({})),
        text if text.contains("Wait.") => Reply::text("Late.").held(&gate),
        _ if !seen.results.is_empty() => Reply::text(format!("Got: {}", seen.last_result())),
        text if text.contains("Ask.") => {
            Reply::call("elicit_user_input", json!({"question": "Which?", "options": ["Red", "Blue"]}))
        }
        text if text.contains("Write.") => Reply::call("write_file", json!({"path": "a.txt", "content": "x"})),
        text if text.contains("Hide.") => Reply::call("write_file", json!({"path": "a.txt", "content": "x\u{202e}y"})),
        text if text.contains("Read.") => Reply::call("read_file", json!({"path": "note.txt"})),
        text if text.contains("Long.") => Reply::text("A & B <are> long.\n".repeat(3000)),
        _ => Reply::text(PINGS),
    })
    .await
}

pub fn sign(text: &str) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(text).finalize().into_bytes(),
    )
}

pub fn slack_headers(body: &str, sent: Timestamp) -> [(&'static str, String); 2] {
    let time = sent.0 / 1000;
    let signature = format!("v0={}", sign(&format!("v0:{time}:{body}")));
    [("x-slack-request-timestamp", time.to_string()), ("x-slack-signature", signature)]
}

/// The newest session's deliveries, once its result has been delivered.
async fn settled_deliveries(app: &App) -> Vec<Value> {
    let path = format!("/api/sessions/{}/deliveries", sessions(app).await[0]["sessionId"].as_str().unwrap());
    let is_sent = |it: &Value| it["event"] == "run.completed" && it["status"] == "delivered";
    eventually(async || app.get(&path).await["deliveries"].as_array().cloned().filter(|all| all.iter().any(is_sent)))
        .await
}

async fn sessions(app: &App) -> Vec<Value> {
    app.get("/api/sessions").await["sessions"].as_array().unwrap().clone()
}

/// The line of `errand doctor` about one check.
async fn doctor(app: &App, check: &str) -> String {
    let output = app.command(&["doctor"]).env("PATH", "/nowhere").output().await.unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    report.lines().find(|line| line.split_whitespace().nth(1) == Some(check)).expect(&report).into()
}

/// A Python with the packages that `vet.py` needs. The first call may take minutes.
async fn python() -> std::path::PathBuf {
    let steps = ["python3 -m venv venv", "venv/bin/python -m pip install -r requirements.txt"];
    let home = tokio::task::spawn_blocking(move || installed("relays", "relays", &["requirements.txt"], &steps));
    home.await.unwrap().join("venv/bin/python")
}

/// Runs one check of `vet.py`.
async fn vet(check: &str, argument: &str, input: Value) {
    let mut command = tokio::process::Command::new(python().await);
    command
        .env_clear()
        .arg(declared("relays", "vet.py"))
        .args([check, argument])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
