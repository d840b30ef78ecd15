//! The structured ending of a turn: the value, and at most one correction.
//!
//! A native value takes a call of its own. A prompted one is read from the end of the last reply; any call for it repeats
//! the steps' request with more at its end, so that the provider's cache is hit.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::caller::{Completion, Request};
use super::prompt;
use super::run::{Run, Stop};
use super::step::Ask;
use crate::metrics::METRICS;
use crate::provider::{FailureKind, Model};
use crate::schema::{Plan, Schema, closing_json};
use crate::session::{Collect, Profile, Role, Verdict, WarningCode};
use crate::store::Phase;

/// A batch that ends together would otherwise start a thread for each of its values.
static VALIDATIONS: Semaphore = Semaphore::const_new(8);

const NO_VALUE: &str = "no value was given that keeps to the schema. Where a required part is not known, say so in it if \
                        the schema allows; never make it up";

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
        let source = source.get().to_owned();
        let project =
            move || Schema::compile(&source).map(|schema| Self { plan: rules.map(|it| schema.plan(it)), schema });
        tokio::task::spawn_blocking(project).await.map_err(Stop::errored)?.map(Some).map_err(Stop::errored)
    }

    pub fn is_prompted(&self) -> bool {
        self.plan.is_none()
    }
}

async fn validate(schema: Arc<Schema>, plan: Option<Arc<Plan>>, text: String) -> Result<Verdict, Stop> {
    let validate = move || {
        // A server that enforces nothing lets a model put words before its value.
        let json = closing_json(&text).unwrap_or(&text);
        let violations = match plan.map_or_else(|| schema.read_plain(json), |plan| schema.read(&plan, json)) {
            Ok(value) => return Verdict::Ready { value: value.into() },
            Err(_) if text.is_empty() => vec![NO_VALUE.into()],
            Err(violations) => violations.iter().map(ToString::to_string).collect(),
        };
        failed(format!("the value did not match the schema: {}", violations.join("; ")), text, violations)
    };
    let _permit = VALIDATIONS.acquire().await.map_err(Stop::errored)?;
    tokio::task::spawn_blocking(validate)
        .await
        .map_err(|error| Stop::Errored(format!("the value could not be checked: {error}")))
}

fn failed(error: String, text: String, violations: Vec<String>) -> Verdict {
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
                self.system = prompt::system(&self.session, true, self.tools.shell_programs());
                Ok(())
            }
            _ => Err(stop),
        }
    }

    pub async fn deliver(&mut self) -> Result<Option<Verdict>, Stop> {
        let Some(Format { schema, plan }) = self.format.clone() else { return Ok(None) };
        if self.session.profile.sub_agents {
            self.journal.record(|change, run| change.cancel_children(&run.session));
            self.count_others().await?;
        }
        if let Some(warning) = self.journal.progress.warning(WarningCode::ToolCallAsText) {
            // The work that the model meant to do was never done, so any value would be invented.
            return Ok(Some(failed(warning.message.clone(), String::new(), Vec::new())));
        }
        let written = if plan.is_none() { self.value_in_reply() } else { None };
        let (raw_text, violations) = match self.journal.progress.phase.clone() {
            Phase::Correct { raw_text, violations } => (raw_text, violations),
            _ => {
                let verdict = match written.clone() {
                    Some(text) => validate(schema.clone(), None, text).await?,
                    None => self.ask_for_value(&schema, &[]).await?,
                };
                let (raw_text, violations) = match verdict {
                    Verdict::Failed { raw_text, violations, .. } if !violations.is_empty() => {
                        (raw_text.unwrap_or_default(), violations)
                    }
                    verdict => return Ok(Some(verdict)),
                };
                // Stored first, so that neither a restart nor a retry can grant a second correction.
                self.journal.progress.phase =
                    Phase::Correct { raw_text: raw_text.clone(), violations: violations.clone() };
                self.journal.mark_moved();
                self.journal.commit(|_, _| Ok(())).await?;
                METRICS.corrections.inc();
                (raw_text, violations)
            }
        };
        let correction = prompt::correction(&violations);
        match written {
            Some(_) => self.read_value(&schema, &[(Role::User, &correction)]).await.map(Some),
            None => {
                self.ask_for_value(&schema, &[(Role::Assistant, &raw_text), (Role::User, &correction)]).await.map(Some)
            }
        }
    }

    /// The JSON that the turn's last reply ends with, if that reply is whole.
    fn value_in_reply(&self) -> Option<String> {
        let reply = self.transcript.messages().last().filter(|last| last.role == Role::Assistant)?;
        let is_whole =
            self.journal.progress.steps > 0 && self.journal.progress.warning(WarningCode::ReplyIncomplete).is_none();
        closing_json(&reply.text()).filter(|_| is_whole).map(Into::into)
    }

    /// Asks for the value, and goes on with `then`.
    async fn ask_for_value(&mut self, schema: &Arc<Schema>, then: &[(Role, &str)]) -> Result<Verdict, Stop> {
        loop {
            let request = if self.plan().is_some() { prompt::DELIVER } else { prompt::DELIVER_PROMPTED };
            match self.read_value(schema, &[&[(Role::User, request)], then].concat()).await {
                Err(stop) => self.prompt_instead(stop)?,
                verdict => return verdict,
            }
        }
    }

    async fn read_value(&mut self, schema: &Arc<Schema>, closing: &[(Role, &str)]) -> Result<Verdict, Stop> {
        let (reply, error) = match self.ask(Ask::Value(closing)).await? {
            Completion::Whole(reply) => return validate(schema.clone(), self.plan(), reply.text()).await,
            Completion::CutOff(reply) => (reply, "the output was cut off at the model's token limit".into()),
            Completion::Refused(reply, why) => (reply, format!("the model refused: {why}")),
        };
        Ok(failed(error, reply.text(), Vec::new()))
    }
}
