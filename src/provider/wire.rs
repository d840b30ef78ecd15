//! Small pieces of JSON that several dialects write or read.

use std::borrow::Cow;
use std::ops::Deref;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::session::{Effort, Image};

/// What OpenAI's two dialects call the response format.
pub const FORMAT_NAME: &str = "deliverable";

/// The longest tool name or call id that every provider takes.
const MAX_NAME: usize = 64;

/// A string of a stream event, borrowed unless it has escapes. A bare `Cow` inside an `Option` always copies.
#[derive(Default, Deserialize)]
pub struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An absent, null or empty string all mean the same in a stream.
pub fn non_empty<'a>(text: &'a Option<Str>) -> Option<&'a str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// Asks Claude to cache the prompt up to here.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub struct CacheControl {}

/// Effort as Responses and OpenRouter take it.
#[derive(Serialize)]
pub struct Reasoning {
    pub effort: Effort,
}

/// An image's bytes, encoded straight into the body.
pub struct Base64<'a>(pub &'a Image);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.0.bytes, &STANDARD))
    }
}

pub struct DataUrl<'a>(pub &'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let data = Base64Display::new(&self.0.bytes, &STANDARD);
        serializer.collect_str(&format_args!("data:{};base64,{data}", self.0.media_type))
    }
}

pub fn to_body(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("requests have only string keys")
}

pub fn to_raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("requests have only string keys")
}

/// A call id that every provider takes. One that is changed gets a hash of the original, so that it stays distinct.
pub fn portable_id(id: &str) -> Cow<'_, str> {
    if (1..=MAX_NAME).contains(&id.len()) && id.chars().all(is_portable) { id.into() } else { respell(id).into() }
}

/// The same for a tool's name, which Gemini also wants to start with a letter or an underscore.
pub fn portable_name(name: &str) -> Cow<'_, str> {
    if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        respell(&format!("_{name}")).into()
    } else {
        portable_id(name)
    }
}

fn is_portable(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn respell(name: &str) -> String {
    let hash = hex::encode(&Sha256::digest(name)[..4]);
    let stem: String =
        name.chars().map(|c| if is_portable(c) { c } else { '_' }).take(MAX_NAME - hash.len() - 1).collect();
    format!("{stem}_{hash}")
}
