//! Starting, following and cancelling turns.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ApiState;
use super::openapi::{Describe, Operation};
use super::reply::{JsonBody, JsonReply, Path, Query, WithStatus, reply};
use crate::service::request::{self, CreateSession, RunTask, SendMessage, StartSession};
use crate::service::{Caller, Error, Paged, Result, Sender, Service, SourceEntry, SourceParameters, blocking};
use crate::session::{AgentStatus, Origin, Question, RequestId, RequestStatus, RunId, SessionId, Warning};
use crate::turn::Accepted;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    session_id: SessionId,
    request_id: RequestId,
    run_id: RunId,
    share_url: String,
    status_url: String,
    stream_url: String,
    warnings: Vec<Warning>,
    /// The open question that the message closed, if it closed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    answered_input: Option<Question>,
}

impl IntoResponse for Accepted {
    fn into_response(self) -> Response {
        let Self { session_id, request_id, run_id, warnings, answered: answered_input, replayed } = self;
        let status_url = format!("/api/sessions/{session_id}/requests/{request_id}");
        let (share_url, stream_url) = (format!("/edit/{session_id}"), format!("{status_url}/stream"));
        let receipt =
            Receipt { session_id, request_id, run_id, share_url, status_url, stream_url, warnings, answered_input };
        (AppendHeaders(replayed.then_some(("idempotent-replayed", "true"))), JsonReply::small(receipt)).into_response()
    }
}

impl Describe for Accepted {
    fn describe(operation: &mut Operation) {
        let schema = operation.reply_schema::<JsonReply<Receipt>>();
        let about = "Present when this repeats the answer to an earlier request with the same `idempotencyKey`.";
        operation.reply("The message is on disk, and its turn will end.", "application/json", schema)["headers"] =
            json!({ "Idempotent-Replayed": { "description": about, "schema": { "type": "string", "const": "true" } } });
        operation.refusal(429, "Too many turns are queued.");
        operation.refusal(503, "No model is set, or the disk is full.");
    }
}

/// The W3C header that names the caller's span.
pub struct TraceParent(Option<String>);

impl<S: Sync> FromRequestParts<S> for TraceParent {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Self::Rejection> {
        Ok(Self(parts.headers.get("traceparent").and_then(|value| value.to_str().ok()).map(Into::into)))
    }
}

impl Describe for TraceParent {}

pub async fn create(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    TraceParent(traceparent): TraceParent,
    body: JsonBody<StartSession>,
) -> Result<WithStatus<201, Accepted>> {
    let (bytes, sender) = (body.0.clone(), Sender::new(caller, Origin::External));
    match blocking(move || StartSession::from_json(&bytes)).await {
        Ok(StartSession::Create(request)) => {
            service.create(sender, CreateSession { traceparent, ..*request }).await.map(WithStatus)
        }
        Ok(StartSession::Run(request)) => {
            service.run_task(sender, RunTask { traceparent, ..*request }).await.map(WithStatus)
        }
        Err(error) => replay_or(error, &service, None, body.0).await.map(WithStatus),
    }
}

pub async fn send(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path(id): Path<SessionId>,
    TraceParent(traceparent): TraceParent,
    body: JsonBody<SendMessage>,
) -> Result<WithStatus<202, Accepted>> {
    match body.parse().await.map(|request| SendMessage { traceparent, ..request }) {
        Ok(request) => service.send(Sender::new(caller, Origin::External), id, request).await.map(WithStatus),
        Err(error) => replay_or(error, &service, Some(id), body.0).await.map(WithStatus),
    }
}

/// A repeat gets the first answer even when the rest of its body does not parse.
async fn replay_or(error: Error, service: &Service, session: Option<SessionId>, body: Bytes) -> Result<Accepted> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Repeat {
        idempotency_key: Option<String>,
    }
    let repeat = blocking(move || request::from_json::<Repeat>(&body)).await.ok();
    service.replay(session, repeat.and_then(|repeat| repeat.idempotency_key)).await?.ok_or(error)
}

pub async fn status(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<AgentStatus>> {
    reply(service.status(id).await?).await
}

pub async fn request_status(
    State(service): ApiState,
    Path((id, request)): Path<(SessionId, RequestId)>,
) -> Result<JsonReply<RequestStatus>> {
    reply(service.request_status(id, request).await?).await
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sources {
    sources: Vec<SourceEntry>,
    next_cursor: Option<String>,
}

pub async fn sources(
    State(service): ApiState,
    Path((id, request)): Path<(SessionId, RequestId)>,
    Query(parameters): Query<SourceParameters>,
) -> Result<JsonReply<Sources>> {
    let Paged { items, next_cursor } = service.sources(id, request, parameters).await?;
    reply(Sources { sources: items, next_cursor }).await
}

#[derive(Serialize, JsonSchema)]
pub struct Cancelled {
    /// How many open turns were closed.
    cancelled: usize,
}

pub async fn cancel(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Cancelled>> {
    JsonReply::small(Cancelled { cancelled: service.cancel(id).await? })
}
