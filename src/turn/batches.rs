//! Feeding a batch's inputs to the queue, a few at a time.
//!
//! An input's session is made in the commit that marks it running, and the commit that ends its turn also counts it,
//! starts the next and queues the webhook. So no worker has a place to lose, and a restart has nothing to recover.

use super::{Change, NewRun};
use crate::session::{
    BATCH_COMPLETED, BatchCompleted, BatchCompletedWebhook, BatchId, BatchState, BatchStatus, BatchUrls, Callback,
    Counts, InputState, Limits, Origin, Outcome, Pace, Share, Usage,
};
use crate::store::{Batch, InputFilter, InputList, Pending, Result, Session, Task, TaskVersion, Turn};

const MAX_CHANGED_KEYS_BYTES: usize = 48 * 1024;

pub enum BatchInputs {
    Given(Box<InputList>),
    /// Those that the task with this key holds.
    OfTask(i64),
}

pub struct NewBatch {
    /// Stored with the batch if it belongs to no task.
    pub version: TaskVersion,
    pub inputs: BatchInputs,
    pub pace: Pace,
    pub limits: Limits,
    /// In place of the task's, with whether each session sends its events too.
    pub callback: Option<(Callback, bool)>,
    pub key_id: Option<i64>,
    pub idempotency_key: Option<String>,
    pub is_scheduled: bool,
}

impl NewBatch {
    pub fn of_task(task: &Task, version: TaskVersion, inputs: BatchInputs) -> Self {
        let (pace, limits, key_id) = (task.plan.pace, task.plan.limits, task.key_id);
        Self { version, inputs, pace, limits, callback: None, key_id, idempotency_key: None, is_scheduled: false }
    }
}

impl Change<'_, '_> {
    pub fn create_batch(&mut self, new: NewBatch) -> Result<Batch> {
        let NewBatch { version, inputs, pace, limits, callback, key_id, idempotency_key, is_scheduled } = new;
        // A saved version may have been replaced and released since it was read.
        let is_stored = version.task.is_some() && self.has_task_version(version.key)?;
        let version_key = if is_stored { version.key } else { self.add_task_version(&version)? };
        let (callback, announces_inputs) =
            callback.map_or((version.profile.callback, version.announces_inputs), |(given, each)| (Some(given), each));
        let status = BatchStatus {
            batch_id: BatchId::mint(),
            task_version: version.task.map(|_| version.number),
            task: version.name,
            scheduled: is_scheduled,
            status: BatchState::Running,
            outcome: None,
            counts: Counts::default(),
            usage: Usage::default(),
            limits,
            pace,
            created_at: self.now,
            completed_at: None,
        };
        let (task, ledger) = (version.task, Default::default());
        let mut batch = Batch {
            key: 0,
            task,
            version_key,
            key_id,
            waiting_since: None,
            status,
            ledger,
            announces_inputs,
            callback,
        };
        batch.key = self.add_batch(&batch, idempotency_key.as_deref())?;
        let total = match inputs {
            BatchInputs::Given(list) => self.add_batch_inputs(batch.key, &list).map(|()| list.count())?,
            BatchInputs::OfTask(task) => self.copy_task_inputs(task, batch.key)? as u32,
        };
        batch.status.counts = Counts { total, pending: total, ..Counts::default() };
        self.feed(&mut batch)?;
        Ok(batch)
    }

    /// Returns how many inputs it stopped or kept from starting.
    pub fn cancel_batch(&mut self, mut batch: Batch) -> Result<u32> {
        let Counts { pending, running, .. } = batch.status.counts;
        if batch.status.status == BatchState::Running {
            self.give_up(&mut batch, Outcome::Cancelled)?;
            self.save_standing(&mut batch)?;
            for session in self.running_sessions(batch.key)? {
                self.cancel(&self.session(session)?)?;
            }
        }
        Ok(pending + running)
    }

    /// Makes the failed inputs pending again, and returns how many there were.
    pub fn retry_batch(&mut self, mut batch: Batch) -> Result<u32> {
        let (retried, status) =
            (self.move_inputs(batch.key, InputState::Failed, InputState::Pending)?, &mut batch.status);
        if retried > 0 {
            (status.counts.pending, status.counts.failed) = (status.counts.pending + retried, 0);
            (status.status, status.outcome, status.completed_at) = (BatchState::Running, None, None);
        }
        self.feed(&mut batch).map(|()| retried)
    }

    /// Counts a turn that has ended toward its batch, if it has one, and passes on the place that it held.
    pub(super) fn end_task_run(&mut self, session: &Session, turn: &Turn) -> Result<()> {
        let Some(run) = turn.terms.reuse.map(|_| self.task_run(session.key)).transpose()?.flatten() else {
            return Ok(());
        };
        let Some(place) = run.place.filter(|_| turn.number == 1) else { return Ok(()) };
        let (mut batch, is_ready) = (self.batch(place.0)?, run.produced_by.is_some());
        let state = if is_ready { InputState::Ready } else { InputState::Failed };
        self.set_input_state(place, state, session.key, run.has_changed())?;
        let BatchStatus { counts, usage, limits, .. } = &mut batch.status;
        counts.running -= 1;
        *(if is_ready { &mut counts.ready } else { &mut counts.failed }) += 1;
        counts.changed += u32::from(run.has_changed());
        *usage += turn.progress.usage;
        let reserved = limits.max_cost_usd.and(turn.terms.limits.max_cost_usd).filter(|_| counts.running > 0);
        let reserved = reserved.unwrap_or(batch.ledger.reserved_usd);
        batch.ledger.settle(reserved, turn.progress.usage.cost_usd.unwrap_or(0.0));
        self.save_standing(&mut batch)?;
        // Another batch may have waited longer for the same site.
        for key in self.waiting_batches()? {
            if self.inputs_running()? >= self.batch_slots() {
                break;
            }
            let mut batch = self.batch(key)?;
            self.feed(&mut batch)?;
        }
        Ok(())
    }

