//! From what the model wrote to the caller's shape.
//!
//! A server that ignores the format may answer in the caller's shape, wholly or in part. So each
//! encoding is undone only where it is found, and everything else is left for validation to judge.

use serde_json::{Map, Value};

use super::fit::{Matcher, entry, unboxed};
use super::wire::{Edge, Encoding, Graph, NodeId, Presence, Rest, WireField, WireRecord};
use crate::schema::check::{MAX_VIOLATIONS, Violation};
use crate::schema::kinds::Kinds;
use crate::schema::text::{Pointer, clip};

pub struct Folded {
    pub value: Value,
    /// Mistakes in an encoding, which validation would not see, or which would lose data.
    pub faults: Vec<Violation>,
    /// The answer is not in the wire form, and has none of the keys that only an encoding would give it.
    pub maybe_unencoded: bool,
}

pub fn fold(graph: &Graph, wire: &Value) -> Folded {
    let loose = !Matcher::new(graph, false).fits(graph.root.to, wire);
    let mut folding = Folding { graph, fit: Matcher::new(graph, true), faults: Vec::new(), loose, encoded: false };
    let value = folding.fold(graph.root.to, wire, &Pointer::Root);
    Folded { value, faults: folding.faults, maybe_unencoded: loose && !folding.encoded }
}

struct Folding<'a> {
    graph: &'a Graph,
    fit: Matcher<'a>,
    faults: Vec<Violation>,
    /// The answer as a whole is not in the wire form.
    loose: bool,
    /// One of our own keys was met.
    encoded: bool,
}

