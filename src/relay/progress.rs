//! Showing a thread which tool is in use. It is not stored: after a restart the thread shows none until the result.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout};
use url::Url;

use super::notice::Notice;
use super::{COURTESY_TIME, Relay};
use crate::service::Tick;
use crate::session::text::excerpt;
use crate::session::{Envelope, Event, EventKind};

/// Slack allows about fifty updates a minute for a whole workspace.
const INTERVAL: Duration = Duration::from_secs(10);
const MAX_SUMMARY_CHARS: usize = 150;

impl Relay {
    /// `working` is the notice that announced `turn`.
    pub(super) async fn follow(self: Arc<Self>, thread: Url, turn: Envelope, working: Notice) -> Result<()> {
        let (platform, session) = (self.platform(&thread)?, turn.session_id);
        let Some(mut feed) = self.service.follow_request(session.clone(), turn.request_id.clone(), 0).await? else {
            return Ok(());
        };
        let (mut newest, mut next) = (None, Instant::now());
        // The heartbeat brings up a tool that started too soon after the last one to be shown.
        while let Some(tick) = feed.next().await {
            if let Tick::Frames(frames) = tick {
                newest = frames.into_iter().rfind(|frame| frame.kind == EventKind::ToolStarted).or(newest);
            }
            let Some(frame) = newest.take_if(|_| Instant::now() >= next) else { continue };
            let Event::ToolStarted { name, summary, .. } = serde_json::from_str(&frame.data)? else { continue };
            // Checked under the lock, since progress that followed a question or the result would bury it.
            let _in_order = self.outgoing.lock(&thread).await;
            let status = self.service.status(session.clone()).await?;
            if status.active_run_id.is_some() && status.pending_input.is_none() && status.pending_approvals.is_empty() {
                let summary = excerpt(&summary, MAX_SUMMARY_CHARS);
                let _ = timeout(COURTESY_TIME, platform.show_progress(&thread, &working, &name, &summary)).await;
                next = Instant::now() + INTERVAL;
            }
        }
        Ok(())
    }
}
