//! Schemas and answers built to take for ever. Each would hang, exhaust memory or overflow a test thread's 2 MiB
//! stack if its bound were missing.

use errand::schema::{MAX_BYTES, Rules, Schema};
use serde_json::{Map, Value, json};

use super::tools::assert_usable;
use super::{TARGETS, compile, holding, read, refusal, wire};

fn to(index: usize) -> Value {
    json!({ "$ref": format!("#/$defs/{index}") })
}

/// `count` definitions, each made from a reference to the next, ending in a string.
fn chain(count: usize, link: impl Fn(Value) -> Value) -> Value {
    let mut definitions: Map<_, _> = (0..count).map(|index| (index.to_string(), link(to(index + 1)))).collect();
    definitions.insert(count.to_string(), json!({ "type": "string" }));
    let mut schema = holding(to(0));
    schema["$defs"] = definitions.into();
    schema
}

fn numbered(count: usize, each: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..count).map(|index| (index.to_string(), each(index))).collect()
}

fn nested(depth: usize, innermost: Value) -> Value {
    (0..depth).fold(innermost, |inner, _| json!({ "v": inner }))
}

/// A tool's schema meets no intake check, so it has to be bounded whatever it is.
fn assert_bounded_as_tool(source: &Value) {
    assert!(source.to_string().len() <= MAX_BYTES, "{} bytes", source.to_string().len());
    for (_, rules, provider) in [TARGETS[0], TARGETS[2]] {
        assert!(assert_usable(source, rules, provider, &[]).wire().get().len() <= 256 * 1024);
    }
}

fn assert_refused(source: &Value, why: &str) {
    let error = Schema::compile(&source.to_string()).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
    assert_bounded_as_tool(source);
}

fn assert_bounded(source: &Value, valid: &Value) {
    let schema = compile(source);
    for (name, rules, provider) in TARGETS {
        let plan = schema.plan(rules);
        assert!(plan.wire().get().len() <= 256 * 1024 && plan.notes().len() <= 110, "{name}");
        assert_eq!(refusal(provider, &wire(&schema, rules)), None, "{name}");
        assert_eq!(read(&schema, rules, &plan.unfold(valid).example).as_ref(), Ok(valid), "{name}");
    }
    assert_bounded_as_tool(source);
}

#[test]
fn references_that_double_on_one_value_are_refused() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        assert_refused(&chain(24, |next| json!({ keyword: [next, next] })), "is too costly to check");
    }
    assert_refused(&chain(24, |next| json!({ "if": next, "then": next })), "is too costly to check");
    assert_refused(&chain(2000, |next| next), "is too costly to check");
}

#[test]
fn reference_loops_are_refused() {
    let back = || json!({ "$ref": "#/properties/v" });
    for looping in
        [back(), json!({ "allOf": [back()] }), json!({ "not": back() }), json!({ "anyOf": [true, back(), back()] })]
    {
        assert_refused(&holding(looping), "leads back to itself");
    }
}

#[test]
fn definitions_reused_under_different_properties_are_fine() {
    let doubling = chain(60, |next| json!({ "type": "object", "properties": { "v": next, "w": next } }));
    assert_bounded(&doubling, &nested(61, json!("end")));
    assert_bounded(&chain(900, |next| json!({ "type": "object", "properties": { "v": next } })), &nested(9, json!({})));
}

#[test]
fn work_that_doubles_with_each_level_of_the_answer_is_cut_off() {
    for keyword in ["allOf", "anyOf"] {
        let step = json!({ "type": "object", "properties": { "v": { "$ref": "#" } } });
        let schema = compile(&json!({ "type": "object", keyword: [step, step] }));
        assert!(read(&schema, Rules::OPENAI, &nested(60, json!({}))).is_ok());
        assert!((1..=20).contains(&read(&schema, Rules::OPENAI, &nested(60, json!(1))).unwrap_err().len()));
    }
}

#[test]
fn the_deepest_schema_and_answer_fit_the_stack() {
    let arrays = (0..120).fold(json!({ "type": "string" }), |inner, _| json!({ "type": "array", "items": inner }));
    assert_bounded(&holding(arrays), &json!({ "v": (0..100).fold(json!([]), |inner, _| json!([inner])) }));
    let objects =
        (0..61).fold(json!({}), |inner, _| json!({ "properties": { "v": inner }, "unevaluatedProperties": false }));
    assert_bounded(&holding(objects), &nested(20, json!(1)));

    let mut stacked = chain(30, |next| json!({ "anyOf": [next, false] }));
    stacked["$defs"]["30"] = json!({ "type": "object", "properties": { "v": to(0) } });
    assert!(!read(&compile(&stacked), Rules::GEMINI, &nested(120, json!(1))).unwrap_err().is_empty());
}

