//! The one way into the transcript.

use super::{Change, Lease, trace_of};
use crate::session::text::excerpt;
use crate::session::{Envelope, Event, Message, MessageId, Part, Role};
use crate::store::{Result, Session, Turn};
use crate::traces::TurnTrace;

/// A result up to this long is shown whole.
const MAX_SHOWN_BYTES: usize = 24_000;
/// What these tools give was asked for whole, and they bound its size themselves.
const READING_TOOLS: [&str; 4] = ["read_file", "fetch_url", "browser_search", "wait_for_agents"];
const MAX_SHOWN_READ_BYTES: usize = 110_000;
const HEAD_BYTES: usize = 16_000;
const TAIL_BYTES: usize = 4_000;
const MAX_STORED_BYTES: usize = 16 << 20;
const SUMMARY_CHARS: usize = 200;

/// A message that is fit to store.
pub struct Entry {
    pub message: Message,
    /// All of a tool result that the message shows only in part.
    whole: Option<String>,
}

impl Entry {
    /// Gives the message the id after `last`, and redacts and clips a tool result.
    pub fn new(session: &Session, last: MessageId, turn: u32, role: Role, mut parts: Vec<Part>) -> Self {
        let (id, mut whole) = (last.next(), None);
        if let [Part::ToolResult(result)] = &mut parts[..] {
            result.output = session.profile.redactor().text(std::mem::take(&mut result.output));
            let is_read = READING_TOOLS.contains(&result.name.as_str()) && !result.is_error;
            let limit = if is_read { MAX_SHOWN_READ_BYTES } else { MAX_SHOWN_BYTES };
            whole = clip(&mut result.output, limit, &result.call_id, id);
        }
        Self { message: Message::new(id, turn, role, parts), whole }
    }

    /// All of its tool result.
    pub fn output(&self) -> &str {
        self.whole.as_deref().or(self.message.result().map(|result| &*result.output)).unwrap_or_default()
    }
}

impl Change<'_, '_> {
    /// Stores an entry that a run made ahead of its commit.
    pub fn record(&mut self, run: &Lease, entry: &Entry) -> Result<()> {
        self.store_entry(&run.session, &run.envelope, run.trace.as_ref(), entry)
    }

    /// Adds a message at the end of the stored transcript.
    pub fn append(&mut self, session: &Session, turn: &Turn, role: Role, parts: Vec<Part>) -> Result<Message> {
        let entry = Entry::new(session, self.last_message_id(session.key)?, turn.number, role, parts);
        self.store_entry(session, &turn.envelope(session), trace_of(session, turn).as_ref(), &entry)?;
        Ok(entry.message)
    }

    fn store_entry(
        &mut self,
        session: &Session,
        envelope: &Envelope,
        trace: Option<&TurnTrace>,
        entry: &Entry,
    ) -> Result<()> {
        let Entry { message, whole } = entry;
        self.insert_message(session.key, message, whole.as_deref())?;
        let Some(result) = message.result() else { return Ok(()) };
        if let Some(mut span) = trace.map(|trace| trace.tool(result)) {
            self.after_commit(move || span.end());
        }
        if result.preloaded.is_some() {
            return Ok(());
        }
        let event = Event::ToolCompleted {
            call_id: result.call_id.clone(),
            name: result.name.clone(),
            message_id: message.id,
            is_error: result.is_error,
            duration_ms: result.duration_ms,
            summary: excerpt(&result.output, SUMMARY_CHARS),
        };
        self.emit(session, message.turn, envelope, &event)
    }
}

/// Cuts a long result down to its head and tail, and returns the whole.
fn clip(output: &mut String, limit: usize, call_id: &str, message: MessageId) -> Option<String> {
    if output.len() <= limit {
        return None;
    }
    if output.len() > MAX_STORED_BYTES {
        output.truncate(output.floor_char_boundary(MAX_STORED_BYTES));
        output.push_str(&format!("\n[The rest was dropped: a result is kept up to {MAX_STORED_BYTES} bytes.]"));
    }
    let (head, tail) = (output.floor_char_boundary(HEAD_BYTES), output.ceil_char_boundary(output.len() - TAIL_BYTES));
    let shown = format!(
        "{}\n\n[{} of {} bytes are left out here. Read on with read_tool_result {}.]\n\n{}",
        &output[..head],
        tail - head,
        output.len(),
        serde_json::json!({ "id": call_id, "message": message, "offset": head }),
        &output[tail..]
    );
    Some(std::mem::replace(output, shown))
}
