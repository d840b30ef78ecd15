//! The one way to call a model: for the probe, a step, a summary or the value.

use tokio::sync::{mpsc, watch};

use super::fallback::{self, Candidates};
use super::limits::{Allowance, EXPECTED_OUTPUT_TOKENS};
use super::outage::Admission;
use super::run::Stop;
use super::{Agent, retry};
use crate::provider::{Call, Failure, FailureKind, Model, Reply, StopReason};
use crate::schema::Plan;
use crate::session::{MessageId, Part, Timestamp};
use crate::store::{Hold, Progress};
use crate::turn::{Journal, Reservation};

pub struct ModelCaller<'a> {
    pub agent: &'a Agent,
    pub model: Model,
    pub candidates: Candidates,
    pub allowance: Allowance,
    /// Whether this run has finished a step.
    pub has_stepped: bool,
}

#[derive(Clone, Copy)]
pub enum Request<'a> {
    /// Asks whether the provider can compile a schema.
    Probe(&'a Plan),
    /// `tokens` estimates its input. With `streams_as`, readers see the text arrive as that message.
    Reply { call: Call<'a>, tokens: u64, streams_as: Option<MessageId> },
}

/// A reply is reached only by way of the reason that it stopped for.
#[must_use]
pub enum Completion {
    Whole(Reply),
    CutOff(Reply),
    Refused(Reply, String),
}

impl ModelCaller<'_> {
    /// Admits the call, makes it within the time that is left, and charges the call however it ends.
    pub async fn call(&self, journal: &mut Journal, request: Request<'_>) -> Result<Completion, Stop> {
        let (tokens, streams_as) = match request {
            Request::Probe(plan) => (super::transcript::text_tokens(plan.wire().get()), None),
            Request::Reply { tokens, streams_as, .. } => (tokens, streams_as),
        };
        self.allowance.check(&journal.progress, &self.model)?;
        journal.flush();
        let is_probe = matches!(request, Request::Probe(_));
        let (_admission, reservation) = self.admit(&mut journal.progress, tokens, is_probe).await?;
        let mut permit = self.model.admit().await;
        permit.is_repeat = journal.progress.retries.was_limited;
        permit.sender = Some(journal.lease.session.root.0);
        let (meter, lease) = (self.model.meter(tokens), journal.lease.clone());
        let reading = meter.clone();
        // If this future is dropped, whoever closed the run charges the call.
        lease.charges.begin_call(self.model.name(), reservation, move || reading.usage());
        let mut span = lease.trace.as_ref().map(|trace| trace.chat(self.model.name()));
        if let (Some(span), Request::Reply { call, .. }) = (&mut span, request) {
            span.set_input(call.system, call.history, call.closing);
        }

        let (sender, mut texts) = mpsc::unbounded_channel();
        let sender = streams_as.map(|_| sender);
        let on_text = move |text: &str| sender.iter().for_each(|sender| drop(sender.send(text.to_owned())));
        let reply = std::pin::pin!(async {
            match request {
                Request::Probe(plan) => self.model.probe(permit, plan, &meter).await,
                Request::Reply { call, .. } => self.model.complete(permit, call, &meter, on_text).await,
            }
        });
        let (mut clock, never_waiting) = (self.allowance.clock(&journal.progress), watch::Sender::new(0));
        let relay = async {
            // Text must not overtake the events before it.
            journal.sync().await?;
            let Some(message) = streams_as else { return Ok(()) };
            while let Some(mut text) = texts.recv().await {
                text.extend(std::iter::from_fn(|| texts.try_recv().ok()));
                lease.publish_text(message, text);
            }
            Ok(())
        };
        // The relay may wait much longer than the call, for room on the disk, and that is not work.
        let answered = tokio::try_join!(clock.limit(&never_waiting, reply), relay);
        journal.progress.worked_ms += clock.worked.as_millis() as u64;
        journal.progress.usage = lease.charges.end_call();
        if let (Some(span), Ok((reply, ()))) = (span, &answered) {
            let outcome = reply.as_ref().map(|reply| (&reply.parts[..], finish_reason(reply)));
            span.finish(meter.usage(), outcome.map_err(|failure| format!("{:?}", failure.kind)));
        }
        let reply = match answered?.0 {
            Ok(reply) => reply,
            Err(failure) => return Err(self.fail(journal, failure).await?),
        };
        self.agent.outages.note_success(self.model.name());
        // A summary starts again with each run, so a piece of it is no progress.
        if !is_probe && !journal.progress.compacting {
            journal.progress.retries = Default::default();
        }
        Ok(match reply.stop.clone() {
            StopReason::Done => Completion::Whole(reply),
            // What was written is not to be used, so this is a reply without a value.
            StopReason::Mismatch => Completion::Whole(Reply { parts: Vec::new(), ..reply }),
            StopReason::CutOff => Completion::CutOff(reply),
            StopReason::Refused(why) => Completion::Refused(reply, why),
        })
    }

    /// Has the run wait as a row while its model serves nobody, or the day's budget has no room for the call.
    async fn admit(
        &self,
        progress: &mut Progress,
        tokens: u64,
        is_probe: bool,
    ) -> Result<(Admission, Option<Reservation>), Stop> {
        let (model, now) = (self.model.name(), Timestamp::now());
        let admission = self.agent.outages.admit(model).map_err(|error| {
            let other = self.candidates.choose(self.agent, Some(model));
            if !other.is(&self.model) && self.agent.outages.admits(other.name()) {
                return fall_back(progress, other, error);
            }
            let deadline = *progress.retries.unserved_since.get_or_insert(now) + self.agent.settings.retry_for;
            if now >= deadline {
                return Stop::Errored(format!("{error} (still so after ERRAND_MODEL_RETRY_FOR)"));
            }
            progress.hold = Some(self.outage_hold(&error, is_probe));
            Stop::Held(deadline)
        })?;
        progress.hold = None;
        let Some(budget) = &self.agent.turns.budget else { return Ok((admission, None)) };
        let estimate = self.model.cost(tokens, if is_probe { 0 } else { EXPECTED_OUTPUT_TOKENS });
        let unpriced = || Stop::Errored(format!("ERRAND_DAILY_BUDGET_USD cannot hold: {model} has no known price"));
        let Some(reservation) = budget.reserve(estimate.ok_or_else(unpriced)?, !is_probe).await else {
            progress.retries.unserved_since = None;
            progress.hold = Some(Hold { reason: budget.reason(), model: None, is_probe });
            return Err(Stop::Held(Timestamp::now().next_day()));
        };
        Ok((admission, Some(reservation)))
    }

    fn outage_hold(&self, error: &str, is_probe: bool) -> Hold {
        Hold {
            reason: format!("the provider to answer again: {error}"),
            model: Some(self.model.name().into()),
            is_probe,
        }
    }

    /// Counts a failure against the model, and decides whether the turn gets another run.
    pub async fn fail(&self, journal: &mut Journal, mut failure: Failure) -> Result<Stop, Stop> {
        let (Agent { outages, settings, .. }, model) = (self.agent, self.model.name());
        let own = self.candidates.own().name();
        // A fallback that cannot take the request must not end a turn that its own model will serve.
        let is_unfit = model != own && matches!(failure.kind, FailureKind::Rejected | FailureKind::SchemaRefused);
        if !is_unfit && !retry::may_pass(failure.kind) {
            return Ok(Stop::Provider(failure));
        }
        let has_answered = outages.has_ever_answered(model).await?;
        // The throttle already slows a provider that limits its rate.
        if has_answered && !is_unfit && !settings.retry_for.is_zero() && failure.kind != FailureKind::RateLimited {
            outages.note_failure(model, journal.lease.session.key, &failure.message);
        }
        let (progress, served) = (&mut journal.progress, outages.served(own));
        if let Some(next) = self.candidates.after(self.agent, &self.model)
            && (model != own || fallback::is_outage(&failure, &progress.retries, served, has_answered))
        {
            return Ok(fall_back(progress, next, failure.message));
        }
        if is_unfit {
            failure.kind = FailureKind::Transient;
        }
        let may_wait = has_answered || model != own && outages.has_ever_answered(own).await?;
        let (now, retry_for) = (Timestamp::now(), if may_wait { settings.retry_for } else { Default::default() });
        let run = retry::FailedRun { now, has_stepped: self.has_stepped, served, retry_for };
        let Some(delay) = retry::plan(&mut progress.retries, &failure, run, settings.retry_base) else {
            return Ok(Stop::Provider(failure));
        };
        progress.hold = Some(self.outage_hold(&failure.message, false));
        // After the pause the list is tried from its start.
        progress.model = Some(own.into());
        Ok(Stop::Retry { error: failure.message, at: now + delay })
    }
}

/// As the GenAI conventions name it.
fn finish_reason(reply: &Reply) -> &'static str {
    match reply.stop {
        StopReason::Done if reply.parts.iter().any(|part| matches!(part, Part::ToolCall(_))) => "tool_call",
        StopReason::Done | StopReason::Mismatch => "stop",
        StopReason::CutOff => "length",
        StopReason::Refused(_) => "content_filter",
    }
}

fn fall_back(progress: &mut Progress, next: &Model, error: String) -> Stop {
    progress.model = Some(next.name().into());
    Stop::Retry {
        error: format!("{}. Going on with {}", error.trim_end_matches('.'), next.name()),
        at: Timestamp::now(),
    }
}
