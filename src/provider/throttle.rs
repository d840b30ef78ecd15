//! Slows every call to a provider after those of two sessions are rate-limited. One that alone is refused backs off alone.
//!
//! A 429 pauses all calls, then caps those in flight at the number that the provider was still serving. That number
//! is the limit itself if the limit is on concurrency, and rate times latency if it is on rate. The cap then rises with
//! the square of the time since: slowly at first, in case the limit is still there, and then fast.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// For pauses that double because the provider gave no hint.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// After this long one call tries again, whatever the provider asked for.
const MAX_PAUSE: Duration = Duration::from_mins(5);
/// Bounds on the time that the cap takes to rise by its first call.
const MIN_RAMP: Duration = Duration::from_millis(50);
const MAX_RAMP: Duration = Duration::from_secs(4);
/// Two refusals further apart than this say nothing of a shared limit.
const SHARED_WITHIN: Duration = Duration::from_secs(10);

pub struct Throttle {
    state: Mutex<ThrottleState>,
    /// Held by the call that goes next; the others wait behind it in order.
    queue: tokio::sync::Mutex<()>,
    changed: Notify,
}

/// Permission to make one call. Dropping it frees its slot.
pub struct Permit {
    throttle: Arc<Throttle>,
    admitted: Instant,
    /// Its turn was refused last time too, so another refusal is no news.
    pub is_repeat: bool,
    /// Tells one session, with its sub-agents, from another.
    pub sender: Option<i64>,
}

struct ThrottleState {
    first_pause: Duration,
    in_flight: u32,
    /// Rate limits since a call last succeeded. A burst of them counts once.
    refusals: u32,
    last_refusal: Option<(Instant, Option<i64>)>,
    limit: Option<RateLimit>,
}

#[derive(Clone, Copy)]
struct RateLimit {
    hit_at: Instant,
    resumes: Instant,
    cap: u32,
    ramp: Duration,
}

impl Throttle {
    pub fn new(first_pause: Duration) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(ThrottleState::new(first_pause)),
            queue: Default::default(),
            changed: Notify::new(),
        })
    }

    pub async fn admit(self: &Arc<Self>) -> Permit {
        let _turn = self.queue.lock().await;
        loop {
            let now = Instant::now();
            let entered = self.state.lock().enter(now);
            match entered {
                Ok(()) => return Permit { throttle: self.clone(), admitted: now, is_repeat: false, sender: None },
                // Try again when a call ends or the pause is over.
                Err(opens) => _ = tokio::time::timeout_at(opens.into(), self.changed.notified()).await,
            }
        }
    }
}

impl Permit {
    pub(super) fn succeeded(self) {
        self.throttle.state.lock().refusals = 0;
    }

    pub(super) fn limited(self, hint: Option<Duration>) {
        let (mut state, now) = (self.throttle.state.lock(), Instant::now());
        let is_shared = |(at, sender): (Instant, Option<i64>)| {
            now - at < SHARED_WITHIN && sender.is_none_or(|it| Some(it) != self.sender)
        };
        if !self.is_repeat && state.last_refusal.replace((now, self.sender)).is_some_and(is_shared) {
            state.limited(self.admitted, now, hint);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.throttle.state.lock().in_flight -= 1;
        self.throttle.changed.notify_one();
    }
}

impl ThrottleState {
    fn new(first_pause: Duration) -> Self {
        Self { first_pause, in_flight: 0, refusals: 0, last_refusal: None, limit: None }
    }

    /// Lets a call in, or says when it could enter if no other ends first.
    fn enter(&mut self, now: Instant) -> Result<(), Instant> {
        if let Some(limit) = self.limit {
            let over = (self.in_flight + 1).saturating_sub(limit.cap);
            let opens = limit.resumes + limit.ramp.mul_f64(f64::from(over).sqrt());
            if now < opens {
                return Err(opens);
            }
        }
        self.in_flight += 1;
        Ok(())
    }

