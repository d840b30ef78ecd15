//! Times one piece of work against what is left of `maxSeconds`.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::limits::reached;
use super::run::Stop;

pub struct Clock {
    pub worked: Duration,
    left: Duration,
    max_seconds: f64,
}

impl Clock {
    pub fn new(max_seconds: f64, worked: Duration) -> Self {
        let left = Duration::try_from_secs_f64(max_seconds).unwrap_or(Duration::MAX).saturating_sub(worked);
        Self { worked: Duration::ZERO, left, max_seconds }
    }

    /// The clock stands still while `waiting` is above zero.
    pub async fn limit<T>(
        &mut self,
        waiting: &watch::Sender<u32>,
        mut work: impl Future<Output = T> + Unpin,
    ) -> Result<T, Stop> {
        let mut waiting = waiting.subscribe();
        loop {
            let (is_working, began) = (*waiting.borrow_and_update() == 0, Instant::now());
            let ended = tokio::select! {
                biased;
                value = &mut work => Some(Ok(value)),
                _ = waiting.changed() => None,
                () = tokio::time::sleep(self.left.saturating_sub(self.worked)), if is_working => {
                    Some(Err(reached("maxSeconds", self.max_seconds)))
                }
            };
            self.worked += if is_working { began.elapsed() } else { Duration::ZERO };
            if let Some(ended) = ended {
                return ended;
            }
        }
    }
}
