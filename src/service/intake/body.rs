//! A request body, as people really send it.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::field::Field;
use crate::schema::punctuation;
use crate::service::{Error, MAX_FILE_BYTES, Result};

const MAX_BODY_BYTES: usize = 8 << 20;
/// The body, and on top of it the most files in base64.
pub const MAX_REQUEST_BYTES: usize = MAX_BODY_BYTES + MAX_FILE_BYTES / 3 * 4 + 4;
/// Parsed, a value of two bytes takes some hundreds. The longest transcript allowed has about 60,000.
const MAX_VALUES: usize = 200_000;
/// Every lifecycle event and webhook repeats it.
const MAX_METADATA_BYTES: usize = 32 * 1024;

pub struct Body {
    fields: IndexMap<String, Value>,
    /// As sent, so that numbers of any size come back the same.
    metadata: Option<String>,
}

impl Body {
    pub fn too_large() -> Error {
        let (body, files) = (MAX_BODY_BYTES >> 20, MAX_FILE_BYTES >> 20);
        Error::TooLarge(format!("the request body is over its limit of {body} MiB (files may add {files} MiB)"))
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if text.len() > MAX_VALUES && count_values(&text) > MAX_VALUES {
            return Err(Error::TooLarge(format!("the request body is over its limit of {MAX_VALUES} JSON values")));
        }
        let fields = serde_json::from_str::<IndexMap<String, &RawValue>>(&text);
        let files = fields.as_ref().ok().and_then(|fields| fields.get("files")).map_or(0, |files| files.get().len());
        if text.len() - files > MAX_BODY_BYTES {
            return Err(Self::too_large());
        }
        if is_malformed {
            return Err(Error::invalid("body", "is not valid UTF-8; save or send it in that encoding"));
        }
        let fields = fields.map_err(|error| match error.is_data() {
            true => Error::invalid("body", "must be a JSON object"),
            false => Error::invalid("body", format!("is not valid JSON: {error}")),
        })?;
        // JSON strings hold no raw line break, so this only joins a pretty-printed value.
        let metadata = fields
            .get("metadata")
            .map(|raw| raw.get().split(['\r', '\n']).map(|line| line.trim_matches([' ', '\t'])).collect());
        let parsed = fields.into_iter().map(|(name, raw)| match serde_json::from_str(raw.get()) {
            Ok(value) => Ok((name, value)),
            Err(error) if error.to_string().starts_with("recursion limit") => {
                Err(Error::invalid(&name, "is nested deeper than the limit of 127 levels"))
            }
            Err(error) => Err(Error::invalid(&name, format!("is not valid JSON: {error}"))),
        });
        Ok(Self { fields: parsed.collect::<Result<_>>()?, metadata })
    }

    /// `None` for `null` too.
    pub(super) fn get(&self, name: &str) -> Option<Field<'_>> {
        self.get_even_null(name).filter(|field| !field.value.is_null())
    }

    pub(super) fn get_even_null(&self, name: &str) -> Option<Field<'_>> {
        self.fields.get(name).map(|value| Field { path: name.into(), value })
    }

    pub(super) fn require(&self, name: &str) -> Result<Field<'_>> {
        self.get(name).ok_or_else(|| Error::invalid(name, "is required"))
    }

    pub(super) fn metadata(&self) -> Result<Box<RawValue>> {
        let given = self.get("metadata").map(|field| field.entries().map(drop)).transpose()?;
        let text = given.and(self.metadata.clone()).unwrap_or_else(|| "{}".into());
        if text.len() > MAX_METADATA_BYTES {
            return Err(Error::invalid("metadata", format!("must be at most {} KiB", MAX_METADATA_BYTES >> 10)));
        }
        RawValue::from_string(text).map_err(Error::internal)
    }

    /// Unknown fields are ignored, but not one that was plainly meant as a known one.
    pub(super) fn refuse_respellings(&self, known: &[&str]) -> Result<()> {
        let letters =
            |name: &str| name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
        for name in self.fields.keys().filter(|name| !known.contains(&name.as_str())) {
            let spelling = letters(name);
            if spelling == "doneschema" {
                return Err(Error::invalid(name, "is retired; use outputSchema"));
            }
            if let Some(meant) = known.iter().find(|known| letters(known) == spelling) {
                return Err(Error::invalid(name, format!("unknown field; did you mean {meant}?")));
            }
        }
        Ok(())
    }
}

/// About how many values a JSON text holds, found without building any.
fn count_values(json: &str) -> usize {
    punctuation(json).filter(|mark| b",[{".contains(mark)).count()
}
