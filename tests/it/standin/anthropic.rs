//! Anthropic's Messages API, with thinking bound to everything before it.

use serde_json::{Value, json};

use super::reply::{Answer, Finish};
use super::seen::sign;
use super::{Fault, Seen, Wire, items, only_fields, pieces, require, text, typed_event};
use crate::schema::subset::Provider;

pub struct Anthropic;

/// The system prompt, the tools and the first `count` messages, less what the binding ignores.
fn prefix(body: &Value, count: usize) -> Value {
    let blocks = |content: &Value| -> Vec<Value> {
        let kept = items(content).iter().filter(|block| block["type"] != "thinking").cloned();
        let uncached = |mut block: Value| {
            block.as_object_mut().unwrap().shift_remove("cache_control");
            block
        };
        content
            .as_str()
            .map(|text| json!({"type": "text", "text": text}))
            .into_iter()
            .chain(kept.map(uncached))
            .collect()
    };
    let messages: Vec<_> =
        items(&body["messages"])[..count].iter().map(|message| blocks(&message["content"])).collect();
    json!([blocks(&body["system"]), body["tools"], messages])
}

/// The thinking of a paused reply, which alone may come back as the last message.
const PAUSED: &str = "Let me pause.";

/// Stands for the last thinking in the first `count` messages.
fn last_thinking(body: &Value, count: usize) -> Option<String> {
    let mut blocks = items(&body["messages"])[..count].iter().flat_map(|message| items(&message["content"]));
    blocks.rfind(|block| block["type"] == "thinking").map(sign)
}

/// Earlier blocks may be missing from the start. None may be missing from the middle, and none may have come back.
fn check_thinking(body: &Value, index: usize, block: &Value) -> Result<(), String> {
    let signature = text(&block["signature"]);
    let (own, previous) = signature.split_once('.').ok_or("Invalid `signature` in `thinking` block")?;
    let is_intact = own == sign(&json!([prefix(body, index), block["thinking"]]));
    let follows = last_thinking(body, index).is_none_or(|last| last == previous);
    require(is_intact && follows, "a thinking block is bound to a different conversation")
}

fn read_block(seen: &mut Seen, role: &str, block: &Value) -> Result<(), String> {
    match (role, block["type"].as_str().unwrap_or_default()) {
        ("user", "text") => seen.user(text(&block["text"])),
        ("user", "image") => seen.image(&block["source"]["data"]),
        ("user", "tool_result") => {
            let mut output = text(&block["content"]);
            for part in items(&block["content"]) {
                if part["type"] == "image" {
                    require(block["is_error"] != true, "an error result may hold only text")?;
                    seen.image(&part["source"]["data"])?;
                } else {
                    require(!text(&part["text"]).trim().is_empty(), "text content blocks must be non-empty")?;
                    output += &text(&part["text"]);
                }
            }
            seen.result(&block["tool_use_id"], output)
        }
        ("assistant", "text") => seen.assistant(text(&block["text"])),
        ("assistant", "tool_use") => {
            let is_legal = text(&block["id"]).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            require(is_legal, "a tool_use id must match ^[a-zA-Z0-9_-]+$")?;
            seen.call(&block["id"], &block["name"], Some(block["input"].clone()))
        }
        (_, kind) => Err(format!("a {role} message cannot hold a {kind} block")),
    }
}

impl Wire for Anthropic {
    fn read(&self, seen: &mut Seen) -> Result<(), String> {
        let body = seen.body.clone();
        only_fields(
            &body,
            "model messages stream max_tokens system tools tool_choice output_config cache_control thinking",
        )?;
        let has_beta =
            seen.header("anthropic-beta").split(',').any(|beta| beta == "thinking-display-updates-2026-08-18");
        require(body["thinking"]["display"] != "updates" || has_beta, "thinking.adaptive.display: invalid value")?;
        let effort = body["output_config"]["effort"].as_str().unwrap_or("high");
        require(["low", "medium", "high", "xhigh", "max"].contains(&effort), "output_config.effort: invalid value")?;
        require(
            seen.path.trim_end_matches("?beta=true") == "/v1/messages" && body["stream"] == true,
            "not a streamed message",
        )?;
        require(!seen.header("anthropic-version").is_empty(), "the anthropic-version header is required")?;
        require(body.get("tool_choice").is_none() || body.get("tools").is_some(), "tool_choice needs tools")?;
        require(
            body.to_string().matches("\"cache_control\":").count() <= 4,
            "at most 4 blocks may have cache_control",
        )?;
        seen.system = text(&body["system"])
            + &items(&body["system"]).iter().map(|block| text(&block["text"])).collect::<String>();
        for tool in items(&body["tools"]) {
            seen.declare(&tool["name"], &tool["input_schema"])?;
        }
        let messages = items(&body["messages"]);
        require(messages.first().is_some_and(|first| first["role"] == "user"), "the first message must be the user's")?;
        for (index, message) in messages.iter().enumerate() {
            let (role, content) = (text(&message["role"]), &message["content"]);
            let plain = content.as_str().map(|text| json!({"type": "text", "text": text}));
            require(plain.is_some() || !items(content).is_empty(), "all messages must have non-empty content")?;
            if role == "assistant" {
                seen.expect_no_open_call()?;
            }
            for block in plain.iter().chain(items(content)) {
                if block["type"] == "thinking" {
                    check_thinking(&body, index, block)?;
                    seen.signatures += 1;
                } else {
                    read_block(seen, &role, block)?;
                }
            }
        }
        seen.ends_on_assistant &= messages[messages.len() - 1]["content"][0]["thinking"] != PAUSED;
        if let Some(format) = body["output_config"].get("format") {
            require(format["type"] == "json_schema", "bad output_config.format")?;
            seen.format = Some(format["schema"].clone());
        }
        seen.max_tokens = body["max_tokens"].as_u64();
        require(
            seen.max_tokens.is_some_and(|most| (1..=128_000).contains(&most)),
            "max_tokens must be from 1 to 128000",
        )?;
        // Only on Anthropic's own API, which these keys reach, has Claude 5.6 no caps on optional and union-typed properties.
        seen.has_no_caps = seen.model.ends_with("-5-6") && !seen.header("x-api-key").is_empty();
        seen.conclude(Provider::Anthropic)
    }

