//! Windows that a page opens: announcing those that may load, and closing those that may not.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Page;
use super::cdp::{CdpSession, ENDED};
use super::intercept::PAUSED;
use super::page::PageState;

/// A popup that has shown nothing by then may be meant to stay blank.
const BLANK_TIMEOUT: Duration = Duration::from_millis(500);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Tells the opener's listeners of a popup, once it shows what it was opened for, if anything.
pub(super) async fn announce(popup: Arc<Page>, opener: Arc<Page>) {
    let shown = |state: &PageState| state.frames.get(popup.id())?.navigated;
    if popup.until("the popup", BLANK_TIMEOUT, shown).await.is_err() {
        // A popup that is only slow answers no command until its navigation has ended.
        let _ = popup.session.call_within(FIRST_REQUEST_TIMEOUT, "Runtime.evaluate", json!({"expression": "0"})).await;
        popup.settle(FIRST_REQUEST_TIMEOUT).await;
    }
    opener.emit("popup", || json!({"id": popup.id()}));
}

/// Closes a paused popup with none of its requests sent.
///
/// Chromium lets a held request go when its page closes, so the popup stays until it has none left. An opener that can
/// send it elsewhere by name is given as `outlasting`, and is waited for too.
pub(super) fn refuse(popup: CdpSession, id: String, outlasting: Option<Arc<Page>>) {
    let asked = Arc::new(Notify::new());
    let signal = asked.clone();
    popup.listen(move |popup, event, params| {
        if event == PAUSED {
            abort_request(popup, params);
        }
        if event == PAUSED || event == ENDED {
            signal.notify_one();
        }
    });
    popup.send("Fetch.enable", json!({}));
    // A paused popup also pauses its opener.
    popup.send("Runtime.runIfWaitingForDebugger", json!({}));
    tokio::spawn(async move {
        let _ = tokio::time::timeout(FIRST_REQUEST_TIMEOUT, asked.notified()).await;
        if let Some(opener) = outlasting {
            let _ = opener.until("closing", Duration::MAX, |_| None::<()>).await;
        }
        let _ = popup.call("Page.stopLoading", json!({})).await;
        popup.other("").send("Target.closeTarget", json!({"targetId": id}));
    });
}

/// An aborted navigation, unlike a failed one, leaves the document in place.
pub(super) fn abort_request(session: &CdpSession, paused: &Value) {
    session.send("Fetch.failRequest", json!({"requestId": paused["requestId"], "errorReason": "Aborted"}));
}
