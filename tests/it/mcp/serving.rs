//! Errand as an MCP server, called by the official SDKs and by its own client.

use errand::mcp::McpTools;
use errand::session::{McpServer, McpTransport};
use serde_json::{Value, json};
use tokio::process::Command;

use super::peers::{node_packages, python_environment};
use super::{call, try_connect};
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, KEY, assert_has, declared, send, soon};

async fn model(gate: &Gate) -> StandIn {
    let gate = gate.clone();
    StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        Kind::Structured if seen.mentions("Refuse.") => Reply::refusal(),
        Kind::Structured => Reply::json(json!({"word": "né"})),
        _ if seen.mentions("Write.") && seen.results.is_empty() => {
            Reply::call("write_file", json!({"path": "a.txt", "content": "x"}))
        }
        _ if seen.mentions("Wait.") => Reply::text("Late.").held(&gate),
        _ if seen.mentions("Ask.") && seen.results.is_empty() => {
            Reply::call("elicit_user_input", json!({"question": "Which?"}))
        }
        _ => Reply::text("Done."),
    })
    .await
}

async fn connect(app: &App) -> McpTools {
    let headers = vec![("Authorization".into(), format!("Bearer {KEY}").into())];
    try_connect(&McpServer { url: format!("{}/mcp", app.url).parse().unwrap(), transport: McpTransport::Http, headers })
        .await
}

async fn result(tools: &McpTools, name: &str, arguments: Value) -> Value {
    let output = call(tools, name, arguments).await;
    output.text.parse().expect(&output.text)
}

#[tokio::test]
async fn both_official_clients_get_results() {
    let model = model(&Gate::new()).await;
    let (node, python) = (node_packages(), python_environment());
    let app = App::start(&model).await;
    let run = async |command: &mut Command, mode: &str| {
        let output = soon(command.args([&format!("{}/mcp", app.url), KEY, mode]).output()).await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let mut typescript = Command::new("node");
    typescript.env("NODE_PATH", node.join("node_modules")).arg(declared("mcp", "client.cjs"));
    assert_eq!(run(&mut typescript, "").await, "succeeded né\n");
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let printed = run(Command::new(python.join("venv/bin/python")).arg(declared("mcp", "client.py")), mode).await;
        assert_eq!(printed, format!("{version} input_required Done.\n"));
    }
}

#[tokio::test]
async fn long_work_outlives_its_call_and_a_restart() {
    let gate = Gate::new();
    let model = model(&gate).await;
    let mut app = App::start(&model).await;
    let tools = connect(&app).await;
    tokio::select! {
        output = call(&tools, "start_session", json!({"prompt": "Wait.", "idempotencyKey": "once"})) => panic!("{output:?}"),
        () = gate.reached() => {}
    }
    let id = result(&tools, "list_sessions", json!({"query": "wait"})).await["sessions"][0]["sessionId"].take();
    let again =
        result(&tools, "start_session", json!({"prompt": "Wait.", "idempotencyKey": "once", "waitSeconds": 0})).await;
    assert_eq!((&again["status"], &again["sessionId"]), (&json!("running"), &id));
    assert_has(&again["next"], "get_result");

    app.crash_and_restart().await;
    gate.open();
    let done = result(&connect(&app).await, "get_result", json!({"sessionId": id})).await;
    assert_eq!([&done["status"], &done["reply"]], ["succeeded", "Late."]);
}

#[tokio::test]
async fn failures_and_mistakes_are_results_that_say_why() {
    let model = model(&Gate::new()).await;
    let app = App::start(&model).await;
    let tools = connect(&app).await;
    let waiting =
        result(&tools, "start_session", json!({"prompt": "Wait.", "waitSeconds": 0})).await["sessionId"].take();
    assert_eq!(result(&tools, "cancel_session", json!({"sessionId": waiting})).await, json!({"cancelled": 1}));
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
    for (name, arguments, why) in [
        ("get_result", json!({"sessionId": waiting}), r#""status":"cancelled""#),
        ("start_session", json!({"prompt": "Refuse.", "outputSchema": schema}), "refused"),
        ("start_session", json!({"prompt": "Go.", "targetUrl": "ftp://x"}), "targetUrl"),
        ("start_session", json!({}), "missing field `prompt`"),
        ("get_result", json!({"sessionId": "none"}), "no such session"),
    ] {
        let output = call(&tools, name, arguments).await;
        assert!(output.is_error && output.text.contains(why), "{output:?}");
    }
}

#[tokio::test]
async fn it_needs_a_key_and_refuses_another_origin() {
    let app = App::without_model(&[]).await;
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
    for (key, origin, status) in [(KEY, &*app.url, 200), ("wrong", &app.url, 401), (KEY, "https://other.example", 403)]
    {
        let headers = [
            ("authorization", &*format!("Bearer {key}")),
            ("origin", origin),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        assert_eq!(send("POST", &format!("{}/mcp", app.url), &headers, ping.clone()).await.status, status);
    }
}

#[tokio::test]
async fn a_saved_task_is_a_tool_with_its_own_arguments_and_schema() {
    let model = model(&Gate::new()).await;
    let app = App::start(&model).await;
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
    let task = json!({"prompt": "{{order}} Find {{what}}, {{what}}.", "outputSchema": schema});
    app.call("PUT", "/api/tasks/find", task.to_string()).await.json();
    let tools = connect(&app).await;
    assert_eq!(tools.get("mcp_s__find").unwrap().input_schema["required"], json!(["order", "what"]));
    let output = call(&tools, "find", json!({"order": "Go.", "what": "a word"})).await;
    assert!(!output.is_error && output.text.starts_with(r#"{"word":"né"}"#), "{output:?}");
    assert!(model.requests_of(Kind::Step)[0].mentions("Go. Find a word, a word."));
    for (arguments, why) in [
        (json!({"order": "Wait.", "what": 1, "waitSeconds": 0}), "get_result"),
        (json!({"order": "Go."}), "what"),
        (json!({"order": "Go.", "what": 1, "url": "x"}), "url: is no argument"),
    ] {
        let output = call(&tools, "find", arguments).await;
        assert!(output.is_error && output.text.contains(why), "{output:?}");
    }
}

#[tokio::test]
async fn a_wait_ends_at_an_approval_and_so_does_that_of_a_turn_behind_it() {
    let model = model(&Gate::new()).await;
    let app = App::start(&model).await;
    let task = json!({"prompt": "Write.", "tools": {"approve": ["write_file"]}});
    app.call("PUT", "/api/tasks/write", task.to_string()).await.json();
    let tools = connect(&app).await;
    let held = result(&tools, "write", json!({"waitSeconds": 3600})).await;
    let (id, approval) = (held["sessionId"].as_str().unwrap(), &held["approvals"][0]);
    assert_eq!(
        [&held["status"], &approval["name"], &approval["input"]["path"]],
        ["approval_required", "write_file", "a.txt"]
    );
    let message = json!({"sessionId": id, "text": "Yes.", "idempotencyKey": "once", "waitSeconds": 3600});
    let behind = result(&tools, "send_message", message.clone()).await;
    assert_eq!(behind["approvals"], held["approvals"]);

    let path = format!("/api/sessions/{id}/agent/approvals/{}", approval["approvalId"].as_str().unwrap());
    app.post(&path, json!({"approve": true})).await.expect(200);
    let done = result(&tools, "send_message", message).await;
    assert_eq!([&done["status"], &done["requestId"]], [&json!("succeeded"), &behind["requestId"]]);
}
