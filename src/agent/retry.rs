//! Whether and when a turn is tried again after its model call failed.

use std::time::Duration;

use crate::provider::{Failure, FailureKind};
use crate::store::Progress;

const MAX_FRUITLESS_ATTEMPTS: u32 = 5;
/// Bounds a turn that the provider always rate-limits while it serves others.
const MAX_LIMITED_ATTEMPTS: u32 = 100;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(15 * 60);

/// The run that failed.
pub struct FailedRun {
    pub attempt: u32,
    pub has_stepped: bool,
    /// How many calls the provider has served so far.
    pub served: u64,
}

/// Counts the failure, and returns how long to wait before the next run, if there is to be one.
pub fn plan(progress: &mut Progress, failure: &Failure, run: FailedRun, base: Duration) -> Option<Duration> {
    let is_excused = match failure.kind {
        FailureKind::Transient => false,
        // While the provider serves others, a rate limit is a queue and not a fault.
        FailureKind::RateLimited => {
            let earlier = progress.served_when_limited.replace(run.served);
            earlier.is_some_and(|earlier| earlier != run.served) && run.attempt < MAX_LIMITED_ATTEMPTS
        }
        _ => return None,
    };
    progress.failures += u32::from(!run.has_stepped && !is_excused);
    let doubled = base.saturating_mul(1 << progress.failures.saturating_sub(1));
    let delay = doubled.min(LONGEST_BACK_OFF).mul_f64(rand::random_range(1.0..1.5));
    let delay = delay.max(failure.retry_after.unwrap_or_default()).min(LONGEST_BACK_OFF);
    (progress.failures < MAX_FRUITLESS_ATTEMPTS).then_some(delay)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The waits of up to six runs, in whole seconds, while the provider serves `others` calls between two of them.
    fn waits(kind: FailureKind, others: u64) -> Vec<u64> {
        let failure = Failure { kind, message: String::new(), retry_after: None, usage: Default::default() };
        let (mut progress, base) = (Progress::default(), Duration::from_secs(2));
        let run = |attempt| FailedRun { attempt, has_stepped: false, served: others * u64::from(attempt) };
        (1..=6).map_while(|attempt| Some(plan(&mut progress, &failure, run(attempt), base)?.as_secs())).collect()
    }

    #[test]
    fn waits_double_for_five_attempts_but_a_shared_rate_limit_is_a_queue() {
        assert!(matches!(waits(FailureKind::Transient, 1)[..], [2, 4..6, 8..12, 16..24]));
        assert_eq!(waits(FailureKind::RateLimited, 0).len(), 4);
        assert_eq!(waits(FailureKind::RateLimited, 1), [2; 6]);
        assert!(waits(FailureKind::BadKey, 1).is_empty());
    }
}
