//! A text as words, runs of digits and signs, without its case, entities, escapes and markup.

use std::ops::Range;

use html5ever::data::NAMED_ENTITIES;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Stands for each of the spaces that keep a number together.
pub const FIXED_SPACE: char = '\u{a0}';
/// The zeros of the Arabic, Persian, Devanagari, Bengali and Thai digits.
const ZEROS: [u32; 5] = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50];
const LONGEST_ENTITY: usize = 32;
const LONGEST_TAG: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Digits,
    Letters,
    /// One character of a script that does not set its words apart.
    Glyph,
    Currency,
    /// Punctuation that changes what a word means, as in `C++`.
    Sign,
}

/// The spaces and punctuation before a token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    pub len: u8,
    pub first: char,
    pub last: char,
}

impl Gap {
    pub fn is(self, mark: char) -> bool {
        self.len == 1 && self.first == mark
    }

    /// Nothing, or one space.
    pub fn is_tight(self) -> bool {
        self.len == 0 || self.is(' ') || self.is(FIXED_SPACE)
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    pub class: Class,
    pub gap: Gap,
    /// Whether a comma beside it parts cells, as in CSV, and not thousands.
    pub in_cells: bool,
    pub line: u32,
    /// Its bytes in the text.
    pub span: Range<u32>,
    folded: Range<u32>,
}

#[derive(Default)]
pub struct Tokens {
    pub all: Vec<Token>,
    folded: String,
    gap: Gap,
    line: Line,
}

#[derive(Default)]
struct Line {
    number: u32,
    first_token: usize,
    in_quotes: bool,
    /// Commas outside quotes with no space after them, and whether any had no digits on one side.
    commas: u32,
    has_cells: bool,
    commas_of_row_above: u32,
}

impl Tokens {
    pub fn of(text: &str) -> Self {
        let mut tokens = Self::default();
        tokens.read(text);
        tokens
    }

    /// Replaces what was read before, and keeps its memory.
    pub fn read(&mut self, text: &str) {
        self.all.clear();
        self.folded.clear();
        (self.gap, self.line) = Default::default();
        let mut at = 0;
        while let Some((letter, len)) = next_char(&text[at..]) {
            let span = at as u32..(at + len) as u32;
            match letter {
                ',' if !self.line.in_quotes => self.count_comma(text.as_bytes(), at),
                '"' => self.line.in_quotes = !self.line.in_quotes,
                '\n' => self.end_line(),
                // A record of JSON is a row, even where all are on one line.
                '}' if ["},{", "}, {"].iter().any(|next| text[at..].starts_with(next)) => self.end_line(),
                _ => {}
            }
            if letter.is_ascii() {
                self.push(letter.to_ascii_lowercase(), class_of(letter), span);
            } else {
                self.push_folded(letter, span);
            }
            at += len;
            if letter.is_ascii_alphanumeric() {
                at = self.finish_word(text, at, letter.is_ascii_digit());
            }
        }
        self.end_line();
    }

    /// Takes the rest of a plain word or run of digits at once, and returns where it ends.
    fn finish_word(&mut self, text: &str, at: usize, is_digits: bool) -> usize {
        let is_alike = |byte: &u8| if is_digits { byte.is_ascii_digit() } else { byte.is_ascii_alphabetic() };
        let end = at + text.as_bytes()[at..].iter().take_while(|byte| is_alike(byte)).count();
        self.folded.extend(text.as_bytes()[at..end].iter().map(|byte| char::from(byte.to_ascii_lowercase() & 0x7f)));
        if let Some(last) = self.all.last_mut() {
            (last.span.end, last.folded.end) = (end as u32, self.folded.len() as u32);
        }
        end
    }

    pub fn text(&self, at: usize) -> &str {
        self.all.get(at).map_or("", |token| &self.folded[token.folded.start as usize..token.folded.end as usize])
    }

    pub fn is(&self, at: usize, class: Class) -> bool {
        self.all.get(at).is_some_and(|token| token.class == class)
    }

    /// What stands before a token. After the last, it is a wide gap.
    pub fn gap(&self, at: usize) -> Gap {
        self.all.get(at).map_or(Gap { len: u8::MAX, ..self.gap }, |token| token.gap)
    }

    pub fn follows_digits(&self, at: usize) -> bool {
        self.is(at, Class::Digits) && self.is(at.wrapping_sub(1), Class::Digits)
    }

    fn count_comma(&mut self, text: &[u8], at: usize) {
        let (before, after) = (text.get(at.wrapping_sub(1)), text.get(at + 1));
        if after.is_some_and(|next| !next.is_ascii_whitespace()) {
            self.line.commas += 1;
            self.line.has_cells |= !before.is_some_and(u8::is_ascii_digit) || !after.is_some_and(u8::is_ascii_digit);
        }
    }

    fn end_line(&mut self) {
        let Line { number, first_token, commas, has_cells, commas_of_row_above, .. } = self.line;
        let is_row = has_cells || commas == commas_of_row_above && commas > 0;
        self.all[first_token..].iter_mut().for_each(|token| token.in_cells &= is_row);
        let commas_of_row_above = if is_row { commas } else { 0 };
        self.line = Line { number: number + 1, first_token: self.all.len(), commas_of_row_above, ..Line::default() };
    }

