//! A turn's row.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::columns::{Json, json, optional_json};
use super::{Begun, Db, Error, Lane, Progress, Result, Session, SessionKey, Tx, Wait};
use crate::session::{
    DeliverableStatus, Effort, Envelope, Lifecycle, Limits, MessageId, Origin, Outcome, Question, RequestId, Reuse,
    RunId, Source, Timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Behind another turn of its session.
    Queued,
    /// Starts once a slot is free.
    Ready,
    Running,
    /// Holds no slot until its wait ends.
    Parked,
    Done,
}

/// What the message asked for, besides its text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terms {
    pub user_id: Option<String>,
    pub source: Source,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub limits: Limits,
    /// Set for a turn that runs a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<Reuse>,
    /// For a child: the turn of its root session whose limits it counts toward.
    pub root_turn: Option<u32>,
    /// A digest of the task, to tell a true repeat from another task under the same idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The span that the turn's own goes beneath: a caller's, or a parent agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// For a guest's turn: the link whose allowance it counts toward.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub session: SessionKey,
    pub number: u32,
    pub request_id: RequestId,
    pub state: State,
    pub origin: Origin,
    pub lane: Lane,
    /// When a parked turn wakes by itself. For a ready one, its place in its lane.
    pub due_at: Option<Timestamp>,
    pub run_id: RunId,
    pub first_run_id: RunId,
    /// How many runs it has had.
    pub attempt: u32,
    /// Whether the next claim goes on with the same run.
    pub resume: bool,
    /// Unclean restarts since the run last finished a step or tool call.
    pub restarts: u32,
    /// Rises with every claim and every write of the run.
    pub version: u32,
    pub terms: Terms,
    pub progress: Progress,
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
    /// The status of its deliverable, and the message that holds it, once it has one.
    pub result: Option<DeliverableStatus>,
    pub deliverable_at: Option<MessageId>,
    pub accepted_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Turn {
    pub fn envelope(&self, session: &Session) -> Envelope {
        Envelope { session_id: session.id.clone(), request_id: self.request_id.clone(), run_id: self.run_id.clone() }
    }

    pub fn lifecycle(&self, session: &Session) -> Lifecycle {
        Lifecycle {
            source: self.terms.source,
            origin: self.origin,
            turn: self.number,
            user_id: self.terms.user_id.clone(),
            metadata: session.metadata.clone(),
            attempt: self.attempt.max(1),
            first_run_id: self.first_run_id.clone(),
        }
    }

    /// What a parked turn's calls wait for.
    pub fn waits(&self) -> impl Iterator<Item = &Wait> {
        // A turn that backs off or is held is parked too, but the waits of its last step are over.
        let is_waiting = self.state == State::Parked && self.resume && self.progress.hold.is_none();
        self.progress.calls.values().filter_map(move |call| match call {
            Begun::Waiting(wait) if is_waiting => Some(wait),
            _ => None,
        })
    }

    pub fn waits_for_approval(&self) -> bool {
        self.waits().any(|wait| matches!(wait, Wait::Approval(_)))
    }

    pub fn question(&self) -> Option<&Question> {
        self.waits().find_map(|wait| if let Wait::Answer(question) = wait { Some(question) } else { None })
    }
}

/// What a follow-up was told when it was accepted.
pub struct Receipt {
    pub request_id: RequestId,
    pub run_id: RunId,
    pub digest: Option<String>,
    /// The question that it closed.
    pub question: Option<Question>,
}

macro_rules! select_turns {
    ($rest:literal) => {
        concat!(
            "SELECT session_id, turn, request_id, state, origin, run_id, first_run_id, attempt, resume, restarts, version,
                    terms, progress, due_at, outcome, error, result, deliverable_at, accepted_at, finished_at, lane
             FROM turns WHERE ",
            $rest
        )
    };
}

