//! Tool calls that wait for a decision.

use axum::Extension;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use super::ApiState;
use super::reply::{JsonBody, JsonReply, Path, reply};
use crate::service::{Caller, DecisionInput, Result};
use crate::session::{ApprovalId, ApprovalRecord, SessionId};

#[derive(Serialize, JsonSchema)]
pub struct Approvals {
    approvals: Vec<ApprovalRecord>,
}

pub async fn list(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Approvals>> {
    reply(Approvals { approvals: service.approvals(id).await? }).await
}

pub async fn decide(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path((id, approval)): Path<(SessionId, ApprovalId)>,
    body: JsonBody<DecisionInput>,
) -> Result<JsonReply<ApprovalRecord>> {
    let (given, by) = (body.parse().await?, service.key_name(&caller).await?);
    reply(service.decide(id, approval, by, given).await?).await
}
