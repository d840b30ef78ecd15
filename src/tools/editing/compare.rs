//! Loading a page afresh, without a variant and with it.

use serde::{Deserialize, Serialize};

use super::pixels::{self, Difference};
use super::showing::{Faults, SCRIPT_NAME, in_top_frame};
use crate::browser::{self, Area, Rect, ScratchPage, Tile, TileFormat, Viewport};
use crate::session::Image;
use crate::session::text::excerpt;
use crate::session::variant::{Comparison, Variant};
use crate::tools::browser::keep_capture;
use crate::tools::{Context, ToolError};

const MAX_PICTURE_HEIGHT: f64 = 2000.0;

/// A page and a size to look at it in.
#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub url: String,
    pub viewport: String,
    pub label: Option<String>,
}

impl View {
    pub fn desktop_and_mobile(url: &str) -> [Self; 2] {
        ["desktop", "mobile"].map(|viewport| Self { url: url.into(), viewport: viewport.into(), label: None })
    }
}

pub struct Compared {
    pub comparison: Comparison,
    /// The page with the variant.
    pub picture: Image,
    pub faults: Faults,
    /// What the page throws only with the variant.
    pub new_errors: Vec<String>,
    /// How many more pixels the page is wider than its viewport.
    pub new_overflow: f64,
}

/// Opens `url` in a page of its own, with `script` in each of its documents.
pub async fn open_with(
    browser: &browser::BrowserContext,
    viewport: Viewport,
    script: Option<&str>,
    url: Option<&str>,
) -> Result<ScratchPage, ToolError> {
    let page = browser.scratch_page(viewport).await?;
    if let Some(script) = script {
        page.set_script(SCRIPT_NAME, &in_top_frame(script, &[])).await?;
    }
    if let Some(url) = url
        && let Some(response) = page.visit(url).await?.filter(|response| response.status >= 400)
    {
        return Err(format!("{} answered HTTP {}", excerpt(url, 500), response.status).into());
    }
    Ok(page)
}

struct Side {
    page: ScratchPage,
    whole: Rect,
    parts: Vec<Tile>,
}

impl Side {
    async fn load(browser: &browser::BrowserContext, view: &View, script: Option<&str>) -> Result<Self, ToolError> {
        let page = open_with(browser, view.viewport.parse()?, script, Some(&view.url)).await?;
        page.load_lazy_content(0.0).await?;
        let (_, whole) = page.extent().await?;
        let parts = page.screenshot(Area::PageFrom(0.0), TileFormat::Png).await?.pictures;
        Ok(Self { page, whole, parts })
    }

    fn overflow(&self) -> f64 {
        (self.whole.width - f64::from(self.page.viewport().width)).max(0.0)
    }

    fn errors(&self) -> Vec<String> {
        self.page.take_console().into_iter().filter(|line| line.is_uncaught()).map(|line| line.text).collect()
    }

    /// Saves as evidence the screenful that shows the point `top` pixels down the page.
    async fn keep(&self, cx: &Context, top: f64) -> Result<Image, ToolError> {
        let height = f64::from(self.page.viewport().height).min(MAX_PICTURE_HEIGHT);
        let y = if top < height * 0.75 { 0.0 } else { (top - height / 4.0).min(self.whole.height - height).max(0.0) };
        let capture = self.page.screenshot(Area::Clip(Rect { y, height, ..self.whole }), TileFormat::Jpeg).await?;
        keep_capture(cx, capture, &[]).await?.1.into_iter().next().ok_or_else(|| "the page gave no picture".into())
    }
}

pub async fn compare(cx: &Context, variant: &Variant, view: &View) -> Result<Compared, ToolError> {
    let (browser, script) = (cx.browser().await?, variant.draft_script(&cx.session.id));
    let (mut before, mut after) =
        tokio::try_join!(Side::load(&browser, view, None), Side::load(&browser, view, Some(&script)))?;
    let parts = [&mut before, &mut after].map(|side| std::mem::take(&mut side.parts));
    let Difference { share, top } = cx.blocking(move || pixels::difference(&parts[0], &parts[1])).await?;
    let top = top.unwrap_or(0.0);
    let (without, picture) = tokio::try_join!(before.keep(cx, top), after.keep(cx, top))?;

    let mut faults = Faults::of(&after.page).await?.ok_or("the variant did not start on the page")?;
    let (usual_errors, mut new_errors) = (before.errors(), after.errors());
    new_errors.retain(|error| !usual_errors.contains(error));
    let mut url = view.url.clone();
    new_errors.iter_mut().chain(&mut faults.error).chain([&mut url]).for_each(|text| browser.redact(text));
    let comparison = Comparison {
        label: view.label.clone().unwrap_or_else(|| url::Url::parse(&url).map_or(url.clone(), |url| url.path().into())),
        url,
        viewport: view.viewport.clone(),
        before: without.evidence_id,
        after: picture.evidence_id.clone(),
        changed: share,
    };
    Ok(Compared { comparison, picture, faults, new_errors, new_overflow: after.overflow() - before.overflow() })
}

pub fn describe(comparison: &Comparison) -> String {
    let Comparison { url, viewport, before, after, .. } = comparison;
    format!("{url} on {viewport}: {} of pixels changed. Before: {before}. After: {after}.", comparison.percent())
}
