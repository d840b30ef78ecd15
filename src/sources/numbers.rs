//! Figures, as people write them in any country.

use std::ops::Range;

use super::ids::is_in_id;
use super::key::{Found, Key, Kind};
use super::tokens::{Class, FIXED_SPACE, Tokens};
use super::units::{is_cents, is_percent, magnitude};

/// No figure has more runs of digits.
const MAX_GROUPS: usize = 8;
/// A float tells this many digits apart.
const FLOAT_DIGITS: u32 = 15;

/// `digits` times ten to the `power`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    digits: u128,
    power: i32,
    is_negative: bool,
}

impl Decimal {
    pub fn whole(digits: u128) -> Self {
        Self { digits, power: 0, is_negative: false }
    }

    /// Reads a number as JSON writes it.
    pub fn parse(text: &str) -> Option<Self> {
        let (figure, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = figure.split_once('.').unwrap_or((figure, ""));
        let digits = append(append(0, whole.trim_start_matches('-'))?, fraction)?;
        let power = power.parse::<i32>().ok()? - fraction.len() as i32;
        Some(Self { digits, power, is_negative: text.starts_with('-') })
    }

    fn scaled(self, power: i32) -> Self {
        Self { power: self.power + power, ..self }
    }

    pub fn key(self) -> Key {
        let is_long = self.power < 0 && self.digits >= 10u128.pow(FLOAT_DIGITS);
        let rounded = is_long.then(|| {
            let float: f64 = format!("{}e{}", self.digits, self.power).parse().ok()?;
            Self::parse(&format!("{float:e}"))
        });
        let Self { mut digits, mut power, .. } = rounded.flatten().unwrap_or(self);
        if digits == 0 {
            return Key::new(Kind::Number);
        }
        while digits % 10 == 0 {
            (digits, power) = (digits / 10, power + 1);
        }
        let parts = [digits as u64, (digits >> 64) as u64, power as u64, self.is_negative.into()];
        parts.into_iter().fold(Key::new(Kind::Number), Key::with)
    }
}

fn append(digits: u128, more: &str) -> Option<u128> {
    more.bytes().try_fold(digits, |sum, digit| sum.checked_mul(10)?.checked_add(digit.checked_sub(b'0')?.into()))
}

/// An amount with its currency's sign, or with "" where it has none.
pub fn money(amount: Key, sign: &str) -> Key {
    amount.with(Kind::Money as u64).with_text(sign)
}

/// English prose spells these out. "One" is left out, since nearly every page has it.
fn spelt_out(word: &str) -> Option<u128> {
    Some(match word {
        "two" => 2,
        "three" => 3,
        "four" => 4,
        "five" => 5,
        "six" => 6,
        "seven" => 7,
        "eight" => 8,
        "nine" => 9,
        "ten" => 10,
        "eleven" => 11,
        "twelve" => 12,
        _ => return None,
    })
}

pub struct Numbers<'t> {
    tokens: &'t Tokens,
    /// The mark before the cents, if all of this text's prices agree on it.
    price_point: Option<char>,
}

impl<'t> Numbers<'t> {
    pub fn new(tokens: &'t Tokens) -> Self {
        let mut numbers = Self { tokens, price_point: None };
        let is_fraction = |at: &usize| {
            let has_sign = || (1..=3).any(|back| numbers.currency(&(at.wrapping_sub(back)..at + 1)).is_some());
            tokens.follows_digits(*at) && tokens.gap(*at).len == 1 && tokens.text(*at).len() == 2 && has_sign()
        };
        let mut points = (0..tokens.all.len()).filter(is_fraction).map(|at| tokens.gap(at).first);
        let point = points.find(|point| ".,".contains(*point));
        let is_agreed = points.all(|other| Some(other) == point || !".,".contains(other));
        numbers.price_point = point.filter(|_| is_agreed);
        numbers
    }

