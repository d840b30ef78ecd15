//! What a session keeps beside its transcript, so that it outlasts compaction.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MessageId;

/// A value that a session has one of.
pub trait Note {
    const NAME: &'static str;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The whole list, in order.
    pub steps: Vec<PlanStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    #[serde(alias = "step", alias = "text")]
    pub title: String,
    #[serde(default)]
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Requirements {
    /// The whole list, each one checkable.
    pub requirements: Vec<String>,
}

/// How much of the transcript the model no longer sees in full.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    /// Up to this message, tool results are cut short and images left out.
    pub trimmed_through: MessageId,
    /// Up to this message, `summary` stands in.
    pub summarised_through: MessageId,
    pub summary: String,
    /// The part of `summary` that the model wrote, which the next summary builds on.
    pub notes: Option<String>,
}

/// Every file that came with a message, so that it can be told from what the agent has made of it since.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AttachedFiles {
    pub files: Vec<AttachedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachedFile {
    pub path: String,
    pub sha256: String,
}

impl Note for AttachedFiles {
    const NAME: &'static str = "attached";
}

impl Note for Plan {
    const NAME: &'static str = "plan";
}

impl Note for Requirements {
    const NAME: &'static str = "requirements";
}

impl Note for Compaction {
    const NAME: &'static str = "compaction";
}
