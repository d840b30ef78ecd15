//! Shows the model the open page, or what a script has changed on it.

use std::sync::Arc;

use super::open::{OpenPage, STUB};
use crate::tools::{Context, ToolError, ToolOutcome};
use crate::view::{self, PART_BYTES};

/// The view that the model's knowledge of the page rests on.
#[derive(Clone)]
pub(super) struct LastView {
    document: String,
    text: Arc<str>,
}

impl Context {
    /// One part of the open page's view, from 1. With no page open, it first opens the session's target.
    pub async fn view_page(&self, part: usize) -> ToolOutcome {
        let open = self.open_page(None).await?;
        let view = open.view_part(part).await;
        open.finish_read(view.map(Into::into)).await
    }
}

impl OpenPage<'_> {
    fn last_view(&self) -> Option<Arc<str>> {
        let last = self.cx.browsing.last_view.lock().clone()?;
        (last.document == self.document_key()).then_some(last.text)
    }

    fn document_key(&self) -> String {
        format!("{} {}", self.page.id(), self.page.document_id())
    }

    async fn read_view(&self) -> Result<Arc<str>, ToolError> {
        let text: Arc<str> = self.browser.view(&self.page).await?.into();
        *self.cx.browsing.last_view.lock() = Some(LastView { document: self.document_key(), text: text.clone() });
        Ok(text)
    }

    /// Parts count from 1. Later ones come from the same reading as the first, so that no row falls between two.
    async fn view_part(&self, number: usize) -> Result<String, ToolError> {
        self.require_page().await?;
        let text = match self.last_view().filter(|_| number > 1) {
            Some(text) => text,
            None => {
                self.page.load_lazy_content(0.0).await?;
                self.page.wait_until_stable().await;
                self.read_view().await?
            }
        };
        if self.recheck_stub().await {
            return Err(format!("The page was not read: {STUB}. fetch_url gives the data that it embeds.").into());
        } else if text.is_empty() {
            return Ok("The page shows nothing.".into());
        }
        let mut parts = self.cx.blocking(move || Ok::<_, ToolError>(view::parts(&text, PART_BYTES))).await?;
        let count = parts.len();
        let part = parts.drain(..).nth(number - 1).ok_or_else(|| format!("The view's last part is {count}."))?;
        Ok(match count {
            1 => part,
            _ if number == count => format!("{part}\n[Part {number} of {count}.]"),
            _ => format!("{part}\n[Part {number} of {count}. browser_search {{\"part\":{}}} goes on.]", number + 1),
        })
    }

    /// Makes sure that there is a view to compare with after a script.
    pub(super) async fn remember_view(&self) {
        if self.last_view().is_none() {
            let _ = self.read_view().await;
        }
    }

    /// What has changed since the last view, in at most `max_bytes`. A new document is shown as a view.
    pub(super) async fn changes(&self, max_bytes: usize) -> Result<Option<String>, ToolError> {
        let Some(before) = self.last_view() else { return self.start_of_view(max_bytes).await.map(Some) };
        let after = self.read_view().await?;
        let compare = move || {
            let changes = view::changes(&before, &after);
            Ok::<_, ToolError>(match changes.len() {
                0 => None,
                length if length > after.len().max(1000) => Some(shortened("The page now", &after, max_bytes)),
                _ => Some(shortened("The page changed", &changes, max_bytes)),
            })
        };
        self.cx.blocking(compare).await
    }

    pub(super) async fn start_of_view(&self, max_bytes: usize) -> Result<String, ToolError> {
        let text = self.read_view().await?;
        Ok(if text.is_empty() { "The page shows nothing.".into() } else { shortened("The page now", &text, max_bytes) })
    }
}

fn shortened(heading: &str, text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return format!("{heading}:\n{text}");
    }
    let start = view::parts(&text[..text.ceil_char_boundary(2 * max_bytes)], max_bytes).swap_remove(0);
    format!(
        "{heading}:\n{start}\n[{} more bytes are left out. browser_search gives the whole view.]",
        text.len() - start.len()
    )
}
