//! Classifies providers' errors. Their wording drifts, so matching is by lower-case fragments.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use ureq::http::HeaderMap;

use super::StopReason;
use crate::session::Usage;

/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The model's name, what went wrong and the provider's message, with keys redacted.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// What the provider had counted when the call failed.
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Overload, a lost connection, a stream that ended early or unusable output.
    Transient,
    RateLimited,
    /// Credit or a daily allowance is used up, so waiting a little does not help.
    Quota,
    BadKey,
    /// The request does not fit the model's window.
    Overflow,
    SchemaRefused,
    /// The endpoint takes no output format at all.
    NoFormat,
    /// Any other request that would fail again.
    Rejected,
}

/// An error as the provider reported it, before redaction.
pub struct ApiError {
    pub kind: FailureKind,
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// All of the body, in lower case.
    pub body: String,
}

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "credit balance is too low",
    "api usage limits",
    "spend_limit",
    "usage_limit_exceeded",
    "usage_limit_reached",
];
const BAD_KEY: &[&str] =
    &["invalid_api_key", "api_key_invalid", "authentication_error", "incorrect api key provided", "unauthenticated"];
const RATE_LIMIT: &[&str] = &["rate_limit", "resource_exhausted", "too_many_requests"];
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "request_too_large",
    "exceed context limit",
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "reduce the length of the messages",
    "exceeded max context length",
    "exceed_context_size_error",
    "input token count",
    "number of tokens allowed",
    "payload size exceeds",
    "maximum prompt length",
    "input is too long",
    "is longer than the model",
    "too large for model with",
];
const SCHEMA: &[&str] = &[
    "schema",
    "grammar",
    "response_format",
    "output_config",
    "text.format",
    "union types",
    "optional parameters",
    "too many states",
    // Gemini often gives no more detail than this.
    "invalid argument",
];
/// llama.cpp can report these as a server error.
const GRAMMAR: &[&str] = &["schema conversion failed", "failed to parse grammar"];
const INVALID: &[&str] = &["invalid_request", "invalid_argument", "not_found", "permission_"];

/// OpenAI's Chat endpoint and Groq make an error of a reply that thinking left no room for.
const CUT_OFF: &[&str] = &["max_tokens or model output limit was reached", "max completion tokens reached"];
const MISMATCH: &[&str] = &["json_validate_failed", "schema_enforcement_failed"];
/// A safety filter that answers with an error instead of a stop reason.
const FILTERED: &[&str] = &["invalid_prompt", "bio_policy", "policy_violation", "\"content_filter\""];
/// Groq refuses a reply whose call it cannot parse. The request is sound, and another try is likely to pass.
const BAD_OUTPUT: &[&str] = &["tool_use_failed", "output_parse_failed"];

impl ApiError {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into(), retry_after: None, body: String::new() }
    }

    /// An error body. `head` is `None` for one that came inside a stream.
    pub fn reported(head: Option<(u16, &HeaderMap)>, body: &str, had_format: bool) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini may wrap its error in an array, and an event of Responses is the error itself.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").unwrap_or(outer);
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let status = head.map(|(status, _)| status).or(code.filter(|code| (400..600).contains(code)));

        let text = body.to_lowercase();
        let header = |name| head.and_then(|(_, headers)| headers.get(name)?.to_str().ok()).map(str::trim);
        let kind = match (classify(status, &text, had_format), header("x-should-retry")) {
            (FailureKind::Rejected, Some("true")) => FailureKind::Transient,
            (FailureKind::Transient, Some("false")) => FailureKind::Rejected,
            (kind, _) => kind,
        };
        let hint = header("retry-after-ms")
            .and_then(|millis| seconds(millis).map(|wait| wait / 1000))
            .or_else(|| header("retry-after").and_then(|hint| seconds(hint).or_else(|| until(hint))))
            .or_else(|| error["details"].as_array()?.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?)));
        Self {
            kind,
            status: head.map(|(status, _)| status),
            message: message(error).unwrap_or_else(|| body.into()),
            retry_after: hint.map(|hint| hint.min(MAX_RETRY_AFTER)),
            body: text,
        }
    }

    /// Some services send an error where others end the reply with a stop reason.
    pub fn stop_reason(&self) -> Option<StopReason> {
        let reasons = [
            (CUT_OFF, StopReason::CutOff),
            (MISMATCH, StopReason::Mismatch),
            (FILTERED, StopReason::Refused(self.message.clone())),
        ];
        reasons.into_iter().find(|(fragments, _)| has_any(&self.body, fragments)).map(|(_, reason)| reason)
    }

    /// What to do about it, where the provider's message cannot say.
    pub fn cure(&self, header_variable: &str) -> Option<String> {
        Some(match self.kind {
            FailureKind::SchemaRefused => r#"Simplify it, or create the session with "collect": "prompted""#.into(),
            _ if self.body.contains("anthropic-workspace-id") => {
                format!("Set {header_variable} to `anthropic-workspace-id: ID`, with the id of the key's workspace")
            }
            _ => return None,
        })
    }
}

