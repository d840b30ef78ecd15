//! Guest links.

use axum::Extension;
use axum::extract::State;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::ApiState;
use super::reply::{JsonBody, JsonReply, Path, WithStatus, reply};
use crate::service::{AllowanceInput, Caller, Error, LinkStatus, NewLink, Result};
use crate::session::SessionId;
use crate::store::{Holder, Link, LinkRole};

#[derive(Serialize, JsonSchema)]
pub struct MadeLink {
    #[serde(flatten)]
    link: Link,
    /// Relative, and shown only here.
    url: String,
}

pub async fn create(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path(id): Path<SessionId>,
    body: JsonBody<NewLink>,
) -> Result<WithStatus<201, JsonReply<MadeLink>>> {
    let new = body.parse().await?;
    if caller.grants.api_only && new.role == Some(LinkRole::Join) {
        return Err(Error::Forbidden("an api-only key can make watch links, but not join links".into()));
    }
    let maker = Holder { person_id: None, key_id: caller.key_id };
    let (link, url) = service.make_link(&service.session(id).await?, maker, new).await?;
    JsonReply::small(MadeLink { link, url: url.expose_secret().into() }).map(WithStatus)
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Links")]
pub struct LinkList {
    links: Vec<LinkStatus>,
}

pub async fn list(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<LinkList>> {
    reply(LinkList { links: service.links(id).await? }).await
}

pub async fn change(
    State(service): ApiState,
    Extension(caller): Extension<Caller>,
    Path((id, link)): Path<(SessionId, String)>,
    body: JsonBody<AllowanceInput>,
) -> Result<JsonReply<LinkStatus>> {
    if caller.grants.api_only {
        return Err(Error::Forbidden("an api-only key cannot change what a join link allows".into()));
    }
    JsonReply::small(service.change_link(&service.session(id).await?, link, body.parse().await?).await?)
}

#[derive(Serialize, JsonSchema)]
pub struct Revoked {
    revoked: usize,
}

pub async fn revoke_all(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Revoked>> {
    JsonReply::small(Revoked { revoked: service.revoke_links(&service.session(id).await?, None).await? })
}

pub async fn revoke(
    State(service): ApiState,
    Path((id, link)): Path<(SessionId, String)>,
) -> Result<JsonReply<Revoked>> {
    JsonReply::small(Revoked { revoked: service.revoke_links(&service.session(id).await?, Some(link)).await? })
}
