//! A run's right to write, and the list of the runs that hold one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::charges::Charges;
use super::steering::SteeringFlag;
use super::{Change, Turns, trace_of};
use crate::session::{Envelope, Event, EventKind, MessageId, Timestamp};
use crate::store::{Committed, Error, Frame, Place, Result, Session, SessionKey, Store, Turn, Tx};
use crate::traces::TurnTrace;

/// Whatever may still touch the session's rows or files holds this, blocking work that outlives a cancel too.
pub struct Lease {
    pub session: Arc<Session>,
    pub turn: u32,
    pub envelope: Envelope,
    pub charges: Arc<Charges>,
    pub trace: Option<TurnTrace>,
    pub live: Arc<LiveRun>,
    pub(super) turns: Arc<Turns>,
    presence: watch::Receiver<()>,
}

/// What a run shares with the world outside it in memory alone.
#[derive(Default)]
pub struct LiveRun {
    pub steering: SteeringFlag,
    /// The newest reply as far as it has come, and the message that it will be.
    reply: Mutex<(MessageId, String)>,
}

#[derive(Default)]
pub(super) struct Runs(Mutex<HashMap<SessionKey, Holder>>);

/// A session's newest run.
struct Holder {
    /// Dropping it stops the run.
    halt: Option<oneshot::Sender<()>>,
    charges: Arc<Charges>,
    live: Arc<LiveRun>,
    /// Closed once no lease of the session is left, of this run or an earlier one.
    presence: watch::Sender<()>,
}

impl Lease {
    /// The receiver resolves when someone else has closed the run.
    pub(super) fn grant(turns: Arc<Turns>, session: Session, turn: &Turn) -> (Arc<Self>, oneshot::Receiver<()>) {
        let ((halt, halted), charges) = (oneshot::channel(), Arc::new(Charges::new(turn, session.key_id)));
        let mut runs = turns.runs.0.lock();
        let presence = runs.remove(&session.key).map(|earlier| earlier.presence).unwrap_or_default();
        let holder = Holder { halt: Some(halt), charges: charges.clone(), live: Arc::default(), presence };
        let (presence, live) = (holder.presence.subscribe(), holder.live.clone());
        runs.insert(session.key, holder);
        drop(runs);
        let envelope = turn.envelope(&session);
        let trace = trace_of(&session, turn);
        (
            Arc::new(Self {
                session: session.into(),
                turn: turn.number,
                envelope,
                charges,
                trace,
                live,
                turns,
                presence,
            }),
            halted,
        )
    }

    pub fn store(&self) -> &Store {
        &self.turns.store
    }

    /// Shows readers a piece of the message that is being written. It is never stored.
    pub fn publish_text(&self, message_id: MessageId, text: String) {
        match &mut *self.live.reply.lock() {
            (id, reply) if *id == message_id => reply.push_str(&text),
            earlier => *earlier = (message_id, text.clone()),
        }
        self.store().hub().publish(self.session.key, || {
            let data = Event::TextDelta { message_id, text }.to_json(&self.envelope, Timestamp::now());
            Frame { place: Place::Draft(message_id), turn: self.turn, kind: EventKind::TextDelta, data }
        });
    }

    /// Whether the run was cancelled or the server is stopping.
    pub fn is_revoked(&self) -> bool {
        let is_own = |holder: &Holder| holder.halt.is_some() && Arc::ptr_eq(&holder.charges, &self.charges);
        !self.turns.runs.0.lock().get(&self.session.key).is_some_and(is_own)
    }

    /// A write of the session's own rows, which lands only while the run is open.
    pub fn write<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&mut Tx, SessionKey) -> Result<T> + Send + 'static,
    ) -> Committed<T> {
        let run = self.clone();
        self.store().write(move |tx| match tx.is_running(run.session.key, run.turn, &run.envelope.run_id)? {
            true => job(tx, run.session.key),
            false => Err(Error::RunClosed),
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A call may have begun between a cancel's commit and the run's end.
        self.charges.end_call();
        if self.charges.has_unbilled() {
            let charges = self.charges.clone();
            drop(self.store().write(move |tx| charges.bill(tx)));
        }
        let mut runs = self.turns.runs.0.lock();
        // Given up under the lock, so that of two leases that end together one sees that it is the last.
        self.presence = watch::channel(()).1;
        if runs.get(&self.session.key).is_some_and(|holder| holder.presence.is_closed()) {
            runs.remove(&self.session.key);
        }
    }
}

impl Runs {
    pub fn halt(&self, session: SessionKey) {
        self.0.lock().entry(session).and_modify(|holder| holder.halt = None);
    }

    pub fn charges(&self, session: SessionKey) -> Option<Arc<Charges>> {
        self.0.lock().get(&session).map(|holder| holder.charges.clone())
    }

    pub fn live(&self, session: SessionKey) -> Option<Arc<LiveRun>> {
        self.0.lock().get(&session).map(|holder| holder.live.clone())
    }

    pub fn sessions(&self) -> Vec<SessionKey> {
        self.0.lock().keys().copied().collect()
    }
}

impl Turns {
    /// The reply that the session's run is writing, for a reader who came in the middle of it.
    pub fn reply_so_far(&self, session: SessionKey) -> Option<(MessageId, String)> {
        self.runs.live(session).map(|run| run.reply.lock().clone())
    }

    /// Waits until a halted session's run can no longer touch its files.
    pub async fn until_halted(&self, session: SessionKey) {
        let presence = self.runs.0.lock().get(&session).map(|holder| holder.presence.clone());
        if let Some(presence) = presence {
            presence.closed().await;
        }
    }
}

impl Change<'_, '_> {
    /// Stores an event of the run.
    pub fn notify(&mut self, run: &Lease, event: &Event) -> Result<()> {
        self.emit(&run.session, run.turn, &run.envelope, event)
    }
}
