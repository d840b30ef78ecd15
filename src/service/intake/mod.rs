//! Taking in a new session or a follow-up. Nothing is stored unless all of it is valid.

mod check;
mod inputs;
mod message;
mod profile;
mod remote;
mod task;

use std::sync::Arc;

pub(super) use self::check::Checker;
pub use self::task::AcceptedBatch;
use super::request::{CreateSession, LimitsInput, MAX_NAME_CHARS, SendMessage};
use super::sessions::refuse_child;
use super::{Caller, Error, Result, Service, blocking};
use crate::provider::Unavailable;
use crate::session::text::excerpt;
use crate::session::{Origin, Part, Profile, Role, SessionId, Source};
use crate::store::{NewMessage, NewSession, Session, Terms};
use crate::turn::{Accepted, Change, Intent, NewTurn, TITLE_CHARS, list_attachments};

const TRY_AGAIN: &str = "That turn did not succeed. Try again, keeping whatever was already done.";

/// Who a message comes from. Only the signed-in page may say [`Origin::Person`].
#[derive(Clone)]
pub struct Sender {
    pub caller: Caller,
    pub origin: Origin,
    /// A guest's link.
    pub link: Option<String>,
}

impl Sender {
    pub fn new(caller: Caller, origin: Origin) -> Self {
        Self { caller, origin, link: None }
    }
}

impl Service {
    pub async fn create(self: &Arc<Self>, sender: Sender, request: CreateSession) -> Result<Accepted> {
        let (service, key) = (self.clone(), request.idempotency_key.clone());
        let (mut session, first) = match blocking(move || service.check_create(&sender, request)).await {
            Ok(checked) => checked,
            Err(error) => return self.replay(None, key).await?.ok_or(error),
        };
        session.warnings.extend(self.toolbox.offer(&session.profile, Origin::Person).await.1);
        Ok(self.turns.write(move |change| change.create_session(session, first)).await?)
    }

    /// Queues a follow-up, answers the open question, or steers the running turn.
    pub async fn send(self: &Arc<Self>, sender: Sender, id: SessionId, request: SendMessage) -> Result<Accepted> {
        let session = self.session(id.clone()).await?;
        refuse_child(&session)?;
        let key = non_blank(request.idempotency_key.clone());
        let intent = match request.input_id.clone() {
            Some(question) => Intent::Answer(question),
            None if request.steer == Some(true) => Intent::Steer,
            None if request.is_follow_up => Intent::FollowUp,
            None => Intent::Next,
        };
        let session_key = session.key;
        let turn = match self.check_send(sender, session, request).await {
            Ok(turn) => turn,
            Err(error) => return self.replay(Some(id), key).await?.ok_or(error),
        };
        let accept =
            move |change: &mut Change| change.send(&change.session(session_key)?, turn, key.as_deref(), &intent);
        Ok(self.turns.write(accept).await??)
    }

    /// Sends again what an ended turn never showed the model, or else asks it to try that turn again.
    pub async fn resend(self: &Arc<Self>, sender: Sender, user: String, id: SessionId, turn: u32) -> Result<Accepted> {
        let (model, session) =
            self.read_session(id, move |db, session| Ok((db.turn(session.key, turn)?.terms.model, session))).await?;
        refuse_child(&session)?;
        let (text, user_id, source, key) = (Some(TRY_AGAIN.into()), Some(user), Some(Source::Web), session.key);
        let new = self
            .check_send(sender, session, SendMessage { text, user_id, source, model, ..SendMessage::default() })
            .await?;
        Ok(self.turns.write(move |change| change.resend(&change.session(key)?, turn, new)).await??)
    }

    /// All that [`Self::create`] would refuse, for a form that has found mistakes of its own. Nothing is stored.
    pub async fn check(self: &Arc<Self>, sender: Sender, request: CreateSession) -> Result<()> {
        let service = self.clone();
        blocking(move || service.check_create(&sender, request).map(drop)).await
    }

    /// The answer to the create, or to the follow-up in `session`, that used this idempotency key. A repeat gets it
    /// whatever else it carries.
    pub async fn replay(&self, session: Option<SessionId>, key: Option<String>) -> Result<Option<Accepted>> {
        match (session, non_blank(key)) {
            (None, None) => Ok(None),
            (None, Some(key)) => self.read(move |db| Accepted::earlier_create(db, &key, None)).await,
            (Some(id), key) => {
                self.read_session(id, |db, session| {
                    key.map_or(Ok(None), |key| Accepted::earlier_send(db, &session, &key, None))
                })
                .await
            }
        }
    }

