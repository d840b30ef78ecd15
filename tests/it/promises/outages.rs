//! A provider that serves nobody is waited for, and one request's trouble is its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{begin, database, done, model, query};
use crate::page::Visitor;
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, eventually, soon};

const WAITS: (&str, &str) = ("ERRAND_MODEL_RETRY_FOR", "");

/// A model that fails every call while the flag is up.
async fn flaky(failure: Reply) -> (StandIn, Arc<AtomicBool>) {
    flaky_with(failure, Reply::probe()).await
}

/// The same, with this reply to each probe but the first.
async fn flaky_with(failure: Reply, later_probes: Reply) -> (StandIn, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let flag = is_down.clone();
    let model = StandIn::start(Dialect::Anthropic, move |seen| match seen.kind {
        _ if flag.load(SeqCst) => failure.clone(),
        Kind::Probe if seen.number == 0 => Reply::probe(),
        Kind::Probe => later_probes.clone(),
        Kind::Step => done(),
        Kind::Structured => Reply::json(json!({"answer": "yes"})),
    });
    (model.await, is_down)
}

async fn until_held(app: &App, count: i64) {
    let held = "SELECT count(*) FROM turns WHERE state = 'parked' AND resume";
    eventually(async || (query::<i64>(app, held) >= count).then_some(())).await;
}

#[tokio::test]
async fn turns_wait_out_an_outage_and_a_restart_with_one_call_at_a_time() {
    for fault in [Fault::Overloaded, Fault::Quota] {
        let (model, is_down) = flaky(Reply::fault(fault)).await;
        let mut app = App::with(&model, &[WAITS, ("ERRAND_MAX_RUNS", "4"), ("ERRAND_MODEL_RETRY_BASE", "50ms")]).await;
        begin(&app, "Go.", json!({})).await.value(&app).await;
        is_down.store(true, SeqCst);
        let turns = join_all((0..40).map(|_| begin(&app, "Go.", json!({})))).await;
        until_held(&app, 38).await;
        app.restart().await;
        until_held(&app, 38).await;
        // In passing, it may wait for a slot.
        let reason = async || turns[39].status(&app).await["waitingFor"].to_string();
        eventually(async || reason().await.contains("the provider to answer again: anthropic/").then_some(())).await;

        // Only the trial is out: were the others trying too, they would not all be held at one moment.
        model.wait_for_requests(model.requests().len() + 2).await;
        until_held(&app, 38).await;
        is_down.store(false, SeqCst);
        join_all(turns.iter().map(|turn| turn.value(&app))).await;
    }
}

#[tokio::test]
async fn the_wait_ends_at_its_limit_and_the_command_line_says_what_it_is_for() {
    let (model, is_down) = flaky(Reply::fault(Fault::Overloaded)).await;
    let mut app = App::with(&model, &[WAITS, ("ERRAND_MODEL_RETRY_BASE", "")]).await;
    begin(&app, "Go.", json!({})).await.value(&app).await;
    is_down.store(true, SeqCst);
    let mut run = app.command(&["run", "Go."]).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    while !soon(lines.next_line()).await.unwrap().unwrap().starts_with("Waiting for the provider") {}

    let page = Visitor::member(&app).await;
    let path = format!("/edit/{}", app.get("/api/sessions").await["sessions"][0]["sessionId"].as_str().unwrap());
    eventually(async || page.open(&path).await.contains("Waiting for the provider").then_some(())).await;

    app.set("ERRAND_MODEL_RETRY_BASE", "5ms");
    app.set("ERRAND_MODEL_RETRY_FOR", "1s");
    app.restart().await;
    for turn in join_all((0..8).map(|_| begin(&app, "Go.", json!({})))).await {
        assert_has(&turn.end(&app).await["error"], "verloaded");
    }
}

#[tokio::test]
async fn after_an_outage_keys_take_turns_and_an_old_wait_does_not_count() {
    let recovery = Gate::new();
    let (model, is_down) = flaky_with(Reply::fault(Fault::Overloaded), Reply::probe().held(&recovery)).await;
    let mut app = App::with(&model, &[WAITS, ("ERRAND_MAX_RUNS", "1"), ("ERRAND_MODEL_RETRY_BASE", "50ms")]).await;
    begin(&app, "Go.", json!({})).await.value(&app).await;
    is_down.store(true, SeqCst);
    let mut turns = join_all((0..30).map(|_| begin(&app, "batch", json!({})))).await;
    let key = app.cli(&["keys", "create", "other"]).await;
    let body = json!({"messages": App::messages("other"), "outputSchema": super::schema()}).to_string();
    turns.push(Turn::new(app.call_as(&key, "POST", "/api/session", body).await.expect(201)));
    until_held(&app, 30).await;

    // The server was stopped for longer than a turn waits.
    app.signal(Signal::KILL).await;
    let aged = "UPDATE turns SET progress = json_set(progress, '$.unservedSince', '2020-01-01T00:00:00Z')
                WHERE state = 'parked' AND resume";
    database(&app).execute_batch(aged).unwrap();
    app.launch().await;
    until_held(&app, 30).await;
    is_down.store(false, SeqCst);
    // A turn that is still backing off from a failed trial would miss its place.
    recovery.reached().await;
    let backing_off = "SELECT count(*) FROM turns WHERE state = 'parked' AND NOT resume";
    eventually(async || (query::<i64>(&app, backing_off) == 0).then_some(())).await;
    recovery.open();
    join_all(turns.iter().map(|turn| turn.value(&app))).await;
    let place = model.requests_of(Kind::Step).iter().position(|seen| seen.last_user_text() == "other").unwrap();
    assert!(place < 8, "{place}");
}

