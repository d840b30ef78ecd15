//! The JSON that `injected/snapshot.js` gives, in a fraction of the memory that a `serde_json::Value` takes.

use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

pub(super) enum Piece {
    Text(Box<str>),
    /// `false` and `null` are 0, and `true` is 1.
    Number(u64),
    List(Box<[Piece]>),
    Control(Box<ControlFacts>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ControlFacts {
    pub role: String,
    pub key: String,
    pub name: String,
    pub value: Option<String>,
    pub options: Vec<String>,
    pub states: Vec<String>,
}

impl Piece {
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn number(&self) -> u64 {
        if let Self::Number(number) = self { *number } else { 0 }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// 0 if there is no such item.
    pub fn at(&self, index: usize) -> &Self {
        static NOTHING: Piece = Piece::Number(0);
        self.items().get(index).unwrap_or(&NOTHING)
    }
}

// An untagged enum would copy each piece once for every list that it is in.
impl<'de> Deserialize<'de> for Piece {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PieceVisitor)
    }
}

struct PieceVisitor;

impl<'de> Visitor<'de> for PieceVisitor {
    type Value = Piece;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a piece of a page")
    }

    fn visit_str<E>(self, text: &str) -> Result<Piece, E> {
        Ok(Piece::Text(text.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Piece, E> {
        Ok(Piece::Number(number))
    }

    // A page can give any number as a span or a heading's level.
    fn visit_i64<E>(self, number: i64) -> Result<Piece, E> {
        Ok(Piece::Number(number.max(0).unsigned_abs()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Piece, E> {
        Ok(Piece::Number(number as u64))
    }

    fn visit_bool<E>(self, is_true: bool) -> Result<Piece, E> {
        Ok(Piece::Number(is_true.into()))
    }

    fn visit_unit<E>(self) -> Result<Piece, E> {
        Ok(Piece::Number(0))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Piece, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Piece::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, facts: A) -> Result<Piece, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(facts)).map(Piece::Control)
    }
}
