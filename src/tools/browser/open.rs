//! A run's open page: made on first use, made again when it is lost, and what the model is told of it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::files::Transfers;
use super::view::LastView;
use crate::browser::{self, Page, PageResponse, Viewport};
use crate::session::Message;
use crate::session::text::excerpt;
use crate::tools::target::PageLoad;
use crate::tools::{Context, Facility, Output, ToolError, ToolOutcome};

/// How long a page that has loaded and shows nothing gets to render.
const CONTENT_TIMEOUT_MS: u32 = 3000;
pub(super) const STUB: &str = "it is a stub that its scripts have not filled in";

/// A run's browser state. Dropping it closes the context.
#[derive(Default)]
pub struct Browsing {
    browser: tokio::sync::Mutex<Option<Arc<browser::BrowserContext>>>,
    /// Held while the page is being opened, so that parallel calls wait for the same one.
    opening: tokio::sync::Mutex<()>,
    /// Why the model's earlier page is no longer there.
    loss: Mutex<Option<&'static str>>,
    pub(super) last_view: Mutex<Option<LastView>>,
    sign_in: Mutex<SignIn>,
    /// The target's document, while its scripts have yet to show anything.
    stub: Mutex<Option<String>>,
}

/// How far the model is with a sign-in form that answered in the target's place.
#[derive(Default, Clone, Copy, PartialEq)]
enum SignIn {
    #[default]
    NotAsked,
    Asked,
    Typed,
}

/// The open page for the length of one call.
pub struct OpenPage<'a> {
    pub cx: &'a Context,
    pub browser: Arc<browser::BrowserContext>,
    pub page: Arc<Page>,
    /// These go before the call's result.
    notes: Vec<String>,
    /// The load that this call began with gave no page at all.
    failed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageSummary {
    title: String,
    text_length: usize,
    markup: String,
    is_stub: bool,
}

impl PageSummary {
    fn load(&self, response: Option<PageResponse>) -> PageLoad<'_> {
        let status = response.map_or(200, |response| response.status);
        PageLoad { status, html: &self.markup, text_bytes: self.text_length }
    }
}

fn is_same_origin(a: &str, b: &str) -> bool {
    Url::parse(a).is_ok_and(|a| Url::parse(b).is_ok_and(|b| a.origin() == b.origin()))
}

impl Context {
    /// Notes whether an earlier run had a page, which this one does not inherit.
    pub fn recall_browsing(&self, transcript: &[Message]) {
        let browses = |name: &str| self.offered(name).is_some_and(|tool| tool.facility == Some(Facility::Browser));
        let preloaded = transcript.iter().filter_map(Message::result).filter(|result| result.preloaded.is_some());
        let names = transcript.iter().flat_map(Message::calls).map(|call| &call.name);
        if names.chain(preloaded.map(|result| &result.name)).any(|name| browses(name)) {
            *self.browsing.loss.lock() =
                Some("the browser is released when a turn ends, waits or is interrupted, and its cookies go with it");
        }
    }

    pub async fn release_browser(&self) {
        *self.browsing.browser.lock().await = None;
    }

    /// The session's browser context, without opening a page. The first call waits for a permit.
    pub async fn browser(&self) -> Result<Arc<browser::BrowserContext>, ToolError> {
        let mut held = self.browsing.browser.lock().await;
        // A round trip to the page, so that a crash which has just happened is noticed.
        if let Some(page) = held.as_ref().and_then(|browser| browser.front()) {
            page.probe().await;
        }
        if held.take_if(|browser| !browser.is_alive()).is_some() {
            *self.browsing.loss.lock() =
                Some("the browser crashed or its connection broke, and its cookies went with it");
        }
        let browser = match &*held {
            Some(browser) => browser.clone(),
            None => {
                let browser = self.toolbox.browsers.open(&self.session.profile.site_auth).await?;
                browser.set_secrets(&self.session.profile.secrets);
                browser.set_target_tokens(self.session.profile.target_tokens());
                held.insert(Arc::new(browser)).clone()
            }
        };
        browser.intercept_hosted().await;
        Ok(browser)
    }

