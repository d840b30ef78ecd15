//! A provider that the operator has set up, with what its models share: address, connections and rate limit.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use ureq::http::{Method, Request, Uri};

use super::dialect::Dialect;
use super::endpoint::Endpoint;
use super::quirk::Quirk;
use super::throttle::Throttle;
use super::vendor::Vendor;
use crate::net::Client;

/// A key shorter than this is a placeholder, and hiding it would garble messages.
const MIN_SECRET_BYTES: usize = 8;

pub struct Upstream {
    pub vendor: Vendor,
    pub endpoint: Endpoint,
    pub throttle: Arc<Throttle>,
    quirks: Vec<Quirk>,
    /// By model id, until the server restarts.
    learnt: Mutex<HashMap<String, Vec<Quirk>>>,
    client: OnceLock<Client>,
}

impl Upstream {
    pub fn new(vendor: Vendor, endpoint: Endpoint, retry_base: Duration) -> Self {
        Self {
            quirks: vendor.quirks_at(&endpoint.base.origin().ascii_serialization()),
            throttle: Throttle::new(retry_base),
            learnt: Mutex::default(),
            client: OnceLock::new(),
            vendor,
            endpoint,
        }
    }

    pub fn client(&self) -> &Client {
        self.client.get_or_init(Client::direct)
    }

    /// Scheme, host and port: the part of the address that holds no secret.
    pub fn origin(&self) -> String {
        self.endpoint.base.origin().ascii_serialization()
    }

    pub fn quirks(&self, model: &str) -> Vec<Quirk> {
        self.quirks.iter().chain(self.learnt.lock().get(model).into_iter().flatten()).copied().collect()
    }

    pub fn learn(&self, model: &str, quirk: Quirk) {
        let mut learnt = self.learnt.lock();
        let quirks = learnt.entry(model.into()).or_default();
        if !quirks.contains(&quirk) {
            quirks.push(quirk);
        }
    }

    pub fn uri(&self, model: &str) -> Uri {
        let mut url = self.endpoint.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            // Each segment is encoded on its own, so a model's id cannot change the route.
            path.pop_if_empty().extend(self.endpoint.route.split('/').skip(1).map(|it| it.replace("{model}", model)));
        }
        if self.vendor.dialect == Dialect::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        // The base was checked and the rest is percent-encoded; an empty address would fail when it is sent to.
        url.as_str().parse().unwrap_or_default()
    }

    pub fn request(&self, uri: &Uri, body: Vec<u8>) -> Request<Bytes> {
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.endpoint.headers.clone();
        request
    }

    /// Hides the key and the operator's headers, and the masked copy of a key that some providers echo.
    pub fn redact(&self, message: &str) -> String {
        let secrets = self.endpoint.secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        let message = secrets.fold(message.to_owned(), |message, secret| message.replace(secret, "[redacted]"));
        let is_key =
            |word: &str| ["sk-", "ya29."].iter().any(|start| word.trim_start_matches(['\'', '"']).starts_with(start));
        let words =
            message.split(' ').map(|word| if word.contains("***") || is_key(word) { "[redacted]" } else { word });
        words.collect::<Vec<_>>().join(" ")
    }
}
