//! How stored messages are put to the model once their session has gone on.

use std::io::Cursor;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::session::text::excerpt;
use crate::session::{Deliverable, Message, Part, Role, Timestamp, Verdict};

/// A longer value would be paid for again at every later step.
const MAX_VALUE_BYTES: usize = 16 * 1024;
/// Of such a value, short properties are shown whole, up to this much in all.
const WHOLE_BYTES: usize = 4 * 1024;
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
        && is_long(value)
    {
        let note = format!(
            "Too long to show: of each property under start, only the start is here, and read_message {} has it all. \
             Leave a required one out of your next result to keep it as it is. To change one, or keep an optional one, \
             edit deliverable.json with a script, and keep the file's other properties.",
            message.id
        );
        let (whole, long) = split(std::mem::take(value));
        *value = json!({ "note": note, "whole": whole, "start": start_of(&long.into(), &mut { SHOWN_BYTES }) }).into();
    }
}

/// The properties of a message's value that later turns are shown only the start of.
pub fn unshown(mut message: Message) -> Map<String, Value> {
    match message.parts.pop() {
        Some(Part::DataDeliverable { data: Deliverable { verdict: Verdict::Ready { value, .. }, .. } })
            if is_long(&value) =>
        {
            split(value).1
        }
        _ => Map::new(),
    }
}

fn is_long(value: &Value) -> bool {
    serde_json::to_writer(&mut [0; MAX_VALUE_BYTES][..], value).is_err()
}

/// The properties that are shown whole, and the others.
fn split(value: Arc<Value>) -> (Map<String, Value>, Map<String, Value>) {
    let Value::Object(members) = Arc::unwrap_or_clone(value) else { return Default::default() };
    let mut room = Cursor::new([0; WHOLE_BYTES]);
    members.into_iter().partition(|member| {
        let used = room.position();
        serde_json::to_writer(&mut room, member).inspect_err(|_| room.set_position(used)).is_ok()
    })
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
