//! A range of a session's transcript, as the blocks that the page shows.
//!
//! Each block has an id that never changes, so rendering a range again only brings its blocks up to date.

use askama::Template;
use serde_json::Value;

use super::card::Card;
use super::format;
use super::markdown::Markup;
use super::visit::Visit;
use crate::session::{
    Event, Message, MessageId, Origin, Outcome, Part, Question, Role, Source, StoredEvent, Timestamp, ToolCall,
    ToolResult,
};
use crate::store::{Db, Result, State, Turn};
use crate::tools::QUESTION_TOOL;

const PAGE_MESSAGES: u32 = 150;
/// Past these sizes the page shows the start, and links to the whole.
const MAX_TEXT_BYTES: usize = 64 * 1024;
const MAX_OUTPUT_BYTES: usize = 4 * 1024;
const SUMMARY_CHARS: usize = 140;

#[derive(Template)]
#[template(path = "session/block.html")]
pub struct TranscriptBlock<'a> {
    pub id: String,
    /// The session's page.
    base: &'a str,
    content: BlockContent<'a>,
}

enum BlockContent<'a> {
    Prompt { author: Author, at: Timestamp, text: Text, files: Vec<(&'a str, u64)> },
    Reply(Text),
    Call { call: &'a ToolCall, result: Option<(MessageId, &'a ToolResult)>, is_waiting: bool },
    Question { text: Markup, open: Option<&'a Question>, can_answer: bool, answer: Option<(Author, Markup)> },
    Card(Box<Card>),
    Remark { tone: &'static str, icon: &'static str, title: String, detail: &'a str },
    Ending(&'a Turn),
}

struct Text {
    html: Markup,
    is_long: bool,
    /// The message to link to, when this is only its start.
    whole: Option<MessageId>,
}

impl Text {
    fn new(text: &str, message: Option<MessageId>, markup: fn(&str) -> Markup) -> Self {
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
        && let Some(list) = text.strip_prefix("Attached, in the workspace:\n")
        && let Some(files) = list.lines().map(file).collect()
    {
        return (Part::join_text(said), files);
    }
    (Part::join_text(parts), Vec::new())
}

pub struct Author {
    pub name: String,
    /// How the message arrived, unless the name says so.
    pub channel: &'static str,
    pub is_person: bool,
}

impl Author {
    pub fn new(origin: Origin, user: Option<&str>, source: Source) -> Self {
        let channel = match (origin, source) {
            (Origin::Person, _) => "Person",
            (_, Source::Slack) => "API · Slack",
            (_, Source::Cli) => "API · command line",
            (_, Source::Api | Source::Web) => "API",
        };
        let (name, channel) = user.map_or((channel, ""), |user| (user, channel));
        Self { name: name.into(), channel, is_person: origin == Origin::Person }
    }
}

impl TranscriptBlock<'_> {
    /// A call's arguments by name, with strings as the model wrote them.
    fn arguments<'c>(&self, call: &'c ToolCall) -> Vec<(&'c str, String)> {
        let text = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
        match &call.input {
            Value::Object(arguments) => arguments.iter().map(|(name, value)| (name.as_str(), text(value))).collect(),
            other => vec![("arguments", text(other))],
        }
    }

    fn took(&self, turn: &Turn) -> u64 {
        turn.finished_at.map_or(0, |end| end.0 - turn.accepted_at.0).try_into().unwrap_or(0)
    }
}

/// Whole steps: it never starts with a tool's result, and never ends before one.
pub struct TranscriptRange {
    messages: Vec<Message>,
    /// The message after its last, unless it reaches the present.
    next: Option<Message>,
}

impl TranscriptRange {
    /// One page of messages, ending before `before` or at the present.
    pub fn page(db: &Db, visit: &Visit, before: Option<MessageId>) -> Result<Self> {
        let key = visit.session.key;
        let mut messages = db.messages_before(key, before, PAGE_MESSAGES)?;
        while let Some(first) = messages.first().filter(|first| first.role == Role::Tool && first.id.0 > 1) {
            messages.splice(..0, db.messages_before(key, Some(first.id), 1)?);
        }
        Ok(Self { messages, next: before.map(|id| db.message(key, id)).transpose()?.flatten() })
    }

    /// From `first` to the present, or `None` when that is more than a page should take in at once.
    pub fn since(db: &Db, visit: &Visit, first: MessageId) -> Result<Option<Self>> {
        const MOST: u32 = PAGE_MESSAGES * 8;
        let key = visit.session.key;
        // One step alone may be that long, and then a fresh page would start no later.
        if db.last_message_id(key)?.0.saturating_sub(first.0) > MOST && Self::page(db, visit, None)?.cursor() > first {
            return Ok(None);
        }
        Ok(Some(Self { messages: db.messages(key, MessageId(first.0.saturating_sub(1)), u32::MAX)?, next: None }))
    }

    /// Where the page before this one ends, if there is one.
    pub fn earlier(&self) -> Option<MessageId> {
        self.messages.first().map(|first| first.id).filter(|id| id.0 > 1)
    }

    /// The newest step. No block before it will change again.
    pub fn cursor(&self) -> MessageId {
        self.messages.iter().rfind(|message| message.role != Role::Tool).map(|step| step.id).unwrap_or_default()
    }

    /// Each block's id and HTML, in order.
    pub fn render(&self, db: &Db, visit: &Visit) -> Result<Vec<(String, String)>> {
        let (key, mut renderer) =
            (visit.session.key, BlockRenderer { db, visit, base: visit.path(), blocks: Vec::new() });
        let Some(first) = self.messages.first() else { return Ok(Vec::new()) };
        let last_turn = match &self.next {
            Some(next) => next.turn,
            None => db.current_turn(key)?.map_or(first.turn, |turn| turn.number),
        };
        for number in first.turn..=last_turn {
            let (turn, milestones) = (db.turn(key, number)?, db.milestones(key, number)?);
            let own = |limit: u32| self.messages.partition_point(|message| message.turn < limit);
            let next = self.next.as_ref().filter(|next| next.turn == number);
            renderer.turn(&turn, &self.messages[own(number)..own(number + 1)], &milestones, next)?;
        }
        Ok(renderer.blocks)
    }
}

struct BlockRenderer<'a> {
    db: &'a Db<'a>,
    visit: &'a Visit,
    base: String,
    blocks: Vec<(String, String)>,
}

impl BlockRenderer<'_> {
    fn push(&mut self, id: String, content: BlockContent) {
        let block = TranscriptBlock { id, base: &self.base, content };
        let html = block.to_string();
        self.blocks.push((block.id, html));
    }

    /// `next` is the turn's first message after these, if it has more.
    fn turn(
        &mut self,
        turn: &Turn,
        messages: &[Message],
        milestones: &[StoredEvent],
        next: Option<&Message>,
    ) -> Result<()> {
        // A retry or an answer changes a turn's origin, but not who sent it.
        let origin = match milestones.first() {
            Some(StoredEvent { event: Event::RunStarted { lifecycle }, .. }) => lifecycle.origin,
            _ => turn.origin,
        };
        if turn.attempt == 0 && next.is_none() {
            // Stopped while it was queued, so its message never entered the transcript.
            for (index, draft) in self.db.unsent_messages(turn.session, turn.number)?.iter().enumerate() {
                let text = Text::new(&split_attachments(&draft.parts).0, None, Markup::plain);
                let prompt = BlockContent::Prompt {
                    author: self.author(turn, origin),
                    at: turn.accepted_at,
                    text,
                    files: Vec::new(),
                };
                self.push(format!("turn-{}-unsent-{index}", turn.number), prompt);
            }
        }
        let mut steps = messages.chunk_by(|_, message| message.role == Role::Tool).peekable();
        while let Some(step) = steps.next() {
            let following = steps.peek().map(|step| &step[0]).or(next);
            // What happened in the millisecond of a closing deliverable happened before it.
            let start = |message: &Message| {
                let is_closing = turn.deliverable_at == Some(message.id);
                milestones
                    .partition_point(|milestone| milestone.timestamp.0 < message.created_at.0 + i64::from(is_closing))
            };
            let (from, to) = (start(&step[0]), following.map_or(milestones.len(), start));
            let during = milestones.get(from..to).unwrap_or_default();
            self.step(turn, origin, step, during)?;
            for (index, milestone) in (from..).zip(during) {
                if let Some(remark) = remark(&milestone.event) {
                    self.push(format!("turn-{}-remark-{index}", turn.number), remark);
                }
            }
        }
        if turn.state == State::Done && next.is_none() {
            self.push(format!("turn-{}-end", turn.number), BlockContent::Ending(turn));
        }
        Ok(())
    }

    fn author(&self, turn: &Turn, origin: Origin) -> Author {
        match self.visit.session.parent {
            Some(_) => Author { name: "Parent agent".into(), channel: "", is_person: false },
            None => Author::new(origin, turn.terms.user_id.as_deref(), turn.terms.source),
        }
    }

    fn step(&mut self, turn: &Turn, origin: Origin, step: &[Message], during: &[StoredEvent]) -> Result<()> {
        let (message, (text, files)) = (&step[0], split_attachments(&step[0].parts));
        if message.role == Role::User {
            let text = Text::new(&text, Some(message.id), Markup::plain);
            let prompt =
                BlockContent::Prompt { author: self.author(turn, origin), at: message.created_at, text, files };
            self.push(message.id.to_string(), prompt);
        } else if !text.trim().is_empty() {
            self.push(
                message.id.to_string(),
                BlockContent::Reply(Text::new(&text, Some(message.id), Markup::markdown)),
            );
        }
        for (index, part) in message.parts.iter().enumerate() {
            let content = match part {
                Part::ToolCall(call) => self.call(turn, call, &step[1..], during),
                Part::DataDeliverable { data } => {
                    BlockContent::Card(Box::new(Card::load(self.db, &self.visit.session, turn, message.id, data)?))
                }
                Part::Text { .. } | Part::ToolResult(_) => continue,
            };
            self.push(format!("{}-{index}", message.id), content);
        }
        Ok(())
    }

    fn call<'a>(
        &self,
        turn: &'a Turn,
        call: &'a ToolCall,
        results: &'a [Message],
        during: &[StoredEvent],
    ) -> BlockContent<'a> {
        let mut results = results.iter().filter_map(|message| Some((message.id, message.result()?)));
        let result = results.find(|(_, result)| result.call_id == call.call_id);
        let open = turn.question().filter(|question| result.is_none() && question.call_id == call.call_id);
        let answered = during.iter().find_map(|milestone| match &milestone.event {
            Event::InputAnswered { text, origin, user_id, .. } => Some((text, *origin, user_id)),
            _ => None,
        });
        let answered = answered.filter(|_| result.is_some_and(|(_, result)| !result.is_error));
        match call.input["question"].as_str() {
            Some(question) if call.name == QUESTION_TOOL && (open.is_some() || answered.is_some()) => {
                BlockContent::Question {
                    text: Markup::markdown(question),
                    open,
                    can_answer: self.visit.can_join(),
                    answer: answered.and_then(|(text, origin, user)| {
                        let text = Markup::plain(format::clip(text.as_ref()?, MAX_TEXT_BYTES).0);
                        Some((Author::new(origin, user.as_deref(), Source::Api), text))
                    }),
                }
            }
            _ => BlockContent::Call { call, result, is_waiting: !turn.progress.calls.contains_key(&call.call_id) },
        }
    }
}

fn remark(event: &Event) -> Option<BlockContent<'_>> {
    let (tone, icon, title, detail) = match event {
        Event::RunRetrying { error, lifecycle, .. } => {
            ("warn", "retry", format!("Attempt {} failed; retrying", lifecycle.attempt), &**error)
        }
        Event::McpSkipped { server, reason } => ("warn", "warn", format!("Skipped the MCP server {server}"), &**reason),
        Event::CompactionCompleted { tokens, summarised_through } => (
            "quiet",
            "fold",
            format!("Context compacted to {} tokens", format::count(tokens)),
            match summarised_through {
                Some(_) => "The model now sees earlier steps as a summary.",
                None => "The model now sees earlier tool results cut short.",
            },
        ),
        _ => return None,
    };
    Some(BlockContent::Remark { tone, icon, title, detail })
}
