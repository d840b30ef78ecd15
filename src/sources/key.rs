//! What a piece of text means, as a hash that is the same however it was written.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

#[derive(Clone, Copy)]
pub enum Kind {
    Number,
    Money,
    Date,
    Month,
    Time,
    Moment,
    Phrase,
    Phone,
    Address,
}

/// Takes each key that a reader finds, with the tokens that it was read from.
pub trait Found: FnMut(Key, Range<usize>) {}

impl<F: FnMut(Key, Range<usize>)> Found for F {}

impl Key {
    pub fn new(kind: Kind) -> Self {
        Self(0).with(kind as u64 + 1)
    }

    pub fn with(self, part: u64) -> Self {
        let product = u128::from(self.0 ^ part ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
        Self((product >> 64) as u64 ^ product as u64)
    }

    /// Gives the same key however the text is split between calls.
    pub fn with_text(self, text: &str) -> Self {
        text.bytes().fold(self, |key, byte| key.with(byte.into()))
    }
}

/// A set that may say yes to a key that it lacks, and is much smaller and quicker than an exact one.
#[derive(Default)]
pub struct Sieve(Vec<u64>);

impl Sieve {
    pub fn with_capacity(keys: usize) -> Self {
        Self(vec![0; (keys / 4).next_power_of_two()])
    }

    fn bits(&self, key: Key) -> (usize, u64) {
        ((key.0 >> 12) as usize & (self.0.len() - 1), 1 << (key.0 & 63) | 1 << (key.0 >> 6 & 63))
    }

    pub fn insert(&mut self, key: Key) {
        let (word, bits) = self.bits(key);
        self.0[word] |= bits;
    }

    pub fn may_have(&self, key: Key) -> bool {
        let (word, bits) = self.bits(key);
        self.0[word] & bits == bits
    }
}
