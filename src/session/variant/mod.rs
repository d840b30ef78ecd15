//! Changes to a page: their versions, what was found out about them, and the script that makes them.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::bundle::bundle;
use super::text::excerpt;
use super::{SessionId, Timestamp};

/// Where the published addresses start.
pub const PUBLISHED: &str = "/p/";
pub const SCRIPT_FILE: &str = "variant.js";

const MAX_PATTERNS: usize = 50;
const MAX_PATTERN_BYTES: usize = 500;

/// One version of a named variant.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    /// Counts the versions of all the session's variants, from 1.
    pub id: u32,
    pub name: String,
    pub version: u32,
    pub turn: u32,
    pub created_at: Timestamp,
    pub css: String,
    pub js: String,
    pub check: Option<Check>,
    pub previews: Vec<Comparison>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub passed: bool,
    pub problems: Vec<String>,
    pub comparisons: Vec<Comparison>,
}

/// One page at one size, without the variant and with it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub label: String,
    pub url: String,
    pub viewport: String,
    /// An evidence id.
    pub before: String,
    /// An evidence id.
    pub after: String,
    /// The share of the page's pixels that differ, from 0 to 1.
    pub changed: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TestRun {
    pub id: String,
    /// The version that was applied, if any was.
    pub variant_id: Option<u32>,
    pub results: Vec<TestResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub path: String,
    pub status: TestStatus,
    /// Why it failed, and what it logged.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestStatus {
    Passed,
    /// Still to run, or cut off by the turn's end.
    Unfinished,
    Failed,
}

/// Something frozen at a public address.
#[derive(Clone, Debug)]
pub struct Publication {
    pub token: String,
    pub subject: Subject,
    pub created_at: Timestamp,
    pub is_withdrawn: bool,
}

/// A variant's one address, which stays the same while a person points it at one publication or another.
#[derive(Clone, Debug)]
pub struct LastingAddress {
    pub token: String,
    /// The variant's name.
    pub name: String,
    /// The token of a publication.
    pub serves: String,
    /// The token of the publication that it served before.
    pub previous: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Subject {
    Script { variant_id: u32, paths: Vec<String> },
    Site { directory: String },
}

impl Variant {
    /// A script that needs nothing else, and acts on the pages that `paths` match; with none, on every page.
    pub fn script(&self, session: &SessionId, paths: &[String]) -> String {
        self.program(json!({"key": self.key(session), "paths": paths, "draft": false}))
    }

    /// The same for the agent's own browser, where it takes the place of the one shown before.
    pub fn draft_script(&self, session: &SessionId) -> String {
        self.program(json!({"key": self.key(session), "paths": [], "draft": true}))
    }

    /// What someone who publishes this version should know first.
    pub fn caution(&self, tests: Option<&TestRun>) -> Option<&'static str> {
        match &self.check {
            None => Some("This version has not been checked."),
            Some(check) if !check.passed => Some("This version's check found problems."),
            Some(_) => tests.filter(|run| run.status() == TestStatus::Failed).map(|_| "This version's tests failed."),
        }
    }

    /// Its previews or, if it has none, the pictures of its check.
    pub fn comparisons(&self) -> &[Comparison] {
        self.check.as_ref().filter(|_| self.previews.is_empty()).map_or(&self.previews, |check| &check.comparisons)
    }

    /// Identifies the variant, across its versions, without revealing the session's id.
    fn key(&self, session: &SessionId) -> String {
        hex::encode(&Sha256::digest(format!("{session}/{}", self.name))[..8])
    }

    fn program(&self, mut settings: Value) -> String {
        settings["name"] = self.name.as_str().into();
        settings["version"] = self.version.into();
        settings["css"] = self.css.as_str().into();
        let settings = settings.to_string().replace('<', "\\u003c");
        if self.js.trim().is_empty() {
            return format!("{}({settings}, null);\n", *STYLE_RUNTIME);
        }
        // The variant's code is an argument, so it sees none of the runtime's names.
        format!("{}({settings}, (errand) => async () => {{\n{}\n}});\n", *SCRIPT_RUNTIME, inlinable(&self.js))
    }
}

