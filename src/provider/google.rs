//! Trades a Google service account's signature for access tokens, as Vertex AI wants them.

use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use ureq::http::header::CONTENT_TYPE;
use ureq::http::{HeaderValue, Request};

use super::FailureKind;
use super::endpoint::secret_value;
use super::failure::ApiError;
use crate::net::{Client, Response, Timeouts};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
const TIMEOUT: Duration = Duration::from_secs(30);
/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_mins(5);

pub struct ServiceAccount {
    pub project: Option<String>,
    email: String,
    key_id: Option<String>,
    token_uri: String,
    signer: Box<dyn Signer>,
    /// The header's value and when to renew it. The lock is held while renewing, so that a batch asks once.
    token: Mutex<Option<(HeaderValue, Instant)>>,
}

#[derive(Deserialize)]
struct KeyFile {
    client_email: String,
    private_key: String,
    private_key_id: Option<String>,
    project_id: Option<String>,
    token_uri: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: u32,
}

impl ServiceAccount {
    pub fn read(path: &str) -> Result<Self, String> {
        const CURE: &str = "Download a JSON key of a service account that has the role Vertex AI User";
        let text = std::fs::read_to_string(path).map_err(|error| format!("must be the path of a file: {error}"))?;
        let file: KeyFile = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|_| format!("names a file that is not a service account's key. {CURE}"))?;
        let signer = PrivateKeyDer::from_pem_slice(file.private_key.as_bytes())
            .ok()
            .and_then(|key| rustls::crypto::ring::sign::any_supported_type(&key).ok())
            .and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]))
            .ok_or_else(|| format!("names a file whose private_key is not an RSA key. {CURE}"))?;
        Ok(Self {
            project: file.project_id,
            email: file.client_email,
            key_id: file.private_key_id,
            token_uri: file.token_uri.unwrap_or_else(|| TOKEN_URI.into()),
            signer,
            token: Mutex::default(),
        })
    }

    /// The value of the `Authorization` header. `refused` is one that the service has just turned down.
    pub async fn authorization(&self, client: &Client, refused: Option<&HeaderValue>) -> Result<HeaderValue, ApiError> {
        let mut token = self.token.lock().await;
        match &*token {
            Some((value, renew_at)) if Instant::now() < *renew_at && Some(value) != refused => Ok(value.clone()),
            _ => Ok(token.insert(self.exchange(client).await?).0.clone()),
        }
    }

    async fn exchange(&self, client: &Client) -> Result<(HeaderValue, Instant), ApiError> {
        let failed = |why: &dyn std::fmt::Display| {
            ApiError::new(FailureKind::Transient, format!("no access token from {}: {why}", self.token_uri))
        };
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
            .append_pair("assertion", &self.assertion().map_err(|error| failed(&error))?)
            .finish();
        let request = Request::post(&self.token_uri).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = request.body(form.into()).map_err(|error| failed(&error))?;
        let read = |mut response: Response| (response.status, response.prefix(64 << 10));
        let (status, body) =
            client.send(request, Timeouts::total(TIMEOUT), read).await.map_err(|error| failed(&error))?;
        if matches!(status.as_u16(), 400 | 401 | 403) {
            return Err(ApiError::new(FailureKind::BadKey, String::from_utf8_lossy(&body)));
        }
        let grant: Grant = serde_json::from_slice(&body).map_err(|_| failed(&status))?;
        let value =
            secret_value(&format!("Bearer {}", grant.access_token)).ok_or_else(|| failed(&"it is malformed"))?;
        Ok((value, Instant::now() + Duration::from_secs(grant.expires_in.into()).saturating_sub(MARGIN)))
    }

    /// A JSON Web Token, good for an hour.
    fn assertion(&self) -> Result<String, rustls::Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": self.key_id });
        let claims = json!({ "iss": self.email, "aud": self.token_uri, "scope": SCOPE, "iat": now, "exp": now + 3600 });
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(self.signer.sign(signed.as_bytes())?)))
    }
}
