//! Text helpers that several layers need.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Spells out the characters that are invisible or reorder their neighbours, so that what is read is what will run.
pub fn unhidden(text: &str) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--[\n\t]]").expect("a valid pattern")
    });
    HIDDEN.replace_all(text, |found: &Captures| found[0].escape_unicode().to_string()).into_owned()
}

/// The start of `text` on one line, at most `most` characters and an ellipsis.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = words.by_ref().take(most).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    if words.next().is_some() {
        line.push('…');
    }
    line
}

/// Bytes as text. A byte-order mark wins, then the declared charset, then the likeliest one.
pub fn decode<'a>(bytes: &'a [u8], declared: Option<&str>) -> Cow<'a, str> {
    let known = declared.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    let encoding = known.or_else(|| str::from_utf8(bytes).ok().map(|_| encoding_rs::UTF_8)).unwrap_or_else(|| {
        let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        detector.guess(None, chardetng::Utf8Detection::Allow)
    });
    encoding.decode(bytes).0
}