fn turn(row: &Row) -> rusqlite::Result<Turn> {
    Ok(Turn {
        session: row.get(0)?,
        number: row.get(1)?,
        request_id: row.get(2)?,
        state: row.get(3)?,
        origin: row.get(4)?,
        run_id: row.get(5)?,
        first_run_id: row.get(6)?,
        attempt: row.get(7)?,
        resume: row.get(8)?,
        restarts: row.get(9)?,
        version: row.get(10)?,
        terms: json(row, 11)?,
        progress: json(row, 12)?,
        due_at: row.get(13)?,
        outcome: row.get(14)?,
        error: row.get(15)?,
        result: row.get(16)?,
        deliverable_at: row.get(17)?,
        accepted_at: row.get(18)?,
        finished_at: row.get(19)?,
        lane: row.get(20)?,
    })
}

impl Db<'_> {
    pub fn newest_request(&self, session: SessionKey) -> Result<Option<RequestId>> {
        self.value("SELECT request_id FROM turns WHERE session_id = ? ORDER BY turn DESC LIMIT 1", [session])
    }

    pub fn turn(&self, session: SessionKey, number: u32) -> Result<Turn> {
        self.one(select_turns!("session_id = ? AND turn = ?"), params![session, number], turn)?
            .ok_or(Error::NotFound("session"))
    }

    /// The newest turn that has started or was cancelled. Every later one is waiting to start.
    pub fn current_turn(&self, session: SessionKey) -> Result<Option<Turn>> {
        self.one(
            select_turns!("session_id = ? AND (attempt > 0 OR state = 'done') ORDER BY turn DESC LIMIT 1"),
            [session],
            turn,
        )
    }

    fn last_settled(&self, session: SessionKey) -> Result<u32> {
        let sql = "SELECT turn FROM turns WHERE session_id = ? AND state = 'done' ORDER BY turn DESC LIMIT 1";
        Ok(self.value(sql, [session])?.unwrap_or(0))
    }

    /// Oldest first.
    pub fn open_turns(&self, session: SessionKey) -> Result<Vec<Turn>> {
        self.all(
            select_turns!("session_id = ? AND turn > ? ORDER BY turn"),
            (session, self.last_settled(session)?),
            turn,
        )
    }

    /// The oldest open turn.
    pub fn next_turn(&self, session: SessionKey) -> Result<Option<Turn>> {
        self.one(select_turns!("session_id = ? AND turn = ?"), (session, self.last_settled(session)? + 1), turn)
    }

    /// The turns of all the sub-agents that one turn of a root session pays for.
    pub fn child_turns(&self, root: SessionKey, number: u32) -> Result<Vec<Turn>> {
        let sql =
            select_turns!("session_id IN (SELECT id FROM sessions WHERE root_id = ?) AND terms ->> 'rootTurn' = ?");
        self.all(sql, params![root, number], turn)
    }

    /// Whether any turn of the session has read its target.
    pub fn has_read_target(&self, session: SessionKey) -> Result<bool> {
        let sql = "SELECT 1 FROM turns
                   WHERE session_id = ? AND (progress ->> 'target' = 'loaded' OR progress ->> 'hasNamedTarget') LIMIT 1";
        Ok(self.value::<u32>(sql, [session])?.is_some())
    }

    pub fn turn_count(&self, session: SessionKey) -> Result<u32> {
        Ok(self
            .value("SELECT turn FROM turns WHERE session_id = ? ORDER BY turn DESC LIMIT 1", [session])?
            .unwrap_or(0))
    }

    /// The turn that serves a request, and the last event from before the request.
    pub fn find_request(&self, session: SessionKey, id: &RequestId) -> Result<Option<(Turn, u32)>> {
        let sql = select_turns!("session_id = ? AND request_id = ? ORDER BY turn DESC LIMIT 1");
        if let Some(own) = self.one(sql, params![session, id], turn)? {
            return Ok(Some((own, 0)));
        }
        let sql = "SELECT turn, after_event FROM receipts WHERE session_id = ? AND request_id = ?";
        let joined = self.one(sql, params![session, id], |row| Ok((row.get(0)?, row.get(1)?)))?;
        joined.map(|(number, after)| Ok((self.turn(session, number)?, after))).transpose()
    }

    pub fn receipt(&self, session: SessionKey, idempotency_key: &str) -> Result<Option<Receipt>> {
        let sql = "SELECT request_id, first_run_id, terms ->> 'digest', NULL FROM turns
                   WHERE session_id = ?1 AND idempotency_key = ?2
                   UNION ALL SELECT request_id, run_id, digest, question FROM receipts
                   WHERE session_id = ?1 AND idempotency_key = ?2";
        self.one(sql, params![session, idempotency_key], |row| {
            let (request_id, run_id, digest) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(Receipt { request_id, run_id, digest, question: optional_json(row, 3)? })
        })
    }

    pub fn is_running(&self, session: SessionKey, turn: u32, run: &RunId) -> Result<bool> {
        let sql = "SELECT state FROM turns WHERE session_id = ? AND turn = ? AND run_id = ?";
        Ok(self.value(sql, params![session, turn, run])? == Some(State::Running))
    }
}