    /// Reads what starts at the token `at`, and returns the token after it.
    pub fn read(&self, at: usize, found: &mut impl Found) -> usize {
        let tokens = self.tokens;
        if !tokens.is(at, Class::Digits) {
            if let Some(number) = spelt_out(tokens.text(at)) {
                found(Decimal::whole(number).key(), at..at + 1);
            }
            return at + 1;
        }
        self.figures(at, &mut |figure, groups| self.report(figure, groups, found))
    }

    /// Each way to read the digits that start at `at`, before any sign or unit. Returns the token after them.
    pub fn figures(&self, at: usize, take: &mut impl FnMut(Decimal, Range<usize>)) -> usize {
        let tokens = self.tokens;
        let is_joined = |next: usize, marks: &[char]| {
            tokens.follows_digits(next) && marks.iter().any(|mark| tokens.gap(next).is(*mark))
        };
        let end_of_run = |from: usize| (from + 1..).find(|next| !is_joined(*next, &['.', ',', '\''])).unwrap_or(from);
        let (run, is_cell) = (at..end_of_run(at), tokens.all[at].in_cells);
        let mut spaced = run.end;
        while spaced - at < MAX_GROUPS && is_joined(spaced, &[' ', FIXED_SPACE]) && tokens.text(spaced).len() == 3 {
            spaced = end_of_run(spaced);
        }
        if run.len() == 1 && spaced > run.end && self.readings(at..spaced, take) {
            // These are as likely a row of numbers as one number with its thousands set apart.
            let is_row = tokens.gap(at + 1).is(' ')
                && (tokens.text(at).len() == 3 || tokens.gap(spaced - 1).is('.'))
                && !tokens.gap(spaced - 1).is(',')
                && !tokens.text(at + 1).starts_with('0');
            if !is_row {
                return spaced;
            }
        }
        let is_number = self.readings(run.clone(), take);
        let is_list = tokens.gap(at).last == '[' && tokens.gap(run.end).first == ']';
        if !is_number || is_cell || is_list {
            let mut start = at;
            for end in (at + 1..=run.end).filter(|end| *end == run.end || tokens.gap(*end).is(',')) {
                if (start..end) != run {
                    self.readings(start..end, take);
                }
                start = end;
            }
        }
        run.end
    }

    /// Gives each number that these runs of digits can spell together, and says whether there was one.
    fn readings(&self, groups: Range<usize>, take: &mut impl FnMut(Decimal, Range<usize>)) -> bool {
        let (tokens, last) = (self.tokens, groups.end - 1);
        let digits = groups.clone().try_fold(0, |sum, at| append(sum, tokens.text(at)));
        let Some(figure) = digits.filter(|_| groups.len() <= MAX_GROUPS).map(Decimal::whole) else { return false };
        let mark = tokens.gap(last).first;
        let is_whole = self.is_grouped(groups.clone());
        let has_fraction = groups.len() > 1
            && matches!(mark, '.' | ',')
            && self.is_grouped(groups.start..last)
            && (groups.len() == 2 || !tokens.gap(last - 1).is(mark));
        let point = self.price_point.filter(|_| is_whole && has_fraction && self.currency(&groups).is_some());
        if is_whole && point != Some(mark) {
            take(figure, groups.clone());
        }
        let is_round = is_whole && tokens.text(last) == "000" && (mark == ',' || tokens.text(groups.start).len() > 1);
        if has_fraction && point.map_or(!is_round, |point| point == mark) {
            take(figure.scaled(-(tokens.text(last).len() as i32)), groups);
        }
        is_whole || has_fraction
    }

    /// Whether these runs are one whole number, in thousands or in India's lakhs.
    fn is_grouped(&self, groups: Range<usize>) -> bool {
        let (tokens, first, last) = (self.tokens, groups.start, groups.end - 1);
        let (len, mark) = (|at| tokens.text(at).len(), tokens.gap(last).first);
        let inner_are = |size| (first + 1..last).all(|at| len(at) == size && tokens.gap(at).is(mark));
        first == last
            || !tokens.text(first).starts_with('0')
                && len(last) == 3
                && (len(first) <= 3 && inner_are(3) || len(first) <= 2 && mark == ',' && inner_are(2))
    }

