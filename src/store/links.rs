//! Guest links: each lets whoever has it watch or join one session.

use std::collections::HashMap;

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
    /// Whether the guest can list and download the workspace.
    pub files: bool,
    #[serde(flatten)]
    pub allowance: LinkAllowance,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    pub session: SessionKey,
    #[serde(skip)]
    pub maker: Holder,
}

/// What the guests of a join link may spend in all.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LinkAllowance {
    pub max_turns: u32,
    pub max_cost_usd: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct LinkUsage {
    pub turns: u32,
    #[serde(rename = "costUsd")]
    pub cost_usd: f64,
}

/// A link ends when whoever made it is revoked.
macro_rules! has_live_maker {
    () => {
        "NOT EXISTS (SELECT 1 FROM keys WHERE id = key_id AND revoked_at IS NOT NULL)
         AND NOT EXISTS (SELECT 1 FROM people WHERE id = person_id AND revoked_at IS NOT NULL)"
    };
}

macro_rules! select_links {
    ($($condition:tt)*) => {
        concat!(
            "SELECT public_id, role, name, files, created_at, expires_at, session_id, person_id, key_id, max_turns, max_cost_usd
             FROM links WHERE ",
            has_live_maker!(),
            " AND ",
            $($condition)*
        )
    };
}

fn link(row: &Row) -> rusqlite::Result<Link> {
    let (id, role, name, files, created_at, expires_at, session, person_id, key_id, max_turns, max_cost_usd) =
        row.try_into()?;
    let allowance = LinkAllowance { max_turns, max_cost_usd };
    Ok(Link { id, role, name, files, allowance, created_at, expires_at, session, maker: Holder { person_id, key_id } })
}

impl Db<'_> {
    /// Those in force, oldest first.
    pub fn links(&self, session: SessionKey) -> Result<Vec<Link>> {
        let sql = select_links!("session_id = ? AND expires_at > ? ORDER BY rowid");
        self.all(sql, params![session, Timestamp::now()], link)
    }

    /// Also of a link that has ended, since its turns may still be queued. A revoked one allows none.
    pub fn link_allowance(&self, session: SessionKey, id: &str) -> Result<LinkAllowance> {
        let sql = concat!(
            "SELECT iif(expires_at > 0 AND ",
            has_live_maker!(),
            ", max_turns, 0), max_cost_usd FROM links WHERE session_id = ? AND public_id = ?"
        );
        let read = |row: &Row| Ok(LinkAllowance { max_turns: row.get(0)?, max_cost_usd: row.get(1)? });
        self.one(sql, params![session, id], read)?.ok_or(Error::NotFound("link"))
    }

    /// By link, what guests have spent in the turns before `before`.
    pub fn link_usage(&self, session: SessionKey, before: u32) -> Result<HashMap<String, LinkUsage>> {
        let sql = "SELECT terms ->> 'link' AS link, count(*), total(progress ->> '$.usage.costUsd') FROM turns
                   WHERE session_id = ? AND turn < ? AND link IS NOT NULL GROUP BY link";
        let read = |row: &Row| Ok((row.get(0)?, LinkUsage { turns: row.get(1)?, cost_usd: row.get(2)? }));
        Ok(self.all(sql, params![session, before], read)?.into_iter().collect())
    }

    /// The row of a link that has ended stays, so that its token can never be given out again.
    pub fn has_link(&self, token: &TokenHashes) -> Result<bool> {
        Ok(self.value::<i64>("SELECT 1 FROM links WHERE hash IN (?, ?)", params![token.plain, token.sealed])?.is_some())
    }

    pub fn live_link(&self, token: &TokenHashes) -> Result<Option<Link>> {
        self.one(select_links!(is_presented!()), params![token.plain, token.sealed, Timestamp::now()], link)
    }
}

impl Tx<'_> {
    pub fn add_link(&mut self, link: &Link, token: &TokenHashes) -> Result<()> {
        let Link { id, role, name, files, allowance, created_at, expires_at, session, maker } = link;
        let added = self.execute(
            "INSERT INTO links (session_id, public_id, hash, role, name, files, person_id, key_id, created_at, expires_at)
             SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM sessions WHERE id = ?",
            params![id, token.of(*maker), role, name, files, maker.person_id, maker.key_id, created_at, expires_at, session],
        )?;
        if added == 1 { self.set_link_allowance(*session, id, *allowance) } else { Err(Error::NotFound("session")) }
    }

    pub fn set_link_allowance(&mut self, session: SessionKey, id: &str, allowance: LinkAllowance) -> Result<()> {
        let sql = "UPDATE links SET max_turns = ?, max_cost_usd = ? WHERE session_id = ? AND public_id = ?";
        self.execute(sql, params![allowance.max_turns, allowance.max_cost_usd, session, id]).map(drop)
    }

    /// Ends one link, or with no `id` all of the session's, and says how many there were.
    pub fn revoke_links(&mut self, session: SessionKey, id: Option<&str>) -> Result<usize> {
        let sql = "UPDATE links SET expires_at = 0
                   WHERE session_id = ? AND public_id = coalesce(?, public_id) AND expires_at > ?";
        self.execute(sql, params![session, id, self.now])
    }
}
