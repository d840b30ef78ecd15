//! How far a turn's run has come: all that a resumed or retried run needs, besides the transcript.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::session::{ProducedBy, Question, SessionId, Timestamp, Usage, Warning, WarningCode};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Phase {
    #[default]
    Work,
    Deliver,
    /// The first value missed, and the one correction has been granted.
    Correct {
        raw_text: String,
        violations: Vec<String>,
    },
}

/// The best that any load of the session's target did in this turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TargetLoad {
    Unreachable(String),
    Blocked(String),
    Loaded,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub phase: Phase,
    pub steps: u32,
    /// The model that serves the turn: its own, or a fallback.
    pub model: Option<String>,
    pub usage: Usage,
    pub worked_ms: u64,
    #[serde(flatten)]
    pub retries: Retries,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Repeat>,
    /// Whether the model has been told that a limit is near.
    pub knows_of_limit: bool,
    /// The calls of the current step that have begun, by id.
    pub calls: IndexMap<String, Begun>,
    pub compacting: bool,
    pub has_attachments: bool,
    pub warnings: Vec<Warning>,
    pub target: Option<TargetLoad>,
    /// Whether a call that is not known to load pages, such as a shell's, has named the target and succeeded.
    pub has_named_target: bool,
    /// Whether the target and the small attachments have been preloaded, and the attachments that are still to be.
    pub is_opened: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub to_preload: Vec<String>,
    /// How `deliverable.json` was when the turn began, and when the model was last told of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_value_file: Option<FileStamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewed_value_file: Option<FileStamp>,
    /// Set with the value of a turn that runs a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub produced_by: Option<ProducedBy>,
    /// What a child handed in.
    pub submitted: Option<String>,
}

/// The failures since the model last answered this turn, probes aside.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retries {
    pub in_a_row: u32,
    /// Those that count against the request, and not against the provider.
    pub failures: u32,
    pub was_limited: bool,
    /// How many calls the model had served at the last one.
    pub served: Option<u64>,
    /// Since when the model has served nobody, as far as this turn has seen.
    pub unserved_since: Option<Timestamp>,
}

/// What the deployment lacks for the turn's next model call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// As status gives it in `waitingFor`.
    pub reason: String,
    /// The model that serves nobody, if that is the cause.
    pub model: Option<String>,
    pub is_probe: bool,
}

/// A recent call with its result, and how often it has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repeat {
    pub hash: u32,
    pub count: u8,
    pub is_remote: bool,
}

/// Changes whenever a file is written, even with the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub inode: u64,
    pub bytes: u64,
    /// In seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Progress {
    pub fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn warning(&self, code: WarningCode) -> Option<&Warning> {
        self.warnings.iter().find(|warning| warning.code == code)
    }

    pub fn note_target(&mut self, load: TargetLoad) {
        match (&self.target, &load) {
            (Some(TargetLoad::Loaded), _) | (Some(TargetLoad::Blocked(_)), TargetLoad::Unreachable(_)) => {}
            _ => self.target = Some(load),
        }
    }

    pub fn all_warnings(&self) -> Vec<Warning> {
        let target = match &self.target {
            Some(TargetLoad::Unreachable(why)) => Some((WarningCode::TargetUnreachable, why)),
            Some(TargetLoad::Blocked(why)) => Some((WarningCode::TargetBlocked, why)),
            Some(TargetLoad::Loaded) | None => None,
        };
        let target =
            target.map(|(code, why)| Warning { code, message: format!("The target page was not read: {why}") });
        target.into_iter().chain(self.warnings.iter().cloned()).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Begun {
    Waiting(Wait),
    Started,
}

/// What a call waits for while its run is parked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    Answer(Question),
    Children(Vec<SessionId>),
    /// With its deadline.
    Approval(Timestamp),
}
