//! Media queries, answered for an ordinary desktop screen.

use std::sync::LazyLock;

use regex::Regex;

const WIDTH: f32 = 1280.0;
const HEIGHT: f32 = 800.0;
/// The values of other features that hold on such a screen.
const TRUE_OF_SCREEN: [&str; 5] = ["landscape", "hover", "fine", "light", "no-preference"];

pub fn matches(list: &str) -> bool {
    let list = list.trim().to_lowercase().replace(")and", ") and");
    list.is_empty() || list.split(',').flat_map(|query| query.split(" or ")).any(query)
}

fn query(query: &str) -> bool {
    let query = query.trim().trim_start_matches("only ");
    match query.strip_prefix("not ") {
        Some(negated) => !self::query(negated),
        None => query.split(" and ").all(|term| feature(term.trim_matches([' ', '(', ')']))),
    }
}

fn feature(term: &str) -> bool {
    static COMPARISON: LazyLock<Regex> = LazyLock::new(|| Regex::new("[<>]=?|=").expect("a valid pattern"));
    let compare = |left, operator: &str, right| match pixels(left).zip(pixels(right)) {
        Some((left, right)) if left < right => operator.contains('<'),
        Some((left, right)) if left > right => operator.contains('>'),
        Some(_) => operator.contains('='),
        None => false,
    };
    if let Some((name, value)) = term.split_once(':') {
        return match name.trim().split_once('-') {
            Some(("min", name)) => compare(name, ">=", value),
            Some(("max", name)) => compare(name, "<=", value),
            _ => TRUE_OF_SCREEN.contains(&value.trim()),
        };
    }
    let sides: Vec<_> = COMPARISON.split(term).collect();
    let mut comparisons = sides.windows(2).zip(COMPARISON.find_iter(term));
    match sides[..] {
        [word] => matches!(word, "all" | "screen" | "hover" | "color"),
        _ => comparisons.all(|(sides, operator)| compare(sides[0], operator.as_str(), sides[1])),
    }
}

/// A length, or the screen's own if it is named.
pub fn pixels(length: &str) -> Option<f32> {
    let length = length.trim().trim_start_matches("device-").trim_start_matches("calc(");
    let (number, unit) =
        length.split_at(length.find(|c: char| c.is_ascii_alphabetic() || c == '%').unwrap_or(length.len()));
    match unit.split(' ').next()? {
        "width" => Some(WIDTH),
        "height" => Some(HEIGHT),
        "em" | "rem" => Some(number.parse::<f32>().ok()? * 16.0),
        _ => number.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_are_answered_for_a_desktop_screen() {
        let yes =
            ["", "screen", "only screen and (min-width:768px)", "(width >= 48rem)", "not print", "print, (hover)"];
        let no = ["print", "(max-width: 767.98px)", "(400px <= width < 900px)", "(prefers-color-scheme: dark)"];
        assert_eq!((yes.map(matches), no.map(matches)), ([true; 6], [false; 4]));
        assert!(!matches("not all and (min-width: 640px)"));
    }
}
