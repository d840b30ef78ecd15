//! What reaches a run from outside. Outsiders only add a row and wake the turn; the run takes the row between steps.

use super::{CallState, Change, Lease, call_states, state};
use crate::session::{Event, Origin, Part, Role, ToolCall, ToolResult};
use crate::store::{Input, Result, Session, SessionKey, State, Turn, Wait};

const NOBODY_ANSWERED: &str =
    "Nobody answered in time. Go on with your best judgement, and say which assumptions you made.";
const MAY_BE_NEW: &str = "[This message came while your question was open, but does not name it. It may be a new request and \
                          no answer. If so, take nothing as confirmed and do what it asks.]";

impl Change<'_, '_> {
    /// Has one call wait. A parked run is only a row.
    pub fn park(&mut self, run: &Lease, call_id: &str, wait: Wait) -> Result<()> {
        let mut turn = self.turn(run.session.key, run.turn)?;
        if let Wait::Answer(question) = &wait {
            let (lifecycle, question) = (turn.lifecycle(&run.session), question.clone());
            self.notify(run, &Event::InputRequested { lifecycle, question })?;
        }
        state::park(&mut turn, call_id, wait);
        self.requeue(&turn)
    }

    /// Settles the question that `turn` is parked on. An answer is its text, and whether it named the question. There is
    /// none when the deadline has passed.
    pub(super) fn answer(
        &mut self,
        session: &Session,
        mut turn: Turn,
        answer: Option<(String, bool)>,
        origin: Origin,
        user_id: Option<String>,
    ) -> Result<()> {
        if let Some(question) = turn.question().cloned() {
            let output = match &answer {
                Some((text, true)) => text.clone(),
                Some((text, false)) => format!("{text}\n\n{MAY_BE_NEW}"),
                None => NOBODY_ANSWERED.into(),
            };
            let text = answer.map(|(text, _)| text);
            self.put_in_inbox(session.key, Some(turn.number), &Input::Answer { call_id: question.call_id, output })?;
            self.announce(
                session,
                &turn,
                &Event::InputAnswered { input_id: question.input_id, text, origin, user_id },
            )?;
        }
        state::wake(&mut turn, origin);
        self.requeue(&turn)
    }

    /// Once a child has no turn left, tells its parent's stream, and wakes the parent if that was all it waited for.
    pub(super) fn report_to_parent(&mut self, child: &Session) -> Result<()> {
        let Some(parent) = child.parent.map(|key| self.session(key)).transpose()? else { return Ok(()) };
        let open = self.current_turn(parent.key)?.filter(|turn| turn.state != State::Done);
        let siblings = self.children(&parent)?;
        let outcome = siblings.iter().find(|sibling| sibling.key == child.key).and_then(|own| own.outcome);
        let (Some(mut turn), Some(outcome)) = (open, outcome) else { return Ok(()) };
        self.announce(&parent, &turn, &Event::AgentCompleted { agent_id: child.id.clone(), outcome })?;
        let is_over = |wait: &Wait| match wait {
            Wait::Children(ids) => siblings.iter().all(|child| child.outcome.is_some() || !ids.contains(&child.id)),
            _ => false,
        };
        if !turn.waits().any(is_over) {
            return Ok(());
        }
        let origin = turn.origin;
        state::wake(&mut turn, origin);
        self.requeue(&turn)
    }

    /// Moves what was sent to a turn into the transcript. Steering waits until no call is open; says whether any does.
    pub(super) fn take_inbox(&mut self, session: &Session, turn: &Turn) -> Result<bool> {
        let inbox = self.inbox(session.key, Some(turn.number))?.into_iter();
        let (steering, due): (Vec<_>, Vec<_>) = inbox.partition(|(_, input)| matches!(input, Input::Steer { .. }));
        for (row, input) in due {
            self.remove_from_inbox(row)?;
            self.transcribe(session, turn, input)?;
        }
        Ok(!steering.is_empty())
    }

    /// The ended turns of a child whose results its parent has not been given yet.
    pub fn take_results(&mut self, parent: SessionKey, of: SessionKey) -> Result<Vec<Turn>> {
        let mut ended = Vec::new();
        for (row, input) in self.inbox(parent, None)? {
            if let Input::ChildResult { child, turn } = input
                && child == of
            {
                self.remove_from_inbox(row)?;
                ended.push(self.turn(child, turn)?);
            }
        }
        Ok(ended)
    }

    pub(super) fn transcribe(&mut self, session: &Session, turn: &Turn, input: Input) -> Result<()> {
        match input {
            Input::Messages(messages) => {
                messages.into_iter().try_for_each(|new| self.append(session, turn, new.role, new.parts).map(drop))
            }
            Input::Answer { call_id, output } => {
                self.resolve_calls(session, turn, |call| (call.call_id == call_id).then(|| call.answer(&output)))
            }
            Input::Steer { .. } | Input::ChildResult { .. } => Ok(()),
        }
    }

    /// Gives each unfinished call the result that `resolve` has for it, if any.
    pub(super) fn resolve_calls(
        &mut self,
        session: &Session,
        turn: &Turn,
        resolve: impl Fn(&ToolCall) -> Option<ToolResult>,
    ) -> Result<()> {
        let step = self.last_step(session.key)?;
        let open = call_states(&step, &turn.progress).into_iter().filter(|(_, state)| *state != CallState::Done);
        for result in open.filter_map(|(call, _)| resolve(call)) {
            self.append(session, turn, Role::Tool, vec![Part::ToolResult(result)])?;
        }
        Ok(())
    }
}
