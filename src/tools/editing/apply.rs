//! Saving a variant. The tool and `page.applyVariant` share this code.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inspector::{Faults, dead_selector, taken_back};
use super::showing::Applied;
use super::{code, title};
use crate::browser::Page;
use crate::session::policy::{Class, Need};
use crate::session::variant::Variant;
use crate::tools::browser::OpenPage;
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolError, ToolOutcome, Touches};

#[derive(Deserialize, JsonSchema)]
pub struct ApplyVariant {
    /// Such as green-cta. A name used before gets a new version
    name: String,
    /// The whole style sheet; it comes after the page's own. Left out, the last version's is kept
    #[schemars(length(min = 0))]
    css: Option<String>,
    /// The whole script. Left out, the last version's is kept
    #[schemars(length(min = 0))]
    js: Option<String>,
}

impl Builtin for ApplyVariant {
    const NAME: &'static str = "apply_variant";
    const DESCRIPTION: &'static str = "Saves CSS and JavaScript as a version of a named variant of the target page, and \
        shows it in your browser in place of any other. Prefer CSS. Write plain DOM code with no waiting, observers or \
        guards: it is made safe for React and the like, and runs again as the page changes. Helpers: \
        errand.reword(selector, from, to), which keeps markup and live values; \
        errand.insert(selector, 'before'|'after'|'prepend'|'append', html); errand.move(selector, where, anchor); \
        errand.hide(selector). Follow with check_variant.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Sandbox;
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let (variant, is_new) = self.save(&cx).await?;
        let saved = format!("{} {}.", if is_new { "Saved" } else { "The code is that of" }, title(&variant));
        let has_browser = cx.tools.iter().any(|tool| tool.facility == Some(Facility::Browser));
        if !has_browser || (cx.session.profile.target_url.is_none() && cx.open_address().await.is_none()) {
            return Ok(format!("{saved} It has not been tried on a page.").into());
        }
        match try_out(&cx, &variant).await {
            Ok(Output::Content { text, .. }) => Ok(format!("{saved}\n{text}").into()),
            Err(ToolError(why)) => Ok(format!("{saved} It could not be tried on a page: {why}").into()),
            command => command,
        }
    }
}

impl ApplyVariant {
    /// Saves and applies the variant. The flag is false if the code equals the last version's, which is then reused.
    async fn save(self, cx: &Context) -> Result<(Variant, bool), ToolError> {
        let clean = |text: String| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (name, css, js) = (code::normalize_name(&self.name), self.css.map(clean), self.js.map(clean));
        let refused = |why: String| ToolError(format!("Nothing was saved: {why}."));
        let validate = move || {
            code::validate(&name, css.as_deref().unwrap_or(""), js.as_deref().unwrap_or("")).map_err(refused)?;
            Ok::<_, ToolError>((name, css, js))
        };
        let (name, css, js) = cx.blocking(validate).await?;
        let (turn, url) = (cx.turn, cx.open_address().await);
        let saved = cx.write(move |tx, session| {
            let last = tx.variant_named(session, &name, None)?;
            let css = css.or_else(|| Some(last.as_ref()?.css.clone())).unwrap_or_default();
            let js = js.or_else(|| Some(last.as_ref()?.js.clone())).unwrap_or_default();
            let saved = match last {
                None if css.trim().is_empty() && js.trim().is_empty() => return Ok(Err("give css, js or both".into())),
                Some(last) if last.css == css && last.js == js => (last, false),
                _ if !code::has_room(tx, session, 1)? => return Ok(Err(code::too_many_versions())),
                _ => (tx.add_variant(session, turn, &name, &css, &js)?, true),
            };
            tx.set_note(session, &Applied { id: saved.0.id, url })?;
            Ok(Ok(saved))
        });
        let saved = saved.await?.map_err(refused)?;
        cx.editing.shown_on.lock().clear();
        Ok(saved)
    }
}

async fn try_out(cx: &Context, variant: &Variant) -> ToolOutcome {
    let show = async |open: &OpenPage| Ok(describe(show_on(open.cx, variant, &open.page).await?).into());
    cx.open_page(None).await?.look(show).await
}

async fn show_on(cx: &Context, variant: &Variant, page: &Page) -> Result<Option<Faults>, ToolError> {
    cx.show_variant(page).await?;
    if let Some(faults) = Faults::of(page).await? {
        return Ok(Some(faults));
    }
    // The target redirected to another site, which the variant must cover too.
    let applied = Applied { id: variant.id, url: Some(page.url()).filter(|url| url.starts_with("http")) };
    cx.write(move |tx, session| tx.set_note(session, &applied)).await?;
    cx.editing.shown_on.lock().clear();
    cx.show_variant(page).await?;
    Faults::of(page).await
}

fn describe(faults: Option<Faults>) -> String {
    let Some(Faults { dead_selectors, ineffective, error, failure, .. }) = faults else {
        return "It does not apply to the open page.".into();
    };
    let mut lines = vec!["It is applied to the open page.".to_owned()];
    lines.extend(dead_selectors.iter().map(|selector| format!("{} there.", dead_selector(selector))));
    lines.extend(ineffective);
    lines.extend(failure.map(|failure| format!("But {}", taken_back(&failure))));
    lines.extend(error.map(|error| format!("Its script threw {error}")));
    lines.join("\n")
}

/// Answers `page.applyVariant({name, css, js})` and `page.applyVariant(name, {css, js})`.
pub async fn apply_from_script(cx: &Context, page: &Page, arguments: Vec<Value>) -> Result<Value, String> {
    let mut fields = arguments.iter().find_map(Value::as_object).cloned().unwrap_or_default();
    fields.extend(arguments.first().filter(|first| first.is_string()).map(|name| ("name".into(), name.clone())));
    let apply = async {
        if arguments.iter().skip(1).any(Value::is_string) {
            return Err("applyVariant takes {name, css, js}".into());
        }
        let call: ApplyVariant = serde_json::from_value(fields.into())
            .map_err(|why| format!("applyVariant takes {{name, css, js}}: {why}"))?;
        let (variant, _) = call.save(cx).await?;
        let faults = show_on(cx, &variant, page).await?.unwrap_or_default();
        let mut outcome = json!({
            "name": variant.name,
            "version": variant.version,
            "deadSelectors": faults.dead_selectors,
            "error": faults.error.or(faults.failure),
        });
        if !faults.ineffective.is_empty() {
            outcome["problems"] = faults.ineffective.into();
        }
        Ok(outcome)
    };
    apply.await.map_err(|ToolError(why)| why)
}
