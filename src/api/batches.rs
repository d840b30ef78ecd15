//! Batches and their results.

use axum::Extension;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::ApiState;
use super::bulk::BulkBody;
use super::deliveries::DeliveryList;
use super::openapi::described_reply;
use super::reply::{Empty, JsonBody, JsonReply, Path, Query, WithStatus, reply};
use crate::service::request::{CreateBatch, RetryBatch};
use crate::service::{
    AcceptedBatch, BatchDetails, BatchQuery, Caller, Paged, Result, ResultFormat, ResultQuery, RunResult, Sender,
};
use crate::session::{BatchId, BatchUrls, Origin};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BatchReceipt {
    batch_id: BatchId,
    #[serde(flatten)]
    urls: BatchUrls,
}

described_reply!(Created, |operation| {
    let schema = operation.reply_schema::<JsonReply<BatchReceipt>>();
    operation.reply("Every input is on disk, and the batch will complete.", "application/json", schema);
    operation.refusal(404, "There is no such task.");
    operation.refusal(503, "No model is set, or the disk is full.");
});

pub async fn create(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    body: BulkBody<CreateBatch>,
) -> Result<WithStatus<201, Created>> {
    let request = body.parse().await?;
    drop(body);
    let AcceptedBatch { batch_id, replayed } =
        service.create_batch(Sender::new(caller, Origin::External), request).await?;
    let receipt = JsonReply::small(BatchReceipt { urls: BatchUrls::of(&batch_id), batch_id })?;
    Ok(WithStatus(Created(
        (AppendHeaders(replayed.then_some(("idempotent-replayed", "true"))), receipt).into_response(),
    )))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Batches {
    batches: Vec<BatchDetails>,
    next_cursor: Option<String>,
}

pub async fn list(State(service): ApiState, Query(query): Query<BatchQuery>) -> Result<JsonReply<Batches>> {
    let Paged { items, next_cursor } = service.batches(query).await?;
    reply(Batches { batches: items, next_cursor }).await
}

pub async fn status(State(service): ApiState, Path(id): Path<BatchId>) -> Result<JsonReply<BatchDetails>> {
    JsonReply::small(service.batch(id).await?)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    results: Vec<RunResult>,
    next_cursor: Option<String>,
}

impl From<Paged<RunResult>> for Results {
    fn from(Paged { items, next_cursor }: Paged<RunResult>) -> Self {
        Self { results: items, next_cursor }
    }
}

described_reply!(PageOrFile, |operation| {
    let (about, page) =
        ("A page of results, or all of them as a file.", operation.reply_schema::<JsonReply<Results>>());
    operation.reply(about, "application/json", page);
    for media_type in
        ["application/x-ndjson", "text/csv", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"]
    {
        operation.reply(about, media_type, json!({ "type": "string", "format": "binary" }));
    }
});

pub async fn results(
    State(service): ApiState,
    Path(id): Path<BatchId>,
    Query(query): Query<ResultQuery>,
) -> Result<PageOrFile> {
    Ok(PageOrFile(match query.format.unwrap_or_default() {
        ResultFormat::Json => reply(Results::from(service.results(id, query).await?)).await?.into_response(),
        _ => service.export_results(id, query).await?.into_response(),
    }))
}

#[derive(Serialize, JsonSchema)]
pub struct CancelledInputs {
    /// How many inputs were stopped or kept from starting.
    cancelled: u32,
}

pub async fn cancel(State(service): ApiState, Path(id): Path<BatchId>) -> Result<JsonReply<CancelledInputs>> {
    JsonReply::small(CancelledInputs { cancelled: service.cancel_batch(id).await? })
}

#[derive(Serialize, JsonSchema)]
pub struct RetriedInputs {
    /// How many failed inputs run again.
    retried: u32,
}

pub async fn retry(
    State(service): ApiState,
    Path(id): Path<BatchId>,
    body: JsonBody<RetryBatch>,
) -> Result<WithStatus<202, JsonReply<RetriedInputs>>> {
    JsonReply::small(RetriedInputs { retried: service.retry_batch(id, body.parse().await?).await? }).map(WithStatus)
}

pub async fn delete(State(service): ApiState, Path(id): Path<BatchId>) -> Result<JsonReply<Empty>> {
    service.delete_batch(id).await?;
    JsonReply::small(Empty {})
}

pub async fn deliveries(State(service): ApiState, Path(id): Path<BatchId>) -> Result<JsonReply<DeliveryList>> {
    reply(DeliveryList { deliveries: service.batch_deliveries(id).await? }).await
}