    fn check_create(&self, sender: &Sender, mut request: CreateSession) -> Result<(NewSession, NewTurn)> {
        let mut check = Checker::default();
        let messages = message::messages(&mut check, std::mem::take(&mut request.messages));
        let prompts = messages.iter().rev().filter(|message| message.role == Role::User);
        let mut titles = prompts.map(|prompt| excerpt(&Part::join_text(&prompt.parts), TITLE_CHARS));
        let title = titles.find(|title| !title.is_empty()).unwrap_or_default();
        let profile = self.check_profile(&mut check, &mut request, &sender.caller);
        let metadata = profile::metadata(&mut check, request.metadata.as_deref())?;
        let CreateSession { idempotency_key, user_id, source, model, effort, limits, files, .. } = request;
        let first =
            SendMessage { idempotency_key, user_id, source, model, effort, limits, files, ..SendMessage::default() };
        let idempotency_key = non_blank(first.idempotency_key.clone());
        let first = SendMessage { traceparent: request.traceparent, ..first };
        let turn = self.check_turn(check, sender, &profile, messages, first)?;
        let session = NewSession {
            idempotency_key,
            key_id: sender.caller.key_id,
            user_id: turn.terms.user_id.clone(),
            source: turn.terms.source,
            title,
            metadata,
            warnings: self.toolbox.idle_exclusions(&profile, sender.caller.grants.jarvis_token.is_some()),
            profile,
        };
        Ok((session, turn))
    }

    async fn check_send(
        self: &Arc<Self>,
        sender: Sender,
        session: Session,
        mut request: SendMessage,
    ) -> Result<NewTurn> {
        let (service, key) = (self.clone(), session.key);
        if sender.origin == Origin::Person {
            // The page has no limits of its own to give. One on waiting was for a turn that nobody attends.
            let first = self.read(move |db| db.turn(key, 1)).await?.terms.limits;
            request.limits = Some(LimitsInput {
                max_steps: first.max_steps.map(Into::into),
                max_tokens: first.max_tokens.map(u64::cast_signed),
                max_seconds: first.max_seconds,
                max_cost_usd: first.max_cost_usd,
                max_wait_seconds: None,
            });
        }
        request.user_id = request.user_id.or(session.user_id);
        request.source.get_or_insert(session.source);
        blocking(move || {
            let mut check = Checker::default();
            let messages = message::follow_up(&mut check, request.text.take(), request.messages.take());
            service.check_turn(check, &sender, &session.profile, messages, request)
        })
        .await
    }

    /// The fields that a create and a follow-up share.
    fn check_turn(
        &self,
        mut check: Checker,
        sender: &Sender,
        profile: &Profile,
        mut messages: Vec<NewMessage>,
        request: SendMessage,
    ) -> Result<NewTurn> {
        let SendMessage { idempotency_key, user_id, source, model, effort, limits, files, .. } = request;
        for (path, name) in [("idempotencyKey", &idempotency_key), ("userId", &user_id), ("model", &model)] {
            check.length(path, name.as_deref().unwrap_or_default(), MAX_NAME_CHARS);
        }
        let attachments = message::files(&mut check, files, profile)?;
        list_attachments(&mut messages, &attachments);
        let mut limits = message::limits(&mut check, limits.unwrap_or_default());
        match self.agent.providers.model(model.as_deref()) {
            Ok(model) if !model.has_price() => {
                let why = format!("{} has no known price; the operator can give it one in ERRAND_PRICES", model.name());
                check.require(limits.max_cost_usd.is_none(), "limits.maxCostUsd", &why);
                let has_budget = self.turns.budget.is_some();
                check.require(!has_budget, "model", format_args!("a daily budget is set, but {why}"));
            }
            // It is lowered to what the link has left.
            Ok(_) if sender.link.is_some() => _ = limits.max_cost_usd.get_or_insert(f64::MAX),
            Err(error @ (Unavailable::NoModel | Unavailable::Unusable(_))) if check.is_clean() => {
                return Err(Error::Unavailable(error.to_string()));
            }
            Err(error @ Unavailable::NotAllowed(_)) => check.refuse("model", error),
            _ => {}
        }
        let (source, link) = (source.unwrap_or_default(), sender.link.clone());
        let terms = Terms { user_id, source, model, effort, limits, link, ..Terms::default() };
        let terms = Terms { traceparent: crate::traces::accept(request.traceparent.as_deref()), ..terms };
        let mut turn = check.finish(NewTurn { messages, attachments, origin: sender.origin, terms })?;
        turn.terms.digest = non_blank(idempotency_key).map(|_| turn.digest(profile));
        Ok(turn)
    }
}

pub(super) fn non_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
