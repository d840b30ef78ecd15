//! The transitions of a turn and of its tool calls. They change the row in memory and do nothing else.
//!
//! ```text
//! queued -> ready -> running -> done
//!             ^---------+  a restart
//!             ^- parked-+  a call waits, a retry backs off, or the deployment holds the run
//! ```
//! A cancel leads from any state to `done`.

use crate::session::{Message, Origin, Outcome, RequestId, Role, RunId, Timestamp, ToolCall};
use crate::store::{Begun, Lane, Progress, SessionKey, State, Terms, Turn, Wait};

/// A run that keeps taking the server down must not do so for ever.
pub const MAX_RESTARTS: u32 = 10;
/// The due time of a run that has already begun: it goes before any new one.
pub const RESUME: Timestamp = Timestamp(0);

pub fn accept(session: SessionKey, number: u32, origin: Origin, lane: Lane, terms: Terms, now: Timestamp) -> Turn {
    let run_id = RunId::mint();
    Turn {
        session,
        number,
        request_id: RequestId::mint(),
        state: State::Queued,
        origin,
        lane: if origin == Origin::Person { Lane::PEOPLE } else { lane },
        due_at: Some(now),
        first_run_id: run_id.clone(),
        run_id,
        attempt: 0,
        resume: false,
        restarts: 0,
        version: 0,
        terms,
        progress: Progress::default(),
        outcome: None,
        error: None,
        result: None,
        deliverable_at: None,
        accepted_at: now,
        finished_at: None,
    }
}

/// What it waited for has come: the end of the turn before it, or its due time.
pub fn promote(turn: &mut Turn, now: Timestamp) {
    (turn.state, turn.due_at) = (State::Ready, Some(now));
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    NewRun,
    Resume,
    /// The turn is unchanged, and must be ended.
    GiveUp,
}

pub fn start(turn: &mut Turn) -> Start {
    if turn.restarts >= MAX_RESTARTS {
        return Start::GiveUp;
    }
    (turn.state, turn.version) = (State::Running, turn.version + 1);
    turn.lane = turn.lane.min(Lane::BEGUN);
    if std::mem::take(&mut turn.resume) {
        return Start::Resume;
    }
    if turn.attempt > 0 {
        turn.run_id = RunId::mint();
    }
    turn.attempt += 1;
    Start::NewRun
}

/// The run stays open, and goes on at `until` unless it is woken first.
pub fn suspend(turn: &mut Turn, until: Timestamp) {
    (turn.state, turn.due_at, turn.resume) = (State::Parked, Some(until), true);
}

pub fn park(turn: &mut Turn, call_id: &str, wait: Wait) {
    let deadline = match &wait {
        Wait::Answer(question) => question.deadline,
        Wait::Approval(deadline) => *deadline,
        Wait::Children(_) => Timestamp::NEVER,
    };
    suspend(turn, deadline);
    turn.progress.calls.insert(call_id.into(), Begun::Waiting(wait));
}

/// The run goes on with the origin of what woke it.
pub fn wake(turn: &mut Turn, origin: Origin) {
    promote(turn, RESUME);
    turn.origin = origin;
    if origin == Origin::Person {
        turn.lane = Lane::PEOPLE;
    }
}

/// Nobody typed a retry, so it is external. It keeps its lane, since a person may still be waiting for it.
pub fn retry(turn: &mut Turn, at: Timestamp) {
    (turn.state, turn.due_at, turn.origin) = (State::Parked, Some(at), Origin::External);
}

pub fn close(turn: &mut Turn, outcome: Outcome, error: Option<String>, now: Timestamp) {
    (turn.state, turn.due_at, turn.finished_at) = (State::Done, None, Some(now));
    (turn.outcome, turn.error) = (Some(outcome), error);
    // None of these is needed again, and a correction holds the whole of a missed value.
    turn.progress.phase = Default::default();
    turn.progress.calls.clear();
    (turn.progress.repeats, turn.progress.hold) = (Vec::new(), None);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallState {
    Pending,
    /// For something from outside the run. It has had no effect yet.
    Waiting,
    /// It may have had its effect.
    Started,
    /// Its result is in the transcript.
    Done,
}

/// The calls of the transcript's last step.
pub fn call_states<'a>(transcript: &'a [Message], progress: &Progress) -> Vec<(&'a ToolCall, CallState)> {
    let Some(step) = transcript.iter().rposition(|message| message.role != Role::Tool) else { return Vec::new() };
    let results = || transcript[step + 1..].iter().filter_map(Message::result);
    let state = |call: &ToolCall| match progress.calls.get(&call.call_id) {
        _ if results().any(|result| result.call_id == call.call_id) => CallState::Done,
        Some(Begun::Waiting(_)) => CallState::Waiting,
        Some(Begun::Started) => CallState::Started,
        None => CallState::Pending,
    };
    transcript[step].calls().map(|call| (call, state(call))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{MessageId, Part};

    fn running() -> Turn {
        let mut turn = accept(SessionKey(1), 1, Origin::Person, Lane(7), Terms::default(), Timestamp(5));
        promote(&mut turn, Timestamp(5));
        assert_eq!(start(&mut turn), Start::NewRun);
        turn
    }

    #[test]
    fn a_retry_is_a_new_external_run_and_a_wake_is_the_same_run() {
        let mut turn = running();
        park(&mut turn, "a", Wait::Children(Vec::new()));
        assert_eq!((turn.state, turn.due_at, turn.waits().count()), (State::Parked, Some(Timestamp::NEVER), 1));
        wake(&mut turn, Origin::Person);
        assert_eq!((turn.waits().count(), start(&mut turn)), (0, Start::Resume));
        assert_eq!((&turn.run_id, turn.attempt, turn.version), (&turn.first_run_id, 1, 2));

        retry(&mut turn, Timestamp(9));
        assert_eq!((turn.due_at, turn.origin, turn.lane), (Some(Timestamp(9)), Origin::External, Lane::PEOPLE));
        assert_eq!((start(&mut turn), turn.attempt), (Start::NewRun, 2));
        assert_ne!(turn.run_id, turn.first_run_id);
    }

    #[test]
    fn a_turn_that_keeps_crashing_ends_and_leaves_the_queue() {
        let mut turn = Turn { restarts: MAX_RESTARTS, ..running() };
        assert_eq!(start(&mut turn), Start::GiveUp);
        close(&mut turn, Outcome::Errored, None, Timestamp(9));
        assert_eq!((turn.state, turn.due_at, turn.finished_at), (State::Done, None, Some(Timestamp(9))));
    }

    #[test]
    fn each_call_of_a_step_has_its_own_state() {
        let calls = ["a", "b", "c", "d"].map(|id| ToolCall { call_id: id.into(), name: "t".into(), input: 0.into() });
        let step = Message::new(MessageId(1), 1, Role::Assistant, calls.clone().map(Part::ToolCall).into());
        let result = Message::new(MessageId(2), 1, Role::Tool, vec![Part::ToolResult(calls[3].answer(""))]);
        let (mut turn, transcript) = (running(), [step, result]);
        turn.progress.calls.extend(["c", "d"].map(|id| (id.into(), Begun::Started)));
        park(&mut turn, "b", Wait::Children(Vec::new()));
        let states: Vec<_> = call_states(&transcript, &turn.progress).into_iter().map(|(_, state)| state).collect();
        assert_eq!(states, [CallState::Pending, CallState::Waiting, CallState::Started, CallState::Done]);
    }
}
