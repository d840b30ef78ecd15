//! The four wire dialects, and what differs between them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use super::history::HistoryTurn;
use super::reply::Decode;
use super::wire::to_raw;
use super::{ToolSpec, anthropic, chat, gemini, responses};
use crate::schema::Rules;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Anthropic,
    Responses,
    Gemini,
    Chat,
}

/// Everything that goes into a request body.
pub struct Prompt<'a> {
    /// The provider's own id of the model.
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub turns: &'a [HistoryTurn<'a>],
    pub tools: &'a [Arc<ToolSpec>],
    pub format: Option<&'a RawValue>,
    pub max_tokens: Option<u32>,
    pub cache_key: Option<&'a str>,
    /// The Chat server is OpenAI's or as strict: it wants `max_completion_tokens` and knows `prompt_cache_key`.
    pub like_openai: bool,
    /// Where a Gemini reply left off.
    pub continuation: Option<&'a str>,
}

impl Dialect {
    /// In the order in which a key picks the default model.
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Responses, Self::Gemini, Self::Chat];

    pub fn named(provider: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dialect| dialect.provider().eq_ignore_ascii_case(provider.trim()))
    }

    /// What stands before the slash in a model's name.
    pub fn provider(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Responses => "openai",
            Self::Gemini => "gemini",
            Self::Chat => "openai-compatible",
        }
    }

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Responses | Self::Chat => "OPENAI_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
        }
    }

    pub fn base_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Responses | Self::Chat => "OPENAI_BASE_URL",
            Self::Gemini => "GOOGLE_GEMINI_BASE_URL",
        }
    }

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

    pub fn body(self, prompt: &Prompt) -> Vec<u8> {
        match self {
            Self::Anthropic => anthropic::request::body(prompt),
            Self::Responses => responses::request::body(prompt),
            Self::Gemini => gemini::request::body(prompt),
            Self::Chat => chat::request::body(prompt),
        }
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
    pub fn declarations(&self, dialect: Dialect) -> Vec<&'a RawValue> {
        self.tools.iter().map(|tool| tool.declaration(dialect)).collect()
    }
}

/// The schema rules of a provider, named alone (`anthropic`) or with a model (`openai/gpt-6.2-sol`).
pub fn rules_for(provider: &str) -> Option<&'static Rules> {
    Dialect::named(provider.split('/').next()?).map(Dialect::rules)
}
