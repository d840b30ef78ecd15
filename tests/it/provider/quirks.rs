//! What services and open models do that their dialect does not say.

use errand::provider::{FailureKind, StopReason};
use errand::schema::Rules;
use errand::session::Effort;

use super::*;
use crate::standin::{Fault, Service};

fn invalid(message: &str) -> Reply {
    Reply::fault(Fault::Invalid(message.into()))
}

#[tokio::test]
async fn every_service_takes_or_is_spared_a_picture() {
    for service in Service::ALL {
        let mut talk = Talk::with(StandIn::serving(service, |_| Reply::text("ok")).await);
        talk.history.extend(screenshot("a", true));
        let is_blind = matches!(service, Service::Groq | Service::DeepSeek);
        assert_eq!(talk.ask().await.unwrap().withheld_images, is_blind, "{service:?}");
        assert_eq!(talk.last().images.len(), usize::from(!is_blind));
    }
}

#[tokio::test]
async fn a_refused_picture_concerns_its_request_alone() {
    for message in ["This model does not support image sizes under 28 pixels", "Could not process image"] {
        for dialect in Dialect::ALL {
            let replies = [invalid(message), look(), invalid(message), look(), look()];
            let mut talk = Talk::new(dialect, replies).await;
            let mut sent = async |history: Vec<Message>| {
                talk.history.splice(1.., history);
                (talk.ask().await.unwrap().withheld_images, talk.last().images.len())
            };
            assert_eq!(sent(screenshot("bad", true).into()).await, (true, 0));
            assert_eq!(sent([screenshot("bad", true), screenshot("good", true)].concat()).await, (true, 1));
            assert_eq!(sent(screenshot("another session's", true).into()).await, (false, 1));
        }
    }
}

#[tokio::test]
async fn effort_reaches_each_providers_own_setting() {
    let plain = [
        (Dialect::Chat, "/reasoning_effort", ["none", "max"]),
        (Dialect::Anthropic, "/output_config/effort", ["low", "max"]),
        (Dialect::Responses, "/reasoning/effort", ["none", "max"]),
        (Dialect::Gemini, "/generationConfig/thinkingConfig/thinkingLevel", ["MINIMAL", "XHIGH"]),
    ];
    let mut cases = Vec::new();
    for (dialect, field, sent) in plain {
        cases.push((StandIn::start(dialect, |_| look()).await, field, sent));
    }
    cases.push((StandIn::serving(Service::OpenRouter, |_| look()).await, "/reasoning/effort", ["none", "max"]));
    cases.push((StandIn::serving(Service::Groq, |_| look()).await, "/reasoning_effort", ["low", "high"]));
    for (stand_in, field, sent) in cases {
        let talk = Talk::with(stand_in);
        for (effort, sent) in
            [None, Some(Effort::None), Some(Effort::Max)].into_iter().zip([None, Some(sent[0]), Some(sent[1])])
        {
            talk.send(Call { effort, ..talk.call() }).await.unwrap();
            let body: Value = serde_json::from_slice(&talk.last().raw).unwrap();
            assert_eq!(body.pointer(field).and_then(Value::as_str), sent, "{:?}", talk.model);
        }
    }
}

