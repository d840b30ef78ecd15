//! Giving each call of a step exactly one result.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::run::{Run, Stop};
use crate::metrics::METRICS;
use crate::session::{Event, InputId, Message, Part, Question, Role, Timestamp, ToolCall, ToolResult};
use crate::store::{Begun, Wait};
use crate::tools::{self, Command, Effect, Output, Tool, ToolError, ToolOutcome};
use crate::turn::{CallState, Entry, call_states};

const SUMMARY_CHARS: usize = 200;
const MAX_PARALLEL_CALLS: usize = 16;
/// Steps in a row that may consist of the same failing calls.
const MAX_REPEATED_FAILURES: usize = 10;
const DEFAULT_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

type Planned = (ToolCall, Arc<Tool>);

impl Run<'_> {
    /// Runs the last step's calls that have no result yet: together where they cannot conflict, else in order.
    pub async fn answer_calls(&mut self) -> Result<(), Stop> {
        let mut planned = Vec::new();
        let states = call_states(self.transcript.messages(), &self.journal.progress).into_iter();
        let open = states.filter(|(_, state)| *state != CallState::Done).map(|(call, state)| (call.clone(), state));
        for (call, state) in open.collect::<Vec<_>>() {
            match self.vet(&call, state) {
                Ok(tool) => planned.push((call, tool)),
                Err(why) => self.refuse(&call, why).await?,
            }
        }
        if let Some(asking) = planned.iter().position(|(_, tool)| tool.name == tools::QUESTION_TOOL) {
            let question = planned.remove(asking);
            for (call, _) in std::mem::replace(&mut planned, vec![question]) {
                let why = "Not run, because this step asked a question. Call it again if it is still needed.";
                self.refuse(&call, why.into()).await?;
            }
        }
        while !planned.is_empty() && self.journal.progress.submitted.is_none() {
            let conflicts =
                |at: &usize| planned[..*at].iter().any(|(_, earlier)| earlier.conflicts_with(&planned[*at].1));
            let most = planned.len().min(MAX_PARALLEL_CALLS);
            let together = (1..most).find(conflicts).unwrap_or(most);
            let rest = planned.split_off(together);
            self.run_together(std::mem::replace(&mut planned, rest)).await?;
        }
        self.check_for_loop()
    }

    /// The tool to run, or what to tell the model instead.
    fn vet(&self, call: &ToolCall, state: CallState) -> Result<Arc<Tool>, String> {
        let tool = self.tools.tool(&call.name);
        if state == CallState::Started && tool.is_none_or(|tool| tool.effect == Effect::Acts) {
            return Err(
                "Interrupted by a restart of the server, so its outcome is unknown: it may have done all, some or \
                        none of its work. Check before you run it again."
                    .into(),
            );
        }
        let Some(tool) = tool else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name()).collect();
            return Err(format!("The tool {} is not available. These are: {}.", call.name, names.join(", ")));
        };
        if !call.input.is_object() {
            return Err("The arguments were not a valid JSON object. If they were cut off, send less at a time.".into());
        }
        Ok(tool.clone())
    }

    async fn refuse(&mut self, call: &ToolCall, why: String) -> Result<(), Stop> {
        self.begin(call);
        self.record_result(call.fail(why)).await
    }

    fn begin(&mut self, call: &ToolCall) {
        if self.journal.progress.calls.insert(call.call_id.clone(), Begun::Started).is_none() {
            let (call_id, name, summary) = (call.call_id.clone(), call.name.clone(), call.summary(SUMMARY_CHARS));
            self.journal.notify(Event::ToolStarted { call_id, name, summary });
        }
    }

    async fn run_together(&mut self, calls: Vec<Planned>) -> Result<(), Stop> {
        calls.iter().for_each(|(call, _)| self.begin(call));
        if calls.iter().any(|(_, tool)| tool.effect != Effect::Reads) {
            self.journal.sync().await?;
        }
        let began = Instant::now();
        let start = |(call, tool): Planned| {
            let outcome = tool.call(&call.input, self.tools.clone());
            async move { (call, outcome.await) }
        };
        let mut running: futures_util::stream::FuturesUnordered<_> = calls.into_iter().map(start).collect();
        while !running.is_empty() {
            let clock = self.caller.allowance.clock(&self.journal.progress);
            // A call that needs no waiting shares a commit with the step that made it.
            let finished = match running.next().now_or_never() {
                Some(finished) => Ok(finished),
                None => {
                    self.journal.flush();
                    clock.limit(running.next()).await
                }
            };
            clock.charge(&mut self.journal.progress);
            self.tools.report(&mut self.journal.progress);
            if let Some((call, outcome)) = finished? {
                self.settle(call, outcome, began.elapsed()).await?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self, call: ToolCall, outcome: ToolOutcome, took: Duration) -> Result<(), Stop> {
        METRICS.tool_ran(&call.name, outcome.is_err(), took);
        let result = match outcome {
            Ok(Output::Content { text, images }) => ToolResult { images, ..call.answer(text) },
            Err(ToolError(why)) => call.fail(why),
            Ok(Output::Command(Command::Delegate(order))) => return self.delegate(call, order).await,
            Ok(Output::Command(Command::Submit(result))) => {
                self.journal.progress.submitted = Some(result);
                call.answer("Handed over.")
            }
            Ok(Output::Command(Command::Ask { question, options })) => {
                let wait = self.terms.limits.max_wait_seconds.map_or(DEFAULT_WAIT, Duration::from_secs_f64);
                let deadline = Timestamp::now() + wait;
                let (input_id, call_id) = (InputId::mint(), call.call_id.clone());
                let wait = Wait::Answer(Question { input_id, call_id, question, options, deadline });
                self.journal.commit(move |change, run| change.park(run, &call.call_id, wait.clone())).await?;
                return Err(Stop::Parked);
            }
        };
        self.record_result(ToolResult { duration_ms: took.as_millis() as u64, ..result }).await
    }

    async fn record_result(&mut self, result: ToolResult) -> Result<(), Stop> {
        let (session, last, turn) = (self.session.clone(), self.transcript.last_id(), self.journal.lease.turn);
        // Redacting reads all of a result, which may be many megabytes.
        let entry = move || Entry::new(&session, last, turn, Role::Tool, vec![Part::ToolResult(result)]);
        self.append(tokio::task::spawn_blocking(entry).await.map_err(Stop::errored)?);
        Ok(())
    }

    fn check_for_loop(&self) -> Result<(), Stop> {
        let turn = self.journal.lease.turn;
        let failing =
            |message: &&Message| message.turn == turn && message.result().is_none_or(|result| result.is_error);
        let recent = self.transcript.messages().iter().rev().take_while(failing);
        let mut steps = recent.filter(|message| message.role != Role::Tool);
        let Some(last) = steps.next() else { return Ok(()) };
        let same =
            |step: &&Message| step.calls().map(|c| (&c.name, &c.input)).eq(last.calls().map(|c| (&c.name, &c.input)));
        match last.calls().next() {
            Some(call) if steps.take_while(same).count() + 1 >= MAX_REPEATED_FAILURES => Err(Stop::Errored(format!(
                "the model repeated the same failing {} call {MAX_REPEATED_FAILURES} times in a row",
                call.name
            ))),
            _ => Ok(()),
        }
    }
}
