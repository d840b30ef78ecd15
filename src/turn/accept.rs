//! Accepting messages: a new session, a follow-up, the answer to a question, or steering.

use sha2::{Digest, Sha256};

use super::{Change, Lease, state};
use crate::session::{
    Event, InputId, Origin, Part, Profile, Question, RequestId, Role, RunId, SessionId, Warning, WarningCode,
};
use crate::store::{
    Attachment, Db, Error, Input, Lane, NewMessage, NewSession, Receipt, Result, Session, State, Terms, Turn,
};

pub const ATTACHED: &str = "Attached, in the workspace:";
pub const TITLE_CHARS: usize = 120;
pub(super) const MAX_OPEN_TURNS: usize = 100;

pub struct NewTurn {
    pub messages: Vec<NewMessage>,
    pub attachments: Vec<Attachment>,
    pub origin: Origin,
    pub terms: Terms,
}

#[derive(Debug)]
pub struct Accepted {
    pub session_id: SessionId,
    pub request_id: RequestId,
    pub run_id: RunId,
    pub warnings: Vec<Warning>,
    /// The question that the message closed.
    pub answered: Option<Question>,
    /// An earlier request with the same idempotency key did the work.
    pub replayed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("inputId: that question is no longer open")]
    StaleQuestion,
    #[error("the session already has {MAX_OPEN_TURNS} queued turns, which is the limit; wait for one to finish")]
    QueueFull,
    #[error("that call has been decided already, or its deadline has passed")]
    Decided,
    #[error("this guest link has used up its allowance; whoever made it can raise that")]
    AllowanceSpent,
}

/// What a message to an existing session is meant as.
pub enum Intent {
    /// The answer if a question is open, and else a follow-up.
    Next,
    Answer(InputId),
    /// A turn of its own, even while a question is open.
    FollowUp,
    /// Part of the turn that is working, or a follow-up if that is past its work.
    Steer,
}

impl NewTurn {
    pub fn of_text(text: &str, origin: Origin, terms: Terms) -> Self {
        let messages = vec![NewMessage { role: Role::User, parts: vec![Part::text(text)] }];
        Self { messages, attachments: Vec::new(), origin, terms }
    }

    /// Stands for the task, but not for how it is run or reported, which a true repeat may change. It reads every file,
    /// so whoever has an idempotency key puts it in `terms` before the transaction.
    pub fn digest(&self, profile: &Profile) -> String {
        let Profile { target_url, target_page_urls, output_schema, system_prompt, .. } = profile;
        let schema = output_schema.as_ref().and_then(|it| serde_json::from_str::<serde_json::Value>(it.get()).ok());
        let mut task = serde_json::json!([self.messages, target_url, target_page_urls, schema, system_prompt]);
        // Many languages write an object's keys in another order each time.
        task.sort_all_objects();
        let files = self.attachments.iter().map(|file| &file.bytes);
        hex::encode(&files.fold(Sha256::new_with_prefix(task.to_string()), Digest::chain_update).finalize()[..8])
    }

    /// What the user wrote, all messages joined.
    fn text(&self) -> String {
        let own = self.messages.iter().filter(|message| message.role == Role::User);
        Part::join_text(own.flat_map(|message| &message.parts))
    }
}

/// Tells the model, at the end of the request, what came with it.
pub fn list_attachments(messages: &mut [NewMessage], files: &[Attachment]) {
    if let Some(request) = messages.iter_mut().rfind(|message| message.role == Role::User).filter(|_| !files.is_empty())
    {
        let lines = files.iter().map(|file| format!("\n- {} ({} bytes)", file.path, file.bytes.len()));
        request.parts.push(Part::text(format!("{ATTACHED}{}", lines.collect::<String>())));
    }
}

impl Accepted {
    fn new(session: &Session, request_id: RequestId, run_id: RunId) -> Self {
        let session_id = session.id.clone();
        Self { session_id, request_id, run_id, warnings: Vec::new(), answered: None, replayed: false }
    }

