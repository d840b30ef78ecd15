//! What callers ask for. Each type is declared once, for parsing and for the API's description, and a field that
//! was left out stays `None`. `intake` enforces the bounds, so they also hold for a request that was built in code.

mod parse;
mod tasks;

use std::collections::BTreeMap;

use bytes::Bytes;
use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use parse::{MAX_REQUEST_BYTES, from_json, from_query, too_large};
pub use tasks::{
    BatchCallbackInput, BatchHook, BatchInput, Bulk, CreateBatch, MAX_BULK_BYTES, MAX_CONCURRENCY, MAX_INPUTS,
    RetryBatch, RunTask, SaveTask, ScheduleInput, StartSession, TaskChoice, too_bulky,
};

use crate::session::{Collect, Effort, Hook, InputId, McpTransport, Source};

pub(super) const MAX_NAME_CHARS: usize = 512;
pub(super) const MAX_URL_CHARS: usize = 8192;
pub(super) const MAX_SECRET_CHARS: usize = 16 * 1024;
pub(super) const MAX_SYSTEM_PROMPT_CHARS: usize = 20_000;
pub(super) const MAX_MESSAGES: usize = 10_000;
pub(super) const MAX_PARTS: usize = 1_000;
pub(super) const MAX_FILES: usize = 1_000;
pub(super) const MAX_TARGET_PAGES: usize = 1_000;
pub(super) const MAX_TOOL_NAMES: usize = 128;
pub(super) const MAX_HEADERS: usize = 20;
pub(super) const MAX_COOKIES: usize = 100;
pub(super) const MAX_HOOKS: usize = 16;
pub(super) const MAX_SITES: usize = 20;
pub(super) const MAX_FORM_SECRETS: usize = 20;
pub(super) const MAX_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// Unknown fields are ignored, except respellings of known ones.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateSession {
    /// The last user message is the task.
    #[schemars(length(min = 1, max = MAX_MESSAGES))]
    pub messages: Vec<MessageInput>,
    /// The page that the task is about.
    #[schemars(length(max = MAX_URL_CHARS))]
    pub target_url: Option<String>,
    /// Further pages, as URLs or as paths that start with a slash.
    #[schemars(length(max = MAX_TARGET_PAGES), inner(length(max = MAX_URL_CHARS)))]
    pub target_page_urls: Option<Vec<String>>,
    /// Comes back in lifecycle events. Its top-level scalars filter the list of sessions.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub metadata: Option<Box<RawValue>>,
    /// A repeat gets the first answer again. Unique per deployment.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub idempotency_key: Option<String>,
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub user_id: Option<String>,
    pub source: Option<Source>,
    pub callback: Option<CallbackInput>,
    /// A JSON Schema with an object at its root. Every turn then ends in a deliverable.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub output_schema: Option<Value>,
    pub collect: Option<Collect>,
    pub tools: Option<ToolsInput>,
    /// Added after Errand's own instructions.
    #[schemars(length(max = MAX_SYSTEM_PROMPT_CHARS))]
    pub system_prompt: Option<String>,
    /// By id. A server's tools are offered as `mcp_ID__TOOL`.
    #[schemars(with = "Option<BTreeMap<String, McpServerInput>>")]
    #[schemars(extend("propertyNames" = { "pattern": "^[a-z0-9][a-z0-9_-]{0,31}$" }))]
    pub mcp_servers: Option<IndexMap<String, McpServerInput>>,
    pub capabilities: Option<CapabilitiesInput>,
    /// Lets the agent delegate.
    #[serde(default, deserialize_with = "boolean_not_null")]
    #[schemars(with = "bool")]
    pub sub_agents: Option<bool>,
    pub delegation: Option<DelegationInput>,
    /// One that the operator allows, for this request alone.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub limits: Option<LimitsInput>,
    /// Put in the workspace before the turn starts.
    #[schemars(length(max = MAX_FILES))]
    pub files: Option<Vec<FileInput>>,
    #[schemars(length(max = MAX_SITES))]
    pub site_auth: Option<Vec<SiteAuthInput>>,
    /// From the header of that name.
    #[serde(skip)]
    pub traceparent: Option<String>,
    /// By name. The agent can type each into a form without seeing it.
    #[schemars(with = "Option<BTreeMap<String, SecretInput>>", extend("maxProperties" = MAX_FORM_SECRETS))]
    #[schemars(extend("propertyNames" = { "pattern": "^[A-Za-z0-9_.-]{1,64}$" }))]
    pub secrets: Option<IndexMap<String, SecretInput>>,
}

fn boolean_not_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<bool>, D::Error> {
    Option::deserialize(field)?.map(Some).ok_or_else(|| serde::de::Error::custom("must be a boolean"))
}

/// Give either `text` or `messages`. While a question is open, this answers it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct SendMessage {
    #[schemars(length(min = 1))]
    pub text: Option<String>,
    #[schemars(length(min = 1, max = MAX_MESSAGES))]
    pub messages: Option<Vec<MessageInput>>,
    /// A repeat gets the first answer again. Unique per session.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub idempotency_key: Option<String>,
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub user_id: Option<String>,
    pub source: Option<Source>,
    /// The question that this answers. If it has closed, the reply is 409.
    pub input_id: Option<InputId>,
    /// Reaches the running turn before its next step. If that turn is past its work, the message queues.
    pub steer: Option<bool>,
    /// Never an answer, for a caller who wrote it without having seen a question.
    #[serde(skip)]
    pub is_follow_up: bool,
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub limits: Option<LimitsInput>,
    #[schemars(length(max = MAX_FILES))]
    pub files: Option<Vec<FileInput>>,
    /// From the header of that name.
    #[serde(skip)]
    pub traceparent: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct MessageInput {
    pub role: RoleInput,
    #[schemars(length(max = MAX_PARTS))]
    pub parts: Vec<PartInput>,
}

