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
use crate::session::{
    AgentStatus, Approval, Deliverable, Event, EventKind, Outcome, Question, RequestId, RequestStatus, SessionId,
    Verdict,
};

const MAX_WAIT_SECONDS: u32 = 3600;
/// A wait that joins a turn late is told only of its last few tools.
const MAX_REPORTS_AT_ONCE: usize = 3;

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
    ApprovalRequired,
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
    /// Calls that wait for a person's decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    approvals: Option<Vec<Approval>>,
    warnings: Vec<String>,
    session_id: SessionId,
    request_id: RequestId,
    /// The session's page.
    url: String,
}

impl TurnReport {
    /// `session` says what an open turn waits for, which may be asked by a turn ahead of it.
    fn of(turn: RequestStatus, session: Option<AgentStatus>, url: String) -> Result<Self> {
        let (question, approvals) = session.map(|it| (it.pending_input, it.pending_approvals)).unwrap_or_default();
        let approvals = Some(approvals).filter(|approvals| !approvals.is_empty());
        let deliverable = turn.deliverable.map(|json| serde_json::from_str::<Deliverable>(json.get()));
        let (value, sources, error) = match deliverable.transpose().map_err(Error::internal)?.map(|it| it.verdict) {
            Some(Verdict::Ready { value, sources }) => (Some(value), sources, None),
            Some(Verdict::Failed { error, .. }) => (None, None, Some(error)),
            _ => (None, None, turn.error),
        };
        let (status, next) = match turn.outcome {
            None if question.is_some() => (ReportStatus::InputRequired, Some("Answer the question with send_message.")),
            // There is no tool to decide with, since the caller is a model too.
            None if approvals.is_some() => (
                ReportStatus::ApprovalRequired,
                Some("A person must approve or refuse at the url. Tell your user, and call get_result once they have."),
            ),
            None => (ReportStatus::Running, Some("The work goes on. Call get_result with this sessionId.")),
            Some(Outcome::Cancelled) => (ReportStatus::Cancelled, None),
            Some(_) if error.is_some() => (ReportStatus::Failed, None),
            Some(_) => (ReportStatus::Succeeded, None),
        };
        let warnings = turn.warnings.into_iter().map(|warning| warning.message).chain(turn.waiting_for).collect();
        let unseen = sources.map(|sources| sources.unseen).filter(|unseen| !unseen.is_empty());
        let (reply, session_id, request_id) =
            (turn.reply.filter(|_| value.is_none()), turn.session_id, turn.request_id);
        Ok(Self {
            status,
            next,
            value,
            unseen,
            reply,
            error,
            question,
            approvals,
            warnings,
            session_id,
            request_id,
            url,
        })
    }

    pub async fn into_result(self) -> Result<CallToolResult> {
        let has_failed = matches!(self.status, ReportStatus::Failed | ReportStatus::Cancelled);
        let wrap = if has_failed { CallToolResult::structured_error } else { CallToolResult::structured };
        blocking(move || Ok(wrap(json!(self)))).await
    }
}

impl Invocation<'_> {
    /// Returns when the turn ends or needs someone, the wait is over, or the client leaves. None of those stops the turn.
    pub async fn wait(&self, session: SessionId, request: RequestId, wait: WaitSeconds) -> Result<TurnReport> {
        // A turn that needs someone already is not waited for, but what it has done is still reported.
        let seconds = if self.needs_someone(&session).await? { 0 } else { wait.0.min(MAX_WAIT_SECONDS) };
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        let url = format!("{}/edit/{session}", self.service.settings.origin);
        let mut feed = self.service.follow_request(session.clone(), request.clone(), 0).await?;
        let (mut steps, mut doing) = (0, format!("Working in {session}: {url}"));
        self.report_progress(steps, &doing).await;
        let mut is_held = false;
        while let Some(feed) = feed.as_mut().filter(|_| !is_held) {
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
            let tools: Vec<_> = frames.iter().filter(|frame| frame.kind == EventKind::ToolStarted).collect();
            for frame in &tools[tools.len().saturating_sub(MAX_REPORTS_AT_ONCE)..] {
                if let Event::ToolStarted { name, summary, .. } =
                    serde_json::from_str(&frame.data).map_err(Error::internal)?
                {
                    (steps, doing) = (steps + 1, format!("{name} {summary}"));
                    self.report_progress(steps, &doing).await;
                }
            }
            // A heartbeat keeps alive a client whose timeout starts again with each report.
            if frames.is_empty() {
                steps += 1;
                self.report_progress(steps, &doing).await;
            }
            // The feed also replays what has been settled, and has nothing of the turns ahead.
            let asks = [EventKind::InputRequested, EventKind::ApprovalRequested];
            is_held = (frames.is_empty() || frames.iter().any(|frame| asks.contains(&frame.kind)))
                && self.needs_someone(&session).await?;
        }
        let turn = self.service.request_status(session.clone(), request).await?;
        let status = if turn.outcome.is_none() { Some(self.service.status(session).await?) } else { None };
        blocking(move || TurnReport::of(turn, status, url)).await
    }

    async fn needs_someone(&self, session: &SessionId) -> Result<bool> {
        let status = self.service.status(session.clone()).await?;
        Ok(status.pending_input.is_some() || !status.pending_approvals.is_empty())
    }

    async fn report_progress(&self, steps: u32, message: &str) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, steps.into()).with_message(message);
            let _ = self.context.peer.notify_progress(progress).await;
        }
    }
}
