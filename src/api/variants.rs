//! A session's variants, and publishing them.

use axum::extract::State;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ApiState;
use super::openapi::described_reply;
use super::reply::{Empty, JsonBody, JsonReply, Path, Query, WithStatus, reply};
use crate::service::{Published, Result, Variants};
use crate::session::SessionId;
use crate::session::variant::split_paths;
use crate::web::{SCRIPT_TYPE, untrusted_headers};

pub async fn list(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Variants>> {
    reply(service.variants(id).await?).await
}

described_reply!(ScriptReply, |operation| {
    operation.reply("A script that needs nothing else.", "text/javascript", serde_json::json!({"type": "string"}));
});

#[derive(Deserialize, JsonSchema)]
pub struct ScriptOptions {
    /// Where the script acts, such as `/,/blog/*`. Default: on every page that embeds it.
    #[schemars(pattern(r"^[ ,]*([/*][^?#, ]*([ ,]+|$))*$"))]
    paths: Option<String>,
}

pub async fn script(
    State(service): ApiState,
    Path((id, variant)): Path<(SessionId, u32)>,
    Query(ScriptOptions { paths }): Query<ScriptOptions>,
) -> Result<ScriptReply> {
    let paths = split_paths(&paths.unwrap_or_default());
    let (script, _) = service.variant_script(&service.session(id).await?, variant, &paths).await?;
    Ok(ScriptReply((untrusted_headers(SCRIPT_TYPE), script).into_response()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPublication {
    /// Where the script acts, such as `/` or `/blog/*`. Default: on every page that embeds it.
    #[schemars(inner(pattern(r"^\s*([/*][^?#]*)?$")))]
    paths: Option<Vec<String>>,
}

pub async fn publish(
    State(service): ApiState,
    Path((id, variant)): Path<(SessionId, u32)>,
    body: JsonBody<NewPublication>,
) -> Result<WithStatus<201, JsonReply<Published>>> {
    let NewPublication { paths } = body.parse().await?;
    let published = service.publish(&service.session(id).await?, variant, &paths.unwrap_or_default()).await?;
    JsonReply::small(published).map(WithStatus)
}

pub async fn withdraw(
    State(service): ApiState,
    Path((id, token)): Path<(SessionId, String)>,
) -> Result<JsonReply<Empty>> {
    service.withdraw(&service.session(id).await?, token).await?;
    JsonReply::small(Empty {})
}

pub async fn restore(
    State(service): ApiState,
    Path((id, token)): Path<(SessionId, String)>,
) -> Result<JsonReply<Empty>> {
    service.restore(&service.session(id).await?, token).await?;
    JsonReply::small(Empty {})
}

pub async fn make_live(
    State(service): ApiState,
    Path((id, token)): Path<(SessionId, String)>,
) -> Result<JsonReply<Empty>> {
    service.make_live(&service.session(id).await?, token).await?;
    JsonReply::small(Empty {})
}
