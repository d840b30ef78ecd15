//! Native dialogs block their page, so each is answered: by a script's listener, or else by rule.
//! The rule accepts `alert` and `beforeunload`, and dismisses `confirm` and `prompt`.

use serde_json::{Value, json};

use super::Page;
use super::cdp::JsonFields;
use crate::session::text::excerpt;

#[derive(Default)]
pub(super) struct Dialogs {
    /// A script is listening, and will answer.
    held: bool,
    opened: u64,
    /// Its kind and message.
    open: Option<(String, String)>,
}

impl Page {
    pub(super) fn dialog_opened(&self, dialog: &Value) {
        let (kind, message) = (dialog.text("type"), excerpt(dialog.text("message"), 500));
        let (held, number) = {
            let dialogs = &mut self.state.lock().dialogs;
            dialogs.open = Some((kind.into(), message.clone()));
            dialogs.opened += 1;
            (dialogs.held, dialogs.opened)
        };
        if held {
            self.emit(
                "dialog",
                || json!({"kind": kind, "message": message, "prompt": dialog["defaultPrompt"], "number": number}),
            );
        } else {
            self.answer_dialog(number, None, "");
        }
    }

    /// Answers that dialog if it is still open. Without `accept`, the rule decides.
    pub(super) fn answer_dialog(&self, number: u64, accept: Option<bool>, text: &str) {
        let open = {
            let dialogs = &mut self.state.lock().dialogs;
            if dialogs.opened == number { dialogs.open.take() } else { None }
        };
        let Some((kind, message)) = open else { return };
        let accepted = accept.unwrap_or(kind == "alert" || kind == "beforeunload");
        self.session.send("Page.handleJavaScriptDialog", json!({"accept": accepted, "promptText": text}));
        let quoted = if message.is_empty() { message } else { format!(" {}", json!(message)) };
        let outcome = match (accepted, accept) {
            (true, _) => "accepted.",
            (false, Some(_)) => "dismissed.",
            (false, None) => "dismissed. To accept one, start the script with page.on('dialog', d => d.accept()).",
        };
        self.notify(format!("The page's {kind} dialog{quoted} was {outcome}"));
    }

    /// Leaves dialogs to a script, or takes them back.
    pub(super) fn hold_dialogs(&self, hold: bool) {
        self.state.lock().dialogs.held = hold;
    }

    /// Takes dialogs back from a script that has ended, with one that it left open.
    pub(super) fn release_dialogs(&self) {
        self.hold_dialogs(false);
        let latest = self.state.lock().dialogs.opened;
        self.answer_dialog(latest, None, "");
    }
}
