//! Acting on the open page with a script.

use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::keep_capture;
use crate::browser::{ConsoleLine, script};
use crate::session::policy::Need;
use crate::tools::editing::{ApplyVariant, apply_from_script};
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolError, ToolOutcome, Touches};

/// Of the page's own console, the newest lines are shown.
const MAX_CONSOLE_LINES: usize = 15;

#[derive(Deserialize, JsonSchema)]
pub struct BrowserExecute {
    /// The body of an async function, such as `await page.getByRole('link', {name: 'Pricing'}).click(); return page.title()`
    code: String,
}

impl Builtin for BrowserExecute {
    const NAME: &'static str = "browser_execute";
    const DESCRIPTION: &'static str = "Runs JavaScript with Playwright's `page`, `context` and `expect`, outside the page and \
        without Node. Gives back what it returns and logs, and shows you each `page.screenshot()`. The page starts at the \
        target URL and stays open for this turn; variables do not carry over. Actions wait 10 s for their element, and a \
        script gets 120 s. `confirm` and `prompt` are dismissed unless `page.on('dialog')` answers.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let mut open = cx.open_page(None).await?;
        let started_on = open.page.clone();
        let document = started_on.document_id();
        let apply = |arguments| apply_from_script(&cx, &started_on, arguments).boxed();
        let apply = cx.tool(ApplyVariant::NAME).map(|_| &apply as script::VariantHook);
        let outcome = script::run(&open.browser, &started_on, &self.code, apply).await;

        open.page = open.browser.front().unwrap_or_else(|| started_on.clone());
        if !open.page.is_closed() && open.page.document_id() != document {
            open.page.wait_until_loaded().await;
            open.describe_arrival(&open.page.url(), open.page.response(open.page.id())).await;
        }
        let failed = outcome.result.is_err();
        let value = outcome.result.map(|value| value.unwrap_or_else(|| "The script returned nothing.".into()));
        let mut sections = vec![value.unwrap_or_else(|error| error)];
        if !outcome.printed.is_empty() {
            sections.push(format!("Logged:\n{}", outcome.printed.trim_end()));
        }
        sections.extend(console_section(&started_on.take_console()));
        let mut images = Vec::new();
        for capture in outcome.captures {
            let (text, kept) = keep_capture(&cx, capture, &[]).await?;
            sections.push(text);
            images.extend(kept);
        }
        let text = sections.join("\n\n");
        open.finish(if failed { Err(ToolError(text)) } else { Ok(Output::Content { text, images }) })
    }
}

fn console_section(lines: &[ConsoleLine]) -> Option<String> {
    let skipped = lines.len().saturating_sub(MAX_CONSOLE_LINES);
    let shown: Vec<_> = lines[skipped..].iter().map(ToString::to_string).collect();
    let after = if skipped > 0 { format!(", after {skipped} earlier lines") } else { String::new() };
    (!shown.is_empty()).then(|| format!("The page's console{after}:\n{}", shown.join("\n")))
}
