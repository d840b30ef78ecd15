//! A run's calls on its history: a step of work, or the request for the value.

use super::caller::{Completion, Request};
use super::prompt::System;
use super::run::{Run, Stop};
use crate::provider::{Call, Failure, FailureKind, is_written_call};
use crate::session::{Event, Message, Part, Role, Warning, WarningCode};
use crate::store::Phase;
use crate::turn::Entry;

/// How often one call may be refused as too long, and the history compacted for it.
const MAX_OVERFLOWS: u32 = 8;

/// How often in a row a model is told to make a call properly that it wrote as text.
const MAX_WRITTEN_CALLS: usize = 2;

const WRITTEN_CALLS: &str = "The model kept writing a tool call as text, which is never run. Its server may not be \
parsing calls: vLLM needs --enable-auto-tool-choice and --tool-call-parser, and llama.cpp --jinja.";
const IMAGES_WITHHELD: &str = "The provider refused pictures, so the model worked without some or all of them.";

/// What a call on the session's history asks for.
#[derive(Clone, Copy)]
pub enum Ask<'a> {
    /// More work, with tools. Its text streams to readers.
    Step,
    /// The value, in the caller's format, after these closing words.
    Value(&'a [(Role, &'a str)]),
}

impl Run<'_> {
    pub async fn step(&mut self) -> Result<(), Stop> {
        let (reply, incomplete) = match self.ask(Ask::Step).await? {
            Completion::Whole(reply) => (reply, None),
            Completion::CutOff(reply) => (reply, Some("The model's reply was cut off at its output limit.".into())),
            Completion::Refused(mut reply, why) => {
                reply.parts.retain(|part| matches!(part, Part::Text { .. }));
                reply.replay = None;
                (reply, Some(format!("The model refused: {why}")))
            }
        };
        self.transcript.note_measured(reply.usage);
        let lease = &self.journal.lease;
        let mut entry = Entry::new(&lease.session, self.transcript.last_id(), lease.turn, Role::Assistant, reply.parts);
        entry.message.replay = reply.replay;
        self.learn_from_step(entry.message.calls().next().is_none());
        let written_calls = self.written_calls(&entry.message);
        let progress = &mut self.journal.progress;
        (progress.steps, self.caller.has_stepped) = (progress.steps + 1, true);
        progress.calls.clear();
        // After a call written as text, the provider layer follows the reply with a correction.
        if entry.message.calls().next().is_none() && !(1..=MAX_WRITTEN_CALLS).contains(&written_calls) {
            progress.phase = Phase::Deliver;
            if written_calls > 0 {
                progress.warn(Warning { code: WarningCode::ToolCallAsText, message: WRITTEN_CALLS.into() });
            }
            if let Some(message) = incomplete {
                progress.warn(Warning { code: WarningCode::ReplyIncomplete, message });
            }
        }
        let completed = Event::MessageCompleted { message_id: entry.message.id, text: entry.message.text() };
        self.append(entry);
        self.journal.notify(completed);
        Ok(())
    }

    /// How many replies in a row, up to this one, have had a call written as text and no real one.
    fn written_calls(&self, reply: &Message) -> usize {
        let is_written = |said: &&Message| {
            said.role == Role::Assistant && said.calls().next().is_none() && is_written_call(&said.text(), &self.specs)
        };
        [reply].into_iter().chain(self.transcript.messages().iter().rev()).take_while(is_written).count()
    }

    /// Calls the model on the history, making room in its window as needed.
    pub async fn ask(&mut self, ask: Ask<'_>) -> Result<Completion, Stop> {
        self.transcript.drop_superseded(matches!(ask, Ask::Step) || self.plan().is_none());
        self.make_room(ask).await?;
        let mut overflows = 0;
        loop {
            let plan = self.plan();
            let (closing, format, streams_as) = match ask {
                Ask::Step => (&[][..], None, Some(self.transcript.last_id().next())),
                Ask::Value(closing) => (closing, plan.as_deref(), None),
            };
            let (tools, effort) = (self.specs.as_slice(), self.terms.effort);
            let (System { text: system, cache_points, cache_key }, history) =
                (&self.system, self.transcript.messages());
            let is_last = self.expects_one_step();
            let call = Call {
                system,
                cache_points,
                is_last,
                history,
                tools,
                cache_key,
                closing,
                format,
                effort,
                ..Call::default()
            };
            let tokens = self.transcript.tokens(self.overhead(ask));
            match self.caller.call(self.journal, Request::Reply { call, tokens, streams_as }).await {
                Err(Stop::Provider(failure)) if failure.kind == FailureKind::Overflow => {
                    overflows += 1;
                    if overflows > MAX_OVERFLOWS || !self.recover_from_overflow(ask).await? {
                        let why =
                            "the request does not fit the model's context window, and compaction cannot make room";
                        return Err(Stop::Provider(Failure { message: format!("{why}: {failure}"), ..failure }));
                    }
                }
                Ok(Completion::Whole(reply)) if reply.withheld_images => {
                    self.journal
                        .progress
                        .warn(Warning { code: WarningCode::ImagesWithheld, message: IMAGES_WITHHELD.into() });
                    return Ok(Completion::Whole(reply));
                }
                result => return result,
            }
        }
    }
}
