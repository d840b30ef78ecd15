//! The daily budget. A call reserves its estimated cost before it is made, so calls in flight cannot pass it together.

use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use crate::session::Timestamp;

/// How much of a past estimate's error still counts after one more call.
const ERROR_DECAY: f64 = 0.99;
/// Before any estimate has met its bill, calls in flight may take one part in this many of what is left.
const FIRST_CAUTION: u32 = 64;
/// With more than this share left, a call that does not fit is merely large, and holds up no other.
const LAST_SHARE: f64 = 0.05;

pub struct Budget {
    day: watch::Sender<Day>,
    /// Held by the call that reserves next; the others wait behind it in order.
    queue: Mutex<()>,
}

#[derive(Default)]
struct Day {
    limit: f64,
    ends: Timestamp,
    spent: f64,
    reserved: f64,
    in_flight: u32,
    /// A call did not fit, and little is left. What is left is for the turns that have begun.
    is_spent: bool,
    /// The most by which a recent call cost more than its estimate.
    error: f64,
    /// How many estimates of real work have met their bill.
    settled: u32,
}

#[derive(Debug, PartialEq)]
enum Decision {
    Reserved(f64),
    /// It may fit once a call in flight has ended.
    Wait,
    Refused,
}

/// Dropping it gives the amount back.
pub struct Reservation {
    budget: Arc<Budget>,
    estimate: f64,
    amount: f64,
    is_work: bool,
}

impl Day {
    fn roll(&mut self, now: Timestamp) {
        if now >= self.ends {
            (self.ends, self.spent, self.is_spent) = (now.next_day(), 0.0, false);
            (self.error, self.settled) = (0.0, 0);
        }
    }

    fn reserve(&mut self, estimate: f64) -> Decision {
        let (amount, left) = (estimate + self.error, self.limit - self.spent);
        let caution = FIRST_CAUTION.checked_shr(self.settled).unwrap_or(0).max(1);
        match self.in_flight {
            // A call that costs more than a whole day's budget would otherwise never be made.
            0 if estimate > left && (self.spent > 0.0 || left <= 0.0) => {
                self.is_spent = left < self.limit * LAST_SHARE;
                return Decision::Refused;
            }
            1.. if (self.reserved + amount) * f64::from(caution) > left => return Decision::Wait,
            _ => {}
        }
        (self.reserved, self.in_flight) = (self.reserved + amount, self.in_flight + 1);
        Decision::Reserved(amount)
    }
}

impl Budget {
    pub(super) fn new(limit: f64) -> Arc<Self> {
        Arc::new(Self { day: watch::Sender::new(Day { limit, ..Day::default() }), queue: Mutex::default() })
    }

    pub(super) fn open_day(&self, now: Timestamp, spent: f64) {
        self.day.send_modify(|day| (day.ends, day.spent) = (now.next_day(), spent));
    }

    /// Whether new turns must wait for the next day.
    pub(super) fn is_spent(&self, now: Timestamp) -> bool {
        let day = self.day.borrow();
        now < day.ends && (day.is_spent || day.spent >= day.limit)
    }

    /// What a turn that it holds is waiting for.
    pub fn reason(&self) -> String {
        format!("the next UTC day: ERRAND_DAILY_BUDGET_USD={} is spent", self.day.borrow().limit)
    }

    /// `None` when the call does not fit today. A probe is not work, and says nothing of how good estimates are.
    pub async fn reserve(self: &Arc<Self>, estimate: f64, is_work: bool) -> Option<Reservation> {
        let (_first, mut changes) = (self.queue.lock().await, self.day.subscribe());
        loop {
            let mut decision = Decision::Wait;
            self.day.send_if_modified(|day| {
                day.roll(Timestamp::now());
                decision = day.reserve(estimate);
                false
            });
            match decision {
                Decision::Reserved(amount) => {
                    return Some(Reservation { budget: self.clone(), estimate, amount, is_work });
                }
                Decision::Wait => changes.changed().await.ok()?,
                Decision::Refused => return None,
            }
        }
    }
}

impl Reservation {
    pub(super) fn settle(self, cost: f64) {
        self.budget.day.send_modify(|day| {
            day.roll(Timestamp::now());
            day.spent += cost;
            if self.is_work && cost > 0.0 {
                (day.error, day.settled) = (day.error * ERROR_DECAY, day.settled.saturating_add(1));
            }
            day.error = day.error.max(cost - self.estimate);
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget
            .day
            .send_modify(|day| (day.reserved, day.in_flight) = (day.reserved - self.amount, day.in_flight - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_in_flight_share_what_is_left_and_the_next_day_starts_afresh() {
        let mut day = Day { limit: 10.0, spent: 3.0, error: 1.0, settled: 100, ..Day::default() };
        let decisions = [2.0; 3].map(|estimate| day.reserve(estimate));
        assert_eq!(decisions, [Decision::Reserved(3.0), Decision::Reserved(3.0), Decision::Wait]);
        (day.spent, day.reserved, day.in_flight) = (9.0, 0.0, 0);
        assert_eq!((day.reserve(2.0), day.is_spent), (Decision::Refused, false));
        assert_eq!(day.reserve(0.5), Decision::Reserved(1.5), "a past error holds back only calls beside others");
        (day.spent, day.reserved, day.in_flight) = (9.9, 0.0, 0);
        assert_eq!((day.reserve(2.0), day.is_spent), (Decision::Refused, true));
        day.roll(Timestamp(1));
        assert_eq!((day.reserve(50.0), day.is_spent), (Decision::Reserved(50.0), false));
    }

    #[test]
    fn untried_estimates_get_little_of_the_budget() {
        let admitted = |settled| {
            let mut day = Day { limit: 128.0, settled, ..Day::default() };
            (0..).take_while(|_| day.reserve(1.0) != Decision::Wait).count()
        };
        assert_eq!([0, 1, 6, 40].map(admitted), [2, 4, 128, 128]);
    }
}