/// Visitors wait for the script, so a variant that is only CSS goes without the modules that run code.
static STYLE_RUNTIME: LazyLock<String> = LazyLock::new(|| runtime(&[]));
static SCRIPT_RUNTIME: LazyLock<String> = LazyLock::new(|| {
    runtime(&[
        include_str!("frameworks.js"),
        include_str!("columns.js"),
        include_str!("journal.js"),
        include_str!("nodes.js"),
        include_str!("continuity.js"),
        include_str!("reconcile.js"),
        include_str!("helpers.js"),
        include_str!("stretch.js"),
        include_str!("run.js"),
        include_str!("blame.js"),
    ])
});

fn runtime(modules: &[&str]) -> String {
    let comments = Regex::new(r"(?m)/\*\*(?s:.*?)\*/\s*|^//.*\n|^\n").expect("a valid pattern");
    comments.replace_all(&bundle(&[modules, &[include_str!("runtime.js")]].concat()), "").into()
}

/// The same code, without the two sequences that would end or derail a `<script>` element that it is pasted into.
pub fn inlinable(js: &str) -> String {
    static END_TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?i-u)</(script)").expect("a valid pattern"));
    END_TAG.replace_all(js, r"<\/$1").replace("<!--", r"<!\x2d-")
}

/// Path patterns as typed, in the form that a browser gives paths. Blank ones are dropped.
pub fn path_patterns(typed: &[String]) -> Result<Vec<String>, String> {
    let typed = typed.iter().map(|pattern| pattern.trim()).filter(|pattern| !pattern.is_empty());
    if typed.clone().count() > MAX_PATTERNS {
        return Err(format!("at most {MAX_PATTERNS} patterns are allowed"));
    }
    let normal = |pattern: &str| {
        let shown = json!(excerpt(pattern, 80));
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("{shown} is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        if !pattern.starts_with(['/', '*']) || pattern.contains(['?', '#']) {
            return Err(format!("{shown} must be a path alone, such as /pricing or /blog/*"));
        }
        let slash = if pattern.starts_with('*') { "/" } else { "" };
        let url = url::Url::parse(&format!("http://site{slash}{pattern}")).map_err(|why| format!("{shown}: {why}"))?;
        Ok(url.path()[slash.len()..].to_owned())
    };
    typed.map(normal).collect()
}

impl Comparison {
    /// Each picture's caption and evidence id.
    pub fn sides(&self) -> [(&'static str, &str); 2] {
        [("Before", &self.before), ("After", &self.after)]
    }

    /// `changed` for reading. A change too small to round to anything still shows as one.
    pub fn percent(&self) -> String {
        match self.changed * 100.0 {
            0.0 => "0%".into(),
            ..0.01 => "under 0.01%".into(),
            percent => format!("{percent:.2}%"),
        }
    }
}

impl TestRun {
    /// The last of `runs` that was made against this version, or against none.
    pub fn newest(runs: &[Self], variant_id: Option<u32>) -> Option<&Self> {
        runs.iter().rfind(|run| run.variant_id == variant_id)
    }

    /// The worst of its results.
    pub fn status(&self) -> TestStatus {
        self.results.iter().map(|result| result.status).max().unwrap_or(TestStatus::Unfinished)
    }

    pub fn tally(&self) -> String {
        let passed = self.results.iter().filter(|result| result.status == TestStatus::Passed).count();
        format!("{passed} of {} passed", self.results.len())
    }
}

impl TestStatus {
    /// The CSS class of its badge.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Passed => "good",
            Self::Unfinished => "quiet",
            Self::Failed => "bad",
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Passed => "passed",
            Self::Failed => "failed",
        }
    }
}

impl Publication {
    /// Its address, from the server's root.
    pub fn path(&self) -> String {
        if self.variant_id().is_some() { script_path(&self.token) } else { format!("{PUBLISHED}{}/", self.token) }
    }

    pub fn variant_id(&self) -> Option<u32> {
        self.subject.variant_id()
    }
}

impl Subject {
    pub fn variant_id(&self) -> Option<u32> {
        match self {
            Self::Script { variant_id, .. } => Some(*variant_id),
            Self::Site { .. } => None,
        }
    }
}

/// A script's address, from the server's root.
pub fn script_path(token: &str) -> String {
    format!("{PUBLISHED}{token}/{SCRIPT_FILE}")
}

/// What goes in a page's `<head>` to load a script.
pub fn snippet(origin: &str, token: &str) -> String {
    format!("<script src=\"{origin}{}\"></script>", script_path(token))
}

/// Path patterns typed in one line, with commas or spaces between them.
pub fn split_paths(line: &str) -> Vec<String> {
    line.split(|c: char| c == ',' || c.is_whitespace()).map(String::from).collect()
}
