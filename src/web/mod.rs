//! The HTTP that the API and the page share: reading requests, statuses, and replies that are files or streams.

mod body;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::io::AsyncReadExt;

pub use body::{Uploader, read_body};

use crate::service::{Error, Export, OpenFile};

const CHUNK_BYTES: u64 = 256 << 10;
pub const SCRIPT_TYPE: &str = "text/javascript; charset=utf-8";
/// The last two keep a reverse proxy from holding events back.
pub const STREAM_HEADERS: [(&str, &str); 3] =
    [("content-type", "text/event-stream"), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];

/// The statuses that an error can have, each with its code in the API.
pub const ERROR_CODES: [(StatusCode, &str); 10] = [
    (StatusCode::BAD_REQUEST, "invalid_request"),
    (StatusCode::UNAUTHORIZED, "unauthorized"),
    (StatusCode::FORBIDDEN, "forbidden"),
    (StatusCode::NOT_FOUND, "not_found"),
    (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
    (StatusCode::CONFLICT, "conflict"),
    (StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large"),
    (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
    (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
    (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
];

pub fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::Unauthorized => StatusCode::UNAUTHORIZED,
        Error::Forbidden(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Conflict(_) | Error::StaleQuestion => StatusCode::CONFLICT,
        Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
        Error::RateLimited(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// The names and values of a query string.
pub fn query_pairs(query: Option<&str>) -> Vec<(String, String)> {
    url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect()
}

/// For anything that an agent wrote or fetched: a browser that opens it runs no script and lends it no sign-in.
pub fn untrusted_headers(media_type: &str) -> [(&'static str, String); 3] {
    [
        ("content-type", media_type.into()),
        ("content-security-policy", "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'".into()),
        ("x-content-type-options", "nosniff".into()),
    ]
}

/// A file may be as large as a whole workspace, so it is sent in chunks.
impl IntoResponse for OpenFile {
    fn into_response(self) -> Response {
        let Self { file, length, media_type } = self;
        let chunks = futures_util::stream::try_unfold(tokio::fs::File::from(file).take(length), async |mut rest| {
            let mut chunk = Vec::with_capacity(rest.limit().min(CHUNK_BYTES) as usize);
            rest.read_buf(&mut chunk).await.map(|read| (read > 0).then_some((chunk, rest)))
        });
        (untrusted_headers(&media_type), [("content-length", length)], Body::from_stream(chunks)).into_response()
    }
}

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        let disposition = [("content-disposition", format!("attachment; filename=\"{}\"", self.file_name))];
        (untrusted_headers(self.media_type), disposition, Body::from_stream(self.chunks)).into_response()
    }
}
