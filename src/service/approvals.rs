//! Deciding the tool calls that wait for it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::intake::{Checker, non_blank};
use super::request::MAX_NAME_CHARS;
use super::{Result, Service};
use crate::session::{ApprovalId, ApprovalRecord, Decision, SessionId, Timestamp};

const MAX_REASON_CHARS: usize = 4_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecisionInput {
    pub approve: bool,
    /// Recorded with the decision. That of a refusal goes to the model.
    #[schemars(length(max = MAX_REASON_CHARS))]
    pub reason: Option<String>,
    /// On whose behalf the key decides.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub user_id: Option<String>,
}

impl Service {
    /// Oldest first, those of sub-agents included.
    pub async fn approvals(&self, id: SessionId) -> Result<Vec<ApprovalRecord>> {
        self.read_session(id, |db, session| db.approvals(&session)).await
    }

    /// `by` is the name of the member or key.
    pub async fn decide(
        &self,
        id: SessionId,
        approval: ApprovalId,
        by: String,
        given: DecisionInput,
    ) -> Result<ApprovalRecord> {
        let mut check = Checker::default();
        check.length("reason", given.reason.as_deref().unwrap_or_default(), MAX_REASON_CHARS);
        check.length("userId", given.user_id.as_deref().unwrap_or_default(), MAX_NAME_CHARS);
        let decision = check.finish(Decision {
            approved: given.approve,
            reason: non_blank(given.reason),
            decided_by: Some(by),
            user_id: non_blank(given.user_id),
            decided_at: Timestamp::now(),
        })?;
        let session = self.session(id).await?;
        Ok(self.turns.write(move |change| change.decide(&session, &approval, decision)).await??)
    }
}
