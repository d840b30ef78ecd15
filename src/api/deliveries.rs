//! Webhook attempts, and sending dropped ones again.

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ApiState;
use super::reply::{JsonReply, Path, Query, WithStatus, reply};
use crate::service::Result;
use crate::session::{DeliveryId, SessionId, Timestamp};
use crate::store::Delivery;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Deliveries")]
pub struct DeliveryList {
    pub deliveries: Vec<Delivery>,
}

pub async fn list(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<DeliveryList>> {
    reply(DeliveryList { deliveries: service.deliveries(id).await? }).await
}

#[derive(Serialize, JsonSchema)]
pub struct Retried {
    retried: usize,
}

type Resent = Result<WithStatus<202, JsonReply<Retried>>>;

pub async fn retry(State(service): ApiState, Path((id, delivery)): Path<(SessionId, DeliveryId)>) -> Resent {
    service.retry_delivery(id, delivery).await?;
    JsonReply::small(Retried { retried: 1 }).map(WithStatus)
}

#[derive(Deserialize, JsonSchema)]
pub struct Since {
    /// Deliveries made from then on. A bare date works too.
    since: Timestamp,
}

pub async fn retry_since(State(service): ApiState, Query(Since { since }): Query<Since>) -> Resent {
    JsonReply::small(Retried { retried: service.retry_deliveries(since).await? }).map(WithStatus)
}