#[test]
fn unions_that_multiply_are_merged() {
    let either = |index: usize| {
        let tagged = |tag: u8| json!({ "type": "object", "properties": { index.to_string(): { "const": tag } } });
        json!({ "anyOf": [tagged(0), tagged(1)] })
    };
    let source = json!({ "type": "object", "allOf": (0..100).map(either).collect::<Value>() });
    assert_bounded(&source, &json!({ "0": 1, "99": 0 }));

    // Every subset of these definitions applies together somewhere.
    let state = |index: usize| match index {
        0 => json!({ "type": "object", "properties": { "v": to(0), "w": { "allOf": [to(0), to(1)] } } }),
        _ => json!({ "properties": { "v": to((index + 1).min(39)), "w": to((index + 1).min(39)) } }),
    };
    let subsets = json!({ "$ref": "#/$defs/0", "$defs": numbered(40, state) });
    assert_bounded(&subsets, &json!({ "w": { "v": { "w": {} } } }));
}

#[test]
fn very_wide_schemas_stay_within_every_budget() {
    assert_bounded(&json!({ "type": "object", "properties": numbered(6400, |_| json!({})) }), &json!({ "7": [1] }));
    assert_bounded(&holding(json!({ "enum": (0..12_000).collect::<Value>() })), &json!({ "v": 11_999 }));
    assert_bounded(
        &holding(json!({ "enum": (0..8000).map(|n| json!([n])).collect::<Value>() })),
        &json!({ "v": [7999] }),
    );
    let branches: Value = (0..1200).map(|n| json!({ "type": "object", "required": [n.to_string()] })).collect();
    assert_bounded(&holding(json!({ "oneOf": branches })), &json!({ "v": { "1199": null } }));
    assert_bounded(&holding(json!({ "prefixItems": vec![json!({}); 20_000] })), &json!({ "v": [1, {}] }));
}

#[test]
fn a_schema_too_large_to_spell_out_is_still_shown_to_the_model() {
    let schema = compile(&json!({ "type": "object", "properties": numbered(6400, |_| json!({})) }));
    let wire = wire(&schema, Rules::OPENAI);
    assert!(wire["properties"]["json"]["description"].as_str().unwrap().contains(r#""6399":{}"#));
}

#[test]
fn a_tool_schema_of_any_size_is_offered() {
    let unprintable = "\u{1}".repeat(100_000);
    let huge = json!({ "description": unprintable, "properties": numbered(10_000, |_| json!({ "type": "string" })) });
    let (_, rules, provider) = TARGETS[1];
    assert!(assert_usable(&huge, rules, provider, &[json!({ "9999": "x" })]).wire().get().len() <= 256 * 1024);
}

#[test]
fn a_large_part_used_many_times_is_not_multiplied() {
    let prose = json!({ "type": "string", "description": "word ".repeat(6000) });
    let listed = json!({ "enum": (0..6000).collect::<Value>() });
    let negation = json!({ "not": listed });
    for (large, value) in [(prose, json!("a")), (listed, json!(5)), (negation, json!(-1))] {
        let with_sibling = |index: usize| json!({ "$ref": "#/$defs/0", "maxLength": index + 1 });
        let source = json!({ "type": "object", "properties": numbered(700, with_sibling), "$defs": { "0": large } });
        assert_bounded(&source, &json!({ "699": value }));
    }
}

#[test]
fn many_errors_against_a_large_keyword_do_not_exhaust_memory() {
    let schema = compile(&holding(json!({ "items": { "not": { "enum": (0..12_000).collect::<Value>() } } })));
    let lines = read(&schema, Rules::GEMINI, &json!({ "v": vec![0; 100_000] })).unwrap_err();
    assert!(lines[0].starts_with("/v/0: not: ") && lines[0].len() < 500, "{lines:?}");
}

#[test]
fn catastrophic_patterns_end_in_a_violation() {
    for (pattern, count) in [("^(a+)+$", 2000), (r"^(?=a)(a+)+\1$", 2000), (r"^(?=a)(a+)+\1$", 1)] {
        let schema = compile(&holding(json!({ "type": "array", "items": { "type": "string", "pattern": pattern } })));
        let texts: Value = (0..count).map(|index| format!("{}!{index}", "a".repeat(40))).collect();
        assert!(!read(&schema, Rules::OPENAI, &json!({ "v": texts })).unwrap_err().is_empty());
    }
    let heavy = numbered(1000, |index| json!({ "pattern": format!(r"\p{{L}}{{200}}{index}") }));
    assert_refused(&json!({ "type": "object", "properties": heavy }), "its patterns repeat too much");
}
