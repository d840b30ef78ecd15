//! Reading a JSON body or a query into a request type.
//!
//! serde_json's own errors quote the value, which may be a secret, and name a missing field only in their text. So
//! the types are filled through a thin deserializer whose errors are data.

use std::fmt::Display;

use indexmap::IndexMap;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use crate::schema::punctuation;
use crate::service::{Error, MAX_FILE_BYTES, Result};
use crate::session::text::excerpt;

const MAX_BODY_BYTES: usize = 8 << 20;
/// The body, and on top of it the most files in base64.
pub const MAX_REQUEST_BYTES: usize = MAX_BODY_BYTES + MAX_FILE_BYTES / 3 * 4 + 4;
/// A parsed value takes some hundred bytes, however short its text. The longest transcript allowed has about 60,000.
const MAX_VALUES: usize = 200_000;
const MAX_DEPTH: usize = 127;
/// Advice for mistakes in `messages`, by the last key of their path.
const HINTS: [(&str, &str); 3] = [
    (".role", "; instructions go in systemPrompt"),
    (".parts", r#", as [{"type": "text", "text": "…"}]"#),
    (".type", "; documents and pictures go in files"),
];

pub fn too_large() -> Error {
    let (body, files) = (MAX_BODY_BYTES >> 20, MAX_FILE_BYTES >> 20);
    Error::TooLarge(format!("the request body is over its limit of {body} MiB (files may add {files} MiB)"))
}

/// An empty body counts as an empty object.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.trim().is_empty() {
        return fill(Input::Body("{}")).map_err(|_| Error::invalid("body", "is not valid JSON: it is empty"));
    }
    if text.len() > MAX_VALUES && punctuation(&text).filter(|mark| b",[{".contains(mark)).count() > MAX_VALUES {
        return Err(Error::TooLarge(format!("the request body is over its limit of {MAX_VALUES} JSON values")));
    }
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(&text).unwrap_or_default();
    if text.len() - fields.get("files").map_or(0, |files| files.get().len()) > MAX_BODY_BYTES {
        return Err(too_large());
    }
    if is_malformed {
        return Err(Error::invalid("body", "is not valid UTF-8; save or send it in that encoding"));
    }
    match fields.iter().find(|(_, value)| is_too_deep(value.get())) {
        Some((name, _)) => Err(Error::invalid(name, format!("is nested deeper than the limit of {MAX_DEPTH} levels"))),
        None => fill(Input::Body(&text)),
    }
}

/// A blank value, as an unused form field sends, counts as absent. Of two with one name, the last counts.
pub fn from_query<'a, T: DeserializeOwned>(pairs: impl IntoIterator<Item = &'a (String, String)>) -> Result<T> {
    let given = pairs.into_iter().filter(|(_, value)| !value.trim().is_empty());
    let given: IndexMap<_, _> = given.map(|(name, value)| (name.as_str(), Input::Parameter(value))).collect();
    fill(MapDeserializer::new(given.into_iter()))
}

fn is_too_deep(json: &str) -> bool {
    let mut depth = 0;
    punctuation(json).any(|mark| {
        depth = depth + usize::from(b"[{".contains(&mark)) - usize::from(b"]}".contains(&mark));
        depth > MAX_DEPTH
    })
}

