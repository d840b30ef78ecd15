//! The arguments that `read_file` and `fetch_url` share. Their comments go to the model with every request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MAX_READ_BYTES;

/// Roughly what a call without a `count` gives of a document that is too long to come whole.
const PREVIEW_BYTES: usize = 16_000;

/// Which part of a document to read, and whether to save it instead.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub page: Option<u32>,
    pub sheet: Option<String>,
    /// First row or line, from 1.
    pub row: Option<u32>,
    /// How many pages, rows or lines.
    pub count: Option<u32>,
    /// An email's, by number.
    pub attachment: Option<u32>,
    /// Workspace path to save to instead. A .json path gets a table, sheet or CSV as rows.
    pub save_as: Option<String>,
    /// Which one to save, from 1.
    pub table: Option<u32>,
    /// Whether a web page comes with nothing left out. Only `fetch_url` offers it.
    #[schemars(skip)]
    #[serde(default)]
    pub full: bool,
}

impl Selection {
    pub(super) fn first_row(&self) -> u32 {
        self.row.unwrap_or(1).max(1)
    }

    pub(super) fn count(&self) -> Option<usize> {
        self.count.filter(|&count| count > 0).map(|count| count as usize)
    }

    pub(super) fn save_path(&self) -> Option<&str> {
        self.save_as.as_deref().map(str::trim).filter(|path| !path.is_empty())
    }

    pub(super) fn wants_rows(&self) -> bool {
        self.save_path()
            .is_some_and(|path| path.to_lowercase().ends_with(".json") || self.table.is_some_and(|table| table > 0))
    }

    /// After how many bytes to stop, in a document of `total` bytes.
    pub(super) fn byte_limit(&self, total: usize) -> usize {
        let fits_whole = self.first_row() == 1 && total <= MAX_READ_BYTES;
        if fits_whole || self.count().is_some() { MAX_READ_BYTES } else { PREVIEW_BYTES }
    }
}
