//! Finding what a variant breaks, or fails to do.

use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::compare::{Compared, View, compare, describe, load};
use super::controls::{compare_controls, new_errors, take_errors};
use super::inspector::{dead_selector, taken_back};
use super::title;
use crate::session::policy::{Class, Need};
use crate::session::variant::{Check, Variant};
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolError, ToolOutcome, Touches};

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
    const DESCRIPTION: &'static str = "Loads the page afresh with and without a variant, on desktop and mobile, tries the \
        changed controls offline, and gives you pictures and any problems. It shares your cookies, so dismiss a consent \
        dialog first.";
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
        let (mut seen, mut breakages) = (Vec::new(), Vec::new());
        for view in View::desktop_and_mobile(url.trim()) {
            let (compared, broken) = try_view(&cx, &variant, &view).await?;
            breakages.extend(broken.iter().map(|problem| format!("On {}, {problem}", view.viewport)));
            seen.push(compared);
        }
        let problems = problems(&seen, breakages);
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

/// The comparison, and what the variant breaks at this size.
async fn try_view(cx: &Context, variant: &Variant, view: &View) -> Result<(Compared, Vec<String>), ToolError> {
    let browser = cx.browser().await?;
    let (compared, plain) = tokio::try_join!(compare(cx, variant, view), load(&browser, view, None))?;
    let Compared { faults, errors, controls, new_overflow, .. } = &compared;
    let mut broken: Vec<_> = faults.error.iter().map(|error| format!("its script threw {error}")).collect();
    match &faults.failure {
        Some(failure) => broken.push(taken_back(failure)),
        None => {
            let errors = new_errors(errors.clone(), &take_errors(&plain)).into_iter().take(MAX_ERRORS_PER_VIEWPORT);
            broken.extend(errors.map(|error| format!("the page throws {error}")));
        }
    }
    if *new_overflow > 1.0 {
        broken.push(format!("it makes the page overflow sideways by {new_overflow} px"));
    }
    if !controls.is_empty() {
        let changed = load(&browser, view, Some(&variant.draft_script(&cx.session.id))).await?;
        broken.extend(compare_controls(controls, &changed, &plain).await?);
    }
    broken.iter_mut().for_each(|problem| browser.redact(problem));
    Ok((compared, broken))
}

fn problems(seen: &[Compared], breakages: Vec<String>) -> Vec<String> {
    let mut problems = IndexSet::new();
    for Compared { comparison, faults, .. } in seen {
        // A selector may be meant for one size alone.
        let is_dead = |selector: &&String| seen.iter().all(|other| other.faults.dead_selectors.contains(selector));
        problems.extend(faults.dead_selectors.iter().filter(is_dead).map(|selector| dead_selector(selector)));
        for fault in &faults.ineffective {
            let is_everywhere = seen.iter().all(|other| other.faults.ineffective.contains(fault));
            problems.insert(if is_everywhere { fault.clone() } else { format!("On {}: {fault}", comparison.viewport) });
        }
    }
    problems.extend(breakages);
    if seen.iter().all(|seen| seen.comparison.changed == 0.0) {
        problems.insert("No pixel changed".into());
    }
    problems.into_iter().collect()
}
