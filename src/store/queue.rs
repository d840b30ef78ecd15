//! The open turns of all sessions, in the order in which they start or wake.

use rusqlite::{Row, params};

use super::{Db, Result, SessionKey, Tx};
use crate::session::Timestamp;

/// One line of ready turns. Each API key has its own, numbered by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(pub i64);

impl Lane {
    pub const PEOPLE: Self = Self(-2);
    /// Turns that have begun, and their children.
    pub const BEGUN: Self = Self(-1);
}

/// The first in one line of the queue.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub session: SessionKey,
    pub turn: u32,
    pub due_at: Timestamp,
    pub lane: Lane,
}

fn head(row: &Row) -> rusqlite::Result<Head> {
    let (session, turn, due_at, lane) = row.try_into()?;
    Ok(Head { session, turn, due_at, lane })
}

impl Db<'_> {
    pub fn first_parked(&self) -> Result<Option<Head>> {
        let sql = "SELECT session_id, turn, due_at, lane FROM turns
                   WHERE state = 'parked' AND due_at IS NOT NULL ORDER BY due_at LIMIT 1";
        self.one(sql, [], head)
    }

    /// Of the first lane after `after` that has any.
    pub fn first_ready(&self, after: Lane) -> Result<Option<Head>> {
        let sql = "SELECT session_id, turn, due_at, lane FROM turns INDEXED BY turns_by_lane
                   WHERE state = 'ready' AND lane > ? ORDER BY lane, due_at LIMIT 1";
        self.one(sql, [after], head)
    }

    /// How many turns stand in each open state.
    pub fn queue_depths(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT state, count(*) FROM turns WHERE due_at IS NOT NULL GROUP BY state";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

/// These work on rows without reading them, so that a damaged one holds up no other.
impl Tx<'_> {
    pub fn postpone(&mut self, head: Head, due_at: Timestamp) -> Result<()> {
        let sql = "UPDATE turns SET state = 'parked', due_at = ? WHERE session_id = ? AND turn = ?";
        self.execute(sql, params![due_at, head.session, head.turn]).map(drop)
    }

    /// Puts every running turn back on the queue, to resume.
    pub fn requeue_running(&mut self, after_crash: bool, due_at: Timestamp) -> Result<usize> {
        self.execute(
            "UPDATE turns SET state = 'ready', resume = 1, restarts = restarts + ?, due_at = ?
             WHERE state = 'running' AND due_at IS NOT NULL",
            (after_crash, due_at),
        )
    }

    /// Makes ready up to `most` of the turns that wait for a model or, with none named, for anything that the deployment
    /// lacks. Those with the fewest attempts go first, so that a request which always fails does not make every trial.
    /// When all go, their wait is over, and a later outage gets the whole of its own.
    pub fn release_held(&mut self, model: Option<&str>, most: u32, due_at: Timestamp) -> Result<()> {
        self.execute(
            "UPDATE turns SET state = 'ready', due_at = ?3, progress = iif(?4, json_remove(progress, '$.unservedSince'), progress)
             WHERE (session_id, turn) IN (
                 SELECT session_id, turn FROM turns
                 WHERE state = 'parked' AND due_at IS NOT NULL AND resume AND json_valid(progress)
                       AND progress ->> '$.hold' IS NOT NULL AND (?1 IS NULL OR progress ->> '$.hold.model' = ?1)
                 ORDER BY attempt, lane, due_at LIMIT ?2)",
            params![model, most, due_at, most == u32::MAX],
        )
        .map(drop)
    }

    /// Moves the due times of turns and webhooks by that many milliseconds.
    pub fn shift_due_times(&mut self, step: i64) -> Result<()> {
        self.execute("UPDATE turns SET due_at = due_at + ? WHERE due_at IS NOT NULL", [step])?;
        let sql = "UPDATE deliveries SET due_at = due_at + ? WHERE due_at IS NOT NULL RETURNING receiver";
        let receivers = self.all(sql, [step], |row| row.get(0))?;
        self.effects.extend(receivers.into_iter().map(super::writer::Effect::Deliver));
        Ok(())
    }
}
