//! What a create request fixes for the whole session.

use serde_json::value::RawValue;

use super::field::{Field, MAX_URL_CHARS};
use super::shapes::{CapabilitiesInput, DelegationInput, ToolsInput};
use super::{Body, remote};
use crate::schema::Schema;
use crate::service::{Caller, Error, Result, Service};
use crate::session::{Capabilities, Caps, Delegation, Profile, Source, ToolPolicy};

pub const MAX_SYSTEM_PROMPT_CHARS: usize = 20_000;
pub const MAX_TOOL_NAMES: usize = 128;
pub const MAX_TOOL_NAME_CHARS: usize = 512;
pub const MAX_TARGET_PAGES: usize = 1_000;

impl Service {
    pub(super) fn read_profile(&self, body: &Body, caller: &Caller, source: Source) -> Result<Profile> {
        fn optional<T>(body: &Body, name: &str, read: impl FnOnce(Field) -> Result<T>) -> Result<Option<T>> {
            body.get(name).map(read).transpose()
        }
        let asked = body.get_even_null("subAgents").map(|field| field.boolean()).transpose()?;
        let prompt =
            optional(body, "systemPrompt", |field| Ok(field.short_string(MAX_SYSTEM_PROMPT_CHARS)?.to_owned()))?;
        Ok(Profile {
            target_url: optional(body, "targetUrl", target)?,
            target_page_urls: optional(body, "targetPageUrls", |field| field.list(MAX_TARGET_PAGES, page))?
                .unwrap_or_default(),
            output_schema: optional(body, "outputSchema", output_schema)?,
            system_prompt: prompt.filter(|prompt| !prompt.trim().is_empty()),
            tools: optional(body, "tools", tools)?.unwrap_or_default(),
            capabilities: optional(body, "capabilities", capabilities)?.unwrap_or_default(),
            mcp_servers: optional(body, "mcpServers", |field| remote::mcp_servers(field, &self.settings))?
                .unwrap_or_default(),
            sub_agents: match source {
                Source::Web => caller.grants.sub_agents && asked != Some(false),
                _ => asked == Some(true),
            },
            delegation: optional(body, "delegation", |field| delegation(field, self.agent.settings.ceiling))?
                .unwrap_or_default(),
            callback: optional(body, "callback", |field| remote::callback(field, &self.settings.guard))?,
            site_auth: optional(body, "siteAuth", remote::site_auth)?.unwrap_or_default(),
            child: None,
        })
    }
}

/// Kept as the caller spelt it, less any white space that a URL parser would skip.
fn target(field: Field) -> Result<String> {
    let url = field.web_url()?;
    let given = field.string()?.trim();
    Ok(if given.contains(|c: char| c.is_whitespace() || c.is_control()) { url.into() } else { given.into() })
}

fn page(field: Field) -> Result<String> {
    match field.short_string(MAX_URL_CHARS)? {
        path if path.starts_with('/') && !path.contains(char::is_control) => Ok(path.into()),
        _ => target(field),
    }
}

/// Whether reading this profile means compiling a schema, which can be slow however short it is.
pub(super) fn has_new_schema(body: &Body) -> bool {
    body.get("outputSchema")
        .is_some_and(|field| !serde_json::to_string(field.value).is_ok_and(|text| Schema::is_cached(&text)))
}

fn output_schema(field: Field) -> Result<Box<RawValue>> {
    let compact = serde_json::value::to_raw_value(field.value).map_err(Error::internal)?;
    Schema::compile(compact.get()).map_err(|error| field.error(error))?;
    Ok(compact)
}

fn tools(field: Field) -> Result<ToolPolicy> {
    field.closed(ToolsInput::KEYS)?;
    let name = |name: Field| match name.short_string(MAX_TOOL_NAME_CHARS)?.trim() {
        "" => Err(name.error("must not be empty")),
        name => Ok(name.to_owned()),
    };
    let names = |list| field.get(list).map_or(Ok(Vec::new()), |list| list.list(MAX_TOOL_NAMES, name));
    Ok(ToolPolicy {
        include: names("include")?,
        exclude: names("exclude")?,
        external_turn_exclude: names("externalTurnExclude")?,
    })
}

fn capabilities(field: Field) -> Result<Capabilities> {
    field.closed(CapabilitiesInput::KEYS)?;
    let switch = |name| field.get(name).map(|switch| switch.boolean()).transpose();
    match (switch("browser")?, switch("sandbox")?.unwrap_or(true)) {
        (Some(true), false) => Err(Error::invalid("capabilities.browser", "cannot be true when sandbox is false")),
        (browser, sandbox) => Ok(Capabilities { browser: browser.unwrap_or(sandbox), sandbox }),
    }
}

fn delegation(field: Field, ceiling: Caps) -> Result<Delegation> {
    field.closed(DelegationInput::KEYS)?;
    let cap = |name, variable, ceiling: u32| {
        let read = |cap: Field| {
            let asked = cap.integer(0)?;
            let within = u32::try_from(asked).ok().filter(|asked| *asked <= ceiling);
            within.ok_or_else(|| cap.error(format!("{asked} exceeds the deployment ceiling {variable}={ceiling}")))
        };
        field.get(name).map(read).transpose()
    };
    let asked = Delegation {
        max_live_children: cap("maxLiveChildren", "DELEGATION_MAX_LIVE_CHILDREN", ceiling.max_live_children)?,
        max_live_browsers: cap("maxLiveBrowsers", "DELEGATION_MAX_LIVE_BROWSERS", ceiling.max_live_browsers)?,
    };
    match (asked.max_live_browsers, asked.under(ceiling).max_live_children) {
        (Some(browsers), children) if browsers > children => Err(Error::Invalid(format!(
            "delegation.maxLiveBrowsers ({browsers}) must be ≤ maxLiveChildren ({children})"
        ))),
        _ => Ok(asked),
    }
}
