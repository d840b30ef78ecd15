//! Where a provider is, and how to sign in to it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use url::Url;

use super::dialect::Dialect;
use super::throttle::Throttle;
use super::{Endpoint, SetupError};
use crate::net::Client;

/// A key shorter than this is a placeholder, and hiding it would garble messages.
const MIN_SECRET_BYTES: usize = 8;

pub struct Upstream {
    pub dialect: Dialect,
    pub throttle: Arc<Throttle>,
    base: Url,
    key: Option<SecretString>,
    headers: HeaderMap,
    client: OnceLock<Client>,
}

impl Upstream {
    /// `None` when the operator has set nothing for this provider.
    pub fn new(dialect: Dialect, endpoint: &Endpoint, retry_base: Duration) -> Result<Option<Self>, SetupError> {
        let key = endpoint.key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
        let base = endpoint.base_url.as_deref().map(str::trim).filter(|base| !base.is_empty());
        if key.is_none() && base.is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            dialect,
            throttle: Throttle::new(retry_base),
            base: base_url(dialect, base)?,
            key: key.map(SecretString::from),
            headers: headers(dialect, key)?,
            client: OnceLock::new(),
        }))
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn client(&self) -> &Client {
        self.client.get_or_init(Client::direct)
    }

    /// Scheme, host and port: the part of the address that holds no secret.
    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub fn is_openai(&self) -> bool {
        self.base.domain().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    pub fn uri(&self, model: &str) -> Uri {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            match self.dialect {
                Dialect::Anthropic => path.push("messages"),
                Dialect::Responses => path.push("responses"),
                Dialect::Chat => path.extend(["chat", "completions"]),
                Dialect::Gemini => path.extend(["models", &format!("{model}:streamGenerateContent")]),
            };
        }
        if self.dialect == Dialect::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        // The base was checked and the rest is percent-encoded; an empty address would fail when it is sent to.
        url.as_str().parse().unwrap_or_default()
    }

    pub fn request(&self, uri: &Uri, body: Vec<u8>) -> Request<Bytes> {
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// Hides the key, and the masked copy of it that some providers echo.
    pub fn redact(&self, message: &str) -> String {
        let query = self.base.query_pairs().filter(|(name, _)| name.contains("key") || name.contains("token"));
        let secrets = query.map(|(_, value)| value).chain(self.base.password().map(Into::into));
        let mut message = message.to_owned();
        for secret in secrets.chain(self.key.as_ref().map(|key| key.expose_secret().into())) {
            if secret.len() >= MIN_SECRET_BYTES {
                message = message.replace(&*secret, "[redacted]");
            }
        }
        let is_masked = |word: &str| word.contains("***") || word.trim_start_matches(['\'', '"']).starts_with("sk-");
        message.split(' ').map(|word| if is_masked(word) { "[redacted]" } else { word }).collect::<Vec<_>>().join(" ")
    }
}

/// The base with its version segment. SDKs disagree on whether the setting includes that, so either form works.
fn base_url(dialect: Dialect, given: Option<&str>) -> Result<Url, SetupError> {
    let default = match dialect {
        Dialect::Anthropic => "https://api.anthropic.com",
        Dialect::Responses | Dialect::Chat => "https://api.openai.com/v1",
        Dialect::Gemini => "https://generativelanguage.googleapis.com",
    };
    let parsed = Url::parse(given.unwrap_or(default)).ok();
    let usable = parsed.filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().parse::<Uri>().is_ok());
    let mut url = usable.ok_or_else(|| SetupError {
        setting: dialect.base_variable(),
        problem: format!("must be an address that starts with http:// or https://, such as {default}"),
    })?;
    let path = url.path().trim_end_matches('/');
    let route = ["/chat/completions", "/responses", "/messages"].iter().find_map(|route| path.strip_suffix(route));
    let path = route.unwrap_or(path);
    let version = match dialect {
        Dialect::Anthropic if !path.ends_with("/v1") => "/v1",
        Dialect::Responses | Dialect::Chat if path.is_empty() && route.is_none() => "/v1",
        Dialect::Gemini if !["/v1", "/v1beta", "/v1alpha"].iter().any(|version| path.ends_with(version)) => "/v1beta",
        _ => "",
    };
    url.set_path(&format!("{path}{version}"));
    url.set_fragment(None);
    Ok(url)
}

fn headers(dialect: Dialect, key: Option<&str>) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
    if dialect == Dialect::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = key {
        let (name, value) = match dialect {
            Dialect::Anthropic => (HeaderName::from_static("x-api-key"), key.to_owned()),
            Dialect::Responses | Dialect::Chat => (AUTHORIZATION, format!("Bearer {key}")),
            Dialect::Gemini => (HeaderName::from_static("x-goog-api-key"), key.to_owned()),
        };
        let mut value = HeaderValue::try_from(value).ok().filter(|_| key.is_ascii()).ok_or_else(|| SetupError {
            setting: dialect.key_variable(),
            problem: "has a line break or another character that no key has: copy it again".into(),
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}
