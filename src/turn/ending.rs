//! How a run and a turn end.

use super::accept::lane_of;
use super::{Change, Lease, state, trace_of};
use crate::metrics::METRICS;
use crate::session::{
    Deliverable, Ending, Event, Outcome, Part, Role, SessionId, Timestamp, Verdict, Warning, WarningCode,
};
use crate::store::{Input, Lane, Result, Session, SessionKey, State, Turn};

pub const INTERRUPTED: &str = "Interrupted: the turn ended before this call finished.";

#[derive(Clone, Debug)]
pub struct End {
    pub outcome: Outcome,
    pub error: Option<String>,
    /// `None` when no structured call was answered.
    pub verdict: Option<Verdict>,
}

impl End {
    pub fn succeeded(verdict: Option<Verdict>) -> Self {
        Self { outcome: Outcome::Succeeded, error: None, verdict }
    }

    pub fn errored(error: impl Into<String>) -> Self {
        Self { outcome: Outcome::Errored, error: Some(error.into()), verdict: None }
    }
}

impl Change<'_, '_> {
    /// Closes the run after a passing failure. A new run of the same turn starts at `retry_at`.
    pub fn retry(&mut self, run: &Lease, error: String, retry_at: Timestamp) -> Result<()> {
        let mut turn = self.turn(run.session.key, run.turn)?;
        self.notify(run, &Event::RunRetrying { lifecycle: turn.lifecycle(&run.session), error, retry_at })?;
        state::retry(&mut turn, retry_at);
        self.requeue(&turn)
    }

    /// Parks the run until `until`, or until what its progress says that it is held for has come.
    pub fn hold(&mut self, run: &Lease, until: Timestamp) -> Result<()> {
        let mut turn = self.turn(run.session.key, run.turn)?;
        // An outage has every queued turn start and park. Those with no step yet must not then pass other keys' turns.
        let is_outage = turn.progress.hold.as_ref().is_some_and(|hold| hold.model.is_some());
        if is_outage && turn.progress.steps == 0 && turn.lane == Lane::BEGUN && run.session.parent.is_none() {
            turn.lane = lane_of(&run.session);
        }
        state::suspend(&mut turn, until);
        self.requeue(&turn)
    }

    /// Ends a running turn and lets the session's next one start.
    pub fn finish(&mut self, session: &Session, number: u32, end: End) -> Result<()> {
        let turn = self.turn(session.key, number)?;
        if turn.state == State::Done {
            return Ok(());
        }
        self.queue_steering(session, number)?;
        self.close(session, turn, end)?;
        if let Some(mut next) = self.next_turn(session.key)? {
            state::promote(&mut next, self.now);
            self.requeue(&next)?;
        }
        self.update_listing(session)?;
        self.report_to_parent(session)
    }

    /// Ends every open turn of the session, and says how many there were.
    pub fn cancel(&mut self, session: &Session) -> Result<usize> {
        let open = self.open_turns(session.key)?;
        let count = open.len();
        for turn in open {
            self.close(session, turn, End { outcome: Outcome::Cancelled, error: None, verdict: None })?;
        }
        if count > 0 {
            let (turns, key) = (self.turns.clone(), session.key);
            self.after_commit(move || turns.runs.halt(key));
            self.update_listing(session)?;
            self.report_to_parent(session)?;
        }
        Ok(count)
    }

    pub fn cancel_children(&mut self, parent: &Session) -> Result<()> {
        for child in self.children(parent)?.iter().filter(|child| child.outcome.is_none()) {
            self.cancel(&self.session(child.key)?)?;
        }
        Ok(())
    }

    /// Cancels a root session and erases its tree's rows. The caller removes the files of those returned.
    pub fn delete_session(&mut self, session: &Session) -> Result<Vec<(SessionKey, SessionId)>> {
        self.cancel(session)?;
        self.erase_session(session)
    }

    /// A load that failed has a warning of its own.
    fn has_ignored_target(&self, session: &Session, turn: &Turn) -> Result<bool> {
        let is_untried =
            session.parent.is_none() && session.profile.target_url.is_some() && turn.progress.target.is_none();
        Ok(is_untried && !self.has_read_target(session.key)?)
    }

    fn close(&mut self, session: &Session, mut turn: Turn, end: End) -> Result<()> {
        let End { outcome, error, verdict } = end;
        self.bill_interrupted(&mut turn)?;
        if session.profile.sub_agents {
            self.cancel_children(session)?;
            if session.parent.is_none() {
                for child in self.child_turns(session.key, turn.number)? {
                    turn.progress.usage += child.progress.usage;
                    child.progress.target.into_iter().for_each(|load| turn.progress.note_target(load));
                    // One that was cut short has the same words as a warning already.
                    let warnings = child.progress.warnings;
                    let failure = child.error.filter(|error| warnings.iter().all(|own| own.message != *error));
                    let failure = failure.map(|error| Warning {
                        code: WarningCode::ReplyIncomplete,
                        message: format!("The work ended in an error: {error}"),
                    });
                    for Warning { code, message } in warnings.into_iter().chain(failure) {
                        // One that the parent has itself, such as a missing browser, is not said twice.
                        if turn.progress.warnings.iter().all(|own| own.message != message) {
                            turn.progress.warn(Warning { code, message: format!("In a sub-agent: {message}") });
                        }
                    }
                }
            }
        }
        if outcome == Outcome::Succeeded && self.has_ignored_target(session, &turn)? {
            let message = "The target page was never read, so nothing here comes from it.".into();
            turn.progress.warn(Warning { code: WarningCode::TargetNotRead, message });
        }
        self.withdraw_approvals(session)?;
        // A message that no model saw stays in the inbox with its files, so that it can be sent again.
        if verdict.is_none() && turn.attempt > 0 {
            self.take_inbox(session, &turn)?;
            self.resolve_calls(session, &turn, |call| Some(call.fail(INTERRUPTED)))?;
        }
        let deliverable = session.profile.output_schema.as_ref().map(|_| Deliverable {
            run_id: turn.run_id.clone(),
            produced_by: turn.progress.produced_by,
            verdict: verdict.unwrap_or_else(|| Verdict::failed(error.as_deref().unwrap_or("the turn was cancelled"))),
        });
        if let Some(deliverable) = &deliverable {
            let parts = vec![Part::DataDeliverable { data: deliverable.clone() }];
            let id = self.append(session, &turn, Role::Assistant, parts)?.id;
            self.announce(session, &turn, &Event::delivered(id, deliverable.clone()))?;
            (turn.deliverable_at, turn.result) = (Some(id), Some(deliverable.verdict.status()));
        }
        state::close(&mut turn, outcome, error.clone(), self.now);
        let (usage, warnings, result) = (turn.progress.usage, turn.progress.all_warnings(), turn.result);
        let ending = Ending { outcome, error, usage, warnings, deliverable, reply: self.last_reply(&turn)? };
        self.announce(session, &turn, &Event::RunCompleted { lifecycle: turn.lifecycle(session), ending })?;
        self.after_commit(move || METRICS.turn_ended(outcome, result));
        if let Some(trace) = trace_of(session, &turn) {
            let mut span = trace.agent(session.parent.is_some(), turn.accepted_at, outcome, usage);
            result
                .into_iter()
                .for_each(|status| span.set("errand.deliverable.status", format!("{status:?}").to_lowercase()));
            self.after_commit(move || span.end());
        }
        if let Some(parent) = session.parent {
            self.put_in_inbox(parent, None, &Input::ChildResult { child: session.key, turn: turn.number })?;
        }
        self.save_turn(&turn)?;
        self.end_task_run(session, &turn)
    }
}
