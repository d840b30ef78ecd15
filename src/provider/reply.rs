//! A reply while it streams in, and its assembly into parts.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::dialect::Dialect;
use super::history::is_blank;
use super::price::Tokens;
use super::replay::{PlacedItem, ReplayItem};
use super::thinking::without_thinking;
use super::{StopReason, ToolSpec};
use crate::session::{Message, Part, ToolCall};

/// Far above what any model writes in one reply.
pub const MAX_CONTENT_BYTES: usize = 8 << 20;
pub const MAX_PARTS: usize = 1024;

/// Reads one dialect's stream into a reply.
pub trait Decode: Send {
    fn event(&mut self, data: &str, reply: &mut ReplyBuilder) -> Result<(), StreamError>;

    /// The stream is over.
    fn end(&mut self, _reply: &mut ReplyBuilder) {}
}

/// Why a stream gave no reply.
pub enum StreamError {
    /// An error in the provider's own JSON.
    Reported(String),
    /// The model's output is unusable, or an event unreadable. Another attempt may do better.
    Malformed(String),
    TooLarge,
}

impl From<serde_json::Error> for StreamError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(format!("an event of the stream could not be read ({error})"))
    }
}

#[derive(Clone)]
pub enum StreamEnd {
    Stop(StopReason),
    /// Anthropic goes on when it is sent its reply so far.
    Paused,
    /// Gemini goes on when the request is repeated with this token.
    Continues(String),
}

#[derive(Clone, Default)]
pub struct ReplyBuilder {
    /// Set once the stream has said that the reply is whole.
    pub ending: Option<StreamEnd>,
    pub tokens: Tokens,
    /// Text that watchers have not been given yet.
    pub unsent_text: String,
    /// Progress notes were context for, so a thinking block that has text may be one.
    pub expects_notes: bool,
    pending: Vec<PendingPart>,
    /// Blocks that wait for the part that they precede.
    leading: Vec<ReplayItem>,
    text_is_open: bool,
    bytes: usize,
    /// How many of those came in earlier responses.
    earlier_bytes: usize,
}

#[derive(Clone)]
struct PendingPart {
    /// A call's id and name; `None` for text.
    call: Option<(String, String)>,
    /// The text, or the call's arguments.
    content: String,
    items: Vec<ReplayItem>,
}

impl ReplyBuilder {
    /// Adds text and shows it to watchers. Returns its part's index and that part's length so far.
    pub fn stream_text(&mut self, text: &str) -> (usize, usize) {
        if !self.text_is_open && self.pending.iter().any(|part| part.call.is_none()) {
            self.unsent_text.push_str("\n\n");
        }
        self.unsent_text.push_str(text);
        self.add_text(text)
    }

    pub fn add_text(&mut self, text: &str) -> (usize, usize) {
        if !self.text_is_open {
            self.start(None);
            self.text_is_open = true;
        }
        let place = self.pending.len() - 1;
        self.extend(place, text);
        (place, self.pending[place].content.len())
    }

    /// Later text is a part of its own.
    pub fn close_text(&mut self) {
        self.text_is_open = false;
    }

    /// Starts a call and returns its index.
    pub fn call(&mut self, id: &str, name: &str) -> usize {
        self.count(id.len() + name.len());
        self.start(Some((id.into(), name.into())))
    }

    /// Names a call that began without a name.
    pub fn name_call(&mut self, place: usize, name: &str) {
        if let Some((_, known)) = &mut self.pending[place].call
            && known.is_empty()
        {
            known.push_str(name);
        }
    }

    pub fn extend(&mut self, place: usize, fragment: &str) {
        self.count(fragment.len());
        self.pending[place].content.push_str(fragment);
    }

    /// Keeps a block that precedes the next part. With no next part it is dropped, as providers refuse it alone.
    pub fn keep_before_next(&mut self, item: ReplayItem) {
        self.close_text();
        self.leading.push(item);
    }

    pub fn keep(&mut self, place: usize, item: ReplayItem) {
        self.pending[place].items.push(item);
    }

    /// Counts content that a decoder holds on to.
    pub fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Takes back the count of text that is about to be added whole.
    pub fn uncount(&mut self, bytes: usize) {
        self.bytes -= bytes;
    }

