//! A saved task, and the inputs that it runs on.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Effort, Limits, Source, without_credentials};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(\w(?:[\w .-]*\w)?)\s*\}\}").expect("the pattern is valid"));

/// When a run may do without the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reuse {
    #[default]
    Never,
    Unchanged,
    Script,
}

/// Where a task's value came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProducedBy {
    Model,
    Reuse,
    Script,
}

/// What each run of a task is asked to do, besides its profile and files.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub prompt: String,
    pub reuse: Reuse,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub metadata: Box<RawValue>,
    pub user_id: Option<String>,
    pub source: Source,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub limits: Limits,
}

/// One thing to run a task on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SavedInput")]
pub struct TaskInput {
    /// What its values are compared under, from run to run.
    pub key: String,
    pub target_url: Option<String>,
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub values: IndexMap<String, String>,
}

impl TaskInput {
    /// `key` and `targetUrl` stand for themselves, unless a value has that name.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).or(match name {
            "key" => Some(&self.key),
            "targetUrl" => self.target_url.as_deref(),
            _ => None,
        })
    }

    /// In one pass, so that braces inside a value stay as they are.
    pub fn fill(&self, prompt: &str) -> String {
        let fill = |found: &Captures| match self.value(&found[1]) {
            Some(address) if Some(address) == self.target_url.as_deref() => without_credentials(address.into()),
            value => value.unwrap_or(&found[0]).to_owned(),
        };
        PLACEHOLDER.replace_all(prompt, fill).into()
    }

    /// The host and port that running it will mostly ask: its target's, or else that of an address among its values.
    pub fn site(&self) -> Option<String> {
        let mut urls = self.target_url.iter().chain(self.values.values()).filter_map(|text| url::Url::parse(text).ok());
        let url = urls.find(|url| matches!(url.scheme(), "http" | "https"))?;
        let host = url.host_str()?.trim_start_matches("www.");
        Some(url.port().map_or(host.into(), |port| format!("{host}:{port}")))
    }
}

/// The name in each `{{name}}` of a prompt, repeats included.
pub fn placeholders(prompt: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(prompt).filter_map(|found| Some(found.get(1)?.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(target: Option<&str>, values: &[(&str, &str)]) -> TaskInput {
        let values = values.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        TaskInput { key: "k".into(), target_url: target.map(Into::into), values }
    }

    #[test]
    fn a_value_is_text_and_never_a_template() {
        let input = input(None, &[("a", "{{b}} $1"), ("b", "B"), ("Größe in cm", "9")]);
        let prompt = r#"{{a}}, {{ b }}, {{Größe in cm}}, {{key}}, {{"json": 1}}"#;
        assert_eq!(input.fill(prompt), r#"{{b}} $1, B, 9, k, {{"json": 1}}"#);
        assert_eq!(placeholders(prompt).collect::<Vec<_>>(), ["a", "b", "Größe in cm", "key"]);
    }

    #[test]
    fn a_site_is_the_same_by_either_scheme_and_with_or_without_www() {
        assert_eq!(input(Some("https://WWW.example.com/a"), &[]).site().unwrap(), "example.com");
        assert_eq!(input(None, &[("a", "note: x"), ("b", "http://example.com:81")]).site().unwrap(), "example.com:81");
        assert_eq!(input(None, &[]).site(), None);
    }
}
