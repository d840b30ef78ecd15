//! What a thread is told, made from a stored delivery. The text is Markdown, and is not yet safe to show.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::command::Action;
use super::markdown::{Flavor, code_block, escape, outline};
use crate::service::{self, ResultQuery, Service};
use crate::session::text::{excerpt, unhidden};
use crate::session::{
    BATCH_COMPLETED, BatchStatus, Deliverable, Envelope, Event, EventKind, Outcome, ValueChange, Verdict,
};
use crate::store::Parcel;

/// Longer arguments cannot be shown whole, and nobody should approve what they have not seen.
const MAX_APPROVAL_CHARS: usize = 2000;
const MAX_REPLY_BYTES: usize = 12_000;
const MAX_UNSEEN_FIELDS: usize = 10;
const MAX_CHANGED_KEYS: i64 = 20;
const MAX_CHANGES_PER_KEY: usize = 5;
const MAX_CELL_CHARS: usize = 120;

#[derive(Clone, Copy, PartialEq)]
pub enum NoticeKind {
    Working,
    Asking,
    Result,
    Failure,
}

pub struct Notice {
    pub kind: NoticeKind,
    /// Each is parsed alone, so that a mark which one leaves open cannot swallow the next.
    parts: Vec<String>,
    pub buttons: Vec<(String, Action)>,
    /// The page that has all of it.
    pub link: Option<String>,
    /// The turn that it tells of.
    pub turn: Option<Envelope>,
}

#[derive(Deserialize)]
struct Delivered<T> {
    data: T,
}

impl Notice {
    pub fn new(kind: NoticeKind, text: impl Into<String>) -> Self {
        Self { kind, parts: vec![text.into()], buttons: Vec::new(), link: None, turn: None }
    }

    pub fn render(&self, flavor: Flavor) -> String {
        let parts: Vec<_> = self.parts.iter().map(|part| flavor.render(part)).filter(|it| !it.is_empty()).collect();
        if parts.is_empty() { "Done.".into() } else { parts.join("\n\n") }
    }

    pub fn refusal(error: &service::Error) -> Self {
        Self::new(NoticeKind::Failure, format!("Nothing was done: {}.", escape(&error.to_string())))
    }

    /// `None` where there is nothing to say.
    pub async fn of(service: &Service, parcel: &Parcel) -> Result<Option<Self>> {
        if parcel.event == BATCH_COMPLETED {
            return Self::of_batch(service, serde_json::from_str::<Delivered<_>>(&parcel.body)?.data).await;
        }
        let turn: Envelope = serde_json::from_str(&parcel.body)?;
        let link = Some(format!("{}/edit/{}", service.settings.origin, turn.session_id));
        let notice = match serde_json::from_str::<Delivered<Event>>(&parcel.body).map(|it| it.data) {
            // A long value is cut from the delivery, so the result is read afresh.
            _ if parcel.event == EventKind::RunCompleted.as_str() => Self::of_result(service, turn.clone()).await?,
            Ok(Event::RunStarted { lifecycle }) if lifecycle.attempt == 1 => Self {
                buttons: vec![("Stop".into(), Action::Stop(Some(turn.request_id.clone())))],
                ..Self::new(NoticeKind::Working, "Working on it.")
            },
            Ok(Event::InputRequested { question, .. }) => {
                let answer = |(index, option): (usize, &String)| {
                    (option.clone(), Action::Answer(question.input_id.clone(), index))
                };
                Self {
                    buttons: question.options.iter().enumerate().map(answer).collect(),
                    ..Self::new(NoticeKind::Asking, &question.question)
                }
            }
            Ok(Event::ApprovalRequested { approval, .. }) => {
                let (name, arguments) = (escape(&approval.name), unhidden(&format!("{:#}", approval.input)));
                let button =
                    |label: &str, approves| (label.into(), Action::Decide(approval.approval_id.clone(), approves));
                let (text, buttons) = if approval.input.is_null() || arguments.len() > MAX_APPROVAL_CHARS {
                    (
                        format!(
                            "**{name}** needs approval. Its arguments are too long to show here, so approve it on the page."
                        ),
                        vec![button("Refuse", false)],
                    )
                } else {
                    (
                        format!("**{name}** needs approval, with these arguments:\n\n{}", code_block(&arguments)),
                        vec![button("Approve", true), button("Refuse", false)],
                    )
                };
                Self { buttons, ..Self::new(NoticeKind::Asking, text) }
            }
            other => return Ok(other.map(|_| None)?),
        };
        Ok(Some(Self { link, turn: Some(turn), ..notice }))
    }

