//! Running code in a page's frames, and finding where a frame lies.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bundle::bundle;
use super::cdp::{CdpSession, JsonFields};
use super::frames::ExecutionContext;
use super::page::PageState;
use super::{ConsoleLine, Error, Page, Rect};

static INJECTED: LazyLock<String> = LazyLock::new(|| {
    bundle(&[
        include_str!("values.js"),
        include_str!("injected/tree.js"),
        include_str!("injected/aria.js"),
        include_str!("injected/references.js"),
        include_str!("injected/css.js"),
        include_str!("injected/locate.js"),
        include_str!("injected/describe.js"),
        include_str!("injected/actions.js"),
        include_str!("injected/appearance.js"),
        include_str!("injected/concealment.js"),
        include_str!("injected/controls.js"),
        include_str!("injected/grids.js"),
        include_str!("injected/pieces.js"),
        include_str!("injected/lists.js"),
        include_str!("injected/replaced.js"),
        include_str!("injected/snapshot.js"),
        include_str!("injected/analysis.js"),
        include_str!("injected/panels.js"),
        include_str!("injected/overlay.js"),
        include_str!("injected/main.js"),
    ])
});

/// A page that does not answer within this time counts as stuck.
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum World {
    /// The page's own globals.
    Main,
    /// The same document with globals of its own, which the page cannot have replaced.
    Isolated,
}

impl Page {
    /// Calls `function` with `argument` among the main frame's own globals, and awaits its result.
    /// A plain expression works too.
    pub async fn evaluate(&self, function: &str, argument: Value) -> Result<Value, Error> {
        let request = json!(["evaluate", function, argument, {}]);
        let value: Value = read(&self.run_injected(self.id(), World::Main, &request.to_string()).await?)?;
        Ok(if value["$errand"] == "undefined" { Value::Null } else { value })
    }

    /// Runs one of the read-only operations of `injected/main.js`, written `[name, ...arguments]`.
    pub async fn operate<T: DeserializeOwned>(&self, frame: &str, request: Value) -> Result<T, Error> {
        let request = request.to_string();
        let answer = match self.run_injected(frame, World::Isolated, &request).await {
            Err(Error::Navigated) => {
                self.wait_until_loaded().await;
                self.run_injected(frame, World::Isolated, &request).await
            }
            answer => answer,
        };
        read(&answer?)
    }

    /// The boxes of a selector's visible matches, from the top left of the frame's document.
    pub async fn boxes_in(&self, frame: &str, selector: &str) -> Result<Vec<Rect>, Error> {
        self.operate(frame, json!(["boxes", self.locate(selector).steps])).await
    }

    pub(super) async fn run_injected(&self, frame: &str, world: World, request: &str) -> Result<String, Error> {
        let (_, answer) = self.call_injected(frame, world, "run", request).await?;
        Ok(answer.text("value").into())
    }

    /// The id of the frame inside the element that `steps` lead to.
    pub(super) async fn content_frame(&self, frame: &str, world: World, steps: &str) -> Result<Option<String>, Error> {
        let (session, element) = self.call_injected(frame, world, "element", steps).await?;
        let Some(id) = element.get("objectId") else { return Ok(None) };
        let described = session.call("DOM.describeNode", json!({"objectId": id}));
        session.send("Runtime.releaseObject", json!({"objectId": id}));
        match described.await?["node"]["frameId"].as_str() {
            Some(child) if child != frame => Ok(self.has_frame(child).then(|| child.into())),
            _ => Err(Error::Failed("the element is not an iframe".into())),
        }
    }

