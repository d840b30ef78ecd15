//! Small pieces of text that descriptions, notes and violations share.

use std::borrow::Cow;

/// `text` cut to about `limit` bytes, with an ellipsis if anything was lost.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]) }
}

/// Adds a sentence to a description, unless it is there already.
pub fn append(description: &mut String, sentence: &str) {
    if sentence.is_empty() || description.split('\n').any(|line| line == sentence) {
        return;
    }
    if !description.is_empty() {
        description.push('\n');
    }
    description.push_str(sentence);
}

/// A place in a value, kept on the stack until someone asks for its JSON Pointer.
#[derive(Clone, Copy)]
pub enum Pointer<'a> {
    Root,
    Key(&'a Pointer<'a>, &'a str),
    Index(&'a Pointer<'a>, usize),
}

impl std::fmt::Display for Pointer<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(parent, key) => write!(out, "{parent}/{}", pointer_segment(key)),
            Self::Index(parent, index) => write!(out, "{parent}/{index}"),
        }
    }
}

/// A property's name as a JSON Pointer spells it.
pub fn pointer_segment(name: &str) -> Cow<'_, str> {
    if name.contains(['~', '/']) { name.replace('~', "~0").replace('/', "~1").into() } else { name.into() }
}

pub fn segment_name(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// The brackets, braces and commas of a JSON text, without those inside its strings.
pub fn punctuation(json: &str) -> impl Iterator<Item = u8> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().filter(move |byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b']' | b'{' | b'}' => return !in_string,
            _ => {}
        }
        false
    })
}
