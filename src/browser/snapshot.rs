//! Reads a page and its frames into the view's tree.
//!
//! `injected/snapshot.js` gives a list of pieces. A string is text, 0 ends a line, 1 stands for hidden text and 2 for
//! an edge. Anything else is `[kind, detail]` or `[kind, detail, pieces]`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde_json::{Value, json};

use super::cdp::{JsonFields, parse_json};
use super::evaluate::World;
use super::{BrowserContext, Error, Page};
use crate::session::Redactor;
use crate::session::text::excerpt;
use crate::view::{self, Cell, Control, Node, Region, Row, Style};

/// A page full of advertisements has hundreds.
const MAX_FRAMES: usize = 50;
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);
const REQUESTS_TIMEOUT: Duration = Duration::from_secs(3);

/// One frame's pieces as JSON, and its child frames by their elements' keys, each read or else explained.
struct FrameSnapshot {
    frame: String,
    json: String,
    children: HashMap<String, Result<FrameSnapshot, String>>,
}

impl BrowserContext {
    /// The page's view as text.
    pub async fn view(&self, page: &Arc<Page>) -> Result<String, Error> {
        self.read_tree(page, view::render).await
    }

    /// The page's tables as JSON rows.
    pub(super) async fn tables(&self, page: &Arc<Page>) -> Result<Value, Error> {
        self.read_tree(page, |nodes| json!(view::tables(nodes))).await
    }

    /// One element's pieces, on one line.
    pub fn line_of(&self, page: &Page, frame: &str, pieces: &Value) -> String {
        let (redactor, frames) = (self.shared.redactor(), HashMap::new());
        view::render_line(&TreeBuilder { page, redactor: &redactor, frame, frames: &frames }.nodes(pieces))
    }

    async fn read_tree<T: Send + 'static>(&self, page: &Arc<Page>, read: fn(&[Node]) -> T) -> Result<T, Error> {
        let snapshot = match page.snapshot(page.id().into()).await {
            Err(Error::Navigated) => {
                page.wait_until_loaded().await;
                page.snapshot(page.id().into()).await
            }
            snapshot => snapshot,
        }?;
        let (page, redactor) = (page.clone(), self.shared.redactor());
        let work = move || Ok(read(&snapshot.into_nodes(&page, &redactor)?));
        tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))?
    }
}

impl Page {
    /// Waits for the requests and the animations that an action or a load has started.
    pub async fn wait_until_stable(&self) {
        let _ = self.operate::<Value>(self.id(), json!(["finishAnimations"])).await;
        self.settle(REQUESTS_TIMEOUT).await;
    }

    fn snapshot(&self, frame: String) -> BoxFuture<'_, Result<FrameSnapshot, Error>> {
        let read = async move {
            // A page that is too deep or too large for this is still worth reading.
            if let Err(error @ Error::Timeout { .. }) = self.open_closed_roots(&frame).await {
                return Err(error);
            }
            let (_, answer) = self.call_injected(&frame, World::Isolated, "snapshot", "").await?;
            let (keys, json) = answer.text("value").split_once('\n').unwrap_or_default();
            let children =
                keys.split_whitespace().map(|key| self.child_snapshot(&frame, key).map(|child| (key.into(), child)));
            let children = join_all(children.collect::<Vec<_>>()).await.into_iter().collect();
            Ok(FrameSnapshot { json: json.into(), frame, children })
        };
        read.boxed()
    }

    async fn child_snapshot(&self, parent: &str, key: &str) -> Result<FrameSnapshot, String> {
        let id = self.frame_with_key(parent, key).await;
        let found = self.frames().into_iter().enumerate().find(|(_, frame)| Some(&frame.id) == id.as_ref());
        let (number, frame) = found.ok_or("frame that has not loaded")?;
        let unread = |why: &str| format!("frame {number} at {}, {why}", excerpt(&frame.url, 200));
        if !frame.loaded || number > MAX_FRAMES {
            return Err(unread(if frame.loaded { "left out" } else { "not loaded until scrolled to" }));
        }
        let snapshot = tokio::time::timeout(FRAME_TIMEOUT, self.snapshot(frame.id.clone())).await;
        snapshot.ok().and_then(Result::ok).ok_or_else(|| unread("which did not answer"))
    }

    /// The id of the frame in the element with this key.
    pub(super) async fn frame_with_key(&self, parent: &str, key: &str) -> Option<String> {
        let steps = json!([["reference", key, ""]]).to_string();
        self.content_frame(parent, World::Isolated, &steps).await.ok()?
    }
}

