//! The transcript.

use rusqlite::{Row, params};
use serde_json::value::RawValue;

use super::columns::{Json, json, optional_json};
use super::overview::Delivered;
use super::{Db, Result, SessionKey, Turn, Tx};
use crate::session::{Message, MessageId, Role};

macro_rules! select_messages {
    ($rest:literal) => {
        concat!("SELECT seq, role, parts, turn, created_at, replay FROM messages WHERE session_id = ?1 AND ", $rest)
    };
}

fn message(row: &Row) -> rusqlite::Result<Message> {
    Ok(Message {
        id: row.get(0)?,
        role: row.get(1)?,
        parts: json(row, 2)?,
        turn: row.get(3)?,
        created_at: row.get(4)?,
        replay: optional_json(row, 5)?,
    })
}

impl Db<'_> {
    pub fn message(&self, session: SessionKey, id: MessageId) -> Result<Option<Message>> {
        self.one(select_messages!("seq = ?2"), params![session, id], message)
    }

    /// The first `limit` messages after `after`.
    pub fn messages(&self, session: SessionKey, after: MessageId, limit: u32) -> Result<Vec<Message>> {
        self.all(select_messages!("seq > ?2 ORDER BY seq LIMIT ?3"), params![session, after, limit], message)
    }

    /// What users said, and the calls with their results, after that deliverable. A deliverable may be very large, so none is read.
    pub fn inputs_and_calls(&self, session: SessionKey, after: Delivered) -> Result<Vec<Message>> {
        let sql = select_messages!(
            "seq > ?2 AND (role <> 'assistant' OR seq NOT IN (
                 SELECT deliverable_at FROM turns WHERE session_id = ?1 AND turn > ?3 AND deliverable_at NOT NULL
             ) AND instr(parts, 'tool-call')) ORDER BY seq"
        );
        self.all(sql, params![session, after.message, after.turn], message)
    }

    /// The messages with calls, before that one.
    pub fn calls_before(&self, session: SessionKey, before: MessageId) -> Result<Vec<Message>> {
        let sql = select_messages!(
            "seq < ?2 AND role = 'assistant'
             AND seq NOT IN (SELECT deliverable_at FROM turns WHERE session_id = ?1 AND deliverable_at NOT NULL)
             AND instr(parts, 'tool-call') ORDER BY seq"
        );
        self.all(sql, params![session, before], message)
    }

    /// The last `limit` messages before `before`, or before the end; oldest first.
    pub fn messages_before(&self, session: SessionKey, before: Option<MessageId>, limit: u32) -> Result<Vec<Message>> {
        let params = params![session, before.unwrap_or(MessageId(u32::MAX)), limit];
        let mut messages = self.all(select_messages!("seq < ?2 ORDER BY seq DESC LIMIT ?3"), params, message)?;
        messages.reverse();
        Ok(messages)
    }

    /// The last user message of a turn: the one that it works on.
    pub fn request_message(&self, session: SessionKey, turn: u32) -> Result<Option<Message>> {
        // Only the first and the newest turn are asked for, so each is sought from its own end.
        let sql = if turn == 1 {
            select_messages!(
                "role = 'user' AND turn = ?2 AND seq < coalesce(
                     (SELECT seq FROM messages WHERE session_id = ?1 AND turn > 1 ORDER BY seq LIMIT 1), 1 << 32)
                 ORDER BY seq DESC LIMIT 1"
            )
        } else {
            select_messages!("role = 'user' AND turn = ?2 ORDER BY seq DESC LIMIT 1")
        };
        self.one(sql, params![session, turn], message)
    }

    /// Users' messages, and the results of the tool that asks them, up to `through`; newest first.
    pub fn said_by_users(
        &self,
        session: SessionKey,
        through: MessageId,
        tool: &str,
        limit: u32,
    ) -> Result<Vec<Message>> {
        let sql = select_messages!(
            "seq <= ?2 AND (role = 'user' OR role = 'tool' AND parts ->> '$[0].name' = ?3) ORDER BY seq DESC LIMIT ?4"
        );
        self.all(sql, params![session, through, tool, limit], message)
    }

    pub fn last_message_id(&self, session: SessionKey) -> Result<MessageId> {
        let sql = "SELECT seq FROM messages WHERE session_id = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.value(sql, [session])?.unwrap_or_default())
    }

    /// The newest thing that the model said in a turn.
    pub fn last_reply(&self, turn: &Turn) -> Result<Option<String>> {
        if turn.progress.steps == 0 {
            return Ok(None);
        }
        // It stops at the request, since the assistant's messages before that are the caller's own.
        let sql = select_messages!(
            "turn = ?2 AND seq < ?3 AND role <> 'tool'
             AND EXISTS (SELECT 1 FROM json_each(parts) WHERE value ->> 'text' <> '') ORDER BY seq DESC LIMIT 1"
        );
        let before = turn.deliverable_at.unwrap_or(MessageId(u32::MAX));
        let said = self.one(sql, params![turn.session, turn.number, before], message)?;
        Ok(said.filter(|message| message.role == Role::Assistant).map(|message| message.text()))
    }

    /// The newest message that is not a tool result, and the results after it.
    pub fn last_step(&self, session: SessionKey) -> Result<Vec<Message>> {
        let sql = select_messages!(
            "seq >= (SELECT seq FROM messages WHERE session_id = ?1 AND role <> 'tool' ORDER BY seq DESC LIMIT 1)
             ORDER BY seq"
        );
        self.all(sql, [session], message)
    }

    pub fn deliverable_json(&self, session: SessionKey, id: MessageId) -> Result<Option<Box<RawValue>>> {
        let sql = "SELECT parts -> '$[0].data' FROM messages WHERE session_id = ? AND seq = ?";
        self.one(sql, params![session, id], |row| json(row, 0))
    }

    /// The whole of a tool result that its message shows in part.
    pub fn output(&self, session: SessionKey, id: MessageId) -> Result<Option<String>> {
        self.value("SELECT text FROM outputs WHERE session_id = ? AND seq = ?", params![session, id])
    }

    /// The messages with a long result of a call with that id. A provider may use an id again after a compaction.
    pub fn outputs_of_call(&self, session: SessionKey, call_id: &str) -> Result<Vec<MessageId>> {
        self.all("SELECT seq FROM outputs WHERE session_id = ? AND call_id = ?", params![session, call_id], |row| {
            row.get(0)
        })
    }
}

impl Tx<'_> {
    /// `whole` is the full text of a result that the message shows only in part.
    pub fn insert_message(&mut self, session: SessionKey, message: &Message, whole: Option<&str>) -> Result<()> {
        let Message { id, role, parts, turn, created_at, replay } = message;
        if let (Some(text), Some(result)) = (whole, message.result()) {
            self.execute("INSERT INTO outputs VALUES (?, ?, ?, ?)", params![session, id, result.call_id, text])?;
        }
        self.execute(
            "INSERT INTO messages (session_id, seq, turn, role, created_at, parts, replay) VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![session, id, turn, role, created_at, Json(parts), replay.as_ref().map(Json)],
        )
        .map(drop)
    }
}
