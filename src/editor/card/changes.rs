//! What differs between one turn's value and the one before.

use serde_json::Value;

use super::layout::heading;
use super::outline::SchemaOutline;
use crate::session::changes::{Difference, Step, differences};
use crate::session::text::excerpt;

/// One more is collected than is shown, to know that there are more.
pub const MAX_CHANGES: usize = 50;
const VALUE_CHARS: usize = 400;
const NAME_CHARS: usize = 48;

#[derive(Debug, PartialEq)]
pub struct Change {
    /// The labels that lead to it.
    pub place: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub fn between(before: &Value, after: &Value, outline: &SchemaOutline) -> Vec<Change> {
    let change = |Difference { path, before, after }| {
        let (before, after) = match (before, after) {
            (Some(Value::String(before)), Some(Value::String(after))) => {
                let [before, after] = from_difference(before, after);
                (Some(before), Some(after))
            }
            // As JSON, since "1" and 1 would look alike.
            (Some(before), Some(after)) => [before, after].map(|it| Some(excerpt(&it.to_string(), VALUE_CHARS))).into(),
            _ => (before.map(show), after.map(show)),
        };
        Change { place: labels(&path, outline, before.is_some() == after.is_some()).join(" › "), before, after }
    };
    differences(before, after, MAX_CHANGES).into_iter().map(change).collect()
}

/// An item that was added or removed is not a place of its own.
fn labels(path: &[Step], outline: &SchemaOutline, is_kept: bool) -> Vec<String> {
    let (label, inner) = match path.first() {
        None => return Vec::new(),
        Some(Step::Property(key, value)) => {
            let (label, inner) = outline.property(key, value);
            (Some(label), inner)
        }
        Some(Step::Item(index, item)) => {
            let label = name(item).map_or_else(|| format!("#{}", index + 1), |name| excerpt(name, NAME_CHARS));
            ((path.len() > 1 || is_kept && item.is_object()).then_some(label), outline.item(*index, item))
        }
    };
    label.into_iter().chain(labels(&path[1..], &inner, is_kept)).collect()
}

fn name(value: &Value) -> Option<&str> {
    Some(heading(value.as_object()?)?.1)
}

fn show(value: &Value) -> String {
    match name(value).or(value.as_str()) {
        Some(text) => excerpt(text, VALUE_CHARS),
        None => excerpt(&value.to_string(), VALUE_CHARS),
    }
}

/// Two texts from a little before they part, so that a change deep in a long one is in sight.
fn from_difference(before: &str, after: &str) -> [String; 2] {
    let same = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let skipped = before.floor_char_boundary(same.saturating_sub(VALUE_CHARS / 2));
    let start = before[..skipped].rfind(' ').filter(|space| skipped - space < NAME_CHARS).unwrap_or(skipped);
    [before, after].map(|text| format!("{}{}", if start > 0 { "…" } else { "" }, excerpt(&text[start..], VALUE_CHARS)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(before: Value, after: Value) -> Vec<String> {
        let line = |Change { place, before, after }| format!("{place}: {before:?} {after:?}");
        between(&before, &after, &SchemaOutline::root(&json!({}))).into_iter().map(line).collect()
    }

    #[test]
    fn an_inserted_item_does_not_change_those_after_it() {
        let found = changes(
            json!({"ideas": [{"title": "A", "p": 1}, {"title": "B", "p": 2}, {"title": "C"}]}),
            json!({"ideas": [{"title": "New"}, {"title": "A", "p": 1}, {"title": "B", "p": 3}]}),
        );
        assert_eq!(
            found,
            [r#"Ideas: None Some("New")"#, r#"Ideas › B › P: Some("2") Some("3")"#, r#"Ideas: Some("C") None"#]
        );
    }

    #[test]
    fn a_change_at_the_end_of_a_long_text_is_shown() {
        let same = "naïve words ".repeat(200);
        let [before, after] = from_difference(&format!("{same}é"), &format!("{same}è"));
        assert!(before.starts_with('…') && before.ends_with("words é") && after.ends_with("words è"));
    }

    #[test]
    fn a_new_order_is_a_change_and_the_same_value_is_none() {
        assert_eq!(changes(json!({"a": ["x", "y"]}), json!({"a": ["y", "x"]})), ["A: None None"]);
        assert_eq!(changes(json!({"a": "1"}), json!({"a": 1})), [r#"A: Some("\"1\"") Some("1")"#]);
        assert!(changes(json!({"a": [1], "b": 2}), json!({"b": 2, "a": [1]})).is_empty());
    }
}
