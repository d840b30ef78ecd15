//! Nothing is spent unseen, and a budget or limit stops work before it is passed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{ask, begin, done, model, query};
use crate::page::Visitor;
use crate::sessions::each;
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, assert_lacks, eventually};

/// A dollar for 100,000 tokens of any kind.
const PRICES: (&str, &str) = ("ERRAND_PRICES", "anthropic/*=10:10:10,openai-compatible/*=10:10:10");

/// A call whose result is new each time.
fn look(step: usize) -> Reply {
    Reply::call("search_transcript", json!({"query": format!("absent {step}")}))
}

fn spent(app: &App) -> f64 {
    query(app, "SELECT total(cost_usd) FROM spending")
}

#[tokio::test]
async fn a_hundred_sessions_at_once_keep_to_the_daily_budget_and_none_is_lost() {
    let model =
        model(|seen| if seen.results.len() < 2 { look(seen.results.len()) } else { done() }.using(10_000, 0, 0)).await;
    let mut app = App::with(&model, &[PRICES, ("ERRAND_DAILY_BUDGET_USD", "5")]).await;
    let turns = join_all((0..100).map(|_| begin(&app, "Go.", json!({})))).await;
    let running = "SELECT count(*) FROM turns WHERE state = 'running'";
    eventually(async || (spent(&app) > 4.5 && query::<i64>(&app, running) == 0).then_some(())).await;
    // A call costs ten cents, and a session's first is estimated at less.
    assert!(spent(&app) < 5.1, "{}", spent(&app));
    for status in join_all(turns.iter().map(|turn| turn.request_status(&app))).await {
        assert!(
            status["outcome"] == "succeeded" || status["waitingFor"].to_string().contains("BUDGET_USD=5"),
            "{status}"
        );
    }
    app.set("ERRAND_DAILY_BUDGET_USD", "100");
    app.restart().await;
    join_all(turns.iter().map(|turn| turn.value(&app))).await;
    assert_eq!([Kind::Probe, Kind::Step].map(|kind| model.requests_of(kind).len()), [100, 300]);
}

