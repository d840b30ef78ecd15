//! Taking in a request's body within bounds of size, time and memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::service::{Error, Result};

/// How long a sender may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// Each byte moves the deadline only this far, so a sender cannot keep its connection by trickling.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);
/// Ordinary messages get in however many uploads are under way.
const SMALL_BODY_BYTES: usize = 128 << 10;
const BUDGET_BYTES: usize = 256 << 20;
/// For all larger bodies that are in memory.
static BUDGET: Semaphore = Semaphore::const_new(BUDGET_BYTES);

/// A body and its share of [`BUDGET`].
struct BudgetedBody(Vec<u8>, Option<SemaphorePermit<'static>>);

impl AsRef<[u8]> for BudgetedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Reads a body whatever its `Content-Type`, and refuses one that says it is too long before reading it.
pub async fn read_body(body: Body, limit: usize, too_large: impl Fn() -> Error) -> Result<Bytes> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut body) = (body.into_data_stream(), BudgetedBody(Vec::new(), None));
    let broken = || Error::invalid("body", "could not be read to its end");
    let mut deadline = Instant::now() + IDLE_TIMEOUT;
    while let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(|_| broken())? {
        let chunk = chunk.map_err(|_| broken())?;
        deadline = (deadline + TIME_PER_BYTE * chunk.len() as u32).min(Instant::now() + IDLE_TIMEOUT);
        let length = body.0.len() + chunk.len();
        if length > limit {
            return Err(too_large());
        }
        if length > SMALL_BODY_BYTES {
            let busy = format!("large request bodies are at their limit of {} MiB at once", BUDGET_BYTES >> 20);
            let more = BUDGET.try_acquire_many(chunk.len() as u32).map_err(|_| Error::RateLimited(busy))?;
            match &mut body.1 {
                Some(share) => share.merge(more),
                none => *none = Some(more),
            }
        }
        body.0.extend_from_slice(&chunk);
    }
    Ok(Bytes::from_owner(body))
}
