use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::provider::dialect::Prompt;
use crate::provider::history::{AssistantPart, AssistantTurn, HistoryTurn, UserPart, UserTurn};
use crate::provider::quirk::Quirk;
use crate::provider::replay::ReplayItem;
use crate::provider::wire::{CacheControl, DataUrl, FORMAT_NAME, Reasoning, portable_id, to_body};
use crate::session::Effort;

static ACKNOWLEDGEMENT: LazyLock<AssistantTurn> =
    LazyLock::new(|| AssistantTurn { parts: vec![AssistantPart::Text("OK.")], replay: None, items: Vec::new() });

#[derive(Serialize)]
struct RequestBody<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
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
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Content<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_details: Option<&'a [Value]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<FunctionCall<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Content<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    /// The only form that every server takes.
    Text(Cow<'a, str>),
    Mixed(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheControl>,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
    #[serde(untagged)]
    Thinking(&'a Value),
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
    messages.extend(prompt.system.map(|text| WireMessage::System { content: system(text, prompt) }));
    for turn in prompt.turns {
        match turn {
            HistoryTurn::User(turn) => user(turn, prompt, &mut messages),
            HistoryTurn::Assistant(turn) => messages.push(assistant(turn, prompt)),
        }
    }
    if prompt.wants_cache_markers() && !prompt.is_last {
        messages.last_mut().into_iter().for_each(mark_for_cache);
    }
    let (like_openai, nested) = (prompt.has(Quirk::LikeOpenAi), prompt.has(Quirk::NestedEffort));
    let body = RequestBody {
        model: prompt.model,
        stream: true,
        stream_options: (!prompt.has(Quirk::NoStreamOptions)).then_some(StreamOptions { include_usage: true }),
        reasoning_effort: prompt.effort.filter(|_| !nested),
        reasoning: prompt.effort.filter(|_| nested).map(|effort| Reasoning { effort }),
        max_tokens: prompt.max_tokens.filter(|_| !like_openai),
        max_completion_tokens: prompt.max_tokens.filter(|_| like_openai),
        prompt_cache_key: prompt.cache_key.filter(|_| like_openai).map(portable_id),
        response_format: prompt.format.map(|schema| OutputFormat::JsonSchema {
            name: FORMAT_NAME,
            strict: true,
            schema,
        }),
        tools: prompt.declarations(),
        messages,
    };
    to_body(&body)
}

/// A tool message holds only text, so the results' images follow them all in a user message.
fn user<'a>(turn: &'a UserTurn, prompt: &Prompt, messages: &mut Vec<WireMessage<'a>>) {
    let image = |image| ContentPart::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } };
    let mut parts = Vec::new();
    for answer in &turn.results {
        messages
            .push(WireMessage::Tool { tool_call_id: answer.call_id, content: Content::Text(answer.flagged_output()) });
        if !answer.images.is_empty() {
            parts.push(text_part(answer.caption().into()));
            parts.extend(answer.images.iter().copied().map(image));
        }
    }
    parts.extend(turn.content.iter().map(|content| match content {
        UserPart::Text(text) => text_part(Cow::Borrowed(text)),
        UserPart::Image(shown) => image(shown),
    }));
    if prompt.has(Quirk::NoUserAfterTool) && !turn.results.is_empty() && !parts.is_empty() {
        messages.push(assistant(&ACKNOWLEDGEMENT, prompt));
    }
    if parts.iter().any(|part| matches!(part, ContentPart::ImageUrl { .. })) {
        messages.push(WireMessage::User { content: Content::Mixed(parts) });
    } else if let Some(text) = joined(turn.content.iter().filter_map(UserPart::text)) {
        messages.push(WireMessage::User { content: Content::Text(text) });
    }
}

fn assistant<'a>(turn: &'a AssistantTurn, prompt: &Prompt) -> WireMessage<'a> {
    let (mut texts, mut tool_calls) = (Vec::new(), Vec::new());
    let (mut reasoning, mut reasoning_details, mut chunks) = (None, None, Vec::new());
    let mut reasoning_content = prompt.has(Quirk::ReasoningOnEveryReply).then_some("");
    for (place, part) in turn.parts.iter().enumerate() {
        let mut extra_content = None;
        for item in turn.items(place) {
            match item {
                ReplayItem::Reasoning(text) => reasoning_content = Some(text.as_str()),
                ReplayItem::Thought(text) => reasoning = Some(text.as_str()),
                ReplayItem::Chunk(chunk) => chunks.push(ContentPart::Thinking(chunk)),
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
    let content = match joined(texts.into_iter()) {
        text if chunks.is_empty() => text.map(Content::Text),
        text => Some(Content::Mixed(chunks.into_iter().chain(text.map(text_part)).collect())),
    };
    WireMessage::Assistant { content, reasoning, reasoning_content, reasoning_details, tool_calls }
}

fn system<'a>(whole: &'a str, prompt: &Prompt<'a>) -> Content<'a> {
    let part = |(text, is_marked): (&'a str, bool)| ContentPart::Text {
        text: text.into(),
        cache_control: is_marked.then_some(CacheControl {}),
    };
    match prompt.system_parts() {
        parts if parts.iter().any(|(_, is_marked)| *is_marked) => Content::Mixed(parts.into_iter().map(part).collect()),
        _ => Content::Text(whole.into()),
    }
}

fn text_part(text: Cow<str>) -> ContentPart {
    ContentPart::Text { text, cache_control: None }
}

/// Only a part can carry a marker, so plain text becomes a list of one.
fn mark_for_cache(message: &mut WireMessage) {
    let (WireMessage::User { content } | WireMessage::Tool { content, .. }) = message else {
        return;
    };
    if let Content::Text(text) = content {
        *content = Content::Mixed(vec![text_part(std::mem::take(text))]);
    }
    if let Content::Mixed(parts) = content
        && let Some(ContentPart::Text { cache_control, .. }) =
            parts.iter_mut().rfind(|part| matches!(part, ContentPart::Text { .. }))
    {
        *cache_control = Some(CacheControl {});
    }
}

fn joined<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<Cow<'a, str>> {
    let first = Cow::Borrowed(texts.next()?);
    Some(texts.fold(first, |all, text| all + "\n\n" + text))
}
