//! The calls of a step that `tools.approve` holds for a decision.

use super::calls::Planned;
use super::run::{Run, Stop};
use crate::session::{Approval, ApprovalId, ApprovalRecord, Decision, Role};
use crate::store::Phase;

impl Run<'_> {
    /// Puts every such call up for a decision, and answers the refused ones. Calls keep their order, so those from
    /// the first undecided one on are taken out of `planned`; that one is returned.
    pub async fn hold_for_approval(&mut self, planned: &mut Vec<Planned>) -> Result<Option<Approval>, Stop> {
        let agent_id = self.session.parent.map(|_| self.session.id.clone());
        let held = planned.iter().filter(|(_, tool)| self.tools.needs_approval(tool));
        let wanted = Vec::from_iter(held.map(|(call, tool)| Approval {
            approval_id: ApprovalId::mint(),
            name: tool.name.to_string(),
            input: call.input.clone(),
            deadline: self.wait_deadline(),
            call_id: call.call_id.clone(),
            agent_id: agent_id.clone(),
        }));
        let step = self.transcript.messages().iter().rfind(|message| message.role != Role::Tool);
        let Some(step) =
            step.map(|step| step.id).filter(|_| !wanted.is_empty() && self.journal.progress.phase == Phase::Work)
        else {
            return Ok(None);
        };
        let records = self.journal.commit(move |change, run| {
            wanted.iter().map(|wanted| change.request_approval(run, step, wanted)).collect::<Result<Vec<_>, _>>()
        });
        let (records, mut undecided) = (records.await?, None);
        for (call, tool) in std::mem::take(planned) {
            match records.iter().find(|record| record.approval.call_id == call.call_id) {
                Some(ApprovalRecord { decision: Some(decision), .. }) if !decision.approved => {
                    self.refuse(&call, refusal(decision)).await?
                }
                _ if undecided.is_some() => {}
                Some(ApprovalRecord { decision: None, approval }) => undecided = Some(approval.clone()),
                _ => planned.push((call, tool)),
            }
        }
        Ok(undecided)
    }
}

fn refusal(decision: &Decision) -> String {
    let reason = decision.reason.as_deref().map(|reason| format!(" The reason: {reason}")).unwrap_or_default();
    format!("Not run: this call needs approval, and was refused. Do not do the same by other means.{reason}")
}
