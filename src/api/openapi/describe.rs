//! What each type in a handler's signature adds to its operation.

use axum::Extension;
use axum::extract::State;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::Operation;
use crate::api::reply::{JsonBody, JsonReply, Path, Query, WithStatus};
use crate::service::Result;

pub trait Describe {
    fn describe(_operation: &mut Operation) {}
}

/// A handler whose arguments and result are all described. `T` is axum's tuple of a marker and the arguments.
pub trait Signature<T> {
    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    ($(($($argument:ident)*))*) => {$(
        impl<F, Work, Marker, $($argument: Describe),*> Signature<(Marker, $($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Work,
            Work: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                Work::Output::describe(operation);
            }
        }
    )*};
}

signatures!(() (A) (A B) (A B C) (A B C D) (A B C D E));

/// Declares a reply that is not a JSON object of ours: a wrapped response, and what the description says of it.
macro_rules! described_reply {
    ($name:ident, $describe:expr) => {
        pub struct $name(axum::response::Response);

        impl axum::response::IntoResponse for $name {
            fn into_response(self) -> axum::response::Response {
                self.0
            }
        }

        impl $crate::api::openapi::Describe for $name {
            fn describe(operation: &mut $crate::api::openapi::Operation) {
                let describe: fn(&mut $crate::api::openapi::Operation) = $describe;
                describe(operation);
            }
        }
    };
}
pub(in crate::api) use described_reply;

impl<T> Describe for State<T> {}

impl<T> Describe for Extension<T> {}

/// The route's path names them.
impl<T> Describe for Path<T> {}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Operation) {
        operation.query::<T>();
    }
}

impl Operation {
    pub fn query<T: JsonSchema>(&mut self) {
        let shape = T::json_schema(&mut self.requests).to_value();
        for (name, schema) in shape["properties"].as_object().into_iter().flatten() {
            let required = shape["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
            self.parameter("query", name, required, without_null(schema.clone()));
        }
        self.refusal(400, "A parameter is wrong. The message starts with its name.");
    }
}

/// A query has no null: an optional parameter is left out.
fn without_null(mut schema: Value) -> Value {
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({ "type": "null" }))] {
        if let Some(choices) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            choices.retain(|choice| *choice != null);
        }
    }
    if schema["type"].is_array() {
        schema["type"] = schema["type"][0].take();
    }
    schema
}

impl<T: JsonSchema> Describe for JsonBody<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.request_schema::<T>();
        operation.body("application/json", schema);
        // No body counts as an empty object.
        let shape = T::json_schema(&mut operation.requests);
        operation.json["requestBody"]["required"] =
            shape.get("required").or(shape.get("minProperties")).is_some().into();
    }
}

impl<T: Describe> Describe for Result<T> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl<const CODE: u16, T: Describe> Describe for WithStatus<CODE, T> {
    fn describe(operation: &mut Operation) {
        operation.status = CODE;
        T::describe(operation);
    }
}

impl<T: JsonSchema> Describe for JsonReply<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.reply_schema::<JsonReply<T>>();
        operation.reply(if operation.status == 202 { "Accepted." } else { "Done." }, "application/json", schema);
    }
}
