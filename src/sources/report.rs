//! Findings as they are kept and shown: a summary, and for each field the words around its match.

use super::{Finding, Place, Source};
use crate::session::{Excerpt, FieldSource, SourceSummary};

const MAX_LISTED: usize = 100;
const MAX_LISTED_BYTES: usize = 8 * 1024;
/// On each side of a match, within its line unless that has nothing else.
const CONTEXT_BYTES: usize = 80;
const MAX_MATCH_BYTES: usize = 400;

/// What to tell of a source.
#[derive(Clone, Debug)]
pub struct Origin {
    /// An address, a path in the workspace, or the name of what gave it.
    pub from: String,
    pub is_file: bool,
    /// Whether its text may be shown.
    pub has_excerpt: bool,
}

/// Adds the value's next field to its summary.
pub fn count(summary: &mut SourceSummary, field: &FieldSource) {
    let SourceSummary { checked, seen, unseen } = summary;
    let is_open = unseen.len() < MAX_LISTED && *seen + unseen.len() == *checked;
    if field.from.is_some() {
        *seen += 1;
    } else if is_open && unseen.iter().chain([&field.pointer]).map(String::len).sum::<usize>() <= MAX_LISTED_BYTES {
        unseen.push(field.pointer.clone());
    }
    *checked += 1;
}

/// `origins` has one for each of `sources`.
pub fn describe(finding: Finding, sources: &[Source], origins: &[Origin]) -> FieldSource {
    let origin = finding.place.map(|place| &origins[place.source]);
    let shown = finding.place.filter(|place| origins[place.source].has_excerpt);
    FieldSource {
        pointer: finding.pointer,
        from: origin.map(|origin| origin.from.clone()),
        is_file: origin.is_some_and(|origin| origin.is_file),
        excerpt: shown.map(|place| excerpt(sources[place.source].text, place)),
    }
}

fn excerpt(text: &str, Place { start, end, .. }: Place) -> Excerpt {
    let end = end.min(text.floor_char_boundary(start + MAX_MATCH_BYTES));
    let mut before = &text[text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start];
    let mut after = &text[end..text.floor_char_boundary(end + CONTEXT_BYTES)];
    let line = (before.rsplit('\n').next().unwrap_or(before), after.split('\n').next().unwrap_or(after));
    if line.0.len() + line.1.len() >= CONTEXT_BYTES / 8 {
        (before, after) = line;
    }
    let on_one_line = |text: &str| text.replace(char::is_control, " ");
    Excerpt(on_one_line(before.trim_start()), on_one_line(&text[start..end]), on_one_line(after.trim_end()))
}
