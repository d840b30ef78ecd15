//! Taking in a task, one run of it, or a batch.

use std::sync::Arc;

use super::inputs::InputChecker;
use super::{Checker, Sender, message, non_blank, profile, remote};
use crate::service::request::{
    BatchCallbackInput, BatchHook, BatchInput, CallbackInput, CreateBatch, CreateSession, FileInput, LimitsInput,
    MAX_CONCURRENCY, MAX_NAME_CHARS, MessageInput, RunTask, SaveTask, ScheduleInput, SendMessage, TaskChoice,
};
use crate::service::sessions::refuse_child;
use crate::service::{Error, MAX_FILE_BYTES, Result, Service, TaskDetails, blocking};
use crate::session::{
    Assignment, AttachedFile, AttachedFiles, BatchId, Callback, Hook, Limits, Origin, Pace, Profile, Reuse, Schedule,
    SessionId, Timestamp,
};
use crate::store::{LOCKED, PackedFiles, Task, TaskPlan, TaskVersion};
use crate::turn::{Accepted, BatchInputs, NewBatch, NewRun, NewTask};

const MAX_TASK_NAME_CHARS: usize = 64;

pub struct AcceptedBatch {
    pub batch_id: BatchId,
    /// An earlier request with the same idempotency key made it.
    pub replayed: bool,
}

impl Service {
    pub async fn save_task(self: &Arc<Self>, sender: Sender, name: String, request: SaveTask) -> Result<TaskDetails> {
        check_name(&name)?;
        let (service, key_id, is_read_back) = (self.clone(), sender.caller.key_id, request.is_read_back);
        let mut new = blocking(move || service.check_task(&sender, request)).await?;
        let put = self.turns.write(move |change| {
            // A read lists the callback's default events, and sending them back is no request to have them for each input.
            if let Some(task) = change.find_task(&name)?.filter(|_| is_read_back) {
                let old = change.task_version(task.version_key)?;
                let events = |version: &TaskVersion| version.profile.callback.as_ref().map(|it| it.events.clone());
                new.version.announces_inputs &= old.announces_inputs || events(&old) != events(&new.version);
            }
            change.put_task(&name, key_id, new)
        });
        let task = put.await?;
        self.read(move |db| TaskDetails::load(db, db.task(&task.name)?)).await
    }

    /// A new task with all that the session was made with, secrets and attachments too, but for its callback.
    pub async fn save_session_as_task(
        self: &Arc<Self>,
        sender: Sender,
        id: SessionId,
        name: String,
        prompt: String,
        reuse: Reuse,
    ) -> Result<()> {
        check_name(&name)?;
        let read = self.read_session(id, |db, session| {
            Ok((db.turn(session.key, 1)?.terms, db.note::<AttachedFiles>(session.key)?, session))
        });
        let (terms, attached, session) = read.await?;
        refuse_child(&session)?;
        refuse_locked(&session.profile)?;
        let (service, key_id) = (self.clone(), sender.caller.key_id);
        let new = blocking(move || {
            let workspace = service.workspaces.of(&session.id);
            let file = |AttachedFile { path, .. }| {
                let bytes = workspace
                    .read(&path, MAX_FILE_BYTES as u64)
                    .map_err(|error| Error::Conflict(format!("the attachment {path} cannot be kept: {error}")))?;
                Ok(FileInput { path, bytes: Some(bytes.into()), ..FileInput::default() })
            };
            let files = Some(attached.files.into_iter().map(file).collect::<Result<_>>()?);
            let output_schema =
                session.profile.output_schema.as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
            let create = CreateSession {
                output_schema,
                files,
                model: terms.model,
                effort: terms.effort,
                ..CreateSession::default()
            };
            let mut new = service
                .check_task(&sender, SaveTask { prompt, reuse: Some(reuse), session: create, ..SaveTask::default() })?;
            new.version.profile = Profile { callback: None, ..session.profile };
            new.version.assignment.limits = terms.limits;
            Ok(new)
        });
        let new = new.await?;
        let saved = self.turns.write(move |change| match change.find_task(&name)? {
            Some(_) => Ok(Err(Error::Conflict("there is a task of that name already".into()))),
            None => change.put_task(&name, key_id, new).map(|_| Ok(())),
        });
        saved.await?
    }

