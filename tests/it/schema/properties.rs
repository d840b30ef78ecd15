//! Folding undoes unfolding, for generated schemas and values.

use errand::schema::{Schema, Unfolded};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use super::{ALL_TARGETS, carry, holding, refusal, wire, without};

/// A schema, and values that are likely to be valid under it.
type Sample = (Value, Vec<Value>);

/// Few names, so that branches collide with each other and with the keys that encodings add.
fn name() -> impl Strategy<Value = String> {
    prop::sample::select(vec!["a", "b", "key", "value", "entries", "json", "omit", "item_1", "x\"/~"])
        .prop_map(String::from)
}

fn any_json() -> impl Strategy<Value = Value> {
    let scalars = json!([null, true, 0, -7, 2.5, u64::MAX, "", "a", "1", "null", "{\"a\":1}", "né 東京"]);
    prop::sample::select(scalars.as_array().unwrap().clone()).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((name(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn leaf() -> impl Strategy<Value = Sample> {
    let typed = vec![
        (json!({ "type": "string" }), vec![json!("a"), json!("[]")]),
        (json!({ "type": "string", "minLength": 2 }), vec![json!("null")]),
        (json!({ "type": ["string", "null"] }), vec![json!(null), json!("")]),
        (json!({ "type": "integer", "minimum": 0 }), vec![json!(0), json!(u64::MAX)]),
        (json!({ "type": ["number", "boolean"] }), vec![json!(2.5), json!(true)]),
        (json!({ "$ref": "#" }), vec![json!({}), json!({ "v": null })]),
    ];
    let values = || prop::collection::vec(any_json(), 1..4);
    prop_oneof![
        4 => prop::sample::select(typed),
        1 => values().prop_map(|values| (json!({}), values)),
        1 => values().prop_map(|values| (json!({ "enum": values }), values)),
        1 => (name(), any_json()).prop_map(|(name, value)| (json!({ "type": "object" }), vec![json!({ name: value }), json!({})])),
    ]
}

fn nth(sample: &Sample, index: usize) -> Value {
    sample.1[index % sample.1.len()].clone()
}

fn object(fields: Vec<(String, Sample, bool)>, extra: Option<Sample>, closed: bool) -> Sample {
    let properties: Map<_, _> = fields.iter().map(|(name, sample, _)| (name.clone(), sample.0.clone())).collect();
    let required: std::collections::BTreeSet<_> = fields.iter().filter(|field| field.2).map(|field| &field.0).collect();
    let mut schema = json!({ "type": "object", "properties": properties, "required": required });
    if let Some(additional) = extra.as_ref().map(|sample| sample.0.clone()).or(closed.then_some(json!(false))) {
        schema["additionalProperties"] = additional;
    }
    let value = |index: usize| {
        let given =
            fields.iter().filter(|field| field.2 || index > 0).map(|field| (field.0.clone(), nth(&field.1, index)));
        given.chain(extra.iter().filter(|_| index > 1).map(|sample| ("more".into(), nth(sample, index)))).collect()
    };
    (schema, (0..4).map(value).collect())
}

fn sample() -> impl Strategy<Value = Sample> {
    leaf().prop_recursive(4, 40, 4, |inner| {
        let several = || prop::collection::vec(inner.clone(), 1..4);
        let fields = prop::collection::vec((name(), inner.clone(), any::<bool>()), 0..4);
        let keyword = prop::sample::select(vec!["anyOf", "anyOf", "oneOf", "allOf"]);
        let schemas = |samples: &[Sample]| samples.iter().map(|sample| sample.0.clone()).collect::<Value>();
        prop_oneof![
            4 => (fields, prop::option::weighted(0.3, inner.clone()), any::<bool>())
                .prop_map(|(fields, extra, closed)| object(fields, extra, closed)),
            1 => inner.clone().prop_map(|(item, values)| (json!({ "type": "array", "items": item }), vec![json!([]), values.into()])),
            1 => (several(), any::<bool>()).prop_map(move |(items, open)| {
                let tuple = |length: usize| items.iter().take(length).map(|item| nth(item, length)).collect();
                (json!({ "type": "array", "prefixItems": schemas(&items), "items": open }), (0..4).map(tuple).collect())
            }),
            3 => (keyword, several()).prop_map(move |(keyword, branches)| {
                (json!({ keyword: schemas(&branches) }), branches.into_iter().flat_map(|branch| branch.1).collect())
            }),
        ]
    })
}

/// With `crowd`, enough optional unions come first to use up every budget before the sample is reached.
fn rooted(schema: Value, crowd: bool) -> Value {
    let mut root = holding(schema);
    root.as_object_mut().unwrap().shift_remove("required");
    let filler =
        (0..if crowd { 16 } else { 0 }).map(|index| (index.to_string(), json!({ "type": ["string", "integer"] })));
    let lists =
        (0..if crowd { 24 } else { 0 }).map(|index| (format!("l{index}"), json!({ "type": "array", "maxItems": 0 })));
    root["properties"] = filler.chain(lists).chain([("v".into(), root["properties"]["v"].take())]).collect();
    root
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn folding_undoes_unfolding((inner, values) in sample(), crowd in prop::bool::weighted(0.25), strays in prop::collection::vec(any_json(), 3)) {
        let source = rooted(inner, crowd);
        let schema = Schema::compile(&source.to_string()).unwrap();
        let original = jsonschema::validator_for(&source).unwrap();
        for (name, rules, provider) in ALL_TARGETS {
            let (plan, wire) = (schema.plan(rules), wire(&schema, rules));
            prop_assert_eq!(refusal(provider, &wire), None);
            let on_wire = jsonschema::validator_for(&wire).unwrap();
            for value in values.iter().chain(&strays).map(|value| json!({ "v": value })).chain([json!({})]) {
                let Unfolded { example, dropped } = plan.unfold(&value);
                if original.is_valid(&value) {
                    prop_assert_eq!(plan.fold(example), without(&value, &dropped), "{} {}", name, source);
                    // Whether `oneOf` holds can rest on an undeclared key deep inside it, which no encoding foresees.
                    if source.to_string().contains("oneOf") && !original.is_valid(&without(&value, &dropped)) {
                        continue;
                    }
                    let trip = carry(&schema, rules, &on_wire, &value);
                    prop_assert!(trip.is_ok(), "{name}: {trip:?} for {value} under {source}");
                } else if let Ok(ready) = schema.read(&plan, &example.to_string()) {
                    prop_assert!(original.is_valid(&ready), "{name}: {ready} is ready under {source}");
                }
            }
        }
    }
}
