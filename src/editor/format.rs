//! Numbers, times and names as people read them.

use std::borrow::Borrow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

use crate::session::{Source, Timestamp, Usage};

/// The script turns this into the reader's own time.
pub fn time(at: &Timestamp) -> String {
    let instant = jiff::Timestamp::from_millisecond(at.0).unwrap_or(jiff::Timestamp::MAX);
    instant.strftime("%b %-d, %H:%M UTC").to_string()
}

pub fn duration(milliseconds: impl Borrow<u64>) -> String {
    match *milliseconds.borrow() {
        0 => "<1 ms".into(),
        ms @ ..1_000 => format!("{ms} ms"),
        ms @ ..59_950 => format!("{:.1} s", ms as f64 / 1e3),
        ms @ ..3_600_000 => format!("{} min {} s", (ms + 50) / 60_000, (ms + 50) / 1_000 % 60),
        ms => format!("{} h {} min", ms / 3_600_000, ms / 60_000 % 60),
    }
}

pub fn count(number: impl Borrow<u64>) -> String {
    match *number.borrow() {
        n @ ..1_000 => n.to_string(),
        n @ ..999_950 => format!("{:.1}k", n as f64 / 1e3),
        n => format!("{:.2}M", n as f64 / 1e6),
    }
}

pub fn size(bytes: impl Borrow<u64>) -> String {
    match *bytes.borrow() {
        n @ ..1_000 => format!("{n} B"),
        n @ ..999_500 => format!("{:.0} kB", n as f64 / 1e3),
        n => format!("{:.1} MB", n as f64 / 1e6),
    }
}

/// Empty for a model with no known price.
pub fn cost(usage: &Usage) -> String {
    match usage.cost_usd {
        None => String::new(),
        Some(usd) if usd > 0.0 && usd < 0.001 => "<$0.001".into(),
        Some(usd) if usd > 0.0 && usd < 0.1 => format!("${usd:.3}"),
        Some(usd) => format!("${usd:.2}"),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// One of our own messages, with a capital and a full stop. A field or tool name at its start is left as it is.
pub fn sentence(message: &str) -> String {
    let starts_with_word = message.split(' ').next().is_some_and(|word| word.bytes().all(|b| b.is_ascii_lowercase()));
    let stop = if message.ends_with(['.', '?', '!']) { "" } else { "." };
    format!("{}{stop}", if starts_with_word { capitalised(message) } else { message.into() })
}

/// The word that the API uses for a plain enum's value.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).and_then(serde_json::from_value).unwrap_or_default()
}

pub fn source(source: impl Borrow<Source>) -> &'static str {
    match source.borrow() {
        Source::Api => "the API",
        Source::Web => "the web",
        Source::Slack => "Slack",
        Source::Linear => "Linear",
        Source::Cli => "the command line",
    }
}

/// An address without the parts that every address has.
pub fn short_url(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches('/')
}

/// Safe as a URL's path, as a query's value and in a cookie.
pub fn url_path(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The first `most` bytes at most, and whether that left anything out.
pub fn clip(text: &str, most: usize) -> (&str, bool) {
    (&text[..text.floor_char_boundary(most)], text.len() > most)
}

/// Whether the page folds it.
pub fn is_long(text: &str) -> bool {
    text.len() > 1_200 || text.lines().nth(14).is_some()
}

/// What is wrong with a field, as a sentence to stand beside it.
pub fn complaint(problem: &str) -> String {
    let lacks_subject = matches!(problem.split(' ').next(), Some("must" | "is" | "has" | "does"));
    sentence(&format!("{}{problem}", if lacks_subject { "this " } else { "" }))
}

/// A call's arguments by name, with strings as the model wrote them.
pub fn arguments(input: &Value) -> Vec<(&str, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
    match input {
        Value::Object(arguments) => arguments.iter().map(|(name, value)| (name.as_str(), text(value))).collect(),
        other => vec![("arguments", text(other))],
    }
}
