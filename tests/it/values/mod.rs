//! Values that can be checked, of any size, for a small bill.

mod bill;
mod evaluation;
mod file;
mod follow_ups;
mod sources;
mod tokens;

use axum::response::Html;
use serde_json::{Value, json};

use crate::sessions::serving;
use crate::standin::Reply;
use crate::support::Site;

const PLANS: &str =
    "<title>Plans</title><p>47 reviews<h2>Basic</h2><p>$9 a month<h2>Team</h2><p>$47 a month, since March 9, 2027";

async fn plans() -> Site {
    Site::start(async |_| Html(PLANS)).await
}

/// An object that requires each of these properties.
fn record(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn price_schema() -> Value {
    record(json!({"plan": {"type": "string"}, "monthlyUsd": {"type": "number"}}))
}

fn price(amount: u32) -> Reply {
    Reply::json(json!({"plan": "Team", "monthlyUsd": amount}))
}

fn done() -> Reply {
    Reply::text("Done.")
}

fn shell(command: &str) -> Reply {
    Reply::call("run_shell", json!({ "command": command }))
}
