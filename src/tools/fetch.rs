//! Reading an address without a browser.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::documents::{self, MAX_BYTES, Selection, SourceFile};
use super::target::PageLoad;
use super::{Builtin, Context, ToolError, ToolOutcome};
use crate::net::http::{Request, header};
use crate::net::{self, Timeouts};

const MAX_REDIRECTS: usize = 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub struct FetchUrl {
    url: String,
    #[serde(flatten)]
    selection: Selection,
}

impl Builtin for FetchUrl {
    const NAME: &'static str = "fetch_url";
    const DESCRIPTION: &'static str = "Gets a web address without running its scripts: a page as Markdown; PDF, XLSX, ODS and DOCX as text; \
        JSON and text as they are.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let download = match download(&cx, &self.url).await {
            Ok(download) => download,
            Err(ToolError(why)) => return Err(cx.judge_load(&self.url, Err(why)).unwrap_or_default().into()),
        };
        let Fetched { url, status, media_type, bytes } = download;
        let document = SourceFile { bytes: bytes.clone(), name: url.path(), media_type: media_type.as_ref() };
        let (sandbox, selection) = (&cx.toolbox.sandbox, &self.selection);
        let (html, read) = if document.is_page() {
            (String::from_utf8_lossy(&bytes), documents::read_page(sandbox, document, url.clone(), selection).await)
        } else {
            ("".into(), documents::read(sandbox, document, selection).await.map(|text| (text, bytes.len())))
        };
        let load = PageLoad { status, html: &html, text_bytes: read.as_ref().map_or(bytes.len(), |(_, whole)| *whole) };
        match (cx.judge_load(&self.url, Ok(load)), read) {
            (Some(notice), Ok((text, _))) => Err(format!("{notice}\n\nWhat {url} answered:\n{text}").into()),
            (Some(notice), Err(_)) => Err(notice.into()),
            (None, Ok((text, _))) if text.is_empty() => Ok(format!("HTTP {status}, with no text.").into()),
            (None, read) => Ok(read?.0.into()),
        }
    }
}

pub struct Fetched {
    /// Where the redirects ended.
    pub url: Url,
    pub status: u16,
    pub media_type: Option<mime::Mime>,
    pub bytes: Bytes,
}

/// Follows redirects itself, so that each hop is guarded and gets only its own origin's credentials.
pub async fn download(cx: &Context, address: &str) -> Result<Fetched, ToolError> {
    let mut url = Url::parse(address.trim()).map_err(|why| format!("that is not a full web address ({why})"))?;
    for _ in 0..=MAX_REDIRECTS {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("only http and https addresses can be fetched, not {}:", url.scheme()).into());
        }
        url.set_fragment(None);
        if cx.toolbox.hosting.covers(&url) {
            let (head, bytes) = cx.toolbox.hosting.answer(url.path(), None).await.into_parts();
            let value = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
            let Some(location) = value(header::LOCATION) else {
                let media_type = value(header::CONTENT_TYPE).and_then(|value| value.parse().ok());
                return Ok(Fetched { url, status: head.status.as_u16(), media_type, bytes });
            };
            url = url.join(location)?;
            continue;
        }
        let mut request = Request::get(url.as_str()).header(header::ACCEPT, "text/html, application/json, */*;q=0.8");
        let sites = cx.session.profile.site_auth.iter().filter(|site| site.covers(&url));
        for (name, value) in sites.flat_map(|site| site.request_headers()) {
            request = request.header(name, value.expose_secret());
        }
        let here = url.clone();
        let read = move |mut response: net::Response| {
            if let Some(location) = response.header(header::LOCATION).filter(|_| response.status.is_redirection()) {
                return Ok::<_, ToolError>(Err(here.join(location)?));
            }
            let media_type = response.header(header::CONTENT_TYPE).and_then(|value| value.parse().ok());
            let status = response.status.as_u16();
            Ok(Ok(Fetched { url: here, status, media_type, bytes: response.bytes(MAX_BYTES as usize)?.into() }))
        };
        match cx.toolbox.web.send(request.body(Bytes::new())?, Timeouts::total(FETCH_TIMEOUT), read).await?? {
            Ok(download) => return Ok(download),
            Err(next) => url = next,
        }
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
}
