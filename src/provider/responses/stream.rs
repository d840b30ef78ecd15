use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::provider::StopReason;
use crate::provider::price::OpenAiUsage;
use crate::provider::replay::ReplayItem;
use crate::provider::reply::{Decode, ReplyBuilder, StreamError};
use crate::provider::wire::{Str, non_empty};

/// Deltas are only for watchers: the reply is made of the finished items.
#[derive(Default)]
pub struct Decoder {
    /// Text that has streamed since the last finished message.
    streamed: String,
    items: usize,
    has_text: bool,
    /// Items need their ids only after reasoning that goes back, and are refused with them after any that does not.
    follows_reasoning: bool,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Str<'a>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OutputItem<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: Str<'a>,
    id: Option<String>,
    phase: Option<String>,
    content: Option<Vec<OutputContent<'a>>>,
    call_id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    arguments: Option<Str<'a>>,
    encrypted_content: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct OutputContent<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct ResponseObject<'a> {
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    usage: Option<OpenAiUsage>,
    error: Option<&'a RawValue>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        let event: StreamEvent = serde_json::from_str(data)?;
        match (&*event.kind, event.delta, event.item, event.response) {
            ("response.output_text.delta", Some(delta), ..) => {
                let text: Str = serde_json::from_str(delta.get())?;
                reply.count(text.len());
                self.show(&text, reply);
            }
            ("response.output_item.done", _, Some(item), _) => self.item(item, reply)?,
            (kind @ ("response.completed" | "response.incomplete" | "response.failed"), _, _, Some(response)) => {
                self.finish(kind, serde_json::from_str(response.get())?, reply)?;
            }
            (kind, ..) if kind == "error" || event.error.is_some() => return Err(StreamError::Reported(data.into())),
            _ => {}
        }
        Ok(())
    }
}

impl Decoder {
    fn show(&mut self, text: &str, reply: &mut ReplyBuilder) {
        if self.streamed.is_empty() && self.has_text {
            reply.unsent_text.push_str("\n\n");
        }
        self.streamed.push_str(text);
        reply.unsent_text.push_str(text);
    }

    fn item(&mut self, raw: &RawValue, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        self.items += 1;
        let item: OutputItem = serde_json::from_str(raw.get())?;
        let place = match &*item.kind {
            "reasoning" => {
                // Nothing is stored at the provider, so an item without its content would be a dangling id.
                self.follows_reasoning = non_empty(&item.encrypted_content).is_some();
                if self.follows_reasoning {
                    reply.count(raw.get().len());
                    reply.keep_before_next(ReplayItem::Block(raw.to_owned()));
                }
                return Ok(());
            }
            "message" => self.message(item.content.unwrap_or_default(), reply),
            "function_call" => {
                let place = reply.call(&item.call_id.unwrap_or_default(), &item.name.unwrap_or_default());
                reply.extend(place, &item.arguments.unwrap_or_default());
                place
            }
            _ => return Ok(()),
        };
        let id = item.id.filter(|_| self.follows_reasoning);
        if id.is_some() || item.phase.is_some() {
            reply.keep(place, ReplayItem::Item { id, phase: item.phase });
        }
        Ok(())
    }

    fn message(&mut self, content: Vec<OutputContent>, reply: &mut ReplyBuilder) -> usize {
        let text: String = content.iter().filter_map(|piece| piece.text.as_deref()).collect();
        self.refusal = content.into_iter().find_map(|piece| piece.refusal).or(self.refusal.take());
        reply.uncount(self.streamed.len());
        if self.streamed.is_empty() && !text.is_empty() {
            self.show(&text, reply);
        }
        self.streamed.clear();
        self.has_text |= !text.is_empty();
        let (place, _) = reply.add_text(&text);
        reply.close_text();
        place
    }

    fn finish(&mut self, kind: &str, response: ResponseObject, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        if let Some(usage) = response.usage {
            reply.tokens = usage.into();
        }
        if kind == "response.failed" {
            return Err(StreamError::Reported(response.error.map_or("", RawValue::get).into()));
        }
        // An item that was cut off may have had no event of its own.
        for item in response.output.into_iter().flatten().skip(self.items) {
            self.item(item, reply)?;
        }
        if !self.streamed.is_empty() {
            reply.uncount(self.streamed.len());
            reply.add_text(&self.streamed);
        }
        let reason = response.incomplete_details.and_then(|details| details.reason);
        reply.stop(match (self.refusal.take(), reason.as_deref()) {
            (Some(why), _) => StopReason::Refused(why),
            _ if kind == "response.completed" => StopReason::Done,
            (_, Some("content_filter")) => StopReason::Refused("the provider's content filter stopped it".into()),
            (_, Some("max_output_tokens" | "max_tokens") | None) => StopReason::CutOff,
            (_, Some(other)) => return Err(StreamError::Malformed(format!("the reply was left incomplete: {other}"))),
        });
        Ok(())
    }
}
