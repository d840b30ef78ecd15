use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::provider::dialect::Prompt;
use crate::provider::history::{AssistantPart, AssistantTurn, HistoryTurn, UserPart, UserTurn};
use crate::provider::replay::ReplayItem;
use crate::provider::wire::{DataUrl, FORMAT_NAME, Reasoning, portable_id, to_body};
use crate::session::Image;

const MIN_OUTPUT_TOKENS: u32 = 16;

#[derive(Serialize)]
struct RequestBody<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    /// Models that do not reason refuse this, and it is of use only between tool calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<Cow<'a, str>>,
    /// Keeps the end of the request from being written to the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_options: Option<Explicit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<TextConfig<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    input: Vec<InputItem<'a>>,
}

#[derive(Serialize)]
struct TextConfig<'a> {
    format: OutputFormat<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct OutputFormat<'a> {
    name: &'static str,
    strict: bool,
    schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputItem<'a> {
    Message {
        role: &'static str,
        content: Payload<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    /// A message under the id by which the reasoning before it knows it.
    #[serde(rename = "message")]
    Output {
        id: &'a str,
        role: &'static str,
        status: &'static str,
        content: [InputContent<'a>; 1],
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Payload<'a>,
    },
    #[serde(untagged)]
    Reasoning(&'a RawValue),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload<'a> {
    Text(Cow<'a, str>),
    Pieces(Vec<InputContent<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputContent<'a> {
    InputText {
        text: Cow<'a, str>,
    },
    #[serde(rename = "input_text")]
    CachedText {
        text: &'a str,
        prompt_cache_breakpoint: Explicit,
    },
    InputImage {
        image_url: DataUrl<'a>,
        detail: &'static str,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

#[derive(Serialize)]
#[serde(tag = "mode", rename = "explicit")]
struct Explicit {}

fn system<'a>(whole: &'a str, prompt: &Prompt<'a>) -> Payload<'a> {
    let piece = |(text, is_marked): (&'a str, bool)| match is_marked {
        true => InputContent::CachedText { text, prompt_cache_breakpoint: Explicit {} },
        false => InputContent::InputText { text: text.into() },
    };
    match prompt.system_parts() {
        parts if parts.len() > 1 => Payload::Pieces(parts.into_iter().map(piece).collect()),
        _ => Payload::Text(whole.into()),
    }
}

pub fn body(prompt: &Prompt) -> Vec<u8> {
    let mut input = Vec::with_capacity(2 * prompt.turns.len());
    // Some models put `instructions` after the input, where it is never cached.
    input.extend(prompt.system.map(|text| InputItem::Message {
        role: "developer",
        content: system(text, prompt),
        phase: None,
    }));
    for turn in prompt.turns {
        match turn {
            HistoryTurn::User(turn) => user(turn, &mut input),
            HistoryTurn::Assistant(turn) => assistant(turn, &mut input),
        }
    }
    let reasons = !prompt.model.starts_with("gpt-4");
    let body = RequestBody {
        model: prompt.model,
        stream: true,
        store: false,
        include: (reasons && !prompt.tools.is_empty()).then_some(["reasoning.encrypted_content"]),
        max_output_tokens: prompt.max_tokens.map(|most| most.max(MIN_OUTPUT_TOKENS)),
        prompt_cache_key: prompt.cache_key.map(portable_id),
        prompt_cache_options: (prompt.is_last && prompt.wants_cache_markers()).then_some(Explicit {}),
        text: prompt
            .format
            .map(|schema| TextConfig { format: OutputFormat { name: FORMAT_NAME, strict: true, schema } }),
        reasoning: prompt.effort.map(|effort| Reasoning { effort }),
        tools: prompt.declarations(),
        input,
    };
    to_body(&body)
}

fn user<'a>(turn: &'a UserTurn, input: &mut Vec<InputItem<'a>>) {
    for answer in &turn.results {
        let text = answer.flagged_output();
        let output = if answer.images.is_empty() {
            Payload::Text(text)
        } else {
            let images = answer.images.iter().copied().map(image);
            Payload::Pieces([InputContent::InputText { text }].into_iter().chain(images).collect())
        };
        input.push(InputItem::FunctionCallOutput { call_id: portable_id(answer.call_id), output });
    }
    if !turn.content.is_empty() {
        let pieces = turn.content.iter().map(|content| match content {
            UserPart::Text(text) => InputContent::InputText { text: Cow::Borrowed(text) },
            UserPart::Image(shown) => image(shown),
        });
        input.push(InputItem::Message { role: "user", content: Payload::Pieces(pieces.collect()), phase: None });
    }
}

fn assistant<'a>(turn: &'a AssistantTurn, input: &mut Vec<InputItem<'a>>) {
    let role = "assistant";
    for (place, part) in turn.parts.iter().enumerate() {
        input.extend(turn.items(place).filter_map(ReplayItem::block).map(InputItem::Reasoning));
        let identity = turn.items(place).find_map(|item| match item {
            ReplayItem::Item { id, phase } => Some((id.as_deref(), phase.as_deref())),
            _ => None,
        });
        input.push(match (part, identity.unwrap_or_default()) {
            (AssistantPart::Text(text), (Some(id), phase)) => {
                let content = [InputContent::OutputText { text, annotations: [] }];
                InputItem::Output { id, role, status: "completed", content, phase }
            }
            (AssistantPart::Text(text), (None, phase)) => {
                InputItem::Message { role, content: Payload::Text((*text).into()), phase }
            }
            (AssistantPart::Call { id: call_id, name, input }, (id, _)) => {
                InputItem::FunctionCall { id, call_id: portable_id(call_id), name, arguments: input.to_string() }
            }
        });
    }
}

fn image(image: &Image) -> InputContent<'_> {
    InputContent::InputImage { image_url: DataUrl(image), detail: "auto" }
}