#[tokio::test]
async fn a_summary_is_tried_again_with_more_room_and_one_that_keeps_failing_ends_its_turn() {
    for is_failing in [false, true] {
        let model = StandIn::scripted(Dialect::Chat, move |seen| {
            match seen.system.starts_with("You write the working notes") {
                false => Reply::text("filler ".repeat(7_000)),
                // Its first piece is served each time, which is no progress.
                true if is_failing && seen.mentions("<earlier-notes>") => Reply::fault(Fault::Overloaded),
                true if seen.max_tokens < Some(2_001) => Reply::cut_off("Half of the"),
                true => Reply::text("The notes."),
            }
        })
        .await;
        let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "16000")]).await;
        let first = app.create(json!({"capabilities": {"sandbox": false}})).await;
        let end = first.send(&app, "Next.").await.end(&app).await;
        let expected = if is_failing { json!(["errored", 5, []]) } else { json!(["succeeded", 1, []]) };
        assert_eq!(json!([end["outcome"], end["attempt"], end["warnings"]]), expected);
        assert!(model.requests().last().unwrap().mentions("The notes."));
    }
}

#[tokio::test]
async fn a_provider_that_never_answered_fails_fast() {
    for (fault, attempts) in [(Fault::Overloaded, 5), (Fault::Quota, 1), (Fault::BadKey, 1)] {
        let (model, is_down) = flaky(Reply::fault(fault)).await;
        is_down.store(true, SeqCst);
        let app = App::with(&model, &[WAITS]).await;
        assert_eq!(begin(&app, "Go.", json!({})).await.end(&app).await["attempt"], attempts);
    }
}

#[tokio::test]
async fn a_request_that_alone_fails_ends_after_five_attempts_and_one_that_alone_is_limited_slows_nobody() {
    let model = model(|seen| match seen.last_user_text() {
        "fails" => Reply::fault(Fault::Overloaded),
        "limited" => Reply::fault(Fault::RateLimited(Some(300))),
        _ => done(),
    })
    .await;
    let app = App::with(&model, &[WAITS]).await;
    // Were its hint of five minutes applied to everyone, nothing below would end.
    begin(&app, "limited", json!({})).await.stream(&app).await.until("run.retrying").await;
    assert_eq!(begin(&app, "fails", json!({})).await.end(&app).await["attempt"], 5);
    join_all((0..40).map(async |_| begin(&app, "Go.", json!({})).await.value(&app).await)).await;
}

#[tokio::test]
async fn a_clock_that_was_set_back_holds_no_queued_turn() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |_| done().held(&held)).await;
    let mut app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let turns = join_all((0..3).map(|_| begin(&app, "Go.", json!({})))).await;
    app.signal(Signal::KILL).await;
    database(&app).execute_batch("UPDATE turns SET due_at = due_at + 3600000").unwrap();
    gate.open();
    app.launch().await;
    join_all(turns.iter().map(|turn| turn.value(&app))).await;
}

#[tokio::test]
async fn an_erasure_that_fails_or_meets_a_link_does_not_stop_retention() {
    let model = model(|_| done()).await;
    let mut app = App::start(&model).await;
    let turns = join_all((0..3).map(|_| begin(&app, "Go.", super::with_files("old")))).await;
    join_all(turns.iter().map(|turn| turn.end(&app))).await;
    let (workspaces, elsewhere) = (app.data().join("workspaces"), app.home.path().join("elsewhere"));
    std::fs::rename(workspaces.join(&turns[0].session_id), &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, workspaces.join(&turns[0].session_id)).unwrap();
    // No file system takes a name this long, so this erasure fails at every sweep.
    let old = "UPDATE sessions SET created_at = 1, updated_at = 1; INSERT INTO erasures VALUES (hex(zeroblob(200)))";
    database(&app).execute_batch(old).unwrap();
    app.set("ERRAND_RETENTION_DAYS", "30");
    app.restart().await;
    eventually(async || (workspaces.read_dir().unwrap().count() == 0).then_some(())).await;
    app.logged("could not be removed").await;
    assert!(elsewhere.join("note.txt").exists());
}
