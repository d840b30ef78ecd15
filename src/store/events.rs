//! Stored events. Each commits with whatever it tells of.

use std::ops::RangeInclusive;

use rusqlite::params;

use super::columns::json;
use super::writer::Effect;
use super::{Db, Frame, Place, Result, SessionKey, Tx};
use crate::session::{Envelope, Event, StoredEvent};

impl Db<'_> {
    /// The first `limit` events of those turns after event `after`.
    pub fn events(
        &self,
        session: SessionKey,
        turns: RangeInclusive<u32>,
        after: u32,
        limit: u32,
    ) -> Result<Vec<Frame>> {
        self.all(
            "SELECT seq, turn, kind, data FROM events
             WHERE session_id = ? AND turn BETWEEN ? AND ? AND seq > ? ORDER BY turn, seq LIMIT ?",
            params![session, turns.start(), turns.end(), after, limit],
            |row| {
                Ok(Frame { place: Place::Stored(row.get(0)?), turn: row.get(1)?, kind: row.get(2)?, data: row.get(3)? })
            },
        )
    }

    /// The events of a turn that its messages do not tell of, oldest first.
    pub fn milestones(&self, session: SessionKey, turn: u32) -> Result<Vec<StoredEvent>> {
        self.all(
            "SELECT data FROM events WHERE session_id = ? AND turn = ?
             AND kind IN ('run.started', 'run.retrying', 'input.answered', 'mcp.skipped', 'compaction.completed',
                          'input.steered', 'approval.decided')
             ORDER BY seq",
            params![session, turn],
            |row| json(row, 0),
        )
    }

    /// The id of the session's newest event, or 0.
    pub fn last_event(&self, session: SessionKey) -> Result<u32> {
        let sql = "SELECT seq FROM events WHERE session_id = ? ORDER BY turn DESC, seq DESC LIMIT 1";
        Ok(self.value(sql, [session])?.unwrap_or(0))
    }
}

impl Tx<'_> {
    pub fn insert_event(&mut self, session: SessionKey, turn: u32, envelope: &Envelope, event: &Event) -> Result<()> {
        let seq = self.last_event(session)? + 1;
        let (kind, data) = (event.kind(), event.to_json(envelope, self.now));
        let sql = "INSERT INTO events (session_id, turn, seq, kind, data) VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, params![session, turn, seq, kind, data])?;
        self.effects.push(Effect::Publish(session, Frame { place: Place::Stored(seq), turn, kind, data }));
        Ok(())
    }
}