#[tokio::test]
async fn a_model_that_takes_no_effort_is_asked_without_from_then_on() {
    let script = |seen: &Seen| match seen.body.get("reasoning") {
        Some(_) => invalid("Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        None => look(),
    };
    let talk = Talk::with(StandIn::start(Dialect::Responses, script).await);
    for requests in [3, 4] {
        talk.send(Call { effort: Some(Effort::High), ..talk.call() }).await.unwrap();
        assert_eq!(talk.stand_in.requests().len(), requests);
    }
}

#[tokio::test]
async fn claudes_progress_notes_are_text_here_and_thinking_on_the_way_back() {
    let mut talk =
        Talk::new(Dialect::Anthropic, [look().noting("Checking the sky."), look(), Reply::json(json!({}))]).await;
    assert_eq!(talk.step().await.body["thinking"], json!({"type": "adaptive", "display": "updates"}));
    assert_eq!(talk.history[1].text(), "Checking the sky.");
    let next = talk.step().await;
    assert_eq!((next.signatures, next.assistant_texts.len()), (2, 0));
    talk.send(Call { format: Some(&talk.plan()), ..talk.call() }).await.unwrap();
    assert_eq!(talk.last().assistant_texts, ["Checking the sky."]);
}

#[tokio::test]
async fn thinking_that_claude_calls_modified_is_dropped() {
    let modified =
        "messages.1: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.";
    let mut talk = Talk::new(Dialect::Anthropic, [look(), invalid(modified), look(), look()]).await;
    assert_eq!([talk.step().await, talk.step().await, talk.step().await].map(|seen| seen.signatures), [0, 0, 1]);
}

#[tokio::test]
async fn thinking_in_the_text_is_neither_shown_nor_kept() {
    for dialect in Dialect::ALL {
        let talk = Talk::new(dialect, [Reply::text("<think>\nPerhaps red.\n</think>\n\nBlue.")]).await;
        let (show, shown) = std::sync::mpsc::channel();
        let on_text = move |text: &str| show.send(text.to_owned()).unwrap();
        let reply = talk.model.complete(talk.model.admit().await, talk.call(), &talk.model.meter(0), on_text).await;
        assert_eq!([reply.unwrap().text(), shown.try_iter().collect()], ["Blue.", "Blue."], "{dialect:?}");
    }
}

#[tokio::test]
async fn groqs_errors_about_output_are_not_errors_of_the_request() {
    let error = |code: &str| json!({"error": {"message": "Failed.", "type": "invalid_request_error", "code": code}});
    for as_event in [false, true] {
        let reply =
            |code| if as_event { events([error(code)]) } else { Reply::verbatim(400, &[], error(code).to_string()) };
        let talk = Talk::new(Dialect::Chat, [reply("json_validate_failed"), reply("tool_use_failed")]).await;
        let value = talk.send(Call { format: Some(&talk.plan()), ..talk.call() }).await;
        assert_eq!(value.unwrap().stop, StopReason::Mismatch);
        assert_eq!(talk.ask().await.unwrap_err().kind, FailureKind::Transient);
    }
}

#[tokio::test]
async fn having_no_format_is_told_from_refusing_a_schema() {
    let cases = [
        ("This response_format type is unavailable now", FailureKind::NoFormat),
        ("This model does not support response format `json_schema`.", FailureKind::NoFormat),
        ("output_config.format: Extra inputs are not permitted", FailureKind::NoFormat),
        ("'response_format' of type 'json_schema' is not supported with this model.", FailureKind::NoFormat),
        ("output_config.format.schema: For 'array' type, 'maxItems' is not supported", FailureKind::SchemaRefused),
        ("Invalid schema for response_format 'deliverable': 'oneOf' is not permitted.", FailureKind::SchemaRefused),
    ];
    for (message, kind) in cases {
        let talk = Talk::with(StandIn::start(Dialect::Chat, move |_| invalid(message)).await);
        assert_eq!(talk.probe().await.unwrap_err().kind, kind, "{message}");
        assert_eq!(talk.model.has_format(), kind != FailureKind::NoFormat);
    }
}

#[test]
fn later_claude_gets_every_property_required_and_no_item_that_ends_in_free_text() {
    let text = json!({"type": "string"});
    let list =
        |properties| json!({"type": "array", "items": {"type": "object", "properties": properties, "required": ["a"]}});
    let mut source = json!({"type": "object", "properties": {
        "scored": list(json!({"a": {"type": "integer"}, "note": text})), "prose": list(json!({"a": text, "note": text})),
    }, "required": ["scored", "prose"]});
    (0..30).for_each(|n| source["properties"][format!("p{n}")] = text.clone());
    let schema = Schema::compile(&source.to_string()).unwrap();
    let plan = schema.plan(errand::provider::rules_for("anthropic/claude-sonnet-5-6").unwrap());
    let wire: Value = serde_json::from_str(plan.wire().get()).unwrap();
    assert_eq!(wire["required"].as_array().unwrap().len(), 32);
    assert_eq!(wire["properties"]["p29"]["anyOf"], json!([text, {"type": "null"}]));
    assert_eq!(wire["properties"]["scored"]["items"]["required"], json!(["note", "a"]));
    assert_eq!(wire["properties"]["prose"]["items"]["required"], json!(["a", "note", "end_of_item"]));

    let value = json!({"scored": [{"a": 1, "note": "x"}], "prose": [{"a": "y"}, {"a": "z", "note": "w"}]});
    assert_eq!(schema.read(&plan, &plan.unfold(&value).example.to_string()).unwrap().to_string(), value.to_string());
    let earlier = schema.plan(errand::provider::rules_for("anthropic/claude-sonnet-5-5").unwrap());
    assert_eq!(earlier.wire().get(), schema.plan(Rules::ANTHROPIC).wire().get());
}
