//! Tool arguments as smaller models write them, brought into the form that the tool declares. Only what can mean one
//! thing is changed; the rest is left for the tool to refuse.

use serde_json::{Map, Value};

/// What to make of an optional argument that is `""`, `0`, `[]` or `{}`.
#[derive(Clone, Copy, PartialEq)]
pub enum Blanks {
    /// It is left out. Errand's own tools declare `minLength: 0` where an empty text has a meaning.
    Unset,
    /// It is left out only if the schema forbids it, since another's tool may give it a meaning.
    MayBeMeant,
}

/// Words that a model puts in an optional argument to say that it has none.
const NOTHING: &[&str] = &["null", "none", "undefined", "n/a"];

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
    let value = match schema["type"].as_str().or_else(|| only_type(schema)) {
        Some(_) if value.is_null() => value,
        Some(wanted) => convert(wanted, value),
        None => value,
    };
    match value {
        Value::Object(members) => tidy_object(schema, members, blanks).into(),
        Value::Array(items) => items.into_iter().map(|item| tidy(&schema["items"], item, blanks)).collect(),
        Value::String(text) => {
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
        let meant = respelt(&key, properties.keys().map(String::as_str)).filter(|_| !is_open);
        let key = meant.filter(|meant| !given.iter().any(|other| other == meant)).map_or(key.clone(), Into::into);
        let Some(property) = properties.get(&key) else { return Some((key, value)) };
        let value = tidy(property, value, blanks);
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|name| *name == key));
        (is_required || !is_unset(property, &value, blanks)).then_some((key, value))
    };
    members.into_iter().filter_map(member).collect()
}

fn is_unset(schema: &Value, value: &Value, blanks: Blanks) -> bool {
    let inner = without_null(schema);
    let wanted = inner["type"].as_str().or_else(|| only_type(inner));
    let is_not = |kind| wanted.is_some_and(|wanted| wanted != kind);
    let above_zero = |keyword: &str| inner[keyword].as_f64().is_some_and(|least| least > 0.0);
    let is_unlisted = inner["enum"].as_array().is_some_and(|choices| !choices.contains(value));
    let is_forbidden = match value {
        Value::Null => schema["type"].as_str().is_some_and(|kind| kind != "null"),
        Value::String(text) if text.trim().is_empty() => {
            is_not("string") || above_zero("minLength") || inner["format"].is_string()
        }
        Value::String(text) if NOTHING.contains(&&*text.to_lowercase()) => return is_not("string") || is_unlisted,
        Value::Number(number) if number.as_f64() == Some(0.0) => {
            above_zero("minimum") || inner["exclusiveMinimum"].as_f64().is_some_and(|least| least >= 0.0)
        }
        Value::Array(items) if items.is_empty() => is_not("array") || above_zero("minItems"),
        Value::Object(members) if members.is_empty() => is_not("object"),
        _ => return false,
    };
    (blanks == Blanks::Unset && (inner["minLength"] != 0 || value.is_null()))
        || is_forbidden
        || is_unlisted && !value.is_null()
}

/// The other member of `anyOf: [X, null]`, which is how Pydantic writes an optional argument.
fn without_null(schema: &Value) -> &Value {
    match schema["anyOf"].as_array().map(Vec::as_slice) {
        Some([only, null] | [null, only]) if null["type"] == "null" => only,
        _ => schema,
    }
}

fn only_type(schema: &Value) -> Option<&str> {
    match schema["type"].as_array()?.as_slice() {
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
        ("array", one) if !one.is_array() => Some(Value::Array(vec![one.clone()])),
        ("string" | "integer" | "number" | "boolean", Value::Array(items)) if items.len() == 1 => {
            Some(convert(wanted, items[0].clone()))
        }
        _ => None,
    };
    converted.unwrap_or(value)
}

/// The only choice that differs from `text` by no more than letter case and separators.
fn respelt<'c>(text: &str, choices: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let letters = |text: &str| text.replace(['_', '-', ' '], "").to_lowercase();
    let mut alike = choices.filter(|choice| letters(choice) == letters(text));
    alike.next().filter(|_| alike.next().is_none())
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
        }});
        tidy_arguments(&schema, &arguments, blanks)
    }

    #[test]
    fn looser_forms_become_the_declared_ones() {
        let cases = [
            (json!({"text": 7, "offset": " 12", "full": "True"}), json!({"text": "7", "offset": 12, "full": true})),
            (json!({"max_chars": 5.0, "mode": "In Progress"}), json!({"maxChars": 5, "mode": "in_progress"})),
            (json!({"ids": "a", "text": ["b"]}), json!({"ids": ["a"], "text": "b"})),
            (json!({"ids": "[\"a\", 2]"}), json!({"ids": ["a", "2"]})),
            (json!({"arguments": {"text": "a"}}), json!({"text": "a"})),
        ];
        for (loose, declared) in cases {
            assert_eq!(tidied(loose, Blanks::MayBeMeant), declared);
        }
    }

    #[test]
    fn what_could_mean_two_things_is_left_alone() {
        let unclear =
            json!({"text": ["a", "b"], "offset": 1.5, "full": "maybe", "note": "none", "maxChars": 1, "max_chars": 2});
        assert_eq!(tidied(unclear.clone(), Blanks::Unset), unclear);
    }

    #[test]
    fn optional_blanks_are_left_out_unless_the_tool_may_mean_them() {
        let blank =
            json!({"text": "", "note": "", "offset": 0, "maxChars": "0", "mode": "", "ids": "null", "full": null});
        assert_eq!(tidied(blank.clone(), Blanks::Unset), json!({"text": ""}));
        assert_eq!(tidied(blank, Blanks::MayBeMeant), json!({"text": "", "note": "", "offset": 0}));
    }
}
