//! Linear's agent sessions: its webhook coming in, and activities going out by GraphQL.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use super::http::{ApiClient, FORM, JSON, acknowledge, is_recent, is_signed, read_event};
use super::inbound::{Action, Author, Inbound};
use super::markdown::Flavor;
use super::notice::{Notice, NoticeKind};
use super::{Platform, Relay};
use crate::service;
use crate::session::{DeliveryId, Source, Timestamp};

const SCOPES: &str = "read,write,app:mentionable,app:assignable";
const SIGNATURE_WINDOW: Duration = Duration::from_secs(60);
const IDENTITY: &str = "query { viewer { name } organization { id name } }";
const USER: &str = "query($id: String!) { user(id: $id) { name guest } }";
const CREATE_ACTIVITY: &str =
    "mutation($input: AgentActivityCreateInput!) { agentActivityCreate(input: $input) { success } }";
const UPDATE_SESSION: &str = "mutation($id: String!, $input: AgentSessionUpdateInput!) { agentSessionUpdate(id: $id, input: $input) { success } }";

pub struct Linear {
    api: ApiClient,
    base: String,
    client_id: String,
    client_secret: SecretString,
    webhook_secret: SecretString,
    token: Mutex<Option<SecretString>>,
    identity: OnceCell<Value>,
}

impl Linear {
    /// `None` unless it is configured.
    pub fn from_environment(base: &Url, variable: fn(&str) -> Option<String>) -> Result<Option<Self>> {
        match ["LINEAR_CLIENT_ID", "LINEAR_CLIENT_SECRET", "LINEAR_WEBHOOK_SECRET"].map(variable) {
            [None, None, None] => Ok(None),
            [Some(client_id), Some(client_secret), Some(webhook_secret)] => Ok(Some(Self {
                api: ApiClient::new(),
                base: base.as_str().trim_end_matches('/').into(),
                client_id,
                client_secret: client_secret.into(),
                webhook_secret: webhook_secret.into(),
                token: Mutex::default(),
                identity: OnceCell::new(),
            })),
            _ => {
                bail!("the Linear relay needs all of LINEAR_CLIENT_ID, LINEAR_CLIENT_SECRET and LINEAR_WEBHOOK_SECRET")
            }
        }
    }

    /// Tries the credentials, and says what was found.
    pub async fn check(&self) -> Result<String> {
        let identity = self.identity().await?;
        Ok(format!(
            "signed in as {} of {}; events come at /relay/linear",
            identity["viewer"]["name"], identity["organization"]["name"]
        ))
    }

    async fn identity(&self) -> Result<&Value> {
        self.identity.get_or_try_init(|| self.graphql(IDENTITY, json!({}))).await
    }

    /// The current token, or a new one in place of `refused`.
    async fn token(&self, refused: Option<&SecretString>) -> Result<SecretString> {
        let mut current = self.token.lock().await;
        if let Some(token) =
            current.as_ref().filter(|it| refused.is_none_or(|old| old.expose_secret() != it.expose_secret()))
        {
            return Ok(token.clone());
        }
        let (id, secret) = (self.client_id.as_str(), self.client_secret.expose_secret());
        let form =
            [("grant_type", "client_credentials"), ("scope", SCOPES), ("client_id", id), ("client_secret", secret)];
        let (status, reply) = self
            .api
            .post(&format!("{}/oauth/token", self.base), None, FORM, serde_urlencoded::to_string(form)?)
            .await?;
        let token = reply["access_token"].as_str().with_context(|| {
            format!("Linear gave no token ({status}). Check LINEAR_CLIENT_ID and LINEAR_CLIENT_SECRET, and enable client credentials on the app")
        })?;
        Ok(current.insert(token.into()).clone())
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        let (url, body) =
            (format!("{}/graphql", self.base), json!({"query": query, "variables": variables}).to_string());
        let token = self.token(None).await?;
        let (mut status, mut reply) = self.api.post(&url, Some(&token), JSON, body.clone()).await?;
        if status == StatusCode::UNAUTHORIZED {
            (status, reply) = self.api.post(&url, Some(&self.token(Some(&token)).await?), JSON, body).await?;
        }
        let error = reply["errors"][0]["message"].as_str();
        ensure!(
            error.is_none() && reply["data"].is_object(),
            "Linear refused a request: {}",
            error.unwrap_or(status.as_str())
        );
        Ok(reply["data"].take())
    }

    async fn add_activity(&self, thread: &Url, mut input: Value) -> Result<()> {
        input["agentSessionId"] = thread.host_str().into();
        self.graphql(CREATE_ACTIVITY, json!({"input": input})).await.map(drop)
    }

