//! Recognises a tool call that a model wrote as text. Such text is never run: a page could have put it there.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::ToolSpec;

/// What the model is told next.
pub const CORRECTION: &str = "Your last message wrote a tool call as text, so nothing was run and there is no result. \
To use a tool, make a real call through the tool-calling interface. If you need no tool, give your reply without that text.";

const MAX_CANDIDATES: usize = 100;

/// Tokens of chat templates, which mean a call whatever they name.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let tags = r"<([a-z]+:)?(tool_call|toolcall|function_call|tool_use)s?>\s*[<{\[a-z]|<function=[a-z]|<([a-z]+:)?invoke name=";
    let tokens = r"\[TOOL_CALLS\]|\[TOOL_REQUEST\]|<\|python_tag\|>|<[|｜]tool.call|<｜DSML｜|to=functions\.|```tool_(code|call)";
    Regex::new(&format!("(?i)(^|[^`])({tags}|{tokens})")).expect("the pattern is valid")
});

/// Forms that are a call only if they name a tool. Each has the name in its one group.
static NAMED: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    const NAME: &str = r"(?:functions\.)?([A-Za-z0-9_-]+)";
    const KEY: &str = r#"["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']"#;
    const ARGUMENTS: &str = r#"["'](?:arguments|parameters|args|input|tool_input|action_input|params)["']\s*:"#;
    [
        format!(r#"{KEY}{NAME}["']\s*,\s*{ARGUMENTS}"#),
        format!(r#"{ARGUMENTS}\s*\{{[^\n]*\}}\s*,\s*{KEY}{NAME}["']"#),
        // On a line of its own, as `name(url="…")`, `[name(…)]`, `name {…}` or `<name>`.
        format!(r"(?m)^[ \t]*[\[<]?{NAME}(?:\(.*\)\]?;?|\(\{{?|[ \t]*\{{.*\}}|>.*)[ \t\r]*$"),
        format!(r"(?m)^Action:[ \t]*{NAME}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
});

pub fn is_written_call(text: &str, tools: &[Arc<ToolSpec>]) -> bool {
    // Most replies have no markup and name no tool, which spares compiling the patterns.
    let has_markup = text.contains(['<', '[', '=', '`']) && MARKUP.is_match(text);
    let named: Vec<_> = tools.iter().map(|tool| tool.wire_name()).filter(|name| text.contains(name)).collect();
    let found = named.first().into_iter().flat_map(|_| &*NAMED).flat_map(|form| form.captures_iter(text));
    let starts = found.filter(|found| named.contains(&&found[1])).map(|found| found.get_match().start());
    !tools.is_empty() && (has_markup || starts.take(MAX_CANDIDATES).any(|start| !is_within_code(&text[..start])))
}

/// Whether what follows `before` is well into a block of program text, where a function may share a tool's name.
fn is_within_code(before: &str) -> bool {
    let block = before.rsplit("```").next().filter(|_| before.matches("```").count() % 2 == 1);
    block
        .and_then(|block| block.split_once('\n'))
        .is_some_and(|(_, code)| !code.trim().is_empty() && !code.trim_start().starts_with(['{', '[']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_call(text: &str) -> bool {
        is_written_call(text, &[Arc::new(ToolSpec::new("fetch_url", "", serde_json::json!({})))])
    }

    #[test]
    fn the_forms_that_open_models_write_are_calls() {
        for text in [
            "Let me look.\n<tool_call>\n{\"name\": \"browse\", \"arguments\": {}}\n</tool_call>",
            "<function=fetch_url><parameter=url>x</parameter></function>",
            "[TOOL_CALLS]fetch_url[ARGS]{}",
            "<|python_tag|>{\"name\": \"x\"}",
            "<｜tool▁calls▁begin｜>",
            "<|channel|>commentary to=functions.fetch_url",
            "<invoke name=\"fetch_url\">",
            "```json\n{\n  \"name\": \"fetch_url\",\n  \"parameters\": {\"url\": \"x\"}\n}\n```",
            "{\"arguments\": {\"url\": \"x\"}, \"name\": \"fetch_url\"}",
            "```python\nfetch_url(url=\"x\")\n```",
            "[fetch_url(url=\"x\")]",
            "I will fetch it.\r\nfetch_url({\"url\": \"x\"})\r\n",
            "<fetch_url>\n<url>x</url>\n</fetch_url>",
            "Thought: look\nAction: fetch_url\nAction Input: x",
        ] {
            assert!(is_call(text), "{text}");
        }
    }

    #[test]
    fn talk_of_tools_is_not() {
        for text in [
            "I used fetch_url (twice), and `fetch_url(url)` failed.",
            "Qwen wraps its calls in `<tool_call>` tags.",
            "{\"name\": \"Ada\", \"arguments\": [\"for\", \"against\"]}",
            "{\"name\": \"fetch_url\", \"uses\": 3}",
            "print(\"hello\")",
            "```python\nfrom crawler import fetch_url\n\nfetch_url(\"x\")\n```",
        ] {
            assert!(!is_call(text), "{text}");
        }
    }
}
