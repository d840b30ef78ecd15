//! The requests that make up one call. Nearly always there is one; there are more when the provider pauses its
//! reply, or refuses something that the request can do without.

use bytes::Bytes;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderValue, Request};

use super::dialect::{Dialect, Prompt};
use super::failure::ApiError;
use super::history::{self, AssistantPart, AssistantTurn, HistoryTurn, Recipient, ShownImages, is_blank, texts};
use super::model::ModelInner;
use super::price::Tokens;
use super::quirk::{Quirk, accepted_effort};
use super::replay::{self, Binding, PlacedItem, ReplayContext};
use super::reply::{CallContext, ReplyBuilder, StreamEnd};
use super::response::ResponseReader;
use super::{Call, Failure, FailureKind, Meter, Reply, StopReason, anthropic};
use crate::net::Timeouts;
use crate::session::text::excerpt;
use crate::session::{Message, Part};

const MAX_REQUESTS: usize = 16;
const MAX_QUOTED_CHARS: usize = 1000;

struct CallState<'a> {
    model: &'a ModelInner,
    call: Call<'a>,
    meter: &'a Meter,
    /// The model's known quirks, then those that this call has met.
    quirks: Vec<Quirk>,
    /// A service account's access token, and whether the call has already had it renewed.
    token: Option<HeaderValue>,
    has_renewed: bool,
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
    let upstream = &model.upstream;
    let quirks = upstream.quirks(&model.id);
    let known_quirks = quirks.len();
    let mut state =
        CallState { model, call, meter, quirks, token: None, has_renewed: false, paused: None, continuation: None };
    let mut reader = ResponseReader::new(upstream.clone(), call.format.is_some(), meter.clone(), on_text);
    for _ in 0..MAX_REQUESTS {
        if let Some(account) = &upstream.endpoint.account {
            let refused = state.token.take().filter(|_| state.has_renewed);
            let token = Box::pin(account.authorization(upstream.client(), refused.as_ref())).await;
            state.token = Some(token.map_err(|error| state.failure(error))?);
        }
        let mut binding = None;
        let request = || {
            let request;
            (request, binding) = state.with_prompt(|prompt| state.request(prompt));
            request
        };
        reader.reply.expects_notes = state.prompt(&[]).wants_progress_notes();
        let timeouts = Timeouts { total: None, idle: upstream.vendor.dialect.idle_timeout() };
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
            // Only now is it certain that these were the cause.
            let met = state.quirks[known_quirks..].iter().filter(|quirk| quirk.lasts());
            met.for_each(|quirk| upstream.learn(&model.id, *quirk));
            return Ok(state.reply(reader.reply, stop, binding));
        }
    }
    Err(state.failure(ApiError::new(FailureKind::Transient, "the reply kept pausing and never ended")))
}

