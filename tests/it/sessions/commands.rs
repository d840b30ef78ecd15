//! `errand run` and the other commands.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{agreeable, answer, serving, short_answer};
use crate::standin::{Fault, Gate, Kind, Reply};
use crate::support::{App, Site, assert_has, errand, soon};

fn save(app: &App, name: &str, text: impl AsRef<[u8]>) {
    std::fs::write(app.home.path().join(name), text).unwrap();
}

#[tokio::test]
async fn run_prints_the_value_alone_and_follows_up() {
    let (model, app) = agreeable(&[]).await;
    save(&app, "schema.json", format!("\u{feff}{:#}", short_answer()).replace('\n', "\r\n"));
    save(&app, "data.bin", [0, 255]);
    let site = Site::start(async |_| "The answer is yes.").await;
    let target = format!("{}/", site.url);
    let output = app
        .try_cli(&["run", "The task.", "--schema", "schema.json", "--target-url", &target, "--file", "data.bin"])
        .await;
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), answer("yes"));
    let listed = app.get("/api/sessions").await["sessions"][0].take();
    let id = listed["sessionId"].as_str().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), format!("Session: {}/edit/{id}\n", app.url));
    assert_eq!((&listed["source"], &listed["targetUrl"]), (&json!("cli"), &json!(target)));
    assert_eq!(app.call("GET", &format!("/api/sessions/{id}/files/data.bin"), "").await.bytes, [0, 255]);

    let mut child = app
        .command(&["run", "-", "--session", id])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"\xef\xbb\xbfFrom\r\na pipe.\r\n").await.unwrap();
    assert!(soon(child.wait_with_output()).await.unwrap().status.success());
    assert!(model.requests_of(Kind::Step)[1].last_user_text().ends_with("From\na pipe."));

    assert_has(app.cli(&["sessions", "show", id]).await, "\"answer\": \"yes\"");
    assert_eq!(app.cli(&["sessions", "cancel", id]).await, "Turns cancelled: 0");
    app.cli(&["sessions", "delete", id]).await;
    assert_eq!(
        serde_json::from_str::<Value>(&app.cli(&["sessions", "list", "--json"]).await).unwrap()["sessions"],
        json!([])
    );
}

