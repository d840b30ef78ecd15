//! `POST /api/session`: what is taken, and what is refused.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{agreeable, answer, each, short_answer, structured};
use crate::standin::Kind;
use crate::support::{App, KEY, Turn, assert_has, assert_lacks, send};

#[tokio::test]
async fn the_receipt_has_the_documented_shape() {
    let (_model, app) = agreeable(&[]).await;
    let turn = app.create(json!({"capabilities": {"sandbox": false}})).await;
    let (session, request) = (&turn.session_id, turn.field("requestId"));
    let matches = |pattern: &str, text: &str| regex::Regex::new(pattern).unwrap().is_match(text);
    assert!(matches("^session-[0-9a-f]{12}$", session) && matches("^req-[0-9a-f-]{36}$", request));
    assert!(matches("^run_[0-9a-z]{8}_[0-9a-z]{8}$", turn.field("runId")));
    let status_url = format!("/api/sessions/{session}/requests/{request}");
    let expected = json!({
        "success": true, "sessionId": session, "requestId": request, "runId": turn.field("runId"), "shareUrl": format!("/edit/{session}"),
        "statusUrl": status_url, "streamUrl": format!("{status_url}/stream"), "warnings": [],
    });
    assert_eq!(turn.receipt, expected);
}

fn bad_requests() -> Vec<(Value, &'static str)> {
    let said = |role: &str, parts: Value| json!({"messages": [{"role": role, "parts": parts}]});
    let server = |entry: Value| json!({"mcpServers": {"acme": entry}});
    let url = "https://mcp.example.com/mcp";
    let many =
        |count: usize, value: Value| Value::Object((0..count).map(|n| (format!("n{n}"), value.clone())).collect());
    let file = |entry: Value| json!({"files": [entry]});
    vec![
        (json!({"messages": null}), "messages: is required"),
        (json!({"messages": "hi"}), "messages: must be an array"),
        (json!({"messages": []}), "messages: needs a user message"),
        (json!({"messages": App::messages(" \n\u{feff}")}), "messages: needs a user message"),
        (said("assistant", json!([{"type": "text", "text": "hi"}])), "messages: needs a user message"),
        (said("system", json!([])), "messages[0].role: must be"),
        (said("user", Value::Null), "messages[0].parts: is required"),
        (said("user", json!([{"type": "image"}])), "messages[0].parts[0].type: must be"),
        (said("user", json!([{"type": "text", "text": 1}])), "messages[0].parts[0].text: must be a string"),
        (json!({"targetUrl": "example.com"}), "targetUrl: must be a full http or https URL"),
        (json!({"targetUrl": "file:///etc/passwd"}), "targetUrl: must be"),
        (json!({"targetPageUrls": ["/pricing", 3]}), "targetPageUrls[1]: must be a string"),
        (json!({"metadata": []}), "metadata: must be an object"),
        (json!({"metadata": {"a": "x".repeat(33_000)}}), "metadata: must be at most 32 KiB"),
        (json!({"idempotencyKey": 7}), "idempotencyKey: must be a string"),
        (json!({"userId": {}}), "userId: must be a string"),
        (json!({"source": "email"}), "source: must be"),
        (json!({"callback": {}}), "callback.url: is required"),
        (json!({"callback": {"url": "ftp://example.com"}}), "callback.url: must be"),
        (json!({"callback": {"url": url, "events": ["run.failed"]}}), "callback.events[0]: must be"),
        (json!({"callback": {"url": url, "secert": "x"}}), "callback.secert: unknown key"),
        (json!({"outputSchema": {"type": "array"}}), "outputSchema: "),
        (json!({"outputSchema": true}), "outputSchema: "),
        (json!({"outputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}}), "outputSchema: "),
        (
            json!({"outputSchema": {"type": "object", "properties": {"a": {"$ref": "https://example.com/a"}}}}),
            "outputSchema: ",
        ),
        (json!({"outputSchema": {"type": "object", "description": "x".repeat(65_536)}}), "outputSchema: "),
        (json!({"doneSchema": short_answer()}), "doneSchema: is retired; use outputSchema"),
        (json!({"output_schema": short_answer()}), "output_schema: unknown field; did you mean outputSchema?"),
        (json!({"TargetURL": url}), "TargetURL: unknown field; did you mean targetUrl?"),
        (json!({"tools": {"only": []}}), "tools.only: unknown key"),
        (json!({"tools": {"exclude": [""]}}), "tools.exclude[0]: must not be empty"),
        (json!({"tools": {"include": [1]}}), "tools.include[0]: must be a string"),
        (json!({"tools": {"externalTurnExclude": vec!["a"; 129]}}), "tools.externalTurnExclude: must have at most 128"),
        (json!({"systemPrompt": "é".repeat(20_001)}), "systemPrompt: must be at most 20000 characters"),
        (json!({"mcpServers": {"Acme": {"url": url}}}), "mcpServers.Acme: the id must match"),
        (json!({"mcpServers": {"-a": {"url": url}}}), "mcpServers.-a: the id must match"),
        (json!({"mcpServers": many(11, json!({"url": url}))}), "mcpServers: must have at most 10"),
        (server(json!({"url": "http://mcp.example.com"})), "mcpServers.acme.url: must be https"),
        (server(json!({"url": "https://me:pw@mcp.example.com"})), "mcpServers.acme.url: must not hold credentials"),
        (server(json!({"url": url, "type": "stdio"})), "mcpServers.acme.type: must be"),
        (server(json!({"url": url, "headers": many(21, json!("v"))})), "mcpServers.acme.headers: must have at most 20"),
        (server(json!({"url": url, "headers": {"A": "x\r\nB: y"}})), "mcpServers.acme.headers.A: has a character"),
        (json!({"mcpServers": {"jarvis": {"url": url, "headers": {}}}}), "mcpServers.jarvis.headers: is not allowed"),
        (json!({"mcpServers": {"jarvis": {"url": url, "type": "sse"}}}), "mcpServers.jarvis.type: "),
        (json!({"mcpServers": {"jarvis": {"url": url}}}), "mcpServers.jarvis.url: is not one of this deployment's"),
        (json!({"capabilities": {"sandbox": false, "browser": true}}), "capabilities.browser: cannot be true"),
        (json!({"capabilities": {"browser": "no"}}), "capabilities.browser: must be a boolean"),
        (json!({"subAgents": "yes"}), "subAgents: must be a boolean"),
        (json!({"subAgents": null}), "subAgents: must be a boolean"),
        (
            json!({"delegation": {"maxLiveBrowsers": 5}}),
            "delegation.maxLiveBrowsers: 5 exceeds the deployment ceiling DELEGATION_MAX_LIVE_BROWSERS=4",
        ),
        (
            json!({"delegation": {"maxLiveChildren": 2, "maxLiveBrowsers": 3}}),
            "delegation.maxLiveBrowsers (3) must be ≤ maxLiveChildren (2)",
        ),
        (json!({"delegation": {"maxLiveChildren": -1}}), "delegation.maxLiveChildren: must be an integer ≥ 0"),
        (json!({"delegation": {"maxLiveChildren": 1.5}}), "delegation.maxLiveChildren: must be an integer"),
        (json!({"delegation": {"depth": 1}}), "delegation.depth: unknown key"),
        (json!({"model": "gpt"}), "model: "),
        (json!({"limits": {"maxSteps": 0}}), "limits.maxSteps: must be an integer ≥ 1"),
        (json!({"limits": {"maxSeconds": "1"}}), "limits.maxSeconds: must be a number"),
        (json!({"limits": {"maxCostUsd": 1}}), "limits.maxCostUsd: openai-compatible/scripted has no known price"),
        (file(json!({"path": "../up.txt", "text": ""})), "files[0].path: "),
        (file(json!({"path": "a.txt"})), "files[0]: give either text or base64 for a.txt"),
        (file(json!({"path": "a.bin", "base64": "!"})), "files[0].base64: is not base64 (a.bin)"),
        (json!({"files": [{"path": "a", "text": ""}, {"path": "a/b", "text": ""}]}), "files[0].path: a is used twice"),
        (
            json!({"files": [{"path": "a", "text": ""}], "capabilities": {"sandbox": false}}),
            "files: this session has no workspace",
        ),
        (json!({"secrets": {"a": {"value": "x", "origins": []}}}), "secrets.a.origins: must name"),
        (json!({"secrets": {"a": {"value": "x", "origins": ["https://*.a.test"]}}}), "secrets.a.origins[0]: must be"),
        (json!({"secrets": {"a": {"origins": ["https://a.test"]}}}), "secrets.a: must have either"),
        (
            json!({"secrets": {"a": {"totp": "123456", "origins": ["https://a.test"]}}}),
            "secrets.a.totp: must be the base32",
        ),
        (json!({"secrets": {"a'": {"value": "x", "origins": ["https://a.test"]}}}), "secrets.a': the name"),
        (json!({"siteAuth": [{"origin": "https://example.com/app"}]}), "siteAuth[0].origin: must be only"),
        (
            json!({"siteAuth": [{"origin": "https://example.com", "cookies": {"a": "b; c=d"}}]}),
            "siteAuth[0].cookies.a: ",
        ),
    ]
}

#[tokio::test]
async fn bad_input_names_its_field_and_creates_nothing() {
    let (model, app) = agreeable(&[]).await;
    for (fields, start) in bad_requests() {
        let error = app.try_create(fields).await.error(400, "invalid_request");
        assert!(error.starts_with(start), "{error:?} should start with {start:?}");
    }
    let deep = format!(r#"{{"metadata": {{"a": {}{}}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bodies: [(&[u8], &str); 5] = [
        (b"", "body: is not valid JSON"),
        (b"{\"messages\": [", "body: is not valid JSON"),
        (b"[]", "body: must be a JSON object"),
        (b"{\"userId\": \"Ren\xe9\"}", "body: is not valid UTF-8"),
        (deep.as_bytes(), "metadata: is nested deeper than the limit"),
    ];
    for (body, start) in bodies {
        assert_has(app.call("POST", "/api/session", body.to_vec()).await.error(400, "invalid_request"), start);
    }
    let huge = app.try_create(json!({"messages": App::messages(&"x".repeat(8 << 20))})).await;
    assert_has(huge.error(413, "payload_too_large"), "8 MiB");
    assert_eq!(app.get("/api/sessions").await["sessions"], json!([]));
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn bodies_work_as_people_send_them() {
    let (_model, app) = agreeable(&[]).await;
    let nulls = [
        "targetUrl",
        "metadata",
        "callback",
        "tools",
        "idempotencyKey",
        "capabilities",
        "delegation",
        "limits",
        "files",
    ];
    let mut fields =
        App::body(json!({"outputSchema": short_answer(), "somethingElse": 1, "systemPrompt": "é".repeat(20_000)}));
    nulls.iter().for_each(|name| fields[name] = Value::Null);
    let pretty = serde_json::to_string_pretty(&fields).unwrap().replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bearer = format!("bEaReR  {KEY}");
    let cases = [
        (format!("\u{feff}{pretty}\r\n").into_bytes(), ("authorization", &*bearer)),
        (utf16, ("X-Jarvis-Api-Key", KEY)),
    ];
    for (body, header) in cases {
        let headers = [header, ("content-type", "application/x-www-form-urlencoded")];
        let turn = Turn::new(send("POST", &format!("{}/api/session", app.url), &headers, body).await.expect(201));
        assert_eq!(turn.value(&app).await, answer("yes"));
    }
}

#[tokio::test]
async fn every_field_is_stored_and_no_secret_comes_back() {
    let (model, mut app) = agreeable(&[]).await;
    let closed = "http://127.0.0.1:1";
    let kept = json!({
        "targetUrl": "https://example.com/pricing", "targetPageUrls": ["https://example.com/", "/about"], "userId": "u-1", "source": "slack",
        "outputSchema": short_answer(), "systemPrompt": "Answer in French.", "subAgents": true, "metadata": {"team": {"id": 7}},
        "tools": {"include": ["screenshot"], "exclude": ["run_shell", "fetch_url"], "externalTurnExclude": ["elicit_user_input"]},
        "capabilities": {"browser": false, "sandbox": true}, "delegation": {"maxLiveChildren": 2, "maxLiveBrowsers": null},
    });
    let mut fields = kept.clone();
    fields["callback"] = json!({"url": format!("{closed}/hook?token=hidden-1"), "secret": "hidden-2"});
    fields["mcpServers"] =
        json!({"acme": {"url": format!("{closed}/mcp"), "headers": {"Authorization": "Bearer hidden-3"}}});
    fields["siteAuth"] = json!([{"origin": "https://example.com", "basic": {"username": "u", "password": "hidden-4"}}]);
    let turn = app.create(fields).await;
    let events = turn.events(&app).await;
    app.restart().await;

    let profile = turn.get(&app, "").await;
    kept.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&profile[name], value, "{name}"));
    assert_eq!(profile["mcpServers"], json!({"acme": {"url": format!("{closed}/mcp"), "type": "http"}}));
    let status = turn.status(&app).await;
    assert_eq!(status["delegation"], json!({"maxLiveChildren": 2, "maxLiveBrowsers": 2}));
    let (deliveries, list) = (turn.get(&app, "/deliveries").await, app.get("/api/sessions").await);
    assert_lacks(
        format!("{profile} {status} {events:?} {deliveries} {list} {} {:?}", app.log(), model.requests()),
        "hidden-",
    );
    assert_lacks(app.log(), KEY);

    let system = &model.requests_of(Kind::Step)[0].system;
    assert!(system.starts_with("You are Errand") && system.contains("## Session Instructions\n\nAnswer in French.\n"));
    ["https://example.com/pricing", "/about", "Never invent", "do not paste JSON"]
        .iter()
        .for_each(|part| assert_has(system, part));

    // Later requests cannot change the profile.
    let follow_up = json!({"text": "More.", "systemPrompt": "Other.", "outputSchema": {"type": "object"}, "tools": {}});
    Turn::new(turn.try_send(&app, follow_up).await.expect(202)).value(&app).await;
    let steps = model.requests_of(Kind::Step);
    assert_eq!((&steps[1].system, &steps[1].tools), (&steps[0].system, &steps[0].tools));
}

#[tokio::test]
async fn racing_requests_with_one_key_make_one_session() {
    let (model, mut app) = agreeable(&[]).await;
    let fields = json!({"idempotencyKey": "once", "outputSchema": short_answer(), "tools": {"exclude": ["run_shel"]}});
    let answers = join_all((0..20).map(|_| app.try_create(fields.clone()))).await;
    let first = answers[0].expect(201);
    assert!(answers.iter().all(|answer| answer.expect(201) == first));
    assert_eq!(answers.iter().filter(|answer| answer.header("idempotent-replayed") == "true").count(), 19);
    assert_eq!(each(&first["warnings"], "code"), ["unmatched_exclusion"]);
    Turn::new(first.clone()).value(&app).await;

    app.restart().await;
    assert_eq!(
        app.post("/api/session", json!({"idempotencyKey": "once", "messages": "not even valid"})).await.expect(201),
        first
    );
    assert_eq!(model.requests().len(), 3);

    let blank =
        join_all([app.create(json!({"idempotencyKey": " "})), app.create(json!({"idempotencyKey": " "}))]).await;
    assert_ne!(blank[0].session_id, blank[1].session_id);
}

#[tokio::test]
async fn fifty_sessions_at_once_meet_no_lock() {
    let (_model, app) = agreeable(&[]).await;
    let run = async |_| app.create(structured()).await.value(&app).await;
    assert_eq!(join_all((0..50).map(run)).await, vec![answer("yes"); 50]);
}

#[tokio::test]
async fn an_idempotency_key_used_for_another_task_is_replayed_with_a_warning() {
    let (_model, app) = agreeable(&[]).await;
    let tools = json!({"exclude": ["fetch_url", "browser_search"]});
    let task = json!({"idempotencyKey": "k", "targetUrl": "https://a.example/", "tools": tools});
    let first = app.create(task.clone()).await;
    for other in [json!({"targetUrl": "https://b.example/"}), json!({"messages": App::messages("Another.")})] {
        let mut fields = task.clone();
        fields.as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
        let replay = app.create(fields).await;
        assert_eq!(replay.session_id, first.session_id);
        assert_eq!(each(&replay.receipt["warnings"], "code"), ["idempotency_mismatch"]);
    }
    let send = async |text| first.try_send(&app, json!({"text": text, "idempotencyKey": "k"})).await.expect(202);
    let warnings =
        [send("One.").await, send("One.").await, send("Two.").await].map(|sent| each(&sent["warnings"], "code").len());
    assert_eq!(warnings, [0, 0, 1]);
}
