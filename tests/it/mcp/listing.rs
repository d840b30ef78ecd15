use std::collections::HashSet;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use errand::mcp::{CALL_TIMEOUT, LIST_TIMEOUT, McpTools};
use errand::session::McpTransport::{Http, Sse};
use serde_json::{Value, json};

use super::scripted::{Scripted, endless, tools};
use super::{TOKEN, client, config, connect, try_connect};
use crate::net::wire::Listener;

fn wire_names(toolbox: &McpTools) -> Vec<&str> {
    toolbox.tools.iter().map(|tool| tool.wire_name.as_str()).collect()
}

async fn listing(tools: Value) -> Scripted {
    Scripted::on("tools/list", move |request| request.reply(json!({"tools": tools}))).await
}

#[tokio::test]
async fn every_page_is_read() {
    let server = Scripted::on("tools/list", |request| {
        request.reply(match request.body["params"]["cursor"].as_str() {
            None => json!({"tools": tools(&["a", "b"]), "nextCursor": "2"}),
            Some("2") => json!({"tools": tools(&["c", "d"]), "nextCursor": ""}),
            Some(_) => json!({"tools": tools(&["e"]), "nextCursor": null}),
        })
    })
    .await;
    assert_eq!(
        wire_names(&connect(&server.url, Http).await),
        ["a", "b", "c", "d", "e"].map(|it| format!("mcp_s__{it}"))
    );
}

#[tokio::test]
async fn a_cursor_that_never_advances_ends_the_listing() {
    let page = json!({"tools": tools(&["a"]), "nextCursor": "x"});
    let server = Scripted::on("tools/list", move |request| request.reply(page.clone())).await;
    assert_eq!(wire_names(&connect(&server.url, Http).await), ["mcp_s__a"]);
    assert_eq!(server.seen("tools/list").len(), 2);
}

#[tokio::test]
async fn slow_servers_share_one_deadline_and_hold_up_no_other() {
    let silent = Listener::new().await;
    let stalled = Scripted::on("tools/list", |_| endless(String::new())).await;
    let paging =
        Scripted::on("tools/list", |it| it.reply(json!({"tools": [], "nextCursor": it.body["id"].to_string()})));
    let (paging, good) = (paging.await, Scripted::start(|_| None).await);
    let servers =
        [silent.url(), stalled.url.clone(), paging.url.clone(), good.url.clone()].map(|url| config(&url, Http));
    let ids = ["silent", "stalled", "paging", "good"];
    let toolbox = McpTools::connect(&client(), ids.into_iter().zip(&servers), Duration::from_secs(3)).await;
    assert_eq!(wire_names(&toolbox), ["mcp_good__t"]);
    assert_eq!(toolbox.skipped.iter().map(|it| &it.server).collect::<Vec<_>>(), ids[..3]);
    assert!(toolbox.skipped.iter().all(|it| it.reason == "the server did not list its tools within 3s"));
    assert_eq!(stalled.wait_for("DELETE", 1).await[0].header("mcp-session-id"), Some("1"));
}

#[tokio::test]
async fn a_skipped_server_comes_with_its_reason() {
    let denied =
        Scripted::start(|_| Some((StatusCode::UNAUTHORIZED, format!("bad\ntoken {TOKEN}")).into_response())).await;
    let page = Scripted::start(|_| Some("<html>".into_response())).await;
    let future = Scripted::on("initialize", |request| request.reply(json!({"protocolVersion": "2099-01-01"}))).await;
    let huge = listing(tools(&(0..2001).map(|n| n.to_string()).collect::<Vec<_>>())).await;
    for (server, transport, reason) in [
        (&denied, Http, "the server answered 401 Unauthorized: bad token [redacted]"),
        (&denied, Sse, "the server answered 401 Unauthorized: bad token [redacted]"),
        (&page, Http, "no MCP answer"),
        (&page, Sse, "no SSE `endpoint` event"),
        (&future, Http, "MCP version \"2099-01-01\""),
        (&huge, Http, "limit of 2000 tools"),
    ] {
        let skipped = try_connect(&config(&server.url, transport)).await.skipped;
        assert!(skipped[0].reason.contains(reason), "{skipped:?}");
    }
    let guarded = errand::net::Client::guarded(Default::default(), errand::net::Purpose::Mcp);
    let skipped = McpTools::connect(&guarded, [("s", &config(&page.url, Http))], LIST_TIMEOUT).await.skipped;
    assert!(skipped[0].reason.contains("ERRAND_ALLOW_PRIVATE"), "{skipped:?}");
}

