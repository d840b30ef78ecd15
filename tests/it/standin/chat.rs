//! OpenAI's Chat Completions, as strict as the strictest compatible server.

use serde_json::{Value, json};

use super::reply::{Answer, Finish};
use super::seen::sign;
use super::{Fault, MODEL_KEY, Seen, Wire, data_event, items, only_fields, pieces, require, text};
use crate::schema::subset::Provider;

pub struct Chat;

const FIELDS: &str = "model messages stream stream_options tools tool_choice response_format max_tokens \
                      max_completion_tokens prompt_cache_key reasoning_effort";
/// A model that reasons aloud and signs it on its first call, as some do behind this dialect.
const THINKER: &str = "thinker";
const THOUGHT: &str = "Let me think.";

impl Wire for Chat {
    fn read(&self, seen: &mut Seen) -> Result<(), String> {
        let body = seen.body.clone();
        only_fields(&body, FIELDS)?;
        require(seen.path == "/v1/chat/completions" && body["stream"] == true, "not a streamed completion")?;
        require(body.get("tool_choice").is_none() || body.get("tools").is_some(), "tool_choice needs tools")?;
        for tool in items(&body["tools"]) {
            require(tool["type"] == "function", "a tool's type must be function")?;
            seen.declare(&tool["function"]["name"], &tool["function"]["parameters"])?;
        }
        for (index, message) in items(&body["messages"]).iter().enumerate() {
            let content = &message["content"];
            match message["role"].as_str() {
                Some("system") if index == 0 => {
                    seen.system =
                        text(content) + &items(content).iter().map(|part| text(&part["text"])).collect::<String>()
                }
                Some("user") if content.is_string() => seen.user(text(content))?,
                Some("user") => {
                    seen.expect_no_open_call()?;
                    let turn = seen.results_this_turn;
                    for part in items(content) {
                        match part["type"].as_str() {
                            Some("text") => seen.user(text(&part["text"]))?,
                            Some("image_url") => seen.image(&part["image_url"]["url"])?,
                            _ => return Err("unknown content part".into()),
                        }
                    }
                    // A message that carries the results' pictures starts no new turn.
                    if items(content).last().is_some_and(|part| part["type"] == "image_url") {
                        seen.results_this_turn = turn;
                    }
                }
                Some("assistant") => {
                    seen.expect_no_open_call()?;
                    let calls = items(&message["tool_calls"]);
                    if calls.is_empty() || !text(content).is_empty() {
                        seen.assistant(text(content))?;
                    }
                    for call in calls {
                        if let Some(extra) = call.get("extra_content") {
                            let signed = sign(&json!([seen.model, message["reasoning_content"]]));
                            require(extra["google"]["thought_signature"] == signed, "Corrupted thought signature.")?;
                            seen.signatures += 1;
                        }
                        let arguments = serde_json::from_str(&text(&call["function"]["arguments"])).ok();
                        seen.call(&call["id"], &call["function"]["name"], arguments)?;
                    }
                }
                Some("tool") if content.is_string() => seen.result(&message["tool_call_id"], text(content))?,
                _ => return Err(format!("messages[{index}] has a role or content that cannot come there")),
            }
        }
        if let Some(format) = body.get("response_format") {
            let named = &format["json_schema"];
            require(
                format["type"] == "json_schema" && named["strict"] == true && named["name"].is_string(),
                "bad response_format",
            )?;
            seen.format = Some(named["schema"].clone());
        }
        seen.max_tokens = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
        seen.conclude(Provider::OpenAi)
    }

    fn stream(&self, seen: &Seen, answer: &Answer) -> Vec<String> {
        let chunk = |choices: Value, usage: Value| {
            data_event(json!({
                "id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": seen.model,
                "choices": choices, "usage": usage,
            }))
        };
        let delta = |delta: Value, finish: Option<&str>| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
        };
        let mut events = vec![delta(json!({"role": "assistant", "content": ""}), None)];
        let thinks = seen.model == THINKER;
        if thinks {
            events.extend(pieces(THOUGHT).iter().map(|piece| delta(json!({"reasoning_content": piece}), None)));
        }
        events.extend(pieces(&answer.text).iter().map(|piece| delta(json!({"content": piece}), None)));
        for (index, (name, arguments)) in answer.calls.iter().enumerate() {
            let function = json!({"name": name, "arguments": ""});
            let mut opening =
                json!({"index": index, "id": seen.call_id(index), "type": "function", "function": function});
            if thinks && index == 0 {
                opening["extra_content"] =
                    json!({"google": {"thought_signature": sign(&json!([seen.model, THOUGHT]))}});
            }
            let rest =
                pieces(arguments).into_iter().map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            events.extend(std::iter::once(opening).chain(rest).map(|call| delta(json!({"tool_calls": [call]}), None)));
        }
        let finish = match answer.finish {
            Finish::Done if answer.calls.is_empty() => "stop",
            Finish::Done | Finish::Paused => "tool_calls",
            Finish::BadOutput => "error",
            Finish::CutOff => "length",
            Finish::Refused => {
                events.push(delta(json!({"refusal": "I cannot help with that."}), None));
                "stop"
            }
        };
        events.push(delta(json!({}), Some(finish)));
        if seen.body["stream_options"]["include_usage"] == true {
            let [input, cached, output] = answer.usage;
            let details = json!({"cached_tokens": cached});
            let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output, "prompt_tokens_details": details});
            events.push(chunk(json!([]), usage));
        }
        events.push("data: [DONE]\n\n".into());
        events
    }

    fn error(&self, fault: &Fault) -> (u16, Value) {
        let invalid = "invalid_request_error";
        let (status, kind, code, message) = match fault {
            Fault::Overloaded => (503, "server_error", None, "The server is overloaded.".into()),
            Fault::RateLimited(_) => (429, "requests", Some("rate_limit_exceeded"), "Rate limit reached.".into()),
            Fault::Quota => {
                (429, "insufficient_quota", Some("insufficient_quota"), "You exceeded your current quota.".into())
            }
            Fault::BadKey => {
                (401, invalid, Some("invalid_api_key"), format!("Incorrect API key provided: {MODEL_KEY}."))
            }
            Fault::Overflow => {
                (400, invalid, Some("context_length_exceeded"), "Your input exceeds the context window.".into())
            }
            Fault::SchemaRefused => {
                (400, invalid, None, "Invalid schema for response_format 'result': too complex.".into())
            }
            Fault::Invalid(message) => (400, invalid, None, message.clone()),
        };
        (status, json!({"error": {"message": message, "type": kind, "code": code, "param": null}}))
    }

    fn error_event(&self, fault: &Fault) -> String {
        data_event(self.error(fault).1)
    }
}
