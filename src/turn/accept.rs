//! Accepting messages: a new session, a follow-up, or the answer to a question.

use super::{Change, Lease, state};
use crate::session::{Event, InputId, Origin, Part, RequestId, Role, RunId, SessionId, Warning};
use crate::store::{Attachment, Db, Input, NewMessage, NewSession, Result, Session, Terms, Turn};

pub const TITLE_CHARS: usize = 120;
const MAX_OPEN_TURNS: usize = 100;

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
    /// An earlier request with the same idempotency key did the work.
    pub replayed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("inputId: that question is no longer open")]
    StaleQuestion,
    #[error("the session already has {MAX_OPEN_TURNS} queued turns, which is the limit; wait for one to finish")]
    QueueFull,
}

impl NewTurn {
    pub fn of_text(text: &str, origin: Origin, terms: Terms) -> Self {
        let messages = vec![NewMessage { role: Role::User, parts: vec![Part::text(text)] }];
        Self { messages, attachments: Vec::new(), origin, terms }
    }

    /// What the user wrote, all messages joined.
    fn text(&self) -> String {
        let own = self.messages.iter().filter(|message| message.role == Role::User);
        Part::join_text(own.flat_map(|message| &message.parts))
    }
}

impl Accepted {
    fn new(session: &Session, request_id: RequestId, run_id: RunId) -> Self {
        Self { session_id: session.id.clone(), request_id, run_id, warnings: Vec::new(), replayed: false }
    }

    /// The answer that an earlier create with this idempotency key got.
    pub fn earlier_create(db: &Db, idempotency_key: &str) -> Result<Option<Self>> {
        let Some(session) = db.session_by_idempotency_key(idempotency_key)? else { return Ok(None) };
        let first = db.turn(session.key, 1)?;
        let accepted = Self::new(&session, first.request_id, first.first_run_id);
        Ok(Some(Self { warnings: session.warnings, replayed: true, ..accepted }))
    }

    pub fn earlier_send(db: &Db, session: &Session, idempotency_key: &str) -> Result<Option<Self>> {
        let earlier = db.request_by_idempotency_key(session.key, idempotency_key)?;
        Ok(earlier.map(|(request_id, run_id)| Self { replayed: true, ..Self::new(session, request_id, run_id) }))
    }
}

impl Change<'_, '_> {
    pub fn create_session(&mut self, new: NewSession, first: NewTurn) -> Result<Accepted> {
        if let Some(key) = &new.idempotency_key
            && let Some(earlier) = Accepted::earlier_create(self, key)?
        {
            return Ok(earlier);
        }
        let session = self.insert_session(new, None)?;
        self.tag(&session)?;
        let accepted = self.enqueue(&session, 1, true, first, None)?;
        Ok(Accepted { warnings: session.warnings, ..accepted })
    }

    pub fn spawn_child(&mut self, parent: &Lease, new: NewSession, objective: NewTurn) -> Result<SessionId> {
        let child = self.insert_session(new, Some(&parent.session))?;
        self.enqueue(&child, 1, true, objective, None)?;
        self.notify(parent, &Event::AgentSpawned { agent_id: child.id.clone(), title: child.title })?;
        Ok(child.id)
    }

    /// Answers the session's open question if it has one, and queues a turn if not.
    pub fn send(
        &mut self,
        session: &Session,
        message: NewTurn,
        idempotency_key: Option<&str>,
        answers: Option<&InputId>,
    ) -> Result<std::result::Result<Accepted, Refusal>> {
        let mut open = self.open_turns(session.key)?;
        let question = open.first().and_then(Turn::question);
        if answers.is_some_and(|id| question.is_none_or(|question| question.input_id != *id)) {
            return Ok(Err(Refusal::StaleQuestion));
        }
        if question.is_some() {
            let turn = open.swap_remove(0);
            let accepted = Accepted::new(session, RequestId::mint(), turn.run_id.clone());
            self.insert_receipt(&turn, &accepted.request_id, idempotency_key)?;
            self.attach(session.key, turn.number, &message.attachments)?;
            self.answer(session, turn, Some(message.text()), message.origin, message.terms.user_id)?;
            return Ok(Ok(accepted));
        }
        if open.len() > MAX_OPEN_TURNS {
            return Ok(Err(Refusal::QueueFull));
        }
        let number = self.turn_count(session.key)? + 1;
        let accepted = self.enqueue(session, number, open.is_empty(), message, idempotency_key)?;
        self.update_listing(session)?;
        Ok(Ok(accepted))
    }

    fn enqueue(
        &mut self,
        session: &Session,
        number: u32,
        is_next: bool,
        new: NewTurn,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted> {
        self.index_text(session, number, new.text())?;
        self.attach(session.key, number, &new.attachments)?;
        let mut turn = state::accept(session.key, number, new.origin, new.terms, self.now);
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
