//! Patterns as JavaScript and Python take them, respelt where the validator would refuse or misread them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The pieces that may need respelling, and those that only look as if they did. Closers are optional, so that an
/// unclosed piece is read once and not from each of its openers.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pieces = [
        r"(?<class>\[(?:\\.|[^\]\\])*\]?)",
        r"\\[pPux]\{[^}]*\}?",
        r"\\.",
        r"\{,(?<most>[0-9]+)\}",
        r"\{ *[0-9][0-9, ]*\}",
        r"\(\?#[^)]*(?<comment>\))?",
        r"\(\?P=(?<group>[0-9A-Za-z_]+)\)",
        r"\(\?P<",
        r"[{.]",
    ];
    Regex::new(&pieces.join("|")).expect("a valid pattern")
});
static IN_CLASS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\.|-+").expect("a valid pattern"));

pub fn respelt(pattern: &str) -> Cow<'_, str> {
    let flags = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')')).map_or("", |(flags, _)| flags);
    let dot_takes_all = flags.contains('s') && flags.bytes().all(|flag| flag.is_ascii_lowercase());
    PIECE.replace_all(pattern, |piece: &Captures| match &piece[0] {
        class if piece.name("class").is_some() => respelt_class(class),
        _ if piece.name("comment").is_some() => String::new(),
        _ if piece.name("most").is_some() => format!("{{0,{}}}", &piece["most"]),
        _ if piece.name("group").is_some() => format!(r"\k<{}>", &piece["group"]),
        "(?P<" => "(?<".into(),
        r"\Z" => r"\z".into(),
        "{" => r"\{".into(),
        "." if dot_takes_all => r"[\s\S]".into(),
        other => without_word_edge(other).into(),
    })
}

/// A hyphen beside `\w` and its like, as in `[\w-.]`, is no range.
fn respelt_class(class: &str) -> String {
    let is_beside_set = |before: &str, after: &str| {
        [r"\w", r"\d", r"\s", r"\W", r"\D", r"\S"].iter().any(|set| before.ends_with(set) || after.starts_with(set))
    };
    let piece = |found: &Captures| match found.get_match() {
        hyphen if hyphen.as_str() == "-" && is_beside_set(&class[..hyphen.start()], &class[hyphen.end()..]) => {
            r"\-".to_owned()
        }
        other => without_word_edge(other.as_str()).into(),
    };
    IN_CLASS.replace_all(class, piece).into()
}

/// To the validator these two escapes are the edges of a word.
fn without_word_edge(piece: &str) -> &str {
    match piece {
        r"\<" => r"\x3C",
        r"\>" => r"\x3E",
        other => other,
    }
}
