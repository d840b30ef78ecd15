//! The queue of turns: its slots, its clock, and what it tells those who wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::dispatch::Cursor;
use super::lease::Runs;
use super::state::{RESUME, Start};
use super::{Budget, Change, Lease, RETRY_PAUSE};
use crate::session::{Message, Timestamp};
use crate::store::{Committed, Db, Error, Lane, Result, Session, State, Store, Turn, Wait};

/// Bounds how late a due time is noticed after the wall clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Capacity {
    pub max_runs: usize,
    pub daily_budget_usd: Option<f64>,
}

/// The queue of turns. Until [`Turns::start`] it only changes rows, which suits commands that run beside a server.
pub struct Turns {
    pub store: Store,
    pub budget: Option<Arc<Budget>>,
    pub(super) runs: Runs,
    pub(super) max_runs: usize,
    pub(super) cursor: Mutex<Cursor>,
    /// Where started turns go. `None` before the start and after the stop.
    pub(super) claims: Mutex<Option<mpsc::UnboundedSender<Claim>>>,
    pub(super) working: AtomicUsize,
    /// When the queue next needs a look.
    pub(super) alarm: watch::Sender<Timestamp>,
    slot_freed: Notify,
    /// Runs may have been started.
    pub(super) dispatched: Notify,
    /// Whether the runs that the last process left open are back on the queue.
    pub(super) has_recovered: AtomicBool,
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
    pub(super) _slot: Slot,
}

/// One of `ERRAND_MAX_RUNS`.
pub(super) struct Slot(pub Arc<Turns>);

impl Drop for Slot {
    fn drop(&mut self) {
        if self.0.working.fetch_sub(1, Ordering::AcqRel) == self.0.max_runs {
            self.0.slot_freed.notify_one();
        }
    }
}

impl Turns {
    pub fn new(store: Store, capacity: Capacity) -> Arc<Self> {
        Arc::new(Self {
            store,
            runs: Runs::default(),
            max_runs: capacity.max_runs,
            budget: capacity.daily_budget_usd.map(Budget::new),
            cursor: Mutex::default(),
            claims: Mutex::default(),
            working: AtomicUsize::new(0),
            alarm: watch::Sender::new(Timestamp::now()),
            slot_freed: Notify::new(),
            dispatched: Notify::new(),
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
                turns.dispatched.notify_one();
            }
            Ok(value)
        })
    }

    /// Yields whatever the last process left open, and from then on whatever is accepted.
    pub async fn start(self: &Arc<Self>) -> Result<mpsc::UnboundedReceiver<Claim>> {
        let billed = self.store.write(|tx| tx.bill_open_calls()).await;
        unless_unwritable(billed, "model calls that a crash cut off are not billed")?;
        if let Some(budget) = &self.budget {
            let now = Timestamp::now();
            budget.open_day(now, self.store.read(move |db| db.spent_on(now)).await?);
        }
        let (sender, claims) = mpsc::unbounded_channel();
        *self.claims.lock() = Some(sender);
        unless_unwritable(self.look().await, "open runs resume when there is room")?;
        tokio::spawn(self.clone().keep_time());
        tokio::spawn(self.clone().note_open_calls());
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

    /// Lets up to `most` of the turns that wait for a model go on.
    pub fn release_held(self: &Arc<Self>, model: &str, most: u32) -> Committed<()> {
        let model = model.to_owned();
        self.write(move |change| {
            change.queue_changed = true;
            change.release_held(Some(&model), most, RESUME)
        })
    }

    /// What the deployment lacks for the session's next turn to go on, or for a sub-agent that it waits on.
    pub fn waiting_for(&self, db: &Db, session: &Session) -> Result<Option<String>> {
        let Some(turn) = db.next_turn(session.key)? else { return Ok(None) };
        if turn.waits().any(|wait| matches!(wait, Wait::Children(_))) {
            for child in db.children(session)?.iter().filter(|child| child.outcome.is_none()) {
                if let Some(reason) = self.waiting_for(db, &db.session(child.key)?)? {
                    return Ok(Some(reason));
                }
            }
        }
        Ok(match turn.state {
            State::Parked => turn.progress.hold.map(|hold| hold.reason),
            State::Ready if turn.lane > Lane::BEGUN && self.is_out_of_budget(Timestamp::now()) => {
                self.budget.as_ref().map(|budget| budget.reason())
            }
            State::Ready if self.is_full() => {
                Some(format!("a free slot: ERRAND_MAX_RUNS={} runs are working", self.max_runs))
            }
            _ => None,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.working.load(Ordering::Acquire) >= self.max_runs
    }

    pub(super) fn is_out_of_budget(&self, now: Timestamp) -> bool {
        self.budget.as_ref().is_some_and(|budget| budget.is_spent(now))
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
                    _ = alarm.changed() => continue,
                    () = tokio::time::sleep(wait.min(LONGEST_SLEEP)) => {}
                    () = self.slot_freed.notified() => {}
                }
            }
            while self.look().await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

/// A full disk keeps the server neither from starting nor from stopping.
fn unless_unwritable(written: Result<()>, consequence: &str) -> Result<()> {
    let Err(error @ Error::Unwritable(_)) = &written else { return written };
    tracing::warn!(%error, "{consequence}");
    Ok(())
}
