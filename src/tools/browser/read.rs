//! Reading the open page: its text, its elements, its frames and its markup.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::open::OpenPage;
use crate::browser::{FrameInfo, Rect};
use crate::session::policy::Need;
use crate::session::text::excerpt;
use crate::tools::{Builtin, Context, Effect, Facility, ToolError, ToolOutcome, Touches};

const DEFAULT_MATCHES: usize = 20;
const MAX_MATCHES: usize = 200;
/// A page full of advertisements has hundreds.
const MAX_FRAMES: usize = 50;

#[derive(Default, Deserialize)]
struct Matches {
    total: usize,
    matches: Vec<Value>,
}

impl Matches {
    /// Runs `operation` in one frame, and gives its boxes in the page's coordinates.
    async fn in_frame(open: &OpenPage<'_>, number: usize, frame: &str, operation: Value) -> Result<Self, ToolError> {
        let mut found: Self = open.page.operate(frame, operation).await?;
        for item in found.matches.iter_mut().filter_map(Value::as_object_mut) {
            let key = item.shift_remove("key").unwrap_or_default();
            item.shift_insert(0, "ref".into(), open.page.reference(frame, key.as_str().unwrap_or_default()).into());
            match item.get("text").map(|pieces| open.browser.line_of(&open.page, frame, pieces)) {
                Some(text) if !text.is_empty() => item.insert("text".into(), text.into()),
                _ => item.shift_remove("text"),
            };
        }
        if number == 0 || found.matches.is_empty() {
            return Ok(found);
        }
        let origin = open.origin_of(frame).await.ok();
        for item in found.matches.iter_mut().filter_map(Value::as_object_mut) {
            item.insert("frame".into(), number.into());
            let own = item.shift_remove("box").and_then(|own| Rect::deserialize(own).ok());
            match own.zip(origin) {
                Some((own, (right, down))) => item.insert("box".into(), own.moved(right, down).in_pixels()),
                None => item.insert("hidden".into(), true.into()),
            };
        }
        Ok(found)
    }

    /// Runs `operation` in every frame that has a document. Only the main frame's failure counts.
    async fn everywhere(open: &OpenPage<'_>, operation: &Value) -> Result<Self, ToolError> {
        let frames = open.page.frames();
        let loaded = frames.iter().enumerate().filter(|(number, frame)| *number == 0 || frame.loaded).take(MAX_FRAMES);
        let searches = loaded.map(|(number, frame)| Self::in_frame(open, number, &frame.id, operation.clone()));
        let mut results = join_all(searches.collect::<Vec<_>>()).await.into_iter();
        let mut all = results.next().transpose()?.unwrap_or_default();
        for found in results.flatten() {
            all.total += found.total;
            all.matches.extend(found.matches);
        }
        Ok(all)
    }

    fn render(mut self, limit: usize, if_none: &str) -> String {
        self.matches.truncate(limit);
        let heading = match (self.total, self.matches.len()) {
            (0, _) => return if_none.into(),
            (1, _) => "1 match:".into(),
            (total, shown) if shown < total => format!("The first {shown} of {total} matches:"),
            (total, _) => format!("{total} matches:"),
        };
        self.matches.iter().fold(heading, |text, item| format!("{text}\n{item}"))
    }
}

fn limit(asked: Option<usize>) -> usize {
    asked.unwrap_or(DEFAULT_MATCHES).clamp(1, MAX_MATCHES)
}

#[derive(Deserialize, JsonSchema)]
pub struct BrowserSearch {
    /// Finds only these words, in hidden text too
    query: Option<String>,
    /// Of a long view
    part: Option<usize>,
    limit: Option<usize>,
}

impl Builtin for BrowserSearch {
    const NAME: &'static str = "browser_search";
    const DESCRIPTION: &'static str = "Shows the open page as rendered, starting at the target: its text, and each control with a reference such as e12, \
        which is a selector in every browser tool. Not a web search.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let Some(query) = self.query.filter(|query| !query.trim().is_empty()) else {
            return cx.view_page(self.part.unwrap_or(1).max(1)).await;
        };
        let limit = limit(self.limit);
        let search = async |open: &OpenPage| {
            let mut found = Matches::everywhere(open, &json!(["search", query, limit])).await?;
            found.matches.sort_by_key(|item| item["hidden"] == true);
            Ok(found
                .render(limit, "Nothing matches. Try fewer words, or scroll first: some content loads only then.")
                .into())
        };
        cx.open_page(None).await?.look(search).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct DomQuery {
    /// A reference, CSS or a Playwright selector
    selector: String,
    /// CSS properties to compute
    styles: Option<Vec<String>>,
    // Zero is the main frame alone, so it is declared as a value and not taken for a blank.
    #[schemars(with = "Option<i32>", range(min = 0))]
    frame: Option<usize>,
    limit: Option<usize>,
}

