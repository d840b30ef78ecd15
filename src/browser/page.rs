//! One tab: its state, its size, and the scripts that run in each of its documents.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, broadcast, watch};

use super::cdp::{CdpSession, JsonFields};
use super::context::ContextState;
use super::dialog::Dialogs;
use super::downloads::Downloads;
use super::frames::Frames;
use super::instance::attach_to_new_targets;
use super::intercept::Interceptor;
use super::references::References;
use super::traffic::Traffic;
use super::{ConsoleLine, Error, FrameInfo};

const MAX_NOTICES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Viewport {
    pub width: u32,
    pub height: u32,
    /// A phone: touch, its user agent, and the page's viewport tag.
    #[serde(skip)]
    pub mobile: bool,
}

impl Viewport {
    pub const DESKTOP: Self = Self { width: 1280, height: 800, mobile: false };
    pub const TABLET: Self = Self { width: 820, height: 1180, mobile: true };
    pub const MOBILE: Self = Self { width: 390, height: 844, mobile: true };

    pub fn sized(width: u32, height: u32) -> Result<Self, Error> {
        if [width, height].iter().all(|side| (100..=4000).contains(side)) {
            return Ok(Self { width, height, mobile: false });
        }
        Err(Error::Failed("a viewport's width and height must be from 100 to 4000".into()))
    }
}

/// `desktop`, `tablet`, `mobile`, or a size such as `1440x900`.
impl FromStr for Viewport {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_lowercase();
        let sides = text.split_once(['x', '×']).map(|(width, height)| (width.trim().parse(), height.trim().parse()));
        match (text.as_str(), sides) {
            ("desktop", _) => Ok(Self::DESKTOP),
            ("tablet", _) => Ok(Self::TABLET),
            ("mobile", _) => Ok(Self::MOBILE),
            (_, Some((Ok(width), Ok(height)))) => Self::sized(width, height),
            _ => Err(Error::Failed("a viewport is desktop, tablet, mobile or a size such as 1440x900".into())),
        }
    }
}

pub struct Page {
    /// Also the id of its main frame.
    id: String,
    user_agent: String,
    events: broadcast::Sender<Arc<str>>,
    pub(super) session: CdpSession,
    pub(super) interceptor: Arc<Interceptor>,
    /// Shared by the context's pages.
    pub(super) references: Arc<Mutex<References>>,
    pub(super) downloads: watch::Sender<Downloads>,
    pub(super) state: Mutex<PageState>,
    pub(super) changed: Notify,
    /// Taking a screenshot beyond the viewport resizes the page for a moment.
    pub(super) capturing: tokio::sync::Mutex<()>,
}

pub(super) struct PageState {
    pub closed: bool,
    pub blocks_requests: bool,
    pub viewport: Viewport,
    pub frames: Frames,
    pub traffic: Traffic,
    pub dialogs: Dialogs,
    pub console: Vec<ConsoleLine>,
    /// Those of the page, its cross-site frames and its workers.
    pub sessions: Vec<CdpSession>,
    /// Cross-site frames, each with a future that resolves at its first paint after the page has loaded.
    pub drawing: Vec<(String, BoxFuture<'static, ()>)>,
    notices: Vec<String>,
    /// The media type and features that are emulated, by their CSS names.
    media: HashMap<String, String>,
    /// Chromium's identifier for each named script.
    scripts: HashMap<String, Value>,
}

impl Page {
    pub(super) fn attach(session: CdpSession, id: &str, context: &ContextState) -> Arc<Self> {
        let state = Mutex::new(PageState {
            closed: false,
            blocks_requests: false,
            viewport: Viewport::DESKTOP,
            frames: Frames::new(id, &session),
            traffic: Traffic::default(),
            dialogs: Dialogs::default(),
            console: Vec::new(),
            sessions: Vec::new(),
            drawing: Vec::new(),
            notices: Vec::new(),
            media: HashMap::new(),
            scripts: HashMap::new(),
        });
        let (changed, capturing) = Default::default();
        let page = Arc::new(Self {
            id: id.into(),
            user_agent: context.user_agent.clone(),
            events: context.events.clone(),
            session,
            interceptor: context.interceptor.clone(),
            references: context.references.clone(),
            downloads: context.downloads.clone(),
            state,
            changed,
            capturing,
        });
        page.session.send("Emulation.setDeviceMetricsOverride", metrics(Viewport::DESKTOP));
        page.session.send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        page.watch(&page.session);
        page
    }

