//! Prompts and replies in the JSON form of the GenAI conventions, for an operator who asks for them.

use serde_json::{Value, json};

use crate::session::{Message, Part, Role};

/// Bounds what a queue of spans can hold.
const MAX_PART_BYTES: usize = 16 * 1024;
const MAX_MESSAGES: usize = 20;

pub fn instructions(system: &str) -> String {
    json!([text(system)]).to_string()
}

/// Only what follows the model's last reply. Earlier spans have the rest, and repeating it would grow with the square.
pub fn input(history: &[Message], closing: &[(Role, &str)]) -> String {
    let new = history.iter().rev().take_while(|message| message.role != Role::Assistant).take(MAX_MESSAGES).count();
    let new = history[history.len() - new..].iter().map(|it| json!({"role": it.role, "parts": parts(&it.parts)}));
    new.chain(closing.iter().map(|(role, words)| json!({"role": role, "parts": [text(words)]})))
        .collect::<Value>()
        .to_string()
}

pub fn output(reply: &[Part], reason: &str) -> String {
    json!([{"role": "assistant", "parts": parts(reply), "finish_reason": reason}]).to_string()
}

fn parts(parts: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Text { text: words } => Some(text(words)),
        Part::ToolCall(call) => {
            let arguments = call.input.to_string();
            let arguments = if arguments.len() > MAX_PART_BYTES { json!(clip(&arguments)) } else { call.input.clone() };
            Some(json!({"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": arguments}))
        }
        Part::ToolResult(it) => {
            Some(json!({"type": "tool_call_response", "id": it.call_id, "response": clip(&it.output)}))
        }
        _ => None,
    };
    parts.iter().filter_map(part).collect()
}

fn text(words: &str) -> Value {
    json!({"type": "text", "content": clip(words)})
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_PART_BYTES)]
}
