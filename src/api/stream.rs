//! A request's events as Server-Sent Events.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use serde_json::json;

use super::ApiState;
use super::openapi::{Describe, Operation, described_reply};
use super::reply::Path;
use crate::service::keys::Hash;
use crate::service::{Error, Result, Tick};
use crate::session::{EventKind, RequestId, SessionId};
use crate::store::{Frame, Place};
use crate::web::STREAM_HEADERS;

pub struct LastEventId(u32);

impl<S: Send + Sync> FromRequestParts<S> for LastEventId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(id) = parts.headers.get("last-event-id").filter(|id| !id.is_empty()) else { return Ok(Self(0)) };
        let id = id.to_str().ok().and_then(|id| id.parse::<u64>().ok());
        let id = id.ok_or_else(|| Error::invalid("Last-Event-ID", "must be an event's id"))?;
        Ok(Self(id.try_into().unwrap_or(u32::MAX)))
    }
}

impl Describe for LastEventId {
    fn describe(operation: &mut Operation) {
        let schema =
            json!({ "type": "string", "pattern": "^[0-9]{0,19}$", "description": "Replay from after this event." });
        operation.parameter("header", "Last-Event-ID", false, schema);
        operation.refusal(400, "`Last-Event-ID` is not an event's id.");
    }
}

described_reply!(EventStream, |operation| {
    let data =
        json!({ "type": "string", "contentMediaType": "application/json", "contentSchema": operation.event_schema() });
    let frame = json!({
        "type": "object",
        "properties": { "id": { "type": "string" }, "event": { "type": "string" }, "data": data },
        "required": ["event", "data"],
    });
    let about = "Server-Sent Events, up to `run.completed`. The schema is of one event.";
    operation.reply(about, "text/event-stream", frame);
    operation.response(204, "The request has ended, and no event is left after `Last-Event-ID`.");
    operation.refusal(429, "Too many streams are open.");
});

pub async fn follow(
    State(service): ApiState,
    Extension(key): Extension<Hash>,
    Path((id, request)): Path<(SessionId, RequestId)>,
    LastEventId(after): LastEventId,
) -> Result<EventStream> {
    let Some(mut feed) = service.follow_request(id.clone(), request.clone(), after).await? else {
        return Ok(EventStream(StatusCode::NO_CONTENT.into_response()));
    };
    let chunks = async_stream::stream! {
        while let Some(tick) = feed.next().await {
            match tick {
                Tick::Frames(mut frames) => {
                    // A steering message that got no step has moved to a turn of its own, and its stream goes with it.
                    if let Some(end) = end_of_joined_turn(&frames, &request)
                        && let Ok(Some(moved)) = service.follow_request(id.clone(), request.clone(), end).await
                    {
                        frames.pop();
                        feed = moved;
                    }
                    yield Ok::<_, Infallible>(encode(&frames));
                }
                Tick::Heartbeat if service.authenticate(key).await.is_ok() => yield Ok(": heartbeat\n\n".into()),
                Tick::Heartbeat => break,
            }
        }
    };
    Ok(EventStream((STREAM_HEADERS, Body::from_stream(chunks)).into_response()))
}

/// The id of the `run.completed` that `frames` end in, if that is of a turn which another request began.
fn end_of_joined_turn(frames: &[Arc<Frame>], request: &RequestId) -> Option<u32> {
    let last = frames.last().filter(|last| last.kind == EventKind::RunCompleted && !last.data.contains(&request.0))?;
    if let Place::Stored(id) = last.place { Some(id) } else { None }
}

fn encode(frames: &[Arc<Frame>]) -> String {
    let mut text = String::with_capacity(frames.iter().map(|frame| frame.data.len() + 64).sum());
    for frame in frames {
        if let Place::Stored(id) = frame.place {
            let _ = writeln!(text, "id: {id}");
        }
        let _ = write!(text, "event: {}\ndata: {}\n\n", frame.kind.as_str(), frame.data);
    }
    text
}
