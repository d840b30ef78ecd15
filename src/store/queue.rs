//! The open turns of all sessions, in the order in which they fall due.

use rusqlite::params;

use super::{Db, Result, SessionKey, State, Tx};
use crate::session::{Origin, Timestamp};

/// The first in one line of the queue.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub session: SessionKey,
    pub turn: u32,
    pub due_at: Timestamp,
}

impl Db<'_> {
    pub fn head(&self, state: State, origin: Origin) -> Result<Option<Head>> {
        self.one(
            "SELECT session_id, turn, due_at FROM turns
             WHERE state = ? AND origin = ? AND due_at IS NOT NULL ORDER BY due_at LIMIT 1",
            params![state, origin],
            |row| Ok(Head { session: row.get(0)?, turn: row.get(1)?, due_at: row.get(2)? }),
        )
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
        let sql = "UPDATE turns SET due_at = ? WHERE session_id = ? AND turn = ?";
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
}
