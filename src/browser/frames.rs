//! A page's frames, and how far each has loaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::PageResponse;
use super::cdp::{CdpSession, JsonFields};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoadState {
    Commit,
    DomContentLoaded,
    Load,
    /// No request for half a second.
    NetworkIdle,
}

#[derive(Debug, Clone, Serialize)]
pub struct FrameInfo {
    pub id: String,
    pub parent: Option<String>,
    pub depth: usize,
    pub name: String,
    pub url: String,
    /// False for one that has no document yet, such as a lazy frame far down the page.
    pub loaded: bool,
    pub response: Option<PageResponse>,
}

/// A frame's JavaScript, which lasts until it navigates.
pub(super) struct ExecutionContext {
    pub session: CdpSession,
    pub context: String,
    pub origin: String,
    /// Our injected object in each `World`, made on first use.
    pub injected: [OnceCell<String>; 2],
}

pub(super) struct Frame {
    pub parent: Option<String>,
    /// A cross-site frame has a session of its own.
    pub session: CdpSession,
    pub url: String,
    pub document: Option<Arc<ExecutionContext>>,
    pub progress: LoadState,
    /// When it last navigated, to a new document or a fragment. `pushState` and `replaceState` do not count.
    pub navigated: Option<Instant>,
    /// A navigation has been requested and has not committed yet.
    pub leaving: bool,
    /// The latest document response. Its navigation may never commit.
    pub answer: Option<PageResponse>,
    /// Chromium's id for the navigation that made the document, which is also its request's id.
    pub loader: String,
    name: String,
}

impl Frame {
    /// The response that the open document came from.
    pub fn response(&self) -> Option<PageResponse> {
        self.answer.clone().filter(|answer| answer.id == self.loader)
    }
}

/// The main frame is first.
pub(super) struct Frames(IndexMap<String, Frame>);

impl Frames {
    pub fn new(main: &str, session: &CdpSession) -> Self {
        let mut frames = Self(IndexMap::new());
        frames.attach(main, None, session);
        frames
    }

    pub fn get(&self, id: &str) -> Option<&Frame> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Frame> {
        self.0.get_mut(id)
    }

    pub fn any_leaving(&self) -> bool {
        self.0.values().any(|frame| frame.leaving)
    }

    /// Whether a document younger than `timeout` is still being parsed, and so may start more requests.
    pub fn any_parsing(&self, timeout: Duration) -> bool {
        let is_young = |frame: &Frame| frame.navigated.is_some_and(|at| at.elapsed() < timeout);
        self.0.values().any(|frame| frame.progress == LoadState::Commit && is_young(frame))
    }

    /// The page's own session, and that of each cross-site frame.
    pub fn sessions(&self) -> Vec<CdpSession> {
        let by_id: IndexMap<_, _> = self.0.values().map(|frame| (&frame.session.id, &frame.session)).collect();
        by_id.into_values().cloned().collect()
    }

    /// The frames that another process than their parent's draws.
    pub fn cross_site(&self) -> impl Iterator<Item = (&String, &Frame)> {
        let parent = |frame: &Frame| self.get(frame.parent.as_ref()?);
        self.0
            .iter()
            .filter(move |(_, frame)| parent(frame).is_some_and(|parent| parent.session.id != frame.session.id))
    }

    /// Adds a frame, or notes that it has moved to another session.
    pub fn attach(&mut self, id: &str, parent: Option<&str>, session: &CdpSession) -> &mut Frame {
        let frame = self.0.entry(id.into()).or_insert_with(|| Frame {
            parent: parent.map(Into::into),
            session: session.clone(),
            url: "about:blank".into(),
            document: None,
            progress: LoadState::Load,
            navigated: None,
            leaving: false,
            answer: None,
            loader: String::new(),
            name: String::new(),
        });
        if frame.session.id != session.id {
            (frame.session, frame.document) = (session.clone(), None);
        }
        frame
    }

    pub fn remove(&mut self, id: &str) {
        self.remove_children(id);
        self.0.shift_remove(id);
    }

    fn remove_children(&mut self, id: &str) {
        self.children(id).cloned().collect::<Vec<_>>().iter().for_each(|child| self.remove(child));
    }

    pub fn remove_session(&mut self, session: &CdpSession) {
        let owned = self.0.iter().filter(|(_, frame)| frame.session.id == session.id).map(|(id, _)| id.clone());
        owned.collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
    }

    fn children(&self, id: &str) -> impl DoubleEndedIterator<Item = &String> {
        self.0.iter().filter(move |(_, frame)| frame.parent.as_deref() == Some(id)).map(|(child, _)| child)
    }

    /// A frame has a new document, described as `Page.frameNavigated` does.
    pub fn commit(&mut self, session: &CdpSession, described: &Value, progress: LoadState) {
        self.remove_children(described.text("id"));
        let frame = self.attach(described.text("id"), described["parentId"].as_str(), session);
        let url = described["unreachableUrl"].as_str().unwrap_or(described.text("url"));
        frame.url = format!("{url}{}", described.text("urlFragment"));
        (frame.name, frame.loader) = (described.text("name").into(), described.text("loaderId").into());
        (frame.progress, frame.leaving) = (progress, false);
        frame.navigated = Some(Instant::now());
    }

    /// Records the documents that committed before the session's events were enabled.
    pub fn catch_up(&mut self, session: &CdpSession, tree: &Value) {
        let described = &tree["frame"];
        let is_known = self.get(described.text("id")).is_some_and(|frame| frame.loader == described.text("loaderId"));
        let is_first_blank = described.get("parentId").is_none() && !described.text("url").contains('/');
        if !is_known && !is_first_blank {
            self.commit(session, described, LoadState::Commit);
        }
        tree.list("childFrames").iter().for_each(|child| self.catch_up(session, child));
    }

    /// Forgets a session's documents: that of one JavaScript context, or all.
    pub fn forget_documents(&mut self, session: &CdpSession, context: Option<&str>) {
        for frame in self.0.values_mut() {
            frame.document.take_if(|document| {
                document.session.id == session.id && context.is_none_or(|context| context == document.context)
            });
        }
    }

    pub fn tree(&self) -> Vec<FrameInfo> {
        let mut tree = Vec::new();
        let mut stack: Vec<_> = self.0.keys().take(1).map(|main| (main, 0)).collect();
        while let Some((id, depth)) = stack.pop() {
            let frame = &self.0[id];
            let (parent, name, url) = (frame.parent.clone(), frame.name.clone(), frame.url.clone());
            let (loaded, response) = (frame.document.is_some(), frame.response());
            tree.push(FrameInfo { id: id.clone(), parent, depth, name, url, loaded, response });
            stack.extend(self.children(id).rev().map(|child| (child, depth + 1)));
        }
        tree
    }
}
