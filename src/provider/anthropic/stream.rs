use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::provider::StopReason;
use crate::provider::price::Tokens;
use crate::provider::replay::ReplayItem;
use crate::provider::reply::{Decode, ReplyBuilder, StreamEnd, StreamError};
use crate::provider::wire::{Str, non_empty, to_raw};

#[derive(Default)]
pub struct Decoder {
    /// The open calls: each one's index in the stream, its index in the reply, and any input that its start gave.
    calls: Vec<(u32, usize, Option<Box<RawValue>>)>,
    thinking: Thinking,
    /// The text of the block that has just ended, if it was thinking.
    last_thought: String,
    usage: TokenCounts,
    ending: Option<StreamEnd>,
}

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "thinking")]
struct Thinking {
    thinking: String,
    signature: String,
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Str<'a>,
    #[serde(default)]
    index: u32,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<BlockFields<'a>>,
    usage: Option<TokenCounts>,
}

#[derive(Deserialize)]
struct Start {
    usage: Option<TokenCounts>,
}

/// Those of a block's start and of every kind of delta.
#[derive(Deserialize)]
struct BlockFields<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Str<'a>,
    text: Option<Str<'a>>,
    thinking: Option<Str<'a>>,
    signature: Option<Str<'a>>,
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Str<'a>>,
    stop_reason: Option<Str<'a>>,
    stop_details: Option<StopDetails>,
}

#[derive(Deserialize)]
struct StopDetails {
    category: Option<String>,
    explanation: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct TokenCounts {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        let event: StreamEvent = serde_json::from_str(data)?;
        match (&*event.kind, event.message, event.content_block, event.delta) {
            ("content_block_delta", _, _, Some(delta)) => self.content(event.index, &delta, reply),
            ("content_block_start", _, Some(block), _) => self.start(event.index, block, reply)?,
            ("content_block_stop", ..) => self.stop(event.index, reply),
            ("message_start", Some(message), ..) => {
                self.add_usage(serde_json::from_str::<Start>(message.get())?.usage, reply);
            }
            ("message_delta", _, _, Some(delta)) => {
                self.add_usage(event.usage, reply);
                self.ending = ending(delta).or(self.ending.take());
            }
            ("message_stop", ..) => reply.ending = self.ending.take().or(Some(StreamEnd::Stop(StopReason::Done))),
            ("error", ..) => return Err(StreamError::Reported(data.into())),
            _ => {}
        }
        Ok(())
    }
}

impl Decoder {
    fn start(&mut self, index: u32, raw: &RawValue, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        let block: BlockFields = serde_json::from_str(raw.get())?;
        let thought = std::mem::take(&mut self.last_thought);
        match &*block.kind {
            "tool_use" => {
                // A progress note comes right before the call that it introduces.
                if reply.expects_notes && !thought.trim().is_empty() {
                    let (place, _) = reply.stream_text(&thought);
                    reply.keep(place, ReplayItem::Note);
                }
                let place = reply.call(&block.id.unwrap_or_default(), &block.name.unwrap_or_default());
                self.calls.push((index, place, block.input.filter(|input| input.get() != "{}").map(ToOwned::to_owned)));
            }
            "redacted_thinking" => {
                reply.count(raw.get().len());
                reply.keep_before_next(ReplayItem::Block(raw.to_owned()));
            }
            "text" | "thinking" => self.content(index, &block, reply),
            _ => {}
        }
        Ok(())
    }

    fn content(&mut self, index: u32, fields: &BlockFields, reply: &mut ReplyBuilder) {
        if let Some(text) = non_empty(&fields.text) {
            reply.stream_text(text);
        }
        if let Some(fragment) = non_empty(&fields.partial_json)
            && let Some((_, place, whole)) = self.calls.iter_mut().find(|(at, ..)| *at == index)
        {
            *whole = None;
            reply.extend(*place, fragment);
        }
        let Thinking { thinking, signature } = &mut self.thinking;
        for (fragment, whole) in [(&fields.thinking, thinking), (&fields.signature, signature)] {
            if let Some(fragment) = non_empty(fragment) {
                reply.count(fragment.len());
                whole.push_str(fragment);
            }
        }
    }

    fn stop(&mut self, index: u32, reply: &mut ReplyBuilder) {
        if let Some(open) = self.calls.iter().position(|(at, ..)| *at == index)
            && let (_, place, Some(input)) = self.calls.swap_remove(open)
        {
            reply.extend(place, input.get());
        }
        // A block that was cut off before its signature cannot go back.
        let thinking = std::mem::take(&mut self.thinking);
        if !thinking.signature.is_empty() {
            reply.keep_before_next(ReplayItem::Block(to_raw(&thinking)));
            self.last_thought = thinking.thinking;
        }
    }

    /// Later counts replace earlier ones. `input_tokens` leaves out what the cache read or wrote.
    fn add_usage(&mut self, more: Option<TokenCounts>, reply: &mut ReplyBuilder) {
        let (old, new) = (self.usage, more.unwrap_or_default());
        self.usage = TokenCounts {
            input_tokens: new.input_tokens.or(old.input_tokens),
            cache_read_input_tokens: new.cache_read_input_tokens.or(old.cache_read_input_tokens),
            cache_creation_input_tokens: new.cache_creation_input_tokens.or(old.cache_creation_input_tokens),
            output_tokens: new.output_tokens.or(old.output_tokens),
        };
        let cache_read = self.usage.cache_read_input_tokens.unwrap_or(0);
        let cache_write = self.usage.cache_creation_input_tokens.unwrap_or(0);
        let input = self.usage.input_tokens.unwrap_or(0).saturating_add(cache_read).saturating_add(cache_write);
        reply.tokens = Tokens { input, cache_read, cache_write, output: self.usage.output_tokens.unwrap_or(0) };
    }
}

fn ending(delta: BlockFields) -> Option<StreamEnd> {
    Some(match non_empty(&delta.stop_reason)? {
        "max_tokens" | "model_context_window_exceeded" => StreamEnd::Stop(StopReason::CutOff),
        "pause_turn" => StreamEnd::Paused,
        "refusal" => {
            let why = delta.stop_details.and_then(|details| details.explanation.or(details.category));
            StreamEnd::Stop(StopReason::Refused(why.unwrap_or_else(|| "the model declined to answer".into())))
        }
        "schema_enforcement_failed" => StreamEnd::Stop(StopReason::Mismatch),
        _ => StreamEnd::Stop(StopReason::Done),
    })
}
