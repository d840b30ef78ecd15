//! One signed POST.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::Courier;
use crate::net::http::{Request, StatusCode, header};
use crate::net::{Client, Timeouts};
use crate::session::Timestamp;
use crate::store::{Attempt, LOCKED, Parcel};

const ATTEMPT_TIME: Duration = Duration::from_secs(10);

pub async fn send(client: &Client, relay: &Arc<dyn Courier>, parcel: Parcel) -> Attempt {
    let (at, began) = (Timestamp::now(), Instant::now());
    let status = match parcel.callback.url.scheme() {
        "http" | "https" => post(client, parcel).await,
        _ => relay.clone().deliver(parcel).await.map(|()| StatusCode::OK),
    };
    let error = match &status {
        Ok(status) if status.is_success() => None,
        Ok(status) if status.is_redirection() => {
            Some(format!("the receiver answered {status}; redirects are not followed"))
        }
        Ok(status) => Some(format!("the receiver answered {status}")),
        Err(error) => Some(error.to_string()),
    };
    Attempt { at, duration_ms: began.elapsed().as_millis() as u64, status_code: status.ok().map(u16::from), error }
}

async fn post(client: &Client, parcel: Parcel) -> anyhow::Result<StatusCode> {
    let Parcel { id, event, body, callback, .. } = parcel;
    anyhow::ensure!(!callback.is_locked, "the delivery cannot be signed: {LOCKED}");
    let mut request = Request::post(callback.url.as_str())
        .header(header::CONTENT_TYPE, "application/json")
        .header("X-Coframe-Event", event)
        .header("X-Coframe-Delivery", id.0);
    if let Some(secret) = &callback.secret {
        let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())?.chain_update(&body);
        request = request.header("X-Coframe-Signature", format!("sha256={}", hex::encode(mac.finalize().into_bytes())));
    }
    let request = request.body(Bytes::from(body))?;
    Ok(client.send(request, Timeouts::total(ATTEMPT_TIME), |response| response.status).await?)
}
