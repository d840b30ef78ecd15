//! Keeps a page's state in step with the browser's events.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use super::cdp::{CdpSession, ENDED, JsonFields};
use super::frames::{ExecutionContext, Frame};
use super::intercept::PAUSED;
use super::popups::abort_request;
use super::{LoadState, Page};
use crate::session::text::excerpt;

const MAX_CONSOLE_LINES: usize = 200;
const MAX_LINE: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ConsoleLine {
    /// `log`, `warning`, `error` and so on, or `pageerror` for what was thrown and not caught.
    pub level: String,
    pub text: String,
}

impl ConsoleLine {
    pub fn is_uncaught(&self) -> bool {
        self.level == "pageerror"
    }

    pub(super) fn thrown(details: &Value) -> Self {
        let text = details.get("exception").map_or_else(|| details.text("text").into(), describe);
        Self { level: "pageerror".into(), text: excerpt(text.split("\n    at ").next().unwrap_or(&text), MAX_LINE) }
    }

    fn logged(call: &Value) -> Self {
        let words: Vec<_> = call.list("args").iter().map(describe).collect();
        Self { level: call.text("type").into(), text: excerpt(&words.join(" "), MAX_LINE) }
    }
}

impl fmt::Display for ConsoleLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.level, self.text)
    }
}

/// A value of the page's, from what DevTools says of it.
fn describe(object: &Value) -> String {
    let properties = object["preview"].list("properties").iter();
    match (object.get("value"), object["subtype"].as_str()) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(value), _) => value.to_string(),
        (None, Some("array")) => {
            format!("[{}]", properties.map(|item| item.text("value")).collect::<Vec<_>>().join(", "))
        }
        (None, None) if object.get("preview").is_some() => {
            let fields = properties.map(|field| format!("{}: {}", field.text("name"), field.text("value")));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => object["description"].as_str().unwrap_or("undefined").into(),
    }
}

impl Page {
    pub(super) fn observe(self: &Arc<Self>, session: &CdpSession, event: &str, params: &Value) {
        let is_own = session.id == self.session.id;
        match event {
            ENDED if is_own => self.mark_closed(),
            "Inspector.targetCrashed" if is_own => self.close(),
            "Inspector.targetCrashed" => self.state.lock().frames.forget_documents(session, None),
            ENDED => {
                let mut state = self.state.lock();
                state.sessions.retain(|other| other.id != session.id);
                state.frames.remove_session(session);
            }
            PAUSED if self.state.lock().blocks_requests => abort_request(session, params),
            PAUSED => self.interceptor.on_paused(session, params),
            "Target.attachedToTarget" => self.adopt(session, params),
            "Runtime.consoleAPICalled" => self.log(ConsoleLine::logged(params)),
            "Runtime.exceptionThrown" => self.log(ConsoleLine::thrown(&params["exceptionDetails"])),
            "Page.javascriptDialogOpening" => self.dialog_opened(params),
            "Page.windowOpen" => self.notify(format!(
                "The page opened {} in a popup. To use it: await context.pages().at(-1).bringToFront()",
                excerpt(params.text("url"), 500)
            )),
            "Page.lifecycleEvent" if params["name"] == "DOMContentLoaded" => {
                // A popup can load its document before network events are on, so that request never ends.
                self.state.lock().traffic.forget(params.text("loaderId"));
                self.observe_frames(session, event, params);
            }
            _ if event.starts_with("Network.") => self.observe_traffic(event, params),
            _ => self.observe_frames(session, event, params),
        }
        self.changed.notify_waiters();
    }

    fn adopt(self: &Arc<Self>, parent: &CdpSession, attached: &Value) {
        let (session, target) = (parent.other(attached.text("sessionId")), &attached["targetInfo"]);
        if target["type"] != "iframe" {
            self.state.lock().sessions.retain(CdpSession::is_open);
            self.state.lock().sessions.push(session.clone());
            return self.interceptor.watch_worker(&session);
        }
        let owner = target["parentFrameId"].as_str().unwrap_or(self.id());
        self.state.lock().frames.attach(target.text("targetId"), Some(owner), &session);
        self.watch(&session);
    }

    fn observe_frames(&self, session: &CdpSession, event: &str, params: &Value) {
        let id = params["frameId"].as_str().unwrap_or(params["frame"].text("id"));
        let frames = &mut self.state.lock().frames;
        match event {
            "Page.frameAttached" => _ = frames.attach(id, params["parentFrameId"].as_str(), session),
            // A frame that moves to another process stays.
            "Page.frameDetached" if params["reason"] == "swap" => {}
            "Page.frameDetached" => frames.remove(id),
            "Page.getFrameTree" => frames.catch_up(session, &params["frameTree"]),
            "Page.frameNavigated" => {
                let restored = params["type"] == "BackForwardCacheRestore";
                frames.commit(
                    session,
                    &params["frame"],
                    if restored { LoadState::NetworkIdle } else { LoadState::Commit },
                );
                self.emit("framenavigated", || json!({"frame": id}));
            }
            "Runtime.executionContextCreated" if params["context"]["auxData"]["isDefault"] == true => {
                let context = &params["context"];
                if let Some(frame) = frames.get_mut(context["auxData"].text("frameId")) {
                    let (session, origin, injected) =
                        (session.clone(), context.text("origin").into(), Default::default());
                    let context = context.text("uniqueId").into();
                    frame.document = Some(Arc::new(ExecutionContext { session, context, origin, injected }));
                }
            }
            "Runtime.executionContextDestroyed" => {
                frames.forget_documents(session, Some(params.text("executionContextUniqueId")));
            }
            "Runtime.executionContextsCleared" => frames.forget_documents(session, None),
            _ => frames.get_mut(id).into_iter().for_each(|frame| self.observe_loading(frame, event, params)),
        }
    }

    fn observe_loading(&self, frame: &mut Frame, event: &str, params: &Value) {
        match event {
            "Page.frameRequestedNavigation" => {
                frame.leaving = params["disposition"] == "currentTab" && params.text("url").starts_with("http");
            }
            "Page.navigatedWithinDocument" => {
                (frame.url, frame.leaving) = (params.text("url").into(), false);
                if params["navigationType"] != "historyApi" {
                    frame.navigated = Some(Instant::now());
                }
                self.emit("framenavigated", || json!({"frame": params["frameId"]}));
            }
            "Page.frameStoppedLoading" => {
                (frame.progress, frame.leaving) = (frame.progress.max(LoadState::Load), false)
            }
            "Page.lifecycleEvent" if params["loaderId"] == frame.loader || frame.loader.is_empty() => {
                let progress = match params.text("name") {
                    "DOMContentLoaded" => LoadState::DomContentLoaded,
                    "load" => LoadState::Load,
                    "networkIdle" => LoadState::NetworkIdle,
                    _ => return,
                };
                frame.progress = frame.progress.max(progress);
                if frame.parent.is_none() && progress != LoadState::NetworkIdle {
                    self.emit(&params.text("name").to_lowercase(), || Value::Null);
                }
            }
            _ => {}
        }
    }

    pub(super) fn log(&self, line: ConsoleLine) {
        self.emit(if line.is_uncaught() { "pageerror" } else { "console" }, || json!(line));
        let console = &mut self.state.lock().console;
        if console.len() == MAX_CONSOLE_LINES {
            // Ordinary lines are dropped before uncaught errors.
            console.remove(console.iter().position(|line| !line.is_uncaught()).unwrap_or(0));
        }
        console.push(line);
    }
}
