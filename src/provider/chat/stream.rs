use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::provider::Stop;
use crate::provider::draft::{Broken, Decode, Draft};
use crate::provider::price::OpenAiUsage;
use crate::provider::replay::Kept;
use crate::provider::wire::{Few, Str, given};

#[derive(Default)]
pub struct Decoder {
    calls: Vec<OpenCall>,
    refusal: String,
    reasoning: String,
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
    choices: Option<Few<Choice<'a>>>,
    usage: Option<OpenAiUsage>,
    error: Option<IgnoredAny>,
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
    #[serde(borrow)]
    content: Option<Str<'a>>,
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
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Broken> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data)?;
        if let Some(usage) = chunk.usage {
            draft.tokens = usage.into();
        }
        if chunk.error.is_some() {
            return Err(Broken::Reported(data.into()));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Broken::Reported(error.get().into()));
        }
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(delta, draft)?;
        }
        match given(&choice.finish_reason) {
            None => {}
            Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                return Err(Broken::Garbled(format!("the reply ended with the reason `{reason}`")));
            }
            Some(_) if !self.refusal.is_empty() => draft.stop(Stop::Refused(self.refusal.clone())),
            Some("content_filter") => draft.stop(Stop::Refused("the provider's content filter stopped it".into())),
            Some("length" | "model_length") => draft.stop(Stop::CutOff),
            Some(_) => draft.stop(Stop::Done),
        }
        Ok(())
    }

    /// Servers want reasoning back only where it led to calls.
    fn end(&mut self, draft: &mut Draft) {
        let Some(call) = self.calls.first() else { return };
        if !self.reasoning.is_empty() {
            draft.keep(call.place, Kept::Reasoning(std::mem::take(&mut self.reasoning)));
        }
        if !self.details.is_empty() {
            draft.keep(call.place, Kept::Details(std::mem::take(&mut self.details)));
        }
    }
}

impl Decoder {
    fn delta(&mut self, delta: Delta, draft: &mut Draft) -> Result<(), Broken> {
        if let Some(text) = given(&delta.content) {
            draft.stream_text(text);
        }
        for (fragment, whole) in [(&delta.refusal, &mut self.refusal), (&delta.reasoning_content, &mut self.reasoning)]
        {
            if let Some(fragment) = given(fragment) {
                draft.count(fragment.len());
                whole.push_str(fragment);
            }
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.detail(serde_json::from_str(detail.get())?, draft);
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call, draft))
    }

    fn call(&mut self, delta: CallDelta, draft: &mut Draft) -> Result<(), Broken> {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (given(&delta.id), given(&function.name));
        // A new id starts a new call whatever its index. With neither, a name does.
        let open = self.calls.iter().rfind(|call| delta.index.is_none() || call.index == delta.index);
        let open = open.filter(|call| match id {
            Some(id) => call.id == id,
            None => delta.index.is_some() || name.is_none(),
        });
        let place = open.map(|call| call.place).unwrap_or_else(|| {
            let id = id.unwrap_or_default();
            let place = draft.call(id, "");
            self.calls.push(OpenCall { index: delta.index, id: id.into(), place });
            place
        });
        if let Some(name) = name {
            draft.name_call(place, name);
        }
        match function.arguments.map(RawValue::get) {
            Some(text) if text.starts_with('"') => draft.extend(place, &serde_json::from_str::<Str>(text)?),
            Some(object) => draft.extend(place, object),
            None => {}
        }
        if let Some(extra) = delta.extra_content {
            draft.count(extra.get().len());
            draft.keep(place, Kept::Extra(extra.to_owned()));
        }
        Ok(())
    }

    /// OpenRouter streams a block of reasoning as many details, with its signature on the last.
    fn detail(&mut self, detail: Value, draft: &mut Draft) {
        let field = if detail["type"] == "reasoning.summary" { "summary" } else { "text" };
        let open = self.details.last_mut().and_then(Value::as_object_mut).filter(|last| {
            let unsigned = last.get("signature").and_then(Value::as_str).is_none_or(str::is_empty);
            unsigned && ["type", "index"].into_iter().all(|key| last.get(key) == detail.get(key))
        });
        match (open, detail) {
            (Some(last), Value::Object(more)) if !more.contains_key("data") => {
                for (key, value) in more {
                    draft.count(value.as_str().filter(|_| key == field).map_or(0, str::len));
                    match (last.get_mut(&key), value) {
                        (Some(Value::String(text)), Value::String(more)) if key == field => text.push_str(&more),
                        (_, Value::Null) => {}
                        (_, value) => _ = last.insert(key, value),
                    }
                }
            }
            (_, detail) => {
                draft.count(detail.to_string().len());
                self.details.push(detail);
            }
        }
    }
}
