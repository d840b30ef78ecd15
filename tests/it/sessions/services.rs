//! One session on every service that Errand knows, and on providers that the operator names.

use serde_json::{Value, json};

use super::{answer, each, structured};
use crate::standin::Kind::{Probe, Step, Structured};
use crate::standin::{Dialect, Fault, Kind, MODEL_KEY, Reply, Seen, Service, StandIn};
use crate::support::{App, assert_has, assert_lacks};

/// Two calls at once, then a reply, which ends in the value if the system prompt asks for that.
pub fn work(seen: &Seen) -> Reply {
    match seen.kind {
        Probe => Reply::probe(),
        Structured => Reply::json(answer("yes")),
        Step if seen.results_this_turn == 0 => {
            Reply::call("write_file", json!({"path": "a.txt", "content": "né"})).and_call("list_files", json!({}))
        }
        Step if seen.system.contains("end with one JSON object") => Reply::text(format!("Done.\n{}", answer("yes"))),
        Step => Reply::text("Done."),
    }
}

#[tokio::test]
async fn one_session_passes_on_every_service_with_its_usual_variables() {
    for service in Service::ALL {
        let model = StandIn::serving(service, work).await;
        let app = App::start(&model).await;
        let first = app.create(structured()).await;
        assert_eq!(first.value(&app).await, answer("yes"), "{service:?}");
        let earlier = model.requests().len();
        let second = first.send(&app, "Again.").await;
        assert_eq!(second.value(&app).await, answer("yes"), "{service:?}");

        let kinds: &[Kind] = match service {
            Service::DeepSeek => &[Step, Step],
            // It answers the probe with an error, which is not counted here.
            Service::Groq => &[Step, Step, Structured],
            _ => &[Probe, Step, Step, Structured],
        };
        assert_eq!(model.kinds()[earlier..], *kinds, "{service:?}");
        let last_step = model.requests_of(Step).pop().unwrap();
        assert!(last_step.signatures >= 2 || service == Service::BedrockChat, "{service:?} lost its reasoning");
        let status = second.status(&app).await;
        assert_eq!((&status["model"], &status["warnings"]), (&json!(service.model()), &json!([])));
        let usage = &status["usage"];
        assert_eq!(
            [&usage["inputTokens"], &usage["outputTokens"]],
            [100 * kinds.len(), 10 * kinds.len()],
            "{service:?}"
        );
        assert!(usage["cachedTokens"].as_u64() >= Some(80), "{service:?}: {usage}");
        assert_eq!(
            usage["costUsd"].is_null(),
            matches!(service, Service::Ollama | Service::BedrockChat),
            "{service:?}"
        );
    }
}

#[tokio::test]
async fn a_services_ways_are_learnt_under_any_name() {
    for (service, path) in [(Service::DeepSeek, ""), (Service::Mistral, ""), (Service::Groq, "/openai/v1")] {
        let model = StandIn::serving(service, work).await;
        let url = format!("{}{path}", model.url);
        let settings =
            [("ERRAND_MODEL", "openai-compatible/x"), ("OPENAI_API_KEY", MODEL_KEY), ("OPENAI_BASE_URL", &url)];
        let app = App::without_model(&settings).await;
        // A reply that this model did not write has no reasoning to go back with it.
        let said = |role, text| json!({"role": role, "parts": [{"type": "text", "text": text}]});
        let mut fields = structured();
        fields["messages"] = json!([said("user", "Hello."), said("assistant", "Hello."), said("user", "Go.")]);
        assert_eq!(app.create(fields).await.value(&app).await, answer("yes"), "{service:?}");
    }
}

