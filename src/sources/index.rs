//! The keys that a value's fields want, and every place where the sources have them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::dates::{self, Dates};
use super::key::{Key, Sieve};
use super::numbers::{self, Decimal, Numbers};
use super::tokens::{Class, Tokens};
use super::{Source, addresses, phrases};

/// A text is read in pieces of whole lines, since its tokens take ten times its own memory.
const PIECE_BYTES: usize = 256 * 1024;

/// A field is seen where any of its keys is. Each is a place in the index.
pub type Wants = SmallVec<[u32; 4]>;

/// Sorts in the order of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub source: u32,
    pub start: u32,
    pub end: u32,
    pub line: u32,
}

/// Which readers some field has a use for.
#[derive(Default)]
struct Needs {
    numbers: bool,
    phrases: bool,
    phones: bool,
    addresses: bool,
}

#[derive(Default)]
pub struct Index {
    places: HashMap<Key, u32>,
    sieve: Sieve,
    stems: Sieve,
    needs: Needs,
    seen: Vec<SmallVec<[Hit; 1]>>,
    /// In a source that may only be repeating the model.
    echoed: HashMap<u32, Vec<Hit>>,
    field: Tokens,
}

impl Index {
    /// Makes room for strings of that many bytes in all.
    pub fn reserve(&mut self, bytes: usize) {
        self.stems = Sieve::with_capacity(bytes);
    }

    pub fn seen(&self, want: u32) -> &[Hit] {
        &self.seen[want as usize]
    }

    pub fn echoed(&self, want: u32) -> &[Hit] {
        self.echoed.get(&want).map_or(&[], Vec::as_slice)
    }

    fn want(&mut self, keys: impl IntoIterator<Item = Key>) -> Wants {
        let place = |key| {
            let next = self.places.len() as u32;
            *self.places.entry(key).or_insert(next)
        };
        keys.into_iter().map(place).collect()
    }

    pub fn want_number(&mut self, number: &serde_json::Number) -> Wants {
        self.needs.numbers = true;
        self.want(Decimal::parse(&number.to_string()).map(Decimal::key))
    }

    /// Also says whether the string is a figure or a date. A string without letters or digits wants nothing.
    pub fn want_string(&mut self, text: &str) -> (Wants, bool) {
        if let Some(key) = addresses::key(text) {
            self.needs.addresses = true;
            return (self.want([key]), false);
        }
        self.field.read(text);
        if self.field.all.is_empty() {
            return (Wants::new(), false);
        }
        let has_digits = self.field.all.iter().any(|token| token.class == Class::Digits);
        let mut keys = if has_digits { quantity_keys(&self.field) } else { SmallVec::new() };
        let is_quantity = !keys.is_empty();
        self.needs.numbers |= is_quantity;
        // A phrase would not tell -5 from 5.
        if !is_quantity || self.field.gap(0).last != '-' {
            self.needs.phrases = true;
            keys.push(phrases::key(&self.field, &mut self.stems));
        }
        if let Some(phone) = phrases::phone(text).filter(|_| !is_quantity || text.starts_with('+')) {
            self.needs.phones = true;
            keys.push(phone);
        }
        (self.want(keys), is_quantity)
    }

    /// Nothing more can be wanted after this.
    pub fn read(&mut self, sources: &[Source]) {
        self.sieve = Sieve::with_capacity(self.places.len());
        self.places.keys().for_each(|key| self.sieve.insert(*key));
        let (mut seen, mut echoed) =
            (vec![SmallVec::<[Hit; 1]>::new(); self.places.len()], HashMap::<_, Vec<_>>::new());
        let mut tokens = Tokens::default();
        // Many sources may share one echo, which is read once. For each key, these are the echoes that have it.
        let (mut echo_ids, mut echoes_of) = (HashMap::new(), HashMap::<u32, SmallVec<[usize; 2]>>::new());
        for (number, source) in (0..).zip(sources) {
            let mut own_echoes = HashSet::new();
            for echo in &source.echoes {
                let next = echo_ids.len();
                own_echoes.insert(*echo_ids.entry((echo.as_ptr(), echo.len())).or_insert_with(|| {
                    self.scan(&Source::new(echo), &mut tokens, true, |want, _| {
                        let echoes = echoes_of.entry(want).or_default();
                        echoes.extend((echoes.last() != Some(&next)).then_some(next));
                    });
                    next
                }));
            }
            self.scan(source, &mut tokens, false, |want, hit| {
                let is_echo = !own_echoes.is_empty()
                    && echoes_of.get(&want).is_some_and(|echoes| echoes.iter().any(|id| own_echoes.contains(id)));
                let hit = Hit { source: number, ..hit };
                if is_echo { echoed.entry(want).or_default().push(hit) } else { seen[want as usize].push(hit) }
            });
        }
        *self = Self { seen, echoed, ..Self::default() };
    }

