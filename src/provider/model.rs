//! One model of one provider, as the rest of Errand sees it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ureq::http::Uri;

use super::catalog::Claude;
use super::conversation::send;
use super::dialect::Dialect;
use super::price::{Rates, Tokens};
use super::quirk::Quirk;
use super::upstream::Upstream;
use super::vendor::Vendor;
use super::{Call, Failure, FailureKind, Meter, Permit, Reply};
use crate::metrics::METRICS;
use crate::schema::{Plan, Rules};
use crate::session::Role;

const PROBE_TOKENS: u32 = 16;
const PROBE_TEXT: &str = "Give any example.";

#[derive(Clone)]
pub struct Model(Arc<ModelInner>);

/// A model at its provider.
pub struct ModelInner {
    pub name: String,
    /// The name without the provider.
    pub id: String,
    pub uri: Uri,
    pub upstream: Arc<Upstream>,
    pub rates: Option<Rates>,
    context_window: Option<u32>,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// For a report: the name, the dialect and the host.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?} dialect at {})", self.name(), self.0.upstream.vendor.dialect, self.0.upstream.origin())
    }
}

impl Model {
    pub(super) fn new(
        upstream: Arc<Upstream>,
        name: String,
        id: &str,
        window: Option<u32>,
        rates: Option<Rates>,
    ) -> Self {
        Self(Arc::new(ModelInner {
            name,
            id: id.into(),
            uri: upstream.uri(id),
            upstream,
            rates,
            context_window: window,
        }))
    }

    /// Whether both are the same model of the same provider, however each was spelt.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.upstream, &other.0.upstream) && self.0.id == other.0.id
    }

    /// With its provider, as in `ERRAND_MODEL`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn rules(&self) -> &'static Rules {
        rules(&self.0.upstream.vendor, &self.0.id)
    }

    /// Whether it has a native output format, as far as is known. A call that shows otherwise fails with
    /// [`FailureKind::NoFormat`].
    pub fn has_format(&self) -> bool {
        !self.0.upstream.quirks(&self.0.id).contains(&Quirk::NoFormat)
    }

    pub fn context_window(&self) -> Option<u32> {
        self.0.context_window
    }

    pub fn has_price(&self) -> bool {
        self.0.rates.is_some()
    }

    /// In US dollars, with none of the input cached.
    pub fn cost(&self, input_tokens: u64, output_tokens: u64) -> Option<f64> {
        Tokens { input: input_tokens, output: output_tokens, ..Tokens::default() }.priced(self.0.rates).cost_usd
    }

    /// A meter for one call.
    pub fn meter(&self, estimated_input_tokens: u64) -> Meter {
        Meter::new(self.0.rates, estimated_input_tokens)
    }

    /// Tools past this many are not declared.
    pub fn max_tools(&self) -> usize {
        self.0.upstream.vendor.dialect.max_tools()
    }

    /// Waits until the provider's rate limit leaves room for a call.
    pub async fn admit(&self) -> Permit {
        self.0.upstream.throttle.admit().await
    }

    /// Asks whether the provider takes the schema. Any reply will do, since thinking usually leaves it empty.
    pub async fn probe(&self, permit: Permit, plan: &Plan, meter: &Meter) -> Result<Reply, Failure> {
        let closing = &[(Role::User, PROBE_TEXT)];
        let call = Call { closing, format: Some(plan), max_tokens: Some(PROBE_TOKENS), ..Call::default() };
        let outcome = self.measured(call, meter, |_| {}).await;
        release(permit, &outcome);
        outcome
    }

    /// Makes one call and does not retry it. `on_text` runs on a network thread. Dropping the future hangs up.
    pub async fn complete(
        &self,
        permit: Permit,
        call: Call<'_>,
        meter: &Meter,
        on_text: impl FnMut(&str) + Send + 'static,
    ) -> Result<Reply, Failure> {
        let offered = if call.format.is_some() { 0 } else { call.tools.len().min(self.max_tools()) };
        // Servers such as llama.cpp and vLLM only mask tokens by the schema: their model never reads it.
        let shown = call.format.filter(|_| self.0.upstream.vendor.dialect == Dialect::Chat);
        let shown = shown.map(|plan| format!("Answer with JSON that matches this schema:\n{}", plan.wire()));
        let mut closing = Cow::Borrowed(call.closing);
        if let Some(schema) = &shown {
            closing.to_mut().push((Role::User, schema));
        }
        let call = Call { tools: &call.tools[..offered], closing: &closing, ..call };
        let outcome = self.measured(call, meter, on_text).await;
        release(permit, &outcome);
        outcome
    }

    async fn measured(
        &self,
        call: Call<'_>,
        meter: &Meter,
        on_text: impl FnMut(&str) + Send + 'static,
    ) -> Result<Reply, Failure> {
        let began = Instant::now();
        let outcome = send(&self.0, call, meter, Box::new(on_text)).await;
        match &outcome {
            Ok(reply) => METRICS.model_answered(self.name(), began.elapsed(), reply.usage),
            Err(failure) => METRICS.model_failed(self.name(), &format!("{:?}", failure.kind), failure.usage),
        }
        outcome
    }
}

fn release<T>(permit: Permit, outcome: &Result<T, Failure>) {
    match outcome {
        Ok(_) => permit.succeeded(),
        Err(failure) if failure.kind == FailureKind::RateLimited => permit.limited(failure.retry_after),
        Err(_) => {}
    }
}

/// The schema rules of a built-in provider, named alone (`anthropic`) or with a model (`openai/gpt-6.2-sol`).
pub fn rules_for(name: &str) -> Option<&'static Rules> {
    let (provider, id) = name.trim().split_once('/').unwrap_or((name.trim(), ""));
    Vendor::serving(provider, id).map(|vendor| rules(vendor, id))
}

fn rules(vendor: &Vendor, id: &str) -> &'static Rules {
    match Claude::named(id) {
        Some(claude) if claude.is_after_5_5() && vendor.quirks.contains(&Quirk::NoSchemaCaps) => Rules::LATER_CLAUDE,
        // A gateway hands the schema on to Claude, but may first hold it to the rules of its own dialect.
        Some(claude) if claude.is_after_5_5() || vendor.dialect != Dialect::Anthropic => Rules::HOSTED_CLAUDE,
        _ => vendor.dialect.rules(),
    }
}
