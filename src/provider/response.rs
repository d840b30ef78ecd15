//! Reads one HTTP response into a reply. It runs on a network thread.

use std::sync::Arc;

use super::failure::ApiError;
use super::reply::{Decode, MAX_CONTENT_BYTES, MAX_PARTS, ReplyBuilder, StreamEnd, StreamError};
use super::thinking::ThinkingFilter;
use super::upstream::Upstream;
use super::{FailureKind, Meter};
use crate::net::{Response, sse};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// Framing makes a stream some fifty times the size of its content.
const MAX_STREAM_BYTES: usize = 128 << 20;

/// Moves to the network thread for each response and back, since one reply can span several.
pub struct ResponseReader {
    upstream: Arc<Upstream>,
    had_format: bool,
    pub reply: ReplyBuilder,
    meter: Meter,
    thinking: ThinkingFilter,
    on_text: Box<dyn FnMut(&str) + Send>,
}

impl ResponseReader {
    pub fn new(upstream: Arc<Upstream>, had_format: bool, meter: Meter, on_text: Box<dyn FnMut(&str) + Send>) -> Self {
        Self {
            upstream,
            had_format,
            reply: ReplyBuilder::default(),
            meter,
            thinking: ThinkingFilter::default(),
            on_text,
        }
    }

    pub fn read(&mut self, mut response: Response) -> Result<StreamEnd, ApiError> {
        if !response.status.is_success() {
            let (status, headers) = (response.status.as_u16(), std::mem::take(&mut response.headers));
            let body = response.prefix(MAX_ERROR_BYTES);
            return Err(ApiError::reported(Some((status, &headers)), &String::from_utf8_lossy(&body), self.had_format));
        }
        self.reply.start_response();
        let mut decoder = self.upstream.vendor.dialect.decoder();
        let ending = self.stream(response.events(), &mut *decoder).map_err(|error| match error {
            StreamError::Reported(body) => ApiError::reported(None, &body, self.had_format),
            StreamError::Malformed(why) => ApiError::new(FailureKind::Transient, why),
            StreamError::TooLarge => {
                let limit = format!("{} MiB or {MAX_PARTS} parts", MAX_CONTENT_BYTES >> 20);
                ApiError::new(FailureKind::Rejected, format!("the reply went past the limit of {limit}"))
            }
        })?;
        decoder.end(&mut self.reply);
        self.show();
        Ok(ending)
    }

    /// Reads to the end of the body, past the reply's own end, so that the connection can be used again.
    fn stream(&mut self, mut events: sse::EventReader, decoder: &mut dyn Decode) -> Result<StreamEnd, StreamError> {
        let (mut bytes, mut decoded) = (0, Ok(()));
        let lost = loop {
            let more = events.read(|event| {
                bytes += event.data.len();
                if decoded.is_ok() && !event.data.trim().is_empty() {
                    decoded = decoder.event(event.data, &mut self.reply);
                }
            });
            self.show();
            std::mem::replace(&mut decoded, Ok(()))?;
            if bytes > MAX_STREAM_BYTES || self.reply.is_too_large() {
                return Err(StreamError::TooLarge);
            }
            match more {
                Ok(true) => {}
                Ok(false) => break None,
                Err(error) => break Some(error),
            }
        };
        if let Some(ending) = self.reply.ending.take() {
            return Ok(ending);
        }

        // An error, or a whole reply, may come as plain JSON in place of events.
        let stray = events.stray();
        let stray = stray.trim();
        if stray.starts_with('{')
            && decoder.event(stray, &mut self.reply).is_ok()
            && let Some(ending) = self.reply.ending.take()
        {
            return Ok(ending);
        }
        Err(match lost {
            _ if stray.contains("\"error\"") => StreamError::Reported(stray.into()),
            Some(error) => StreamError::Malformed(format!("the stream broke off: {error}")),
            None if bytes == 0 && !stray.is_empty() => {
                let setting = &self.upstream.endpoint.url_variable;
                StreamError::Malformed(format!("the answer is not an event stream (check {setting}): {stray}"))
            }
            None => StreamError::Malformed("the stream ended before the reply was whole".into()),
        })
    }

    fn show(&mut self) {
        self.meter.record(self.reply.tokens, self.reply.response_bytes());
        if !self.reply.unsent_text.is_empty() {
            self.thinking.push(&self.reply.unsent_text, &mut self.on_text);
            self.reply.unsent_text.clear();
        }
    }
}
