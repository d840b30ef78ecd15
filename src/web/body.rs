//! Taking in a request's body within bounds of size, time and memory.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::Request;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::service::{Error, Result};

/// How long a sender may send nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// Each byte moves the deadline only this far, so a sender cannot keep its connection by trickling.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);
/// Ordinary messages get in however many uploads are under way.
const SMALL_BODY_BYTES: usize = 128 << 10;
const BUDGET_BYTES: usize = 256 << 20;
/// By sender, the bytes of the larger bodies that are in memory.
static HELD: Mutex<BTreeMap<Uploader, usize>> = Mutex::new(BTreeMap::new());

/// Whose share of the budget a request's body counts toward. Whatever lets a request in leaves this in its extensions.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uploader {
    pub person_id: Option<i64>,
    pub key_id: Option<i64>,
    pub link: Option<String>,
}

struct BudgetedBody {
    bytes: Vec<u8>,
    uploader: Uploader,
    reserved: usize,
}

impl BudgetedBody {
    /// A sender never holds more than it leaves free, so there is always room for the next one.
    fn reserve(&mut self, more: usize) -> Result<()> {
        let mut held = HELD.lock();
        let own = held.get(&self.uploader).unwrap_or(&0) + more;
        if own + held.values().sum::<usize>() + more > BUDGET_BYTES {
            let limit = BUDGET_BYTES >> 20;
            return Err(Error::RateLimited(format!(
                "your large request bodies are at their share of the {limit} MiB that all may take at once"
            )));
        }
        held.insert(self.uploader.clone(), own);
        self.reserved += more;
        Ok(())
    }
}

impl Drop for BudgetedBody {
    fn drop(&mut self) {
        if self.reserved > 0 {
            let mut held = HELD.lock();
            held.entry(self.uploader.clone()).and_modify(|own| *own -= self.reserved);
            held.retain(|_, own| *own > 0);
        }
    }
}

impl AsRef<[u8]> for BudgetedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Reads a body whatever its `Content-Type`, and refuses one that says it is too long before reading it.
pub async fn read_body(request: Request, limit: usize, too_large: impl Fn() -> Error) -> Result<Bytes> {
    let (uploader, body) = (request.extensions().get().cloned().unwrap_or_default(), request.into_body());
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut body) = (body.into_data_stream(), BudgetedBody { bytes: Vec::new(), uploader, reserved: 0 });
    let broken = || Error::invalid("body", "could not be read to its end");
    let mut deadline = Instant::now() + IDLE_TIMEOUT;
    while let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(|_| broken())? {
        let chunk = chunk.map_err(|_| broken())?;
        deadline = (deadline + TIME_PER_BYTE * chunk.len() as u32).min(Instant::now() + IDLE_TIMEOUT);
        let length = body.bytes.len() + chunk.len();
        if length > limit {
            return Err(too_large());
        }
        if length > SMALL_BODY_BYTES {
            body.reserve(chunk.len())?;
        }
        body.bytes.extend_from_slice(&chunk);
    }
    Ok(Bytes::from_owner(body))
}
