//! Whether a page still says of a value what it said when the model read it. A selector may outlive its meaning.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde_json::{Value, json};

use crate::session::Baseline;
use crate::sources::{self, Place, Source};
use crate::tools::SeenPage;

const WORDS_BEFORE: usize = 3;
const WORDS_AFTER: usize = 2;
const PAGE_WORDS: usize = 24;

/// Words, and the signs that change what a figure means. The view strikes text out with `~~`.
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|~~|\p{Sc}|%").expect("the pattern is valid"));

/// Whatever has a digit is left out, since figures, times and references change by themselves.
fn words(text: &str) -> impl Iterator<Item = String> {
    WORD.find_iter(text).map(|word| word.as_str().to_lowercase()).filter(|word| !word.contains(char::is_numeric))
}

/// Reads a page without the words of the value, which may change too.
struct Reader(HashSet<String>);

impl Reader {
    fn of(value: &Value) -> Self {
        let (mut own, mut pending) = (HashSet::new(), vec![value]);
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => own.extend(words(text)),
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => pending.extend(members.values()),
                _ => {}
            }
        }
        Self(own)
    }

    fn words(&self, text: &str) -> Vec<String> {
        words(text).filter(|word| !self.0.contains(word)).collect()
    }
}

/// What stands before a place on its line, at it, and after it.
fn line_around(pages: &[SeenPage], Place { source, start, end }: Place) -> [&str; 3] {
    let text = &pages[source].text;
    let (before, after) = (text[..start].rsplit('\n').next(), text[end..].split('\n').next());
    [before.unwrap_or_default(), &text[start..end], after.unwrap_or_default()]
}

pub fn is_struck_out(pages: &[SeenPage], place: Place) -> bool {
    line_around(pages, place)[0].matches("~~").count() % 2 == 1
}

fn page_words(pages: &[SeenPage]) -> IndexSet<String> {
    pages.iter().flat_map(|page| words(&page.text)).collect()
}

/// `seen` has the fields that the pages show. Those in lists get no label, since each item has its own.
pub fn note(value: &Value, pages: &[SeenPage], seen: &[(String, Place)]) -> Baseline {
    let reader = Reader::of(value);
    let label = |(pointer, place): &(String, Place)| {
        // Labels are checked line by line, so a field over several lines gets none.
        let around = Some(line_around(pages, *place)).filter(|[_, within, _]| !within.contains('\n'))?;
        let [before, within, after] = around.map(|text| reader.words(text));
        let label =
            [&before[before.len().saturating_sub(WORDS_BEFORE)..], &within, &after[..after.len().min(WORDS_AFTER)]];
        Some((pointer.clone(), label.concat())).filter(|(_, label)| !label.is_empty())
    };
    let labels =
        seen.iter().filter(|(pointer, _)| super::fields::field(pointer) == *pointer).filter_map(label).collect();
    let page_words = page_words(if seen.is_empty() { pages } else { &[] }).into_iter().take(PAGE_WORDS).collect();
    Baseline { labels, page_words, ..Baseline::default() }
}

pub fn check(baseline: &Baseline, value: &Value, pages: &[SeenPage]) -> Result<(), String> {
    let Baseline { labels, page_words: words, .. } = baseline;
    if !words.is_empty() {
        let shown = page_words(pages);
        if 2 * words.iter().filter(|word| shown.contains(*word)).count() < words.len() {
            return Err("The page is not the one that it was written for.".into());
        }
    }
    let reader = Reader::of(value);
    let lines = pages.iter().flat_map(|page| page.text.lines().map(move |line| (page, line)));
    let lines: Vec<_> = lines.map(|(page, line)| (&page.url, line, reader.words(line))).collect();
    for (pointer, label) in labels {
        let labelled = lines.iter().filter(|(.., words)| words.windows(label.len()).any(|words| words == label));
        let labelled: Vec<_> = labelled.map(|(url, line, _)| Source { url: Some(url), ..Source::new(line) }).collect();
        let findings = sources::check(&json!({ "field": value.pointer(pointer) }), &json!({}), &labelled);
        if findings.iter().any(|finding| finding.place.is_none()) {
            return Err(format!(
                "What it gave for {pointer} no longer stands among the words \"{}\".",
                label.join(" ")
            ));
        }
    }
    Ok(())
}
