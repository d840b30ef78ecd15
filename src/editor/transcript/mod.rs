//! A range of a session's transcript, as the blocks that the page shows.
//!
//! Each block has an id that never changes, so rendering a range again only brings its blocks up to date.

mod block;

pub use block::split_attachments;

use self::block::{BlockContent, MAX_TEXT_BYTES, Text, TranscriptBlock, Unsent};
use super::author::Author;
use super::card::Card;
use super::format;
use super::markdown::Markup;
use super::visit::Visit;
use crate::session::{
    DeliverableStatus, Event, Message, MessageId, Origin, Outcome, Part, Role, Source, StoredEvent, ToolCall,
};
use crate::store::{Begun, Db, Result, State, Turn, Wait};
use crate::tools::QUESTION_TOOL;
use crate::turn::Accepted;

const PAGE_MESSAGES: u32 = 150;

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

    /// Each block's id and HTML, in order. `regained` are the tools that only a person's turn has.
    pub fn render(&self, db: &Db, visit: &Visit, regained: &[String]) -> Result<Vec<(String, String)>> {
        let (key, mut renderer) =
            (visit.session.key, BlockRenderer { db, visit, regained, base: visit.path(), blocks: Vec::new() });
        let Some(first) = self.messages.first() else { return Ok(Vec::new()) };
        let last_turn = match &self.next {
            Some(next) => next.turn,
            None => db.current_turn(key)?.map_or(first.turn, |turn| turn.number),
        };
        for number in first.turn..=last_turn {
            let (turn, milestones) = (db.turn(key, number)?, db.milestones(key, number)?);
            let own = |limit: u32| self.messages.partition_point(|message| message.turn < limit);
            let next = self.next.as_ref().filter(|next| next.turn == number);
            let is_newest = self.next.is_none() && number == last_turn;
            renderer.turn(&turn, &self.messages[own(number)..own(number + 1)], &milestones, next, is_newest)?;
        }
        Ok(renderer.blocks)
    }
}

struct BlockRenderer<'a> {
    db: &'a Db<'a>,
    visit: &'a Visit,
    regained: &'a [String],
    base: String,
    blocks: Vec<(String, String)>,
}

