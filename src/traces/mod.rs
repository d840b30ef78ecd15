//! OpenTelemetry traces, by the GenAI conventions. Nothing here runs unless a collector is set.
//!
//! A turn can outlive the process, so its span is not held in memory. Its ids follow from the request's id, and it is
//! written when the turn ends.

mod content;
mod export;

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SamplingDecision, SpanData, SpanProcessor};
use sha2::{Digest, Sha256};

pub use export::{Collector, flush};

use self::export::TRACER;
use crate::session::{Envelope, Message, Outcome, Part, Role, Timestamp, ToolResult, Usage};

/// Reads a W3C `traceparent`.
fn parse(traceparent: &str) -> Option<SpanContext> {
    let [version, trace, span, flags, ref later @ ..] = traceparent.trim().split('-').collect::<Vec<_>>()[..] else {
        return None;
    };
    let lengths = [version, trace, span, flags].map(|field| hex::decode(field).map_or(0, |bytes| bytes.len()));
    if lengths != [1, 16, 8, 1] || version == "ff" || (version == "00" && !later.is_empty()) {
        return None;
    }
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()? & 1);
    let (trace, span) = (TraceId::from_hex(trace).ok()?, SpanId::from_hex(span).ok()?);
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
}

fn format(context: &SpanContext) -> String {
    format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags())
}

/// The conventions' name for a provider, where it is not ours.
fn well_known_name(provider: &str) -> &str {
    match provider {
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "vertex" => "gcp.vertex_ai",
        "xai" => "x_ai",
        other => other,
    }
}

/// A caller's `traceparent` as it is to be stored: only a valid one, and only while traces are on.
pub fn accept(traceparent: Option<&str>) -> Option<String> {
    TRACER.get().and(traceparent).and_then(parse).as_ref().map(format)
}

/// One turn's place in a trace.
#[derive(Clone)]
pub struct TurnTrace {
    context: SpanContext,
    parent: SpanId,
    envelope: Envelope,
}

impl TurnTrace {
    /// `None` while traces are off.
    pub fn of(envelope: &Envelope, traceparent: Option<&str>) -> Option<Self> {
        let tracer = TRACER.get()?;
        let hash = Sha256::digest(&envelope.request_id.0);
        let (span, trace) = (SpanId::from_bytes(*hash.first_chunk()?), TraceId::from_bytes(*hash.last_chunk()?));
        let parent = traceparent.and_then(parse);
        let trace = parent.as_ref().map_or(trace, SpanContext::trace_id);
        let caller = parent.clone().map(|parent| Context::new().with_remote_span_context(parent));
        let sampled = tracer.sampler.should_sample(caller.as_ref(), trace, "", &SpanKind::Internal, &[], &[]);
        let flags = TraceFlags::default().with_sampled(sampled.decision == SamplingDecision::RecordAndSample);
        let context = SpanContext::new(trace, span, flags, false, TraceState::NONE);
        Some(Self { context, parent: parent.map_or(SpanId::INVALID, |it| it.span_id()), envelope: envelope.clone() })
    }

    /// What makes a sub-agent's turn a child of this one.
    pub fn traceparent(&self) -> String {
        format(&self.context)
    }

    /// The turn's own span, from its acceptance on.
    pub fn agent(&self, is_child: bool, accepted_at: Timestamp, outcome: Outcome, usage: Usage) -> OpenSpan {
        let name = if is_child { "sub-agent" } else { "errand" };
        let mut span = self.open("invoke_agent", name, SpanKind::Internal);
        if let Some(data) = &mut span.0 {
            (data.span_context, data.parent_span_id) = (self.context.clone(), self.parent);
            data.start_time = SystemTime::UNIX_EPOCH + Duration::from_millis(accepted_at.0 as u64);
        }
        span.set("gen_ai.agent.name", name);
        span.set("errand.request.id", self.envelope.request_id.0.clone());
        span.set_usage(usage);
        match outcome {
            Outcome::Succeeded => {}
            Outcome::Errored => span.fail("errored"),
            Outcome::Cancelled => span.fail("cancelled"),
        }
        span
    }

    /// A call of `model`, which is named as in `ERRAND_MODEL`. If the span is dropped, the call was cancelled.
    pub fn chat(&self, model: &str) -> ChatSpan {
        let (provider, model) = model.split_once('/').unwrap_or(("", model));
        let mut span = self.open("chat", model, SpanKind::Client);
        span.set("gen_ai.provider.name", well_known_name(provider).to_owned());
        span.set("gen_ai.request.model", model.to_owned());
        ChatSpan(span)
    }

