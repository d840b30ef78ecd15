//! Linear's OAuth and GraphQL endpoints, and its file storage.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use errand::session::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Answers, SECRET};
use crate::support::{Site, eventually};

/// The path of the one stored file.
pub const UPLOAD: &str = "/6db02bb9-0000-4000-8000-000000000001/d20adbea-0000-4000-8000-000000000002";

/// Its first token has expired, and its first activity meets the rate limit.
pub struct LinearApi {
    pub site: Site,
    /// The input of each activity that it took.
    pub activities: watch::Sender<Vec<Value>>,
    pub answers: Arc<Answers>,
}

impl LinearApi {
    pub async fn start() -> Self {
        let (activities, answers) = (watch::Sender::<Vec<Value>>::default(), Arc::new(Answers::default()));
        let (taken, given, tokens, tries) = (activities.clone(), answers.clone(), AtomicU32::new(0), AtomicU32::new(0));
        let site = Site::start(move |hit| {
            let (body, mut stored) = (String::from_utf8_lossy(&hit.body), None);
            let input = serde_json::from_str::<Value>(&body).unwrap_or_default()["variables"]["input"].clone();
            let (status, reply) = match &*hit.path {
                "/oauth/token" if body.contains("client_secret=right") => {
                    (200, json!({"access_token": format!("t{}", tokens.fetch_add(1, Ordering::SeqCst))}))
                }
                "/oauth/token" => (401, json!({"error": "invalid_client"})),
                _ if ["", "Bearer t0"].contains(&hit.header("authorization")) => {
                    (401, json!({"errors": [{"message": "Authentication required"}]}))
                }
                UPLOAD => (200, json!("from Linear")),
                path if path != "/graphql" => (404, json!({})),
                _ if !body.contains("agentActivityCreate") => {
                    let user = json!({"name": "Ana", "guest": body.contains("a-guest")});
                    let organization = json!({"id": "org", "name": "Acme"});
                    (200, json!({"data": {"viewer": {"name": "Errand"}, "organization": organization, "user": user}}))
                }
                _ if tries.fetch_add(1, Ordering::SeqCst) == 0 => {
                    (400, json!({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]}))
                }
                _ if input["id"].is_string() && taken.borrow().iter().any(|earlier| earlier["id"] == input["id"]) => {
                    let extensions = json!({"code": "INPUT_ERROR", "userPresentableMessage": "It already exists."});
                    let error = json!({"message": "conflict on insert of AgentActivity", "extensions": extensions});
                    (200, json!({"data": null, "errors": [error]}))
                }
                _ => {
                    stored = Some(input.to_string());
                    taken.send_modify(|activities| activities.push(input));
                    (200, json!({"data": {"agentActivityCreate": {"success": true}}}))
                }
            };
            let reset = [("x-ratelimit-requests-reset", (Timestamp::now().0 + 50).to_string())];
            given.clone().give(stored, (StatusCode::from_u16(status).unwrap(), reset, Json(reply)).into_response())
        })
        .await;
        Self { site, activities, answers }
    }

    pub fn settings(&self) -> [(&str, &str); 4] {
        [
            ("LINEAR_CLIENT_ID", "id"),
            ("LINEAR_CLIENT_SECRET", "right"),
            ("LINEAR_WEBHOOK_SECRET", SECRET),
            ("ERRAND_LINEAR_URL", &self.site.url),
        ]
    }

    pub fn requests(&self) -> Vec<Value> {
        self.site.hits().iter().filter(|hit| hit.path == "/graphql").map(|hit| hit.json()).collect()
    }

    /// The first activity of that type with `text` in it.
    pub async fn activity(&self, kind: &str, text: &str) -> Value {
        let fits = |input: &&Value| input["content"]["type"] == kind && input.to_string().contains(text);
        eventually(async || self.activities.borrow().iter().find(fits).cloned()).await
    }
}

/// An event of the agent session `id`, which Ana made, but for `fields`.
pub fn linear_event(id: &str, fields: Value) -> String {
    let session = json!({"id": id, "creatorId": "ana", "comment": {"body": "@errand please"}});
    let mut event = json!({"type": "AgentSessionEvent", "organizationId": "org", "agentSession": session, "webhookTimestamp": Timestamp::now().0});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event.to_string()
}
