//! What happens in a run, as streams and webhooks tell it.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Approval, ApprovalId, Decision, Deliverable, DeliveryId, InputId, MessageId, Origin, Outcome, Question, RequestId,
    RunId, SessionId, Source, Timestamp, Usage, Verdict, Warning,
};

/// A webhook body above this size goes out without its reply, its value or the arguments of a call to approve.
const MAX_HOOK_BYTES: usize = 64 * 1024;

/// The events that a callback can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Hook {
    #[serde(rename = "run.started")]
    RunStarted,
    #[serde(rename = "run.completed")]
    RunCompleted,
    #[serde(rename = "input.requested")]
    InputRequested,
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    #[serde(rename = "approval.decided")]
    ApprovalDecided,
}

impl From<Hook> for EventKind {
    fn from(hook: Hook) -> Self {
        match hook {
            Hook::RunStarted => Self::RunStarted,
            Hook::RunCompleted => Self::RunCompleted,
            Hook::InputRequested => Self::InputRequested,
            Hook::ApprovalRequested => Self::ApprovalRequested,
            Hook::ApprovalDecided => Self::ApprovalDecided,
        }
    }
}

/// Whose event it is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub session_id: SessionId,
    pub request_id: RequestId,
    pub run_id: RunId,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lifecycle {
    pub source: Source,
    pub origin: Origin,
    pub turn: u32,
    pub user_id: Option<String>,
    #[serde(deserialize_with = "buffered_json")]
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub metadata: Box<RawValue>,
    pub attempt: u32,
    pub first_run_id: RunId,
}

/// Serde buffers the fields of a tagged enum, and a `RawValue` cannot be read from that buffer.
fn buffered_json<'de, D: Deserializer<'de>>(field: D) -> Result<Box<RawValue>, D::Error> {
    serde_json::value::to_raw_value(&Value::deserialize(field)?).map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub usage: Usage,
    pub warnings: Vec<Warning>,
    pub deliverable: Option<Deliverable>,
    /// The last text that the model wrote in the turn.
    pub reply: Option<String>,
}

