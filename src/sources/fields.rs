//! Which parts of a value are checked, and which of them belong together.

use std::fmt::Write;

use serde_json::Value;

use super::index::{Index, Wants};
use super::key::{Key, Kind};
use crate::schema::{Outline, Provenance, pointer_segment};

/// A string past either of these is prose. So is a sentence of half as many words.
const MAX_WORDS: usize = 12;
const MAX_BYTES: usize = 120;
const MIN_HEADLINE_WORDS: usize = 4;
/// Each takes over a hundred bytes while it is sought.
const MAX_FIELDS: usize = 2_000_000;
/// A long name is repeated in the pointer of every field below it.
const MAX_POINTER_BYTES: usize = 256 << 20;

pub struct Field {
    /// Where its pointer ends, in the text that has them all one after another.
    pub pointer_end: usize,
    pub wants: Wants,
    /// One that is not, such as an enum, still helps to place its neighbours.
    pub is_checked: bool,
    pub is_quoted: bool,
    pub is_quantity: bool,
    /// Whether it may be a title that the model wrote.
    pub is_headline: bool,
    /// Fields of one item of a list, or else of one object, share a record.
    pub record: u32,
    /// The same for one property of all the items of a list.
    pub column: Option<Key>,
}

#[derive(Clone, Copy)]
struct Scope {
    provenance: Option<Provenance>,
    record: u32,
    column: Option<Key>,
}

struct Walk<'i> {
    index: &'i mut Index,
    fields: Vec<Field>,
    pointers: String,
    pointer: String,
    records: u32,
}

/// The fields, and the text of their pointers.
pub fn collect(value: &Value, schema: &Value, index: &mut Index) -> (Vec<Field>, String) {
    index.reserve(string_bytes(value));
    let mut walk = Walk { index, fields: Vec::new(), pointers: String::new(), pointer: String::new(), records: 0 };
    walk.visit(value, &Outline::root(schema, value), Scope { provenance: None, record: 0, column: None });
    (walk.fields, walk.pointers)
}

fn string_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(string_bytes).sum(),
        Value::Object(members) => members.values().map(string_bytes).sum(),
        _ => 0,
    }
}

fn is_prose(text: &str) -> bool {
    let words = text.split_whitespace().take(MAX_WORDS + 1).count();
    let is_sentence = text.ends_with(['.', '!', '?']) && words >= MAX_WORDS / 2 || text.ends_with('。');
    let is_long = text.len() > MAX_BYTES && (words > 1 || !text.is_ascii() && !text.contains('/'));
    words > MAX_WORDS || is_sentence || is_long
}

/// Such as an idea's title. A name has capitals, and an address or a model has digits.
fn is_headline(text: &str) -> bool {
    let words = || text.split_whitespace();
    let small = || words().filter(|word| word.starts_with(char::is_lowercase)).count();
    words().count() >= MIN_HEADLINE_WORDS && small() * 2 > words().count() && !text.contains(char::is_numeric)
}

impl Walk<'_> {
    fn new_record(&mut self) -> u32 {
        self.records += 1;
        self.records
    }

    fn visit(&mut self, value: &Value, outline: &Outline, mut scope: Scope) {
        if self.fields.len() == MAX_FIELDS || self.pointers.len() > MAX_POINTER_BYTES {
            return;
        }
        let (own, parent) = (outline.provenance(), self.pointer.len());
        scope.provenance = own.or(scope.provenance);
        let (wants, is_quantity) = match value {
            Value::Object(members) => {
                let record = if scope.column.is_some() { scope.record } else { self.new_record() };
                for (name, member) in members {
                    self.pointer.push('/');
                    self.pointer.push_str(&pointer_segment(name));
                    let column = scope.column.map(|column| column.with(0).with_text(name));
                    self.visit(member, &outline.member(name, member), Scope { record, column, ..scope });
                    self.pointer.truncate(parent);
                }
                return;
            }
            Value::Array(items) => {
                let list = Key::new(Kind::Phrase).with_text(&self.pointer);
                let is_row = self.pointer.rsplit('/').next().is_some_and(|last| last.parse::<usize>().is_ok());
                for (at, item) in items.iter().enumerate() {
                    let _ = write!(self.pointer, "/{at}");
                    let (record, column) = match item {
                        Value::Object(_) | Value::Array(_) => (self.new_record(), Some(list)),
                        _ => (scope.record, scope.column.map(|column| column.with(if is_row { at as u64 } else { 0 }))),
                    };
                    self.visit(item, &outline.item(at, item), Scope { record, column, ..scope });
                    self.pointer.truncate(parent);
                }
                return;
            }
            _ if scope.provenance == Some(Provenance::Judged) => return,
            Value::Number(number) => (self.index.want_number(number), true),
            // A long text is checked only where the schema calls that very field a quote.
            Value::String(text) if own.is_some() || !is_prose(text.trim()) => self.index.want_string(text.trim()),
            _ => return,
        };
        if !wants.is_empty() {
            let Scope { provenance, record, column } = scope;
            self.pointers.push_str(&self.pointer);
            let (pointer_end, is_checked, is_quoted) =
                (self.pointers.len(), !outline.is_fixed(value), provenance.is_some());
            let is_headline = !is_quoted && column.is_some() && value.as_str().is_some_and(is_headline);
            self.fields.push(Field {
                pointer_end,
                wants,
                is_checked,
                is_quoted,
                is_quantity,
                is_headline,
                record,
                column,
            });
        }
    }
}
