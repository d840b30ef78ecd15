//! Parses JSON into objects with no room to spare. Grown a member at a time, those of a long list take half as much again.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Holds the members of the objects that are open, outermost first.
pub struct Tight<'m>(pub &'m mut Vec<(String, Value)>);

impl<'de> DeserializeSeed<'de> for Tight<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Tight<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(Tight(self.0))? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let first = self.0.len();
        while let Some(name) = object.next_key()? {
            let member = object.next_value_seed(Tight(self.0))?;
            self.0.push((name, member));
        }
        let mut members = Map::with_capacity(self.0.len() - first);
        for (name, member) in self.0.drain(first..) {
            members.insert(name, member);
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_the_usual_parser_gives() {
        let text = r#"{"b": [{}, [], {"x": null, "é\n": [-1, 2.5e300]}], "a": 1, "c": {"d": true}, "a": 18446744073709551615}"#;
        let tight = Tight(&mut Vec::new()).deserialize(&mut serde_json::Deserializer::from_str(text)).unwrap();
        assert_eq!(tight.to_string(), serde_json::from_str::<Value>(text).unwrap().to_string());
    }
}
