//! How much waits, and how much is stored.

use super::{Result, Service};
use crate::session::Timestamp;

pub struct Backlog {
    /// Open turns, by state.
    pub depths: Vec<(String, u32)>,
    pub oldest_delivery: Option<Timestamp>,
    pub database_bytes: u64,
}

impl Service {
    pub async fn backlog(&self) -> Result<Backlog> {
        self.read(|db| {
            let (depths, oldest_delivery) = (db.queue_depths()?, db.oldest_pending_delivery()?);
            Ok(Backlog { depths, oldest_delivery, database_bytes: db.size_bytes()? })
        })
        .await
    }
}
