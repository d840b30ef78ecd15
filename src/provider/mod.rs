//! Language models behind one interface, over four wire dialects.
//!
//! `conversation` takes a call through `history` (make the transcript fit to send), the dialect's `request`,
//! `response` (HTTP), the dialect's `stream` and `reply` (assemble the reply). `docs/providers.md` has the behaviour.

mod anthropic;
mod catalog;
mod chat;
mod conversation;
mod dialect;
mod failure;
mod gemini;
mod history;
mod meter;
mod model;
mod price;
mod replay;
mod reply;
mod response;
mod responses;
mod settings;
mod throttle;
mod tool;
mod upstream;
mod wire;

use std::sync::Arc;

pub use dialect::rules_for;
pub use failure::{Failure, FailureKind};
pub use history::MAX_IMAGE_BYTES;
pub use meter::Meter;
pub use model::Model;
pub use price::Price;
pub use settings::{Endpoint, Providers, Settings, SetupError, Unavailable};
pub use throttle::Permit;
pub use tool::ToolSpec;

use crate::schema::Plan;
use crate::session::{Message, Part, Replay, Role, Usage};

/// One request to a model.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub system: &'a str,
    pub history: &'a [Message],
    pub tools: &'a [Arc<ToolSpec>],
    /// The same for all calls that share a prefix, such as those of one session.
    pub cache_key: &'a str,
    /// Text that follows the history in this request only.
    pub closing: &'a [(Role, &'a str)],
    /// With a format, `tools` is ignored and the reply is at most one text part.
    pub format: Option<&'a Plan>,
    /// `None` leaves the model all the room it has.
    pub max_tokens: Option<u32>,
}

#[derive(Debug)]
pub struct Reply {
    /// Text and tool calls in the model's order. Store them as they are: `replay` refers to their places.
    pub parts: Vec<Part>,
    pub replay: Option<Replay>,
    pub stop: StopReason,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    /// The model finished, with or without calls.
    Done,
    /// It ran out of output tokens or of window.
    CutOff,
    /// It declined or was filtered, for this reason. The reply has no calls.
    Refused(String),
}

impl Reply {
    pub fn text(&self) -> String {
        Part::join_text(&self.parts)
    }
}