    /// How many inputs of all batches may run. A quarter of the server's slots is always left to others.
    fn batch_slots(&self) -> u32 {
        let slots = u32::try_from(self.turns.max_runs).unwrap_or(u32::MAX);
        slots - slots / 4
    }

    /// How many more of its inputs may run, were it the only batch.
    fn free_places(&self, batch: &Batch) -> u32 {
        batch.status.pace.concurrency.min(self.batch_slots()).saturating_sub(batch.status.counts.running)
    }

    /// Starts as many inputs as its pace, their sites and its budget allow.
    fn feed(&mut self, batch: &mut Batch) -> Result<()> {
        if batch.status.counts.pending > 0 && self.is_revoked(batch.key_id)? {
            self.give_up(batch, Outcome::Cancelled)?;
        }
        let mut lane = 0;
        while self.free_places(batch) > 0
            && self.inputs_running()? < self.batch_slots()
            && let Some(Pending { position, lane: next, site }) = self.pending_input(batch.key, lane)?
        {
            let on_site = site.map(|site| self.inputs_running_on(&site)).transpose()?.unwrap_or(0);
            if on_site >= batch.status.pace.concurrency_per_site {
                lane = next + 1;
            } else if !self.start_input(batch, position)? {
                break;
            }
        }
        self.save_standing(batch)
    }

    /// False if the budget holds it back.
    fn start_input(&mut self, batch: &mut Batch, position: u32) -> Result<bool> {
        let mut version = self.task_version(batch.version_key)?;
        let (BatchStatus { limits, usage, counts, .. }, own) = (&batch.status, version.assignment.limits);
        let mut max_cost_usd = own.max_cost_usd;
        if let Some(budget) = limits.max_cost_usd {
            let (spent, places) = (usage.cost_usd.unwrap_or(0.0), self.free_places(batch).min(counts.pending));
            match batch.ledger.share(budget, spent, counts.running, places, own.max_cost_usd) {
                Share::Granted(share) => {
                    (max_cost_usd, batch.ledger.reserved_usd) = (Some(share), batch.ledger.reserved_usd + share)
                }
                Share::Wait => return Ok(false),
                Share::Spent => return self.give_up(batch, Outcome::Errored).map(|()| false),
            }
        }
        // Nobody is there to answer a question.
        version.assignment.limits = Limits { max_cost_usd, max_wait_seconds: Some(0.0), ..limits.or(own) };
        version.profile.callback = batch.callback.clone().filter(|_| batch.announces_inputs);
        let ((input, files), place) = (self.batch_input(batch.key, position)?, (batch.key, position));
        let (key_id, origin) = (batch.key_id, Origin::External);
        let run = NewRun { input, files, key_id, origin, idempotency_key: None, traceparent: None, place: Some(place) };
        let (_, session) = self.run_task(version, run)?;
        self.set_input_state(place, InputState::Running, session, false)?;
        let counts = &mut batch.status.counts;
        (counts.pending, counts.running, batch.waiting_since) = (counts.pending - 1, counts.running + 1, None);
        Ok(true)
    }

    /// Fails every input that has not started.
    fn give_up(&mut self, batch: &mut Batch, outcome: Outcome) -> Result<()> {
        batch.status.counts.failed += self.move_inputs(batch.key, InputState::Pending, InputState::Failed)?;
        (batch.status.counts.pending, batch.status.outcome) = (0, Some(outcome));
        Ok(())
    }

    /// Saves the batch, and completes it if nothing is left to do.
    fn save_standing(&mut self, batch: &mut Batch) -> Result<()> {
        let Counts { pending, running, .. } = batch.status.counts;
        let is_waiting = pending > 0 && self.free_places(batch) > 0;
        batch.waiting_since = is_waiting.then(|| batch.waiting_since.unwrap_or(self.now));
        if pending + running == 0 && batch.status.status == BatchState::Running {
            (batch.status.status, batch.status.completed_at) = (BatchState::Completed, Some(self.now));
            batch.status.outcome.get_or_insert(Outcome::Succeeded);
            self.announce_completion(batch)?;
            self.wake_scheduler();
        }
        self.save_batch(batch)
    }

    fn announce_completion(&mut self, batch: &Batch) -> Result<()> {
        let Some(callback) = &batch.callback else { return Ok(()) };
        let (filter, mut bytes) = (InputFilter { changed: Some(true), ..InputFilter::default() }, 0);
        let changed = self.batch_inputs(batch.key, &filter, 0, batch.status.counts.changed.min(10_000))?;
        let changed_keys = changed.into_iter().map(|row| row.input.key).take_while(|key| {
            bytes += serde_json::json!(key).to_string().len() + 1;
            bytes <= MAX_CHANGED_KEYS_BYTES
        });
        let (batch_id, status) = (batch.status.batch_id.clone(), batch.status.clone());
        let data =
            BatchCompleted { urls: BatchUrls::of(&batch_id), batch: status, changed_keys: changed_keys.collect() };
        let body = BatchCompletedWebhook { event: BATCH_COMPLETED, batch_id, timestamp: self.now, data };
        self.queue_batch_delivery(batch.key, callback, &body)
    }
}
