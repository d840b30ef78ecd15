//! The vocabulary that every layer shares. No I/O.

mod credentials;
mod event;
pub mod export;
mod ids;
mod message;
mod notes;
pub mod policy;
mod profile;
mod redact;
mod site_auth;
mod status;
pub mod text;
mod time;
pub mod variant;

pub use credentials::{hide_secrets, without_credentials};
pub use event::{Ending, Envelope, Event, EventKind, Hook, Lifecycle, StoredEvent};
pub use ids::{DeliveryId, InputId, MessageId, RequestId, RunId, SessionId, random_token};
pub use message::{Image, Message, Part, Replay, Role, ToolCall, ToolResult};
pub use notes::{Compaction, Note, Plan, PlanStep, Requirements, StepStatus};
pub use policy::ToolPolicy;
pub use profile::{
    Callback, Capabilities, Caps, Collect, Delegation, Effort, JARVIS, Limits, Lineage, McpServer, McpTransport,
    Origin, Profile, Source,
};
pub use redact::Redactor;
pub use site_auth::SiteAuth;
pub use status::{
    AgentStatus, Deliverable, DeliverableStatus, Outcome, Question, RequestState, RequestStatus, StartupStatus,
    TurnState, Usage, Verdict, Warning, WarningCode,
};
pub use time::Timestamp;
