//! The structured ending of a turn: one call for the value, and at most one correction.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::caller::Completion;
use super::prompt;
use super::run::{Run, Stop};
use super::step::Ask;
use crate::metrics::METRICS;
use crate::schema::{Plan, Rules, Schema};
use crate::session::{Role, Verdict};
use crate::store::Phase;

/// A batch that ends together would otherwise start a thread for each of its values.
static VALIDATIONS: Semaphore = Semaphore::const_new(8);

/// The caller's schema, and how it travels to this run's model.
#[derive(Clone)]
pub struct Format {
    pub schema: Arc<Schema>,
    pub plan: Arc<Plan>,
}

impl Format {
    pub async fn of(source: &str, rules: &'static Rules) -> Result<Self, Stop> {
        if let Some((schema, plan)) = Schema::cached(source, rules) {
            return Ok(Self { schema, plan });
        }
        let source = source.to_owned();
        let project = move || Schema::compile(&source).map(|schema| Self { plan: schema.plan(rules), schema });
        tokio::task::spawn_blocking(project).await.map_err(Stop::errored)?.map_err(Stop::errored)
    }
}

impl Run<'_> {
    pub async fn deliver(&mut self) -> Result<Option<Verdict>, Stop> {
        let Some(format) = self.format.clone() else { return Ok(None) };
        if self.session.profile.sub_agents {
            self.journal.record(|change, run| change.cancel_children(&run.session));
            self.count_others().await?;
        }
        let (raw_text, violations) = match self.journal.progress.phase.clone() {
            Phase::Correct { raw_text, violations } => (raw_text, violations),
            _ => match self.ask_for_value(&format, &[(Role::User, prompt::DELIVER)]).await? {
                Verdict::Failed { raw_text: Some(raw_text), violations, .. } if !violations.is_empty() => {
                    // Stored first, so that neither a restart nor a retry can grant a second correction.
                    self.journal.progress.phase =
                        Phase::Correct { raw_text: raw_text.clone(), violations: violations.clone() };
                    self.journal.mark_moved();
                    self.journal.commit(|_, _| Ok(())).await?;
                    METRICS.corrections.inc();
                    (raw_text, violations)
                }
                verdict => return Ok(Some(verdict)),
            },
        };
        let correction = prompt::correction(&violations);
        let closing = [(Role::User, prompt::DELIVER), (Role::Assistant, &raw_text), (Role::User, &correction)];
        self.ask_for_value(&format, &closing).await.map(Some)
    }

    async fn ask_for_value(&mut self, format: &Format, closing: &[(Role, &str)]) -> Result<Verdict, Stop> {
        let failed = |error: String, text: String| Verdict::Failed {
            error,
            raw_text: Some(text).filter(|text| !text.is_empty()),
            violations: Vec::new(),
        };
        let (text, format) = match self.ask(Ask::Value(closing)).await? {
            Completion::Whole(reply) => (reply.text(), format.clone()),
            Completion::CutOff(reply) => {
                return Ok(failed("the output was cut off at the model's token limit".into(), reply.text()));
            }
            Completion::Refused(reply, why) => return Ok(failed(format!("the model refused: {why}"), reply.text())),
        };
        let validate = move || match format.schema.read(&format.plan, &text) {
            Ok(value) => Verdict::Ready { value: value.into() },
            Err(violations) => {
                let violations: Vec<_> = violations.iter().map(ToString::to_string).collect();
                let error = format!("the value did not match the schema: {}", violations.join("; "));
                Verdict::Failed { error, raw_text: Some(text), violations }
            }
        };
        let _permit = VALIDATIONS.acquire().await.map_err(Stop::errored)?;
        tokio::task::spawn_blocking(validate)
            .await
            .map_err(|error| Stop::Errored(format!("the value could not be checked: {error}")))
    }
}