    /// Follows the page's own session or that of a cross-site frame, and lets it start.
    pub(super) fn watch(self: &Arc<Self>, session: &CdpSession) {
        let page = Arc::downgrade(self);
        session.listen(move |session, event, params| {
            if let Some(page) = page.upgrade() {
                page.observe(session, event, params);
            }
        });
        self.state.lock().sessions.push(session.clone());
        session.send("Page.enable", json!({}));
        // A new process may have shown its document before it takes the command above.
        session.request_event("Page.getFrameTree");
        session.send("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        session.send("Runtime.enable", json!({}));
        session.send("Network.enable", json!({"maxTotalBufferSize": 16 << 20, "maxPostDataSize": 1}));
        self.interceptor.install(session);
        session.send("Target.setAutoAttach", attach_to_new_targets());
        session.send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn url(&self) -> String {
        self.state.lock().frames.get(&self.id).map(|frame| frame.url.clone()).unwrap_or_default()
    }

    /// Differs for each document that any page shows.
    pub fn document_id(&self) -> String {
        self.state.lock().frames.get(&self.id).map(|frame| frame.loader.clone()).unwrap_or_default()
    }

    /// The main frame first, and each frame before its children.
    pub fn frames(&self) -> Vec<FrameInfo> {
        self.state.lock().frames.tree()
    }

    pub(super) fn has_frame(&self, id: &str) -> bool {
        self.state.lock().frames.get(id).is_some()
    }

    pub fn viewport(&self) -> Viewport {
        self.state.lock().viewport
    }

    pub(super) async fn set_viewport(&self, viewport: Viewport) -> Result<(), Error> {
        let before = std::mem::replace(&mut self.state.lock().viewport, viewport);
        if viewport.mobile != before.mobile {
            let user_agent = if viewport.mobile { as_phone(&self.user_agent) } else { String::new() };
            self.session.send("Emulation.setUserAgentOverride", json!({"userAgent": user_agent}));
            self.session.send("Emulation.setTouchEmulationEnabled", json!({"enabled": viewport.mobile}));
        }
        self.session.call("Emulation.setDeviceMetricsOverride", metrics(viewport)).await.map(drop)
    }

    /// What `changes` does not name stays as it is, and an empty value ends its emulation.
    pub(super) async fn emulate_media(&self, changes: HashMap<String, String>) -> Result<(), Error> {
        let mut media = {
            let media = &mut self.state.lock().media;
            media.extend(changes);
            media.clone()
        };
        let kind = media.remove("media").unwrap_or_default();
        let features: Vec<_> = media.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let emulated = self.session.call("Emulation.setEmulatedMedia", json!({"media": kind, "features": features}));
        self.recovering(emulated.await).await.map(drop)
    }

    /// Runs `source` at the start of each new document, and now in the open one. It takes the place
    /// of the last script of that name. What it throws now is among the console lines.
    pub async fn set_script(&self, name: &str, source: &str) -> Result<(), Error> {
        let identifier = self.add_init_script(source).await?;
        if let Some(replaced) = self.state.lock().scripts.insert(name.into(), identifier) {
            self.session.send("Page.removeScriptToEvaluateOnNewDocument", json!({"identifier": replaced}));
        }
        let ran = self.session.call("Runtime.evaluate", json!({"expression": source})).await;
        if let Some(thrown) = self.recovering(ran).await?.get("exceptionDetails") {
            self.log(ConsoleLine::thrown(thrown));
        }
        Ok(())
    }

    pub(super) async fn add_init_script(&self, source: &str) -> Result<Value, Error> {
        let added = self.session.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": source})).await?;
        Ok(added.text("identifier").into())
    }

    /// Console output and uncaught errors since the last call.
    pub fn take_console(&self) -> Vec<ConsoleLine> {
        std::mem::take(&mut self.state.lock().console)
    }

    /// What the model should know since the last call: dialogs, popups and refused requests.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().notices)
    }

    pub(super) fn notify(&self, notice: String) {
        let notices = &mut self.state.lock().notices;
        if notices.len() < MAX_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// Tells the scripts that are running, if any.
    pub(super) fn emit(&self, name: &str, facts: impl FnOnce() -> Value) {
        if self.events.receiver_count() > 0 {
            let _ = self.events.send(json!({"page": self.id, "name": name, "facts": facts()}).to_string().into());
        }
    }

    /// Waits until the page's state gives a value.
    pub(super) async fn until<T>(
        &self,
        waiting_for: &str,
        limit: Duration,
        mut ready: impl FnMut(&PageState) -> Option<T>,
    ) -> Result<T, Error> {
        let wait = async {
            loop {
                let changed = self.changed.notified();
                {
                    let state = self.state.lock();
                    if state.closed {
                        return Err(Error::Gone);
                    }
                    if let Some(value) = ready(&state) {
                        return Ok(value);
                    }
                }
                changed.await;
            }
        };
        tokio::time::timeout(limit, wait).await.map_err(|_| Error::timeout(waiting_for, limit))?
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub fn close(&self) {
        self.session.other("").send("Target.closeTarget", json!({"targetId": self.id}));
        self.mark_closed();
    }

    pub(super) fn mark_closed(&self) {
        let sessions = {
            let mut state = self.state.lock();
            if std::mem::replace(&mut state.closed, true) {
                return;
            }
            std::mem::take(&mut state.sessions)
        };
        sessions.iter().for_each(CdpSession::end);
        self.emit("close", || Value::Null);
        self.changed.notify_waiters();
    }
}

fn metrics(Viewport { width, height, mobile }: Viewport) -> Value {
    json!({"width": width, "height": height, "screenWidth": width, "screenHeight": height, "deviceScaleFactor": 1, "mobile": mobile})
}

/// The same browser on Android.
fn as_phone(user_agent: &str) -> String {
    let engine = user_agent.split_once(')').map_or(user_agent, |(_, engine)| engine);
    format!("Mozilla/5.0 (Linux; Android 10; K){}", engine.replace(" Safari/", " Mobile Safari/"))
}