    pub async fn run_task(self: &Arc<Self>, sender: Sender, request: RunTask) -> Result<Accepted> {
        let (service, key) = (self.clone(), request.idempotency_key.clone());
        let checked = async {
            let (_, version) = self.saved_task(request.task.clone()).await?;
            blocking(move || service.check_run(&sender, version, request)).await
        };
        let (mut version, run) = match checked.await {
            Ok(checked) => checked,
            Err(error) => return self.replay(None, key).await?.ok_or(error),
        };
        version.warnings.extend(self.toolbox.offer(&version.profile, Origin::Person).await.1);
        Ok(self.turns.write(move |change| change.run_task(version, run)).await?.0)
    }

    pub async fn create_batch(self: &Arc<Self>, sender: Sender, request: CreateBatch) -> Result<AcceptedBatch> {
        if let Some(earlier) = self.replay_batch(request.idempotency_key.clone()).await? {
            return Ok(earlier);
        }
        let saved = match &request.task {
            TaskChoice::Saved(name) => Some(self.saved_task(name.clone()).await?),
            TaskChoice::Given(_) => None,
        };
        let service = self.clone();
        let new = blocking(move || service.check_batch(&sender, saved, request)).await?;
        let created = self.turns.write(move |change| {
            let earlier = new.idempotency_key.as_deref().map(|key| change.batch_by_idempotency_key(key));
            if let Some(earlier) = earlier.transpose()?.flatten() {
                return Ok(Ok(AcceptedBatch { batch_id: earlier.status.batch_id, replayed: true }));
            }
            // The inputs that a task holds were checked against its newest prompt.
            if let (BatchInputs::OfTask(_), Some(name)) = (&new.inputs, &new.version.name)
                && change.task(name)?.version_key != new.version.key
            {
                return Ok(Err(Error::Conflict("the task was changed just now; send the batch again".into())));
            }
            Ok(Ok(AcceptedBatch { batch_id: change.create_batch(new)?.status.batch_id, replayed: false }))
        });
        created.await?
    }

    pub async fn replay_batch(&self, key: Option<String>) -> Result<Option<AcceptedBatch>> {
        let Some(key) = non_blank(key) else { return Ok(None) };
        let earlier = self.read(move |db| db.batch_by_idempotency_key(&key)).await?;
        Ok(earlier.map(|batch| AcceptedBatch { batch_id: batch.status.batch_id, replayed: true }))
    }

    async fn saved_task(&self, name: String) -> Result<(Task, TaskVersion)> {
        let read = self.read(move |db| db.task(&name).and_then(|task| Ok((db.task_version(task.version_key)?, task))));
        let (version, task) = read.await?;
        refuse_locked(&version.profile).map(|()| (task, version))
    }

    fn check_task(&self, sender: &Sender, request: SaveTask) -> Result<NewTask> {
        let SaveTask { prompt, reuse, inputs, schedule, callback, batch_limits, .. } = request;
        if message::is_blank(&prompt) {
            return Err(Error::invalid("prompt", "must not be blank"));
        }
        let create = CreateSession { messages: vec![MessageInput::user(&prompt)], ..request.session };
        let (session, turn) = self.check_create(sender, create)?;
        let (mut check, mut profile, terms) = (Checker::default(), session.profile, turn.terms);
        let reuse = reuse.unwrap_or_default();
        check.require(reuse == Reuse::Never || profile.output_schema.is_some(), "reuse", "needs an outputSchema");
        let callback = callback.and_then(|given| self.check_callback(&mut check, given));
        let announces_inputs = callback.as_ref().is_some_and(|(_, announces)| *announces);
        profile.callback = callback.map(|(callback, _)| callback);
        let paused = schedule.as_ref().and_then(|schedule| schedule.paused);
        let schedule = schedule.map(|given| check_schedule(&mut check, given));
        let has_inputs = inputs.as_ref().is_some_and(|inputs| !inputs.is_empty());
        check.require(
            schedule.is_none() || has_inputs,
            "inputs",
            "are required with a schedule; [{}] runs the task as it is",
        );
        let pace = pace(&mut check, Pace::default(), request.concurrency, request.concurrency_per_site);
        check.finish(())?;
        let limits = self
            .check_batch_limits(terms.model.as_deref(), batch_limits)
            .map_err(|error| error.map_paths(|path| path.replacen("limits", "batchLimits", 1)))?;
        let (metadata, user_id, source) = (session.metadata, session.user_id, session.source);
        let version = TaskVersion {
            key: 0,
            task: None,
            name: None,
            number: 1,
            work: None,
            announces_inputs,
            assignment: Assignment {
                prompt,
                reuse,
                metadata,
                user_id,
                source,
                model: terms.model,
                effort: terms.effort,
                limits: terms.limits,
            },
            warnings: session.warnings,
            profile,
            files: PackedFiles::of(&turn.attachments),
        };
        let inputs = InputChecker::new(&version).list(inputs.unwrap_or_default())?;
        let plan = TaskPlan { schedule, pace, limits, input_count: inputs.count(), input_digest: inputs.digest() };
        Ok(NewTask { version, plan, inputs, paused })
    }

