//! The session list, and one session's profile and transcript.

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Serialize;

use super::ApiState;
use super::openapi::{Describe, Operation};
use super::reply::{Empty, JsonReply, Path, Query, reply};
use crate::service::{Error, ListParameters, ListQuery, Paged, Paging, Result, SessionDetails};
use crate::session::{Message, SessionId};
use crate::store::Listed;
use crate::web::query_pairs;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    sessions: Vec<Listed>,
    next_cursor: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for ListQuery {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(&query_pairs(parts.uri.query()))
    }
}

impl Describe for ListQuery {
    fn describe(operation: &mut Operation) {
        operation.query::<ListParameters>();
        // A blank value, as an unused form field sends, filters nothing.
        for parameter in operation.json["parameters"].as_array_mut().into_iter().flatten() {
            parameter["allowEmptyValue"] = true.into();
        }
        operation.json["description"] =
            "`metadata.KEY=VALUE` also keeps sessions whose metadata has that scalar.".into();
    }
}

pub async fn list(State(service): ApiState, query: ListQuery) -> Result<JsonReply<Sessions>> {
    let Paged { items, next_cursor } = service.list(query).await?;
    reply(Sessions { sessions: items, next_cursor }).await
}

pub async fn profile(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<SessionDetails>> {
    reply(service.details(id).await?).await
}

pub async fn delete(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Empty>> {
    service.delete(id).await?;
    JsonReply::small(Empty {})
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Messages {
    messages: Vec<Message>,
    next_cursor: Option<String>,
}

pub async fn messages(
    State(service): ApiState,
    Path(id): Path<SessionId>,
    Query(paging): Query<Paging>,
) -> Result<JsonReply<Messages>> {
    let Paged { items, next_cursor } = service.messages(id, paging).await?;
    reply(Messages { messages: items, next_cursor }).await
}
