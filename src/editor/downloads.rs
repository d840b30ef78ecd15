//! What the page links to that is not a page: files, evidence, whole messages and deliverables.

use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::IntoResponse;

use super::list::Filters;
use super::reply::PageResult;
use super::visit::{SignedIn, Visit};
use super::{EditorState, format};
use crate::service::{Error, WorkspaceItem};
use crate::session::{MessageId, SessionId};
use crate::web::untrusted_headers;

pub fn save_as(name: &str) -> [(&'static str, String); 1] {
    [("content-disposition", format!("attachment; filename*=UTF-8''{}", format::url_path(name)))]
}

pub async fn file(visit: Visit, Path((_, path)): Path<(SessionId, String)>) -> PageResult {
    if !visit.viewer.sees_files() {
        return Err(Error::Forbidden("your link does not include this session's files".into()).into());
    }
    let WorkspaceItem::File(file) = visit.service.workspace_item(&visit.session, path.clone()).await? else {
        return Err(Error::NotFound("file").into());
    };
    let name = path.rsplit('/').next().unwrap_or(&path);
    Ok((save_as(name), file).into_response())
}

pub async fn evidence(visit: Visit, Path((_, id)): Path<(SessionId, String)>) -> PageResult {
    let file = visit.service.evidence_file(&visit.session, id).await?;
    Ok(([("cache-control", "private, max-age=600")], file).into_response())
}

/// All of a message that the page shows in part: a deliverable's value as JSON, anything else as text.
pub async fn message(visit: Visit, Path((_, id)): Path<(SessionId, MessageId)>) -> PageResult {
    let (media_type, text) = visit.service.whole_message(&visit.session, id).await?;
    Ok((untrusted_headers(media_type), text).into_response())
}

pub async fn deliverables(State(editor): EditorState, _: SignedIn, RawQuery(query): RawQuery) -> PageResult {
    let lines = editor.service.clone().deliverable_lines(Filters::parse(query.as_deref()).query()?.filter);
    Ok((untrusted_headers("application/x-ndjson"), save_as("deliverables.jsonl"), Body::from_stream(lines))
        .into_response())
}
