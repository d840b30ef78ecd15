//! Linear's GraphQL API, and the activities that a notice becomes.

mod events;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use axum::http::StatusCode;
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use super::Platform;
use super::command::Action;
use super::http::{ApiClient, FORM, JSON};
use super::markdown::Flavor;
use super::notice::{Notice, NoticeKind};
use crate::session::DeliveryId;

const SCOPES: &str = "read,write,app:mentionable,app:assignable";
const IDENTITY: &str = "query { viewer { name } organization { id name } }";
const CREATE_ACTIVITY: &str =
    "mutation($input: AgentActivityCreateInput!) { agentActivityCreate(input: $input) { success } }";
const UPDATE_SESSION: &str = "mutation($id: String!, $input: AgentSessionUpdateInput!) { agentSessionUpdate(id: $id, input: $input) { success } }";

pub struct Linear {
    api: ApiClient,
    base: String,
    uploads: Regex,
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
                uploads: events::upload_pattern(base)?,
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
        let has_succeeded =
            reply["data"].as_object().is_some_and(|data| data.values().all(|it| it["success"] != false));
        ensure!(error.is_none() && has_succeeded, "Linear refused a request: {}", error.unwrap_or(status.as_str()));
        Ok(reply["data"].take())
    }

    async fn add_activity(&self, thread: &Url, mut input: Value) -> Result<()> {
        input["agentSessionId"] = thread.host_str().into();
        self.graphql(CREATE_ACTIVITY, json!({"input": input})).await.map(drop)
    }
}

#[async_trait]
impl Platform for Linear {
    async fn post(&self, thread: &Url, id: &DeliveryId, _: bool, notice: &Notice) -> Result<()> {
        let (kind, mut body) = (notice.kind, notice.render(Flavor::Linear));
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
        // A delivery's id ends in a UUID. With it, Linear refuses a repeat of an attempt that arrived.
        let mut input =
            json!({"id": id.0.split_once('-').map(|(_, uuid)| uuid), "content": {"type": name, "body": body}});
        // A choice comes back as a typed message with the option's value.
        let option = |(label, action): &(String, Action)| match action {
            Action::Decide(approval, _) => json!({"value": format!("{label} {approval}")}),
            _ => json!({"value": label}),
        };
        if kind == NoticeKind::Asking && !notice.buttons.is_empty() {
            (input["signal"], input["signalMetadata"]) =
                ("select".into(), json!({"options": notice.buttons.iter().map(option).collect::<Value>()}));
        }
        match self.add_activity(thread, input).await {
            Err(error) if ["conflict on insert", "already exists"].iter().any(|it| error.to_string().contains(it)) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn show_progress(&self, thread: &Url, _: &Notice, tool: &str, summary: &str) -> Result<()> {
        let content = json!({"type": "action", "action": tool, "parameter": Flavor::Linear.text(summary, false)});
        self.add_activity(thread, json!({"content": content, "ephemeral": true})).await
    }
}
