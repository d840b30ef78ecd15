//! What a run's model calls have cost. The run and whoever ends it share this, so a cancel bills the call in flight too.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Change, Reservation};
use crate::session::Usage;
use crate::store::{Result, State, Turn, Tx};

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
        self.amounts.lock().in_flight = Some((model.into(), Box::new(meter), reservation));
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
