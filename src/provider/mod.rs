//! Language models behind one interface, over four wire dialects.
//!
//! `settings` joins the rows of `vendor` with the operator's variables.
//! `conversation` takes a call through `history` (make the transcript fit to send), the dialect's `request`,
//! `response` (HTTP), the dialect's `stream` and `reply` (assemble the reply). `docs/providers.md` has the behaviour.

mod anthropic;
mod catalog;
mod chat;
mod conversation;
mod dialect;
mod endpoint;
mod failure;
mod gemini;
mod google;
mod history;
mod meter;
mod model;
mod price;
mod quirk;
mod replay;
mod reply;
mod response;
mod responses;
mod settings;
mod thinking;
mod throttle;
mod tool;
mod upstream;
mod vendor;
mod wire;
mod written_call;

use std::sync::Arc;

pub use endpoint::is_provider_variable;
pub use failure::{Failure, FailureKind};
pub use history::MAX_IMAGE_BYTES;
pub use meter::Meter;
pub use model::{Model, rules_for};
pub use price::Price;
pub use settings::{ProviderSettings, Providers, SetupError, Unavailable};
pub use throttle::Permit;
pub use tool::ToolSpec;
pub use written_call::is_written_call;

use crate::schema::Plan;
use crate::session::{Effort, Message, Part, Replay, Role, Usage};

/// One request to a model.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub system: &'a str,
    pub history: &'a [Message],
    pub tools: &'a [Arc<ToolSpec>],
    /// Where the parts of `system` end that other sessions share, in bytes. At most three.
    pub cache_points: &'a [usize],
    /// No request is expected to go on from this one, so its conversation is not worth writing to the cache.
    pub is_last: bool,
    /// The same for all calls that share a prefix, such as those of one job.
    pub cache_key: &'a str,
    /// Text that follows the history in this request only.
    pub closing: &'a [(Role, &'a str)],
    /// With a format, `tools` is ignored and the reply is at most one text part.
    pub format: Option<&'a Plan>,
    /// `None` leaves the model all the room it has.
    pub max_tokens: Option<u32>,
    /// `None` leaves it to the provider.
    pub effort: Option<Effort>,
}

#[derive(Debug)]
pub struct Reply {
    /// Text and tool calls in the model's order. Store them as they are: `replay` refers to their places.
    pub parts: Vec<Part>,
    pub replay: Option<Replay>,
    pub stop: StopReason,
    pub usage: Usage,
    /// The provider refused pictures of the history, so the model answered without them.
    pub withheld_images: bool,
    /// The same for reasoning that was sent back.
    pub withheld_reasoning: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    /// The model finished, with or without calls.
    Done,
    /// It ran out of output tokens or of window.
    CutOff,
    /// It declined or was filtered, for this reason. The reply has no calls.
    Refused(String),
    /// The provider gave up on keeping the output to the call's format.
    Mismatch,
}

impl Reply {
    pub fn text(&self) -> String {
        Part::join_text(&self.parts)
    }
}
