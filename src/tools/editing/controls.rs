//! Using the controls that a variant has changed, with it and without it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::inspector::{inspect, taken_back};
use crate::browser::Page;
use crate::tools::ToolError;

/// What a blocked request makes a page throw.
const BLOCKED: [&str; 4] = ["Failed to fetch", "Network Error", "NetworkError", "ChunkLoadError"];

#[derive(Deserialize)]
pub struct ChangedControl {
    label: String,
    /// Its selector on the page with the variant.
    with: Option<String>,
    /// Its selector on the page without. The variant's own controls have none.
    without: Option<String>,
}

struct Reaction {
    is_reachable: Option<bool>,
    /// Whether the page did anything in answer.
    answered: Option<bool>,
    errors: Vec<String>,
}

/// What is worse with the variant. Neither page is of any use afterwards.
pub async fn compare_controls(
    controls: &[ChangedControl],
    with: &Page,
    without: &Page,
) -> Result<Vec<String>, ToolError> {
    let (changed, usual) = tokio::try_join!(
        try_each(with, controls.iter().map(|control| &control.with).collect()),
        try_each(without, controls.iter().map(|control| &control.without).collect())
    )?;
    let usual_errors: Vec<_> = usual.iter().flat_map(|reaction| reaction.errors.clone()).collect();
    let mut problems = Vec::new();
    for ((ChangedControl { label, .. }, changed), usual) in controls.iter().zip(changed).zip(usual) {
        let mut errors = new_errors(changed.errors, &usual_errors);
        errors.retain(|error| !BLOCKED.iter().any(|sign| error.contains(sign)));
        if let Some(error) = errors.first() {
            problems.push(format!("using {label} throws {error}"));
        } else if (usual.is_reachable, changed.is_reachable) == (Some(true), Some(false)) {
            problems.push(format!("a click no longer reaches {label}"));
        } else if (usual.answered, changed.answered) == (Some(true), Some(false)) {
            problems.push(format!("{label} no longer does anything"));
        }
    }
    if problems.is_empty() {
        let failure: Option<String> = inspect(with, "failure", Value::Null).await?;
        problems.extend(failure.map(|failure| format!("when its controls are used {}", taken_back(&failure))));
    }
    Ok(problems)
}

async fn try_each(page: &Page, paths: Vec<&Option<String>>) -> Result<Vec<Reaction>, ToolError> {
    page.block_requests().await?;
    inspect::<()>(page, "contain", Value::Null).await?;
    let reachable: Vec<_> = inspect(page, "reachable", json!(paths)).await?;
    page.take_console();
    let mut reactions = Vec::new();
    for (path, is_reachable) in paths.into_iter().zip(reachable) {
        let answered = if path.is_some() { inspect(page, "use", json!(path)).await? } else { None };
        reactions.push(Reaction { is_reachable, answered, errors: take_errors(page) });
    }
    // A page may send what it has queued as it closes, when nothing blocks it any more.
    page.stop_scripts().await?;
    Ok(reactions)
}

/// What the page has thrown since the last call. Vue, and React's error boundaries, log errors in place of throwing.
pub fn take_errors(page: &Page) -> Vec<String> {
    let is_logged =
        |text: &str| !text.starts_with("Variant ") && (text.contains("Error") || text.contains("Hydration"));
    let lines = page.take_console().into_iter();
    let errors = lines.filter(|line| line.is_uncaught() || (line.level == "error" && is_logged(&line.text)));
    errors.map(|line| line.text.split(" at http").next().unwrap_or_default().into()).collect()
}

/// Those of `errors` that are not `usual`. Numbers, such as a time or an id, do not make one new.
pub fn new_errors(mut errors: Vec<String>, usual: &[String]) -> Vec<String> {
    let words = |error: &str| error.replace(|c: char| c.is_ascii_digit(), "");
    errors.retain(|error| usual.iter().all(|other| words(other) != words(error)));
    errors
}

#[cfg(test)]
mod tests {
    use super::new_errors;

    #[test]
    fn an_error_is_new_by_its_words() {
        let errors = vec!["Error: ad 17 timed out".into(), "TypeError: cart is null".into()];
        assert_eq!(new_errors(errors, &["Error: ad 204 timed out".into()]), ["TypeError: cart is null"]);
    }
}
