//! What Errand reads for the model without being asked, through the tools that the turn is offered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::documents::MAX_BYTES;
use super::files::ReadFile;
use super::{Builtin, Context, Output, ToolError, provenance};
use crate::sandbox::waiting;
use crate::session::text::decode;
use crate::session::{AttachedFile, ToolCall, ToolResult};

/// The most text of one attachment, and of all, that is shown unasked.
const MAX_TEXT_BYTES: usize = 16 * 1024;
const MAX_TOTAL_BYTES: usize = 32 * 1024;
/// A turn that may never need a browser is not held up for longer by others that have one.
const MAX_WAIT_FOR_BROWSER: Duration = Duration::from_secs(10);

impl Context {
    /// `None` if the turn does not have that tool.
    pub async fn preload(self: &Arc<Self>, name: &str, input: Value, subject: &str) -> Option<ToolResult> {
        let (tool, began) = (self.tool(name)?, Instant::now());
        let call = ToolCall {
            call_id: format!("preloaded-{}", hex::encode(rand::random::<[u8; 4]>())),
            name: name.into(),
            input,
        };
        let result = match tool.call(&call.input, self.clone()).await {
            Ok(Output::Content { text, .. }) => call.answer(text),
            Ok(Output::Command(_)) => return None,
            Err(ToolError(why)) => call.fail(why),
        };
        Some(ToolResult { preloaded: Some(subject.into()), duration_ms: began.elapsed().as_millis() as u64, ..result })
    }

    /// The target as the browser shows it. Without a free browser, or for a document that it cannot show, as it is fetched.
    pub async fn preload_target(self: &Arc<Self>) -> Option<ToolResult> {
        let url = self.session.profile.target_url.as_deref()?;
        let shown = self.session.profile.redactor().text(url.into());
        let queued = watch::Sender::new(0);
        let out_of_patience = async {
            tokio::time::sleep(MAX_WAIT_FOR_BROWSER).await;
            drop(queued.subscribe().wait_for(|queued| *queued > 0).await);
        };
        let view = tokio::select! {
            view = waiting::counted(queued.clone(), self.preload("browser_search", json!({}), &shown)) => view,
            () = out_of_patience => None,
        };
        if view.as_ref().is_some_and(|view| !view.is_error) {
            return view;
        }
        // The model's own first call then tries the target again.
        self.release_browser().await;
        self.preload("fetch_url", json!({ "url": url }), &shown).await.or(view)
    }

    /// Whether a call may have read the target by a way that Errand cannot follow, such as `curl` or an MCP server.
    pub fn names_target(&self, call: &ToolCall) -> bool {
        let is_opaque = call.name == "run_shell" || call.name.starts_with("mcp_");
        let target = self.session.profile.target_url.as_deref().filter(|_| is_opaque);
        target.is_some_and(|url| provenance::arguments(call).contains(url.trim_end_matches('/')))
    }

    /// Those of these files whose text is short.
    pub async fn preload_files(self: &Arc<Self>, paths: &[String]) -> Vec<ToolResult> {
        let (mut shown, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
        for path in paths {
            let read = self.preload("read_file", json!({ "path": path }), path).await;
            if let Some(read) = read.filter(|read| !read.is_error && read.output.len() <= room.min(MAX_TEXT_BYTES)) {
                room -= read.output.len();
                shown.push(read);
            }
        }
        shown
    }

    /// An attachment's text, if the workspace still has the file as it was sent. The tool policy does not apply, since
    /// no model is shown it.
    pub async fn attachment_text(self: &Arc<Self>, attached: &AttachedFile) -> Option<String> {
        let (workspace, AttachedFile { path, sha256 }) = (self.workspace(), attached.clone());
        let redactor = self.session.profile.redactor();
        let read = move || {
            let bytes = workspace.read(&path, MAX_BYTES)?;
            let is_plain = !bytes.contains(&0) && !bytes.starts_with(b"%PDF");
            let is_unchanged = hex::encode(Sha256::digest(&bytes)) == sha256;
            Ok::<_, ToolError>(is_unchanged.then(|| is_plain.then(|| redactor.text(decode(&bytes, None).into()))))
        };
        if let Some(plain) = self.blocking(read).await.ok()?? {
            return Some(plain);
        }
        let document: ReadFile = serde_json::from_value(json!({ "path": attached.path })).ok()?;
        // Boxed, or every run would carry room for this large and rare future.
        match Box::pin(document.run(self.clone())).await.ok()? {
            Output::Content { text, .. } => Some(self.session.profile.redactor().text(provenance::without_notes(text))),
            Output::Command(_) => None,
        }
    }
}
