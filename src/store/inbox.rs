//! What was sent to a run and has not been taken yet.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Json, json};
use super::{Db, Result, SessionKey, Terms, Turn, Tx};
use crate::session::{Origin, Part, RequestId, Role, Source};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Input {
    Messages(Vec<NewMessage>),
    /// Joins the turn while it works, or else becomes a turn of its own on these terms.
    Steer {
        request_id: RequestId,
        messages: Vec<NewMessage>,
        origin: Origin,
        terms: Box<Terms>,
    },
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

/// The messages of one request, and who sent them.
pub struct SentMessages {
    pub messages: Vec<NewMessage>,
    pub origin: Origin,
    pub user_id: Option<String>,
    pub source: Source,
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

/// The files of turn `?2`, and those of an earlier turn that was stopped after its message had named them to the model.
macro_rules! due_attachments {
    ($columns:literal) => {
        concat!(
            "SELECT ", $columns, " FROM attachments AS file WHERE session_id = ?1
             AND (turn = ?2 OR turn < ?2 AND NOT EXISTS (SELECT 1 FROM inbox WHERE session_id = ?1 AND turn = file.turn))
             ORDER BY turn DESC"
        )
    };
}

impl Db<'_> {
    /// Oldest first, each with its row id. With no turn, what was sent to the session as a whole.
    pub fn inbox(&self, session: SessionKey, turn: Option<u32>) -> Result<Vec<(i64, Input)>> {
        let sql = "SELECT id, input FROM inbox WHERE session_id = ? AND turn IS ? ORDER BY id";
        self.all(sql, params![session, turn], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    /// The messages of a turn that have not reached the transcript, each batch with its sender.
    pub fn unsent_messages(&self, turn: &Turn) -> Result<Vec<SentMessages>> {
        let sent = |messages, origin, terms: &Terms| SentMessages {
            messages,
            origin,
            user_id: terms.user_id.clone(),
            source: terms.source,
        };
        let batch = |(_, input)| match input {
            Input::Messages(messages) => Some(sent(messages, turn.origin, &turn.terms)),
            Input::Steer { messages, origin, terms, .. } => Some(sent(messages, origin, &terms)),
            _ => None,
        };
        Ok(self.inbox(turn.session, Some(turn.number))?.into_iter().filter_map(batch).collect())
    }

    pub fn has_attachments(&self, session: SessionKey, turn: u32) -> Result<bool> {
        Ok(self.value::<u32>(due_attachments!("turn"), params![session, turn])?.is_some())
    }

    /// The files to put in the workspace as `turn` runs, newest first, each with its row id.
    pub fn attachments(&self, session: SessionKey, turn: u32) -> Result<Vec<(i64, Attachment)>> {
        self.all(due_attachments!("rowid, path, bytes"), params![session, turn], |row| {
            Ok((row.get(0)?, Attachment { path: row.get(1)?, bytes: row.get(2)? }))
        })
    }

    /// Of all the files that are still on their way to the workspace.
    pub fn attachment_paths(&self, session: SessionKey) -> Result<Vec<String>> {
        self.all("SELECT path FROM attachments WHERE session_id = ?", [session], |row| row.get(0))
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

    pub fn move_attachments(&mut self, session: SessionKey, from: u32, to: u32) -> Result<()> {
        let sql = "UPDATE attachments SET turn = ? WHERE session_id = ? AND turn = ?";
        self.execute(sql, params![to, session, from]).map(drop)
    }

    pub fn drop_attachment(&mut self, row: i64) -> Result<()> {
        self.execute("DELETE FROM attachments WHERE rowid = ?", [row]).map(drop)
    }
}
