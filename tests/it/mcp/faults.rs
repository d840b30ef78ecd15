use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use errand::session::McpTransport::{Http, Sse};
use futures_util::FutureExt;
use serde_json::json;

use super::scripted::{Scripted, endless, events};
use super::{TOKEN, call, config, connect, try_connect};
use crate::net::wire::Listener;
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, assert_lacks};

#[tokio::test]
async fn a_session_is_opened_used_and_closed() {
    let server = Scripted::start(|_| None).await;
    let toolbox = connect(&server.url, Http).await;
    assert_eq!(call(&toolbox, "t", json!({})).await.text, "t");
    assert!(server.seen("DELETE").is_empty());
    drop(toolbox);
    for method in ["notifications/initialized", "tools/list", "tools/call", "DELETE"] {
        let request = &server.wait_for(method, 1).await[0];
        let headers =
            ["authorization", "mcp-session-id", "mcp-protocol-version"].map(|name| request.header(name).unwrap());
        assert_eq!(headers, [&format!("Bearer {TOKEN}"), "1", "2025-06-18"]);
    }
}

#[tokio::test]
async fn calls_that_lose_their_session_share_one_new_one() {
    let server = Scripted::on("tools/call", |request| {
        (request.header("mcp-session-id") == Some("1")).then(|| StatusCode::NOT_FOUND.into_response())
    })
    .await;
    let toolbox = connect(&server.url, Http).await;
    let (one, other) = tokio::join!(call(&toolbox, "t", json!({})), call(&toolbox, "t", json!({})));
    assert_eq!([one.text, other.text], ["t", "t"]);
    let openings = server.seen("initialize");
    assert_eq!(openings.iter().map(|request| request.header("mcp-session-id")).collect::<Vec<_>>(), [None, None]);
}

#[tokio::test]
async fn a_call_is_repeated_once_for_a_lost_session_and_for_nothing_else() {
    for (status, attempts, text) in [(404, 2, "forgotten the session"), (400, 1, "400 Bad"), (503, 1, "503 Service")] {
        let server =
            Scripted::on("tools/call", move |_| Some(StatusCode::from_u16(status).unwrap().into_response())).await;
        let output = call(&connect(&server.url, Http).await, "t", json!({})).await;
        assert!(output.is_error && output.text.contains(text), "{output:?}");
        assert_eq!(server.seen("tools/call").len(), attempts);
    }
}

