//! Finding what a variant breaks, or fails to do.

use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::compare::{Compared, View, compare, describe};
use super::showing::dead_selector;
use super::title;
use crate::session::policy::{Class, Need};
use crate::session::variant::Check;
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolOutcome, Touches};

const MAX_ERRORS_PER_VIEWPORT: usize = 5;

#[derive(Deserialize, JsonSchema)]
pub struct CheckVariant {
    name: String,
    /// Default: the newest
    version: Option<u32>,
    /// Default: the target page
    url: Option<String>,
}

impl Builtin for CheckVariant {
    const NAME: &'static str = "check_variant";
    const DESCRIPTION: &'static str = "Loads the page afresh with and without a variant, on desktop and mobile, and shows you \
        the result. Finds selectors that match nothing, script errors, sideways overflow and the share of pixels changed. \
        It shares your cookies, so dismiss a consent dialog first.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let variant = cx.variant(Some(&self.name), self.version).await?;
        let url = match self.url.filter(|url| !url.trim().is_empty()) {
            Some(url) => url,
            None => cx.default_page().await?.ok_or("This session has no target page. Give a url.")?,
        };
        let mut seen = Vec::new();
        for view in View::desktop_and_mobile(url.trim()) {
            seen.push(compare(&cx, &variant, &view).await?);
        }
        let problems = problems(&seen);
        let (comparisons, images): (Vec<_>, _) = seen.into_iter().map(|seen| (seen.comparison, seen.picture)).unzip();
        let verdict = if problems.is_empty() { "passed the check." } else { "has problems:" };
        let mut lines = vec![format!("{} {verdict}", title(&variant))];
        lines.extend(problems.iter().map(|problem| format!("- {problem}")));
        lines.extend(comparisons.iter().map(describe));
        let check = Check { passed: problems.is_empty(), problems, comparisons };
        cx.write(move |tx, session| tx.set_check(session, variant.id, &check)).await?;
        Ok(Output::Content { text: lines.join("\n"), images })
    }
}

fn problems(seen: &[Compared]) -> Vec<String> {
    let mut problems = IndexSet::new();
    for Compared { comparison, faults, new_errors, new_overflow, .. } in seen {
        let viewport = &comparison.viewport;
        // A selector may be meant for one size alone.
        let is_dead = |selector: &&String| seen.iter().all(|other| other.faults.dead_selectors.contains(selector));
        problems.extend(faults.dead_selectors.iter().filter(is_dead).map(|selector| dead_selector(selector)));
        problems.extend(faults.error.iter().map(|error| format!("On {viewport}, its script threw {error}")));
        let errors = new_errors.iter().take(MAX_ERRORS_PER_VIEWPORT);
        problems.extend(errors.map(|error| format!("On {viewport}, the page throws {error}")));
        if *new_overflow > 1.0 {
            problems.insert(format!("On {viewport}, it makes the page overflow sideways by {new_overflow} px"));
        }
    }
    if seen.iter().all(|seen| seen.comparison.changed == 0.0) {
        problems.insert("No pixel changed. If one should have, the page's own rules may be more specific".into());
    }
    problems.into_iter().collect()
}
