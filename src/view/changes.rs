//! What differs between two views of one page.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::text::OMITTED;
use crate::session::text::excerpt;

/// After this the result is still right, but may be longer than it has to be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// The reader has seen the removed lines, so a few say which they were.
const MAX_REMOVED_LINES: usize = 3;

/// New lines after `+` and removed ones after `-`, each group under the unchanged line before it.
pub fn changes(before: &str, after: &str) -> String {
    let [old, new] =
        [before, after].map(|view| view.lines().filter(|line| !line.starts_with(OMITTED)).collect::<Vec<_>>());
    let mut lines = Vec::new();
    let mut context = None;
    for operation in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + DIFF_TIMEOUT)) {
        let (tag, removed, added) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            context = old[removed].last();
            continue;
        }
        lines.extend(context.take().map(|line| format!("  {}", excerpt(line, 60))));
        lines.extend(
            old[removed.clone()].iter().take(MAX_REMOVED_LINES).map(|line| format!("- {}", excerpt(line, 200))),
        );
        if removed.len() > MAX_REMOVED_LINES {
            lines.push(format!("- {{and {} more}}", removed.len() - MAX_REMOVED_LINES));
        }
        lines.extend(new[added].iter().map(|line| format!("+ {line}")));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_told_with_its_place() {
        assert_eq!(changes("Shop\nPro\n$9\nEnd", "Shop\nPro\n$90\nEnd"), "  Pro\n- $9\n+ $90");
        assert_eq!(changes("a\nb\nc\nd\ne\nEnd", "End"), "- a\n- b\n- c\n- {and 2 more}");
        assert_eq!(changes("a\n{hidden text left out in 1 place}", "a"), "");
        assert_ne!(changes("| 1 |\n| 2 |", "| 2 |\n| 1 |"), "");
    }
}
