//! Reads one provider's address, key and headers from the operator's variables.

use std::collections::BTreeMap;

use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use url::Url;

use super::SetupError;
use super::dialect::Dialect;
use super::google::ServiceAccount;
use super::quirk::Quirk;
use super::vendor::{ANTHROPIC_TOKEN, Auth, Vendor};

pub const PREFIX: &str = "ERRAND_PROVIDER_";
pub const SUFFIXES: [&str; 4] = ["_URL", "_KEY", "_DIALECT", "_HEADERS"];

/// The process's environment, with values trimmed and blank ones left out.
pub struct Variables(BTreeMap<String, String>);

/// A variable that is set: its name and value.
type Setting<'a> = (&'a str, &'a str);

pub struct Endpoint {
    pub base: Url,
    /// Follows `base`. Only `{model}` is left to fill in.
    pub route: String,
    pub headers: HeaderMap,
    pub account: Option<ServiceAccount>,
    /// What must not show in an error.
    pub secrets: Vec<String>,
    pub has_key: bool,
    /// For errors to name: the variable that is set, or else the one to set.
    pub key_variable: String,
    pub url_variable: String,
    pub header_variable: String,
}

impl Variables {
    pub fn new(all: Vec<(String, String)>) -> Self {
        let set = all.into_iter().filter(|(_, value)| !value.trim().is_empty());
        let upper = |name: String| if is_provider_variable(&name) { name.to_ascii_uppercase() } else { name };
        Self(set.map(|(name, value)| (upper(name), value.trim().to_owned())).collect())
    }

    pub fn first(&self, names: &[&str]) -> Option<Setting<'_>> {
        names.iter().find_map(|name| self.0.get_key_value(*name)).map(|(name, value)| (&**name, &**value))
    }

    /// A provider's own variable, or else the first of its usual ones.
    pub fn of(&self, provider: &str, suffix: &str, usual: &[&str]) -> Option<Setting<'_>> {
        self.first(&[&own_variable(provider, suffix)]).or_else(|| self.first(usual))
    }

    /// The row that a provider is read by. The usual key and headers are meant for the usual address, so one that has an
    /// address of its own goes without them.
    pub fn adjust(&self, provider: &str, vendor: Vendor) -> Vendor {
        match self.of(provider, "_URL", &[]) {
            Some(_) => Vendor { key_variables: &[], header_variables: &[], ..vendor },
            None => vendor,
        }
    }

    /// The providers that have a variable of their own.
    pub fn named_providers(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter_map(|name| provider_in(name)).map(|name| name.to_ascii_lowercase().replace('_', "-"))
    }
}

fn provider_in(variable: &str) -> Option<&str> {
    let rest = variable.strip_prefix(PREFIX)?;
    SUFFIXES.iter().find_map(|suffix| rest.strip_suffix(suffix)).filter(|name| !name.is_empty())
}

/// Whether this is one of the four variables of a named provider.
pub fn is_provider_variable(name: &str) -> bool {
    provider_in(&name.to_ascii_uppercase()).is_some()
}

pub fn own_variable(provider: &str, suffix: &str) -> String {
    format!("{PREFIX}{}{suffix}", provider.to_ascii_uppercase().replace('-', "_"))
}

