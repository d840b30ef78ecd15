//! Which turns start next: people's, then those that have begun and their children, then each key's in turn.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::queue::Slot;
use super::state::{self, MAX_RESTARTS, RESUME, Start};
use super::{Change, Claim, End, Lease, RETRY_PAUSE, Refusal, Turns};
use crate::session::{Event, Origin, Timestamp};
use crate::store::{Error, Head, Lane, Result, Tx};

const POSTPONEMENT: Duration = Duration::from_secs(60);
/// A smaller step back of the wall clock delays nothing much.
const CLOCK_TOLERANCE_MS: i64 = 1000;

/// What one look at the queue leaves for the next.
pub(super) struct Cursor {
    /// The key that was served last.
    lane: Lane,
    clocks: (Instant, Timestamp),
}

impl Default for Cursor {
    fn default() -> Self {
        Self { lane: Lane::BEGUN, clocks: (Instant::now(), Timestamp::now()) }
    }
}

impl Turns {
    /// A failure here leaves the job that came before it alone.
    pub(super) fn dispatch(self: &Arc<Self>, tx: &mut Tx) {
        let claims = self.claims.lock().clone();
        let next = claims.map_or(Ok(Timestamp::NEVER), |claims| tx.savepoint(|tx| self.start_due_turns(tx, &claims)));
        let next = next.unwrap_or_else(|error| {
            tracing::error!(%error, "waiting turns could not be started");
            tx.now + RETRY_PAUSE
        });
        let turns = self.clone();
        tx.after_commit(move || _ = turns.alarm.send_if_modified(|alarm| std::mem::replace(alarm, next) != next));
    }

    /// Returns when the queue next needs a look.
    fn start_due_turns(self: &Arc<Self>, tx: &mut Tx, claims: &mpsc::UnboundedSender<Claim>) -> Result<Timestamp> {
        self.recover(tx)?;
        self.follow_clock(tx)?;
        let mut next = Timestamp::NEVER;
        while let Some(head) = tx.first_parked()? {
            if head.due_at > tx.now {
                next = head.due_at;
                break;
            }
            self.or_postpone(tx, head, |change| change.expire(head))?;
        }
        while !self.is_full() {
            let Some(head) = self.next_ready(tx)? else { break };
            if !self.or_postpone(tx, head, |change| change.claim(head, claims.clone()))? {
                // It was put off or ended, and either may have changed what is due first.
                next = tx.now;
            }
        }
        Ok(if self.is_out_of_budget(tx.now) { next.min(tx.now.next_day()) } else { next })
    }

    /// A ready turn's due time only orders its lane, so no change of the clock can hold it back.
    fn next_ready(&self, tx: &Tx) -> Result<Option<Head>> {
        let Some(first) = tx.first_ready(Lane(i64::MIN))? else { return Ok(None) };
        if first.lane <= Lane::BEGUN {
            return Ok(Some(first));
        } else if self.is_out_of_budget(tx.now) {
            return Ok(None);
        }
        let mut cursor = self.cursor.lock();
        let head = tx.first_ready(cursor.lane)?.unwrap_or(first);
        cursor.lane = head.lane;
        Ok(Some(head))
    }

    /// When the wall clock is set back, moves every deadline with it, so that no wait grows.
    fn follow_clock(&self, tx: &mut Tx) -> Result<()> {
        let now = (Instant::now(), Timestamp::now());
        let (steady, wall) = std::mem::replace(&mut self.cursor.lock().clocks, now);
        let step = now.1.0 - (wall + (now.0 - steady)).0;
        if step < -CLOCK_TOLERANCE_MS { tx.shift_due_times(step) } else { Ok(()) }
    }

    /// Comes before the first claim, however long a full disk puts that off.
    fn recover(self: &Arc<Self>, tx: &mut Tx) -> Result<()> {
        // A run that holds a slot was claimed by this process, earlier in the same transaction.
        if !self.has_recovered.load(Ordering::Acquire) && self.working.load(Ordering::Acquire) == 0 {
            let (turns, runs) = (self.clone(), tx.requeue_running(true, RESUME)?);
            // The settings may have changed, and the outage may be over.
            tx.release_held(None, u32::MAX, RESUME)?;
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
        let mut turn = self.turn(head.session, head.turn)?;
        if turn.question().is_some() {
            return self.answer(&self.session(head.session)?, turn, None, Origin::External, None);
        }
        if turn.waits_for_approval() {
            return self.expire_approvals(&self.session(head.session)?);
        }
        state::promote(&mut turn, head.due_at);
        self.save_turn(&turn)
    }

    /// Starts or resumes a ready turn. False means that it ended instead.
    fn claim(&mut self, head: Head, claims: mpsc::UnboundedSender<Claim>) -> Result<bool> {
        let (session, mut turn) = (self.session(head.session)?, self.turn(head.session, head.turn)?);
        if !self.fit_to_link(session.key, turn.number, &mut turn.terms)? {
            let end = End::errored(Refusal::AllowanceSpent.to_string());
            return self.finish(&session, turn.number, end).map(|()| false);
        }
        let start = state::start(&mut turn);
        if start == Start::GiveUp {
            let error = format!("the run made no progress across {MAX_RESTARTS} unclean restarts of the server");
            return self.finish(&session, turn.number, End::errored(error)).map(|()| false);
        }
        let is_steered = self.take_inbox(&session, &turn)?;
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
            if is_steered {
                lease.live.steering.raise();
            }
            let _ = claims.send(Claim { lease, turn, start, transcript, halted, _slot: slot });
        });
        Ok(true)
    }
}
