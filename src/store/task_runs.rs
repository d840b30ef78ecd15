//! The sessions that ran a task: each key's history.

use rusqlite::{Row, params};
use serde_json::value::RawValue;

use super::columns::{Json, json};
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::{BatchId, ProducedBy, SessionId};

#[derive(Clone)]
pub struct TaskRun {
    pub session: SessionKey,
    pub task: Option<i64>,
    pub version: u32,
    pub key: String,
    /// A digest of the work and the input. Nothing is reused across two of them.
    pub basis: String,
    /// Its batch, and its position there.
    pub place: Option<(i64, u32)>,
    /// Set once it has a value.
    pub produced_by: Option<ProducedBy>,
    pub compared_with: Option<SessionId>,
    /// A list of [`crate::session::ValueChange`], as it is stored.
    pub changes: Box<RawValue>,
}

impl TaskRun {
    pub fn no_changes() -> Box<RawValue> {
        RawValue::from_string("[]".into()).unwrap_or_default()
    }

    pub fn has_changed(&self) -> bool {
        self.changes.get() != "[]"
    }
}

macro_rules! select_runs {
    ($rest:literal) => {
        concat!(
            "SELECT session_id, task_id, version, key, basis, batch_id, position, produced_by, compared_with, changes
             FROM task_runs WHERE ",
            $rest
        )
    };
}

fn run(row: &Row) -> rusqlite::Result<TaskRun> {
    Ok(TaskRun {
        session: row.get(0)?,
        task: row.get(1)?,
        version: row.get(2)?,
        key: row.get(3)?,
        basis: row.get(4)?,
        place: row.get::<_, Option<i64>>(5)?.zip(row.get(6)?),
        produced_by: row.get(7)?,
        compared_with: row.get(8)?,
        changes: json(row, 9)?,
    })
}

impl Db<'_> {
    pub fn task_run(&self, session: SessionKey) -> Result<Option<TaskRun>> {
        self.one(select_runs!("session_id = ?"), [session], run)
    }

    /// The newest other run of the same task and key that has a value. A late retry under an old version is not it.
    pub fn last_ready_run(&self, of: &TaskRun) -> Result<Option<TaskRun>> {
        self.last_run(of, true)
    }

    pub fn last_run_that_read_its_target(&self, of: &TaskRun) -> Result<Option<TaskRun>> {
        self.last_run(of, false)
    }

    fn last_run(&self, of: &TaskRun, may_have_missed_target: bool) -> Result<Option<TaskRun>> {
        let sql = select_runs!(
            "task_id = ? AND key = ? AND session_id <> ? AND produced_by IS NOT NULL AND (? OR NOT missed_target)
             ORDER BY version DESC, session_id DESC LIMIT 1"
        );
        self.one(sql, params![of.task, of.key, of.session, may_have_missed_target], run)
    }

    /// A session's id and target, without the cost of reading its profile.
    pub fn session_address(&self, key: SessionKey) -> Result<(SessionId, Option<String>)> {
        let found = self.one("SELECT public_id, target_url FROM sessions WHERE id = ?", [key], |row| row.try_into());
        found?.ok_or(Error::NotFound("session"))
    }

    /// Newest first.
    pub fn key_history(&self, task: i64, key: &str, before: i64, limit: u32) -> Result<Vec<TaskRun>> {
        let sql = select_runs!("task_id = ? AND key = ? AND session_id < ? ORDER BY session_id DESC LIMIT ?");
        self.all(sql, params![task, key, before, limit], run)
    }

    /// How many scripts and pages that a batch's sessions, or their sub-agents, have published are still online.
    pub fn count_published_by_batch(&self, batch: &BatchId) -> Result<u32> {
        let sql = "SELECT count(*) FROM publications CROSS JOIN sessions ON sessions.id = publications.session_id
                   CROSS JOIN task_runs ON task_runs.session_id = coalesce(root_id, sessions.id)
                   WHERE withdrawn_at IS NULL AND batch_id = (SELECT id FROM batches WHERE public_id = ?)";
        Ok(self.value(sql, [batch])?.unwrap_or(0))
    }

    /// Some of the sessions that a batch has made, those of earlier tries included.
    pub fn batch_sessions(&self, batch: i64, limit: u32) -> Result<Vec<SessionKey>> {
        self.all("SELECT session_id FROM task_runs WHERE batch_id = ? LIMIT ?", params![batch, limit], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn add_task_run(&mut self, run: &TaskRun) -> Result<()> {
        let (TaskRun { session, task, version, key, basis, .. }, (batch, position)) = (run, run.place.unzip());
        self.execute(
            "INSERT INTO task_runs (session_id, task_id, version, key, basis, batch_id, position)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![session, task, version, key, basis, batch, position],
        )
        .map(drop)
    }

    /// Saves what is known of a run once it has a value.
    pub fn save_task_run(&mut self, run: &TaskRun, missed_target: bool) -> Result<()> {
        self.execute(
            "UPDATE task_runs SET (produced_by, missed_target, compared_with, changes) = (?, ?, ?, ?) WHERE session_id = ?",
            params![run.produced_by, missed_target, run.compared_with, Json(&run.changes), run.session],
        )
        .map(drop)
    }
}
