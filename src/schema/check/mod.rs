//! Validation against the schema as the caller wrote it, in bounded time and memory.

pub mod cost;
mod format;
mod meter;
mod violation;

use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::Value;

use self::format::FormatCheck;
use self::meter::{CostWeights, Counted, Metered, metered};
pub use self::violation::{MAX_VIOLATIONS, Violation};
use super::dialect::respelt;

#[derive(Debug)]
pub struct Checker {
    validator: Validator<Metered>,
    weights: CostWeights,
}

/// A checker for a few keywords on one value, if they compile.
pub fn leaf(mut keywords: Value) -> Option<Checker> {
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = respelt(pattern).into();
    }
    Checker::new(&keywords, Draft::Draft202012).ok()
}

impl Checker {
    pub fn new(schema: &Value, draft: Draft) -> Result<Self, ValidationError<'static>> {
        jsonschema::options_for::<Metered>()
            .offline()
            .with_draft(draft)
            .should_validate_formats(false)
            .with_keyword("format", |_, name, _| Ok(Box::new(FormatCheck::new(name)?)))
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(200_000))
            .build(schema)
            .map(|validator| Self { validator, weights: CostWeights::of(schema) })
    }

    fn decide(&self, value: &Value) -> Option<bool> {
        metered(self.weights, || self.validator.is_valid(Counted(value)))
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.decide(value) == Some(true)
    }

    /// Empty exactly when the value is valid.
    pub fn violations(&self, value: &Value) -> Vec<Violation> {
        let whole = |rule: &str, message: &str| vec![Violation::new("", rule, message)];
        match self.decide(value) {
            Some(true) => return Vec::new(),
            Some(false) => {}
            None => return whole("cost", "is too large or too deeply nested to check against this schema"),
        }
        let explain = |errors: Option<Vec<_>>| errors.map(|all| violation::explain(&all)).filter(|it| !it.is_empty());
        let first = || self.validator.validate(Counted(value)).err().into_iter().collect();
        explain(metered(self.weights, || self.validator.iter_errors(Counted(value)).collect()))
            .or_else(|| explain(metered(self.weights, first)))
            .unwrap_or_else(|| whole("schema", "does not match the schema, in too many ways to list"))
    }
}
