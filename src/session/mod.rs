//! The vocabulary that every layer shares. No I/O.

mod approval;
mod batch;
pub mod bundle;
pub mod changes;
mod credentials;
mod event;
pub mod export;
mod form_secret;
mod ids;
mod message;
mod notes;
pub mod policy;
mod profile;
mod recipe;
mod redact;
mod schedule;
mod site_auth;
mod sources;
mod status;
pub mod table;
mod task;
pub mod text;
mod time;
pub mod variant;

pub use approval::{Approval, ApprovalRecord, Decision};
pub use batch::{
    BATCH_COMPLETED, BatchCompleted, BatchCompletedWebhook, BatchState, BatchStatus, BatchUrls, Counts, InputState,
    Ledger, Pace, Share,
};
pub use changes::ValueChange;
pub use credentials::{TargetTokens, has_hidden_token, hide_secrets, is_hidden, without_credentials};
pub use event::{Ending, Envelope, Event, EventKind, Hook, Lifecycle, StoredEvent};
pub use form_secret::{FormSecret, totp_key};
pub use ids::{ApprovalId, BatchId, DeliveryId, InputId, MessageId, RequestId, RunId, SessionId, random_token};
pub use message::{Image, Message, Part, Replay, Role, ToolCall, ToolResult};
pub use notes::{AttachedFile, AttachedFiles, Compaction, Note, Plan, PlanStep, Requirements, StepStatus};
pub use policy::ToolPolicy;
pub use profile::{
    Callback, Capabilities, Caps, Collect, Delegation, Effort, JARVIS, Limits, Lineage, McpServer, McpTransport,
    Origin, Profile, Source,
};
pub use recipe::{Baseline, KeptRecipe, Recipe, Tally};
pub use redact::Redactor;
pub use schedule::Schedule;
pub use site_auth::SiteAuth;
pub use sources::{Excerpt, FieldSource, SourceSummary};
pub use status::{
    AgentStatus, Deliverable, DeliverableStatus, Outcome, Question, RequestState, RequestStatus, StartupStatus,
    TurnState, Usage, Verdict, Warning, WarningCode,
};
pub use task::{Assignment, ProducedBy, Reuse, TaskInput, placeholders};
pub use time::Timestamp;
