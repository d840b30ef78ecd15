//! The real binary, on a data directory of its own, and the loopback servers that talk to it.
//!
//! ```ignore
//! let app = App::start(&model).await;              // or App::with(&model, &[("ERRAND_MAX_RUNS", "1")])
//! let turn = app.create(json!({"outputSchema": schema})).await;   // `messages` is filled in
//! let events = turn.events(&app).await;             // the whole stream, to `run.completed`
//! assert_eq!(turn.status(&app).await["deliverable"]["status"], "ready");
//! ```

mod app;
mod http;
mod install;
mod log;
mod port;
mod site;
mod turn;

use std::time::Duration;

pub use app::{App, KEY, errand};
pub use http::{Events, Response, Sse, send};
pub use install::{declared, installed};
pub use port::Port;
pub use site::{Hit, Site};
pub use turn::{Turn, kinds};

/// Only so that a broken test fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it never happened")
}

/// For states that no event announces.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            if let Some(value) = check().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is missing from: {text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} should not be in: {text}");
}
