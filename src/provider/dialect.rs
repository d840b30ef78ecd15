//! The four wire dialects, and what differs between them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use super::catalog::Claude;
use super::history::HistoryTurn;
use super::quirk::Quirk;
use super::reply::Decode;
use super::wire::to_raw;
use super::{ToolSpec, anthropic, chat, gemini, responses};
use crate::schema::Rules;
use crate::session::Effort;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Anthropic,
    Responses,
    Gemini,
    Chat,
}

/// Everything that goes into a request body.
pub struct Prompt<'a> {
    pub dialect: Dialect,
    /// The provider's own id of the model.
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub turns: &'a [HistoryTurn<'a>],
    pub tools: &'a [Arc<ToolSpec>],
    pub format: Option<&'a RawValue>,
    pub max_tokens: Option<u32>,
    pub cache_key: Option<&'a str>,
    pub effort: Option<Effort>,
    pub quirks: &'a [Quirk],
    /// Where a Gemini reply left off.
    pub continuation: Option<&'a str>,
}

impl Dialect {
    pub const COUNT: usize = 4;

    pub fn rules(self) -> &'static Rules {
        match self {
            Self::Anthropic => Rules::ANTHROPIC,
            Self::Responses => Rules::OPENAI,
            Self::Gemini => Rules::GEMINI,
            Self::Chat => Rules::COMPATIBLE,
        }
    }

    pub fn max_tools(self) -> usize {
        if self == Self::Anthropic { usize::MAX } else { 128 }
    }

    /// How long a stream may be silent. Only Anthropic sends pings while its model thinks.
    pub fn idle_timeout(self) -> Duration {
        Duration::from_mins(match self {
            Self::Anthropic => 5,
            Self::Responses | Self::Chat => 10,
            Self::Gemini => 20,
        })
    }

    pub fn declare(self, name: &str, description: &str, schema: &RawValue) -> Box<RawValue> {
        let function = |key: &str| json!({ "name": name, "description": description, key: schema });
        to_raw(&match self {
            Self::Anthropic => function("input_schema"),
            Self::Gemini => function("parametersJsonSchema"),
            Self::Chat => json!({ "type": "function", "function": function("parameters") }),
            // Left out, `strict` means true.
            Self::Responses => json!({
                "type": "function", "name": name, "description": description, "parameters": schema, "strict": false,
            }),
        })
    }

    pub fn decoder(self) -> Box<dyn Decode> {
        match self {
            Self::Anthropic => Box::<anthropic::stream::Decoder>::default(),
            Self::Responses => Box::<responses::stream::Decoder>::default(),
            Self::Gemini => Box::<gemini::stream::Decoder>::default(),
            Self::Chat => Box::<chat::stream::Decoder>::default(),
        }
    }
}

impl<'a> Prompt<'a> {
    pub fn body(&self) -> Vec<u8> {
        match self.dialect {
            Dialect::Anthropic => anthropic::request::body(self),
            Dialect::Responses => responses::request::body(self),
            Dialect::Gemini => gemini::request::body(self),
            Dialect::Chat => chat::request::body(self),
        }
    }

    pub fn declarations(&self) -> Vec<&'a RawValue> {
        self.tools.iter().map(|tool| tool.declaration(self.dialect)).collect()
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// Newer Claude models put their notes between tool calls in thinking blocks, which are empty unless asked for.
    pub fn wants_progress_notes(&self) -> bool {
        self.dialect == Dialect::Anthropic
            && !self.tools.is_empty()
            && !self.has(Quirk::NoProgressNotes)
            && Claude::named(self.model).is_some_and(|claude| claude.hides_progress_notes())
    }

    /// Claude caches only what is marked, behind a gateway too. Writing to the cache costs extra, and no later step
    /// shares the prefix of a request that has a format.
    pub fn wants_cache_markers(&self) -> bool {
        (self.dialect == Dialect::Anthropic || self.model.contains("claude"))
            && self.format.is_none()
            && !self.has(Quirk::NoCacheMarkers)
    }
}
