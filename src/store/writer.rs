//! The one writer. It commits whatever is waiting in one transaction, each job whole or absent,
//! and tells nobody anything before that commit.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::log::Log;
use super::{Db, Error, Frame, Hub, Result, SessionKey};
use crate::session::Timestamp;

const MAX_BATCH: usize = 256;

pub(super) enum Effect {
    Publish(SessionKey, Frame),
    Forget(SessionKey),
    Deliver(String),
    Call(Box<dyn FnOnce()>),
}

/// A write transaction. It reads as a [`Db`] too.
pub struct Tx<'c> {
    db: Db<'c>,
    pub now: Timestamp,
    pub(super) effects: Vec<Effect>,
    erased: bool,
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

    /// Has the write-ahead log emptied after this commit, since it still holds what was deleted.
    pub fn scrub_log(&mut self) {
        self.erased = true;
    }

    /// Some errors, a full disk among them, roll back the whole transaction.
    pub fn is_open(&self) -> bool {
        !self.db.0.is_autocommit()
    }

    /// Runs one job so that its failure or panic leaves nothing behind.
    pub fn savepoint<T>(&mut self, job: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.is_open() {
            return Err(Error::failed("the transaction was rolled back"));
        }
        self.now = Timestamp::now();
        let effects = self.effects.len();
        self.execute("SAVEPOINT job", [])?;
        let result =
            catch_unwind(AssertUnwindSafe(|| job(self))).unwrap_or_else(|_| Err(Error::failed("a write panicked")));
        let ending: &[&str] = if result.is_ok() { &["RELEASE job"] } else { &["ROLLBACK TO job", "RELEASE job"] };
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
}

impl Writer {
    pub fn start(connection: Connection, hub: Arc<Hub>) -> Result<Self> {
        let (jobs, waiting) = mpsc::channel::<Job>();
        let work = move || {
            let mut log = Log::of(&connection);
            loop {
                match waiting.recv_timeout(log.rest()) {
                    Ok(first) => {
                        let batch = std::iter::once(first).chain(waiting.try_iter()).take(MAX_BATCH);
                        commit(&connection, batch, &hub, &mut log);
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => log.tend(&connection, false),
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
            }
        };
        std::thread::Builder::new().name("writer".into()).spawn(work).map_err(Error::failed)?;
        Ok(Self { jobs })
    }

    pub fn submit<T: Send + 'static>(&self, job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Committed<T> {
        let (reply, committed) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |tx| {
            let result = tx.savepoint(job);
            Box::new(move |commit| {
                // A job that lost a race to another in this batch has only lost if the batch commits.
                let _ = reply.send(commit.clone().and(result));
            })
        }));
        Committed(committed)
    }
}

fn commit(connection: &Connection, batch: impl Iterator<Item = Job>, hub: &Hub, log: &mut Log) {
    let mut tx = Tx { db: Db(connection), now: Timestamp(0), effects: Vec::new(), erased: false };
    let begun = tx.execute("BEGIN IMMEDIATE", []);
    let replies: Vec<Reply> = batch.map(|job| job(&mut tx)).collect();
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
            Effect::Deliver(receiver) => hub.announce_delivery(receiver),
            Effect::Call(call) => call(),
        }
    }
    log.tend(connection, tx.erased);
    replies.into_iter().for_each(|reply| reply(&committed));
}
