//! Whether a value is in a node's wire form, and failing that, how near it comes.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::wire::{Edge, Encoding, Graph, NodeId, Presence, Rest, WireField, WireRecord};
use crate::schema::document::address;
use crate::schema::kinds::Kinds;

pub struct Matcher<'a> {
    graph: &'a Graph,
    /// Whether a scalar must be one of its listed values.
    literal: bool,
    /// Without this, nested unions would try the same value over and over.
    unions: HashMap<(NodeId, usize), bool>,
}

/// The only member of an object, if its key is `key`.
pub fn unboxed<'v>(value: &'v Value, key: &str) -> Option<&'v Value> {
    value.as_object().filter(|members| members.len() == 1)?.get(key)
}

/// The key and value of one `{"key": …, "value": …}`.
pub fn entry(value: &Value) -> Option<(&Value, &Value)> {
    let members = value.as_object().filter(|members| members.len() == 2)?;
    Some((members.get("key").filter(|key| key.is_string())?, members.get("value")?))
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph, literal: bool) -> Self {
        Self { graph, literal, unions: HashMap::new() }
    }

    pub fn fits(&mut self, id: NodeId, value: &Value) -> bool {
        let node = &self.graph.nodes[id];
        match (&node.form, value) {
            (Encoding::Any, _) | (Encoding::Text, Value::String(_)) => true,
            (Encoding::Scalar(literals), _) => node.kinds.admits(value) && (!self.literal || literals.allows(value)),
            (Encoding::List { prefix, rest }, Value::Array(items)) => items
                .iter()
                .enumerate()
                .all(|(index, item)| prefix.get(index).or(rest.as_ref()).is_some_and(|edge| self.fits(edge.to, item))),
            (Encoding::Record(record), Value::Object(members)) => self.record(record, members),
            (Encoding::Entries { value: inner, .. }, Value::Array(entries)) => {
                entries.iter().all(|one| entry(one).is_some_and(|(_, value)| self.fits(inner.to, value)))
            }
            (Encoding::Union(members), _) => {
                if let Some(&known) = self.unions.get(&(id, address(value))) {
                    return known;
                }
                let fits = members.iter().any(|member| self.fits(member.to, value));
                self.unions.extend(Kinds::CONTAINER.admits(value).then_some(((id, address(value)), fits)));
                fits
            }
            (Encoding::Choice(options), Value::Object(lists)) => {
                lists.len() == options.len()
                    && lists.iter().all(|(key, list)| options.get(key).is_some_and(|option| self.list(option, list)))
            }
            (Encoding::Maybe(inner), _) => self.list(inner, value),
            (Encoding::Boxed { key, inner }, _) => unboxed(value, key).is_some_and(|value| self.fits(inner.to, value)),
            _ => false,
        }
    }

    fn list(&mut self, item: &Edge, value: &Value) -> bool {
        value.as_array().is_some_and(|items| items.iter().all(|one| self.fits(item.to, one)))
    }

    fn record(&mut self, record: &WireRecord, members: &Map<String, Value>) -> bool {
        let mut missing = record.needed + usize::from(matches!(record.rest, Rest::Under(..)));
        let all_fit = members.len() >= missing
            && members.iter().all(|(key, value)| match (record.by_key(key), &record.rest) {
                (Some((.., field)), _) => {
                    missing = missing.saturating_sub(usize::from(field.presence != Presence::Optional));
                    self.field(field, value)
                }
                (None, Rest::Under(ours, rest)) if ours == key => {
                    missing = missing.saturating_sub(1);
                    self.fits(rest.to, value)
                }
                (None, Rest::Beside(rest)) => self.fits(rest.to, value),
                (None, rest) => matches!(rest, Rest::Unstated),
            });
        all_fit && missing == 0
    }

    fn field(&mut self, field: &WireField, value: &Value) -> bool {
        match field.presence {
            Presence::Listed => self.list(&field.value, value),
            Presence::Null if value.is_null() => true,
            Presence::Marker(marker) if self.fits(marker, value) => true,
            _ => self.fits(field.value.to, value),
        }
    }

    /// The member of a union that `value` was written for, in either the wire's form or the caller's.
    pub fn member(&mut self, members: impl Iterator<Item = NodeId> + Clone, value: &Value) -> Option<NodeId> {
        let graph = self.graph;
        let candidates = members.filter(|&id| (graph.wire_kinds(id) | graph.nodes[id].kinds).admits(value));
        if candidates.clone().nth(1).is_none() {
            return candidates.clone().next();
        }
        let exact = candidates.clone().find(|&id| self.fits(id, value));
        exact.or_else(|| candidates.min_by_key(|&id| self.distance(id, value)))
    }

    /// A shallow guess at how unlike a node a value is.
    fn distance(&self, id: NodeId, value: &Value) -> usize {
        const FAR: usize = 1000;
        match (&self.graph.nodes[id].form, value) {
            (Encoding::Scalar(literals), _) if literals.allows(value) || literals.respelt(value).is_some() => 0,
            (Encoding::Scalar(_), _) => FAR,
            (Encoding::Boxed { key, .. }, _) if unboxed(value, key).is_some() => 0,
            (Encoding::Boxed { inner, .. }, _) if self.graph.nodes[id].kinds.admits(value) => {
                self.distance(inner.to, value)
            }
            (Encoding::Boxed { .. }, _) => usize::MAX,
            (Encoding::Record(record), Value::Object(members)) => {
                let absent =
                    |field: &&WireField| field.presence == Presence::Required && !members.contains_key(&field.key);
                let misses = members.iter().map(|(key, value)| match record.by_key(key) {
                    Some((.., field)) if value.is_null() || field.presence == Presence::Listed => 0,
                    Some((.., field)) if matches!(self.graph.nodes[field.value.to].form, Encoding::Scalar(_)) => {
                        self.distance(field.value.to, value)
                    }
                    Some(_) => 0,
                    None => usize::from(matches!(record.rest, Rest::Nowhere)),
                });
                misses.sum::<usize>() + 2 * record.fields.values().filter(absent).count()
            }
            _ => 1,
        }
    }
}
