//! The requests that make up one call. Nearly always there is one; there are more when the provider pauses its
//! reply, or objects to something that the request can do without.

use std::sync::atomic::Ordering::Relaxed;

use super::dialect::{Dialect, Prompt};
use super::draft::{Asked, Draft, Ending};
use super::exchange::Exchange;
use super::failure::{Fault, Objection};
use super::history::{self, AssistantTurn, Reader, Said, Turn, is_blank, texts};
use super::model::Served;
use super::price::Tokens;
use super::replay::{self, Binding, Context, Mark};
use super::{Call, Failure, FailureKind, Reply, Stop};
use crate::net::Timeouts;
use crate::session::text::excerpt;
use crate::session::{Part, Usage};

const MAX_REQUESTS: usize = 12;
const MAX_QUOTED_CHARS: usize = 1000;

struct Conversation<'a> {
    model: &'a Served,
    dialect: Dialect,
    call: Call<'a>,
    usage: Usage,
    /// The objections that the request has been changed for.
    conceded: Vec<Objection>,
    /// The reply so far, when the provider wants it back.
    paused: Option<(Vec<Part>, Vec<Mark>)>,
    continuation: Option<String>,
}

pub async fn converse(model: &Served, call: Call<'_>, on_text: Box<dyn FnMut(&str) + Send>) -> Result<Reply, Failure> {
    let (target, dialect) = (&model.target, model.target.dialect);
    let usage = Tokens::default().priced(model.rates);
    let mut this = Conversation { model, dialect, call, usage, conceded: Vec::new(), paused: None, continuation: None };
    let mut exchange = Exchange { dialect, had_format: call.format.is_some(), draft: Draft::default(), on_text };
    for _ in 0..MAX_REQUESTS {
        let mut binding = None;
        let request = || {
            let body;
            (body, binding) = this.body();
            target.request(&model.uri, body)
        };
        let timeouts = Timeouts { total: None, idle: dialect.patience() };
        let sent = target.client().send_made(request, timeouts, move |response| {
            let ending = exchange.read(response);
            (exchange, ending)
        });
        let ending;
        (exchange, ending) = sent.await.map_err(|error| {
            let words = format!("no answer from {}: {error}", target.origin());
            this.failure(Fault::new(FailureKind::Transient, words))
        })?;
        this.usage += std::mem::take(&mut exchange.draft.tokens).priced(model.rates);
        if let Some(stop) = this.conclude(ending, &exchange.draft)? {
            return Ok(this.reply(exchange.draft, stop, binding));
        }
    }
    Err(this.failure(Fault::new(FailureKind::Transient, "the reply kept pausing and never ended")))
}

impl Conversation<'_> {
    /// The next request, and what its reply's reasoning will be bound to. Without tools, none travels either way.
    fn body(&self) -> (Vec<u8>, Option<Binding>) {
        let Self { model, dialect, call, .. } = *self;
        let reader = Reader { dialect, tools: call.tools, sees_images: model.sees_images.load(Relaxed) };
        let mut turns = history::fit(call.history, call.closing, reader);
        let context = Context {
            model: &model.name,
            dialect,
            system: call.system,
            tools: call.tools,
            // Claude does so behind a gateway too.
            binds: dialect == Dialect::Anthropic || model.id.contains("claude"),
            withhold: self.conceded.contains(&Objection::Reasoning),
        };
        let binding = (!call.tools.is_empty()).then(|| replay::restore(&mut turns, &context));
        if let Some((parts, marks)) = &self.paused {
            let parts = texts(parts).map(Said::Text).collect();
            turns.push(Turn::Assistant(AssistantTurn { parts, replay: None, marks: marks.clone() }));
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
    fn conclude(&mut self, ending: Result<Ending, Fault>, draft: &Draft) -> Result<Option<Stop>, Failure> {
        Ok(match ending {
            Ok(Ending::Stop(Stop::Refused(why))) => Some(Stop::Refused(self.quote(&why))),
            Ok(Ending::Stop(stop)) => Some(stop),
            Ok(Ending::Continues(token)) => {
                self.continuation = Some(token);
                None
            }
            Ok(Ending::Paused) => {
                let (parts, marks) = draft.clone().assemble(&Stop::Done, &self.asked());
                // Calls must be answered before the model can go on.
                let has_calls = texts(&parts).count() < parts.len();
                self.paused = (!parts.is_empty()).then_some((parts, marks));
                has_calls.then_some(Stop::Done)
            }
            Err(fault) => match fault.objection {
                Some(Objection::OutputLimit) => Some(Stop::CutOff),
                Some(Objection::Policy) => Some(Stop::Refused(self.quote(&fault.words))),
                Some(objection) if fault.status.is_some() && !self.conceded.contains(&objection) => {
                    self.concede(objection, &fault);
                    None
                }
                _ => return Err(self.failure(fault)),
            },
        })
    }

    fn concede(&mut self, objection: Objection, fault: &Fault) {
        tracing::info!(model = self.model.name, objection = self.quote(&fault.words), "rewording a refused request");
        self.conceded.push(objection);
        match objection {
            Objection::Images => self.model.sees_images.store(false, Relaxed),
            Objection::MaxTokensField => self.model.like_openai.store(true, Relaxed),
            _ => {}
        }
    }

    fn reply(&self, draft: Draft, stop: Stop, binding: Option<Binding>) -> Reply {
        let (mut parts, marks) = draft.assemble(&stop, &self.asked());
        if self.call.format.is_some() {
            // Commentary may come before the value.
            parts = parts.into_iter().rfind(|part| matches!(part, Part::Text { .. })).into_iter().collect();
        }
        let replay = binding.and_then(|binding| binding.seal(&self.model.name, &parts, &marks));
        Reply { parts, replay, stop, usage: self.usage }
    }

    fn asked(&self) -> Asked<'_> {
        Asked { dialect: self.dialect, history: self.call.history, tools: self.call.tools }
    }

    fn failure(&self, fault: Fault) -> Failure {
        let what = match fault.kind {
            FailureKind::Transient => "failed".into(),
            FailureKind::RateLimited => "is rate-limited".into(),
            FailureKind::Quota => "is out of quota or credit".into(),
            FailureKind::BadKey => format!("did not accept {}", self.dialect.key_variable()),
            FailureKind::Overflow => "was sent more than it can take".into(),
            FailureKind::SchemaRefused => "refused the output schema".into(),
            FailureKind::Rejected if fault.status == Some(404) => {
                format!("was not found; check the model's name and {}", self.dialect.base_variable())
            }
            FailureKind::Rejected => "rejected the request".into(),
        };
        let status = fault.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let words = if is_blank(&fault.words) { "no reason was given".into() } else { self.quote(&fault.words) };
        let message = format!("{} {what}{status}: {words}", self.model.name);
        Failure { kind: fault.kind, message, retry_after: fault.retry_after, usage: self.usage }
    }

    fn quote(&self, words: &str) -> String {
        excerpt(&self.model.target.redact(words), MAX_QUOTED_CHARS)
    }
}
