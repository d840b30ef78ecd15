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
    pub cache_points: &'a [usize],
    /// No later request shares its conversation. None does where there is a format.
    pub is_last: bool,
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

    /// Claude caches only what is marked, behind a gateway too. GPT from 5.6 on marks the end of a request by itself,
    /// and finds no shorter prefix unless that is marked. Both charge extra for writing to the cache.
    pub fn wants_cache_markers(&self) -> bool {
        let takes_them = match self.dialect {
            Dialect::Anthropic => true,
            Dialect::Responses => gpt_version(self.model).is_some_and(|version| version >= (5, 6)),
            Dialect::Chat | Dialect::Gemini => self.model.contains("claude"),
        };
        takes_them && !self.has(Quirk::NoCacheMarkers)
    }

    /// The system prompt in parts, each with whether a cache marker follows it.
    pub fn system_parts(&self) -> Vec<(&'a str, bool)> {
        let Some(system) = self.system else { return Vec::new() };
        if !self.wants_cache_markers() || self.cache_points.is_empty() {
            return vec![(system, self.wants_cache_markers() && !self.is_last)];
        }
        let starts = [&0].into_iter().chain(self.cache_points);
        let ends = self.cache_points.iter().map(|end| (*end, true)).chain([(system.len(), false)]);
        starts.zip(ends).map(|(start, (end, is_marked))| (&system[*start..end], is_marked)).collect()
    }
}

/// `gpt-6.2-sol` is (6, 2).
fn gpt_version(model: &str) -> Option<(u32, u32)> {
    let version = model.strip_prefix("gpt-")?.split('-').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    // Azure spells 3.5 as 35.
    Some((major.parse().ok().filter(|major| *major != 35)?, minor.parse().ok()?))
}
