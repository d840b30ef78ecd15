//! Slack's Web API.

mod blocks;
mod events;
mod socket;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use quick_cache::sync::Cache;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use self::blocks::{message, place};
use super::Platform;
use super::http::{ApiClient, FORM, JSON};
use super::notice::{Notice, NoticeKind};
use crate::session::{DeliveryId, RequestId};

const CACHED: usize = 1024;
const MESSAGES_PER_PAGE: u32 = 200;
/// How long someone who has become a guest may still be served.
const USER_LIFETIME: Duration = Duration::from_secs(300);

pub struct Slack {
    api: ApiClient,
    base: Url,
    bot_token: SecretString,
    app_token: Option<SecretString>,
    signing_secret: Option<SecretString>,
    identity: OnceCell<Value>,
    users: Cache<String, (Instant, Value)>,
    /// The message that says so, for each turn that is working.
    working: Cache<RequestId, String>,
}

impl Slack {
    /// `None` unless it is configured.
    pub fn from_environment(base: &Url, variable: fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let secret = |name| variable(name).map(SecretString::from);
        // Other programs on the machine may use a bot token alone, to post.
        let (app_token, signing_secret) = (secret("SLACK_APP_TOKEN"), secret("SLACK_SIGNING_SECRET"));
        let Some(bot_token) = secret("SLACK_BOT_TOKEN") else {
            ensure!(app_token.is_none() && signing_secret.is_none(), "the Slack relay needs SLACK_BOT_TOKEN too");
            return Ok(None);
        };
        let (api, identity, users) = (ApiClient::new(), OnceCell::new(), Cache::new(CACHED));
        Ok(Some(Self {
            api,
            base: base.clone(),
            bot_token,
            app_token,
            signing_secret,
            identity,
            users,
            working: Cache::new(CACHED),
        }))
    }

    pub(super) fn uses_socket(&self) -> bool {
        self.app_token.is_some()
    }

    /// Tries the tokens, and says what was found.
    pub async fn check(&self) -> Result<String> {
        let identity = self.identity().await.context("SLACK_BOT_TOKEN")?;
        self.user(identity["user_id"].as_str().unwrap_or_default())
            .await
            .context("the app needs the scope users:read")?;
        let way = match (&self.app_token, &self.signing_secret) {
            (Some(_), _) => self.socket_url().await.map(|_| "by Socket Mode").context("SLACK_APP_TOKEN")?,
            (None, Some(_)) => "at /relay/slack",
            (None, None) => bail!("it can post, but hears nothing. Set SLACK_APP_TOKEN or SLACK_SIGNING_SECRET"),
        };
        Ok(format!("signed in as {} of {}; events come {way}", identity["user"], identity["team"]))
    }

    /// Methods that write take JSON, and those that read take only a form.
    async fn call_as(&self, token: &SecretString, method: &str, arguments: Value) -> Result<Value> {
        let (kind, body) = if method.starts_with("chat.") {
            (JSON, arguments.to_string())
        } else {
            (FORM, serde_urlencoded::to_string(&arguments)?)
        };
        let url = format!("{}/{method}", self.base.as_str().trim_end_matches('/'));
        let (status, reply) = self.api.post(&url, Some(token), kind, body).await?;
        ensure!(reply["ok"] == true, "Slack refused {method}: {}", reply["error"].as_str().unwrap_or(status.as_str()));
        Ok(reply)
    }

    async fn call(&self, method: &str, arguments: Value) -> Result<Value> {
        self.call_as(&self.bot_token, method, arguments).await
    }

    async fn identity(&self) -> Result<&Value> {
        self.identity.get_or_try_init(|| self.call("auth.test", json!({}))).await
    }

    async fn user(&self, id: &str) -> Result<Value> {
        if let Some((_, user)) = self.users.get(id).filter(|(read_at, _)| read_at.elapsed() < USER_LIFETIME) {
            return Ok(user);
        }
        let user = self.call("users.info", json!({"user": id})).await?["user"].take();
        self.users.insert(id.into(), (Instant::now(), user.clone()));
        Ok(user)
    }

    /// The message whose first block has the id `mark`: anywhere in a thread, or among a channel's newest.
    async fn find(&self, thread: &Url, mark: &str) -> Result<Option<String>> {
        let place = place(thread);
        let mut query = json!({"channel": place["channel"], "limit": MESSAGES_PER_PAGE});
        let is_thread = place.get("thread_ts").inspect(|parent| query["ts"] = Value::clone(parent)).is_some();
        let method = if is_thread { "conversations.replies" } else { "conversations.history" };
        loop {
            let page = self.call(method, query.clone()).await?;
            let mut messages = page["messages"].as_array().into_iter().flatten();
            let found = messages.find(|message| message["blocks"][0]["block_id"] == mark);
            match (found, page["response_metadata"]["next_cursor"].as_str()) {
                (None, Some(cursor)) if is_thread && !cursor.is_empty() => query["cursor"] = cursor.into(),
                _ => return Ok(found.and_then(|message| message["ts"].as_str()).map(Into::into)),
            }
        }
    }

    async fn edit(&self, thread: &Url, ts: &str, text: &Value, blocks: &Value) -> Result<()> {
        let edit = json!({
            "channel": place(thread)["channel"], "ts": ts, "text": text, "blocks": blocks,
            "unfurl_links": false, "unfurl_media": false,
        });
        self.call("chat.update", edit).await.map(drop)
    }
}

#[async_trait]
impl Platform for Slack {
    /// Slack has no idempotency key, so each message carries a mark, and a repeat looks for it first.
    async fn post(&self, thread: &Url, id: &DeliveryId, is_repeat: bool, notice: &Notice) -> Result<()> {
        let working = notice.turn.as_ref().filter(|_| notice.kind == NoticeKind::Working).map(|turn| &turn.request_id);
        let mark = working.map_or(&id.0, |request| &request.0);
        // Where the thread cannot be read, twice is better than never.
        let mut ts = if is_repeat { self.find(thread, mark).await.unwrap_or_default() } else { None };
        if ts.is_none() {
            ts = self.call("chat.postMessage", message(thread, mark, notice, None)).await?["ts"]
                .as_str()
                .map(Into::into);
        }
        if let Some((request, ts)) = working.zip(ts) {
            self.working.insert(request.clone(), ts);
        }
        Ok(())
    }

    async fn show_progress(&self, thread: &Url, working: &Notice, tool: &str, summary: &str) -> Result<()> {
        let request = working.turn.as_ref().map(|turn| &turn.request_id);
        let Some((request, ts)) = request.and_then(|it| Some((it, self.working.get(it)?))) else { return Ok(()) };
        let message = message(thread, &request.0, working, Some(format!("{tool} `{}`", summary.replace('`', "'"))));
        self.edit(thread, &ts, &message["text"], &message["blocks"]).await
    }

    async fn clear_progress(&self, thread: &Url, request: &RequestId) -> Result<()> {
        let ts = match self.working.remove(request) {
            Some((_, ts)) => Some(ts),
            None => self.find(thread, &request.0).await?,
        };
        let Some(ts) = ts else { return Ok(()) };
        self.call("chat.delete", json!({"channel": place(thread)["channel"], "ts": ts})).await.map(drop)
    }
}