impl Folding<'_> {
    fn fault(&mut self, at: &Pointer, message: impl FnOnce() -> String) {
        if self.faults.len() < MAX_VIOLATIONS {
            self.faults.push(Violation::new(&at.to_string(), "encoding", &message()));
        }
    }

    fn fold(&mut self, id: NodeId, wire: &Value, at: &Pointer) -> Value {
        let graph = self.graph;
        let node = &graph.nodes[id];
        match (&node.form, wire) {
            // Some models change the letter case of an enum value.
            (Encoding::Scalar(literals), _) => literals.respelt(wire).unwrap_or(wire).clone(),
            (Encoding::List { prefix, rest }, Value::Array(items)) => {
                self.items(items, at, |index| prefix.get(index).or(rest.as_ref()))
            }
            (Encoding::Record(record), Value::Object(members)) if node.kinds == Kinds::ARRAY => {
                self.tuple(record, members, at).unwrap_or_else(|| wire.clone())
            }
            (Encoding::Record(record), Value::Array(items)) if node.kinds == Kinds::ARRAY => {
                self.items(items, at, |index| graph.item_of(record, index))
            }
            (Encoding::Record(record), Value::Object(members)) => self.object(record, members, at),
            (Encoding::Entries { key, value, .. }, Value::Array(entries)) => {
                let mut members = Map::new();
                if self.entries((key, value), entries, &mut members, at) { members.into() } else { wire.clone() }
            }
            (Encoding::Entries { value, .. }, Value::Object(members)) => {
                members.iter().map(|(key, one)| (key, self.fold(value.to, one, &Pointer::Key(at, key)))).collect()
            }
            (Encoding::Union(members), _) => self.member(members.iter(), wire, at),
            (Encoding::Choice(options), Value::Object(lists))
                if !lists.is_empty()
                    && lists.iter().all(|(key, list)| options.contains_key(key) && list.is_array()) =>
            {
                let given = lists
                    .iter()
                    .flat_map(|(key, list)| list.as_array().into_iter().flatten().map(move |one| (key, one)));
                let given: Vec<_> = given.collect();
                self.encoded = true;
                self.at_most_one(given.len(), at);
                given.first().map_or(Value::Null, |(key, one)| self.fold(options[*key].to, one, at))
            }
            (Encoding::Choice(options), _) => self.member(options.values(), wire, at),
            (Encoding::Maybe(inner), _) => self.listed(inner.to, wire, at).unwrap_or(Value::Null),
            (Encoding::Boxed { key, inner }, _) => {
                let held = unboxed(wire, key).filter(|held| !self.loose || graph.wire_kinds(inner.to).admits(held));
                self.encoded |= held.is_some();
                self.fold(inner.to, held.unwrap_or(wire), at)
            }
            (Encoding::Text, Value::String(text)) => self.text(node.kinds, text, at),
            _ => wire.clone(),
        }
    }

    fn member<'e>(&mut self, members: impl Iterator<Item = &'e Edge> + Clone, wire: &Value, at: &Pointer) -> Value {
        match self.fit.member(members.map(|member| member.to), wire) {
            Some(member) => self.fold(member, wire, at),
            None => wire.clone(),
        }
    }

    fn items<'e>(&mut self, items: &[Value], at: &Pointer, edge: impl Fn(usize) -> Option<&'e Edge>) -> Value {
        let item = |(index, item): (usize, &Value)| match edge(index) {
            Some(edge) => self.fold(edge.to, item, &Pointer::Index(at, index)),
            None => item.clone(),
        };
        items.iter().enumerate().map(item).collect()
    }

    fn text(&mut self, kinds: Kinds, text: &str, at: &Pointer) -> Value {
        let plain = kinds.has(Kinds::STRING);
        match serde_json::from_str::<Value>(text) {
            Ok(parsed) if !(plain && self.loose) || Kinds::CONTAINER.admits(&parsed) => return parsed,
            Err(error) if !plain || text.trim_start().starts_with(['{', '[']) => {
                self.fault(at, || format!("{:?} must be JSON text, but is not: {error}", clip(text, 80)));
            }
            _ => {}
        }
        text.into()
    }

    fn at_most_one(&mut self, count: usize, at: &Pointer) {
        if count > 1 {
            self.fault(at, || format!("takes one value at most, but was given {count}"));
        }
    }

    /// The value in a list of at most one.
    fn listed(&mut self, id: NodeId, wire: &Value, at: &Pointer) -> Option<Value> {
        let its_own = self.loose && self.graph.nodes[id].kinds.has(Kinds::ARRAY);
        match wire {
            Value::Array(items)
                if !its_own || matches!(&items[..], [only] if only.is_array() && self.fit.fits(id, only)) =>
            {
                self.at_most_one(items.len(), at);
                items.first().map(|only| self.fold(id, only, at))
            }
            _ => Some(self.fold(id, wire, at)),
        }
    }

    /// Nothing if the field says that it is absent.
    fn field(&mut self, field: &WireField, wire: &Value, at: &Pointer) -> Option<Value> {
        match field.presence {
            Presence::Listed => self.listed(field.value.to, wire, at),
            // Where null is a value but travels as something else, only a loose answer can mean it.
            Presence::Null
                if wire.is_null() && !(self.loose && self.graph.nodes[field.value.to].kinds.admits(wire)) =>
            {
                None
            }
            Presence::Filler if wire.is_boolean() => {
                self.encoded = true;
                None
            }
            Presence::Marker(marker) if self.fit.fits(marker, wire) => {
                self.encoded = true;
                None
            }
            _ => Some(self.fold(field.value.to, wire, at)),
        }
    }

    fn object(&mut self, record: &WireRecord, members: &Map<String, Value>, at: &Pointer) -> Value {
        let graph = self.graph;
        let mut folded = Vec::with_capacity(members.len());
        let mut entries = None;
        for (key, wire) in members {
            if let Some((index, name, field)) = record.by_key(key) {
                self.encoded |= name != key;
                folded.extend(self.field(field, wire, &Pointer::Key(at, name)).map(|value| (index, name, value)));
            } else if let (Rest::Under(ours, rest), Value::Array(listed)) = (&record.rest, wire)
                && let Encoding::Entries { key: keys, value: values, .. } = &graph.nodes[rest.to].form
                && ours == key
                && listed.iter().all(|one| entry(one).is_some())
            {
                self.encoded = true;
                entries = Some(((keys, values), listed));
            } else {
                let value = graph.rest_of(record).map(|rest| self.fold(rest.to, wire, &Pointer::Key(at, key)));
                folded.push((usize::MAX, key, value.unwrap_or_else(|| wire.clone())));
            }
        }
        folded.sort_by_key(|(index, ..)| *index);
        let mut object = folded.into_iter().map(|(_, name, value)| (name.clone(), value)).collect();
        if let Some((edges, listed)) = entries {
            self.entries(edges, listed, &mut object, at);
        }
        Value::Object(object)
    }

    /// Adds entries to an object, unless something else is among them.
    fn entries(
        &mut self,
        edges: (&Edge, &Edge),
        entries: &[Value],
        into: &mut Map<String, Value>,
        at: &Pointer,
    ) -> bool {
        let Some(entries) = entries.iter().map(entry).collect::<Option<Vec<_>>>() else { return false };
        for (key, wire) in entries {
            let Value::String(key) = self.fold(edges.0.to, key, at) else { continue };
            let at = Pointer::Key(at, &key);
            let value = self.fold(edges.1.to, wire, &at);
            if into.get(&key).is_some_and(|earlier| *earlier != value) {
                self.fault(&at, || "this key is given twice, with different values".into());
            }
            into.insert(key, value);
        }
        true
    }

    fn tuple(&mut self, record: &WireRecord, members: &Map<String, Value>, at: &Pointer) -> Option<Value> {
        let (mut items, mut more) = (Vec::new(), &[][..]);
        for (key, wire) in members {
            match (record.by_key(key), &record.rest) {
                (Some((index, _, field)), _) => {
                    items.extend(self.field(field, wire, &Pointer::Index(at, index)).map(|item| (index, item)));
                }
                (None, Rest::Under(ours, _)) if ours == key => more = wire.as_array()?,
                _ => return None,
            }
        }
        for (index, wire) in (record.fields.len()..).zip(more) {
            items.push((index, self.fold(self.graph.rest_of(record)?.to, wire, &Pointer::Index(at, index))));
        }
        self.encoded |= !members.is_empty();
        items.sort_by_key(|(index, _)| *index);
        if let Some(gap) = items.iter().enumerate().position(|(expected, (index, _))| expected != *index) {
            self.fault(&Pointer::Index(at, gap), || "is left out, although a later item is given".into());
        }
        Some(items.into_iter().map(|(_, item)| item).collect())
    }
}
