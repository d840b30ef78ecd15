//! What a run's model calls have cost. The run and whoever ends it share this, so a cancel bills the call in flight too.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Change, Reservation, Turns};
use crate::session::Usage;
use crate::store::{Result, State, Turn, Tx};

/// A crash loses the cost of a call that is younger than this.
const NOTE_INTERVAL: Duration = Duration::from_millis(500);

type Meter = Box<dyn Fn() -> Usage + Send>;

pub struct Charges {
    turn: u32,
    key_id: Option<i64>,
    amounts: Mutex<Amounts>,
}

#[derive(Default)]
struct Amounts {
    /// Of the whole turn, without the call in flight.
    total: Usage,
    /// By model, what is not yet in the day's spending.
    unbilled: Vec<(String, Usage)>,
    in_flight: Option<(String, Meter, Option<Reservation>)>,
    /// The tokens of the call in flight when it was last noted in the turn's row.
    noted: u64,
}

impl Amounts {
    /// The call in flight, if it has grown by an eighth since it was noted. So a long reply costs few writes.
    fn unnoted_call(&self) -> Option<(String, Usage)> {
        let (model, meter, _) = self.in_flight.as_ref()?;
        let usage = meter();
        (usage.tokens().saturating_sub(self.noted) > self.noted / 8).then(|| (model.clone(), usage))
    }

    /// Under one lock, so that the next call is never taken for noted.
    fn note_call(&mut self) -> Option<(String, Usage)> {
        self.unnoted_call().inspect(|(_, usage)| self.noted = usage.tokens())
    }
}

/// Charges inside a transaction. They are unbilled again unless it commits.
struct Uncommitted(Arc<Charges>, Vec<(String, Usage)>);

impl Drop for Uncommitted {
    fn drop(&mut self) {
        self.0.amounts.lock().unbilled.append(&mut self.1);
    }
}

impl Charges {
    pub(super) fn new(turn: &Turn, key_id: Option<i64>) -> Self {
        Self { turn: turn.number, key_id, amounts: Amounts { total: turn.progress.usage, ..Amounts::default() }.into() }
    }

    /// `meter` says what the call has used so far.
    pub fn begin_call(
        &self,
        model: &str,
        reservation: Option<Reservation>,
        meter: impl Fn() -> Usage + Send + 'static,
    ) {
        let mut amounts = self.amounts.lock();
        amounts.in_flight = Some((model.into(), Box::new(meter), reservation));
        amounts.noted = 0;
    }

    /// Charges the call in flight, if there is one, and returns the turn's total.
    pub fn end_call(&self) -> Usage {
        let mut amounts = self.amounts.lock();
        if let Some((model, meter, reservation)) = amounts.in_flight.take() {
            let usage = meter();
            reservation.into_iter().for_each(|reservation| reservation.settle(usage.cost_usd.unwrap_or(0.0)));
            amounts.total += usage;
            amounts.unbilled.extend((usage.tokens() > 0).then_some((model, usage)));
        }
        amounts.total
    }

    pub(super) fn has_unbilled(&self) -> bool {
        !self.amounts.lock().unbilled.is_empty()
    }

    /// Enters the calls that have ended in the day's spending.
    pub(super) fn bill(self: &Arc<Self>, tx: &mut Tx) -> Result<()> {
        let unbilled = std::mem::take(&mut self.amounts.lock().unbilled);
        let mut taken = Uncommitted(self.clone(), unbilled);
        taken.1.iter().try_for_each(|(model, usage)| tx.add_spending(self.key_id, model, *usage))?;
        tx.after_commit(move || {
            taken.1.clear();
            drop(taken);
        });
        Ok(())
    }
}

impl Turns {
    /// Notes the calls in flight in their turns' rows, all in one commit, so that the next start can bill them after a
    /// crash. No run waits for this.
    pub(super) async fn note_open_calls(self: Arc<Self>) {
        loop {
            if self.working.load(Ordering::Acquire) == 0 {
                self.dispatched.notified().await;
            }
            tokio::time::sleep(NOTE_INTERVAL).await;
            let runs = self.runs.sessions().into_iter().filter_map(|key| Some((key, self.runs.charges(key)?)));
            let due: Vec<_> = runs.filter(|(_, charges)| charges.amounts.lock().unnoted_call().is_some()).collect();
            if due.is_empty() {
                continue;
            }
            let noted = self.store.write(move |tx| {
                for (session, charges) in due {
                    // It is read again here, since a call that has ended meanwhile is billed already.
                    let Some((model, usage)) = charges.amounts.lock().note_call() else { continue };
                    tx.note_open_call(session, charges.turn, &model, usage)?;
                }
                Ok(())
            });
            let _ = noted.await;
        }
    }
}

impl Change<'_, '_> {
    /// Brings a running turn's usage up to this moment.
    pub(super) fn bill_interrupted(&mut self, turn: &mut Turn) -> Result<()> {
        match self.turns.runs.charges(turn.session) {
            Some(charges) if turn.state == State::Running && charges.turn == turn.number => {
                turn.progress.usage = charges.end_call();
                charges.bill(self)
            }
            _ => Ok(()),
        }
    }
}
