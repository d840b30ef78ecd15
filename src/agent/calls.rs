//! Giving each call of a step exactly one result.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::Instant;

use super::repeats::{self, STOP_AT};
use super::run::{Run, Stop};
use crate::metrics::METRICS;
use crate::sandbox::waiting;
use crate::session::{Approval, Event, InputId, Part, Question, Role, Timestamp, ToolCall, ToolResult, WarningCode};
use crate::store::{Begun, Phase, Wait};
use crate::tools::{self, Command, Effect, Output, Tool, ToolError, ToolOutcome};
use crate::turn::{CallState, Entry, call_states};

pub const SUMMARY_CHARS: usize = 200;
const MAX_PARALLEL_CALLS: usize = 16;
const DEFAULT_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub type Planned = (ToolCall, Arc<Tool>);

impl Run<'_> {
    /// Gives the last step's calls their results, or parks the run on one that needs approval.
    pub async fn answer_calls(&mut self) -> Result<(), Stop> {
        while let Some(approval) = self.run_open_calls().await?.filter(|_| self.journal.progress.submitted.is_none()) {
            // Once the work has been stopped, the next round answers the calls that are left.
            if self.journal.progress.phase == Phase::Work
                && self.journal.commit(move |change, run| change.park_for_approval(run, &approval)).await?
            {
                return Err(Stop::Parked);
            }
        }
        Ok(())
    }

    /// Runs the calls that have no result yet, up to the first that is undecided: together where they cannot conflict,
    /// else in order.
    async fn run_open_calls(&mut self) -> Result<Option<Approval>, Stop> {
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
        let undecided = self.hold_for_approval(&mut planned).await?;
        while !planned.is_empty() && self.journal.progress.submitted.is_none() {
            if self.journal.progress.phase != Phase::Work {
                self.refuse(&planned.remove(0).0, "Not run, because the work was stopped.".into()).await?;
                continue;
            }
            // Copies of one call with effects go one at a time, so that they are counted before they are all made.
            let conflict = |(first, earlier): &Planned, (call, tool): &Planned| {
                earlier.conflicts_with(&first.input, tool, &call.input)
                    || (tool.effect == Effect::Acts && (&first.name, &first.input) == (&call.name, &call.input))
            };
            let conflicts = |at: &usize| planned[..*at].iter().any(|earlier| conflict(earlier, &planned[*at]));
            let most = planned.len().min(MAX_PARALLEL_CALLS);
            let together = (1..most).find(conflicts).unwrap_or(most);
            let rest = planned.split_off(together);
            self.run_together(std::mem::replace(&mut planned, rest)).await?;
        }
        Ok(undecided)
    }

    /// Whether a call must not be repeated after a restart.
    fn runs_once(&self, tool: &Tool) -> bool {
        tool.effect == Effect::Acts || self.tools.needs_approval(tool)
    }

    /// For a question or an approval that is asked for now.
    pub fn wait_deadline(&self) -> Timestamp {
        Timestamp::now() + self.terms.limits.max_wait_seconds.map_or(DEFAULT_WAIT, Duration::from_secs_f64)
    }

    /// The tool to run, or what to tell the model instead.
    fn vet(&self, call: &ToolCall, state: CallState) -> Result<Arc<Tool>, String> {
        let tool = self.tools.offered(&call.name);
        if state == CallState::Started && tool.is_none_or(|tool| self.runs_once(tool)) {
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

    pub async fn refuse(&mut self, call: &ToolCall, why: String) -> Result<(), Stop> {
        self.begin(call);
        self.record_result(call, call.fail(why)).await
    }

    fn begin(&mut self, call: &ToolCall) {
        let before = self.journal.progress.calls.insert(call.call_id.clone(), Begun::Started);
        if matches!(before, None | Some(Begun::Waiting(Wait::Approval(_)))) {
            let (call_id, name, summary) = (call.call_id.clone(), call.name.clone(), call.summary(SUMMARY_CHARS));
            self.journal.notify(Event::ToolStarted { call_id, name, summary });
        }
    }

    async fn run_together(&mut self, calls: Vec<Planned>) -> Result<(), Stop> {
        calls.iter().for_each(|(call, _)| self.begin(call));
        if calls.iter().any(|(_, tool)| tool.effect != Effect::Reads || self.runs_once(tool)) {
            self.journal.sync().await?;
        }
        let began = Instant::now();
        let start = |(call, tool): Planned| {
            let outcome = tool.call(&call.input, self.tools.clone());
            async move { (call, outcome.await) }
        };
        let mut running: futures_util::stream::FuturesUnordered<_> = calls.into_iter().map(start).collect();
        let queued = watch::Sender::new(0);
        while !running.is_empty() {
            let mut clock = self.caller.allowance.clock(&self.journal.progress);
            // A call that needs no waiting shares a commit with the step that made it.
            let next = async {
                match running.next().now_or_never() {
                    Some(finished) => finished,
                    None => {
                        self.journal.flush();
                        running.next().await
                    }
                }
            };
            let finished = waiting::counted(queued.clone(), clock.limit(&queued, std::pin::pin!(next))).await;
            self.journal.progress.worked_ms += clock.worked.as_millis() as u64;
            self.tools.report(&mut self.journal.progress);
            if let Some((call, outcome)) = finished? {
                self.settle(call, outcome, began.elapsed()).await?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self, call: ToolCall, outcome: ToolOutcome, took: Duration) -> Result<(), Stop> {
        METRICS.tool_ran(&call.name, outcome.is_err(), took);
        let mut result = match outcome {
            Ok(Output::Content { text, images }) => ToolResult { images, ..call.answer(text) },
            Err(ToolError(why)) => call.fail(why),
            Ok(Output::Command(Command::Delegate(order))) => return self.delegate(call, order).await,
            Ok(Output::Command(Command::Submit(result))) => {
                self.journal.progress.submitted = Some(result);
                call.answer("Handed over.")
            }
            Ok(Output::Command(Command::Ask { question, options })) => {
                let (input_id, call_id, deadline) = (InputId::mint(), call.call_id.clone(), self.wait_deadline());
                let wait = Wait::Answer(Question { input_id, call_id, question, options, deadline });
                self.journal.commit(move |change, run| change.park(run, &call.call_id, wait.clone())).await?;
                return Err(Stop::Parked);
            }
        };
        if let Some(review) = self.review_value_file(&call).await? {
            result.output.push_str(&format!("\n\n[{review}]"));
        }
        self.journal.progress.has_named_target |= !result.is_error && self.tools.names_target(&call);
        self.record_result(&call, ToolResult { duration_ms: took.as_millis() as u64, ..result }).await
    }

    async fn record_result(&mut self, call: &ToolCall, mut result: ToolResult) -> Result<(), Stop> {
        let count = repeats::count(&mut self.journal.progress.repeats, call, &result);
        // Beside a result, a notice is stored like any history, and so costs the provider's cache nothing.
        for notice in repeats::notice(count).into_iter().chain(self.limit_notice()) {
            result.output.push_str(&format!("\n\n[{notice}]"));
        }
        let is_error = result.is_error;
        self.append_result(result).await?;
        self.check_repeats(&call.name, count, is_error)
    }

    pub async fn append_result(&mut self, result: ToolResult) -> Result<(), Stop> {
        let (session, last, turn) = (self.session.clone(), self.transcript.last_id(), self.journal.lease.turn);
        let has_secrets = !session.profile.redactor().is_empty();
        let entry = move || Entry::new(&session, last, turn, Role::Tool, vec![Part::ToolResult(result)]);
        // Redacting reads all of a result, which may be many megabytes.
        let entry =
            if has_secrets { tokio::task::spawn_blocking(entry).await.map_err(Stop::errored)? } else { entry() };
        self.append(entry);
        Ok(())
    }

    pub fn check_repeats(&mut self, name: &str, count: u8, is_error: bool) -> Result<(), Stop> {
        if count >= STOP_AT && self.journal.progress.phase == Phase::Work {
            if is_error {
                return Err(Stop::Errored(format!("the model repeated the same failing {name} call {STOP_AT} times")));
            }
            let cause = format!("it made the same {name} call {STOP_AT} times, with the same result");
            self.stop_work(WarningCode::RepeatedCall, &cause);
        }
        Ok(())
    }
}
