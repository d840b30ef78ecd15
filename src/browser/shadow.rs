//! Closed shadow roots. No script can enter one, but DevTools can, and hands each to our isolated world.

use serde_json::{Value, json};

use super::cdp::JsonFields;
use super::evaluate::World;
use super::{Error, Page};

const MAX_ROOTS: usize = 500;

impl Page {
    pub(super) async fn open_closed_roots(&self, frame: &str) -> Result<(), Error> {
        let (session, root) = self.call_injected(frame, World::Isolated, "element", r#"[["xpath","/*"]]"#).await?;
        let Some(root) = root.get("objectId") else { return Ok(()) };
        // Far cheaper than describing every node, and few pages have one.
        let markup = session.call("DOM.getOuterHTML", json!({"objectId": root, "includeShadowDOM": true})).await?;
        if !markup.text("outerHTML").contains(r#"<template shadowrootmode="closed""#) {
            return Ok(());
        }
        let tree = session.call("DOM.describeNode", json!({"objectId": root, "depth": -1, "pierce": true})).await?;
        let world = session.call("Page.createIsolatedWorld", json!({"frameId": frame, "worldName": "errand"})).await?;
        let mut closed = Vec::new();
        find_closed(&tree["node"], &mut closed);
        for id in closed.iter().take(MAX_ROOTS) {
            let node = json!({"backendNodeId": id, "executionContextId": world["executionContextId"]});
            let object = session.call("DOM.resolveNode", node).await?["object"]["objectId"].take();
            // A property that one world sets on an element is invisible to the others.
            let open = "function () { Object.defineProperty(this.host, 'shadowRoot', { value: this }) }";
            session.send("Runtime.callFunctionOn", json!({"objectId": object, "functionDeclaration": open}));
        }
        Ok(())
    }
}

fn find_closed<'a>(node: &'a Value, found: &mut Vec<&'a Value>) {
    found.extend((node["shadowRootType"] == "closed").then_some(&node["backendNodeId"]));
    node.list("shadowRoots").iter().chain(node.list("children")).for_each(|child| find_closed(child, found));
}
