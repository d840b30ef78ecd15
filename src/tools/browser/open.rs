//! A run's open page: made on first use, made again when it is lost, and what the model is told of it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::browser::{self, Page, PageResponse, Viewport};
use crate::session::Message;
use crate::session::text::excerpt;
use crate::tools::target::PageLoad;
use crate::tools::{Context, Facility, Output, ToolError, ToolOutcome};

/// How long a page that has loaded and shows nothing gets to render.
const CONTENT_TIMEOUT_MS: u32 = 3000;

/// A run's browser state. Dropping it closes the context.
#[derive(Default)]
pub struct Browsing {
    browser: tokio::sync::Mutex<Option<Arc<browser::BrowserContext>>>,
    /// Held while the page is being opened, so that parallel calls wait for the same one.
    opening: tokio::sync::Mutex<()>,
    /// Why the model's earlier page is no longer there.
    loss: Mutex<Option<&'static str>>,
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
            None => held.insert(Arc::new(self.toolbox.browsers.open(&self.session.profile.site_auth).await?)).clone(),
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
    pub(super) async fn describe_arrival(&mut self, requested: &str, response: Option<PageResponse>) {
        let summary = self.page.operate::<PageSummary>(self.page.id(), json!(["summarize", CONTENT_TIMEOUT_MS])).await;
        let url = excerpt(&self.page.url(), 500);
        let answer = match &summary {
            Ok(summary) => {
                self.notes.push(format!("Opened {url}, titled {}.", json!(summary.title)));
                let status = response.map_or(200, |response| response.status);
                Ok(PageLoad { status, html: &summary.markup, text_bytes: summary.text_length })
            }
            Err(error) => Err(error.to_string()),
        };
        self.notes.extend(self.cx.judge_load(requested, answer));
    }

    /// Runs `read` if there is a page to read, and finishes the call.
    pub async fn look(self, read: impl AsyncFnOnce(&Self) -> ToolOutcome) -> ToolOutcome {
        let outcome = if self.failed {
            Err(String::new().into())
        } else if self.is_blank().await {
            Err("No page is open. Give capture_preview a url, or call page.goto in browser_execute.".into())
        } else {
            read(&self).await
        };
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
            notes.chain([text]).collect::<String>().trim_end().to_owned()
        };
        match outcome {
            Ok(Output::Content { text, images }) => Ok(Output::Content { text: noted(text), images }),
            Err(ToolError(why)) => Err(ToolError(noted(why))),
            command => command,
        }
    }
}
