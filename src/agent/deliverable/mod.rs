//! The structured ending of a turn: the value, and at most one correction.
//!
//! A native value takes a call of its own. A prompted one is read from the end of the last reply; any call for it repeats
//! the steps' request with more at its end, so that the provider's cache is hit.

mod goal;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

pub use self::goal::Goal;
use self::goal::Reached;
use super::caller::{Completion, Request};
use super::prompt;
use super::run::{Run, Stop};
use super::step::Ask;
use super::value_file;
use crate::metrics::METRICS;
use crate::provider::{FailureKind, Model, is_written_call};
use crate::schema::{Plan, Rules, Schema, Violation, closing_json};
use crate::session::{Collect, Part, Profile, Role, Verdict, WarningCode};
use crate::store::Phase;

/// A batch that ends together would otherwise start a thread for each of its values.
static VALIDATIONS: Semaphore = Semaphore::const_new(MAX_VALIDATIONS as usize);
const MAX_VALIDATIONS: u32 = 8;
/// A value takes some tens of times its size while it is checked, so it needs one more permit for each this many bytes.
const BYTES_PER_PERMIT: usize = 4 << 20;

const NO_VALUE: &str = "no value was given that keeps to the schema. Where a required part is not known, say so in it if \
                        the schema allows; never make it up";

const WRITTEN_CALL: &str = "that is a tool call written as text, and no value. No more tools can be run";

const LATE_CALL: &str =
    "no value was given, only a tool call. No more tools can be run: answer from what was shown above";

/// The text of a reply to the request for the value, or why it cannot be one.
type Answer = Result<String, Verdict>;

/// The caller's schema, and how it travels to this run's model.
#[derive(Clone)]
pub struct Format {
    pub schema: Arc<Schema>,
    /// `None` when the value is prompted.
    pub plan: Option<Arc<Plan>>,
}

impl Format {
    pub async fn of(profile: &Profile, model: &Model) -> Result<Option<Self>, Stop> {
        let Some(source) = &profile.output_schema else { return Ok(None) };
        let rules = (profile.collect == Collect::Native && model.has_format()).then(|| model.rules());
        if let Some((schema, plan)) = rules.and_then(|rules| Schema::cached(source.get(), rules)) {
            return Ok(Some(Self { schema, plan: Some(plan) }));
        }
        Self::compile(source.get().into(), rules).await.map(Some)
    }

    async fn compile(source: String, rules: Option<&'static Rules>) -> Result<Self, Stop> {
        let project =
            move || Schema::compile(&source).map(|schema| Self { plan: rules.map(|it| schema.plan(it)), schema });
        tokio::task::spawn_blocking(project).await.map_err(Stop::errored)?.map_err(Stop::errored)
    }

    pub fn is_prompted(&self) -> bool {
        self.plan.is_none()
    }

    /// The model's answer in this format.
    fn read(&self, text: &str) -> Result<Value, Vec<Violation>> {
        // A server that enforces nothing lets a model put words before its value.
        let json = closing_json(text).unwrap_or(text);
        self.plan.as_ref().map_or_else(|| self.schema.read_plain(json), |plan| self.schema.read(plan, json))
    }
}

/// Does work on a value of about that many bytes, off the async threads.
pub async fn checking<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Stop> {
    let permits = MAX_VALIDATIONS.min(1 + (bytes / BYTES_PER_PERMIT) as u32);
    let permit = VALIDATIONS.acquire_many(permits).await.map_err(Stop::errored)?;
    let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
    done.map_err(|error| Stop::Errored(format!("the value could not be checked: {error}")))
}

pub fn failed(error: String, text: String, violations: Vec<String>) -> Verdict {
    Verdict::Failed { error, raw_text: Some(text).filter(|text| !text.is_empty()), violations }
}

