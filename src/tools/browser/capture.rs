//! Screenshots as evidence, with labelled boxes drawn on them and kept beside them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::open::OpenPage;
use crate::browser::{Area, Capture, Rect, Tile, TileFormat, Viewport};
use crate::session::Image;
use crate::session::policy::{Class, Need};
use crate::session::text::excerpt;
use crate::tools::{Builtin, Context, Effect, Facility, Output, ToolError, ToolOutcome, Touches};

const MAX_HIGHLIGHTS: usize = 30;
const MAX_BOXES_EACH: usize = 10;
/// Highlights far apart get a picture each, up to this many.
const MAX_CLIPS: usize = 5;
const MAX_CLIP_HEIGHT: f64 = 2000.0;
/// What is shown above and below highlights, their labels included.
const MARGIN: f64 = 120.0;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapturePreview {
    /// Goes there first; otherwise the open page
    url: Option<String>,
    /// desktop, tablet, mobile or such as 1440x900. Another size than the open page's loads a copy
    #[schemars(with = "Option<String>")]
    viewport: Option<Size>,
    /// Elements to box and label
    highlight: Option<Vec<Highlight>>,
    #[serde(alias = "full_page")]
    full_page: Option<bool>,
    /// The height at which fullPage starts
    #[serde(alias = "from_y")]
    #[schemars(range(min = 0))]
    from_y: Option<f64>,
}

/// Models also write a viewport as Playwright does.
#[derive(Deserialize)]
#[serde(untagged, expecting = "desktop, tablet, mobile or a size such as 1440x900")]
enum Size {
    Written(String),
    Sides { width: u32, height: u32 },
}

#[derive(Deserialize, JsonSchema)]
struct Highlight {
    selector: String,
    label: Option<String>,
    frame: Option<usize>,
}

/// A labelled box, from the top left of the page.
#[derive(Serialize)]
pub struct Callout {
    label: String,
    selector: String,
    #[serde(flatten)]
    rect: Rect,
}

impl Builtin for CapturePreview {
    const NAME: &'static str = "capture_preview";
    const DESCRIPTION: &'static str =
        "Takes a screenshot, shows it to you and keeps it as evidence, with an id to cite.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        if self.highlight.as_ref().is_some_and(|highlights| highlights.len() > MAX_HIGHLIGHTS) {
            return Err(format!("highlight takes at most {MAX_HIGHLIGHTS} selectors.").into());
        }
        let url = self.url.as_deref().filter(|url| !url.trim().is_empty());
        let viewport = self.viewport.as_ref().map(|size| match size {
            Size::Written(text) => text.parse(),
            Size::Sides { width, height } => Viewport::sized(*width, *height),
        });
        let (open_url, open_size) = cx.current_page().await.unzip();
        let other_size = viewport.transpose()?.filter(|&size| size != open_size.unwrap_or(Viewport::DESKTOP));
        let address = url.or(open_url.as_deref()).or(cx.session.profile.target_url.as_deref());
        let capture = async |open: &OpenPage| self.capture(open).await;
        match other_size.zip(address) {
            Some((size, address)) => {
                let (open, _scratch) = cx.open_scratch_page(address, size).await?;
                open.look(capture).await
            }
            None => cx.open_page(url).await?.look(capture).await,
        }
    }
}

impl CapturePreview {
    async fn capture(&self, open: &OpenPage<'_>) -> ToolOutcome {
        match self.from_y.or(self.full_page.unwrap_or(false).then_some(0.0)) {
            Some(from) => open.page.unfolded(self.shoot(open, Some(from.max(0.0)))).await?,
            None => self.shoot(open, None).await,
        }
    }

    async fn shoot(&self, open: &OpenPage<'_>, from: Option<f64>) -> ToolOutcome {
        let page = &open.page;
        if let Some(from) = from {
            page.load_lazy_content(from).await?;
        }
        let (marks, mut lines) = find_marks(open, self.highlight.as_deref().unwrap_or_default()).await?;
        let areas = match from {
            Some(from) => vec![Area::PageFrom(from)],
            None if marks.is_empty() => vec![Area::Viewport],
            None => areas_around(&marks, page.extent().await?),
        };
        let draw = async |marks: &[Callout]| page.operate::<Value>(page.id(), json!(["drawBoxes", marks])).await;
        if !marks.is_empty() {
            draw(&marks).await?;
        }
        let mut captures = Vec::new();
        for area in areas {
            captures.push(page.screenshot(area, TileFormat::Jpeg).await);
        }
        if !marks.is_empty() {
            draw(&[]).await?;
        }
        let captures = captures.into_iter().collect::<Result<Vec<_>, _>>()?;
        let pictures = || captures.iter().flat_map(|capture| &capture.pictures);
        let unseen = marks.iter().filter(|mark| pictures().all(|picture| mark.rect.within(picture.area).is_none()));
        lines.extend(
            unseen.map(|mark| format!("{} is outside these pictures, at y {}.", json!(mark.label), mark.rect.y)),
        );
        let mut images = Vec::new();
        for capture in captures {
            let (text, kept) = keep_capture(open.cx, capture, &marks).await?;
            lines.push(text);
            images.extend(kept);
        }
        Ok(Output::Content { text: lines.join("\n"), images })
    }
}

