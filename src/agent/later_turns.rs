//! How stored messages are put to the model once their session has gone on.

use serde_json::{Value, json};

use crate::session::text::excerpt;
use crate::session::{Message, Part, Role, Timestamp, Verdict};

/// A longer value would be paid for again at every later step.
const MAX_VALUE_BYTES: usize = 16 * 1024;
const SHOWN_ITEMS: usize = 3;
const SHOWN_PROPERTIES: usize = 20;
const SHOWN_CHARS: usize = 200;
const SHOWN_BYTES: usize = 2000;

/// The date goes with the message and not in the system prompt, which would lose the cache of all that follows it.
pub fn adapt(message: &mut Message, session_began: Timestamp) {
    let date = message.created_at.date();
    if message.role == Role::User && date != session_began.date() {
        message.parts.insert(0, Part::text(format!("[The date is now {date} (UTC).]")));
    }
    if let Some(Part::DataDeliverable { data }) = message.parts.last_mut()
        && let Verdict::Ready { value, .. } = &mut data.verdict
        && serde_json::to_writer(&mut [0; MAX_VALUE_BYTES][..], value).is_err()
    {
        let note = format!(
            "Too long to show; read_message {} has it all. To give it again, write deliverable.json again, or touch it if \
             it is still there.",
            message.id
        );
        *value = json!({ "note": note, "start": start_of(value, &mut { SHOWN_BYTES }) }).into();
    }
}

/// Stops adding once about `room` bytes are used.
fn start_of(value: &Value, room: &mut usize) -> Value {
    *room = room.saturating_sub(8);
    match value {
        _ if *room == 0 => "…".into(),
        Value::String(text) => {
            *room = room.saturating_sub(text.len().min(SHOWN_CHARS));
            excerpt(text, SHOWN_CHARS).into()
        }
        Value::Array(items) => {
            let rest = (items.len() > SHOWN_ITEMS).then(|| format!("… {} items in all", items.len()).into());
            items.iter().take(SHOWN_ITEMS).map(|item| start_of(item, room)).chain(rest).collect()
        }
        Value::Object(members) => {
            let rest = (members.len() > SHOWN_PROPERTIES)
                .then(|| ("…".into(), format!("{} properties in all", members.len()).into()));
            let shown = members.iter().take(SHOWN_PROPERTIES);
            shown.map(|(name, member)| (excerpt(name, SHOWN_CHARS), start_of(member, room))).chain(rest).collect()
        }
        other => other.clone(),
    }
}
