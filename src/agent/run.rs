//! One run of one turn, from its claim to its ending.

use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::sync::Arc;

use super::caller::ModelCaller;
use super::deliverable::Format;
use super::fallback::Candidates;
use super::limits::Allowance;
use super::opening::Unpacked;
use super::prompt::System;
use super::transcript::Transcript;
use super::{Agent, offer};
use crate::provider::{Failure, FailureKind, ToolSpec};
use crate::sandbox::{FileError, Folder};
use crate::session::{Message, ProducedBy, Timestamp, Verdict};
use crate::store::{self, Attachment, Phase, Progress, Session, Terms, Turn};
use crate::tools::Context;
use crate::turn::{CallState, End, Entry, Journal, Lease, RETRY_PAUSE, Start, call_states};

/// Why a run stops short of a result.
pub enum Stop {
    Store(store::Error),
    /// Its wait is committed.
    Parked,
    /// The deployment cannot make its next call before that time. Its progress says why.
    Held(Timestamp),
    Retry {
        error: String,
        at: Timestamp,
    },
    /// A failure that no retry will mend.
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
    pub caller: ModelCaller<'a>,
    pub format: Option<Format>,
    pub system: System,
    pub tools: Arc<Context>,
    pub specs: Vec<Arc<ToolSpec>>,
}

pub async fn execute(
    agent: &Agent,
    lease: Arc<Lease>,
    turn: &Turn,
    start: Start,
    transcript: Option<Vec<Message>>,
) -> store::Result<()> {
    let mut journal = Journal::new(lease, turn);
    let result = async {
        let mut run = Run::prepare(agent, &mut journal, turn, transcript).await?;
        match run.turn(start).await {
            // No room could be made, so this model refuses the request, and another may yet serve it.
            Err(Stop::Provider(failure)) if failure.kind == FailureKind::Overflow => {
                Err(run.caller.fail(run.journal, Failure { kind: FailureKind::Rejected, ..failure }).await?)
            }
            result => result,
        }
    }
    .await;
    journal.progress.compacting = false;
    let end = match result {
        Ok(verdict) => match super::delegation::cut_short(&journal) {
            Some(error) => End::errored(error),
            None => End::succeeded(verdict),
        },
        Err(Stop::Store(error)) => return Err(error),
        Err(Stop::Parked) => return Ok(()),
        Err(Stop::Held(until)) => {
            journal.commit(move |change, run| change.hold(run, until)).await?;
            // The outage may have ended before this turn's row was there to be released.
            return match journal.progress.hold.take().and_then(|hold| hold.model) {
                Some(model) if !agent.outages.is_down(&model) => agent.turns.release_held(&model, u32::MAX).await,
                _ => Ok(()),
            };
        }
        Err(Stop::Retry { error, at }) => {
            tracing::warn!(?error, retry_at = %at, "the model call failed; retrying");
            return journal.commit(move |change, run| change.retry(run, error.clone(), at)).await;
        }
        Err(Stop::Provider(failure)) => End::errored(failure.message),
        Err(Stop::Errored(error)) => End::errored(error),
    };
    match &end.error {
        Some(error) => tracing::warn!(?error, "the turn errored"),
        None => tracing::info!(tokens = journal.progress.usage.tokens(), "the turn succeeded"),
    }
    journal.commit(move |change, run| change.finish(&run.session, run.turn, end.clone())).await
}

impl<'a> Run<'a> {
    async fn turn(&mut self, start: Start) -> Result<Option<Verdict>, Stop> {
        // Files that came meanwhile must not change what an open call, perhaps an approved one, works on.
        let calls = call_states(self.transcript.messages(), &self.journal.progress);
        if calls.iter().all(|(_, state)| *state == CallState::Done) {
            self.unpack_attachments().await?;
        }
        if let Some(verdict) = self.try_without_model().await? {
            return Ok(Some(verdict));
        }
        let was_held_at_probe = self.journal.progress.hold.take().is_some_and(|hold| hold.is_probe);
        self.open(start == Start::NewRun || was_held_at_probe).await?;
        while self.journal.progress.phase == Phase::Work {
            self.answer_calls().await?;
            self.unpack_attachments().await?;
            let Progress { submitted, phase, .. } = &self.journal.progress;
            if submitted.is_some() || *phase != Phase::Work || self.is_out_of_room().await? {
                break;
            }
            self.take_steering().await?;
            self.step().await?;
            // A message that came during the last step earns another one, if the limits allow it.
            while self.journal.progress.phase != Phase::Work
                && !self.journal.lease.live.steering.close()
                && self.has_room()
            {
                self.journal.progress.phase = Phase::Work;
                if !self.take_steering().await? {
                    self.journal.progress.phase = Phase::Deliver;
                }
            }
        }
        self.journal.lease.live.steering.close();
        let verdict = self.deliver().await?;
        self.conclude_task(verdict.as_ref(), ProducedBy::Model).await?;
        Ok(verdict)
    }

    /// Adds the steering messages that wait, and their files. Says whether there were any.
    async fn take_steering(&mut self) -> Result<bool, Stop> {
        if !self.journal.lease.live.steering.take() {
            return Ok(false);
        }
        let messages = self.journal.commit(|change, run| change.take_steering(run)).await?;
        let is_steered = !messages.is_empty();
        messages.into_iter().for_each(|message| self.transcript.push(message));
        self.journal.progress.has_attachments = true;
        self.unpack_attachments().await.map(|()| is_steered)
    }

    async fn prepare(
        agent: &'a Agent,
        journal: &'a mut Journal,
        turn: &'a Turn,
        known: Option<Vec<Message>>,
    ) -> Result<Self, Stop> {
        let session = journal.lease.session.clone();
        if session.profile.is_locked {
            return Err(Stop::Errored(format!("the session cannot run: {}", store::LOCKED)));
        }
        let candidates = Candidates::of(agent, &turn.terms)?;
        let model = candidates.choose(agent, turn.progress.model.as_deref()).clone();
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
        let allowance = Allowance::new(turn.terms.limits, agent.settings.limits);
        let caller = ModelCaller { agent, model, candidates, allowance, has_stepped: false };
        let (terms, system) =
            (&turn.terms, System::new(&tools, format.as_ref(), super::task::wants_recipe(&turn.terms, &tools)));
        Ok(Self { agent, session, terms, journal, transcript, caller, format, system, tools, specs })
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
        let read = move |db: &store::Db| {
            let (rows, files): (Vec<_>, Vec<_>) = db.attachments(session, turn)?.into_iter().unzip();
            Ok((rows, Unpacked::of(&files), files))
        };
        let (rows, unpacked, mut files) = self.journal.lease.store().read(read).await?;
        let has_value_file = files.iter().any(|file| file.path == super::value_file::PATH);
        let written = loop {
            let workspace = self.tools.workspace();
            match self.tools.blocking(move || write_attachments(&workspace, files)).await {
                Ok(left) if !left.is_empty() => files = left,
                written => break written,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        };
        if has_value_file {
            self.note_old_value_file().await?;
        }
        // Also after a failure, or a file that cannot be written would fail every later turn too.
        self.journal.progress.has_attachments = false;
        self.note_unpacked(unpacked);
        self.journal.record(move |change, _| rows.iter().try_for_each(|row| change.drop_attachment(*row)));
        written.map(drop).map_err(|error| Stop::Errored(format!("files: {}", error.0)))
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
