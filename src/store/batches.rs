//! Batches, and where each of their inputs stands.

use rusqlite::{Row, params};

use super::columns::{Json, json};
use super::{Db, Error, PackedFiles, Result, SessionKey, Tx, secrets};
use crate::session::{BatchId, BatchStatus, Callback, InputState, Ledger, Profile, TaskInput, Timestamp};

#[derive(Clone)]
pub struct Batch {
    pub key: i64,
    pub task: Option<i64>,
    pub version_key: i64,
    pub key_id: Option<i64>,
    /// Since when it has had an input to start and a place for it.
    pub waiting_since: Option<Timestamp>,
    /// Its `usage` is that of the inputs that have ended.
    pub status: BatchStatus,
    pub ledger: Ledger,
    /// Whether its sessions send the callback's events too.
    pub announces_inputs: bool,
    pub callback: Option<Callback>,
}

/// The next input of one site.
pub struct Pending {
    pub position: u32,
    pub lane: u32,
    pub site: Option<String>,
}

pub struct InputRow {
    pub position: u32,
    pub state: InputState,
    pub input: TaskInput,
    /// Its newest session, which may have been deleted.
    pub run: Option<SessionKey>,
}

#[derive(Clone, Debug, Default)]
pub struct InputFilter {
    pub state: Option<InputState>,
    pub changed: Option<bool>,
    /// Part of its key or address.
    pub text: Option<String>,
}

macro_rules! select_batches {
    ($rest:literal) => {
        concat!(
            "SELECT id, task_id, version_id, key_id, waiting_since, status, ledger, announces, profile, secrets
             FROM batches WHERE ",
            $rest
        )
    };
}

fn batch(row: &Row) -> rusqlite::Result<Batch> {
    Ok(Batch {
        key: row.get(0)?,
        task: row.get(1)?,
        version_key: row.get(2)?,
        key_id: row.get(3)?,
        waiting_since: row.get(4)?,
        status: json(row, 5)?,
        ledger: json(row, 6)?,
        announces_inputs: row.get(7)?,
        callback: secrets::read(row, 8)?.callback,
    })
}

impl Db<'_> {
    pub fn batch(&self, key: i64) -> Result<Batch> {
        self.one(select_batches!("id = ?"), [key], batch)?.ok_or(Error::NotFound("batch"))
    }

    pub fn find_batch(&self, id: &BatchId) -> Result<Batch> {
        self.one(select_batches!("public_id = ?"), [id], batch)?.ok_or(Error::NotFound("batch"))
    }

    pub fn batch_by_idempotency_key(&self, key: &str) -> Result<Option<Batch>> {
        self.one(select_batches!("idempotency_key = ?"), [key], batch)
    }

    /// Newest first.
    pub fn batches(&self, task: Option<i64>, before: i64, limit: u32) -> Result<Vec<Batch>> {
        let sql = match task {
            Some(_) => select_batches!("task_id = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3"),
            None => select_batches!("?1 IS NULL AND id < ?2 ORDER BY id DESC LIMIT ?3"),
        };
        self.all(sql, params![task, before, limit], batch)
    }

    /// The one that has waited longest comes first.
    pub fn waiting_batches(&self) -> Result<Vec<i64>> {
        self.all("SELECT id FROM batches WHERE waiting_since IS NOT NULL ORDER BY waiting_since", [], |row| row.get(0))
    }

    /// A batch that completed before `time`, and has no session and no pending delivery left.
    pub fn expired_batch(&self, time: Timestamp) -> Result<Option<Batch>> {
        let sql = select_batches!(
            "completed_at < ? AND NOT EXISTS (SELECT 1 FROM task_runs WHERE batch_id = batches.id)
             AND NOT EXISTS (SELECT 1 FROM deliveries WHERE batch_id = batches.id AND due_at IS NOT NULL) LIMIT 1"
        );
        self.one(sql, [time], batch)
    }

    /// Of the first site, from `lane` on, that has any.
    pub fn pending_input(&self, batch: i64, lane: u32) -> Result<Option<Pending>> {
        self.one(
            "SELECT position, lane, site FROM batch_inputs INDEXED BY batch_inputs_pending
             WHERE batch_id = ? AND lane >= ? AND state = 'pending' ORDER BY lane, position LIMIT 1",
            params![batch, lane],
            |row| Ok(Pending { position: row.get(0)?, lane: row.get(1)?, site: row.get(2)? }),
        )
    }

    pub fn has_running_batch(&self, task: Option<i64>) -> Result<bool> {
        Ok(self.value::<i64>("SELECT id FROM batches WHERE task_id = ? AND completed_at IS NULL", [task])?.is_some())
    }

    pub fn inputs_running(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM batch_inputs INDEXED BY batch_inputs_running WHERE state = 'running'";
        Ok(self.value(sql, [])?.unwrap_or(0))
    }

    /// Over all batches.
    pub fn inputs_running_on(&self, site: &str) -> Result<u32> {
        Ok(self.value("SELECT count(*) FROM batch_inputs WHERE site = ? AND state = 'running'", [site])?.unwrap_or(0))
    }

    pub fn running_sessions(&self, batch: i64) -> Result<Vec<SessionKey>> {
        let sql =
            "SELECT run FROM batch_inputs INDEXED BY batch_inputs_running WHERE batch_id = ? AND state = 'running'";
        self.all(sql, [batch], |row| row.get(0))
    }

    pub fn batch_input(&self, batch: i64, position: u32) -> Result<(TaskInput, PackedFiles)> {
        let sql = "SELECT input, files FROM batch_inputs WHERE batch_id = ? AND position = ?";
        let found = self.one(sql, params![batch, position], |row| Ok((json(row, 0)?, PackedFiles(row.get(1)?))));
        found?.ok_or(Error::NotFound("input"))
    }

    /// In the order that they were given, from position `from` on.
    pub fn batch_inputs(&self, batch: i64, filter: &InputFilter, from: u32, limit: u32) -> Result<Vec<InputRow>> {
        self.all(
            "SELECT position, state, input, run FROM batch_inputs
             WHERE batch_id = ?1 AND position >= ?2 AND state = coalesce(?3, state) AND changed = coalesce(?4, changed)
                   AND (?5 IS NULL OR instr(lower(concat_ws(' ', input ->> 'key', input ->> 'targetUrl')), lower(?5)))
             ORDER BY position LIMIT ?6",
            params![batch, from, filter.state, filter.changed, filter.text, limit],
            |row| Ok(InputRow { position: row.get(0)?, state: row.get(1)?, input: json(row, 2)?, run: row.get(3)? }),
        )
    }
}

