//! Following, cancelling, retrying and deleting batches.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{DEFAULT_PAGE, MAX_PAGE, numeric_cursor, page_size};
use super::request::RetryBatch;
use super::{Error, Paged, Result, Service};
use crate::session::{BatchId, BatchStatus, BatchUrls, Outcome, Timestamp};
use crate::store::{self, Batch, Db, Delivery};

const SESSIONS_PER_COMMIT: u32 = 64;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Batch")]
pub struct BatchDetails {
    #[serde(flatten)]
    pub batch: BatchStatus,
    #[serde(flatten)]
    pub urls: BatchUrls,
    /// What holds up all of its running inputs, when the deployment does.
    pub waiting_for: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchQuery {
    /// The name of a saved task.
    pub task: Option<String>,
    /// A page's `nextCursor`.
    pub cursor: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<i64>,
}

impl Service {
    pub async fn batch(self: &Arc<Self>, id: BatchId) -> Result<BatchDetails> {
        let service = self.clone();
        self.read(move |db| service.batch_in(db, db.find_batch(&id)?)).await
    }

    /// Adds what its running inputs have used so far.
    fn batch_in(&self, db: &Db, batch: Batch) -> store::Result<BatchDetails> {
        let (mut status, mut holds) = (batch.status, Vec::new());
        for key in if status.counts.running > 0 { db.running_sessions(batch.key)? } else { Vec::new() } {
            status.usage += db.turn(key, 1)?.progress.usage;
            if holds.last() != Some(&None) {
                holds.push(self.status_in(db, &db.session(key)?)?.waiting_for);
            }
        }
        Ok(BatchDetails { urls: BatchUrls::of(&status.batch_id), batch: status, waiting_for: holds.pop().flatten() })
    }

    /// Newest first.
    pub async fn batches(self: &Arc<Self>, query: BatchQuery) -> Result<Paged<BatchDetails>> {
        let (service, limit) = (self.clone(), page_size(query.limit, DEFAULT_PAGE)?);
        let before = numeric_cursor(query.cursor)?.unwrap_or(i64::MAX);
        self.read(move |db| {
            let task = query.task.map(|name| db.task(&name)).transpose()?.map(|task| task.key);
            let Paged { items, next_cursor } =
                Paged::of(db.batches(task, before, limit + 1)?, limit, |last| last.key.to_string());
            let items = items.into_iter().map(|batch| service.batch_in(db, batch)).collect::<store::Result<_>>()?;
            Ok(Paged { items, next_cursor })
        })
        .await
    }

    /// Returns how many inputs it stopped or kept from starting.
    pub async fn cancel_batch(&self, id: BatchId) -> Result<u32> {
        Ok(self.turns.write(move |change| change.cancel_batch(change.find_batch(&id)?)).await?)
    }

    /// Runs the failed inputs again, and returns how many there are.
    pub async fn retry_batch(&self, id: BatchId, request: RetryBatch) -> Result<u32> {
        let read =
            self.read(move |db| db.find_batch(&id).and_then(|it| Ok((it.key, db.task_version(it.version_key)?))));
        let (key, version) = read.await?;
        let asked = self.check_batch_limits(version.assignment.model.as_deref(), request.limits)?;
        let retried = self.turns.write(move |change| {
            let mut batch = change.batch(key)?;
            if change.is_revoked(batch.key_id)? {
                return Ok(Err(Error::Conflict("the key that started the batch is revoked; start a new batch".into())));
            }
            if batch.status.scheduled && batch.status.completed_at.is_some() && change.has_running_batch(batch.task)? {
                return Ok(Err(Error::Conflict(
                    "firings never overlap; retry once the task's running batch is over".into(),
                )));
            }
            let BatchStatus { limits, outcome, counts, .. } = &mut batch.status;
            let is_raised = asked.max_cost_usd > limits.max_cost_usd;
            if *outcome == Some(Outcome::Errored) && !is_raised {
                return Ok(Err(Error::Conflict(
                    "the batch's budget is spent; retry with a higher limits.maxCostUsd".into(),
                )));
            }
            if asked.max_cost_usd.is_some() && limits.max_cost_usd.is_none() && counts.running > 0 {
                return Ok(Err(Error::Conflict("a batch that is running with no budget cannot be given one".into())));
            }
            *limits = asked.or(*limits);
            change.retry_batch(batch).map(Ok)
        });
        retried.await?
    }

    /// Cancels a batch, and erases it with all of its sessions. One that a crash cuts short can be deleted again.
    pub async fn delete_batch(self: &Arc<Self>, id: BatchId) -> Result<()> {
        let service = self.clone();
        // Its own task, so that a caller who hangs up does not leave half of it behind.
        let erase = tokio::spawn(async move {
            loop {
                let id = id.clone();
                let erased = service.turns.write(move |change| {
                    let (batch, mut erased) = (change.find_batch(&id)?, Vec::new());
                    change.cancel_batch(batch.clone())?;
                    for session in change.batch_sessions(batch.key, SESSIONS_PER_COMMIT)? {
                        erased.extend(change.delete_session(&change.session(session)?)?);
                    }
                    if erased.is_empty() {
                        change.delete_batch(&batch)?;
                    }
                    Ok(erased)
                });
                let erased = erased.await?;
                if erased.is_empty() {
                    return Ok(());
                }
                let erasures = erased.into_iter().map(async |(key, id)| {
                    service.turns.until_halted(key).await;
                    service.erase_files(id).await
                });
                futures_util::future::try_join_all(erasures).await?;
            }
        });
        erase.await.map_err(Error::internal)?
    }

    /// A batch goes once all of its sessions have.
    pub(super) async fn delete_batches_before(&self, cutoff: Timestamp) -> Result<()> {
        let delete_one =
            move |tx: &mut store::Tx| tx.expired_batch(cutoff)?.map(|batch| tx.delete_batch(&batch)).transpose();
        while self.store.write(delete_one).await?.is_some() {}
        Ok(())
    }

    /// How many scripts and pages would go offline with the batch.
    pub async fn count_published_by_batch(&self, id: BatchId) -> Result<u32> {
        self.read(move |db| db.count_published_by_batch(&id)).await
    }

    pub async fn batch_deliveries(&self, id: BatchId) -> Result<Vec<Delivery>> {
        self.read(move |db| db.batch_deliveries(db.find_batch(&id)?.key)).await
    }
}
