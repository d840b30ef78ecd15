//! Calls that need a decision. A root session sees those of its whole tree, and a sub-agent its own.

use rusqlite::{Row, params};

use super::columns::{Json, json, optional_json};
use super::{Db, Result, Session, SessionKey, Tx};
use crate::session::{Approval, ApprovalId, ApprovalRecord, Decision, MessageId};

macro_rules! select_approvals {
    ($rest:literal) => {
        concat!(
            "SELECT request, decision, session_id FROM approvals WHERE root_id = ?1 AND ?2 IN (root_id, session_id) ",
            $rest
        )
    };
}

fn record(row: &Row) -> rusqlite::Result<ApprovalRecord> {
    Ok(ApprovalRecord { approval: json(row, 0)?, decision: optional_json(row, 1)? })
}

impl Db<'_> {
    /// Oldest first.
    pub fn approvals(&self, session: &Session) -> Result<Vec<ApprovalRecord>> {
        self.all(select_approvals!("ORDER BY rowid"), [session.root, session.key], record)
    }

    /// Oldest first, each with the session that made the call.
    pub fn pending_approvals(&self, session: &Session) -> Result<Vec<(SessionKey, Approval)>> {
        if session.profile.tools.approve.is_empty() {
            return Ok(Vec::new());
        }
        let sql = select_approvals!("AND (decision IS NULL) = 1 ORDER BY rowid");
        self.all(sql, [session.root, session.key], |row| Ok((row.get(2)?, json(row, 0)?)))
    }

    pub fn find_approval(&self, session: &Session, id: &ApprovalId) -> Result<Option<(SessionKey, ApprovalRecord)>> {
        let sql = select_approvals!("AND public_id = ?3");
        self.one(sql, params![session.root, session.key, id], |row| Ok((row.get(2)?, record(row)?)))
    }

    pub fn approval_of_call(
        &self,
        session: SessionKey,
        step: MessageId,
        call_id: &str,
    ) -> Result<Option<ApprovalRecord>> {
        let sql = "SELECT request, decision FROM approvals WHERE session_id = ? AND step = ? AND call_id = ?";
        self.one(sql, params![session, step, call_id], record)
    }
}

impl Tx<'_> {
    pub fn insert_approval(&mut self, session: &Session, step: MessageId, approval: &Approval) -> Result<()> {
        let sql =
            "INSERT INTO approvals (session_id, step, call_id, root_id, public_id, request) VALUES (?, ?, ?, ?, ?, ?)";
        let Approval { call_id, approval_id, .. } = approval;
        self.execute(sql, params![session.key, step, call_id, session.root, approval_id, Json(approval)]).map(drop)
    }

    pub fn save_decision(&mut self, session: SessionKey, id: &ApprovalId, decision: &Decision) -> Result<()> {
        let sql = "UPDATE approvals SET decision = ? WHERE session_id = ? AND public_id = ?";
        self.execute(sql, params![Json(decision), session, id]).map(drop)
    }
}
