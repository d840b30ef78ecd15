//! The requests that make up one call. Nearly always there is one; there are more when the provider pauses its
//! reply, or refuses something that the request can do without.

use std::sync::atomic::Ordering::Relaxed;

use super::dialect::{Dialect, Prompt};
use super::failure::{ApiError, KnownError};
use super::history::{self, AssistantPart, AssistantTurn, HistoryTurn, Recipient, is_blank, texts};
use super::model::ModelInner;
use super::price::Tokens;
use super::replay::{self, Binding, PlacedItem, ReplayContext};
use super::reply::{CallContext, ReplyBuilder, StreamEnd};
use super::response::ResponseReader;
use super::{Call, Failure, FailureKind, Meter, Reply, StopReason};
use crate::net::Timeouts;
use crate::session::Part;
use crate::session::text::excerpt;

const MAX_REQUESTS: usize = 12;
const MAX_QUOTED_CHARS: usize = 1000;

struct CallState<'a> {
    model: &'a ModelInner,
    call: Call<'a>,
    meter: &'a Meter,
    /// The errors that the request has already been changed for.
    workarounds: Vec<KnownError>,
    /// The reply so far, when the provider wants it back.
    paused: Option<(Vec<Part>, Vec<PlacedItem>)>,
    continuation: Option<String>,
}

pub async fn send(
    model: &ModelInner,
    call: Call<'_>,
    meter: &Meter,
    on_text: Box<dyn FnMut(&str) + Send>,
) -> Result<Reply, Failure> {
    let (upstream, dialect) = (&model.upstream, model.upstream.dialect);
    let mut state = CallState { model, call, meter, workarounds: Vec::new(), paused: None, continuation: None };
    let mut reader = ResponseReader {
        dialect,
        had_format: call.format.is_some(),
        reply: Default::default(),
        meter: meter.clone(),
        on_text,
    };
    for _ in 0..MAX_REQUESTS {
        let mut binding = None;
        let request = || {
            let body;
            (body, binding) = state.body();
            upstream.request(&model.uri, body)
        };
        let timeouts = Timeouts { total: None, idle: dialect.idle_timeout() };
        meter.record(Tokens::default(), 0);
        let sent = upstream.client().send_made(request, timeouts, move |response| {
            let ending = reader.read(response);
            (reader, ending)
        });
        let ending;
        (reader, ending) = sent.await.map_err(|error| {
            meter.close(false);
            let message = format!("no answer from {}: {error}", upstream.origin());
            state.failure(ApiError::new(FailureKind::Transient, message))
        })?;
        meter.close(ending.is_ok());
        if let Some(stop) = state.conclude(ending, &reader.reply)? {
            return Ok(state.reply(reader.reply, stop, binding));
        }
    }
    Err(state.failure(ApiError::new(FailureKind::Transient, "the reply kept pausing and never ended")))
}