    /// The open page, at `url` if there is one. A new page otherwise starts at the session's target.
    pub async fn open_page(&self, url: Option<&str>) -> Result<OpenPage<'_>, ToolError> {
        let _opening = self.browsing.opening.lock().await;
        let browser = self.browser().await?;
        let (page, url) = match browser.front() {
            Some(front) if !front.is_closed() => (front, url),
            closed => {
                if closed.is_some() {
                    *self.browsing.loss.lock() = Some("it crashed or was closed");
                }
                // A popup that closes gives way to its opener.
                match browser.pages().into_iter().next().filter(|_| closed.is_some()) {
                    Some(other) => (other, url),
                    None => {
                        let target = self.session.profile.target_url.as_deref();
                        (browser.new_page(Viewport::DESKTOP).await?, url.or(target))
                    }
                }
            }
        };
        browser.bring_to_front(page.clone());
        self.show_variant(&page).await?;
        let mut open = OpenPage { cx: self, browser, page, notes: Vec::new(), failed: false };
        let loss = self.browsing.loss.lock().take();
        open.notes.extend(loss.map(|why| format!("Your earlier page is gone: {why}.")));
        match url {
            Some(url) => open.visit(url).await,
            None => {
                open.notes.extend(loss.map(|_| format!("The open page is now {}.", excerpt(&open.page.url(), 500))))
            }
        }
        Ok(open)
    }

    /// A page of another size at `url`, which leaves the open page as it is. Keep the guard while using it.
    pub async fn open_scratch_page(
        &self,
        url: &str,
        viewport: Viewport,
    ) -> Result<(OpenPage<'_>, browser::ScratchPage), ToolError> {
        let browser = self.browser().await?;
        let scratch = browser.scratch_page(viewport).await?;
        self.show_variant(&scratch).await?;
        let mut open = OpenPage { cx: self, browser, page: scratch.clone(), notes: Vec::new(), failed: false };
        open.visit(url).await;
        Ok((open, scratch))
    }

    /// The cookies that the browser would send to `url`, if this run has used it.
    pub async fn browser_cookies(&self, url: &Url) -> Vec<(String, String)> {
        let Some(browser) = self.browsing.browser.lock().await.clone() else { return Vec::new() };
        browser.cookies_for(url).await.unwrap_or_default()
    }

    /// The open page's address and size, without opening one.
    pub async fn current_page(&self) -> Option<(String, Viewport)> {
        let page = self.browsing.browser.lock().await.as_ref()?.front().filter(|page| !page.is_closed())?;
        Some((page.url(), page.viewport()))
    }
}

