//! Slack and Linear. A thread there is a session here, and its address (`slack://CHANNEL/THREAD`, `linear://ID`) is the
//! session's callback. So what is said back goes through the outbox, as any webhook does.

mod http;
mod inbound;
mod linear;
mod markdown;
mod notice;
mod slack;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::Router;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use url::Url;

pub use self::inbound::RelayPolicy;
pub use self::linear::Linear;
pub use self::slack::Slack;

use self::inbound::TurnCounts;
use self::notice::Notice;
use crate::service::{Service, Tick};
use crate::session::text::excerpt;
use crate::session::{DeliveryId, Envelope, Event, EventKind};
use crate::store::Parcel;
use crate::webhook::Courier;

/// Slack allows about fifty updates a minute for a whole workspace.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const MAX_PROGRESS_CHARS: usize = 150;

/// What differs between the two services on the way out.
#[async_trait]
trait Platform: Send + Sync {
    /// `id` is the same for every attempt. Returns the new message's id, if it can be edited.
    async fn post(&self, thread: &Url, id: &DeliveryId, notice: &Notice) -> Result<Option<String>>;
    /// Shows what a turn is doing, under the notice that it `started`. `None` means that it has ended.
    async fn show_progress(&self, thread: &Url, started: (&str, &Notice), doing: Option<(&str, &str)>) -> Result<()>;
}

pub struct Relay {
    service: Arc<Service>,
    policy: RelayPolicy,
    slack: Option<Arc<Slack>>,
    linear: Option<Arc<Linear>>,
    turn_counts: TurnCounts,
    incoming: ThreadLocks,
    outgoing: ThreadLocks,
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
        let relay = Arc::new(Self { service, policy, slack, linear, turn_counts, incoming, outgoing });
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

    /// Progress is not stored: after a restart the thread shows none until the result.
    async fn follow(self: Arc<Self>, thread: Url, turn: Envelope, message: String, notice: Notice) -> Result<()> {
        let (platform, mut next) = (self.platform(&thread)?, Instant::now());
        let mut feed = self.service.follow_request(turn.session_id.clone(), turn.request_id.clone(), 0).await?;
        while let Some(tick) = async { feed.as_mut()?.next().await }.await {
            let Tick::Frames(frames) = tick else { continue };
            let newest = frames.iter().rfind(|frame| frame.kind == EventKind::ToolStarted && Instant::now() >= next);
            let Some(Ok(Event::ToolStarted { name, summary, .. })) = newest.map(|it| serde_json::from_str(&it.data))
            else {
                continue;
            };
            // Checked under the lock, since progress that followed a question or the result would bury it.
            let _in_order = self.outgoing.lock(&thread).await;
            let status = self.service.status(turn.session_id.clone()).await?;
            if status.active_run_id.is_some() && status.pending_input.is_none() && status.pending_approvals.is_empty() {
                let doing = (name.as_str(), &*excerpt(&summary, MAX_PROGRESS_CHARS));
                let _ = platform.show_progress(&thread, (&message, &notice), Some(doing)).await;
                next = Instant::now() + PROGRESS_INTERVAL;
            }
        }
        // The feed also ends when the server stops, and the turn then goes on after the restart.
        if self.service.request_status(turn.session_id, turn.request_id).await?.outcome.is_some() {
            platform.show_progress(&thread, (&message, &notice), None).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Courier for Relay {
    async fn deliver(self: Arc<Self>, parcel: Parcel) -> Result<()> {
        let (thread, platform) = (parcel.callback.url.clone(), self.platform(&parcel.callback.url)?);
        let Some(notice) = Notice::of(&self.service, &parcel).await? else { return Ok(()) };
        let _in_order = self.outgoing.lock(&thread).await;
        let message = platform.post(&thread, &parcel.id, &notice).await?;
        if let Some(turn) = notice.started.clone() {
            tokio::spawn(self.clone().follow(thread, turn, message.unwrap_or_default(), notice));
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