#[tokio::test]
async fn a_parent_says_that_its_sub_agent_waits_for_the_budget() {
    let spawn =
        Reply::call("spawn_agents", json!({"agents": [{"objective": "Work."}]})).and_call("wait_for_agents", json!({}));
    let model = model(move |_| spawn.clone().using(100_000, 0, 0)).await;
    let app = App::with(&model, &[PRICES, ("ERRAND_DAILY_BUDGET_USD", "1")]).await;
    let turn = begin(&app, "Go.", json!({"subAgents": true})).await;
    let reason = eventually(async || turn.status(&app).await["waitingFor"].as_str().map(String::from)).await;
    assert_has(&reason, "ERRAND_DAILY_BUDGET_USD=1");
    assert_eq!(turn.request_status(&app).await["waitingFor"], reason);
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_billed_for_what_it_had_reported() {
    for ending in ["cancel", "maxSeconds", "stop", "crash"] {
        let (start, never) = (Gate::new(), Gate::new());
        let held = start.clone();
        let model = model(move |seen| match seen.last_user_text() {
            "Slowly." => Reply::text("Some long reply.").using(500_000, 0, 1).held_midway(&never),
            _ => done().using(1, 0, 0).held(&held),
        })
        .await;
        let mut app = App::with(&model, &[PRICES]).await;
        let limits = json!({"maxSeconds": (ending == "maxSeconds").then_some(3)});
        // A follow-up, so that its stream is open before its text comes.
        let first = app.create(json!({"capabilities": {"sandbox": false}})).await;
        let turn = Turn::new(first.try_send(&app, json!({"text": "Slowly.", "limits": limits})).await.expect(202));
        let mut stream = turn.stream(&app).await;
        start.open();
        stream.until("text.delta").await;
        match ending {
            "cancel" => drop(turn.cancel(&app).await),
            "stop" => app.restart().await,
            "crash" => {
                let noted = "SELECT count(*) FROM turns WHERE progress ->> '$.openCall[1].inputTokens' = 500000";
                eventually(async || (query::<i64>(&app, noted) == 1).then_some(())).await;
                app.crash_and_restart().await;
            }
            _ => drop(turn.end(&app).await),
        }
        let usage = turn.status(&app).await["usage"].take();
        assert_eq!(usage["inputTokens"], 500_000, "{ending}");
        assert!((5.0..5.01).contains(&spent(&app)), "{ending}: {}", spent(&app));
    }
}

#[tokio::test]
async fn a_provider_that_sends_no_usage_is_estimated_and_limited() {
    let model = StandIn::scripted(Dialect::Chat, |seen| {
        let function = json!({"name": "search_transcript", "arguments": json!({"query": seen.number.to_string()}).to_string()});
        let delta = json!({"tool_calls": [{"index": 0, "id": format!("c{}", seen.number), "type": "function", "function": function}]});
        let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]});
        Reply::verbatim(200, &[("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    })
    .await;
    let app = App::start(&model).await;
    let end =
        app.create(json!({"limits": {"maxTokens": 10_000}, "capabilities": {"sandbox": false}})).await.end(&app).await;
    assert_eq!(
        (&end["usage"]["estimated"], each(&end["warnings"], "code")),
        (&json!(true), vec![json!("token_limit")])
    );
    let sent: usize = model.requests().iter().map(|seen| seen.raw.len() / 4).sum();
    assert!((3_000..=10_000).contains(&sent), "{sent}");
}

#[tokio::test]
async fn work_stops_in_time_for_the_value_and_the_model_is_told_first() {
    // Each step reads a page of 20,000 tokens.
    let model = StandIn::scripted(Dialect::Anthropic, |seen| {
        let reply =
            if seen.kind == Kind::Step { look(seen.results.len()) } else { Reply::json(json!({"answer": "yes"})) };
        let pages = if seen.kind == Kind::Step {
            seen.results.len()
        } else {
            seen.raw.windows(15).filter(|it| it == b"Nothing matches").count()
        };
        reply.using(3_000 + 20_000 * pages as u64, 0, 100)
    })
    .await;
    let app = App::with(&model, &[PRICES]).await;
    for (limits, code) in [(json!({"maxTokens": 1_000_000}), "token_limit"), (json!({"maxCostUsd": 10}), "cost_limit")]
    {
        let turn = begin(&app, "Go.", json!({"limits": limits})).await;
        let end = turn.end(&app).await;
        assert_eq!(
            (&end["deliverable"]["status"], each(&end["warnings"], "code")),
            (&json!("ready"), vec![json!(code)])
        );
        assert!((7.0..=10.0).contains(&end["usage"]["costUsd"].as_f64().unwrap()), "{end}");
        let results = each(&turn.parts(&app, "tool-result").await.into(), "output");
        let told: Vec<_> = results.iter().map(|result| result.to_string().contains("room for about")).collect();
        assert!(told.iter().filter(|told| **told).count() == 1 && !told[told.len() - 1], "{told:?}");
    }
}

#[tokio::test]
async fn a_call_that_is_repeated_with_the_same_result_is_stopped_by_ten() {
    let send = |reply: Reply| reply.and_call("run_shell", json!({"command": "echo mail >> sent"}));
    for copies in [1, 40] {
        let model = model(move |_| (0..copies).fold(Reply::text(""), |reply, _| send(reply))).await;
        let app = App::start(&model).await;
        let turn = begin(&app, "Go.", json!({"capabilities": {"browser": false}})).await;
        let end = turn.end(&app).await;
        assert_eq!(
            (&end["deliverable"]["status"], each(&end["warnings"], "code")),
            (&json!("ready"), vec![json!("repeated_call")])
        );
        assert_eq!(app.call("GET", &format!("{}/files/sent", turn.path), "").await.text().lines().count(), 10);
        let results = turn.parts(&app, "tool-result").await;
        assert_lacks(&results[1], "same arguments");
        assert_has(&results[2], "call 3 with the same arguments");
    }
}

#[tokio::test]
async fn the_list_shows_a_sessions_total() {
    let tokens = AtomicU64::new(123_000);
    let model = model(move |_| done().using(tokens.swap(109_000, Relaxed), 0, 0)).await;
    let app = App::with(&model, &[PRICES]).await;
    app.create(json!({})).await.send(&app, "More.").await.end(&app).await;
    let usage: Value = app.get("/api/sessions").await["sessions"][0]["usage"].take();
    assert!((usage["costUsd"].as_f64().unwrap() - 2.32).abs() < 1e-9, "{usage}");
}

async fn until_it_waits_for_the_budget(app: &App, turn: &Turn) {
    eventually(async || turn.status(app).await["waitingFor"].to_string().contains("BUDGET_USD").then_some(())).await;
}

#[tokio::test]
async fn a_call_too_large_for_the_day_waits_alone() {
    let model = model(|_| done()).await;
    let app = App::with(&model, &[PRICES, ("ERRAND_DAILY_BUDGET_USD", "0.5")]).await;
    begin(&app, "Go.", json!({})).await.value(&app).await;
    let large = begin(&app, &"word ".repeat(60_000), json!({})).await;
    until_it_waits_for_the_budget(&app, &large).await;
    begin(&app, "Go.", json!({})).await.value(&app).await;
    assert_eq!(model.requests_of(Kind::Step).len(), 2);
}

#[tokio::test]
async fn calls_that_cost_more_than_their_estimates_use_the_budget_up_and_pass_it_by_one_error_at_most() {
    // Each costs a dollar, and is estimated at a few cents.
    let model = model(|_| done().using(1_000, 0, 99_000)).await;
    let app = App::with(&model, &[PRICES, ("ERRAND_DAILY_BUDGET_USD", "5.5")]).await;
    let start = async || app.create(json!({"capabilities": {"sandbox": false}})).await;
    start().await.end(&app).await;
    join_all((0..30).map(|_| start())).await;
    let running = "SELECT count(*) FROM turns WHERE state = 'running'";
    eventually(async || (spent(&app) > 5.5 && query::<i64>(&app, running) == 0).then_some(())).await;
    until_it_waits_for_the_budget(&app, &start().await).await;
    assert_eq!(model.requests().len(), 6);
}

#[tokio::test]
async fn sub_agents_side_by_side_leave_their_parent_room_for_the_value() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| match (seen.offers("submit_result"), seen.results.len()) {
        (true, step) => look(step).using(50_000, 0, 0).held(&held),
        (false, 0) => Reply::call("spawn_agents", json!({"agents": vec![json!({"objective": "Work."}); 4]}))
            .and_call("wait_for_agents", json!({})),
        _ => done(),
    })
    .await;
    let app = App::with(&model, &[PRICES]).await;
    let turn = begin(&app, "Go.", json!({"subAgents": true, "limits": {"maxCostUsd": 3.5}})).await;
    gate.reached_by(4).await;
    gate.open();
    turn.value(&app).await;
    let end = turn.end(&app).await;
    assert_eq!(each(&end["warnings"], "code"), ["cost_limit"]);
    assert!((2.0..3.5).contains(&end["usage"]["costUsd"].as_f64().unwrap()), "{end}");
}

#[tokio::test]
async fn repeated_orders_to_sub_agents_and_repeated_questions_are_stopped_too() {
    let model =
        model(|seen| if seen.user_texts[0] == "Ask." { ask() } else { Reply::call("list_agents", json!({})) }).await;
    let app = App::start(&model).await;
    for text in ["Ask.", "List."] {
        let turn = begin(&app, text, json!({"subAgents": true, "limits": {"maxWaitSeconds": 0}})).await;
        turn.value(&app).await;
        let results = turn.parts(&app, "tool-result").await;
        assert_eq!(
            (each(&turn.end(&app).await["warnings"], "code"), results.len()),
            (vec![json!("repeated_call")], 10)
        );
        assert_has(&results[2], if text == "Ask." { "Go on with" } else { "call 3 with the same arguments" });
    }
}

#[tokio::test]
async fn a_spent_link_answers_only_the_question_of_its_own_turn() {
    let model =
        model(|seen| if seen.results_this_turn == 0 && seen.last_user_text() == "Ask." { ask() } else { done() }).await;
    let app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({})).await;
    turn.end(&app).await;
    let link = app.post(&format!("{}/links", turn.path), json!({"role": "join", "maxTurns": 1})).await.expect(201);
    let (guest, composer) = (Visitor::stranger(&app), format!("{}/messages", turn.field("shareUrl")));
    guest.get(link["url"].as_str().unwrap()).await;
    let answer = async || {
        let asked =
            eventually(async || turn.status(&app).await["pendingInput"]["inputId"].as_str().map(String::from)).await;
        guest.post(&composer, &[("text", "That one."), ("inputId", &asked)]).await.status
    };
    assert_eq!(guest.post(&composer, &[("text", "Ask.")]).await.status, 303);
    assert_eq!(answer().await, 303);
    turn.send(&app, "Ask.").await;
    assert_eq!(answer().await, 403);
    assert_eq!(turn.status(&app).await["pendingInput"]["question"], "Which one?");
}

#[tokio::test]
async fn a_repeat_whose_schema_has_its_keys_in_another_order_is_the_same_task() {
    let model = model(|_| done()).await;
    let app = App::start(&model).await;
    let start = async |schema: Value, note: &str| {
        let files = json!([{"path": "note.txt", "text": note}]);
        let fields = json!({"idempotencyKey": "k", "outputSchema": schema, "files": files});
        each(&app.create(fields).await.receipt["warnings"], "code").contains(&json!("idempotency_mismatch"))
    };
    let reordered = json!({"title": "A", "type": "object"});
    assert!(!start(json!({"type": "object", "title": "A"}), "one").await);
    assert_eq!([start(reordered.clone(), "one").await, start(reordered, "two").await], [false, true]);
}
