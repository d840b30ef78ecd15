//! The webhook outbox.

use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::columns::{Json, json};
use super::writer::Effect;
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::{BatchCompletedWebhook, Callback, DeliveryId, Envelope, Event, RunId, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryState {
    Pending,
    Delivered,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub at: Timestamp,
    pub duration_ms: u64,
    pub status_code: Option<u16>,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub id: DeliveryId,
    pub event: String,
    /// For a batch's webhook, the batch's id.
    pub run_id: RunId,
    #[serde(skip)]
    pub turn: Option<u32>,
    pub status: DeliveryState,
    pub created_at: Timestamp,
    pub next_attempt_at: Option<Timestamp>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Copy, Debug)]
pub struct DueDelivery {
    pub row: i64,
    pub session: SessionKey,
    pub due_at: Timestamp,
}

/// All that an attempt needs.
pub struct Parcel {
    pub id: DeliveryId,
    pub event: String,
    pub body: String,
    pub failures: u32,
    pub callback: Callback,
}

impl Db<'_> {
    pub fn deliveries(&self, session: SessionKey) -> Result<Vec<Delivery>> {
        self.deliveries_of("session_id", session.0)
    }

    pub fn batch_deliveries(&self, batch: i64) -> Result<Vec<Delivery>> {
        self.deliveries_of("batch_id", batch)
    }

    fn deliveries_of(&self, owner: &str, key: i64) -> Result<Vec<Delivery>> {
        self.all(
            &format!(
                "SELECT public_id, event, run_id, state, created_at, due_at, attempts, body ->> '$.data.turn'
                 FROM deliveries WHERE {owner} = ? ORDER BY id"
            ),
            [key],
            |row| {
                Ok(Delivery {
                    id: row.get(0)?,
                    event: row.get(1)?,
                    run_id: row.get(2)?,
                    status: row.get(3)?,
                    created_at: row.get(4)?,
                    next_attempt_at: row.get(5)?,
                    attempts: json(row, 6)?,
                    turn: row.get(7)?,
                })
            },
        )
    }

    pub fn pending_receivers(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT receiver FROM deliveries WHERE due_at IS NOT NULL", [], |row| row.get(0))
    }

    /// A receiver's pending deliveries, soonest first.
    pub fn pending_deliveries(&self, receiver: &str, limit: u32) -> Result<Vec<DueDelivery>> {
        self.all(
            "SELECT id, session_id, due_at FROM deliveries
             WHERE receiver = ? AND due_at IS NOT NULL ORDER BY due_at, id LIMIT ?",
            params![receiver, limit],
            |row| Ok(DueDelivery { row: row.get(0)?, session: row.get(1)?, due_at: row.get(2)? }),
        )
    }

    /// `None` once the delivery is no longer due as it was.
    pub fn parcel(&self, due: DueDelivery) -> Result<Option<Parcel>> {
        let sql = "SELECT public_id, event, body, failures, batch_id FROM deliveries WHERE id = ? AND due_at = ?";
        let Some((id, event, body, failures, batch)) =
            self.one(sql, params![due.row, due.due_at], |row| row.try_into())?
        else {
            return Ok(None);
        };
        let callback = match batch {
            Some(batch) => self.batch(batch)?.callback,
            None => self.session(due.session)?.profile.callback,
        };
        Ok(callback.map(|callback| Parcel { id, event, body, failures, callback }))
    }

    pub fn oldest_pending_delivery(&self) -> Result<Option<Timestamp>> {
        Ok(self.value("SELECT min(created_at) FROM deliveries WHERE due_at IS NOT NULL", [])?.flatten())
    }
}

impl Tx<'_> {
    pub fn queue_delivery(
        &mut self,
        session: SessionKey,
        callback: &Callback,
        envelope: &Envelope,
        event: &Event,
    ) -> Result<()> {
        let (id, body) = event.to_delivery(envelope, self.now);
        self.insert_delivery((session, None), callback, id, event.kind().as_str(), &envelope.run_id.0, body)
    }

    pub fn queue_batch_delivery(
        &mut self,
        batch: i64,
        callback: &Callback,
        hook: &BatchCompletedWebhook,
    ) -> Result<()> {
        let (owner, body) = ((SessionKey(0), Some(batch)), serde_json::to_string(hook).map_err(Error::failed)?);
        self.insert_delivery(owner, callback, DeliveryId::mint(), hook.event, &hook.batch_id.0, body)
    }

    fn insert_delivery(
        &mut self,
        (session, batch): (SessionKey, Option<i64>),
        callback: &Callback,
        id: DeliveryId,
        event: &str,
        run: &str,
        body: String,
    ) -> Result<()> {
        // A relay's address has no origin, and all its threads share a lane.
        let origin = Some(callback.url.origin()).filter(url::Origin::is_tuple);
        let receiver = origin.map_or_else(|| callback.url.scheme().into(), |origin| origin.ascii_serialization());
        self.execute(
            "INSERT INTO deliveries (session_id, public_id, receiver, event, run_id, state, due_at, created_at, body, batch_id)
             VALUES (?1, ?2, ?3, ?4, ?5, 'pending', ?6, ?6, ?7, ?8)",
            params![session, id, receiver, event, run, self.now, body, batch],
        )?;
        self.effects.push(Effect::Deliver(receiver));
        Ok(())
    }

    /// A failed attempt with no `retry_at` drops the delivery.
    pub fn record_attempt(&mut self, row: i64, attempt: &Attempt, retry_at: Option<Timestamp>) -> Result<()> {
        let (state, due_at) = match (&attempt.error, retry_at) {
            (None, _) => (DeliveryState::Delivered, None),
            (Some(_), None) => (DeliveryState::Dropped, None),
            (Some(_), retry_at) => (DeliveryState::Pending, retry_at),
        };
        self.execute(
            "UPDATE deliveries SET state = ?, due_at = ?, failures = failures + ?,
                                   attempts = json_insert(attempts, '$[#]', json(?))
             WHERE id = ?",
            params![state, due_at, attempt.error.is_some(), Json(attempt), row],
        )
        .map(drop)
    }

    /// Gives a dropped delivery a fresh set of attempts. False if there is no such dropped delivery.
    pub fn revive_delivery(&mut self, session: SessionKey, id: &DeliveryId) -> Result<bool> {
        Ok(self.revive("session_id = ?2 AND public_id = ?3", (self.now, session, id))? == 1)
    }

    pub fn revive_deliveries_since(&mut self, since: Timestamp) -> Result<usize> {
        self.revive("created_at >= ?2", (self.now, since))
    }

    fn revive(&mut self, condition: &str, params: impl rusqlite::Params) -> Result<usize> {
        let sql = format!(
            "UPDATE deliveries SET state = 'pending', failures = 0, due_at = ?1
             WHERE state = 'dropped' AND {condition} RETURNING receiver"
        );
        let receivers: Vec<String> = self.all(&sql, params, |row| row.get(0))?;
        let count = receivers.len();
        self.effects.extend(receivers.into_iter().map(Effect::Deliver));
        Ok(count)
    }
}
