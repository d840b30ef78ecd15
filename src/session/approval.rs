//! A tool call that needs a decision before it runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApprovalId, SessionId, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approval_id: ApprovalId,
    pub name: String,
    /// The arguments that the call will run with.
    pub input: Value,
    /// When it is refused, if nobody has decided.
    pub deadline: Timestamp,
    pub call_id: String,
    /// The sub-agent that made the call, or null.
    pub agent_id: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub approved: bool,
    pub reason: Option<String>,
    /// The name of the person or key. Null when the deadline passed or the turn ended first.
    pub decided_by: Option<String>,
    /// On whose behalf a key decided, if its request said so.
    pub user_id: Option<String>,
    pub decided_at: Timestamp,
}

impl Decision {
    /// A refusal that nobody made.
    pub fn lapsed(reason: &str, now: Timestamp) -> Self {
        Self { approved: false, reason: Some(reason.into()), decided_by: None, user_id: None, decided_at: now }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ApprovalRecord {
    #[serde(flatten)]
    pub approval: Approval,
    /// Null while the call waits.
    pub decision: Option<Decision>,
}
