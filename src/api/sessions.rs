//! The session list, and one session's profile and transcript.

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::App;
use super::openapi::{Describe, Operation};
use super::reply::{Answer, Empty, Path, Query, Reply};
use crate::service::{Error, ListQuery, Page, Result};
use crate::session::{Message, Origin, Plan, PlanStep, Requirements, SessionId, Source, Timestamp};
use crate::store::{Child, Listed, Session};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    sessions: Vec<Listed>,
    next_cursor: Option<String>,
}

/// What [`ListQuery::parse`] reads.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code)]
struct Filters {
    #[schemars(extend("enum" = ["idle", "running", "errored"]))]
    state: Option<String>,
    /// The status of the newest deliverable.
    #[schemars(extend("enum" = ["pending", "ready", "failed"]))]
    deliverable: Option<String>,
    /// Created from then on. A bare date works too.
    since: Option<Timestamp>,
    /// Created before then.
    until: Option<Timestamp>,
    user_id: Option<String>,
    source: Option<Source>,
    /// Words that must each start a word of one prompt, or of the target's address.
    q: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u32>,
    /// A page's `nextCursor`.
    #[schemars(pattern("^[0-9]{0,18}$"))]
    cursor: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for ListQuery {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Self::parse(Query::<Vec<(String, String)>>::from_request_parts(parts, state).await?.0)
    }
}

impl Describe for ListQuery {
    fn describe(operation: &mut Operation) {
        operation.query::<Filters>();
        // A blank value, as an unused form field sends, filters nothing.
        for parameter in operation.json["parameters"].as_array_mut().into_iter().flatten() {
            parameter["allowEmptyValue"] = true.into();
        }
        operation.json["description"] =
            "`metadata.KEY=VALUE` also keeps sessions whose metadata has that scalar.".into();
    }
}

pub async fn list(State(service): App, query: ListQuery) -> Answer<Sessions> {
    let Page { items, next_cursor } = service.list(query).await?;
    Ok(Reply::ok(Sessions { sessions: items, next_cursor }))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Session", description = "A session and its profile, without secrets.")]
pub struct Details {
    #[serde(flatten)]
    session: Session,
    share_url: String,
    /// The built-in tools of a turn started through the API.
    offered_tools: Vec<String>,
    plan: Vec<PlanStep>,
    requirements: Vec<String>,
    children: Vec<Child>,
}

pub async fn profile(State(service): App, Path(id): Path<SessionId>) -> Answer<Details> {
    let read = service.read_session(id, |db, session| {
        Ok((db.note::<Plan>(session.key)?, db.note::<Requirements>(session.key)?, db.children(&session)?, session))
    });
    let (plan, requirements, children, mut session) = read.await?;
    session.profile.hide_url_secrets();
    let (tools, _) = service.agent.toolbox.offer(&session.profile, Origin::External).await;
    Ok(Reply::ok(Details {
        share_url: format!("/edit/{}", session.id),
        offered_tools: tools.iter().map(|tool| tool.name.to_string()).collect(),
        plan: plan.steps,
        requirements: requirements.requirements,
        children,
        session,
    }))
}

pub async fn delete(State(service): App, Path(id): Path<SessionId>) -> Answer<Empty> {
    service.delete(id).await.map(|()| Reply::ok(Empty {}))
}

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// A page's `nextCursor`.
    #[schemars(pattern("^((msg-)?[0-9]{1,9})?$"))]
    cursor: Option<String>,
    #[schemars(with = "Option<u32>", range(min = 1, max = 1000))]
    limit: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Messages {
    messages: Vec<Message>,
    next_cursor: Option<String>,
}

pub async fn messages(
    State(service): App,
    Path(id): Path<SessionId>,
    Query(paging): Query<Paging>,
) -> Answer<Messages> {
    let Page { items, next_cursor } = service.messages(id, paging.cursor, paging.limit.as_deref()).await?;
    Ok(Reply::ok(Messages { messages: items, next_cursor }))
}
