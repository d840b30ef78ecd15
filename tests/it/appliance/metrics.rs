use std::collections::HashMap;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::standin::{Dialect, Fault, Gate, Reply, StandIn};
use crate::support::{App, Site, eventually};

async fn scrape(app: &App) -> HashMap<String, f64> {
    let response = app.call("GET", "/metrics", "").await;
    assert_eq!((response.status, response.header("content-type")), (200, "text/plain; version=0.0.4"));
    let text = response.text();
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(name, value)| (name.replace('"', ""), value.parse().unwrap())).collect()
}

/// A scrape begun after `sample` reached `count`. A counter moves just after the commit that a client may already see.
async fn scrape_at(app: &App, sample: &str, count: f64) -> HashMap<String, f64> {
    eventually(async || (scrape(app).await[sample] >= count).then_some(())).await;
    scrape(app).await
}

#[tokio::test]
async fn the_numbers_are_those_of_what_happened() {
    let gate = Gate::new();
    let replies = [
        Reply::fault(Fault::Overloaded),
        Reply::call("list_files", json!({})).and_call("read_file", json!({"path": "absent"})),
        Reply::text("Done."),
        Reply::json(json!({"word": "too long"})),
        Reply::json(json!({"word": "ok"})),
        Reply::text("Never sent.").held(&gate),
    ];
    let model = StandIn::replying(Dialect::Anthropic, replies).await;
    let app = App::with(&model, &[("ERRAND_WEBHOOK_RETRY_BASE", "1h")]).await;
    app.call_as("wrong", "GET", "/metrics", "").await.error(401, "unauthorized");
    let receiver = Site::start(async |_| StatusCode::BAD_GATEWAY).await;
    let schema =
        json!({"type": "object", "properties": {"word": {"type": "string", "maxLength": 2}}, "required": ["word"]});
    let turn = app.create(json!({"outputSchema": schema, "callback": {"url": receiver.url}})).await;
    let usage = turn.end(&app).await["usage"].take();

    let name = Dialect::Anthropic.model();
    let now = scrape_at(&app, "errand_deliverables_total{status=ready}", 1.0).await;
    for (sample, expected) in [
        ("errand_runs_total{outcome=succeeded}".into(), json!(1)),
        ("errand_deliverables_total{status=ready}".into(), json!(1)),
        ("errand_corrections_total".into(), json!(1)),
        ("errand_model_failures_total{kind=Transient}".into(), json!(1)),
        ("errand_model_failures_total{kind=BadKey}".into(), json!(0)),
        ("errand_tool_seconds_count{result=ok,tool=list_files}".into(), json!(1)),
        ("errand_tool_seconds_count{result=error,tool=read_file}".into(), json!(1)),
        (format!("errand_model_seconds_count{{model={name}}}"), json!(6)),
        (format!("errand_tokens_total{{kind=input,model={name}}}"), usage["inputTokens"].clone()),
        (format!("errand_tokens_total{{kind=output,model={name}}}"), usage["outputTokens"].clone()),
        (format!("errand_cost_usd_total{{model={name}}}"), usage["costUsd"].clone()),
    ] {
        assert_eq!(now.get(&sample).copied(), expected.as_f64(), "{sample} in {now:#?}");
    }
    assert!(now["errand_database_bytes"] > 4096.0);

    turn.send(&app, "More.").await;
    turn.send(&app, "And more.").await;
    gate.reached().await;
    let now = scrape_at(&app, "errand_webhook_attempts_total{result=retrying}", 1.0).await;
    assert_eq!([now["errand_queue_depth{state=running}"], now["errand_queue_depth{state=queued}"]], [1.0, 1.0]);
    assert!(now["errand_outbox_age_seconds"] > 0.0);
    turn.cancel(&app).await;
    assert_eq!(scrape(&app).await["errand_runs_total{outcome=cancelled}"], 2.0);

    let page = std::fs::read_to_string(super::project("docs/observability.md")).unwrap();
    for sample in now.keys().filter_map(|sample| sample.split('{').next()) {
        let family = ["_bucket", "_sum", "_count"].iter().fold(sample, |name, suffix| name.trim_end_matches(suffix));
        assert!(page.contains(&format!("`{family}`")), "{family} is not documented");
    }
}

#[tokio::test]
async fn json_logs_name_the_session_and_the_run() {
    let model = StandIn::replying(Dialect::Chat, [Reply::fault(Fault::BadKey)]).await;
    let app = App::with(&model, &[("ERRAND_LOG_FORMAT", "json")]).await;
    let turn = app.create(json!({})).await;
    turn.end(&app).await;
    let log = app.logged(turn.field("runId")).await;
    let line = log.lines().find(|line| line.contains(turn.field("runId"))).unwrap();
    let line: Value = serde_json::from_str(line).unwrap();
    assert_eq!([&line["span"]["session"], &line["span"]["run"]], [&turn.receipt["sessionId"], &turn.receipt["runId"]]);
}
