//! Loading a page afresh, and picturing it with a variant and without.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::controls::{ChangedControl, take_errors};
use super::inspector::{Faults, inspect};
use super::pixels;
use super::showing::{SCRIPT_NAME, in_top_frame};
use crate::browser::{self, Area, Page, Rect, ScratchPage, Tile, TileFormat, Viewport};
use crate::session::Image;
use crate::session::text::excerpt;
use crate::session::variant::{Comparison, Variant};
use crate::tools::browser::keep_capture;
use crate::tools::{Context, ToolError};

const MAX_PICTURE_HEIGHT: f64 = 2000.0;
/// How far down a page the comparison starts at the top. A capture covers 10,000 px.
const MAX_DEPTH_FROM_TOP: f64 = 8000.0;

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
    /// What the page throws with the variant.
    pub errors: Vec<String>,
    /// Those that the variant has changed.
    pub controls: Vec<ChangedControl>,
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

/// Opens the view, and waits for what the page renders late or lazily.
pub async fn load(
    browser: &browser::BrowserContext,
    view: &View,
    script: Option<&str>,
) -> Result<ScratchPage, ToolError> {
    let page = open_with(browser, view.viewport.parse()?, script, Some(&view.url)).await?;
    page.load_lazy_content(0.0).await?;
    let (_, scrolled) = page.extent().await?;
    inspect::<()>(&page, "settle", Value::Null).await?;
    page.wait_until_loaded().await;
    if page.extent().await?.1 != scrolled {
        page.load_lazy_content(0.0).await?;
    }
    Ok(page)
}

/// How the page looks in one state.
struct Side {
    parts: Vec<Tile>,
    /// The screenful with the first change, saved as evidence.
    picture: Image,
    overflow: f64,
}

impl Side {
    /// `top` is how far down the page the first change is.
    async fn capture(cx: &Context, page: &Page, top: f64) -> Result<Self, ToolError> {
        let (viewport, (_, whole)) = (page.viewport(), page.extent().await?);
        let height = f64::from(viewport.height).min(MAX_PICTURE_HEIGHT);
        let y = if top < height * 0.75 { 0.0 } else { (top - height / 4.0).min(whole.height - height).max(0.0) };
        let from = if top > MAX_DEPTH_FROM_TOP { y } else { 0.0 };
        let parts = page.screenshot(Area::PageFrom(from), TileFormat::Png).await?.pictures;
        let screenful = page.screenshot(Area::Clip(Rect { y, height, ..whole }), TileFormat::Jpeg).await?;
        let picture = keep_capture(cx, screenful, &[]).await?.1.into_iter().next().ok_or("the page gave no picture")?;
        Ok(Self { parts, picture, overflow: (whole.width - f64::from(viewport.width)).max(0.0) })
    }
}

/// Both pictures are of one load, with its scripts stopped. Two loads would differ by a counter or an advertisement.
pub async fn compare(cx: &Context, variant: &Variant, view: &View) -> Result<Compared, ToolError> {
    let browser = cx.browser().await?;
    let page = load(&browser, view, Some(&variant.draft_script(&cx.session.id))).await?;
    let mut faults = Faults::of(&page).await?.ok_or("the variant did not start on the page")?;
    page.stop_scripts().await?;
    let errors = take_errors(&page);
    let top = inspect(&page, "reveal", Value::Null).await?;
    let after = Side::capture(cx, &page, top).await?;
    let controls = inspect(&page, "switchOff", Value::Null).await?;
    page.wait_until_loaded().await;
    let before = Side::capture(cx, &page, top).await?;
    let changed = cx.blocking(move || pixels::difference(&before.parts, &after.parts)).await?;

    let mut url = view.url.clone();
    faults.texts().chain([&mut url]).for_each(|text| browser.redact(text));
    let comparison = Comparison {
        label: view.label.clone().unwrap_or_else(|| url::Url::parse(&url).map_or(url.clone(), |url| url.path().into())),
        url,
        viewport: view.viewport.clone(),
        before: before.picture.evidence_id,
        after: after.picture.evidence_id.clone(),
        changed,
    };
    let new_overflow = after.overflow - before.overflow;
    Ok(Compared { comparison, picture: after.picture, faults, errors, controls, new_overflow })
}

pub fn describe(comparison: &Comparison) -> String {
    let Comparison { url, viewport, before, after, .. } = comparison;
    format!("{url} on {viewport}: {} of pixels changed. Before: {before}. After: {after}.", comparison.percent())
}
