//! From the operator's settings to the models that a request may use.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::endpoint::{Endpoint, PREFIX, SUFFIXES, Variables, own_variable};
use super::upstream::Upstream;
use super::vendor::{VENDORS, Vendor};
use super::{Model, Price, catalog};
use crate::session::policy;
use crate::session::text::excerpt;

const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Default)]
pub struct ProviderSettings {
    /// `ERRAND_MODEL`.
    pub model: Option<String>,
    /// `ERRAND_FALLBACK_MODELS`.
    pub fallback_models: Vec<String>,
    /// `ERRAND_ALLOWED_MODELS`: exact names, or prefixes ending in `*`. The default model is always allowed.
    pub allowed_models: Vec<String>,
    /// The window of the default model and of any model that Errand does not know.
    pub context_window: Option<u32>,
    /// The first pause after a rate limit that gives no hint.
    pub retry_base: Duration,
    /// The first that matches a model wins over the built-in price.
    pub prices: Vec<Price>,
    /// The environment, where each provider's key, address and headers are. Of two with one name, the later counts.
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{setting} {problem}")]
pub struct SetupError {
    pub setting: String,
    pub problem: String,
}

impl SetupError {
    pub(super) fn new(setting: &str, problem: impl Into<String>) -> Self {
        Self { setting: setting.into(), problem: problem.into() }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "no model is set: start the server with a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or \
         GEMINI_API_KEY, or name a model in ERRAND_MODEL, such as ollama/qwen3"
    )]
    NoModel,
    /// The only keys that are set are of providers that cannot be used.
    #[error("no model is set: {0}")]
    Unusable(SetupError),
    /// Names the model and says what would allow it.
    #[error("{0}")]
    NotAllowed(String),
}

pub struct Providers {
    entries: Vec<Provider>,
    default: Result<Model, Unavailable>,
    fallbacks: Vec<Model>,
    allowed: Vec<String>,
    context_window: Option<u32>,
    prices: Vec<Price>,
}

/// A built-in row or a provider that the operator named.
struct Provider {
    name: String,
    vendor: Vendor,
    has_key: bool,
    /// `None` if the operator has set nothing for it.
    upstream: Option<Result<Arc<Upstream>, SetupError>>,
}

impl Providers {
    pub fn new(settings: ProviderSettings) -> Result<Self, SetupError> {
        let variables = Variables::new(settings.variables);
        let allowed = listed(&settings.allowed_models).map(canonical).collect();
        let mentioned =
            || listed(settings.model.iter().chain(&settings.fallback_models).chain(&settings.allowed_models));
        let mut entries = Vec::new();
        for (name, vendor) in rows(&variables)? {
            let vendor = variables.adjust(&name, vendor);
            let has_key = variables.of(&name, "_KEY", vendor.key_variables).is_some();
            let is_named = SUFFIXES.iter().any(|suffix| variables.of(&name, suffix, &[]).is_some());
            let is_wanted =
                vendor.is_local() && mentioned().any(|model| canonical(model).starts_with(&format!("{name}/")));
            let is_set = has_key || is_named || is_wanted || variables.first(vendor.url_variables).is_some();
            let upstream = is_set.then(|| Endpoint::new(&name, &vendor, &variables));
            // A variable such as GOOGLE_APPLICATION_CREDENTIALS may be meant for another program, so a fault in it is
            // reported only when its provider is asked for.
            if let Some(Err(error)) = &upstream
                && (is_named || vendor.catalog_only)
            {
                return Err(error.clone());
            }
            let upstream = upstream.map(|set| set.map(|it| Arc::new(Upstream::new(vendor, it, settings.retry_base))));
            entries.push(Provider { name, vendor, has_key, upstream });
        }
        let (context_window, prices) = (settings.context_window, settings.prices);
        let default = Err(Unavailable::NoModel);
        let mut providers = Self { entries, default, fallbacks: Vec::new(), allowed, context_window, prices };
        providers.check_patterns("ERRAND_ALLOWED_MODELS", providers.allowed.iter().map(String::as_str))?;
        providers.check_patterns("ERRAND_PRICES", providers.prices.iter().map(Price::pattern))?;

        providers.default = match listed(&settings.model).next() {
            Some(name) => Ok(providers.build(name, true).map_err(|why| SetupError::new("ERRAND_MODEL", why))?),
            None => providers.default_by_key(),
        };
        let fallbacks = listed(&settings.fallback_models).map(|name| providers.build(name, false));
        let fallbacks: Result<_, _> = fallbacks.collect();
        providers.fallbacks = fallbacks.map_err(|why| SetupError::new("ERRAND_FALLBACK_MODELS", why))?;
        Ok(providers)
    }

    /// The model of that name, or the default one.
    pub fn model(&self, name: Option<&str>) -> Result<Model, Unavailable> {
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else {
            return self.default.clone();
        };
        let model = self.build(name, false).map_err(Unavailable::NotAllowed)?;
        if let Some(chosen) = self.default.iter().chain(&self.fallbacks).find(|chosen| chosen.is(&model)) {
            return Ok(chosen.clone());
        }
        let (provider, id) = self.parse(name).map_err(Unavailable::NotAllowed)?;
        let allowed = match &self.allowed[..] {
            [] if provider.vendor.catalog_only => {
                provider.has_key && catalog::find(provider.vendor.catalogs, id).is_some()
            }
            [] => true,
            patterns => patterns.iter().any(|pattern| policy::matches(pattern, &canonical(model.name()))),
        };
        let why = format!("{} is not allowed: the operator can add it to ERRAND_ALLOWED_MODELS", model.name());
        allowed.then_some(model).ok_or(Unavailable::NotAllowed(why))
    }