impl OpenPage<'_> {
    async fn visit(&mut self, url: &str) {
        match self.page.visit(url).await {
            Ok(response) => self.describe_arrival(url, response).await,
            Err(error) => {
                self.failed = true;
                self.notes.extend(self.cx.judge_load(url, Err(error.to_string())));
            }
        }
    }

    /// Says which page is open, and whether it is a wall or an error in place of the one asked for.
    async fn describe_arrival(&mut self, requested: &str, response: Option<PageResponse>) {
        match self.summarize().await {
            Ok(summary) => {
                self.notes.push(format!("Opened {}, titled {}.", excerpt(&self.page.url(), 500), json!(summary.title)));
                let load = summary.load(response);
                if load.asks_to_sign_in() && self.cx.is_target(requested) {
                    *self.cx.browsing.sign_in.lock() = SignIn::Asked;
                }
                let is_stub = summary.is_stub && load.is_page() && self.cx.is_target(requested);
                *self.cx.browsing.stub.lock() = is_stub.then(|| self.page.document_id());
                if is_stub {
                    // It may yet fill in, so the model is told only when it asks for the view.
                    self.cx.judge_load(requested, Err(STUB.into()));
                } else {
                    self.notes.extend(self.cx.judge_load(requested, Ok(load)));
                }
            }
            Err(error) => self.notes.extend(self.cx.judge_load(requested, Err(error.to_string()))),
        }
    }

    /// Whether the open page is the target and is still a stub. One that has filled in late counts as loaded.
    pub(super) async fn recheck_stub(&self) -> bool {
        let stub = self.cx.browsing.stub.lock().clone().filter(|document| *document == self.page.document_id());
        let (Some(_), Some(target)) = (stub, &self.cx.session.profile.target_url) else { return false };
        let summary = self.page.operate::<PageSummary>(self.page.id(), json!(["summarize", 0])).await;
        let Some(summary) = summary.ok().filter(|summary| !summary.is_stub) else { return true };
        *self.cx.browsing.stub.lock() = None;
        self.cx.judge_load(target, Ok(summary.load(self.page.response(self.page.id()))));
        false
    }

    async fn summarize(&self) -> Result<PageSummary, browser::Error> {
        self.page.operate(self.page.id(), json!(["summarize", CONTENT_TIMEOUT_MS])).await
    }

    /// Says where a script that began on `document` at `url` has ended up.
    pub(super) async fn after_script(&mut self, document: &str, url: &str, typed: bool) {
        let is_signing_in = {
            let mut sign_in = self.cx.browsing.sign_in.lock();
            if typed && *sign_in == SignIn::Asked {
                *sign_in = SignIn::Typed;
            }
            *sign_in == SignIn::Typed
        };
        if self.page.document_id() != document {
            self.page.wait_until_loaded().await;
            self.describe_arrival(&self.page.url(), self.page.response(self.page.id())).await;
        } else if self.page.url() != url {
            self.notes.push(format!("The address is now {}.", excerpt(&self.page.url(), 500)));
        }
        // A site often sends a signed-in visitor to another address than the target's, or stays on one document.
        let target = self.cx.session.profile.target_url.as_deref().filter(|_| is_signing_in);
        if let Some(target) = target.filter(|target| is_same_origin(target, &self.page.url()))
            && let Ok(summary) = self.summarize().await
            && let load = summary.load(self.page.response(self.page.id()))
            && load.is_page()
        {
            *self.cx.browsing.sign_in.lock() = SignIn::NotAsked;
            self.cx.judge_load(target, Ok(load));
        }
    }

    /// Runs `read` if there is a page to read, and finishes the call.
    pub async fn look(self, read: impl AsyncFnOnce(&Self) -> ToolOutcome) -> ToolOutcome {
        let outcome = match self.require_page().await {
            Ok(()) => read(&self).await,
            Err(error) => Err(error),
        };
        self.finish_read(outcome).await
    }

    pub(super) async fn require_page(&self) -> Result<(), ToolError> {
        if self.failed {
            Err(String::new().into())
        } else if self.is_blank().await {
            Err("No page is open. Call page.goto in browser_execute.".into())
        } else {
            Ok(())
        }
    }

    /// Also saves what the page has downloaded meanwhile.
    pub(super) async fn finish_read(mut self, outcome: ToolOutcome) -> ToolOutcome {
        self.recheck_stub().await;
        self.notes.extend(Transfers::new(self.cx).finish(&self.browser).await);
        self.finish(outcome)
    }

    /// A script may have written its own content into the blank page.
    async fn is_blank(&self) -> bool {
        let elements = json!(["count", [["css", "body *"]]]);
        self.page.url() == "about:blank" && matches!(self.page.operate(self.page.id(), elements).await, Ok(0))
    }

    /// The id of a frame by its number in `inspect_frames`. Without one, the main frame's.
    pub fn frame(&self, number: Option<usize>) -> Result<String, ToolError> {
        let frame = self.page.frames().into_iter().nth(number.unwrap_or(0));
        Ok(frame.ok_or("There is no such frame. inspect_frames lists them.")?.id)
    }

    /// The frame to look for a selector in: that of its reference, or else the one with that number.
    pub fn frame_for(&self, selector: &str, number: Option<usize>) -> Result<String, ToolError> {
        self.page.locate(selector).frame.map_or_else(|| self.frame(number), Ok)
    }

    /// What to add to a point of a frame's document to get that of the page.
    pub async fn origin_of(&self, frame: &str) -> Result<(f64, f64), ToolError> {
        if frame == self.page.id() {
            return Ok((0.0, 0.0));
        }
        let scrolled = self.page.operate::<(f64, f64)>(frame, json!(["scroll"]));
        let (place, (visible, _), (left, top)) =
            tokio::try_join!(self.page.frame_rect(frame), self.page.extent(), scrolled)?;
        Ok(((visible.x + place.x - left).round(), (visible.y + place.y - top).round()))
    }

    /// Puts what happened to the page before a call's result.
    pub fn finish(mut self, outcome: ToolOutcome) -> ToolOutcome {
        if self.page.is_closed() {
            self.notes.push("The page has crashed or closed. The next call goes on with another.".into());
        }
        let pages = self.browser.pages().into_iter().chain([self.page.clone()]);
        self.notes.extend(pages.flat_map(|page| page.take_notices()));
        let noted = |text: String| {
            let notes = self.notes.iter().map(|note| format!("[{note}]\n"));
            let mut text = notes.chain([text]).collect::<String>().trim_end().to_owned();
            self.browser.redact(&mut text);
            text
        };
        match outcome {
            Ok(Output::Content { text, images }) => Ok(Output::Content { text: noted(text), images }),
            Err(ToolError(why)) => Err(ToolError(noted(why))),
            command => command,
        }
    }
}
