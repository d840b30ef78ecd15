//! What the page links to that is not a page: files, evidence, whole messages and deliverables.

use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::response::IntoResponse;
use serde_json::json;

use super::list::Filters;
use super::reply::PageResult;
use super::visit::{SignedIn, Visit};
use super::{EditorState, format};
use crate::service::{Error, ListQuery, Result, Service, WorkspaceItem};
use crate::session::{Deliverable, MessageId, Part, SessionId, Verdict};
use crate::store::{self, Db, Listed, SessionKey};
use crate::web::untrusted_headers;

const EXPORT_BATCH: u32 = 100;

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
    const TEXT: &str = "text/plain; charset=utf-8";
    let session = visit.session.key;
    let found = visit.service.read(move |db| {
        let Some(message) = db.message(session, id)? else { return Ok(None) };
        Ok(Some(match message.parts.last() {
            Some(Part::ToolResult(result)) => (TEXT, db.output(session, id)?.unwrap_or_else(|| result.output.clone())),
            Some(Part::DataDeliverable { data: Deliverable { verdict, .. } }) => match verdict {
                Verdict::Ready { value, .. } => ("application/json", format!("{value:#}\n")),
                Verdict::Failed { raw_text, .. } => (TEXT, raw_text.clone().unwrap_or_default()),
                Verdict::Pending => return Ok(None),
            },
            _ => (TEXT, message.text()),
        }))
    });
    let (media_type, text) = found.await?.ok_or(Error::NotFound("message"))?;
    Ok((untrusted_headers(media_type), text).into_response())
}

/// One line for each session of a filtered list that has a deliverable, a batch in memory at a time.
pub async fn deliverables(State(editor): EditorState, _: SignedIn, RawQuery(query): RawQuery) -> PageResult {
    let query = ListQuery { limit: EXPORT_BATCH, ..Filters::parse(query.as_deref()).query()? };
    let batches = futures_util::stream::try_unfold(Some(query), move |query| {
        let service = editor.service.clone();
        async move {
            let Some(mut query) = query else { return Ok::<_, Error>(None) };
            let (lines, last) = batch(&service, query.clone()).await?;
            query.filter.before = last;
            Ok(Some((lines, last.map(|_| query))))
        }
    });
    Ok((untrusted_headers("application/x-ndjson"), save_as("deliverables.jsonl"), Body::from_stream(batches))
        .into_response())
}

/// The lines of one page of the list, and where the next page starts.
async fn batch(service: &Service, query: ListQuery) -> Result<(String, Option<SessionKey>)> {
    let page = service.list(query).await?;
    let last = page.next_cursor.and(page.items.last().map(|listed| listed.key));
    let lines = service.read(move |db| page.items.iter().map(|listed| line(db, listed)).collect());
    Ok((lines.await?, last))
}

fn line(db: &Db, listed: &Listed) -> store::Result<String> {
    let Some(turn) = db.current_turn(listed.key)? else { return Ok(String::new()) };
    let Some(deliverable) = crate::turn::deliverable(db, &db.session(listed.key)?, &turn)? else {
        return Ok(String::new());
    };
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        about: serde_json::Value,
        /// Apart, so that its numbers stay as they were sent.
        metadata: &'a serde_json::value::RawValue,
        #[serde(flatten)]
        deliverable: Deliverable,
    }
    let about = json!({
        "sessionId": listed.session_id,
        "title": listed.title,
        "targetUrl": listed.target_url,
        "createdAt": listed.created_at,
        "usage": turn.progress.usage,
        "warnings": turn.progress.all_warnings(),
    });
    let text = serde_json::to_string(&Line { about, metadata: &listed.metadata, deliverable });
    Ok(text.map_err(|error| store::Error::Failed(error.to_string()))? + "\n")
}
