//! The models that Errand knows: their windows, and their list prices on 2027-01-02.
//!
//! The figures are from Pydantic's `genai-prices` 0.4.2. The first model of each provider is its default.

use super::dialect::Dialect;
use super::price::{Rates, Surcharge};

pub struct KnownModel {
    pub id: &'static str,
    pub context_window: u32,
    pub rates: Rates,
}

const HAIKU_LONG: Option<Surcharge> = Some(Surcharge { above: 100_000, input: 5.0, output: 5.0 });
const GPT_LONG: Option<Surcharge> = Some(Surcharge { above: 272_000, input: 2.0, output: 1.5 });

const ANTHROPIC: &[KnownModel] = &[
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

const OPENAI: &[KnownModel] = &[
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

const GEMINI: &[KnownModel] = &[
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

/// `prices` are for input, cached input and output. Every model here that counts cache writes charges a quarter more.
const fn known(id: &'static str, context_window: u32, prices: [f64; 3], surcharge: Option<Surcharge>) -> KnownModel {
    let [input, cache_read, output] = prices;
    KnownModel { id, context_window, rates: Rates { input, cache_read, cache_write: input * 1.25, output, surcharge } }
}

pub fn models(dialect: Dialect) -> &'static [KnownModel] {
    match dialect {
        Dialect::Anthropic => ANTHROPIC,
        Dialect::Responses => OPENAI,
        Dialect::Gemini => GEMINI,
        Dialect::Chat => &[],
    }
}

/// Finds a model by its id or by a dated snapshot's, such as `claude-haiku-4-5-20251001`.
pub fn find(dialect: Dialect, id: &str) -> Option<&'static KnownModel> {
    let is_date = |suffix: &str| {
        suffix.starts_with("-20") && suffix.len() >= 9 && suffix.bytes().all(|b| b.is_ascii_digit() || b == b'-')
    };
    models(dialect).iter().find(|known| id.strip_prefix(known.id).is_some_and(|rest| rest.is_empty() || is_date(rest)))
}
