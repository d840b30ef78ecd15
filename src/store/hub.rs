//! Wakes those who wait on a commit: stream readers and the outbox. It holds nothing for an unwatched session.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, broadcast};

use super::SessionKey;
use crate::session::{EventKind, MessageId};

/// How far a reader may fall behind before it has to catch up from the database.
const BACKLOG: usize = 64;

/// One event, ready to send.
#[derive(Debug)]
pub struct Frame {
    pub place: Place,
    pub turn: u32,
    pub kind: EventKind,
    pub data: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The event's id, rising per session.
    Stored(u32),
    /// Text in flight, never stored, of the message that will have this id.
    Draft(MessageId),
}

#[derive(Default)]
pub struct Hub {
    sessions: Mutex<HashMap<SessionKey, broadcast::Sender<Arc<Frame>>>>,
    receivers: Mutex<HashSet<String>>,
    deliveries_queued: Notify,
    /// A task may fire sooner than was thought.
    pub schedules_changed: Notify,
}

pub struct Subscription {
    hub: Arc<Hub>,
    session: SessionKey,
    frames: Option<broadcast::Receiver<Arc<Frame>>>,
}

impl Hub {
    pub fn subscribe(self: &Arc<Self>, session: SessionKey) -> Subscription {
        let frames = self.sessions.lock().entry(session).or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe();
        Subscription { hub: self.clone(), session, frames: Some(frames) }
    }

    /// Makes the frame only if someone is listening.
    pub fn publish(&self, session: SessionKey, frame: impl FnOnce() -> Frame) {
        let sender = self.sessions.lock().get(&session).cloned();
        if let Some(sender) = sender {
            let _ = sender.send(Arc::new(frame()));
        }
    }

    /// Ends the session's subscriptions.
    pub(super) fn forget(&self, session: SessionKey) {
        self.sessions.lock().remove(&session);
    }

    pub(super) fn announce_delivery(&self, receiver: String) {
        self.receivers.lock().insert(receiver);
        self.deliveries_queued.notify_one();
    }

    /// Waits for webhook receivers that have something new in the outbox.
    pub async fn new_deliveries(&self) -> HashSet<String> {
        self.deliveries_queued.notified().await;
        std::mem::take(&mut self.receivers.lock())
    }
}

impl Subscription {
    pub async fn next(&mut self) -> Result<Arc<Frame>, RecvError> {
        self.frames.as_mut().ok_or(RecvError::Closed)?.recv().await
    }

    /// Whether [`Self::next`] would return at once.
    pub fn has_more(&self) -> bool {
        self.frames.as_ref().is_some_and(|frames| !frames.is_empty())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut sessions = self.hub.sessions.lock();
        self.frames = None;
        if sessions.get(&self.session).is_some_and(|sender| sender.receiver_count() == 0) {
            sessions.remove(&self.session);
        }
    }
}
