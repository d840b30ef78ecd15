//! Holding a tool call until someone decides. The decision is a row, which the run reads before it starts the call.

use super::{Change, Lease, Refusal, state};
use crate::session::{Approval, ApprovalId, ApprovalRecord, Decision, Event, Lifecycle, MessageId};
use crate::store::{Error, Result, Session, Wait};

const DEADLINE_PASSED: &str = "Nobody decided before the deadline.";
const TURN_ENDED: &str = "The turn ended first.";

impl Change<'_, '_> {
    /// What has become of a call of the message `step`. The first time, it is put up for a decision as `wanted`.
    pub fn request_approval(&mut self, run: &Lease, step: MessageId, wanted: &Approval) -> Result<ApprovalRecord> {
        if let Some(known) = self.approval_of_call(run.session.key, step, &wanted.call_id)? {
            return Ok(known);
        }
        self.insert_approval(&run.session, step, wanted)?;
        self.announce_to_root(&run.session, |lifecycle| Event::ApprovalRequested {
            lifecycle,
            approval: wanted.clone(),
        })?;
        Ok(ApprovalRecord { approval: wanted.clone(), decision: None })
    }

    /// Parks the run on a call, and says whether it did: a decision may have come since the run last looked.
    pub fn park_for_approval(&mut self, run: &Lease, approval: &Approval) -> Result<bool> {
        let found = self.find_approval(&run.session, &approval.approval_id)?;
        let is_pending = found.is_some_and(|(_, record)| record.decision.is_none());
        if is_pending {
            self.park(run, &approval.call_id, Wait::Approval(approval.deadline))?;
        }
        Ok(is_pending)
    }

    /// Decides a call of `session` or, for a root session, of one of its sub-agents.
    pub fn decide(
        &mut self,
        session: &Session,
        id: &ApprovalId,
        decision: Decision,
    ) -> Result<std::result::Result<ApprovalRecord, Refusal>> {
        let (owner, record) = self.find_approval(session, id)?.ok_or(Error::NotFound("approval"))?;
        if record.decision.is_some() || record.approval.deadline <= self.now {
            return Ok(Err(Refusal::Decided));
        }
        let owner = self.session(owner)?;
        self.settle_approval(&owner, &record.approval, &decision)?;
        self.wake_from_approval(&owner)?;
        Ok(Ok(ApprovalRecord { decision: Some(decision), ..record }))
    }

    /// Refuses the calls of a parked turn whose deadline has come. All the calls of one step share theirs.
    pub(super) fn expire_approvals(&mut self, session: &Session) -> Result<()> {
        self.refuse_pending(session, DEADLINE_PASSED)?;
        self.wake_from_approval(session)
    }

    pub(super) fn withdraw_approvals(&mut self, session: &Session) -> Result<()> {
        self.refuse_pending(session, TURN_ENDED)
    }

    fn refuse_pending(&mut self, session: &Session, reason: &str) -> Result<()> {
        let decision = Decision::lapsed(reason, self.now);
        let mut own = self.pending_approvals(session)?.into_iter().filter(|(owner, _)| *owner == session.key);
        own.try_for_each(|(_, approval)| self.settle_approval(session, &approval, &decision))
    }

    fn settle_approval(&mut self, session: &Session, approval: &Approval, decision: &Decision) -> Result<()> {
        self.save_decision(session.key, &approval.approval_id, decision)?;
        self.announce_to_root(session, |_| {
            let Approval { approval_id, name, call_id, agent_id, .. } = approval.clone();
            Event::ApprovalDecided { approval_id, name, call_id, agent_id, decision: decision.clone() }
        })
    }

    /// A decision brings no words of its own, so the turn keeps its origin, and with it the tool that was approved.
    fn wake_from_approval(&mut self, session: &Session) -> Result<()> {
        let Some(mut turn) = self.current_turn(session.key)?.filter(|turn| turn.waits_for_approval()) else {
            return Ok(());
        };
        let origin = turn.origin;
        state::wake(&mut turn, origin);
        self.requeue(&turn)
    }

    /// Whoever decides follows the root session, which also has the callback. So a sub-agent's event goes there too.
    fn announce_to_root(&mut self, session: &Session, event: impl Fn(Lifecycle) -> Event) -> Result<()> {
        let root = session.parent.map(|_| self.session(session.root)).transpose()?;
        for session in std::iter::once(session).chain(&root) {
            if let Some(turn) = self.current_turn(session.key)? {
                self.announce(session, &turn, &event(turn.lifecycle(session)))?;
            }
        }
        Ok(())
    }
}
