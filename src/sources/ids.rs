//! Digits that are part of an id, and so no figure of their own.

use std::ops::Range;

use super::tokens::{Class, Tokens};

/// Letters that may touch the front of a figure.
const PREFIXES: [&str; 16] =
    ["usd", "eur", "gbp", "chf", "jpy", "cny", "inr", "cad", "aud", "sek", "pln", "kr", "rs", "rp", "rm", "x"];
/// Words that a hyphen joins to a figure, as in `mid-2027` and `1-in-5`.
const JOINERS: [&str; 12] = ["mid", "pre", "post", "top", "under", "over", "sub", "to", "in", "by", "for", "of"];
/// Letters that stand between two figures, as in `1920x1080` and `5h30`.
const INFIXES: [&str; 6] = ["x", "e", "h", "m", "min", "ft"];
/// How far a row of hyphens is followed each way.
const MAX_LINKS: usize = 4;
/// With fewer digits, three numbers and two hyphens are a score or a formation.
const MIN_SERIAL_DIGITS: usize = 7;

/// As in `R1234`, `3f2a`, `SKU-1000` and `800-555-1000`.
pub fn is_in_id(tokens: &Tokens, digits: &Range<usize>) -> bool {
    let is_word = |at: usize| tokens.is(at, Class::Letters);
    let is_linked = |at: &usize| tokens.gap(*at).is('-') || tokens.gap(*at).is('_');
    let touches = |at: usize| tokens.gap(at).len == 0;
    let has_prefix =
        |at: usize| touches(at) && is_word(at.wrapping_sub(1)) && !PREFIXES.contains(&tokens.text(at.wrapping_sub(1)));
    let (first, next) = (digits.start, digits.end);
    let goes_on = touches(next) && is_word(next) && touches(next + 1) && tokens.is(next + 1, Class::Digits);
    if has_prefix(first) || goes_on && !INFIXES.contains(&tokens.text(next)) {
        return true;
    }
    if !is_linked(&first) && !is_linked(&next) {
        return false;
    }
    let is_link = |at: &usize| is_linked(at) && tokens.follows_digits(*at);
    let start = first - (1..=first).rev().take(MAX_LINKS).take_while(is_link).count();
    let end = next + (next..).take(MAX_LINKS).take_while(is_link).count();
    let count: usize = (start..end).map(|at| tokens.text(at).len()).sum();
    let is_serial = end - start >= digits.len() + 2 && count >= MIN_SERIAL_DIGITS;
    let word = start.wrapping_sub(1);
    // The `k` of `5k-10k` is a unit.
    let is_unit = || touches(word) && tokens.is(word.wrapping_sub(1), Class::Digits) && !has_prefix(word - 1);
    let is_label = || ![&JOINERS[..], &PREFIXES].iter().any(|words| words.contains(&tokens.text(word))) && !is_unit();
    is_serial || has_prefix(start) || is_linked(&start) && is_word(word) && is_label()
}
