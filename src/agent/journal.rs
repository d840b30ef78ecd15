//! A run's writes. They are queued in order while the run goes on, and it waits for them only before
//! it does or shows something that must not get ahead of the record.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::store::{Committed, Error, Lease, Progress, Result, Store, Tx};

/// Between attempts to write to a database that cannot be written to.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

type Entry = Box<dyn Fn(&mut Tx, &Lease) -> Result<()> + Send + Sync>;

/// Commits whole, and only on top of the batch before it.
struct Batch {
    version: u32,
    progress: Progress,
    moved: bool,
    entries: Vec<Entry>,
}

pub struct Journal {
    pub lease: Arc<Lease>,
    /// Saved with every batch.
    pub progress: Progress,
    store: Store,
    version: u32,
    moved: bool,
    entries: Vec<Entry>,
    sent: VecDeque<(Arc<Batch>, Committed<()>)>,
}

impl Journal {
    pub fn new(store: Store, lease: Lease, version: u32, progress: Progress) -> Self {
        Self {
            lease: Arc::new(lease),
            progress,
            store,
            version,
            moved: false,
            entries: Vec::new(),
            sent: VecDeque::new(),
        }
    }

    /// Adds to the next batch. An entry runs again if its commit fails.
    pub fn record(&mut self, entry: impl Fn(&mut Tx, &Lease) -> Result<()> + Send + Sync + 'static) {
        self.entries.push(Box::new(entry));
    }

    /// Notes that the next batch finishes a step or a tool call.
    pub fn mark_moved(&mut self) {
        self.moved = true;
    }

    /// Sends what has been recorded, without waiting.
    pub fn flush(&mut self) {
        if self.entries.is_empty() {
            return;
        }
        let (moved, entries) = (std::mem::take(&mut self.moved), std::mem::take(&mut self.entries));
        let batch = Arc::new(Batch { version: self.version, progress: self.progress.clone(), moved, entries });
        self.version += 1;
        self.send(batch);
    }

    fn send(&mut self, batch: Arc<Batch>) {
        let (lease, job) = (self.lease.clone(), batch.clone());
        let committed = self.store.write(move |tx| {
            tx.advance(&lease, job.version, &job.progress, job.moved)?;
            job.entries.iter().try_for_each(|entry| entry(tx, &lease))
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
        job: impl Fn(&mut Tx, &Lease) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let value = Arc::new(Mutex::new(None));
        let slot = value.clone();
        self.record(move |tx, lease| job(tx, lease).map(|value| *slot.lock() = Some(value)));
        self.sync().await?;
        value.lock().take().ok_or(Error::Closed)
    }
}

/// A panic must not take a finished step with it.
impl Drop for Journal {
    fn drop(&mut self) {
        self.flush();
    }
}
