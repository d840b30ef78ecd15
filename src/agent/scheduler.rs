//! Starts the turns that are due, as far as there are slots, and stops them again.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};
use tracing::Instrument;

use super::journal::RETRY_PAUSE;
use super::{Settings, run};
use crate::provider::Providers;
use crate::session::{Origin, Timestamp};
use crate::store::{self, Claim, Db, End, Scheduler, SessionKey, State, Store, Tx};
use crate::tools::Toolbox;

const DAY_MS: i64 = 86_400_000;
const NEVER: Timestamp = Timestamp(i64::MAX);
/// Bounds how late a due time is noticed after the wall clock jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub struct Agent {
    pub settings: Settings,
    pub providers: Providers,
    pub toolbox: Arc<Toolbox>,
    pub(super) store: Store,
    runtime: Handle,
    working: AtomicUsize,
    tasks: Mutex<HashMap<SessionKey, Task>>,
    /// When the queue next needs a look.
    alarm: watch::Sender<Timestamp>,
    slot_freed: Notify,
    /// Whether the runs that the last process left open are back on the queue.
    has_recovered: AtomicBool,
    stopping: AtomicBool,
}

struct Task {
    /// Dropping it stops the run.
    halt: Option<oneshot::Sender<()>>,
    /// Closed once nothing of the session's runs is still at work.
    alive: watch::Sender<()>,
}

/// One of `ERRAND_MAX_RUNS`.
struct Slot(Arc<Agent>);

impl Drop for Slot {
    fn drop(&mut self) {
        if self.0.working.fetch_sub(1, Ordering::AcqRel) == self.0.settings.max_runs {
            self.0.slot_freed.notify_one();
        }
    }
}

impl Agent {
    /// Picks up whatever the last process left open, and from then on whatever is accepted.
    pub async fn start(settings: Settings, providers: Providers, toolbox: Arc<Toolbox>) -> store::Result<Arc<Self>> {
        let agent = Arc::new(Self {
            settings,
            providers,
            store: toolbox.store.clone(),
            toolbox,
            runtime: Handle::current(),
            working: AtomicUsize::new(0),
            tasks: Mutex::default(),
            alarm: watch::Sender::new(Timestamp::now()),
            slot_freed: Notify::new(),
            has_recovered: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        });
        agent.store.set_scheduler(agent.clone());
        unless_unwritable(agent.look().await, "open runs resume when there is room")?;
        tokio::spawn(agent.clone().keep_time());
        Ok(agent)
    }

    /// Interrupts every run so that the next start resumes it.
    pub async fn stop(&self) -> store::Result<()> {
        self.stopping.store(true, Ordering::Release);
        self.tasks.lock().clear();
        let requeued = self.store.write(|tx| tx.requeue_running(false).map(drop));
        unless_unwritable(requeued.await, "the next start resumes open runs as after a crash")
    }

    /// Waits until a halted session's run can no longer touch its files.
    pub async fn quiet(&self, session: SessionKey) {
        let alive = self.tasks.lock().get(&session).map(|task| task.alive.clone());
        if let Some(alive) = alive {
            alive.closed().await;
        }
    }

    /// What keeps new runs from starting, if the deployment does.
    pub fn hold(&self, db: &Db) -> store::Result<Option<String>> {
        let full = self.working.load(Ordering::Acquire) >= self.settings.max_runs;
        let no_slot = || format!("a free slot: ERRAND_MAX_RUNS={} runs are working", self.settings.max_runs);
        let no_money = |budget| format!("the next UTC day: ERRAND_DAILY_BUDGET_USD={budget} is spent");
        Ok(self.spent_budget(db)?.map(no_money).or_else(|| full.then(no_slot)))
    }

    fn spent_budget(&self, db: &Db) -> store::Result<Option<f64>> {
        let Some(budget) = self.settings.daily_budget_usd else { return Ok(None) };
        Ok((db.spent_on(Timestamp::now())? >= budget).then_some(budget))
    }

