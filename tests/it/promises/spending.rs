//! A request's `limits` hold whatever happens to its runs.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{begin, model, query};
use crate::standin::{Dialect, Fault, Gate, Reply, Seen};
use crate::support::{App, assert_has};

fn busywork() -> Reply {
    // Never the same twice, so that it is the limit that stops it.
    Reply::call("search_transcript", json!({"query": rand::random::<u64>().to_string()})).using(900, 0, 100)
}

#[tokio::test]
async fn limits_hold_across_retries_and_crashes() {
    for (limits, named) in [
        (json!({"maxSteps": 4}), "limits.maxSteps"),
        (json!({"maxTokens": 7000}), "limits.maxTokens"),
        (json!({"maxCostUsd": 7}), "limits.maxCostUsd"),
    ] {
        let (calls, never) = (AtomicUsize::new(0), Gate::new());
        let model = model(move |_| match calls.fetch_add(1, Ordering::Relaxed) {
            1 => Reply::fault(Fault::Overloaded),
            3 => busywork().held(&never),
            _ => busywork(),
        })
        .await;
        let price = format!("{}=1000:1000:1000", Dialect::Anthropic.model());
        let mut app = App::with(&model, &[("ERRAND_PRICES", &price)]).await;
        let turn = begin(&app, "Go.", json!({"limits": limits})).await;
        model.wait_for_requests(6).await;
        app.crash_and_restart().await;
        let end = turn.end(&app).await;
        assert_has(&end, named);
        assert_eq!(end["deliverable"]["status"], "ready");
        let steps = turn.parts(&app, "tool-call").await.len();
        // The other limits leave room for the value, by a forecast that starts afresh with each run.
        assert!(steps == 4 || (named != "limits.maxSteps" && (2..=5).contains(&steps)), "{named}: {steps}");
    }
}

#[tokio::test]
async fn time_spent_before_a_crash_still_counts() {
    let never = Gate::new();
    let model = model(move |_| busywork().held(&never)).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({"limits": {"maxSeconds": 3600}})).await;
    model.wait_for_requests(2).await;
    app.signal(rustix::process::Signal::KILL).await;
    super::database(&app)
        .execute_batch("UPDATE turns SET progress = json_set(progress, '$.workedMs', 3599900)")
        .unwrap();
    app.launch().await;
    assert_has(&turn.end(&app).await["error"], "limits.maxSeconds is 3600");
}

#[tokio::test]
async fn the_model_is_told_when_its_time_is_nearly_gone() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| if seen.results.is_empty() { busywork().held(&held) } else { super::done() }).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({"limits": {"maxSeconds": 3600}})).await;
    gate.reached().await;
    app.signal(rustix::process::Signal::KILL).await;
    super::database(&app)
        .execute_batch("UPDATE turns SET progress = json_set(progress, '$.workedMs', 3000000)")
        .unwrap();
    gate.open();
    app.launch().await;
    turn.value(&app).await;
    assert_has(&turn.parts(&app, "tool-result").await[0], "seconds (limits.maxSeconds is 3600)");
}

#[tokio::test]
async fn children_spend_from_their_parents_limits() {
    let step = |seen: &Seen| match seen.offers("submit_result") {
        true => busywork(),
        false if !seen.results.is_empty() => super::done().using(900, 0, 100),
        false => Reply::call("spawn_agents", json!({"agents": vec![json!({"objective": "Work."}); 3]}))
            .and_call("wait_for_agents", json!({}))
            .using(900, 0, 100),
    };
    let model = model(step).await;
    let app = App::start(&model).await;
    for (limits, expected) in [(json!({"maxSteps": 10}), 10..=12), (json!({"maxTokens": 20_000}), 9..=20)] {
        let steps = || query::<i64>(&app, "SELECT count(*) FROM events WHERE kind = 'message.completed'");
        let before = steps();
        let end = begin(&app, "Go.", json!({"subAgents": true, "limits": limits})).await.end(&app).await;
        assert_has(&end, &format!("limits.{}", limits.as_object().unwrap().keys().next().unwrap()));
        // Each of the other two children may have had a call under way.
        let taken = steps() - before;
        assert!(expected.contains(&taken), "{taken} steps");
        assert!(end["usage"]["outputTokens"].as_i64().unwrap() >= taken * 100, "{end}");
    }
}

#[tokio::test]
async fn a_model_that_repeats_a_failing_call_is_stopped_even_across_a_crash() {
    let (calls, never) = (AtomicUsize::new(0), Gate::new());
    let model = model(move |_| {
        let call = Reply::call("read_message", json!({"id": "msg-999"}));
        if calls.fetch_add(1, Ordering::Relaxed) == 6 { call.held(&never) } else { call }
    })
    .await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({})).await;
    model.wait_for_requests(8).await;
    app.crash_and_restart().await;
    assert_has(&turn.end(&app).await["error"], "repeated the same failing read_message call 10 times");
    assert_eq!(turn.parts(&app, "tool-result").await.len(), 10);
}