fn fill<'de, T: Deserialize<'de>>(input: impl Deserializer<'de, Error = Mismatch>) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let Mismatch { key, problem } = error.inner();
        let segments = error.path().iter().map(|segment| match segment {
            Segment::Map { key } => format!(".{}", excerpt(key, 64)),
            other => other.to_string(),
        });
        let path: String = segments.chain(key.iter().map(|key| format!(".{key}"))).collect();
        let hint = HINTS.iter().find(|(end, _)| path.starts_with(".messages[") && path.ends_with(end));
        Error::invalid(path.strip_prefix('.').unwrap_or("body"), format!("{problem}{}", hint.map_or("", |it| it.1)))
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
struct Mismatch {
    /// Set when the fault is in a key of the object being read, not in the object itself.
    key: Option<String>,
    problem: String,
}

impl de::Error for Mismatch {
    fn custom<T: Display>(problem: T) -> Self {
        Self { key: None, problem: problem.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { key: Some(field.into()), problem: "is required".into() }
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown key; the known ones are {}", known.join(", ")))
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("must be \"{}\"", known.join("\" or \"")))
    }
}

/// Unknown fields are ignored, but not one that was plainly meant as a known one.
fn respelling(name: &str, known: &[&str]) -> Option<Mismatch> {
    if known.contains(&name) {
        return None;
    }
    let letters = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    let spelling = letters(name);
    let problem = match known.iter().find(|known| letters(known) == spelling) {
        Some(meant) => format!("unknown field; did you mean {meant}?"),
        None if spelling == "doneschema" && known.contains(&"messages") => "is retired; use outputSchema".into(),
        _ => return None,
    };
    Some(Mismatch { key: Some(name.into()), problem })
}

/// Text that is parsed only once its type is known.
#[derive(Clone, Copy)]
enum Input<'de> {
    Body(&'de str),
    Json(&'de str),
    Parameter(&'de str),
}

type Parsed<T> = std::result::Result<T, Mismatch>;

impl<'de> Input<'de> {
    fn text(self) -> &'de str {
        let (Self::Body(text) | Self::Json(text) | Self::Parameter(text)) = self;
        text
    }

    fn read<T: Deserialize<'de>>(self, expected: &str) -> Parsed<T> {
        serde_json::from_str(self.text()).map_err(|error| match self {
            Self::Json("null") => Mismatch::custom("is required"),
            Self::Body(_) | Self::Json(_) if !error.is_data() => not_json(error),
            _ => Mismatch::custom(format!("must be {expected}")),
        })
    }
}

fn not_json(error: serde_json::Error) -> Mismatch {
    Mismatch::custom(format!("is not valid JSON: {error}"))
}

impl<'de> IntoDeserializer<'de, Mismatch> for Input<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Input<'de> {
    type Error = Mismatch;

    forward_to_deserialize_any!(i8 i16 i32 u8 u16 u32 u64 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        match self {
            Self::Parameter(text) => visitor.visit_str(text),
            _ => serde_json::Deserializer::from_str(self.text()).deserialize_any(visitor).map_err(not_json),
        }
    }

    /// This is how a `RawValue` gets its text.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Parsed<V::Value> {
        serde_json::Deserializer::from_str(self.text()).deserialize_newtype_struct(name, visitor).map_err(not_json)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        if matches!(self, Self::Json("null")) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_bool(self.read("a boolean")?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_f64(self.read("a number")?)
    }

    /// `2.0` counts, as in JSON Schema. One too large to hold becomes the largest that can be.
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        let number: f64 = self.read("an integer")?;
        if number.fract() == 0.0 {
            visitor.visit_i64(number as i64)
        } else {
            Err(Mismatch::custom("must be an integer"))
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_string(if let Self::Parameter(text) = self { text.into() } else { self.read("a string")? })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Parsed<V::Value> {
        let word = match self {
            Self::Parameter(text) => text.trim().to_ascii_lowercase(),
            _ => self.read("a string").unwrap_or_default(),
        };
        visitor.visit_enum(word.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        let items: Vec<&RawValue> = self.read("an array")?;
        visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(|item| Self::Json(item.get()))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Parsed<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, known: Names, visitor: V) -> Parsed<V::Value> {
        let is_body = matches!(self, Self::Body(_));
        let fields: IndexMap<String, &RawValue> = self.read(if is_body { "a JSON object" } else { "an object" })?;
        if is_body && let Some(mistake) = fields.keys().find_map(|name| respelling(name, known)) {
            return Err(mistake);
        }
        visitor.visit_map(MapDeserializer::new(fields.into_iter().map(|(name, raw)| (name, Self::Json(raw.get())))))
    }
}

#[cfg(test)]
mod tests {
    use super::super::CreateSession;
    use super::*;

    fn parse(fields: &str) -> Result<CreateSession> {
        from_json(format!(r#"{{"messages": [], {fields}}}"#).as_bytes())
    }

    #[test]
    fn what_was_left_out_stays_unset_and_numbers_stay_as_sent() {
        let request = parse(r#""limits": {"maxSteps": 2.0}, "source": null, "metadata": {"n": 1.50}"#).unwrap();
        assert_eq!((request.sub_agents, request.source), (None, None));
        assert_eq!(request.limits.map(|limits| (limits.max_steps, limits.max_tokens)), Some((Some(2), None)));
        assert_eq!(request.metadata.unwrap().get(), r#"{"n": 1.50}"#);
    }

    #[test]
    fn a_refusal_has_the_path_and_never_the_value() {
        for (fields, expected) in [
            (r#""siteAuth": [{"basic": "me:secret"}]"#, "siteAuth[0].basic: must be an object"),
            (r#""siteAuth": [{"cookies": {"a": 1234}}]"#, "siteAuth[0].cookies.a: must be a string"),
            (r#""capabilities": [true, true]"#, "capabilities: must be an object"),
            (r#""files": [{"text": ""}]"#, "files[0].path: is required"),
        ] {
            assert_eq!(parse(fields).err().unwrap().to_string(), expected);
        }
    }
}
