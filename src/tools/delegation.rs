//! Sub-agents. These tools only say what is wanted; the agent loop does it, in the commit that stores the result.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Builtin, Command, Context, Output, ToolOutcome, Touches};
use crate::session::SessionId;
use crate::session::policy::{Class, Need};

pub enum Delegate {
    Spawn(Vec<AgentOrder>),
    /// With no ids, for all.
    Wait(Vec<SessionId>),
    List,
    Message(SessionId, String),
    Cancel(SessionId),
}

#[derive(Deserialize, JsonSchema)]
pub struct AgentOrder {
    /// The whole task. The agent sees nothing of this conversation or workspace.
    pub objective: String,
    /// Default: none.
    browser: Option<Browser>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Browser {
    Own,
    None,
}

impl AgentOrder {
    pub fn wants_browser(&self) -> bool {
        self.browser == Some(Browser::Own)
    }
}

macro_rules! command_tool {
    ($arguments:ident, $name:literal, $need:expr, $description:literal, |$own:ident| $command:expr) => {
        impl Builtin for $arguments {
            const NAME: &'static str = $name;
            const DESCRIPTION: &'static str = $description;
            const CLASS: Class = Class::Outside;
            const NEED: Need = $need;
            const TOUCHES: Touches = Touches::Run;

            async fn run(self, _: Arc<Context>) -> ToolOutcome {
                let $own = self;
                Ok(Output::Command($command))
            }
        }
    };
}

#[derive(Deserialize, JsonSchema)]
pub struct SpawnAgents {
    agents: Vec<AgentOrder>,
}

command_tool!(
    SpawnAgents,
    "spawn_agents",
    Need::SubAgents,
    "Starts sub-agents that work in parallel, and returns their ids at once. Collect their results with wait_for_agents \
     before you finish, or they are cancelled.",
    |call| Command::Delegate(Delegate::Spawn(call.agents))
);

#[derive(Deserialize, JsonSchema)]
pub struct WaitForAgents {
    /// Default: all of yours.
    ids: Option<Vec<String>>,
}

command_tool!(
    WaitForAgents,
    "wait_for_agents",
    Need::SubAgents,
    "Waits until those sub-agents have ended, and returns each result once.",
    |call| Command::Delegate(Delegate::Wait(call.ids.into_iter().flatten().map(SessionId).collect()))
);

#[derive(Deserialize, JsonSchema)]
pub struct ListAgents {}

command_tool!(ListAgents, "list_agents", Need::SubAgents, "Lists your sub-agents and their states.", |_call| {
    Command::Delegate(Delegate::List)
});

#[derive(Deserialize, JsonSchema)]
pub struct MessageAgent {
    id: String,
    text: String,
}

command_tool!(
    MessageAgent,
    "message_agent",
    Need::SubAgents,
    "Gives a sub-agent a further task, which it takes up after its present one. An ended one starts again.",
    |call| Command::Delegate(Delegate::Message(SessionId(call.id), call.text))
);

#[derive(Deserialize, JsonSchema)]
pub struct CancelAgent {
    id: String,
}

command_tool!(CancelAgent, "cancel_agent", Need::SubAgents, "Stops a sub-agent.", |call| {
    Command::Delegate(Delegate::Cancel(SessionId(call.id)))
});

#[derive(Deserialize, JsonSchema)]
pub struct SubmitResult {
    /// All that your parent needs: it sees nothing else of your work.
    #[schemars(with = "String", length(min = 0))]
    result: Value,
}

command_tool!(SubmitResult, "submit_result", Need::Parent, "Ends your work and hands over its result.", |call| {
    Command::Submit(call.result.as_str().map_or_else(|| call.result.to_string(), str::to_owned))
});
