//! The kinds of block in a transcript.

use askama::Template;

use crate::editor::author::Author;
use crate::editor::card::Card;
use crate::editor::format;
use crate::editor::markdown::Markup;
use crate::session::{Decision, Event, MessageId, Outcome, Part, Question, Timestamp, ToolCall, ToolResult};
use crate::store::Turn;
use crate::turn::{ATTACHED, INTERRUPTED};

/// Past these sizes the page shows the start, and links to the whole.
pub const MAX_TEXT_BYTES: usize = 64 * 1024;
const MAX_OUTPUT_BYTES: usize = 4 * 1024;
const SUMMARY_CHARS: usize = 140;

#[derive(Template)]
#[template(path = "session/block.html")]
pub struct TranscriptBlock<'a> {
    pub id: String,
    /// The session's page.
    pub base: &'a str,
    pub can_join: bool,
    pub content: BlockContent<'a>,
}

pub enum BlockContent<'a> {
    Prompt { author: Author, at: Timestamp, text: Text, files: Vec<(&'a str, u64)>, unsent: Option<Unsent> },
    Reply(Text),
    Call { call: &'a ToolCall, result: Option<(MessageId, &'a ToolResult)>, is_waiting: bool },
    Question { text: Markup, open: Option<&'a Question>, answer: Option<(Author, Markup)> },
    Card(Box<Card>),
    Remark { tone: &'static str, icon: &'static str, title: String, detail: String },
    Ending { turn: &'a Turn, took_ms: Option<u64>, advice: Option<&'static str> },
}

/// A message whose turn ended before any model saw it.
#[derive(Clone, Copy)]
pub struct Unsent {
    pub turn: u32,
    pub was_resent: bool,
    /// Whether the viewer may send it.
    pub can_send: bool,
}

pub struct Text {
    html: Markup,
    is_long: bool,
    /// The message to link to, when this is only its start.
    whole: Option<MessageId>,
}

impl Text {
    pub fn new(text: &str, message: Option<MessageId>, markup: fn(&str) -> Markup) -> Self {
        let (shown, is_clipped) = format::clip(text, MAX_TEXT_BYTES);
        Self { html: markup(shown), is_long: format::is_long(text), whole: message.filter(|_| is_clipped) }
    }
}

/// What a message says, and apart from that the names and sizes of the files that intake listed at its end.
pub fn split_attachments(parts: &[Part]) -> (String, Vec<(&str, u64)>) {
    fn file(line: &str) -> Option<(&str, u64)> {
        let (path, bytes) = line.strip_prefix("- ")?.strip_suffix(" bytes)")?.rsplit_once(" (")?;
        Some((path, bytes.parse().ok()?))
    }
    if let [said @ .., Part::Text { text }] = parts
        && let Some(list) = text.strip_prefix(ATTACHED).and_then(|list| list.strip_prefix('\n'))
        && let Some(files) = list.lines().map(file).collect()
    {
        return (Part::join_text(said), files);
    }
    (Part::join_text(parts), Vec::new())
}

impl BlockContent<'_> {
    pub fn remark(event: &Event) -> Option<Self> {
        let (tone, icon, title, detail) = match event {
            Event::RunRetrying { error, lifecycle, .. } => {
                ("warn", "retry", format!("Attempt {} failed; retrying", lifecycle.attempt), &**error)
            }
            Event::McpSkipped { server, reason } => {
                ("warn", "warn", format!("Skipped the MCP server {server}"), &**reason)
            }
            Event::CompactionCompleted { tokens, summarised_through } => (
                "quiet",
                "fold",
                format!("Context compacted to {} tokens", format::count(tokens)),
                match summarised_through {
                    Some(_) => "The model now sees earlier steps as a summary.",
                    None => "The model now sees earlier tool results cut short.",
                },
            ),
            Event::ApprovalDecided { name, agent_id, decision, .. } => {
                let Decision { approved, reason, decided_by, user_id, .. } = decision;
                let (tone, icon, verb) =
                    if *approved { ("good", "check", "approved") } else { ("bad", "cross", "refused") };
                let call = format!("{name}{}", if agent_id.is_some() { " for a sub-agent" } else { "" });
                let title = match (decided_by, user_id) {
                    (Some(by), Some(user)) => format!("{user}, through the key {by}, {verb} {call}"),
                    (Some(by), None) => format!("{by} {verb} {call}"),
                    (None, _) => format!("{call} was not approved"),
                };
                (tone, icon, title, reason.as_deref().unwrap_or_default())
            }
            _ => return None,
        };
        Some(Self::Remark { tone, icon, title, detail: detail.into() })
    }

    /// For a turn that was a person's until a retry, a deadline or an answer from the API.
    pub fn tools_lost(tools: &[String]) -> Self {
        let detail = "Only what a person types here has them. Send another message to bring them back.".into();
        Self::Remark {
            tone: "warn",
            icon: "warn",
            title: format!("The turn goes on without {}", tools.join(", ")),
            detail,
        }
    }
}
