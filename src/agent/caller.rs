//! The one way to call a model: for the probe, a step, a summary or the value.

use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::limits::Allowance;
use super::run::Stop;
use crate::provider::{Call, Model, Reply, StopReason};
use crate::schema::Plan;
use crate::session::MessageId;
use crate::turn::Journal;

pub struct ModelCaller {
    pub model: Model,
    pub allowance: Allowance,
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

impl ModelCaller {
    /// Waits for a permit, calls within the time that is left, and charges the call however it ends.
    pub async fn call(&self, journal: &mut Journal, request: Request<'_>) -> Result<Completion, Stop> {
        let (tokens, streams_as) = match request {
            Request::Probe(plan) => (super::transcript::text_tokens(plan.wire().get()), None),
            Request::Reply { tokens, streams_as, .. } => (tokens, streams_as),
        };
        self.allowance.check(&journal.progress, &self.model)?;
        journal.flush();
        let permit = self.model.admit().await;
        let (meter, lease) = (self.model.meter(tokens), journal.lease.clone());
        let reading = meter.clone();
        // If this future is dropped, whoever closed the run charges the call.
        lease.charges.begin_call(self.model.name(), move || reading.usage());

        let (sender, mut texts) = mpsc::unbounded_channel();
        let sender = streams_as.map(|_| sender);
        let on_text = move |text: &str| sender.iter().for_each(|sender| drop(sender.send(text.to_owned())));
        let reply = async {
            match request {
                Request::Probe(plan) => self.model.probe(permit, plan, &meter).await,
                Request::Reply { call, .. } => self.model.complete(permit, call, &meter, on_text).await,
            }
        };
        let clock = self.allowance.clock(&journal.progress);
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
        let answered = tokio::try_join!(clock.limit(reply).inspect(|_| _ = clock.stop()), relay);
        clock.charge(&mut journal.progress);
        journal.progress.usage = lease.charges.end_call();
        let reply = answered?.0.map_err(Stop::Provider)?;
        Ok(match reply.stop.clone() {
            StopReason::Done => Completion::Whole(reply),
            // What was written is not to be used, so this is a reply without a value.
            StopReason::Mismatch => Completion::Whole(Reply { parts: Vec::new(), ..reply }),
            StopReason::CutOff => Completion::CutOff(reply),
            StopReason::Refused(why) => Completion::Refused(reply, why),
        })
    }
}
