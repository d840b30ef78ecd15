//! A session's unchanging facts.

use rusqlite::{Row, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::columns::{Json, json};
use super::{Db, Error, Result, Tx, secrets};
use crate::session::{DeliverableStatus, Profile, SessionId, Source, Timestamp, TurnState, Warning};

/// A session's row id. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionKey(pub i64);

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(skip)]
    pub key: SessionKey,
    #[serde(rename = "sessionId")]
    pub id: SessionId,
    /// The API key that made it; `None` for the one in the environment.
    #[serde(skip)]
    pub key_id: Option<i64>,
    #[serde(skip)]
    pub parent: Option<SessionKey>,
    /// The top of its tree of sub-agents: itself, unless it is a child.
    #[serde(skip)]
    pub root: SessionKey,
    pub title: String,
    pub user_id: Option<String>,
    pub source: Source,
    pub created_at: Timestamp,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub metadata: Box<RawValue>,
    #[serde(flatten)]
    pub profile: Profile,
    /// What the create response warned of.
    pub warnings: Vec<Warning>,
}

pub struct NewSession {
    pub idempotency_key: Option<String>,
    pub key_id: Option<i64>,
    pub user_id: Option<String>,
    pub source: Source,
    pub title: String,
    pub metadata: Box<RawValue>,
    pub profile: Profile,
    pub warnings: Vec<Warning>,
}

macro_rules! select_session {
    ($condition:literal) => {
        concat!(
            "SELECT id, public_id, key_id, parent_id, coalesce(root_id, id), title, user_id, source, created_at,
                    metadata, profile, secrets, warnings
             FROM sessions JOIN profiles ON session_id = id WHERE ",
            $condition
        )
    };
}

fn session(row: &Row) -> rusqlite::Result<Session> {
    let profile = secrets::read(row, 10)?;
    Ok(Session {
        key: row.get(0)?,
        id: row.get(1)?,
        key_id: row.get(2)?,
        parent: row.get(3)?,
        root: row.get(4)?,
        title: row.get(5)?,
        user_id: row.get(6)?,
        source: row.get(7)?,
        created_at: row.get(8)?,
        metadata: json(row, 9)?,
        profile,
        warnings: json(row, 12)?,
    })
}

impl Db<'_> {
    pub fn session(&self, key: SessionKey) -> Result<Session> {
        self.one(select_session!("id = ?"), [key], session)?.ok_or(Error::NotFound("session"))
    }

    pub fn find_session(&self, id: &SessionId) -> Result<Option<Session>> {
        self.one(select_session!("public_id = ?"), [id], session)
    }

    pub fn session_by_idempotency_key(&self, key: &str) -> Result<Option<Session>> {
        self.one(select_session!("idempotency_key = ?"), [key], session)
    }

    pub fn session_key(&self, id: &SessionId) -> Result<Option<SessionKey>> {
        self.value("SELECT id FROM sessions WHERE public_id = ?", [id])
    }
}

impl Tx<'_> {
    pub fn set_listed_state(
        &mut self,
        key: SessionKey,
        state: TurnState,
        result: Option<DeliverableStatus>,
    ) -> Result<()> {
        let sql = "UPDATE sessions SET state = ?, result = ?, updated_at = ? WHERE id = ?";
        self.execute(sql, params![state, result, self.now, key]).map(drop)
    }

    pub fn insert_session(&mut self, new: NewSession, parent: Option<&Session>) -> Result<Session> {
        let NewSession { idempotency_key, key_id, user_id, source, title, metadata, mut profile, warnings } = new;
        profile.move_target_credentials();
        // Public ids are short enough to collide once in a long while.
        let id = loop {
            let id = SessionId::mint();
            let added = self.execute(
                "INSERT INTO sessions (public_id, idempotency_key, key_id, parent_id, root_id, user_id, source, title,
                                       target_url, created_at, updated_at, state, result)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10, 'running', ?11)
                 ON CONFLICT (public_id) DO NOTHING",
                params![
                    id,
                    idempotency_key,
                    key_id,
                    parent.map(|parent| parent.key),
                    parent.map(|parent| parent.root),
                    user_id,
                    source,
                    title,
                    profile.target_url,
                    self.now,
                    profile.output_schema.as_ref().map(|_| DeliverableStatus::Pending)
                ],
            )?;
            if added == 1 {
                break id;
            }
        };
        let (key, (public, secrets)) = (SessionKey(self.last_id()), secrets::columns(&profile)?);
        self.execute(
            "INSERT INTO profiles (session_id, profile, metadata, secrets, warnings) VALUES (?, ?, ?, ?, ?)",
            params![key, public, metadata.get(), secrets, Json(&warnings)],
        )?;
        let (root, parent) = (parent.map_or(key, |parent| parent.root), parent.map(|parent| parent.key));
        Ok(Session {
            key,
            id,
            key_id,
            parent,
            root,
            title,
            user_id,
            source,
            created_at: self.now,
            metadata,
            profile,
            warnings,
        })
    }
}
