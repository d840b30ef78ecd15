//! A page's requests and responses.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::cdp::JsonFields;
use super::downloads::Downloads;
use super::evaluate::World;
use super::frames::Frame;
use super::page::PageState;
use super::{Error, Page};
use crate::session::text::{decode, excerpt};

const MAX_OPEN_REQUESTS: usize = 4096;
const MAX_URL: usize = 4096;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageResponse {
    pub url: String,
    pub status: u16,
    pub status_text: String,
    /// Names are in lower case. Cookies are left out.
    pub headers: IndexMap<String, String>,
    pub(super) id: String,
    method: String,
    resource_type: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageRequest {
    url: String,
    method: String,
    resource_type: String,
    failure: Option<String>,
    #[serde(skip)]
    started: Instant,
}

#[derive(Default)]
pub(super) struct Traffic {
    open: HashMap<String, PageRequest>,
    /// How many requests have finished that can change how the page renders.
    answered: u64,
    /// A script has been given data since the page last settled, and may not have acted on it yet.
    has_fresh_data: bool,
    /// The id and last address of the latest request for a document that failed.
    pub failed_document: Option<(String, String)>,
}

impl Traffic {
    pub fn forget(&mut self, request: &str) {
        self.open.remove(request);
    }
}

impl PageRequest {
    /// Whether its response can change how the current document renders.
    fn feeds_document(&self) -> bool {
        ["script", "stylesheet", "fetch", "xhr", "image", "font"].contains(&self.resource_type.as_str())
    }
}

/// Whether an aborted request was a navigation of `frame` whose response had content, and yet became no document.
fn is_file_for(frame: &Frame, request: &str) -> bool {
    let has_content = |answer: &PageResponse| answer.id == request && !matches!(answer.status, 204 | 205);
    frame.loader != request && frame.answer.as_ref().is_some_and(has_content)
}

impl PageState {
    /// Whether something that the page is rendered from is on its way. An older request is a long poll.
    fn is_busy(&self, timeout: Duration) -> bool {
        let renders = |request: &PageRequest| request.feeds_document() || request.resource_type == "document";
        self.traffic.open.values().any(|request| renders(request) && request.started.elapsed() < timeout)
            || self.frames.any_parsing(timeout)
    }
}

impl Page {
    pub(super) fn observe_traffic(&self, event: &str, params: &Value) {
        let id = params.text("requestId");
        match event {
            // A worker's requests have no loader, and end in the worker's session.
            "Network.requestWillBeSent" if !params.text("loaderId").is_empty() => self.request_started(id, params),
            "Network.responseReceived" => self.response_arrived(id, params),
            "Network.loadingFinished" | "Network.loadingFailed" => {
                let PageState { traffic, frames, .. } = &mut *self.state.lock();
                let Some(mut request) = traffic.open.remove(id) else { return };
                traffic.answered += u64::from(request.feeds_document());
                traffic.has_fresh_data |= ["fetch", "xhr"].contains(&request.resource_type.as_str());
                if params["canceled"] == true && frames.get(self.id()).is_some_and(|main| is_file_for(main, id)) {
                    self.downloads.send_modify(Downloads::expect);
                }
                request.failure = params["errorText"].as_str().map(Into::into);
                self.emit(if request.failure.is_some() { "requestfailed" } else { "requestfinished" }, || {
                    json!(request)
                });
                if request.failure.is_some() && request.resource_type == "document" {
                    traffic.failed_document = Some((id.into(), request.url));
                }
            }
            _ => {}
        }
    }

    fn request_started(&self, id: &str, params: &Value) {
        let url = params["request"].text("url");
        if !url.starts_with("http") {
            return;
        }
        let is_main = params["type"] == "Document" && params["frameId"] == self.id();
        if let (false, Ok(Err(refused))) = (is_main, Url::parse(url).map(|url| self.interceptor.check(&url))) {
            self.notify(format!("A request of the page was refused: {refused}."));
        }
        let request = PageRequest {
            url: excerpt(url, MAX_URL),
            method: params["request"].text("method").into(),
            resource_type: params.text("type").to_lowercase(),
            failure: None,
            started: Instant::now(),
        };
        self.emit("request", || json!(request));
        let traffic = &mut self.state.lock().traffic;
        // The requests of a document that is left are never reported as ended.
        if is_main || traffic.open.len() >= MAX_OPEN_REQUESTS {
            traffic.open.clear();
        }
        traffic.open.insert(id.into(), request);
    }

    fn response_arrived(&self, id: &str, params: &Value) {
        let state = &mut *self.state.lock();
        let Some(request) = state.traffic.open.get(id) else { return };
        let response = || {
            let given = &params["response"];
            let headers = given["headers"].as_object().into_iter().flatten();
            let headers = headers.map(|(name, value)| (name.to_lowercase(), value.as_str().unwrap_or_default().into()));
            PageResponse {
                url: request.url.clone(),
                status: given.number("status") as u16,
                status_text: given.text("statusText").into(),
                headers: headers.filter(|(name, _)| name != "set-cookie").collect(),
                id: id.into(),
                method: request.method.clone(),
                resource_type: request.resource_type.clone(),
            }
        };
        self.emit("response", || json!(response()));
        if let Some(frame) = state.frames.get_mut(params.text("frameId")).filter(|_| params["type"] == "Document") {
            frame.answer = Some(response());
        }
    }

    /// Waits, for at most `timeout`, for what the page is still fetching. A quiet page costs no time.
    pub async fn settle(&self, timeout: Duration) {
        let idle = |state: &PageState| (!state.is_busy(timeout)).then_some(state.traffic.answered);
        let quiet = async {
            let mut rendered = None;
            while let Ok(answered) = self.until("the network", timeout, idle).await
                && rendered.replace(answered) != Some(answered)
            {
                // Rendering one response often leads to the next request.
                let overtaken = |state: &PageState| (state.traffic.answered != answered).then_some(());
                tokio::select! {
                    _ = self.run_injected(self.id(), World::Isolated, r#"["render"]"#) => {}
                    _ = self.until("the network", timeout, overtaken) => {}
                }
            }
        };
        // Between one response and the request that it leads to, nothing is open.
        let is_quiet = |state: &PageState| !state.is_busy(timeout) && !state.traffic.has_fresh_data;
        if !is_quiet(&self.state.lock()) {
            let _ = tokio::time::timeout(timeout, quiet).await;
            self.state.lock().traffic.has_fresh_data = false;
        }
        self.watch_frames_draw();
    }

    pub(super) async fn body(&self, id: &str) -> Result<String, Error> {
        let whole = |state: &PageState| (!state.traffic.open.contains_key(id)).then(|| state.sessions.clone());
        for session in self.until("the response's body", self.session.timeout(), whole).await? {
            let Ok(found) = session.call("Network.getResponseBody", json!({"requestId": id})).await else { continue };
            return Ok(match found["base64Encoded"] == true {
                true => decode(&BASE64_STANDARD.decode(found.text("body")).unwrap_or_default(), None).into(),
                false => found.text("body").into(),
            });
        }
        Err(Error::Failed("the browser no longer has that response's body".into()))
    }
}
