//! The official conformance suite against `/mcp`. Saved tasks stand for the tools that it calls by name.

use serde_json::json;
use tokio::process::Command;

use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, KEY, declared, installed, soon};

#[tokio::test]
async fn every_server_scenario_that_applies_passes() {
    let files = ["package.json", "package-lock.json"];
    let home = installed("mcp-conformance", "conformance", &files, &["npm ci --ignore-scripts --no-audit"]);
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.results.len() {
        _ if seen.mentions("Refuse.") => Reply::verbatim(400, &[], r#"{"error": {"message": "No."}}"#),
        0 | 1 => Reply::call("list_files", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    for (name, prompt) in [
        ("test_simple_text", "Go."),
        ("test_error_handling", "Refuse."),
        ("test_tool_with_progress", "Go."),
        ("test_logging_tool", "Go."),
        ("test_streaming_elicitation", "Go."),
    ] {
        app.call("PUT", &format!("/api/tasks/{name}"), json!({"prompt": prompt}).to_string()).await.json();
    }
    for (version, own) in [
        ("2025-11-25", "dns-rebinding-protection ping server-initialize"),
        (
            "2026-07-28",
            "caching dns-rebinding-protection http-header-validation server-sse-multiple-streams server-stateless",
        ),
    ] {
        let mut run = Command::new("node");
        run.arg(declared("conformance", "run.mjs"))
            .args([&app.url, KEY, version])
            .current_dir(&home)
            .kill_on_drop(true);
        let output = soon(run.output()).await.unwrap();
        let passed = format!("{own} tools-call-error tools-call-simple-text tools-call-with-progress tools-list ");
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(printed, passed.replace(' ', "\n"), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
