//! Starting, stopping and getting in.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{agreeable, answer, serving, structured};
use crate::standin::Kind::{Probe, Step, Structured};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, KEY, assert_has, assert_lacks, kinds, send};

#[tokio::test]
async fn every_api_route_needs_a_key_and_every_error_has_one_shape() {
    let (_model, app) = agreeable(&[]).await;
    let turn = app.create(json!({})).await;
    let own = |route: &str| format!("{}{route}", turn.path);
    let routes = [
        ("POST", "/api/session".into()),
        ("GET", "/api/sessions".into()),
        ("GET", turn.field("statusUrl").into()),
        ("GET", turn.field("streamUrl").into()),
        ("GET", own("")),
        ("DELETE", own("")),
        ("GET", own("/agent/status")),
        ("POST", own("/agent/messages")),
        ("POST", own("/agent/cancel")),
        ("GET", own("/messages")),
        ("GET", own("/files/a.txt")),
        ("PUT", own("/files/a.txt")),
        ("GET", own("/evidence")),
        ("GET", own("/deliveries")),
        ("POST", own("/deliveries/whd-1/retry")),
    ];
    for (method, path) in &routes {
        send(method, &format!("{}{path}", app.url), &[], "").await.error(401, "unauthorized");
        app.call_as("wrong", method, path, "").await.error(401, "unauthorized");
        if path.contains(&turn.session_id) {
            app.call(method, &path.replace(&turn.session_id, "session-000000000000"), "{}")
                .await
                .error(404, "not_found");
        }
    }
    for path in [
        own("/requests/req-1"),
        own("/requests/req-1/stream"),
        own("/files/none"),
        "/api/none".into(),
        "/api/sessions/%ff".into(),
    ] {
        app.call("GET", &path, "").await.error(404, "not_found");
    }
    app.call("GET", "/api/session", "").await.error(405, "method_not_allowed");
    send("GET", &format!("{}/healthz", app.url), &[], "").await.expect(200);
}

