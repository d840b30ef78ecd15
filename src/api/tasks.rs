//! Saved tasks.

use axum::Extension;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ApiState;
use super::batches::Results;
use super::bulk::BulkBody;
use super::reply::{Empty, JsonReply, Path, Query, reply};
use crate::service::request::SaveTask;
use crate::service::{
    Caller, Error, HistoryQuery, Paged, Result, Sender, TaskDetails, TaskQuery, TaskStanding, TaskSummary,
};
use crate::session::{Origin, Recipe};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tasks {
    tasks: Vec<TaskSummary>,
    next_cursor: Option<String>,
}

pub async fn list(State(service): ApiState, Query(query): Query<TaskQuery>) -> Result<JsonReply<Tasks>> {
    let Paged { items, next_cursor } = service.tasks(query).await?;
    reply(Tasks { tasks: items, next_cursor }).await
}

pub async fn save(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    body: BulkBody<SaveTask>,
) -> Result<JsonReply<TaskDetails>> {
    reply(service.save_task(Sender::new(caller, Origin::External), name, body.parse().await?).await?).await
}

pub async fn read(State(service): ApiState, Path(name): Path<String>) -> Result<JsonReply<TaskDetails>> {
    reply(service.task(name).await?).await
}

pub async fn delete(State(service): ApiState, Path(name): Path<String>) -> Result<JsonReply<Empty>> {
    service.delete_task(name).await?;
    JsonReply::small(Empty {})
}

pub async fn set_paused<const PAUSED: bool>(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<JsonReply<TaskStanding>> {
    JsonReply::small(service.set_paused(caller, name, PAUSED).await?)
}

pub async fn history(
    State(service): ApiState,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Result<JsonReply<Results>> {
    reply(service.history(name, query).await?.into()).await
}

#[derive(Deserialize, JsonSchema)]
pub struct OfKey {
    key: String,
}

pub async fn recipe(
    State(service): ApiState,
    Path(name): Path<String>,
    Query(OfKey { key }): Query<OfKey>,
) -> Result<JsonReply<Recipe>> {
    reply(service.recipe(name, key).await?.ok_or(Error::NotFound("recipe"))?).await
}

pub async fn discard_recipe(
    State(service): ApiState,
    Path(name): Path<String>,
    Query(OfKey { key }): Query<OfKey>,
) -> Result<JsonReply<Empty>> {
    service.discard_recipe(name, key).await?;
    JsonReply::small(Empty {})
}
