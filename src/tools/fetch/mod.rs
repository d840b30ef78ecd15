//! Reading an address without a browser.

mod download;

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use self::download::{Credentials, download};
use super::documents::{self, MAX_BYTES, Selection};
use super::target::PageLoad;
use super::{Builtin, Context, ToolError, ToolOutcome};

/// How much of a page is searched for the signs of a sign-in form or a challenge.
const JUDGED_BYTES: usize = 256 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct FetchUrl {
    url: String,
    #[serde(flatten)]
    selection: Selection,
    /// With all link addresses, hidden menus and embedded data.
    full: Option<bool>,
}

impl Builtin for FetchUrl {
    const NAME: &'static str = "fetch_url";
    const DESCRIPTION: &'static str = "Reads a web page without running its scripts, or a document, JSON or text.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let address = cx.fetched_sites.resolve(self.url.trim())?;
        let (status, file) = match download(&cx, &address, Credentials::All, MAX_BYTES as usize).await {
            Ok(answer) => answer,
            Err(ToolError(why)) => return Err(cx.judge_load(&address, Err(why)).unwrap_or_default().into()),
        };
        let (bytes, is_page, url) = (file.bytes.clone(), file.is_page(), file.url.clone().ok_or("It has no address.")?);
        // An error's page is shown, whatever was to be done with the real one.
        let selection = if status >= 400 {
            Selection::default()
        } else {
            Selection { full: self.full == Some(true), ..self.selection }
        };
        let reading = documents::read(&cx, file, &selection).await;

        let html = String::from_utf8_lossy(if is_page { &bytes[..bytes.len().min(JUDGED_BYTES)] } else { &[] });
        let text_bytes = reading.as_ref().ok().and_then(|reading| reading.page_bytes).unwrap_or(bytes.len());
        let answer = PageLoad { status, html: &html, text_bytes };
        let is_stub = reading.as_ref().is_ok_and(|reading| reading.is_stub) && answer.is_page();
        let answer = if is_stub {
            Err("it is a stub that its scripts fill in, which only a browser can run".into())
        } else {
            Ok(answer)
        };
        let reading = match (cx.judge_load(&address, answer), reading) {
            (Some(notice), Ok(reading)) => {
                return Err(format!("{notice}\n\nWhat {url} answered:\n{}", reading.text).into());
            }
            (Some(notice), Err(_)) => return Err(notice.into()),
            (None, reading) => reading?,
        };
        let text = reading.answer(&cx, &selection).await?;
        if is_page {
            cx.fetched_sites.add(&url);
        }
        let is_elsewhere =
            Url::parse(self.url.trim()).map_or(true, |asked| asked[..url::Position::AfterQuery] != url[..]);
        Ok(match text {
            text if text.is_empty() => format!("HTTP {status}, with no text."),
            // A path may have been meant for a site that an earlier run read.
            text if (is_page || self.url.trim().starts_with('/')) && is_elsewhere => format!("Address: {url}\n{text}"),
            text => text,
        }
        .into())
    }
}

/// The sites whose pages a run has fetched. A page with many links gives those on its own site as paths.
#[derive(Default)]
pub struct FetchedSites(Mutex<Vec<String>>);

impl FetchedSites {
    fn add(&self, page: &Url) {
        let (mut sites, site) = (self.0.lock(), page.origin().ascii_serialization());
        if !sites.contains(&site) {
            sites.push(site);
        }
    }

    fn resolve(&self, address: &str) -> Result<String, ToolError> {
        match &self.0.lock()[..] {
            _ if !address.starts_with('/') => Ok(address.into()),
            [site] => Ok(Url::parse(site)?.join(address)?.into()),
            _ => Err("Put the site before that path: the scheme and host of the page that had the link.".into()),
        }
    }
}