#[tokio::test]
async fn names_are_legal_distinct_and_stable_and_lead_to_their_tool() {
    let long = "n".repeat(79);
    let mut names = ["a.b", "a_b", "a b", "東京", &format!("{long}1"), &format!("{long}2")].map(String::from).to_vec();
    let mut runs = Vec::new();
    for _ in 0..2 {
        let server = listing(tools(&names)).await;
        let toolbox = connect(&server.url, Http).await;
        let mut run = HashSet::new();
        for (tool, name) in toolbox.tools.iter().zip(&names) {
            let wire = &tool.wire_name;
            assert!(wire.len() <= 64 && wire.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{wire}");
            assert_eq!(tool.full_name, format!("mcp_s__{name}"));
            assert_eq!(&toolbox.get(wire).unwrap().call(json!({}), CALL_TIMEOUT).await.text, name);
            run.insert((name.clone(), wire.clone()));
        }
        runs.push(run);
        names.reverse();
    }
    assert_eq!((runs[0].len(), &runs[0]), (6, &runs[1]));
    // Stored transcripts hold these names, so they may not change from one release to the next.
    assert!(runs[0].contains(&("a_b".into(), "mcp_s__a_b".into())));
    assert!(runs[0].contains(&("a.b".into(), "mcp_s__a_b_acc02ed8".into())), "{runs:?}");
}

#[tokio::test]
async fn a_name_does_not_pass_to_another_server_when_one_is_down() {
    let (short, long) = (listing(tools(&["b__c"])).await, listing(tools(&["c"])).await);
    let down = Scripted::start(|_| Some(StatusCode::BAD_GATEWAY.into_response())).await;
    let [short, long, down] = [&short, &long, &down].map(|server| config(&server.url, Http));
    let both = McpTools::connect(&client(), [("a", &short), ("a__b", &long)], LIST_TIMEOUT).await;
    let one = McpTools::connect(&client(), [("a", &down), ("a__b", &long)], LIST_TIMEOUT).await;
    assert_eq!(wire_names(&both), ["mcp_a__b__c", wire_names(&one)[0]]);
    assert_ne!(wire_names(&one), ["mcp_a__b__c"]);
}

#[tokio::test]
async fn odd_definitions_become_schemas_that_providers_take() {
    let branch = |kind: &str| json!({"properties": {"kind": {"const": kind}, "id": {"type": "string"}}});
    let union = json!({"oneOf": [branch("a"), branch("b")]});
    let server =
        listing(json!([{"name": "bare", "title": "Bare"}, 7, {}, {"name": "union", "inputSchema": union}])).await;
    let toolbox = connect(&server.url, Http).await;
    let [bare, either] = &toolbox.tools[..] else { panic!("{toolbox:?}") };
    assert_eq!((bare.description.as_str(), &bare.input_schema), ("Bare", &json!({"type": "object", "properties": {}})));
    let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "id": {"type": "string"}});
    let description = format!("The arguments must also match {union}");
    assert_eq!(either.input_schema, json!({"type": "object", "description": description, "properties": properties}));
}

#[tokio::test]
async fn a_server_that_counters_with_the_stateless_version_is_spoken_to_so() {
    let server = Scripted::start(|request| match request.method.as_str() {
        "initialize" => request.reply(json!({"protocolVersion": "2026-07-28"})),
        "server/discover" => request.reply(json!({"supportedVersions": ["2026-07-28"]})),
        "tools/list" => {
            let marked = |kind| json!({"properties": {"a/b": {"type": kind, "x-mcp-header": "Shard"}}});
            let [good, bad] = ["integer", "object"].map(|kind| json!({"name": kind, "inputSchema": marked(kind)}));
            let nested = json!({"name": "nested", "inputSchema": {"properties": {"a": {"items": marked("string")}}}});
            let union = json!({"name": "union", "inputSchema": {"anyOf": [marked("string")]}});
            request.reply(json!({"tools": [good, bad, nested, union]}))
        }
        _ => None,
    })
    .await;
    let toolbox = connect(&server.url, Http).await;
    assert_eq!(wire_names(&toolbox), ["mcp_s__integer"]);
    toolbox.tools[0].call(json!({"a/b": 7}), CALL_TIMEOUT).await;
    let call = &server.seen("tools/call")[0];
    let headers = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-shard"].map(|name| call.header(name));
    assert_eq!(headers, ["2026-07-28", "tools/call", "integer", "7"].map(Some));
}
