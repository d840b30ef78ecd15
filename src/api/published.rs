//! Published scripts and sites. They need no key, and are no part of the JSON API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;

use crate::service::{Error, Result};
use crate::tools::Hosting;

pub async fn serve(State(hosting): State<Arc<Hosting>>, request: Request) -> Result<Response> {
    let (request, _) = request.into_parts();
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    // Errand's own pages trust scripts of their origin. A published page has none, so it is never the one asking.
    if header("sec-fetch-site") == Some("same-origin") && header("sec-fetch-dest") == Some("script") {
        return Err(Error::Forbidden("a published script does not run on Errand's own origin".into()));
    }
    Ok(hosting.answer(request.uri.path(), header("if-none-match")).await.map(Body::from))
}
