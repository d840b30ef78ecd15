//! The models that Errand knows: their windows, and their list prices on 2027-01-02.
//!
//! The figures are from Pydantic's `genai-prices` 0.4.2.

use super::price::{Rates, Surcharge};

pub struct KnownModel {
    pub id: &'static str,
    pub context_window: u32,
    pub rates: Rates,
}

const HAIKU_LONG: Option<Surcharge> = Some(Surcharge { above: 100_000, input: 5.0, output: 5.0 });
const GROK_LONG: Option<Surcharge> = Some(Surcharge { above: 199_999, input: 2.0, output: 2.0 });
const GPT_LONG: Option<Surcharge> = Some(Surcharge { above: 272_000, input: 2.0, output: 1.5 });

pub const ANTHROPIC: &[KnownModel] = &[
    known("claude-sonnet-5-6", 1_000_000, [2.0, 0.1, 10.0], None),
    known("claude-opus-5-6", 1_000_000, [4.0, 0.2, 20.0], None),
    known("claude-fable-5-2", 1_000_000, [8.0, 0.2, 40.0], None),
    known("claude-mythos-5-2", 1_000_000, [8.0, 0.2, 40.0], None),
    known("claude-haiku-5-5", 1_000_000, [0.1, 0.01, 0.5], HAIKU_LONG),
    known("claude-sonnet-5-5", 1_000_000, [2.0, 0.1, 10.0], None),
    known("claude-opus-5-5", 1_000_000, [4.0, 0.2, 20.0], None),
    known("claude-fable-5-1", 1_000_000, [10.0, 0.25, 50.0], None),
    known("claude-fable-5", 1_000_000, [10.0, 1.0, 50.0], None),
    known("claude-opus-5", 1_000_000, [5.0, 0.5, 25.0], None),
    known("claude-sonnet-5", 1_000_000, [2.0, 0.2, 10.0], None),
    known("claude-opus-4-8", 1_000_000, [5.0, 0.5, 25.0], None),
    known("claude-opus-4-7", 1_000_000, [5.0, 0.5, 25.0], None),
    known("claude-opus-4-6", 1_000_000, [5.0, 0.5, 25.0], None),
    known("claude-sonnet-4-6", 1_000_000, [3.0, 0.3, 15.0], None),
    known("claude-opus-4-5", 200_000, [5.0, 0.5, 25.0], None),
    known("claude-haiku-4-5", 200_000, [1.0, 0.1, 5.0], None),
];

pub const OPENAI: &[KnownModel] = &[
    known("gpt-6.2-sol", 1_050_000, [2.0, 0.1, 10.0], GPT_LONG),
    known("gpt-6.3-astra", 1_050_000, [8.0, 0.4, 40.0], GPT_LONG),
    known("gpt-6.2-astra", 1_050_000, [8.0, 0.4, 40.0], GPT_LONG),
    known("gpt-6.1-sol", 1_050_000, [2.0, 0.1, 10.0], GPT_LONG),
    known("gpt-6.1-terra", 1_050_000, [1.0, 0.05, 5.0], GPT_LONG),
    known("gpt-6-astra", 1_050_000, [10.0, 1.0, 50.0], GPT_LONG),
    known("gpt-6-sol", 1_050_000, [2.0, 0.2, 10.0], GPT_LONG),
    known("gpt-6-luna", 1_050_000, [0.1, 0.01, 0.5], GPT_LONG),
    known("gpt-5.6-sol", 1_050_000, [5.0, 0.5, 30.0], GPT_LONG),
    known("gpt-5.6-terra", 1_050_000, [2.0, 0.2, 12.0], GPT_LONG),
    known("gpt-5.6-luna", 1_050_000, [0.2, 0.02, 1.2], GPT_LONG),
    known("gpt-5.5", 1_000_000, [5.0, 0.5, 30.0], GPT_LONG),
    known("gpt-5.4", 1_050_000, [2.5, 0.25, 15.0], GPT_LONG),
    known("gpt-5.4-mini", 400_000, [0.75, 0.075, 4.5], None),
    known("gpt-5.4-nano", 400_000, [0.2, 0.02, 1.25], None),
];

pub const GEMINI: &[KnownModel] = &[
    known("gemini-3.8-flash", 1_000_000, [1.5, 0.15, 7.5], None),
    known("gemini-4-argon", 1_048_576, [4.0, 0.2, 20.0], None),
    known("gemini-4-carbon", 1_048_576, [4.0, 0.2, 20.0], None),
    known("gemini-4-neon", 1_048_576, [3.0, 0.15, 15.0], None),
    known("gemini-4-hydrogen", 1_048_576, [1.5, 0.075, 7.5], None),
    known("gemini-helium", 1_048_576, [1.5, 0.075, 7.5], None),
    known("gemini-3.7-flash", 1_000_000, [1.5, 0.15, 7.5], None),
    known("gemini-3.6-flash", 1_000_000, [1.5, 0.15, 7.5], None),
    known("gemini-3.5-flash", 1_000_000, [1.5, 0.15, 9.0], None),
    known("gemini-3.5-flash-lite", 1_000_000, [0.3, 0.03, 2.5], None),
];

