//! Tool arguments as smaller models write them, brought into the form that the tool declares. Only what can mean one
//! thing is changed; the rest is left for the tool to refuse.

use serde_json::{Map, Value};

/// What to make of an optional argument that is `""`, `0`, `[]` or `{}`.
#[derive(Clone, Copy, PartialEq)]
pub enum Blanks {
    /// It is left out. Errand's own tools declare `minimum: 0` where zero has a meaning, and `minLength: 0` for content,
    /// which may be any text.
    Unset,
    /// It is left out only if the schema forbids it, since another's tool may give it a meaning.
    MayBeMeant,
}

/// Words that a model puts in an optional argument to say that it has none.
const NOTHING: &[&str] = &["null", "undefined", "none", "n/a"];
/// Those of them that cannot be a choice, as "none" is in `notify: "none"`.
const NULLS: &[&str] = NOTHING.split_at(2).0;

pub fn tidy_arguments(schema: &Value, arguments: &Value, blanks: Blanks) -> Value {
    let declares = |key: &str| schema["properties"].get(key).is_some();
    let wrapped = arguments.as_object().filter(|members| members.len() == 1).and_then(|members| {
        let key = ["arguments", "parameters", "args", "input", "properties"]
            .into_iter()
            .find(|key| members.contains_key(*key))?;
        members[key]
            .as_object()
            .filter(|inner| !declares(key) && inner.keys().all(|key| declares(key)))
            .map(|_| &members[key])
    });
    tidy(schema, wrapped.unwrap_or(arguments).clone(), blanks)
}

fn tidy(schema: &Value, value: Value, blanks: Blanks) -> Value {
    let schema = without_null(schema);
    // Where any text will do, a list of one may be meant as JSON.
    let is_content = schema["enum"].is_null() && (blanks == Blanks::MayBeMeant || schema["minLength"] == 0);
    let value = match only_type(schema) {
        Some("string") if is_content && value.is_array() => value,
        Some(wanted) if !value.is_null() => convert(wanted, value),
        _ => value,
    };
    match value {
        Value::Object(members) => tidy_object(schema, members, blanks).into(),
        Value::Array(items) => items.into_iter().map(|item| tidy(&schema["items"], item, blanks)).collect(),
        Value::String(text) if schema["enum"].is_array() => {
            let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            respelt(&text, choices).map_or(text.clone(), Into::into).into()
        }
        other => other,
    }
}

fn tidy_object(schema: &Value, members: Map<String, Value>, blanks: Blanks) -> Map<String, Value> {
    let Some(properties) = schema["properties"].as_object() else { return members };
    let is_open = schema.get("additionalProperties").is_some_and(|extra| extra != false);
    let given: Vec<_> = members.keys().cloned().collect();
    let member = |(key, value): (String, Value)| {
        let is_unknown = !is_open && !properties.contains_key(&key);
        let meant = is_unknown.then(|| respelt(&key, properties.keys().map(String::as_str))).flatten();
        let key = meant.filter(|meant| !given.iter().any(|other| other == meant)).map_or(key.clone(), Into::into);
        let Some(property) = properties.get(&key) else { return Some((key, value)) };
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|name| *name == key));
        if !is_required && is_filler(property, &value) {
            return (blanks == Blanks::MayBeMeant).then_some((key, value));
        }
        let value = tidy(property, value, blanks);
        (is_required || !is_unset(property, &value, blanks)).then_some((key, value))
    };
    members.into_iter().filter_map(member).collect()
}

/// Whether it is a `0` or `false` where another type is wanted, which converting would turn into a real value.
fn is_filler(schema: &Value, value: &Value) -> bool {
    match only_type(without_null(schema)) {
        None | Some("boolean") => false,
        Some("integer" | "number") => *value == false,
        Some(_) => *value == false || value.as_f64() == Some(0.0),
    }
}

fn is_unset(schema: &Value, value: &Value, blanks: Blanks) -> bool {
    let inner = without_null(schema);
    let wanted = only_type(inner);
    let nothing = if blanks == Blanks::Unset { NOTHING } else { NULLS };
    let is_not = |kind| wanted.is_some_and(|wanted| wanted != kind);
    let above_zero = |keyword: &str| inner[keyword].as_f64().is_some_and(|least| least > 0.0);
    let is_unlisted = inner["enum"].as_array().is_some_and(|choices| !choices.contains(value));
    let is_forbidden = match value {
        Value::Null => schema["type"].as_str().is_some_and(|kind| kind != "null"),
        Value::String(text) if text.trim().is_empty() => {
            is_not("string") || above_zero("minLength") || inner["format"].is_string()
        }
        Value::String(text) if nothing.contains(&&*text.to_lowercase()) => return is_not("string") || is_unlisted,
        Value::Number(number) if number.as_f64() == Some(0.0) => {
            above_zero("minimum") || inner["exclusiveMinimum"].as_f64().is_some_and(|least| least >= 0.0)
        }
        Value::Array(items) if items.is_empty() => is_not("array") || above_zero("minItems"),
        Value::Object(members) if members.is_empty() => is_not("object"),
        _ => return false,
    };
    let has_meaning = value.is_string() && inner["minLength"] == 0 || value.is_number() && inner["minimum"] == 0;
    (blanks == Blanks::Unset && !has_meaning) || is_forbidden || is_unlisted && !value.is_null()
}

/// The other member of `anyOf: [X, null]`, which is how Pydantic writes an optional argument.
fn without_null(schema: &Value) -> &Value {
    match schema["anyOf"].as_array().map(Vec::as_slice) {
        Some([only, null] | [null, only]) if null["type"] == "null" => only,
        _ => schema,
    }
}