    fn push_folded(&mut self, letter: char, span: Range<u32>) {
        let digit = ZEROS.iter().find_map(|zero| char::from_digit((letter as u32).wrapping_sub(*zero), 10));
        let plain = match letter {
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{61c}' | '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => {
                return;
            }
            '\u{2007}' | '\u{2009}' | '\u{202f}' => FIXED_SPACE,
            '\u{2010}'..='\u{2013}' | '−' => '-',
            '’' | '\u{66c}' => '\'',
            '\u{66b}' => '.',
            '\u{66a}' => '%',
            'ς' => 'σ',
            'ß' => return "ss".chars().for_each(|s| self.push(s, Some(Class::Letters), span.clone())),
            _ => digit.unwrap_or(letter),
        };
        // A raised or circled digit is a footnote, and stays out of the number before it.
        if plain.is_alphabetic() || matches!(plain, '\u{ff01}'..='\u{ffe6}') {
            decompose_compatible(plain, |part| {
                part.to_lowercase().for_each(|lower| self.push(lower, class_of(lower), span.clone()));
            });
        } else {
            self.push(plain, class_of(plain), span);
        }
    }

    fn push(&mut self, letter: char, class: Option<Class>, span: Range<u32>) {
        let Some(class) = class else {
            let first = if self.gap.len == 0 { letter } else { self.gap.first };
            self.gap = Gap { len: self.gap.len.saturating_add(1), first, last: letter };
            return;
        };
        let start = self.folded.len() as u32;
        self.folded.push(letter);
        let (end, gap) = (self.folded.len() as u32, std::mem::take(&mut self.gap));
        let goes_on = |last: &Token| match last.class {
            Class::Digits | Class::Letters => last.class == class,
            Class::Glyph => last.span == span || is_combining_mark(letter),
            Class::Currency | Class::Sign => false,
        };
        match self.all.last_mut() {
            Some(last) if gap.len == 0 && goes_on(last) => (last.span.end, last.folded.end) = (span.end, end),
            _ => {
                let (in_cells, line) = (!self.line.in_quotes, self.line.number);
                self.all.push(Token { class, gap, in_cells, line, span, folded: start..end });
            }
        }
    }
}

fn class_of(letter: char) -> Option<Class> {
    match letter {
        'a'..='z' | 'A'..='Z' => Some(Class::Letters),
        '0'..='9' => Some(Class::Digits),
        '$' | '¢'..='¥' | '฿' | '\u{20a0}'..='\u{20c0}' => Some(Class::Currency),
        '%' | '+' | '#' | '@' => Some(Class::Sign),
        _ if letter.is_ascii() || !letter.is_alphabetic() && !is_combining_mark(letter) => None,
        '\u{e00}'..='\u{11ff}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}' | '\u{20000}'.. => {
            Some(Class::Glyph)
        }
        _ => Some(Class::Letters),
    }
}

/// The character that `text` starts with, and how many bytes spell it.
#[inline]
pub fn next_char(text: &str) -> Option<(char, usize)> {
    let first = text.chars().next()?;
    let spelt = match first {
        '&' => entity(text),
        '\\' => escape(text),
        '<' => bare_tag(text),
        _ => None,
    };
    Some(spelt.unwrap_or((first, first.len_utf8())))
}

fn entity(text: &str) -> Option<(char, usize)> {
    let end = text.bytes().take(LONGEST_ENTITY).position(|byte| byte == b';')?;
    let code = match text[1..end].strip_prefix('#') {
        Some(number) => match number.strip_prefix(['x', 'X']) {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => number.parse().ok()?,
        },
        None => NAMED_ENTITIES.get(&text[1..=end])?.0,
    };
    Some((char::from_u32(code)?, end + 1))
}

/// As JSON and Markdown write them.
fn escape(text: &str) -> Option<(char, usize)> {
    match *text.as_bytes().get(1)? {
        b'n' => Some(('\n', 2)),
        b'r' | b't' => Some(('\t', 2)),
        b'u' => {
            let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
            let letter = char::decode_utf16([unit(0)?, unit(6).unwrap_or_default()]).next()?.ok()?;
            Some((letter, 6 * letter.len_utf16()))
        }
        mark => mark.is_ascii_punctuation().then_some((mark.into(), 2)),
    }
}

/// A tag with attributes is left to be read, since they may hold what is sought.
fn bare_tag(text: &str) -> Option<(char, usize)> {
    let end = text.bytes().take(LONGEST_TAG).position(|byte| byte == b'>')?;
    let is_known = matches!(
        text[1..end].trim_matches([' ', '/']),
        "a" | "b"
            | "i"
            | "p"
            | "br"
            | "em"
            | "li"
            | "td"
            | "th"
            | "tr"
            | "div"
            | "sub"
            | "sup"
            | "code"
            | "span"
            | "strong"
    );
    is_known.then_some((if &text[..end] == "</tr" { '\n' } else { '|' }, end + 1))
}
