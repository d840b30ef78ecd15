//! Which tools a turn is offered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Origin, Profile};

/// Names, each exact or a prefix ending in `*`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolPolicy {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub external_turn_exclude: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approve: Vec<String>,
}

impl ToolPolicy {
    /// A prefix passes over the tools that the other lists cannot touch, but a tool named in full is always held.
    pub fn needs_approval(&self, tool: Traits) -> bool {
        self.approve.iter().any(|name| name == tool.name || (tool.class != Class::Outside && matches(name, tool.name)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// Every session has it, structured ones too. MCP tools count as this.
    Analysis,
    /// A structured session has it only by `include`.
    Editing,
    /// The caller's lists do not apply.
    Outside,
}

/// What a session must have switched on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Nothing,
    Sandbox,
    Browser,
    SubAgents,
    /// Only a sub-agent has it.
    Parent,
    /// No sub-agent has it.
    People,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits<'a> {
    pub name: &'a str,
    pub class: Class,
    pub need: Need,
}

/// The tools of `deployment` that a turn gets, in the same order.
pub fn offered<'a, T>(
    deployment: impl IntoIterator<Item = (Traits<'a>, T)>,
    profile: &Profile,
    origin: Origin,
) -> Vec<T> {
    let lists = &profile.tools;
    let allowed = |tool: &Traits| {
        let named = |list: &[String]| list.iter().any(|pattern| matches(pattern, tool.name));
        let capable = match tool.need {
            Need::Nothing => true,
            Need::Sandbox => profile.capabilities.sandbox,
            Need::Browser => profile.capabilities.browser,
            Need::SubAgents => profile.sub_agents,
            Need::Parent => profile.child.is_some(),
            Need::People => profile.child.is_none(),
        };
        let in_profile = tool.class == Class::Analysis || !profile.is_analysis() || named(&lists.include);
        let excluded = named(&lists.exclude) || (origin == Origin::External && named(&lists.external_turn_exclude));
        capable && (tool.class == Class::Outside || (in_profile && !excluded))
    };
    deployment.into_iter().filter(|(traits, _)| allowed(traits)).map(|(_, tool)| tool).collect()
}

pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclusions_win_over_includes_and_spare_the_tools_outside_the_policy() {
        let tools = [
            ("read", Class::Analysis),
            ("edit", Class::Editing),
            ("edit_more", Class::Editing),
            ("plan", Class::Outside),
        ];
        let lists = r#"{"include": ["edit*"], "exclude": ["edit_more", "plan"], "externalTurnExclude": ["read"]}"#;
        let profile = serde_json::from_str(&format!(r#"{{"outputSchema": {{}}, "tools": {lists}}}"#)).unwrap();
        let names = |origin| {
            offered(tools.map(|(name, class)| (Traits { name, class, need: Need::Nothing }, name)), &profile, origin)
        };
        assert_eq!(names(Origin::Person), ["read", "edit", "plan"]);
        assert_eq!(names(Origin::External), ["edit", "plan"]);
    }
}
