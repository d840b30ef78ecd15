//! The files of `static/`, compiled in.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::reply::PageResult;
use crate::service::Error;

const FILES: &[(&str, &str, &str)] = &[
    (
        "page.css",
        "text/css; charset=utf-8",
        concat!(
            include_str!("../../static/base.css"),
            include_str!("../../static/list.css"),
            include_str!("../../static/session.css"),
            include_str!("../../static/card.css"),
            include_str!("../../static/variants.css"),
            include_str!("../../static/tasks.css"),
        ),
    ),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../../static/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../static/icon.svg")),
];

/// Changes whenever a file does, so that browsers may keep each for good.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        hex::encode(&FILES.iter().fold(Sha256::new(), |hash, (_, _, text)| hash.chain_update(text)).finalize()[..6])
    });
    &VERSION
}

pub async fn serve(Path(name): Path<String>) -> PageResult<Response> {
    let (_, media_type, text) = FILES.iter().find(|(known, ..)| *known == name).ok_or(Error::NotFound("file"))?;
    Ok(([("content-type", *media_type), ("cache-control", "max-age=31536000, immutable")], *text).into_response())
}