    pub(super) fn routes(self: &Arc<Self>, relay: &Arc<Relay>) -> Router {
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
        let _in_order = relay.incoming.lock(&thread).await;
        // A public app's webhook also carries the events of other organisations.
        if event["organizationId"] != self.identity().await?["organization"]["id"] {
            return Ok(());
        }
        let text = |value: &Value| value.as_str().map(String::from);
        let (user, id, typed, context) = match event["action"].as_str() {
            Some("created") => {
                // The comment starts with the mention of the app.
                let comment = text(&session["comment"]["body"]).unwrap_or_default();
                let typed = comment
                    .trim()
                    .strip_prefix('@')
                    .and_then(|it| it.split_once(char::is_whitespace))
                    .map_or(&*comment, |it| it.1);
                (text(&session["creatorId"]), "created".into(), typed.to_owned(), text(&event["promptContext"]))
            }
            Some("prompted") => (
                text(&activity["userId"]),
                activity["id"].to_string(),
                text(&activity["content"]["body"]).unwrap_or_default(),
                None,
            ),
            _ => return Ok(()),
        };
        let is_new = relay.session_of(&thread).await?.is_none();
        let outcome = match self.author(relay, user).await? {
            None => Err(service::Error::Forbidden("Errand serves only full members of this workspace".into())),
            Some(author) if activity["signal"] == "stop" => {
                relay.act(&thread, &author, Action::Stop(None)).await.map(drop)
            }
            Some(author) => {
                // Linear wants a sign of life within ten seconds, and the turn may have to wait for a slot.
                if is_new {
                    self.add_activity(
                        &thread,
                        json!({"content": {"type": "thought", "body": "Starting."}, "ephemeral": true}),
                    )
                    .await?;
                }
                relay.receive(&thread, &author, Inbound { id, text: typed, context, files: Vec::new() }).await
            }
        };
        relay.report(&thread, outcome).await
    }

    /// `None` for someone who is not served. An automation has no user.
    async fn author(&self, relay: &Relay, id: Option<String>) -> Result<Option<Author>> {
        let user = match &id {
            Some(id) => self.graphql(USER, json!({"id": id})).await?["user"].take(),
            None => json!({"name": "An automation", "guest": false}),
        };
        let (user_id, name) = (
            format!("linear:{}", id.as_deref().unwrap_or("automation")),
            user["name"].as_str().unwrap_or_default().into(),
        );
        Ok((user["guest"] == false || relay.policy.allows_guests).then_some(Author {
            source: Source::Linear,
            user_id,
            name,
        }))
    }
}

#[async_trait]
impl Platform for Linear {
    async fn post(&self, thread: &Url, id: &DeliveryId, notice: &Notice) -> Result<Option<String>> {
        let (kind, mut body) = (notice.kind, Flavor::Linear.render(&notice.text));
        match &notice.link {
            Some(url) if kind == NoticeKind::Working => {
                let input = json!({"externalUrls": [{"label": "Errand", "url": url}]});
                self.graphql(UPDATE_SESSION, json!({"id": thread.host_str(), "input": input})).await?;
            }
            Some(url) => body += &format!("\n\n[Open in Errand]({url})"),
            None => {}
        }
        let name = match kind {
            NoticeKind::Working => "thought",
            NoticeKind::Asking => "elicitation",
            NoticeKind::Result => "response",
            NoticeKind::Failure => "error",
        };
        // A delivery's id ends in a UUID. With it, Linear can tell a repeated attempt from a new activity.
        let mut input =
            json!({"id": id.0.split_once('-').map(|(_, uuid)| uuid), "content": {"type": name, "body": body}});
        // A choice comes back as a typed message with the option's value.
        let option = |(label, action): &(String, Action)| match action {
            Action::Decide(approval, _) => json!({"label": label, "value": format!("{label} {approval}")}),
            _ => json!({"value": label}),
        };
        if kind == NoticeKind::Asking && !notice.buttons.is_empty() {
            (input["signal"], input["signalMetadata"]) =
                ("select".into(), json!({"options": notice.buttons.iter().map(option).collect::<Value>()}));
        }
        match self.add_activity(thread, input).await {
            Err(error) if !error.to_string().contains("already exists") => Err(error),
            _ => Ok(None),
        }
    }

    async fn show_progress(&self, thread: &Url, _: (&str, &Notice), doing: Option<(&str, &str)>) -> Result<()> {
        let Some((tool, summary)) = doing else { return Ok(()) };
        let content = json!({"type": "action", "action": tool, "parameter": Flavor::Linear.text(summary, false)});
        self.add_activity(thread, json!({"content": content, "ephemeral": true})).await
    }
}
