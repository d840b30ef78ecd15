use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use ureq::BodyReader;

use super::http::header::CONTENT_LENGTH;
use super::http::{self, HeaderMap, StatusCode};
use super::{Error, sse};

/// Shared with the client, which finishes a body that was left just short of its end.
pub(super) type SharedBody = Arc<Mutex<BodyReader<'static>>>;

/// A response whose body, already freed of gzip, is read by blocking calls.
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: SharedBody,
}

impl Response {
    pub(super) fn new(response: http::Response<ureq::Body>) -> (Self, SharedBody) {
        let (head, body) = response.into_parts();
        let body = Arc::new(Mutex::new(body.into_reader()));
        (Self { status: head.status, headers: head.headers, body: body.clone() }, body)
    }

    /// A header's first value, if it is text.
    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The whole body, or [`Error::TooLarge`] as soon as it passes `limit`.
    pub fn bytes(&mut self, limit: usize) -> Result<Vec<u8>, Error> {
        let declared = self.header(CONTENT_LENGTH).and_then(|length| length.parse().ok()).unwrap_or(0);
        let mut body = Vec::with_capacity(limit.min(declared));
        self.take((limit as u64).saturating_add(1)).read_to_end(&mut body)?;
        if body.len() > limit { Err(Error::TooLarge { limit }) } else { Ok(body) }
    }

    /// As much of the first `limit` bytes as arrives. For the bodies of errors.
    pub fn prefix(&mut self, limit: usize) -> Vec<u8> {
        let mut body = Vec::new();
        let _ = self.take(limit as u64).read_to_end(&mut body);
        body
    }

    pub fn events(self) -> sse::EventReader {
        sse::EventReader::new(self)
    }
}

impl Read for Response {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() { Ok(0) } else { self.body.lock().read(buf) }
    }
}
