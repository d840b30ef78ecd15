//! Server-sent events, parsed by the HTML standard's rules.

use std::io::Read;
use std::time::Duration;

use super::{Error, Response};

/// Room for an MCP result that carries images.
pub const MAX_EVENT_BYTES: usize = 32 * 1024 * 1024;
const MAX_STRAY_BYTES: usize = 16 * 1024;
/// The read buffer starts at the first size, and doubles up to the second while reads fill it.
const READ_SIZE: usize = 4 * 1024;
const BULK_READ_SIZE: usize = 32 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ServerEvent<'a> {
    /// `message` where the stream names none.
    pub name: &'a str,
    /// This event's own `id` field. [`Parser::last_id`] has the one to resume from.
    pub id: Option<&'a str>,
    pub data: &'a str,
}

/// Reads the events of a response.
pub struct EventReader {
    response: Response,
    buffer: Vec<u8>,
    parser: Parser,
}

impl EventReader {
    pub(super) fn new(response: Response) -> Self {
        Self { response, buffer: vec![0; READ_SIZE], parser: Parser::default() }
    }

    /// Blocks for one network read and calls `each` for every event that it completes. False at the
    /// end of the body.
    pub fn read(&mut self, each: impl FnMut(ServerEvent<'_>)) -> Result<bool, Error> {
        match self.response.read(&mut self.buffer) {
            Ok(amount @ 1..) => {
                self.parser.feed(&self.buffer[..amount], each)?;
                if amount == self.buffer.len() {
                    self.buffer.resize(BULK_READ_SIZE.min(amount * 2), 0);
                }
                Ok(true)
            }
            ended => {
                self.parser.finish();
                Ok(ended.map(|_| false)?)
            }
        }
    }

    /// See [`Parser::stray`].
    pub fn stray(&self) -> &str {
        self.parser.stray()
    }

    pub fn parser(&self) -> &Parser {
        &self.parser
    }
}

/// Turns bytes into events, the same ones however the bytes are cut. Its buffers are reused from
/// one event to the next.
#[derive(Debug, Default)]
pub struct Parser {
    /// The start of a line whose end has not arrived.
    partial: Vec<u8>,
    past_first_line: bool,
    after_cr: bool,
    name: String,
    data: String,
    id: String,
    has_id: bool,
    last_id: String,
    retry: Option<Duration>,
    stray: String,
}

impl Parser {
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(ServerEvent<'_>)) -> Result<(), Error> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let line = &bytes[..end.unwrap_or(bytes.len())];
            if self.data.len() + self.partial.len() + line.len() > MAX_EVENT_BYTES {
                return Err(Error::TooLarge { limit: MAX_EVENT_BYTES });
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(line);
                break;
            };
            self.end_line(line, &mut each);
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    /// Ends the stream. An unfinished event is dropped, but a last stray line is kept.
    pub fn finish(&mut self) {
        if !self.partial.is_empty() {
            self.end_line(&[], &mut |_| {});
        }
    }

    /// The first 16 KiB of the lines that were neither fields nor comments. Gemini sends its errors so.
    pub fn stray(&self) -> &str {
        &self.stray
    }

    /// The value for `Last-Event-ID`.
    pub fn last_id(&self) -> Option<&str> {
        Some(self.last_id.as_str()).filter(|id| !id.is_empty())
    }

    /// How long the server asked its clients to wait before they reconnect.
    pub fn retry(&self) -> Option<Duration> {
        self.retry
    }

    fn end_line(&mut self, rest: &[u8], each: &mut impl FnMut(ServerEvent<'_>)) {
        if self.partial.is_empty() {
            return self.line(rest, each);
        }
        let mut line = std::mem::take(&mut self.partial);
        line.extend_from_slice(rest);
        self.line(&line, each);
        line.clear();
        self.partial = line;
    }

    fn line(&mut self, line: &[u8], each: &mut impl FnMut(ServerEvent<'_>)) {
        // The strict check is several times faster on valid text.
        let text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
        let mut line = &*text;
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix('\u{feff}').unwrap_or(line);
        }
        if line.is_empty() {
            return self.dispatch(each);
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.data.extend([value, "\n"]),
            "event" => value.clone_into(&mut self.name),
            "id" if !value.contains('\0') => {
                value.clone_into(&mut self.id);
                self.has_id = true;
            }
            "retry" if !value.starts_with('+') => {
                self.retry = value.parse().ok().map(Duration::from_millis).or(self.retry);
            }
            "" | "id" | "retry" => {}
            _ => {
                for text in [line, "\n"] {
                    self.stray.push_str(&text[..text.floor_char_boundary(MAX_STRAY_BYTES - self.stray.len())]);
                }
            }
        }
    }

    fn dispatch(&mut self, each: &mut impl FnMut(ServerEvent<'_>)) {
        let id = std::mem::take(&mut self.has_id).then_some(self.id.as_str());
        if let Some(id) = id {
            id.clone_into(&mut self.last_id);
        }
        if let Some(data) = self.data.strip_suffix('\n') {
            each(ServerEvent { name: if self.name.is_empty() { "message" } else { &self.name }, id, data });
        }
        self.name.clear();
        self.data.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each event as `name|id|data`, and the stray text.
    fn parse<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<String>, String) {
        let (mut parser, mut events) = (Parser::default(), Vec::new());
        for chunk in chunks {
            parser.feed(chunk, |e| events.push(format!("{}|{}|{}", e.name, e.id.unwrap_or("-"), e.data))).unwrap();
        }
        parser.finish();
        (events, parser.stray().into())
    }

    #[test]
    fn fields_follow_the_standard() {
        for (stream, expected) in [
            ("data: a\ndata:b\ndata:  c\n\n", &["message|-|a\nb\n c"][..]),
            ("\u{feff}event: x\r\nid: 7\r\ndata: {\"a\":1}\r\n\r\ndata: y\r\r", &["x|7|{\"a\":1}", "message|-|y"]),
            (": ping\n\nevent: lost\n\ndata\n\ndata\ndata\n\n", &["message|-|", "message|-|\n"]),
            ("id: a\0b\ndata: x\n\n", &["message|-|x"]),
            ("data: whole\n\ndata: cut\n", &["message|-|whole"]),
        ] {
            assert_eq!(parse([stream.as_bytes()]), (expected.iter().map(|e| e.to_string()).collect(), String::new()));
        }
        assert_eq!(parse([&b"data: \xff\n\n"[..]]).0, ["message|-|\u{fffd}"]);
    }

    #[test]
    fn the_resume_point_moves_only_with_whole_events() {
        let mut parser = Parser::default();
        parser.feed(b"retry: 250\nretry: soon\nid: 1\n\ndata: x\n\nid: 2\ndata: cut", |_| {}).unwrap();
        assert_eq!((parser.last_id(), parser.retry()), (Some("1"), Some(Duration::from_millis(250))));
    }

    #[test]
    fn text_outside_the_framing_is_kept_within_bounds() {
        let error = "{\n  \"error\": {\"code\": 503}\n}";
        assert_eq!(parse([b"data: x\n\n", error.as_bytes()]), (vec!["message|-|x".into()], format!("{error}\n")));
        assert!(parse(["東京\n".repeat(50_000).as_bytes()]).1.len() <= 16 * 1024);
    }

    #[test]
    fn an_endless_event_is_refused() {
        for piece in ["x".repeat(1 << 20), format!("data: {}\n", "x".repeat(1 << 20))] {
            let mut parser = Parser::default();
            let outcome = (0..=MAX_EVENT_BYTES >> 20).try_for_each(|_| parser.feed(piece.as_bytes(), |_| {}));
            assert!(matches!(outcome, Err(Error::TooLarge { .. })));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_chunking_gives_the_same_events(
            pieces in prop::collection::vec(prop::sample::select(
                &["data:", "data", "event:", "id:", ":", " ", "\n", "\n\n", "\r", "\r\n", "\u{feff}", "né", "東京", "🙂"][..]
            ), 0..60),
            size in 1..9usize,
        ) {
            let stream = pieces.concat();
            prop_assert_eq!(parse(stream.as_bytes().chunks(size)), parse([stream.as_bytes()]));
        }
    }
}
