use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::provider::dialect::{Dialect, Prompt};
use crate::provider::history::{AssistantPart, AssistantTurn, HistoryTurn, UserPart, UserTurn};
use crate::provider::replay::ReplayItem;
use crate::provider::wire::{DataUrl, FORMAT_NAME, portable_id, to_body};

#[derive(Serialize)]
struct RequestBody<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<OutputFormat<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "json_schema", rename_all = "snake_case")]
enum OutputFormat<'a> {
    JsonSchema { name: &'static str, strict: bool, schema: &'a RawValue },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<Cow<'a, str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a [Value]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<FunctionCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    /// The only form that every server takes.
    Text(Cow<'a, str>),
    Mixed(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct FunctionCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

pub fn body(prompt: &Prompt) -> Vec<u8> {
    let mut messages = Vec::with_capacity(prompt.turns.len() + 1);
    messages.extend(prompt.system.map(|content| WireMessage::System { content }));
    for turn in prompt.turns {
        match turn {
            HistoryTurn::User(turn) => user(turn, &mut messages),
            HistoryTurn::Assistant(turn) => messages.push(assistant(turn)),
        }
    }
    let body = RequestBody {
        model: prompt.model,
        stream: true,
        stream_options: StreamOptions { include_usage: true },
        max_tokens: prompt.max_tokens.filter(|_| !prompt.like_openai),
        max_completion_tokens: prompt.max_tokens.filter(|_| prompt.like_openai),
        prompt_cache_key: prompt.cache_key.filter(|_| prompt.like_openai).map(portable_id),
        response_format: prompt.format.map(|schema| OutputFormat::JsonSchema {
            name: FORMAT_NAME,
            strict: true,
            schema,
        }),
        tools: prompt.declarations(Dialect::Chat),
        messages,
    };
    to_body(&body)
}

/// A tool message holds only text, so the results' images follow them all in a user message.
fn user<'a>(turn: &'a UserTurn, messages: &mut Vec<WireMessage<'a>>) {
    let image = |image| ContentPart::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } };
    let mut parts = Vec::new();
    for answer in &turn.results {
        messages.push(WireMessage::Tool { tool_call_id: answer.call_id, content: answer.flagged_output() });
        if !answer.images.is_empty() {
            parts.push(ContentPart::Text { text: answer.caption().into() });
            parts.extend(answer.images.iter().copied().map(image));
        }
    }
    parts.extend(turn.content.iter().map(|content| match content {
        UserPart::Text(text) => ContentPart::Text { text: Cow::Borrowed(text) },
        UserPart::Image(shown) => image(shown),
    }));
    if parts.iter().any(|part| matches!(part, ContentPart::ImageUrl { .. })) {
        messages.push(WireMessage::User { content: UserContent::Mixed(parts) });
    } else if let Some(text) = joined(turn.content.iter().filter_map(UserPart::text)) {
        messages.push(WireMessage::User { content: UserContent::Text(text) });
    }
}

fn assistant<'a>(turn: &'a AssistantTurn) -> WireMessage<'a> {
    let (mut texts, mut tool_calls) = (Vec::new(), Vec::new());
    let (mut reasoning_content, mut reasoning_details) = (None, None);
    for (place, part) in turn.parts.iter().enumerate() {
        let mut extra_content = None;
        for item in turn.items(place) {
            match item {
                ReplayItem::Reasoning(text) => reasoning_content = Some(text.as_str()),
                ReplayItem::Details(details) => reasoning_details = Some(details.as_slice()),
                ReplayItem::Extra(extra) => extra_content = Some(&**extra),
                _ => {}
            }
        }
        match part {
            AssistantPart::Text(text) => texts.push(*text),
            AssistantPart::Call { id, name, input } => {
                tool_calls.push(FunctionCall {
                    id,
                    function: Function { name, arguments: input.to_string() },
                    extra_content,
                });
            }
        }
    }
    WireMessage::Assistant { content: joined(texts.into_iter()), reasoning_content, reasoning_details, tool_calls }
}

fn joined<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<Cow<'a, str>> {
    let first = Cow::Borrowed(texts.next()?);
    Some(texts.fold(first, |all, text| all + "\n\n" + text))
}
