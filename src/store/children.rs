//! Sub-agents: sessions that belong to another one.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Db, Result, Session, SessionKey};
use crate::session::{Outcome, SessionId};

/// A sub-agent as its parent sees it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Child {
    #[serde(skip)]
    pub key: SessionKey,
    #[serde(skip)]
    pub parent: SessionKey,
    pub id: SessionId,
    pub title: String,
    pub has_browser: bool,
    /// Null while it is live.
    pub outcome: Option<Outcome>,
}

impl Db<'_> {
    /// Every sub-agent under a root session, oldest first.
    pub fn descendants(&self, root: SessionKey) -> Result<Vec<Child>> {
        self.all(
            "SELECT id, parent_id, public_id, title, profile ->> '$.capabilities.browser',
                    (SELECT outcome FROM turns WHERE turns.session_id = id ORDER BY turn DESC LIMIT 1)
             FROM sessions JOIN profiles ON profiles.session_id = id WHERE root_id = ? ORDER BY id",
            [root],
            |row| {
                Ok(Child {
                    key: row.get(0)?,
                    parent: row.get(1)?,
                    id: row.get(2)?,
                    title: row.get(3)?,
                    has_browser: row.get(4)?,
                    outcome: row.get(5)?,
                })
            },
        )
    }

    pub fn children(&self, parent: &Session) -> Result<Vec<Child>> {
        Ok(self.descendants(parent.root)?.into_iter().filter(|child| child.parent == parent.key).collect())
    }
}
