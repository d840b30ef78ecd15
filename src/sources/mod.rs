//! Finds where each figure, date, address, id and short string of a value was seen. No I/O.
//!
//! A field and a text are read by the same readers, into keys that do not depend on how a thing is written. One pass
//! over each text collects the places of the keys that some field wants, and `records` picks among them.

mod addresses;
mod dates;
mod fields;
mod ids;
mod index;
mod key;
mod numbers;
mod phrases;
mod records;
mod report;
#[cfg(test)]
mod tests;
mod tokens;
mod units;

use std::collections::HashSet;

use serde_json::Value;

pub use self::report::{Origin, count, describe};

/// A text that a value may have come from.
#[derive(Clone, Debug, Default)]
pub struct Source<'a> {
    pub text: &'a str,
    /// What its relative links start from.
    pub url: Option<&'a str>,
    /// The model's own words that it may be repeating. What they hold does not count as seen here.
    pub echoes: Vec<&'a str>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, ..Self::default() }
    }
}

/// A range of bytes in one of the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub pointer: String,
    /// Whether the schema makes it a rule that this field was seen.
    pub is_quoted: bool,
    /// The titles of a list's records are prose, and so are not checked, unless some of them were copied.
    pub is_prose: bool,
    pub place: Option<Place>,
}

/// Where a value's fields are. It may have millions, so each finding is made only when it is asked for.
pub struct Search {
    fields: Vec<fields::Field>,
    pointers: String,
    hits: Vec<Option<index::Hit>>,
    /// The columns in which a text was found.
    copied: HashSet<Option<key::Key>>,
}

impl Search {
    /// Earlier sources win a tie.
    pub fn new(value: &Value, schema: &Value, sources: &[Source]) -> Self {
        let mut index = index::Index::default();
        let (fields, pointers) = fields::collect(value, schema, &mut index);
        if !fields.is_empty() {
            index.read(sources);
        }
        let hits = records::choose(&fields, &index);
        let copied = fields.iter().zip(&hits).filter(|(field, hit)| !field.is_quantity && hit.is_some());
        let has_headlines = fields.iter().any(|field| field.is_headline);
        let copied = copied.take_while(|_| has_headlines).map(|(field, _)| field.column).collect();
        Self { fields, pointers, hits, copied }
    }

    /// In the value's order.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let place =
            |hit: index::Hit| Place { source: hit.source as usize, start: hit.start as usize, end: hit.end as usize };
        let mut end = 0;
        self.fields.iter().zip(&self.hits).filter_map(move |(field, hit)| {
            let start = std::mem::replace(&mut end, field.pointer_end);
            field.is_checked.then(|| Finding {
                pointer: self.pointers[start..end].into(),
                is_quoted: field.is_quoted,
                is_prose: field.is_headline && !self.copied.contains(&field.column),
                place: hit.map(place),
            })
        })
    }
}

/// One finding for each checked field of `value`, in the value's order.
pub fn check(value: &Value, schema: &Value, sources: &[Source]) -> Vec<Finding> {
    Search::new(value, schema, sources).findings().filter(|finding| !finding.is_prose).collect()
}
