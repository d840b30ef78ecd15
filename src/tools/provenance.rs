//! Whose words a tool's result holds: the world's, or perhaps only the model's own.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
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

/// Digits that are a script's syntax: the streams of `2>&1`, and an index such as `[0]`.
static SYNTAX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" 2>(&1|>)?|>&[12]|([A-Za-z_\])])\[-?[0-9]\]").expect("it is fixed"));

/// Where the words of a failed call give way to the site's, the page's or the script's.
static ANSWER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\n\n(What \S+ answered|The page now|Logged):\n").expect("it is fixed"));
static STATUS: LazyLock<Regex> = LazyLock::new(|| Regex::new("HTTP [45][0-9][0-9]").expect("it is fixed"));
/// The line that says which part of a text follows.
static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(Part|Lines [0-9]+ to) [0-9]+ of [0-9]+\.\n").expect("it is fixed"));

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
    // Their numbers choose a part or set a time limit, and never come back.
    let skips_numbers = matches!(call.name.as_str(), "fetch_url" | "run_shell");
    let (mut text, mut pending) = (String::new(), vec![&call.input]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(members.values()),
            Value::Array(items) => pending.extend(items),
            Value::String(own) => text.extend([own, "\n"]),
            Value::Number(_) if skips_numbers => {}
            other => text.extend([&other.to_string(), "\n"]),
        }
    }
    text
}

/// What of a call may come back as data. A site repeats an address's query decoded.
pub fn typed(call: &ToolCall) -> String {
    let mut text = arguments(call);
    if matches!(call.name.as_str(), "run_shell" | "browser_execute") {
        text = SYNTAX.replace_all(&text, "$2 ").into();
    }
    let encoded = text.split_whitespace().filter(|word| word.contains('%') && word.contains(['/', '=']));
    let decoded: Vec<_> = encoded.map(|word| percent_decode_str(word).decode_utf8_lossy().into_owned()).collect();
    text + &decoded.join("\n")
}

/// The address that `fetch_url` says it was led to.
pub fn address_named(output: &str) -> Option<&str> {
    let address = output.lines().next()?.strip_prefix("Address: ")?;
    Some(address).filter(|address| address.starts_with("http") && !address.contains(' '))
}

/// The address that the notes before a browser tool's result say the page has moved to.
pub fn page_named(output: &str) -> Option<&str> {
    let notes = output.lines().take_while(|line| line.starts_with('['));
    let moves = notes.filter_map(|note| {
        ["[Opened ", "[The address is now ", "[The open page is now "].iter().find_map(|start| note.strip_prefix(start))
    });
    moves.last()?.split(' ').next().map(|address| address.trim_end_matches([',', '.', ']']))
}

/// What is left of a failed call's result without the complaint: what a script printed, or what a site answered.
pub fn without_complaint(tool: &str, output: &str) -> String {
    if tool == "run_shell" {
        return output.split("[standard error]\n").next().unwrap_or_default().into();
    }
    let (complaint, answer) =
        ANSWER.find(output).map_or((output, ""), |mark| (&output[..mark.start()], &output[mark.end()..]));
    STATUS.find_iter(complaint).map(|status| status.as_str()).chain([answer]).collect::<Vec<_>>().join("\n")
}

/// A result without the lines in which Errand itself speaks, such as `[Exit code 1.]`.
pub fn without_notes(output: String) -> String {
    let is_note = |at: usize, line: &str| {
        let inside = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(".]"));
        inside.is_some_and(|inside| !inside.contains("](")) && page_named(line).is_none()
            || line.starts_with("Saved ") && line.contains(" bytes to ")
            || at < 2 && line.starts_with(['P', 'L']) && line.contains(" of ") && PART.is_match(line)
    };
    let lines = || output.split_inclusive('\n').enumerate();
    if lines().any(|(at, line)| is_note(at, line)) {
        lines().filter(|(at, line)| !is_note(*at, line)).map(|(_, line)| line).collect()
    } else {
        output
    }
}
