//! The API's description in OpenAPI 3.1, read off the route table and the handlers' types.

mod describe;
mod events;

use std::sync::{Arc, OnceLock};

use axum::Extension;
use axum::http::header;
use axum::response::IntoResponse;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub(super) use describe::{Describe, Signature, described_reply};

use super::reply::ErrorReply;
use crate::service::{Result, blocking};

pub struct RouteEntry {
    pub method: &'static str,
    pub path: &'static str,
    pub id: &'static str,
    pub summary: &'static str,
    pub needs_key: bool,
    pub describe: fn(&mut Operation),
}

/// One operation while it is being described, and the schemas that all of them share.
pub struct Operation {
    pub json: Value,
    /// The status that the next successful reply is described under.
    pub status: u16,
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

impl Operation {
    pub fn request_schema<T: JsonSchema>(&mut self) -> Value {
        self.requests.subschema_for::<T>().into()
    }

    pub fn reply_schema<T: JsonSchema>(&mut self) -> Value {
        self.replies.subschema_for::<T>().into()
    }

    /// The schema of a stream's `data` lines.
    pub fn event_schema(&self) -> Value {
        reference(events::UNION)
    }

    pub fn parameter(&mut self, place: &str, name: &str, required: bool, mut schema: Value) {
        tidy(&mut schema);
        let mut parameter = json!({ "name": name, "in": place, "required": required, "schema": schema });
        if let Some(about) = parameter["schema"].as_object_mut().and_then(|schema| schema.remove("description")) {
            parameter["description"] = about;
        }
        if let Some(parameters) = self.json["parameters"].as_array_mut() {
            parameters.push(parameter);
        }
    }

    pub fn body(&mut self, media_type: &str, schema: Value) {
        self.json["requestBody"] = json!({ "required": true, "content": { media_type: { "schema": schema } } });
        self.refusal(400, "A field is wrong. The message starts with its path.");
        self.refusal(409, "The session cannot take this just now.");
        self.refusal(413, "The body is past a size limit.");
    }

    pub fn response(&mut self, status: u16, about: &str) -> &mut Value {
        let response = &mut self.json["responses"][status.to_string()];
        response["description"] = about.into();
        response
    }

    pub fn reply(&mut self, about: &str, media_type: &str, schema: Value) -> &mut Value {
        let response = self.response(self.status, about);
        response["content"][media_type] = json!({ "schema": schema });
        response
    }

    pub fn refusal(&mut self, status: u16, about: &str) {
        self.response(status, about)["content"] = self.failure();
    }

    fn failure(&mut self) -> Value {
        json!({ "application/json": { "schema": self.reply_schema::<ErrorReply>() } })
    }

    fn of(&mut self, route: &RouteEntry) -> Value {
        self.json = json!({ "operationId": route.id, "summary": route.summary, "parameters": [], "responses": {} });
        self.status = 200;
        for name in route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
            let mut schema = json!({ "type": "string", "minLength": 1 });
            if name == "variantId" {
                schema = json!({ "type": "integer", "minimum": 1, "description": "A version's `id`." });
            } else if name.starts_with('*') {
                schema["description"] = "May hold slashes, plain or percent-encoded.".into();
            }
            self.parameter("path", name.trim_start_matches('*'), true, schema);
            self.refusal(404, "Something that the path names does not exist.");
        }
        (route.describe)(self);
        if route.needs_key {
            self.refusal(401, "The key is missing, wrong or revoked.");
            self.json["responses"]["default"] = json!({ "description": "Any other error.", "content": self.failure() });
        } else {
            self.json["security"] = json!([]);
        }
        self.json["responses"].sort_all_objects();
        self.json.take()
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn describe(table: &[RouteEntry]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut replies = settings.clone().for_serialize().into_generator();
    let mut schemas = events::schemas(&mut replies);
    let mut operation = Operation { json: Value::Null, status: 200, requests: settings.into_generator(), replies };
    let mut paths = json!({});
    for route in table {
        paths[route.path.replace("{*", "{")][route.method] = operation.of(route);
    }
    let Operation { mut requests, mut replies, .. } = operation;
    schemas.extend(requests.take_definitions(false));
    schemas.extend(replies.take_definitions(false));
    schemas.values_mut().for_each(tidy);
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Errand",
            "version": env!("CARGO_PKG_VERSION"),
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "license": { "name": "MIT", "identifier": "MIT" },
        },
        "servers": [{ "url": "/" }],
        "security": [{ "bearer": [] }, { "header": [] }],
        "paths": paths,
        "webhooks": events::webhooks(),
        "components": {
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "header": { "type": "apiKey", "in": "header", "name": "X-Jarvis-Api-Key" },
            },
            "schemas": schemas,
        },
    })
}

/// Drops what is about Rust and not the wire: integer widths, and the defaults that stored rows are read with.
fn tidy(schema: &mut Value) {
    let mut one = |schema: &mut Schema| {
        if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
            schema.remove("format");
        }
        schema.remove("default");
        // Generators of clients ignore fields that stand beside a reference.
        if schema.get("properties").is_some()
            && let Some(target) = schema.remove("$ref")
        {
            *schema = json_schema!({ "allOf": [{ "$ref": target }, schema.clone()] });
        }
    };
    if let Ok(schema) = schema.try_into() {
        RecursiveTransform(&mut one).transform(schema);
    }
}

described_reply!(DescriptionReply, |operation| {
    operation.reply("OpenAPI 3.1.", "application/json", json!({ "type": "object" }));
});

pub async fn serve(Extension(table): Extension<Arc<[RouteEntry]>>) -> Result<DescriptionReply> {
    static TEXT: OnceLock<String> = OnceLock::new();
    let text = blocking(move || Ok(TEXT.get_or_init(|| describe(&table).to_string()).as_str())).await?;
    Ok(DescriptionReply(([(header::CONTENT_TYPE, "application/json")], text).into_response()))
}
