//! The one writer. It commits whatever is waiting in one transaction, each job whole or absent,
//! and tells nobody anything before that commit.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::log::Log;
use super::{Db, Error, Frame, Hub, Result, SessionKey};
use crate::session::Timestamp;

const MAX_BATCH: usize = 256;
const BEGIN: &str = "BEGIN IMMEDIATE";

/// What the store needs from whoever runs turns.
pub trait Scheduler: Send + Sync {
    /// Runs at the end of any transaction that changed the queue, so that work starts with no further commit.
    fn dispatch(self: Arc<Self>, tx: &mut Tx) -> Result<()>;
    /// The session's run was closed by someone else.
    fn halt(&self, session: SessionKey);
}

pub(super) enum Effect {
    Publish(SessionKey, Frame),
    Forget(SessionKey),
    Halt(SessionKey),
    Deliver(String),
    Call(Box<dyn FnOnce()>),
}

/// A write transaction. It reads as a [`Db`] too.
pub struct Tx<'c> {
    db: Db<'c>,
    pub now: Timestamp,
    pub(super) effects: Vec<Effect>,
    queue_changed: bool,
    erased: bool,
    is_blank: bool,
}

impl<'c> Deref for Tx<'c> {
    type Target = Db<'c>;

    fn deref(&self) -> &Db<'c> {
        &self.db
    }
}

impl Tx<'_> {
    pub(super) fn last_id(&self) -> i64 {
        self.db.0.last_insert_rowid()
    }

    pub fn after_commit(&mut self, call: impl FnOnce() + 'static) {
        self.effects.push(Effect::Call(Box::new(call)));
    }

    /// Has the scheduler look at the queue before this transaction commits.
    pub fn wake_scheduler(&mut self) {
        self.queue_changed = true;
    }

    /// Has the write-ahead log emptied after this commit, since it still holds what was deleted.
    pub fn scrub_log(&mut self) {
        self.erased = true;
    }

    /// Some errors, a full disk among them, roll back the whole transaction.
    pub(super) fn is_open(&self) -> bool {
        !self.db.0.is_autocommit()
    }

    /// Runs one job so that its failure or panic leaves nothing behind.
    pub(super) fn isolate<T>(&mut self, job: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.is_open() {
            return Err(Error::failed("the transaction was rolled back"));
        }
        self.now = Timestamp::now();
        let effects = self.effects.len();
        // A savepoint copies each page that the job changes, and the first job has nothing before it to keep.
        let is_first = std::mem::take(&mut self.is_blank);
        if !is_first {
            self.execute("SAVEPOINT job", [])?;
        }
        let result =
            catch_unwind(AssertUnwindSafe(|| job(self))).unwrap_or_else(|_| Err(Error::failed("a write panicked")));
        let ending: &[&str] = match (is_first, result.is_ok()) {
            (true, true) => &[],
            (true, false) => &["ROLLBACK", BEGIN],
            (false, true) => &["RELEASE job"],
            (false, false) => &["ROLLBACK TO job", "RELEASE job"],
        };
        let released = ending.iter().try_for_each(|sql| self.execute(sql, []).map(drop));
        if released.is_err() {
            let _ = self.execute("ROLLBACK", []);
        }
        if result.is_err() {
            self.effects.truncate(effects);
        }
        result.and_then(|value| released.map(|()| value))
    }
}

type Reply = Box<dyn FnOnce(&Result<()>)>;
type Job = Box<dyn FnOnce(&mut Tx) -> Reply + Send>;

/// A job's result, once it is durable.
pub struct Committed<T>(oneshot::Receiver<Result<T>>);

impl<T> Future for Committed<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(cx).map(|result| result.unwrap_or_else(|_| Err(Error::failed("the writer stopped"))))
    }
}

#[derive(Clone)]
pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    scheduler: Arc<OnceLock<Arc<dyn Scheduler>>>,
}

impl Writer {
    pub fn start(connection: Connection, hub: Arc<Hub>) -> Result<Self> {
        let (jobs, waiting) = mpsc::channel::<Job>();
        let writer = Self { jobs, scheduler: Arc::default() };
        let scheduler = writer.scheduler.clone();
        let work = move || {
            let mut log = Log::of(&connection);
            loop {
                match waiting.recv_timeout(log.rest()) {
                    Ok(first) => {
                        let batch = std::iter::once(first).chain(waiting.try_iter()).take(MAX_BATCH);
                        commit(&connection, batch, &hub, scheduler.get(), &mut log);
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => log.tend(&connection, false),
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
            }
        };
        std::thread::Builder::new().name("writer".into()).spawn(work).map_err(Error::failed)?;
        Ok(writer)
    }

    pub fn set_scheduler(&self, scheduler: Arc<dyn Scheduler>) {
        self.scheduler.get_or_init(|| scheduler);
    }

    pub fn submit<T: Send + 'static>(&self, job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Committed<T> {
        let (reply, committed) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |tx| {
            let result = tx.isolate(job);
            Box::new(move |commit| {
                // A job that lost a race to another in this batch has only lost if the batch commits.
                let _ = reply.send(commit.clone().and(result));
            })
        }));
        Committed(committed)
    }
}

fn commit(
    connection: &Connection,
    batch: impl Iterator<Item = Job>,
    hub: &Hub,
    scheduler: Option<&Arc<dyn Scheduler>>,
    log: &mut Log,
) {
    let mut tx = Tx {
        db: Db(connection),
        now: Timestamp(0),
        effects: Vec::new(),
        queue_changed: false,
        erased: false,
        is_blank: true,
    };
    let begun = tx.execute(BEGIN, []);
    let replies: Vec<Reply> = batch.map(|job| job(&mut tx)).collect();
    if let Some(scheduler) = scheduler.filter(|_| tx.queue_changed)
        && let Err(error) = tx.isolate(|tx| scheduler.clone().dispatch(tx))
    {
        tracing::error!(%error, "waiting turns could not be started");
    }
    let committed = begun.and_then(|_| tx.execute("COMMIT", [])).map(drop).map_err(|error| match error {
        Error::Unwritable(_) => error,
        _ => Error::Unwritable("the transaction was rolled back; is the disk full?".into()),
    });
    if let Err(error) = &committed {
        tracing::error!(%error, "a commit failed");
        let _ = tx.execute("ROLLBACK", []);
        tx.effects.clear();
    }
    for effect in tx.effects.drain(..) {
        match effect {
            Effect::Publish(session, frame) => hub.publish(session, || frame),
            Effect::Forget(session) => hub.forget(session),
            Effect::Halt(session) => scheduler.into_iter().for_each(|scheduler| scheduler.halt(session)),
            Effect::Deliver(receiver) => hub.announce_delivery(receiver),
            Effect::Call(call) => call(),
        }
    }
    log.tend(connection, tx.erased);
    replies.into_iter().for_each(|reply| reply(&committed));
}
