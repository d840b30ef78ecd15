//! Deleting a session, with everything that belongs to it.

use super::search::TURN_BITS;
use super::writer::Effect;
use super::{Db, Result, Session, SessionKey, Tx};
use crate::session::{SessionId, Timestamp};

impl Db<'_> {
    /// Deleted sessions whose files have yet to be removed.
    pub fn erasures(&self) -> Result<Vec<SessionId>> {
        self.all("SELECT public_id FROM erasures", [], |row| row.get(0))
    }
}

impl Tx<'_> {
    /// Erases the rows of a root session's tree, which has no open turn. The caller removes the files of those returned.
    pub fn erase_session(&mut self, session: &Session) -> Result<Vec<(SessionKey, SessionId)>> {
        let children = self.descendants(session.key)?.into_iter().map(|child| (child.key, child.id));
        let tree: Vec<_> = children.chain([(session.key, session.id.clone())]).collect();
        // Asking the schema means that a table added later cannot be forgotten here.
        let tables: Vec<String> = self.all(
            "SELECT t.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
             WHERE t.type = 'table' AND c.name = 'session_id'",
            [],
            |row| row.get(0),
        )?;
        for (key, id) in &tree {
            for table in &tables {
                self.execute(&format!("DELETE FROM {table} WHERE session_id = ?"), [key])?;
            }
            let rows = (key.0 << TURN_BITS, (key.0 + 1) << TURN_BITS);
            self.execute("DELETE FROM search WHERE rowid >= ? AND rowid < ?", rows)?;
            self.execute("DELETE FROM unindexed WHERE id >= ? AND id < ?", rows)?;
            self.execute("DELETE FROM sessions WHERE id = ?", [key])?;
            self.execute("INSERT OR IGNORE INTO erasures (public_id) VALUES (?)", [id])?;
            self.effects.push(Effect::Forget(*key));
        }
        Ok(tree)
    }

    /// Deletes a batch of the settled sessions that nothing has happened to since `time`, and that publish nothing.
    pub fn delete_sessions_untouched_since(&mut self, time: Timestamp) -> Result<Vec<SessionId>> {
        let keys: Vec<SessionKey> = self.all(
            "SELECT id FROM sessions
             WHERE created_at < ?1 AND updated_at < ?1 AND state <> 'running' AND parent_id IS NULL
                   AND NOT EXISTS (SELECT 1 FROM deliveries WHERE session_id = sessions.id AND due_at IS NOT NULL)
                   AND id NOT IN (SELECT coalesce(owner.root_id, owner.id) FROM publications
                                  JOIN sessions AS owner ON owner.id = session_id WHERE withdrawn_at IS NULL)
             LIMIT 64",
            [time],
            |row| row.get(0),
        )?;
        let mut erased = Vec::new();
        for key in keys {
            erased.extend(self.erase_session(&self.session(key)?)?.into_iter().map(|(_, id)| id));
        }
        Ok(erased)
    }

    /// The last step of a delete, and so the one that a restart repeats.
    pub fn finish_erasure(&mut self, id: &SessionId) -> Result<()> {
        self.scrub_log();
        self.execute("DELETE FROM erasures WHERE public_id = ?", [id]).map(drop)
    }
}
