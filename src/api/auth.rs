//! The API key on every request.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;

use super::ApiState;
use crate::service::keys::Hash;
use crate::service::{Error, Result};
use crate::web::Uploader;

/// Leaves the [`Caller`](crate::service::Caller) and the key's [`Hash`] in the request's extensions.
pub async fn require_key(State(service): ApiState, mut request: Request, next: Next) -> Result<Response> {
    // A gateway may have put a token of its own in `Authorization`, so either header may be the one.
    for key in presented(request.headers()).into_iter().flatten() {
        match service.authenticate(key).await {
            Ok(caller) => {
                request.extensions_mut().insert(Uploader { key_id: caller.key_id, ..Uploader::default() });
                request.extensions_mut().insert(caller);
                request.extensions_mut().insert(key);
                return Ok(next.run(request).await);
            }
            Err(Error::Unauthorized) => {}
            Err(error) => return Err(error),
        }
    }
    Err(Error::Unauthorized)
}

fn presented(headers: &HeaderMap) -> [Option<Hash>; 2] {
    let text = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
    let credentials = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
    [bearer, text("x-jarvis-api-key")].map(|key| key.map(Hash::of))
}
