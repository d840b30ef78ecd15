//! People go first, then turns that have begun and their children, then keys in turn.

use futures_util::future::join_all;
use serde_json::json;

use super::{begin, done, model};
use crate::standin::{Gate, Kind, Reply};
use crate::support::{App, Site, Turn};

#[tokio::test]
async fn another_keys_request_and_its_sub_agent_pass_a_long_queue() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| match (seen.last_user_text(), seen.results.len()) {
        ("other", 0) => Reply::call("spawn_agents", json!({"agents": [{"objective": "child"}]}))
            .and_call("wait_for_agents", json!({})),
        _ => done().held(&held),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let key = app.cli(&["keys", "create", "other"]).await;
    join_all((0..50).map(|_| begin(&app, "batch", json!({})))).await;
    let body = json!({"messages": App::messages("other"), "subAgents": true}).to_string();
    let other = Turn::new(app.call_as(&key, "POST", "/api/session", body).await.expect(201));
    gate.open();
    other.end(&app).await;
    let order: Vec<_> = model.requests_of(Kind::Step).iter().map(|seen| seen.last_user_text().to_owned()).collect();
    assert_eq!(order[..4], ["batch", "other", "child", "other"]);
}

#[tokio::test]
async fn waiting_for_a_shell_or_a_browser_is_not_work() {
    let gate = Gate::new();
    let held = gate.clone();
    let site = Site::start(move |_| {
        let held = held.clone();
        async move { held.pass().await }
    })
    .await;
    let url = site.url.clone();
    let model = model(move |seen| match (seen.last_user_text(), seen.results.len()) {
        ("shell hog", 0) => Reply::call("run_shell", json!({"command": format!("curl -s {url}")})),
        ("browser hog", 0) => Reply::call("browser_execute", json!({"code": format!("await page.goto('{url}')")})),
        ("shell", 0) => Reply::call("run_shell", json!({"command": "true"})),
        ("browser", 0) => Reply::call("browser_execute", json!({"code": "return 1"})),
        _ => done(),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_MAX_SHELLS", "1"), ("ERRAND_MAX_BROWSERS", "1")]).await;
    let start = async |text, limits| begin(&app, text, json!({"capabilities": {}, "limits": limits})).await;
    join_all(["shell hog", "browser hog"].map(|text| start(text, json!({})))).await;
    gate.reached_by(2).await;
    let mut waiting = join_all(["shell", "browser"].map(|text| start(text, json!({"maxSeconds": 8})))).await;
    // A target waits for a browser before the first step.
    let target = Site::start(async |_| "A page").await;
    waiting.push(begin(&app, "target", json!({"targetUrl": target.url, "limits": {"maxSeconds": 8}})).await);
    // The wait itself is what is tested: it outlasts the limit.
    tokio::time::sleep(std::time::Duration::from_secs(9)).await;
    gate.open();
    join_all(waiting.iter().map(|turn| turn.value(&app))).await;
}