#[tokio::test]
async fn a_stream_that_closes_early_is_resumed() {
    let server = Scripted::start(|request| match (request.method.as_str(), request.header("last-event-id")) {
        ("tools/call", _) => events(format!("id: call-{}\nretry: 1\ndata:\n\n", request.body["id"])),
        ("GET", Some(last)) => {
            let id: u64 = last.strip_prefix("call-")?.parse().ok()?;
            let result = json!({"content": [{"type": "text", "text": "late"}]});
            endless(format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": id, "result": result})))
        }
        _ => None,
    })
    .await;
    assert_eq!(call(&connect(&server.url, Http).await, "t", json!({})).await.text, "late");
}

#[tokio::test]
async fn a_call_whose_answer_is_lost_is_not_made_again() {
    for stream in ["", "id: 1\nretry: 1\ndata:\n\n"] {
        let server = Scripted::start(move |request| match request.method.as_str() {
            "tools/call" => events(stream.into()),
            "GET" => Some(StatusCode::NOT_FOUND.into_response()),
            _ => None,
        })
        .await;
        let output = call(&connect(&server.url, Http).await, "t", json!({})).await;
        assert!(output.is_error && output.text.contains("the outcome is unknown"), "{output:?}");
        assert_eq!(server.seen("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_call_past_its_time_is_cancelled() {
    let server = Scripted::on("tools/call", |_| endless(String::new())).await;
    let tool = connect(&server.url, Http).await.tools.remove(0);
    let mut calling = Box::pin(async move { tool.call(json!({}), Duration::from_millis(500)).await });
    // The call notices that its time is up only when it is polled again, by which time the server has it.
    assert!((&mut calling).now_or_never().is_none());
    let request = server.wait_for("tools/call", 1).await.remove(0);
    let output = tokio::spawn(calling).await.unwrap();
    assert!(output.is_error && output.text.contains("within 500ms"), "{output:?}");
    let cancel = &server.wait_for("notifications/cancelled", 1).await[0];
    assert_eq!(cancel.body["params"]["requestId"], request.body["id"]);
}

#[tokio::test]
async fn the_servers_own_requests_get_replies() {
    let server = Scripted::on("tools/call", |request| {
        let messages = [
            json!({"jsonrpc": "2.0", "method": "notifications/progress"}),
            json!({"jsonrpc": "2.0", "id": request.body["id"], "method": "ping"}),
            json!({"jsonrpc": "2.0", "id": "q", "method": "sampling/createMessage"}),
            json!({"jsonrpc": "2.0", "id": 999, "result": {}}),
            json!([request.answer(json!({"content": [{"type": "text", "text": "done"}]}))]),
        ];
        events(messages.map(|message| format!("data: {message}\n\n")).concat())
    })
    .await;
    let toolbox = connect(&server.url, Http).await;
    assert_eq!(call(&toolbox, "t", json!({})).await.text, "done");
    let replies = server.wait_for("POST", 2).await;
    assert!(replies.iter().any(|reply| reply.body["id"].is_u64() && reply.body["result"] == json!({})));
    assert!(replies.iter().any(|reply| reply.body["id"] == "q" && reply.body["error"]["code"] == -32601));
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_and_remembered() {
    let server = Scripted::start(|it| (it.path == "/mcp").then(|| Redirect::temporary("/mcp/").into_response())).await;
    assert_eq!(call(&connect(&server.url, Http).await, "t", json!({})).await.text, "t");
    assert_eq!(server.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn headers_follow_nothing_to_another_origin() {
    let other = Listener::new().await;
    let (url, addr) = (other.url(), other.addr);
    let redirecting = Scripted::start(move |_| Some(Redirect::temporary(&url).into_response())).await;
    let pointing = Scripted::start(move |_| endless(format!("event: endpoint\ndata: //{addr}/messages\n\n"))).await;
    for (server, transport) in [(&redirecting, Http), (&redirecting, Sse), (&pointing, Sse)] {
        let skipped = try_connect(&config(&server.url, transport)).await.skipped;
        assert!(skipped[0].reason.contains("another origin"), "{skipped:?}");
    }
    other.assert_untouched();
}

#[tokio::test]
async fn a_result_past_the_size_limit_says_so() {
    for is_stream in [false, true] {
        let server = Scripted::on("tools/call", move |_| {
            let huge = "x".repeat(33 << 20);
            if is_stream { events(format!("id: 1\n\ndata: {huge}\n\n")) } else { Some(huge.into_response()) }
        })
        .await;
        let output = call(&connect(&server.url, Http).await, "t", json!({})).await;
        assert_eq!(output.text, "The call failed: the response is larger than the limit of 33554432 bytes");
    }
}

#[tokio::test]
async fn the_log_names_a_rejected_tool_and_never_a_secret() {
    let marked = Scripted::start(|request| match request.method.as_str() {
        "initialize" => request.reply(json!({"protocolVersion": "2026-07-28"})),
        "tools/list" => request.reply(json!({"tools": [{"name": "odd", "inputSchema": {"x-mcp-header": "A"}}]})),
        _ => None,
    })
    .await;
    let denied = Scripted::start(|_| Some((StatusCode::UNAUTHORIZED, "bad token zqxsecret1").into_response())).await;
    let model = StandIn::start(Dialect::Anthropic, |_| Reply::text("Done.")).await;
    let app = App::with(&model, &[("ERRAND_LOG", "debug")]).await;
    let servers = json!({"a": {"url": marked.url}, "b": {"url": denied.url, "headers": {"X-Key": "zqxsecret1"}}});
    app.create(json!({"messages": App::messages("Go."), "mcpServers": servers})).await.end(&app).await;
    app.logged(r#"x-mcp-header marks are invalid server="a" tool="odd""#).await;
    assert_lacks(app.log(), "zqxsecret1");
}
