//! Traces, as a collector decodes them.

use std::collections::HashSet;

use axum::http::StatusCode;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

use crate::standin::{Dialect, Fault, Gate, Reply, StandIn};
use crate::support::{App, KEY, Site, Turn, assert_has, assert_lacks, eventually, send};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

async fn traced(model: &StandIn, collector: &Site, more: &[(&str, &str)]) -> App {
    let endpoint = format!("{}/\r", collector.url);
    let settings = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "20")];
    App::with(model, &[&settings, more].concat()).await
}

async fn create_under(app: &App, flags: &str, fields: Value) -> Turn {
    let headers =
        [("authorization", &*format!("Bearer {KEY}")), ("traceparent", &format!("00-{TRACE}-{CALLER}-{flags}"))];
    Turn::new(
        send("POST", &format!("{}/api/session", app.url), &headers, App::body(fields).to_string()).await.expect(201),
    )
}

/// All that the collector has, once the span of a top turn is among it.
async fn spans(collector: &Site) -> Vec<Span> {
    eventually(async || {
        let exports = collector.hits().into_iter().map(|hit| ExportTraceServiceRequest::decode(hit.body).unwrap());
        let spans: Vec<_> =
            exports.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect();
        spans.iter().any(|span| span.name == "invoke_agent errand").then_some(spans)
    })
    .await
}

fn named<'a>(spans: &'a [Span], start: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name.starts_with(start)).collect()
}

fn attribute(span: &Span, name: &str) -> Value {
    match span.attributes.iter().find(|it| it.key == name).and_then(|it| it.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => text.into(),
        Some(Attribute::IntValue(number)) => number.into(),
        Some(Attribute::DoubleValue(number)) => number.into(),
        _ => Value::Null,
    }
}

fn exported(collector: &Site) -> String {
    collector.hits().iter().map(|hit| String::from_utf8_lossy(&hit.body).into_owned()).collect()
}

#[tokio::test]
async fn a_callers_trace_goes_on_through_a_sub_agent_and_a_restart_without_content() {
    let model = StandIn::scripted(Dialect::Anthropic, |seen| match seen.results.len() {
        _ if seen.offers("submit_result") => Reply::call("submit_result", json!({"result": "zqxjv found"})),
        0 => Reply::call("spawn_agents", json!({"agents": [{"objective": "zqxjv child"}]})).using(100, 40, 7),
        1 => Reply::call("wait_for_agents", json!({})),
        2 => Reply::call("elicit_user_input", json!({"question": "zqxjv which?"})),
        _ => Reply::text("zqxjv done"),
    })
    .await;
    let collector = Site::receiver().await;
    let more = [("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b"), ("OTEL_RESOURCE_ATTRIBUTES", "region=north")];
    let mut app = traced(&model, &collector, &more).await;
    let turn = create_under(&app, "01", json!({"messages": App::messages("zqxjv prompt"), "subAgents": true})).await;
    turn.stream(&app).await.until("input.requested").await;
    app.restart().await;
    let end = turn.send(&app, "zqxjv answer").await.end(&app).await;

    let spans = spans(&collector).await;
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    assert_eq!(spans.iter().map(|span| &span.span_id).collect::<HashSet<_>>().len(), spans.len());
    let (top, child) = (named(&spans, "invoke_agent errand")[0], named(&spans, "invoke_agent sub-agent")[0]);
    assert_eq!((hex::encode(&top.parent_span_id).as_str(), &child.parent_span_id), (CALLER, &top.span_id));
    let beneath = |agent: &Span, start| -> Vec<_> {
        named(&spans, start).into_iter().filter(|span| span.parent_span_id == agent.span_id).collect()
    };
    assert_eq!((beneath(top, "chat ").len(), beneath(child, "chat ").len()), (4, 1));
    let tools: Vec<_> = beneath(top, "execute_tool").iter().map(|span| attribute(span, "gen_ai.tool.name")).collect();
    assert_eq!(tools, ["spawn_agents", "wait_for_agents", "elicit_user_input"]);

    let first = beneath(top, "chat ")[0];
    assert!(
        top.start_time_unix_nano <= first.start_time_unix_nano && first.end_time_unix_nano < top.end_time_unix_nano
    );
    assert_eq!(attribute(first, "gen_ai.provider.name"), "anthropic");
    let usage = ["input_tokens", "cache_read.input_tokens", "output_tokens"];
    assert_eq!(usage.map(|name| attribute(first, &format!("gen_ai.usage.{name}"))), [100, 40, 7]);
    assert!(attribute(first, "gen_ai.usage.cost").as_f64().unwrap() > 0.0);
    assert_eq!(attribute(top, "gen_ai.usage.input_tokens"), end["usage"]["inputTokens"]);
    assert_eq!(attribute(top, "gen_ai.conversation.id"), turn.session_id);

    let hit = &collector.hits()[0];
    assert_eq!(
        [&hit.path, hit.header("content-type"), hit.header("x-team")],
        ["/v1/traces", "application/x-protobuf", "a b"]
    );
    assert_has(exported(&collector), "north");
    assert_lacks(exported(&collector), "zqxjv");
}

