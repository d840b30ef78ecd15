//! How a server departs from its dialect. A vendor's row lists the quirks that are known beforehand, and the others are
//! learnt from refusals, so that a service works under any name and behind any gateway.

use super::failure::{ApiError, has_any};
use super::{FailureKind, dialect::Prompt, history::HistoryTurn};
use crate::session::Effort;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    /// It has no native output format.
    NoFormat,
    /// Later Claude models have no cap on optional and union-typed properties here.
    NoSchemaCaps,
    NoStreamOptions,
    NoCacheMarkers,
    NoProgressNotes,
    /// Chat wants `max_completion_tokens` and knows `prompt_cache_key`.
    LikeOpenAi,
    /// Chat wants `reasoning_content` on every assistant message, even if it is empty.
    ReasoningOnEveryReply,
    /// Chat wants an assistant message between a tool's and the user's.
    NoUserAfterTool,
    /// Chat wants `reasoning.effort` in place of `reasoning_effort`.
    NestedEffort,
    RefusesEffort(Effort),
    /// Messages wants its version in the body, and the model only in the path.
    VersionInBody,
    /// The model has no vision.
    NoImages,
    // The rest are faults of one request, and say nothing of the next.
    StaleReasoning,
    BadEarlierImage,
    BadImage,
}

/// Refusals whose wording leaves no doubt.
const SIGNS: &[(Quirk, &[&str])] = &[
    (
        Quirk::StaleReasoning,
        &[
            "bound to a different conversation",
            "in the latest assistant message cannot be modified",
            "invalid `signature`",
            "invalid_encrypted_content",
            "encrypted content",
            "required following item",
            "required 'reasoning' item",
            "thought signature",
            "property 'reasoning'",
        ],
    ),
    (
        Quirk::ReasoningOnEveryReply,
        &["must be passed back", "reasoning_content is missing", "missing `reasoning_content`"],
    ),
    (Quirk::LikeOpenAi, &["use 'max_completion_tokens'"]),
    (Quirk::NoStreamOptions, &["stream_options"]),
    (Quirk::NoUserAfterTool, &["after role 'tool'"]),
];

const NO_VISION: &[&str] = &[
    "image input is not supported",
    "image input is not enabled",
    "support image input",
    "support images",
    "output of tool call should be 'input text'",
    "not a multimodal model",
    "image_url is only supported",
    "unknown variant `image_url`",
    "content must be a string",
];
/// Any of these shows that a refusal is about one picture, however it is worded otherwise.
const ONE_PICTURE: &[&str] =
    &["small", "large", "size", "pixel", "dimension", "format", "corrupt", "decod", "at least"];
const EFFORT: &[&str] = &[
    "effort",
    "thinking_level",
    "thinkinglevel",
    "thinking level",
    "support thinking",
    "'reasoning'",
    "field reasoning",
];
const PROGRESS_NOTES: &[&str] = &["display", "beta", "thinking"];

const FORMAT: &[&str] = &[
    "response_format",
    "response format",
    "json_schema",
    "structured output",
    "output_config",
    "text.format",
    "json mode",
];
const UNSUPPORTED: &[&str] = &[
    "unavailable",
    "not available",
    "not support",
    "n't support",
    "unsupported",
    "not permitted",
    "not enabled",
    "not implemented",
    "unknown",
    "unrecognized",
    "must be one of",
    "should be",
];
/// Any of these shows that the format was understood, and that the fault is in the schema.
const IN_SCHEMA: &[&str] = &[
    "invalid schema",
    ".schema",
    "response_json_schema",
    "keyword",
    "too ",
    "properties",
    "pattern",
    "$ref",
    "of'",
    "of\"",
];

impl Quirk {
    /// What would explain the refusal of `prompt`, among the quirks that it does not allow for yet.
    pub fn behind(error: &ApiError, prompt: &Prompt) -> Option<Self> {
        let message = error.message.to_lowercase();
        let is_refusal = matches!(error.kind, FailureKind::Rejected | FailureKind::SchemaRefused);
        let mentions = |fragments| is_refusal && has_any(&message, fragments);
        let mut results = prompt.turns.iter().map(HistoryTurn::has_images).rev();
        let (latest_images, earlier_images) = (results.next() == Some(true), results.any(|has| has));
        let has_images = latest_images || earlier_images;
        let signed = SIGNS.iter().filter(|(_, signs)| has_any(&error.body, signs)).map(|(quirk, _)| *quirk);
        let guessed = [
            // llama.cpp says so with a 500.
            (has_images && has_any(&message, NO_VISION) && !has_any(&message, ONE_PICTURE)).then_some(Self::NoImages),
            (earlier_images && mentions(&["image"])).then_some(Self::BadEarlierImage),
            (has_images && mentions(&["image"])).then_some(Self::BadImage),
            prompt.effort.filter(|_| mentions(EFFORT)).map(Self::RefusesEffort),
            (prompt.wants_progress_notes() && mentions(PROGRESS_NOTES)).then_some(Self::NoProgressNotes),
            (prompt.wants_cache_markers() && mentions(&["cache_control", "prompt_cache_"]))
                .then_some(Self::NoCacheMarkers),
            (prompt.format.is_some() && mentions(FORMAT) && mentions(UNSUPPORTED) && !mentions(IN_SCHEMA))
                .then_some(Self::NoFormat),
        ];
        signed.chain(guessed.into_iter().flatten()).find(|quirk| !prompt.has(*quirk))
    }

    /// Whether it holds for the model's later requests too.
    pub fn lasts(self) -> bool {
        !matches!(self, Self::StaleReasoning | Self::BadEarlierImage | Self::BadImage)
    }
}

/// The level nearest to `asked`, going toward `medium`, that the model takes. With none, the setting is left out.
pub fn accepted_effort(asked: Effort, quirks: &[Quirk]) -> Option<Effort> {
    let levels: &[Effort] = if asked < Effort::Medium {
        &[Effort::None, Effort::Minimal, Effort::Low, Effort::Medium]
    } else {
        &[Effort::Max, Effort::Xhigh, Effort::High, Effort::Medium]
    };
    let mut from_asked = levels.iter().copied().skip_while(|level| *level != asked);
    from_asked.find(|level| !quirks.contains(&Quirk::RefusesEffort(*level)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_effort_moves_toward_medium_and_then_is_left_out() {
        let refused = [Effort::None, Effort::Minimal, Effort::Max].map(Quirk::RefusesEffort);
        let sent = [Effort::None, Effort::Medium, Effort::High, Effort::Max].map(|it| accepted_effort(it, &refused));
        assert_eq!(sent, [Effort::Low, Effort::Medium, Effort::High, Effort::Xhigh].map(Some));
        assert_eq!(accepted_effort(Effort::Low, &[Effort::Low, Effort::Medium].map(Quirk::RefusesEffort)), None);
    }
}