    fn check_run(&self, sender: &Sender, mut version: TaskVersion, request: RunTask) -> Result<(TaskVersion, NewRun)> {
        let RunTask { key, target_url, values, files, idempotency_key, metadata, callback, .. } = request;
        let (input, files) = InputChecker::new(&version).one(BatchInput { key, target_url, values, files })?;
        let (mut check, own) = (Checker::default(), &mut version.assignment);
        if let Some(metadata) = metadata {
            own.metadata = profile::metadata(&mut check, Some(&metadata))?;
        }
        if let Some(given) = callback {
            version.profile.callback = remote::callback(&mut check, given, &self.settings);
        }
        let asked = SendMessage {
            idempotency_key: idempotency_key.clone(),
            user_id: request.user_id.or(own.user_id.take()),
            source: request.source.or(Some(own.source)),
            model: request.model.or(own.model.take()),
            limits: request.limits,
            traceparent: request.traceparent,
            ..SendMessage::default()
        };
        let terms = self.check_turn(check, sender, &version.profile, Vec::new(), asked)?.terms;
        (own.user_id, own.source, own.model) = (terms.user_id, terms.source, terms.model);
        own.effort = request.effort.or(own.effort);
        own.limits = terms.limits.or(own.limits);
        let (key_id, origin, idempotency_key) = (sender.caller.key_id, sender.origin, non_blank(idempotency_key));
        Ok((
            version,
            NewRun { input, files, key_id, origin, idempotency_key, traceparent: terms.traceparent, place: None },
        ))
    }

    fn check_batch(
        &self,
        sender: &Sender,
        saved: Option<(Task, TaskVersion)>,
        request: CreateBatch,
    ) -> Result<NewBatch> {
        let mut check = Checker::default();
        let (version, plan, held) = match (saved, request.task) {
            (Some((task, version)), _) => (version, task.plan, BatchInputs::OfTask(task.key)),
            (None, TaskChoice::Saved(_)) => return Err(Error::NotFound("task")),
            (None, TaskChoice::Given(task)) => {
                let new = self.check_task(sender, *task).map_err(|error| error.under("task"))?;
                check.require(new.plan.schedule.is_none(), "task.schedule", "needs a saved task");
                let why = "needs a saved task, since only that has a last run";
                check.require(new.version.assignment.reuse == Reuse::Never, "task.reuse", why);
                (new.version, new.plan, BatchInputs::Given(new.inputs.into()))
            }
        };
        let count = request.inputs.as_ref().map_or(plan.input_count as usize, Vec::len);
        check.require(count > 0, "inputs", "needs at least one item");
        check.length("idempotencyKey", request.idempotency_key.as_deref().unwrap_or_default(), MAX_NAME_CHARS);
        let pace = pace(&mut check, plan.pace, request.concurrency, request.concurrency_per_site);
        let callback = request.callback.and_then(|given| self.check_callback(&mut check, given));
        check.finish(())?;
        let limits = self.check_batch_limits(version.assignment.model.as_deref(), request.limits)?.or(plan.limits);
        let given = request.inputs.map(|given| InputChecker::new(&version).list(given)).transpose()?;
        let inputs = given.map_or(held, |list| BatchInputs::Given(list.into()));
        let (key_id, idempotency_key) = (sender.caller.key_id, non_blank(request.idempotency_key));
        Ok(NewBatch { version, inputs, pace, limits, callback, key_id, idempotency_key, is_scheduled: false })
    }