    /// `digest` is that of the repeat, if it was valid enough to have one.
    fn replay(session: &Session, first: Receipt, mut warnings: Vec<Warning>, digest: Option<&str>) -> Self {
        if first.digest.zip(digest).is_some_and(|(first, repeat)| first != repeat) {
            let message = "This idempotencyKey was first used for another task. This is that task's answer, and nothing new was started.";
            warnings.push(Warning { code: WarningCode::IdempotencyMismatch, message: message.into() });
        }
        Self {
            warnings,
            answered: first.question,
            replayed: true,
            ..Self::new(session, first.request_id, first.run_id)
        }
    }

    /// Whether [`Change::resend`] has been used on that turn.
    pub fn was_resent(db: &Db, turn: &Turn) -> Result<bool> {
        Ok(db.receipt(turn.session, &resend_key(turn.number))?.is_some())
    }

    /// The answer that an earlier create with this idempotency key got.
    pub fn earlier_create(db: &Db, key: &str, digest: Option<&str>) -> Result<Option<Self>> {
        let Some(session) = db.session_by_idempotency_key(key)? else { return Ok(None) };
        let Turn { request_id, first_run_id: run_id, terms, .. } = db.turn(session.key, 1)?;
        let first = Receipt { request_id, run_id, digest: terms.digest, question: None };
        Ok(Some(Self::replay(&session, first, session.warnings.clone(), digest)))
    }

    pub fn earlier_send(db: &Db, session: &Session, key: &str, digest: Option<&str>) -> Result<Option<Self>> {
        Ok(db.receipt(session.key, key)?.map(|first| Self::replay(session, first, Vec::new(), digest)))
    }
}

/// The line of the key that made the session.
pub(super) fn lane_of(session: &Session) -> Lane {
    Lane(session.key_id.unwrap_or(0))
}

fn resend_key(turn: u32) -> String {
    format!("errand:resend:{turn}")
}

impl Change<'_, '_> {
    pub fn create_session(&mut self, new: NewSession, first: NewTurn) -> Result<Accepted> {
        if let Some(key) = &new.idempotency_key
            && let Some(earlier) = Accepted::earlier_create(self, key, first.terms.digest.as_deref())?
        {
            return Ok(earlier);
        }
        let session = self.insert_session(new, None)?;
        self.tag(&session)?;
        let accepted = self.enqueue(&session, 1, true, first, RequestId::mint(), None)?;
        Ok(Accepted { warnings: session.warnings, ..accepted })
    }

    pub fn spawn_child(&mut self, parent: &Lease, new: NewSession, objective: NewTurn) -> Result<SessionId> {
        let child = self.insert_session(new, Some(&parent.session))?;
        self.enqueue(&child, 1, true, objective, RequestId::mint(), None)?;
        self.notify(parent, &Event::AgentSpawned { agent_id: child.id.clone(), title: child.title })?;
        Ok(child.id)
    }

    pub fn send(
        &mut self,
        session: &Session,
        mut message: NewTurn,
        idempotency_key: Option<&str>,
        intent: &Intent,
    ) -> Result<std::result::Result<Accepted, Refusal>> {
        if let Some(key) = idempotency_key
            && let Some(earlier) = Accepted::earlier_send(self, session, key, message.terms.digest.as_deref())?
        {
            return Ok(Ok(earlier));
        }
        let mut open = self.open_turns(session.key)?;
        let is_answer = match (intent, open.first().and_then(Turn::question)) {
            (Intent::Next, question) => question.is_some(),
            (Intent::Answer(id), Some(question)) if question.input_id == *id => true,
            (Intent::Answer(_), _) => return Ok(Err(Refusal::StaleQuestion)),
            (Intent::FollowUp | Intent::Steer, _) => false,
        };
        if is_answer {
            let turn = open.swap_remove(0);
            // A link's own turn was paid for when it was accepted.
            if message.terms.link != turn.terms.link && !self.fit_to_link(session.key, u32::MAX, &mut message.terms)? {
                return Ok(Err(Refusal::AllowanceSpent));
            }
            let accepted = self.join(session, &turn, &message, turn.question().cloned(), idempotency_key)?;
            let answer = Some((message.text(), matches!(intent, Intent::Answer(_))));
            self.answer(session, turn, answer, message.origin, message.terms.user_id)?;
            return Ok(Ok(accepted));
        }
        if let (Intent::Steer, Some(turn)) = (intent, open.first())
            && self.admit_steering(session, turn, &message)?
        {
            let accepted = self.join(session, turn, &message, None, idempotency_key)?;
            let NewTurn { messages, origin, terms, .. } = message;
            let steer = Input::Steer { request_id: accepted.request_id.clone(), messages, origin, terms: terms.into() };
            self.put_in_inbox(session.key, Some(turn.number), &steer)?;
            return Ok(Ok(accepted));
        }
        if open.len() > MAX_OPEN_TURNS {
            return Ok(Err(Refusal::QueueFull));
        }
        let number = self.turn_count(session.key)? + 1;
        if !self.fit_to_link(session.key, number, &mut message.terms)? {
            return Ok(Err(Refusal::AllowanceSpent));
        }
        let accepted = self.enqueue(session, number, open.is_empty(), message, RequestId::mint(), idempotency_key)?;
        self.update_listing(session)?;
        Ok(Ok(accepted))
    }

