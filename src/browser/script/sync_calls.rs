//! What a script learns or says without waiting, such as `page.url()` and `console.log`.

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Position, Url, form_urlencoded};

use crate::browser::context::ContextState;

const MAX_PRINTED: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "camelCase")]
enum SyncCall {
    State { page: String },
    Pages,
    Locate { page: String, selector: String },
    HoldDialogs { page: String, hold: bool },
    Print { line: String },
    ParseUrl { url: String, base: Option<String> },
    ParseQuery { query: String },
}

pub(super) fn answer(context: &ContextState, printed: &Mutex<String>, call: &str) -> String {
    serde_json::from_str(call).ok().and_then(|call| reply(context, printed, call)).unwrap_or_default().to_string()
}

fn reply(context: &ContextState, printed: &Mutex<String>, call: SyncCall) -> Option<Value> {
    Some(match call {
        SyncCall::State { page } => {
            let page = context.page(&page)?;
            json!({"closed": false, "viewport": page.viewport(), "frames": page.frames()})
        }
        SyncCall::Pages => context.pages().iter().map(|page| page.id()).collect(),
        SyncCall::Locate { page, selector } => json!(context.page(&page)?.locate(&selector)),
        SyncCall::HoldDialogs { page, hold } => context.page(&page).map(|page| page.hold_dialogs(hold)).into(),
        SyncCall::Print { line } => {
            print(&mut printed.lock(), &line);
            Value::Null
        }
        SyncCall::ParseUrl { url, base } => {
            let url = base.map_or_else(|| Url::parse(&url), |base| Url::parse(&base)?.join(&url)).ok()?;
            json!({
                "origin": url.origin().ascii_serialization(),
                "protocol": format!("{}:", url.scheme()),
                "host": url[Position::BeforeHost..Position::AfterPort],
                "hostname": url.host_str().unwrap_or_default(),
                "port": url[Position::BeforePort..Position::AfterPort],
                "_start": url[..Position::BeforePath],
                "pathname": url.path(),
                "search": url[Position::AfterPath..Position::AfterQuery],
                "hash": url[Position::AfterQuery..],
            })
        }
        SyncCall::ParseQuery { query } => json!(form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>()),
    })
}

fn print(printed: &mut String, line: &str) {
    let Some(room) = MAX_PRINTED.checked_sub(printed.len()) else { return };
    printed.push_str(&line[..line.floor_char_boundary(room)]);
    printed.push_str(if line.len() < room { "\n" } else { "\n[The rest is past the limit of 1 MiB.]\n" });
}