    /// As a turn's are checked, which includes that the model is there and, for a budget, has a price.
    pub(in crate::service) fn check_batch_limits(
        &self,
        model: Option<&str>,
        limits: Option<LimitsInput>,
    ) -> Result<Limits> {
        let sender = Sender::new(Default::default(), Origin::External);
        let asked = SendMessage { model: model.map(Into::into), limits, ..SendMessage::default() };
        Ok(self.check_turn(Checker::default(), &sender, &Default::default(), Vec::new(), asked)?.terms.limits)
    }

    /// The callback as a session would have it, and whether its events were asked for by name.
    fn check_callback(&self, check: &mut Checker, given: BatchCallbackInput) -> Option<(Callback, bool)> {
        let hook = |event| match event {
            BatchHook::BatchCompleted => None,
            BatchHook::RunStarted => Some(Hook::RunStarted),
            BatchHook::RunCompleted => Some(Hook::RunCompleted),
            BatchHook::InputRequested => Some(Hook::InputRequested),
        };
        let events = given.events.map(|events| events.into_iter().filter_map(hook).collect::<Vec<_>>());
        let is_named = events.as_ref().is_some_and(|events| !events.is_empty());
        let given = CallbackInput { url: given.url, secret: given.secret, events };
        Some((remote::callback(check, given, &self.settings)?, is_named))
    }
}

fn refuse_locked(profile: &Profile) -> Result<()> {
    if profile.is_locked { Err(Error::Conflict(format!("it cannot run: {LOCKED}"))) } else { Ok(()) }
}

fn check_name(name: &str) -> Result<()> {
    let is_legal = |(at, c): (usize, char)| c.is_ascii_alphanumeric() || (at > 0 && "_-.".contains(c));
    if !(1..=MAX_TASK_NAME_CHARS).contains(&name.len()) || !name.char_indices().all(is_legal) {
        let rule = format!("must be 1 to {MAX_TASK_NAME_CHARS} letters, digits, dots, dashes or underscores");
        return Err(Error::invalid("name", format!("{rule}, and start with a letter or digit")));
    }
    Ok(())
}

fn check_schedule(check: &mut Checker, given: ScheduleInput) -> Schedule {
    let timezone = non_blank(given.timezone).map_or("UTC".into(), |zone| zone.trim().into());
    let mut schedule = Schedule { cron: given.cron.split_whitespace().collect::<Vec<_>>().join(" "), timezone };
    check.length("schedule.cron", &schedule.cron, MAX_NAME_CHARS);
    let zone = check.ok("schedule.timezone", schedule.zone());
    if let Some(name) = zone.as_ref().and_then(|zone| zone.iana_name()) {
        schedule.timezone = name.into();
    }
    if check.is_clean() && check.ok("schedule.cron", schedule.pattern()).is_some() {
        check.require(
            schedule.next_after(Timestamp::now()).is_some(),
            "schedule.cron",
            "names a time that never comes",
        );
    }
    schedule
}

fn pace(check: &mut Checker, default: Pace, concurrency: Option<i64>, per_site: Option<i64>) -> Pace {
    let mut within = |path, given: Option<i64>, default| {
        let holds = given.is_none_or(|count| (1..=MAX_CONCURRENCY).contains(&count));
        check.require(holds, path, format_args!("must be an integer from 1 to {MAX_CONCURRENCY}"));
        given.map_or(default, |count| count as u32)
    };
    Pace {
        concurrency: within("concurrency", concurrency, default.concurrency),
        concurrency_per_site: within("concurrencyPerSite", per_site, default.concurrency_per_site),
    }
}
