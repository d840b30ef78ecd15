//! One run of one turn, from its claim to its ending.

use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::sync::Arc;

use super::caller::ModelCaller;
use super::deliverable::Format;
use super::limits::Allowance;
use super::retry::{self, FailedRun};
use super::transcript::Transcript;
use super::{Agent, offer, prompt};
use crate::provider::{Failure, ToolSpec};
use crate::sandbox::{FileError, Folder};
use crate::session::{Message, Timestamp, Verdict};
use crate::store::{self, Attachment, Phase, Session, Terms, Turn};
use crate::tools::Context;
use crate::turn::{End, Entry, Journal, Lease, RETRY_PAUSE, Start};

/// Why a run stops short of a result.
pub enum Stop {
    Store(store::Error),
    /// Its wait is committed.
    Parked,
    Provider(Failure),
    Errored(String),
}

impl Stop {
    pub fn errored(cause: impl ToString) -> Self {
        Self::Errored(cause.to_string())
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

pub struct Run<'a> {
    pub agent: &'a Agent,
    pub session: Arc<Session>,
    pub terms: &'a Terms,
    pub journal: &'a mut Journal,
    pub transcript: Transcript,
    pub caller: ModelCaller,
    pub format: Option<Format>,
    pub system: String,
    pub tools: Arc<Context>,
    pub specs: Vec<Arc<ToolSpec>>,
    pub has_stepped: bool,
}

pub async fn execute(
    agent: &Agent,
    lease: Arc<Lease>,
    turn: &Turn,
    start: Start,
    transcript: Option<Vec<Message>>,
) -> store::Result<()> {
    let (mut journal, mut delay) = (Journal::new(lease, turn), None);
    let result = async {
        let mut run = Run::prepare(agent, &mut journal, turn, transcript).await?;
        let result = run.turn(start).await;
        if let Err(Stop::Provider(failure)) = &result {
            let failed =
                FailedRun { attempt: turn.attempt, has_stepped: run.has_stepped, served: run.caller.model.served() };
            delay = retry::plan(&mut run.journal.progress, failure, failed, agent.settings.retry_base);
        }
        result
    };
    let result = result.await;
    journal.progress.compacting = false;
    let end = match (result, delay) {
        (Ok(verdict), _) => End::succeeded(verdict),
        (Err(Stop::Store(error)), _) => return Err(error),
        (Err(Stop::Parked), _) => return Ok(()),
        (Err(Stop::Provider(failure)), Some(delay)) => {
            let retry_at = Timestamp::now() + delay;
            tracing::warn!(error = ?failure.message, %retry_at, "the model call failed; retrying");
            return journal.commit(move |change, run| change.retry(run, failure.message.clone(), retry_at)).await;
        }
        (Err(Stop::Provider(failure)), None) => End::errored(failure.message),
        (Err(Stop::Errored(error)), _) => End::errored(error),
    };
    match &end.error {
        Some(error) => tracing::warn!(?error, "the turn errored"),
        None => tracing::info!(tokens = journal.progress.usage.tokens(), "the turn succeeded"),
    }
    journal.commit(move |change, run| change.finish(&run.session, run.turn, end.clone())).await
}

impl<'a> Run<'a> {
    async fn turn(&mut self, start: Start) -> Result<Option<Verdict>, Stop> {
        self.unpack_attachments().await?;
        if matches!(start, Start::NewRun) {
            self.probe().await?;
        }
        while self.journal.progress.phase == Phase::Work {
            self.answer_calls().await?;
            if self.journal.progress.submitted.is_some() || self.is_out_of_steps().await? {
                break;
            }
            self.step().await?;
        }
        self.deliver().await
    }

    async fn prepare(
        agent: &'a Agent,
        journal: &'a mut Journal,
        turn: &'a Turn,
        known: Option<Vec<Message>>,
    ) -> Result<Self, Stop> {
        let session = journal.lease.session.clone();
        let model = agent.providers.model(turn.terms.model.as_deref()).map_err(Stop::errored)?;
        journal.progress.model = Some(model.name().into());
        let format = Format::of(&session.profile, &model).await?;
        // A prompted value is asked for with the steps' tools, which are part of the cached prefix.
        let is_prompted = format.as_ref().is_some_and(Format::is_prompted);
        let offered = match turn.progress.phase == Phase::Work || is_prompted {
            true => offer::tools(&agent.toolbox, journal, turn.origin, model.max_tools()).await?,
            false => Vec::new(),
        };
        let specs = offered.iter().map(|tool| tool.spec().clone()).collect();
        let tools = Arc::new(Context::new(agent.toolbox.clone(), journal.lease.clone(), offered));
        let transcript = match known {
            Some(messages) => Transcript::whole(messages),
            None => Transcript::load(&journal.lease, &tools).await?,
        };
        tools.recall_browsing(transcript.messages());
        let caller = ModelCaller { model, allowance: Allowance::new(turn.terms.limits, agent.settings.limits) };
        let (terms, system) = (&turn.terms, prompt::system(&session, is_prompted));
        Ok(Self {
            agent,
            session,
            terms,
            journal,
            transcript,
            caller,
            format,
            system,
            tools,
            specs,
            has_stepped: false,
        })
    }

    /// The run goes on at once, and the entry commits with the next batch.
    pub fn append(&mut self, entry: Entry) {
        self.transcript.push(entry.message.clone());
        self.journal.record(move |change, run| change.record(run, &entry));
        self.journal.mark_moved();
    }

    async fn unpack_attachments(&mut self) -> Result<(), Stop> {
        if !self.journal.progress.has_attachments {
            return Ok(());
        }
        let (session, turn) = (self.session.key, self.journal.lease.turn);
        let mut files = self.journal.lease.store().read(move |db| db.attachments(session, turn)).await?;
        loop {
            let workspace = self.tools.workspace();
            let written = self.tools.blocking(move || write_attachments(&workspace, files));
            files = written.await.map_err(|error| Stop::Errored(format!("files: {}", error.0)))?;
            if files.is_empty() {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        self.journal.progress.has_attachments = false;
        self.journal.record(move |change, _| change.drop_attachments(session, turn));
        Ok(())
    }
}

/// Returns those that the disk has no room for yet.
fn write_attachments(workspace: &Folder, mut files: Vec<Attachment>) -> Result<Vec<Attachment>, FileError> {
    while let Some(file) = files.last() {
        match workspace.write(&file.path, &file.bytes) {
            Err(FileError::Io(error)) if matches!(error.kind(), StorageFull | QuotaExceeded) => break,
            written => written?,
        }
        files.pop();
    }
    Ok(files)
}
