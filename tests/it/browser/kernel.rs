//! `KERNEL_API_KEY`, against a stand-in of Kernel's API in front of a real Chromium.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::remote::Remote;
use super::{Site, execute, outputs, server, until};
use crate::standin::{Gate, Reply};
use crate::support::{self, assert_has, assert_lacks};

const KEY: &str = "sk_kernel-0123456789";

struct Kernel {
    api: support::Site,
    /// The ids of the browsers that were made, and of those that were deleted.
    browsers: Arc<Mutex<(Vec<String>, HashSet<String>)>>,
    _chromium: Remote,
}

impl Kernel {
    /// Answers a request for a browser once `gate` is open.
    async fn start(gate: &Gate) -> Self {
        let (chromium, browsers) = (Remote::start().await, Arc::<Mutex<(Vec<String>, HashSet<String>)>>::default());
        let (url, state, gate) = (chromium.url.clone(), browsers.clone(), gate.clone());
        let api = support::Site::start(move |hit| {
            let (url, state, gate) = (url.clone(), state.clone(), gate.clone());
            async move {
                if hit.header("authorization") != format!("Bearer {KEY}") {
                    let error = json!({"code": "unauthorized", "message": "Invalid API key"});
                    return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
                }
                if let ("DELETE", Some(id_or_name)) = (hit.method.as_str(), hit.path.strip_prefix("/browsers/")) {
                    let (made, deleted) = &mut *state.lock().unwrap();
                    let found = made.iter().find(|id| *id == id_or_name || **id == format!("id-{id_or_name}"));
                    let is_new = found.is_some_and(|id| deleted.insert(id.clone()));
                    return if is_new { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND }.into_response();
                }
                let asked: Value = serde_json::from_slice(&hit.body).unwrap();
                let is_sound =
                    asked["timeout_seconds"].as_u64().is_some_and(|seconds| (10..=259_200).contains(&seconds));
                assert!(hit.method == "POST" && hit.path == "/browsers" && is_sound, "{hit:?}");
                let id = format!("id-{}", asked["name"].as_str().unwrap());
                state.lock().unwrap().0.push(id.clone());
                gate.pass().await;
                Json(json!({"session_id": id, "cdp_ws_url": url, "headless": true})).into_response()
            }
        });
        Self { api: api.await, browsers, _chromium: chromium }
    }

    async fn ready() -> Self {
        let gate = Gate::new();
        gate.open();
        Self::start(&gate).await
    }

    fn settings(&self) -> [(&str, &str); 2] {
        [("KERNEL_API_KEY", KEY), ("KERNEL_BASE_URL", &self.api.url)]
    }

    async fn made_and_deleted(&self, count: usize) {
        until(|| self.browsers.lock().unwrap().1.len() == count).await;
        assert_eq!(self.browsers.lock().unwrap().0.len(), count);
    }
}

#[tokio::test]
async fn each_context_gets_a_browser_that_is_deleted_afterwards() {
    let (kernel, site) = (Kernel::ready().await, Site::start().await);
    let steps = vec![execute("page.url()"), execute("page.title()"), Reply::text("One."), execute("page.url()")];
    let (app, _model) = server(&site, steps, &kernel.settings()).await;
    let turn = app.create(json!({"targetUrl": site.url("/")})).await;
    assert_has(&outputs(&app, &turn).await[0], &site.url("/"));
    kernel.made_and_deleted(1).await;
    turn.send(&app, "Again.").await.end(&app).await;
    kernel.made_and_deleted(2).await;
    until(|| app.data().join(".kernel").read_dir().unwrap().next().is_none()).await;
    assert_lacks(app.log(), KEY);
}

#[tokio::test]
async fn a_browser_is_deleted_after_a_crash_and_at_a_stop() {
    let (kernel, site, gate) = (Kernel::ready().await, Site::start().await, Gate::new());
    let held = Reply::text("Done.").held(&gate);
    let steps = vec![execute("page.url()"), held.clone(), execute("page.url()"), held];
    let (mut app, _model) = server(&site, steps, &kernel.settings()).await;
    app.create(json!({"targetUrl": site.url("/")})).await;
    gate.reached().await;
    app.crash_and_restart().await;
    gate.reached_by(2).await;
    until(|| kernel.browsers.lock().unwrap().1.len() == 1).await;
    app.signal(rustix::process::Signal::TERM).await;
    kernel.made_and_deleted(2).await;
}

#[tokio::test]
async fn a_browser_that_is_still_being_made_is_deleted_after_a_cancel() {
    let (gate, site) = (Gate::new(), Site::start().await);
    let kernel = Kernel::start(&gate).await;
    let (app, _model) = server(&site, vec![execute("page.url()")], &kernel.settings()).await;
    let turn = app.create(json!({"targetUrl": site.url("/")})).await;
    gate.reached().await;
    turn.cancel(&app).await;
    gate.open();
    kernel.made_and_deleted(1).await;
}

#[tokio::test]
async fn the_doctor_tries_a_browser_and_names_a_wrong_key() {
    let (kernel, site) = (Kernel::ready().await, Site::start().await);
    let (mut app, _model) = server(&site, Vec::new(), &kernel.settings()).await;
    assert_has(app.cli(&["doctor"]).await, "the remote browser opened a page");
    kernel.made_and_deleted(1).await;
    app.set("KERNEL_API_KEY", "wrong");
    assert_has(
        String::from_utf8(app.try_cli(&["doctor"]).await.stdout).unwrap(),
        "Invalid API key. Check KERNEL_API_KEY",
    );
}
