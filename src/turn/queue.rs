//! Starts the turns that are due, as far as there are slots.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::lease::Runs;
use super::state::{self, MAX_RESTARTS, RESUME, Start};
use super::{Change, End, Lease, RETRY_PAUSE};
use crate::session::{Event, Message, Origin, Timestamp};
use crate::store::{Committed, Db, Error, Head, Result, State, Store, Turn, Tx};

/// Bounds how late a due time is noticed after the wall clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);
const POSTPONEMENT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Capacity {
    pub max_runs: usize,
    pub daily_budget_usd: Option<f64>,
}

/// The queue of turns. Until [`Turns::start`] it only changes rows, which suits commands that run beside a server.
pub struct Turns {
    pub(super) store: Store,
    pub(super) runs: Runs,
    pub capacity: Capacity,
    /// Where started turns go. `None` before the start and after the stop.
    claims: Mutex<Option<mpsc::UnboundedSender<Claim>>>,
    working: AtomicUsize,
    /// When the queue next needs a look.
    alarm: watch::Sender<Timestamp>,
    slot_freed: Notify,
    /// Whether the runs that the last process left open are back on the queue.
    has_recovered: AtomicBool,
}

/// A turn that is now running.
pub struct Claim {
    pub lease: Arc<Lease>,
    pub turn: Turn,
    pub start: Start,
    /// The transcript of a session's very first run, which saves that run a read.
    pub transcript: Option<Vec<Message>>,
    /// Resolves when someone else has closed the run.
    pub halted: oneshot::Receiver<()>,
    _slot: Slot,
}

/// One of `ERRAND_MAX_RUNS`.
struct Slot(Arc<Turns>);

impl Drop for Slot {
    fn drop(&mut self) {
        if self.0.working.fetch_sub(1, Ordering::AcqRel) == self.0.capacity.max_runs {
            self.0.slot_freed.notify_one();
        }
    }
}

impl Turns {
    pub fn new(store: Store, capacity: Capacity) -> Arc<Self> {
        Arc::new(Self {
            store,
            runs: Runs::default(),
            capacity,
            claims: Mutex::default(),
            working: AtomicUsize::new(0),
            alarm: watch::Sender::new(Timestamp::now()),
            slot_freed: Notify::new(),
            has_recovered: AtomicBool::new(false),
        })
    }

