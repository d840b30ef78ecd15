//! Messages that join a turn while it works.
//!
//! They wait in the inbox. A flag in memory tells the run to look, so that a step costs no read, and tells a sender
//! when the run will look no more, so that its message queues instead.

use parking_lot::Mutex;

use super::{Change, Lease};
use crate::session::{Event, Message};
use crate::store::{Input, Phase, Result, SentMessages, Session, State, Turn};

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
    /// Whether `turn` will still take a steering message. If so, the caller must put one in its inbox.
    pub(super) fn open_to_steering(&mut self, turn: &Turn) -> bool {
        let (turns, session) = (self.turns.clone(), turn.session);
        let raise = move || turns.runs.live(session).is_none_or(|run| run.steering.raise());
        let is_open = turn.progress.phase == Phase::Work && (turn.state != State::Running || raise());
        if is_open {
            // A run that was claimed earlier in this transaction gets its flag only with the commit.
            self.after_commit(move || _ = raise());
        }
        is_open
    }

    /// Moves the steering messages into the transcript. No call of the last step may be open.
    pub fn take_steering(&mut self, run: &Lease) -> Result<Vec<Message>> {
        let (turn, mut taken) = (self.turn(run.session.key, run.turn)?, Vec::new());
        for (row, input) in self.inbox(run.session.key, Some(run.turn))? {
            if let Input::Steer(steer) = input {
                self.remove_from_inbox(row)?;
                self.transcribe_steer(&run.session, &turn, steer, &mut taken)?;
            }
        }
        Ok(taken)
    }

    fn transcribe_steer(
        &mut self,
        session: &Session,
        turn: &Turn,
        steer: SentMessages,
        taken: &mut Vec<Message>,
    ) -> Result<()> {
        let SentMessages { messages, origin, user_id, source } = steer;
        for new in messages {
            let message = self.append(session, turn, new.role, new.parts)?;
            let (message_id, text, user_id) = (message.id, message.text(), user_id.clone());
            self.announce(session, turn, &Event::InputSteered { message_id, text, origin, user_id, source })?;
            taken.push(message);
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