fn only_type(schema: &Value) -> Option<&str> {
    let Some(kinds) = schema["type"].as_array() else { return schema["type"].as_str() };
    match kinds.as_slice() {
        [only, null] | [null, only] if null == "null" => only.as_str(),
        _ => None,
    }
}

fn convert(wanted: &str, value: Value) -> Value {
    let parsed = || serde_json::from_str::<Value>(value.as_str()?.trim()).ok();
    let converted = match (wanted, &value) {
        ("integer" | "number", Value::String(_)) => {
            parsed().filter(Value::is_number).map(|number| convert(wanted, number))
        }
        ("integer", Value::Number(number)) if number.is_f64() => number
            .as_f64()
            .filter(|float| float.fract() == 0.0 && float.abs() < 1e15)
            .map(|float| (float as i64).into()),
        ("boolean", Value::String(text)) => text.trim().to_lowercase().parse::<bool>().ok().map(Into::into),
        ("boolean", Value::Number(number)) => number.as_u64().filter(|bit| *bit < 2).map(|bit| (bit == 1).into()),
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("object", Value::String(_)) => parsed().filter(Value::is_object),
        ("array", Value::String(text)) if text.trim_start().starts_with('[') => parsed(),
        ("array", Value::String(text)) if text.trim().is_empty() || NOTHING.contains(&&*text.to_lowercase()) => None,
        ("array", Value::Object(members)) if members.is_empty() => None,
        ("array", one) if !one.is_array() => Some(Value::Array(vec![one.clone()])),
        ("string" | "integer" | "number" | "boolean", Value::Array(items)) if items.len() == 1 => Some(&items[0])
            .filter(|item| !item.is_object() && !item.is_array())
            .map(|item| convert(wanted, item.clone())),
        _ => None,
    };
    converted.unwrap_or(value)
}

/// The only choice that differs from `text` by no more than letter case and separators.
fn respelt<'c>(text: &str, choices: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let meant = run_together(text);
    let mut alike = choices.filter(|choice| run_together(choice) == meant);
    alike.next().filter(|_| alike.next().is_none())
}

/// In lower case, without the marks that only separate words. Those of `-date`, `_id`, `UTC-5` and `1_2` say something.
fn run_together(text: &str) -> String {
    let marks: Vec<char> = text.trim().to_lowercase().chars().collect();
    let separates = |at: usize| match marks.get(at.wrapping_sub(1)..at + 2) {
        Some([before, '_' | '-' | ' ', after]) if before.is_alphanumeric() && after.is_alphabetic() => true,
        Some([before, '_' | ' ', after]) => before.is_alphabetic() && after.is_numeric(),
        _ => false,
    };
    (0..marks.len()).filter(|at| !separates(*at)).map(|at| marks[at]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tidied(arguments: Value, blanks: Blanks) -> Value {
        let schema = json!({"type": "object", "required": ["text"], "properties": {
            "text": {"type": "string"}, "note": {"type": "string"}, "offset": {"type": "integer"},
            "maxChars": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, "full": {"type": "boolean"},
            "mode": {"type": "string", "enum": ["in_progress", "done"]}, "ids": {"type": "array", "items": {"type": "string"}},
            "sort": {"enum": ["date", "1", "UTC5", "12"]}, "id": {"type": "string"},
            "content": {"type": "string", "minLength": 0}, "frame": {"type": "integer", "minimum": 0},
        }});
        tidy_arguments(&schema, &arguments, blanks)
    }

    #[test]
    fn looser_forms_become_the_declared_ones() {
        let cases = [
            (json!({"text": 7, "offset": " 12", "full": "True"}), json!({"text": "7", "offset": 12, "full": true})),
            (json!({"max_chars": 5.0, "mode": "In Progress"}), json!({"maxChars": 5, "mode": "in_progress"})),
            (json!({"ids": "a", "mode": ["done"], "offset": [1]}), json!({"ids": ["a"], "mode": "done", "offset": 1})),
            (json!({"ids": "[\"a\", 2]"}), json!({"ids": ["a", "2"]})),
            (json!({"arguments": {"text": "a"}}), json!({"text": "a"})),
        ];
        for (loose, declared) in cases {
            assert_eq!(tidied(loose, Blanks::MayBeMeant), declared);
        }
        assert_eq!(tidied(json!({"text": ["b"]}), Blanks::Unset), json!({"text": "b"}));
    }

    #[test]
    fn what_could_mean_two_things_is_left_alone() {
        let unclear =
            json!({"text": ["a", "b"], "offset": 1.5, "full": "maybe", "note": "none", "maxChars": 1, "max_chars": 2});
        assert_eq!(tidied(unclear.clone(), Blanks::Unset), unclear);
        let content = json!({"content": ["a"], "text": [{}], "frame": 0});
        assert_eq!(tidied(content.clone(), Blanks::Unset), content);
        for sort in ["-date", "-1", "UTC-5", "1-2", "none"] {
            let unclear = json!({"sort": sort, "_id": "a", "text": ["a"], "note": 0, "offset": "none"});
            assert_eq!(tidied(unclear.clone(), Blanks::MayBeMeant), unclear);
        }
    }

    #[test]
    fn optional_blanks_are_left_out_unless_the_tool_may_mean_them() {
        let blank =
            json!({"text": "", "note": "", "offset": 0, "maxChars": "0", "mode": "", "ids": "null", "full": null});
        assert_eq!(tidied(blank.clone(), Blanks::Unset), json!({"text": ""}));
        assert_eq!(tidied(blank, Blanks::MayBeMeant), json!({"text": "", "note": "", "offset": 0}));
        let fillers = json!({"text": 0, "note": 0, "content": false, "ids": {}, "frame": false, "mode": "none"});
        assert_eq!(tidied(fillers, Blanks::Unset), json!({"text": "0"}));
    }
}
