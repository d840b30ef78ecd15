//! Documents and pictures, through the real server, converter and poppler. The workbooks and the report in `files/`
//! were saved by LibreOffice; the password of the locked ones is `pw`.

mod office;
mod pages;
pub mod pdf;
mod pictures;
mod text;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::standin::{Dialect, Reply, StandIn};
use crate::support::App;

/// Runs a session with these files in which the model makes one call. Returns its text and pictures, or its error.
async fn call(files: &[(&str, &[u8])], tool: &str, arguments: Value) -> Result<(String, Vec<Vec<u8>>), String> {
    let model = StandIn::replying(Dialect::Anthropic, [Reply::call(tool, arguments), Reply::text("Done.")]).await;
    let app = App::start(&model).await;
    let files = files.iter().map(|(path, bytes)| json!({"path": path, "base64": BASE64_STANDARD.encode(bytes)}));
    let turn = app.create(json!({"files": files.collect::<Value>()})).await;
    assert_eq!(turn.end(&app).await["outcome"], "succeeded");
    let result = turn.parts(&app, "tool-result").await.remove(0);
    let text = result["output"].as_str().unwrap().to_owned();
    if result["isError"] == true { Err(text) } else { Ok((text, model.requests().pop().unwrap().images)) }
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
