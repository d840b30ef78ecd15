//! What a turn may spend. Its sub-agents count; time spent queued, parked or backing off does not.

use std::time::Duration;

use super::clock::Clock;
use super::repeats;
use super::run::{Run, Stop};
use super::step::Ask;
use crate::provider::Model;
use crate::session::{Limits, Usage, Warning, WarningCode};
use crate::store::{Phase, Progress, State};
use crate::tools::QUESTION_TOOL;

/// Sub-agents stop at this share of the tokens and cost, so that their parent can still make use of their results.
const CHILDREN_SHARE: f64 = 0.8;
/// What a reply is expected to hold, unless an earlier one was longer.
pub const EXPECTED_OUTPUT_TOKENS: u64 = 1_000;
/// The model is told once there is room for no more than this many steps.
const FEW_STEPS: u64 = 3;
/// It is told of `maxSeconds` once this share of the time is gone.
const LATE_SHARE: f64 = 0.75;
/// More than one step adds to a history.
const LARGEST_GROWTH: u64 = 1_000_000;

/// For a request that sets none of its own.
#[derive(Clone, Copy)]
pub struct DefaultLimits {
    pub max_steps: u32,
    pub max_tokens: u64,
    pub max_seconds: f64,
}

pub fn reached(name: &str, limit: impl std::fmt::Display) -> Stop {
    Stop::Errored(format!("the turn reached its limit: limits.{name} is {limit}"))
}

#[derive(Clone, Copy, Default)]
struct Spent {
    steps: u32,
    usage: Usage,
    worked_ms: u64,
    /// How many of those counted may have a call in flight.
    at_work: u64,
}

impl Spent {
    fn plus(mut self, progress: &Progress) -> Self {
        self.usage += progress.usage;
        Self { steps: self.steps + progress.steps, worked_ms: self.worked_ms + progress.worked_ms, ..self }
    }
}

/// The limits in force for one turn.
pub struct Allowance {
    max_steps: u32,
    max_tokens: u64,
    max_seconds: f64,
    max_cost_usd: Option<f64>,
    /// By the other agents that work on the turn: its sub-agents or, for one of them, its parent and siblings.
    others: Spent,
    /// The last step beside whose results the limits were looked at.
    noticed_step: Option<u32>,
}

impl Allowance {
    pub fn new(asked: Limits, defaults: DefaultLimits) -> Self {
        Self {
            max_steps: asked.max_steps.unwrap_or(defaults.max_steps),
            max_tokens: asked.max_tokens.unwrap_or(defaults.max_tokens),
            max_seconds: asked.max_seconds.unwrap_or(defaults.max_seconds),
            max_cost_usd: asked.max_cost_usd,
            others: Spent::default(),
            noticed_step: None,
        }
    }

    pub fn clock(&self, own: &Progress) -> Clock {
        Clock::new(self.max_seconds, Duration::from_millis(self.others.plus(own).worked_ms))
    }

    /// Ends the run if another model call is not allowed.
    pub fn check(&self, own: &Progress, model: &Model) -> Result<(), Stop> {
        let Spent { usage, worked_ms, .. } = self.others.plus(own);
        match self.max_cost_usd {
            _ if usage.tokens() >= self.max_tokens => Err(reached("maxTokens", self.max_tokens)),
            _ if worked_ms as f64 >= self.max_seconds * 1000.0 => Err(reached("maxSeconds", self.max_seconds)),
            Some(_) if !model.has_price() => {
                Err(Stop::Errored(format!("limits.maxCostUsd cannot hold: {} has no known price", model.name())))
            }
            Some(most) if usage.cost_usd.is_some_and(|cost| cost >= most) => Err(reached("maxCostUsd", most)),
            _ => Ok(()),
        }
    }

    /// Whether tokens and cost plainly leave room for more than a few steps, so that no forecast is needed.
    fn is_far(&self, spent: Spent) -> bool {
        let largest_call = spent.usage.tokens().saturating_add(LARGEST_GROWTH);
        self.max_cost_usd.is_none()
            && largest_call.saturating_mul(2 * (FEW_STEPS + 1) * (spent.at_work + 1)) < self.max_tokens
    }

    /// How many more steps like `step` leave room for `value`, and the limit that decides it.
    fn room(&self, spent: Spent, share: f64, step: Usage, value: Usage) -> (u64, WarningCode) {
        let steps = |limit: f64, amount: fn(Usage) -> f64| {
            // The others at work may each be taking such a step at this moment.
            let step = amount(step).max(f64::MIN_POSITIVE) * (spent.at_work + 1) as f64;
            let steps = (limit * share - amount(spent.usage) - amount(value)) / step;
            // A value from no work at all would be made up, so the first step is always taken.
            (steps as u64).max((spent.steps == 0).into())
        };
        let by_cost = self.max_cost_usd.map_or(u64::MAX, |most| steps(most, |usage| usage.cost_usd.unwrap_or(0.0)));
        let rooms = [
            (self.max_steps.saturating_sub(spent.steps).into(), WarningCode::StepLimit),
            (steps(self.max_tokens as f64, |usage| usage.tokens() as f64), WarningCode::TokenLimit),
            (by_cost, WarningCode::CostLimit),
        ];
        rooms.into_iter().fold(rooms[0], |least, room| if room.0 < least.0 { room } else { least })
    }

