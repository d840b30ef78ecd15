//! Screenshots that a model can read: no side over 2,000 px, and a tall page in parts, not shrunk.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cdp::JsonFields;
use super::{Error, Page, Viewport};

const MAX_SIDE: f64 = 2000.0;
const MAX_PARTS: f64 = 5.0;
/// What overflows further sideways is left out.
const MAX_WIDTH: f64 = 4000.0;
const LAZY_CONTENT_TIMEOUT: Duration = Duration::from_secs(2);
const FRAME_PAINT_TIMEOUT: Duration = Duration::from_secs(2);
/// Resolves after the next paint: the second animation frame starts only once the first is drawn.
const DRAWN: &str = "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn moved(self, right: f64, down: f64) -> Self {
        Self { x: self.x + right, y: self.y + down, ..self }
    }

    pub fn bottom(self) -> f64 {
        self.y + self.height
    }

    /// As JSON, in whole pixels.
    pub fn in_pixels(self) -> Value {
        let [x, y, width, height] = [self.x, self.y, self.width, self.height].map(|length| length.round() as i64);
        json!({"x": x, "y": y, "width": width, "height": height})
    }

    /// The part inside `other`, if there is one.
    pub fn within(self, other: Self) -> Option<Self> {
        let (x, y) = (self.x.max(other.x), self.y.max(other.y));
        let width = (self.x + self.width).min(other.x + other.width) - x;
        let height = self.bottom().min(other.bottom()) - y;
        (width >= 1.0 && height >= 1.0).then_some(Self { x, y, width, height })
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Area {
    Viewport,
    /// The page's whole width, downwards from a height.
    PageFrom(f64),
    /// Measured from the top left of the document.
    Clip(Rect),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TileFormat {
    Jpeg,
    /// For comparing pixels. A page of photographs may be too large for a model.
    Png,
}

/// One image of a capture.
#[derive(Debug, Clone)]
pub struct Tile {
    pub bytes: Bytes,
    pub media_type: &'static str,
    /// The part of the document that it shows.
    pub area: Rect,
    /// Its pixels to each CSS pixel.
    pub scale: f64,
}

#[derive(Debug, Clone)]
pub struct Capture {
    /// Top to bottom, at most five.
    pub pictures: Vec<Tile>,
    pub page_height: f64,
    pub cut_panels: Vec<Panel>,
    pub url: String,
    pub viewport: Viewport,
}

/// An element that scrolls inside the page, and has content that a picture does not show.
#[derive(Debug, Clone, Deserialize)]
pub struct Panel {
    pub selector: String,
    /// Whether a capture of the full page shows all of it.
    pub unfolds: bool,
}

impl Page {
    /// The main frame's children whose documents are taller than they are: each one's key, id and overflow.
    async fn overflowing_frames(&self) -> Vec<(String, String, f64)> {
        let keys: Vec<String> = match self.frames().len() {
            1 => Vec::new(),
            _ => self.operate(self.id(), json!(["frameKeys"])).await.unwrap_or_default(),
        };
        let overflow = async |key: String| {
            let frame = self.frame_with_key(self.id(), &key).await?;
            let extra = tokio::time::timeout(FRAME_PAINT_TIMEOUT, self.operate::<f64>(&frame, json!(["overflow"])));
            let extra = extra.await.ok()?.ok()?;
            (extra > 0.0).then_some((key, frame, extra))
        };
        join_all(keys.into_iter().map(overflow)).await.into_iter().flatten().collect()
    }

    async fn cut_panels(&self) -> Vec<Panel> {
        let (panels, frames) = tokio::join!(self.operate(self.id(), json!(["cutPanels"])), self.overflowing_frames());
        let mut panels: Vec<Panel> = panels.unwrap_or_default();
        for (key, frame, _) in frames.into_iter().take(3) {
            panels.push(Panel { selector: self.reference(self.id(), &key), unfolds: !self.is_cross_site(&frame) });
        }
        panels
    }

    fn is_cross_site(&self, frame: &str) -> bool {
        self.state.lock().frames.cross_site().any(|(id, _)| id == frame)
    }

    /// Runs `work` while each panel and frame that scrolls inside the page is as tall as its content.
    pub async fn unfolded<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        // Chromium does not paint a cross-site frame far beyond the viewport, so it would only come out blank.
        let frames = self.overflowing_frames().await.into_iter().filter(|(_, frame, _)| !self.is_cross_site(frame));
        let frames: Vec<_> = frames.map(|(key, _, extra)| (key, extra)).collect();
        self.operate::<Value>(self.id(), json!(["unfoldPanels", frames])).await?;
        let result = work.await;
        self.operate::<Value>(self.id(), json!(["refoldPanels"])).await?;
        Ok(result)
    }

    /// The part of the document that is in view, and the whole of it.
    pub async fn extent(&self) -> Result<(Rect, Rect), Error> {
        let metrics = self.recovering(self.session.call("Page.getLayoutMetrics", json!({})).await).await?;
        let rect = |of: &Value, [x, y, width, height]: [&str; 4]| Rect {
            x: of.number(x).round(),
            y: of.number(y).round(),
            width: of.number(width).round(),
            height: of.number(height).round(),
        };
        let visible = rect(&metrics["cssVisualViewport"], ["pageX", "pageY", "clientWidth", "clientHeight"]);
        Ok((visible, rect(&metrics["cssContentSize"], ["x", "y", "width", "height"])))
    }

    /// Scrolls through as much as one capture shows, and back, so that what loads lazily is there.
    pub async fn load_lazy_content(&self, from: f64) -> Result<(), Error> {
        self.operate::<Value>(self.id(), json!(["scrollThrough", from, from + MAX_SIDE * MAX_PARTS])).await?;
        self.settle(LAZY_CONTENT_TIMEOUT).await;
        Ok(())
    }

    /// Chromium's screenshot waits for the page's own process alone, and would show a new cross-site frame blank.
    pub(super) fn watch_frames_draw(&self) {
        let state = &mut *self.state.lock();
        let watched = state.frames.cross_site().map(|(id, frame)| {
            let params = json!({"expression": DRAWN, "awaitPromise": true});
            (id.clone(), frame.session.call_within(FRAME_PAINT_TIMEOUT, "Runtime.evaluate", params).map(drop).boxed())
        });
        state.drawing = watched.collect();
    }

    /// Frames that are out of sight never draw, so only those in the viewport are waited for.
    async fn frames_drawn(&self) {
        let in_sight = async |frame: &str| {
            let (own, viewport) = tokio::try_join!(self.frame_rect(frame), self.frame_rect(self.id())).ok()?;
            own.within(viewport)
        };
        let drawing = std::mem::take(&mut self.state.lock().drawing);
        let waits = drawing.into_iter().map(async |(frame, drawn)| {
            tokio::select! { biased; () = drawn => {}, None = in_sight(&frame) => {} }
        });
        join_all(waits).await;
    }

    pub async fn screenshot(&self, area: Area, format: TileFormat) -> Result<Capture, Error> {
        let _one_at_a_time = self.capturing.lock().await;
        let cut_panels = async {
            let is_clip = matches!(area, Area::Clip(_));
            if is_clip { Vec::new() } else { self.cut_panels().await }
        };
        let (extent, cut_panels, ()) = tokio::join!(self.extent(), cut_panels, self.frames_drawn());
        let (visible, whole) = extent?;
        let viewport = self.viewport();
        let capture = |pictures| Capture { pictures, page_height: whole.height, cut_panels, url: self.url(), viewport };
        let wanted = match area {
            Area::Viewport if f64::from(viewport.width.max(viewport.height)) <= MAX_SIDE => {
                // A phone zooms out to fit a page that was made for a desktop.
                let scale = if viewport.mobile { f64::from(viewport.width) / visible.width } else { 1.0 };
                let picture = self.picture(visible, scale, format, json!({})).await?;
                return Ok(capture(vec![picture]));
            }
            Area::Viewport => visible,
            Area::PageFrom(y) => whole.moved(0.0, y),
            Area::Clip(clip) => clip,
        };
        let outside =
            || Error::Failed(format!("that is outside the page, which is {} by {} px", whole.width, whole.height));
        let wanted = wanted.within(Rect { width: whole.width.min(MAX_WIDTH), ..whole }).ok_or_else(outside)?;
        let wanted =
            Rect { x: wanted.x.floor(), y: wanted.y.floor(), width: wanted.width.ceil(), height: wanted.height.ceil() };
        let scale = (MAX_SIDE / wanted.width).min(1.0);
        let part_height = (MAX_SIDE / scale).floor();
        let parts = (0..MAX_PARTS as u32)
            .map(|part| Rect { height: part_height, ..wanted }.moved(0.0, f64::from(part) * part_height));
        let mut pictures = Vec::new();
        for part in parts.filter_map(|part| part.within(wanted)) {
            let clip = json!({"x": part.x, "y": part.y, "width": part.width, "height": part.height, "scale": scale});
            let options = json!({"clip": clip, "captureBeyondViewport": part.within(visible) != Some(part)});
            pictures.push(self.picture(part, scale, format, options).await?);
        }
        Ok(capture(pictures))
    }

    async fn picture(&self, area: Rect, scale: f64, format: TileFormat, mut options: Value) -> Result<Tile, Error> {
        options["format"] = json!(format);
        let (option, value, media_type) = match format {
            TileFormat::Jpeg => ("quality", json!(80), "image/jpeg"),
            TileFormat::Png => ("optimizeForSpeed", json!(true), "image/png"),
        };
        options[option] = value;
        let taken = self.recovering(self.session.call("Page.captureScreenshot", options).await).await?;
        let bytes = BASE64_STANDARD.decode(taken.text("data")).map_err(|error| Error::Protocol(error.to_string()))?;
        Ok(Tile { bytes: bytes.into(), media_type, area, scale })
    }
}
