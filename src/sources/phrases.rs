//! Names, ids and other short strings: the same letters and digits in the same order, from edge to edge of a word.

use std::ops::RangeInclusive;

use super::key::{Found, Key, Kind, Sieve};
use super::tokens::{Class, FIXED_SPACE, Tokens};
use super::units::currency_codes;

const PHONE_DIGITS: RangeInclusive<usize> = 7..=15;
/// How many tokens may be compared for each one of a text. Only a long quote in a text that repeats itself gets there.
const STEPS_PER_TOKEN: usize = 64;

/// Adds a token to a phrase. Only between digits does a gap count, so that `1.5 GB` is not `15 GB`.
fn extend(key: Key, tokens: &Tokens, at: usize, is_first: bool) -> Key {
    let key = if tokens.follows_digits(at) && !is_first { key.with_text(" ") } else { key };
    key.with_text(tokens.text(at))
}

/// The key of all of a field's tokens. Its beginnings go into `stems`, since a text may split it into other words.
pub fn key(tokens: &Tokens, stems: &mut Sieve) -> Key {
    let mut key = Key::new(Kind::Phrase);
    for at in 0..tokens.all.len() {
        let gap = if tokens.follows_digits(at) { " " } else { "" };
        for byte in gap.bytes().chain(tokens.text(at).bytes()) {
            key = key.with(byte.into());
            stems.insert(key);
        }
    }
    key
}

/// The key of a field that is a telephone number, however its digits are grouped.
pub fn phone(text: &str) -> Option<Key> {
    let digits = text.bytes().filter(u8::is_ascii_digit);
    let is_phone = text.chars().all(|letter| letter.is_ascii_digit() || "+-() ".contains(letter))
        && PHONE_DIGITS.contains(&digits.clone().count());
    is_phone.then(|| digits.fold(Key::new(Kind::Phone), |key, digit| key.with(digit.into())))
}

/// Whether the token at `at` goes on with the number before it.
fn is_inside_number(tokens: &Tokens, at: usize) -> bool {
    let gap = tokens.gap(at);
    tokens.follows_digits(at)
        && (gap.is('.') || gap.is('\'') || gap.is(FIXED_SPACE) || gap.is(',') && !tokens.all[at].in_cells)
}

/// Whether letters and digits touch before the token at `at`, as inside an id.
fn is_inside_id(tokens: &Tokens, at: usize) -> bool {
    let is_word = |at| tokens.is(at, Class::Letters) || tokens.is(at, Class::Digits);
    tokens.gap(at).len == 0 && is_word(at) && is_word(at.wrapping_sub(1))
}

pub fn read(tokens: &Tokens, stems: &Sieve, found: &mut impl Found) {
    let mut steps = 0;
    for start in (0..tokens.all.len()).filter(|start| !is_inside_number(tokens, *start)) {
        steps += STEPS_PER_TOKEN;
        if tokens.is(start, Class::Currency) {
            read_currency(tokens, start, found);
        }
        let (mut key, mut has_digits) = (Key::new(Kind::Phrase), false);
        for at in start..tokens.all.len().min(start + steps) {
            key = extend(key, tokens, at, at == start);
            if !stems.may_have(key) {
                break;
            }
            steps -= 1;
            has_digits |= tokens.is(at, Class::Digits);
            // The unit of "5GB" is a word of its own, but "a1" is no part of "a1b2".
            let is_part = has_digits && (is_inside_id(tokens, start) || is_inside_id(tokens, at + 1));
            if !is_part && !is_inside_number(tokens, at + 1) {
                found(key, start..at + 1);
            }
        }
    }
}

/// A value says `"EUR"` where a price has `€`.
fn read_currency(tokens: &Tokens, sign: usize, found: &mut impl Found) {
    let before = sign.wrapping_sub(1);
    let country = if tokens.gap(sign).len == 0 && tokens.is(before, Class::Letters) { tokens.text(before) } else { "" };
    if tokens.is(before, Class::Digits) || tokens.is(sign + 1, Class::Digits) {
        for code in currency_codes(country, tokens.text(sign)) {
            found(Key::new(Kind::Phrase).with_text(code), sign..sign + 1);
        }
    }
}

/// A number may be given without its country's code, so it can start at any group. It ends where the digits do.
pub fn read_phones(tokens: &Tokens, found: &mut impl Found) {
    let goes_on = |at| {
        let gap = tokens.gap(at);
        let is_close = gap.len <= 3 && [gap.first, gap.last].iter().all(|mark| " -./()\u{a0}".contains(*mark));
        tokens.follows_digits(at) && is_close
    };
    for start in (0..tokens.all.len()).filter(|at| tokens.is(*at, Class::Digits) && !is_inside_id(tokens, *at)) {
        let (mut key, mut digits) = (Key::new(Kind::Phone), 0);
        for at in (start..).take_while(|at| *at == start || goes_on(*at)).take(*PHONE_DIGITS.end()) {
            // The 0 of "+49 (0) 30" is not dialled.
            if at == start || tokens.text(at) != "0" || tokens.gap(at).last != '(' {
                (key, digits) = (key.with_text(tokens.text(at)), digits + tokens.text(at).len());
            }
            if PHONE_DIGITS.contains(&digits) && !goes_on(at + 1) {
                found(key, start..at + 1);
            }
        }
    }
}