impl Run<'_> {
    /// Has the provider compile the schema before any paid work. However the reply stops, it has done so.
    pub async fn probe(&mut self) -> Result<(), Stop> {
        let Some(plan) = self.plan() else { return Ok(()) };
        match self.caller.call(self.journal, Request::Probe(&plan)).await {
            Err(stop) => self.prompt_instead(stop),
            Ok(_) => Ok(()),
        }
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.format.as_ref()?.plan.clone()
    }

    /// Goes on with a prompted value if the endpoint has turned out to have no native format.
    fn prompt_instead(&mut self, stop: Stop) -> Result<(), Stop> {
        match (&stop, &mut self.format) {
            (Stop::Provider(failure), Some(format)) if failure.kind == FailureKind::NoFormat => {
                format.plan = None;
                self.system =
                    prompt::System::new(&self.tools, Some(format), super::task::wants_recipe(self.terms, &self.tools));
                Ok(())
            }
            _ => Err(stop),
        }
    }

    pub async fn deliver(&mut self) -> Result<Option<Verdict>, Stop> {
        let Some(whole) = self.format.clone() else { return Ok(None) };
        if self.session.profile.sub_agents {
            self.journal.record(|change, run| change.cancel_children(&run.session));
            self.count_others().await?;
        }
        if let Some(warning) = self.journal.progress.warning(WarningCode::ToolCallAsText) {
            // The work that the model meant to do was never done, so any value would be invented.
            return Ok(Some(failed(warning.message.clone(), String::new(), Vec::new())));
        }
        let written = if whole.is_prompted() { self.value_in_reply() } else { None };
        loop {
            let verdict = self.attempt(&whole.schema, written.clone()).await?;
            let is_corrected = matches!(self.journal.progress.phase, Phase::Correct { .. });
            let (raw_text, violations) = match verdict {
                Ok(Verdict::Failed { raw_text, violations, .. }) if !violations.is_empty() && !is_corrected => {
                    (raw_text.unwrap_or_default(), violations)
                }
                Ok(verdict) | Err(verdict) => {
                    // Only a part may have been asked for, and a task's recipe must give the whole.
                    self.format = Some(whole);
                    return Ok(Some(verdict));
                }
            };
            // Stored first, so that neither a restart nor a retry can grant a second correction.
            self.journal.progress.phase = Phase::Correct { raw_text, violations };
            self.journal.mark_moved();
            self.journal.commit(|_, _| Ok(())).await?;
            METRICS.corrections.inc();
        }
    }

    /// Gets the value or its correction. `written` is the one that the last reply ends with. `Err` is a verdict on the
    /// file alone, which no correction could change.
    async fn attempt(
        &mut self,
        schema: &Arc<Schema>,
        written: Option<String>,
    ) -> Result<Result<Verdict, Verdict>, Stop> {
        let goal = match self.value_file(schema).await?.transpose() {
            Ok(Some(file)) if schema.missing(&file.part).is_empty() => {
                return self.judge(schema, file.part, Some(file.text)).await.map(Err);
            }
            Ok(file) => self.goal(schema.clone(), file).await?,
            Err(faults) => {
                let error = format!("{} is not valid: {}", value_file::PATH, faults.join("; "));
                return Ok(Err(failed(error, String::new(), faults)));
            }
        };
        if let Some(rest) = goal.rest() {
            // Where the rest makes no schema of its own, the whole is asked for, and the file's part still wins.
            let rules = self.plan().map(|_| self.caller.model.rules());
            self.format = Format::compile(rest, rules).await.ok().or(self.format.take());
        }
        let answer = match (self.journal.progress.phase.clone(), written) {
            (Phase::Correct { violations, .. }, Some(_)) => {
                let correction = format!("{}\n\n{}", prompt::correction(&violations), prompt::keys(&goal));
                self.read_answer(&[(Role::User, &correction)]).await?
            }
            (Phase::Correct { raw_text, violations }, None) => {
                let correction = prompt::correction(&violations);
                self.ask_for_value(&goal, &[(Role::Assistant, &raw_text), (Role::User, &correction)]).await?
            }
            (_, Some(text)) => Ok(text),
            (_, None) => self.ask_for_value(&goal, &[]).await?,
        };
        Ok(Ok(match answer {
            Ok(text) => self.validate(goal, text).await?,
            Err(verdict) => verdict,
        }))
    }

    async fn validate(&mut self, goal: Goal, text: String) -> Result<Verdict, Stop> {
        let asked = self.format.clone().ok_or_else(|| Stop::errored("the session has no schema"))?;
        let (schema, bytes) = (goal.schema.clone(), goal.file.as_ref().map_or(0, |file| file.text.len()));
        let (read, text) =
            checking(bytes, move || (asked.read(&text).and_then(|own| goal.complete(own)), text)).await?;
        let violations = match read {
            Ok(Reached { value, file, warning }) => {
                return Ok(match self.judge(&schema, value, file).await? {
                    Verdict::Failed { error, violations, .. } => failed(error, text, violations),
                    verdict => {
                        warning.into_iter().for_each(|warning| self.journal.progress.warn(warning));
                        verdict
                    }
                });
            }
            Err(_) if text.is_empty() => vec![NO_VALUE.into()],
            Err(violations) => violations.iter().map(ToString::to_string).collect(),
        };
        Ok(failed(format!("the value did not match the schema: {}", violations.join("; ")), text, violations))
    }

    /// The JSON that the turn's last reply ends with, if that reply is whole and no call written as text.
    fn value_in_reply(&self) -> Option<String> {
        let reply = self.transcript.messages().last().filter(|last| last.role == Role::Assistant)?;
        let is_whole =
            self.journal.progress.steps > 0 && self.journal.progress.warning(WarningCode::ReplyIncomplete).is_none();
        let text = reply.text();
        closing_json(&text).filter(|_| is_whole && !is_written_call(&text, &self.specs)).map(Into::into)
    }

    /// Asks for the value, and goes on with `then`.
    async fn ask_for_value(&mut self, goal: &Goal, then: &[(Role, &str)]) -> Result<Answer, Stop> {
        loop {
            let request = prompt::request_for_value(self.plan().is_none(), goal);
            match self.read_answer(&[&[(Role::User, &*request)], then].concat()).await {
                Err(stop) => self.prompt_instead(stop)?,
                answer => return answer,
            }
        }
    }

    async fn read_answer(&mut self, closing: &[(Role, &str)]) -> Result<Answer, Stop> {
        let is_call = |part: &Part| matches!(part, Part::ToolCall(_));
        let (reply, error) = match self.ask(Ask::Value(closing)).await? {
            // A schema that requires nothing would take the call for a value.
            Completion::Whole(reply) if self.plan().is_none() && is_written_call(&reply.text(), &self.specs) => {
                let error = "the model wrote a tool call in place of the value".into();
                return Ok(Err(failed(error, reply.text(), vec![WRITTEN_CALL.into()])));
            }
            Completion::Whole(reply) if reply.text().is_empty() && reply.parts.iter().any(is_call) => {
                let error = "the model called a tool in place of giving the value".into();
                return Ok(Err(failed(error, String::new(), vec![LATE_CALL.into()])));
            }
            Completion::Whole(reply) => return Ok(Ok(reply.text())),
            Completion::CutOff(reply) => (reply, "the output was cut off at the model's token limit".into()),
            Completion::Refused(reply, why) => (reply, format!("the model refused: {why}")),
        };
        Ok(Err(failed(error, reply.text(), Vec::new())))
    }
}
