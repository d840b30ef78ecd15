//! The outbox worker. Each receiver has a lane of its own, so a slow one delays no other.

mod attempt;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::metrics::METRICS;
use crate::net::{Client, Guard, Purpose};
use crate::session::Timestamp;
use crate::store::{self, DueDelivery, Parcel, Store};

const MAX_ATTEMPTS: u32 = 5;
const BACK_OFF_FACTOR: u32 = 4;
const MAX_IN_FLIGHT_PER_RECEIVER: usize = 64;
const STORE_PAUSE: Duration = Duration::from_secs(1);

/// Takes the deliveries whose callback is a thread in Slack or Linear, and not an HTTP receiver.
#[async_trait::async_trait]
pub trait Courier: Send + Sync {
    async fn deliver(self: Arc<Self>, parcel: Parcel) -> anyhow::Result<()>;
}

pub struct Outbox {
    store: Store,
    client: Client,
    relay: Arc<dyn Courier>,
    retry_base: Duration,
    /// By receiver, while it has anything pending.
    lanes: Mutex<HashMap<String, Arc<Notify>>>,
}

impl Outbox {
    pub fn new(store: Store, guard: Arc<Guard>, relay: Arc<dyn Courier>, retry_base: Duration) -> Arc<Self> {
        Arc::new(Self {
            store,
            client: Client::guarded(guard, Purpose::Callback),
            relay,
            retry_base,
            lanes: Mutex::default(),
        })
    }

    /// Sends what is pending, and then whatever is committed, for as long as the process lives.
    pub async fn run(self: Arc<Self>) {
        let pending = persist(|| self.store.read(|db| db.pending_receivers())).await;
        pending.into_iter().for_each(|receiver| self.wake(receiver));
        loop {
            self.store.hub().new_deliveries().await.into_iter().for_each(|receiver| self.wake(receiver));
        }
    }

    fn wake(self: &Arc<Self>, receiver: String) {
        let open = |receiver: &String| {
            let news = Arc::new(Notify::new());
            tokio::spawn(self.clone().serve(receiver.clone(), news.clone()));
            news
        };
        self.lanes.lock().entry(receiver).or_insert_with_key(open).notify_one();
    }

    async fn serve(self: Arc<Self>, receiver: String, news: Arc<Notify>) {
        let mut attempts = JoinSet::new();
        // One at a time for a session, so that a healthy receiver gets its events in order.
        let mut busy = HashSet::new();
        loop {
            let pending = persist(|| {
                let receiver = receiver.clone();
                self.store.read(move |db| db.pending_deliveries(&receiver, 4 * MAX_IN_FLIGHT_PER_RECEIVER as u32))
            });
            let (pending, now) = (pending.await, Timestamp::now());
            for &due in pending.iter().take_while(|due| due.due_at <= now) {
                if busy.len() < MAX_IN_FLIGHT_PER_RECEIVER && busy.insert(due.session) {
                    let outbox = self.clone();
                    attempts.spawn(async move {
                        outbox.deliver(due).await;
                        due.session
                    });
                }
            }
            if pending.is_empty() && attempts.is_empty() && self.close(&receiver, &news) {
                return;
            }
            let next = pending.iter().map(|due| due.due_at).find(|due_at| *due_at > now);
            tokio::select! {
                () = news.notified(), if !pending.is_empty() || !attempts.is_empty() => {}
                Some(ended) = attempts.join_next() => {
                    for session in std::iter::once(ended).chain(std::iter::from_fn(|| attempts.try_join_next())).flatten() {
                        busy.remove(&session);
                    }
                }
                () = tokio::time::sleep(next.unwrap_or_default().from_now()), if next.is_some() => {}
                else => {}
            }
        }
    }

    /// Closes an empty lane, unless news came in since it last looked.
    fn close(&self, receiver: &str, news: &Notify) -> bool {
        let mut lanes = self.lanes.lock();
        futures_util::FutureExt::now_or_never(news.notified()).is_none() && lanes.remove(receiver).is_some()
    }

    async fn deliver(&self, due: DueDelivery) {
        let Some(parcel) = persist(|| self.store.read(move |db| db.parcel(due))).await else { return };
        let (id, failures) = (parcel.id.clone(), parcel.failures);
        let attempt = attempt::send(&self.client, &self.relay, parcel).await;
        let delay = self.retry_base.saturating_mul(BACK_OFF_FACTOR.pow(failures));
        let retry_at = (failures + 1 < MAX_ATTEMPTS).then(|| Timestamp::now() + delay);
        METRICS.webhook_attempted(attempt.error.is_some(), retry_at.is_some());
        if let Some(error) = &attempt.error {
            tracing::warn!(delivery = %id, ?error, dropped = retry_at.is_none(), "a webhook attempt failed");
        }
        persist(|| {
            let attempt = attempt.clone();
            self.store.write(move |tx| tx.record_attempt(due.row, &attempt, retry_at))
        })
        .await;
    }
}

/// The outbox has nobody to report to, so it waits out a database that fails.
async fn persist<T, F: Future<Output = store::Result<T>>>(mut operation: impl FnMut() -> F) -> T {
    loop {
        match operation().await {
            Ok(value) => return value,
            Err(error) => tracing::error!(%error, "the outbox could not use the database"),
        }
        tokio::time::sleep(STORE_PAUSE).await;
    }
}
