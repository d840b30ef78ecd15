//! What the page says of a session, beyond its messages and turns.

use rusqlite::params;

use super::columns::json;
use super::{Db, Result, SessionKey};
use crate::session::{MessageId, Usage};

/// A turn, and the message that holds its deliverable.
#[derive(Clone, Copy, Default)]
pub struct Delivered {
    pub turn: u32,
    pub message: MessageId,
}

impl Db<'_> {
    /// Over all of a session's turns.
    pub fn total_usage(&self, session: SessionKey) -> Result<Usage> {
        let mut total = Usage::default();
        let sql = "SELECT progress -> 'usage' AS usage FROM turns WHERE session_id = ? AND usage IS NOT NULL";
        self.all(sql, [session], |row| json(row, 0).map(|usage| total += usage))?;
        Ok(total)
    }

    /// The newest ready deliverable from before `turn`.
    pub fn last_ready(&self, session: SessionKey, turn: u32) -> Result<Option<Delivered>> {
        self.one(
            "SELECT turn, deliverable_at FROM turns WHERE session_id = ? AND turn < ? AND result = 'ready'
             ORDER BY turn DESC LIMIT 1",
            params![session, turn],
            |row| Ok(Delivered { turn: row.get(0)?, message: row.get(1)? }),
        )
    }
}
