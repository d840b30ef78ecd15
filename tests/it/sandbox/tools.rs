//! The shell and document tools as a model meets them, through the real server.

use axum::http::StatusCode;
use base64::Engine;
use image::GenericImageView;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::documents::pdf::pdf;
use super::{is_sleeping, marker, until};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, KEY, Site, Turn, assert_has, assert_lacks};

const WORKBOOK: &[u8] = include_bytes!("documents/files/orders.xlsx");

/// A model that makes these calls, one a step, and stops.
async fn calling(calls: impl IntoIterator<Item = (&'static str, Value)>) -> StandIn {
    let replies = calls.into_iter().map(|(name, arguments)| Reply::call(name, arguments));
    StandIn::replying(Dialect::Anthropic, replies.chain([Reply::text("Done.")])).await
}

fn shell(command: &str) -> (&'static str, Value) {
    ("run_shell", json!({"command": command}))
}

/// The finished turn's tool results, with `!` before each error.
async fn results(app: &App, turn: &Turn) -> Vec<String> {
    assert_eq!(turn.end(app).await["outcome"], "succeeded");
    let text = |part: &Value| {
        format!("{}{}", if part["isError"] == true { "!" } else { "" }, part["output"].as_str().unwrap())
    };
    turn.parts(app, "tool-result").await.iter().map(text).collect()
}

fn with_documents() -> Value {
    let file = |path, bytes: &[u8]| json!({"path": path, "base64": base64::prelude::BASE64_STANDARD.encode(bytes)});
    json!({"files": [file("invoice.pdf", &pdf(&["Cover".into(), "Total 42".into()])), file("orders.xlsx", WORKBOOK)]})
}

#[tokio::test]
async fn the_shell_works_on_the_workspace_and_says_how_it_ended() {
    let model = calling([
        ("write_file", json!({"path": "in.txt", "content": "b\na\n"})),
        shell("sort in.txt > out.txt"),
        ("read_file", json!({"path": "/workspace/out.txt"})),
        shell("echo out; echo oops >&2; exit 2"),
        ("run_shell", json!({"command": "sleep 600", "timeout_seconds": 1})),
        shell("env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' ' '"),
    ])
    .await;
    let app = App::start(&model).await;
    let results = results(&app, &app.create(json!({})).await).await;
    assert_eq!(results[1..4], ["[Exit code 0, no output.]", "a\nb\n", "!out\n[standard error]\noops\n[Exit code 2.]"]);
    assert_has(&results[4], "![Stopped at its time limit of 1 s.");
    assert_has(&results[5], "HOME=/tmp");
    assert_lacks(&results[5], KEY);
    assert_lacks(&results[5], app.data().to_str().unwrap());
}

#[tokio::test]
async fn a_shell_dies_with_a_cancel_and_with_the_server() {
    let (marker, site) = (marker(), Site::start(async |_| "hello").await);
    let sleep = shell(&format!("sleep {marker}; true"));
    let model = calling([sleep.clone(), sleep, shell(&format!("curl -sS {}", site.url))]).await;
    let mut app = App::start(&model).await;

    let cancelled = app.create(json!({})).await;
    until(|| is_sleeping(&marker)).await;
    cancelled.cancel(&app).await;
    until(|| !is_sleeping(&marker)).await;

    let turn = app.create(json!({})).await;
    until(|| is_sleeping(&marker)).await;
    app.signal(Signal::KILL).await;
    until(|| !is_sleeping(&marker)).await;
    app.launch().await;
    let results = results(&app, &turn).await;
    assert_has(&results[0], "unknown");
    assert_eq!(results[1], "hello");
}

#[tokio::test]
async fn records_come_from_a_pdf_and_a_workbook_sent_with_the_message() {
    let model = calling([
        ("read_file", json!({"path": "invoice.pdf", "page": 2})),
        ("read_file", json!({"path": "orders.xlsx", "sheet": "orders", "row": null})),
        ("view_image", json!({"source": "invoice.pdf", "page": 2})),
        ("view_image", json!({"source": "orders.xlsx"})),
    ])
    .await;
    let app = App::start(&model).await;
    let turn = app.create(with_documents()).await;
    let results = results(&app, &turn).await;
    assert_eq!(results[0], "PDF, pages 2 to 2 of 2.\n\n--- Page 2 ---\nTotal 42\n");
    assert_has(&results[1], ",2024-02-29,");
    assert_has(&results[2], "invoice.pdf, page 2 of 2, shown at 1350 by 1800 pixels. Evidence id: ev-");
    assert_has(&results[3], "!This is not a PNG");
    let shown = model.requests().pop().unwrap().images;
    assert_eq!(image::load_from_memory(&shown[0]).unwrap().dimensions(), (1350, 1800));
}

#[tokio::test]
async fn addresses_give_pages_documents_and_pictures() {
    let site = Site::start(async |hit| match hit.path.as_str() {
        "/page" => (StatusCode::OK, [("content-type", "text/html")], b"<a href=/next>Next</a>".to_vec()),
        "/export" => (StatusCode::OK, [("content-type", "text/html")], WORKBOOK.to_vec()),
        "/scan" => (StatusCode::OK, [("content-type", "application/pdf")], pdf(&["Ink".into()])),
        _ => (StatusCode::NOT_FOUND, [("content-type", "application/octet-stream")], vec![0; 99]),
    })
    .await;
    let url = site.url.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.results.len() {
        step @ 0..3 => Reply::call("fetch_url", json!({"url": format!("{url}/{}", ["page", "export", "gone"][step])})),
        3 => Reply::call("view_image", json!({"source": format!("{url}/scan")})),
        4 => Reply::call(
            "view_image",
            json!({"source": seen.last_result().split_whitespace().find(|word| word.starts_with("ev-"))}),
        ),
        5 => Reply::call("view_image", json!({"source": format!("{url}/gone")})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let results = results(&app, &app.create(json!({})).await).await;
    assert_eq!(results[0], format!("[Next]({}/next)", site.url));
    assert_has(&results[1], "Sheet \"Orders\"");
    assert_has(&results[2], "!The page was not read: the site answered HTTP 404");
    let id = |result: &str| result.split_once("Evidence id: ").unwrap().1.to_owned();
    assert_eq!(id(&results[3]), id(&results[4]), "looking again keeps no second copy");
    assert_has(&results[5], "!The server answered with HTTP status 404");
}

#[tokio::test]
async fn without_bubblewrap_there_is_no_shell_but_documents_still_read() {
    let model = calling([
        shell("true"),
        ("read_file", json!({"path": "orders.xlsx"})),
        ("read_file", json!({"path": "invoice.pdf"})),
    ])
    .await;
    let nothing = tempfile::tempdir().unwrap();
    let app = App::with(&model, &[("PATH", nothing.path().to_str().unwrap())]).await;
    let turn = app.create(with_documents()).await;
    assert_has(&turn.receipt["warnings"], "bubblewrap is not installed");
    let results = results(&app, &turn).await;
    assert!(results[0].starts_with('!') && !model.requests().pop().unwrap().offers("run_shell"));
    assert_has(&results[1], ",2024-02-29,");
    assert_has(&results[2], "install the package poppler-utils");
}

#[tokio::test]
async fn the_model_is_told_of_each_cap_that_its_command_meets() {
    let model = calling([
        shell("dd if=/dev/zero of=/dev/null bs=1100M count=1"),
        shell("exec perl -e 'for (1..300) { defined($p = fork) or last; $p or sleep 600; $n++ } print $n'"),
        shell("yes"),
    ])
    .await;
    let app = App::start(&model).await;
    let results = results(&app, &app.create(json!({})).await).await;
    assert_has(&results[0], "memory exhausted");
    assert_eq!(results[1], "254", "besides perl and the launcher");
    assert_has(&results[2], "[Stopped");
}

#[tokio::test]
async fn the_prompt_says_what_the_shell_has_and_which_tools_are_signed_in() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.system.split_once("## The shell\n") {
        Some((_, rest)) if seen.results.is_empty() => {
            let claims = regex::Regex::new(r" \(.*\)|[,.]").unwrap().replace_all(rest.lines().next().unwrap(), "");
            let (has, lacks) = claims.trim_start_matches("It has").split_once("It lacks").unwrap_or((&claims, ""));
            let check = format!(
                "for p in {has}; do type $p >/dev/null; done; for p in {lacks}; do command -v $p; done; echo {has}"
            );
            Reply::call("run_shell", json!({"command": check}))
        }
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let auth = json!([{"origin": "https://shop.test", "headers": {"X-Key": "a-secret-key"}}]);
    let checked = results(&app, &app.create(json!({"siteAuth": auth})).await).await.remove(0);
    assert!(checked.contains("curl") && !checked.contains(['/', '\n']), "{checked}");
    let told = "https://shop.test is signed in for you in the browser, fetch_url and view_image, but not in the shell.";
    assert_has(model.requests().pop().unwrap().system, told);

    app.create(json!({"tools": {"exclude": ["run_shell"]}})).await.end(&app).await;
    assert_lacks(model.requests().pop().unwrap().system, "## The shell");
}
