//! Reads a page and its frames into the view's tree.
//!
//! `injected/snapshot.js` gives a list of pieces. A string is text, 0 ends a line, 1 stands for hidden text and 2 for
//! an edge. Anything else is `[kind, detail]` or `[kind, detail, pieces]`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cdp::{JsonFields, parse_json};
use super::evaluate::World;
use super::piece::{ControlFacts, Piece};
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
        let builder = TreeBuilder { page, redactor: &redactor, frame, frames: &frames };
        Piece::deserialize(pieces).map(|pieces| view::render_line(&builder.nodes(&pieces))).unwrap_or_default()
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

impl TreeBuilder<'_> {
    fn nodes(&self, pieces: &Piece) -> Vec<Node> {
        pieces.items().iter().map(|piece| self.node(piece)).collect()
    }

    fn redacted(&self, text: &str) -> String {
        self.redactor.text(text.into())
    }

    fn node(&self, piece: &Piece) -> Node {
        let (detail, children) = (piece.at(1), || self.nodes(piece.at(2)));
        let word = detail.text();
        match (piece, piece.at(0).text(), detail) {
            (Piece::Text(text), ..) => Node::Text(self.redacted(text)),
            (Piece::Number(1), ..) => Node::Omitted,
            (Piece::Number(2), ..) => Node::Edge,
            (_, "symbols", _) => Node::Symbols(word.into(), piece.at(2).text().into()),
            (_, "heading", level) => Node::Heading(level.number().min(6) as u8, children()),
            (_, "item", _) => Node::Item(word.into(), children()),
            (_, "pre", _) => Node::Pre(self.redacted(word)),
            (_, "style", _) => Node::Styled(style(word), children()),
            (_, "note", _) => Node::Note(word.into(), children()),
            (_, "image", _) => Node::Image(self.redacted(word)),
            (_, "icon", _) => Node::Icon(word.into()),
            (_, "classes", _) if view::is_icon(word) => Node::Icon(word.into()),
            (_, "classes", _) => Node::Text(String::new()),
            (_, "control", Piece::Control(facts)) => Node::Control(Box::new(self.control(facts, children()))),
            (_, "table", rows) => Node::Table(rows.items().iter().map(|row| self.row(row)).collect()),
            (_, "region", _) => Node::Region(region(word), children()),
            (_, "frame", _) => self.frame(word),
            _ => Node::Break,
        }
    }

    fn control(&self, facts: &ControlFacts, children: Vec<Node>) -> Control {
        Control {
            role: facts.role.clone(),
            children,
            name: self.redacted(&facts.name),
            target: self.page.reference(self.frame, &facts.key),
            value: facts.value.as_deref().map(|value| self.redacted(value)),
            options: facts.options.iter().map(|option| self.redacted(option)).collect(),
            states: facts.states.clone(),
        }
    }

    /// Each cell is `[pieces, header, columns, rows]`.
    fn row(&self, row: &Piece) -> Row {
        let cell = |cell: &Piece| Cell {
            children: self.nodes(cell.at(0)),
            header: cell.at(1).number() == 1,
            columns: cell.at(2).number() as usize,
            rows: cell.at(3).number() as usize,
        };
        Row { cells: row.items().iter().map(cell).collect() }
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