    fn describe(&self, code: WarningCode) -> String {
        match (code, self.max_cost_usd) {
            (WarningCode::CostLimit, Some(most)) => format!("limits.maxCostUsd is {most}"),
            (WarningCode::TokenLimit, _) => format!("limits.maxTokens is {}", self.max_tokens),
            _ => format!("limits.maxSteps is {}", self.max_steps),
        }
    }
}

impl Run<'_> {
    /// Whether the tool work must end here, so that the deliverable can still be collected.
    pub async fn is_out_of_room(&mut self) -> Result<bool, Stop> {
        self.check_repeats(QUESTION_TOOL, repeats::same_questions(self.transcript.messages()), false)?;
        self.count_others().await?;
        match self.room() {
            (0, code) => self.stop_work(code, &self.caller.allowance.describe(code)),
            // What comes during the last step can get no other, so its sender is told at once that it queues.
            (1, WarningCode::StepLimit) => _ = self.journal.lease.live.steering.close(),
            _ => {}
        }
        Ok(self.journal.progress.phase != Phase::Work)
    }

    /// Whether the limits allow another step.
    pub fn has_room(&self) -> bool {
        self.room().0 > 0
    }

    pub fn stop_work(&mut self, code: WarningCode, cause: &str) {
        let message = format!("The work was stopped before the model had finished: {cause}.");
        self.journal.progress.warn(Warning { code, message });
        self.journal.progress.phase = Phase::Deliver;
    }

    /// What to tell the model, once, when its turn has used more than is left and little is.
    pub fn limit_notice(&mut self) -> Option<String> {
        let (allowance, progress) = (&mut self.caller.allowance, &self.journal.progress);
        if progress.knows_of_limit {
            return None;
        }
        let (worked, most) = (allowance.others.plus(progress).worked_ms as f64 / 1000.0, allowance.max_seconds);
        let notice = if worked >= most * LATE_SHARE {
            let left = (most - worked).max(0.0);
            format!("This turn fails in about {left:.0} seconds (limits.maxSeconds is {most}).")
        } else if allowance.noticed_step.replace(progress.steps) == Some(progress.steps) {
            return None;
        } else {
            let few = 1..=FEW_STEPS.min(progress.steps.into());
            let (steps, code) = Some(self.room()).filter(|(steps, _)| few.contains(steps))?;
            format!("This turn has room for about {steps} more steps ({}).", self.caller.allowance.describe(code))
        };
        self.journal.progress.knows_of_limit = true;
        Some(format!("{notice} Finish with what matters most."))
    }

    /// Prices are those without a cache, since the value's call never has one and a step may miss it.
    fn room(&self) -> (u64, WarningCode) {
        let (model, allowance) = (&self.caller.model, &self.caller.allowance);
        let spent = allowance.others.plus(&self.journal.progress);
        if allowance.is_far(spent) {
            return (allowance.max_steps.saturating_sub(spent.steps).into(), WarningCode::StepLimit);
        }
        let (input, growth, output) = self.transcript.forecast(self.overhead(Ask::Step));
        let call = |input_tokens, output_tokens| {
            let cost_usd = model.cost(input_tokens, output_tokens);
            Usage { input_tokens, output_tokens, cost_usd, ..Usage::default() }
        };
        let value =
            self.format.as_ref().map(|_| call(input.saturating_add(growth), output.max(EXPECTED_OUTPUT_TOKENS)));
        let share = if self.session.parent.is_some() { CHILDREN_SHARE } else { 1.0 };
        allowance.room(spent, share, call(input, output), value.unwrap_or_default())
    }

    /// Reads in the commit that the next call would wait for anyway, so the figures are those of that moment.
    pub async fn count_others(&mut self) -> Result<(), Stop> {
        if self.session.profile.sub_agents {
            let (root, turn) = (self.session.root, self.terms.root_turn.unwrap_or(self.journal.lease.turn));
            let others = self.journal.commit(move |change, run| {
                let tree = change.child_turns(root, turn)?.into_iter().chain([change.turn(root, turn)?]);
                let others = tree.filter(|other| (other.session, other.number) != (run.session.key, run.turn));
                Ok(others.fold(Spent::default(), |spent, other| {
                    let at_work = spent.at_work + u64::from(other.state == State::Running);
                    Spent { at_work, ..spent.plus(&other.progress) }
                }))
            });
            self.caller.allowance.others = others.await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_limit_decides_and_the_value_is_set_aside() {
        let usage = |input_tokens, cost| Usage { input_tokens, cost_usd: Some(cost), ..Usage::default() };
        let room = |max_cost_usd, steps, tokens| {
            let defaults = DefaultLimits { max_steps: 9, max_tokens: 1000, max_seconds: 1.0 };
            let spent = Spent { steps, usage: usage(tokens, 1.0), ..Spent::default() };
            Allowance::new(Limits { max_cost_usd, ..Limits::default() }, defaults).room(
                spent,
                1.0,
                usage(100, 1.0),
                usage(200, 2.0),
            )
        };
        assert_eq!(room(None, 7, 0), (2, WarningCode::StepLimit));
        assert_eq!([room(None, 1, 700), room(None, 1, 701)].map(|(steps, _)| steps), [1, 0]);
        assert_eq!([room(Some(3.5), 1, 0), room(Some(3.5), 0, 0)], [0, 1].map(|steps| (steps, WarningCode::CostLimit)));
    }
}