pub const GROQ: &[KnownModel] = &[
    known("openai/gpt-oss-120b", 131_072, [0.33, 0.17, 0.71], None),
    known("openai/gpt-oss-20b", 131_072, [0.17, 0.09, 0.36], None),
    known("qwen/qwen3.8-27b", 131_072, [0.8, 0.8, 4.0], None),
];

/// At the rates of its peak hours, so that a budget is never passed.
pub const DEEPSEEK: &[KnownModel] = &[
    known("deepseek-flash", 1_000_000, [0.3, 0.006, 1.2], None),
    known("deepseek-v4-pro", 1_000_000, [1.32, 0.044, 3.96], None),
];

pub const MISTRAL: &[KnownModel] = &[
    known("mistral-large-latest", 1_048_576, [0.7, 0.07, 2.1], None),
    known("mistral-large-4", 1_048_576, [0.7, 0.07, 2.1], None),
    known("mistral-medium-3-5", 262_144, [1.5, 0.15, 7.5], None),
    known("mistral-small-2603", 262_144, [0.15, 0.015, 0.6], None),
    known("mistral-5-flash", 1_000_000, [0.21, 0.025, 0.6], None),
];

pub const XAI: &[KnownModel] = &[
    known("grok-4.7", 500_000, [2.0, 0.5, 6.0], GROK_LONG),
    known("grok-4.3", 1_000_000, [1.25, 0.2, 2.5], GROK_LONG),
];

/// `prices` are for input, cached input and output. Every model here that counts cache writes charges a quarter more.
const fn known(id: &'static str, context_window: u32, prices: [f64; 3], surcharge: Option<Surcharge>) -> KnownModel {
    let [input, cache_read, output] = prices;
    KnownModel { id, context_window, rates: Rates { input, cache_read, cache_write: input * 1.25, output, surcharge } }
}

/// Finds a model by its id, a dated snapshot's, or the id that a cloud or a gateway gives it.
pub fn find(catalogs: &[&'static [KnownModel]], id: &str) -> Option<&'static KnownModel> {
    let is_date = |suffix: &str| {
        suffix.starts_with("-20") && suffix.len() >= 9 && suffix.bytes().all(|b| b.is_ascii_digit() || b == b'-')
    };
    [id, &makers_id(id)].into_iter().find_map(|id| {
        let mut models = catalogs.iter().copied().flatten();
        models.find(|known| id.strip_prefix(known.id).is_some_and(|rest| rest.is_empty() || is_date(rest)))
    })
}

/// Undoes the spellings of OpenRouter (`anthropic/claude-sonnet-5.6`), Bedrock (`us.anthropic.claude-…-v1:0`) and
/// Vertex AI (`claude-…@20251001`).
fn makers_id(id: &str) -> String {
    let id = id.rsplit('/').next().unwrap_or(id);
    match id.find("claude-") {
        Some(start) => id[start..].split("-v1").next().unwrap_or(id).replace(['.', '@'], "-"),
        None => id.trim_start_matches("openai.").into(),
    }
}

/// A Claude model, as far as its id tells. What it takes goes by family and version, also for one that is not listed.
pub struct Claude {
    family: String,
    version: (u8, u8),
}

impl Claude {
    pub fn named(id: &str) -> Option<Self> {
        let id = makers_id(id);
        let mut words = id.strip_prefix("claude-")?.split(['-', ':']);
        // Up to Claude 3, the version came before the family.
        let family = words.next().filter(|word| word.parse::<u8>().is_err())?.into();
        let mut number = || words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
        Some(Self { family, version: (number(), number()) })
    }

    pub fn is_after_5_5(&self) -> bool {
        self.version > (5, 5)
    }

    pub fn hides_progress_notes(&self) -> bool {
        matches!(&*self.family, "fable" | "mythos") || self.version >= (5, 5) && self.family != "haiku"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_under_a_clouds_or_a_gateways_id() {
        let cases = [
            ("anthropic/claude-sonnet-5.6", Some("claude-sonnet-5-6")),
            ("global.anthropic.claude-haiku-4-5-20251001-v1:0", Some("claude-haiku-4-5")),
            ("claude-opus-4-5@20251101", Some("claude-opus-4-5")),
            ("openai/gpt-5.4-mini", Some("gpt-5.4-mini")),
            ("claude-sonnet-5-7", None),
            ("openai/gpt-5.4:free", None),
        ];
        for (id, known) in cases {
            assert_eq!(find(&[ANTHROPIC, OPENAI], id).map(|known| known.id), known);
        }
    }

    #[test]
    fn a_date_is_not_a_version() {
        let later = ["claude-opus-5-20260301", "claude-fable-5-2", "us.anthropic.claude-opus-6-v1"];
        assert_eq!(later.map(|id| Claude::named(id).unwrap().is_after_5_5()), [false, false, true]);
        assert!(Claude::named("claude-3-7-sonnet").is_none());
    }
}
