//! What a schema says about one place in a value: its label and its description.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::editor::format::capitalised;

/// How many subschemas are consulted for one place, which also ends reference cycles.
const MAX_PARTS: usize = 48;
const ACRONYMS: [&str; 14] =
    ["id", "url", "api", "cta", "css", "html", "js", "json", "pdf", "seo", "sku", "ui", "usd", "ux"];

/// The subschemas that may apply at one place, the most particular first.
#[derive(Clone)]
pub struct SchemaOutline<'s> {
    root: &'s Value,
    parts: Vec<&'s Value>,
    /// How many of the parts stand at the place itself, rather than behind a reference or in a branch.
    own: usize,
}

impl<'s> SchemaOutline<'s> {
    pub fn root(root: &'s Value) -> Self {
        Self::expand(root, vec![root], &Value::Null)
    }

    /// Follows references and combinators, less the branches whose constants `value` contradicts.
    fn expand(root: &'s Value, mut parts: Vec<&'s Value>, value: &Value) -> Self {
        let resolve = |part: &'s Value| {
            root.pointer(&percent_decode_str(part["$ref"].as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
        };
        let fits = |branch: &&'s Value| {
            let properties = resolve(branch).unwrap_or(branch)["properties"].as_object().into_iter().flatten();
            let mut constants = properties.filter_map(|(name, rule)| Some((rule.get("const")?, value.get(name)?)));
            constants.all(|(wanted, given)| wanted == given)
        };
        let (own, mut at) = (parts.len(), 0);
        while let Some(&part) = parts.get(at) {
            let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|word| part[word].as_array()).flatten();
            let room = MAX_PARTS.saturating_sub(parts.len());
            parts.extend(resolve(part).into_iter().chain(branches.filter(fits)).take(room));
            at += 1;
        }
        Self { root, parts, own }
    }

    fn below(&self, value: &Value, find: impl Fn(&'s Value) -> Option<&'s Value>) -> Self {
        Self::expand(self.root, self.parts.iter().filter_map(|part| find(part)).collect(), value)
    }

    pub fn item(&self, index: usize, value: &Value) -> Self {
        self.below(value, |part| {
            let placed = part["prefixItems"].get(index).or(part["items"].get(index));
            placed.or(part.get("items").filter(|items| items.is_object()))
        })
    }

    /// The label of a property, and the outline of its value.
    pub fn property(&self, name: &str, value: &Value) -> (String, Self) {
        let declared = self.below(value, |part| part["properties"].get(name));
        if declared.parts.is_empty() {
            let entry = self.below(value, |part| part.get("additionalProperties").filter(|rule| rule.is_object()));
            // A map's keys are data, and stay as they are.
            let is_data = !entry.parts.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_');
            return (if is_data { name.into() } else { humanise(name) }, entry);
        }
        // A title behind a reference names the type, not the property.
        let title = declared.parts[..declared.own].iter().find_map(|part| part["title"].as_str());
        // Generators make titles from names, in Title Case.
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        (title.filter(|title| letters(title) != letters(name)).map_or_else(|| humanise(name), Into::into), declared)
    }

    /// A keyword's value, such as the description.
    pub fn text(&self, keyword: &str) -> Option<&'s str> {
        self.parts.iter().find_map(|part| part[keyword].as_str()).filter(|text| !text.trim().is_empty())
    }

    pub fn is_choice(&self) -> bool {
        self.parts.iter().any(|part| part.get("enum").is_some())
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
