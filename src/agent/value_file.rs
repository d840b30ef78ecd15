//! `deliverable.json`: properties of the value that a tool or script made, and that no model has to type.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use serde_json::Value;

use super::deliverable::checking;
use super::run::{Run, Stop};
use crate::sandbox::{FileError, Folder};
use crate::schema::Schema;
use crate::session::ToolCall;
use crate::session::text::{decode, excerpt};
use crate::store::FileStamp;
use crate::tools::{Effect, ToolError, provenance};

pub const PATH: &str = "deliverable.json";
const MAX_BYTES: u64 = 32 << 20;
const MAX_NAMED: usize = 20;

/// A file that is valid as far as it goes.
pub struct ValueFile {
    pub text: Arc<String>,
    /// An object.
    pub part: Arc<Value>,
}

/// One that cannot be opened has a stamp too, so that it is reported and not passed over.
fn stamp(workspace: &Folder) -> Option<FileStamp> {
    match workspace.open_file(PATH).and_then(|(file, _)| Ok(file.metadata()?)) {
        Ok(file) => {
            Some(FileStamp { inode: file.ino(), bytes: file.size(), modified: (file.mtime(), file.mtime_nsec()) })
        }
        Err(FileError::NotFound(_)) => None,
        Err(_) => Some(FileStamp::default()),
    }
}

fn read_text(workspace: &Folder) -> Result<String, FileError> {
    Ok(decode(&workspace.read(PATH, MAX_BYTES)?, None).into_owned())
}

impl ValueFile {
    fn read(workspace: &Folder, schema: &Schema) -> Result<Self, Vec<String>> {
        let text = read_text(workspace).map_err(|error| vec![format!("(root): file: {error}")])?;
        match schema.read_part(&text) {
            Ok(part) => Ok(Self { text: text.into(), part: part.into() }),
            Err(violations) => Err(violations.iter().map(ToString::to_string).collect()),
        }
    }

    /// Its properties with their sizes, so that the model can tell whether that is all of them.
    pub fn contents(&self) -> String {
        let named = self.part.as_object().into_iter().flatten().take(MAX_NAMED).map(|(name, member)| match member {
            Value::Array(items) => format!("{} ({} items)", excerpt(name, 60), items.len()),
            _ => excerpt(name, 60),
        });
        Some(named.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty()).unwrap_or("nothing".into())
    }
}

impl Run<'_> {
    async fn file_stamp(&self) -> Result<Option<FileStamp>, Stop> {
        let workspace = self.tools.workspace();
        let stamp = self.tools.blocking(move || Ok::<_, ToolError>(stamp(&workspace)));
        stamp.await.map_err(|error| Stop::Errored(error.0))
    }

    /// Notes the file as it is now, which is an earlier turn's or the user's.
    pub async fn note_old_value_file(&mut self) -> Result<(), Stop> {
        // A session's workspace starts empty.
        let may_exist = self.journal.lease.turn > 1 || self.journal.progress.has_attachments;
        if self.format.is_some() && may_exist {
            let stamp = self.file_stamp().await?;
            (self.journal.progress.old_value_file, self.journal.progress.reviewed_value_file) = (stamp, stamp);
        }
        Ok(())
    }

    /// Whichever turn wrote it.
    pub async fn value_file_text(&self) -> Option<String> {
        let workspace = self.tools.workspace();
        self.tools.blocking(move || read_text(&workspace)).await.ok()
    }

    /// The file or its faults, if this turn has written it.
    pub async fn value_file(&mut self, schema: &Arc<Schema>) -> Result<Option<Result<ValueFile, Vec<String>>>, Stop> {
        let written = self.file_stamp().await?.filter(|stamp| Some(*stamp) != self.journal.progress.old_value_file);
        let Some(stamp) = written else { return Ok(None) };
        let (workspace, own) = (self.tools.workspace(), schema.clone());
        let read = checking(stamp.bytes as usize, move || ValueFile::read(&workspace, &own)).await?;
        // No correction of the model's own part could mend these.
        if let Some(file) = read.as_ref().ok().filter(|_| schema.has_quoted()) {
            let unquoted = self.check_sources(schema, &file.part, Some(file.text.clone())).await?.violations;
            return Ok(Some(if unquoted.is_empty() { read } else { Err(unquoted) }));
        }
        Ok(Some(read))
    }

    /// What the model is told with the result of a call that changed the file.
    pub async fn review_value_file(&mut self, call: &ToolCall) -> Result<Option<String>, Stop> {
        let Some(schema) = self.format.as_ref().map(|format| format.schema.clone()) else { return Ok(None) };
        let names_its_files =
            call.name == "write_file" || self.tools.offered(&call.name).is_none_or(|tool| tool.effect == Effect::Reads);
        if names_its_files && !provenance::arguments(call).contains(PATH) {
            return Ok(None);
        }
        let stamp = self.file_stamp().await?;
        if std::mem::replace(&mut self.journal.progress.reviewed_value_file, stamp) == stamp {
            return Ok(None);
        }
        Ok(self.value_file(&schema).await?.map(|file| match file {
            Ok(file) => {
                let left = match schema.missing(&file.part) {
                    names if names.is_empty() => "That is the whole result".into(),
                    names => format!("Still to give: {}", excerpt(&names.join(", "), 600)),
                };
                format!("{PATH} is valid and holds {}. {left}.", file.contents())
            }
            Err(faults) => {
                format!("{PATH} is not valid, and the turn fails unless you mend or delete it: {}.", faults.join("; "))
            }
        }))
    }
}
