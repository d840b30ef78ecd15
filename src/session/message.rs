//! The one transcript format, whichever provider wrote a message.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::text::excerpt;
use super::{Deliverable, MessageId, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
    /// Carries one tool result. A step's results follow its message in the order they finished.
    Tool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub id: MessageId,
    pub role: Role,
    pub parts: Vec<Part>,
    pub turn: u32,
    pub created_at: Timestamp,
    #[serde(skip)]
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Part {
    Text { text: String },
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    DataDeliverable { data: Deliverable },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub call_id: String,
    pub name: String,
    /// An object, or else the model's raw text as a string when that was not a JSON object.
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    /// What the model is shown: of a long result, its head and tail.
    pub output: String,
    pub is_error: bool,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The address or path, if Errand read this before the turn's first step. No call goes with such a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preloaded: Option<String>,
}

/// A PNG or JPEG kept as evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub evidence_id: String,
    pub media_type: String,
    /// Loaded from the evidence file for a run; an image without bytes is not sent to the model.
    #[serde(skip)]
    pub bytes: Bytes,
}

/// What a provider wants back unchanged with an assistant message, such as signed reasoning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    /// The model that issued it, provider included.
    pub model: String,
    /// Stands for whatever the provider bound the blocks to.
    pub fingerprint: String,
    pub blocks: Box<RawValue>,
}

impl Message {
    pub fn new(id: MessageId, turn: u32, role: Role, parts: Vec<Part>) -> Self {
        Self { id, role, parts, turn, created_at: Timestamp::now(), replay: None }
    }

    /// The text parts, joined.
    pub fn text(&self) -> String {
        Part::join_text(&self.parts)
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    pub fn result(&self) -> Option<&ToolResult> {
        match self.parts.first()? {
            Part::ToolResult(result) => Some(result),
            _ => None,
        }
    }
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    pub fn join_text<'a>(parts: impl IntoIterator<Item = &'a Self>) -> String {
        let texts = parts.into_iter().filter_map(|part| match part {
            Self::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }
}

impl ToolCall {
    /// The first argument on one line, which for most tools says what the call is about.
    pub fn summary(&self, most: usize) -> String {
        let arguments = self.input.as_object().into_iter().flat_map(|arguments| arguments.values());
        arguments.filter_map(Value::as_str).next().map(|first| excerpt(first, most)).unwrap_or_default()
    }

    pub fn answer(&self, output: impl Into<String>) -> ToolResult {
        ToolResult {
            call_id: self.call_id.clone(),
            name: self.name.clone(),
            output: output.into(),
            is_error: false,
            duration_ms: 0,
            images: Vec::new(),
            preloaded: None,
        }
    }

    pub fn fail(&self, reason: impl Into<String>) -> ToolResult {
        ToolResult { is_error: true, ..self.answer(reason) }
    }
}
