//! A run's calls to its model.

use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::run::{Run, Stop};
use crate::provider::{self, Call, Failure, FailureKind, Reply};
use crate::session::{Event, Part, Role, Timestamp, Usage, Warning, WarningCode};
use crate::store::{Frame, Phase, Place};

/// How often one call may be refused as too long, and the history compacted for it.
const MAX_OVERFLOWS: u32 = 3;

/// What a call on the session's history asks for.
#[derive(Clone, Copy)]
pub enum Ask<'a> {
    /// More work, with tools. Its text streams to readers.
    Step,
    /// The value, in the caller's format, after these closing words.
    Value(&'a [(Role, &'a str)]),
}

impl Run<'_> {
    /// Has the provider compile the schema before any paid work.
    pub async fn probe(&mut self) -> Result<(), Stop> {
        let Some(format) = self.format.clone() else { return Ok(()) };
        let pass = self.model.admit().await;
        let clock = self.clock();
        let probed = clock.limit(self.model.probe(pass, &format.plan, &self.model.meter(0))).await;
        self.charge_time(&clock);
        self.charge(probed?, |reply| reply.usage).map(drop)
    }

    pub async fn step(&mut self) -> Result<(), Stop> {
        let Reply { mut parts, mut replay, stop, .. } = self.ask(Ask::Step).await?;
        let incomplete = match stop {
            provider::StopReason::Done => None,
            provider::StopReason::CutOff => Some("The model's reply was cut off at its output limit.".into()),
            provider::StopReason::Refused(why) => {
                parts.retain(|part| matches!(part, Part::Text { .. }));
                replay = None;
                Some(format!("The model refused: {why}"))
            }
        };
        let mut message = self.transcript.draft(self.journal.lease.turn, Role::Assistant, parts);
        message.replay = replay;
        let progress = &mut self.journal.progress;
        (progress.steps, progress.failures, self.has_stepped) = (progress.steps + 1, 0, true);
        progress.begun.clear();
        if message.calls().next().is_none() {
            progress.phase = Phase::Deliver;
            if let Some(message) = incomplete {
                progress.warn(Warning { code: WarningCode::ReplyIncomplete, message });
            }
        }
        self.transcript.push(message.clone());
        self.journal.record(move |tx, run| tx.record_step(run, &message));
        self.journal.mark_moved();
        self.bill();
        Ok(())
    }

    /// Calls the model on the history, making room in its window as needed.
    pub async fn ask(&mut self, ask: Ask<'_>) -> Result<Reply, Stop> {
        self.make_room(ask).await?;
        let mut overflows = 0;
        loop {
            match self.call(ask).await {
                Err(Stop::Provider(failure)) if failure.kind == FailureKind::Overflow => {
                    overflows += 1;
                    if overflows > MAX_OVERFLOWS || !self.recover_from_overflow(ask).await? {
                        let why =
                            "the request does not fit the model's context window, and compaction cannot make room";
                        return Err(Stop::Errored(format!("{why}: {failure}")));
                    }
                }
                result => return result,
            }
        }
    }

    async fn call(&mut self, ask: Ask<'_>) -> Result<Reply, Stop> {
        self.check_limits().await?;
        self.journal.flush();
        let pass = self.model.admit().await;
        let (tools, closing, format) = match ask {
            Ask::Step => (self.specs.as_slice(), &[][..], None),
            Ask::Value(closing) => (&[][..], closing, self.format.as_ref().map(|format| &*format.plan)),
        };
        let history = self.transcript.messages();
        let call = Call {
            system: &self.system,
            history,
            tools,
            cache_key: &self.session.id.0,
            closing,
            format,
            max_tokens: None,
        };
        let (sender, mut texts) = mpsc::unbounded_channel();
        let sender = matches!(ask, Ask::Step).then_some(sender);
        let on_text = move |text: &str| sender.iter().for_each(|sender| drop(sender.send(text.to_owned())));

        let clock = self.clock();
        let (hub, message_id, journal) = (self.agent.store.hub(), self.transcript.next_id(), &mut *self.journal);
        let relay = async {
            // Text must not overtake the events before it.
            journal.sync().await?;
            let run = &journal.lease;
            while let Some(mut text) = texts.recv().await {
                text.extend(std::iter::from_fn(|| texts.try_recv().ok()));
                hub.publish(run.session.key, || {
                    let event = Event::TextDelta { message_id, text: &text };
                    let data = event.to_json(&run.envelope, Timestamp::now());
                    Frame { place: Place::Draft(message_id), turn: run.turn, kind: event.kind().into(), data }
                });
            }
            Ok(())
        };
        // The relay may wait much longer than the call, for room on the disk, and that is not work.
        let meter = self.model.meter(0);
        let answer = clock.limit(self.model.complete(pass, call, &meter, on_text)).inspect(|_| _ = clock.stop());
        let answered = tokio::try_join!(answer, relay);
        self.charge_time(&clock);
        let reply = self.charge(answered?.0, |reply| reply.usage)?;
        if matches!(ask, Ask::Step) {
            self.transcript.note_measured(reply.usage.input_tokens);
        }
        Ok(reply)
    }

    /// Counts what a call used, whether or not it succeeded.
    pub fn charge<T>(&mut self, result: Result<T, Failure>, usage: impl Fn(&T) -> Usage) -> Result<T, Stop> {
        let used = result.as_ref().map_or_else(|failure| failure.usage, usage);
        self.journal.progress.usage += used;
        self.unbilled += used;
        result.map_err(Stop::Provider)
    }

    /// Enters what has been used in the day's account, with the next batch.
    pub fn bill(&mut self) {
        let (usage, model) = (std::mem::take(&mut self.unbilled), self.model.clone());
        if usage.tokens() > 0 {
            self.journal.record(move |tx, run| tx.bill(run.session.key_id, model.name(), usage));
        }
    }
}
