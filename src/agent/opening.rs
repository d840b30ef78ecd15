//! What a turn is given before its first step, so that no model call is spent on asking for it.

use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::run::{Run, Stop};
use crate::sandbox::waiting;
use crate::session::{AttachedFile, AttachedFiles, Part, Role, ToolResult};
use crate::store::{Attachment, Phase};
use crate::tools::Context;
use crate::turn::Entry;

/// A larger file is not read to find out whether its text is short.
const MAX_PRELOADED_BYTES: usize = 256 * 1024;
const MAX_PRELOADED_FILES: usize = 10;
/// Writing to the cache costs a quarter more. Not writing costs 1.15 times more if another step does follow.
const BREAK_EVEN: f32 = 1.0 - 0.25 / 1.15;

/// For each job, a running share of its recent sessions that needed only one step.
static ONE_STEP: LazyLock<Cache<String, f32>> = LazyLock::new(|| Cache::new(256));

/// What is kept of a message's files once they are in the workspace.
pub struct Unpacked {
    files: Vec<AttachedFile>,
    small: Vec<String>,
}

impl Unpacked {
    pub fn of(files: &[Attachment]) -> Self {
        let attached = |file: &Attachment| AttachedFile {
            path: file.path.clone(),
            sha256: hex::encode(Sha256::digest(&file.bytes)),
        };
        let small = files.iter().filter(|file| file.bytes.len() <= MAX_PRELOADED_BYTES).take(MAX_PRELOADED_FILES);
        Self { files: files.iter().map(attached).collect(), small: small.map(|file| file.path.clone()).collect() }
    }
}

async fn preload(tools: Arc<Context>, files: Vec<String>) -> Vec<ToolResult> {
    // A later turn has the view in its history, and a sub-agent's objective may be about another page.
    let wants_target = tools.turn == 1 && tools.session.parent.is_none();
    let target = async { if wants_target { tools.preload_target().await } else { None } };
    let (mut results, target) = tokio::join!(tools.preload_files(&files), target);
    results.extend(target);
    results
}

impl Run<'_> {
    pub fn note_unpacked(&mut self, Unpacked { files, small }: Unpacked) {
        self.journal.progress.to_preload = small;
        self.journal.record(move |change, run| {
            let mut note: AttachedFiles = change.note(run.session.key)?;
            note.files.retain(|old| files.iter().all(|new| new.path != old.path));
            note.files.extend(files.iter().cloned());
            change.set_note(run.session.key, &note)
        });
    }

    /// Loads the target and the small attachments while the probe is under way.
    pub async fn open(&mut self, wants_probe: bool) -> Result<(), Stop> {
        let progress = &self.journal.progress;
        if progress.is_opened || progress.steps > 0 || progress.phase != Phase::Work {
            return if wants_probe { self.probe().await } else { Ok(()) };
        }
        let (mut clock, queued) = (self.caller.allowance.clock(progress), watch::Sender::new(0));
        let loading = clock.limit(&queued, Box::pin(preload(self.tools.clone(), progress.to_preload.clone())));
        let loading = waiting::counted(queued.clone(), loading);
        let probing = async { if wants_probe { self.probe().await } else { Ok(()) } };
        let ((), results) = tokio::try_join!(probing, loading)?;
        self.journal.progress.worked_ms += clock.worked.as_millis() as u64;
        self.note_old_value_file().await?;
        self.tools.report(&mut self.journal.progress);
        let (session, mut last, turn) = (self.session.clone(), self.transcript.last_id(), self.journal.lease.turn);
        let entry = move |result| {
            let entry = Entry::new(&session, last, turn, Role::Tool, vec![Part::ToolResult(result)]);
            last = entry.message.id;
            entry
        };
        if !results.is_empty() {
            let entries = tokio::task::spawn_blocking(|| results.into_iter().map(entry).collect::<Vec<_>>());
            entries.await.map_err(Stop::errored)?.into_iter().for_each(|entry| self.append(entry));
        }
        (self.journal.progress.is_opened, self.journal.progress.to_preload) = (true, Vec::new());
        Ok(())
    }

    fn is_first_step(&self) -> bool {
        self.journal.lease.turn == 1 && self.journal.progress.steps == 0
    }

    /// Whether the next step will very likely be the session's only one, going by the others of its job.
    pub fn expects_one_step(&self) -> bool {
        self.is_first_step() && ONE_STEP.get(&self.system.cache_key).is_some_and(|share| share > BREAK_EVEN)
    }

    /// To be called before the step is counted.
    pub fn learn_from_step(&self, was_last: bool) {
        // People follow up on a conversation, and seldom on an extraction.
        if self.is_first_step() && self.format.is_some() {
            let (key, own) = (&self.system.cache_key, f32::from(was_last));
            ONE_STEP.insert(key.clone(), ONE_STEP.get(key).map_or(own, |share| 0.75 * share + 0.25 * own));
        }
    }
}