#[tokio::test]
async fn the_first_start_makes_a_key_and_shows_it_once() {
    let (_model, mut app) = agreeable(&[("ERRAND_API_KEY", "")]).await;
    let log = app.logged("ERRAND_API_KEY=").await;
    let key = log.split_once("ERRAND_API_KEY=").unwrap().1.lines().next().unwrap();
    app.restart().await;
    app.call_as(key, "GET", "/api/sessions", "").await.expect(200);
    app.call_as("", "GET", "/api/sessions", "").await.error(401, "unauthorized");
    assert_eq!(app.log().matches("ERRAND_API_KEY=").count(), 1);
    assert_eq!(app.data().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for file in ["errand.db", "errand.db-wal"] {
        assert_lacks(String::from_utf8_lossy(&std::fs::read(app.data().join(file)).unwrap_or_default()), key);
    }
}

#[tokio::test]
async fn keys_are_made_and_revoked_beside_a_running_server() {
    let (_model, app) = agreeable(&[]).await;
    let turn = app.create(json!({})).await;
    let key = app.cli(&["keys", "create", "backend"]).await;
    app.call_as(&key, "GET", &turn.path, "").await.expect(200);
    let listed = app.cli(&["keys", "list"]).await;
    assert_has(&listed, "backend");
    assert_lacks(&listed, &key);
    app.cli(&["keys", "revoke", "backend"]).await;
    app.call_as(&key, "GET", &turn.path, "").await.error(401, "unauthorized");
    app.call_as(KEY, "GET", &turn.path, "").await.expect(200);
    assert!(!app.try_cli(&["keys", "revoke", "backend"]).await.status.success());
}

#[tokio::test]
async fn a_second_server_and_bad_settings_are_refused_by_name() {
    let (_model, app) =
        agreeable(&[("ERRAND_MAX_RUN", "3"), ("ERRAND_MAX_STEPS", " 9\r"), ("ERRAND_MAX_TOKENS", "")]).await;
    assert_has(app.log(), "ERRAND_MAX_RUN is not a setting; the nearest is ERRAND_MAX_RUNS");
    let cases = [
        (("ERRAND_LOG", "info"), "another Errand server holds the lock"),
        (("ERRAND_MAX_RUNS", "many"), "ERRAND_MAX_RUNS"),
        (("ERRAND_WEBHOOK_RETRY_BASE", "5"), "such as 100ms"),
        (("ERRAND_ALLOW_PRIVATE", "10.0.0.0/99"), "ERRAND_ALLOW_PRIVATE"),
        (("ERRAND_MODEL", "claude-sonnet-5-6"), "such as anthropic/claude-sonnet-5-6"),
        (("ERRAND_DAILY_BUDGET_USD", "5"), "has no known price"),
    ];
    for ((name, value), complaint) in cases {
        let output = app.command(&["serve", "--listen", "127.0.0.1:0"]).env(name, value).output().await.unwrap();
        assert!(!output.status.success());
        assert_has(String::from_utf8_lossy(&output.stderr), complaint);
    }
}

#[tokio::test]
async fn with_no_model_it_starts_and_says_how_to_set_one() {
    let app = App::without_model(&[]).await;
    assert_has(app.try_create(json!({})).await.error(503, "unavailable"), "ERRAND_MODEL");
    assert_eq!(app.get("/api/sessions").await["sessions"], json!([]));
}

#[tokio::test]
async fn open_runs_resume_after_a_clean_stop_and_after_a_crash() {
    let (step, value, correction) = (Gate::new(), Gate::new(), Gate::new());
    let miss = Reply::json(answer("far too long"));
    let (model, mut app) = serving([
        Reply::text("In flight.").held_midway(&step),
        Reply::text("Done."),
        miss.clone().held(&value),
        miss.clone(),
        miss.clone().held(&correction),
        miss,
        Reply::text("Second."),
        Reply::json(answer("two")),
    ])
    .await;
    let turn = app.create(structured()).await;
    let queued = turn.send(&app, "Next.").await;
    let stream = turn.stream(&app).await;
    step.reached().await;
    app.restart().await;
    assert!(!kinds(&stream.rest().await).contains(&"run.completed"));
    for gate in [value, correction] {
        gate.reached().await;
        turn.stream(&app).await.until("message.completed").await;
        assert_eq!(turn.status(&app).await["deliverable"], json!({"runId": turn.field("runId"), "status": "pending"}));
        app.kill_and_restart().await;
    }

    let events = turn.events(&app).await;
    assert_eq!(kinds(&events), ["run.started", "message.completed", "deliverable.failed", "run.completed"]);
    assert_eq!(events[3].data["runId"], turn.receipt["runId"]);
    assert_eq!(queued.value(&app).await, answer("two"));
    // No probe on a resume, and the repeated call is the same one correction.
    assert_eq!(
        model.kinds(),
        [Probe, Step, Step, Structured, Structured, Structured, Structured, Probe, Step, Structured]
    );
    assert_eq!(model.requests()[5].body, model.requests()[6].body);
}

#[tokio::test]
async fn a_run_cut_off_in_its_probe_meets_the_refusal_in_the_final_call() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = StandIn::start(Dialect::Chat, move |seen| match seen.kind {
        Probe => Reply::probe().held(&held),
        Step => Reply::text("Done."),
        Structured => Reply::fault(crate::standin::Fault::SchemaRefused),
    })
    .await;
    let mut app = App::start(&model).await;
    let turn = app.create(structured()).await;
    gate.reached().await;
    app.kill_and_restart().await;
    assert_has(&turn.end(&app).await["deliverable"]["error"], "too complex");
    assert_eq!(model.kinds(), [Probe, Step, Structured]);
}

#[tokio::test]
async fn the_settings_page_has_every_setting_with_its_default() {
    let help = crate::support::errand().args(["serve", "--help"]).output().await.unwrap().stdout;
    let help = String::from_utf8(help).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    let page = include_str!("../../../docs/settings.md");
    let setting = regex::Regex::new(r"\[env: (\w+)=?\](?: \[default: ([^\]]+)\])?").unwrap();
    let settings: Vec<_> = setting.captures_iter(&help).collect();
    assert!(settings.len() > 25);
    for found in settings {
        let row = page.lines().find(|line| {
            line.starts_with("| `") && line.split('|').nth(1).unwrap().contains(&format!("`{}`", &found[1]))
        });
        assert_has(
            row.unwrap_or_else(|| panic!("{} is not documented", &found[1])),
            found.get(2).map_or("", |default| default.as_str()),
        );
    }
    // The server warns of any variable that it does not read.
    let named = regex::Regex::new(r"ERRAND_[A-Z_]*[A-Z]\b").unwrap();
    let blank: Vec<_> = named.find_iter(page).map(|name| (name.as_str(), "")).collect();
    assert_lacks(App::without_model(&blank).await.log(), "is not a setting");
}