impl Builtin for DomQuery {
    const NAME: &'static str = "dom_query";
    const DESCRIPTION: &'static str =
        "Gives the text, attributes (such as a link's address), box and styles of matching elements.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let limit = limit(self.limit);
        let query = async |open: &OpenPage| {
            let (located, frame) = (open.page.locate(&self.selector), open.frame_for(&self.selector, self.frame)?);
            let operation = json!(["inspect", located.steps, self.styles.as_deref().unwrap_or_default(), limit]);
            let number = open.page.frames().iter().position(|other| other.id == frame).unwrap_or(0);
            let mut found = Matches::in_frame(open, number, &frame, operation.clone()).await?;
            if found.total == 0 && self.frame.is_none() && located.frame.is_none() {
                found = Matches::everywhere(open, &operation).await?;
            }
            Ok(found.render(limit, "No element matches. browser_search finds elements by their text.").into())
        };
        cx.open_page(None).await?.look(query).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct InspectFrames {}

impl Builtin for InspectFrames {
    const NAME: &'static str = "inspect_frames";
    const DESCRIPTION: &'static str =
        "Lists the open page's frames, numbered as in `page.frames()` and other tools' `frame`.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let list = async |open: &OpenPage| {
            let (frames, (visible, _)) = (open.page.frames(), open.page.extent().await?);
            let described =
                frames.iter().enumerate().map(|(number, frame)| describe_frame(open, visible, number, frame));
            Ok(join_all(described.collect::<Vec<_>>()).await.join("\n").into())
        };
        cx.open_page(None).await?.look(list).await
    }
}

async fn describe_frame(open: &OpenPage<'_>, visible: Rect, number: usize, frame: &FrameInfo) -> String {
    let mut facts = json!({"frame": number, "url": excerpt(&frame.url, 300)});
    if !frame.name.is_empty() {
        facts["name"] = excerpt(&frame.name, 100).into();
    }
    if !frame.loaded {
        facts["loaded"] = false.into();
    }
    match open.page.frame_rect(&frame.id).await {
        Ok(_) if number == 0 => {}
        Ok(place) => facts["box"] = place.moved(visible.x, visible.y).in_pixels(),
        Err(_) => facts["hidden"] = true.into(),
    }
    format!("{}{facts}", "  ".repeat(frame.depth))
}

#[derive(Deserialize, JsonSchema)]
pub struct SaveCleanedHtml {
    path: Option<String>,
    frame: Option<usize>,
}

impl Builtin for SaveCleanedHtml {
    const NAME: &'static str = "save_cleaned_html";
    const DESCRIPTION: &'static str =
        "Saves the rendered page's HTML, without scripts and styles, to the workspace and as evidence.";
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let save = async |open: &OpenPage| {
            let frame = open.frame(self.frame)?;
            if frame == open.page.id() {
                open.page.load_lazy_content(0.0).await?;
            }
            let mut html: String = open.page.operate(&frame, json!(["cleanedHtml"])).await?;
            let mut url = open
                .page
                .frames()
                .into_iter()
                .find(|info| info.id == frame)
                .map(|info| excerpt(&info.url, 2000))
                .unwrap_or_default();
            open.browser.redact(&mut html);
            open.browser.redact(&mut url);
            let (html, details) = (Bytes::from(html), Map::from_iter([("url".into(), url.as_str().into())]));
            let evidence = cx.keep_evidence("page", &excerpt(&url, 200), "text/html", html.clone(), details).await?;
            let path = self.path.unwrap_or_else(|| format!("pages/{}.html", evidence.id));
            let saved =
                format!("Saved {} bytes to {path}, and as evidence {}. read_file shows it.", html.len(), evidence.id);
            let workspace = cx.workspace();
            cx.blocking(move || workspace.write(&path, &html)).await?;
            Ok(saved.into())
        };
        cx.open_page(None).await?.look(save).await
    }
}
