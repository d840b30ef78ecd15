//! One run of one turn, from its claim to its ending.

use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::deliverable::Format;
use super::journal::{Journal, RETRY_PAUSE};
use super::transcript::Transcript;
use super::{Agent, offer, prompt};
use crate::provider::{Failure, FailureKind, Model, ToolSpec};
use crate::sandbox::{FileError, Folder};
use crate::session::{Message, Timestamp, Usage, Verdict};
use crate::store::{self, Attachment, Claim, End, Lease, Phase, Session, Terms, Turn};
use crate::tools::Context;

const MAX_FRUITLESS_ATTEMPTS: u32 = 5;
/// Bounds a turn that the provider always rate-limits while it serves others.
const MAX_LIMITED_ATTEMPTS: u32 = 100;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(15 * 60);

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

pub struct Run<'j> {
    pub agent: Arc<Agent>,
    pub session: Arc<Session>,
    pub terms: Terms,
    pub journal: &'j mut Journal,
    pub transcript: Transcript,
    pub model: Model,
    pub format: Option<Format>,
    pub system: String,
    pub tools: Arc<Context>,
    pub specs: Vec<Arc<ToolSpec>>,
    /// Used, but not yet in the day's account.
    pub unbilled: Usage,
    /// Time that this turn's sub-agents, or for one of them its parent and siblings, have taken.
    pub others_worked: Duration,
    pub has_stepped: bool,
}

/// The claim is boxed because a future keeps room for its arguments as long as it lives.
pub async fn execute(agent: Arc<Agent>, claim: Box<Claim>, alive: watch::Receiver<()>) -> store::Result<()> {
    let Claim { session, turn, resumed, transcript } = *{ claim };
    let lease = Lease::new(Arc::new(session), &turn);
    let mut journal = Journal::new(agent.store.clone(), lease, turn.version, turn.progress.clone());
    let mut retry_at = None;
    let result = match Run::prepare(agent, &mut journal, &turn, transcript, alive).await {
        Ok(mut run) => {
            let result = run.turn(resumed).await;
            if let Err(Stop::Provider(failure)) = &result {
                retry_at = run.plan_retry(failure, turn.attempt);
            }
            run.bill();
            result
        }
        Err(stop) => Err(stop),
    };
    journal.progress.compacting = false;
    let end = match (result, retry_at) {
        (Ok(verdict), _) => End::succeeded(verdict),
        (Err(Stop::Store(error)), _) => return Err(error),
        (Err(Stop::Parked), _) => return Ok(()),
        (Err(Stop::Provider(failure)), Some(retry_at)) => {
            tracing::warn!(error = ?failure.message, %retry_at, "the model call failed; retrying");
            return journal.commit(move |tx, run| tx.retry(run, &failure.message, retry_at)).await;
        }
        (Err(Stop::Provider(failure)), None) => End::errored(failure.message),
        (Err(Stop::Errored(error)), _) => End::errored(error),
    };
    match &end.error {
        Some(error) => tracing::warn!(?error, "the turn errored"),
        None => tracing::info!(tokens = journal.progress.usage.tokens(), "the turn succeeded"),
    }
    journal.commit(move |tx, run| tx.finish(&run.session, tx.turn(run.session.key, run.turn)?, end.clone())).await
}

impl<'j> Run<'j> {
    async fn turn(&mut self, resumed: bool) -> Result<Option<Verdict>, Stop> {
        self.unpack_attachments().await?;
        if !resumed {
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
        agent: Arc<Agent>,
        journal: &'j mut Journal,
        turn: &Turn,
        known: Option<Vec<Message>>,
        alive: watch::Receiver<()>,
    ) -> Result<Self, Stop> {
        let session = journal.lease.session.clone();
        let model = agent.providers.model(turn.terms.model.as_deref()).map_err(Stop::errored)?;
        let format = match &session.profile.output_schema {
            Some(source) => Some(Format::of(source.get(), model.rules()).await?),
            None => None,
        };
        let offered = match turn.progress.phase {
            Phase::Work => offer::tools(&agent.toolbox, journal, turn.origin, model.max_tools()).await?,
            _ => Vec::new(),
        };
        let specs = offered.iter().map(|tool| tool.spec().clone()).collect();
        let tools = Arc::new(Context::new(agent.toolbox.clone(), session.clone(), turn.number, offered, alive));
        let transcript = match known {
            Some(messages) => Transcript::whole(messages),
            None => Transcript::load(&tools).await?,
        };
        tools.recall_browsing(transcript.messages());
        Ok(Self {
            system: prompt::system(&session),
            terms: turn.terms.clone(),
            unbilled: Usage::default(),
            others_worked: Duration::ZERO,
            has_stepped: false,
            agent,
            session,
            journal,
            transcript,
            model,
            format,
            tools,
            specs,
        })
    }

    async fn unpack_attachments(&mut self) -> Result<(), Stop> {
        if !self.journal.progress.has_attachments {
            return Ok(());
        }
        let (session, turn) = (self.session.key, self.journal.lease.turn);
        let mut files = self.agent.store.read(move |db| db.attachments(session, turn)).await?;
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
        self.journal.record(move |tx, _| tx.drop_attachments(session, turn));
        Ok(())
    }

    /// When to try again after `failure`, if at all.
    fn plan_retry(&mut self, failure: &Failure, attempt: u32) -> Option<Timestamp> {
        let progress = &mut self.journal.progress;
        let is_excused = match failure.kind {
            FailureKind::Transient => false,
            // While the provider serves others, a rate limit is a queue and not a fault.
            FailureKind::RateLimited => {
                let served = self.model.served();
                let earlier = progress.served_when_limited.replace(served);
                earlier.is_some_and(|earlier| earlier != served) && attempt < MAX_LIMITED_ATTEMPTS
            }
            _ => return None,
        };
        progress.failures += u32::from(!self.has_stepped && !is_excused);
        let doubled = self.agent.settings.retry_base.saturating_mul(1 << progress.failures.saturating_sub(1));
        let delay = doubled.min(LONGEST_BACK_OFF).mul_f64(rand::random_range(1.0..1.5));
        let delay = delay.max(failure.retry_after.unwrap_or_default()).min(LONGEST_BACK_OFF);
        (progress.failures < MAX_FRUITLESS_ATTEMPTS).then(|| Timestamp::now() + delay)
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
