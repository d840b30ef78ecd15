//! Acting on the open page with a script.

use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::capture::keep_capture;
use super::files::Transfers;
use super::open::OpenPage;
use crate::browser::{ConsoleLine, script};
use crate::session::policy::Need;
use crate::tools::editing::{ApplyVariant, apply_from_script};
use crate::tools::save::json_lines;
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolError, ToolOutcome, Touches};

/// Of the page's own console, the newest lines are shown.
const MAX_CONSOLE_LINES: usize = 15;
/// Leaves room for the rest of a result that is to be shown whole.
const VIEW_BYTES: usize = 20_000;
/// A script that returns a value has read what it wanted, so less of the page is shown with it.
const VIEW_BYTES_WITH_VALUE: usize = 2_000;
const VIEW_BYTES_WITH_ERROR: usize = 8_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BrowserExecute {
    /// An async function's body, such as `await page.click('e12')`
    code: String,
    /// Saves the returned value to this workspace path instead of showing it
    #[serde(alias = "save_as")]
    save_as: Option<String>,
}

impl Builtin for BrowserExecute {
    const NAME: &'static str = "browser_execute";
    const DESCRIPTION: &'static str = "Runs JavaScript with Playwright's `page`, `context` and `expect`, without Node, for up \
        to 120 s. Gives what it returns and logs, its screenshots, and what changed on the page. The page starts at the \
        target and stays open this turn; variables do not. `await page.tables()` gives each table as JSON rows. \
        Downloads go to the workspace, and `setInputFiles` takes its paths.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let mut open = cx.open_page(None).await?;
        open.remember_view().await;
        let started_on = open.page.clone();
        let (document, url) = (started_on.document_id(), started_on.url());
        let apply = |arguments| apply_from_script(&cx, &started_on, arguments).boxed();
        let apply_variant = cx.tool(ApplyVariant::NAME).map(|_| &apply as script::VariantHook);
        let transfers = Transfers::new(&cx);
        let hooks = script::Hooks { apply_variant, workspace: Some(&transfers) };
        let outcome = script::run(&open.browser, &started_on, &self.code, hooks).await;

        open.page = open.browser.front().unwrap_or_else(|| started_on.clone());
        // A script that only read the page and returned a value needs no more than that value.
        let only_read = !outcome.acted && matches!(outcome.result, Ok(Some(_))) && open.page.document_id() == document;
        let shows_page = !only_read && !open.page.is_closed();
        if shows_page {
            open.page.wait_until_stable().await;
            open.after_script(&document, &url, outcome.typed).await;
        }
        open.recheck_stub().await;
        let result = match (outcome.result, self.save_as.filter(|path| !path.trim().is_empty())) {
            (Ok(Some(value)), Some(path)) => save(&open, &path, value).await.map(Some).map_err(|error| error.0),
            (Ok(None), Some(path)) => Err(format!("The script returned nothing, so {path} was not written.")),
            (result, _) => result,
        };
        let failed = result.is_err();
        let mut sections = Vec::from_iter(result.clone().unwrap_or_else(Some));
        if !outcome.printed.is_empty() {
            sections.push(format!("Logged:\n{}", outcome.printed.trim_end()));
        }
        sections.extend(transfers.finish(&open.browser).await);
        sections.extend(console_section(&started_on.take_console()));
        let mut images = Vec::new();
        for capture in outcome.captures {
            let (text, kept) = keep_capture(&cx, capture, &[]).await?;
            sections.push(text);
            images.extend(kept);
        }
        if shows_page {
            let page = match result {
                Err(_) => open.start_of_view(VIEW_BYTES_WITH_ERROR).await.map(Some),
                // A lone `await page.goto(…)` has a value too, but it is the page that the model is after.
                Ok(Some(_)) if self.code.contains("return") => open.changes(VIEW_BYTES_WITH_VALUE).await,
                Ok(_) => open.changes(VIEW_BYTES).await,
            };
            sections.extend(page.unwrap_or_else(|ToolError(why)| Some(format!("The page could not be read: {why}"))));
        }
        if sections.is_empty() {
            sections.push("The script returned nothing, and the page's text and controls did not change.".into());
        }
        let text = sections.join("\n\n");
        open.finish(if failed { Err(ToolError(text)) } else { Ok(Output::Content { text, images }) })
    }
}

/// An array is saved with one item on each line, so that its first lines are its first rows.
async fn save(open: &OpenPage<'_>, path: &str, mut value: String) -> Result<String, ToolError> {
    let browser = open.browser.clone();
    let encode = move || {
        browser.redact(&mut value);
        let rows = serde_json::from_str::<Vec<&RawValue>>(&value).map(|rows| json_lines(&rows));
        Ok::<_, ToolError>(rows.unwrap_or_else(|_| value.into()))
    };
    open.cx.save_as(path, open.cx.blocking(encode).await?).await
}

fn console_section(lines: &[ConsoleLine]) -> Option<String> {
    let skipped = lines.len().saturating_sub(MAX_CONSOLE_LINES);
    let shown: Vec<_> = lines[skipped..].iter().map(ToString::to_string).collect();
    let after = if skipped > 0 { format!(", after {skipped} earlier lines") } else { String::new() };
    (!shown.is_empty()).then(|| format!("The page's console{after}:\n{}", shown.join("\n")))
}
