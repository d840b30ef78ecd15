//! Whole sessions, through the real binary.

mod approvals;
mod commands;
mod compaction;
mod company;
mod delegation;
mod dialects;
mod fallback;
mod fetching;
mod inputs;
mod intake;
mod listing;
mod local_model;
mod policy;
mod prompted;
mod questions;
mod remote_tools;
mod server;
mod services;
mod spending;
mod steering;
mod streams;
mod tools;
mod turns;
pub mod webhooks;

use serde_json::{Value, json};

use crate::standin::{Dialect, Reply, StandIn};
use crate::support::App;

/// A server whose model gives these replies in order.
pub async fn serving(replies: impl IntoIterator<Item = Reply>) -> (StandIn, App) {
    let model = StandIn::replying(Dialect::Chat, replies).await;
    let app = App::start(&model).await;
    (model, app)
}

/// A server whose every turn ends at once, with `{"answer": "yes"}` if it has a schema.
pub async fn agreeable(settings: &[(&str, &str)]) -> (StandIn, App) {
    let model = StandIn::delivering(Dialect::Chat, answer("yes")).await;
    let app = App::with(&model, settings).await;
    (model, app)
}

/// Runs a session that makes these calls, one to a step, and returns the text of each result.
pub async fn results_of(settings: &[(&str, &str)], fields: Value, calls: &[(&str, Value)]) -> Vec<String> {
    let steps = calls.iter().map(|(name, input)| Reply::call(name, input.clone()));
    let model = StandIn::replying(Dialect::Chat, steps.chain([Reply::text("Done.")])).await;
    let app = App::with(&model, settings).await;
    assert_eq!(app.create(fields).await.end(&app).await["outcome"], "succeeded");
    model.requests().pop().unwrap().results.into_iter().map(|result| result.text).collect()
}

/// One field of each item of a list.
pub fn each(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// `{"answer": "…"}`, in at most eight characters, which not every provider can enforce.
pub fn short_answer() -> Value {
    json!({"type": "object", "properties": {"answer": {"type": "string", "maxLength": 8}}, "required": ["answer"]})
}

pub fn answer(text: &str) -> Value {
    json!({"answer": text})
}

pub fn structured() -> Value {
    json!({"outputSchema": short_answer()})
}

/// The schema that the hosted product suggests for experiment ideas.
pub fn experiment_ideas() -> Value {
    let text = json!({"type": "string"});
    let list = |items: Value| json!({"type": "array", "minItems": 1, "items": items});
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let precedent = object(json!({"id": text, "verdict": text}), &["id", "verdict"]);
    let variant = object(json!({"name": text, "brief": text, "change": text}), &["name", "brief", "change"]);
    let experiment = json!({
        "title": text, "hypothesis": text, "page": text, "targetUrl": text, "mechanism": text, "risk": text,
        "p_better": {"type": "number"}, "why": {"type": "array", "items": text},
        "cited_precedents": {"type": "array", "items": precedent}, "variants": list(variant),
    });
    let experiment = object(experiment, &["title", "hypothesis", "targetUrl", "mechanism", "why", "variants"]);
    object(json!({"experiments": list(experiment)}), &["experiments"])
}
