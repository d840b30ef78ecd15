use errand::session::Timestamp;
use serde_json::{Value, json};

use super::linear_standin::{LinearApi, UPLOAD, linear_event};
use super::{doctor, model, sessions, settled_deliveries, sign, vet};
use crate::standin::{Gate, Kind, StandIn};
use crate::support::{App, Site, assert_has, send};

const SESSION: &str = "0b5c4c1e-6f0a-4a55-9d3e-1f2a3b4c5d6e";

async fn start(gate: &Gate) -> (LinearApi, StandIn, App) {
    let (linear, model) = (LinearApi::start().await, model(gate).await);
    let policy = [("ERRAND_RELAY_SESSION", r#"{"tools": {"approve": ["write_file"]}}"#)];
    let app = App::with(&model, &[&linear.settings()[..], &policy].concat()).await;
    (linear, model, app)
}

async fn post(app: &App, fields: Value) -> u16 {
    let body = linear_event(SESSION, fields);
    send("POST", &format!("{}/relay/linear", app.url), &[("linear-signature", &sign(&body))], body).await.status
}

async fn create(app: &App, context: &str) {
    assert_eq!(
        post(app, json!({"action": "created", "promptContext": format!("<issue>{context}</issue>")})).await,
        200
    );
}

async fn prompt(app: &App, id: &str, body: &str, signal: Option<&str>) {
    let activity = json!({"id": id, "userId": "ana", "content": {"type": "prompt", "body": body}, "signal": signal});
    assert_eq!(post(app, json!({"action": "prompted", "agentActivity": activity})).await, 200);
}

/// A question, its answer, and a follow-up that is stopped. Returns all the GraphQL that was sent.
async fn converse() -> Vec<Value> {
    let gate = Gate::new();
    let (linear, _model, mut app) = start(&gate).await;
    create(&app, "Ask.").await;
    assert_has(json!(linear.requests()).to_string(), "Starting.");
    create(&app, "Ask.").await;
    let question = linear.activity("elicitation", "Which?").await;
    assert_eq!((&question["signal"], &question["agentSessionId"]), (&json!("select"), &json!(SESSION)));
    assert_eq!(question["signalMetadata"], json!({"options": [{"value": "Red"}, {"value": "Blue"}]}));
    app.crash_and_restart().await;
    prompt(&app, "a1", "Blue", None).await;
    prompt(&app, "a1", "Blue", None).await;
    let result = linear.activity("response", "Blue").await;
    assert_eq!(uuid::Uuid::parse_str(result["id"].as_str().unwrap()).unwrap().get_version_num(), 4);
    let listed = sessions(&app).await;
    assert_eq!((listed.len(), &listed[0]["source"]), (1, &json!("linear")));
    assert_has(
        json!(linear.requests()).to_string(),
        &format!(r#""url":"{}/edit/{}""#, app.url, listed[0]["sessionId"].as_str().unwrap()),
    );

    prompt(&app, "a2", "Wait.", None).await;
    gate.reached().await;
    prompt(&app, "a3", "", Some("stop")).await;
    linear.activity("response", "Stopped.").await;
    prompt(&app, "a3", "", Some("stop")).await;
    linear.requests()
}

#[tokio::test]
async fn an_agent_session_is_asked_answered_and_stopped() {
    assert!(!converse().await.iter().any(|request| request["variables"]["input"]["content"]["type"] == "error"));
}

#[tokio::test]
#[ignore = "needs packages/sdk/src/schema.graphql of github.com/linear/linear, at the path in LINEAR_SCHEMA"]
async fn the_graphql_fits_linears_schema() {
    vet("linear", &std::env::var("LINEAR_SCHEMA").unwrap(), converse().await.into()).await;
}

#[tokio::test]
async fn progress_is_an_action_and_an_approval_is_a_choice() {
    let (linear, _model, app) = start(&Gate::new()).await;
    create(&app, "Wait.").await;
    assert_eq!(linear.activity("action", "list_files").await["ephemeral"], true);

    let (linear, _model, app) = start(&Gate::new()).await;
    create(&app, "Write.").await;
    let choice = linear.activity("elicitation", "a.txt").await["signalMetadata"]["options"][1]["value"].take();
    prompt(&app, "a1", choice.as_str().unwrap(), None).await;
    assert_has(linear.activity("response", "Got:").await.to_string(), "refused");
}

#[tokio::test]
async fn forgeries_guests_and_other_organisations_start_nothing() {
    let (linear, _model, mut app) = start(&Gate::new()).await;
    let url = format!("{}/relay/linear", app.url);
    assert_eq!(send("POST", &url, &[("linear-signature", &sign("other"))], "{}").await.status, 401);
    assert_eq!(post(&app, json!({"action": "created", "webhookTimestamp": Timestamp::now().0 - 120_000})).await, 401);
    assert_eq!(post(&app, json!({"action": "created", "organizationId": "other"})).await, 200);
    assert_eq!(
        post(&app, json!({"action": "created", "agentSession": {"id": SESSION, "creatorId": "a-guest"}})).await,
        200
    );
    linear.activity("error", "only full members").await;
    assert_eq!(sessions(&app).await.len(), 0);

    assert_has(doctor(&app, "linear").await, r#"signed in as "Errand" of "Acme""#);
    app.set("LINEAR_CLIENT_SECRET", "wrong");
    assert_has(doctor(&app, "linear").await, "Check LINEAR_CLIENT_ID");
}

#[tokio::test]
async fn a_result_that_arrived_just_before_a_kill_counts_as_delivered() {
    let (linear, _model, mut app) = start(&Gate::new()).await;
    *linear.answers.withheld.lock() = Some("plans");
    create(&app, "Go.").await;
    linear.activity("response", "plans").await;
    app.crash_and_restart().await;
    settled_deliveries(&app).await;
    assert_eq!(linear.activities.borrow().iter().filter(|it| it["content"]["type"] == "response").count(), 1);
}

#[tokio::test]
async fn an_issues_uploads_are_attachments_and_the_token_goes_nowhere_else() {
    let ((linear, _model, app), other) = (start(&Gate::new()).await, Site::receiver().await);
    let (own, gone) = (&linear.site.url, UPLOAD.replace("002", "003"));
    let links = format!("![a.png]({own}{gone}) [note.txt](<{own}{UPLOAD}?signature=1>) [b]({}{UPLOAD})", other.url);
    create(&app, &format!("<description>Read. {links} {own}/oauth/token</description>")).await;
    linear.activity("response", "from Linear").await;
    let files = format!("/api/sessions/{}/files", sessions(&app).await[0]["sessionId"].as_str().unwrap());
    assert_eq!((app.get(&files).await["files"].as_array().unwrap().len(), other.hits().len()), (1, 0));
}

#[tokio::test]
async fn a_comment_names_a_task_with_the_link_that_the_editor_made() {
    let ((linear, model, app), site) = (start(&Gate::new()).await, Site::receiver().await);
    app.call("PUT", "/api/tasks/my_prices", json!({"prompt": "Of {{plan}} at {{targetUrl}}?"}).to_string())
        .await
        .json();
    let page = format!("{}/a_b", site.url);
    let comment = json!({"body": format!("@errand run my\\_prices [{page}](<{page}>) plan=Team")});
    let session = json!({"id": SESSION, "creatorId": "ana", "comment": comment});
    assert_eq!(post(&app, json!({"action": "created", "agentSession": session})).await, 200);
    linear.activity("response", "").await;
    assert!(model.requests_of(Kind::Step)[0].mentions(&format!("Of Team at {page}?")));
}
