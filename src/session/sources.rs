//! Where a value's fields were seen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many of a value's figures, dates, addresses, ids and short strings the turn saw in a page, a file or a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceSummary {
    pub checked: usize,
    pub seen: usize,
    /// JSON Pointers of the first hundred that it did not.
    pub unseen: Vec<String>,
}

/// One checked field, as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldSource {
    pub pointer: String,
    /// `None` if it was not seen.
    pub from: Option<String>,
    pub is_file: bool,
    pub excerpt: Option<Excerpt>,
}

/// The text before a match, the match, and the text after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt(pub String, pub String, pub String);
