//! Saved tasks and their versions.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::columns::{Json, json};
use super::{Db, Error, PackedFiles, Result, Tx, secrets};
use crate::session::{Assignment, Limits, Pace, Profile, Schedule, Timestamp, Warning};

/// What a task's batches are like, unless one asks otherwise.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskPlan {
    pub schedule: Option<Schedule>,
    pub pace: Pace,
    pub limits: Limits,
    pub input_count: u32,
    pub input_digest: String,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub key: i64,
    pub name: String,
    pub version_key: i64,
    pub key_id: Option<i64>,
    pub plan: TaskPlan,
    pub paused: bool,
    /// Its next firing. One that is past waits for the task's running batch.
    pub due_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// All that a session is made from, but for the input.
#[derive(Clone)]
pub struct TaskVersion {
    pub key: i64,
    pub task: Option<i64>,
    pub name: Option<String>,
    pub number: u32,
    /// The key of the first version that asked for the same work.
    pub work: Option<i64>,
    /// Whether the sessions of a batch send the callback's events too.
    pub announces_inputs: bool,
    pub assignment: Assignment,
    pub warnings: Vec<Warning>,
    pub profile: Profile,
    pub files: PackedFiles,
}

impl TaskVersion {
    /// Whether a run of either would go the same way.
    pub fn has_same_work(&self, other: &Self) -> bool {
        let work = |version: &Self| {
            let profile = Profile { callback: None, ..version.profile.clone() };
            serde_json::json!([version.assignment, profile, secrets::expose(&profile)]).to_string()
        };
        self.files == other.files && work(self) == work(other)
    }

    pub fn has_same_callback(&self, other: &Self) -> bool {
        let callback = |version: &Self| {
            let profile = Profile { callback: version.profile.callback.clone(), ..Profile::default() };
            serde_json::json!([version.announces_inputs, profile, secrets::expose(&profile)])
        };
        callback(self) == callback(other)
    }
}

macro_rules! select_tasks {
    ($rest:literal) => {
        concat!("SELECT id, name, version_id, key_id, plan, paused, due_at, created_at, updated_at FROM tasks ", $rest)
    };
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        key: row.get(0)?,
        name: row.get(1)?,
        version_key: row.get(2)?,
        key_id: row.get(3)?,
        plan: json(row, 4)?,
        paused: row.get(5)?,
        due_at: row.get(6)?,
        created_at: row.get(7)?,
        updated_at: row.get(8)?,
    })
}

impl Db<'_> {
    pub fn find_task(&self, name: &str) -> Result<Option<Task>> {
        self.one(select_tasks!("WHERE name = ?"), [name.trim()], task)
    }

    pub fn task(&self, name: &str) -> Result<Task> {
        self.find_task(name)?.ok_or(Error::NotFound("task"))
    }

    /// By name, from after `after`.
    pub fn tasks(&self, after: &str, limit: u32) -> Result<Vec<Task>> {
        self.all(select_tasks!("WHERE name > ? ORDER BY name LIMIT ?"), params![after, limit], task)
    }

    /// The task that fires soonest, of those with no batch running.
    pub fn next_firing(&self) -> Result<Option<Task>> {
        let sql = select_tasks!(
            "WHERE due_at IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM batches WHERE task_id = tasks.id AND completed_at IS NULL)
             ORDER BY due_at LIMIT 1"
        );
        self.one(sql, [], task)
    }

    pub fn has_task_version(&self, key: i64) -> Result<bool> {
        Ok(self.value::<i64>("SELECT id FROM task_versions WHERE id = ?", [key])?.is_some())
    }

    pub fn task_version(&self, key: i64) -> Result<TaskVersion> {
        let sql =
            "SELECT task_id, name, number, coalesce(work_id, id), announces, assignment, warnings, profile, secrets,
                          files
                   FROM task_versions WHERE id = ?";
        let version = self.one(sql, [key], |row| {
            Ok(TaskVersion {
                key,
                task: row.get(0)?,
                name: row.get(1)?,
                number: row.get(2)?,
                work: row.get(3)?,
                announces_inputs: row.get(4)?,
                assignment: json(row, 5)?,
                warnings: json(row, 6)?,
                profile: secrets::read(row, 7)?,
                files: PackedFiles(row.get(9)?),
            })
        });
        version?.ok_or(Error::NotFound("task"))
    }
}

impl Tx<'_> {
    /// A row with no version yet. [`Self::save_task`] completes it.
    pub fn add_task(&mut self, name: &str) -> Result<Task> {
        self.execute(
            "INSERT INTO tasks (name, version_id, plan, paused, created_at, updated_at) VALUES (?1, 0, ?2, 0, ?3, ?3)",
            params![name, Json(TaskPlan::default()), self.now],
        )?;
        self.task(name)
    }

    pub fn save_task(&mut self, task: &Task) -> Result<()> {
        let Task { key, version_key, key_id, plan, paused, due_at, updated_at, .. } = task;
        self.execute(
            "UPDATE tasks SET (version_id, key_id, plan, paused, due_at, updated_at) = (?, ?, ?, ?, ?, ?) WHERE id = ?",
            params![version_key, key_id, Json(plan), paused, due_at, updated_at, key],
        )
        .map(drop)
    }

    /// Returns its key.
    pub fn add_task_version(&mut self, version: &TaskVersion) -> Result<i64> {
        let TaskVersion { task, name, number, work, announces_inputs, assignment, warnings, files, .. } = version;
        let (profile, secrets) = secrets::columns(&version.profile)?;
        #[rustfmt::skip]
        let values = params![
            task, name, number, work, announces_inputs, Json(assignment), Json(warnings), profile, secrets, files.bytes()
        ];
        self.execute(
            "INSERT INTO task_versions (task_id, name, number, work_id, announces, assignment, warnings, profile, secrets,
                                        files)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )?;
        Ok(self.last_id())
    }

    /// Deletes a version that neither a task nor a batch has any longer.
    pub fn release_task_version(&mut self, key: i64) -> Result<()> {
        let sql = "DELETE FROM task_versions
                   WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM batches WHERE version_id = ?1)
                         AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = task_versions.task_id AND version_id = ?1)";
        if self.execute(sql, [key])? > 0 {
            self.scrub_log();
        }
        Ok(())
    }

    /// Its batches and sessions stay.
    pub fn delete_task(&mut self, task: &Task) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE id = ?", [task.key])?;
        self.execute("DELETE FROM task_inputs WHERE task_id = ?", [task.key])?;
        self.discard_recipes(task.key, None)?;
        self.scrub_log();
        self.release_task_version(task.version_key)
    }
}
