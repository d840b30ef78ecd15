//! Keeping an open page up to date: Server-Sent Events whose data are rendered elements.
//!
//! An event's id is the newest step. Whoever comes back with it is sent the present state of all from there on,
//! so nothing stored is missed, and since blocks are matched by id, nothing is shown twice.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::EditorState;
use super::form::parameter;
use super::markdown::Markup;
use super::panel::ToolsPanel;
use super::regions::Regions;
use super::reply::PageResult;
use super::transcript::TranscriptRange;
use super::visit::Visit;
use crate::service::{Error, Tick, blocking};
use crate::session::MessageId;
use crate::store::Place;
use crate::web::STREAM_HEADERS;

/// How often a working session is polled for changes that have no event, such as a grandchild's state.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The feed's heartbeat catches whatever is further off than this.
pub const POLL_HORIZON: Duration = Duration::from_secs(15);
/// The least time between two updates. Longer text waits longer, so its cost in a second stays level.
const PAUSE: Duration = Duration::from_millis(40);
const PAUSE_PER_BYTE: Duration = Duration::from_micros(4);
const RELOAD: &str = "event: reload\ndata: now\n\n";

#[derive(Template)]
#[template(ext = "html", source = r#"<div id="draft" class="reply prose">{{ text }}</div>"#)]
pub struct StreamingReply {
    text: Markup,
}

impl StreamingReply {
    /// The reply that a working run is writing after the step `cursor`.
    pub fn text(visit: &Visit, cursor: MessageId, is_working: bool) -> String {
        let reply =
            visit.service.reply_so_far(visit.session.key).filter(|(message, _)| is_working && *message > cursor);
        reply.map(|(_, text)| text).unwrap_or_default()
    }

    pub fn new(text: &str) -> Self {
        Self { text: Markup::markdown(text) }
    }
}

/// What one reader has been sent.
struct LiveView {
    visit: Visit,
    regained: Arc<[String]>,
    cursor: MessageId,
    /// By element id, the HTML that may still change.
    sent: HashMap<String, String>,
    is_working: bool,
    needs_polling: bool,
}

impl LiveView {
    /// The elements that may have changed in the database. `None` when the page should be loaded afresh.
    async fn read_changes(&mut self) -> Option<Vec<(String, String)>> {
        let (visit, regained, cursor) = (self.visit.clone(), self.regained.clone(), self.cursor);
        let workspace = visit.workspace().await;
        let read = self.visit.service.read(move |db| {
            let Some(range) = TranscriptRange::since(db, &visit, cursor)? else { return Ok(None) };
            let regions = Regions::load(db, &visit, workspace)?;
            let mut elements = range.render(db, &visit, &regained)?;
            elements.extend(regions.render(&visit));
            Ok(Some((elements, range.cursor(), regions.is_working, regions.needs_polling())))
        });
        let (elements, cursor, is_working, needs_polling) = read.await.ok()??;
        (self.cursor, self.is_working, self.needs_polling) = (cursor.max(self.cursor), is_working, needs_polling);
        self.sent.retain(|id, _| id == "draft" || elements.iter().any(|(current, _)| current == id));
        Some(elements)
    }

    /// One event with those of `elements`, and the text in flight, that the reader does not have.
    fn patch(&mut self, mut elements: Vec<(String, String)>, reply: &str) -> String {
        elements.push(("draft".into(), StreamingReply::new(reply).to_string()));
        let mut data = String::new();
        for (id, html) in elements {
            if self.sent.get(&id) != Some(&html) {
                data.push_str(&html);
                self.sent.insert(id, html);
            }
        }
        if data.is_empty() {
            return ": quiet\n\n".into();
        }
        // As JSON, so that no line break in it can end the event.
        format!("id: {}\nevent: patch\ndata: {}\n\n", self.cursor, serde_json::Value::String(data))
    }
}

pub async fn follow(State(editor): EditorState, visit: Visit, RawQuery(query): RawQuery) -> PageResult {
    let cursor = MessageId::try_from(parameter(query.as_deref(), "from").unwrap_or_default());
    let cursor = cursor.map_err(|why| Error::invalid("from", why))?;
    let (session, mut changes) = (visit.session.key, editor.changes.subscribe());
    let feed = editor.service.follow_session(session).await?;
    let mut ticks = futures_util::stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed))).boxed();
    let regained = ToolsPanel::of(&visit).await.regained.into();
    let mut view = LiveView { visit, regained, cursor, sent: HashMap::new(), is_working: false, needs_polling: false };
    let events = async_stream::stream! {
        let (mut is_stale, mut next_poll) = (true, Instant::now());
        loop {
            let mut elements = Vec::new();
            let mut reply = StreamingReply::text(&view.visit, view.cursor, view.is_working);
            // Text that has left the run is in the database by now, and must not vanish before its block comes.
            if is_stale || reply.is_empty() {
                let Some(changed) = view.read_changes().await else { break yield Ok(RELOAD.into()) };
                (elements, next_poll) = (changed, Instant::now() + POLL_INTERVAL);
                reply = StreamingReply::text(&view.visit, view.cursor, view.is_working);
            }
            let pause = PAUSE + PAUSE_PER_BYTE * reply.len() as u32;
            let Ok((patch, same)) = blocking(move || Ok((view.patch(elements, &reply), view))).await else { break };
            view = same;
            yield Ok::<_, Infallible>(patch);
            sleep(pause).await;
            let changed = async { while changes.recv().await.is_ok_and(|changed| changed != session) {} };
            let tick = tokio::select! {
                tick = ticks.next() => match tick {
                    Some(tick) => Some(tick),
                    None => break,
                },
                () = changed => Some(Tick::Heartbeat),
                () = sleep_until(next_poll), if view.needs_polling => None,
            };
            is_stale = match tick {
                Some(Tick::Frames(frames)) => frames.iter().any(|frame| matches!(frame.place, Place::Stored(_))),
                Some(Tick::Heartbeat) if !view.visit.is_still_allowed().await => break yield Ok(RELOAD.into()),
                Some(Tick::Heartbeat) | None => true,
            };
        }
    };
    Ok((STREAM_HEADERS, Body::from_stream(events)).into_response())
}
