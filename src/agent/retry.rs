//! Whether and when a turn is tried again after its model call failed.

use std::time::Duration;

use crate::provider::{Failure, FailureKind};
use crate::session::Timestamp;
use crate::store::Retries;

const MAX_FRUITLESS_ATTEMPTS: u32 = 5;
/// Bounds a turn that the provider always rate-limits while it serves others.
const MAX_LIMITED_ATTEMPTS: u32 = 100;
const MAX_DOUBLINGS: u32 = 4;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(15 * 60);

/// The run that failed.
#[derive(Clone, Copy)]
pub struct FailedRun {
    pub now: Timestamp,
    pub has_stepped: bool,
    /// How many calls the model has served so far.
    pub served: u64,
    /// How long a model that serves nobody is waited for. Zero for a provider that has never answered.
    pub retry_for: Duration,
}

/// Whether a failure of this kind may be the provider's and not the request's.
pub fn may_pass(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Transient | FailureKind::RateLimited | FailureKind::Quota | FailureKind::BadKey)
}

pub fn back_off(base: Duration, failures: u32) -> Duration {
    base.saturating_mul(1 << failures.saturating_sub(1).min(MAX_DOUBLINGS)).min(LONGEST_BACK_OFF)
}

/// Counts the failure, and returns how long to wait before the next run, if there is to be one.
pub fn plan(retries: &mut Retries, failure: &Failure, run: FailedRun, base: Duration) -> Option<Duration> {
    let (may_wait, is_limited) = (!run.retry_for.is_zero(), failure.kind == FailureKind::RateLimited);
    if !may_pass(failure.kind) || !(may_wait || is_limited || failure.kind == FailureKind::Transient) {
        return None;
    }
    let others_served = retries.served.replace(run.served).map(|earlier| earlier != run.served);
    if others_served == Some(true) {
        retries.unserved_since = None;
    }
    let deadline = *retries.unserved_since.get_or_insert(run.now) + run.retry_for;
    (retries.in_a_row, retries.was_limited) = (retries.in_a_row + 1, is_limited);
    let is_excused = match others_served {
        // While the provider serves others, a rate limit is a queue and not a fault.
        Some(true) => is_limited && retries.in_a_row < MAX_LIMITED_ATTEMPTS,
        Some(false) => may_wait,
        None => false,
    };
    retries.failures += u32::from(!run.has_stepped && !is_excused);
    let has_waited = may_wait && run.now >= deadline && retries.in_a_row >= MAX_FRUITLESS_ATTEMPTS;
    let delay = back_off(base, retries.in_a_row).mul_f64(rand::random_range(1.0..1.5));
    let delay = delay.max(failure.retry_after.unwrap_or_default()).min(LONGEST_BACK_OFF);
    (retries.failures < MAX_FRUITLESS_ATTEMPTS && !has_waited).then_some(delay)
}

#[cfg(test)]
mod tests {
    use FailureKind::{BadKey, Quota, RateLimited, Rejected, Transient};

    use super::*;

    /// The waits in whole seconds of a turn that always fails, while the model serves `others` calls between two attempts.
    fn waits(kind: FailureKind, others: u64, retry_for: u64) -> Vec<u64> {
        let failure = Failure { kind, message: String::new(), retry_after: None, usage: Default::default() };
        let (mut retries, mut waits) = (Retries::default(), Vec::new());
        let mut run =
            FailedRun { now: Timestamp(0), has_stepped: false, served: 0, retry_for: Duration::from_secs(retry_for) };
        while let Some(wait) = plan(&mut retries, &failure, run, Duration::from_secs(2)) {
            (run.now, run.served) = (run.now + wait, run.served + others);
            waits.push(wait.as_secs());
        }
        waits
    }

    #[test]
    fn a_request_that_fails_while_others_succeed_gets_five_attempts() {
        for kind in [Transient, Quota, BadKey] {
            assert!(matches!(waits(kind, 1, 3600)[..], [2, 4..6, 8..12, 16..24]));
        }
        assert!((100..105).contains(&waits(RateLimited, 1, 3600).len()));
        assert!(waits(Rejected, 0, 3600).is_empty());
    }

    #[test]
    fn a_model_that_serves_nobody_is_waited_for_unless_it_never_answered() {
        for kind in [Transient, RateLimited, Quota, BadKey] {
            let waits = waits(kind, 0, 3600);
            assert!((3500..3650).contains(&waits.iter().sum::<u64>()) && waits.iter().all(|&wait| wait < 48));
        }
        assert_eq!([Transient, RateLimited, Quota, BadKey].map(|kind| waits(kind, 0, 0).len()), [4, 4, 0, 0]);
    }
}