#[tokio::test]
async fn named_providers_work_beside_a_built_in_one() {
    let openai = StandIn::start(Dialect::Responses, work).await;
    let (vllm, gateway) = (StandIn::start(Dialect::Chat, work).await, StandIn::start(Dialect::Anthropic, work).await);
    let key_header = format!("X-Team: growth\r\n\r\nx-api-key:{MODEL_KEY}\r\nanthropic-beta: own");
    let settings = [
        ("ERRAND_PROVIDER_OUR_VLLM_URL", &*vllm.url),
        ("ERRAND_PROVIDER_OUR_VLLM_KEY", MODEL_KEY),
        ("ERRAND_PROVIDER_OUR_VLLM_HEADERS", r#"{"X-Team": "growth"}"#),
        ("ERRAND_PROVIDER_GATEWAY_URL", &gateway.url),
        ("ERRAND_PROVIDER_GATEWAY_DIALECT", "Anthropic\r"),
        ("ERRAND_PROVIDER_GATEWAY_HEADERS", &key_header),
        ("ERRAND_PRICES", "our-vllm/*=1:1:1"),
    ];
    let app = App::with(&openai, &settings).await;
    for name in ["our_vllm/Qwen/Qwen3", "our-vllm/Qwen/Qwen3", "gateway/claude-sonnet-5-6", "openai/gpt-6.2-sol"] {
        let turn = app.create(json!({"model": name, "outputSchema": super::short_answer()})).await;
        assert_eq!(turn.value(&app).await, answer("yes"));
        let status = turn.request_status(&app).await;
        assert!(status["model"] == name && status["usage"]["costUsd"].is_number(), "{status}");
    }
    assert_eq!([&vllm, &gateway, &openai].map(|model| model.requests().len()), [8, 4, 4]);
    let [vllm, gateway, openai] = [&vllm, &gateway, &openai].map(|model| model.requests_of(Step).remove(0));
    assert_eq!(vllm.model, "Qwen/Qwen3");
    assert_eq!([&vllm, &gateway, &openai].map(|seen| seen.headers.contains_key("x-team")), [true, true, false]);
    assert!(gateway.headers["anthropic-beta"].to_str().unwrap().starts_with("own,"));
    assert_lacks(app.log(), "is not a setting");
    assert_has(&app.try_create(json!({"model": "other/x"})).await.expect(400)["error"], "our-vllm");
}

#[tokio::test]
async fn a_key_that_needs_a_workspace_names_its_cure_and_the_cure_works() {
    let model = StandIn::start(Dialect::Anthropic, |seen| match seen.headers.get("anthropic-workspace-id") {
        Some(id) if id == "wrkspc_01" => work(seen),
        _ => Reply::fault(Fault::Invalid("anthropic-workspace-id is required for this key.".into())),
    });
    let model = model.await;
    let mut app = App::start(&model).await;
    assert_has(&app.create(structured()).await.end(&app).await["error"], "ANTHROPIC_CUSTOM_HEADERS");
    app.set("ANTHROPIC_CUSTOM_HEADERS", "no colon\nanthropic-workspace-id: wrkspc_01");
    app.restart().await;
    assert_eq!(app.create(structured()).await.value(&app).await, answer("yes"));
}

#[tokio::test]
async fn a_service_account_that_google_refuses_is_named() {
    let model = StandIn::serving(Service::VertexGemini, work).await;
    let app = App::start(&model).await;
    let path = &model.env()[0].1;
    std::fs::write(path, std::fs::read_to_string(path).unwrap().replace("errand@", "gone@")).unwrap();
    let report = String::from_utf8(app.try_cli(&["doctor"]).await.stdout).unwrap();
    assert_has(&report, "did not accept GOOGLE_APPLICATION_CREDENTIALS");
    assert_has(&report, "invalid_grant");
}

#[tokio::test]
async fn effort_is_for_one_request_and_must_be_a_known_level() {
    let model = StandIn::start(Dialect::Anthropic, work).await;
    let app = App::start(&model).await;
    let turn = app.create(json!({"effort": "xhigh", "outputSchema": super::short_answer()})).await;
    turn.end(&app).await;
    turn.send(&app, "Again.").await.end(&app).await;
    let configs = Value::from_iter(model.requests()[1..6].iter().map(|seen| seen.body["output_config"].clone()));
    assert_eq!(json!(each(&configs, "effort")), json!(["xhigh", "xhigh", "xhigh", null, null]));
    let error = app.try_create(json!({"effort": "hard"})).await.expect(400)["error"].take();
    ["effort", "medium"].iter().for_each(|part| assert_has(&error, part));
}

#[tokio::test]
async fn output_that_claude_cannot_keep_to_the_schema_gets_the_one_correction() {
    let model = StandIn::start(Dialect::Anthropic, |seen| match seen.kind {
        Step => Reply::text("Done."),
        Structured if seen.mentions("Again.") && seen.last_user_text().contains("no value was given") => {
            Reply::json(answer("yes"))
        }
        _ => Reply::json(answer("lost")).bad_output(),
    });
    let model = model.await;
    let app = App::start(&model).await;
    let turn = app.create(structured()).await;
    let end = turn.end(&app).await;
    assert_eq!((&end["outcome"], &end["deliverable"]["status"]), (&json!("succeeded"), &json!("failed")));
    assert_eq!(model.kinds(), [Probe, Step, Structured, Structured]);
    assert_eq!(turn.send(&app, "Again.").await.value(&app).await, answer("yes"));
}

#[tokio::test]
async fn a_turn_whose_pictures_were_withheld_says_so() {
    let model = StandIn::start(Dialect::Chat, |seen| match (seen.results.len(), seen.images.len()) {
        (0, _) => Reply::call("view_image", json!({"source": "dot.png"})),
        (_, 0) => Reply::text("Done."),
        _ => Reply::fault(Fault::Invalid("The model does not support image sizes under 28 pixels".into())),
    });
    let model = model.await;
    let app = App::start(&model).await;
    let dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    for sessions in 1..=2 {
        let turn = app.create(json!({"files": [{"path": "dot.png", "base64": dot}]})).await;
        assert_eq!(turn.end(&app).await["outcome"], "succeeded");
        assert_eq!(each(&turn.status(&app).await["warnings"], "code"), ["images_withheld"]);
        assert_eq!(model.requests().iter().filter(|seen| !seen.images.is_empty()).count(), sessions);
    }
}
