//! What one request brings: messages, files and limits.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Checker;
use crate::sandbox::check_path;
use crate::service::request::{
    FileInput, LimitsInput, MAX_FILES, MAX_MESSAGES, MAX_PARTS, MAX_SECONDS, MessageInput, RoleInput,
};
use crate::service::{Error, MAX_FILE_BYTES, Result};
use crate::session::{Limits, Part, Profile, Role};
use crate::store::{Attachment, NewMessage};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{feff}')
}

pub fn messages(check: &mut Checker, given: Vec<MessageInput>) -> Vec<NewMessage> {
    let mut said = given.iter().filter(|message| message.role == RoleInput::User).flat_map(|message| &message.parts);
    check.require(said.any(|part| !is_blank(&part.text)), "messages", "needs a user message that is not blank");
    check.list("messages", Some(given), MAX_MESSAGES, |check, path, MessageInput { role, parts }| {
        let parts = check.list(&format!("{path}.parts"), Some(parts), MAX_PARTS, |_, _, it| Some(Part::text(it.text)));
        Some(NewMessage { role: if role == RoleInput::User { Role::User } else { Role::Assistant }, parts })
    })
}

pub fn follow_up(check: &mut Checker, text: Option<String>, list: Option<Vec<MessageInput>>) -> Vec<NewMessage> {
    match (text, list) {
        (Some(text), None) if is_blank(&text) => check.refuse("text", "must not be blank"),
        (Some(text), None) => return messages(check, vec![MessageInput::user(text)]),
        (None, Some(list)) => return messages(check, list),
        (Some(_), Some(_)) => check.refuse("text", "give either text or messages, not both"),
        (None, None) => check.refuse("text", "is required, unless messages is given"),
    }
    Vec::new()
}

pub fn files(check: &mut Checker, given: Option<Vec<FileInput>>, profile: &Profile) -> Result<Vec<Attachment>> {
    let files =
        check.list("files", given, MAX_FILES, |check, at, given| Some((format!("{at}.path"), file(check, at, given)?)));
    let has_room = files.is_empty() || profile.capabilities.sandbox;
    check.require(has_room, "files", "this session has no workspace: capabilities.sandbox is false");
    let paths = files.iter().map(|(_, file)| file.path.as_str());
    let mut taken: HashSet<_> = paths.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect();
    let mut total = 0;
    for (field, Attachment { path, bytes }) in &files {
        check.require(taken.insert(path), field, format_args!("{path} is used twice"));
        total += bytes.len();
        if total > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(Error::TooLarge(format!("the files pass their limit of {limit} MiB at {path}")));
        }
    }
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

fn file(check: &mut Checker, at: &str, given: FileInput) -> Option<Attachment> {
    let path = check.ok(&format!("{at}.path"), check_path(&given.path))?;
    check.require(!path.is_empty(), &format!("{at}.path"), "must name a file");
    let bytes = match (given.text, given.base64.map(String::into_bytes), given.bytes) {
        (Some(text), None, None) => Some(text.into_bytes()),
        (None, Some(mut encoded), None) => {
            // The base64 command wraps its lines.
            encoded.retain(|byte| !byte.is_ascii_whitespace());
            let decoded = BASE64.decode(encoded).map_err(|error| format!("is not base64 ({path}): {error}"));
            check.ok(&format!("{at}.base64"), decoded)
        }
        (None, None, Some(bytes)) => Some(bytes.into()),
        _ => check.ok(at, Err(format!("give either text or base64 for {path}"))),
    };
    Some(Attachment { path, bytes: bytes? })
}

pub fn limits(check: &mut Checker, given: LimitsInput) -> Limits {
    let LimitsInput { max_steps, max_tokens, max_seconds, max_cost_usd, max_wait_seconds } = given;
    for (name, holds, expected) in [
        ("maxSteps", max_steps.is_none_or(|n| n >= 1), "an integer ≥ 1"),
        ("maxTokens", max_tokens.is_none_or(|n| n >= 1), "an integer ≥ 1"),
        ("maxSeconds", max_seconds.is_none_or(|n| n > 0.0 && n <= MAX_SECONDS), "a number above 0, up to a year"),
        ("maxCostUsd", max_cost_usd.is_none_or(|n| n > 0.0), "a number above 0"),
        (
            "maxWaitSeconds",
            max_wait_seconds.is_none_or(|n| (0.0..=MAX_SECONDS).contains(&n)),
            "a number from 0 to a year",
        ),
    ] {
        check.require(holds, &format!("limits.{name}"), format_args!("must be {expected}"));
    }
    let max_steps = max_steps.map(|steps| steps.try_into().unwrap_or(u32::MAX));
    Limits { max_steps, max_tokens: max_tokens.map(i64::unsigned_abs), max_seconds, max_cost_usd, max_wait_seconds }
}