impl Endpoint {
    pub fn new(name: &str, vendor: &Vendor, variables: &Variables) -> Result<Self, SetupError> {
        let url = variables.of(name, "_URL", vendor.url_variables);
        let variable = |suffix, usual: &[&str]| {
            let set = variables.of(name, suffix, usual).map(|(variable, _)| variable);
            set.or(usual.last().copied()).map_or_else(|| own_variable(name, suffix), Into::into)
        };
        let url_variable = variable("_URL", vendor.url_variables);
        let region = region(vendor, variables)?;
        let special = vendor.region.and_then(|all| all.origins.iter().find(|(name, _)| *name == region));
        let origin = special.map_or(vendor.origin, |(_, origin)| origin).replace("{region}", &region);
        if url.is_none() && origin.is_empty() {
            return Err(SetupError::new(&url_variable, format!("is not set, so the provider {name} has no address")));
        }
        let base = base_url(vendor, url.map_or(&origin, |(_, url)| url))
            .ok_or_else(|| SetupError::new(&url_variable, "must be an address that starts with http:// or https://"))?;

        let mut endpoint = Self {
            route: vendor.route.replace("{region}", &region),
            headers: HeaderMap::new(),
            account: None,
            secrets: base.query_pairs().map(|(_, value)| value.into()).chain(base.password().map(Into::into)).collect(),
            has_key: false,
            key_variable: variable("_KEY", vendor.key_variables),
            header_variable: variable("_HEADERS", vendor.header_variables),
            url_variable,
            base,
        };
        endpoint.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        endpoint.headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if vendor.dialect == Dialect::Anthropic && !vendor.quirks.contains(&Quirk::VersionInBody) {
            endpoint.headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = variables.of(name, "_KEY", vendor.key_variables) {
            endpoint.sign_in(vendor.auth, key)?;
        }
        if let Some(headers) = variables.of(name, "_HEADERS", vendor.header_variables) {
            endpoint.add_headers(headers)?;
        }
        if endpoint.route.contains("{project}") {
            let given = variables.first(&["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]).map(|(_, id)| id);
            let project = given.or_else(|| endpoint.account.as_ref()?.project.as_deref());
            let project = project.ok_or_else(|| SetupError::new("GOOGLE_CLOUD_PROJECT", "is not set"))?;
            endpoint.route = endpoint.route.replace("{project}", project);
        }
        Ok(endpoint)
    }

    fn sign_in(&mut self, auth: Auth, (variable, key): Setting) -> Result<(), SetupError> {
        self.has_key = true;
        let (name, value) = match auth {
            Auth::ServiceAccount => {
                self.account = Some(ServiceAccount::read(key).map_err(|problem| SetupError::new(variable, problem))?);
                return Ok(());
            }
            Auth::Header(name) if variable != ANTHROPIC_TOKEN => (HeaderName::from_static(name), key.to_owned()),
            Auth::Header(_) | Auth::Bearer => (AUTHORIZATION, format!("Bearer {key}")),
        };
        let value = secret_value(&value).ok_or_else(|| {
            SetupError::new(variable, "has a line break or another character that no key has: copy it again")
        })?;
        self.headers.insert(name, value);
        self.secrets.push(key.into());
        Ok(())
    }

    /// Takes `Name: value` lines as Anthropic's SDK does, or a JSON object where a value cannot have line breaks.
    fn add_headers(&mut self, (variable, text): Setting) -> Result<(), SetupError> {
        let malformed = || SetupError::new(variable, r#"must be lines of `Name: value`, or {"Name": "value"}"#);
        let mut headers = BTreeMap::<String, String>::new();
        if text.starts_with('{') {
            headers = serde_json::from_str(text).map_err(|_| malformed())?;
        } else {
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                match line.split_once(':') {
                    Some((name, value)) => drop(headers.insert(name.into(), value.into())),
                    // The SDK skips such a line, and its variable may be set for it too.
                    None if !variable.starts_with(PREFIX) => {}
                    None => return Err(malformed()),
                }
            }
        }
        for (name, value) in &headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
            self.headers.insert(name, secret_value(value.trim()).ok_or_else(malformed)?);
            self.secrets.extend(value.split_whitespace().last().map(Into::into));
        }
        Ok(())
    }
}

pub fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}

fn region(vendor: &Vendor, variables: &Variables) -> Result<String, SetupError> {
    let Some(region) = vendor.region else { return Ok(String::new()) };
    match variables.first(region.variables) {
        // It becomes part of the host that the key is sent to.
        Some((variable, name)) if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Err(SetupError::new(variable, format!("must be a region's name, such as {}", region.default)))
        }
        given => Ok(given.map_or(region.default, |(_, name)| name).to_ascii_lowercase()),
    }
}

