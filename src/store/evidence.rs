//! What an agent captured. The bytes are files, written before their row.

use bytes::Bytes;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::columns::{Json, json};
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::{Image, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// Also the name of its file.
    pub id: String,
    /// Such as `screenshot`, `page`, `image` or `report`.
    pub kind: String,
    pub title: String,
    pub media_type: String,
    pub bytes: u64,
    pub turn: u32,
    pub created_at: Timestamp,
    /// What the tool knows of it, such as `url` or `boxes`.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Evidence {
    /// This evidence as a picture for the model; `bytes` are what was kept.
    pub fn image(&self, bytes: Bytes) -> Image {
        Image { evidence_id: self.id.clone(), media_type: self.media_type.clone(), bytes }
    }
}

impl Db<'_> {
    /// Oldest first.
    pub fn evidence(&self, session: SessionKey) -> Result<Vec<Evidence>> {
        self.all("SELECT record FROM evidence WHERE session_id = ? ORDER BY rowid", [session], |row| json(row, 0))
    }

    pub fn find_evidence(&self, session: SessionKey, id: &str) -> Result<Option<Evidence>> {
        let sql = "SELECT record FROM evidence WHERE session_id = ? AND public_id = ?";
        self.one(sql, params![session, id], |row| json(row, 0))
    }
}

impl Tx<'_> {
    pub fn add_evidence(&mut self, session: SessionKey, evidence: &Evidence) -> Result<()> {
        let sql = "INSERT INTO evidence (session_id, public_id, record) SELECT id, ?, ? FROM sessions WHERE id = ?";
        if self.execute(sql, params![evidence.id, Json(evidence), session])? == 1 {
            Ok(())
        } else {
            Err(Error::NotFound("session"))
        }
    }
}
