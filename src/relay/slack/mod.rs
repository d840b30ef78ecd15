//! Slack's Web API, and the blocks that a notice becomes.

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

use super::Platform;
use super::http::{ApiClient, FORM, JSON};
use super::markdown::Flavor;
use super::notice::{Notice, NoticeKind};
use crate::session::DeliveryId;
use crate::session::text::excerpt;

const MAX_SECTION_BYTES: usize = 3000;
const MAX_SECTIONS: usize = 10;
const MAX_BUTTONS: usize = 25;
const MAX_LABEL_CHARS: usize = 70;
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
    /// A mention comes as two events. Turns are told apart on disk, and this keeps a refusal from being said twice.
    handled: Cache<String, ()>,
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
        let (api, identity, users) = (ApiClient::new(), OnceCell::new(), Cache::new(1024));
        Ok(Some(Self {
            api,
            base: base.clone(),
            bot_token,
            app_token,
            signing_secret,
            identity,
            users,
            handled: Cache::new(1024),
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
}

/// The fields that name a thread, or a channel if the address has no path.
fn place(thread: &Url) -> Value {
    let mut place = json!({"channel": thread.host_str().map(str::to_uppercase)});
    if let Some(parent) = Some(thread.path().trim_matches('/')).filter(|path| !path.is_empty()) {
        place["thread_ts"] = parent.into();
    }
    place
}

fn mrkdwn(text: &str) -> Value {
    // Without `verbatim`, Slack makes mentions of @here and #channel.
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

fn footnote(text: &str) -> Value {
    json!({"type": "context", "elements": [mrkdwn(text)]})
}

/// Pieces that each fit a section, cut between lines where there are any.
fn sections(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let fits = &text[..text.floor_char_boundary(MAX_SECTION_BYTES)];
        let end = fits.rfind('\n').filter(|_| fits.len() < text.len()).map_or(fits.len(), |at| at + 1);
        let piece;
        (piece, text) = text.split_at(end);
        (end > 0).then_some(piece)
    })
    .filter(|piece| !piece.trim().is_empty())
}

fn message(thread: &Url, notice: &Notice, note: Option<String>) -> Value {
    let text = Flavor::Slack.render(&notice.text);
    let mut pieces = sections(&text);
    let mut blocks: Vec<_> =
        pieces.by_ref().take(MAX_SECTIONS).map(|it| json!({"type": "section", "text": mrkdwn(it)})).collect();
    let label = if pieces.next().is_some() { "The rest is in Errand" } else { "Open in Errand" };
    let button = |(index, (label, action)): (usize, &(String, _))| {
        let label = if label.trim().is_empty() { "(blank)".into() } else { excerpt(label, MAX_LABEL_CHARS) };
        let text = json!({"type": "plain_text", "text": label});
        json!({"type": "button", "action_id": index.to_string(), "text": text, "value": json!(action).to_string()})
    };
    let buttons: Vec<_> = notice.buttons.iter().take(MAX_BUTTONS).enumerate().map(button).collect();
    blocks.extend(note.map(|note| footnote(&Flavor::Slack.text(&note, false))));
    blocks.extend((!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons})));
    blocks.extend(notice.link.as_ref().map(|link| footnote(&format!("<{link}|{label}>"))));
    let mut message = place(thread);
    // What a notification shows. Slack parses it more freely than blocks, so it holds nothing of the model's.
    message["text"] = match notice.kind {
        NoticeKind::Working => "Errand is working.",
        NoticeKind::Asking => "Errand needs an answer.",
        NoticeKind::Result => "Errand has finished.",
        NoticeKind::Failure => "Errand could not finish.",
    }
    .into();
    (message["blocks"], message["unfurl_links"], message["unfurl_media"]) = (blocks.into(), false.into(), false.into());
    message
}

#[async_trait]
impl Platform for Slack {
    async fn post(&self, thread: &Url, _: &DeliveryId, notice: &Notice) -> Result<Option<String>> {
        Ok(self.call("chat.postMessage", message(thread, notice, None)).await?["ts"].as_str().map(Into::into))
    }

    async fn show_progress(
        &self,
        thread: &Url,
        (ts, notice): (&str, &Notice),
        doing: Option<(&str, &str)>,
    ) -> Result<()> {
        let message =
            message(thread, notice, doing.map(|(tool, summary)| format!("{tool} `{}`", summary.replace('`', "'"))));
        let Value::Object(mut edit) = message else { return Ok(()) };
        edit.retain(|name, _| name == "channel" || (doing.is_some() && matches!(&**name, "text" | "blocks")));
        edit.insert("ts".into(), ts.into());
        self.call(if doing.is_some() { "chat.update" } else { "chat.delete" }, edit.into()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_lines_and_none_is_lost() {
        let text = format!("{}\n{}\nend", "a".repeat(2000), "東".repeat(1500));
        let pieces: Vec<_> = sections(&text).collect();
        assert_eq!(pieces.iter().map(|piece| piece.len()).collect::<Vec<_>>(), [2001, 3000, 1504]);
        assert_eq!(pieces.concat(), text);
    }
}