#[tokio::test]
async fn content_leaves_when_asked_and_an_unsampled_caller_leaves_nothing() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.results.len() {
        0 => Reply::call("read_file", json!({"path": "missing.txt"})),
        _ => Reply::text("It is missing."),
    })
    .await;
    let collector = Site::receiver().await;
    let app = traced(&model, &collector, &[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")]).await;
    create_under(&app, "00", json!({})).await.end(&app).await;
    app.create(json!({"messages": App::messages("Read it.")})).await.end(&app).await;

    let spans = spans(&collector).await;
    assert!(spans.len() == 4 && spans.iter().all(|span| hex::encode(&span.trace_id) != TRACE));
    let content = |span, name| serde_json::from_str::<Value>(attribute(span, name).as_str().unwrap()).unwrap();
    let (chats, tool) = (named(&spans, "chat "), named(&spans, "execute_tool read_file")[0]);
    assert_eq!(
        content(chats[0], "gen_ai.input.messages"),
        json!([{"role": "user", "parts": [{"type": "text", "content": "Read it."}]}])
    );
    assert_eq!(content(chats[0], "gen_ai.output.messages")[0]["parts"][0]["arguments"], json!({"path": "missing.txt"}));
    assert_eq!(
        content(chats[1], "gen_ai.input.messages")[0]["parts"][0]["response"],
        attribute(tool, "gen_ai.tool.call.result")
    );
    assert_eq!(attribute(tool, "error.type"), "tool_error");
}

#[tokio::test]
async fn failed_and_cancelled_calls_are_marked() {
    let (gate, collector) = (Gate::new(), Site::receiver().await);
    let model =
        StandIn::replying(Dialect::Chat, [Reply::fault(Fault::RateLimited(Some(0))), Reply::text("No.").held(&gate)])
            .await;
    let app = traced(&model, &collector, &[]).await;
    let turn = app.create(json!({})).await;
    gate.reached().await;
    turn.cancel(&app).await;
    gate.abandoned().await;
    // The call's span ends as the run is dropped, which may be after the turn's.
    let spans = eventually(async || Some(spans(&collector).await).filter(|all| named(all, "chat ").len() >= 2)).await;
    let errors = |start| named(&spans, start).iter().map(|span| attribute(span, "error.type")).collect::<Vec<_>>();
    assert_eq!(errors("chat "), ["RateLimited", "cancelled"]);
    assert_eq!(errors("invoke_agent"), ["cancelled"]);
}

#[tokio::test]
async fn a_stalled_collector_holds_up_no_turn_and_no_stop() {
    let collector = Site::start(async |_| std::future::pending::<()>().await).await;
    let model = StandIn::scripted(Dialect::Chat, |_| Reply::text("Done.")).await;
    let mut app =
        traced(&model, &collector, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"), ("OTEL_BSP_MAX_QUEUE_SIZE", "4")])
            .await;
    for _ in 0..10 {
        assert_eq!(app.create(json!({})).await.end(&app).await["outcome"], "succeeded");
        collector.wait_for(1).await;
    }
    app.restart().await;
}

#[tokio::test]
async fn the_doctor_tries_the_collector() {
    let collector =
        Site::start(async |hit| if hit.path == "/own" { StatusCode::OK } else { StatusCode::UNAUTHORIZED }).await;
    let mut app = App::without_model(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url), ("PATH", "/nowhere")]).await;
    let report = async |app: &App| String::from_utf8(app.try_cli(&["doctor"]).await.stdout).unwrap();
    assert_has(report(&app).await, "401. Check OTEL_EXPORTER_OTLP_ENDPOINT");
    app.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/own", collector.url));
    assert_has(report(&app).await, &format!("ok    traces    {} took an export", collector.url));
    app.set("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    assert_has(report(&app).await, "must be http/protobuf");
    app.restart().await;
    app.logged("traces are off").await;
}
