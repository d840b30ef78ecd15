//! The page, over plain HTTP with a [`Visitor`] and in a browser with a [`Tab`].

mod access;
mod cards;
mod chromium;
mod control;
mod drafts;
mod forms;
mod guests;
mod ideas;
mod list;
mod panel;
mod refusals;
mod repeats;
mod search;
mod signing_out;
pub mod tab;
mod tour;
mod tour_tasks;
mod transcript;
pub mod visitor;

pub use tab::Tab;
pub use visitor::{Visitor, text_of};

use serde_json::{Value, json};

use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Turn};

/// Defines `attach(name, text)` for a [`Tab`]'s code.
const ATTACH: &str = "const attach = (name, text) =>
    page.setInputFiles('[type=file]', {name, mimeType: 'text/plain', buffer: Buffer.from(text)});";

/// A server whose model says "Done." to everything, and delivers `{"ok": true}`.
async fn plain_app() -> (StandIn, App) {
    let model = StandIn::delivering(Dialect::Chat, json!({"ok": true})).await;
    let app = App::start(&model).await;
    (model, app)
}

async fn app_replying(replies: impl IntoIterator<Item = Reply>) -> (StandIn, App) {
    let model = StandIn::replying(Dialect::Chat, replies).await;
    let app = App::start(&model).await;
    (model, app)
}

fn ok_schema() -> Value {
    json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})
}

async fn finished(app: &App, fields: Value) -> Turn {
    let turn = app.create(fields).await;
    turn.end(app).await;
    turn
}

/// The address of a new batch's page, once its one input has ended.
async fn finished_batch(app: &App) -> String {
    let task = json!({"prompt": "Check {{name}}.", "outputSchema": ok_schema()});
    app.call("PUT", "/api/tasks/check", task.to_string()).await.expect(200);
    let batch = json!({"task": "check", "inputs": [{"key": "one", "values": {"name": "one"}}]});
    let batch = app.post("/api/batches", batch).await.expect(201);
    let status = batch["statusUrl"].as_str().unwrap();
    crate::support::eventually(async || (app.get(status).await["status"] == "completed").then_some(())).await;
    batch["shareUrl"].as_str().unwrap().into()
}

fn database(app: &App) -> rusqlite::Connection {
    rusqlite::Connection::open(app.data().join("errand.db")).unwrap()
}

fn ask_colour() -> Reply {
    Reply::call("elicit_user_input", json!({"question": "Which colour?", "options": ["Green", "Blue"]}))
}

/// Waits until the session has no open turn, and returns its status.
async fn settled(app: &App, turn: &Turn) -> Value {
    crate::support::eventually(async || Some(turn.status(app).await).filter(|status| status["turnState"] != "running"))
        .await
}
