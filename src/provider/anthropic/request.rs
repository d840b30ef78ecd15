use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use ureq::http::{HeaderMap, HeaderValue};

use crate::provider::catalog;
use crate::provider::dialect::Prompt;
use crate::provider::history::{AssistantPart, AssistantTurn, HistoryTurn, UserPart, UserTurn};
use crate::provider::quirk::Quirk;
use crate::provider::replay::ReplayItem;
use crate::provider::wire::{Base64, CacheControl, portable_id, to_body};
use crate::session::{Effort, Image};

/// `max_tokens` is required, and refused above the model's cap. Every known model allows the first figure.
const KNOWN_MAX_TOKENS: u32 = 64_000;
const UNKNOWN_MAX_TOKENS: u32 = 32_000;

#[derive(Serialize)]
struct RequestBody<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    stream: bool,
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    /// Moves with the end of the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<System<'a>>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<OutputFormat<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "adaptive")]
struct Thinking {
    display: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct OutputFormat<'a> {
    schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct System<'a> {
    text: &'a str,
    /// Lets sessions share the tools and the system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Vec<ContentBlock<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentBlock<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: ImageSource<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        is_error: bool,
        content: Vec<ContentBlock<'a>>,
    },
    #[serde(untagged)]
    Thinking(&'a RawValue),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct ImageSource<'a> {
    media_type: &'a str,
    data: Base64<'a>,
}

pub fn body(prompt: &Prompt) -> Vec<u8> {
    let known = catalog::find(&[catalog::ANTHROPIC], prompt.model).is_some();
    let most = if known { KNOWN_MAX_TOKENS } else { UNKNOWN_MAX_TOKENS };
    let cache_control = (prompt.wants_cache_markers() && !prompt.is_last).then_some(CacheControl {});
    let system = |(text, is_marked): (_, bool)| System { text, cache_control: is_marked.then_some(CacheControl {}) };
    let (effort, format) = (prompt.effort, prompt.format.map(|schema| OutputFormat { schema }));
    let in_path = prompt.has(Quirk::VersionInBody);
    let messages = prompt.turns.iter().map(|turn| match turn {
        HistoryTurn::User(turn) => user(turn),
        HistoryTurn::Assistant(turn) => assistant(turn),
    });
    let body = RequestBody {
        model: (!in_path).then_some(prompt.model),
        anthropic_version: in_path.then_some("2026-10-21"),
        thinking: prompt.wants_progress_notes().then_some(Thinking { display: "updates" }),
        stream: true,
        max_tokens: prompt.max_tokens.map_or(most, |asked| asked.clamp(1, most)),
        cache_control,
        output_config: (effort.is_some() || format.is_some()).then_some(OutputConfig { effort, format }),
        tools: prompt.declarations(),
        system: prompt.system_parts().into_iter().map(system).collect(),
        messages: messages.collect(),
    };
    to_body(&body)
}

/// Adds the beta that `display: "updates"` needs to any that the operator has set.
pub fn ask_for_progress_notes(headers: &mut HeaderMap) {
    let given = headers.get("anthropic-beta").map(HeaderValue::as_bytes);
    let betas: Vec<_> = given.into_iter().chain([&b"thinking-display-updates-2026-08-18"[..]]).collect();
    if let Ok(betas) = HeaderValue::from_bytes(&betas.join(&b',')) {
        headers.insert("anthropic-beta", betas);
    }
}

fn user<'a>(turn: &'a UserTurn) -> WireMessage<'a> {
    let results = turn.results.iter().map(|answer| {
        let mut content = vec![ContentBlock::Text { text: &answer.output }];
        // A result that is an error may hold only text, so its images follow the results.
        content.extend(answer.images.iter().copied().filter(|_| !answer.is_error).map(image));
        ContentBlock::ToolResult { tool_use_id: portable_id(answer.call_id), is_error: answer.is_error, content }
    });
    let of_errors = turn.results.iter().filter(|answer| answer.is_error).flat_map(|answer| &answer.images);
    let content = turn.content.iter().map(|content| match content {
        UserPart::Text(text) => ContentBlock::Text { text },
        UserPart::Image(shown) => image(shown),
    });
    WireMessage { role: "user", content: results.chain(of_errors.copied().map(image)).chain(content).collect() }
}

fn assistant<'a>(turn: &'a AssistantTurn) -> WireMessage<'a> {
    let mut content = Vec::with_capacity(turn.parts.len() + turn.items.len());
    for (place, part) in turn.parts.iter().enumerate() {
        content.extend(turn.items(place).filter_map(ReplayItem::block).map(ContentBlock::Thinking));
        content.push(match part {
            AssistantPart::Text(_) if turn.items(place).any(|item| matches!(item, ReplayItem::Note)) => continue,
            AssistantPart::Text(text) => ContentBlock::Text { text },
            AssistantPart::Call { id, name, input } => ContentBlock::ToolUse { id: portable_id(id), name, input },
        });
    }
    WireMessage { role: "assistant", content }
}

fn image(image: &Image) -> ContentBlock<'_> {
    ContentBlock::Image { source: ImageSource { media_type: &image.media_type, data: Base64(image) } }
}
