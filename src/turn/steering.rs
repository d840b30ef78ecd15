//! Messages that join a turn while it works.
//!
//! They wait in the inbox. A flag in memory tells the run to look, so that a step costs no read, and tells a sender
//! when the run will look no more, so that its message queues instead. One that came in time and still got no step
//! becomes a turn of its own.

use parking_lot::Mutex;

use super::accept::MAX_OPEN_TURNS;
use super::{Change, Lease, NewTurn};
use crate::session::{Event, Message, Origin};
use crate::store::{Input, Phase, Result, Session, State, Turn};

#[derive(Clone, Copy, Default, PartialEq)]
enum Flag {
    #[default]
    Empty,
    Waiting,
    Closed,
}

#[derive(Default)]
pub struct SteeringFlag(Mutex<Flag>);

impl SteeringFlag {
    /// Says that a message is on its way. False when the run takes no more.
    pub(super) fn raise(&self) -> bool {
        self.swap(Flag::Empty, Flag::Waiting) != Flag::Closed
    }

    /// Whether the run should look in the inbox.
    pub fn take(&self) -> bool {
        self.swap(Flag::Waiting, Flag::Empty) == Flag::Waiting
    }

    /// Ends the work, unless a message waits.
    pub fn close(&self) -> bool {
        self.swap(Flag::Empty, Flag::Closed) != Flag::Waiting
    }

    fn swap(&self, from: Flag, to: Flag) -> Flag {
        let mut flag = self.0.lock();
        let next = if *flag == from { to } else { *flag };
        std::mem::replace(&mut flag, next)
    }
}

impl Change<'_, '_> {
    /// Whether `turn` will take `message` as steering. If so, the caller must put it in the turn's inbox.
    pub(super) fn admit_steering(&mut self, session: &Session, turn: &Turn, message: &NewTurn) -> Result<bool> {
        // Steering spends the running turn's limits, so a guest can steer only a turn of the same link. A turn keeps
        // its tools too, so those that only a person may use are not steered from outside.
        let may_steer = (message.terms.link.is_none() || message.terms.link == turn.terms.link)
            && (message.origin == Origin::Person
                || turn.origin == Origin::External
                || session.profile.tools.external_turn_exclude.is_empty());
        if !may_steer || self.inbox(session.key, Some(turn.number))?.len() >= MAX_OPEN_TURNS {
            return Ok(false);
        }
        let (turns, key) = (self.turns.clone(), session.key);
        let raise = move || turns.runs.live(key).is_none_or(|run| run.steering.raise());
        if turn.progress.phase != Phase::Work || (turn.state == State::Running && !raise()) {
            // Those that came earlier keep their place before this one.
            return self.queue_steering(session, turn.number).map(|()| false);
        }
        // A run that was claimed earlier in this transaction gets its flag only with the commit.
        self.after_commit(move || _ = raise());
        Ok(true)
    }

    /// Moves the steering messages into the transcript. No call of the last step may be open.
    pub fn take_steering(&mut self, run: &Lease) -> Result<Vec<Message>> {
        let (turn, mut taken) = (self.turn(run.session.key, run.turn)?, Vec::new());
        for (row, input) in self.inbox(run.session.key, Some(run.turn))? {
            let Input::Steer { messages, origin, terms, .. } = input else { continue };
            self.remove_from_inbox(row)?;
            for new in messages {
                let message = self.append(&run.session, &turn, new.role, new.parts)?;
                let (message_id, text, user_id) = (message.id, message.text(), terms.user_id.clone());
                self.notify(run, &Event::InputSteered { message_id, text, origin, user_id, source: terms.source })?;
                taken.push(message);
            }
        }
        Ok(taken)
    }

    /// Makes a follow-up of each steering message that an open turn will not take. Each keeps its request's id.
    pub(super) fn queue_steering(&mut self, session: &Session, turn: u32) -> Result<()> {
        for (row, input) in self.inbox(session.key, Some(turn))? {
            let Input::Steer { request_id, messages, origin, terms } = input else { continue };
            self.remove_from_inbox(row)?;
            let number = self.turn_count(session.key)? + 1;
            let new = NewTurn { messages, attachments: Vec::new(), origin, terms: *terms };
            self.enqueue(session, number, false, new, request_id, None)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_either_holds_the_work_open_or_is_turned_away() {
        let flag = SteeringFlag::default();
        assert!(!flag.take() && flag.raise() && flag.raise());
        assert!(!flag.close() && flag.take() && !flag.take());
        assert!(flag.close() && !flag.raise() && !flag.take());
    }
}