impl Tx<'_> {
    /// Returns its key.
    pub fn add_batch(&mut self, batch: &Batch, idempotency_key: Option<&str>) -> Result<i64> {
        let Batch { task, version_key, key_id, status, ledger, announces_inputs, callback, .. } = batch;
        let (profile, secrets) = secrets::columns(&Profile { callback: callback.clone(), ..Profile::default() })?;
        #[rustfmt::skip]
        let values = params![
            status.batch_id, idempotency_key, task, version_key, key_id, Json(status), Json(ledger), announces_inputs,
            profile, secrets
        ];
        self.execute(
            "INSERT INTO batches (public_id, idempotency_key, task_id, version_id, key_id, status, ledger, announces,
                                  profile, secrets)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )?;
        Ok(self.last_id())
    }

    pub fn save_batch(&mut self, batch: &Batch) -> Result<()> {
        let Batch { key, waiting_since, status, ledger, .. } = batch;
        let sql = "UPDATE batches SET (waiting_since, completed_at, status, ledger) = (?, ?, ?, ?) WHERE id = ?";
        self.execute(sql, params![waiting_since, status.completed_at, Json(status), Json(ledger), key]).map(drop)
    }

    pub fn set_input_state(
        &mut self,
        (batch, position): (i64, u32),
        state: InputState,
        run: SessionKey,
        has_changed: bool,
    ) -> Result<()> {
        let sql = "UPDATE batch_inputs SET (state, run, changed) = (?, ?, ?) WHERE batch_id = ? AND position = ?";
        self.execute(sql, params![state, run, has_changed, batch, position]).map(drop)
    }

    /// Moves all inputs of one state to another, in which they have no session. Returns how many.
    pub fn move_inputs(&mut self, batch: i64, from: InputState, to: InputState) -> Result<u32> {
        let sql = "UPDATE batch_inputs SET state = ?, run = NULL WHERE batch_id = ? AND state = ?";
        Ok(self.execute(sql, params![to, batch, from])? as u32)
    }

    /// Its sessions are the caller's to delete first.
    pub fn delete_batch(&mut self, batch: &Batch) -> Result<()> {
        self.execute("DELETE FROM batch_inputs WHERE batch_id = ?", [batch.key])?;
        self.execute("DELETE FROM deliveries WHERE batch_id = ?", [batch.key])?;
        self.execute("DELETE FROM batches WHERE id = ?", [batch.key])?;
        self.scrub_log();
        self.release_task_version(batch.version_key)
    }
}
