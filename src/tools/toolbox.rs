//! The tools that this deployment has, and what they share.

use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use super::editing::Hosting;
use super::{Facility, SearchService, Skill, Tool};
use crate::browser::{self, Browsers};
use crate::net::{Client, Guard, Purpose};
use crate::sandbox::{Folders, Sandbox};
use crate::session::policy;
use crate::session::{JARVIS, Origin, Profile, ToolPolicy, Warning, WarningCode};
use crate::store::Store;

pub struct Settings {
    pub browser: browser::Settings,
    pub search: Option<SearchService>,
    pub skills: Vec<Skill>,
    pub data_dir: PathBuf,
    pub guard: Arc<Guard>,
    pub sandbox: Arc<Sandbox>,
    pub jarvis_url: Option<Url>,
}

pub struct Toolbox {
    pub store: Store,
    pub workspaces: Folders,
    pub evidence: Folders,
    pub(super) search: Option<SearchService>,
    pub(super) skills: Vec<Skill>,
    /// What the model is told of the programs that its shell has.
    pub(super) shell_programs: String,
    /// For addresses that a model chose.
    pub(super) web: Client,
    pub(super) mcp: Client,
    pub(super) jarvis_url: Option<Url>,
    pub sandbox: Arc<Sandbox>,
    pub browsers: Browsers,
    pub hosting: Arc<Hosting>,
    builtins: Vec<Arc<Tool>>,
}

impl Toolbox {
    pub fn new(settings: Settings, store: Store) -> Self {
        Self {
            hosting: Arc::new(Hosting::new(store.clone())),
            store,
            browsers: Browsers::new(settings.browser, settings.sandbox.clone(), settings.guard.clone()),
            search: settings.search,
            skills: settings.skills,
            shell_programs: super::shell::installed_programs(),
            workspaces: Folders::new(settings.data_dir.join("workspaces")),
            evidence: Folders::new(settings.data_dir.join("evidence")),
            web: Client::guarded(settings.guard.clone(), Purpose::Agent),
            mcp: Client::guarded(settings.guard, Purpose::Mcp),
            jarvis_url: settings.jarvis_url,
            sandbox: settings.sandbox,
            builtins: super::table().into_iter().map(Arc::new).collect(),
        }
    }

    /// Says where people reach this server, which is where published addresses start.
    pub fn set_origin(&self, origin: &str) {
        self.hosting.set_origin(origin.into());
        self.browsers.host(self.hosting.clone().for_browser());
    }

    /// Why this deployment lacks `facility`, if it does.
    async fn lack(&self, facility: Facility) -> Option<String> {
        match facility {
            Facility::Shell => self.sandbox.check().await.err().map(|why| format!("run_shell is not offered: {why}")),
            Facility::Browser => self.browsers.check().await.err().map(|why| why.to_string()),
            Facility::Search => self.search.is_none().then(String::new),
            Facility::Skills => self.skills.is_empty().then(String::new),
        }
    }

    /// The built-in tools that a turn gets, and a warning for each kind that it would get but the machine lacks.
    pub async fn offer(&self, profile: &Profile, origin: Origin) -> (Vec<Arc<Tool>>, Vec<Warning>) {
        let mut tools =
            policy::offered(self.builtins.iter().map(|tool| (tool.traits(), tool.clone())), profile, origin);
        let mut warnings = Vec::new();
        let facilities = [
            (Facility::Shell, Some(WarningCode::ShellUnavailable)),
            (Facility::Browser, Some(WarningCode::BrowserUnavailable)),
            (Facility::Search, None),
            (Facility::Skills, None),
        ];
        for (facility, code) in facilities {
            // Only a session that wants a facility pays for finding out whether it works.
            if tools.iter().any(|tool| tool.facility == Some(facility))
                && let Some(message) = self.lack(facility).await
            {
                tools.retain(|tool| tool.facility != Some(facility));
                warnings.extend(code.map(|code| Warning { code, message }));
            }
        }
        (tools, warnings)
    }

    /// A warning for each name to exclude or approve that can never match a tool, since it is probably a slip.
    pub fn idle_exclusions(&self, profile: &Profile, has_jarvis: bool) -> Vec<Warning> {
        let servers = profile.mcp_servers.keys().map(String::as_str).chain(has_jarvis.then_some(JARVIS));
        let prefixes: Vec<String> = servers.map(|id| format!("mcp_{id}__")).collect();
        let can_match = |pattern: &str| {
            let governed = self.builtins.iter().filter(|tool| tool.class != policy::Class::Outside);
            governed
                .map(|tool| &*tool.name)
                .chain(prefixes.iter().map(String::as_str))
                .any(|name| policy::matches(pattern, name))
                || prefixes.iter().any(|prefix| pattern.starts_with(prefix))
        };
        let ToolPolicy { exclude, external_turn_exclude, approve, .. } = &profile.tools;
        let lists = [("exclude", exclude), ("externalTurnExclude", external_turn_exclude), ("approve", approve)];
        let is_held = |list, name: &str| list == "approve" && self.builtins.iter().any(|tool| tool.name == name);
        let patterns =
            lists.into_iter().flat_map(|(list, patterns)| patterns.iter().map(move |pattern| (list, pattern)));
        patterns
            .filter(|(list, pattern)| !can_match(pattern) && !is_held(*list, pattern))
            .map(|(list, pattern)| Warning {
                code: WarningCode::UnmatchedExclusion,
                message: format!("tools.{list}: \"{pattern}\" matches no tool that this list applies to"),
            })
            .collect()
    }
}
