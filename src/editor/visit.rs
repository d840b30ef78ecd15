//! The access checks. A handler that takes one of these runs only for someone who may be there.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;

use super::reply::{PageError, PageResult};
use super::{Editor, cookies};
use crate::sandbox::Listing;
use crate::service::access::{Credentials, Member, Viewer};
use crate::service::{Error, Service};
use crate::session::SessionId;
use crate::store::{Session, Turn};
use crate::web::Uploader;

/// A signed-in member of the team.
pub struct SignedIn(pub Member);

/// A member or a guest, at the session that the path's `{id}` names.
#[derive(Clone)]
pub struct Visit {
    pub service: Arc<Service>,
    pub viewer: Viewer,
    pub session: Arc<Session>,
    credentials: Credentials,
}

/// Where to go after signing in. A download would leave the browser on the sign-in form, so its page stands in.
fn page_of(path: &str) -> String {
    let (route, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    match Vec::from_iter(route.split('/'))[..] {
        ["", "deliverables.jsonl"] => format!("/{query}"),
        ["", "edit", id, "files", ..] | ["", "edit", id, "messages", _, "csv"] => format!("/edit/{id}"),
        ["", "edit", id, "variants", _, "script"] => format!("/edit/{id}/variants"),
        ["", "batches", id, "results"] => format!("/batches/{id}"),
        _ => path.into(),
    }
}

fn uploader(viewer: &Viewer) -> Uploader {
    match viewer {
        Viewer::Member(Member { holder, .. }) => {
            Uploader { person_id: holder.person_id, key_id: holder.key_id, link: None }
        }
        Viewer::Guest(link) => Uploader { link: Some(link.id.clone()), ..Uploader::default() },
    }
}

fn refuse(error: Error, request: &Parts) -> PageError {
    match (error, request.uri.path_and_query()) {
        (Error::Unauthorized, Some(path)) if request.method.is_safe() => PageError::SignIn(page_of(path.as_str())),
        (error, _) => error.into(),
    }
}

impl FromRequestParts<Arc<Editor>> for SignedIn {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, editor: &Arc<Editor>) -> PageResult<Self> {
        let member = editor.service.member(&cookies::credentials(&request.headers)).await;
        let member = member.map_err(|error| refuse(error, request))?;
        request.extensions.insert(uploader(&Viewer::Member(member.clone())));
        Ok(Self(member))
    }
}

impl FromRequestParts<Arc<Editor>> for Visit {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, editor: &Arc<Editor>) -> PageResult<Self> {
        let segments = RawPathParams::from_request_parts(request, editor).await.ok();
        let id = segments.iter().flatten().find(|(name, _)| *name == "id").ok_or(Error::NotFound("session"))?.1;
        let credentials = cookies::credentials(&request.headers);
        let viewed = editor.service.view(&credentials, SessionId(id.into())).await;
        let (viewer, mut session) = viewed.map_err(|error| refuse(error, request))?;
        request.extensions.insert(uploader(&viewer));
        session.profile.hide_url_secrets();
        Ok(Self { service: editor.service.clone(), viewer, session: Arc::new(session), credentials })
    }
}

impl Visit {
    /// The session's page.
    pub fn path(&self) -> String {
        format!("/edit/{}", self.session.id)
    }

    /// Whether the viewer may send messages and stop turns here.
    pub fn can_join(&self) -> bool {
        self.session.parent.is_none() && self.viewer.sender().is_ok()
    }

    /// Whether the viewer may steer `turn`, or send its stopped messages. A guest may only with the link's own.
    pub fn can_act_on(&self, turn: &Turn) -> bool {
        self.can_join() && self.viewer.sender().is_ok_and(|own| own.link.is_none() || own.link == turn.terms.link)
    }

    /// Read before a snapshot is taken, so that no connection is held during the walk.
    pub async fn workspace(&self) -> Listing {
        if !self.viewer.sees_files() {
            return Listing::default();
        }
        self.service.list_workspace(&self.session).await.unwrap_or_default()
    }

    /// False once the sign-in or link has ended, or the session is gone.
    pub async fn is_still_allowed(&self) -> bool {
        self.service.view(&self.credentials, self.session.id.clone()).await.is_ok()
    }
}
