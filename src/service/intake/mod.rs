//! Taking in a new session or a follow-up. Nothing is stored unless all of it is valid.

mod body;
mod field;
mod message;
mod profile;
mod remote;
pub mod shapes;

use std::sync::Arc;

pub use body::{Body, MAX_REQUEST_BYTES};

use super::sessions::refuse_child;
use super::{Caller, Error, Result, Service, blocking};
use crate::provider::Unavailable;
use crate::session::text::excerpt;
use crate::session::{InputId, Origin, Profile, Role, SessionId, Source};
use crate::store::{Accepted, NewSession, NewTurn, TITLE_CHARS, Terms};

const MAX_NAME_CHARS: usize = 512;
/// Reading this much takes about as long as handing it to another thread.
const QUICK_BODY_BYTES: usize = 16 << 10;

/// Who a message comes from. Only the signed-in page may say [`Origin::Person`].
#[derive(Clone)]
pub struct Sender {
    pub caller: Caller,
    pub origin: Origin,
}

impl Service {
    pub async fn create(self: &Arc<Self>, sender: Sender, bytes: bytes::Bytes) -> Result<Accepted> {
        let (service, is_large) = (self.clone(), bytes.len() > QUICK_BODY_BYTES);
        let body = blocking_if(is_large, move || Body::parse(&bytes)).await?;
        let (key, parsed) = blocking_if(is_large || profile::has_new_schema(&body), move || {
            let key = idempotency_key(&body)?;
            Ok((key.clone(), service.read_create(&sender, &body, key)))
        })
        .await?;
        let (mut session, first) = match (parsed, key) {
            (Ok(parsed), _) => parsed,
            // A replay is answered whatever else it carries.
            (Err(error), Some(key)) => return self.store.read(move |db| db.replay_create(&key)).await?.ok_or(error),
            (Err(error), None) => return Err(error),
        };
        session.warnings.extend(self.agent.toolbox.offer(&session.profile, Origin::Person).await.1);
        Ok(self.store.write(move |tx| tx.create_session(session, first)).await?)
    }

    /// Queues a follow-up, or answers the open question.
    pub async fn send(self: &Arc<Self>, sender: Sender, id: SessionId, bytes: bytes::Bytes) -> Result<Accepted> {
        let session = Arc::new(self.session(id).await?);
        refuse_child(&session)?;
        let (service, known) = (self.clone(), session.clone());
        let (key, parsed) = blocking_if(bytes.len() > QUICK_BODY_BYTES, move || {
            let body = Body::parse(&bytes)?;
            let read = || {
                body.refuse_respellings(shapes::SendMessage::KEYS)?;
                let defaults = Terms { user_id: known.user_id.clone(), source: known.source, ..Terms::default() };
                let answers = body.get("inputId").map(|id| id.string().map(|id| InputId(id.into()))).transpose()?;
                let drafts = message::follow_up(&body)?;
                Ok((service.read_turn(&sender, &body, drafts, &known.profile, defaults)?, answers))
            };
            Ok((idempotency_key(&body)?, read()))
        })
        .await?;
        let accept = self.store.write(move |tx| {
            let session = tx.session(session.key)?;
            if let Some(earlier) = key.as_deref().map(|key| tx.replay_send(&session, key)).transpose()?.flatten() {
                return Ok(Ok(earlier));
            }
            Ok(match parsed {
                Ok((turn, answers)) => tx.send(&session, turn, key.as_deref(), answers.as_ref())?.map_err(Error::from),
                Err(error) => Err(error),
            })
        });
        accept.await?
    }

    fn read_create(
        &self,
        sender: &Sender,
        body: &Body,
        idempotency_key: Option<String>,
    ) -> Result<(NewSession, NewTurn)> {
        body.refuse_respellings(shapes::CreateSession::KEYS)?;
        let drafts = message::messages(body.require("messages")?)?;
        let seed = drafts.iter().rev().filter(|draft| draft.role == Role::User);
        let title = seed
            .map(|draft| excerpt(&crate::session::Part::join_text(&draft.parts), TITLE_CHARS))
            .find(|t| !t.is_empty());
        let source = body.get("source").map(source).transpose()?.unwrap_or_default();
        let profile = self.read_profile(body, &sender.caller, source)?;
        let metadata = body.metadata()?;
        let turn = self.read_turn(sender, body, drafts, &profile, Terms { source, ..Terms::default() })?;
        let session = NewSession {
            idempotency_key,
            key_id: sender.caller.key_id,
            user_id: turn.terms.user_id.clone(),
            source,
            title: title.unwrap_or_default(),
            metadata,
            warnings: self.agent.toolbox.idle_exclusions(&profile, sender.caller.grants.jarvis_token.is_some()),
            profile,
        };
        Ok((session, turn))
    }

    /// The fields that a create and a follow-up share.
    fn read_turn(
        &self,
        sender: &Sender,
        body: &Body,
        mut messages: Vec<crate::store::Draft>,
        profile: &Profile,
        defaults: Terms,
    ) -> Result<NewTurn> {
        let attachments =
            body.get("files").map(|files| message::files(files, profile)).transpose()?.unwrap_or_default();
        message::list_attachments(&mut messages, &attachments);
        let terms = Terms {
            user_id: body
                .get("userId")
                .map(|id| id.short_string(MAX_NAME_CHARS))
                .transpose()?
                .map(Into::into)
                .or(defaults.user_id),
            source: body.get("source").map(source).transpose()?.unwrap_or(defaults.source),
            model: body.get("model").map(|name| name.short_string(MAX_NAME_CHARS)).transpose()?.map(Into::into),
            limits: body.get("limits").map(message::limits).transpose()?.unwrap_or_default(),
            root_turn: None,
        };
        let model = self.agent.providers.model(terms.model.as_deref()).map_err(|error| match error {
            Unavailable::NoModel => Error::Unavailable(error.to_string()),
            Unavailable::NotAllowed(_) => Error::invalid("model", error),
        })?;
        let unpriced = format!("{} has no known price; the operator can give it one in ERRAND_PRICES", model.name());
        match (terms.limits.max_cost_usd, self.agent.settings.daily_budget_usd) {
            (Some(_), _) if !model.has_price() => Err(Error::invalid("limits.maxCostUsd", unpriced)),
            (_, Some(_)) if !model.has_price() => {
                Err(Error::invalid("model", format!("a daily budget is set, but {unpriced}")))
            }
            _ => Ok(NewTurn { messages, attachments, origin: sender.origin, terms }),
        }
    }
}

async fn blocking_if<T: Send + 'static>(is_slow: bool, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    if is_slow { blocking(work).await } else { work() }
}

fn idempotency_key(body: &Body) -> Result<Option<String>> {
    let key = body.get("idempotencyKey").map(|key| key.short_string(MAX_NAME_CHARS)).transpose()?;
    Ok(key.filter(|key| !key.trim().is_empty()).map(Into::into))
}

fn source(field: field::Field) -> Result<Source> {
    field.choice(r#""web", "api", "slack" or "cli""#)
}
