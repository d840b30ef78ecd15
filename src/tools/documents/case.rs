//! Styles that show letters in another case than they are written in.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextTransform {
    Uppercase,
    Lowercase,
    Capitalize,
}

impl TextTransform {
    pub fn parse(value: &str) -> Option<Self> {
        match value {
            "uppercase" => Some(Self::Uppercase),
            "lowercase" => Some(Self::Lowercase),
            "capitalize" => Some(Self::Capitalize),
            _ => None,
        }
    }

    /// A label for text that this makes say something else.
    pub fn label(self, text: &str) -> Option<&'static str> {
        /// Units whose case is their size, as in mW and Mb.
        static UNIT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[0-9]*([mM](Wh?|V|Ah?|Hz|J|Pa|Ω)|[µμ]\p{L}{1,2}|[kKMGT][bB](ps|it)?)$")
                .expect("a valid pattern")
        });
        let is_code = |word: &str| {
            word.is_ascii() && word.len() >= 5 && word.trim_start_matches(char::is_numeric).contains(char::is_numeric)
        };
        let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| is_code(word) || UNIT.is_match(word));
        match self {
            Self::Uppercase => words.any(|word| word.contains(char::is_lowercase)).then_some("shown in upper case"),
            Self::Lowercase => words.any(|word| word.contains(char::is_uppercase)).then_some("shown in lower case"),
            Self::Capitalize => words.any(|word| word.starts_with(char::is_lowercase)).then_some("shown in title case"),
        }
    }
}