    /// Keeps something that belongs to the reply as a whole.
    pub fn keep_for_all(&mut self, item: ReplayItem) {
        if !self.pending.is_empty() {
            self.keep(0, item);
        }
    }

    pub fn start_response(&mut self) {
        (self.tokens, self.earlier_bytes) = (Tokens::default(), self.bytes);
    }

    pub fn response_bytes(&self) -> usize {
        self.bytes.saturating_sub(self.earlier_bytes)
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > MAX_CONTENT_BYTES || self.pending.len() > MAX_PARTS
    }

    pub fn stop(&mut self, stop: StopReason) {
        self.ending = Some(StreamEnd::Stop(stop));
    }

    fn start(&mut self, call: Option<(String, String)>) -> usize {
        self.close_text();
        self.pending.push(PendingPart { call, content: String::new(), items: std::mem::take(&mut self.leading) });
        self.pending.len() - 1
    }

    /// The reply's parts, and what is kept for each.
    pub fn assemble(self, stop: &StopReason, context: &CallContext) -> (Vec<Part>, Vec<PlacedItem>) {
        let mut taken = HashSet::new();
        if self.pending.iter().any(|part| part.call.is_some()) {
            taken.extend(context.history.iter().flat_map(Message::calls).map(|call| call.call_id.clone()));
        }
        let (mut parts, mut placed) = (Vec::with_capacity(self.pending.len()), Vec::new());
        let count = self.pending.len();
        for (index, PendingPart { call, content, mut items }) in self.pending.into_iter().enumerate() {
            let part = match call {
                None => {
                    let text = if parts.is_empty() { without_thinking(&content) } else { &content };
                    // A signature covers a range of the text as it came.
                    items.retain(|item| text.len() == content.len() || !matches!(item, ReplayItem::Signature { .. }));
                    (!is_blank(text)).then(|| Part::text(text))
                }
                Some(_) if matches!(stop, StopReason::Refused(_)) => None,
                Some((id, name)) => {
                    let unfinished = *stop == StopReason::CutOff && index + 1 == count;
                    let input = arguments(content, unfinished);
                    Some(Part::ToolCall(context.call(unique_id(id, &mut taken), name, input)))
                }
            };
            if part.is_none() {
                items.retain(ReplayItem::outlives_its_part);
            }
            placed.extend(items.into_iter().map(|item| (parts.len(), item)));
            parts.extend(part);
        }
        placed.retain(|(place, _)| *place < parts.len());
        (parts, placed)
    }
}

/// What is needed to turn the calls in a reply back into the tools' own names and shapes.
pub struct CallContext<'a> {
    pub dialect: Dialect,
    pub history: &'a [Message],
    pub tools: &'a [Arc<ToolSpec>],
}

impl CallContext<'_> {
    fn call(&self, call_id: String, name: String, input: Value) -> ToolCall {
        // Open models leak their template's namespace and tokens into the name.
        let bare = name.trim().trim_start_matches("functions.").split("<|").next().unwrap_or_default();
        match self.tools.iter().find(|tool| tool.wire_name() == bare) {
            Some(tool) => {
                let input = if input.is_object() { tool.fold(self.dialect, input) } else { input };
                ToolCall { call_id, name: tool.name().into(), input }
            }
            None => ToolCall { call_id, name, input },
        }
    }
}

/// No arguments mean `{}`, unless the reply was cut off before they could come.
fn arguments(raw: String, unfinished: bool) -> Value {
    match serde_json::from_str(&raw) {
        Ok(object @ Value::Object(_)) => object,
        // Some models encode the object twice.
        Ok(Value::String(inner)) if inner.trim_start().starts_with('{') => arguments(inner, unfinished),
        Ok(Value::Null) => Value::Object(Map::new()),
        Err(_) if is_blank(&raw) && !unfinished => Value::Object(Map::new()),
        _ => Value::String(raw),
    }
}

/// Some servers send no id, or number the calls of every reply from zero.
fn unique_id(mut id: String, taken: &mut HashSet<String>) -> String {
    while is_blank(&id) || !taken.insert(id.clone()) {
        id = format!("call_{}", hex::encode(rand::random::<[u8; 8]>()));
    }
    id
}