    /// Applies `job`, and starts what it made due in the same commit.
    pub fn write<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&mut Change) -> Result<T> + Send + 'static,
    ) -> Committed<T> {
        let turns = self.clone();
        self.store.write(move |tx| {
            let mut change = Change { tx, turns: &turns, queue_changed: false };
            let value = job(&mut change)?;
            if change.queue_changed {
                turns.dispatch(tx);
            }
            Ok(value)
        })
    }

    /// Yields whatever the last process left open, and from then on whatever is accepted.
    pub async fn start(self: &Arc<Self>) -> Result<mpsc::UnboundedReceiver<Claim>> {
        let (sender, claims) = mpsc::unbounded_channel();
        *self.claims.lock() = Some(sender);
        unless_unwritable(self.look().await, "open runs resume when there is room")?;
        tokio::spawn(self.clone().keep_time());
        Ok(claims)
    }

    /// Interrupts every run so that the next start resumes it.
    pub async fn stop(self: &Arc<Self>) -> Result<()> {
        *self.claims.lock() = None;
        let requeued = self.write(|change| {
            for session in change.turns.runs.sessions() {
                let Some(mut turn) = change.current_turn(session)? else { continue };
                change.bill_interrupted(&mut turn)?;
                change.save_turn(&turn)?;
            }
            change.requeue_running(false, RESUME).map(drop)
        });
        let requeued = requeued.await;
        self.runs.sessions().into_iter().for_each(|session| self.runs.halt(session));
        unless_unwritable(requeued, "the next start resumes open runs as after a crash")
    }

    /// What keeps new runs from starting, if the deployment does.
    pub fn hold(&self, db: &Db) -> Result<Option<String>> {
        let no_slot = || format!("a free slot: ERRAND_MAX_RUNS={} runs are working", self.capacity.max_runs);
        let no_money = |budget| format!("the next UTC day: ERRAND_DAILY_BUDGET_USD={budget} is spent");
        Ok(self.spent_budget(db)?.map(no_money).or_else(|| self.is_full().then(no_slot)))
    }

    fn is_full(&self) -> bool {
        self.working.load(Ordering::Acquire) >= self.capacity.max_runs
    }

    fn spent_budget(&self, db: &Db) -> Result<Option<f64>> {
        let Some(budget) = self.capacity.daily_budget_usd else { return Ok(None) };
        Ok((db.spent_on(Timestamp::now())? >= budget).then_some(budget))
    }

    fn look(self: &Arc<Self>) -> Committed<()> {
        self.write(|change| {
            change.queue_changed = true;
            Ok(())
        })
    }

    async fn keep_time(self: Arc<Self>) {
        let mut alarm = self.alarm.subscribe();
        loop {
            let wait = alarm.borrow_and_update().from_now();
            if !wait.is_zero() {
                tokio::select! {
                    _ = tokio::time::timeout(wait.min(LONGEST_SLEEP), alarm.changed()) => continue,
                    () = self.slot_freed.notified() => {}
                }
            }
            while self.look().await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// A failure here leaves the job that came before it alone.
    fn dispatch(self: &Arc<Self>, tx: &mut Tx) {
        let next = match self.claims.lock().clone() {
            Some(claims) => tx.savepoint(|tx| self.start_due_turns(tx, &claims)).unwrap_or_else(|error| {
                tracing::error!(%error, "waiting turns could not be started");
                tx.now + RETRY_PAUSE
            }),
            None => Timestamp::NEVER,
        };
        let turns = self.clone();
        tx.after_commit(move || _ = turns.alarm.send_if_modified(|alarm| std::mem::replace(alarm, next) != next));
    }

    /// Returns when the next turn falls due.
    fn start_due_turns(self: &Arc<Self>, tx: &mut Tx, claims: &mpsc::UnboundedSender<Claim>) -> Result<Timestamp> {
        self.recover(tx)?;
        let mut next = Timestamp::NEVER;
        let lanes = [State::Parked, State::Ready].map(|state| [(state, Origin::Person), (state, Origin::External)]);
        for (state, origin) in lanes.into_iter().flatten() {
            while let Some(head) = tx.head(state, origin)? {
                if head.due_at > tx.now {
                    next = next.min(head.due_at);
                    break;
                } else if state == State::Parked {
                    self.or_postpone(tx, head, |change| change.expire(head))?;
                } else if head.due_at != RESUME && self.spent_budget(tx)?.is_some() {
                    next = next.min(tx.now.next_day());
                    break;
                } else if self.is_full() {
                    break;
                } else if !self.or_postpone(tx, head, |change| change.claim(head, claims.clone()))? {
                    // Its ending may have made a turn ready in a lane already passed.
                    next = tx.now;
                }
            }
        }
        Ok(next)
    }

    /// Comes before the first claim, however long a full disk puts that off.
    fn recover(self: &Arc<Self>, tx: &mut Tx) -> Result<()> {
        // A run that holds a slot was claimed by this process, earlier in the same transaction.
        if !self.has_recovered.load(Ordering::Acquire) && self.working.load(Ordering::Acquire) == 0 {
            let (turns, runs) = (self.clone(), tx.requeue_running(true, RESUME)?);
            tx.after_commit(move || {
                turns.has_recovered.store(true, Ordering::Release);
                if runs > 0 {
                    tracing::warn!(runs, "resuming runs after an unclean stop");
                }
            });
        }
        Ok(())
    }

    /// Does `job` for the first in a line. If its rows are damaged it steps back, so that the others can pass.
    fn or_postpone<T: Default>(
        self: &Arc<Self>,
        tx: &mut Tx,
        head: Head,
        job: impl FnOnce(&mut Change) -> Result<T>,
    ) -> Result<T> {
        match tx.savepoint(|tx| job(&mut Change { tx, turns: self, queue_changed: false })) {
            Err(error @ (Error::Failed(_) | Error::NotFound(_))) if tx.is_open() => {
                tracing::error!(%error, session = head.session.0, turn = head.turn, "a turn could not be started");
                tx.postpone(head, tx.now + POSTPONEMENT).map(|()| T::default())
            }
            result => result,
        }
    }
}

impl Change<'_, '_> {
    fn expire(&mut self, head: Head) -> Result<()> {
        self.answer(&self.session(head.session)?, self.turn(head.session, head.turn)?, None, Origin::External, None)
    }

    /// Starts or resumes a ready turn. False means that it ended instead.
    fn claim(&mut self, head: Head, claims: mpsc::UnboundedSender<Claim>) -> Result<bool> {
        let (session, mut turn) = (self.session(head.session)?, self.turn(head.session, head.turn)?);
        let start = state::start(&mut turn);
        if start == Start::GiveUp {
            let error = format!("the run made no progress across {MAX_RESTARTS} unclean restarts of the server");
            return self.finish(&session, turn.number, End::errored(error)).map(|()| false);
        }
        self.take_inbox(&session, &turn)?;
        turn.progress.has_attachments = self.has_attachments(session.key, turn.number)?;
        if start == Start::NewRun {
            self.announce(&session, &turn, &Event::RunStarted { lifecycle: turn.lifecycle(&session) })?;
        }
        self.save_turn(&turn)?;
        let is_first = start == Start::NewRun && turn.number == 1 && turn.attempt == 1;
        let transcript = is_first.then(|| self.messages(session.key, Default::default(), u32::MAX)).transpose()?;
        self.turns.working.fetch_add(1, Ordering::AcqRel);
        let slot = Slot(self.turns.clone());
        self.after_commit(move || {
            let (lease, halted) = Lease::grant(slot.0.clone(), session, &turn);
            let _ = claims.send(Claim { lease, turn, start, transcript, halted, _slot: slot });
        });
        Ok(true)
    }
}

/// A full disk keeps the server neither from starting nor from stopping.
fn unless_unwritable(written: Result<()>, consequence: &str) -> Result<()> {
    let Err(error @ Error::Unwritable(_)) = &written else { return written };
    tracing::warn!(%error, "{consequence}");
    Ok(())
}
