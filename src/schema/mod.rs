//! A caller's JSON Schema: compile, project for a provider, fold back, validate. No I/O.
//!
//! `document` reads the schema as written, `shape` puts it in normal form, and `plan` fits that to
//! one provider's [`Rules`]. `check` validates, always against the original.

mod answer;
mod check;
mod dialect;
mod document;
mod intake;
mod kinds;
mod loose;
mod outline;
mod partial;
mod pattern;
mod plan;
mod rules;
mod shape;
mod text;
mod tight;

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;

pub use self::answer::closing_json;
pub use self::check::Violation;
use self::document::Document;
use self::intake::Compiled;
pub use self::intake::{MAX_BYTES, SchemaError};
pub use self::loose::{Blanks, tidy_arguments};
pub use self::outline::{Outline, Provenance};
pub use self::plan::{Plan, Unfolded};
pub use self::rules::Rules;
pub use self::text::{pointer_segment, punctuation, segment_name};

/// How much schema text the cache stands for. Validators and plans take some tens of times as much.
const CACHE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Schema>> for BySize {
    fn weight(&self, text: &String, schema: &Arc<Schema>) -> u64 {
        // A short schema can still have large plans or patterns.
        (text.len() as u64).max(8 * 1024) + schema.compiled.pattern_weight / 2
    }
}

static COMPILED: LazyLock<Cache<String, Arc<Schema>, BySize>> =
    LazyLock::new(|| Cache::with_weighter(64, CACHE_BYTES, BySize));

/// An accepted `outputSchema`.
#[derive(Debug)]
pub struct Schema {
    source: Value,
    compiled: Compiled,
    plans: Mutex<Vec<(&'static str, Arc<Plan>)>>,
}

impl Schema {
    /// Runs every intake check on compact JSON. A schema seen lately costs one hash.
    pub fn compile(text: &str) -> Result<Arc<Self>, SchemaError> {
        COMPILED.get_or_insert_with(text, || {
            let (source, compiled) = intake::accept(text)?;
            Ok(Arc::new(Self { source, compiled, plans: Mutex::default() }))
        })
    }

    /// A schema and its projection, if both are at hand without any work.
    pub fn cached(text: &str, rules: &Rules) -> Option<(Arc<Self>, Arc<Plan>)> {
        let schema = COMPILED.get(text)?;
        let plan = schema.plans.try_lock()?.iter().find(|(name, _)| *name == rules.name)?.1.clone();
        Some((schema, plan))
    }

    /// The projection for one provider, made on first use.
    pub fn plan(&self, rules: &'static Rules) -> Arc<Plan> {
        let mut plans = self.plans.lock();
        if let Some((_, plan)) = plans.iter().find(|(name, _)| *name == rules.name) {
            return Arc::clone(plan);
        }
        let plan = Arc::new(Plan::new(&Document::new(&self.source, self.compiled.draft), rules));
        plans.push((rules.name, Arc::clone(&plan)));
        plan
    }

    /// How a value in the caller's own shape misses the schema: a short list, empty if it is valid.
    pub fn violations(&self, value: &Value) -> Vec<Violation> {
        if !value.is_object() {
            let message = format!("{} is not an object", text::clip(&value.to_string(), 80));
            return vec![Violation::new("", "type", &message)];
        }
        self.compiled.checker.violations(value)
    }

    /// As [`Self::read`], for a model that was shown the schema itself.
    pub fn read_plain(&self, text: &str) -> Result<Value, Vec<Violation>> {
        let answer = answer::parse(text).map_err(|fault| vec![fault])?;
        let faults = self.faults(&answer, text);
        if faults.is_empty() { Ok(answer) } else { Err(faults) }
    }

    fn faults(&self, value: &Value, text: &str) -> Vec<Violation> {
        match answer::losses(value, text) {
            losses if losses.is_empty() => self.violations(value),
            losses => losses,
        }
    }

    /// Turns a model's answer into a value that matches the schema, or says why it is not one.
    pub fn read(&self, plan: &Plan, text: &str) -> Result<Value, Vec<Violation>> {
        let answer = answer::parse(text).map_err(|fault| vec![fault])?;
        let folded = plan.folded(&answer);
        // A server that ignores the format may answer in the caller's own shape, nulls and all.
        if folded.maybe_unencoded && self.faults(&answer, text).is_empty() {
            return Ok(answer);
        }
        let violations = if folded.faults.is_empty() { self.faults(&folded.value, text) } else { folded.faults };
        if violations.is_empty() { Ok(folded.value) } else { Err(violations) }
    }
}