    /// A call that has just given `result`, which is already redacted.
    pub fn tool(&self, result: &ToolResult) -> OpenSpan {
        let mut span = self.open("execute_tool", &result.name, SpanKind::Internal);
        if let Some(data) = &mut span.0 {
            data.start_time -= Duration::from_millis(result.duration_ms);
        }
        span.set("gen_ai.tool.name", result.name.clone());
        span.set("gen_ai.tool.call.id", result.call_id.clone());
        span.set("gen_ai.tool.type", if result.name.starts_with("mcp_") { "extension" } else { "function" });
        span.set_content("gen_ai.tool.call.result", || result.output.clone());
        if result.is_error {
            span.fail("tool_error");
        }
        span
    }

    fn open(&self, operation: &'static str, subject: &str, span_kind: SpanKind) -> OpenSpan {
        let (id, now) = (SpanId::from(rand::random::<u64>().max(1)), SystemTime::now());
        OpenSpan(self.context.is_sampled().then(|| SpanData {
            span_context: SpanContext::new(self.context.trace_id(), id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: self.context.span_id(),
            parent_span_is_remote: false,
            span_kind,
            name: format!("{operation} {subject}").into(),
            start_time: now,
            end_time: now,
            attributes: vec![
                KeyValue::new("gen_ai.operation.name", operation),
                KeyValue::new("gen_ai.conversation.id", self.envelope.session_id.0.clone()),
                KeyValue::new("errand.run.id", self.envelope.run_id.0.clone()),
            ],
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("errand").build(),
        }))
    }
}

/// Empty where the turn is not sampled. Nothing is exported before `end`.
#[must_use]
pub struct OpenSpan(Option<SpanData>);

impl OpenSpan {
    /// Never blocks: a span that finds the queue full is dropped.
    pub fn end(&mut self) {
        if let (Some(data), Some(tracer)) = (self.0.take(), TRACER.get()) {
            tracer.processor.on_end(SpanData { end_time: SystemTime::now(), ..data });
        }
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<opentelemetry::Value>) {
        if let Some(data) = &mut self.0 {
            data.attributes.push(KeyValue::new(name, value));
        }
    }

    /// Only the kind leaves, since an error's text can quote a prompt.
    fn fail(&mut self, kind: &str) {
        self.set("error.type", kind.to_owned());
        self.0.iter_mut().for_each(|data| data.status = Status::error(kind.to_owned()));
    }

    fn set_usage(&mut self, usage: Usage) {
        self.set("gen_ai.usage.input_tokens", usage.input_tokens as i64);
        self.set("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens as i64);
        self.set("gen_ai.usage.output_tokens", usage.output_tokens as i64);
        usage.cost_usd.into_iter().for_each(|cost| self.set("gen_ai.usage.cost", cost));
    }

    fn set_content(&mut self, name: &'static str, content: impl FnOnce() -> String) {
        if self.0.is_some() && TRACER.get().is_some_and(|tracer| tracer.captures_content) {
            self.set(name, content());
        }
    }
}

pub struct ChatSpan(OpenSpan);

impl ChatSpan {
    pub fn set_input(&mut self, system: &str, history: &[Message], closing: &[(Role, &str)]) {
        self.0.set_content("gen_ai.system_instructions", || content::instructions(system));
        self.0.set_content("gen_ai.input.messages", || content::input(history, closing));
    }

    /// `outcome` is the reply's parts and why it stopped, or the kind of failure.
    pub fn finish(mut self, usage: Usage, outcome: Result<(&[Part], &'static str), String>) {
        self.0.set_usage(usage);
        match outcome {
            Ok((parts, reason)) => {
                let reasons = opentelemetry::Array::String(vec![reason.into()]);
                self.0.set("gen_ai.response.finish_reasons", opentelemetry::Value::Array(reasons));
                self.0.set_content("gen_ai.output.messages", || content::output(parts, reason));
            }
            Err(kind) => self.0.fail(&kind),
        }
        self.0.end();
    }
}

impl Drop for ChatSpan {
    fn drop(&mut self) {
        self.0.fail("cancelled");
        self.0.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_continued() {
        let (trace, span) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        let read = |text: String| parse(&text).as_ref().map(format);
        assert_eq!(read(format!(" 00-{trace}-{span}-03")), Some(format!("00-{trace}-{span}-01")));
        assert_eq!(read(format!("01-{trace}-{span}-00-later")), Some(format!("00-{trace}-{span}-00")));
        for (version, trace, end) in
            [("ff", trace, "01"), ("00", trace, "01-x"), ("00", "1", "01"), ("00", &"0".repeat(32), "01")]
        {
            assert_eq!(read(format!("{version}-{trace}-{span}-{end}")), None);
        }
    }
}
