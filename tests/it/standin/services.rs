//! Services that speak one of the dialects in their own way: where they live, how they sign in, what they refuse and
//! what they add to a stream. This shares nothing with Errand's own table, so that each checks the other.

use serde_json::{Value, json};

use super::google::{ACCESS_TOKEN, key_file};
use super::{Dialect, MODEL_KEY, Reply, Seen, data_event, items};

const THOUGHT: &str = "Let me think.";
const VERTEX: &str = "/v1/projects/acme/locations/global/publishers";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    OpenRouter,
    Groq,
    DeepSeek,
    Mistral,
    Xai,
    Ollama,
    Azure,
    BedrockClaude,
    BedrockChat,
    VertexGemini,
    VertexClaude,
}

use Service::*;

fn refusal(status: u16, error: Value) -> Box<Reply> {
    Box::new(Reply::verbatim(status, &[("content-type", "application/json")], error.to_string()))
}

fn refuse_if(is_wrong: bool, message: &str) -> Result<(), Box<Reply>> {
    let error = json!({"error": {"message": message, "type": "invalid_request_error"}});
    if is_wrong { Err(refusal(400, error)) } else { Ok(()) }
}

impl Service {
    pub const ALL: [Self; 11] = [
        OpenRouter,
        Groq,
        DeepSeek,
        Mistral,
        Xai,
        Ollama,
        Azure,
        BedrockClaude,
        BedrockChat,
        VertexGemini,
        VertexClaude,
    ];

    pub fn dialect(self) -> Dialect {
        match self {
            Azure => Dialect::Responses,
            BedrockClaude | VertexClaude => Dialect::Anthropic,
            VertexGemini => Dialect::Gemini,
            _ => Dialect::Chat,
        }
    }

