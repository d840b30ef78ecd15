//! The fields that name other servers, and the credentials for them. No error repeats a secret.

use std::collections::HashSet;

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::Checker;
use crate::net::Purpose;
use crate::service::Settings;
use crate::service::request::{
    BasicAuthInput, CallbackInput, MAX_COOKIES, MAX_FORM_SECRETS, MAX_HEADERS, MAX_HOOKS, MAX_SECRET_CHARS, MAX_SITES,
    McpServerInput, SecretInput, SecretMap, SiteAuthInput,
};
use crate::session::text::excerpt;
use crate::session::{Callback, FormSecret, Hook, JARVIS, McpServer, McpTransport, SiteAuth, is_hidden, totp_key};

const MAX_MCP_SERVERS: usize = 10;

pub fn callback(check: &mut Checker, given: CallbackInput, settings: &Settings) -> Option<Callback> {
    let is_relayed = |url: &Url| matches!(url.scheme(), "slack" | "linear") && url.has_host();
    let url = match Url::parse(given.url.trim()).ok().filter(is_relayed) {
        Some(url) => {
            let why = format!("the {} relay is not configured", url.scheme());
            check.require(settings.relays.contains(&url.scheme()), "callback.url", why);
            url
        }
        None => {
            let url = check.web_url("callback.url", &given.url)?;
            check.ok("callback.url", settings.guard.check_url(Purpose::Callback, &url));
            url
        }
    };
    check.require_whole(!is_hidden(&url), "callback.url");
    if let Some(secret) = given.secret.as_ref().map(ExposeSecret::expose_secret) {
        check.length("callback.secret", secret, MAX_SECRET_CHARS);
        check.require(!secret.is_empty(), "callback.secret", "must not be empty; leave it out for unsigned deliveries");
    }
    let events = given.events.or(Some(vec![Hook::RunStarted, Hook::RunCompleted]));
    let events = check.list("callback.events", events, MAX_HOOKS, |_, _, event| Some(event));
    Some(Callback { url, secret: given.secret, events, is_locked: false })
}

pub fn mcp_servers(
    check: &mut Checker,
    given: IndexMap<String, McpServerInput>,
    settings: &Settings,
) -> IndexMap<String, McpServer> {
    let added = given.keys().filter(|id| *id != JARVIS).count();
    check.require(added <= MAX_MCP_SERVERS, "mcpServers", format_args!("must have at most {MAX_MCP_SERVERS} servers"));
    given.into_iter().filter_map(|(id, server)| mcp_server(check, &id, server, settings).map(|it| (id, it))).collect()
}

