use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::provider::StopReason;
use crate::provider::price::Tokens;
use crate::provider::replay::ReplayItem;
use crate::provider::reply::{Decode, ReplyBuilder, StreamEnd, StreamError};
use crate::provider::wire::{Str, non_empty};

const FILTERED: &[&str] = &[
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "LANGUAGE",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
    "MODEL_ARMOR",
];

#[derive(Default)]
pub struct Decoder {
    /// The latest run of text that no signature covers yet: its place, start and end.
    unsigned: Option<(usize, usize, usize)>,
    continuation: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    usage_metadata: Option<UsageMetadata>,
    prompt_feedback: Option<Feedback>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<CandidateContent<'a>>,
    finish_reason: Option<Str<'a>>,
    finish_message: Option<String>,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct CandidateContent<'a> {
    #[serde(borrow)]
    parts: Option<Vec<StreamedPart<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StreamedPart<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thought: Option<bool>,
    function_call: Option<FunctionCall<'a>>,
    thought_signature: Option<String>,
}

#[derive(Deserialize)]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UsageMetadata {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, reply: &mut ReplyBuilder) -> Result<(), StreamError> {
        let chunk: Chunk = serde_json::from_str(data)?;
        if chunk.error.is_some() {
            return Err(StreamError::Reported(data.into()));
        }
        if let Some(usage) = chunk.usage_metadata.filter(|usage| usage.prompt_token_count > 0) {
            reply.tokens = Tokens {
                input: usage.prompt_token_count,
                cache_read: usage.cached_content_token_count,
                cache_write: 0,
                output: usage.candidates_token_count.saturating_add(usage.thoughts_token_count),
            };
        }
        if let Some(reason) = chunk.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            reply.stop(StopReason::Refused(format!("the prompt was blocked: {reason}")));
        }
        let Some(candidate) = chunk.candidates.into_iter().flatten().next() else { return Ok(()) };
        for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            self.part(part, reply);
        }
        self.continuation = candidate.continuation_token.or(self.continuation.take());
        let Some(reason) = non_empty(&candidate.finish_reason) else { return Ok(()) };
        let told = || candidate.finish_message.map_or(reason.into(), |message| format!("{reason}: {message}"));
        reply.ending = Some(match reason {
            "FINISH_REASON_UNSPECIFIED" => return Ok(()),
            "STOP" => StreamEnd::Stop(StopReason::Done),
            "MAX_TOKENS" => StreamEnd::Stop(StopReason::CutOff),
            "CONTINUATION" => {
                self.continuation.take().map_or(StreamEnd::Stop(StopReason::CutOff), StreamEnd::Continues)
            }
            _ if FILTERED.contains(&reason) || reason.starts_with("IMAGE_") => {
                StreamEnd::Stop(StopReason::Refused(told()))
            }
            _ => return Err(StreamError::Malformed(format!("the reply ended with {}", told()))),
        });
        Ok(())
    }
}

impl Decoder {
    fn part(&mut self, part: StreamedPart, reply: &mut ReplyBuilder) {
        let covered = if let Some(call) = part.function_call {
            let place = reply.call(&call.id.unwrap_or_default(), &call.name.unwrap_or_default());
            reply.extend(place, call.args.map_or("{}", RawValue::get));
            self.unsigned = None;
            Some((place, 0, 0))
        } else if part.thought == Some(true) {
            None
        } else if let Some(text) = non_empty(&part.text) {
            let (place, end) = reply.stream_text(text);
            let start = end - text.len();
            self.unsigned = Some((place, self.unsigned.map_or(start, |(_, first, _)| first), end));
            Some((place, start, end))
        } else {
            // A signature that comes with no text closes the text before it.
            self.unsigned
        };
        if let (Some(signature), Some((place, start, end))) = (part.thought_signature, covered) {
            self.unsigned = None;
            reply.count(signature.len());
            reply.keep(place, ReplayItem::Signature { signature, start, end });
        }
    }
}