    pub(super) async fn call_injected(
        &self,
        frame: &str,
        world: World,
        method: &str,
        text: &str,
    ) -> Result<(CdpSession, Value), Error> {
        let mut stale: Option<Arc<ExecutionContext>> = None;
        loop {
            let current = |state: &PageState| match state.frames.get(frame) {
                Some(frame) => {
                    frame.document.clone().filter(|new| stale.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new))).map(Ok)
                }
                None => Some(Err(Error::Failed("the frame is no longer on the page".into()))),
            };
            let limit = if frame == self.id() { self.session.timeout() } else { LIVENESS_TIMEOUT };
            let document = self.until("loading the frame (a lazy one must be scrolled to)", limit, current).await??;
            let called = async {
                let injected = document.injected[world as usize].get_or_try_init(|| inject(&document, frame, world));
                let call = json!({
                    "objectId": injected.await?,
                    "functionDeclaration": format!("function (text) {{ return this.{method}(text) }}"),
                    "arguments": [{"value": text}],
                    "awaitPromise": true,
                    "userGesture": true,
                });
                match document.session.call("Runtime.callFunctionOn", call).await {
                    Err(Error::Protocol(why)) if !why.contains("find") => Err(Error::Navigated),
                    Err(Error::Gone) if !self.is_closed() => Err(Error::Navigated),
                    answer => result_of(answer?),
                }
            };
            match self.recovering(called.await).await {
                // The document was replaced before the call began, so it is safe to retry in the new one.
                Err(Error::Protocol(_)) => stale = Some(document),
                result => return Ok((document.session.clone(), result?)),
            }
        }
    }

    /// Where a frame's content lies in the page's viewport.
    pub async fn frame_rect(&self, frame: &str) -> Result<Rect, Error> {
        let mut rect = None;
        let mut at = frame.to_owned();
        // A box is measured from the top of its own session's outermost frame.
        while let Some((session, outermost)) = self.owner_session(&at) {
            let owner = session.call("DOM.getFrameOwner", json!({"frameId": at})).await?;
            let model = session.call("DOM.getBoxModel", json!({"backendNodeId": owner["backendNodeId"]})).await;
            let model = model.map_err(|_| Error::Failed("the frame is not visible".into()))?;
            let corner = |index: usize| model["model"]["content"][index].as_f64().unwrap_or_default();
            let own = Rect { x: 0.0, y: 0.0, width: corner(4) - corner(0), height: corner(5) - corner(1) };
            rect = Some(rect.unwrap_or(own).moved(corner(0), corner(1)));
            at = outermost;
        }
        let viewport = self.viewport();
        Ok(rect.unwrap_or(Rect { x: 0.0, y: 0.0, width: viewport.width.into(), height: viewport.height.into() }))
    }

    /// The session that holds a frame's element, and that session's outermost frame.
    fn owner_session(&self, frame: &str) -> Option<(CdpSession, String)> {
        let frames = &self.state.lock().frames;
        let mut outermost = frames.get(frame)?.parent.as_ref()?;
        let session = &frames.get(outermost)?.session;
        while let Some(parent) = &frames.get(outermost)?.parent
            && frames.get(parent)?.session.id == session.id
        {
            outermost = parent;
        }
        Some((session.clone(), outermost.clone()))
    }

    /// Returns once the page has shown that it is alive, or is known to be closed.
    pub async fn probe(&self) {
        let _ = self.recovering(self.session.call("Runtime.evaluate", json!({"expression": "0"})).await).await;
    }

    /// Returns `result`. If it is a timeout, first interrupts whatever is blocking the page.
    pub(super) async fn recovering<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if let Err(Error::Timeout { .. }) = result {
            self.recover().await;
        }
        result
    }

    /// Interrupts a script that keeps the page from answering, and closes a page that stays stuck.
    pub(super) async fn recover(&self) {
        let answers = async |session: &CdpSession| {
            let answer = session.call_within(LIVENESS_TIMEOUT, "Runtime.evaluate", json!({"expression": "0"})).await;
            !matches!(answer, Err(Error::Timeout { .. }))
        };
        let sessions = self.state.lock().frames.sessions();
        let recoveries = sessions.iter().map(async |session| {
            if answers(session).await {
                return;
            }
            session.send("Page.stopLoading", json!({}));
            session.send("Runtime.terminateExecution", json!({}));
            self.notify("The page had stopped answering, so what it was running or loading was interrupted.".into());
            if !answers(session).await && session.id == self.session.id {
                self.close();
            }
        });
        futures_util::future::join_all(recoveries).await;
    }
}

async fn inject(document: &ExecutionContext, frame: &str, world: World) -> Result<String, Error> {
    let mut evaluate = json!({"expression": *INJECTED});
    match world {
        World::Main => evaluate["uniqueContextId"] = document.context.as_str().into(),
        World::Isolated => {
            let world =
                document.session.call("Page.createIsolatedWorld", json!({"frameId": frame, "worldName": "errand"}));
            evaluate["contextId"] = world.await?["executionContextId"].take();
        }
    }
    Ok(result_of(document.session.call("Runtime.evaluate", evaluate).await?)?.text("objectId").into())
}

pub(super) fn result_of(mut answer: Value) -> Result<Value, Error> {
    match answer.get("exceptionDetails") {
        Some(thrown) => Err(Error::Failed(ConsoleLine::thrown(thrown).text)),
        None => Ok(answer["result"].take()),
    }
}

fn read<T: DeserializeOwned>(answer: &str) -> Result<T, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum InjectedResult<T> {
        Value(T),
        Wait(String),
        Error(String),
    }
    match serde_json::from_str(answer) {
        Ok(InjectedResult::Value(value)) => Ok(value),
        Ok(InjectedResult::Wait(why) | InjectedResult::Error(why)) => Err(Error::Failed(why)),
        Err(error) => Err(Error::Failed(format!("the page's answer could not be read: {error}"))),
    }
}
