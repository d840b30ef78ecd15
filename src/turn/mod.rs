//! A turn's state machine, from the message that is accepted to its ending. No other module changes a turn's row.
//!
//! `state` has the transitions as plain functions. [`Change`] applies them inside a transaction, with the messages, events
//! and webhooks that go with them, and [`Turns`] starts whatever that made due.

mod accept;
mod approvals;
mod batches;
mod budget;
mod charges;
mod dispatch;
mod ending;
mod entry;
mod guests;
mod inbox;
mod journal;
mod lease;
mod queue;
mod state;
mod status;
mod steering;
mod tasks;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

pub use accept::{ATTACHED, Accepted, Intent, NewTurn, Refusal, TITLE_CHARS, list_attachments};
pub use batches::{BatchInputs, NewBatch};
pub use budget::{Budget, Reservation};
pub use ending::{End, INTERRUPTED};
pub use entry::Entry;
pub use journal::Journal;
pub use lease::Lease;
pub use queue::{Capacity, Claim, Turns};
pub use state::{CallState, Start, call_states};
pub use status::{agent_status, deliverable, request_status};
pub use tasks::{NewRun, NewTask};

use crate::session::{Envelope, Event, EventKind};
use crate::store::{Result, Session, Turn, Tx};
use crate::traces::TurnTrace;

/// Between attempts to write to a disk that is full.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

fn trace_of(session: &Session, turn: &Turn) -> Option<TurnTrace> {
    TurnTrace::of(&turn.envelope(session), turn.terms.traceparent.as_deref())
}

/// A write transaction that may move turns from one state to another.
pub struct Change<'t, 'c> {
    tx: &'t mut Tx<'c>,
    turns: &'t Arc<Turns>,
    /// Whether a turn became ready or got a deadline, so that the queue needs a look.
    queue_changed: bool,
}

impl<'c> Deref for Change<'_, 'c> {
    type Target = Tx<'c>;

    fn deref(&self) -> &Tx<'c> {
        self.tx
    }
}

impl<'c> DerefMut for Change<'_, 'c> {
    fn deref_mut(&mut self) -> &mut Tx<'c> {
        self.tx
    }
}

impl Change<'_, '_> {
    /// Stores an event of a turn, and queues its webhook if the session asked for one.
    fn emit(&mut self, session: &Session, turn: u32, envelope: &Envelope, event: &Event) -> Result<()> {
        if let Some(callback) = &session.profile.callback
            && callback.events.iter().any(|&hook| EventKind::from(hook) == event.kind())
        {
            self.queue_delivery(session.key, callback, envelope, event)?;
        }
        self.insert_event(session.key, turn, envelope, event)
    }

    fn announce(&mut self, session: &Session, turn: &Turn, event: &Event) -> Result<()> {
        self.emit(session, turn.number, &turn.envelope(session), event)
    }

    /// Saves a turn that now waits in the queue.
    fn requeue(&mut self, turn: &Turn) -> Result<()> {
        self.queue_changed = true;
        self.save_turn(turn)
    }
}
