//! Short names for elements, such as `e12`. A context never uses a number twice, so an old one cannot hit a new element.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::Page;

/// A reference, also as other browser tools spell it, and what follows it in a selector.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)^\s*(?:@|\[?(?:aria-)?ref=["']?)?e([0-9]+)["']?\]?(?:\s*>>(.*)|([\s>].*))?$"#)
        .expect("a valid pattern")
});

/// Each element's frame, and its key in `injected/references.js`. Its place in the set is its number.
#[derive(Default)]
pub(super) struct References(IndexSet<(String, String)>);

/// Where a selector starts, and the steps of `injected/locate.js` that it stands for.
#[derive(Serialize)]
pub struct Located {
    /// Only a reference says which frame it is in.
    pub frame: Option<String>,
    pub steps: Value,
}

impl References {
    pub fn name(&mut self, frame: &str, key: &str) -> String {
        format!("e{}", self.0.insert_full((frame.into(), key.into())).0 + 1)
    }

    /// `None` if the selector does not start with a reference.
    pub fn resolve(&self, page: &Page, selector: &str) -> Option<Located> {
        let parts = REFERENCE.captures(selector)?;
        let number = &parts[1];
        let known = number.parse::<usize>().ok().and_then(|number| self.0.get_index(number.checked_sub(1)?));
        let why = if known.is_some() { "its element has left the page" } else { "no view of this page has it" };
        let if_gone = format!("the reference e{number} is stale: {why}. Take one from the current view.");
        let (frame, key) = known.filter(|(frame, _)| page.has_frame(frame)).cloned().unzip();
        let mut steps = vec![json!(["reference", key.unwrap_or_default(), if_gone])];
        let rest = parts.get(2).or(parts.get(3)).map(|rest| rest.as_str().trim()).filter(|rest| !rest.is_empty());
        steps.extend(rest.map(|rest| json!(["selector", rest])));
        Some(Located { frame: frame.or_else(|| Some(page.id().into())), steps: steps.into() })
    }
}

impl Page {
    /// Reads a selector, which may start with a reference.
    pub fn locate(&self, selector: &str) -> Located {
        let resolved = self.references.lock().resolve(self, selector);
        resolved.unwrap_or_else(|| Located { frame: None, steps: json!([["selector", selector]]) })
    }

    /// The reference for a key that one of the page's frames gave.
    pub fn reference(&self, frame: &str, key: &str) -> String {
        self.references.lock().name(frame, key)
    }
}
