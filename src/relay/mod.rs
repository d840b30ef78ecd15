//! Slack and Linear. A thread there is a session here, and its address (`slack://CHANNEL/THREAD`, `linear://ID`) is the
//! session's callback. So what is said back goes through the outbox, as any webhook does.

mod command;
mod files;
mod http;
mod inbound;
mod linear;
mod markdown;
mod notice;
mod progress;
mod slack;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::Router;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::Deserialize;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;
use url::Url;

pub use self::inbound::RelayPolicy;
pub use self::linear::Linear;
pub use self::slack::Slack;

use self::inbound::TurnCounts;
use self::notice::{Notice, NoticeKind};
use crate::service::Service;
use crate::session::{DeliveryId, Hook, RequestId, Timestamp};
use crate::store::Parcel;
use crate::webhook::Courier;

/// How long what is only a courtesy, such as progress, may hold up a thread while a rate limit lasts.
const COURTESY_TIME: Duration = Duration::from_secs(3);
const REMEMBERED_EVENTS: usize = 4096;

/// What differs between the two services on the way out.
#[async_trait]
trait Platform: Send + Sync {
    /// `id` is the same for every attempt. If this one `is_repeat`, an earlier one may have arrived.
    async fn post(&self, thread: &Url, id: &DeliveryId, is_repeat: bool, notice: &Notice) -> Result<()>;
    /// Shows the tool in use, under the notice that said that a turn is `working`.
    async fn show_progress(&self, thread: &Url, working: &Notice, tool: &str, summary: &str) -> Result<()>;
    /// Takes that notice away, where the result does not do so by itself.
    async fn clear_progress(&self, _thread: &Url, _request: &RequestId) -> Result<()> {
        Ok(())
    }
}

pub struct Relay {
    service: Arc<Service>,
    policy: RelayPolicy,
    slack: Option<Arc<Slack>>,
    linear: Option<Arc<Linear>>,
    turn_counts: TurnCounts,
    incoming: ThreadLocks,
    outgoing: ThreadLocks,
    /// Turns are told apart on disk. This keeps an event that comes twice from being refused or obeyed twice.
    handled: Cache<String, ()>,
    started_at: Timestamp,
}

impl Relay {
    pub fn start(
        service: Arc<Service>,
        policy: RelayPolicy,
        slack: Option<Slack>,
        linear: Option<Linear>,
    ) -> Arc<Self> {
        let (slack, linear) = (slack.map(Arc::new), linear.map(Arc::new));
        let (turn_counts, incoming, outgoing) = Default::default();
        let (handled, started_at) = (Cache::new(REMEMBERED_EVENTS), Timestamp::now());
        let relay =
            Arc::new(Self { service, policy, slack, linear, turn_counts, incoming, outgoing, handled, started_at });
        if let Some(slack) = relay.slack.clone().filter(|slack| slack.uses_socket()) {
            tokio::spawn(slack.keep_socket_open(relay.clone()));
        }
        relay
    }

    /// Only the routes of what is configured.
    pub fn router(self: &Arc<Self>) -> Router {
        let slack = self.slack.iter().map(|slack| slack.routes(self));
        slack.chain(self.linear.iter().map(|linear| linear.routes(self))).fold(Router::new(), Router::merge)
    }

    fn platform(&self, thread: &Url) -> Result<Arc<dyn Platform>> {
        let platform: Option<Arc<dyn Platform>> = match thread.scheme() {
            "slack" => self.slack.clone().map(|slack| slack as _),
            _ => self.linear.clone().map(|linear| linear as _),
        };
        platform.with_context(|| format!("the {} relay is not configured", thread.scheme()))
    }

    /// Handles a thread's events one at a time, and each only until that has succeeded.
    async fn once(&self, thread: &Url, event: &str, handle: impl Future<Output = Result<()>>) -> Result<()> {
        let (_in_order, key) = (self.incoming.lock(thread).await, format!("{thread} {event}"));
        if !self.handled.contains_key(&key) {
            handle.await?;
            self.handled.insert(key, ());
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Stamped {
    timestamp: Timestamp,
}

#[async_trait]
impl Courier for Relay {
    async fn deliver(self: Arc<Self>, parcel: Parcel) -> Result<()> {
        let (thread, platform) = (parcel.callback.url.clone(), self.platform(&parcel.callback.url)?);
        let Some(notice) = Notice::of(&self.service, &parcel).await? else { return Ok(()) };
        // An attempt that a kill cut short left no record.
        let is_repeat =
            parcel.failures > 0 || serde_json::from_str::<Stamped>(&parcel.body)?.timestamp <= self.started_at;
        let is_end = matches!(notice.kind, NoticeKind::Result | NoticeKind::Failure);
        let in_order = self.outgoing.lock(&thread).await;
        // A repeat can come after the result, and would then say that the work goes on.
        if let Some(turn) = notice.turn.clone().filter(|_| is_repeat && !is_end)
            && self.service.request_status(turn.session_id, turn.request_id).await?.outcome.is_some()
        {
            return Ok(());
        }
        platform.post(&thread, &parcel.id, is_repeat, &notice).await?;
        drop(in_order);
        match notice.turn.clone() {
            Some(turn) if notice.kind == NoticeKind::Working => drop(tokio::spawn(self.follow(thread, turn, notice))),
            Some(turn) if is_end && parcel.callback.events.contains(&Hook::RunStarted) => {
                let clearing = tokio::spawn(async move { platform.clear_progress(&thread, &turn.request_id).await });
                let _ = timeout(COURTESY_TIME, clearing).await;
            }
            _ => {}
        }
        Ok(())
    }
}

/// A fair lock for each thread that is in use.
#[derive(Default)]
struct ThreadLocks(Mutex<HashMap<Url, Weak<tokio::sync::Mutex<()>>>>);

impl ThreadLocks {
    fn lock(&self, thread: &Url) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(thread).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(thread.clone(), Arc::downgrade(&lock));
        lock.lock_owned()
    }
}
