//! Credentials for a site behind a login.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SiteAuth {
    /// Scheme, host and port, as a browser writes them.
    pub origin: String,
    /// A user name and its password.
    #[serde(skip)]
    pub basic: Option<(String, SecretString)>,
    #[serde(skip)]
    pub headers: Vec<(String, SecretString)>,
    #[serde(skip)]
    pub cookies: Vec<(String, SecretString)>,
}

impl SiteAuth {
    pub fn covers(&self, url: &Url) -> bool {
        url.origin().ascii_serialization() == self.origin
    }

    /// All of it as request headers.
    pub fn request_headers(&self) -> Vec<(String, SecretString)> {
        let mut headers = self.headers.clone();
        headers.extend(self.basic_token().map(|token| ("authorization".into(), format!("Basic {token}").into())));
        if !self.cookies.is_empty() {
            let pairs = self.cookies.iter().map(|(name, value)| format!("{name}={}", value.expose_secret()));
            headers.push(("cookie".into(), pairs.collect::<Vec<_>>().join("; ").into()));
        }
        headers
    }

    fn basic_token(&self) -> Option<String> {
        self.basic
            .as_ref()
            .map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret())))
    }
}
