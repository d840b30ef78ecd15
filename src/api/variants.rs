//! A session's variants, and publishing them.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::App;
use super::openapi::{Describe, Operation};
use super::reply::{Answer, Empty, Path, Posted, Reply, Status};
use crate::service::{Published, Result, SCRIPT_TYPE, Variants, untrusted_headers};
use crate::session::SessionId;

pub async fn list(State(service): App, Path(id): Path<SessionId>) -> Answer<Variants> {
    let reader = service.clone();
    Ok(Reply::ok(service.read_session(id, move |db, session| reader.variants(db, session.key)).await?))
}

pub struct Script(String);

impl IntoResponse for Script {
    fn into_response(self) -> Response {
        (untrusted_headers(SCRIPT_TYPE), self.0).into_response()
    }
}

impl Describe for Script {
    fn describe(operation: &mut Operation) {
        operation.reply("A script that needs nothing else.", "text/javascript", serde_json::json!({"type": "string"}));
    }
}

pub async fn script(State(service): App, Path((id, variant)): Path<(SessionId, u32)>) -> Result<Script> {
    let (script, _) = service.variant_script(&service.session(id).await?, variant).await?;
    Ok(Script(script))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPublication {
    /// Where the script acts, such as `/` or `/blog/*`. Default: on every page that embeds it.
    #[schemars(inner(pattern(r"^\s*([/*][^?#]*)?$")))]
    paths: Option<Vec<String>>,
}

pub async fn publish(
    State(service): App,
    Path((id, variant)): Path<(SessionId, u32)>,
    body: Posted<NewPublication>,
) -> Result<Status<201, Json<Reply<Published>>>> {
    let NewPublication { paths } = body.parse()?;
    Ok(Status(Reply::ok(service.publish(&service.session(id).await?, variant, &paths.unwrap_or_default()).await?)))
}

pub async fn withdraw(State(service): App, Path((id, token)): Path<(SessionId, String)>) -> Answer<Empty> {
    service.withdraw(&service.session(id).await?, token).await?;
    Ok(Reply::ok(Empty {}))
}
