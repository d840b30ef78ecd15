//! How far a turn's run has come: all that a resumed or retried run needs, besides the transcript.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::session::{Question, SessionId, Usage, Warning, WarningCode};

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
    /// Attempts in a row that finished no step.
    pub failures: u32,
    /// How many calls the provider had served when it last rate-limited this turn.
    pub served_when_limited: Option<u64>,
    /// The calls of the current step that have begun, by id.
    pub calls: IndexMap<String, Begun>,
    pub compacting: bool,
    pub has_attachments: bool,
    pub warnings: Vec<Warning>,
    pub target: Option<TargetLoad>,
    /// What a child handed in.
    pub submitted: Option<String>,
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
}