    /// The model that its variables lead to.
    pub fn model(self) -> &'static str {
        match self {
            OpenRouter => "openrouter/anthropic/claude-sonnet-5.6",
            Groq => "groq/openai/gpt-oss-120b",
            DeepSeek => "deepseek/deepseek-flash",
            Mistral => "mistral/mistral-large-latest",
            Xai => "xai/grok-4.7",
            Ollama => "ollama/qwen3:8b",
            Azure => "azure/gpt-6.2-sol",
            BedrockClaude => "bedrock/global.anthropic.claude-sonnet-5-6",
            BedrockChat => "bedrock/openai.gpt-oss-120b-1:0",
            VertexGemini => "vertex/gemini-3.8-flash",
            VertexClaude => "vertex/claude-sonnet-5-6",
        }
    }

    /// Its usual variables, and the model's name only where that is not the default.
    pub(super) fn env(self, url: &str, folder: &std::path::Path) -> Vec<(String, String)> {
        let (key, base) = match self {
            OpenRouter => ("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"),
            Groq => ("GROQ_API_KEY", "GROQ_BASE_URL"),
            DeepSeek => ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"),
            Mistral => ("MISTRAL_API_KEY", "MISTRAL_BASE_URL"),
            Xai => ("XAI_API_KEY", "XAI_BASE_URL"),
            Ollama => ("", "OLLAMA_HOST"),
            Azure => ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
            BedrockClaude | BedrockChat => ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
            VertexGemini | VertexClaude => ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_VERTEX_BASE_URL"),
        };
        let mut env = match self {
            Ollama => vec![(base.into(), url.replace("http://", ""))],
            VertexGemini | VertexClaude => vec![(key.into(), key_file(folder, url)), (base.into(), url.into())],
            _ => vec![(key.into(), MODEL_KEY.into()), (base.into(), url.into())],
        };
        if matches!(self, Ollama | BedrockChat | VertexClaude) {
            env.push(("ERRAND_MODEL".into(), self.model().into()));
        }
        env
    }

    pub(super) fn is_signed_in(self, seen: &Seen) -> bool {
        match self {
            Ollama => true,
            Azure => seen.header("api-key") == MODEL_KEY,
            VertexGemini | VertexClaude => seen.header("authorization") == format!("Bearer {ACCESS_TOKEN}"),
            _ => seen.header("authorization") == format!("Bearer {MODEL_KEY}"),
        }
    }

    /// Refuses what the service refuses, and turns the rest into a request of its plain dialect.
    pub(super) fn admit(self, seen: &mut Seen) -> Result<(), Box<Reply>> {
        let (own, plain) = match self {
            OpenRouter => ("/api/v1".into(), "/v1"),
            Groq | Azure | BedrockChat => ("/openai/v1".into(), "/v1"),
            BedrockClaude => ("/anthropic/v1".into(), "/v1"),
            VertexGemini => (format!("{VERTEX}/google"), "/v1"),
            VertexClaude => (format!("{VERTEX}/anthropic/models/claude-sonnet-5-6:streamRawPredict"), "/v1/messages"),
            DeepSeek | Mistral | Xai | Ollama => ("/v1".into(), "/v1"),
        };
        let route = seen.path.strip_prefix(&own).ok_or_else(|| refusal(404, json!({"error": "no such route"})))?;
        seen.path = format!("{plain}{route}");
        self.check(seen)?;
        let body = seen.body.as_object_mut().unwrap();
        match self {
            OpenRouter => drop(body.shift_remove("reasoning")),
            // They report usage unasked.
            Groq | Mistral => drop(body.insert("stream_options".into(), json!({"include_usage": true}))),
            VertexClaude => {
                body.shift_remove("anthropic_version");
                seen.model = "claude-sonnet-5-6".into();
                seen.headers.insert("anthropic-version", "2026-10-21".parse().unwrap());
            }
            _ => {}
        }
        if self.dialect() == Dialect::Chat {
            for message in seen.body["messages"].as_array_mut().unwrap() {
                seen.signatures += usize::from(self.thought(message) == THOUGHT);
                let texts = items(&message["content"]).iter().filter(|part| part["type"] != "thinking");
                let texts: Option<String> = texts.map(|part| part["text"].as_str()).collect();
                if let Some(text) = texts.filter(|_| message["content"].is_array()) {
                    message["content"] = text.into();
                }
            }
        }
        Ok(())
    }

    fn check(self, seen: &Seen) -> Result<(), Box<Reply>> {
        let (body, messages) = (&seen.body, items(&seen.body["messages"]));
        let has = |text: &str| body.to_string().contains(text);
        let effort = body["reasoning_effort"].as_str().unwrap_or("high");
        match self {
            Groq if body["max_tokens"] == 16 => Err(refusal(
                400,
                json!({"error": {
                    "message": "Failed to generate JSON. Please adjust your prompt.", "type": "invalid_request_error",
                    "code": "json_validate_failed",
                    "failed_generation": "max completion tokens reached before generating a valid document",
                }}),
            )),
            Groq => {
                refuse_if(has("\"reasoning_content\":"), "property 'reasoning_content' is unsupported")?;
                refuse_if(has("\"image_url\":"), "messages[3].content must be a string")?;
                refuse_if(
                    !["low", "medium", "high"].contains(&effort),
                    "`reasoning_effort` must be one of `low`, `medium`, or `high`",
                )
            }
            DeepSeek => {
                refuse_if(
                    body["response_format"]["type"] == "json_schema",
                    "This response_format type is unavailable now",
                )?;
                refuse_if(has("\"image_url\":"), "unknown variant `image_url`, expected `text`")?;
                let mut replies = messages.iter().filter(|message| message["role"] == "assistant");
                let lacks =
                    body.get("tools").is_some() && replies.any(|reply| reply.get("reasoning_content").is_none());
                refuse_if(lacks, "The `reasoning_content` in the thinking mode must be passed back to the API.")
            }
            Mistral if has("\"stream_options\":") => {
                let detail = json!([{"type": "extra_forbidden", "loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]);
                Err(refusal(
                    422,
                    json!({"object": "error", "message": {"detail": detail}, "type": "invalid_request_error"}),
                ))
            }
            Mistral => {
                let is_out_of_order =
                    messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
                refuse_if(is_out_of_order, "Unexpected role 'user' after role 'tool'")
            }
            BedrockClaude => refuse_if(!seen.header("anthropic-beta").is_empty(), "invalid beta flag"),
            VertexClaude => {
                refuse_if(body.get("model").is_some(), "model: Extra inputs are not permitted")?;
                refuse_if(!body["anthropic_version"].is_string(), "anthropic_version: Field required")
            }
            _ => Ok(()),
        }
    }

    /// Where a Chat message holds the reasoning that this service sent.
    fn thought(self, message: &Value) -> &Value {
        match self {
            OpenRouter => &message["reasoning_details"][0]["text"],
            Groq | Ollama => &message["reasoning"],
            Mistral => &message["content"][0]["thinking"][0]["text"],
            _ => &message["reasoning_content"],
        }
    }

    /// Rewrites the plain dialect's stream.
    pub(super) fn restream(self, seen: &Seen, events: &mut Vec<String>) {
        let delta = match self {
            OpenRouter => {
                json!({"reasoning": THOUGHT, "reasoning_details": [{"type": "reasoning.text", "text": THOUGHT, "signature": "c2ln"}]})
            }
            Groq | Ollama => json!({"reasoning": THOUGHT}),
            DeepSeek | Xai => json!({"reasoning_content": THOUGHT, "content": null}),
            Mistral => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]}),
            _ => return,
        };
        events.insert(1, data_event(json!({"choices": [{"index": 0, "delta": delta}]})));
        for event in events.iter_mut().skip(2) {
            let Ok(mut chunk) = serde_json::from_str::<Value>(&event["data: ".len()..]) else { continue };
            let (text, usage) = (chunk["choices"][0]["delta"]["content"].clone(), &mut chunk["usage"]);
            match self {
                Mistral if text.is_string() => {
                    chunk["choices"][0]["delta"]["content"] = json!([{"type": "text", "text": text}])
                }
                _ if usage.is_null() => {}
                Groq => chunk["x_groq"] = json!({"usage": usage.take()}),
                // Reasoning is in the total, and not among the completion's tokens.
                Xai => usage["completion_tokens"] = 1.into(),
                DeepSeek => {
                    usage["prompt_cache_hit_tokens"] = usage["prompt_tokens_details"].take()["cached_tokens"].take()
                }
                OpenRouter if !String::from_utf8_lossy(&seen.raw).contains("\"cache_control\":") => {
                    usage["prompt_tokens_details"]["cached_tokens"] = 0.into();
                }
                _ => {}
            }
            *event = data_event(chunk);
        }
        if self == OpenRouter {
            events.insert(0, ": OPENROUTER PROCESSING\n\n".into());
        }
    }
}
