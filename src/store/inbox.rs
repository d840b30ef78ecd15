//! What was sent to a run and has not been taken yet.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Json, json};
use super::{Db, Result, SessionKey, Tx};
use crate::session::{Part, Role};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Input {
    Messages(Vec<NewMessage>),
    /// The result of a call that was waiting.
    Answer {
        call_id: String,
        output: String,
    },
    /// That turn of a sub-agent has ended.
    ChildResult {
        child: SessionKey,
        turn: u32,
    },
}

/// A message that has no place in the transcript yet.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewMessage {
    pub role: Role,
    pub parts: Vec<Part>,
}

pub struct Attachment {
    pub path: String,
    pub bytes: Vec<u8>,
}

impl Db<'_> {
    /// Oldest first, each with its row id. With no turn, what was sent to the session as a whole.
    pub fn inbox(&self, session: SessionKey, turn: Option<u32>) -> Result<Vec<(i64, Input)>> {
        let sql = "SELECT id, input FROM inbox WHERE session_id = ? AND turn IS ? ORDER BY id";
        self.all(sql, params![session, turn], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    /// The messages of a turn that have not reached the transcript.
    pub fn unsent_messages(&self, session: SessionKey, turn: u32) -> Result<Vec<NewMessage>> {
        let messages = |(_, input)| if let Input::Messages(messages) = input { messages } else { Vec::new() };
        Ok(self.inbox(session, Some(turn))?.into_iter().flat_map(messages).collect())
    }

    pub fn has_attachments(&self, session: SessionKey, turn: u32) -> Result<bool> {
        let sql = "SELECT turn FROM attachments WHERE session_id = ? AND turn = ?";
        Ok(self.value::<u32>(sql, params![session, turn])?.is_some())
    }

    pub fn attachments(&self, session: SessionKey, turn: u32) -> Result<Vec<Attachment>> {
        let sql = "SELECT path, bytes FROM attachments WHERE session_id = ? AND turn = ?";
        self.all(sql, params![session, turn], |row| Ok(Attachment { path: row.get(0)?, bytes: row.get(1)? }))
    }
}

impl Tx<'_> {
    pub fn put_in_inbox(&mut self, session: SessionKey, turn: Option<u32>, input: &Input) -> Result<()> {
        let sql = "INSERT INTO inbox (session_id, turn, input) VALUES (?, ?, ?)";
        self.execute(sql, params![session, turn, Json(input)]).map(drop)
    }

    pub fn remove_from_inbox(&mut self, row: i64) -> Result<()> {
        self.execute("DELETE FROM inbox WHERE id = ?", [row]).map(drop)
    }

    pub fn attach(&mut self, session: SessionKey, turn: u32, files: &[Attachment]) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO attachments (session_id, turn, path, bytes) VALUES (?, ?, ?, ?)";
        files.iter().try_for_each(|file| self.execute(sql, params![session, turn, file.path, file.bytes]).map(drop))
    }

    pub fn drop_attachments(&mut self, session: SessionKey, turn: u32) -> Result<()> {
        self.execute("DELETE FROM attachments WHERE session_id = ? AND turn = ?", params![session, turn]).map(drop)
    }
}
