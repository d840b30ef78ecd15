//! What a schema says about one place in a value: its label and its description.

use std::ops::Deref;

use serde_json::Value;

use crate::editor::format::capitalised;
use crate::schema::{Outline, segment_name};

const ACRONYMS: [&str; 14] =
    ["id", "url", "api", "cta", "css", "html", "js", "json", "pdf", "seo", "sku", "ui", "usd", "ux"];

/// An outline that also names each place for a reader.
#[derive(Clone)]
pub struct SchemaOutline<'s>(Outline<'s>);

impl<'s> Deref for SchemaOutline<'s> {
    type Target = Outline<'s>;

    fn deref(&self) -> &Outline<'s> {
        &self.0
    }
}

impl<'s> SchemaOutline<'s> {
    pub fn root(root: &'s Value) -> Self {
        Self(Outline::root(root, &Value::Null))
    }

    pub fn item(&self, index: usize, value: &Value) -> Self {
        Self(self.0.item(index, value))
    }

    /// The label of a property, and the outline of its value.
    pub fn property(&self, name: &str, value: &Value) -> (String, Self) {
        let Some(declared) = self.declared(name, value) else {
            let entry = self.entry(value);
            // A map's keys are data, and stay as they are.
            let is_data = !entry.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_');
            return (if is_data { name.into() } else { humanise(name) }, Self(entry));
        };
        // Generators make titles from names, in Title Case.
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let title = declared.own_title().filter(|title| letters(title) != letters(name));
        (title.map_or_else(|| humanise(name), Into::into), Self(declared))
    }

    /// The label of the last property on the way to `pointer`, and the outline there.
    pub fn at(self, mut value: &Value, pointer: &str) -> (String, Self) {
        pointer.split('/').skip(1).fold((String::new(), self), |(label, outline), segment| {
            let index = segment.parse().ok().filter(|_| value.is_array());
            value = value.pointer(&format!("/{segment}")).unwrap_or_default();
            match index {
                Some(index) => (label, outline.item(index, value)),
                None => outline.property(&segment_name(segment), value),
            }
        })
    }

    pub fn is_markdown(&self) -> bool {
        let mentions = |keyword| self.text(keyword).is_some_and(|text| text.to_lowercase().contains("markdown"));
        mentions("contentMediaType") || mentions("format") || mentions("description")
    }
}

/// A title that is a class's name, such as `ExperimentIdeas`, becomes words.
pub fn readable_title(title: &str) -> String {
    if title.contains(' ') { title.into() } else { humanise(title) }
}

/// `targetUrl` and `target_url` both read "Target URL".
fn humanise(name: &str) -> String {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter == '_' { ' ' } else { letter });
    }
    let word = |word: &str| match word.to_lowercase() {
        lower if ACRONYMS.contains(&lower.as_str()) => lower.to_uppercase(),
        _ if word.chars().nth(1).is_some_and(char::is_uppercase) => word.into(),
        lower => lower,
    };
    match spaced.split_whitespace().map(word).collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => name.into(),
        words => capitalised(&words),
    }
}