impl MessageInput {
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: RoleInput::User, parts: vec![PartInput { r#type: PartType::Text, text: text.into() }] }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum RoleInput {
    User,
    Assistant,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct PartInput {
    pub r#type: PartType,
    pub text: String,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum PartType {
    Text,
}

/// Give either `text` or `base64`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileInput {
    #[schemars(length(min = 1))]
    pub path: String,
    pub text: Option<String>,
    pub base64: Option<String>,
    /// In place of either, from a caller that has no JSON to pass through.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

/// What this request may spend, its sub-agents included.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LimitsInput {
    /// Ends the tool work. The deliverable is still collected.
    #[schemars(range(min = 1))]
    pub max_steps: Option<i64>,
    #[schemars(range(min = 1))]
    pub max_tokens: Option<i64>,
    /// Time spent waiting is not counted.
    #[schemars(range(max = MAX_SECONDS), extend("exclusiveMinimum" = 0))]
    pub max_seconds: Option<f64>,
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub max_cost_usd: Option<f64>,
    /// How long a question or an approval stays open.
    #[schemars(range(min = 0, max = MAX_SECONDS))]
    pub max_wait_seconds: Option<f64>,
}

/// Each name is exact, or a prefix that ends in `*`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolsInput {
    /// Adds back what `outputSchema` leaves out.
    #[schemars(length(max = MAX_TOOL_NAMES), inner(length(min = 1, max = MAX_NAME_CHARS)))]
    pub include: Option<Vec<String>>,
    #[schemars(length(max = MAX_TOOL_NAMES), inner(length(min = 1, max = MAX_NAME_CHARS)))]
    pub exclude: Option<Vec<String>>,
    /// Removed from every turn but those typed on the page.
    #[schemars(length(max = MAX_TOOL_NAMES), inner(length(min = 1, max = MAX_NAME_CHARS)))]
    pub external_turn_exclude: Option<Vec<String>>,
    /// A call of these waits until someone approves it.
    #[schemars(length(max = MAX_TOOL_NAMES), inner(length(min = 1, max = MAX_NAME_CHARS)))]
    pub approve: Option<Vec<String>>,
}

/// Both are on by default. The browser needs the sandbox.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapabilitiesInput {
    pub browser: Option<bool>,
    pub sandbox: Option<bool>,
}

/// Neither may pass the deployment's ceiling.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DelegationInput {
    #[schemars(range(min = 0))]
    pub max_live_children: Option<i64>,
    #[schemars(range(min = 0))]
    pub max_live_browsers: Option<i64>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallbackInput {
    #[schemars(length(max = MAX_URL_CHARS))]
    pub url: String,
    /// Signs every delivery.
    #[schemars(with = "Option<String>", length(min = 1, max = MAX_SECRET_CHARS))]
    pub secret: Option<SecretString>,
    /// By default, `run.started` and `run.completed`.
    #[schemars(length(max = MAX_HOOKS))]
    pub events: Option<Vec<Hook>>,
}

/// Headers or cookies, by name.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("additionalProperties" = { "type": "string", "maxLength": MAX_SECRET_CHARS }))]
pub struct SecretMap(#[schemars(with = "BTreeMap<String, String>")] pub IndexMap<String, SecretString>);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpServerInput {
    #[schemars(length(max = MAX_URL_CHARS))]
    pub url: String,
    pub r#type: Option<McpTransport>,
    #[schemars(extend("maxProperties" = MAX_HEADERS))]
    pub headers: Option<SecretMap>,
}

/// Credentials that go to one origin only, and are never shown.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SiteAuthInput {
    #[schemars(length(max = MAX_URL_CHARS))]
    pub origin: String,
    pub basic: Option<BasicAuthInput>,
    #[schemars(extend("maxProperties" = MAX_HEADERS))]
    pub headers: Option<SecretMap>,
    #[schemars(extend("maxProperties" = MAX_COOKIES))]
    pub cookies: Option<SecretMap>,
}

/// Give either `value` or `totp`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretInput {
    #[schemars(with = "Option<String>", length(min = 1, max = MAX_SECRET_CHARS))]
    pub value: Option<SecretString>,
    /// The base32 key of an authenticator app, for one-time codes.
    #[schemars(with = "Option<String>", length(max = MAX_SECRET_CHARS))]
    pub totp: Option<SecretString>,
    /// The only origins at which it is typed, such as `https://login.example.com`.
    #[schemars(length(min = 1, max = MAX_SITES), inner(length(max = MAX_URL_CHARS)))]
    pub origins: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuthInput {
    #[schemars(length(max = MAX_SECRET_CHARS))]
    pub username: String,
    #[schemars(with = "String", length(max = MAX_SECRET_CHARS))]
    pub password: SecretString,
}
