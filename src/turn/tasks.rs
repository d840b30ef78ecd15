//! Saving a task, making a session from one, and firing its schedule.

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::{Accepted, BatchInputs, Change, NewBatch, NewTurn, TITLE_CHARS};
use crate::session::text::excerpt;
use crate::session::{Assignment, Origin, Profile, TaskInput};
use crate::store::{
    Attachment, Error, InputList, NewSession, PackedFiles, Result, SessionKey, Task, TaskPlan, TaskRun, TaskVersion,
    Terms,
};

pub struct NewTask {
    pub version: TaskVersion,
    pub plan: TaskPlan,
    pub inputs: InputList,
    /// Left as it was, if not given.
    pub paused: Option<bool>,
}

/// One run of a task.
pub struct NewRun {
    pub input: TaskInput,
    pub files: PackedFiles,
    pub key_id: Option<i64>,
    pub origin: Origin,
    pub idempotency_key: Option<String>,
    pub traceparent: Option<String>,
    /// Its batch, and its position there.
    pub place: Option<(i64, u32)>,
}

impl Change<'_, '_> {
    /// Makes a new version, unless all is as it was.
    pub fn put_task(&mut self, name: &str, key_id: Option<i64>, new: NewTask) -> Result<Task> {
        let NewTask { version, plan, inputs, paused } = new;
        let (mut task, old) = match self.find_task(name)? {
            Some(task) => (task.clone(), Some(self.task_version(task.version_key)?)),
            None => (self.add_task(name)?, None),
        };
        let same_work = old.as_ref().filter(|old| old.has_same_work(&version));
        let is_same_plan = serde_json::json!(task.plan) == serde_json::json!(plan);
        if !(is_same_plan && same_work.is_some_and(|old| old.has_same_callback(&version))) {
            let (work, number) = (same_work.and_then(|old| old.work), old.as_ref().map_or(1, |old| old.number + 1));
            let version = TaskVersion { task: Some(task.key), name: Some(task.name.clone()), number, work, ..version };
            (task.version_key, task.updated_at) = (self.add_task_version(&version)?, self.now);
            if work.is_none() {
                self.discard_recipes(task.key, None)?;
            }
        }
        if task.plan.input_digest != plan.input_digest {
            self.set_task_inputs(task.key, &inputs)?;
        }
        if task.plan.schedule != plan.schedule {
            task.due_at = None;
        }
        (task.plan, task.key_id) = (plan, key_id);
        let paused = paused.unwrap_or(task.paused);
        self.set_paused(&mut task, paused)?;
        old.iter().try_for_each(|old| self.release_task_version(old.key))?;
        Ok(task)
    }

    /// Saves the task with its next firing. Those that fall in a pause are not made up for.
    pub fn set_paused(&mut self, task: &mut Task, paused: bool) -> Result<()> {
        let schedule = task.plan.schedule.as_ref().filter(|_| !paused);
        task.due_at = schedule.and_then(|schedule| task.due_at.or_else(|| schedule.next_after(self.now)));
        task.paused = paused;
        self.wake_scheduler();
        self.save_task(task)
    }

    /// Starts a batch for the task whose firing is due, if there is one. However many were missed, it is one batch.
    pub fn fire_due_task(&mut self) -> Result<()> {
        let now = self.now;
        let Some(mut task) = self.next_firing()?.filter(|task| task.due_at.is_some_and(|due| due <= now)) else {
            return Ok(());
        };
        task.due_at = None;
        let is_revoked = self.is_revoked(task.key_id)?;
        self.set_paused(&mut task, is_revoked)?;
        if is_revoked {
            tracing::warn!(task = task.name, "the schedule is paused, since the key that saved the task is revoked");
            return Ok(());
        }
        let version = self.task_version(task.version_key)?;
        let new = NewBatch::of_task(&task, version, BatchInputs::OfTask(task.key));
        self.create_batch(NewBatch { is_scheduled: true, ..new }).map(drop)
    }

    pub(super) fn wake_scheduler(&mut self) {
        let hub = self.turns.store.hub().clone();
        self.after_commit(move || hub.schedules_changed.notify_one());
    }

    /// An ordinary session, with a row that ties it to its task and key.
    pub fn run_task(&mut self, version: TaskVersion, run: NewRun) -> Result<(Accepted, SessionKey)> {
        let NewRun { input, files, key_id, origin, idempotency_key, traceparent, place } = run;
        let Assignment { prompt, reuse, metadata, user_id, source, model, effort, limits } = version.assignment;
        let (prompt, target_url) =
            (input.fill(&prompt), input.target_url.clone().or(version.profile.target_url.clone()));
        let work = serde_json::json!([version.work, prompt, target_url, model, effort]).to_string();
        let basis = hex::encode(&Sha256::new().chain_update(work).chain_update(files.digest()).finalize()[..16]);
        let title = version.name.map_or_else(|| prompt.clone(), |name| format!("{name}: {}", input.key));

        let terms = Terms {
            user_id: user_id.clone(),
            source,
            model,
            effort,
            limits,
            reuse: Some(reuse),
            traceparent,
            digest: idempotency_key.as_ref().map(|_| basis.clone()),
            ..Terms::default()
        };
        let mut turn = NewTurn::of_text(&prompt, origin, terms);
        // An input's file takes the place of the task's at the same path.
        let files: IndexMap<_, _> = version.files.iter().chain(files.iter()).collect();
        turn.attachments =
            files.into_iter().map(|(path, bytes)| Attachment { path: path.into(), bytes: bytes.into() }).collect();
        super::list_attachments(&mut turn.messages, &turn.attachments);
        let session = NewSession {
            idempotency_key,
            key_id,
            user_id,
            source,
            title: excerpt(title.trim_end_matches([':', ' ']), TITLE_CHARS),
            metadata,
            profile: Profile { target_url, ..version.profile },
            warnings: version.warnings,
        };
        let accepted = self.create_session(session, turn)?;
        let session = self.session_key(&accepted.session_id)?.ok_or(Error::NotFound("session"))?;
        if !accepted.replayed {
            self.add_task_run(&TaskRun {
                session,
                task: version.task,
                version: version.number,
                key: input.key,
                basis,
                place,
                produced_by: None,
                compared_with: None,
                changes: TaskRun::no_changes(),
            })?;
        }
        Ok((accepted, session))
    }
}