impl FrameSnapshot {
    fn into_nodes(self, page: &Page, redactor: &Redactor) -> Result<Vec<Node>, Error> {
        self.nodes(page, redactor).map_err(|error| Error::Failed(format!("the page could not be read: {error}")))
    }

    fn nodes(&self, page: &Page, redactor: &Redactor) -> serde_json::Result<Vec<Node>> {
        let pieces = parse_json(self.json.as_bytes())?;
        Ok(TreeBuilder { page, redactor, frame: &self.frame, frames: &self.children }.nodes(&pieces))
    }
}

struct TreeBuilder<'a> {
    page: &'a Page,
    /// Applied before rendering, which escapes some characters and so could hide a secret from it.
    redactor: &'a Redactor,
    frame: &'a str,
    frames: &'a HashMap<String, Result<FrameSnapshot, String>>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl TreeBuilder<'_> {
    fn nodes(&self, pieces: &Value) -> Vec<Node> {
        items(pieces).map(|piece| self.node(piece)).collect()
    }

    fn text(&self, text: &Value) -> String {
        self.redactor.text(text.as_str().unwrap_or_default().into())
    }

    fn node(&self, piece: &Value) -> Node {
        let (detail, children) = (&piece[1], || self.nodes(&piece[2]));
        let word = detail.as_str().unwrap_or_default();
        match piece[0].as_str().unwrap_or_default() {
            _ if piece.is_string() => Node::Text(self.text(piece)),
            _ if *piece == 1 => Node::Omitted,
            _ if *piece == 2 => Node::Edge,
            "symbols" => Node::Symbols(word.into(), piece[2].as_str().unwrap_or_default().into()),
            "heading" => Node::Heading(detail.as_u64().unwrap_or(2).min(6) as u8, children()),
            "item" => Node::Item(word.into(), children()),
            "pre" => Node::Pre(self.text(detail)),
            "style" => Node::Styled(style(word), children()),
            "note" => Node::Note(word.into(), children()),
            "image" => Node::Image(self.text(detail)),
            "icon" => Node::Icon(word.into()),
            "classes" if view::is_icon(word) => Node::Icon(word.into()),
            "classes" => Node::Text(String::new()),
            "control" => Node::Control(Box::new(self.control(detail, children()))),
            "table" => Node::Table(items(detail).map(|row| self.row(row)).collect()),
            "region" => Node::Region(region(word), children()),
            "frame" => self.frame(word),
            _ => Node::Break,
        }
    }

    fn control(&self, facts: &Value, children: Vec<Node>) -> Control {
        Control {
            role: facts.text("role").into(),
            children,
            name: self.text(&facts["name"]),
            target: self.page.reference(self.frame, facts.text("key")),
            value: facts.get("value").map(|value| self.text(value)),
            options: facts.list("options").iter().map(|option| self.text(option)).collect(),
            states: facts.list("states").iter().filter_map(Value::as_str).map(Into::into).collect(),
        }
    }

    /// Each cell is `[pieces, header, columns, rows]`.
    fn row(&self, row: &Value) -> Row {
        let span = |count: &Value| count.as_u64().unwrap_or(1) as usize;
        let cell = |cell: &Value| Cell {
            children: self.nodes(&cell[0]),
            header: cell[1] == true,
            columns: span(&cell[2]),
            rows: span(&cell[3]),
        };
        Row { cells: items(row).map(cell).collect() }
    }

    fn frame(&self, key: &str) -> Node {
        match self.frames.get(key).map(|read| read.as_ref().map(|child| child.nodes(self.page, self.redactor))) {
            Some(Ok(Ok(nodes))) => Node::Region(Region::Frame, nodes),
            Some(Err(why)) => Node::Note(why.clone(), Vec::new()),
            _ => Node::Note("frame".into(), Vec::new()),
        }
    }
}

fn style(name: &str) -> Style {
    match name {
        "superscript" => Style::Superscript,
        "subscript" => Style::Subscript,
        _ => Style::Struck,
    }
}

fn region(name: &str) -> Region {
    match name {
        "dialog" => Region::Dialog,
        "main" => Region::Main,
        "header" => Region::Header,
        "navigation" => Region::Navigation,
        "footer" => Region::Footer,
        _ => Region::Aside,
    }
}
