use errand::mcp::{McpImage, McpOutput, McpTools};
use errand::session::McpTransport;
use serde_json::json;

use super::peers::{Kind, Peer};
use super::{TOKEN, call, connect};

async fn text(toolbox: &McpTools, name: &str, arguments: serde_json::Value) -> String {
    let output = call(toolbox, name, arguments).await;
    assert!(!output.is_error, "{output:?}");
    output.text
}

async fn exercise_everything(kind: Kind) {
    let mut peer = Peer::start(kind).await;
    let tools = connect(&peer.url, peer.transport).await;
    let echo = tools.get("mcp_s__echo").unwrap();
    assert_eq!(echo.input_schema["required"], json!(["message"]));
    assert!(echo.description.contains("Echoes"));
    assert!(tools.get("mcp_s__simulate-research-query").is_none(), "it runs only as a task");

    assert_eq!(text(&tools, "echo", json!({"message": "né 東京 🙂"})).await, "Echo: né 東京 🙂");
    let long = "x".repeat(1_000_000);
    assert!(text(&tools, "echo", json!({"message": long})).await.ends_with(&long));
    let picture = call(&tools, "get-tiny-image", json!({})).await;
    assert!(picture.text.contains("[image: attached image 1]"), "{}", picture.text);
    assert_eq!(picture.images[0].media_type, "image/png");
    image::load_from_memory(&picture.images[0].bytes).unwrap();
    assert_eq!(
        text(&tools, "get-resource-links", json!({"count": 2})).await.matches("[link to resource demo://").count(),
        2
    );
    for (kind, content) in [("Text", "plaintext resource"), ("Blob", "base64 blob")] {
        let resource = text(&tools, "get-resource-reference", json!({"resourceType": kind, "resourceId": 1})).await;
        assert!(resource.contains("[resource demo://") && resource.contains(content), "{resource}");
    }
    let weather = text(&tools, "get-structured-content", json!({"location": "Chicago"})).await;
    assert_eq!(weather.matches("temperature").count(), 1, "{weather}");
    assert!(call(&tools, "get-sum", json!({"a": "one"})).await.is_error);

    let slow = text(&tools, "trigger-long-running-operation", json!({"duration": 0.2, "steps": 2}));
    let (slow, sum) = tokio::join!(slow, text(&tools, "get-sum", json!({"a": 2, "b": 3})));
    assert!(slow.contains("completed") && sum.contains('5'), "{slow} {sum}");

    peer.restart().await;
    assert_eq!(text(&tools, "echo", json!({"message": "again"})).await, "Echo: again");
}

async fn exercise_python(kind: Kind, version: &str) {
    let mut peer = Peer::start(kind).await;
    let tools = connect(&peer.url, peer.transport).await;
    assert_eq!(tools.tools.len(), 7);
    assert_eq!(text(&tools, "add", json!({"a": 2, "b": 3})).await, "5");
    let forecast = text(&tools, "forecast", json!({"city": "東京"})).await;
    assert_eq!(forecast.parse::<serde_json::Value>().unwrap(), json!({"city": "東京", "celsius": 21.5}));
    let images = vec![McpImage { media_type: "image/png".into(), bytes: b"\x89PNG\r\n\x1a\n".into() }];
    let picture = McpOutput { text: "[image: attached image 1]".into(), images, is_error: false };
    assert_eq!(call(&tools, "picture", json!(null)).await, picture);
    let failure = call(&tools, "fail", json!({})).await;
    assert!(failure.is_error && failure.text.contains("the ledger is closed"), "{failure:?}");
    let length = format!("Bearer {TOKEN}").len();
    assert_eq!(text(&tools, "who.am.i", json!({})).await, format!("[redacted] {length} {version}"));

    tokio::select! {
        output = call(&tools, "hang", json!({})) => panic!("{output:?}"),
        _ = text(&tools, "watch_hang", json!({"until_cancelled": false})) => {}
    }
    assert_eq!(text(&tools, "watch_hang", json!({"until_cancelled": true})).await, "seen");

    peer.restart().await;
    assert_eq!(text(&tools, "add", json!({"a": 1, "b": 1})).await, "2");
}

#[tokio::test]
async fn the_reference_server_over_streamable_http() {
    exercise_everything(Kind::Everything).await;
}

#[tokio::test]
async fn the_reference_server_over_sse() {
    exercise_everything(Kind::EverythingSse).await;
}

#[tokio::test]
async fn the_python_sdk_over_streamable_http() {
    exercise_python(Kind::Python, "2025-11-25").await;
}

#[tokio::test]
async fn the_python_sdk_with_json_answers() {
    exercise_python(Kind::PythonJson, "2025-11-25").await;
}

#[tokio::test]
async fn the_python_sdk_with_no_handshake() {
    exercise_python(Kind::PythonStateless, "2026-07-28").await;
}

#[tokio::test]
async fn the_python_sdk_over_sse() {
    exercise_python(Kind::PythonSse, "2025-11-25").await;
}

#[tokio::test]
async fn an_sse_server_is_found_without_its_type() {
    for kind in [Kind::EverythingSse, Kind::PythonSse] {
        let peer = Peer::start(kind).await;
        assert!(!connect(&peer.url, McpTransport::Http).await.tools.is_empty());
    }
}