fn mcp_server(check: &mut Checker, id: &str, given: McpServerInput, settings: &Settings) -> Option<McpServer> {
    let path = format!("mcpServers.{}", excerpt(id, 64));
    let [type_path, url_path, headers_path] = ["type", "url", "headers"].map(|key| format!("{path}.{key}"));
    let is_legal =
        |(at, c): (usize, char)| c.is_ascii_lowercase() || c.is_ascii_digit() || (at > 0 && "_-".contains(c));
    let is_legal = (1..=32).contains(&id.len()) && id.char_indices().all(is_legal);
    check.require(is_legal, &path, "the id must match [a-z0-9][a-z0-9_-]{0,31}");
    let transport = given.r#type.unwrap_or_default();
    if id == JARVIS {
        let why = "is not allowed on jarvis: the session's own Jarvis token is the credential";
        check.require(given.headers.is_none(), &headers_path, why);
        check.require(transport != McpTransport::Sse, &type_path, r#"jarvis cannot be "sse""#);
    }
    let url = check.web_url(&url_path, &given.url)?;
    check.require_whole(!is_hidden(&url), &url_path);
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    check.require(!has_credentials, &url_path, "must not hold credentials; put them in headers");
    let is_secure = url.scheme() == "https" || settings.guard.allows_host(Purpose::Mcp, &url);
    check.require(is_secure, &url_path, "must be https, unless its host is in ERRAND_ALLOW_PRIVATE");
    check.ok(&url_path, settings.guard.check_url(Purpose::Mcp, &url));
    let is_allowed = id != JARVIS || settings.jarvis_hosts.iter().any(|pattern| names_host(pattern, &url));
    check.require(is_allowed, &url_path, "is not one of this deployment's Jarvis hosts (ERRAND_JARVIS_HOSTS)");
    Some(McpServer { url, transport, headers: pairs(check, &headers_path, given.headers, MAX_HEADERS, "") })
}

/// A pattern is a host or `*.domain`, with a port to allow only that one.
fn names_host(pattern: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let pattern = pattern.trim().to_ascii_lowercase();
    [host, &with_port].iter().any(|name| match pattern.strip_prefix("*.") {
        Some(domain) => name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')),
        None => **name == pattern,
    })
}

pub fn site_auth(check: &mut Checker, given: Option<Vec<SiteAuthInput>>) -> Vec<SiteAuth> {
    let mut seen = HashSet::new();
    check.list("siteAuth", given, MAX_SITES, |check, path, site| {
        let basic = site.basic.map(|BasicAuthInput { username, password }| {
            check.length(&format!("{path}.basic.username"), &username, MAX_SECRET_CHARS);
            check.require(!username.contains(':'), &format!("{path}.basic.username"), "must not contain a colon");
            check.length(&format!("{path}.basic.password"), password.expose_secret(), MAX_SECRET_CHARS);
            (username, password)
        });
        let headers = pairs(check, &format!("{path}.headers"), site.headers, MAX_HEADERS, "");
        let cookies = pairs(check, &format!("{path}.cookies"), site.cookies, MAX_COOKIES, ";");
        let path = format!("{path}.origin");
        let origin = origin(check, &path, &site.origin)?;
        check.require(seen.insert(origin.clone()), &path, "is listed twice");
        Some(SiteAuth { origin, basic, headers, cookies })
    })
}

fn origin(check: &mut Checker, path: &str, given: &str) -> Option<String> {
    let url = check.web_url(path, given)?;
    let origin = url.origin().ascii_serialization();
    let why = "must be only a scheme, host and port, such as https://staging.example.com";
    check.require(url.as_str() == format!("{origin}/") && !origin.contains('*'), path, why);
    Some(origin)
}

pub fn secrets(check: &mut Checker, given: IndexMap<String, SecretInput>) -> IndexMap<String, FormSecret> {
    check.require(
        given.len() <= MAX_FORM_SECRETS,
        "secrets",
        format_args!("must have at most {MAX_FORM_SECRETS} entries"),
    );
    let given = given.into_iter().take(MAX_FORM_SECRETS);
    given.filter_map(|(name, secret)| form_secret(check, &name, secret).map(|secret| (name, secret))).collect()
}

fn form_secret(check: &mut Checker, name: &str, given: SecretInput) -> Option<FormSecret> {
    let path = format!("secrets.{}", excerpt(name, 64));
    let is_legal =
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    check.require(is_legal, &path, "the name must match [A-Za-z0-9_.-]{1,64}");
    check.require(!given.origins.is_empty(), &format!("{path}.origins"), "must name at least one origin");
    let origins = check.list(&format!("{path}.origins"), Some(given.origins), MAX_SITES, |check, path, given| {
        origin(check, path, &given)
    });
    let totp = given.totp.is_some();
    let value = check.ok(&path, given.value.xor(given.totp).ok_or("must have either value or totp"))?;
    let (path, text) = (format!("{path}.{}", if totp { "totp" } else { "value" }), value.expose_secret());
    check.length(&path, text, MAX_SECRET_CHARS);
    match totp {
        true => check.require(
            totp_key(text).is_some(),
            &path,
            "must be the base32 key that the site shows beside its QR code",
        ),
        false => check.require(!text.is_empty(), &path, "must not be empty"),
    }
    Some(FormSecret { origins, totp, value })
}

/// Names and values that can travel in a header (RFC 9110, 5.1 and 5.5), the values without any of `forbidden`.
fn pairs(
    check: &mut Checker,
    path: &str,
    given: Option<SecretMap>,
    most: usize,
    forbidden: &str,
) -> Vec<(String, SecretString)> {
    let SecretMap(given) = given.unwrap_or_default();
    check.require(given.len() <= most, path, format_args!("must have at most {most} entries"));
    let pair = |(name, value): (String, SecretString)| {
        let is_token = name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c));
        let is_name = is_token && (1..=MAX_SECRET_CHARS).contains(&name.len());
        check.require(is_name, path, "has a name that a header cannot carry");
        let (path, text) = (format!("{path}.{}", excerpt(&name, 64)), value.expose_secret().trim());
        check.length(&path, value.expose_secret(), MAX_SECRET_CHARS);
        let is_text = text.chars().all(|c| matches!(c, '\t' | ' '..='~') && !forbidden.contains(c));
        check.require(is_text, &path, "has a character that a header cannot carry");
        (name, text.into())
    };
    given.into_iter().take(most).map(pair).collect()
}