    fn stream(&self, seen: &Seen, answer: &Answer) -> Vec<String> {
        let count = items(&seen.body["messages"]).len();
        let shows_notes = seen.body["thinking"]["display"] == "updates";
        let thought = match answer.finish {
            Finish::Paused => PAUSED,
            _ if shows_notes => "",
            _ => "Let me think.",
        };
        let own = sign(&json!([prefix(&seen.body, count), thought]));
        let signature = format!("{own}.{}", last_thinking(&seen.body, count).unwrap_or_default());
        let thoughts = vec![
            json!({"type": "thinking_delta", "thinking": thought}),
            json!({"type": "signature_delta", "signature": signature}),
        ];
        let mut blocks = vec![(json!({"type": "thinking", "thinking": "", "signature": ""}), thoughts)];
        if seen.body["messages"][count - 1]["role"] == "assistant" {
            blocks.clear();
        }
        if let Some(note) = &answer.note {
            let note = if shows_notes { note.as_str() } else { "" };
            let signature = format!(
                "{}.{}",
                sign(&json!([prefix(&seen.body, count), note])),
                last_thinking(&seen.body, count).unwrap_or_default()
            );
            let deltas = vec![
                json!({"type": "thinking_delta", "thinking": note}),
                json!({"type": "signature_delta", "signature": signature}),
            ];
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
        }
        if !answer.text.is_empty() {
            let deltas =
                pieces(&answer.text).iter().map(|piece| json!({"type": "text_delta", "text": piece})).collect();
            blocks.push((json!({"type": "text", "text": ""}), deltas));
        }
        for (index, (name, arguments)) in answer.calls.iter().enumerate() {
            let fragments = std::iter::once(String::new()).chain(pieces(arguments));
            let deltas = fragments.map(|piece| json!({"type": "input_json_delta", "partial_json": piece})).collect();
            blocks.push((json!({"type": "tool_use", "id": seen.call_id(index), "name": name, "input": {}}), deltas));
        }
        let [input, cached, output] = answer.usage;
        let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0, "output_tokens": 1});
        let message = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": seen.model, "content": [], "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let reason = match answer.finish {
            Finish::Done if answer.calls.is_empty() => "end_turn",
            Finish::Done => "tool_use",
            Finish::CutOff => "max_tokens",
            Finish::Refused => "refusal",
            Finish::Paused => "pause_turn",
            Finish::BadOutput => "schema_enforcement_failed",
        };
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null}, "usage": {"output_tokens": output}}));
        events.push(json!({"type": "message_stop"}));
        events.into_iter().map(typed_event).collect()
    }

    fn error(&self, fault: &Fault) -> (u16, Value) {
        let invalid = "invalid_request_error";
        let (status, kind, message) = match fault {
            Fault::Overloaded => (529, "overloaded_error", "Overloaded"),
            Fault::RateLimited(_) => (429, "rate_limit_error", "This request would exceed your rate limit."),
            Fault::Quota => (400, invalid, "Your credit balance is too low to access the API."),
            Fault::BadKey => (401, "authentication_error", "invalid x-api-key"),
            Fault::Overflow => (400, invalid, "prompt is too long: 1200000 tokens > 1000000 maximum"),
            Fault::SchemaRefused => (400, invalid, "The compiled grammar is too large: the schema is too complex."),
            Fault::Invalid(message) => (400, invalid, message.as_str()),
        };
        (status, json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_1"}))
    }

    fn error_event(&self, fault: &Fault) -> String {
        typed_event(self.error(fault).1)
    }
}
