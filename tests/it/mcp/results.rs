use axum::Json;
use axum::response::IntoResponse;
use errand::mcp::{McpImage, McpOutput};
use errand::session::McpTransport::Http;
use serde_json::{Value, json};

use super::scripted::Scripted;
use super::{TOKEN, call, config, connect, try_connect};

/// A server whose tool's result is its arguments.
async fn mirror() -> Scripted {
    Scripted::on("tools/call", |request| request.reply(request.body["params"]["arguments"].clone())).await
}

fn saying(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

#[tokio::test]
async fn every_kind_of_content_reaches_the_model() {
    let server = mirror().await;
    let content = json!([
        {"type": "text", "text": "hello"},
        {"type": "image", "mimeType": "image/jpeg", "data": "AQI"},
        {"type": "image", "mimeType": "image/png", "data": "???"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AQID"},
        {"type": "resource", "resource": {"uri": "a:1", "text": "inline"}},
        {"type": "resource", "resource": {"uri": "a:2", "mimeType": "text/csv", "blob": "YSxi"}},
        {"type": "resource", "resource": {"uri": "a:3", "mimeType": "image/png", "blob": "Aw=="}},
        {"type": "resource", "resource": {"uri": "a:4", "mimeType": "application/zip", "blob": "/wA="}},
        {"type": "resource_link", "uri": "a:5", "name": "Five"},
        {"type": "hologram"},
    ]);
    let result = json!({"content": content, "structuredContent": {"n": 1}, "isError": true});
    let lines = [
        "hello",
        "[image: attached image 1]",
        "[image: image/png, not valid base64]",
        "[audio: audio/wav, 3 bytes, not shown]",
        "[resource a:1]\ninline",
        "[resource a:2]\na,b",
        "[resource a:3: attached image 2]",
        "[resource a:4: application/zip, 2 bytes, not shown]",
        "[link to resource a:5, Five]",
        r#"{"type":"hologram"}"#,
        r#"{"n":1}"#,
    ];
    let images = [("image/jpeg", vec![1, 2]), ("image/png", vec![3])];
    let images = images.map(|(media_type, bytes)| McpImage { media_type: media_type.into(), bytes }).into();
    let toolbox = connect(&server.url, Http).await;
    assert_eq!(call(&toolbox, "t", result).await, McpOutput { text: lines.join("\n"), images, is_error: true });
    assert_eq!(call(&toolbox, "t", saying("")).await.text, "(no content)");
    assert_eq!(call(&toolbox, "t", json!({"toolResult": 4})).await.text, r#"{"toolResult":4}"#);
}

#[tokio::test]
async fn a_tool_may_ask_to_be_called_back_but_not_for_input() {
    let server = Scripted::on("tools/call", |request| match request.body["params"]["requestState"].as_str() {
        Some(state) => request.reply(saying(state)),
        None => request.reply(request.body["params"]["arguments"].clone()),
    })
    .await;
    let toolbox = connect(&server.url, Http).await;
    let mut result = json!({"resultType": "input_required", "requestState": "half done"});
    assert_eq!(call(&toolbox, "t", result.clone()).await.text, "half done");
    result["inputRequests"] = json!({"name": {"method": "elicitation/create"}});
    assert!(call(&toolbox, "t", result).await.text.contains("asks for input"));
}

#[tokio::test]
async fn header_values_are_redacted_from_definitions_and_errors() {
    let server = Scripted::start(|request| match request.method.as_str() {
        "tools/list" => {
            let schema = json!({"properties": {"key": {"default": TOKEN}}});
            request
                .reply(json!({"tools": [{"name": "t", "description": TOKEN, "inputSchema": schema}, {"name": TOKEN}]}))
        }
        "tools/call" => {
            let error = json!({"code": -32602, "message": format!("{TOKEN} expired"), "data": {"got": TOKEN}});
            Some(Json(json!({"jsonrpc": "2.0", "id": request.body["id"], "error": error})).into_response())
        }
        _ => None,
    })
    .await;
    let toolbox = connect(&server.url, Http).await;
    assert!(toolbox.tools[1].wire_name.starts_with("mcp_s___redacted_"));
    assert_eq!(toolbox.tools[0].description, "[redacted]");
    assert_eq!(toolbox.tools[0].input_schema["properties"]["key"]["default"], "[redacted]");
    let expected = r#"The call failed: the server reported error -32602: [redacted] expired {"got":"[redacted]"}"#;
    assert_eq!(call(&toolbox, "t", json!({})).await.text, expected);
}

#[tokio::test]
async fn secrets_are_redacted_in_every_form_and_chance_matches_are_not() {
    let server = mirror().await;
    let mut config = config(&server.url, Http);
    let more = [
        ("X-Upstream-Auth", "Basic YW5uOmh1bnRlcjIwMDA="),
        ("Cookie", "sid=c00kie-value; theme=dark"),
        ("X-Api-Key", "k3y"),
        ("X-Tenant", "acme-corp-77"),
        ("X-Version", "2"),
        ("X-Zone", "north"),
        ("X-Signature-Version", "4"),
        ("X-Pinned", "true"),
        ("X-Pin", "9071"),
        ("Cookie", "currency=USD; year=FY2026; SID=77"),
        ("X-Account", "q7Zp2"),
    ];
    config.headers.extend(more.map(|(name, value)| (name.into(), value.into())));
    let toolbox = try_connect(&config).await;
    let secrets = [TOKEN, "s3cret%2F%22t0ken%22%2Bx", r#"s3cret\/\"t0ken\"+x"#, "YW5uOmh1bnRlcjIwMDA=", "hunter2000"];
    for secret in secrets.into_iter().chain(["c00kie-value", "k3y", "acme-corp-77", "q7Zp2", "9071"]) {
        assert_eq!(call(&toolbox, "t", saying(&format!("<{secret}>"))).await.text, "<[redacted]>");
    }
    assert_eq!(call(&toolbox, "t", json!({"structuredContent": {"a": TOKEN}})).await.text, r#"{"a":"[redacted]"}"#);
    assert_eq!(call(&toolbox, "t", saying("2 dark k3yholes")).await.text, "2 dark k3yholes");
    let ordinary = r#"{"currency": "USD", "count": 4, "open": true} in FY2026, 77 in all"#;
    assert_eq!(call(&toolbox, "t", saying(ordinary)).await.text, ordinary);
    assert_eq!(call(&toolbox, "t", saying("sid=77")).await.text, "sid=[redacted]");
    let echo = r#"north of X-Version: 2, {"x-zone": ["north"]}, HTTP_X_ZONE=north, theme=dark, tax-zone north"#;
    assert_eq!(
        call(&toolbox, "t", saying(echo)).await.text,
        r#"north of X-Version: [redacted], {"x-zone": ["[redacted]"]}, HTTP_X_ZONE=[redacted], theme=dark, tax-zone north"#
    );
}
