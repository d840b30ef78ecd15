//! Whose words a tool's result holds: the world's, or perhaps only the model's own.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::session::{ToolCall, ToolResult};

/// Programs that print nothing but parts of their input.
const FILTERS: [&str; 10] = ["cat", "cut", "grep", "head", "ls", "rg", "sort", "tail", "uniq", "wc"];

/// What a script may put its own words on a page with.
static WRITES_TO_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    let calls = "fill|type|pressSequentially|setContent|setAttribute|insert\\w*|append\\w*|prepend|replace(With|Children)|write|route";
    Regex::new(&format!(
        r"\.({calls})\(|\.(inner\w+|outer\w+|textContent|title|value)\s*\+?=[^=]|data:|\.goto\([^)]*\?"
    ))
    .expect("it is fixed")
});

/// Where a tool's result is read from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Medium {
    /// The session's own records, or another agent's words.
    Notes,
    Person,
    Workspace,
    Page,
    Outside,
}

impl Medium {
    pub fn of(tool: &str) -> Self {
        match tool {
            "write_file"
            | "update_plan"
            | "record_requirements"
            | "list_evidence"
            | "read_tool_result"
            | "list_transcript"
            | "read_message"
            | "search_transcript"
            | "spawn_agents"
            | "wait_for_agents"
            | "list_agents"
            | "message_agent"
            | "cancel_agent"
            | "submit_result" => Self::Notes,
            super::QUESTION_TOOL => Self::Person,
            "run_shell" | "read_file" | "list_files" => Self::Workspace,
            "browser_execute" | "browser_search" | "dom_query" | "inspect_frames" | "save_cleaned_html"
            | "capture_preview" | "screenshot" | "apply_variant" | "check_variant" => Self::Page,
            _ => Self::Outside,
        }
    }

    /// Whether a call may leave its arguments here, for a later call to read back.
    pub fn keeps(self, call: &ToolCall) -> bool {
        match (self, call.name.as_str()) {
            (Self::Workspace, "write_file" | "browser_execute") | (Self::Page, "apply_variant") => true,
            (Self::Workspace, _) if call.input["saveAs"].is_string() => true,
            (Self::Workspace, "run_shell") => !only_filters(call),
            (Self::Page, "browser_execute") => WRITES_TO_PAGE.is_match(&arguments(call)),
            _ => false,
        }
    }
}

fn only_filters(call: &ToolCall) -> bool {
    let command = call.input["command"].as_str().unwrap_or_default();
    let mut programs = command.split(['|', ';', '&', '\n']).filter_map(|part| part.split_whitespace().next());
    !command.contains(['>', '<', '`']) && !command.contains("$(") && programs.all(|program| FILTERS.contains(&program))
}

/// Whether a result may repeat its own call's arguments. What a search finds on a page or in a file is there.
pub fn may_echo(call: &ToolCall, result: &ToolResult) -> bool {
    match call.name.as_str() {
        _ if result.is_error => true,
        "browser_search" | "dom_query" | "read_file" | super::QUESTION_TOOL => false,
        "run_shell" => !only_filters(call),
        _ => true,
    }
}

/// The values of a call's arguments, one to a line.
pub fn arguments(call: &ToolCall) -> String {
    let (mut text, mut pending) = (String::new(), vec![&call.input]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(members.values()),
            Value::Array(items) => pending.extend(items),
            Value::String(own) => text.extend([own, "\n"]),
            other => text.extend([&other.to_string(), "\n"]),
        }
    }
    text
}

/// The address that the notes before a browser tool's result say the page has moved to.
pub fn page_named(output: &str) -> Option<&str> {
    let notes = output.lines().take_while(|line| line.starts_with('['));
    let moves = notes.filter_map(|note| {
        ["[Opened ", "[The address is now ", "[The open page is now "].iter().find_map(|start| note.strip_prefix(start))
    });
    moves.last()?.split(' ').next().map(|address| address.trim_end_matches([',', '.', ']']))
}

/// A result without the lines in which Errand itself speaks, such as `[Exit code 1.]`.
pub fn without_notes(output: String) -> String {
    let is_note = |line: &str| {
        let inside = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(".]"));
        inside.is_some_and(|inside| !inside.contains("](")) && page_named(line).is_none()
            || line.starts_with("Saved ") && line.contains(" bytes to ")
    };
    if output.contains(".]") || output.contains("Saved ") {
        output.split_inclusive('\n').filter(|line| !is_note(line)).collect()
    } else {
        output
    }
}
