//! What callers are told about a turn.

use std::ops::AddAssign;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Approval, Caps, InputId, ProducedBy, RequestId, RunId, SessionId, SourceSummary, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deliverable {
    pub run_id: RunId,
    /// Only for the ready value of a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub produced_by: Option<ProducedBy>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Verdict {
    Pending,
    Ready {
        value: Arc<Value>,
        /// Absent from a value that a release without this check stored.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sources: Option<SourceSummary>,
    },
    Failed {
        error: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        raw_text: Option<String>,
        /// One line for each rule of the schema that the value broke.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        violations: Vec<String>,
    },
}

impl Verdict {
    /// A value whose sources have not been looked for.
    pub fn ready(value: impl Into<Arc<Value>>) -> Self {
        Self::Ready { value: value.into(), sources: None }
    }

    pub fn failed(error: impl Into<String>) -> Self {
        Self::Failed { error: error.into(), raw_text: None, violations: Vec::new() }
    }

    pub fn status(&self) -> DeliverableStatus {
        match self {
            Self::Pending => DeliverableStatus::Pending,
            Self::Ready { .. } => DeliverableStatus::Ready,
            Self::Failed { .. } => DeliverableStatus::Failed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliverableStatus {
    Pending,
    Ready,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// Null for a model with no known price.
    pub cost_usd: Option<f64>,
    /// Present when the provider did not report some of these tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_usd = [self.cost_usd, more.cost_usd].into_iter().flatten().reduce(|sum, cost| sum + cost);
        self.estimated = self.estimated || more.estimated;
    }
}

/// Something that a turn had to do without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    TargetUnreachable,
    TargetBlocked,
    TargetNotRead,
    EvidenceNotFound,
    ValueShortened,
    RecipeRejected,
    BrowserUnavailable,
    ShellUnavailable,
    McpSkipped,
    StepLimit,
    TokenLimit,
    CostLimit,
    RepeatedCall,
    SummaryFailed,
    ReplyIncomplete,
    ImagesWithheld,
    ToolCallAsText,
    UnmatchedExclusion,
    IdempotencyMismatch,
}

impl WarningCode {
    /// Whether the work ended before the model had finished it.
    pub fn is_cut_short(self) -> bool {
        matches!(
            self,
            Self::StepLimit
                | Self::TokenLimit
                | Self::CostLimit
                | Self::RepeatedCall
                | Self::ReplyIncomplete
                | Self::ToolCallAsText
        )
    }
}

/// What a parked run has asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub input_id: InputId,
    pub call_id: String,
    pub question: String,
    pub options: Vec<String>,
    pub deadline: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Errored,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TurnState {
    Idle,
    Running,
    Compacting,
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StartupStatus {
    Uninitialized,
    Ready,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    pub session_id: SessionId,
    pub turn_state: TurnState,
    pub active_run_id: Option<RunId>,
    pub last_run_id: Option<RunId>,
    #[schemars(with = "Option<Deliverable>")]
    pub deliverable: Option<Box<RawValue>>,
    #[serde(skip)]
    pub deliverable_status: Option<DeliverableStatus>,
    #[serde(skip)]
    pub outcome: Option<Outcome>,
    /// The last text that the model wrote in the turn, once that has ended.
    pub reply: Option<String>,
    pub error: Option<String>,
    /// The model that served the turn last. Null before its first run.
    pub model: Option<String>,
    pub usage: Usage,
    pub warnings: Vec<Warning>,
    /// Accepted messages whose turns have not started.
    pub queued: u32,
    /// What the deployment lacks for the turn or a sub-agent to go on: a slot, budget or the provider.
    pub waiting_for: Option<String>,
    pub pending_input: Option<Question>,
    /// Calls that wait for a decision, those of sub-agents included.
    pub pending_approvals: Vec<Approval>,
    pub startup_status: StartupStatus,
    pub delegation: Caps,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RequestState {
    Pending,
    Running,
    Completed,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestStatus {
    pub session_id: SessionId,
    pub request_id: RequestId,
    pub run_id: RunId,
    pub status: RequestState,
    pub waiting_for: Option<String>,
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
    #[schemars(with = "Option<Deliverable>")]
    pub deliverable: Option<Box<RawValue>>,
    /// The model that served the turn last. Null before its first run.
    pub model: Option<String>,
    /// The last text that the model wrote in the turn, once that has ended.
    pub reply: Option<String>,
    pub usage: Usage,
    pub warnings: Vec<Warning>,
}
