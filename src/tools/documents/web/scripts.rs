//! What a page leaves to its scripts, and the data that it embeds for them and for search engines.

use scraper::ElementRef;
use serde_json::Value;

use super::elements::{Attributes, in_scope};
use crate::session::text::excerpt;

/// The ids and tags of the elements that frameworks fill.
const MOUNT_POINTS: &str = "root app __next __nuxt ___gatsby svelte react-root app-root main content tbody";
/// With a mount point empty and less text than this, a page is a stub. With any text below ten times this, the
/// gaps are pointed out.
const STUB_CHARS: usize = 200;
const MAX_STUB_DATA: usize = 20_000;
const MAX_PRICE_DATA: usize = 3_000;

pub struct ScriptedContent {
    /// Nothing of the page shows until scripts have run.
    pub is_stub: bool,
    /// Lines to put under the page's text.
    pub notes: Vec<String>,
}

pub fn inspect(root: ElementRef, shows_picture: bool, keeps_all: bool) -> ScriptedContent {
    let is_wanted = |element: &ElementRef| matches!(element.value().name(), "script" | "meta");
    let (scripts, metas): (Vec<_>, Vec<_>) =
        in_scope(root).filter(is_wanted).partition(|it| it.value().name() == "script");
    let kind = |script: &ElementRef| script.attribute("type").unwrap_or_default().to_ascii_lowercase();
    let has_code = scripts.iter().any(|script| !kind(script).contains("json"));
    let content = own_text(root);
    let gaps: Vec<_> =
        if has_code || content.len() < STUB_CHARS { in_scope(root).filter(is_gap).collect() } else { Vec::new() };
    let has_mount = gaps.iter().any(is_mount);
    let asks_for_scripts = content.len() < STUB_CHARS && content.to_lowercase().contains("enable javascript");
    let is_empty = (is_waiting(&content) || asks_for_scripts) && !shows_picture;
    let is_stub = is_empty && (has_code || has_mount) || has_code && has_mount && content.len() < STUB_CHARS;
    let has_blanks = content.contains("{{") || gaps.iter().any(|gap| gap.attribute("id").is_some());
    let has_gaps = has_code && (has_mount || content.len() < 10 * STUB_CHARS && has_blanks);

    let mut notes = Vec::new();
    notes.extend((has_gaps && !is_stub).then(|| "{parts of this page are empty until its scripts run}".into()));
    for meta in metas {
        let name = meta.attribute("http-equiv").or(meta.attribute("name")).unwrap_or_default().to_ascii_lowercase();
        match (name.as_str(), meta.attribute("content").unwrap_or_default()) {
            ("refresh", content) if content.contains('=') => {
                let address = content.split_once('=').map_or("", |(_, address)| address.trim_matches([' ', '\'', '"']));
                notes.push(format!("{{the page redirects to: {address}}}"));
            }
            ("description", content) if is_stub => notes.push(format!("{{description: {}}}", excerpt(content, 500))),
            _ => {}
        }
    }
    let mut left_out = 0;
    for script in
        scripts.iter().filter(|script| kind(script).contains("ld+json") || is_stub && kind(script).contains("json"))
    {
        let source: String = script.text().collect();
        let data = serde_json::from_str::<Value>(&source)
            .map_or_else(|_| excerpt(&source, usize::MAX), |data| data.to_string());
        let limit = if is_stub || has_gaps {
            MAX_STUB_DATA
        } else if data.contains("rice\"") {
            MAX_PRICE_DATA
        } else {
            0
        };
        if keeps_all || data.len() <= limit {
            notes.push(format!("{{embedded data, not shown on the page: {data}}}"));
        } else {
            left_out += data.len();
        }
    }
    notes.extend(
        (left_out > 0).then(|| format!("{{{left_out} bytes of embedded data left out; full=true gives them}}")),
    );
    ScriptedContent { is_stub, notes }
}

fn is_waiting(text: &str) -> bool {
    text.is_empty()
        || text.len() < 30 && ["loading", "please wait"].iter().any(|start| text.to_lowercase().starts_with(start))
}

fn is_mount(element: &ElementRef) -> bool {
    let (id, name) = (element.attribute("id"), element.value().name());
    // Most elements are ruled out here.
    (id.is_some() || matches!(name, "main" | "tbody" | "app-root"))
        && MOUNT_POINTS.split(' ').any(|known| id == Some(known) || name == known)
}

/// A container with nothing to read yet. A mount point may hold a spinner or a skeleton.
fn is_gap(element: &ElementRef) -> bool {
    let is_container = matches!(
        element.value().name(),
        "div" | "main" | "section" | "span" | "ul" | "tbody" | "td" | "p" | "app-root"
    );
    if !is_container || element.child_elements().next().is_some() && !is_mount(element) {
        return false;
    }
    let mut texts = element.text().map(str::trim).filter(|text| !text.is_empty());
    let shows = |inner: ElementRef| {
        matches!(inner.value().name(), "img" | "canvas" | "video" | "iframe" | "input" | "a" | "button" | "td")
    };
    match texts.next() {
        Some(text) => is_waiting(text) && texts.next().is_none(),
        None => !element.descendent_elements().any(shows),
    }
}

/// The page's text, less its menus, what is hidden and what it says to browsers without scripts.
fn own_text(root: ElementRef) -> String {
    let (mut text, mut stack) = (String::new(), vec![*root]);
    while let Some(node) = stack.pop().filter(|_| text.len() < 10 * STUB_CHARS) {
        let name = node.value().as_element().map_or("", |element| element.name());
        let is_apology = name == "noscript"
            && ElementRef::wrap(node)
                .is_some_and(|element| element.text().any(|text| text.to_lowercase().contains("javascript")));
        let is_hidden = !matches!(name, "html" | "body")
            && ElementRef::wrap(node).is_some_and(|element| element.attribute("hidden").is_some());
        if !is_apology && !is_hidden && !matches!(name, "head" | "script" | "style" | "header" | "nav" | "footer") {
            text += node.value().as_text().map_or("", |text| text.trim());
            stack.extend(node.children().rev());
        }
    }
    text
}
