//! A run's writes. They are queued in order while the run goes on, and it waits for them only before
//! it does or shows something that must not get ahead of the record.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Change, Lease, RETRY_PAUSE};
use crate::session::Event;
use crate::store::{Committed, Error, Progress, Result, Turn};

type Job = Box<dyn Fn(&mut Change, &Lease) -> Result<()> + Send + Sync>;

/// Commits whole, and only on top of the batch before it.
struct Batch {
    version: u32,
    progress: Progress,
    moved: bool,
    jobs: Vec<Job>,
}

pub struct Journal {
    pub lease: Arc<Lease>,
    /// Saved with every batch.
    pub progress: Progress,
    version: u32,
    moved: bool,
    jobs: Vec<Job>,
    sent: VecDeque<(Arc<Batch>, Committed<()>)>,
}

impl Journal {
    pub fn new(lease: Arc<Lease>, turn: &Turn) -> Self {
        let (progress, version) = (turn.progress.clone(), turn.version);
        Self { lease, progress, version, moved: false, jobs: Vec::new(), sent: VecDeque::new() }
    }

    /// Adds to the next batch. A job runs again if its commit fails.
    pub fn record(&mut self, job: impl Fn(&mut Change, &Lease) -> Result<()> + Send + Sync + 'static) {
        self.jobs.push(Box::new(job));
    }

    pub fn notify(&mut self, event: Event) {
        self.record(move |change, run| change.notify(run, &event));
    }

    /// Notes that the next batch finishes a step or a tool call.
    pub fn mark_moved(&mut self) {
        self.moved = true;
    }

    /// Sends what has been recorded, without waiting.
    pub fn flush(&mut self) {
        if self.jobs.is_empty() {
            return;
        }
        let (moved, jobs) = (std::mem::take(&mut self.moved), std::mem::take(&mut self.jobs));
        let batch = Arc::new(Batch { version: self.version, progress: self.progress.clone(), moved, jobs });
        self.version += 1;
        self.send(batch);
    }

    fn send(&mut self, batch: Arc<Batch>) {
        let (lease, sent) = (self.lease.clone(), batch.clone());
        let committed = self.lease.turns.write(move |change| {
            change.save_progress(lease.session.key, lease.turn, sent.version, &sent.progress, sent.moved)?;
            lease.charges.bill(change)?;
            sent.jobs.iter().try_for_each(|job| job(change, &lease))
        });
        self.sent.push_back((batch, committed));
    }

    /// Waits until all that was recorded is durable. On a full disk that is until there is room.
    pub async fn sync(&mut self) -> Result<()> {
        self.flush();
        while let Some((batch, committed)) = self.sent.front_mut() {
            match committed.await {
                Ok(()) => drop(self.sent.pop_front()),
                Err(Error::Unwritable(_)) => {
                    let batch = batch.clone();
                    let later: Vec<_> = self.sent.drain(..).skip(1).map(|(batch, _)| batch).collect();
                    std::iter::once(batch).chain(later).for_each(|batch| self.send(batch));
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Commits `job` with all that was recorded before it, and returns its value.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        job: impl Fn(&mut Change, &Lease) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let value = Arc::new(Mutex::new(None));
        let slot = value.clone();
        self.record(move |change, lease| job(change, lease).map(|value| *slot.lock() = Some(value)));
        self.sync().await?;
        value.lock().take().ok_or(Error::RunClosed)
    }
}

/// A panic must not take a finished step with it.
impl Drop for Journal {
    fn drop(&mut self) {
        self.flush();
    }
}
