//! A session's workspace and evidence.

use axum::extract::{Request, State};
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::ApiState;
use super::openapi::{Describe, Operation, described_reply};
use super::reply::{JsonReply, Path, reply};
use crate::sandbox::{Entry, Listing};
use crate::service::{Error, MAX_FILE_BYTES, OpenFile, Result, WorkspaceItem};
use crate::session::SessionId;
use crate::store::Evidence;
use crate::web::read_body;

impl Describe for OpenFile {
    fn describe(operation: &mut Operation) {
        operation.reply("The bytes, in their own media type.", "*/*", json!({}));
    }
}

// A JSON file and a listing have one media type, so no schema holds for both.
described_reply!(FileOrFolder, |operation| {
    operation.reply("A file's bytes or, for a folder, a listing as of the whole workspace.", "*/*", json!({}));
    operation.refusal(400, "The path leads out of the workspace, or is too long.");
});

impl Describe for Request {
    fn describe(operation: &mut Operation) {
        operation.body("application/octet-stream", json!({ "type": "string", "format": "binary" }));
        operation.json["requestBody"]["required"] = false.into();
    }
}

pub async fn list(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<Listing>> {
    reply(service.list_workspace(&service.session(id).await?).await?).await
}

pub async fn read(State(service): ApiState, Path((id, path)): Path<(SessionId, String)>) -> Result<FileOrFolder> {
    Ok(FileOrFolder(match service.workspace_item(&service.session(id).await?, path).await? {
        WorkspaceItem::File(file) => file.into_response(),
        WorkspaceItem::Folder(listing) => reply(listing).await.into_response(),
    }))
}

pub async fn write(
    State(service): ApiState,
    Path((id, path)): Path<(SessionId, String)>,
    request: Request,
) -> Result<JsonReply<Entry>> {
    let session = service.session(id).await?;
    let too_large = || Error::TooLarge(format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    let bytes = read_body(request, MAX_FILE_BYTES, too_large).await?;
    let written = Entry { path: path.clone(), bytes: bytes.len() as u64 };
    service.put_file(&session, path, bytes).await?;
    JsonReply::small(written)
}

#[derive(Serialize, JsonSchema)]
pub struct EvidenceList {
    evidence: Vec<Evidence>,
}

pub async fn list_evidence(State(service): ApiState, Path(id): Path<SessionId>) -> Result<JsonReply<EvidenceList>> {
    reply(EvidenceList { evidence: service.list_evidence(id).await? }).await
}

pub async fn read_evidence(
    State(service): ApiState,
    Path((id, evidence)): Path<(SessionId, String)>,
) -> Result<OpenFile> {
    service.evidence_file(&service.session(id).await?, evidence).await
}
