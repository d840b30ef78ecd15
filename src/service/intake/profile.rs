//! What a create request fixes for the whole session.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::{Checker, non_blank, remote};
use crate::schema::Schema;
use crate::service::request::{
    CapabilitiesInput, CreateSession, DelegationInput, MAX_NAME_CHARS, MAX_SYSTEM_PROMPT_CHARS, MAX_TARGET_PAGES,
    MAX_TOOL_NAMES, MAX_URL_CHARS, ToolsInput,
};
use crate::service::{Caller, Error, Result, Service};
use crate::session::{Capabilities, Caps, Collect, Delegation, Profile, Source, ToolPolicy, has_hidden_token};

/// Every lifecycle event and webhook repeats it.
const MAX_METADATA_BYTES: usize = 32 * 1024;

impl Service {
    /// Takes the profile's fields out of `request`.
    pub(super) fn check_profile(&self, check: &mut Checker, request: &mut CreateSession, caller: &Caller) -> Profile {
        check.length("systemPrompt", request.system_prompt.as_deref().unwrap_or_default(), MAX_SYSTEM_PROMPT_CHARS);
        let collect = request.collect.unwrap_or_default();
        check.require(
            collect == Collect::Native || request.output_schema.is_some(),
            "collect",
            "needs an outputSchema",
        );
        Profile {
            collect,
            target_url: request.target_url.take().and_then(|url| target(check, "targetUrl", url)),
            target_page_urls: check.list("targetPageUrls", request.target_page_urls.take(), MAX_TARGET_PAGES, page),
            output_schema: request.output_schema.take().and_then(|schema| output_schema(check, &schema)),
            system_prompt: non_blank(request.system_prompt.take()),
            tools: tools(check, request.tools.take().unwrap_or_default()),
            capabilities: capabilities(check, request.capabilities.unwrap_or_default()),
            mcp_servers: remote::mcp_servers(check, request.mcp_servers.take().unwrap_or_default(), &self.settings),
            sub_agents: match request.source {
                Some(Source::Web) => caller.grants.sub_agents && request.sub_agents != Some(false),
                _ => request.sub_agents == Some(true),
            },
            delegation: delegation(check, request.delegation.unwrap_or_default(), self.ceiling()),
            callback: request.callback.take().and_then(|given| remote::callback(check, given, &self.settings)),
            site_auth: remote::site_auth(check, request.site_auth.take()),
            is_locked: false,
            secrets: remote::secrets(check, request.secrets.take().unwrap_or_default()),
            child: None,
        }
    }
}

/// Kept as sent, so that numbers of any size come back the same.
pub fn metadata(check: &mut Checker, given: Option<&RawValue>) -> Result<Box<RawValue>> {
    // JSON strings hold no raw line break, so this only joins a pretty-printed value.
    let lines = given.map_or("{}", RawValue::get).split(['\r', '\n']);
    let text: String = lines.map(|line| line.trim_matches([' ', '\t'])).collect();
    match serde_json::from_str::<Map<String, Value>>(&text) {
        Err(error) if error.is_data() => check.refuse("metadata", "must be an object"),
        Err(error) => check.refuse("metadata", format!("is not valid JSON: {error}")),
        Ok(_) if text.len() <= MAX_METADATA_BYTES => {}
        Ok(_) => check.refuse("metadata", format!("must be at most {} KiB", MAX_METADATA_BYTES >> 10)),
    }
    RawValue::from_string(text).map_err(Error::internal)
}

/// Kept as the caller spelt it, less any white space that a URL parser would skip.
pub fn target(check: &mut Checker, path: &str, given: String) -> Option<String> {
    let (url, given) = (check.web_url(path, &given)?, given.trim());
    check.require_whole(!has_hidden_token(given), path);
    Some(if given.contains(|c: char| c.is_whitespace() || c.is_control()) { url.into() } else { given.into() })
}

fn page(check: &mut Checker, path: &str, given: String) -> Option<String> {
    if !given.starts_with('/') || given.contains(char::is_control) {
        return target(check, path, given);
    }
    check.length(path, &given, MAX_URL_CHARS);
    check.require_whole(!has_hidden_token(&given), path);
    Some(given)
}

fn output_schema(check: &mut Checker, schema: &Value) -> Option<Box<RawValue>> {
    let compact = check.ok("outputSchema", to_raw_value(schema))?;
    check.ok("outputSchema", Schema::compile(compact.get())).map(|_| compact)
}

fn tools(check: &mut Checker, given: ToolsInput) -> ToolPolicy {
    let mut names = |path, names| {
        check.list(path, names, MAX_TOOL_NAMES, |check, path, name: String| {
            check.length(path, &name, MAX_NAME_CHARS);
            check.require(!name.trim().is_empty(), path, "must not be empty");
            Some(name.trim().to_owned())
        })
    };
    ToolPolicy {
        include: names("tools.include", given.include),
        exclude: names("tools.exclude", given.exclude),
        external_turn_exclude: names("tools.externalTurnExclude", given.external_turn_exclude),
        approve: names("tools.approve", given.approve),
    }
}

fn capabilities(check: &mut Checker, given: CapabilitiesInput) -> Capabilities {
    let sandbox = given.sandbox.unwrap_or(true);
    let browser = given.browser.unwrap_or(sandbox);
    check.require(sandbox || !browser, "capabilities.browser", "cannot be true when sandbox is false");
    Capabilities { browser, sandbox }
}

fn delegation(check: &mut Checker, given: DelegationInput, ceiling: Caps) -> Delegation {
    const BROWSERS: &str = "delegation.maxLiveBrowsers";
    let mut cap = |path, asked: Option<i64>, variable, ceiling: u32| {
        let within = match asked? {
            ..0 => Err("must be an integer ≥ 0".into()),
            asked if asked <= ceiling.into() => Ok(asked as u32),
            asked => Err(format!("{asked} exceeds the deployment ceiling DELEGATION_MAX_LIVE_{variable}={ceiling}")),
        };
        check.ok(path, within)
    };
    let asked = Delegation {
        max_live_children: cap(
            "delegation.maxLiveChildren",
            given.max_live_children,
            "CHILDREN",
            ceiling.max_live_children,
        ),
        max_live_browsers: cap(BROWSERS, given.max_live_browsers, "BROWSERS", ceiling.max_live_browsers),
    };
    let (browsers, children) = (asked.max_live_browsers.unwrap_or(0), asked.under(ceiling).max_live_children);
    check.require(browsers <= children, BROWSERS, format_args!("({browsers}) must be ≤ maxLiveChildren ({children})"));
    asked
}
