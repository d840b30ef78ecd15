//! What a caller fixes when creating a session, and what it may set per request.

use indexmap::IndexMap;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::Url;

use super::{FormSecret, Hook, SessionId, SiteAuth, ToolPolicy};

/// The id of the house MCP server.
pub const JARVIS: &str = "jarvis";

/// Serialising a profile leaves its secrets out; only the store keeps them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    pub target_url: Option<String>,
    pub target_page_urls: Vec<String>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub output_schema: Option<Box<RawValue>>,
    pub collect: Collect,
    pub system_prompt: Option<String>,
    pub tools: ToolPolicy,
    pub capabilities: Capabilities,
    /// The id `jarvis` pins the house server to an address; it adds no server.
    #[schemars(with = "std::collections::BTreeMap<String, McpServer>")]
    pub mcp_servers: IndexMap<String, McpServer>,
    pub sub_agents: bool,
    pub delegation: Delegation,
    pub callback: Option<Callback>,
    pub site_auth: Vec<SiteAuth>,
    /// Its secrets are encrypted under a key that this process lacks, so it has none of them.
    #[serde(skip)]
    pub is_locked: bool,
    #[schemars(with = "std::collections::BTreeMap<String, FormSecret>")]
    pub secrets: IndexMap<String, FormSecret>,
    /// Set for a sub-agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<Lineage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    pub parent_session_id: SessionId,
    /// A child has no schema, but keeps to the analysis profile of a parent that has one.
    pub analysis: bool,
}

impl Profile {
    pub fn is_analysis(&self) -> bool {
        self.output_schema.is_some() || self.child.as_ref().is_some_and(|child| child.analysis)
    }

    /// What a sub-agent of this session inherits.
    pub fn for_child(&self, parent: &SessionId, own_browser: bool) -> Self {
        Self {
            output_schema: None,
            system_prompt: None,
            callback: None,
            capabilities: Capabilities { browser: self.capabilities.browser && own_browser, ..self.capabilities },
            child: Some(Lineage { parent_session_id: parent.clone(), analysis: self.is_analysis() }),
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capabilities {
    pub browser: bool,
    pub sandbox: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self { browser: true, sandbox: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct McpServer {
    #[schemars(with = "String")]
    pub url: Url,
    #[serde(rename = "type")]
    pub transport: McpTransport,
    #[serde(skip)]
    pub headers: Vec<(String, SecretString)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum McpTransport {
    #[default]
    Http,
    Sse,
}

/// The caps that a caller asked for. One left out follows the deployment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delegation {
    pub max_live_children: Option<u32>,
    pub max_live_browsers: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caps {
    pub max_live_children: u32,
    pub max_live_browsers: u32,
}

impl Delegation {
    /// The caps in force. A ceiling lowered after the session began applies too.
    pub fn under(self, ceiling: Caps) -> Caps {
        let lower = |asked: Option<u32>, ceiling: u32| asked.map_or(ceiling, |asked| asked.min(ceiling));
        let max_live_children = lower(self.max_live_children, ceiling.max_live_children);
        let max_live_browsers = lower(self.max_live_browsers, ceiling.max_live_browsers).min(max_live_children);
        Caps { max_live_children, max_live_browsers }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Callback {
    #[schemars(with = "String")]
    pub url: Url,
    pub events: Vec<Hook>,
    #[serde(skip)]
    pub secret: Option<SecretString>,
    /// As for its profile. Nothing is sent to it.
    #[serde(skip)]
    pub is_locked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Web,
    #[default]
    Api,
    Slack,
    Linear,
    Cli,
}

/// Who started a turn. Only a message typed on the signed-in page is a person's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Person,
    External,
}

/// What one request may spend. A limit left out follows the deployment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait_seconds: Option<f64>,
}

/// How hard the model thinks. A model that lacks a level gets the nearest that it has.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// How a turn's value is collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Collect {
    /// By a separate call in the provider's own output format.
    #[default]
    Native,
    /// From the end of the model's last reply. It costs less, and takes a schema of any complexity.
    Prompted,
}

impl Limits {
    /// Takes each limit that is left out from `others`.
    pub fn or(self, others: Self) -> Self {
        Self {
            max_steps: self.max_steps.or(others.max_steps),
            max_tokens: self.max_tokens.or(others.max_tokens),
            max_seconds: self.max_seconds.or(others.max_seconds),
            max_cost_usd: self.max_cost_usd.or(others.max_cost_usd),
            max_wait_seconds: self.max_wait_seconds.or(others.max_wait_seconds),
        }
    }
}
