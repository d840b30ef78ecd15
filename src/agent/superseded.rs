//! Page views and pictures that a newer one has replaced stop being sent, once that saves more than it costs.
//!
//! Changing a message loses the provider's cache from there on. So what could go is kept until sending it has cost as
//! much as the change would. The choice follows from the transcript alone, so a resumed run sends the same requests.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::transcript::tokens_of;
use crate::session::{Message, MessageId, Part, Role, ToolCall, ToolResult};
use crate::tools::provenance::{self, Medium};

/// In hundredths of the price of plain input: a token read from the cache, and one written to it again.
const READ_PRICE: u64 = 10;
const REWRITE_PRICE: u64 = 115;
const MIN_VIEW_BYTES: usize = 1000;

/// A page that is loaded again numbers its controls anew.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([( ])e[0-9]+([)\] ])").expect("it is fixed"));

#[derive(Default)]
pub struct Superseded {
    /// The newest message that has been looked at.
    through: MessageId,
    calls: HashMap<String, ToolCall>,
    page: String,
    /// Rises when pictures of one page stop being alike.
    scene: u32,
    /// The newest result that shows each thing.
    newest: HashMap<String, MessageId>,
    /// Shorter messages, to go in place of those with their ids.
    waiting: Vec<Message>,
    wasted: u64,
}

impl Superseded {
    /// Brings the history up to date for its next request. One that no cache serves can lose nothing.
    pub fn apply(&mut self, messages: &mut [Message], is_cached: bool) {
        let first = messages.partition_point(|message| message.id <= self.through);
        for at in first..messages.len() {
            self.note(&messages[..=at]);
            if messages.get(at + 1).is_none_or(|next| next.role == Role::Assistant) {
                self.weigh(&mut messages[..=at]);
            }
        }
        if !is_cached {
            self.replace(messages);
        }
    }

    /// Compaction has shortened or removed them itself.
    pub fn forget_through(&mut self, id: MessageId) {
        self.waiting.retain(|shorter| shorter.id > id);
    }

    fn note(&mut self, messages: &[Message]) {
        let Some(message) = messages.last() else { return };
        self.through = message.id;
        self.calls.extend(message.calls().map(|call| (call.call_id.clone(), call.clone())));
        let Some(result) = message.result() else { return };
        let input = self.calls.remove(&result.call_id).map(|call| call.input).unwrap_or_default();
        if Medium::of(&result.name) == Medium::Page {
            provenance::page_named(&result.output).inspect(|page| self.page = page.to_string());
            // A picture from before a variant, or of another part of the page, is still needed.
            let scrolls = input["code"].as_str().is_some_and(|code| code.contains("scroll") || code.contains("wheel"));
            self.scene += u32::from(scrolls || result.name == "apply_variant");
        }
        let subject = match result.name.as_str() {
            _ if result.is_error => return,
            "screenshot" | "capture_preview" => format!("{} {} {} {input}", result.name, self.scene, self.page),
            _ if result.output.len() < MIN_VIEW_BYTES => return,
            "browser_search" if input["query"].is_null() => {
                format!("view {} {}", self.page, input["part"].as_u64().unwrap_or(1))
            }
            "fetch_url" => {
                format!("fetch {}", input["url"].as_str().or(result.preloaded.as_deref()).unwrap_or_default())
            }
            _ => return,
        };
        let older = self.newest.insert(subject, message.id).and_then(|id| position(messages, id));
        self.waiting.extend(older.and_then(|at| shortened(&messages[at], result)));
    }

    /// `messages` are those of one request.
    fn weigh(&mut self, messages: &mut [Message]) {
        let places = self.waiting.iter().filter_map(|shorter| position(messages, shorter.id));
        let Some(first) = places.clone().min() else { return };
        let saved =
            places.map(|at| tokens_of(&messages[at..=at])).sum::<u64>().saturating_sub(tokens_of(&self.waiting));
        let cached = messages.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0).max(first);
        self.wasted += READ_PRICE * saved;
        if self.wasted >= REWRITE_PRICE * tokens_of(&messages[first..cached]).saturating_sub(saved) {
            self.replace(messages);
        }
    }

    fn replace(&mut self, messages: &mut [Message]) {
        for shorter in self.waiting.drain(..) {
            if let Some(at) = position(messages, shorter.id) {
                messages[at] = shorter;
            }
        }
        self.wasted = 0;
    }
}

fn position(messages: &[Message], id: MessageId) -> Option<usize> {
    messages.binary_search_by_key(&id, |message| message.id).ok()
}

/// Without its pictures, or without the lines that the newer view has too.
fn shortened(older: &Message, newer: &ToolResult) -> Option<Message> {
    let mut result = older.result()?.clone();
    if result.images.is_empty() {
        result.output = differences(&result.output, &newer.output, older.id)?;
    }
    for image in result.images.drain(..) {
        result.output.push_str(&format!(
            "\n[A newer picture replaces this one; view_image {} shows it again.]",
            image.evidence_id
        ));
    }
    Some(Message { parts: vec![Part::ToolResult(result)], replay: None, ..*older })
}

/// Each run of lines that only the older view has, under the line before it. `None` unless that is much shorter.
fn differences(older: &str, newer: &str, id: MessageId) -> Option<String> {
    let (older_lines, newer) = (REFERENCE.replace_all(older, "$1$2"), REFERENCE.replace_all(newer, "$1$2"));
    let (mut lines, mut above) = (Vec::new(), "");
    // A line is known by the one above it too, since "$9" may well stand under another plan now.
    let newer: HashSet<_> = [""].into_iter().chain(newer.lines()).zip(newer.lines()).collect();
    let mut is_above_kept = true;
    for line in older_lines.lines() {
        let is_kept = !newer.contains(&(above, line));
        lines.extend([above].into_iter().filter(|_| is_kept && !is_above_kept).chain(is_kept.then_some(line)));
        (above, is_above_kept) = (line, is_kept);
    }
    let rest = if lines.is_empty() { "" } else { " These lines were different:" };
    let text = format!(
        "[A later view of this page replaces this one; read_message {id} has it all.{rest}]\n{}",
        lines.join("\n")
    );
    (text.len() * 2 < older.len()).then_some(text)
}
