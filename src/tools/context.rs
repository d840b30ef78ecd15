//! What a tool call can reach: one run's session, workspace and evidence.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::browser::Browsing;
use super::editing::Editing;
use super::fetch::FetchedSites;
use super::{Tool, ToolError, Toolbox};
use crate::sandbox::Folder;
use crate::session::{Redactor, Timestamp, Warning};
use crate::store::{Db, Evidence, Progress, Session, SessionKey, TargetLoad, Tx};
use crate::turn::Lease;

/// Lives as long as the run works: it is dropped when the run parks or ends.
pub struct Context {
    pub toolbox: Arc<Toolbox>,
    pub session: Arc<Session>,
    pub turn: u32,
    /// What the model is offered in this run.
    pub tools: Vec<Arc<Tool>>,
    pub(super) browsing: Browsing,
    pub(super) editing: Editing,
    pub(super) fetched_sites: FetchedSites,
    findings: Mutex<Progress>,
    pub(super) lease: Arc<Lease>,
}

impl Context {
    pub fn new(toolbox: Arc<Toolbox>, lease: Arc<Lease>, tools: Vec<Arc<Tool>>) -> Self {
        let (session, turn, browsing, editing) =
            (lease.session.clone(), lease.turn, Browsing::default(), Editing::default());
        Self {
            toolbox,
            session,
            turn,
            tools,
            browsing,
            editing,
            fetched_sites: FetchedSites::default(),
            findings: Mutex::default(),
            lease,
        }
    }

    /// The offered tool that the model knows by `name`.
    pub fn offered(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.spec().name() == name)
    }

    /// For text that is about to be converted, cut or saved, after which a secret in it may no longer be found.
    pub fn redactor(&self) -> Redactor {
        self.session.profile.redactor()
    }

    /// An offered tool whose work another tool may do. One that needs approval runs only as the model's own call.
    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.offered(name).filter(|tool| !self.needs_approval(tool))
    }

    pub fn needs_approval(&self, tool: &Tool) -> bool {
        self.session.profile.tools.needs_approval(tool.traits())
    }

    pub fn workspace(&self) -> Folder {
        self.toolbox.workspaces.of(&self.session.id)
    }

    /// Runs file or CPU work off the async threads.
    pub async fn blocking<T, E>(&self, work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, ToolError>
    where
        T: Send + 'static,
        E: Into<ToolError> + Send + 'static,
    {
        // The work cannot be stopped once it has begun. It holds the lease, so that a cancel or delete can wait for it.
        let lease = self.lease.clone();
        let work =
            move || if lease.is_revoked() { Err("The turn has ended.".into()) } else { work().map_err(Into::into) };
        tokio::task::spawn_blocking(work).await?
    }

    /// Reads this session's rows.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db, SessionKey) -> crate::store::Result<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        let session = self.session.key;
        Ok(self.lease.store().read(move |db| query(db, session)).await?)
    }

    /// Changes this session's rows, unless the run has closed.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx, SessionKey) -> crate::store::Result<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        Ok(self.lease.write(job).await?)
    }

    /// Keeps `bytes` under a new evidence id. `details` go out with it on the evidence routes.
    pub async fn keep_evidence(
        &self,
        kind: &str,
        title: &str,
        media_type: &str,
        bytes: Bytes,
        details: Map<String, Value>,
    ) -> Result<Evidence, ToolError> {
        let evidence = Evidence {
            id: format!("ev-{}", hex::encode(rand::random::<[u8; 5]>())),
            kind: kind.into(),
            title: title.into(),
            media_type: media_type.into(),
            bytes: bytes.len() as u64,
            turn: self.turn,
            created_at: Timestamp::now(),
            details,
        };
        let (folder, name) = (self.toolbox.evidence.of(&self.session.id), evidence.id.clone());
        self.blocking(move || folder.write(&name, &bytes)).await?;
        self.write(move |tx, session| tx.add_evidence(session, &evidence).map(|()| evidence)).await
    }

    pub async fn evidence_bytes(&self, id: &str) -> Result<Bytes, ToolError> {
        let (folder, name) = (self.toolbox.evidence.of(&self.session.id), id.to_owned());
        self.blocking(move || folder.read(&name, u64::MAX)).await.map(Into::into)
    }

    /// Adds to the turn's warnings.
    pub fn warn(&self, warning: Warning) {
        self.findings.lock().warn(warning);
    }

    pub(super) fn note_target(&self, load: TargetLoad) {
        self.findings.lock().note_target(load);
    }

    /// Moves what the tools have noticed into the run's progress.
    pub fn report(&self, progress: &mut Progress) {
        let findings = std::mem::take(&mut *self.findings.lock());
        findings.warnings.into_iter().for_each(|warning| progress.warn(warning));
        findings.target.into_iter().for_each(|load| progress.note_target(load));
    }
}