impl CallState<'_> {
    /// The next request, and what its reply's reasoning will be bound to. Without tools, reasoning is neither sent nor kept.
    fn body(&self) -> (Vec<u8>, Option<Binding>) {
        let (model, call, dialect) = (self.model, self.call, self.model.upstream.dialect);
        let reader = Recipient { dialect, tools: call.tools, sees_images: model.sees_images.load(Relaxed) };
        let mut turns = history::fit(call.history, call.closing, reader);
        let context = ReplayContext {
            model: &model.name,
            dialect,
            system: call.system,
            tools: call.tools,
            // Claude binds its reasoning behind a gateway too.
            binds: dialect == Dialect::Anthropic || model.id.contains("claude"),
            withhold: self.workarounds.contains(&KnownError::Reasoning),
        };
        let binding = (!call.tools.is_empty()).then(|| replay::restore(&mut turns, &context));
        if let Some((parts, items)) = &self.paused {
            let parts = texts(parts).map(AssistantPart::Text).collect();
            turns.push(HistoryTurn::Assistant(AssistantTurn { parts, replay: None, items: items.clone() }));
        }
        let prompt = Prompt {
            model: &model.id,
            system: Some(call.system).filter(|system| !is_blank(system)),
            turns: &turns,
            tools: call.tools,
            format: call.format.map(|plan| plan.wire()),
            max_tokens: call.max_tokens,
            cache_key: Some(call.cache_key).filter(|key| !key.is_empty()),
            like_openai: model.like_openai.load(Relaxed),
            continuation: self.continuation.as_deref(),
        };
        (dialect.body(&prompt), binding)
    }

    /// How the reply stopped, or `None` if it takes another request.
    fn conclude(
        &mut self,
        ending: Result<StreamEnd, ApiError>,
        builder: &ReplyBuilder,
    ) -> Result<Option<StopReason>, Failure> {
        Ok(match ending {
            Ok(StreamEnd::Stop(StopReason::Refused(why))) => Some(StopReason::Refused(self.quote(&why))),
            Ok(StreamEnd::Stop(stop)) => Some(stop),
            Ok(StreamEnd::Continues(token)) => {
                self.continuation = Some(token);
                None
            }
            Ok(StreamEnd::Paused) => {
                let (parts, items) = builder.clone().assemble(&StopReason::Done, &self.call_context());
                // Calls must be answered before the model can go on.
                let has_calls = texts(&parts).count() < parts.len();
                self.paused = (!parts.is_empty()).then_some((parts, items));
                has_calls.then_some(StopReason::Done)
            }
            Err(error) => match error.known {
                Some(KnownError::OutputLimit) => Some(StopReason::CutOff),
                Some(KnownError::Policy) => Some(StopReason::Refused(self.quote(&error.message))),
                Some(known) if error.status.is_some() && !self.workarounds.contains(&known) => {
                    self.work_around(known, &error);
                    None
                }
                _ => return Err(self.failure(error)),
            },
        })
    }

    fn work_around(&mut self, known: KnownError, error: &ApiError) {
        tracing::info!(model = self.model.name, error = self.quote(&error.message), "changing a refused request");
        self.workarounds.push(known);
        match known {
            KnownError::Images => self.model.sees_images.store(false, Relaxed),
            KnownError::MaxTokensField => self.model.like_openai.store(true, Relaxed),
            _ => {}
        }
    }

    fn reply(&self, builder: ReplyBuilder, stop: StopReason, binding: Option<Binding>) -> Reply {
        let (mut parts, items) = builder.assemble(&stop, &self.call_context());
        if self.call.format.is_some() {
            // Commentary may come before the value.
            parts = parts.into_iter().rfind(|part| matches!(part, Part::Text { .. })).into_iter().collect();
        }
        let replay = binding.and_then(|binding| binding.seal(&self.model.name, &parts, &items));
        Reply { parts, replay, stop, usage: self.meter.usage() }
    }

    fn call_context(&self) -> CallContext<'_> {
        CallContext { dialect: self.model.upstream.dialect, history: self.call.history, tools: self.call.tools }
    }

    fn failure(&self, error: ApiError) -> Failure {
        let what = match error.kind {
            FailureKind::Transient => "failed".into(),
            FailureKind::RateLimited => "is rate-limited".into(),
            FailureKind::Quota => "is out of quota or credit".into(),
            FailureKind::BadKey => format!("did not accept {}", self.model.upstream.dialect.key_variable()),
            FailureKind::Overflow => "was sent more than it can take".into(),
            FailureKind::SchemaRefused => "refused the output schema".into(),
            FailureKind::Rejected if error.status == Some(404) => {
                format!("was not found; check the model's name and {}", self.model.upstream.dialect.base_variable())
            }
            FailureKind::Rejected => "rejected the request".into(),
        };
        let status = error.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let message = if is_blank(&error.message) { "no reason was given".into() } else { self.quote(&error.message) };
        let message = format!("{} {what}{status}: {message}", self.model.name);
        Failure { kind: error.kind, message, retry_after: error.retry_after, usage: self.meter.usage() }
    }

    fn quote(&self, message: &str) -> String {
        excerpt(&self.model.upstream.redact(message), MAX_QUOTED_CHARS)
    }
}