    async fn of_result(service: &Service, Envelope { session_id, request_id, .. }: Envelope) -> Result<Self> {
        let turn = service.request_status(session_id, request_id).await?;
        if turn.outcome == Some(Outcome::Cancelled) {
            return Ok(Self::new(NoticeKind::Result, "Stopped."));
        }
        let lay_out = move || {
            let deliverable =
                turn.deliverable.map(|json| serde_json::from_str::<Deliverable>(json.get())).transpose()?;
            let (value, sources, error) = match deliverable.map(|deliverable| deliverable.verdict) {
                Some(Verdict::Ready { value, sources }) => (Some(outline(&value)), sources, None),
                Some(Verdict::Failed { error, .. }) => (None, None, Some(error)),
                _ => (None, None, turn.error),
            };
            let kind = if error.is_some() { NoticeKind::Failure } else { NoticeKind::Result };
            // These come first, so that no cut for length can hide them.
            let failure = error.map(|error| format!("**It failed:** {}", escape(&error)));
            let warnings = turn.warnings.iter().map(|warning| format!("**Warning:** {}", escape(&warning.message)));
            let mut reply = turn.reply.unwrap_or_default();
            let cut = (reply.len() > MAX_REPLY_BYTES).then(|| "_The reply goes on in Errand._".to_owned());
            reply.truncate(reply.floor_char_boundary(MAX_REPLY_BYTES));
            let unseen = sources.and_then(|sources| unseen_fields(&sources.unseen));
            let parts = failure.into_iter().chain(warnings).chain([reply]).chain(cut).chain(value).chain(unseen);
            Ok(Self { parts: parts.collect(), ..Self::new(kind, "") })
        };
        tokio::task::spawn_blocking(lay_out).await?
    }

    /// A firing in which nothing changed and nothing failed is not announced.
    async fn of_batch(service: &Service, batch: BatchStatus) -> Result<Option<Self>> {
        let (counts, name) = (batch.counts, escape(batch.task.as_deref().unwrap_or("A batch")));
        if batch.scheduled && counts.changed + counts.failed == 0 {
            return Ok(None);
        }
        let mut text =
            format!("**{name}**: {} of {} changed, {} failed.\n\n", counts.changed, counts.total, counts.failed);
        let query = ResultQuery { changed: Some(true), limit: Some(MAX_CHANGED_KEYS), ..ResultQuery::default() };
        let cell = |value: &Value| escape(&excerpt(&value.to_string(), MAX_CELL_CHARS));
        for result in service.results(batch.batch_id.clone(), query).await?.items {
            let changes: Vec<ValueChange> = serde_json::from_str(result.changes.get())?;
            text += &format!("- **{}**\n", escape(&result.key));
            for ValueChange { pointer, before, after } in changes.iter().take(MAX_CHANGES_PER_KEY) {
                text +=
                    &format!("    - {}: {} → {}\n", escape(pointer.trim_start_matches('/')), cell(before), cell(after));
            }
            if changes.len() > MAX_CHANGES_PER_KEY {
                text += &format!("    - and {} more\n", changes.len() - MAX_CHANGES_PER_KEY);
            }
        }
        let link = Some(format!("{}/batches/{}", service.settings.origin, batch.batch_id));
        Ok(Some(Self { link, ..Self::new(NoticeKind::Result, text) }))
    }
}

fn unseen_fields(pointers: &[String]) -> Option<String> {
    let name = |pointer: &String| escape(&excerpt(pointer.trim_start_matches('/'), MAX_CELL_CHARS));
    let names: Vec<_> = pointers.iter().take(MAX_UNSEEN_FIELDS).map(name).collect();
    let more = if pointers.len() > names.len() { " and more" } else { "" };
    (!names.is_empty()).then(|| format!("**Not seen in any source:** {}{more}", names.join(", ")))
}
