//! Messages and clicks from Slack, which come alike by HTTP and by socket.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use regex::{Captures, Regex};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::Slack;
use super::blocks::{footnote, place};
use crate::relay::Relay;
use crate::relay::files::Downloads;
use crate::relay::http::{acknowledge, is_recent, is_signed, read_event};
use crate::relay::inbound::{Author, Inbound};
use crate::relay::markdown::Flavor;
use crate::service;
use crate::service::request::FileInput;
use crate::session::text::excerpt;
use crate::session::{Source, Timestamp};

const SIGNATURE_WINDOW: Duration = Duration::from_secs(300);
const MAX_NOTE_CHARS: usize = 300;
const MEMBERS_ONLY: &str = "Errand serves only full members of this workspace.";

impl Slack {
    pub fn routes(self: &Arc<Self>, relay: &Arc<Relay>) -> Router {
        let Some(secret) = self.signing_secret.clone() else { return Router::new() };
        let (slack, relay) = (self.clone(), relay.clone());
        Router::new()
            .route("/relay/slack", axum::routing::post(async move |request| slack.serve(relay, &secret, request).await))
    }

    async fn serve(
        self: Arc<Self>,
        relay: Arc<Relay>,
        secret: &SecretString,
        request: Request<Body>,
    ) -> service::Result<Response> {
        let (headers, body) = read_event(request).await?;
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (time, signature) = (header("x-slack-request-timestamp"), header("x-slack-signature"));
        let sent = Timestamp(time.parse::<i64>().unwrap_or_default().saturating_mul(1000));
        let signed = [b"v0:", time.as_bytes(), b":", &body];
        if !is_recent(sent, SIGNATURE_WINDOW)
            || !signature.strip_prefix("v0=").is_some_and(|it| is_signed(secret, &signed, it))
        {
            return Ok((StatusCode::UNAUTHORIZED, "the signature is wrong or too old").into_response());
        }
        // A click is a form with the JSON in one field.
        let form = || url::form_urlencoded::parse(&body).find(|(name, _)| name == "payload")?.1.parse().ok();
        let payload: Value = serde_json::from_slice(&body).ok().or_else(form).unwrap_or_default();
        Ok(match payload["challenge"].as_str() {
            Some(challenge) => challenge.to_owned().into_response(),
            None => acknowledge(self.handle(relay, payload)).await.into_response(),
        })
    }

    /// An error means that the event was not taken.
    pub(super) async fn handle(self: Arc<Self>, relay: Arc<Relay>, payload: Value) -> Result<()> {
        match payload["type"].as_str() {
            Some("event_callback") => self.on_message(&relay, &payload["event"]).await,
            Some("block_actions") => self.on_click(&relay, &payload).await,
            _ => Ok(()),
        }
    }

    async fn on_message(&self, relay: &Relay, event: &Value) -> Result<()> {
        let is_typed = matches!(event["type"].as_str(), Some("message" | "app_mention"))
            && matches!(event["subtype"].as_str(), None | Some("file_share" | "thread_broadcast"))
            && event["bot_id"].is_null();
        let (true, Some(thread), Some(user), Some(ts)) =
            (is_typed, thread_of(&event["channel"], event), event["user"].as_str(), event["ts"].as_str())
        else {
            return Ok(());
        };
        // A mention comes as two events, with one `ts`.
        relay.once(&thread, &format!("{user} {ts}"), self.on_new_message(relay, &thread, user, ts, event)).await
    }

    async fn on_new_message(&self, relay: &Relay, thread: &Url, user: &str, ts: &str, event: &Value) -> Result<()> {
        let bot = self.identity().await?["user_id"].as_str().unwrap_or_default();
        let (text, is_mention) = plain_text(event["text"].as_str().unwrap_or_default(), bot);
        let is_addressed = is_mention || event["channel_type"] == "im";
        if user == bot
            || !(is_addressed || (event["thread_ts"].is_string() && relay.session_of(thread).await?.is_some()))
        {
            return Ok(());
        }
        let Some(author) = self.author(relay, user).await? else {
            return if is_addressed { self.whisper(thread, user, MEMBERS_ONLY).await } else { Ok(()) };
        };
        let outcome = match self.download(&event["files"]).await? {
            Ok(files) => {
                relay.receive(thread, &author, Inbound { id: ts.into(), typed: text.clone(), text, files }).await
            }
            Err(refusal) => Err(refusal),
        };
        relay.report(thread, outcome).await
    }

