//! The before and after pictures on the session's page.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::compare::{View, compare, describe};
use super::title;
use crate::browser::Viewport;
use crate::session::Note;
use crate::session::policy::{Class, Need};
use crate::session::text::excerpt;
use crate::tools::{Builtin, Context, Effect, Facility, ToolError, ToolOutcome, Touches};

const MAX_PREVIEWS: usize = 12;

#[derive(Default, Serialize, Deserialize)]
struct PreviewList(Vec<View>);

impl Note for PreviewList {
    const NAME: &'static str = "previews";
}

#[derive(Deserialize, JsonSchema)]
pub struct SetPreviews {
    /// The whole list. An empty one goes back to the target pages on desktop and mobile
    previews: Vec<Preview>,
}

#[derive(Deserialize, JsonSchema)]
struct Preview {
    /// An address, or a path on the target's site. Default: the target page
    url: Option<String>,
    /// desktop (the default), tablet, mobile or a size such as 1440x900
    viewport: Option<String>,
    label: Option<String>,
}

impl Builtin for SetPreviews {
    const NAME: &'static str = "set_previews";
    const DESCRIPTION: &'static str = "Chooses the pages and sizes that refresh_previews captures.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        if self.previews.len() > MAX_PREVIEWS {
            return Err(format!("previews takes at most {MAX_PREVIEWS} entries.").into());
        }
        let target = cx.default_page().await?.and_then(|url| Url::parse(&url).ok());
        let view = |(at, preview): (usize, Preview)| {
            preview.into_view(target.as_ref()).map_err(|ToolError(why)| format!("previews[{at}]: {why}."))
        };
        let views = self.previews.into_iter().enumerate().map(view).collect::<Result<Vec<_>, _>>()?;
        let done = format!("Previews chosen: {}. refresh_previews captures them.", views.len());
        cx.write(move |tx, session| tx.set_note(session, &PreviewList(views))).await?;
        Ok(done.into())
    }
}

impl Preview {
    fn into_view(self, target: Option<&Url>) -> Result<View, ToolError> {
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let url = Url::options().base_url(target).parse(&self.url.unwrap_or_default()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let viewport = given(self.viewport).map_or("desktop".into(), |viewport| viewport.trim().to_lowercase());
        viewport.parse::<Viewport>()?;
        Ok(View {
            url: url.ok_or("url must be a full http or https address")?.into(),
            viewport,
            label: given(self.label).map(|label| excerpt(&label, 80)),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RefreshPreviews {
    /// Default: the variant applied last
    name: Option<String>,
}

impl Builtin for RefreshPreviews {
    const NAME: &'static str = "refresh_previews";
    const DESCRIPTION: &'static str =
        "Captures a variant's before and after pictures, for people to see on the session's page.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let variant = cx.variant(self.name.as_deref(), None).await?;
        let PreviewList(mut views) = cx.read(|db, session| db.note(session)).await?;
        if views.is_empty() {
            let usual = cx.default_page().await?.ok_or("This session has no target page. Call set_previews first.")?;
            let others = cx.session.profile.target_page_urls.iter().filter(|url| **url != usual);
            views = [&usual].into_iter().chain(others).flat_map(|url| View::desktop_and_mobile(url)).collect();
        }
        let (mut previews, mut lines) = (Vec::new(), Vec::new());
        for view in views.iter().take(MAX_PREVIEWS) {
            match compare(&cx, &variant, view).await {
                Ok(compared) => {
                    lines.push(describe(&compared.comparison));
                    previews.push(compared.comparison);
                }
                Err(ToolError(why)) => lines.push(format!("{} on {} was not captured: {why}", view.url, view.viewport)),
            }
        }
        if previews.is_empty() {
            return Err(lines.join("\n").into());
        }
        let heading = format!("Captured {} of {} previews of {}.", previews.len(), views.len(), title(&variant));
        cx.write(move |tx, session| tx.set_previews(session, variant.id, &previews)).await?;
        Ok(format!("{heading}\n{}", lines.join("\n")).into())
    }
}
