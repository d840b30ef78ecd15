//! One GET with its redirects, cookies and compression.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use cookie_store::CookieStore;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use indexmap::IndexMap;
use secrecy::ExposeSecret;
use url::Url;

use crate::net::http::{HeaderMap, Request, StatusCode, header};
use crate::net::{self, Timeouts};
use crate::tools::documents::SourceFile;
use crate::tools::{Context, ToolError};

const MAX_REDIRECTS: usize = 10;
const HOP_TIMEOUT: Duration = Duration::from_secs(60);

/// Which origins get the session's credentials for them.
#[derive(Clone, Copy)]
pub enum Credentials<'a> {
    All,
    /// For what a page refers to: a page must not make signed-in requests to other sites.
    Only(&'a Url),
}

/// Returns the last answer's status and body. It follows redirects itself, so that each hop is guarded and gets only
/// its own origin's credentials.
pub async fn download(
    cx: &Context,
    address: &str,
    credentials: Credentials<'_>,
    limit: usize,
) -> Result<(u16, SourceFile), ToolError> {
    let asked = Url::parse(address.trim()).map_err(|why| format!("that is not a full web address ({why})"))?;
    let mut url = cx.session.profile.target_tokens().restore(asked);
    let mut cookies = CookieStore::default();
    for _ in 0..=MAX_REDIRECTS {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("only http and https addresses can be fetched, not {}:", url.scheme()).into());
        }
        url.set_fragment(None);
        let (status, headers, bytes) = if cx.toolbox.hosting.covers(&url) {
            let (head, bytes) = cx.toolbox.hosting.answer(url.path(), None).await.into_parts();
            (head.status, head.headers, bytes)
        } else {
            let signs_in = if let Credentials::Only(page) = credentials { page.origin() == url.origin() } else { true };
            let read = move |response| read(response, limit);
            cx.toolbox
                .web
                .send(request(cx, &url, signs_in, &cookies).await?, Timeouts::total(HOP_TIMEOUT), read)
                .await??
        };
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let Some(location) = text(header::LOCATION).filter(|_| status.is_redirection()) else {
            let media_type = text(header::CONTENT_TYPE).and_then(|value| value.parse().ok());
            return Ok((status.as_u16(), SourceFile { bytes, name: url.path().into(), media_type, url: Some(url) }));
        };
        for cookie in headers.get_all(header::SET_COOKIE) {
            // A browser ignores a cookie that is malformed or meant for another site, too.
            _ = cookies.parse(&String::from_utf8_lossy(cookie.as_bytes()), &url);
        }
        url = url.join(&location)?;
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
}

async fn request(cx: &Context, url: &Url, signs_in: bool, set: &CookieStore) -> Result<Request<Bytes>, ToolError> {
    let mut request = Request::get(url.as_str())
        .header(header::ACCEPT, "text/html, application/json, */*;q=0.8")
        .header(header::ACCEPT_ENCODING, "gzip, br");
    let mut cookie_headers = Vec::new();
    let sites = cx.session.profile.site_auth.iter().filter(|site| signs_in && site.covers(url));
    for (name, value) in sites.flat_map(|site| site.request_headers()) {
        if name.eq_ignore_ascii_case("cookie") {
            cookie_headers.push(value.expose_secret().to_owned());
        } else {
            request = request.header(name, value.expose_secret());
        }
    }
    if signs_in {
        cookie_headers.extend(cx.browser_cookies(url).await.iter().map(|(name, value)| format!("{name}={value}")));
    }
    // Of two cookies with one name the later wins, and those that a redirect has just set come last.
    let pairs =
        cookie_headers.iter().flat_map(|header| header.split(';')).filter_map(|pair| pair.trim().split_once('='));
    let cookies: IndexMap<_, _> = pairs.chain(set.get_request_values(url)).collect();
    if !cookies.is_empty() {
        let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        request = request.header(header::COOKIE, pairs.join("; "));
    }
    Ok(request.body(Bytes::new())?)
}

/// It blocks.
fn read(mut response: net::Response, limit: usize) -> Result<(StatusCode, HeaderMap, Bytes), ToolError> {
    let is_redirect = response.status.is_redirection() && response.headers.contains_key(header::LOCATION);
    let mut body = if is_redirect { Vec::new() } else { net::Response::bytes(&mut response, limit)? };
    // The client undoes a plain gzip, and removes the header when it has.
    let codings = response.header(header::CONTENT_ENCODING).unwrap_or_default().to_ascii_lowercase();
    for coding in codings.rsplit(',').map(str::trim) {
        let mut decoder: Box<dyn Read> = match coding {
            _ if body.is_empty() => break,
            "br" => Box::new(brotli_decompressor::Decompressor::new(&body[..], 64 << 10)),
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&body[..])),
            // The standard wants a zlib header, whose first byte ends in 8, and some servers leave it out.
            "deflate" if body[0] & 0x0F == 8 => Box::new(ZlibDecoder::new(&body[..])),
            "deflate" => Box::new(DeflateDecoder::new(&body[..])),
            "zstd" | "compress" | "x-compress" | "dcb" | "dcz" => {
                return Err(
                    format!("it is compressed with {coding}, which was not asked for and cannot be read").into()
                );
            }
            // Browsers ignore other words here, such as a charset in the wrong header.
            _ => continue,
        };
        let mut decoded = Vec::new();
        let read = decoder.by_ref().take(limit as u64 + 1).read_to_end(&mut decoded);
        if read.map_err(|why| format!("its {coding} compression is damaged ({why})"))? > limit {
            return Err(net::Error::TooLarge { limit }.into());
        }
        drop(decoder);
        body = decoded;
    }
    Ok((response.status, response.headers, body.into()))
}
