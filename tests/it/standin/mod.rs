//! Scripted model servers that refuse what the real providers refuse.
//!
//! ```ignore
//! // A fixed list of replies. Probes are answered for you.
//! let model = StandIn::replying(Dialect::Chat, [Reply::call("list_files", json!({})), Reply::text("Done."), Reply::json(value)]).await;
//! // Or each reply decided from its request, which suits several sessions at once.
//! let model = StandIn::start(dialect, |seen| match seen.kind { Kind::Probe => Reply::probe(), … }).await;
//! // A reply that waits for the test.
//! let gate = Gate::new();
//! Reply::text("slow").held(&gate);   // then gate.reached().await, and gate.open() or gate.abandoned().await
//! ```
//!
//! [`Seen`] is a request in neutral terms, and [`Reply`] builds text, calls, stop reasons, errors and broken streams.
//! A request that the provider would refuse gets its 400, and fails the test when the stand-in is dropped. Replies carry
//! signed reasoning, which is checked when it comes back; on Chat only those of the model `thinker` do.

mod anthropic;
mod chat;
mod gemini;
mod google;
mod reply;
mod responses;
mod seen;
mod server;
mod services;

use std::collections::VecDeque;
use std::sync::Mutex;

pub use reply::{Fault, Gate, Reply};
pub use seen::{Kind, Seen};
pub use server::StandIn;
pub use services::Service;

/// The key that every stand-in expects.
pub const MODEL_KEY: &str = "sk-standin-5f2b8c1d9e7a";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Chat,
    Anthropic,
    Responses,
    Gemini,
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Anthropic, Self::Responses, Self::Gemini];

    /// As in `ERRAND_MODEL`.
    pub fn model(self) -> &'static str {
        match self {
            Self::Chat => "openai-compatible/scripted",
            Self::Anthropic => "anthropic/claude-sonnet-5-6",
            Self::Responses => "openai/gpt-6.2-sol",
            Self::Gemini => "gemini/gemini-4-argon",
        }
    }

    fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &chat::Chat,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Responses => &responses::Responses,
            Self::Gemini => &gemini::Gemini,
        }
    }
}

/// One provider's side of the wire.
trait Wire: Sync {
    /// Fills in `seen` from its body, or says why the provider would refuse it.
    fn read(&self, seen: &mut Seen) -> Result<(), String>;
    /// The events of a streamed reply, each ready to send.
    fn stream(&self, seen: &Seen, answer: &reply::Answer) -> Vec<String>;
    /// The status and body of an error.
    fn error(&self, fault: &Fault) -> (u16, serde_json::Value);
    /// An error that arrives after the 200.
    fn error_event(&self, fault: &Fault) -> String;
}

impl StandIn {
    /// Gives these replies in order, and passes every probe.
    pub async fn replying(dialect: Dialect, replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::scripted(dialect, move |_| {
            replies.lock().unwrap().pop_front().unwrap_or(Reply::fault(Fault::Invalid("the script has run out".into())))
        })
        .await
    }

    /// Passes every probe, and asks `script` about the rest.
    pub async fn scripted(dialect: Dialect, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(dialect, move |seen| if seen.kind == Kind::Probe { Reply::probe() } else { script(seen) }).await
    }

    /// Says "Done." at every step, and gives `value` for every structured call.
    pub async fn delivering(dialect: Dialect, value: serde_json::Value) -> Self {
        Self::scripted(dialect, move |seen| match seen.kind {
            Kind::Structured => Reply::json(value.clone()),
            _ => Reply::text("Done."),
        })
        .await
    }
}

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

/// `known` is separated by spaces.
fn only_fields(object: &serde_json::Value, known: &str) -> Result<(), String> {
    let mut keys = object.as_object().ok_or("expected a JSON object")?.keys();
    keys.try_for_each(|key| require(known.split(' ').any(|field| field == key), &format!("unknown field {key}")))
}

fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// An event named after its data's `type`.
fn typed_event(data: serde_json::Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

fn data_event(data: serde_json::Value) -> String {
    format!("data: {data}\n\n")
}

/// Text cut into a few deltas, at character boundaries.
fn pieces(whole: &str) -> Vec<String> {
    let characters: Vec<char> = whole.chars().collect();
    characters.chunks(characters.len().div_ceil(3).max(1)).map(String::from_iter).collect()
}
