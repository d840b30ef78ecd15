//! Documents and pictures, through the real server, converter and poppler. In `files/`, `offer.pptx` was made by
//! python-pptx, `plans.pdf` by Chromium and the other office files by LibreOffice; the password of the locked ones is `pw`.

mod mail;
mod office;
mod pages;
pub mod pdf;
mod pictures;
mod saving;
mod text;
mod word;

use std::io::{Cursor, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::standin::{Dialect, Reply, StandIn};
use crate::support::App;

/// Runs a session with these files and fields, in which the model makes these calls, one to a step. Returns each
/// call's text or error, and the pictures that the model was shown.
async fn session(
    files: &[(&str, &[u8])],
    mut fields: Value,
    calls: &[(&str, Value)],
) -> (Vec<Result<String, String>>, Vec<Vec<u8>>) {
    let replies = calls.iter().map(|(tool, arguments)| Reply::call(tool, arguments.clone()));
    let model = StandIn::replying(Dialect::Anthropic, replies.chain([Reply::text("Done.")])).await;
    let app = App::start(&model).await;
    fields["files"] =
        files.iter().map(|(path, bytes)| json!({"path": path, "base64": BASE64_STANDARD.encode(bytes)})).collect();
    let turn = app.create(fields).await;
    assert_eq!(turn.end(&app).await["outcome"], "succeeded");
    let result = |part: &Value| {
        let text = part["output"].as_str().unwrap().to_owned();
        if part["isError"] == true { Err(text) } else { Ok(text) }
    };
    (turn.parts(&app, "tool-result").await.iter().map(result).collect(), model.requests().pop().unwrap().images)
}

async fn call(files: &[(&str, &[u8])], tool: &str, arguments: Value) -> Result<(String, Vec<Vec<u8>>), String> {
    let (mut results, images) = session(files, json!({}), &[(tool, arguments)]).await;
    Ok((results.remove(0)?, images))
}

/// The JSON rows that `read_file` saves from a file.
async fn rows(bytes: &[u8], mut arguments: Value) -> Result<Value, String> {
    (arguments["path"], arguments["saveAs"]) = ("source".into(), "rows.json".into());
    let calls = [("read_file", arguments), ("read_file", json!({"path": "rows.json"}))];
    let results: Result<Vec<_>, _> = session(&[("source", bytes)], json!({}), &calls).await.0.into_iter().collect();
    Ok(serde_json::from_str(&results?[1]).unwrap())
}

fn archive(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

async fn read(name: &str, bytes: &[u8], mut arguments: Value) -> Result<String, String> {
    arguments["path"] = name.into();
    Ok(call(&[(name, bytes)], "read_file", arguments).await?.0)
}

/// A picture as the model received it.
struct Shown {
    caption: String,
    bytes: Vec<u8>,
    media_type: &'static str,
    width: u32,
    height: u32,
}

async fn view(bytes: &[u8], page: Option<u32>) -> Result<Shown, String> {
    let arguments = json!({"source": "picture", "page": page});
    let (caption, mut images) = call(&[("picture", bytes)], "view_image", arguments).await?;
    let bytes = images.remove(0);
    let (format, image) = (image::guess_format(&bytes).unwrap(), image::load_from_memory(&bytes).unwrap());
    Ok(Shown { caption, bytes, media_type: format.to_mime_type(), width: image.width(), height: image.height() })
}

#[track_caller]
fn assert_refused<T>(result: Result<T, String>, cause: &str) {
    let message = result.err().expect("it should have been refused");
    assert!(message.contains(cause), "{message}");
}