impl Tx<'_> {
    pub fn insert_turn(&mut self, turn: &Turn, idempotency_key: Option<&str>) -> Result<()> {
        let Turn { session, number, request_id, state, origin, due_at, run_id, terms, accepted_at, lane, .. } = turn;
        let sql = "INSERT INTO turns (session_id, turn, request_id, idempotency_key, state, origin, due_at, run_id,
                                      first_run_id, terms, progress, accepted_at, lane)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9, '{}', ?10, ?11)";
        let values = params![
            session,
            number,
            request_id,
            idempotency_key,
            state,
            origin,
            due_at,
            run_id,
            Json(terms),
            accepted_at,
            lane
        ];
        self.execute(sql, values).map(drop)
    }

    pub fn save_turn(&mut self, turn: &Turn) -> Result<()> {
        let Turn { session, number, state, origin, due_at, run_id, attempt, resume, version, .. } = turn;
        let Turn { progress, outcome, error, result, deliverable_at, finished_at, lane, .. } = turn;
        let sql = "UPDATE turns SET (state, origin, due_at, run_id, attempt, resume, version, progress, outcome, error, result,
                                     deliverable_at, finished_at, lane) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                   WHERE session_id = ? AND turn = ?";
        #[rustfmt::skip]
        let values = params![
            state, origin, due_at, run_id, attempt, resume, version, Json(progress), outcome, error, result,
            deliverable_at, finished_at, lane, session, number
        ];
        self.execute(sql, values).map(drop)
    }

    /// Fails unless the turn is running at that version. `moved` clears its count of unclean restarts.
    pub fn save_progress(
        &mut self,
        session: SessionKey,
        turn: u32,
        version: u32,
        progress: &Progress,
        moved: bool,
    ) -> Result<()> {
        let changed = self.execute(
            "UPDATE turns SET progress = ?, version = version + 1, restarts = iif(?, 0, restarts)
             WHERE session_id = ? AND turn = ? AND version = ? AND state = 'running'",
            params![Json(progress), moved, session, turn, version],
        )?;
        if changed == 1 { Ok(()) } else { Err(Error::RunClosed) }
    }

    /// Notes a request that joins `turn` from the next event on.
    pub fn insert_receipt(&mut self, turn: &Turn, receipt: &Receipt, idempotency_key: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO receipts (session_id, request_id, idempotency_key, turn, run_id, after_event, digest, question)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let (Receipt { request_id, run_id, digest, question }, after) = (receipt, self.last_event(turn.session)?);
        let question = question.as_ref().map(Json);
        self.execute(sql, (turn.session, request_id, idempotency_key, turn.number, run_id, after, digest, question))
            .map(drop)
    }
}
