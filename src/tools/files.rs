//! The workspace.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::documents::{self, MAX_BYTES, Selection, SourceFile};
use super::{Builtin, Context, Effect, ToolOutcome, Touches};
use crate::session::policy::Need;

/// Each write holds a thread until the disk has synced, and more at once are no faster.
static WRITERS: Semaphore = Semaphore::const_new(16);

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    #[serde(flatten)]
    selection: Selection,
}

/// The same for each way to spell a path.
fn in_workspace(path: &str) -> PathBuf {
    Path::new("/workspace").join(path.trim())
}

impl Builtin for ReadFile {
    const NAME: &'static str = "read_file";
    const DESCRIPTION: &'static str = "Reads a workspace file: text, PDF, spreadsheet, DOCX, PPTX, EPUB or email.";
    const NEED: Need = Need::Sandbox;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        // Small models fill in every argument, and a part of the file would then take the place of all of it.
        if self.selection.save_as.as_deref().is_some_and(|target| in_workspace(target) == in_workspace(&self.path)) {
            return Err(
                "saveAs would replace the file itself. Leave it out to read the file, or give another path.".into()
            );
        }
        let (workspace, path) = (cx.workspace(), self.path.clone());
        let bytes = cx.blocking(move || workspace.read(&path, MAX_BYTES)).await?;
        let reading = documents::read(&cx, SourceFile::named(&self.path, bytes.into()), &self.selection).await?;
        let text = reading.answer(&cx, &self.selection).await?;
        Ok(if text.is_empty() { "[The file is empty.]".into() } else { text }.into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    #[schemars(length(min = 0))]
    content: String,
}

impl Builtin for WriteFile {
    const NAME: &'static str = "write_file";
    const DESCRIPTION: &'static str = "Makes or replaces a workspace text file, and its folders.";
    const NEED: Need = Need::Sandbox;
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let workspace = cx.workspace();
        let done = format!("Wrote {} bytes to {}.", self.content.len(), self.path);
        let _permit = WRITERS.acquire().await?;
        cx.blocking(move || workspace.write(&self.path, self.content.as_bytes())).await?;
        Ok(done.into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListFiles {
    /// A folder.
    path: Option<String>,
}

impl Builtin for ListFiles {
    const NAME: &'static str = "list_files";
    const DESCRIPTION: &'static str = "Lists the workspace's files with their sizes.";
    const NEED: Need = Need::Sandbox;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let workspace = cx.workspace();
        let listing = cx.blocking(move || workspace.list(self.path.as_deref().unwrap_or(""))).await?;
        let mut text = String::new();
        for file in &listing.files {
            writeln!(text, "{} ({} bytes)", file.path, file.bytes)?;
        }
        if listing.truncated {
            text.push_str("There are more files; list one folder to see them.");
        } else if text.is_empty() {
            text.push_str("There are no files.");
        }
        Ok(text.into())
    }
}