fn classify(status: Option<u16>, text: &str, had_format: bool) -> FailureKind {
    let has = |fragments| has_any(text, fragments);
    let out_of_gemini_quota = (text.contains("quotafailure") && text.contains("perday"))
        || (text.contains("failed_precondition") && text.contains("billing"));
    match status {
        _ if has(BAD_OUTPUT) => FailureKind::Transient,
        Some(402) => FailureKind::Quota,
        _ if has(QUOTA) || out_of_gemini_quota => FailureKind::Quota,
        // OpenAI's error for one request that is larger than a whole minute's allowance.
        Some(429) if text.contains("request too large") => FailureKind::Overflow,
        Some(429) => FailureKind::RateLimited,
        Some(403) if has(&["moderation", "flagged"]) => FailureKind::Rejected,
        Some(401 | 403) => FailureKind::BadKey,
        _ if has(BAD_KEY) => FailureKind::BadKey,
        Some(413) => FailureKind::Overflow,
        _ if has(OVERFLOW) => FailureKind::Overflow,
        _ if had_format && has(GRAMMAR) => FailureKind::SchemaRefused,
        Some(408 | 409 | 500..) => FailureKind::Transient,
        None if has(RATE_LIMIT) => FailureKind::RateLimited,
        None if !has(INVALID) => FailureKind::Transient,
        None | Some(400 | 422) if had_format && has(SCHEMA) => FailureKind::SchemaRefused,
        _ => FailureKind::Rejected,
    }
}

pub fn has_any(text: &str, fragments: &[&str]) -> bool {
    fragments.iter().any(|fragment| text.contains(fragment))
}

fn message(error: &Value) -> Option<String> {
    let message = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str())?;
    // OpenRouter keeps the upstream provider's own error here.
    Some(error["metadata"]["raw"].as_str().map_or(message.into(), |upstream| format!("{message}: {upstream}")))
}

/// `14`, `0.5` or Gemini's `14s`.
fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim_end_matches('s').parse().ok()?).ok()
}

fn until(date: &str) -> Option<Duration> {
    Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::FailureKind::*;
    use super::*;

    #[test]
    fn the_body_outranks_the_status() {
        let cases = [
            (Some(429), "request too large for this model", Overflow),
            (Some(400), "this model's maximum prompt length is 131072", Overflow),
            (Some(400), "input is too long for requested model", Overflow),
            (Some(400), "the input is longer than the model's context length", Overflow),
            (Some(400), "tool_use_failed: parameters did not match schema", Transient),
            (Some(403), "flagged by moderation", Rejected),
            (Some(400), "api_key_invalid", BadKey),
            (Some(400), "invalid schema", SchemaRefused),
            (Some(500), "failed to parse grammar", SchemaRefused),
            (Some(500), "schema service down", Transient),
            (None, "invalid_request_error", Rejected),
            (None, "something new", Transient),
        ];
        for (status, body, kind) in cases {
            assert_eq!(classify(status, body, true), kind, "{body}");
        }
        assert_eq!(classify(Some(400), "invalid schema", false), Rejected, "a tool's schema is not the format");
    }
}
