//! Sorts a shape's rules into those that the provider enforces and those that go into its description.

use serde_json::{Map, Value};

use super::prose::{self, Prose};
use super::wire::{Encoding, WireNode};
use crate::schema::kinds::Kinds;
use crate::schema::pattern;
use crate::schema::rules::Rules;
use crate::schema::shape::Rule;
use crate::schema::text::{append, clip};

/// Gives `node` its keywords, and returns the names of the rules that only its description holds.
pub fn apply<'a>(node: &mut WireNode, stated: &[Rule<'a>], rules: &Rules, prose: &Prose<'a, '_>) -> Vec<String> {
    let mut described = Vec::new();
    let mut sentences = Vec::new();
    let mut room = prose.limit;
    for &rule in stated {
        let sentence = match bound(rule) {
            Some((keyword, value)) => {
                tighten(&mut node.bounds, keyword, value).map(|also| prose::bound(keyword, &also))
            }
            None if room > 0 => prose.rule(rule),
            None => None,
        };
        room = room.saturating_sub(sentence.as_ref().map_or(0, String::len));
        sentences.extend(sentence.map(|sentence| (rule.keyword.to_owned(), sentence)));
    }
    let mut unenforced = Vec::new();
    for (keyword, value) in &node.bounds {
        match enforced(node, keyword, value, rules) {
            Some(value) => node.keywords.extend([(keyword.clone(), value)]),
            None => unenforced.push((keyword.clone(), prose::bound(keyword, value))),
        }
    }
    for (keyword, sentence) in unenforced.into_iter().chain(sentences) {
        append(&mut node.description, &clip(&sentence, prose.limit));
        if !described.contains(&keyword) {
            described.push(keyword);
        }
    }
    described
}

/// A rule that is one number or string, in its 2020-12 spelling.
fn bound<'a>(Rule { keyword, schema }: Rule<'a>) -> Option<(&'a str, Value)> {
    let value = &schema[keyword];
    let flagged = |exclusive| schema.get(exclusive) == Some(&Value::Bool(true));
    match keyword {
        "minLength" | "maxLength" | "minItems" | "maxItems" => {
            Some((keyword, value.as_u64().or(value.as_f64().map(|count| count as u64))?.into()))
        }
        "pattern" | "format" if value.is_string() => Some((keyword, value.clone())),
        _ if !value.is_number() => None,
        "minimum" if flagged("exclusiveMinimum") => Some(("exclusiveMinimum", value.clone())),
        "maximum" if flagged("exclusiveMaximum") => Some(("exclusiveMaximum", value.clone())),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => Some((keyword, value.clone())),
        "multipleOf" if value.as_f64() > Some(0.0) => Some((keyword, value.clone())),
        _ => None,
    }
}

/// Keeps the tighter of two bounds. Of two patterns, formats or divisors it keeps the first and returns the second.
fn tighten(bounds: &mut Map<String, Value>, keyword: &str, value: Value) -> Option<Value> {
    let kept = bounds.entry(keyword).or_insert_with(|| value.clone());
    if matches!(keyword, "pattern" | "format" | "multipleOf") {
        return (*kept != value).then_some(value);
    }
    let lower = keyword.starts_with("min") || keyword == "exclusiveMinimum";
    if (value.as_f64() > kept.as_f64()) == lower {
        *kept = value;
    }
    None
}

/// The value to send for a bound, if the provider enforces it on this node.
fn enforced(node: &WireNode, keyword: &str, value: &Value, rules: &Rules) -> Option<Value> {
    match &node.form {
        Encoding::List { .. } => {}
        Encoding::Scalar(literals) if literals.values.is_empty() => {}
        _ => return None,
    }
    let accepted = match keyword {
        "pattern" => return pattern::for_provider(value.as_str()?, rules.patterns).map(Value::from),
        "format" => rules.formats.contains(&value.as_str()?),
        _ if !rules.keywords.contains(&keyword) => false,
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.as_u64()? <= rules.max_count,
        _ => !rules.integer_bounds_only || node.kinds == Kinds::INTEGER && i32::try_from(value.as_i64()?).is_ok(),
    };
    accepted.then(|| value.clone())
}
