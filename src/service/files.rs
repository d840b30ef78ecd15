//! A session's workspace and evidence, as callers reach them.

use std::collections::HashSet;

use bytes::Bytes;

use super::request::FileInput;
use super::{Error, Result, Service, blocking};
use crate::sandbox::{FileError, Listing, check_path};
use crate::session::SessionId;
use crate::store::{Evidence, Session};

/// For one upload, and for all the files sent with one message.
pub const MAX_FILE_BYTES: usize = 32 << 20;

pub struct OpenFile {
    pub file: std::fs::File,
    pub length: u64,
    pub media_type: String,
}

pub enum WorkspaceItem {
    File(OpenFile),
    Folder(Listing),
}

impl Service {
    /// The empty path is the whole workspace.
    pub async fn workspace_item(&self, session: &Session, path: String) -> Result<WorkspaceItem> {
        let workspace = self.workspaces.of(&session.id);
        blocking(move || match workspace.open_file(&path) {
            Ok((file, length)) => {
                let media_type = mime_guess::from_path(&path).first_or_octet_stream().to_string();
                Ok(WorkspaceItem::File(OpenFile { file, length, media_type }))
            }
            Err(FileError::BadPath(_)) => Ok(WorkspaceItem::Folder(workspace.list(&path)?)),
            Err(error) => Err(error.into()),
        })
        .await
    }

    /// Empty for a session that has written nothing, and so has no folder.
    pub async fn list_workspace(&self, session: &Session) -> Result<Listing> {
        let workspace = self.workspaces.of(&session.id);
        blocking(move || Ok(workspace.list("")?)).await
    }

    /// Numbers each file whose name is taken, as a desktop does: by another of them, in the session's workspace, or by
    /// a file on its way there.
    pub async fn with_free_names(
        &self,
        session: Option<&Session>,
        mut files: Vec<FileInput>,
    ) -> Result<Vec<FileInput>> {
        if files.is_empty() {
            return Ok(files);
        }
        let (key, workspace) = session.map(|session| (session.key, self.workspaces.of(&session.id))).unzip();
        let coming = self.read(move |db| key.map_or(Ok(Vec::new()), |key| db.attachment_paths(key))).await?;
        let mut taken = HashSet::<String>::from_iter(coming);
        blocking(move || {
            for file in &mut files {
                // Intake refuses a bad path by the name that it was given.
                let Ok(path) = check_path(&file.path) else { continue };
                let is_free = |path: &String| {
                    !taken.contains(path)
                        && workspace.as_ref().is_none_or(|workspace| {
                            workspace.open_file(path).is_err()
                                && !workspace.list(path).is_ok_and(|folder| !folder.files.is_empty())
                        })
                };
                let (stem, extension) = path.split_at(path.rfind('.').filter(|dot| *dot > 0).unwrap_or(path.len()));
                let numbered = (2..).map(|number| format!("{stem} ({number}){extension}"));
                file.path = std::iter::once(path.clone()).chain(numbered).find(is_free).unwrap_or_default();
                taken.insert(file.path.clone());
            }
            Ok(files)
        })
        .await
    }

    pub async fn put_file(&self, session: &Session, path: String, bytes: Bytes) -> Result<()> {
        super::sessions::refuse_child(session)?;
        if !session.profile.capabilities.sandbox {
            return Err(Error::Conflict("this session has no workspace: capabilities.sandbox is false".into()));
        }
        let workspace = self.workspaces.of(&session.id);
        blocking(move || Ok(workspace.write(&path, &bytes)?)).await?;
        // The session may have been deleted during the write.
        let id = session.id.clone();
        if self.store.read(move |db| db.session_key(&id)).await?.is_none() {
            self.erase_files(session.id.clone()).await?;
            return Err(Error::NotFound("session"));
        }
        Ok(())
    }

    pub async fn list_evidence(&self, id: SessionId) -> Result<Vec<Evidence>> {
        self.read_session(id, |db, session| db.evidence(session.key)).await
    }

    pub async fn evidence_file(&self, session: &Session, id: String) -> Result<OpenFile> {
        let (key, folder) = (session.key, self.evidence.of(&session.id));
        let found = self.read(move |db| db.find_evidence(key, &id)).await?;
        let Evidence { id, media_type, .. } = found.ok_or(Error::NotFound("evidence"))?;
        blocking(move || Ok(folder.open_file(&id).map(|(file, length)| OpenFile { file, length, media_type })?)).await
    }

    /// Removes a deleted session's files, and then the note that they were there.
    pub(super) async fn erase_files(&self, id: SessionId) -> Result<()> {
        let folders = [self.workspaces.of(&id), self.evidence.of(&id)];
        blocking(move || folders.iter().try_for_each(|folder| folder.erase().map_err(Error::internal))).await?;
        Ok(self.store.write(move |tx| tx.finish_erasure(&id)).await?)
    }
}