impl BlockRenderer<'_> {
    fn push(&mut self, id: String, content: BlockContent) {
        let block = TranscriptBlock { id, base: &self.base, can_join: self.visit.can_join(), content };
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
        is_newest: bool,
    ) -> Result<()> {
        // A retry or an answer changes a turn's origin, but not who sent it.
        let origin = match milestones.first() {
            Some(StoredEvent { event: Event::RunStarted { lifecycle }, .. }) => lifecycle.origin,
            _ => turn.origin,
        };
        let has_ended = turn.state == State::Done && next.is_none();
        let mut has_unsent = has_ended && turn.attempt == 0 && self.unsent(turn)?;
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
            self.step(turn, self.author(turn, origin, step[0].id, milestones), step, during)?;
            for (index, milestone) in (from..).zip(during) {
                if let Some(remark) = BlockContent::remark(&milestone.event) {
                    self.push(format!("turn-{}-remark-{index}", turn.number), remark);
                }
                let before = milestones[..index].iter().rev().find_map(origin_after);
                if (before, origin_after(milestone)) == (Some(Origin::Person), Some(Origin::External))
                    && !self.regained.is_empty()
                {
                    self.push(format!("turn-{}-tools-{index}", turn.number), BlockContent::tools_lost(self.regained));
                }
            }
        }
        if has_ended {
            has_unsent |= turn.attempt > 0 && self.unsent(turn)?;
            // The time spent in the queue is not the turn's.
            let took = milestones.first().zip(turn.finished_at).map(|(start, end)| end.0.abs_diff(start.timestamp.0));
            let advice = advice(turn).filter(|_| is_newest && !has_unsent && self.visit.can_join());
            self.push(format!("turn-{}-end", turn.number), BlockContent::Ending { turn, took_ms: took, advice });
        }
        Ok(())
    }

    /// Shows the messages that an ended turn never gave the model, and says whether it has any.
    fn unsent(&mut self, turn: &Turn) -> Result<bool> {
        let batches = self.db.unsent_messages(turn)?;
        let was_resent = !batches.is_empty() && Accepted::was_resent(self.db, turn)?;
        let can_send = self.visit.can_act_on(turn);
        let messages = batches.iter().flat_map(|batch| batch.messages.iter().map(move |message| (batch, message)));
        for (index, (batch, message)) in messages.enumerate() {
            let (text, files) = split_attachments(&message.parts);
            let prompt = BlockContent::Prompt {
                author: Author::new(batch.origin, batch.user_id.as_deref(), batch.source),
                at: turn.accepted_at,
                text: Text::new(&text, None, Markup::plain),
                files,
                unsent: Some(Unsent { turn: turn.number, was_resent, can_send }),
            };
            self.push(format!("turn-{}-unsent-{index}", turn.number), prompt);
        }
        Ok(!batches.is_empty())
    }

    /// Whoever sent the turn, unless `message` was someone's steering.
    fn author(&self, turn: &Turn, origin: Origin, message: MessageId, milestones: &[StoredEvent]) -> Author {
        let steered = milestones.iter().find_map(|milestone| match &milestone.event {
            Event::InputSteered { message_id, origin, user_id, source, .. } if *message_id == message => {
                Some(Author::new(*origin, user_id.as_deref(), *source))
            }
            _ => None,
        });
        match self.visit.session.parent {
            Some(_) => Author::parent_agent(),
            None => steered.unwrap_or_else(|| Author::new(origin, turn.terms.user_id.as_deref(), turn.terms.source)),
        }
    }

    fn step(&mut self, turn: &Turn, author: Author, step: &[Message], during: &[StoredEvent]) -> Result<()> {
        let (message, (text, files)) = (&step[0], split_attachments(&step[0].parts));
        if message.role == Role::User {
            let text = Text::new(&text, Some(message.id), Markup::plain);
            let prompt = BlockContent::Prompt { author, at: message.created_at, text, files, unsent: None };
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
        for (id, result) in step.iter().filter_map(|message| Some((message.id, message.result()?))) {
            let Some(subject) = &result.preloaded else { continue };
            let input = serde_json::json!({ "read before the first step": subject });
            let call = ToolCall { call_id: result.call_id.clone(), name: result.name.clone(), input };
            self.push(
                id.to_string(),
                BlockContent::Call { call: &call, result: Some((id, result)), is_waiting: false },
            );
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
                    answer: answered.and_then(|(text, origin, user)| {
                        let text = Markup::plain(format::clip(text.as_ref()?, MAX_TEXT_BYTES).0);
                        Some((Author::new(origin, user.as_deref(), Source::Api), text))
                    }),
                }
            }
            _ => {
                let begun = turn.progress.calls.get(&call.call_id);
                BlockContent::Call {
                    call,
                    result,
                    is_waiting: matches!(begun, None | Some(Begun::Waiting(Wait::Approval(_)))),
                }
            }
        }
    }
}

/// Whose turn it is from this event on, if the event bears on that.
fn origin_after(milestone: &StoredEvent) -> Option<Origin> {
    match &milestone.event {
        Event::RunStarted { lifecycle } => Some(lifecycle.origin),
        Event::InputAnswered { origin, .. } => Some(*origin),
        Event::RunRetrying { .. } => Some(Origin::External),
        _ => None,
    }
}

/// What to do next, after a turn that went wrong.
fn advice(turn: &Turn) -> Option<&'static str> {
    match (turn.outcome?, turn.result) {
        (Outcome::Errored, _) => Some(
            "The work so far is kept. Try again once the cause has passed or is fixed, or write what to do instead.",
        ),
        (Outcome::Succeeded, Some(DeliverableStatus::Failed)) => {
            Some("The work is kept. Try again, or write below what to fix or leave out.")
        }
        _ => None,
    }
}
