//! Saves data to the workspace, so that it does not have to pass through the model.

use bytes::Bytes;
use serde::Serialize;

use super::files::WriteFile;
use super::{Builtin, Context, ToolError};
use crate::session::text::excerpt;

const PREVIEW_LINES: usize = 5;
const PREVIEW_LINE_BYTES: usize = 300;

impl Context {
    /// Writes the file, and returns its path, size and first lines for the model.
    pub async fn save_as(&self, path: &str, bytes: Bytes) -> Result<String, ToolError> {
        // This also holds where `write_file` needs an approval, which a save must not get round.
        if self.tool(WriteFile::NAME).is_none() {
            return Err("saveAs needs a workspace that can be written, and this turn has none.".into());
        }
        let (workspace, path) = (self.workspace(), path.to_owned());
        self.blocking(move || workspace.write(&path, &bytes).map(|()| describe(&path, &bytes))).await
    }
}

fn describe(path: &str, bytes: &[u8]) -> String {
    let saved = format!("Saved {} bytes to {path}", bytes.len());
    let start = &bytes[..bytes.len().min(64 << 10)];
    if start.is_empty() || start.contains(&0) || start.starts_with(b"%PDF-") {
        return saved + ".";
    }
    let count = memchr::memchr_iter(b'\n', bytes).count() + usize::from(!bytes.ends_with(b"\n"));
    let start = String::from_utf8_lossy(start);
    let lines: Vec<_> = start.lines().take(PREVIEW_LINES).map(|line| excerpt(line, PREVIEW_LINE_BYTES)).collect();
    let which =
        if count > lines.len() { format!("The first {} of {count} lines", lines.len()) } else { "It holds".into() };
    format!("{saved}. {which}:\n{}", lines.join("\n"))
}

/// A JSON array with one row on each line.
pub fn json_lines(rows: &[impl Serialize]) -> Bytes {
    let rows: Vec<_> = rows.iter().filter_map(|row| serde_json::to_string(row).ok()).collect();
    format!("[{}]\n", rows.join(",\n")).into()
}
