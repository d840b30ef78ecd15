//! From a model's text to a value or to violations.

use errand::schema::Rules;
use serde_json::{Value, json};

use super::{TARGETS, assert_travels, compile, holding, read};

#[test]
fn a_fence_or_byte_order_mark_is_tolerated_and_broken_json_is_not() {
    let schema = compile(&holding(json!({ "type": "integer" })));
    let read = |text| schema.read(&schema.plan(Rules::COMPATIBLE), text);
    for text in ["\u{feff}{\"v\":1}", "```json\r\n{\"v\":1}\r\n```\n", "\n```\n{\"v\":1}```", "```JSON {\"v\":1} ```"] {
        assert_eq!(read(text), Ok(json!({ "v": 1 })), "{text}");
    }
    for text in ["", "{\"v\":1", "{\"v\":1,}", "{\"v\":1} {\"v\":2}", "```json\n{\"v\":1"] {
        assert_eq!(read(text).unwrap_err()[0].rule, "json", "{text}");
    }
    assert_eq!(read("[1]").unwrap_err()[0].to_string(), "(root): type: [1] is not an object");
}

#[test]
fn an_enum_value_in_the_wrong_case_is_repaired_only_if_unambiguous() {
    let schema = compile(&holding(json!({ "enum": ["Low", "mb", "MB"] })));
    assert_eq!(read(&schema, Rules::ANTHROPIC, &json!({ "v": "LOW" })), Ok(json!({ "v": "Low" })));
    assert_eq!(read(&schema, Rules::ANTHROPIC, &json!({ "v": "MB" })), Ok(json!({ "v": "MB" })));
    let missed = read(&schema, Rules::ANTHROPIC, &json!({ "v": "Mb" })).unwrap_err();
    assert_eq!(missed, [r#"/v: enum: "Mb" is not one of ["Low","mb","MB"]"#]);

    let branch = |kind| json!({ "type": "object", "properties": { "kind": { "const": kind } }, "required": ["kind"] });
    let tagged = compile(&holding(json!({ "oneOf": [branch("cat"), branch("dog")] })));
    assert_eq!(
        read(&tagged, Rules::ANTHROPIC, &json!({ "v": { "kind": "Dog" } })),
        Ok(json!({ "v": { "kind": "dog" } }))
    );
}

#[test]
fn an_answer_partly_in_the_callers_shape_is_understood() {
    let schema = compile(&json!({
        "type": "object",
        "properties": { "note": { "type": "string" }, "a": { "type": "object" }, "b": { "type": "object" } }
    }));
    let meant = json!({ "a": { "x": [1, { "y": null }] }, "b": { "k": "1" } });
    for (name, rules, _) in TARGETS {
        assert_eq!(read(&schema, rules, &meant).as_ref(), Ok(&meant), "{name}");
    }
    let mixed = json!({ "a": meant["a"], "b": [{ "key": "k", "value": "1" }] });
    assert_eq!(read(&schema, Rules::COMPATIBLE, &mixed), Ok(meant));
}

#[test]
fn a_mistake_in_an_encoding_is_a_violation_and_never_lost_data() {
    let schema = compile(&holding(json!({ "type": "object" })));
    let answer = |entries: Value| read(&schema, Rules::ANTHROPIC, &json!({ "v": entries })).unwrap_err();
    let twice = answer(json!([{ "key": "a", "value": 1 }, { "key": "a", "value": 2 }]));
    assert_eq!(twice, ["/v/a: encoding: this key is given twice, with different values"]);
    let broken = answer(json!([{ "key": "a", "value": { "json": "{\"b\":" } }]));
    assert!(broken[0].starts_with(r#"/v/a: encoding: "{\"b\":" must be JSON text"#), "{broken:?}");

    let tuple = compile(&holding(
        json!({ "type": "array", "prefixItems": [{ "type": "integer" }, { "type": "integer" }], "items": false }),
    ));
    let gap = read(&tuple, Rules::OPENAI, &json!({ "v": { "item_1": null, "item_2": 5 } })).unwrap_err();
    assert_eq!(gap, ["/v/0: encoding: is left out, although a later item is given"]);
}

#[test]
fn violations_give_path_rule_and_value_and_stay_short() {
    let item = json!({ "type": "object", "properties": { "title": { "type": "string", "maxLength": 3 } }, "required": ["title"] });
    let schema = compile(&holding(json!({ "type": "array", "items": { "anyOf": [item, { "type": "null" }] } })));
    let mut items = vec![json!({ "title": "long\n".repeat(100) }); 200];
    items.extend([json!({}), json!(7)]);
    let lines = read(&schema, Rules::GEMINI, &json!({ "v": items })).unwrap_err();
    assert_eq!(lines.len(), 7, "{lines:#?}");
    assert!(
        lines[0].starts_with(r#"/v/0/title: maxLength: "long\nlong"#)
            && lines[0].ends_with("3 characters (it has 500)")
    );
    assert_eq!(lines[5], r#"/v/200: required: "title" is a required property"#);
    assert_eq!(
        lines[6],
        r#"/v/201: anyOf: 7 matches no alternative: it is not of type "object"; or it is not of type "null""#
    );
    assert!(lines.iter().all(|line| line.len() < 200 && !line.contains('\n')));
}

#[test]
fn known_formats_are_asserted_and_unknown_ones_are_not() {
    let answer = |format, text| {
        read(&compile(&holding(json!({ "type": "string", "format": format }))), Rules::GEMINI, &json!({ "v": text }))
    };
    assert!(answer("date", "2026-02-28").is_ok());
    assert_eq!(answer("date", "yesterday").unwrap_err(), [r#"/v: format: "yesterday" is not a "date""#]);
    assert!(answer("colour", "anything").is_ok());
}

#[test]
fn large_integers_and_floats_keep_every_digit() {
    let text =
        r#"{"v":[9007199254740993,18446744073709551615,-9223372036854775808,0.1,1.0,5e-324,0.30000000000000004]}"#;
    let value: Value = serde_json::from_str(text).unwrap();
    for numbers in [json!({ "type": "array", "items": { "type": "number" } }), json!({})] {
        let schema = assert_travels(&holding(numbers), std::slice::from_ref(&value));
        for (_, rules, _) in TARGETS {
            assert_eq!(read(&schema, rules, &schema.plan(rules).unfold(&value).example).unwrap().to_string(), text);
        }
    }
}

#[test]
fn an_integer_that_would_be_rounded_is_a_violation() {
    let schema = compile(&holding(json!({ "type": "array", "items": { "type": "integer" } })));
    let read = |schema: &errand::schema::Schema, text: &str| schema.read(&schema.plan(Rules::ANTHROPIC), text);
    for number in
        ["18446744073709551617", "-9223372036854775809", "123456789012345678901234567890", "9007199254740993.0"]
    {
        let [fault] = &read(&schema, &format!(r#"{{"v":[1,{number}]}}"#)).unwrap_err()[..] else { panic!() };
        assert_eq!((&*fault.path, &*fault.rule), ("/v/1", "precision"), "{number}");
    }
    let unharmed = read(&schema, r#"{"v":[602214076000000000000000,1.2345678901234567e30,18446744073709551615]}"#);
    assert_eq!(unharmed.unwrap()["v"], json!([6.02214076e23, 1.2345678901234567e30, u64::MAX]));

    let free = compile(&holding(json!({})));
    let faults = read(&free, r#"{"v":{"json":"{\"id\":\n18446744073709551617}"}}"#).unwrap_err();
    assert_eq!((&*faults[0].path, &*faults[0].rule), ("/v/id", "precision"));
    assert!(read(&free, r#"{"v":"18446744073709551617"}"#).is_ok());
}

#[test]
fn a_value_travels_up_to_the_nesting_limit_and_is_refused_by_name_past_it() {
    let nested = |levels: usize| (0..levels).fold(json!(1), |inner, _| json!({ "v": inner }));
    let schema = compile(&holding(json!({})));
    for (name, rules, _) in TARGETS {
        let travel = |value: &Value| read(&schema, rules, &schema.plan(rules).unfold(value).example);
        assert_eq!(travel(&nested(120)), Ok(nested(120)), "{name}");
        assert_eq!(travel(&nested(121)).unwrap_err(), ["(root): depth: is nested deeper than the limit of 120 levels"]);
        assert_eq!(schema.read(&schema.plan(rules), &"[".repeat(100_000)).unwrap_err()[0].rule, "depth");
    }
}

#[test]
fn a_megabyte_of_nested_unions_and_maps_travels() {
    let leaf: Value = (0..40_000).map(|index| (format!("key number {index}"), json!([index]))).collect();
    let value = json!({ "v": (0..20).fold(leaf, |inner, _| json!({ "in": inner })) });
    assert!(value.to_string().len() > 1 << 20);
    let schema = compile(&holding(json!({ "type": "object" })));
    assert!(read(&schema, Rules::OPENAI, &schema.plan(Rules::OPENAI).unfold(&value).example) == Ok(value));
}
