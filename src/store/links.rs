//! Guest links: each lets whoever has it watch or join one session.

use rusqlite::{Row, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::people::is_presented;
use super::{Db, Error, Holder, Result, SessionKey, TokenHashes, Tx};
use crate::session::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkRole {
    #[default]
    Watch,
    Join,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub id: String,
    pub role: LinkRole,
    /// What the guest's turns are signed with.
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    pub session: SessionKey,
    #[serde(skip)]
    pub maker: Holder,
}

/// A link ends when whoever made it is revoked.
macro_rules! select_links {
    ($($condition:tt)*) => {
        concat!(
            "SELECT public_id, role, name, created_at, expires_at, session_id, person_id, key_id FROM links
             WHERE NOT EXISTS (SELECT 1 FROM keys WHERE id = key_id AND revoked_at IS NOT NULL)
               AND NOT EXISTS (SELECT 1 FROM people WHERE id = person_id AND revoked_at IS NOT NULL) AND ",
            $($condition)*
        )
    };
}

fn link(row: &Row) -> rusqlite::Result<Link> {
    let (id, role, name, created_at, expires_at, session, person_id, key_id) = row.try_into()?;
    Ok(Link { id, role, name, created_at, expires_at, session, maker: Holder { person_id, key_id } })
}

impl Db<'_> {
    /// Those in force, oldest first.
    pub fn links(&self, session: SessionKey) -> Result<Vec<Link>> {
        let sql = select_links!("session_id = ? AND expires_at > ? ORDER BY rowid");
        self.all(sql, params![session, Timestamp::now()], link)
    }

    pub fn live_link(&self, token: &TokenHashes) -> Result<Option<Link>> {
        self.one(select_links!(is_presented!()), params![token.plain, token.sealed, Timestamp::now()], link)
    }
}

impl Tx<'_> {
    pub fn add_link(&mut self, link: &Link, token: &TokenHashes) -> Result<()> {
        let Link { id, role, name, created_at, expires_at, session, maker } = link;
        self.execute("DELETE FROM links WHERE session_id = ? AND expires_at <= ?", params![session, self.now])?;
        let added = self.execute(
            "INSERT INTO links (session_id, public_id, hash, role, name, person_id, key_id, created_at, expires_at)
             SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM sessions WHERE id = ?",
            params![id, token.of(*maker), role, name, maker.person_id, maker.key_id, created_at, expires_at, session],
        )?;
        if added == 1 { Ok(()) } else { Err(Error::NotFound("session")) }
    }

    /// Ends one link, or with no `id` all of the session's, and says how many there were.
    pub fn revoke_links(&mut self, session: SessionKey, id: Option<&str>) -> Result<usize> {
        let sql = "DELETE FROM links WHERE session_id = ? AND public_id = coalesce(?, public_id)";
        self.execute(sql, params![session, id])
    }
}