    /// Follows an ended turn up, once: with its messages that no model saw and their files, or else with `new`'s own.
    pub fn resend(
        &mut self,
        session: &Session,
        number: u32,
        mut new: NewTurn,
    ) -> Result<std::result::Result<Accepted, Refusal>> {
        let ended = Some(self.turn(session.key, number)?).filter(|turn| turn.state == State::Done);
        let ended = ended.ok_or(Error::NotFound("ended turn"))?;
        let unsent = self.unsent_messages(&ended)?;
        // A guest must not undo the stop of someone else's message.
        if !unsent.is_empty() && new.terms.link.is_some() && new.terms.link != ended.terms.link {
            return Err(Error::NotFound("stopped message of yours"));
        }
        let unsent = Vec::from_iter(unsent.into_iter().flat_map(|sent| sent.messages));
        if !unsent.is_empty() {
            new.messages = unsent;
        }
        let sent = self.send(session, new, Some(&resend_key(number)), &Intent::FollowUp)?;
        if sent.as_ref().is_ok_and(|accepted| !accepted.replayed) {
            let newest = self.turn_count(session.key)?;
            self.move_attachments(session.key, number, newest)?;
        }
        Ok(sent)
    }

    /// Accepts a request that starts no turn of its own.
    fn join(
        &mut self,
        session: &Session,
        turn: &Turn,
        message: &NewTurn,
        question: Option<Question>,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted> {
        let digest = message.terms.digest.clone();
        let receipt = Receipt { request_id: RequestId::mint(), run_id: turn.run_id.clone(), digest, question };
        self.insert_receipt(turn, &receipt, idempotency_key)?;
        self.attach(session.key, turn.number, &message.attachments)?;
        Ok(Accepted { answered: receipt.question, ..Accepted::new(session, receipt.request_id, receipt.run_id) })
    }

    pub(super) fn enqueue(
        &mut self,
        session: &Session,
        number: u32,
        is_next: bool,
        new: NewTurn,
        request_id: RequestId,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted> {
        self.index_text(session, number, new.text())?;
        self.attach(session.key, number, &new.attachments)?;
        let parent = session.parent.map(|parent| self.current_turn(parent)).transpose()?.flatten();
        let lane = parent.map_or(lane_of(session), |parent| parent.lane);
        let mut turn = Turn { request_id, ..state::accept(session.key, number, new.origin, lane, new.terms, self.now) };
        if is_next {
            state::promote(&mut turn, self.now);
            self.queue_changed = true;
        }
        self.insert_turn(&turn, idempotency_key)?;
        match Input::Messages(new.messages) {
            // A new session's transcript can be read at once, however long its turn waits for a slot.
            input if number == 1 => self.transcribe(session, &turn, input)?,
            input => self.put_in_inbox(session.key, Some(number), &input)?,
        }
        Ok(Accepted::new(session, turn.request_id, turn.run_id))
    }
}
