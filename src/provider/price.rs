//! Tokens, and what they cost.

use std::str::FromStr;

use serde::Deserialize;

use super::settings::canonical;
use crate::session::{Usage, policy};

/// Tokens as a provider counted them for one request.
#[derive(Clone, Copy, Default)]
pub struct Tokens {
    /// Those read from and written to the cache included.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// Reasoning included.
    pub output: u64,
}

/// Usage in either of OpenAI's dialects. Some servers send both spellings at once.
#[derive(Deserialize)]
pub struct OpenAiUsage {
    input_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    output_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    /// DeepSeek's count of cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    input_tokens_details: Option<CacheUsage>,
    prompt_tokens_details: Option<CacheUsage>,
}

#[derive(Default, Deserialize)]
struct CacheUsage {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl From<OpenAiUsage> for Tokens {
    fn from(usage: OpenAiUsage) -> Self {
        let cache = usage.prompt_tokens_details.or(usage.input_tokens_details).unwrap_or_default();
        let input = usage.prompt_tokens.or(usage.input_tokens).unwrap_or(0);
        let output = usage.completion_tokens.or(usage.output_tokens).unwrap_or(0);
        Self {
            input,
            cache_read: cache.cached_tokens.or(usage.prompt_cache_hit_tokens).unwrap_or(0),
            cache_write: cache.cache_write_tokens.unwrap_or(0),
            // xAI counts reasoning only in the total.
            output: output.max(usage.total_tokens.unwrap_or(0).saturating_sub(input)),
        }
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
    pub surcharge: Option<Surcharge>,
}

/// Factors on a whole request whose input is longer than `above` tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Surcharge {
    pub above: u64,
    pub input: f64,
    pub output: f64,
}

impl Tokens {
    pub fn priced(self, rates: Option<Rates>) -> Usage {
        Usage {
            input_tokens: self.input,
            cached_tokens: self.cache_read,
            output_tokens: self.output,
            cost_usd: rates.map(|rates| self.cost(rates)),
            estimated: false,
        }
    }

    fn cost(self, rates: Rates) -> f64 {
        let uncached = self.input.saturating_sub(self.cache_read).saturating_sub(self.cache_write);
        let input = uncached as f64 * rates.input
            + self.cache_read as f64 * rates.cache_read
            + self.cache_write as f64 * rates.cache_write;
        let output = self.output as f64 * rates.output;
        match rates.surcharge.filter(|surcharge| self.input > surcharge.above) {
            Some(surcharge) => (input * surcharge.input + output * surcharge.output) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}

/// An operator's price for a model: `NAME=INPUT:CACHED:OUTPUT[:CACHE_WRITE]`. The name may end in `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    models: String,
    rates: Rates,
}

impl Price {
    pub(super) fn pattern(&self) -> &str {
        &self.models
    }

    pub(super) fn of(&self, model: &str) -> Option<Rates> {
        policy::matches(&self.models, &canonical(model)).then_some(self.rates)
    }
}

impl FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "must be MODEL=INPUT:CACHED:OUTPUT in US dollars per million tokens, \
                            such as openai-compatible/qwen3=3:0.3:15";
        let (models, rates) = text.rsplit_once('=').ok_or(FORM)?;
        let models = canonical(models);
        if !models.contains(['/', '*']) {
            return Err(FORM);
        }
        let rate = |text: &str| text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0);
        let rates: Vec<f64> = rates.split(':').map(rate).collect::<Option<_>>().ok_or(FORM)?;
        let (input, cache_read, output, cache_write) = match rates[..] {
            // Providers that count cache writes at all charge a quarter more for them.
            [input, cached, output] => (input, cached, output, input * 1.25),
            [input, cached, output, cache_write] => (input, cached, output, cache_write),
            _ => return Err(FORM),
        };
        Ok(Self { models, rates: Rates { input, cache_read, cache_write, output, surcharge: None } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_rate_and_long_prompts_a_surcharge() {
        let rates = "openai/*=2:0.5:10".parse::<Price>().unwrap().of("OpenAI/x").unwrap();
        let tokens = Tokens { input: 4_000_000, cache_read: 2_000_000, cache_write: 1_000_000, output: 100_000 };
        assert_eq!(tokens.cost(rates), 2.0 + 1.0 + 2.5 + 1.0);
        let above = |above| Rates { surcharge: Some(Surcharge { above, input: 2.0, output: 1.5 }), ..rates };
        assert_eq!([tokens.cost(above(4_000_000)), tokens.cost(above(3_999_999))], [6.5, 12.5]);
    }
}
