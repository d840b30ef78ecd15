//! Which model serves a turn: its own, or in an outage the next of `ERRAND_FALLBACK_MODELS`.
//!
//! A change of model is a retry without a delay. The new run probes, projects the schema and is billed for its own model.

use std::time::Duration;

use super::Agent;
use super::run::Stop;
use crate::provider::{Failure, FailureKind, Model};
use crate::store::{Retries, Terms};

/// A provider that asks for a longer pause than this is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The models that may serve a turn, its own first.
pub struct Candidates(Vec<Model>);

impl Candidates {
    pub fn of(agent: &Agent, terms: &Terms) -> Result<Self, Stop> {
        let own = agent.providers.model(terms.model.as_deref()).map_err(Stop::errored)?;
        let needs_price = terms.limits.max_cost_usd.is_some() || agent.turns.budget.is_some();
        let others = agent.providers.fallbacks().iter().filter(|it| !it.is(&own) && (it.has_price() || !needs_price));
        Ok(Self([&own].into_iter().chain(others).cloned().collect()))
    }

    pub fn own(&self) -> &Model {
        &self.0[0]
    }

    /// The model that the turn last used, or else the next that is not down. With all down, it waits for its own.
    pub fn choose(&self, agent: &Agent, last: Option<&str>) -> &Model {
        let (earlier, later) = self.0.split_at(last.and_then(|name| self.position(name)).unwrap_or(0));
        later.iter().chain(earlier).find(|model| agent.outages.admits(model.name())).unwrap_or(self.own())
    }

    /// The first after `model` that is not down.
    pub fn after(&self, agent: &Agent, model: &Model) -> Option<&Model> {
        self.0[self.position(model.name())? + 1..].iter().find(|model| agent.outages.admits(model.name()))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|model| model.name() == name)
    }
}

/// Whether to leave a model after this failure. One error is not an outage, and a change of model loses the cache.
/// `served` counts the model's successes, and `has_answered` says whether its provider has ever had one.
pub fn is_outage(failure: &Failure, retries: &Retries, served: u64, has_answered: bool) -> bool {
    let is_long = failure.retry_after.is_some_and(|pause| pause > LONGEST_PAUSE);
    match failure.kind {
        FailureKind::Quota => true,
        // A key that never worked is a wrong setting, which a fallback would hide.
        FailureKind::BadKey => has_answered,
        FailureKind::Transient => is_long || retries.in_a_row > 0,
        // While the model serves others, a rate limit is a queue.
        FailureKind::RateLimited => is_long || retries.served == Some(served),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::{BadKey, Quota, RateLimited, Rejected, Transient};

    use super::*;

    fn outages(retries: &Retries, pause: u64) -> [bool; 5] {
        [Transient, RateLimited, Quota, BadKey, Rejected].map(|kind| {
            let retry_after = Some(Duration::from_secs(pause));
            is_outage(
                &Failure { kind, message: String::new(), retry_after, usage: Default::default() },
                retries,
                7,
                false,
            )
        })
    }

    #[test]
    fn it_takes_a_second_error_or_a_long_pause_unless_credit_has_run_out() {
        let again = |served| Retries { in_a_row: 1, served: Some(served), ..Retries::default() };
        assert_eq!(outages(&Retries::default(), 1), [false, false, true, false, false]);
        assert_eq!(outages(&Retries::default(), 60), [true, true, true, false, false]);
        assert_eq!(outages(&again(7), 1), [true, true, true, false, false]);
        assert_eq!(outages(&again(6), 1), [true, false, true, false, false]);
    }
}
