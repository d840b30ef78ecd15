use std::sync::atomic::{AtomicU32, Ordering};

use axum::Json;
use axum::http::StatusCode;
use errand::session::Timestamp;
use serde_json::{Value, json};

use super::{SECRET, doctor, model, sessions, sign, vet};
use crate::standin::{Gate, StandIn};
use crate::support::{App, Site, assert_has, eventually, send};

const SESSION: &str = "0b5c4c1e-6f0a-4a55-9d3e-1f2a3b4c5d6e";

/// Its first token has expired, and its first activity meets the rate limit.
async fn start(gate: &Gate) -> (Site, StandIn, App) {
    let (tokens, activities) = (AtomicU32::new(0), AtomicU32::new(0));
    let linear = Site::start(move |hit| {
        let body = String::from_utf8_lossy(&hit.body);
        let (status, reply) = match &*hit.path {
            "/oauth/token" if body.contains("client_secret=right") => (200, json!({"access_token": format!("t{}", tokens.fetch_add(1, Ordering::SeqCst))})),
            "/oauth/token" => (401, json!({"error": "invalid_client"})),
            _ if hit.header("authorization") == "Bearer t0" => (401, json!({"errors": [{"message": "Authentication required"}]})),
            _ if body.contains("agentActivityCreate") && activities.fetch_add(1, Ordering::SeqCst) == 0 => {
                (400, json!({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]}))
            }
            _ => {
                let user = json!({"name": "Ana", "guest": body.contains("a-guest")});
                (200, json!({"data": {"viewer": {"name": "Errand"}, "organization": {"id": "org", "name": "Acme"}, "user": user}}))
            }
        };
        let reset = [("x-ratelimit-requests-reset", (Timestamp::now().0 + 50).to_string())];
        async move { (StatusCode::from_u16(status).unwrap(), reset, Json(reply)) }
    })
    .await;
    let model = model(gate).await;
    let settings = [
        ("LINEAR_CLIENT_ID", "id"),
        ("LINEAR_CLIENT_SECRET", "right"),
        ("LINEAR_WEBHOOK_SECRET", SECRET),
        ("ERRAND_LINEAR_URL", &linear.url),
        ("ERRAND_RELAY_SESSION", r#"{"tools": {"approve": ["write_file"]}}"#),
    ];
    let app = App::with(&model, &settings).await;
    (linear, model, app)
}

async fn post(app: &App, fields: Value) -> u16 {
    let session = json!({"id": SESSION, "creatorId": "ana", "comment": {"body": "@errand please"}});
    let mut event = json!({"type": "AgentSessionEvent", "organizationId": "org", "agentSession": session, "webhookTimestamp": Timestamp::now().0});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let body = event.to_string();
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

fn requests(linear: &Site) -> Vec<Value> {
    linear.hits().iter().filter(|hit| hit.path == "/graphql").map(|hit| hit.json()).collect()
}

/// The input of the first activity of that type with `text` in it.
async fn activity(linear: &Site, kind: &str, text: &str) -> Value {
    let inputs = || requests(linear).into_iter().map(|mut request| request["variables"]["input"].take());
    eventually(async || inputs().find(|input| input["content"]["type"] == kind && input.to_string().contains(text)))
        .await
}

/// A question, its answer, and a follow-up that is stopped. Returns all the GraphQL that was sent.
async fn converse() -> Vec<Value> {
    let gate = Gate::new();
    let (linear, _model, mut app) = start(&gate).await;
    create(&app, "Ask.").await;
    assert_has(json!(requests(&linear)).to_string(), "Starting.");
    create(&app, "Ask.").await;
    let question = activity(&linear, "elicitation", "Which?").await;
    assert_eq!((&question["signal"], &question["agentSessionId"]), (&json!("select"), &json!(SESSION)));
    assert_eq!(question["signalMetadata"], json!({"options": [{"value": "Red"}, {"value": "Blue"}]}));
    app.crash_and_restart().await;
    prompt(&app, "a1", "Blue", None).await;
    prompt(&app, "a1", "Blue", None).await;
    let result = activity(&linear, "response", "Blue").await;
    assert_eq!(uuid::Uuid::parse_str(result["id"].as_str().unwrap()).unwrap().get_version_num(), 4);
    let listed = sessions(&app).await;
    assert_eq!((listed.len(), &listed[0]["source"]), (1, &json!("linear")));
    assert_has(
        json!(requests(&linear)).to_string(),
        &format!(r#""url":"{}/edit/{}""#, app.url, listed[0]["sessionId"].as_str().unwrap()),
    );

    prompt(&app, "a2", "Wait.", None).await;
    gate.reached().await;
    prompt(&app, "a3", "", Some("stop")).await;
    activity(&linear, "response", "Stopped.").await;
    requests(&linear)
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
    assert_eq!(activity(&linear, "action", "list_files").await["ephemeral"], true);

    let (linear, _model, app) = start(&Gate::new()).await;
    create(&app, "Write.").await;
    let choice = activity(&linear, "elicitation", "a.txt").await["signalMetadata"]["options"][1]["value"].take();
    prompt(&app, "a1", choice.as_str().unwrap(), None).await;
    assert_has(activity(&linear, "response", "Got:").await.to_string(), "refused");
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
    activity(&linear, "error", "only full members").await;
    assert_eq!(sessions(&app).await.len(), 0);

    assert_has(doctor(&app, "linear").await, r#"signed in as "Errand" of "Acme""#);
    app.set("LINEAR_CLIENT_SECRET", "wrong");
    assert_has(doctor(&app, "linear").await, "Check LINEAR_CLIENT_ID");
}