    /// Gives each key's hits in the order of the text.
    fn scan(&self, source: &Source, tokens: &mut Tokens, is_echo: bool, mut take: impl FnMut(u32, Hit)) {
        let (mut start, mut line) = (0, 0);
        while start < source.text.len() {
            let least = source.text.floor_char_boundary(start + PIECE_BYTES);
            let is_end = |pair: &[u8]| pair[0] == b'\n' || pair == b"},";
            let end = source.text.as_bytes()[least..]
                .windows(2)
                .position(is_end)
                .map_or(source.text.len(), |at| least + at + 1);
            let offset = start as u32;
            self.scan_piece(&source.text[start..end], source.url, tokens, is_echo, |want, hit| {
                take(want, Hit { start: offset + hit.start, end: offset + hit.end, line: line + hit.line, ..hit });
            });
            (start, line) = (end, line + tokens.all.last().map_or(0, |last| last.line + 1));
        }
    }

    fn scan_piece(
        &self,
        text: &str,
        url: Option<&str>,
        tokens: &mut Tokens,
        is_echo: bool,
        mut take: impl FnMut(u32, Hit),
    ) {
        tokens.read(text);
        if is_echo {
            // In code, any comma may part two numbers.
            tokens.all.iter_mut().for_each(|token| token.in_cells = true);
        }
        let tokens = &*tokens;
        let wanted = |key| self.sieve.may_have(key).then(|| self.places.get(&key).copied()).flatten();
        let mut found = |key, range: Range<usize>| {
            if let Some(want) = wanted(key) {
                let (first, last) = (&tokens.all[range.start], &tokens.all[range.end - 1]);
                take(want, Hit { source: 0, start: first.span.start, end: last.span.end, line: first.line });
            }
        };
        if self.needs.numbers {
            read_quantities(tokens, &mut found);
        }
        if self.needs.phrases {
            phrases::read(tokens, &self.stems, &mut found);
        }
        if self.needs.phones {
            phrases::read_phones(tokens, &mut found);
        }
        if self.needs.addresses {
            addresses::read(text, url, &mut |key, bytes| {
                let Some(want) = wanted(key) else { return };
                let (start, end) = (bytes.start as u32, bytes.end as u32);
                let first = tokens.all.get(tokens.all.partition_point(|token| token.span.start < start));
                take(want, Hit { source: 0, start, end, line: first.map_or(0, |token| token.line) });
            });
        }
    }
}

fn read_quantities(tokens: &Tokens, found: &mut impl FnMut(Key, Range<usize>)) {
    let (numbers, dates) = (Numbers::new(tokens), Dates::new(tokens));
    let mut next_number = 0;
    for at in 0..tokens.all.len() {
        // The day and the month of "2027-03-09" are no figures of their own.
        if let Some((year, end)) = dates.read(at, found) {
            found(Decimal::whole(year.into()).key(), at..end);
            next_number = next_number.max(end);
        }
        if at >= next_number {
            next_number = numbers.read(at, found);
        }
    }
}

/// The keys of a string that is nothing but a date, a time or a figure.
fn quantity_keys(tokens: &Tokens) -> SmallVec<[Key; 4]> {
    /// As in `.000+01:00`.
    const ZONE_TOKENS: usize = 4;
    let (count, dates) = (tokens.all.len(), Dates::new(tokens));
    if let Some(reading) = dates.date(0).filter(|_| count > 1) {
        return match dates.time_after(reading.end) {
            _ if reading.end == count => reading.dates().map(|date| date.key()).collect(),
            Some((0, end)) if end + ZONE_TOKENS >= count => reading.dates().map(|date| date.key()).collect(),
            Some((seconds, end)) if end + ZONE_TOKENS >= count => {
                reading.dates().map(|it| it.key_at(seconds)).collect()
            }
            _ => SmallVec::new(),
        };
    }
    if let Some((seconds, _)) = dates.time(0).filter(|(_, end)| *end == count) {
        return SmallVec::from_slice(&[dates::time_key(seconds)]);
    }
    let (first, mut keys) = (usize::from(tokens.is(0, Class::Currency)), SmallVec::new());
    let is_code = tokens.text(first).len() > 1 && tokens.text(first).starts_with('0');
    if tokens.is(first, Class::Digits) && !is_code {
        let numbers = Numbers::new(tokens);
        numbers.figures(first, &mut |figure, groups| {
            let (key, sign) = (numbers.signed(figure, &groups).key(), numbers.currency(&groups));
            match sign {
                _ if groups.start != first || groups.len() + usize::from(sign.is_some()) != count => {}
                Some(sign) => keys.extend([tokens.text(sign), ""].map(|sign| numbers::money(key, sign))),
                None => keys.push(key),
            }
        });
    }
    keys
}