    /// The token of the currency sign beside a figure.
    pub fn currency(&self, groups: &Range<usize>) -> Option<usize> {
        let (tokens, before) = (self.tokens, groups.start.wrapping_sub(1));
        let gap = tokens.gap(groups.start);
        let is_before = tokens.is(before, Class::Currency) && (gap.is_tight() || gap.len <= 2 && gap.last == '-');
        let is_after = tokens.is(groups.end, Class::Currency) && tokens.gap(groups.end).is_tight();
        is_before.then_some(before).or(is_after.then_some(groups.end))
    }

    /// A figure with its minus sign, its leading point and its exponent.
    pub fn signed(&self, mut figure: Decimal, groups: &Range<usize>) -> Decimal {
        let (tokens, first, next) = (self.tokens, groups.start, groups.end);
        let stands_free = |at: usize| at == 0 || tokens.gap(at).len > 1 || tokens.is(at - 1, Class::Currency);
        let has_minus = |at: usize| {
            let gap = tokens.gap(at);
            gap.last == '-'
                && (gap.len == 1 || gap.first != '-')
                && (stands_free(at) || tokens.is(at - 1, Class::Glyph))
        };
        let sign = self.currency(groups).filter(|sign| *sign < first);
        figure.is_negative = has_minus(first) || sign.is_some_and(has_minus);
        let gap = tokens.gap(first);
        if groups.len() == 1 && gap.last == '.' && stands_free(first) && (gap.len == 1 || gap.first == ' ') {
            figure = figure.scaled(-(tokens.text(first).len() as i32));
        }
        if tokens.gap(next).len > 0 || tokens.text(next) != "e" {
            return figure;
        }
        let exponent = next + 1 + usize::from(tokens.text(next + 1) == "+");
        let is_scientific = tokens.gap(exponent + 1).len > 0;
        match tokens.text(exponent).parse::<u8>() {
            Ok(power) if is_scientific && tokens.gap(exponent).is('-') => figure.scaled(-i32::from(power)),
            Ok(power) if is_scientific && tokens.gap(exponent).len == 0 => figure.scaled(power.into()),
            _ => figure,
        }
    }

    fn report(&self, figure: Decimal, groups: Range<usize>, found: &mut impl Found) {
        let (tokens, first, next) = (self.tokens, groups.start, groups.end);
        let (before, gap) = (first.wrapping_sub(1), tokens.gap(first));
        if is_in_id(tokens, &groups) {
            return;
        }
        let (figure, sign) = (self.signed(figure, &groups), self.currency(&groups));
        let opposite = Decimal { is_negative: !figure.is_negative, ..figure };
        let unit = if tokens.gap(next).is_tight() { tokens.text(next) } else { "" };
        let mut give = |figure: Decimal| found(figure.key(), groups.clone());
        // A page's view gives raised cents as `$19^{99}`.
        let raised = tokens.gap(next);
        if tokens.is(next, Class::Digits)
            && tokens.text(next).len() == 2
            && raised.last == '{'
            && matches!(raised.first, '^' | '.' | ',')
        {
            append(figure.digits, tokens.text(next))
                .into_iter()
                .for_each(|digits| give(Decimal { digits, ..figure }.scaled(-2)));
            if sign.is_some() {
                return;
            }
        }
        give(figure);
        if is_percent(unit, tokens.text(next + 1)) || gap.len == 0 && tokens.text(before) == "%" {
            give(figure.scaled(-2));
            // "-20%" is a discount of 20.
            if figure.is_negative {
                give(opposite);
                give(opposite.scaled(-2));
            }
        } else if let Some(power) = magnitude(unit) {
            give(figure.scaled(power));
        } else if is_cents(unit) {
            give(figure.scaled(-2));
        }
        // Accounts put a loss in brackets.
        let opening = tokens.gap(sign.filter(|sign| *sign < first).unwrap_or(first));
        if (gap.last == '(' || opening.last == '(') && tokens.gap(next).first == ')' {
            give(opposite);
        }
        found(money(figure.key(), sign.map_or("", |sign| tokens.text(sign))), groups);
    }
}
