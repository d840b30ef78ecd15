//! Showing the model a picture.

use std::sync::Arc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;

use super::{MAX_BYTES, SourceFile};
use crate::session::Image;
use crate::session::text::excerpt;
use crate::tools::fetch::{Credentials, download};
use crate::tools::{Builtin, Context, Output, ToolError, ToolOutcome, Touches};

#[derive(Deserialize, JsonSchema)]
pub struct ViewImage {
    /// A workspace path, a web address or an evidence id.
    source: String,
    /// For a PDF, from 1.
    page: Option<u32>,
}

impl Builtin for ViewImage {
    const NAME: &'static str = "view_image";
    const DESCRIPTION: &'static str = "Shows you a PNG, JPEG, GIF or WebP picture, or one page of a PDF.";
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let source = self.source.trim();
        let (bytes, kept_as) = load(&cx, source).await?;
        let document = SourceFile::named(source, bytes.clone());
        let picture = super::view(&cx.toolbox.sandbox, document, self.page).await?;

        let page = picture.page.map(|(page, total)| format!(", page {page} of {total}")).unwrap_or_default();
        let title = format!("{}{page}", excerpt(source, 200));
        let shown = Bytes::from(picture.bytes);
        let evidence_id = match kept_as {
            Some(id) if shown == bytes => id,
            _ => cx.keep_evidence("image", &title, picture.media_type, shown.clone(), Map::new()).await?.id,
        };
        let text =
            format!("{title}, shown at {} by {} pixels. Evidence id: {evidence_id}", picture.width, picture.height);
        Ok(Output::Content {
            text,
            images: vec![Image { evidence_id, media_type: picture.media_type.into(), bytes: shown }],
        })
    }
}

/// Keeps a picture from an untrusted source as evidence, in a form fit for the model.
pub async fn keep(cx: &Context, title: &str, bytes: Bytes) -> Result<Image, ToolError> {
    let picture = super::view(&cx.toolbox.sandbox, SourceFile::named(title, bytes), None).await?;
    let bytes = Bytes::from(picture.bytes);
    Ok(cx.keep_evidence("image", title, picture.media_type, bytes.clone(), Map::new()).await?.image(bytes))
}

/// The bytes that `source` names, and their evidence id if they have one.
async fn load(cx: &Context, source: &str) -> Result<(Bytes, Option<String>), ToolError> {
    if source.contains("://") {
        let (status, file) = download(cx, source, Credentials::All, MAX_BYTES as usize)
            .await
            .map_err(|ToolError(why)| format!("It could not be fetched: {why}"))?;
        if status >= 300 {
            return Err(format!("The server answered with HTTP status {status}, not a picture.").into());
        }
        return Ok((file.bytes, None));
    }
    let name = source.to_owned();
    if let Some(evidence) = cx.read(move |db, session| db.find_evidence(session, &name)).await? {
        return Ok((cx.evidence_bytes(&evidence.id).await?, Some(evidence.id)));
    }
    if !cx.session.profile.capabilities.sandbox {
        return Err("That is no web address or evidence id, and this session has no workspace.".into());
    }
    let (workspace, path) = (cx.workspace(), source.to_owned());
    Ok((cx.blocking(move || workspace.read(&path, MAX_BYTES)).await?.into(), None))
}
