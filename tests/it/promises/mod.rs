//! Tests that try to break each promise of `docs/promises.md`.

mod backup;
mod cancel;
mod crash;
mod erasure;
mod fairness;
mod fixture;
mod full_disk;
mod isolation;
mod money;
mod outages;
mod overload;
mod oversize;
mod secrets;
mod size;
mod spending;

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use rusqlite::Connection;
use rusqlite::types::FromSql;
use serde_json::{Value, json};

use crate::standin::{Dialect, Kind, Reply, Seen, StandIn};
use crate::support::{App, Turn};

fn schema() -> Value {
    json!({"type": "object", "properties": {"answer": {"type": "string", "maxLength": 20}}, "required": ["answer"]})
}

/// A model whose steps come from `step`, and whose every value is `{"answer": "yes"}`.
async fn model(step: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> StandIn {
    StandIn::start(Dialect::Anthropic, move |seen| match seen.kind {
        Kind::Probe => Reply::probe(),
        Kind::Structured => Reply::json(json!({"answer": "yes"})),
        Kind::Step => step(seen),
    })
    .await
}

fn calls<const N: usize>(calls: [(&str, Value); N]) -> Reply {
    calls.into_iter().fold(Reply::text(""), |reply, (name, input)| reply.and_call(name, input))
}

fn done() -> Reply {
    Reply::text("Done.")
}

fn ask() -> Reply {
    Reply::call("elicit_user_input", json!({"question": "Which one?"}))
}

/// Starts a structured session with no workspace, unless `fields` say otherwise.
async fn begin(app: &App, text: &str, fields: Value) -> Turn {
    let mut body =
        json!({"messages": App::messages(text), "outputSchema": schema(), "capabilities": {"sandbox": false}});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    app.create(body).await
}

/// The fields of a session that has a workspace with `note.txt` and `dot.png` in it.
fn with_files(note: &str) -> Value {
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let png = base64::engine::general_purpose::STANDARD.encode(png.into_inner());
    let files = json!([{"path": "note.txt", "text": note}, {"path": "dot.png", "base64": png}]);
    json!({"capabilities": {"browser": false}, "files": files})
}

fn database(app: &App) -> Connection {
    let connection = Connection::open(app.data().join("errand.db")).unwrap();
    connection.busy_timeout(Duration::from_secs(60)).unwrap();
    connection
}

fn query<T: FromSql>(app: &App, sql: &str) -> T {
    database(app).query_row(sql, [], |row| row.get(0)).unwrap()
}

#[track_caller]
fn assert_sound(app: &App) {
    assert_eq!(query::<String>(app, "PRAGMA integrity_check"), "ok");
}

/// The regular files under `folder`.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.flat_map(|entry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files_in(&entry.path()),
        kind => Vec::from_iter(kind.is_file().then(|| entry.path())),
    });
    files.collect()
}
