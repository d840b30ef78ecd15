//! What holds for every route of the page: posts come from the page itself, and replies are locked down.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::Url;

use super::EditorState;
use super::reply::PageError;
use crate::service::Error;

/// A handler's own value for any of these wins.
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, browsers would send our own posts with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn protect(State(editor): EditorState, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    // Only a script sends neither header. It may present a key or link, but not act on a cookie alone.
    let brings_own_secret = path == "/sign-in" || path.starts_with("/invite/");
    let is_allowed = request.method().is_safe()
        || is_same_origin(request.headers(), editor.service.settings.public_url.as_ref()).unwrap_or(brings_own_secret);
    let mut response = match is_allowed {
        true => next.run(request).await,
        false => {
            PageError::from(Error::Forbidden("this form was not sent from Errand's own page".into())).into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// `None` when the request does not say where it comes from.
fn is_same_origin(headers: &HeaderMap, public_url: Option<&Url>) -> Option<bool> {
    if let Some(site) = headers.get("sec-fetch-site") {
        return Some(site == "same-origin");
    }
    // Browsers send only this one to a plain-HTTP address other than localhost.
    let origin = headers.get(header::ORIGIN)?.to_str().unwrap_or_default();
    let is_host = |(_, authority): (&str, &str)| headers.get(header::HOST).is_some_and(|host| host == authority);
    let is_public = public_url.is_some_and(|url| url.origin().ascii_serialization() == origin);
    Some(is_public || origin.split_once("://").is_some_and(is_host))
}
