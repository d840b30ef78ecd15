//! One model of one provider, as the rest of Errand sees it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use ureq::http::Uri;

use super::conversation::send;
use super::dialect::Dialect;
use super::price::{Rates, Tokens};
use super::upstream::Upstream;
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
    /// These two are learnt from the server's refusals.
    pub sees_images: AtomicBool,
    pub like_openai: AtomicBool,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Model {
    pub(super) fn new(upstream: Arc<Upstream>, id: &str, context_window: Option<u32>, rates: Option<Rates>) -> Self {
        Self(Arc::new(ModelInner {
            name: format!("{}/{id}", upstream.dialect.provider()),
            id: id.into(),
            uri: upstream.uri(id),
            sees_images: true.into(),
            like_openai: upstream.is_openai().into(),
            upstream,
            rates,
            context_window,
        }))
    }

    /// With its provider, as in `ERRAND_MODEL`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn rules(&self) -> &'static Rules {
        self.0.upstream.dialect.rules()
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
        self.0.upstream.dialect.max_tools()
    }

    /// Waits until the provider's rate limit leaves room for a call.
    pub async fn admit(&self) -> Permit {
        self.0.upstream.throttle.admit().await
    }

    /// How many calls to this provider have succeeded, probes aside.
    pub fn served(&self) -> u64 {
        self.0.upstream.throttle.served()
    }

    /// Asks whether the provider takes the schema. Any reply will do, since thinking usually leaves it empty.
    pub async fn probe(&self, permit: Permit, plan: &Plan, meter: &Meter) -> Result<Reply, Failure> {
        let closing = &[(Role::User, PROBE_TEXT)];
        let call = Call { closing, format: Some(plan), max_tokens: Some(PROBE_TOKENS), ..Call::default() };
        let outcome = self.measured(call, meter, |_| {}).await;
        release(permit, &outcome, false);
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
        let shown = call.format.filter(|_| self.0.upstream.dialect == Dialect::Chat);
        let shown = shown.map(|plan| format!("Answer with JSON that matches this schema:\n{}", plan.wire()));
        let mut closing = Cow::Borrowed(call.closing);
        if let Some(schema) = &shown {
            closing.to_mut().push((Role::User, schema));
        }
        let call = Call { tools: &call.tools[..offered], closing: &closing, ..call };
        let outcome = self.measured(call, meter, on_text).await;
        release(permit, &outcome, true);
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

fn release<T>(permit: Permit, outcome: &Result<T, Failure>, was_work: bool) {
    match outcome {
        Ok(_) => permit.succeeded(was_work),
        Err(failure) if failure.kind == FailureKind::RateLimited => permit.limited(failure.retry_after),
        Err(_) => {}
    }
}