/// The address with its base path. SDKs disagree on how much of that the setting includes, so any part will do.
fn base_url(vendor: &Vendor, given: &str) -> Option<Url> {
    let mut url = if vendor.is_local() && !given.contains("://") {
        // `OLLAMA_HOST` is a host, with or without a port.
        let mut url = Url::parse(&format!("http://{given}")).ok()?;
        url.set_port(url.port().or(Url::parse(vendor.origin).ok()?.port())).ok()?;
        url
    } else {
        Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?
    };
    let path = url.path().trim_end_matches('/');
    let routed = ["/chat/completions", "/responses", "/messages"].iter().find_map(|route| path.strip_suffix(route));
    let path = routed.unwrap_or(path);
    let is_whole =
        ["/v1", "/v1beta", "/v1beta1", "/v1alpha", "/publishers/google"].iter().any(|end| path.ends_with(end));
    let overlap = vendor.base_path.rsplit_once('/').filter(|(start, _)| !start.is_empty() && path.ends_with(start));
    let missing = match overlap {
        _ if is_whole || routed.is_some() => "",
        Some((start, _)) => &vendor.base_path[start.len()..],
        // Compatible servers live under all sorts of paths.
        None if matches!(vendor.dialect, Dialect::Chat | Dialect::Responses) && !path.is_empty() => "",
        None => vendor.base_path,
    };
    url.set_path(&format!("{path}{missing}"));
    url.set_fragment(None);
    url.as_str().parse::<Uri>().is_ok().then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(model: &str, variables: &[(&str, &str)]) -> String {
        let (name, id) = model.split_once('/').unwrap();
        let variables =
            Variables::new(variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect());
        let endpoint = Endpoint::new(name, Vendor::serving(name, id).unwrap(), &variables).unwrap();
        format!("{}{}", endpoint.base, endpoint.route)
    }

    #[test]
    fn each_service_has_its_documented_address() {
        let project = ("GOOGLE_CLOUD_PROJECT", "p");
        let cases: [(_, &[_], _); 13] = [
            ("openrouter/x", &[], "https://openrouter.ai/api/v1/chat/completions"),
            ("groq/x", &[], "https://api.groq.com/openai/v1/chat/completions"),
            ("groq/x", &[("GROQ_BASE_URL", "https://g.test/openai/")], "https://g.test/openai/v1/chat/completions"),
            ("ollama/x", &[], "http://127.0.0.1:11434/v1/chat/completions"),
            ("ollama/x", &[("OLLAMA_HOST", "gpu")], "http://gpu:11434/v1/chat/completions"),
            ("ollama/x", &[("OLLAMA_HOST", "gpu:81\r")], "http://gpu:81/v1/chat/completions"),
            ("azure/x", &[("AZURE_OPENAI_ENDPOINT", "https://r.test/")], "https://r.test/openai/v1/responses"),
            ("bedrock/x", &[], "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/chat/completions"),
            (
                "bedrock/eu.anthropic.claude-opus-5-6",
                &[("AWS_REGION", "EU-West-1")],
                "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1/messages",
            ),
            (
                "vertex/gemini",
                &[project],
                "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google/",
            ),
            ("vertex/claude", &[project, ("CLOUD_ML_REGION", "eu")], "https://aiplatform.eu.rep.googleapis.com/v1/"),
            (
                "vertex/gemini",
                &[project, ("GOOGLE_CLOUD_LOCATION", "us-east5")],
                "https://us-east5-aiplatform.googleapis.com/v1/",
            ),
            (
                "gemini/x",
                &[("GOOGLE_GEMINI_BASE_URL", "https://v.test/v1/publishers/google")],
                "https://v.test/v1/publishers/google/models/",
            ),
        ];
        for (model, variables, start) in cases {
            assert!(address(model, variables).starts_with(start), "{}", address(model, variables));
        }
    }
}
