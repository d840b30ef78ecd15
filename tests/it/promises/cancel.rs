//! Cancel and delete stop whatever a turn has going, and win or lose cleanly against its ending.

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::{begin, calls, done, files_in, model, query};
use crate::standin::{Gate, Reply};
use crate::support::{App, Hit, Site, Turn, eventually, kinds, soon};

const ROUTES: [(&str, &str); 2] = [("POST", "/agent/cancel"), ("DELETE", "")];

/// Prints how long `stopped` took, for `--nocapture`.
async fn stop(app: &App, turn: &Turn, (method, route): (&str, &str), what: &str, stopped: impl Future<Output = ()>) {
    let began = std::time::Instant::now();
    app.call(method, &format!("{}{route}", turn.path), "").await.expect(200);
    soon(stopped).await;
    println!("{method} stopped {what} in {:?}", began.elapsed());
    if method == "POST" {
        assert_eq!(turn.end(app).await["outcome"], "cancelled");
        assert_eq!(turn.parts(app, "tool-call").await.len(), turn.parts(app, "tool-result").await.len());
    }
}

/// A page or MCP server that never answers a GET or a tool call, and counts those that are still waiting.
async fn tar_pit() -> (Site, watch::Receiver<usize>) {
    struct Waiting(watch::Sender<usize>);
    impl Drop for Waiting {
        fn drop(&mut self) {
            self.0.send_modify(|count| *count -= 1);
        }
    }
    let (waiting, count) = watch::channel(0);
    let answer = async |hit: Hit, waiting: watch::Sender<usize>| {
        let request: Value = serde_json::from_slice(&hit.body).unwrap_or_default();
        let result = match request["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}),
            Some("tools/list") => json!({"tools": [{"name": "hang", "inputSchema": {"type": "object"}}]}),
            method if method == Some("tools/call") || hit.path == "/page" => {
                waiting.send_modify(|count| *count += 1);
                let _waiting = Waiting(waiting);
                std::future::pending().await
            }
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    (Site::start(move |hit| answer(hit, waiting.clone())).await, count)
}

/// Has the model make a call that hangs on the tar pit, and expects the connection to close.
async fn assert_call_stops(tool: &'static str, input: fn(String) -> Value, capabilities: Value) {
    let (site, mut waiting) = tar_pit().await;
    let input = input(format!("{}/page", site.url));
    let model = model(move |_| Reply::call(tool, input.clone())).await;
    let app = App::start(&model).await;
    for route in ROUTES {
        let turn =
            begin(&app, "Go.", json!({"capabilities": capabilities, "mcpServers": {"pit": {"url": site.url}}})).await;
        soon(waiting.wait_for(|count| *count > 0)).await.unwrap();
        stop(&app, &turn, route, tool, async { drop(waiting.wait_for(|count| *count == 0).await) }).await;
    }
}

#[tokio::test]
async fn an_mcp_call_is_stopped() {
    assert_call_stops("mcp_pit__hang", |_| json!({}), json!({"sandbox": false})).await;
}

#[tokio::test]
async fn a_fetch_is_stopped() {
    assert_call_stops("fetch_url", |url| json!({"url": url}), json!({"sandbox": false})).await;
}

#[tokio::test]
async fn a_browser_is_stopped() {
    assert_call_stops("browser_execute", |url| json!({"code": format!("await page.goto('{url}')")}), json!({})).await;
}

#[tokio::test]
async fn a_shell_is_stopped_with_all_that_it_started() {
    let marker = format!("7654321.{}", std::process::id());
    let command = format!("trap '' TERM HUP; setsid sleep {marker} & while :; do date >now; done");
    let model = model(move |_| Reply::call("run_shell", json!({"command": command}))).await;
    let app = App::start(&model).await;
    let is_running = || {
        let mut commands =
            std::fs::read_dir("/proc").unwrap().flatten().flat_map(|it| std::fs::read(it.path().join("cmdline")));
        commands.any(|command| command == format!("sleep\0{marker}\0").as_bytes())
    };
    for route in ROUTES {
        let turn = begin(&app, "Go.", json!({"capabilities": {"browser": false}})).await;
        eventually(async || is_running().then_some(())).await;
        stop(&app, &turn, route, "run_shell", eventually(async || (!is_running()).then_some(()))).await;
        assert_eq!(app.data().join("workspaces").join(&turn.session_id).exists(), route.0 == "POST");
    }
}

#[tokio::test]
async fn a_model_stream_is_stopped_and_so_is_a_grandchilds() {
    for (route, depth) in ROUTES.into_iter().flat_map(|route| [(route, 0), (route, 2)]) {
        let gate = Gate::new();
        let never = gate.clone();
        let model = model(move |seen| match seen.user_texts[0].matches("deeper").count() {
            level if level == depth => Reply::text("Half a reply").held_midway(&never),
            level => calls([
                ("spawn_agents", json!({"agents": [{"objective": "deeper ".repeat(level + 1)}]})),
                ("wait_for_agents", json!({})),
            ]),
        })
        .await;
        let app = App::start(&model).await;
        let turn = begin(&app, "Go.", json!({"subAgents": true})).await;
        gate.reached().await;
        stop(&app, &turn, route, &format!("a stream at depth {depth}"), gate.abandoned()).await;
        assert_eq!(query::<i64>(&app, "SELECT count(*) FROM turns WHERE outcome IS NOT 'cancelled'"), 0);
    }
}

#[tokio::test]
async fn a_finishing_turn_either_wins_or_loses() {
    let (stepped, mut steps) = mpsc::unbounded_channel();
    let model = model(move |_| stepped.send(()).map(|()| done()).unwrap()).await;
    let (app, receiver) = (App::start(&model).await, Site::receiver().await);
    let mut hooks = 0;
    for round in 0..60 {
        let callback = json!({"url": receiver.url, "events": ["run.completed"]});
        let fields = if round % 2 == 0 { json!({"callback": callback}) } else { super::with_files("gone") };
        let turn = begin(&app, "Go.", fields).await;
        let stream = turn.stream(&app).await;
        steps.recv().await;
        tokio::time::sleep(std::time::Duration::from_micros(round * round * 8)).await;
        if round % 2 == 1 {
            app.call("DELETE", &turn.path, "").await.expect(200);
            assert!(kinds(&stream.rest().await).iter().filter(|kind| **kind == "run.completed").count() <= 1);
            app.call("GET", &turn.path, "").await.error(404, "not_found");
            continue;
        }
        let won = turn.cancel(&app).await["cancelled"] == 1;
        let end = stream.rest().await.pop().unwrap().data;
        let expected = if won { ["cancelled", "failed"] } else { ["succeeded", "ready"] };
        assert_eq!([&end["outcome"], &end["deliverable"]["status"]], expected);
        assert_eq!(turn.parts(&app, "data-deliverable").await.len(), 1);
        hooks += 1;
        assert_eq!(receiver.wait_for(hooks).await.last().unwrap().json()["data"], end);
    }
    assert_eq!(files_in(&app.data().join("workspaces")).len(), 0);
    assert_eq!(query::<i64>(&app, "SELECT count(*) FROM events WHERE kind = 'run.completed'"), 30);
    assert_eq!(
        query::<i64>(&app, "SELECT count(*) FROM messages WHERE session_id NOT IN (SELECT id FROM sessions)"),
        0
    );
}

#[tokio::test]
async fn a_tools_write_that_comes_after_the_cancel_is_refused() {
    use errand::session::{Origin, Requirements};
    use errand::store::{Error, NewSession, Store};
    use errand::turn::{Capacity, NewTurn, Turns};
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("errand.db")).unwrap();
    let turns = Turns::new(store, Capacity { max_runs: 1, ..Capacity::default() });
    let mut claims = turns.start().await.unwrap();
    let session = NewSession {
        idempotency_key: None,
        key_id: None,
        user_id: None,
        source: Default::default(),
        title: String::new(),
        metadata: serde_json::value::to_raw_value(&json!({})).unwrap(),
        profile: Default::default(),
        warnings: Vec::new(),
    };
    let first = NewTurn::of_text("Go.", Origin::External, Default::default());
    turns.write(|change| change.create_session(session, first)).await.unwrap();
    let lease = claims.recv().await.unwrap().lease;
    let save = || lease.write(|tx, session| tx.set_note(session, &Requirements::default()));
    let (session, before) = (lease.session.clone(), save());
    let (cancelled, after) = (turns.write(move |change| change.cancel(&session)), save());
    assert!(matches!((before.await, cancelled.await, after.await), (Ok(()), Ok(1), Err(Error::RunClosed))));
    assert!(lease.is_revoked());
}

#[tokio::test]
async fn an_answer_that_the_run_never_took_is_still_in_the_transcript() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| if seen.mentions("Ask.") { super::ask() } else { done().held(&held) }).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let turn = begin(&app, "Ask.", json!({})).await;
    begin(&app, "Take the slot.", json!({})).await;
    gate.reached().await;
    turn.send(&app, "This one.").await;
    assert_eq!(turn.status(&app).await["pendingInput"], Value::Null);
    turn.cancel(&app).await;
    assert!(turn.parts(&app, "tool-result").await[0]["output"].as_str().unwrap().starts_with("This one."));
}
