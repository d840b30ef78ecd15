//! The server's side of reading a page: it fetches the style sheets and frames that the converter asks for.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use url::Url;

use super::{PageInput, Resource, parse};
use crate::tools::Context;
use crate::tools::documents::converter::{self, Conversion, Converted, damaged};
use crate::tools::documents::{Selection, SourceFile, Unreadable, blocking, text};
use crate::tools::fetch::{Credentials, download};

/// Sheets import sheets, and frames have their own.
const MAX_ROUNDS: usize = 4;
const MAX_RESOURCES: usize = 24;
const MAX_RESOURCE_BYTES: usize = 4 << 20;
/// For each round. A slow style sheet must not hold up the page for long.
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(cx: &Context, page: &SourceFile, selection: &Selection) -> Result<Converted, Unreadable> {
    let mut input = PageInput {
        url: page.url.clone().map_or_else(|| Url::parse("about:blank"), Ok).map_err(damaged)?,
        html: redacted_text(cx, page.clone()).await?,
        is_xhtml: page.media_type.as_ref().is_some_and(|media_type| media_type.suffix() == Some(mime::XML)),
        resources: HashMap::new(),
        // Nothing is fetched for a file or an attachment.
        is_final: page.url.is_none(),
    };
    let mut round = 0;
    loop {
        let json;
        (json, input) = blocking(move || Ok((serde_json::to_vec(&input).map_err(damaged)?, input))).await?;
        let converted = converter::convert(cx, &Conversion::Page(selection.clone()), json.into()).await?;
        if converted.missing.is_empty() {
            return Ok(converted);
        }
        let wanted = converted.missing.into_iter().take(MAX_RESOURCES - input.resources.len());
        let fetched = join_all(wanted.map(|(kind, url)| fetch(cx, kind, url, &input.url))).await;
        input.resources.extend(fetched);
        round += 1;
        input.is_final = round == MAX_ROUNDS || input.resources.len() == MAX_RESOURCES;
    }
}

async fn fetch(cx: &Context, kind: Resource, url: Url, page: &Url) -> (Url, Option<String>) {
    let download = download(cx, url.as_str(), Credentials::Only(page), MAX_RESOURCE_BYTES);
    let text = match tokio::time::timeout(TIMEOUT, download).await {
        // A page in place of a style sheet is an error page, and a frame that is no page is left to the model.
        Ok(Ok((200, file))) if file.is_page() == (kind == Resource::Frame) => redacted_text(cx, file).await.ok(),
        _ => None,
    };
    (url, text)
}

/// Secrets are taken out first, while they are still spelled as the site echoed them.
async fn redacted_text(cx: &Context, file: SourceFile) -> Result<String, Unreadable> {
    let redactor = cx.redactor();
    blocking(move || {
        let charset = file.charset().or_else(|| parse::declared_charset(&file.bytes));
        Ok(redactor.text(text::decoded(&file.bytes, charset)?.into_owned()))
    })
    .await
}
