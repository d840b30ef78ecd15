//! Compiling, projecting, folding and validating schemas.

mod constructs;
mod corpus;
mod hostile;
mod intake;
mod properties;
mod reading;
pub mod subset;
mod tools;

use std::sync::Arc;

use errand::schema::{Rules, Schema, Unfolded};
use serde_json::{Value, json};

use self::subset::{Provider, refusal};

/// Each set of rules, with the provider whose documented subset it must obey.
const TARGETS: [(&str, &Rules, Provider); 4] = [
    ("anthropic", Rules::ANTHROPIC, Provider::Anthropic),
    ("openai", Rules::OPENAI, Provider::OpenAi),
    ("gemini", Rules::GEMINI, Provider::Gemini),
    ("openai-compatible", Rules::COMPATIBLE, Provider::OpenAi),
];

/// Those, and the rules for later Claude models where the cap on unions holds. Without the cap, they only ask less.
const ALL_TARGETS: [(&str, &Rules, Provider); 5] =
    [TARGETS[0], TARGETS[1], TARGETS[2], TARGETS[3], ("later claude", Rules::HOSTED_CLAUDE, Provider::Anthropic)];

fn compile(schema: &Value) -> Arc<Schema> {
    Schema::compile(&schema.to_string()).unwrap_or_else(|error| panic!("{error}: {:.300}", schema.to_string()))
}

/// An object schema whose one required property, `v`, has this schema.
fn holding(schema: Value) -> Value {
    json!({ "type": "object", "properties": { "v": schema }, "required": ["v"] })
}

/// What becomes of a model's answer, with each violation as its line.
fn read(schema: &Schema, rules: &'static Rules, answer: &Value) -> Result<Value, Vec<String>> {
    schema.read(&schema.plan(rules), &answer.to_string()).map_err(|all| all.iter().map(ToString::to_string).collect())
}

/// Every provider takes the projection, and carries each value there and back with nothing dropped.
#[track_caller]
fn assert_travels(source: &Value, values: &[Value]) -> Arc<Schema> {
    let schema = compile(source);
    for (name, rules, provider) in ALL_TARGETS {
        let wire = wire(&schema, rules);
        assert_eq!(refusal(provider, &wire), None, "{name}");
        let on_wire = jsonschema::validator_for(&wire).unwrap();
        for value in values {
            assert_eq!(carry(&schema, rules, &on_wire, value), Ok(vec![]), "{name}: {:.2000}", wire.to_string());
        }
    }
    schema
}

fn wire(schema: &Schema, rules: &'static Rules) -> Value {
    serde_json::from_str(schema.plan(rules).wire().get()).unwrap()
}

/// `value` less the keys at some JSON Pointers.
fn without(value: &Value, dropped: &[String]) -> Value {
    let mut value = value.clone();
    for pointer in dropped {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let key = key.replace("~1", "/").replace("~0", "~");
        value.pointer_mut(parent).unwrap().as_object_mut().unwrap().shift_remove(&key).unwrap();
    }
    value
}

/// Takes a valid value to the wire and back, and returns the keys that were dropped.
fn carry(
    schema: &Schema,
    rules: &'static Rules,
    on_wire: &jsonschema::Validator,
    value: &Value,
) -> Result<Vec<String>, String> {
    let plan = schema.plan(rules);
    let Unfolded { example, dropped } = plan.unfold(value);
    on_wire.validate(&example).map_err(|error| format!("the wire refuses {}: {error}", error.instance_path()))?;
    let back =
        schema.read(&plan, &example.to_string()).map_err(|all| format!("{} after dropping {dropped:?}", all[0]))?;
    if back == without(value, &dropped) { Ok(dropped) } else { Err(format!("{value} came back as {back}")) }
}
