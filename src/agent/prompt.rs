//! What the model is told. A session's system prompt never changes, so that providers can cache it.

use std::fmt::Write;

use crate::store::Session;

pub const DELIVER: &str = include_str!("prompts/deliver.md").trim_ascii_end();
pub const DELIVER_PROMPTED: &str = include_str!("prompts/deliver_prompted.md").trim_ascii_end();
pub const SUMMARISE: &str = include_str!("prompts/summarise.md");

/// A larger schema would be paid for at every step, so where there is a final call, the model meets it there.
const MAX_SCHEMA_SHOWN: usize = 16 * 1024;

/// Runs from what all sessions share to what is this one's alone.
pub fn system(session: &Session, is_prompted: bool, shell_programs: Option<&str>) -> String {
    let profile = &session.profile;
    let mut prompt = String::from(include_str!("prompts/harness.md"));
    if let Some(programs) = shell_programs {
        let _ = writeln!(prompt, "\n## The shell\n{programs}");
    }
    if let Some(schema) = profile.output_schema.as_ref().map(|schema| schema.get()) {
        let (guide, shown) = match is_prompted {
            true => (include_str!("prompts/prompted.md"), schema),
            false => (include_str!("prompts/structured.md"), &schema[..schema.floor_char_boundary(MAX_SCHEMA_SHOWN)]),
        };
        let rest = if shown.len() < schema.len() { " (the rest is left out)" } else { "" };
        let _ = writeln!(prompt, "\n{guide}\n{shown}{rest}");
    }
    if profile.child.is_some() {
        let _ = write!(prompt, "\n{}", include_str!("prompts/child.md"));
    }
    let _ = writeln!(prompt, "\n## This session\nIt began on {} (UTC).", session.created_at.date());
    if let Some(url) = &profile.target_url {
        let _ = writeln!(prompt, "The target page, which \"this page\" refers to: {url}");
    }
    if !profile.target_page_urls.is_empty() {
        let _ = writeln!(prompt, "Further target pages: {}", profile.target_page_urls.join(" "));
    }
    for site in &profile.site_auth {
        let _ = writeln!(
            prompt,
            "{} is signed in for you in the browser, fetch_url and view_image, but not in the shell.",
            site.origin
        );
    }
    if let Some(instructions) = &profile.system_prompt {
        let _ = write!(prompt, "\n## Session Instructions\n\n{instructions}");
    }
    prompt.shrink_to_fit();
    prompt
}

pub fn correction(violations: &[String]) -> String {
    format!("{}- {}", include_str!("prompts/correct.md"), violations.join("\n- "))
}
