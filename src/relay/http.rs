//! HTTP in both directions: calls that wait out a rate limit, and signed requests coming in.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::bail;
use axum::body::Body;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::Sha256;
use tokio::time::Instant;

use crate::net::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use crate::net::http::{HeaderMap, Request, StatusCode};
use crate::net::{self, Client, Response, Timeouts};
use crate::service::{Error, Result};
use crate::session::Timestamp;

const TIMEOUTS: Timeouts = Timeouts::total(Duration::from_secs(20));
const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_TRIES: usize = 8;
const DEFAULT_PAUSE: Duration = Duration::from_secs(30);
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(3600);
pub const JSON: &str = "application/json; charset=utf-8";
pub const FORM: &str = "application/x-www-form-urlencoded";

pub struct ApiClient {
    pub client: Client,
    /// By address, since each of Slack's methods has its own limit.
    paused_until: Mutex<HashMap<String, Instant>>,
}

impl ApiClient {
    pub fn new() -> Self {
        Self { client: Client::direct(), paused_until: Mutex::default() }
    }

    /// A body that is no JSON reads as null.
    pub async fn post(
        &self,
        url: &str,
        token: Option<&SecretString>,
        kind: &str,
        body: String,
    ) -> anyhow::Result<(StatusCode, Value)> {
        let mut request = Request::post(url).header(CONTENT_TYPE, kind);
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.expose_secret()));
        }
        let request = request.body(Bytes::from(body))?;
        for _ in 0..MAX_TRIES {
            let paused_until = self.paused_until.lock().get(url).copied();
            if let Some(time) = paused_until {
                tokio::time::sleep_until(time).await;
            }
            match self.client.send(request.clone(), TIMEOUTS, read).await?? {
                (status, body, None) => return Ok((status, body)),
                (.., Some(pause)) => {
                    self.paused_until.lock().insert(url.into(), Instant::now() + pause.clamp(MIN_PAUSE, MAX_PAUSE))
                }
            };
        }
        bail!("the service kept answering that its rate limit was reached")
    }
}

/// Also gives the pause that a rate limit asks for. Slack says so with a 429, and Linear with a 400.
fn read(mut response: Response) -> std::result::Result<(StatusCode, Value, Option<Duration>), net::Error> {
    let body: Value = serde_json::from_slice(&response.bytes(MAX_BODY_BYTES)?).unwrap_or_default();
    let is_limited =
        response.status == StatusCode::TOO_MANY_REQUESTS || body["errors"][0]["extensions"]["code"] == "RATELIMITED";
    let seconds = response.header(RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
    let reset =
        response.header("x-ratelimit-requests-reset").and_then(|it| it.parse().ok()).map(|at| Timestamp(at).from_now());
    Ok((response.status, body, is_limited.then(|| seconds.or(reset).unwrap_or(DEFAULT_PAUSE))))
}

pub async fn read_event(request: Request<Body>) -> Result<(HeaderMap, Bytes)> {
    let too_large = || Error::TooLarge(format!("an event may be {} MiB", MAX_BODY_BYTES >> 20));
    Ok((request.headers().clone(), crate::web::read_body(request, MAX_BODY_BYTES, too_large).await?))
}

/// Whether `signature` is the hex HMAC-SHA256 of `parts`, compared in constant time.
pub fn is_signed(secret: &SecretString, parts: &[&[u8]], signature: &str) -> bool {
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes()) else { return false };
    parts.iter().for_each(|part| mac.update(part));
    hex::decode(signature).is_ok_and(|signature| mac.verify_slice(&signature).is_ok())
}

/// Bounds how long a captured request can be replayed.
pub fn is_recent(sent: Timestamp, window: Duration) -> bool {
    u128::from(sent.0.abs_diff(Timestamp::now().0)) <= window.as_millis()
}

/// Runs `work` to its end even if the sender hangs up, as it does after a few seconds. A failure asks for the event again.
pub async fn acknowledge(work: impl Future<Output = anyhow::Result<()>> + Send + 'static) -> StatusCode {
    match tokio::spawn(work).await.map_err(anyhow::Error::from).flatten() {
        Ok(()) => StatusCode::OK,
        Err(error) => {
            tracing::warn!(error = ?error.to_string(), "a relayed event was not taken, and is left for its sender to repeat");
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}