    fn look(&self) -> store::Committed<()> {
        self.store.write(|tx| {
            tx.wake_scheduler();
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

    fn set_alarm(&self, time: Timestamp) {
        self.alarm.send_if_modified(|alarm| std::mem::replace(alarm, time) != time);
    }

    /// Comes before the first claim, however long a full disk puts that off.
    fn recover(self: &Arc<Self>, tx: &mut Tx) -> store::Result<()> {
        if !self.has_recovered.load(Ordering::Acquire) {
            let (agent, runs) = (self.clone(), tx.requeue_running(true)?);
            tx.after_commit(move || {
                agent.has_recovered.store(true, Ordering::Release);
                if runs > 0 {
                    tracing::warn!(runs, "resuming runs after an unclean stop");
                }
            });
        }
        Ok(())
    }

    /// Returns when the next turn falls due.
    fn start_due_turns(self: &Arc<Self>, tx: &mut Tx) -> store::Result<Timestamp> {
        self.recover(tx)?;
        let mut next = NEVER;
        let lanes = [State::Parked, State::Ready].map(|state| [(state, Origin::Person), (state, Origin::External)]);
        for (state, origin) in lanes.into_iter().flatten() {
            while let Some(head) = tx.head(state, origin)? {
                if head.due_at > tx.now {
                    next = next.min(head.due_at);
                    break;
                } else if state == State::Parked {
                    tx.or_postpone(head, |tx| tx.expire(head))?;
                } else if head.is_new_run() && self.spent_budget(tx)?.is_some() {
                    next = next.min(Timestamp((tx.now.0 / DAY_MS + 1) * DAY_MS));
                    break;
                } else if self.working.load(Ordering::Acquire) >= self.settings.max_runs {
                    break;
                } else if let Some(claim) = tx.or_postpone(head, |tx| tx.claim(head))? {
                    self.working.fetch_add(1, Ordering::AcqRel);
                    let slot = Slot(self.clone());
                    tx.after_commit(move || slot.0.clone().launch(Box::new(claim), slot));
                } else {
                    // Its ending may have made a turn ready in a lane already passed.
                    next = tx.now;
                }
            }
        }
        Ok(next)
    }

    fn launch(self: Arc<Self>, claim: Box<Claim>, slot: Slot) {
        let (session, turn) = (claim.session.key, claim.turn.number);
        let (halt, halted) = oneshot::channel();
        let (alive, presence) = {
            let mut tasks = self.tasks.lock();
            let task = tasks.entry(session).or_insert_with(|| Task { halt: None, alive: watch::Sender::new(()) });
            task.halt = Some(halt);
            (task.alive.clone(), task.alive.subscribe())
        };
        let span = tracing::info_span!("run", session = %claim.session.id, run = %claim.turn.run_id);
        let runtime = self.runtime.clone();
        let supervise = async move {
            let run = Box::pin(AssertUnwindSafe(run::execute(self.clone(), claim, presence)).catch_unwind());
            let fault = tokio::select! {
                biased;
                _ = halted => None,
                ended = run => match ended {
                    Ok(Ok(()) | Err(store::Error::Closed)) => None,
                    Ok(Err(error)) => Some(error.to_string()),
                    Err(_) => Some("a panic".into()),
                },
            };
            if let Some(fault) = fault {
                self.abandon(session, turn, &fault).await;
            }
            drop(slot);
            alive.closed().await;
            let mut tasks = self.tasks.lock();
            if tasks.get(&session).is_some_and(|task| task.alive.is_closed()) {
                tasks.remove(&session);
            }
        };
        runtime.spawn(supervise.instrument(span));
    }

    /// Ends a run that broke down, so that its session does not read as busy for ever.
    async fn abandon(&self, session: SessionKey, number: u32, fault: &str) {
        tracing::error!(fault, "a run broke down");
        let end = move |tx: &mut Tx| match tx.turn(session, number)? {
            turn if turn.state == State::Running => {
                tx.finish(&tx.session(session)?, turn, End::errored("internal error; the server's log has the cause"))
            }
            _ => Ok(()),
        };
        while let Err(store::Error::Unwritable(_)) = self.store.write(end).await {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// A full disk keeps the server neither from starting nor from stopping.
fn unless_unwritable(written: store::Result<()>, consequence: &str) -> store::Result<()> {
    let Err(error @ store::Error::Unwritable(_)) = &written else { return written };
    tracing::warn!(%error, "{consequence}");
    Ok(())
}

impl Scheduler for Agent {
    fn dispatch(self: Arc<Self>, tx: &mut Tx) -> store::Result<()> {
        let next = if self.stopping.load(Ordering::Acquire) { Ok(NEVER) } else { self.start_due_turns(tx) };
        let next = next.inspect_err(|_| self.set_alarm(tx.now + RETRY_PAUSE))?;
        tx.after_commit(move || self.set_alarm(next));
        Ok(())
    }

    fn halt(&self, session: SessionKey) {
        if let Some(task) = self.tasks.lock().get_mut(&session) {
            task.halt = None;
        }
    }
}