    fn limited(&mut self, admitted: Instant, now: Instant, hint: Option<Duration>) {
        // Calls that were already on their way at the last refusal belong to the same burst.
        if self.limit.is_none_or(|limit| admitted >= limit.hit_at) {
            self.refusals += 1;
        }
        let doubled = self.first_pause.saturating_mul(1 << self.refusals.saturating_sub(1).min(16));
        let pause = hint.unwrap_or(doubled.min(MAX_BACKOFF.max(self.first_pause))).min(MAX_PAUSE);
        self.limit = Some(RateLimit {
            hit_at: now,
            resumes: self.limit.map_or(now, |limit| limit.resumes).max(now + pause),
            cap: (self.in_flight - 1).max(1),
            ramp: (pause * 3).clamp(MIN_RAMP, MAX_RAMP),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn enter_all(state: &mut ThrottleState, now: Instant) -> usize {
        (0..1000).take_while(|_| state.enter(now).is_ok()).count()
    }

    fn refuse(state: &mut ThrottleState, admitted: Instant, now: Instant, hint: Option<Duration>) {
        state.limited(admitted, now, hint);
        state.in_flight -= 1;
    }

    #[test]
    fn a_burst_finds_the_limit_and_speed_returns() {
        let (mut state, start) = (ThrottleState::new(SECOND), Instant::now());
        assert_eq!(enter_all(&mut state, start), 1000);
        let refused = start + SECOND;
        (0..992).for_each(|_| refuse(&mut state, start, refused, None));
        state.in_flight = 0;

        assert_eq!(state.enter(refused), Err(refused + SECOND), "a burst counts once");
        assert_eq!(enter_all(&mut state, refused + SECOND), 8);
        assert_eq!(enter_all(&mut state, refused + 4 * SECOND), 1);
        assert_eq!(enter_all(&mut state, refused + 31 * SECOND), 99);
        assert_eq!(enter_all(&mut state, refused + 120 * SECOND), 1000);
    }

    /// Runs 200 calls of 10 ms each on a simulated clock, and counts those that the provider refuses.
    fn refusals_in_a_batch(accepts: impl Fn(&[Instant], Instant) -> bool) -> usize {
        let (mut state, mut now) = (ThrottleState::new(SECOND / 100), Instant::now());
        let (mut accepted, mut refused) = (Vec::new(), 0);
        while accepted.len() < 200 {
            state.in_flight = accepted.iter().filter(|&&began| now - began < SECOND / 100).count() as u32;
            for _ in 0..(accepted.len()..200).take_while(|_| state.enter(now).is_ok()).count() {
                if accepts(&accepted, now) {
                    accepted.push(now);
                } else {
                    refuse(&mut state, now, now + Duration::from_micros(1), None);
                    refused += 1;
                }
            }
            now += Duration::from_millis(1);
        }
        refused
    }

    #[test]
    fn a_batch_meets_few_refusals_under_a_limit_on_rate_or_on_concurrency() {
        for (most, window) in [(20, SECOND / 20), (5, SECOND / 100)] {
            let refused =
                refusals_in_a_batch(|began, now| began.iter().filter(|&&at| now - at < window).count() < most);
            assert!((200 - most..400).contains(&refused), "{refused}");
        }
    }

    #[tokio::test]
    async fn only_the_refusals_of_two_sessions_slow_the_others() {
        let throttle = Throttle::new(SECOND);
        for (sender, is_slowed) in [(1, false), (1, false), (2, true)] {
            let mut permit = throttle.admit().await;
            permit.sender = Some(sender);
            permit.limited(None);
            assert_eq!(throttle.state.lock().limit.is_some(), is_slowed);
        }
    }

    #[test]
    fn pauses_double_up_to_a_minute_and_a_hint_overrides_them() {
        let (mut state, mut now) = (ThrottleState::new(SECOND), Instant::now());
        let mut pause = |hint| {
            state.enter(now).unwrap();
            refuse(&mut state, now, now, hint);
            let opens = state.enter(now).unwrap_err();
            (opens - std::mem::replace(&mut now, opens)).as_secs()
        };
        assert_eq!([None; 8].map(&mut pause), [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!([Some(7 * SECOND), Some(Duration::MAX)].map(pause), [7, 300]);
    }
}
