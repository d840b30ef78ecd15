//! Events and webhook bodies, as `session::Event` stamps them.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::reference;
use crate::session::{BATCH_COMPLETED, BatchCompletedWebhook, Envelope, Event, Hook, Timestamp};

pub const UNION: &str = "Event";
const HOOKS: [Hook; 5] =
    [Hook::RunStarted, Hook::RunCompleted, Hook::InputRequested, Hook::ApprovalRequested, Hook::ApprovalDecided];

/// `RunStartedEvent` and its like, `RunStartedWebhook` and its like, and a union of each family.
pub fn schemas(generator: &mut SchemaGenerator) -> Map<String, Value> {
    let mut stamp = Envelope::json_schema(generator).to_value();
    add(&mut stamp, "timestamp", generator.subschema_for::<Timestamp>().into());
    let variants = Event::json_schema(generator).to_value();
    let (mut schemas, mut kinds) = (Map::new(), Vec::new());
    for variant in variants["oneOf"].as_array().into_iter().flatten() {
        let kind = variant["properties"]["kind"]["const"].as_str().unwrap_or_default();
        schemas.insert(name(kind, "Event"), joined("kind", kind, [&stamp, variant]));
        kinds.push(kind.to_owned());
    }
    schemas.insert(UNION.into(), union("kind", &kinds, "Event"));

    let hooks = hooks();
    for kind in &hooks {
        let truncated = json!({ "const": true, "description": "The body would have passed 64 KiB." });
        let mut data = schemas[&name(kind, "Event")].clone();
        data["properties"]["truncated"] = truncated.clone();
        if let Some(Value::Array(choices)) = data.pointer_mut("/properties/deliverable/anyOf") {
            choices.push(reference("TruncatedDeliverable"));
        }
        let mut body = joined("event", kind, [&stamp]);
        add(&mut body, "data", data);
        body["properties"]["truncated"] = truncated;
        schemas.insert(name(kind, "Webhook"), body);
    }
    schemas.insert("Webhook".into(), union("event", &hooks, "Webhook"));
    generator.subschema_for::<BatchCompletedWebhook>();
    let truncated = json!({
        "description": "Without `value` and `rawText`, which the request's status has.",
        "type": "object",
        "properties": {
            "runId": { "type": "string" },
            "status": { "enum": ["ready", "failed"] },
            "error": { "type": "string" },
            "violations": { "type": "array", "items": { "type": "string" } },
            "truncated": { "const": true },
        },
        "required": ["runId", "status", "truncated"],
    });
    schemas.insert("TruncatedDeliverable".into(), truncated);
    schemas
}

pub fn webhooks() -> Value {
    let header = |name: &str, required: bool, about: &str| json!({ "name": name, "in": "header", "required": required, "description": about, "schema": { "type": "string" } });
    let webhook = |kind: String| {
        let post = json!({
            "operationId": format!("on{}", name(&kind, "")),
            "summary": format!("Sent to the callback at {kind}"),
            "security": [],
            "parameters": [
                header("X-Coframe-Event", true, "The same as `event`."),
                header("X-Coframe-Delivery", true, "The same for every attempt. Drop repeats by it."),
                header("X-Coframe-Signature", false, "`sha256=` and the HMAC of the body in hex, if there is a secret."),
            ],
            "requestBody": { "required": true, "content": { "application/json": { "schema": reference(&name(&kind, "Webhook")) } } },
            "responses": { "2XX": { "description": "Delivered. Anything else is tried again, five attempts in all." } },
        });
        (kind, json!({ "post": post }))
    };
    hooks().into_iter().chain([BATCH_COMPLETED.into()]).map(webhook).collect()
}

fn hooks() -> Vec<String> {
    HOOKS.iter().filter_map(|hook| json!(hook).as_str().map(Into::into)).collect()
}

fn name(kind: &str, family: &str) -> String {
    kind.split('.').map(|word| word[..1].to_uppercase() + &word[1..]).chain([family.into()]).collect()
}

/// An object with a tag, and then the fields of each part.
fn joined<const N: usize>(tag: &str, kind: &str, parts: [&Value; N]) -> Value {
    let mut object = json!({ "type": "object", "properties": {}, "required": [] });
    add(&mut object, tag, json!({ "type": "string", "const": kind }));
    let fields = parts.iter().filter_map(|part| part["properties"].as_object()).flatten();
    for (field, schema) in fields.filter(|(field, _)| *field != tag) {
        add(&mut object, field, schema.clone());
    }
    object
}

fn add(object: &mut Value, field: &str, schema: Value) {
    object["properties"][field] = schema;
    if let Some(required) = object["required"].as_array_mut() {
        required.push(field.into());
    }
}

fn union(tag: &str, kinds: &[String], family: &str) -> Value {
    let members = kinds.iter().map(|kind| reference(&name(kind, family)));
    let mapping: Value =
        kinds.iter().zip(members.clone()).map(|(kind, member)| (kind, member["$ref"].clone())).collect();
    json!({ "oneOf": members.collect::<Value>(), "discriminator": { "propertyName": tag, "mapping": mapping } })
}
