//! What differs between one turn's value and the one before.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::layout::heading;
use super::outline::SchemaOutline;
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
    let mut walk = Walk::default();
    walk.compare(Some(before), Some(after), outline);
    walk.changes
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    changes: Vec<Change>,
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

impl Walk {
    fn note(&mut self, before: Option<String>, after: Option<String>) {
        self.changes.push(Change { place: self.path.join(" › "), before, after });
    }

    fn compare_under(
        &mut self,
        label: Option<String>,
        before: Option<&Value>,
        after: Option<&Value>,
        outline: &SchemaOutline,
    ) {
        let depth = self.path.len();
        self.path.extend(label);
        self.compare(before, after, outline);
        self.path.truncate(depth);
    }

    fn compare(&mut self, before: Option<&Value>, after: Option<&Value>, outline: &SchemaOutline) {
        match (before, after) {
            _ if self.changes.len() > MAX_CHANGES || before == after => {}
            (Some(Value::Object(before)), Some(Value::Object(after))) => {
                for (key, value) in after.iter().chain(before.iter().filter(|(key, _)| !after.contains_key(*key))) {
                    let (label, outline) = outline.property(key, value);
                    self.compare_under(Some(label), before.get(key), after.get(key), &outline);
                }
            }
            (Some(Value::Array(before)), Some(Value::Array(after))) => self.compare_lists(before, after, outline),
            (Some(Value::String(before)), Some(Value::String(after))) => {
                let [before, after] = from_difference(before, after);
                self.note(Some(before), Some(after));
            }
            _ => self.note(before.map(show), after.map(show)),
        }
    }

    /// Pairs items that are equal, then those of one name, then the nameless in order.
    fn compare_lists(&mut self, before: &[Value], after: &[Value], outline: &SchemaOutline) {
        let (mut partners, mut is_taken) = (vec![None; after.len()], vec![false; before.len()]);
        let likenesses: [fn(&Value) -> Option<String>; 2] =
            [|item| Some(item.to_string()), |item| name(item).map(Into::into)];
        for likeness in likenesses {
            let mut free: HashMap<_, VecDeque<usize>> = HashMap::new();
            for (index, item) in before.iter().enumerate().filter(|(index, _)| !is_taken[*index]) {
                free.entry(likeness(item)).or_default().push_back(index);
            }
            for (partner, item) in partners.iter_mut().zip(after).filter(|(partner, _)| partner.is_none()) {
                *partner = free.get_mut(&likeness(item)).and_then(VecDeque::pop_front);
                partner.iter().for_each(|index| is_taken[*index] = true);
            }
        }
        for (index, (item, partner)) in after.iter().zip(&partners).enumerate() {
            let label = || name(item).map_or_else(|| format!("#{}", index + 1), |name| excerpt(name, NAME_CHARS));
            let label = (partner.is_some() && item.is_object()).then(label);
            self.compare_under(label, partner.map(|at| &before[at]), Some(item), &outline.item(index, item));
        }
        for (item, _) in before.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken) {
            self.compare(Some(item), None, outline);
        }
        if !partners.iter().flatten().is_sorted() {
            self.note(None, None);
        }
    }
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
        assert_eq!(changes(json!({"a": [1, 2]}), json!({"a": [2, 1]})), ["A: None None"]);
        assert!(changes(json!({"a": [1], "b": 2}), json!({"b": 2, "a": [1]})).is_empty());
    }
}