impl CallState<'_> {
    /// Hands over the next request's content. Also returns what the reasoning of its reply will be bound to: without
    /// tools, reasoning is neither sent nor kept.
    fn with_prompt<T>(&self, work: impl FnOnce(&Prompt) -> T) -> (T, Option<Binding>) {
        let (model, call, dialect) = (self.model, self.call, self.model.upstream.vendor.dialect);
        let recipient = Recipient { dialect, tools: call.tools, images: self.shown_images() };
        let mut turns = history::fit(call.history, call.closing, recipient);
        let context = ReplayContext {
            model: &model.name,
            dialect,
            system: call.system,
            tools: call.tools,
            // Claude binds its reasoning behind a gateway too.
            binds: dialect == Dialect::Anthropic || model.id.contains("claude"),
            withhold: self.quirks.contains(&Quirk::StaleReasoning),
        };
        let binding = (!call.tools.is_empty()).then(|| replay::restore(&mut turns, &context));
        if let Some((parts, items)) = &self.paused {
            let parts = texts(parts).map(AssistantPart::Text).collect();
            turns.push(HistoryTurn::Assistant(AssistantTurn { parts, replay: None, items: items.clone() }));
        }
        (work(&self.prompt(&turns)), binding)
    }

    fn prompt<'p>(&'p self, turns: &'p [HistoryTurn<'p>]) -> Prompt<'p> {
        Prompt {
            dialect: self.model.upstream.vendor.dialect,
            model: &self.model.id,
            system: Some(self.call.system).filter(|system| !is_blank(system)),
            cache_points: self.call.cache_points,
            is_last: self.call.is_last || self.call.format.is_some(),
            turns,
            tools: self.call.tools,
            format: self.call.format.map(|plan| plan.wire()),
            max_tokens: self.call.max_tokens,
            effort: self.call.effort.and_then(|asked| accepted_effort(asked, &self.quirks)),
            cache_key: Some(self.call.cache_key).filter(|key| !key.is_empty()),
            quirks: &self.quirks,
            continuation: self.continuation.as_deref(),
        }
    }

    fn request(&self, prompt: &Prompt) -> Request<Bytes> {
        let mut request = self.model.upstream.request(&self.model.uri, prompt.body());
        request.headers_mut().extend(self.token.clone().map(|token| (AUTHORIZATION, token)));
        if prompt.wants_progress_notes() {
            anthropic::request::ask_for_progress_notes(request.headers_mut());
        }
        request
    }

    fn shown_images(&self) -> ShownImages {
        match [Quirk::NoImages, Quirk::BadImage, Quirk::BadEarlierImage].map(|quirk| self.quirks.contains(&quirk)) {
            [false, false, false] => ShownImages::All,
            [false, false, true] => ShownImages::Latest,
            _ => ShownImages::None,
        }
    }

    /// How the reply stopped, or `None` if it takes another request.
    fn conclude(
        &mut self,
        ending: Result<StreamEnd, ApiError>,
        reply: &ReplyBuilder,
    ) -> Result<Option<StopReason>, Failure> {
        let ending = match ending {
            Ok(ending) => ending,
            Err(error) => match error.stop_reason() {
                Some(stop) => StreamEnd::Stop(stop),
                None => return self.work_around(error).map(|()| None),
            },
        };
        Ok(match ending {
            StreamEnd::Stop(StopReason::Refused(why)) => Some(StopReason::Refused(self.quote(&why))),
            StreamEnd::Stop(StopReason::Mismatch) if self.call.format.is_none() => {
                let why = "the provider could not keep the output to its schema";
                return Err(self.failure(ApiError::new(FailureKind::Transient, why)));
            }
            StreamEnd::Stop(stop) => Some(stop),
            StreamEnd::Continues(token) => {
                self.continuation = Some(token);
                None
            }
            StreamEnd::Paused => {
                let (parts, items) = reply.clone().assemble(&StopReason::Done, &self.call_context());
                // Calls must be answered before the model can go on.
                let has_calls = texts(&parts).count() < parts.len();
                self.paused = (!parts.is_empty()).then_some((parts, items));
                has_calls.then_some(StopReason::Done)
            }
        })
    }

    /// Changes the request so that it may pass, or gives up.
    fn work_around(&mut self, error: ApiError) -> Result<(), Failure> {
        if error.status == Some(401) && self.token.is_some() && !std::mem::replace(&mut self.has_renewed, true) {
            return Ok(());
        }
        // An error inside a stream may follow text that watchers have seen.
        match error.status.and_then(|_| self.with_prompt(|prompt| Quirk::behind(&error, prompt)).0) {
            None => Err(self.failure(error)),
            Some(Quirk::NoFormat) => {
                self.model.upstream.learn(&self.model.id, Quirk::NoFormat);
                Err(self.failure(ApiError { kind: FailureKind::NoFormat, ..error }))
            }
            Some(quirk) => {
                tracing::info!(
                    model = self.model.name,
                    error = self.quote(&error.message),
                    "changing a refused request"
                );
                self.quirks.push(quirk);
                Ok(())
            }
        }
    }

    fn reply(&self, reply: ReplyBuilder, stop: StopReason, binding: Option<Binding>) -> Reply {
        let (mut parts, items) = reply.assemble(&stop, &self.call_context());
        if self.call.format.is_some() {
            // Commentary may come before the value.
            parts = parts.into_iter().rfind(|part| matches!(part, Part::Text { .. })).into_iter().collect();
        }
        let replay = binding.and_then(|binding| binding.seal(&self.model.name, &parts, &items));
        let mut images = self.call.history.iter().filter_map(Message::result).flat_map(history::loaded_images);
        let withheld_images = self.shown_images() != ShownImages::All && images.next().is_some();
        let withheld_reasoning = self.quirks.contains(&Quirk::StaleReasoning);
        Reply { parts, replay, stop, usage: self.meter.usage(), withheld_images, withheld_reasoning }
    }

    fn call_context(&self) -> CallContext<'_> {
        CallContext { dialect: self.model.upstream.vendor.dialect, history: self.call.history, tools: self.call.tools }
    }

    fn failure(&self, error: ApiError) -> Failure {
        let endpoint = &self.model.upstream.endpoint;
        let what = match error.kind {
            FailureKind::Transient => "failed".into(),
            FailureKind::RateLimited => "is rate-limited".into(),
            FailureKind::Quota => "is out of quota or credit".into(),
            FailureKind::BadKey if endpoint.has_key => format!("did not accept {}", endpoint.key_variable),
            FailureKind::BadKey => format!("wants a key, and {} is not set", endpoint.key_variable),
            FailureKind::Overflow => "was sent more than it can take".into(),
            FailureKind::SchemaRefused => "refused the output schema".into(),
            FailureKind::NoFormat => "has no native output format".into(),
            FailureKind::Rejected if error.status == Some(404) => {
                format!("was not found; check the model's name and {}", endpoint.url_variable)
            }
            FailureKind::Rejected => "rejected the request".into(),
        };
        let status = error.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let said = if is_blank(&error.message) { "no reason was given".into() } else { self.quote(&error.message) };
        let mut message = format!("{} {what}{status}: {said}", self.model.name);
        if let Some(cure) = error.cure(&endpoint.header_variable) {
            message = format!("{}. {cure}", message.trim_end_matches('.'));
        }
        Failure { kind: error.kind, message, retry_after: error.retry_after, usage: self.meter.usage() }
    }

    fn quote(&self, message: &str) -> String {
        excerpt(&self.model.upstream.redact(message), MAX_QUOTED_CHARS)
    }
}
