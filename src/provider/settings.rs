//! From the operator's settings to the models that a request may use.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;

use super::dialect::Dialect;
use super::upstream::Upstream;
use super::{Model, Price, catalog};
use crate::session::policy;
use crate::session::text::excerpt;

const NAME_FORMS: &str = "anthropic/ID, openai/ID, gemini/ID or openai-compatible/ID";
const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `ERRAND_MODEL`.
    pub model: Option<String>,
    /// `ERRAND_ALLOWED_MODELS`: exact names, or prefixes ending in `*`. With none, a request may name any known
    /// model of a provider that has a key. The default model is always allowed.
    pub allowed_models: Vec<String>,
    /// The window of the default model and of any model that Errand does not know.
    pub context_window: Option<u32>,
    /// The first pause after a rate limit that gives no hint.
    pub retry_base: Duration,
    /// The first that matches a model wins over the built-in price.
    pub prices: Vec<Price>,
    pub anthropic: Endpoint,
    /// Serves both `openai` and `openai-compatible`.
    pub openai: Endpoint,
    pub gemini: Endpoint,
}

#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    pub key: Option<SecretString>,
    pub base_url: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{setting} {problem}")]
pub struct SetupError {
    pub setting: &'static str,
    pub problem: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "no model is set: start the server with ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, \
         or with ERRAND_MODEL=openai-compatible/ID and OPENAI_BASE_URL"
    )]
    NoModel,
    /// Names the model and says what would allow it.
    #[error("{0}")]
    NotAllowed(String),
}

pub struct Providers {
    /// By dialect; `None` for a provider with neither key nor address.
    upstreams: Vec<Option<Arc<Upstream>>>,
    default: Option<Model>,
    allowed: Vec<String>,
    context_window: Option<u32>,
    prices: Vec<Price>,
}

impl Providers {
    pub fn new(settings: Settings) -> Result<Self, SetupError> {
        let upstreams = Dialect::ALL.into_iter().map(|dialect| {
            let endpoint = match dialect {
                Dialect::Anthropic => &settings.anthropic,
                Dialect::Responses | Dialect::Chat => &settings.openai,
                Dialect::Gemini => &settings.gemini,
            };
            Ok(Upstream::new(dialect, endpoint, settings.retry_base)?.map(Arc::new))
        });
        let mut providers = Self {
            upstreams: upstreams.collect::<Result<_, _>>()?,
            default: None,
            allowed: allowed_patterns(&settings.allowed_models)?,
            context_window: settings.context_window,
            prices: settings.prices,
        };
        providers.default = match settings.model.as_deref().filter(|name| !name.trim().is_empty()) {
            Some(name) => {
                let named = parse(name).and_then(|(dialect, id)| providers.build(dialect, id, true));
                Some(named.map_err(|problem| SetupError { setting: "ERRAND_MODEL", problem })?)
            }
            None => Dialect::ALL
                .into_iter()
                .filter(|&dialect| providers.has_key(dialect))
                .find_map(|dialect| providers.build(dialect, catalog::models(dialect).first()?.id, true).ok()),
        };
        Ok(providers)
    }

    /// The model of that name, or the default one.
    pub fn model(&self, name: Option<&str>) -> Result<Model, Unavailable> {
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else {
            return self.default.clone().ok_or(Unavailable::NoModel);
        };
        let (dialect, id) = parse(name).map_err(Unavailable::NotAllowed)?;
        let name = format!("{}/{id}", dialect.provider());
        if let Some(default) = self.default.as_ref().filter(|default| default.name() == name) {
            return Ok(default.clone());
        }
        let model = self.build(dialect, id, false).map_err(Unavailable::NotAllowed)?;
        let allowed = match &self.allowed[..] {
            [] => self.has_key(dialect) && catalog::find(dialect, id).is_some(),
            patterns => patterns.iter().any(|pattern| policy::matches(pattern, &name.to_ascii_lowercase())),
        };
        allowed.then_some(model).ok_or_else(|| {
            Unavailable::NotAllowed(format!("{name} is not allowed: the operator can add it to ERRAND_ALLOWED_MODELS"))
        })
    }

    fn has_key(&self, dialect: Dialect) -> bool {
        self.upstreams[dialect as usize].as_ref().is_some_and(|upstream| upstream.has_key())
    }

    fn build(&self, dialect: Dialect, id: &str, is_default: bool) -> Result<Model, String> {
        let name = format!("{}/{id}", dialect.provider());
        let Some(upstream) = self.upstreams[dialect as usize].clone() else {
            let missing = if dialect == Dialect::Chat { dialect.base_variable() } else { dialect.key_variable() };
            return Err(format!("{name} needs {missing}, which is not set"));
        };
        let known = catalog::find(dialect, id);
        let known_window = known.map(|known| known.context_window);
        let window =
            if is_default { self.context_window.or(known_window) } else { known_window.or(self.context_window) };
        let rates = self.prices.iter().find_map(|price| price.of(&name)).or(known.map(|known| known.rates));
        Ok(Model::new(upstream, id, window, rates))
    }
}

/// A model's provider and id. The id may have slashes of its own.
fn parse(name: &str) -> Result<(Dialect, &str), String> {
    let parts = name.split_once('/').and_then(|(provider, id)| {
        let dialect = Dialect::named(provider)?;
        // Google lists its models with this prefix.
        let id = if dialect == Dialect::Gemini { id.trim().trim_start_matches("models/") } else { id.trim() };
        ((1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)).then_some((dialect, id))
    });
    parts.ok_or_else(|| {
        let meant = Dialect::ALL.into_iter().find(|&dialect| catalog::find(dialect, name.trim()).is_some());
        let hint = meant.map(|dialect| format!(", such as {}/{}", dialect.provider(), name.trim()));
        format!("`{}` is not of the form {NAME_FORMS}{}", excerpt(name, 80), hint.unwrap_or_default())
    })
}

/// Whether a lower-case name, or a prefix ending in `*`, could match any model.
pub fn is_model_pattern(pattern: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => Dialect::ALL.into_iter().any(|dialect| {
            let provider = format!("{}/", dialect.provider());
            provider.starts_with(prefix) || prefix.starts_with(&provider)
        }),
        None => parse(pattern).is_ok(),
    }
}

fn allowed_patterns(entries: &[String]) -> Result<Vec<String>, SetupError> {
    let patterns = entries.iter().map(|entry| entry.trim().to_ascii_lowercase()).filter(|entry| !entry.is_empty());
    let checked = patterns.map(|pattern| {
        if is_model_pattern(&pattern) {
            return Ok(pattern);
        }
        let problem = format!("has `{pattern}`, which matches no model: write {NAME_FORMS}, or a prefix ending in *");
        Err(SetupError { setting: "ERRAND_ALLOWED_MODELS", problem })
    });
    checked.collect()
}
