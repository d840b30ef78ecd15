//! Following a session's events: stored ones from the database, then live ones, each once and in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::Instant;

use super::{Error, Result, Service};
use crate::session::{EventKind, MessageId, RequestId, SessionId};
use crate::store::{self, Db, Frame, Place, SessionKey, State, Store, Subscription};

pub(super) const MAX_OPEN_STREAMS: usize = 10_000;
const HEARTBEAT: Duration = Duration::from_secs(15);
const REPLAY_PAGE: u32 = 256;

pub enum Tick {
    Frames(Vec<Arc<Frame>>),
    /// Comes every 15 s, however busy the stream: the time to check that the reader may still read.
    Heartbeat,
}

pub struct Feed {
    store: Store,
    live: Subscription,
    cursor: Cursor,
    replayed: Vec<Arc<Frame>>,
    next_heartbeat: Instant,
    stopping: watch::Receiver<bool>,
    _open: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
struct Cursor {
    session: SessionKey,
    /// The one turn to follow, or `None` for all, without end.
    turn: Option<u32>,
    after: u32,
    /// Text in flight of this message or an earlier one has been overtaken by the replay.
    last_stored_message: MessageId,
    is_behind: bool,
    has_ended: bool,
}

impl Cursor {
    fn new(session: SessionKey, turn: Option<u32>, after: u32) -> Self {
        Self { session, turn, after, last_stored_message: MessageId::default(), is_behind: true, has_ended: false }
    }

    fn replay(mut self, db: &Db) -> store::Result<(Self, Vec<Arc<Frame>>)> {
        let turns = self.turn.map_or(0..=u32::MAX, |turn| turn..=turn);
        let frames = db.events(self.session, turns, self.after, REPLAY_PAGE)?;
        self.is_behind = frames.len() == REPLAY_PAGE as usize;
        self.last_stored_message = db.last_message_id(self.session)?;
        let frames = frames.into_iter().filter(|frame| self.admit(frame)).map(Arc::new).collect();
        if let Some(turn) = self.turn.filter(|_| !self.is_behind) {
            self.has_ended = db.turn(self.session, turn)?.state == State::Done;
        }
        Ok((self, frames))
    }

    /// Moves past `frame`, and says whether the reader should get it.
    fn admit(&mut self, frame: &Frame) -> bool {
        if self.has_ended || self.turn.is_some_and(|turn| turn != frame.turn) {
            return false;
        }
        self.has_ended = self.turn.is_some() && frame.kind == EventKind::RunCompleted;
        match frame.place {
            Place::Stored(seq) => {
                let is_new = seq > self.after;
                self.after = self.after.max(seq);
                is_new
            }
            Place::Draft(message) => message > self.last_stored_message,
        }
    }
}

impl Service {
    /// The text in flight from its start, and the message that it will be. It may be stored already.
    pub fn reply_so_far(&self, session: SessionKey) -> Option<(MessageId, String)> {
        self.turns.reply_so_far(session)
    }

    /// One request's events after event `after`, up to its `run.completed`. `None` when none are left.
    pub async fn follow_request(&self, id: SessionId, request: RequestId, after: u32) -> Result<Option<Feed>> {
        let feed = self.open_feed(move |db| {
            let Some(session) = db.session_key(&id)? else { return Ok(Err(Error::NotFound("session"))) };
            let found = db.find_request(session, &request)?.ok_or(Error::NotFound("request"));
            Ok(found.map(|(turn, before)| Cursor::new(session, Some(turn.number), after.max(before))))
        });
        let feed = feed.await?;
        Ok((!feed.cursor.has_ended || !feed.replayed.is_empty()).then_some(feed))
    }

    /// All of a session's events from now on, until it is deleted.
    pub async fn follow_session(&self, session: SessionKey) -> Result<Feed> {
        self.open_feed(move |db| Ok(Ok(Cursor::new(session, None, db.last_event(session)?)))).await
    }

    async fn open_feed(
        &self,
        find: impl FnOnce(&Db) -> store::Result<Result<Cursor>> + Send + 'static,
    ) -> Result<Feed> {
        let open = self.streams.clone().try_acquire_owned();
        let open =
            open.map_err(|_| Error::RateLimited(format!("{MAX_OPEN_STREAMS} streams are open, which is the limit")))?;
        let hub = self.store.hub().clone();
        let opened = self.store.read(move |db| {
            let cursor = match find(db)? {
                Ok(cursor) => cursor,
                Err(error) => return Ok(Err(error)),
            };
            // Subscribing comes before the replay's snapshot, so that no event can fall between the two.
            let live = hub.subscribe(cursor.session);
            db.renew_snapshot()?;
            Ok(Ok((live, cursor.replay(db)?)))
        });
        let (live, (cursor, replayed)) = opened.await??;
        let (store, stopping) = (self.store.clone(), self.stopping.subscribe());
        Ok(Feed { store, live, cursor, replayed, next_heartbeat: Instant::now() + HEARTBEAT, stopping, _open: open })
    }
}

impl Feed {
    /// `None` at the end, and when the session is deleted or the server stops.
    pub async fn next(&mut self) -> Option<Tick> {
        let mut frames = std::mem::take(&mut self.replayed);
        // Whatever is already waiting goes out together.
        while !self.cursor.has_ended && (frames.is_empty() || (self.live.has_more() && !self.cursor.is_behind)) {
            if self.cursor.is_behind {
                let cursor = self.cursor;
                (self.cursor, frames) = self.store.read(move |db| cursor.replay(db)).await.ok()?;
                continue;
            }
            tokio::select! {
                biased;
                _ = self.stopping.wait_for(|stopping| *stopping) => break,
                () = tokio::time::sleep_until(self.next_heartbeat), if frames.is_empty() => {
                    self.next_heartbeat = Instant::now() + HEARTBEAT;
                    return Some(Tick::Heartbeat);
                }
                received = self.live.next() => match received {
                    Ok(frame) => frames.extend(self.cursor.admit(&frame).then_some(frame)),
                    Err(RecvError::Lagged(_)) => self.cursor.is_behind = true,
                    Err(RecvError::Closed) => break,
                },
            }
        }
        (!frames.is_empty()).then_some(Tick::Frames(frames))
    }
}
