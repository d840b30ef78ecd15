//! Stored events. Each commits with whatever it tells of.

use std::ops::RangeInclusive;

use rusqlite::params;

use super::columns::json;
use super::writer::Effect;
use super::{Db, Frame, Place, Result, SessionKey, Tx};
use crate::session::{Envelope, Event, StoredEvent};

/// A longer event is stored with `true` for its deliverable, which is read back from the message that holds it.
const MAX_REPEATED_BYTES: usize = 16 * 1024;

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
            "SELECT seq, turn, kind, iif(kind IN ('deliverable.ready', 'deliverable.failed', 'run.completed')
                                         AND json_type(data, '$.deliverable') = 'true',
                 json_replace(data, '$.deliverable', json((
                     SELECT parts -> '$[0].data' FROM messages JOIN turns USING (session_id, turn)
                     WHERE session_id = events.session_id AND turn = events.turn AND seq = deliverable_at))),
                 data)
             FROM events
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
        let sql = "INSERT INTO events (session_id, turn, seq, kind, data)
                   VALUES (?1, ?2, ?3, ?4, iif(?6, json_replace(?5, '$.deliverable', json('true')), ?5))";
        let emptied = if data.len() > MAX_REPEATED_BYTES { event.without_value() } else { None };
        let short = emptied.map(|event| event.to_json(envelope, self.now));
        self.execute(sql, params![session, turn, seq, kind, short.as_ref().unwrap_or(&data), short.is_some()])?;
        self.effects.push(Effect::Publish(session, Frame { place: Place::Stored(seq), turn, kind, data }));
        Ok(())
    }
}
