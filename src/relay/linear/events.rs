//! The webhook of Linear's agent sessions.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use super::Linear;
use crate::relay::files::Downloads;
use crate::relay::http::{acknowledge, is_recent, is_signed, read_event};
use crate::relay::inbound::{Author, Inbound};
use crate::relay::markdown::typed_words;
use crate::relay::{COURTESY_TIME, Relay};
use crate::service;
use crate::service::request::FileInput;
use crate::session::{Source, Timestamp};

const SIGNATURE_WINDOW: Duration = Duration::from_secs(60);
const USER: &str = "query($id: String!) { user(id: $id) { name guest } }";
const MAX_UPLOADS: usize = 20;

/// Matches the address of a file in Linear's storage, with its label if it is a Markdown link. The token is sent to
/// that address, so its path can only be ids.
pub fn upload_pattern(api: &Url) -> Result<Regex> {
    let origin = regex::escape(&api.origin().ascii_serialization().replace("//api.linear.app", "//uploads.linear.app"));
    let label = r"(?:!?\[(\w[^\]\n]{0,59})?[^\]\n]*\]\(<?)?";
    Ok(Regex::new(&format!(r#"{label}({origin}(?:/[0-9a-f-]{{36}}){{2,3}})[^\s)"<]*\)?"#))?)
}

impl Linear {
    pub fn routes(self: &Arc<Self>, relay: &Arc<Relay>) -> Router {
        let (linear, relay) = (self.clone(), relay.clone());
        Router::new()
            .route("/relay/linear", axum::routing::post(async move |request| linear.serve(relay, request).await))
    }

    async fn serve(self: Arc<Self>, relay: Arc<Relay>, request: Request<Body>) -> service::Result<StatusCode> {
        let (headers, body) = read_event(request).await?;
        let signature = headers.get("linear-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
        let event = is_signed(&self.webhook_secret, &[&body], signature)
            .then(|| serde_json::from_slice::<Value>(&body).ok())
            .flatten();
        let is_fresh = |event: &Value| {
            is_recent(Timestamp(event["webhookTimestamp"].as_f64().unwrap_or_default() as i64), SIGNATURE_WINDOW)
        };
        Ok(match event.filter(is_fresh) {
            Some(event) => acknowledge(async move { self.handle(&relay, &event).await }).await,
            None => StatusCode::UNAUTHORIZED,
        })
    }

    async fn handle(&self, relay: &Relay, event: &Value) -> Result<()> {
        let (session, activity) = (&event["agentSession"], &event["agentActivity"]);
        let thread = session["id"].as_str().and_then(|id| Url::parse(&format!("linear://{id}")).ok());
        let Some(thread) = thread.filter(|_| event["type"] == "AgentSessionEvent") else { return Ok(()) };
        // A public app's webhook also carries the events of other organisations.
        if event["organizationId"] != self.identity().await?["organization"]["id"] {
            return Ok(());
        }
        let (user, id, text, comment) = match event["action"].as_str() {
            Some("created") => {
                let (issue, comment) = (&session["issue"], &session["comment"]["body"]);
                let parts = [&issue["title"], &issue["description"], comment].map(Value::as_str);
                let pieced = || parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
                let text = event["promptContext"].as_str().map_or_else(pieced, Into::into);
                (&session["creatorId"], "created".into(), text, comment)
            }
            Some("prompted") => {
                let body = &activity["content"]["body"];
                (&activity["userId"], activity["id"].to_string(), body.as_str().unwrap_or_default().into(), body)
            }
            _ => return Ok(()),
        };
        let typed = if activity["signal"] == "stop" { "stop".into() } else { self.typed(comment) };
        let (key, message) = (id.clone(), Inbound { id, text, typed, files: Vec::new() });
        relay.once(&thread, &key, self.on_message(relay, &thread, user, message)).await
    }

    async fn on_message(&self, relay: &Relay, thread: &Url, user: &Value, mut message: Inbound) -> Result<()> {
        let Some(author) = self.author(relay, user.as_str()).await? else {
            let refusal = service::Error::Forbidden("Errand serves only full members of this workspace".into());
            return relay.report(thread, Err(refusal)).await;
        };
        // Linear wants a sign of life within ten seconds, and the turn may have to wait for a slot.
        if relay.session_of(thread).await?.is_none() {
            let thought = json!({"content": {"type": "thought", "body": "Starting."}, "ephemeral": true});
            let _ = timeout(COURTESY_TIME, self.add_activity(thread, thought)).await;
        }
        message.files = self.download(&message.text).await?;
        relay.report(thread, relay.receive(thread, &author, message).await).await
    }

    /// A comment's words, without its files or the mention of the app that it starts with.
    fn typed(&self, comment: &Value) -> String {
        let words = typed_words(&self.uploads.replace_all(comment.as_str().unwrap_or_default(), ""));
        let is_mention = |word: &str| word.starts_with('@') || word.contains("/profiles/");
        words
            .trim()
            .split_once(char::is_whitespace)
            .filter(|(first, _)| is_mention(first))
            .map_or(&*words, |it| it.1)
            .into()
    }

    /// A file that cannot be had is left out, since an issue's old video must not keep it from being delegated.
    async fn download(&self, text: &str) -> Result<Vec<FileInput>> {
        let uploads = self.uploads.captures_iter(text).filter_map(|found| {
            let url = found.get(2)?.as_str();
            Some((url, found.get(1).map(|label| label.as_str()).or(url.rsplit('/').next())?))
        });
        let (uploads, mut downloads) = (uploads.collect::<IndexMap<_, _>>(), Downloads::default());
        for (url, name) in uploads.into_iter().take(MAX_UPLOADS) {
            downloads.add(&self.api.client, &self.token(None).await?, name, url).await?;
        }
        Ok(downloads.files)
    }

    /// `None` for someone who is not served. An automation has no user.
    async fn author(&self, relay: &Relay, id: Option<&str>) -> Result<Option<Author>> {
        let user = match id {
            Some(id) => self.graphql(USER, json!({"id": id})).await?["user"].take(),
            None => json!({"name": "An automation", "guest": false}),
        };
        let user_id = format!("linear:{}", id.unwrap_or("automation"));
        let author = Author { source: Source::Linear, user_id, name: user["name"].as_str().unwrap_or_default().into() };
        Ok((user["guest"] == false || relay.policy.allows_guests).then_some(author))
    }
}