/// Declares [`Event`] and [`EventKind`] from one list.
macro_rules! events {
    ($($(#[$about:meta])* $name:ident = $kind:literal { $($fields:tt)* })*) => {
        #[derive(Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "kind", rename_all_fields = "camelCase")]
        pub enum Event {
            $($(#[$about])* #[serde(rename = $kind)] $name { $($fields)* },)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        pub enum EventKind {
            $(#[serde(rename = $kind)] $name,)*
        }

        impl EventKind {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => $kind,)* }
            }
        }

        impl Event {
            pub fn kind(&self) -> EventKind {
                match self { $(Self::$name { .. } => EventKind::$name,)* }
            }
        }
    };
}

events! {
    RunStarted = "run.started" { #[serde(flatten)] lifecycle: Lifecycle }
    TextDelta = "text.delta" { message_id: MessageId, text: String }
    MessageCompleted = "message.completed" { message_id: MessageId, text: String }
    ToolStarted = "tool.started" { call_id: String, name: String, summary: String }
    ToolCompleted = "tool.completed" {
        call_id: String, name: String, message_id: MessageId, is_error: bool, duration_ms: u64, summary: String
    }
    InputRequested = "input.requested" { #[serde(flatten)] lifecycle: Lifecycle, #[serde(flatten)] question: Question }
    /// `text` is null when the deadline passed.
    InputAnswered = "input.answered" { input_id: InputId, text: Option<String>, origin: Origin, user_id: Option<String> }
    /// A steering message has entered the transcript.
    InputSteered = "input.steered" {
        message_id: MessageId, text: String, origin: Origin, user_id: Option<String>, source: Source
    }
    ApprovalRequested = "approval.requested" {
        #[serde(flatten)] lifecycle: Lifecycle, #[serde(flatten)] approval: Approval
    }
    ApprovalDecided = "approval.decided" {
        approval_id: ApprovalId, name: String, call_id: String, agent_id: Option<SessionId>,
        #[serde(flatten)] decision: Decision
    }
    McpSkipped = "mcp.skipped" { server: String, reason: String }
    CompactionStarted = "compaction.started" { tokens: u64 }
    CompactionCompleted = "compaction.completed" {
        tokens: u64,
        /// The last message that the summary stands for, if a summary was written.
        summarised_through: Option<MessageId>,
    }
    AgentSpawned = "agent.spawned" { agent_id: SessionId, title: String }
    AgentCompleted = "agent.completed" { agent_id: SessionId, outcome: Outcome }
    DeliverableReady = "deliverable.ready" { message_id: MessageId, deliverable: Deliverable }
    DeliverableFailed = "deliverable.failed" { message_id: MessageId, deliverable: Deliverable }
    RunRetrying = "run.retrying" { #[serde(flatten)] lifecycle: Lifecycle, error: String, retry_at: Timestamp }
    RunCompleted = "run.completed" { #[serde(flatten)] lifecycle: Lifecycle, #[serde(flatten)] ending: Ending }
}

/// An event as it is read back.
#[derive(Debug, Deserialize)]
pub struct StoredEvent {
    #[serde(flatten)]
    pub event: Event,
    pub timestamp: Timestamp,
}

impl Event {
    pub fn delivered(message_id: MessageId, deliverable: Deliverable) -> Self {
        match deliverable.verdict {
            Verdict::Ready { .. } => Self::DeliverableReady { message_id, deliverable },
            _ => Self::DeliverableFailed { message_id, deliverable },
        }
    }

    /// If it repeats the deliverable that its turn's last message holds, a copy with null for the value, which may be very large.
    pub fn without_value(&self) -> Option<Self> {
        let emptied = |deliverable: &Deliverable| {
            let mut deliverable = deliverable.clone();
            if let Verdict::Ready { value, .. } = &mut deliverable.verdict {
                *value = Value::Null.into();
            }
            deliverable
        };
        match self {
            Self::DeliverableReady { message_id, deliverable }
            | Self::DeliverableFailed { message_id, deliverable } => {
                Some(Self::delivered(*message_id, emptied(deliverable)))
            }
            Self::RunCompleted { lifecycle, ending } => Some(Self::RunCompleted {
                ending: Ending { deliverable: Some(emptied(ending.deliverable.as_ref()?)), ..ending.clone() },
                lifecycle: lifecycle.clone(),
            }),
            _ => None,
        }
    }

    /// The event as one line of JSON.
    pub fn to_json(&self, envelope: &Envelope, timestamp: Timestamp) -> String {
        json(&Stamped { event: self, envelope, timestamp })
    }

    /// A new delivery of the event: its id, and the bytes that every attempt signs and sends.
    pub fn to_delivery(&self, envelope: &Envelope, timestamp: Timestamp) -> (DeliveryId, String) {
        let data = Stamped { event: self, envelope, timestamp };
        let whole = json(&HookBody { event: self.kind(), envelope, timestamp, data: &data, truncated: false });
        if whole.len() <= MAX_HOOK_BYTES {
            return (DeliveryId::mint(), whole);
        }
        let reply = if let Self::RunCompleted { ending, .. } = self { ending.reply.as_deref() } else { None };
        let may_keep_value = whole.len() - json(&reply).len() <= MAX_HOOK_BYTES;
        let emptied = self.without_value().filter(|_| !may_keep_value);
        let mut data = serde_json::json!(Stamped { event: emptied.as_ref().unwrap_or(self), ..data });
        data["truncated"] = true.into();
        let body = |data: &Value| json(&HookBody { event: self.kind(), envelope, timestamp, data, truncated: true });
        let reply = data.get_mut("reply").map(Value::take).unwrap_or_default();
        let is_enough = may_keep_value && body(&data).len() <= MAX_HOOK_BYTES;
        if let Some(deliverable) = data.get_mut("deliverable").and_then(Value::as_object_mut).filter(|_| !is_enough) {
            deliverable.retain(|key, _| key != "value" && key != "rawText");
            deliverable.insert("truncated".into(), true.into());
            if !reply.is_null() && body(&data).len() + json(&reply).len() <= MAX_HOOK_BYTES {
                data["reply"] = reply;
            }
        }
        if let Some(input) = data.get_mut("input") {
            *input = Value::Null;
        }
        (DeliveryId::mint(), body(&data))
    }
}

#[derive(Serialize)]
struct Stamped<'a> {
    #[serde(flatten)]
    event: &'a Event,
    #[serde(flatten)]
    envelope: &'a Envelope,
    timestamp: Timestamp,
}

#[derive(Serialize)]
struct HookBody<'a, Data> {
    event: EventKind,
    #[serde(flatten)]
    envelope: &'a Envelope,
    timestamp: Timestamp,
    data: Data,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("events have only string keys")
}
