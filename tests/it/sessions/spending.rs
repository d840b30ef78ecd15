//! `limits`, prices and the daily budget.

use serde_json::{Value, json};

use super::{answer, each, short_answer};
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has};

/// Each call then costs 60 × 10 + 40 × 1 + 10 × 36 millionths of a dollar: a tenth of a cent.
const PRICES: (&str, &str) = ("ERRAND_PRICES", "openai-compatible/scripted=10:1:36");

/// A model that never stops calling tools.
async fn never_finishing() -> StandIn {
    StandIn::scripted(Dialect::Chat, |seen| match seen.kind {
        Kind::Structured => Reply::json(answer("yes")),
        _ => Reply::call("list_files", json!({})),
    })
    .await
}

fn limited(limits: Value) -> Value {
    json!({"outputSchema": short_answer(), "limits": limits})
}

#[tokio::test]
async fn the_step_limit_ends_the_work_and_still_collects_the_value() {
    let model = never_finishing().await;
    let app = App::with(&model, &[("ERRAND_MAX_STEPS", "2")]).await;
    let turn = app.create(limited(json!({"maxSteps": 3}))).await;
    let end = turn.end(&app).await;
    assert_eq!((&end["outcome"], &end["deliverable"]["value"]), (&json!("succeeded"), &answer("yes")));
    assert_eq!((each(&end["warnings"], "code"), model.requests_of(Kind::Step).len()), (vec![json!("step_limit")], 3));
    // The next request is back on the deployment's default.
    turn.send(&app, "More.").await.value(&app).await;
    assert_eq!(model.requests_of(Kind::Step).len(), 5);
}

#[tokio::test]
async fn tokens_and_money_are_counted_and_a_limit_too_small_for_the_value_ends_the_run_as_errored() {
    let model = never_finishing().await;
    let app = App::with(&model, &[PRICES]).await;
    for (name, limit, calls) in
        [("maxTokens", json!(200), 2), ("maxCostUsd", json!(0.0015), 2), ("maxTokens", json!(400), 3)]
    {
        let end = app.create(limited(json!({name: limit}))).await.end(&app).await;
        assert_eq!(end["outcome"], if calls == 2 { "errored" } else { "succeeded" });
        assert_has(&end[if calls == 2 { "error" } else { "warnings" }], &format!("limits.{name}"));
        assert_eq!(end["usage"]["inputTokens"], calls * 100);
        assert!((end["usage"]["costUsd"].as_f64().unwrap() - f64::from(calls) * 0.001).abs() < 1e-9);
    }
    let days: Value = serde_json::from_str(&app.cli(&["usage", "--json"]).await).unwrap();
    assert_eq!([&days[0]["inputTokens"], &days[0]["cachedTokens"], &days[0]["outputTokens"]], [700, 280, 70]);
    assert_has(app.cli(&["usage"]).await, "ERRAND_API_KEY  openai-compatible/scripted  700    280     70      0.0070");
}

#[tokio::test]
async fn the_time_limit_cuts_off_a_call() {
    let gate = Gate::new();
    let (_model, app) = super::serving([Reply::text("Late.").held(&gate)]).await;
    assert_has(&app.create(json!({"limits": {"maxSeconds": 0.3}})).await.end(&app).await["error"], "limits.maxSeconds");
}

#[tokio::test]
async fn past_the_daily_budget_new_runs_wait_and_say_why() {
    let (_model, mut app) = super::agreeable(&[PRICES, ("ERRAND_DAILY_BUDGET_USD", "0.001")]).await;
    app.create(json!({})).await.end(&app).await;
    let waiting: Turn = app.create(super::structured()).await;
    let own = waiting.request_status(&app).await;
    assert_eq!(own["status"], "pending");
    assert_has(&own["waitingFor"], "ERRAND_DAILY_BUDGET_USD");
    assert_eq!(waiting.status(&app).await["waitingFor"], own["waitingFor"]);
    app.set("ERRAND_DAILY_BUDGET_USD", "1");
    app.restart().await;
    assert_eq!(waiting.value(&app).await, answer("yes"));
}
