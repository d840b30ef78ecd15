//! A script that stands in for the model, and what its results must keep to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SessionId, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recipe {
    /// As for `browser_execute`.
    pub code: String,
    /// The session whose value it was checked against, and when.
    pub session_id: SessionId,
    pub created_at: Timestamp,
    /// How many values it has given since.
    pub uses: u32,
}

/// Counts by field, where a field is a JSON Pointer with `*` for any item of a list.
pub type Tally = BTreeMap<String, usize>;

/// What a value that the model gave was like.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub filled: Tally,
    /// Null, zero or empty: what a script gets from a selector that has gone wrong.
    pub empty: Tally,
    /// Not on the page, as a sum is not.
    pub unseen: Tally,
    pub struck_out: Tally,
    /// The words that each field stood among, by its pointer.
    pub labels: BTreeMap<String, Vec<String>>,
    /// The page's first words, if it showed no field to know it by.
    pub page_words: Vec<String>,
    /// At how many addresses it read a page.
    #[serde(default)]
    pub addresses: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptRecipe {
    pub recipe: Recipe,
    /// The work and the input that it was written for.
    pub basis: String,
    pub baseline: Baseline,
}
