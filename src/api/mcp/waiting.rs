//! Following a turn for as long as a client can wait, and saying where it stands.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolResult, ProgressNotificationParam};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::Invocation;
use crate::service::{Error, Result, Tick, blocking};
use crate::session::{Deliverable, Event, EventKind, Outcome, Question, RequestId, RequestStatus, SessionId, Verdict};

const MAX_WAIT_SECONDS: u32 = 3600;

/// How long to wait before answering `running`. Keep it under your own timeout.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct WaitSeconds(#[schemars(range(max = MAX_WAIT_SECONDS))] u32);

impl Default for WaitSeconds {
    /// The official TypeScript client gives up after 60 seconds.
    fn default() -> Self {
        Self(45)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReportStatus {
    Running,
    InputRequired,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnReport {
    pub status: ReportStatus,
    /// What to do now.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
    /// Matches the session's `outputSchema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    pub value: Option<Arc<Value>>,
    /// JSON Pointers of the value's fields that no page, file or message showed. They may be made up.
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<Vec<String>>,
    /// The agent's last words, where there is no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    question: Option<Question>,
    warnings: Vec<String>,
    session_id: SessionId,
    request_id: RequestId,
    /// The session's page.
    url: String,
}

impl TurnReport {
    fn of(turn: RequestStatus, question: Option<Question>, url: String) -> Result<Self> {
        let deliverable = turn.deliverable.map(|json| serde_json::from_str::<Deliverable>(json.get()));
        let (value, sources, error) = match deliverable.transpose().map_err(Error::internal)?.map(|it| it.verdict) {
            Some(Verdict::Ready { value, sources }) => (Some(value), sources, None),
            Some(Verdict::Failed { error, .. }) => (None, None, Some(error)),
            _ => (None, None, turn.error),
        };
        let (status, next) = match turn.outcome {
            None if question.is_some() => (ReportStatus::InputRequired, Some("Answer the question with send_message.")),
            None => (ReportStatus::Running, Some("The work goes on. Call get_result with this sessionId.")),
            Some(Outcome::Cancelled) => (ReportStatus::Cancelled, None),
            Some(_) if error.is_some() => (ReportStatus::Failed, None),
            Some(_) => (ReportStatus::Succeeded, None),
        };
        let warnings = turn.warnings.into_iter().map(|warning| warning.message).chain(turn.waiting_for).collect();
        let unseen = sources.map(|sources| sources.unseen).filter(|unseen| !unseen.is_empty());
        let (reply, session_id, request_id) =
            (turn.reply.filter(|_| value.is_none()), turn.session_id, turn.request_id);
        Ok(Self { status, next, value, unseen, reply, error, question, warnings, session_id, request_id, url })
    }

    pub async fn into_result(self) -> Result<CallToolResult> {
        let has_failed = matches!(self.status, ReportStatus::Failed | ReportStatus::Cancelled);
        let wrap = if has_failed { CallToolResult::structured_error } else { CallToolResult::structured };
        blocking(move || Ok(wrap(json!(self)))).await
    }
}

impl Invocation<'_> {
    /// Returns when the turn ends or asks, the wait is over, or the client leaves. None of those stops the turn.
    pub async fn wait(&self, session: SessionId, request: RequestId, wait: WaitSeconds) -> Result<TurnReport> {
        let deadline = Instant::now() + Duration::from_secs(wait.0.min(MAX_WAIT_SECONDS).into());
        let url = format!("{}/edit/{session}", self.service.settings.origin);
        let mut feed = self.service.follow_request(session.clone(), request.clone(), 0).await?;
        let (mut question, mut steps) = (None, 0);
        let mut doing = format!("Working in {session}: {url}");
        self.report_progress(steps, &doing).await;
        while let Some(feed) = feed.as_mut().filter(|_| question.is_none()) {
            let frames = tokio::select! {
                biased;
                tick = feed.next() => match tick {
                    Some(Tick::Frames(frames)) => frames,
                    Some(Tick::Heartbeat) => Vec::new(),
                    None => break,
                },
                () = sleep_until(deadline) => break,
                () = self.context.ct.cancelled() => break,
            };
            let mut has_news = frames.is_empty();
            let kinds = [EventKind::ToolStarted, EventKind::InputRequested];
            for frame in frames.iter().filter(|frame| kinds.contains(&frame.kind)) {
                match serde_json::from_str(&frame.data).map_err(Error::internal)? {
                    Event::ToolStarted { name, summary, .. } => (doing, has_news) = (format!("{name} {summary}"), true),
                    // The feed replays questions that have been answered, too.
                    Event::InputRequested { question: asked, .. } => {
                        let open = self.service.status(session.clone()).await?.pending_input;
                        question = open.filter(|open| open.input_id == asked.input_id);
                    }
                    _ => {}
                }
            }
            if has_news {
                steps += 1;
                self.report_progress(steps, &doing).await;
            }
        }
        let turn = self.service.request_status(session, request).await?;
        blocking(move || TurnReport::of(turn, question, url)).await
    }

    async fn report_progress(&self, steps: u32, message: &str) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, steps.into()).with_message(message);
            let _ = self.context.peer.notify_progress(progress).await;
        }
    }
}
