//! `tools.approve`: calls that wait for a decision.

use serde_json::{Value, json};

use super::{each, serving};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, Response, Site, Turn, assert_has, eventually, kinds};

fn write(path: &str) -> Value {
    json!({"path": path, "content": "x"})
}

fn holding(names: Value) -> Value {
    json!({"tools": {"approve": names}})
}

async fn pending(app: &App, turn: &Turn, count: usize) -> Vec<Value> {
    let read = async || turn.status(app).await["pendingApprovals"].as_array().cloned();
    eventually(async || read().await.filter(|pending| pending.len() == count)).await
}

async fn decide(app: &App, turn: &Turn, approval: &Value, body: Value) -> Response {
    app.post(&format!("{}/agent/approvals/{}", turn.path, approval["approvalId"].as_str().unwrap()), body).await
}

async fn files(app: &App, turn: &Turn) -> Vec<Value> {
    each(&turn.get(app, "/files").await["files"], "path")
}

#[tokio::test]
async fn calls_wait_across_a_crash_and_run_once_in_order() {
    let step = Reply::call("list_files", json!({}))
        .and_call("write_file", write("a"))
        .and_call("write_file", write("b"))
        .and_call("write_file", write("c"));
    let (model, mut app) = serving([step, Reply::text("Done."), Reply::text("Next.")]).await;
    let (receiver, mut fields) = (Site::receiver().await, holding(json!(["write_*"])));
    fields["callback"] = json!({"url": receiver.url, "events": ["approval.requested"]});
    let turn = app.create(fields).await;
    let hook = receiver.wait_for(3).await.remove(0).json();
    assert_eq!([&hook["event"], &hook["data"]["name"]], ["approval.requested", "write_file"]);
    app.kill_and_restart().await;
    let asked = pending(&app, &turn, 3).await;
    assert_eq!(each(&json!(asked), "input"), ["a", "b", "c"].map(write));
    assert_eq!(app.get("/api/sessions").await["sessions"][0]["needsApproval"], true);

    // Neither a message nor a decision that lacks its verdict lets anything run.
    let queued = turn.send(&app, "Yes, approved.").await;
    assert_has(decide(&app, &turn, &asked[0], json!({})).await.error(400, "invalid_request"), "approve: is required");
    decide(&app, &turn, &json!({"approvalId": "approval-0"}), json!({"approve": true})).await.error(404, "not_found");
    decide(&app, &turn, &asked[2], json!({"approve": true})).await.expect(200);
    decide(&app, &turn, &asked[2], json!({"approve": false})).await.error(409, "conflict");
    assert!(files(&app, &turn).await.is_empty());

    decide(&app, &turn, &asked[0], json!({"approve": true, "userId": "ana"})).await.expect(200);
    eventually(async || (files(&app, &turn).await == ["a"]).then_some(())).await;
    let id = asked[1]["approvalId"].as_str().unwrap();
    assert_has(app.cli(&["sessions", "show", &turn.session_id]).await, &format!("{id} write_file"));
    app.cli(&["sessions", "refuse", &turn.session_id, id, "--reason", "Not b."]).await;
    queued.end(&app).await;

    assert_eq!(files(&app, &turn).await, ["a", "c"]);
    assert_eq!(model.requests()[1].results.iter().filter(|result| result.text.ends_with("Not b.")).count(), 1);
    let events = turn.events(&app).await;
    let count = |kind| kinds(&events).iter().filter(|known| **known == kind).count();
    assert_eq!(["run.started", "approval.requested", "approval.decided", "tool.started"].map(count), [1, 3, 3, 4]);
    let record = turn.get(&app, "/agent/approvals").await["approvals"][0]["decision"].take();
    assert_eq!(json!([record["approved"], record["decidedBy"], record["userId"]]), json!([true, "operator", "ana"]));
}

#[tokio::test]
async fn the_deadline_and_a_cancel_refuse() {
    let step = Reply::call("write_file", write("a"));
    let (model, app) = serving([step.clone(), Reply::text("Done."), step]).await;
    let mut fields = holding(json!(["write_file", "update_plan", "wrte_file"]));
    fields["limits"] = json!({"maxWaitSeconds": 0.2});
    let turn = app.create(fields).await;
    assert_eq!(each(&turn.receipt["warnings"], "code"), ["unmatched_exclusion"]);
    assert_eq!(turn.end(&app).await["outcome"], "succeeded");
    assert_has(model.requests()[1].last_result(), "Nobody decided before the deadline");

    turn.send(&app, "Again.").await;
    let asked = pending(&app, &turn, 1).await;
    turn.cancel(&app).await;
    decide(&app, &turn, &asked[0], json!({"approve": true})).await.error(409, "conflict");
    assert!(pending(&app, &turn, 0).await.is_empty() && files(&app, &turn).await.is_empty());
}

