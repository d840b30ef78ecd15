//! Going to a page, and waiting for it.

use std::time::{Duration, Instant};

use serde_json::json;
use url::Url;

use super::cdp::JsonFields;
use super::evaluate::World;
use super::intercept::is_web;
use super::page::PageState;
use super::{Error, LoadState, Page, PageResponse};
use crate::net::Proxy;
use crate::session::text::excerpt;

/// How long a page whose markup has arrived may hold up its caller for pictures and advertisements.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(3);

impl Page {
    /// Loads `url` and waits until it is fit to look at, even if parts of it never arrive.
    /// An HTTP error is a response like any other. `about:blank` and `data:` have none.
    pub async fn visit(&self, url: &str) -> Result<Option<PageResponse>, Error> {
        self.goto(self.id(), url, LoadState::Commit, self.session.timeout()).await?;
        // Injecting our script while subresources load saves a round trip later.
        let _ = tokio::join!(self.wait_until_loaded(), self.run_injected(self.id(), World::Isolated, r#"["title"]"#));
        Ok(self.response(self.id()))
    }

    /// Waits for the load event and for open requests, each with a timeout. Returns at once for a loaded page.
    pub async fn wait_until_loaded(&self) {
        let _ = self.wait_for(self.id(), LoadState::Load, LOAD_TIMEOUT).await;
        self.settle(REQUESTS_TIMEOUT).await;
    }

    /// The response that a frame's document came from.
    pub fn response(&self, frame: &str) -> Option<PageResponse> {
        self.state.lock().frames.get(frame)?.response()
    }

    pub(super) async fn goto(
        &self,
        frame: &str,
        url: &str,
        until: LoadState,
        limit: Duration,
    ) -> Result<Option<PageResponse>, Error> {
        let started = Instant::now();
        let failed = |reason: String| Error::Load { url: excerpt(url, 500), reason };
        let address = self.address(url).map_err(failed)?;
        self.interceptor.host_for(&address).await;
        let left = self.state.lock().frames.get(frame).map(|frame| frame.loader.clone());
        let answer =
            match self.session.call_within(limit, "Page.navigate", json!({"url": address, "frameId": frame})).await {
                Err(Error::Timeout { .. }) => {
                    // Until it is stopped, a navigation holds back every other command.
                    self.session.send("Page.stopLoading", json!({}));
                    self.recover().await;
                    return Err(failed(format!("it did not answer within {}ms", limit.as_millis())));
                }
                answer => answer?,
            };
        let (loader, error) = (answer.text("loaderId"), answer.text("errorText"));
        if answer["isDownload"] == true {
            return Err(failed("it is a file, not a page, so it is downloaded".into()));
        }
        // Chromium shows a page of its own for a failure. Only an abort leaves the old one.
        if error != "net::ERR_ABORTED" {
            let moved = |state: &PageState| {
                let frame = state.frames.get(frame)?;
                // The old document can still change its URL with `pushState`, so the loader id decides.
                let has_moved = match loader {
                    "" => frame.navigated > Some(started) || frame.url == address.as_str(),
                    _ => Some(&frame.loader) != left.as_ref(),
                };
                has_moved.then_some(())
            };
            self.until("the navigation", limit, moved).await?;
        }
        let response = self.response(frame).filter(|response| response.id == loader);
        if let Some(reason) = self.failure(&address, loader, error, response.as_ref()).await {
            return Err(failed(reason));
        }
        self.wait_for(frame, until, limit.saturating_sub(started.elapsed())).await.map_err(|error| match error {
            Error::Timeout { waiting_for, .. } => Error::timeout(waiting_for, limit),
            other => other,
        })?;
        Ok(response)
    }

    /// The address that the model means, if the browser may open it.
    fn address(&self, written: &str) -> Result<Url, String> {
        let written = written.trim();
        let url = match Url::parse(written) {
            Err(_) if written.starts_with(['/', '.', '?', '#']) => {
                Url::parse(&self.url()).and_then(|url| url.join(written))
            }
            parsed => parsed,
        };
        match url {
            Ok(url) if is_web(&url) => {
                self.interceptor.check(&url).map_err(|refused| refused.to_string())?;
                Ok(self.interceptor.target_tokens.get().into_iter().fold(url, |url, tokens| tokens.restore(url)))
            }
            Ok(url) if url.scheme() == "data" || url.as_str() == "about:blank" => Ok(url),
            _ => Err("the browser opens only complete http and https addresses".into()),
        }
    }

    /// Why a navigation failed, if it did.
    async fn failure(&self, asked: &Url, loader: &str, error: &str, response: Option<&PageResponse>) -> Option<String> {
        if let Some(response) = response {
            let from_proxy =
                [Proxy::REFUSED_HEADER, Proxy::FAILED_HEADER].iter().any(|name| response.headers.contains_key(*name));
            return if from_proxy { Some(excerpt(&self.body(loader).await.unwrap_or_default(), 500)) } else { None };
        }
        if error.is_empty() {
            return None;
        }
        // Chromium hides why a tunnel or a paused request was refused, so the guard is asked again.
        let failed = self.state.lock().traffic.failed_document.take_if(|(id, _)| id == loader);
        let last = failed.and_then(|(_, url)| Url::parse(&url).ok()).unwrap_or_else(|| asked.clone());
        Some(match self.interceptor.check_resolved(&last).await {
            Err(refusal) if is_web(&last) => refusal.to_string(),
            _ if error.ends_with("CERT_AUTHORITY_INVALID") => {
                format!(
                    "{error}. To trust a private authority, the operator sets SSL_CERT_FILE and installs libnss3-tools"
                )
            }
            _ => error.replace("TUNNEL_CONNECTION", "CONNECTION"),
        })
    }

    /// Goes `step` entries through the history; 0 reloads.
    pub(super) async fn traverse(
        &self,
        step: i64,
        until: LoadState,
        limit: Duration,
    ) -> Result<Option<PageResponse>, Error> {
        let (started, left) = (Instant::now(), self.document_id());
        if step == 0 {
            self.session.call("Page.reload", json!({})).await?;
        } else {
            let history = self.session.call("Page.getNavigationHistory", json!({})).await?;
            let place = usize::try_from((history.number("currentIndex") as i64).saturating_add(step)).ok();
            let Some(entry) = place.and_then(|place| history.list("entries").get(place)) else { return Ok(None) };
            self.session.call("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await?;
        }
        let moved = |state: &PageState| {
            let frame = state.frames.get(self.id())?;
            (frame.loader != left || step != 0 && frame.navigated > Some(started)).then_some(())
        };
        self.until("the navigation", limit, moved).await?;
        self.wait_for(self.id(), until, limit).await?;
        Ok(self.response(self.id()))
    }

    pub(super) async fn wait_for(&self, frame: &str, progress: LoadState, limit: Duration) -> Result<(), Error> {
        let waiting_for = format!("reaching \"{}\"", format!("{progress:?}").to_lowercase());
        let reached =
            |state: &PageState| state.frames.get(frame).is_none_or(|frame| frame.progress >= progress).then_some(());
        self.until(&waiting_for, limit, reached).await?;
        if progress == LoadState::NetworkIdle {
            self.settle(REQUESTS_TIMEOUT).await;
        }
        Ok(())
    }

    /// Waits for a navigation that a click or a key has started to show its document.
    pub(super) async fn after_input(&self) {
        // A round trip: its response comes after the event of any navigation that the input started.
        let _ = self.session.call("Page.enable", json!({})).await;
        let stayed = |state: &PageState| (!state.frames.any_leaving()).then_some(());
        if self.until("the navigation", self.session.timeout(), stayed).await.is_err() {
            self.session.send("Page.stopLoading", json!({}));
        }
    }
}
