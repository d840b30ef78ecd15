//! Serving published files. Visitors come over HTTP; the agent's tools cannot connect to Errand, so they call this.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::FutureExt;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::browser::Hosted;
use crate::net::http::header::{CONTENT_TYPE, ETAG, LOCATION};
use crate::net::http::{HeaderName, HeaderValue, Response, StatusCode};
use crate::session::variant::PUBLISHED;
use crate::store::{self, Db, Store};

pub(super) const INDEX: &str = "index.html";
const TEXT: (HeaderName, &str) = (CONTENT_TYPE, "text/plain; charset=utf-8");

const HEADERS: [(&str, &str); 7] = [
    // Without `allow-same-origin` a page's origin is opaque, so it cannot use a viewer's sign-in cookie. A link
    // that it opens in a new tab must leave the sandbox, or the site there would have no cookies or storage either.
    (
        "content-security-policy",
        "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-popups allow-popups-to-escape-sandbox",
    ),
    ("x-content-type-options", "nosniff"),
    // With an opaque origin, a page's own modules and fonts are cross-origin requests.
    ("access-control-allow-origin", "*"),
    ("cross-origin-resource-policy", "cross-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-robots-tag", "noindex"),
    // Browsers revalidate each time, so a withdrawal takes effect at once.
    ("cache-control", "no-cache"),
];

pub struct Hosting {
    store: Store,
    origin: OnceLock<String>,
}

impl Hosting {
    pub(in crate::tools) fn new(store: Store) -> Self {
        Self { store, origin: OnceLock::new() }
    }

    pub(in crate::tools) fn set_origin(&self, origin: String) {
        self.origin.get_or_init(|| origin);
    }

    /// Where people reach this server, with no slash at the end.
    pub fn origin(&self) -> &str {
        self.origin.get().map_or("", String::as_str)
    }

    pub fn covers(&self, url: &Url) -> bool {
        url.path().starts_with(PUBLISHED) && url.origin().ascii_serialization() == self.origin()
    }

    pub(in crate::tools) fn for_browser(self: Arc<Self>) -> Hosted {
        let prefix = format!("{}{PUBLISHED}", self.origin());
        let store = self.store.clone();
        let in_use = move || {
            let store = store.clone();
            async move { store.read(|db| db.has_publications()).await.unwrap_or(true) }.boxed()
        };
        let answer = move |url: Url| {
            let hosting = self.clone();
            async move { hosting.answer(url.path(), None).await }.boxed()
        };
        Hosted { prefix, in_use: Box::new(in_use), answer: Box::new(answer) }
    }

    /// `path` is still percent-encoded.
    pub async fn answer(&self, path: &str, if_none_match: Option<&str>) -> Response<Bytes> {
        let (path, cached) = (path.to_owned(), if_none_match.unwrap_or_default().to_owned());
        let mut response = self.store.read(move |db| look_up(db, &path, &cached)).await.unwrap_or_else(|error| {
            tracing::error!(cause = ?error.to_string(), "a published file could not be read");
            respond(StatusCode::SERVICE_UNAVAILABLE, &[TEXT], "Try again later.\n".into())
        });
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

fn look_up(db: &Db, requested: &str, cached_tags: &str) -> store::Result<Response<Bytes>> {
    let rest = percent_decode_str(requested.strip_prefix(PUBLISHED).unwrap_or_default()).decode_utf8_lossy();
    let (token, path) = rest.split_once('/').unwrap_or((&rest, ""));
    let Some(publication) = db.served_at(token)? else { return Ok(not_found()) };
    // A publication never changes, but a lasting address may be pointed at another.
    let tag = if publication == token { "\"frozen\"".into() } else { format!("\"{}\"", &publication[..12]) };
    let index = format!("{}/{INDEX}", path.trim_end_matches('/'));
    for name in [path, index.trim_start_matches('/'), &format!("{path}.html")] {
        if !db.is_published(&publication, name)? {
            continue;
        }
        // Relative links start from the folder only when its address ends in a slash.
        if index.trim_start_matches('/') == name && !requested.ends_with('/') {
            return Ok(respond(StatusCode::TEMPORARY_REDIRECT, &[(LOCATION, &format!("{requested}/"))], Bytes::new()));
        }
        if cached_tags.contains(&tag) {
            return Ok(respond(StatusCode::NOT_MODIFIED, &[(ETAG, &tag)], Bytes::new()));
        }
        let bytes = db.published_file(&publication, name)?.unwrap_or_default();
        return Ok(respond(StatusCode::OK, &[(ETAG, &tag), (CONTENT_TYPE, &media_type(name, &bytes))], bytes.into()));
    }
    Ok(not_found())
}

fn not_found() -> Response<Bytes> {
    respond(StatusCode::NOT_FOUND, &[TEXT], "Nothing is published here. It may have been withdrawn.\n".into())
}

/// Text that is not UTF-8 gets no charset, so that its own `<meta>` or byte-order mark decides.
fn media_type(name: &str, bytes: &[u8]) -> String {
    let guess = mime_guess::from_path(name).first_or_octet_stream();
    let is_utf8_text = guess.type_() == mime::TEXT && str::from_utf8(bytes).is_ok();
    format!("{guess}{}", if is_utf8_text { "; charset=utf-8" } else { "" })
}

fn respond(status: StatusCode, headers: &[(HeaderName, &str)], body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(headers.iter().filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_str(value).ok()?))));
    response
}
