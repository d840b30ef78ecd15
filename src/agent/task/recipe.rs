//! Keeping the script that the agent leaves, and running it in the agent's place.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::audit::Audit;
use super::{LastRun, Shortcut};
use crate::agent::deliverable::checking;
use crate::agent::run::{Run, Stop};
use crate::schema::Schema;
use crate::session::text::{decode, excerpt};
use crate::session::{
    KeptRecipe, ProducedBy, Recipe, Reuse, Timestamp, ToolCall, ToolResult, Verdict, Warning, WarningCode,
    without_credentials,
};
use crate::store::{TaskRun, Terms};
use crate::tools::{Context, RecipeRun, ToolError};

pub(super) const PATH: &str = "recipe.js";
const TOOL: &str = "browser_execute";
const MAX_BYTES: u64 = 64 * 1024;
/// The agent looks again after this many uses, and up to as many more, so that a batch's keys do not all on one night.
const USES: (u32, u32) = (15, 10);
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// A recipe may do only what the agent itself may.
pub fn is_wanted(terms: &Terms, tools: &Context) -> bool {
    let is_own = tools.session.parent.is_none() && tools.turn == 1;
    is_own && terms.reuse == Some(Reuse::Script) && tools.tool(TOOL).is_some()
}

fn is_due_for_review(recipe: &Recipe) -> bool {
    recipe.uses >= USES.0 + recipe.created_at.0.rem_euclid(USES.1.into()) as u32
        || recipe.created_at + MAX_AGE < Timestamp::now()
}

fn call(code: &str) -> ToolCall {
    ToolCall {
        call_id: format!("recipe-{}", hex::encode(rand::random::<[u8; 4]>())),
        name: TOOL.into(),
        input: json!({ "code": code }),
    }
}

impl Run<'_> {
    /// Runs `code` in a browser that has seen nothing, and has `check` look at what came of it.
    async fn try_recipe<T: Send + 'static>(
        &self,
        code: &str,
        schema: &Arc<Schema>,
        check: impl FnOnce(Audit) -> Result<T, String> + Send + 'static,
    ) -> Result<Result<(T, RecipeRun), String>, Stop> {
        let run = match self.fresh_tools().run_recipe(code).await {
            Ok(run) => run,
            Err(ToolError(why)) => return Ok(Err(why)),
        };
        let (code, schema) = (code.to_owned(), schema.clone());
        let request = self.transcript.messages().first().map(|message| message.text()).unwrap_or_default();
        let target = self.session.profile.target_url.clone().map(without_credentials);
        let request = format!("{request}\n{}", target.unwrap_or_default());
        checking(run.returned.len(), move || {
            let checked = check(Audit::of(&run, &code, &request, &schema)?)?;
            Ok((checked, run))
        })
        .await
    }

    /// The recipe's value, if it has one and that passes. If not, the agent is given the recipe and told why.
    pub(super) async fn follow_recipe(
        &mut self,
        own: &TaskRun,
        last: Option<Arc<LastRun>>,
        schema: &Arc<Schema>,
    ) -> Result<Option<Shortcut>, Stop> {
        let (Some(task), key) = (own.task, own.key.clone()) else { return Ok(None) };
        let kept = self.journal.lease.store().read(move |db| db.recipe(task, &key)).await?;
        let Some(KeptRecipe { recipe, baseline, .. }) = kept.filter(|kept| kept.basis == own.basis) else {
            // Left untold, the agent would make the same mistake each night.
            let mut warnings = last.iter().flat_map(|last| &last.turn.progress.warnings);
            if let Some(warning) = warnings.find(|warning| warning.code == WarningCode::RecipeRejected) {
                self.tell_of_recipe(format!("From the last run: {}", warning.message)).await?;
            }
            return Ok(None);
        };
        let problem = if is_due_for_review(&recipe) {
            "It was not run, because it is time to check it against the page yourself.".into()
        } else {
            let check = move |audit: Audit| audit.against(&baseline, last.as_ref().map(|last| &*last.value));
            match self.try_recipe(&recipe.code, schema, check).await? {
                Ok((value, run)) => {
                    let key = own.key.clone();
                    self.journal.record(move |change, _| change.count_recipe_use(task, &key));
                    return Ok(Some(shortcut(value, run, &recipe.code)));
                }
                Err(why) => why,
            }
        };
        let (workspace, code) = (self.tools.workspace(), recipe.code.clone());
        self.tools
            .blocking(move || workspace.write(PATH, code.as_bytes()))
            .await
            .map_err(|error| Stop::Errored(error.0))?;
        let told = format!(
            "{problem}\n\nDo the task yourself, and mend {PATH} if it needs it. It now holds:\n{}",
            recipe.code
        );
        self.tell_of_recipe(told).await.map(|()| None)
    }

    async fn tell_of_recipe(&mut self, problem: String) -> Result<(), Stop> {
        self.append_result(ToolResult { preloaded: Some(PATH.into()), ..call("").fail(problem) }).await
    }

    /// Keeps the workspace's recipe if a fresh run of it gives the model's value. The last one goes either way.
    pub(super) async fn adopt_recipe(&mut self, own: &TaskRun, verdict: &Verdict) -> Result<(), Stop> {
        let (Some(task), Some(format), Verdict::Ready { value, sources }) = (own.task, self.format.clone(), verdict)
        else {
            return Ok(());
        };
        // This gives back the agent's browser, whose slot may be the only one.
        self.tools = self.fresh_tools();
        let workspace = self.tools.workspace();
        let code = self.tools.blocking(move || workspace.read(PATH, MAX_BYTES)).await.ok();
        let (key, mut kept) = (own.key.clone(), None);
        if let Some(code) = code.map(|bytes| self.session.profile.redactor().text(decode(&bytes, None).into())) {
            let (value, unseen) = (value.clone(), sources.clone().unwrap_or_default().unseen);
            match self.try_recipe(&code, &format.schema, move |audit: Audit| audit.baseline(&value, &unseen)).await? {
                Ok((baseline, _)) => {
                    let recipe =
                        Recipe { code, session_id: self.session.id.clone(), created_at: Timestamp::now(), uses: 0 };
                    kept = Some(KeptRecipe { recipe, basis: own.basis.clone(), baseline });
                }
                Err(why) => {
                    let why = excerpt(&self.session.profile.redactor().text(why), 300);
                    let message = format!("The value stands, but {PATH} was not kept: {why}");
                    self.journal.progress.warn(Warning { code: WarningCode::RecipeRejected, message });
                }
            }
        }
        self.journal.record(move |change, _| match &kept {
            Some(kept) => change.keep_recipe(task, &key, kept),
            None => change.discard_recipes(task, Some(&key)).map(drop),
        });
        Ok(())
    }
}

/// The transcript gets the pages and not what the script returned, so that only the pages count as sources.
fn shortcut(value: Value, run: RecipeRun, code: &str) -> Shortcut {
    let pages = run.pages.into_iter().map(|page| {
        let view = ToolCall { name: "browser_search".into(), ..call("") }.answer(page.text);
        (None, ToolResult { preloaded: Some(page.url), ..view })
    });
    let ran = call(code);
    let reads = pages.chain([(Some(ran.clone()), ran.answer("Its value passed every check."))]).collect();
    let reply = "The task's recipe read the value from the page.".into();
    Shortcut { value: value.into(), produced_by: ProducedBy::Script, reads, reply }
}
