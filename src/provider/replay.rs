//! Signed reasoning: what is kept of a reply, and when it may go back.
//!
//! Only the opaque pieces are stored, each with the place of the part that it belongs to. They go back to the model
//! that issued them, and only as an unbroken run up to the newest: Claude lets blocks be dropped from the start, but
//! refuses a gap and refuses a dropped block's return. So the first stale one ends all those before it, for good.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::ToolSpec;
use super::dialect::Dialect;
use super::history::{AssistantPart, HistoryTurn, UserPart};
use super::wire::to_raw;
use crate::session::{Image, Part, Replay};

/// Starts the fingerprint of a reply that was made with all earlier reasoning withheld.
const FRESH_START: char = '!';

/// A part's index in its message, and an item that goes back with that part.
pub type PlacedItem = (usize, ReplayItem);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplayItem {
    /// A whole block that precedes the part: Anthropic's thinking, or a reasoning item of Responses.
    Block(Box<RawValue>),
    /// The part's own identity as an item of Responses.
    Item { id: Option<String>, phase: Option<String> },
    /// Gemini's signature, with the bytes that it covers when the part is text.
    Signature { signature: String, start: usize, end: usize },
    /// Chat's `reasoning_content`.
    Reasoning(String),
    /// Chat's `reasoning`, as vLLM, Ollama and Groq call it.
    Thought(String),
    /// Mistral's thinking, which is a chunk of the content.
    Chunk(Value),
    /// The text is a progress note of Claude's, and so is already in the thinking block before it.
    Note,
    /// Chat's `reasoning_details`.
    Details(Vec<Value>),
    /// Chat's `extra_content` of a call.
    Extra(Box<RawValue>),
}

impl ReplayItem {
    /// Whether it moves on to the next part when its own is left out.
    pub fn outlives_its_part(&self) -> bool {
        !matches!(self, Self::Item { .. } | Self::Signature { .. } | Self::Extra(_) | Self::Note)
    }

    pub fn block(&self) -> Option<&RawValue> {
        match self {
            Self::Block(block) => Some(block),
            _ => None,
        }
    }
}

/// The conversation that reasoning is issued in and returned to.
pub struct ReplayContext<'a> {
    pub model: &'a str,
    pub dialect: Dialect,
    pub system: &'a str,
    pub tools: &'a [Arc<ToolSpec>],
    /// The model binds its reasoning to the system prompt, the tools and every earlier message.
    pub binds: bool,
    /// The provider has just refused reasoning that seemed valid, so none is sent.
    pub withhold: bool,
}

/// What the reply to a request will be bound to.
pub struct Binding {
    prefix: String,
    fresh_start: bool,
}

/// Gives each turn the stored items that are still valid.
pub fn restore(turns: &mut [HistoryTurn], context: &ReplayContext) -> Binding {
    let mut prefix = Prefix::new(context);
    let mut first_valid = 0;
    for (index, turn) in turns.iter().enumerate() {
        if let HistoryTurn::Assistant(said) = turn
            && let Some(replay) = said.replay
        {
            let expected =
                fingerprint(said.parts.iter().map(|part| matches!(part, AssistantPart::Call { .. })), &prefix.hex());
            if replay.model != context.model || replay.fingerprint.trim_start_matches(FRESH_START) != expected {
                first_valid = index + 1;
            } else if replay.fingerprint.starts_with(FRESH_START) {
                first_valid = index;
            }
        }
        prefix.add(turn);
    }
    if !context.withhold {
        for turn in &mut turns[first_valid..] {
            if let HistoryTurn::Assistant(said) = turn
                && let Some(replay) = said.replay
            {
                said.items = serde_json::from_str(replay.blocks.get()).unwrap_or_default();
            }
        }
    }
    Binding { prefix: prefix.hex(), fresh_start: context.withhold }
}

impl Binding {
    pub fn seal(&self, model: &str, parts: &[Part], items: &[PlacedItem]) -> Option<Replay> {
        (self.fresh_start || !items.is_empty()).then(|| {
            let mut fingerprint = fingerprint(parts.iter().map(|part| matches!(part, Part::ToolCall(_))), &self.prefix);
            if self.fresh_start {
                fingerprint.insert(0, FRESH_START);
            }
            Replay { model: model.into(), fingerprint, blocks: to_raw(&items) }
        })
    }
}

/// The message's own shape counts too, since items refer to its parts by index.
fn fingerprint(is_call: impl Iterator<Item = bool>, prefix: &str) -> String {
    is_call.map(|call| if call { 'c' } else { 't' }).chain([':']).chain(prefix.chars()).collect()
}

/// A running hash of all that a model has been shown, reasoning aside. `None` for a model that binds nothing.
struct Prefix(Option<Sha256>);

impl Prefix {
    fn new(context: &ReplayContext) -> Self {
        let mut prefix = Self(context.binds.then(Sha256::new));
        prefix.field(b's', context.system);
        for tool in context.tools {
            prefix.field(b'd', tool.declaration(context.dialect).get());
        }
        prefix
    }

    fn add(&mut self, turn: &HistoryTurn) {
        if self.0.is_none() {
            return;
        }
        match turn {
            HistoryTurn::User(turn) => {
                for answer in &turn.results {
                    self.field(if answer.is_error { b'e' } else { b'r' }, &answer.output);
                    answer.images.iter().for_each(|image| self.image(image));
                }
                for content in &turn.content {
                    match content {
                        UserPart::Text(text) => self.field(b'u', text),
                        UserPart::Image(image) => self.image(image),
                    }
                }
            }
            HistoryTurn::Assistant(turn) => {
                for part in &turn.parts {
                    match part {
                        AssistantPart::Text(text) => self.field(b'a', text),
                        AssistantPart::Call { id, name, input } => self.field(b'c', &format!("{id} {name} {input}")),
                    }
                }
            }
        }
    }

    /// Evidence never changes, so its id stands for its bytes.
    fn image(&mut self, image: &Image) {
        self.field(b'i', &format!("{} {}", image.evidence_id, image.bytes.len()));
    }

    fn field(&mut self, tag: u8, text: &str) {
        if let Some(hash) = &mut self.0 {
            hash.update([tag]);
            hash.update((text.len() as u64).to_le_bytes());
            hash.update(text);
        }
    }

    fn hex(&self) -> String {
        self.0.clone().map(|hash| hex::encode(&hash.finalize()[..16])).unwrap_or_default()
    }
}
