//! Finding what a script has typed or made up instead of reading it.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::fields::{shape, tally, walk};
use crate::session::changes::{self, Step};
use crate::sources::{self, Source};
use crate::tools::SeenPage;

/// A text with more letters that stands in a script is no selector or label, but was typed there as an answer.
const LONGEST_LABEL: usize = 32;
/// A text of this many words is prose, which the check of sources leaves out.
const PROSE_WORDS: usize = 6;

/// Letters and digits alone, so that a text is the same in a value, in a script's quotes and in a view with its references.
fn squeezed(text: &str) -> String {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\[nrt]|(?-u:\be[0-9]+\b)|[\W_]").expect("the pattern is valid"));
    NOISE.replace_all(text, "").to_lowercase()
}

/// The prose that is on none of the pages.
pub fn unseen_prose(value: &Value, checked: &HashSet<&String>, pages: &[SeenPage]) -> Vec<String> {
    let (shown, mut unseen) = (pages.iter().map(|page| squeezed(&page.text)).collect::<String>(), Vec::new());
    // Items mostly come in the page's order, so each search begins where the last one ended.
    let mut from = 0;
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let is_prose = |text: &&str| text.split_whitespace().count() >= PROSE_WORDS || text.len() > LONGEST_LABEL;
        let Some(text) = leaf.as_str().filter(is_prose).map(squeezed) else { return };
        let pointer = changes::pointer(path);
        if !checked.contains(&pointer) {
            match shown[from..].find(&text).map(|at| from + at).or_else(|| shown.find(&text)) {
                Some(at) => from = at,
                None => unseen.push(pointer),
            }
        }
    });
    unseen
}

/// The first field that the script states instead of reading it. It would go on stating it whatever the page said.
pub fn written_in(value: &Value, schema: &Value, code: &str, shown: &str) -> Option<String> {
    let in_code =
        sources::check(value, schema, &[Source::new(code)]).into_iter().filter(|finding| finding.place.is_some());
    // Small whole numbers are in any script, as places and counts.
    let is_figure = |pointer: &String| {
        value.pointer(pointer).and_then(Value::as_f64).is_some_and(|it| it.abs() >= 10.0 || it.fract() != 0.0)
    };
    let (figures, (filled, _)) =
        (in_code.map(|finding| finding.pointer).filter(is_figure).collect::<Vec<_>>(), shape(value));
    let mut found =
        tally(&figures).into_iter().find(|(field, count)| 2 * count > filled[field]).map(|(field, _)| field);

    let assignment =
        r#"(\w+)["']?(?::|\s*=)\s*(?:(true|false|null|-?[\d.]+)|"([^"\n]*)"|'([^'\n]*)'|`([^`$]*)`)\s*(?:[,;}\n]|$)"#;
    let assignment = Regex::new(assignment).expect("the pattern is valid");
    let stated = assignment.captures_iter(code).map(|found| found.extract::<2>().1);
    let stated: HashSet<_> = stated.map(|[name, literal]| (name, literal.to_owned())).collect();
    let (code_letters, shown_letters) = (squeezed(code), squeezed(shown));
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let text = leaf.as_str().map_or_else(|| leaf.to_string(), Into::into);
        let is_stated = matches!(path.last(), Some(Step::Property(name, _)) if stated.contains(&(*name, text.clone())));
        let letters = Some(squeezed(&text)).filter(|letters| letters.len() > LONGEST_LABEL);
        let is_in = |all: &str| letters.as_ref().is_some_and(|letters| all.contains(letters));
        let is_shown = || leaf.is_string() && !text.is_empty() && (shown.contains(&text) || is_in(&shown_letters));
        if found.is_none() && (is_stated || is_in(&code_letters)) && !is_shown() {
            found = Some(changes::pointer(path));
        }
    });
    found
}