    async fn on_click(self: Arc<Self>, relay: &Relay, click: &Value) -> Result<()> {
        let action = click["actions"][0]["value"].as_str().and_then(|value| serde_json::from_str(value).ok());
        let message = &click["message"];
        let (Some((session, action)), Some(thread), Some(user)) =
            (action, thread_of(&click["channel"]["id"], message), click["user"]["id"].as_str())
        else {
            return Ok(());
        };
        let Some(author) = self.author(relay, user).await? else {
            return self.whisper(&thread, user, MEMBERS_ONLY).await;
        };
        let done = match relay.act(session, &author, action).await {
            Ok(done) => done,
            Err(error) => return self.whisper(&thread, user, &format!("Nothing was done: {error}.")).await,
        };
        let note = footnote(&Flavor::Slack.text(&excerpt(&done, MAX_NOTE_CHARS), false));
        let blocks = message["blocks"].as_array().into_iter().flatten();
        let blocks: Value =
            blocks.map(|block| if block["type"] == "actions" { note.clone() } else { block.clone() }).collect();
        // The click has taken effect, and is acknowledged whether or not its buttons can be taken away now.
        let ts = message["ts"].as_str().unwrap_or_default().to_owned();
        tokio::spawn(async move { self.edit(&thread, &ts, &"Answered.".into(), &blocks).await });
        Ok(())
    }

    /// `None` for someone who is not served.
    async fn author(&self, relay: &Relay, id: &str) -> Result<Option<Author>> {
        let (user, team) = (self.user(id).await?, &self.identity().await?["team_id"]);
        let is = |flags: &[&str]| flags.iter().any(|flag| user[flag] == true);
        // In an Enterprise organisation, `team_id` is only one of a member's workspaces.
        let mut teams = user["enterprise_user"]["teams"].as_array().into_iter().flatten().chain([&user["team_id"]]);
        let is_guest = is(&["is_restricted", "is_ultra_restricted", "is_stranger"]) || !teams.any(|own| own == team);
        let name = [&user["real_name"], &user["name"]].into_iter().find_map(Value::as_str).unwrap_or(id).into();
        let is_served = !is(&["is_bot", "deleted"]) && (!is_guest || relay.policy.allows_guests);
        Ok(is_served.then(|| Author { source: Source::Slack, user_id: format!("slack:{id}"), name }))
    }

    /// A message that only `user` sees.
    async fn whisper(&self, thread: &Url, user: &str, text: &str) -> Result<()> {
        let message =
            json!({"channel": place(thread)["channel"], "user": user, "text": Flavor::Slack.text(text, false)});
        self.call("chat.postEphemeral", message).await.map(drop)
    }

    /// The inner error is a refusal, and the outer one may pass.
    async fn download(&self, files: &Value) -> Result<service::Result<Vec<FileInput>>> {
        let mut downloads = Downloads::default();
        for file in files.as_array().into_iter().flatten() {
            let name = file["name"].as_str().unwrap_or("file");
            // The bot's token goes with the request, so it goes only to Slack.
            let is_slacks = |url: &Url| {
                url.origin() == self.base.origin() || url.origin().ascii_serialization() == "https://files.slack.com"
            };
            let refusal = match file["url_private_download"].as_str().and_then(|url| url.parse().ok()).filter(is_slacks)
            {
                Some(url) => downloads.add(&self.api.client, &self.bot_token, name, url.as_str()).await?,
                None => Some("is not stored in Slack; upload the file itself".into()),
            };
            if let Some(why) = refusal {
                return Ok(Err(service::Error::Conflict(format!("{name} {why}"))));
            }
        }
        Ok(Ok(downloads.files))
    }
}

fn thread_of(channel: &Value, message: &Value) -> Option<Url> {
    format!("slack://{}/{}", channel.as_str()?, message["thread_ts"].as_str().or(message["ts"].as_str())?).parse().ok()
}

/// A message as it was typed, without the mention of `bot`; and whether it had one.
fn plain_text(text: &str, bot: &str) -> (String, bool) {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<([@#!]?)([^|>]*)(?:\|([^>]*))?>").expect("it is valid"));
    let mut is_mention = false;
    let text =
        MARKUP.replace_all(text, |found: &Captures| match (&found[1], &found[2], found.get(3).map(|it| it.as_str())) {
            ("@", user, _) if user == bot => {
                is_mention = true;
                String::new()
            }
            ("", address, Some(label)) if address.starts_with("mailto:") => label.into(),
            ("", address, Some(label)) if !address.contains(label) => format!("{address} ({label})"),
            ("", address, _) => address.into(),
            (mark, id, label) => {
                format!("{}{}", if mark == "#" { "#" } else { "@" }, label.filter(|it| !it.is_empty()).unwrap_or(id))
            }
        });
    (text.trim().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"), is_mention)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_reads_as_it_was_typed() {
        let sent = "<@B1> is <https://a.example/?a=1&amp;b=2> &lt; <http://b.example|b.example>? Ask <@U2> in <#C1|ops>, &amp;lt;";
        let typed = "is https://a.example/?a=1&b=2 < http://b.example? Ask @U2 in #ops, &lt;";
        assert_eq!(plain_text(sent, "B1"), (typed.into(), true));
        assert!(!plain_text("&lt;@B1&gt;", "B1").1);
    }
}
