//! What the model is told. A session's system prompt never changes, so that providers can cache it.

use std::fmt::Write;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::deliverable::{Format, Goal};
use super::value_file;
use crate::session::text::excerpt;
use crate::session::{has_hidden_token, without_credentials};
use crate::tools::Context;

const DELIVER: &str = include_str!("prompts/deliver.md").trim_ascii_end();
const DELIVER_PROMPTED: &str = include_str!("prompts/deliver_prompted.md").trim_ascii_end();
pub const SUMMARISE: &str = include_str!("prompts/summarise.md");

/// A larger schema would be paid for at every step, so where there is a final call, the model meets it there.
const MAX_SCHEMA_SHOWN: usize = 16 * 1024;

/// Runs from what all sessions share to what is this one's alone.
pub struct System {
    pub text: String,
    /// Where Errand's own words end, and where the caller's instructions and schema do.
    pub cache_points: Vec<usize>,
    /// The same for all sessions of one job.
    pub cache_key: String,
}

impl System {
    pub fn new(tools: &Context, format: Option<&Format>, wants_recipe: bool) -> Self {
        let (session, profile) = (&tools.session, &tools.session.profile);
        let mut text = String::from(include_str!("prompts/harness.md"));
        if let Some(programs) = tools.shell_programs() {
            let _ = writeln!(text, "\n## The shell\n{programs}");
        }
        if let Some(format) = format {
            let guide = if format.is_prompted() {
                include_str!("prompts/prompted.md")
            } else {
                include_str!("prompts/structured.md")
            };
            text.extend(["\n", guide]);
            if ["run_shell", "write_file"].iter().any(|name| tools.offered(name).is_some()) {
                text.push_str(include_str!("prompts/value_file.md"));
            }
        }
        if wants_recipe {
            text.push_str(include_str!("prompts/recipe.md"));
        }
        if profile.child.is_some() {
            text.extend(["\n", include_str!("prompts/child.md")]);
        }
        let mut cache_points = vec![text.len()];

        if let Some(instructions) = &profile.system_prompt {
            let _ = writeln!(text, "\n## Session Instructions\n\n{instructions}");
        }
        if let Some((format, schema)) = format.zip(profile.output_schema.as_ref().map(|schema| schema.get())) {
            let shown =
                if format.is_prompted() { schema } else { &schema[..schema.floor_char_boundary(MAX_SCHEMA_SHOWN)] };
            let rest = if shown.len() < schema.len() { " (the rest is left out)" } else { "" };
            let _ = writeln!(text, "\n## The result's schema\n{shown}{rest}");
            if format.schema.has_quoted() {
                text.push_str(include_str!("prompts/quoted.md"));
            }
        }
        cache_points.push(text.len());
        cache_points.dedup();
        let cache_key = hex::encode(&Sha256::digest(&text)[..16]);

        let _ = writeln!(text, "\n## This session\nIt began on {} (UTC).", session.created_at.date());
        let target = profile.target_url.clone().map(without_credentials);
        let further: Vec<_> = profile.target_page_urls.iter().cloned().map(without_credentials).collect();
        if let Some(url) = &target {
            let _ = writeln!(text, "The target page, which \"this page\" refers to: {url}");
        }
        if !further.is_empty() {
            let _ = writeln!(text, "Further target pages: {}", further.join(" "));
        }
        if target.iter().chain(&further).any(|url| has_hidden_token(url)) {
            text.push_str("Leave `redacted` in that site's addresses. The browser and fetch_url put the token back, but the shell does not.\n");
        }
        for site in &profile.site_auth {
            let _ = writeln!(
                text,
                "{} is signed in for you in the browser, fetch_url and view_image, but not in the shell.",
                site.origin
            );
        }
        for (name, secret) in &profile.secrets {
            let (kind, origins) = (if secret.totp { "one-time code" } else { "secret" }, secret.origins.join(", "));
            let _ = writeln!(text, "Type the {kind} for {origins} with page.fill(selector, secret('{name}')).");
        }
        text.shrink_to_fit();
        Self { text, cache_points, cache_key }
    }
}

/// Asks for the value, or for what is left of it.
pub fn request_for_value(is_prompted: bool, goal: &Goal) -> String {
    let mut request = if is_prompted { format!("{DELIVER_PROMPTED} {}", keys(goal)) } else { DELIVER.into() };
    if let Some(file) = &goal.file {
        let _ = write!(request, " Leave out what {} already holds: {}.", value_file::PATH, file.contents());
    }
    if !goal.carried.is_empty() {
        let names = excerpt(&goal.carried.keys().map(String::as_str).collect::<Vec<_>>().join(", "), 600);
        let _ =
            write!(request, " Do not retype what stays as it is in the last result, and it is kept whole: {names}.");
    }
    request
}

/// With no format to hold it, a small model that is asked to match a schema writes out the schema.
pub fn keys(goal: &Goal) -> String {
    let names: Vec<_> =
        goal.schema.missing(goal.part()).into_iter().map(|name| Value::from(name).to_string()).collect();
    let keys = (!names.is_empty()).then(|| format!("Its keys are {}. ", excerpt(&names.join(", "), 600)));
    keys.unwrap_or_default() + "Give the data, not the schema."
}

pub fn correction(violations: &[String]) -> String {
    format!("{}- {}", include_str!("prompts/correct.md"), violations.join("\n- "))
}
