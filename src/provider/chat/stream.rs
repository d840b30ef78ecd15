use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::provider::StopReason;
use crate::provider::price::OpenAiUsage;
use crate::provider::replay::ReplayItem;
use crate::provider::reply::{Decode, ReplyBuilder, StreamError};
use crate::provider::wire::{Str, non_empty};

#[derive(Default)]
pub struct Decoder {
    calls: Vec<OpenCall>,
    refusal: String,
    /// From `reasoning_content`, `reasoning` and Mistral's thinking chunks.
    reasoning: String,
    thought: String,
    chunk_text: String,
    chunk_signature: Option<String>,
    details: Vec<Value>,
}

struct OpenCall {
    index: Option<u32>,
    id: String,
    place: usize,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<OpenAiUsage>,
    x_groq: Option<GroqExtras>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct GroqExtras {
    usage: Option<OpenAiUsage>,
    error: Option<String>,
}

/// An item of `content`, where that is a list.
#[derive(Deserialize)]
struct ContentChunk {
    text: Option<String>,
    #[serde(default)]
    thinking: Vec<ContentChunk>,
    signature: Option<String>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// From a server that ignored `stream`.
    message: Option<Delta<'a>>,
    finish_reason: Option<Str<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// Text, or from Mistral a list of chunks.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    reasoning: Option<Str<'a>>,
    refusal: Option<Str<'a>>,
    reasoning_content: Option<Str<'a>>,
    reasoning_details: Option<Vec<&'a RawValue>>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    /// A fragment of JSON text, or from some servers the whole object.
    arguments: Option<&'a RawValue>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data)?;
        let groq = chunk.x_groq.unwrap_or_default();
        if let Some(usage) = chunk.usage.or(groq.usage) {
            reply.tokens = usage.into();
        }
        if let Some(why) = groq.error {
            return Err(StreamError::Reported(why));
        }
        if chunk.error.is_some() {
            return Err(StreamError::Reported(data.into()));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(StreamError::Reported(error.get().into()));
        }
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(delta, reply)?;
        }
        match non_empty(&choice.finish_reason) {
            None => {}
            Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                return Err(StreamError::Malformed(format!("the reply ended with the reason `{reason}`")));
            }
            Some(_) if !self.refusal.is_empty() => reply.stop(StopReason::Refused(self.refusal.clone())),
            Some("content_filter") => {
                reply.stop(StopReason::Refused("the provider's content filter stopped it".into()))
            }
            Some("length" | "model_length") => reply.stop(StopReason::CutOff),
            Some(_) => reply.stop(StopReason::Done),
        }
        Ok(())
    }

    /// Reasoning goes back in the form that it came in. A server that sends two forms gets the fuller one.
    fn end(&mut self, reply: &mut ReplyBuilder) {
        let Self { reasoning, thought, details, chunk_text, chunk_signature, .. } = std::mem::take(self);
        if !thought.is_empty() && reasoning.is_empty() && details.is_empty() {
            reply.keep_for_all(ReplayItem::Thought(thought));
        }
        if !reasoning.is_empty() {
            reply.keep_for_all(ReplayItem::Reasoning(reasoning));
        }
        if !details.is_empty() {
            reply.keep_for_all(ReplayItem::Details(details));
        }
        if !chunk_text.is_empty() {
            let mut chunk = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": chunk_text }] });
            if let Some(signature) = chunk_signature {
                chunk["signature"] = signature.into();
            }
            reply.keep_for_all(ReplayItem::Chunk(chunk));
        }
    }
}

impl Decoder {
    fn delta(&mut self, delta: Delta, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        match delta.content.map(RawValue::get) {
            Some(list) if list.starts_with('[') => self.chunks(serde_json::from_str(list)?, reply),
            Some("\"\"") | None => {}
            Some(text) => _ = reply.stream_text(&serde_json::from_str::<Str>(text)?),
        }
        let texts = [&mut self.refusal, &mut self.reasoning, &mut self.thought];
        for (fragment, whole) in [&delta.refusal, &delta.reasoning_content, &delta.reasoning].into_iter().zip(texts) {
            if let Some(fragment) = non_empty(fragment) {
                reply.count(fragment.len());
                whole.push_str(fragment);
            }
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.detail(serde_json::from_str(detail.get())?, reply);
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call, reply))
    }

    fn chunks(&mut self, chunks: Vec<ContentChunk>, reply: &mut ReplyBuilder) {
        for ContentChunk { text, thinking, signature } in chunks {
            for thought in thinking.into_iter().filter_map(|inner| inner.text) {
                reply.count(thought.len());
                self.chunk_text.push_str(&thought);
            }
            self.chunk_signature = signature.or(self.chunk_signature.take());
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                reply.stream_text(&text);
            }
        }
    }

    fn call(&mut self, delta: CallDelta, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (non_empty(&delta.id), non_empty(&function.name));
        // A new id starts a new call whatever its index. With neither, a name does.
        let open = self.calls.iter().rfind(|call| delta.index.is_none() || call.index == delta.index);
        let open = open.filter(|call| match id {
            Some(id) => call.id == id,
            None => delta.index.is_some() || name.is_none(),
        });
        let place = open.map(|call| call.place).unwrap_or_else(|| {
            let id = id.unwrap_or_default();
            let place = reply.call(id, "");
            self.calls.push(OpenCall { index: delta.index, id: id.into(), place });
            place
        });
        if let Some(name) = name {
            reply.name_call(place, name);
        }
        match function.arguments.map(RawValue::get) {
            Some(text) if text.starts_with('"') => reply.extend(place, &serde_json::from_str::<Str>(text)?),
            Some(object) => reply.extend(place, object),
            None => {}
        }
        if let Some(extra) = delta.extra_content {
            reply.count(extra.get().len());
            reply.keep(place, ReplayItem::Extra(extra.to_owned()));
        }
        Ok(())
    }

    /// OpenRouter streams a block of reasoning as many details, with its signature on the last.
    fn detail(&mut self, detail: Value, reply: &mut ReplyBuilder) {
        let field = if detail["type"] == "reasoning.summary" { "summary" } else { "text" };
        let open = self.details.last_mut().and_then(Value::as_object_mut).filter(|last| {
            let unsigned = last.get("signature").and_then(Value::as_str).is_none_or(str::is_empty);
            unsigned && ["type", "index"].into_iter().all(|key| last.get(key) == detail.get(key))
        });
        match (open, detail) {
            (Some(last), Value::Object(more)) if !more.contains_key("data") => {
                for (key, value) in more {
                    reply.count(value.as_str().filter(|_| key == field).map_or(0, str::len));
                    match (last.get_mut(&key), value) {
                        (Some(Value::String(text)), Value::String(more)) if key == field => text.push_str(&more),
                        (_, Value::Null) => {}
                        (_, value) => _ = last.insert(key, value),
                    }
                }
            }
            (_, detail) => {
                reply.count(detail.to_string().len());
                self.details.push(detail);
            }
        }
    }
}
