//! What a turn may spend. Its sub-agents count; time spent queued, parked or backing off does not.

use std::sync::OnceLock;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::run::{Run, Stop};
use crate::session::{Warning, WarningCode};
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

    pub fn limit<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T, Stop>> {
        let left = self.left.saturating_sub(self.began.elapsed());
        tokio::time::timeout(left, work).map_err(|_| reached("maxSeconds", self.max_seconds))
    }
}

fn reached(name: &str, limit: impl std::fmt::Display) -> Stop {
    Stop::Errored(format!("the turn reached its limit: limits.{name} is {limit}"))
}

impl Run<'_> {
    pub fn clock(&self) -> Clock {
        let max_seconds = self.terms.limits.max_seconds.unwrap_or(self.agent.settings.limits.max_seconds);
        let worked = Duration::from_millis(self.journal.progress.worked_ms) + self.others_worked;
        let left = Duration::try_from_secs_f64(max_seconds).unwrap_or(Duration::MAX).saturating_sub(worked);
        Clock { began: Instant::now(), took: OnceLock::new(), left, max_seconds }
    }

    pub fn charge_time(&mut self, clock: &Clock) {
        self.journal.progress.worked_ms += clock.stop().as_millis() as u64;
    }

    /// Ends the run if another model call is not allowed.
    pub async fn check_limits(&mut self) -> Result<(), Stop> {
        let (spent, limits) = (self.spent().await?, self.terms.limits);
        let max_tokens = limits.max_tokens.unwrap_or(self.agent.settings.limits.max_tokens);
        let clock = self.clock();
        match limits.max_cost_usd {
            _ if spent.usage.tokens() >= max_tokens => Err(reached("maxTokens", max_tokens)),
            _ if clock.left.is_zero() => Err(reached("maxSeconds", clock.max_seconds)),
            Some(_) if !self.model.has_price() => {
                Err(Stop::Errored(format!("limits.maxCostUsd cannot hold: {} has no known price", self.model.name())))
            }
            Some(most) if spent.usage.cost_usd.is_some_and(|cost| cost >= most) => Err(reached("maxCostUsd", most)),
            _ => Ok(()),
        }
    }

    /// Whether the tool work must end here. The deliverable is still collected.
    pub async fn is_out_of_steps(&mut self) -> Result<bool, Stop> {
        let max_steps = self.terms.limits.max_steps.unwrap_or(self.agent.settings.limits.max_steps);
        let is_out = self.spent().await?.steps >= max_steps;
        if is_out {
            let message =
                format!("The work was stopped before the model had finished: limits.maxSteps is {max_steps}.");
            self.journal.progress.warn(Warning { code: WarningCode::StepLimit, message });
        }
        Ok(is_out)
    }

    /// By the whole tree of agents that works on the turn.
    async fn spent(&mut self) -> Result<Progress, Stop> {
        let mut total = Progress::default();
        if self.session.profile.sub_agents {
            let root = self.session.root;
            let turn = self.terms.root_turn.unwrap_or(self.journal.lease.turn);
            // As a write, it reads this run's progress as just saved.
            let tree = self
                .journal
                .commit(move |tx, _| Ok((tx.turn(root, turn)?.progress, tx.children_progress(root, turn)?)));
            let (root_progress, children) = tree.await?;
            total.add_spending(&root_progress);
            total.add_spending(&children);
            self.others_worked = Duration::from_millis(total.worked_ms.saturating_sub(self.journal.progress.worked_ms));
        } else {
            total.add_spending(&self.journal.progress);
        }
        Ok(total)
    }
}