#[tokio::test]
async fn an_approved_call_that_a_crash_cut_short_is_not_run_again() {
    let gate = Gate::new();
    let held = gate.clone();
    let site = Site::start(move |_| {
        let held = held.clone();
        async move { held.pass().await }
    })
    .await;
    let (model, mut app) = serving([Reply::call("fetch_url", json!({"url": site.url})), Reply::text("Done.")]).await;
    let turn = app.create(holding(json!(["fetch_url"]))).await;
    decide(&app, &turn, &pending(&app, &turn, 1).await[0], json!({"approve": true})).await.expect(200);
    gate.reached().await;
    app.kill_and_restart().await;
    turn.end(&app).await;
    assert_has(model.requests()[1].last_result(), "its outcome is unknown");
}

#[tokio::test]
async fn a_sub_agents_call_is_decided_at_its_root() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match (seen.offers("submit_result"), seen.results.len()) {
        (true, 0) => Reply::call("write_file", write("a")),
        (true, _) => Reply::call("submit_result", json!({"result": seen.last_result()})),
        (false, 0) => Reply::call("spawn_agents", json!({"agents": [{"objective": "Write."}]})),
        (false, 1) => Reply::call("wait_for_agents", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let turn = app.create(json!({"subAgents": true, "tools": {"approve": ["*"]}})).await;
    let asked = turn.stream(&app).await.until("approval.requested").await.data;
    assert_eq!(asked["agentId"], turn.get(&app, "").await["children"][0]["id"]);
    assert_eq!(pending(&app, &turn, 1).await[0]["approvalId"], asked["approvalId"]);
    let other = app.create(json!({"messages": App::messages("Other."), "tools": {"exclude": ["*"]}})).await;
    decide(&app, &other, &asked, json!({"approve": true})).await.error(404, "not_found");
    decide(&app, &turn, &asked, json!({"approve": false, "reason": "Read only."})).await.expect(200);
    turn.end(&app).await;
    assert_has(json!(turn.parts(&app, "tool-result").await), "Read only.");
}

#[tokio::test]
async fn a_script_cannot_use_a_tool_that_needs_approval() {
    let site = Site::start(async |_| axum::response::Html("<b>Hi</b>")).await;
    let script = json!({"code": "await page.applyVariant({name: 'red', css: 'b { color: red }'})"});
    let (_model, app) = serving([Reply::call("browser_execute", script), Reply::text("Done.")]).await;
    let turn = app.create(json!({"targetUrl": site.url, "tools": {"approve": ["apply_variant"]}})).await;
    turn.end(&app).await;
    let result = turn.parts(&app, "tool-result").await.remove(0);
    assert_eq!(result["isError"], true);
    assert_has(&result["output"], "not a function");
    assert_eq!(turn.get(&app, "/variants").await["variants"], json!([]));
}

#[tokio::test]
async fn nothing_is_saved_past_the_policy_on_write_file() {
    let site = Site::start(async |_| axum::response::Html("<a download=b.txt href='data:,x'>Get</a>")).await;
    let download =
        "const file = page.waitForEvent('download'); await page.click('a'); await (await file).saveAs('c.txt')";
    let step = Reply::call("fetch_url", json!({"url": site.url, "saveAs": "a.txt"}))
        .and_call("browser_execute", json!({"code": "return [1]", "saveAs": "b.json"}))
        .and_call("browser_execute", json!({"code": download}));
    let (_model, app) = serving([step.clone(), Reply::text("Done."), step, Reply::text("Done.")]).await;
    for list in ["approve", "exclude"] {
        let turn = app.create(json!({"targetUrl": site.url, "tools": {list: ["write_file"]}})).await;
        turn.end(&app).await;
        let results = turn.parts(&app, "tool-result").await;
        assert_eq!(
            results.iter().filter(|result| result.to_string().contains("saveAs needs")).count(),
            3,
            "{results:?}"
        );
        assert!(files(&app, &turn).await.is_empty());
    }
}

#[tokio::test]
async fn a_steering_messages_file_does_not_change_what_an_approved_call_works_on() {
    let read = Reply::call("read_file", json!({"path": "a"}));
    let (model, app) = serving([read, Reply::text("Done.")]).await;
    let mut fields = holding(json!(["read_file"]));
    fields["files"] = json!([{"path": "a", "text": "as shown"}]);
    let turn = app.create(fields).await;
    let asked = pending(&app, &turn, 1).await;
    let steer = json!({"text": "New file.", "steer": true, "files": [{"path": "a", "text": "replaced"}]});
    turn.try_send(&app, steer).await.expect(202);
    decide(&app, &turn, &asked[0], json!({"approve": true})).await.expect(200);
    turn.end(&app).await;
    assert_eq!(model.requests()[1].last_result(), "as shown");
    assert_eq!(app.call("GET", &format!("{}/files/a", turn.path), "").await.text(), "replaced");
}
