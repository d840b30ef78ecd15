//! What a turn may spend. Its sub-agents count; time spent queued, parked or backing off does not.

use std::sync::OnceLock;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::run::{Run, Stop};
use crate::provider::Model;
use crate::session::{Limits, Usage, Warning, WarningCode};
use crate::store::Progress;

/// For a request that sets none of its own.
#[derive(Clone, Copy)]
pub struct DefaultLimits {
    pub max_steps: u32,
    pub max_tokens: u64,
    pub max_seconds: f64,
}

/// Times one piece of work against what is left of `maxSeconds`.
pub struct Clock {
    began: Instant,
    took: OnceLock<Duration>,
    left: Duration,
    max_seconds: f64,
}

impl Clock {
    /// Later calls give the first reading.
    pub fn stop(&self) -> Duration {
        *self.took.get_or_init(|| self.began.elapsed())
    }

    pub fn charge(&self, progress: &mut Progress) {
        progress.worked_ms += self.stop().as_millis() as u64;
    }

    pub fn limit<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Stop>> {
        let left = self.left.saturating_sub(self.began.elapsed());
        tokio::time::timeout(left, work).map_err(|_| reached("maxSeconds", self.max_seconds))
    }
}

fn reached(name: &str, limit: impl std::fmt::Display) -> Stop {
    Stop::Errored(format!("the turn reached its limit: limits.{name} is {limit}"))
}

#[derive(Clone, Copy, Default)]
struct Spent {
    steps: u32,
    usage: Usage,
    worked_ms: u64,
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
}

impl Allowance {
    pub fn new(asked: Limits, defaults: DefaultLimits) -> Self {
        Self {
            max_steps: asked.max_steps.unwrap_or(defaults.max_steps),
            max_tokens: asked.max_tokens.unwrap_or(defaults.max_tokens),
            max_seconds: asked.max_seconds.unwrap_or(defaults.max_seconds),
            max_cost_usd: asked.max_cost_usd,
            others: Spent::default(),
        }
    }

    pub fn clock(&self, own: &Progress) -> Clock {
        let (max_seconds, worked) = (self.max_seconds, Duration::from_millis(self.others.plus(own).worked_ms));
        let left = Duration::try_from_secs_f64(max_seconds).unwrap_or(Duration::MAX).saturating_sub(worked);
        Clock { began: Instant::now(), took: OnceLock::new(), left, max_seconds }
    }

    /// Ends the run if another model call is not allowed.
    pub fn check(&self, own: &Progress, model: &Model) -> Result<(), Stop> {
        let usage = self.others.plus(own).usage;
        match self.max_cost_usd {
            _ if usage.tokens() >= self.max_tokens => Err(reached("maxTokens", self.max_tokens)),
            _ if self.clock(own).left.is_zero() => Err(reached("maxSeconds", self.max_seconds)),
            Some(_) if !model.has_price() => {
                Err(Stop::Errored(format!("limits.maxCostUsd cannot hold: {} has no known price", model.name())))
            }
            Some(most) if usage.cost_usd.is_some_and(|cost| cost >= most) => Err(reached("maxCostUsd", most)),
            _ => Ok(()),
        }
    }
}

impl Run<'_> {
    /// Whether the tool work must end here. The deliverable is still collected.
    pub async fn is_out_of_steps(&mut self) -> Result<bool, Stop> {
        self.count_others().await?;
        let Allowance { max_steps, others, .. } = self.caller.allowance;
        let is_out = others.plus(&self.journal.progress).steps >= max_steps;
        if is_out {
            let message =
                format!("The work was stopped before the model had finished: limits.maxSteps is {max_steps}.");
            self.journal.progress.warn(Warning { code: WarningCode::StepLimit, message });
        }
        Ok(is_out)
    }

    /// Reads in the commit that the next call would wait for anyway, so the figures are those of that moment.
    pub async fn count_others(&mut self) -> Result<(), Stop> {
        if self.session.profile.sub_agents {
            let (root, turn) = (self.session.root, self.terms.root_turn.unwrap_or(self.journal.lease.turn));
            let others = self.journal.commit(move |change, run| {
                let tree = change.child_turns(root, turn)?.into_iter().chain([change.turn(root, turn)?]);
                let others = tree.filter(|other| (other.session, other.number) != (run.session.key, run.turn));
                Ok(others.fold(Spent::default(), |spent, other| spent.plus(&other.progress)))
            });
            self.caller.allowance.others = others.await?;
        }
        Ok(())
    }
}
