//! A session's state in a word, the same in the list and on its page.

use askama::Template;

use crate::session::{DeliverableStatus, InputState, Outcome, TurnState};

#[derive(Clone, Copy, Template)]
#[template(ext = "html", source = r#"<span class="badge {{ tone }}">{{ label }}</span>"#)]
pub struct Badge {
    /// A class of `base.css`.
    pub tone: &'static str,
    pub label: &'static str,
}

impl Badge {
    /// `result` and `outcome` are those of the newest turn.
    pub fn of_session(
        state: TurnState,
        result: Option<DeliverableStatus>,
        outcome: Option<Outcome>,
        is_asking: bool,
        needs_approval: bool,
    ) -> Self {
        let (tone, label) = match (state, result) {
            _ if needs_approval => ("warn", "Approval"),
            _ if is_asking => ("warn", "Question"),
            (TurnState::Running | TurnState::Compacting, _) => ("busy", "Running"),
            _ if outcome == Some(Outcome::Cancelled) => ("quiet", "Stopped"),
            (TurnState::Errored, _) => ("bad", "Errored"),
            (TurnState::Idle, Some(DeliverableStatus::Ready)) => ("good", "Ready"),
            (TurnState::Idle, Some(DeliverableStatus::Failed)) => ("bad", "Failed"),
            (TurnState::Idle, _) => ("quiet", "Idle"),
        };
        Self { tone, label }
    }

    pub fn of_input(state: InputState) -> Self {
        let (tone, label) = match state {
            InputState::Pending => ("quiet", "Pending"),
            InputState::Running => ("busy", "Running"),
            InputState::Ready => ("good", "Ready"),
            InputState::Failed => ("bad", "Failed"),
        };
        Self { tone, label }
    }

    /// `None` is a sub-agent or a batch that is still at work.
    pub fn of_outcome(outcome: Option<Outcome>) -> Self {
        let (tone, label) = match outcome {
            None => ("busy", "Running"),
            Some(Outcome::Succeeded) => ("good", "Done"),
            Some(Outcome::Errored) => ("bad", "Errored"),
            Some(Outcome::Cancelled) => ("quiet", "Stopped"),
        };
        Self { tone, label }
    }
}
