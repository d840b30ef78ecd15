use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use super::succeeded;
use crate::standin::{Dialect, Fault, Kind, MODEL_KEY, Reply, Service, StandIn};
use crate::support::{App, assert_has, assert_lacks, errand};

/// The lines of the checks that failed.
async fn failures(app: &App) -> Vec<String> {
    let output = app.try_cli(&["doctor"]).await;
    assert!(!output.status.success());
    let report = String::from_utf8(output.stdout).unwrap();
    assert_lacks(&report, MODEL_KEY);
    report.lines().filter_map(|line| Some(line.strip_prefix("FAIL")?.trim().into())).collect()
}

#[tokio::test]
async fn a_sound_machine_passes_and_the_running_server_is_undisturbed() {
    let script = [Reply::call("run_shell", json!({"command": "echo fine"})), Reply::text("Done.")];
    let model = StandIn::replying(Dialect::Anthropic, [script.clone(), script].concat()).await;
    let app = App::start(&model).await;
    let turn = app.create(json!({})).await;
    turn.end(&app).await;

    let report = app.cli(&["doctor"]).await;
    let checks: Vec<_> = report.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>()).collect();
    assert_eq!(
        checks,
        ["settings", "model", "shell", "browser", "pdf", "disk", "database", "mcp"].map(|name| ["ok", name])
    );
    assert_eq!(model.requests_of(Kind::Probe).len(), 1);
    assert_has(report, &format!("{}/mcp lists 5 tools", app.url));
    let mut wrong_key = app.command(&["doctor"]);
    let output = wrong_key.envs([("ERRAND_API_KEY", "wrong"), ("PATH", "/nowhere")]).output().await.unwrap();
    assert_has(String::from_utf8(output.stdout).unwrap(), "warn  mcp");

    turn.send(&app, "Again.").await.end(&app).await;
    assert_has(&turn.parts(&app, "tool-result").await[1]["output"], "fine");
}

#[tokio::test]
async fn each_failure_comes_with_its_cure() {
    let model = StandIn::start(Dialect::Anthropic, |_| Reply::fault(Fault::BadKey)).await;
    let mut app = App::start(&model).await;
    app.signal(Signal::TERM).await;
    let database = app.data().join("errand.db");
    rusqlite::Connection::open(&database).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    File::options().write(true).open(database).unwrap().write_all_at(&[0xff; 4096], 8 * 4096).unwrap();
    app.set("PATH", "/nowhere");
    app.set("ERRAND_MAX_RUN", "3");

    let found = failures(&app).await;
    let cures = ["ERRAND_MAX_RUNS", "API key", "`bubblewrap`", "apt install", "poppler-utils", "errand restore"];
    assert_eq!(found.len(), cures.len(), "{found:#?}");
    assert!(found[5].contains("malformed") || found[5].contains("errand.db is damaged"), "{}", found[5]);
    found.iter().zip(cures).for_each(|(line, cure)| assert_has(line, cure));
}

#[tokio::test]
async fn a_snap_is_named() {
    let mut app = App::without_model(&[]).await;
    let wrapper = app.home.path().join("chromium-browser");
    fs::write(&wrapper, "#!/bin/sh\nexec /snap/bin/chromium \"$@\"\n").unwrap();
    fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();
    app.set("ERRAND_CHROMIUM", wrapper.to_str().unwrap());
    let [model, browser] = &failures(&app).await[..] else { panic!("two checks should fail") };
    assert_has(model, "ANTHROPIC_API_KEY");
    assert_has(browser, "is a snap");
    assert_has(browser, "google-chrome-stable");
}

#[tokio::test]
async fn a_skill_that_does_not_load_is_named() {
    let app = App::without_model(&[("PATH", "/nowhere")]).await;
    for (name, text) in [("pasted", "---\ndescription:\u{a0}From a web page\n---\n"), ("bare", "No front matter.")] {
        let folder = app.data().join("skills").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("SKILL.md"), text).unwrap();
    }
    let output = app.try_cli(&["doctor"]).await;
    assert_has(String::from_utf8(output.stdout).unwrap(), "skills loaded: 1");
    assert_has(String::from_utf8(output.stderr).unwrap(), "skills/bare");
}

#[tokio::test]
async fn completions_complete() {
    let script = succeeded(errand().args(["completions", "bash"]).output().await.unwrap());
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("script"), script).unwrap();
    let ask = "bash -c '. ./script; COMP_WORDS=(errand doc); COMP_CWORD=1; _errand errand doc errand; echo $COMPREPLY'";
    assert_eq!(super::shell(home.path(), ask), "doctor\n");
}

/// A model that does as the trial asks, unless it writes its calls as text.
async fn trial_report(service: Service, writes_calls: bool) -> (bool, String, Vec<String>) {
    trial_ending_in(r#"{"codes": [4821, 7390]}"#, service, writes_calls).await
}

async fn trial_ending_in(value: &'static str, service: Service, writes_calls: bool) -> (bool, String, Vec<String>) {
    let model = StandIn::serving(service, move |seen| match seen.kind {
        Kind::Probe => Reply::probe(),
        _ if seen.last_user_text().contains("JSON") => Reply::text(value),
        _ if writes_calls => Reply::text("look_up(city=\"Oslo\")"),
        _ if seen.results.is_empty() => {
            Reply::call("look_up", json!({"city": "Oslo"})).and_call("look_up", json!({"city": "Lima"}))
        }
        _ => Reply::text("4821 and 7390. It is green."),
    });
    let model = model.await;
    let output = App::start(&model).await.try_cli(&["doctor", "--model", service.model()]).await;
    let report = String::from_utf8(output.stdout).unwrap();
    assert_lacks(&report, MODEL_KEY);
    let checks = report.split("\n\n").nth(1).unwrap().lines();
    let checks = checks.map(|line| line[..15].split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    (output.status.success(), report, checks)
}

#[tokio::test]
async fn a_named_model_is_tried_line_by_line_after_its_cost_is_stated() {
    let names = ["probe", "tool call", "parallel", "results", "picture", "reasoning", "value", "cache"];
    let (passed, report, checks) = trial_report(Service::VertexClaude, false).await;
    assert_eq!((passed, checks), (true, names.map(|name| format!("ok {name}")).into()), "{report}");
    assert_has(report.lines().next().unwrap(), "about $0.060");

    let (passed, report, checks) = trial_report(Service::DeepSeek, false).await;
    assert_eq!((passed, &*checks[4], &*checks[6]), (true, "warn picture", "ok value"), "{report}");

    let (passed, report, checks) = trial_report(Service::Ollama, true).await;
    assert_eq!((passed, checks), (false, vec!["ok probe".into(), "FAIL tool call".into()]));
    assert_has(report, "--tool-call-parser");
}

#[tokio::test]
async fn a_trials_value_is_read_as_a_sessions_is_and_must_hold_the_results() {
    for (value, check) in [(r#"Here: {"codes": [7390, 4821]}"#, "ok value"), (r#"{"codes": [4821, 1]}"#, "FAIL value")]
    {
        let (_, report, checks) = trial_ending_in(value, Service::Ollama, false).await;
        assert_eq!(checks[6], check, "{report}");
    }
}
