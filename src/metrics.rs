//! The process's counters. Any layer may add to them, and `/metrics` reads them.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{CounterVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry};

use crate::session::{DeliverableStatus, Outcome, Usage};

const MODEL_SECONDS: &[f64] = &[0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0];
const TOOL_SECONDS: &[f64] = &[0.01, 0.05, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("the names are valid and distinct"));

pub struct Metrics {
    pub registry: Registry,
    runs: IntCounterVec,
    deliverables: IntCounterVec,
    pub corrections: IntCounter,
    model_seconds: HistogramVec,
    model_failures: IntCounterVec,
    tokens: IntCounterVec,
    cost: CounterVec,
    tool_seconds: HistogramVec,
    webhook_attempts: IntCounterVec,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> prometheus::Result<M> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        // These start at zero, so that a rate over them sees the first increase.
        let tally = |name, help, label, values: &[&str]| {
            let counter = counter(name, help, &[label])?;
            values.iter().for_each(|value| counter.with_label_values(&[value]).reset());
            prometheus::Result::Ok(counter)
        };
        let timer = |name, help, labels: &[&str], buckets: &[f64]| {
            add(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels)?)
        };
        let cost = Opts::new("errand_cost_usd_total", "What model calls cost, where the price is known.");
        Ok(Self {
            runs: tally("errand_runs_total", "Turns that ended.", "outcome", &["succeeded", "errored", "cancelled"])?,
            deliverables: tally("errand_deliverables_total", "Deliverables stored.", "status", &["ready", "failed"])?,
            corrections: add(
                &registry,
                IntCounter::new("errand_corrections_total", "Values sent back to be corrected.")?,
            )?,
            model_seconds: timer("errand_model_seconds", "Model calls that succeeded.", &["model"], MODEL_SECONDS)?,
            model_failures: tally(
                "errand_model_failures_total",
                "Model calls that failed.",
                "kind",
                &["Transient", "RateLimited", "Quota", "BadKey", "Overflow", "SchemaRefused", "Rejected"],
            )?,
            tokens: counter("errand_tokens_total", "Tokens used. Input includes cached.", &["model", "kind"])?,
            cost: add(&registry, CounterVec::new(cost, &["model"])?)?,
            tool_seconds: timer("errand_tool_seconds", "Tool calls.", &["tool", "result"], TOOL_SECONDS)?,
            webhook_attempts: tally(
                "errand_webhook_attempts_total",
                "Webhook attempts, by what became of the delivery.",
                "result",
                &["delivered", "retrying", "dropped"],
            )?,
            registry,
        })
    }

    pub fn turn_ended(&self, outcome: Outcome, deliverable: Option<DeliverableStatus>) {
        self.runs.with_label_values(&[format!("{outcome:?}").to_lowercase()]).inc();
        if let Some(status) = deliverable {
            self.deliverables.with_label_values(&[format!("{status:?}").to_lowercase()]).inc();
        }
    }

    pub fn model_answered(&self, model: &str, took: Duration, usage: Usage) {
        self.model_seconds.with_label_values(&[model]).observe(took.as_secs_f64());
        self.used(model, usage);
    }

    pub fn model_failed(&self, model: &str, kind: &str, usage: Usage) {
        self.model_failures.with_label_values(&[kind]).inc();
        // A name that no provider knows uses nothing, so a caller cannot add labels without end.
        if usage.tokens() > 0 {
            self.used(model, usage);
        }
    }

    fn used(&self, model: &str, usage: Usage) {
        let counts = [("input", usage.input_tokens), ("cached", usage.cached_tokens), ("output", usage.output_tokens)];
        for (kind, count) in counts {
            self.tokens.with_label_values(&[model, kind]).inc_by(count);
        }
        if let Some(cost) = usage.cost_usd {
            self.cost.with_label_values(&[model]).inc_by(cost.max(0.0));
        }
    }

    pub fn tool_ran(&self, name: &str, is_error: bool, took: Duration) {
        // Callers choose the names of MCP tools.
        let tool = if name.starts_with("mcp_") { "mcp" } else { name };
        self.tool_seconds.with_label_values(&[tool, if is_error { "error" } else { "ok" }]).observe(took.as_secs_f64());
    }

    pub fn webhook_attempted(&self, failed: bool, will_retry: bool) {
        let result = match (failed, will_retry) {
            (false, _) => "delivered",
            (true, true) => "retrying",
            (true, false) => "dropped",
        };
        self.webhook_attempts.with_label_values(&[result]).inc();
    }
}
