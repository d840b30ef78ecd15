//! What a caller can do, written once for the API and the page.

pub mod access;
mod approvals;
mod batches;
mod error;
mod export;
mod feed;
mod files;
mod health;
mod input_file;
mod intake;
pub mod keys;
mod links;
mod listing;
mod published;
pub mod request;
mod results;
mod sessions;
mod sources;
mod tasks;
mod variants;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use url::Url;

pub use approvals::DecisionInput;
pub use batches::{BatchDetails, BatchQuery};
pub use error::{Error, FieldError, Result};
pub use export::export;
pub use feed::{Feed, Tick};
pub use files::{MAX_FILE_BYTES, OpenFile, WorkspaceItem};
pub use health::Backlog;
pub use input_file::InputFile;
pub use intake::{AcceptedBatch, Sender};
pub use keys::Caller;
pub use links::{AllowanceInput, DEFAULT_ALLOWANCE, LinkStatus, NewLink};
pub use listing::{ListParameters, ListQuery, Paged, Paging};
pub use results::{Export, HistoryQuery, ResultFormat, ResultQuery, RunResult};
pub use sessions::SessionDetails;
pub use sources::{SourceEntry, SourceParameters};
pub use tasks::{TaskDetails, TaskQuery, TaskSignature, TaskStanding, TaskSummary};
pub use variants::{Published, Variants};

use crate::agent::Agent;
use crate::net::Guard;
use crate::sandbox::Folders;
use crate::store::{self, Db, Store};
use crate::tools::Toolbox;
use crate::turn::Turns;

pub struct Settings {
    /// The hash of `ERRAND_API_KEY`.
    pub environment_key: Option<keys::Hash>,
    pub public_url: Option<Url>,
    /// Where people reach this server, with no slash at the end.
    pub origin: String,
    /// Where a session may pin the house MCP server.
    pub jarvis_hosts: Vec<String>,
    pub guard: Arc<Guard>,
    /// The URL schemes of the relays that are configured, which a callback may use.
    pub relays: Vec<&'static str>,
}

pub struct Service {
    pub settings: Settings,
    store: Store,
    workspaces: Folders,
    evidence: Folders,
    /// Asked only which tools a profile gets.
    toolbox: Arc<Toolbox>,
    agent: Arc<Agent>,
    turns: Arc<Turns>,
    streams: Arc<Semaphore>,
    stopping: watch::Sender<bool>,
}

impl Service {
    pub fn new(
        settings: Settings,
        store: Store,
        workspaces: Folders,
        evidence: Folders,
        toolbox: Arc<Toolbox>,
        agent: Arc<Agent>,
    ) -> Arc<Self> {
        let (streams, stopping) = (Arc::new(Semaphore::new(feed::MAX_OPEN_STREAMS)), watch::Sender::new(false));
        Arc::new(Self {
            settings,
            store,
            workspaces,
            evidence,
            toolbox,
            turns: agent.turns.clone(),
            agent,
            streams,
            stopping,
        })
    }

    /// Runs `query` on one snapshot, for a view that is made of many rows. Every write has a method of its own.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> store::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.store.read(query).await?)
    }

    /// Ends every stream, and interrupts every run so that the next start resumes it.
    pub async fn stop(&self) -> Result<()> {
        self.stopping.send_replace(true);
        Ok(self.turns.stop().await?)
    }
}

/// Runs file or CPU work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
