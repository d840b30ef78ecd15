//! Notices that a model serves nobody. Its turns then wait as rows, and one call at a time sees whether it is back.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::retry::back_off;
use crate::store::{self, SessionKey};
use crate::turn::Turns;

/// This many failures in a row, of more than one session, are an outage.
const FAILURES_IN_A_ROW: u32 = 5;

pub struct Outages {
    turns: Arc<Turns>,
    retry_base: Duration,
    /// By the model's name, since a provider can be overloaded for one model alone.
    models: Mutex<HashMap<String, Health>>,
}

#[derive(Default)]
struct Health {
    served: u64,
    /// The failures since a call was last served, and the session of the first.
    streak: Option<(u32, SessionKey)>,
    outage: Option<Outage>,
}

struct Outage {
    error: String,
    trials: u32,
    next_trial: Instant,
    trial: Weak<()>,
}

impl Outage {
    fn is_trial_due(&self) -> bool {
        self.next_trial <= Instant::now() && self.trial.strong_count() == 0
    }
}

/// Held while a call is in flight.
pub struct Admission(#[expect(dead_code, reason = "only its lifetime counts")] Option<Arc<()>>);

impl Outages {
    pub fn new(turns: Arc<Turns>, retry_base: Duration) -> Arc<Self> {
        Arc::new(Self { turns, retry_base, models: Mutex::default() })
    }

    fn with<T>(&self, model: &str, access: impl FnOnce(&mut Health) -> T) -> T {
        access(self.models.lock().entry(model.into()).or_default())
    }

    /// Lets a call through, or gives the model's last error.
    pub(super) fn admit(&self, model: &str) -> Result<Admission, String> {
        self.with(model, |health| match &mut health.outage {
            None => Ok(Admission(None)),
            Some(outage) if !outage.is_trial_due() => Err(outage.error.clone()),
            Some(outage) => {
                let trial = Arc::new(());
                (outage.trial, outage.trials) = (Arc::downgrade(&trial), outage.trials + 1);
                outage.next_trial = Instant::now() + back_off(self.retry_base, outage.trials + 1);
                Ok(Admission(Some(trial)))
            }
        })
    }

    /// Whether [`Self::admit`] would let a call through now.
    pub(super) fn admits(&self, model: &str) -> bool {
        self.with(model, |health| health.outage.as_ref().is_none_or(Outage::is_trial_due))
    }

    pub(super) fn is_down(&self, model: &str) -> bool {
        self.with(model, |health| health.outage.is_some())
    }

    pub(super) fn served(&self, model: &str) -> u64 {
        self.with(model, |health| health.served)
    }

    /// A provider that never has is a wrong setting, and not worth waiting for.
    pub(super) async fn has_ever_answered(&self, model: &str) -> store::Result<bool> {
        let provider = model.split('/').next().unwrap_or_default().to_owned();
        Ok(self.served(model) > 0 || self.turns.store.read(move |db| db.has_output_from(&provider)).await?)
    }

    pub(super) fn note_success(&self, model: &str) {
        let was_down = self.with(model, |health| {
            (health.served, health.streak) = (health.served + 1, None);
            health.outage.take().is_some()
        });
        if was_down {
            tracing::info!(model, "the model answers again");
            drop(self.turns.release_held(model, u32::MAX));
        }
    }

    pub(super) fn note_failure(self: &Arc<Self>, model: &str, session: SessionKey, error: &str) {
        let has_begun = self.with(model, |health| {
            let (count, first) = health.streak.get_or_insert((0, session));
            *count += 1;
            if let Some(outage) = &mut health.outage {
                outage.error = error.into();
                return false;
            }
            let (next_trial, trial) = (Instant::now() + self.retry_base, Weak::new());
            let is_down = *count >= FAILURES_IN_A_ROW && *first != session;
            health.outage = is_down.then(|| Outage { error: error.into(), trials: 0, next_trial, trial });
            is_down
        });
        if has_begun {
            tracing::warn!(model, ?error, "the model serves nobody; its turns wait");
            tokio::spawn(self.clone().send_trials(model.into()));
        }
    }

    /// Wakes one waiting turn for each trial, until the outage is over.
    async fn send_trials(self: Arc<Self>, model: String) {
        let look =
            |health: &mut Health| health.outage.as_ref().map(|it| (it.next_trial, it.trial.strong_count(), it.trials));
        while let Some((next_trial, in_flight, trials)) = self.with(&model, look) {
            if next_trial > Instant::now() {
                tokio::time::sleep_until(next_trial).await;
                continue;
            }
            if in_flight == 0 {
                let _ = self.turns.release_held(&model, 1).await;
            }
            tokio::time::sleep(back_off(self.retry_base, trials)).await;
        }
    }
}