/// The boxes to draw, and a line for each selector that has none or too many.
async fn find_marks(open: &OpenPage<'_>, highlights: &[Highlight]) -> Result<(Vec<Callout>, Vec<String>), ToolError> {
    let (mut marks, mut lines) = (Vec::new(), Vec::new());
    for Highlight { selector, label, frame } in highlights {
        let frame = open.frame_for(selector, *frame)?;
        let rects = open.page.boxes_in(&frame, selector).await?;
        let (right, down) = open.origin_of(&frame).await?;
        match rects.len() {
            0 => lines.push(format!("{} matches nothing visible, so it has no box.", json!(selector))),
            1..=MAX_BOXES_EACH => {}
            count => lines.push(format!(
                "Only the first {MAX_BOXES_EACH} of the {count} matches of {} are boxed.",
                json!(selector)
            )),
        }
        let label = excerpt(label.as_deref().unwrap_or(selector), 80);
        let mark =
            |rect: Rect| Callout { label: label.clone(), selector: selector.clone(), rect: rect.moved(right, down) };
        marks.extend(rects.into_iter().take(MAX_BOXES_EACH).map(mark));
    }
    Ok((marks, lines))
}

/// The viewport if it shows every mark; otherwise the stretches of the page that do.
fn areas_around(marks: &[Callout], (visible, whole): (Rect, Rect)) -> Vec<Area> {
    if marks.iter().all(|mark| mark.rect.y >= visible.y && mark.rect.bottom() <= visible.bottom()) {
        return vec![Area::Viewport];
    }
    let mut rects: Vec<_> = marks.iter().map(|mark| mark.rect).collect();
    rects.sort_by(|a, b| a.y.total_cmp(&b.y));
    let mut stretches: Vec<Rect> = Vec::new();
    for rect in rects.into_iter().filter(|rect| rect.within(whole).is_some()) {
        let bottom = rect.bottom() + MARGIN;
        match stretches.last_mut() {
            Some(last) if bottom - last.y <= MAX_CLIP_HEIGHT => last.height = last.height.max(bottom - last.y),
            _ => {
                let y = (rect.y - MARGIN).max(0.0);
                stretches.push(Rect { y, height: (bottom - y).max(visible.height).min(MAX_CLIP_HEIGHT), ..whole });
            }
        }
    }
    let clips: Vec<_> = stretches.into_iter().take(MAX_CLIPS).map(Area::Clip).collect();
    if clips.is_empty() { vec![Area::Viewport] } else { clips }
}

/// Keeps each picture as evidence. Returns what to tell the model, and what to show it.
pub async fn keep_capture(
    cx: &Context,
    capture: Capture,
    marks: &[Callout],
) -> Result<(String, Vec<Image>), ToolError> {
    let url = excerpt(&cx.redactor().text(capture.url.clone()), 2000);
    let (mut lines, mut images) = (Vec::new(), Vec::new());
    for picture in &capture.pictures {
        let boxes: Vec<_> = marks.iter().filter_map(|mark| box_in(picture, mark)).collect();
        let Rect { y, width, height, .. } = picture.area;
        let labels = boxes.iter().map(|found| found["label"].to_string()).collect::<Vec<_>>().join(", ");
        let details = [
            ("url", json!(url)),
            ("viewport", json!(capture.viewport)),
            ("width", json!((width * picture.scale).round() as u32)),
            ("height", json!((height * picture.scale).round() as u32)),
            ("area", picture.area.in_pixels()),
            ("boxes", json!(boxes)),
        ];
        let details = Map::from_iter(details.map(|(name, value)| (name.into(), value)));
        let evidence = cx
            .keep_evidence("screenshot", &excerpt(&url, 200), picture.media_type, picture.bytes.clone(), details)
            .await?;
        let boxed = if labels.is_empty() { labels } else { format!(", with boxes {labels}") };
        lines.push(format!("Screenshot {}: y {y} to {} of {}{boxed}.", evidence.id, y + height, capture.page_height));
        images.push(evidence.image(picture.bytes.clone()));
    }
    if let [_, .., last] = &capture.pictures[..]
        && last.area.bottom() < capture.page_height
    {
        lines.push(format!("The page goes on. For the rest, call capture_preview with fromY {}.", last.area.bottom()));
    }
    lines.extend(capture.cut_panels.iter().map(|panel| {
        let advice = if panel.unfolds { "fullPage shows all of it" } else { "Scroll it with a script to see the rest" };
        format!("{} scrolls inside the page. {advice}.", json!(panel.selector))
    }));
    Ok((lines.join("\n"), images))
}

/// A mark in the picture's own pixels, if the picture shows any of it.
fn box_in(picture: &Tile, mark: &Callout) -> Option<Value> {
    let Rect { x, y, width, height } = mark.rect.within(picture.area)?.moved(-picture.area.x, -picture.area.y);
    let [x, y, width, height] = [x, y, width, height].map(|length| (length * picture.scale).round() as u32);
    Some(json!({"label": mark.label, "selector": mark.selector, "x": x, "y": y, "width": width, "height": height}))
}

#[derive(Deserialize, JsonSchema)]
pub struct Screenshot {}

impl Builtin for Screenshot {
    const NAME: &'static str = "screenshot";
    const DESCRIPTION: &'static str = "Shows you the open page as it is now.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let shoot = async |open: &OpenPage| {
            let (text, images) =
                keep_capture(&cx, open.page.screenshot(Area::Viewport, TileFormat::Jpeg).await?, &[]).await?;
            Ok(Output::Content { text, images })
        };
        cx.open_page(None).await?.look(shoot).await
    }
}