    /// The models that a turn goes on with in an outage, in order.
    pub fn fallbacks(&self) -> &[Model] {
        &self.fallbacks
    }

    /// The default model of the first provider that has a key and can be used.
    fn default_by_key(&self) -> Result<Model, Unavailable> {
        let keyed = || self.entries.iter().filter(|provider| provider.has_key);
        let model = |it: &Provider| self.build(&format!("{}/{}", it.name, it.vendor.default_model?), true).ok();
        let fault = keyed().find_map(|provider| provider.upstream.clone()?.err());
        keyed().find_map(model).ok_or(fault.map_or(Unavailable::NoModel, Unavailable::Unusable))
    }

    fn build(&self, name: &str, is_default: bool) -> Result<Model, String> {
        let (provider, id) = self.parse(name)?;
        // A named provider keeps the caller's spelling, with `_` or with `-`.
        let name = format!("{}/{id}", name.split('/').next().unwrap_or_default().trim().to_ascii_lowercase());
        let upstream = match &provider.upstream {
            Some(Ok(upstream)) => upstream.clone(),
            Some(Err(error)) => return Err(format!("{name} cannot be used: {error}")),
            None => {
                let vendor = &provider.vendor;
                let missing = if vendor.catalogs.is_empty() { vendor.url_variables } else { vendor.key_variables };
                return Err(format!("{name} needs {}, which is not set", missing.join(" or ")));
            }
        };
        let known = catalog::find(provider.vendor.catalogs, id);
        let known_window = known.map(|known| known.context_window);
        let window =
            if is_default { self.context_window.or(known_window) } else { known_window.or(self.context_window) };
        let rates = self.prices.iter().find_map(|price| price.of(&name)).or(known.map(|known| known.rates));
        Ok(Model::new(upstream, name, id, window, rates))
    }

    /// A model's provider and id. The id may have slashes of its own.
    fn parse<'n>(&self, name: &'n str) -> Result<(&Provider, &'n str), String> {
        let parts = name.split_once('/').and_then(|(prefix, id)| {
            let (prefix, id) = (canonical(prefix), id.trim());
            let provider = self.entries.iter().find(|it| it.name == prefix && id.contains(it.vendor.serves))?;
            // Google lists its models with this prefix.
            let id = if provider.vendor.route.contains("{model}") { id.trim_start_matches("models/") } else { id };
            ((1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)).then_some((provider, id))
        });
        parts.ok_or_else(|| {
            let name = name.trim();
            let meant = VENDORS.iter().find(|vendor| catalog::find(vendor.catalogs, name).is_some());
            let example = meant.map_or("openai/ID".into(), |vendor| format!("{}/{name}", vendor.name));
            format!("`{}` is not of the form PROVIDER/ID, such as {example}. {}", excerpt(name, 80), self.choices())
        })
    }

    fn choices(&self) -> String {
        let mut names: Vec<_> = self.entries.iter().map(|provider| provider.name.as_str()).collect();
        names.dedup();
        format!("The providers are {}; {PREFIX}<NAME>_URL adds one", names.join(", "))
    }

    /// Refuses a name, or a prefix ending in `*`, that no model could match.
    fn check_patterns<'p>(&self, setting: &str, mut patterns: impl Iterator<Item = &'p str>) -> Result<(), SetupError> {
        let can_match = |pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => self.entries.iter().any(|provider| {
                let start = format!("{}/", provider.name);
                start.starts_with(prefix) || prefix.starts_with(&start)
            }),
            None => self.parse(pattern).is_ok(),
        };
        let Some(pattern) = patterns.find(|pattern| !can_match(pattern)) else { return Ok(()) };
        let cure = "write a name such as openai/ID, or a prefix ending in *";
        Err(SetupError::new(setting, format!("has `{pattern}`, which matches no model: {cure}. {}", self.choices())))
    }
}

/// The built-in rows, and one for each provider that the operator has named.
fn rows(variables: &Variables) -> Result<Vec<(String, Vendor)>, SetupError> {
    let mut rows: Vec<_> = VENDORS.iter().map(|vendor| (vendor.name.to_owned(), *vendor)).collect();
    for name in variables.named_providers().collect::<BTreeSet<_>>() {
        let dialect = variables.of(&name, "_DIALECT", &[]).map(|(_, dialect)| dialect);
        let vendor = Vendor::speaking(dialect.unwrap_or("chat")).ok_or_else(|| {
            SetupError::new(&own_variable(&name, "_DIALECT"), "must be chat, responses, anthropic or gemini")
        })?;
        // Under a built-in name, the variables only adjust that row, unless they ask for another dialect.
        rows.retain(|(known, row)| *known != name || dialect.is_none() || row.dialect == vendor.dialect);
        if rows.iter().all(|(known, _)| *known != name) {
            rows.push((name, vendor));
        }
    }
    Ok(rows)
}

fn listed<'a>(entries: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a str> {
    entries.into_iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty())
}

/// A model's name or pattern as it is compared. A variable's name cannot hold `-`, so in a provider `_` stands for it.
pub fn canonical(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    let (provider, id) = name.split_at(name.find('/').unwrap_or(name.len()));
    provider.replace('_', "-") + id
}
