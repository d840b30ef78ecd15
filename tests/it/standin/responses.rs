//! OpenAI's Responses API, without stored state.

use serde_json::{Value, json};

use super::chat::Chat;
use super::reply::{Answer, Finish};
use super::seen::sign;
use super::{Fault, Seen, Wire, items, only_fields, pieces, require, text, typed_event};
use crate::schema::subset::Provider;

pub struct Responses;

fn encrypt(seen: &Seen, id: &Value) -> String {
    sign(&json!([seen.model, id]))
}

/// The text of a message or an output, whose pictures go to `seen`.
fn content(seen: &mut Seen, content: &Value, text_type: &str) -> Result<Vec<String>, String> {
    let mut texts: Vec<String> = content.as_str().map(String::from).into_iter().collect();
    for part in items(content) {
        match part["type"].as_str() {
            Some("input_image") if text_type == "input_text" => seen.image(&part["image_url"])?,
            Some(kind) if kind == text_type => texts.push(text(&part["text"])),
            _ => return Err(format!("a content part here must be {text_type}")),
        }
    }
    Ok(texts)
}

impl Wire for Responses {
    fn read(&self, seen: &mut Seen) -> Result<(), String> {
        let body = seen.body.clone();
        only_fields(
            &body,
            "model input stream store include tools tool_choice text max_output_tokens prompt_cache_key reasoning \
             prompt_cache_options",
        )?;
        require(seen.path == "/v1/responses" && body["stream"] == true, "not a streamed response")?;
        require(body["store"] == false, "the conversation would be stored by the provider")?;
        let marks_cache = body.get("prompt_cache_options").is_some()
            || body["input"].to_string().contains("\"prompt_cache_breakpoint\":");
        let is_older = ["gpt-4", "gpt-5-", "gpt-5.4", "gpt-5.5"].iter().any(|older| seen.model.starts_with(older));
        require(!(marks_cache && is_older), "prompt_cache_options is not supported on this model")?;
        require(text(&body["prompt_cache_key"]).len() <= 64, "prompt_cache_key is too long")?;
        for tool in items(&body["tools"]) {
            require(tool["type"] == "function" && tool["strict"] == false, "a tool would be taken as strict")?;
            seen.declare(&tool["name"], &tool["parameters"])?;
        }
        let input = items(&body["input"]);
        for (index, item) in input.iter().enumerate() {
            match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
                ("message", Some("developer" | "system")) => {
                    seen.system = content(seen, &item["content"], "input_text")?.concat()
                }
                ("message", Some("user")) => {
                    content(seen, &item["content"], "input_text")?.into_iter().try_for_each(|text| seen.user(text))?
                }
                ("message", Some("assistant")) => {
                    content(seen, &item["content"], "output_text")?
                        .into_iter()
                        .try_for_each(|text| seen.assistant(text))?;
                }
                ("function_call", _) => {
                    seen.call(&item["call_id"], &item["name"], serde_json::from_str(&text(&item["arguments"])).ok())?
                }
                ("function_call_output", _) => {
                    let output = content(seen, &item["output"], "input_text")?.concat();
                    seen.result(&item["call_id"], output)?;
                }
                ("reasoning", _) => {
                    require(
                        item["encrypted_content"] == encrypt(seen, &item["id"]),
                        "the encrypted content could not be verified",
                    )?;
                    let is_followed =
                        input.get(index + 1).is_some_and(|next| next["id"].is_string() && next["type"] != "reasoning");
                    require(is_followed, "an item of type reasoning was provided without its required following item")?;
                    seen.signatures += 1;
                }
                _ => return Err(format!("input[{index}] is not a known item")),
            }
        }
        if let Some(format) = body["text"].get("format") {
            require(
                format["type"] == "json_schema" && format["strict"] == true && format["name"].is_string(),
                "bad text.format",
            )?;
            seen.format = Some(format["schema"].clone());
        }
        seen.max_tokens = body["max_output_tokens"].as_u64();
        require(seen.max_tokens.is_none_or(|most| most >= 16), "max_output_tokens must be at least 16")?;
        seen.conclude(Provider::OpenAi)
    }

    fn stream(&self, seen: &Seen, answer: &Answer) -> Vec<String> {
        let id = json!(format!("rs_{}", seen.number));
        let mut output =
            vec![json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": encrypt(seen, &id)})];
        let part = match answer.finish {
            Finish::Refused => Some(json!({"type": "refusal", "refusal": "I cannot help with that."})),
            _ => (!answer.text.is_empty())
                .then(|| json!({"type": "output_text", "text": answer.text, "annotations": []})),
        };
        let phase = if answer.calls.is_empty() { "final_answer" } else { "commentary" };
        output.extend(part.map(|part| {
            let id = format!("msg_{}", seen.number);
            json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase, "content": [part]})
        }));
        output.extend(answer.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let (id, call_id) = (format!("fc_{}_{index}", seen.number), seen.call_id(index));
            json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": arguments, "status": "completed"})
        }));
        let mut response = json!({
            "id": "resp_1", "object": "response", "created_at": 1, "model": seen.model, "status": "in_progress", "output": [],
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        });
        let mut events = vec![json!({"type": "response.created", "response": response})];
        for (index, item) in output.iter().enumerate() {
            let mut opening = item.clone();
            let (kind, whole) = match item["type"].as_str() {
                Some("function_call") => {
                    ("function_call_arguments", std::mem::replace(&mut opening["arguments"], json!("")))
                }
                Some("message") => match std::mem::replace(&mut opening["content"], json!([]))[0].take() {
                    part if part["type"] == "refusal" => ("refusal", part["refusal"].clone()),
                    part => ("output_text", part["text"].clone()),
                },
                _ => {
                    opening["encrypted_content"].take();
                    ("", Value::Null)
                }
            };
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opening}));
            events.extend(pieces(&text(&whole)).iter().map(|piece| {
                let kind = format!("response.{kind}.delta");
                json!({"type": kind, "item_id": item["id"], "output_index": index, "content_index": 0, "delta": piece, "logprobs": []})
            }));
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let [input, cached, produced] = answer.usage;
        let status = match answer.finish {
            Finish::CutOff => "incomplete",
            Finish::BadOutput => "failed",
            _ => "completed",
        };
        if status == "failed" {
            response["error"] = json!({"code": "server_error", "message": "The model's output was unusable."});
        }
        (response["status"], response["output"]) = (status.into(), output.into());
        response["incomplete_details"] =
            (answer.finish == Finish::CutOff).then(|| json!({"reason": "max_output_tokens"})).into();
        response["usage"] = json!({
            "input_tokens": input, "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": produced, "output_tokens_details": {"reasoning_tokens": produced / 2}, "total_tokens": input + produced,
        });
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        let number = |(index, mut event): (usize, Value)| {
            event["sequence_number"] = index.into();
            typed_event(event)
        };
        events.into_iter().enumerate().map(number).collect()
    }

    fn error(&self, fault: &Fault) -> (u16, Value) {
        Chat.error(fault)
    }

    fn error_event(&self, fault: &Fault) -> String {
        let error = self.error(fault).1["error"].take();
        let code = error["code"].as_str().or(error["type"].as_str());
        typed_event(
            json!({"type": "error", "code": code, "message": error["message"], "param": null, "sequence_number": 9}),
        )
    }
}