#[tokio::test]
async fn run_fails_with_the_reason_and_prints_nothing() {
    let miss = Reply::json(answer("far too long"));
    let (_model, app) = serving([Reply::text("Done."), miss.clone(), miss, Reply::fault(Fault::Quota)]).await;
    save(&app, "schema.json", short_answer().to_string());
    save(&app, "list.json", r#"{"type": "array"}"#);
    let cases: [(&[&str], &str); 6] = [
        (&["--schema", "schema.json"], "maxLength"),
        (&[], "quota"),
        (&["--schema", "list.json"], "outputSchema: "),
        (&["--schema", "absent.json"], "cannot read absent.json"),
        (&["--session", "session-0"], "no such session"),
        (&["--server", "http://127.0.0.1:1"], "errand serve"),
    ];
    for (arguments, reason) in cases {
        let output = app.try_cli(&[&["run", "Go."], arguments].concat()).await;
        assert!(!output.status.success() && output.stdout.is_empty());
        assert_has(String::from_utf8_lossy(&output.stderr), reason);
    }
}

#[tokio::test]
async fn run_without_a_terminal_waits_for_nobody_and_rides_out_a_restart() {
    let gate = Gate::new();
    let question = Reply::call("elicit_user_input", json!({"question": "Which?"}));
    let (model, mut app) = serving([question, Reply::text("Lost.").held(&gate), Reply::text("The reply.")]).await;
    let child = app.command(&["run", "Go."]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    gate.reached().await;
    app.crash_and_restart().await;
    assert_eq!(soon(child.wait_with_output()).await.unwrap().stdout, b"The reply.\n");
    assert_has(model.requests()[1].last_result(), "Nobody answered");
}

#[tokio::test]
async fn run_on_a_terminal_shows_progress_and_asks() {
    on_a_terminal("xterm").await;
    on_a_terminal("dumb").await;
}

async fn read_until(screen: &mut tokio::process::ChildStdout, shown: &mut Vec<u8>, text: &str) {
    while !String::from_utf8_lossy(shown).contains(text) {
        assert_ne!(soon(screen.read_buf(shown)).await.unwrap(), 0, "{}", String::from_utf8_lossy(shown));
    }
}

/// `script` gives the command a terminal.
fn run_in_terminal(app: &App, kind: &str, options: &str) -> tokio::process::Child {
    let mut command = tokio::process::Command::new("script");
    command
        .args(["-qec", &format!("\"$ERRAND\" run Go. {options}"), "/dev/null"])
        .env("ERRAND", env!("CARGO_BIN_EXE_errand"))
        .env("TERM", kind);
    command.envs(app.env.iter().cloned()).env("ERRAND_SERVER", &app.url).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[tokio::test]
async fn a_terminal_shows_the_whole_reply_when_it_saw_only_part_live() {
    let (start, midway) = (Gate::new(), Gate::new());
    let (first, second) = (Reply::call("list_files", json!({})), Reply::call("list_evidence", json!({})).held(&start));
    let (_model, mut app) =
        serving([first, second, Reply::text("Lost\nwords here.").held_midway(&midway), Reply::text("The reply.")])
            .await;
    let mut child = run_in_terminal(&app, "dumb", "");
    let (mut screen, mut shown) = (child.stdout.take().unwrap(), Vec::new());
    read_until(&mut screen, &mut shown, "list_files").await;
    start.open();
    read_until(&mut screen, &mut shown, "Lost").await;
    app.crash_and_restart().await;
    soon(screen.read_to_end(&mut shown)).await.unwrap();
    assert_has(String::from_utf8_lossy(&shown), "\nThe reply.");
}

#[tokio::test]
async fn a_terminal_decides_each_call_in_turn() {
    let write = |path| json!({"path": path, "content": "x"});
    let (model, app) =
        serving([Reply::call("write_file", write("a")).and_call("write_file", write("b")), Reply::text("Done.")]).await;
    let mut child = run_in_terminal(&app, "dumb", "--approve write_file");
    let (mut screen, mut keys) = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
    for (shown, typed) in [(r#""path": "a""#, "Y\n"), (r#""path": "b""#, "Too many.\n")] {
        read_until(&mut screen, &mut Vec::new(), shown).await;
        keys.write_all(typed.as_bytes()).await.unwrap();
    }
    assert!(soon(child.wait()).await.unwrap().success());
    let results = &model.requests()[1].results;
    assert!(!results[0].text.contains("Not run") && results[1].text.ends_with("Too many."));
}

async fn on_a_terminal(kind: &str) {
    let question = Reply::text("Let me ask.")
        .and_call("elicit_user_input", json!({"question": "Which \u{1b}[31mplan?", "options": ["Monthly", "Annual"]}));
    let (model, app) = serving([question, Reply::text("The reply.")]).await;
    let mut child = run_in_terminal(&app, kind, "");
    let (mut keyboard, mut screen, mut shown) = (child.stdin.take().unwrap(), child.stdout.take().unwrap(), Vec::new());
    read_until(&mut screen, &mut shown, "2. Annual").await;
    keyboard.write_all(b"2\n").await.unwrap();
    soon(screen.read_to_end(&mut shown)).await.unwrap();
    assert!(child.wait().await.unwrap().success());
    assert_eq!(model.requests()[1].last_result(), "Annual");
    ["Let me ask.", "→ elicit_user_input", "Which [31mplan?", "The reply."]
        .iter()
        .for_each(|part| assert_has(String::from_utf8_lossy(&shown), part));
}

#[tokio::test]
async fn every_commands_help_has_an_example() {
    let help = async |command: &str| {
        String::from_utf8(errand().args(["help"]).args(command.split_terminator(' ')).output().await.unwrap().stdout)
            .unwrap()
    };
    let overview = help("").await;
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = listed.take_while(|command| *command != "help").collect();
    assert!(commands.len() > 10);
    for command in commands {
        assert_has(help(command).await.split_once("\nExample").expect(command).1, &format!("errand {command}"));
    }
}

#[tokio::test]
async fn schema_project_needs_no_server() {
    let folder = tempfile::tempdir().unwrap();
    let schema = json!({"type": "object", "properties": {"counts": {"type": "object", "additionalProperties": {"type": "integer"}}, "note": {"type": "string"}}});
    for (name, value) in
        [("s.json", schema), ("good.json", json!({"counts": {"a": 1}, "extra": 1})), ("bad.json", json!({"note": 1}))]
    {
        std::fs::write(folder.path().join(name), value.to_string()).unwrap();
    }
    let project = async |provider, example| {
        errand()
            .current_dir(&folder)
            .args(["schema", "project", "s.json", "--provider", provider, "--example", example])
            .output()
            .await
            .unwrap()
    };
    let report: Value = serde_json::from_slice(&project("openai/gpt-6.2-sol", "good.json").await.stdout).unwrap();
    assert_eq!(report["schema"]["required"], json!(["counts", "note"]));
    assert_eq!(report["example"], json!({"counts": [{"key": "a", "value": 1}], "note": null}));
    assert_eq!((&report["dropped"], report["notes"].is_array()), (&json!(["/extra"]), true));
    for (provider, example, reason) in [("gemini", "bad.json", "/note"), ("claude", "good.json", "--provider must be")]
    {
        let output = project(provider, example).await;
        assert!(!output.status.success());
        assert_has(String::from_utf8_lossy(&output.stderr), reason);
    }
}
