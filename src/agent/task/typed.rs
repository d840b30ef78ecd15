//! Finding what a script has typed or made up instead of reading it.

use std::collections::{HashMap, HashSet};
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

/// What a script gives one name, in all the places where it does.
#[derive(Default)]
struct Given<'c> {
    literals: HashSet<&'c str>,
    is_computed: bool,
    /// By a statement, and not only as a member of an object.
    is_assigned: bool,
}

impl Given<'_> {
    /// Whether a literal may be only a default or one branch. `counts` says how often each field of that name is in the
    /// value, since two literals may as well be two typed answers.
    fn varies(&self, counts: &[usize]) -> bool {
        let is_one_field = self.is_assigned || counts == [1] || (self.is_computed && counts.len() == 1);
        is_one_field && (self.is_computed || self.literals.len() > 1)
    }
}

fn assignments(code: &str) -> HashMap<&str, Given<'_>> {
    // Comments and strings are matched too, so that nothing inside them is taken for an assignment.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let assignment = r#"(\w+|"\w+"|'\w+')\]?(:|\s*(?:[-+*/|&?]{0,2}=[=>]?|\+\+|--))"#;
        let pattern = format!(r#"{assignment}|//.*|(?s:/\*.*?\*/)|"[^"\n]*"|'[^'\n]*'|\w+"#);
        Regex::new(&pattern).expect("the pattern is valid")
    });
    static OPERAND: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r#"(true|false|null|-?[\d.]+)|"([^"\n]*)"|'([^'\n]*)'|`([^`$]*)`"#;
        Regex::new(&format!(r"^\s*(?:{literal}|([\w.]+))\s*(?:[,;}}\n]|//|$)")).expect("the pattern is valid")
    });
    let mut names = HashMap::<_, Given>::new();
    for token in TOKEN.captures_iter(code) {
        let Some((name, operator)) = token.get(1).zip(token.get(2)) else { continue };
        let (name, operand) = (name.as_str().trim_matches(['"', '\'']), OPERAND.captures(&code[operator.end()..]));
        let part = |group| Some(operand.as_ref()?.get(group)?.as_str());
        let literal = match operator.as_str().trim() {
            "==" | "=>" => continue,
            // As in `{price: found.price}`, which only hands it on.
            ":" | "=" if part(5).and_then(|path| path.rsplit('.').next()) == Some(name) => continue,
            ":" | "=" => (1..5).find_map(part),
            _ => None,
        };
        let given = names.entry(name).or_default();
        given.literals.extend(literal);
        given.is_computed |= literal.is_none();
        given.is_assigned |= operator.as_str() != ":";
    }
    names
}

/// The first field that the script states instead of reading it. It would go on stating it whatever the page said.
pub fn written_in(value: &Value, schema: &Value, code: &str, shown: &str) -> Option<String> {
    let in_code =
        sources::check(value, schema, &[Source::new(code)]).into_iter().filter(|finding| finding.place.is_some());
    // Small whole numbers are in any script, as places and counts.
    let is_figure = |pointer: &String| {
        value.pointer(pointer).and_then(Value::as_f64).is_some_and(|it| it.abs() >= 10.0 || it.fract() != 0.0)
    };
    let (figures, (filled, empty)) =
        (in_code.map(|finding| finding.pointer).filter(is_figure).collect::<Vec<_>>(), shape(value));
    let mut found =
        tally(&figures).into_iter().find(|(field, count)| 2 * count > filled[field]).map(|(field, _)| field);

    let mut all = filled;
    empty.into_iter().for_each(|(field, count)| *all.entry(field).or_default() += count);
    let mut stated = assignments(code);
    stated.retain(|name, given| {
        let fields = all.iter().filter(|(field, _)| field.rsplit('/').next() == Some(*name));
        !given.varies(&fields.map(|(_, count)| *count).collect::<Vec<_>>())
    });
    let (code_letters, shown_letters) = (squeezed(code), squeezed(shown));
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let text = leaf.as_str().map_or_else(|| leaf.to_string(), Into::into);
        let given = if let Some(Step::Property(name, _)) = path.last() { stated.get(*name) } else { None };
        let is_stated = given.is_some_and(|given| given.literals.contains(text.as_str()));
        let letters = Some(squeezed(&text)).filter(|letters| letters.len() > LONGEST_LABEL);
        let is_in = |all: &str| letters.as_ref().is_some_and(|letters| all.contains(letters));
        let is_shown = || leaf.is_string() && !text.is_empty() && (shown.contains(&text) || is_in(&shown_letters));
        if found.is_none() && (is_stated || is_in(&code_letters)) && !is_shown() {
            found = Some(changes::pointer(path));
        }
    });
    found
}
