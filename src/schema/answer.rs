//! A model's answer as JSON, and what a parser would silently lose of it.

use std::collections::HashMap;

use serde::de::{DeserializeSeed, IgnoredAny};
use serde_json::Value;

use super::check::{MAX_VIOLATIONS, Violation};
use super::text::{Pointer, clip, punctuation};
use super::tight::Tight;

/// Inside any reply of ours, a value this deep stays within the 128 levels that strict parsers take.
const MAX_VALUE_DEPTH: usize = 120;
/// One level of a value can take three on the wire, as in `{"entries": [{"value": …}]}`.
const MAX_WIRE_DEPTH: usize = 3 * MAX_VALUE_DEPTH + 8;
/// From here on, a float does not hold every integer.
const EXACT_FLOATS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub fn parse(text: &str) -> Result<Value, Violation> {
    let text = unfenced(text);
    let mut depths = punctuation(text).scan(0, |depth: &mut usize, mark| {
        match mark {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if depths.any(|depth| depth > MAX_WIRE_DEPTH) {
        return Err(too_deep());
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let parsed = Tight(&mut Vec::new()).deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
    parsed.map_err(|error| Violation::new("", "json", &format!("the answer is not valid JSON: {error}")))
}

/// The JSON object that a reply ends with, bare or in a Markdown fence. One that stands earlier is only an example,
/// unless no words come between them: the last of a series is not the whole answer.
pub fn closing_json(reply: &str) -> Option<&str> {
    let whole = reply.trim_end().trim_end_matches('`').trim_end();
    // Code often ends so, and a schema without required properties would take it.
    if whole.ends_with("{}") && whole.lines().last().is_some_and(|line| line.trim() != "{}") {
        return None;
    }
    let (mut rest, mut previous) = (whole, None::<&str>);
    loop {
        let gap;
        (gap, rest) = rest.split_at(rest.find('{')?);
        let sibling =
            previous.take().filter(|_| !gap.replace("```json", "").contains(char::is_alphabetic) && !gap.contains(':'));
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        // What was read is skipped, valid or not. So the search is linear, and no part of a broken value passes for one.
        let read = match values.next()? {
            Ok(_) if values.byte_offset() == rest.len() => {
                return sibling.is_none_or(|other| other == rest).then_some(rest);
            }
            Ok(_) => previous.insert(&rest[..values.byte_offset()]).len(),
            Err(error) if error.is_eof() => return None,
            Err(error) => {
                let line_start: usize = rest.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
                rest.floor_char_boundary(line_start + error.column().saturating_sub(1)).max(1)
            }
        };
        rest = &rest[read..];
    }
}

/// Servers that enforce nothing let a model wrap its JSON in a Markdown fence.
fn unfenced(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |inner| inner.trim_matches('`').trim_start_matches(|c: char| c.is_ascii_alphanumeric()))
}

fn too_deep() -> Violation {
    Violation::new("", "depth", &format!("is nested deeper than the limit of {MAX_VALUE_DEPTH} levels"))
}

/// Why `value`, which was read from `text`, cannot be handed on as the model wrote it.
pub fn losses(value: &Value, text: &str) -> Vec<Violation> {
    let mut search = Search { text, rounded: None, found: Vec::new() };
    match search.visit(value, &Pointer::Root, 0) {
        Some(()) => search.found,
        None => vec![too_deep()],
    }
}

struct Search<'t> {
    text: &'t str,
    /// By the bits of the float that each became. Made when the first large float is met.
    rounded: Option<HashMap<u64, &'t str>>,
    found: Vec<Violation>,
}

impl Search<'_> {
    /// `None` if the value is too deep.
    fn visit(&mut self, value: &Value, at: &Pointer, depth: usize) -> Option<()> {
        match value {
            Value::Array(_) | Value::Object(_) if depth == MAX_VALUE_DEPTH => return None,
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(item, &Pointer::Index(at, index), depth + 1)?;
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.visit(member, &Pointer::Key(at, key), depth + 1)?;
                }
            }
            Value::Number(number) if number.is_f64() && self.found.len() < MAX_VIOLATIONS => {
                let size = number.as_f64().unwrap_or_default().abs();
                if size >= EXACT_FLOATS
                    && let Some(digits) =
                        self.rounded.get_or_insert_with(|| rounded_integers(self.text)).get(&size.to_bits())
                {
                    let message = format!(
                        "{} would lose digits: an integer must be within 64 bits and have no decimal point. \
                         Write it as a string if the schema allows one, or with an exponent if it is approximate",
                        clip(digits, 80)
                    );
                    self.found.push(Violation::new(&at.to_string(), "precision", &message));
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// The whole numbers written out in `text` that a float would change. Strings are searched too, since JSON travels in them.
fn rounded_integers(text: &str) -> HashMap<u64, &str> {
    let written = text.split(|c: char| !c.is_ascii_digit() && !".eE".contains(c));
    let whole = written.filter_map(|number| match number.split_once('.') {
        Some((digits, fraction)) => fraction.bytes().all(|digit| digit == b'0').then_some(digits),
        None => Some(number),
    });
    let rounded = whole.filter(|digits| digits.bytes().all(|digit| digit.is_ascii_digit())).filter_map(|digits| {
        let float = digits.parse::<f64>().ok().filter(|float| *float >= EXACT_FLOATS)?;
        (float.to_string() != digits).then_some((float.to_bits(), digits))
    });
    rounded.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_ends_a_reply_is_its_value() {
        let value = "{\"a\": {\"b\": \"} ```\"}}";
        for before in ["", "Né {x} and {\"a\": 1}: ", "Use \"{\".\r\n```json\r\n", "{\n", value] {
            for after in ["", "\n```\n"] {
                assert_eq!(closing_json(&format!("{before}{value}{after}")), Some(value), "{before}");
            }
        }
        for reply in [
            "function f() {}",
            "Done.",
            "{\"name\":\"A\"}\n{\"name\":\"B\"}",
            "Both: {\"a\": 1}, {\"a\": 2}",
            "1. {\"a\": 1}\r\n2. {\"a\": 2}",
            "```json\n{\"a\": 1}\n```\n```json\n{\"a\": 2}\n```",
            "{\"a\": 1} is an example.",
            "{\"list\": [{\"a\": 1}",
            "{\"a\": x, \"b\": {\"c\": 1}}",
        ] {
            assert_eq!(closing_json(reply), None, "{reply}");
        }
    }
}
