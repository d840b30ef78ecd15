//! Reading, pausing and deleting tasks, and keeping their schedules.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{MAX_PAGE, page_size};
use super::{Caller, Error, Paged, Result, Service};
use crate::session::{
    Assignment, BatchStatus, Limits, Pace, Profile, Recipe, Reuse, Schedule, TaskInput, Timestamp, Warning,
    without_credentials,
};
use crate::store::{self, Db, SessionKey, Task};
use crate::turn::ATTACHED;

/// Bounds how late a firing is noticed after the wall clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const FAILURE_PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, JsonSchema)]
pub struct ScheduleStatus {
    #[serde(flatten)]
    pub schedule: Schedule,
    pub paused: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskStanding {
    pub name: String,
    pub version: u32,
    pub input_count: u32,
    pub schedule: Option<ScheduleStatus>,
    /// A time that is past waits for the task's running batch.
    pub next_run_at: Option<Timestamp>,
    pub last_batch: Option<BatchStatus>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskSummary {
    #[serde(flatten)]
    pub standing: TaskStanding,
    pub prompt: String,
    pub reuse: Reuse,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Task", description = "A task's newest version, without secrets.")]
pub struct TaskDetails {
    #[serde(flatten)]
    pub standing: TaskStanding,
    #[serde(flatten)]
    pub assignment: Assignment,
    #[serde(flatten)]
    pub profile: Profile,
    pub file_paths: Vec<String>,
    /// Without their files.
    pub inputs: Vec<TaskInput>,
    pub batch_limits: Limits,
    #[serde(flatten)]
    pub pace: Pace,
    pub warnings: Vec<Warning>,
    /// The secrets and files that it has and this leaves out. A PUT that still lists any is refused, since it would lose them.
    pub withheld: Vec<String>,
}

/// What a task takes and gives.
pub struct TaskSignature {
    pub name: String,
    pub prompt: String,
    pub has_target: bool,
    pub output_schema: Option<Box<serde_json::value::RawValue>>,
}

impl TaskSignature {
    fn load(db: &Db, task: Task) -> store::Result<Self> {
        let version = db.task_version(task.version_key)?;
        let (has_target, output_schema) = (version.profile.target_url.is_some(), version.profile.output_schema);
        Ok(Self { name: task.name, prompt: version.assignment.prompt, has_target, output_schema })
    }
}

impl TaskStanding {
    fn load(db: &Db, task: Task, version: u32) -> store::Result<Self> {
        Ok(Self {
            last_batch: db.batches(Some(task.key), i64::MAX, 1)?.pop().map(|batch| batch.status),
            name: task.name,
            version,
            input_count: task.plan.input_count,
            schedule: task.plan.schedule.map(|schedule| ScheduleStatus { schedule, paused: task.paused }),
            next_run_at: task.due_at,
            created_at: task.created_at,
            updated_at: task.updated_at,
        })
    }
}

impl TaskDetails {
    pub(super) fn load(db: &Db, task: Task) -> store::Result<Self> {
        let mut version = db.task_version(task.version_key)?;
        let mut withheld = version.profile.withheld();
        withheld.extend(version.files.iter().next().map(|_| "files".into()));
        withheld.extend(db.has_input_files(task.key)?.then(|| "inputs[].files".into()));
        version.profile.hide_url_secrets();
        let shown = |input: TaskInput| TaskInput { target_url: input.target_url.map(without_credentials), ..input };
        Ok(Self {
            assignment: version.assignment,
            profile: version.profile,
            file_paths: version.files.iter().map(|(path, _)| path.into()).collect(),
            inputs: db.task_inputs(task.key)?.into_iter().map(shown).collect(),
            batch_limits: task.plan.limits,
            pace: task.plan.pace,
            warnings: version.warnings,
            withheld,
            standing: TaskStanding::load(db, task, version.number)?,
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskQuery {
    /// A page's `nextCursor`.
    pub cursor: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<i64>,
}

impl Service {
    /// By name.
    pub async fn tasks(&self, query: TaskQuery) -> Result<Paged<TaskSummary>> {
        let limit = page_size(query.limit, MAX_PAGE)?;
        let summary = |db: &Db, task: Task| {
            let version = db.task_version(task.version_key)?;
            let Assignment { prompt, reuse, .. } = version.assignment;
            Ok(TaskSummary { standing: TaskStanding::load(db, task, version.number)?, prompt, reuse })
        };
        let read = self.read(move |db| {
            db.tasks(&query.cursor.unwrap_or_default(), limit + 1)?.into_iter().map(|task| summary(db, task)).collect()
        });
        Ok(Paged::of(read.await?, limit, |last: &TaskSummary| last.standing.name.clone()))
    }

    pub async fn task(&self, name: String) -> Result<TaskDetails> {
        self.read(move |db| TaskDetails::load(db, db.task(&name)?)).await
    }

    pub async fn task_signature(&self, name: String) -> Result<TaskSignature> {
        self.read(move |db| TaskSignature::load(db, db.task(&name)?)).await
    }

    /// Of the first page of tasks.
    pub async fn task_signatures(&self) -> Result<Vec<TaskSignature>> {
        self.read(|db| db.tasks("", MAX_PAGE)?.into_iter().map(|task| TaskSignature::load(db, task)).collect()).await
    }

    pub async fn delete_task(&self, name: String) -> Result<()> {
        Ok(self.store.write(move |tx| tx.delete_task(&tx.task(&name)?)).await?)
    }

    /// Whoever resumes a schedule pays for it from then on.
    pub async fn set_paused(&self, caller: Caller, name: String, paused: bool) -> Result<TaskStanding> {
        let set = self.turns.write(move |change| {
            let mut task = change.task(&name)?;
            if task.plan.schedule.is_none() {
                return Ok(Err(Error::Conflict("the task has no schedule".into())));
            }
            task.key_id = if paused { task.key_id } else { caller.key_id };
            change.set_paused(&mut task, paused)?;
            let version = change.task_version(task.version_key)?.number;
            TaskStanding::load(change, task, version).map(Ok)
        });
        set.await?
    }

    pub async fn recipe(&self, name: String, key: String) -> Result<Option<Recipe>> {
        Ok(self.read(move |db| db.recipe(db.task(&name)?.key, key.trim())).await?.map(|kept| kept.recipe))
    }

    pub async fn discard_recipe(&self, name: String, key: String) -> Result<()> {
        let discarded = self.store.write(move |tx| tx.discard_recipes(tx.task(&name)?.key, Some(key.trim()))).await?;
        if discarded == 0 { Err(Error::NotFound("recipe")) } else { Ok(()) }
    }

    /// What a session was first asked, without the list of its attachments.
    pub async fn first_prompt(&self, session: SessionKey) -> Result<String> {
        let message = self.read(move |db| db.request_message(session, 1)).await?;
        let text = message.map(|message| message.text()).unwrap_or_default();
        Ok(text.rsplit_once(ATTACHED).map_or(&*text, |(prompt, _)| prompt).trim().into())
    }

    /// Fires each schedule as it falls due, for as long as the process lives.
    pub async fn keep_schedules(self: Arc<Self>) {
        loop {
            let wait = self.fire_or_wait().await.unwrap_or_else(|error| {
                tracing::error!(%error, "a schedule could not fire");
                FAILURE_PAUSE
            });
            if !wait.is_zero() {
                let _ =
                    tokio::time::timeout(wait.min(LONGEST_SLEEP), self.store.hub().schedules_changed.notified()).await;
            }
        }
    }

    async fn fire_or_wait(&self) -> store::Result<Duration> {
        let due_at = self.store.read(|db| db.next_firing()).await?.and_then(|task| task.due_at);
        let wait = due_at.map_or(LONGEST_SLEEP, Timestamp::from_now);
        if wait.is_zero() {
            self.turns.write(|change| change.fire_due_task()).await?;
        }
        Ok(wait)
    }
}
