//! Asking a page how the variant that it shows has fared.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::browser::Page;
use crate::session::bundle::bundle;
use crate::session::text::excerpt;
use crate::tools::ToolError;

/// Calls a function of `main.js`.
pub async fn inspect<T: DeserializeOwned>(page: &Page, function: &str, argument: Value) -> Result<T, ToolError> {
    static INSPECTOR: LazyLock<String> = LazyLock::new(|| {
        bundle(&[
            include_str!("syntax.js"),
            include_str!("cascade.js"),
            include_str!("controls.js"),
            include_str!("main.js"),
        ])
    });
    Ok(serde_json::from_value(page.evaluate(&format!("{}.{function}", *INSPECTOR), argument).await?)?)
}

/// What went wrong with a variant on one page.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Faults {
    pub dead_selectors: Vec<String>,
    /// A sentence for each rule, declaration or move that has no effect.
    pub ineffective: Vec<String>,
    losses: Vec<Loss>,
    /// What its script threw.
    pub error: Option<String>,
    /// The page's error that made it take itself back.
    pub failure: Option<String>,
}

/// A declaration that one of the page's overrides.
#[derive(Deserialize)]
struct Loss {
    source: String,
    /// A selector for one of its elements.
    path: Option<String>,
    /// `before`, `after` or empty.
    pseudo: String,
    property: String,
    before: String,
    after: String,
}

impl Faults {
    /// `None` where the page shows no variant.
    pub async fn of(page: &Page) -> Result<Option<Self>, ToolError> {
        let Some(mut faults) = inspect::<Option<Self>>(page, "faults", Value::Null).await? else { return Ok(None) };
        for Loss { source, path, pseudo, property, before, after } in std::mem::take(&mut faults.losses) {
            // The element may be gone by now, and the loss is worth reporting all the same.
            let winner = page.winning_rule(&path.unwrap_or_default(), &pseudo, &property).await.ok().flatten();
            // A logical property, such as margin-inline, wins under another name.
            let winner = winner.filter(|rule| !source.starts_with(&format!("\"{rule}\"")));
            let winner = winner.map_or("another rule".into(), |rule| format!("\"{}\"", excerpt(&rule, 300)));
            let [source, before, after] = [source, before, after].map(|text| excerpt(&text, 300));
            faults
                .ineffective
                .push(format!("{source} loses to {winner}: {property} is {before} before and {after} after"));
        }
        Ok(Some(faults))
    }

    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.ineffective.iter_mut().chain(&mut self.error).chain(&mut self.failure)
    }
}

pub fn dead_selector(selector: &str) -> String {
    format!("{} matches nothing", json!(selector))
}

pub fn taken_back(failure: &str) -> String {
    format!("it takes itself back, because the page throws {failure}")
}
