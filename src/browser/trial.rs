//! Trying things on a scratch page: stopping its scripts, cutting off its requests, and asking why it looks as it does.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::cdp::JsonFields;
use super::{Error, Page};

/// A busy frame or worker takes the command when it can.
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);

impl Page {
    /// From now on none of the page's timers or listeners runs. [`Page::evaluate`] still works, if it awaits neither.
    pub async fn stop_scripts(&self) -> Result<(), Error> {
        self.call_everywhere("Emulation.setScriptExecutionDisabled", json!({"value": true})).await
    }

    /// From now on each request of the page fails before it is sent, and its popups stay blank.
    pub async fn block_requests(&self) -> Result<(), Error> {
        self.state.lock().blocks_requests = true;
        self.call_everywhere("Network.setBypassServiceWorker", json!({"bypass": true})).await?;
        // This refuses a beacon as it is made. One that is merely held would be sent if the page closed first.
        self.call_everywhere("Network.setBlockedURLs", json!({"urls": ["http://*", "https://*"]})).await?;
        self.call_everywhere("Fetch.enable", json!({})).await
    }

    /// Only the page's own answer counts: a frame may have gone, and workers lack some commands.
    async fn call_everywhere(&self, method: &'static str, params: Value) -> Result<(), Error> {
        let others = self.state.lock().sessions.clone().into_iter().filter(|other| other.id != self.session.id);
        let others = join_all(others.map(|other| other.call_within(FRAME_TIMEOUT, method, params.clone())));
        tokio::join!(self.session.call(method, params), others).0.map(drop)
    }

    /// The declaration that gives `property` its value, as CSS, for the first match of `selector`, or for that
    /// element's `pseudo`, such as `before`. Unlike a script, DevTools can read the style sheets of other origins.
    pub async fn winning_rule(&self, selector: &str, pseudo: &str, property: &str) -> Result<Option<String>, Error> {
        self.session.send("DOM.enable", json!({}));
        let find = async {
            self.session.call("CSS.enable", json!({})).await?;
            let document = self.session.call("DOM.getDocument", json!({"depth": 0})).await?;
            let query = json!({"nodeId": document["root"]["nodeId"], "selector": selector});
            let element = self.session.call("DOM.querySelector", query).await?;
            self.session.call("CSS.getMatchedStylesForNode", element).await
        };
        let styles = find.await;
        self.session.send("CSS.disable", json!({}));
        self.session.send("DOM.disable", json!({}));
        Ok(winner(&styles?, pseudo, property))
    }
}

/// DevTools lists the matching rules from the weakest to the strongest, without regard to `!important`.
fn winner(styles: &Value, pseudo: &str, property: &str) -> Option<String> {
    let of_pseudo = styles.list("pseudoElements").iter().find(|element| element["pseudoType"] == pseudo);
    let matches = of_pseudo.map_or(styles.list("matchedCSSRules"), |element| element.list("matches"));
    let rules = matches.iter().map(|found| {
        let selectors = found["rule"]["selectorList"].list("selectors");
        let strongest = found.list("matchingSelectors").last().and_then(|at| selectors.get(at.as_u64()? as usize));
        (strongest.map_or("", |selector| selector.text("text")), &found["rule"]["style"])
    });
    let inline = of_pseudo.is_none().then(|| ("style attribute", &styles["inlineStyle"]));
    let sets_it = |declared: &&Value| {
        declared["disabled"] != true
            && declared["parsedOk"] != false
            && declared.list("longhandProperties").iter().chain([*declared]).any(|part| part["name"] == property)
    };
    // A rule's declarations as written come first, and the longhands that they stand for after them.
    let found = rules.chain(inline).filter_map(|(selector, style)| {
        let declarations = style.list("cssProperties").iter().filter(sets_it);
        Some((
            selector,
            declarations.max_by_key(|declared| (declared["important"] == true, declared.get("text").is_some()))?,
        ))
    });
    let (selector, declared) = found.max_by_key(|(_, declared)| declared["important"] == true)?;
    Some(format!("{selector} {{ {}: {} }}", declared.text("name"), declared.text("value")))
}
