//! API keys. Only their hashes are kept.

use rusqlite::{Row, params};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

use super::{Db, Result, Tx, sealing};
use crate::session::Timestamp;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub id: i64,
    pub name: String,
    /// The key's first characters, to recognise it by.
    pub hint: String,
    #[serde(flatten)]
    pub grants: KeyGrants,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyGrants {
    pub api_only: bool,
    pub sub_agents: bool,
    #[serde(skip)]
    pub jarvis_token: Option<SecretString>,
}

macro_rules! select_keys {
    ($rest:literal) => {
        concat!("SELECT id, name, hint, api_only, sub_agents, jarvis_token, created_at, revoked_at FROM keys ", $rest)
    };
}

fn key(row: &Row) -> rusqlite::Result<Key> {
    let jarvis_token = row.get::<_, Option<String>>(5)?.and_then(sealing::unseal).map(Into::into);
    Ok(Key {
        id: row.get(0)?,
        name: row.get(1)?,
        hint: row.get(2)?,
        grants: KeyGrants { api_only: row.get(3)?, sub_agents: row.get(4)?, jarvis_token },
        created_at: row.get(6)?,
        revoked_at: row.get(7)?,
    })
}

impl Db<'_> {
    pub fn keys(&self) -> Result<Vec<Key>> {
        self.all(select_keys!("ORDER BY id"), [], key)
    }

    pub fn live_key(&self, id: i64) -> Result<Option<Key>> {
        self.one(select_keys!("WHERE id = ? AND revoked_at IS NULL"), [id], key)
    }

    /// Whether the key has a Jarvis token that cannot be decrypted.
    pub fn is_jarvis_locked(&self, id: i64) -> Result<bool> {
        let stored: Option<String> = self.value("SELECT jarvis_token FROM keys WHERE id = ?", [id])?.flatten();
        Ok(stored.is_some_and(|stored| sealing::unseal(stored).is_none()))
    }

    /// `None` is the key in the environment.
    pub fn is_revoked(&self, id: Option<i64>) -> Result<bool> {
        Ok(self.value::<i64>("SELECT id FROM keys WHERE id = ? AND revoked_at IS NOT NULL", [id])?.is_some())
    }

    pub fn live_key_by_hash(&self, hash: &[u8]) -> Result<Option<Key>> {
        self.one(select_keys!("WHERE hash = ? AND revoked_at IS NULL"), [hash], key)
    }
}

impl Tx<'_> {
    pub fn add_key(&mut self, name: &str, hash: &[u8], hint: &str, grants: &KeyGrants) -> Result<i64> {
        let token =
            grants.jarvis_token.as_ref().map(|token| sealing::seal(token.expose_secret().into())).transpose()?;
        self.execute(
            "INSERT INTO keys (name, hash, hint, api_only, sub_agents, jarvis_token, created_at)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![name, hash, hint, grants.api_only, grants.sub_agents, token, self.now],
        )?;
        Ok(self.last_id())
    }

    pub fn revoke_key(&mut self, id: i64) -> Result<()> {
        let sql = "UPDATE keys SET revoked_at = ?, jarvis_token = NULL WHERE id = ? AND revoked_at IS NULL";
        self.execute(sql, params![self.now, id]).map(drop)
    }
}
