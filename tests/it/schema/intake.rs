//! Which schemas are accepted, and what a refusal says.

use std::sync::Arc;

use errand::schema::{MAX_BYTES, Rules, Schema};
use serde_json::{Value, json};

use super::{assert_travels, compile, holding, read};

fn refused(schema: &Value) -> String {
    Schema::compile(&schema.to_string()).unwrap_err().to_string()
}

#[test]
fn the_root_must_be_an_object_schema_or_a_reference_to_one() {
    let to_string = json!({ "$ref": "#/$defs/a", "$defs": { "a": { "type": "string" } } });
    for root in [
        json!(true),
        json!([]),
        json!({}),
        json!({ "type": "array" }),
        json!({ "type": ["object", "null"] }),
        to_string,
    ] {
        assert!(refused(&root).starts_with("the root must be an object schema"), "{root}");
    }
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/Node" } } });
    assert_travels(&json!({ "$ref": "#/$defs/Node", "$defs": { "Node": node } }), &[json!({ "next": { "next": {} } })]);
}

#[test]
fn the_size_limit_is_exact() {
    let sized = |bytes: usize| json!({ "type": "object", "title": "x".repeat(bytes - r#"{"type":"object","title":""}"#.len()) });
    assert_travels(&sized(MAX_BYTES), &[json!({})]);
    assert_eq!(refused(&sized(MAX_BYTES + 1)), "must be at most 64 KiB when serialized, but is 65537 bytes");
}

#[test]
fn a_schema_that_does_not_compile_says_where() {
    assert!(
        refused(&holding(json!({ "type": "text" }))).starts_with(r#"does not compile: at /properties/v/type, "text""#)
    );
    for pattern in ["(".into(), "a(?#why".into(), "[.".repeat(32_000), "(?#.".repeat(15_000)] {
        assert!(
            refused(&holding(json!({ "pattern": pattern }))).starts_with("does not compile: at /properties/v/pattern")
        );
    }
    let unnamed = json!({ "$id": "my schema", "type": "object", "propertyNames": { "$ref": "#" } });
    assert!(refused(&unnamed).starts_with("does not compile: Invalid URI reference 'my schema'"));
    assert!(
        refused(&json!({ "$schema": "https://example.com/mine", "type": "object" })).starts_with("$schema must name")
    );
}

#[test]
fn references_must_lead_somewhere_inside_the_schema() {
    for reference in [
        "https://example.com/a.json",
        "other.json#/a",
        "#/$defs/missing",
        "#nowhere",
        "http://json-schema.org/draft-07/schema#",
    ] {
        let mut schema = holding(json!({ "$ref": reference }));
        schema["properties"]["fine"] = json!({ "$ref": "#" });
        assert!(refused(&schema).starts_with(&format!("$ref \"{reference}\" does not lead")), "{}", refused(&schema));
    }
}

#[test]
fn references_by_id_anchor_and_escaped_pointer_are_followed() {
    let map = |id: (&str, &str)| json!({ id.0: id.1, "type": "object", "additionalProperties": { "type": "integer" } });
    for (reference, definition) in [
        ("#counts", map(("$anchor", "counts"))),
        ("counts.json", map(("$id", "counts.json"))),
        ("https://example.com/root.json#/$defs/a%20b~1c", map(("title", "Counts"))),
    ] {
        let mut source = holding(json!({ "$ref": reference }));
        source["$id"] = json!("https://example.com/root.json");
        source["$defs"] = json!({ "a b/c": definition });
        let schema = assert_travels(&source, &[json!({ "v": { "a": 1 } })]);
        assert!(!schema.plan(Rules::ANTHROPIC).needs_json_text(), "{reference}");
    }
}

#[test]
fn a_dynamic_reference_leads_to_the_outermost_anchor() {
    let list = json!({
        "$id": "list", "type": "array", "items": { "$dynamicRef": "#item" },
        "$defs": { "item": { "$dynamicAnchor": "item", "type": "string" } }
    });
    let mut source = holding(json!({ "$ref": "list" }));
    source["$id"] = json!("https://example.com/root");
    source["$defs"] = json!({ "list": list, "item": { "$dynamicAnchor": "item", "type": "integer" } });
    assert_travels(&source, &[json!({ "v": [1] })]);
}

#[test]
fn references_and_patterns_are_taken_as_other_tools_write_them() {
    for name in ["Page<User>", "Page«User»", "Page[User]", "a b"] {
        let mut source = holding(json!({ "$ref": format!("#/components/schemas/{name}") }));
        source["components"] = json!({ "schemas": { name: { "type": "integer" } } });
        let schema = assert_travels(&source, &[json!({ "v": 1 })]);
        assert!(read(&schema, Rules::OPENAI, &json!({ "v": "1" })).is_err(), "{name}");
    }
    let patterns = [
        (r"^[\w-.]+\-\_$", "a.b-_", "a b"),
        (r"^(?<!x)[.-\w]+$", "a.b-", "a/b"),
        (r"^(?P<stem>[a-z.]+)-_$", "a.b-_", "a b"),
        (r"\Aa\Z", "a", "a\n"),
        (r"^a\\Z$", r"a\Z", "a"),
        (r"^a{,2}b{1,2}$", "aab", "aaab"),
        (r"^(?P<mark>[xy])a(?P=mark)$", "xax", "xay"),
        (r"(?s)^a.b[.]\.$", "a\nb..", "a\nb.c"),
        (r"^a(?#why)b$", "ab", "a"),
        (r"^\${\p{L}+}$", "${é}", "é"),
        (r"^\<a[\<\>]$", "<a>", "a>"),
    ];
    for (pattern, good, bad) in patterns {
        let schema = assert_travels(&holding(json!({ "type": "string", "pattern": pattern })), &[json!({ "v": good })]);
        assert!(read(&schema, Rules::OPENAI, &json!({ "v": bad })).is_err(), "{pattern}");
        let keys = json!({ "type": "object", "patternProperties": { pattern: {} }, "additionalProperties": false });
        assert!(!assert_travels(&keys, &[json!({ good: 1 })]).violations(&json!({ bad: 1 })).is_empty(), "{pattern}");
        assert_travels(&holding(json!({ "enum": [good, bad], "pattern": pattern })), &[json!({ "v": good })]);
    }
    let data = json!({ "pattern": r"a\Z" });
    assert_travels(&holding(json!({ "const": data })), &[json!({ "v": data })]);
}

#[test]
fn each_draft_is_read_by_its_own_rules() {
    for named in ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft-04/schema"] {
        let mut source = holding(json!({ "type": "number", "minimum": 0, "exclusiveMinimum": true }));
        source["$schema"] = json!(named);
        assert!(read(&assert_travels(&source, &[json!({ "v": 1 })]), Rules::OPENAI, &json!({ "v": 0 })).is_err());
    }
    // Before 2019-09, a reference overrides whatever is beside it.
    let mut source = holding(json!({ "$ref": "#/definitions/n", "type": "string" }));
    source["definitions"] = json!({ "n": { "type": "integer" } });
    source["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    assert_travels(&source, &[json!({ "v": 1 })]);
    source["$schema"] = json!("http://json-schema.org/schema#");
    assert!(read(&compile(&source), Rules::OPENAI, &json!({ "v": 1 })).is_err());
}

#[test]
fn old_spellings_need_no_draft_named_unless_that_would_lose_a_rule() {
    let positive = json!({ "type": "number", "minimum": 0, "exclusiveMinimum": true });
    assert!(read(&compile(&holding(positive.clone())), Rules::OPENAI, &json!({ "v": 0 })).is_err());
    assert_travels(&holding(json!({ "type": "array", "items": [{ "const": "a" }] })), &[json!({ "v": ["a", 1] })]);
    let mixed = json!({ "type": "object", "properties": { "a": positive, "b": { "const": 1 } } });
    assert!(refused(&mixed).starts_with("does not compile: at /properties/a/exclusiveMinimum"));
}

#[test]
fn a_repeat_is_the_same_schema_and_the_same_plan() {
    // Other tests fill the cache too, so one pair in a few may be parted by an eviction.
    let source = holding(json!({ "title": "cached" }));
    assert!((0..5).any(|_| Arc::ptr_eq(&compile(&source), &compile(&source))));
    let schema = compile(&source);
    assert!(Arc::ptr_eq(&schema.plan(Rules::GEMINI), &schema.plan(Rules::GEMINI)));
}
