//! Every later version must open the data directories in `tests/fixtures`, one for each released database version, and
//! finish their open runs. `v4` was written by commit b4ce271.
//!
//! `WRITE_FIXTURE=1 ERRAND_UNDER_TEST=RELEASED_BINARY cargo test --test it promises::fixture::the_newest` writes the newest.

use std::fs;
use std::path::Path;

use axum::http::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ask, assert_sound, begin, database, done, files_in, model, query, with_files};
use crate::standin::{Fault, Gate, Reply, StandIn};
use crate::support::{App, Site, Turn, assert_has, eventually};

/// Stands in the fixture for the receiver's address, which differs in each run.
const RECEIVER: &str = "http://receiver.example";

fn copy(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

fn readdress(database: &rusqlite::Connection, from: &str, to: &str) {
    database.execute("UPDATE profiles SET profile = replace(profile, ?, ?)", [from, to]).unwrap();
    database.execute("UPDATE deliveries SET receiver = replace(receiver, ?, ?)", [from, to]).unwrap();
}

fn spawn(objectives: &[&str]) -> Reply {
    let agents: Vec<_> = objectives.iter().map(|objective| json!({"objective": objective})).collect();
    Reply::call("spawn_agents", json!({"agents": agents}))
}

async fn write(fixture: &Path) {
    let never = Gate::new();
    let model = model(move |seen| match (seen.user_texts[0].split('.').next().unwrap(), seen.results.len()) {
        ("finished", 0) => Reply::call("view_image", json!({"source": "dot.png"})),
        ("finished", _) => done(),
        ("parked", _) => ask(),
        ("backingOff", _) => Reply::fault(Fault::Overloaded),
        ("parent", _) => spawn(&["running."]).and_call("wait_for_agents", json!({})),
        ("reader", 0) => Reply::call("read_file", json!({"path": "note.txt"})),
        ("collector", 0 | 2) => spawn(&[if seen.results.is_empty() { "early." } else { "late." }]),
        ("collector", 1) => Reply::call("wait_for_agents", json!({})),
        ("early" | "late", _) => Reply::call("submit_result", json!({"result": seen.user_texts[0]})),
        (_, 0) => Reply::call("list_evidence", json!({})),
        _ => done().held(&never),
    })
    .await;
    let receiver = Site::start(async |_| StatusCode::BAD_GATEWAY).await;
    let mut app = App::with(&model, &[("ERRAND_MODEL_RETRY_BASE", "10m"), ("ERRAND_WEBHOOK_RETRY_BASE", "10m")]).await;
    let mut finished = with_files("kept");
    finished["callback"] = json!({"url": receiver.url, "secret": "a-test-secret", "events": ["run.completed"]});
    let mut receipts = json!({});
    for (name, fields, event) in [
        ("finished", finished, "run.completed"),
        ("parked", json!({}), "input.requested"),
        ("backingOff", json!({}), "run.retrying"),
        ("parent", json!({"subAgents": true}), "agent.spawned"),
        ("running", json!({}), "tool.completed"),
        ("reader", with_files(&format!("{0}middle{0}", ".".repeat(20_000))), "tool.completed"),
        ("collector", json!({"subAgents": true}), "agent.completed"),
    ] {
        let turn = begin(&app, &format!("{name}."), fields).await;
        turn.stream(&app).await.until(event).await;
        receipts[name] = turn.receipt;
    }
    receipts["queued"] = Turn::new(receipts["running"].clone()).send(&app, "Next.").await.receipt;
    let waiting = "SELECT (SELECT count(*) FROM turns WHERE state = 'parked') + (SELECT sum(failures) FROM deliveries)";
    eventually(async || (query::<i64>(&app, waiting) == 3).then_some(())).await;
    let follow_up = json!({"text": "Read it.", "files": [{"path": "later.txt", "text": "attached"}]});
    receipts["attached"] = Turn::new(receipts["reader"].clone()).try_send(&app, follow_up).await.expect(202);
    let ended = "SELECT count(*) FROM events WHERE kind = 'agent.completed'";
    eventually(async || (query::<i64>(&app, ended) == 2).then_some(())).await;
    app.signal(Signal::KILL).await;

    let _ = fs::remove_dir_all(fixture);
    ["workspaces", "evidence"].iter().for_each(|kind| copy(&app.data().join(kind), &fixture.join(kind)));
    let database = database(&app);
    readdress(&database, &receiver.url, RECEIVER);
    database.execute("VACUUM INTO ?", [fixture.join("errand.db").to_str()]).unwrap();
    fs::write(fixture.with_extension("json"), format!("{receipts:#}\n")).unwrap();
}

#[tokio::test]
async fn the_first_format_opens_and_its_open_runs_finish() {
    open_and_finish("v1").await;
}

#[tokio::test]
async fn the_newest_released_format_opens_whole_and_its_open_runs_finish() {
    if std::env::var_os("WRITE_FIXTURE").is_some() {
        write(&folder("v4")).await;
    }
    let (app, _model, receipts) = open_and_finish("v4").await;
    let last_result = async |name: &str| {
        let turn = Turn::new(receipts[name].clone());
        turn.end(&app).await;
        turn.parts(&app, "tool-result").await.pop().unwrap()["output"].as_str().unwrap().to_owned()
    };
    assert_has(last_result("reader").await, "..middle..");
    assert_has(last_result("parked").await, "That one.");
    let collected = last_result("collector").await;
    assert!(collected.contains(r#""result":"late.""#) && !collected.contains(r#""result":"early.""#), "{collected}");
    let attached = Turn::new(receipts["attached"].clone());
    attached.value(&app).await;
    assert_eq!(app.call("GET", &format!("{}/files/later.txt", attached.path), "").await.text(), "attached");
}

fn folder(version: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version)
}

async fn open_and_finish(version: &str) -> (App, StandIn, Value) {
    let fixture = folder(version);
    let receipts: Value = serde_json::from_slice(&fs::read(fixture.with_extension("json")).unwrap()).unwrap();
    let turn = |name: &str| Turn::new(receipts[name].clone());
    let model = model(|seen| match (seen.user_texts[0].split('.').next().unwrap(), &seen.results[..]) {
        ("reader", [long]) => Reply::call("read_tool_result", json!({"id": long.call_id, "offset": 16_000})),
        ("collector", [_, _, _]) => Reply::call("wait_for_agents", json!({})),
        _ => done(),
    });
    let (model, receiver) = (model.await, Site::receiver().await);
    let mut app = App::start(&model).await;
    app.signal(Signal::KILL).await;
    fs::remove_dir_all(app.data()).unwrap();
    copy(&fixture, &app.data());
    readdress(&database(&app), RECEIVER, &receiver.url);
    // Whatever today's date, the back-offs are over and the question is still open.
    let moved = "UPDATE turns SET due_at = iif(state = 'parked', 1 << 60, 1) WHERE due_at IS NOT NULL;
                 UPDATE deliveries SET due_at = 1 WHERE due_at IS NOT NULL";
    database(&app).execute_batch(moved).unwrap();
    app.launch().await;

    assert_eq!(turn("parked").status(&app).await["pendingInput"]["question"], "Which one?");
    turn("parked").send(&app, "That one.").await;
    for name in ["finished", "parked", "backingOff", "parent", "running", "queued"] {
        assert_eq!(turn(name).value(&app).await, json!({"answer": "yes"}), "{name}");
        assert_eq!(turn(name).end(&app).await["runId"] == receipts[name]["runId"], name != "backingOff");
    }
    let (finished, hook) = (turn("finished"), receiver.wait_for(1).await.remove(0));
    assert_eq!(hook.json()["data"], finished.end(&app).await);
    assert!(hook.header("x-coframe-signature").starts_with("sha256="));
    assert_eq!(app.call("GET", &format!("{}/files/note.txt", finished.path), "").await.text(), "kept");
    let picture = finished.get(&app, "/evidence").await["evidence"][0]["id"].as_str().unwrap().to_owned();
    assert!(app.call("GET", &format!("{}/evidence/{picture}", finished.path), "").await.bytes.starts_with(b"\x89PNG"));
    assert_eq!(app.get("/api/sessions?q=parent").await["sessions"][0]["sessionId"], turn("parent").session_id);
    assert_sound(&app);
    (app, model, receipts)
}
