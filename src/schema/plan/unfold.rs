//! From a value in the caller's shape to what the model would have to write.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Unfolded;
use super::wire::{Edge, Encoding, Graph, NodeId, Presence, Rest, WireField, WireNode, WireRecord};
use crate::schema::check;
use crate::schema::document::address;
use crate::schema::kinds::Kinds;
use crate::schema::text::Pointer;

/// What it costs to send a value through a node. Each dropped key is 1, and anything is better than a miss.
type Loss = u64;
const MISS: Loss = 1 << 32;

pub fn unfold(graph: &Graph, value: &Value) -> Unfolded {
    let mut unfolder = Unfolder { graph, losses: HashMap::new(), dropped: Vec::new() };
    let example = unfolder.unfold(graph.root.to, value, &Pointer::Root);
    Unfolded { example, dropped: unfolder.dropped }
}

/// Where one member of an object goes.
enum Slot<'a> {
    Field(&'a WireField),
    Rest(&'a Edge),
    AsItIs,
    Dropped,
}

struct Unfolder<'a> {
    graph: &'a Graph,
    losses: HashMap<(NodeId, usize), Loss>,
    dropped: Vec<String>,
}

impl<'a> Unfolder<'a> {
    fn unfold(&mut self, id: NodeId, value: &Value, at: &Pointer) -> Value {
        let node = &self.graph.nodes[id];
        match (&node.form, value) {
            (Encoding::Boxed { key, inner }, _) => Value::from_iter([(key, self.unfold(inner.to, value, at))]),
            (Encoding::Text, _) => value.to_string().into(),
            _ if !node.kinds.admits(value) => value.clone(),
            (Encoding::List { prefix, rest }, Value::Array(items)) => {
                let edge = |index| prefix.get(index).or(rest.as_ref());
                (0..items.len()).map(|index| self.item(edge(index), items, index, at)).collect()
            }
            (Encoding::Record(record), Value::Array(items)) => self.tuple(record, items, at),
            (Encoding::Record(record), Value::Object(members)) => self.object(record, members, at),
            (Encoding::Entries { value: inner, open, .. }, Value::Object(members)) => {
                let mut entries = Vec::new();
                for (key, value) in members {
                    let at = Pointer::Key(at, key);
                    if *open && self.loss(inner.to, value) >= MISS {
                        self.dropped.push(at.to_string());
                    } else {
                        entries.push(entry(key, self.unfold(inner.to, value, &at)));
                    }
                }
                entries.into()
            }
            (Encoding::Union(members), _) => match self.best(members.iter(), value) {
                Some((_, member)) => self.unfold(member, value, at),
                None => value.clone(),
            },
            (Encoding::Choice(options), _) => {
                let chosen = self.best(options.values(), value).filter(|_| !value.is_null()).map(|(_, member)| member);
                let list = |(key, option): (&'a String, &Edge)| {
                    (key, Value::from_iter(chosen.filter(|id| *id == option.to).map(|id| self.unfold(id, value, at))))
                };
                options.iter().map(list).collect()
            }
            (Encoding::Maybe(inner), _) => {
                Value::from_iter((!value.is_null()).then(|| self.unfold(inner.to, value, at)))
            }
            _ => value.clone(),
        }
    }

    fn item(&mut self, edge: Option<&Edge>, items: &[Value], index: usize, at: &Pointer) -> Value {
        edge.map_or_else(
            || items[index].clone(),
            |edge| self.unfold(edge.to, &items[index], &Pointer::Index(at, index)),
        )
    }

    /// What to write for a field, given its value on the wire if it has one.
    fn field(&mut self, field: &WireField, wire: Option<Value>) -> Option<(String, Value)> {
        let written = match (field.presence, wire) {
            (Presence::Listed, wire) => Value::from_iter(wire),
            (Presence::Filler, _) => true.into(),
            (_, Some(wire)) => wire,
            (Presence::Null, None) => Value::Null,
            (Presence::Marker(marker), None) => self.unfold(marker, &json!(true), &Pointer::Root),
            (Presence::Required | Presence::Optional, None) => return None,
        };
        Some((field.key.clone(), written))
    }

    fn tuple(&mut self, record: &'a WireRecord, items: &[Value], at: &Pointer) -> Value {
        let graph = self.graph;
        let wire: Vec<_> =
            (0..items.len()).map(|index| self.item(graph.item_of(record, index), items, index, at)).collect();
        let mut wire = wire.into_iter();
        let mut object: Map<_, _> = record.fields.values().filter_map(|field| self.field(field, wire.next())).collect();
        match &record.rest {
            Rest::Under(key, _) => object.extend([(key.clone(), wire.collect())]),
            // Too many items: no tuple can stand for these, and validation will say why.
            _ if wire.len() > 0 => return items.into(),
            _ => {}
        }
        object.into()
    }

    fn object(&mut self, record: &'a WireRecord, members: &Map<String, Value>, at: &Pointer) -> Value {
        let (mut named, mut others) = (HashMap::new(), Vec::new());
        for (name, value) in members {
            let at = Pointer::Key(at, name);
            match self.slot(record, name, value) {
                Slot::Field(field) => named.extend([(name, self.unfold(field.value.to, value, &at))]),
                Slot::Rest(rest) => others.push((name.clone(), self.unfold(rest.to, value, &at))),
                Slot::AsItIs => others.push((name.clone(), value.clone())),
                Slot::Dropped => self.dropped.push(at.to_string()),
            }
        }
        let fields = record.fields.iter().filter_map(|(name, field)| self.field(field, named.remove(name)));
        let mut object: Map<_, _> = fields.collect();
        match &record.rest {
            Rest::Under(key, _) => {
                object.insert(key.clone(), others.into_iter().map(|(key, value)| entry(&key, value)).collect());
            }
            _ => object.extend(others),
        }
        object.into()
    }

    fn slot(&mut self, record: &'a WireRecord, name: &str, value: &Value) -> Slot<'a> {
        let field = record.fields.get(name).filter(|field| field.presence != Presence::Filler);
        let droppable = record.open && !matches!(record.rest, Rest::Unstated);
        let elsewhere = droppable || matches!(record.rest, Rest::Under(..));
        if let Some(field) = field.filter(|it| !(it.conditional && elsewhere) || self.loss(it.value.to, value) < MISS) {
            return Slot::Field(field);
        }
        // Beside the fields, a key that is also a field's name would be held to that field's schema.
        match self.graph.rest_of(record).filter(|_| field.is_none() || record.is_closed()) {
            Some(rest) if !record.open || self.loss(rest.to, value) < MISS => Slot::Rest(rest),
            None if matches!(record.rest, Rest::Unstated) => Slot::AsItIs,
            _ => Slot::Dropped,
        }
    }

    /// The member that loses least, the earliest if several do.
    fn best(&mut self, members: impl Iterator<Item = &'a Edge>, value: &Value) -> Option<(Loss, NodeId)> {
        let mut best: Option<(Loss, NodeId)> = None;
        for member in members.filter(|member| self.graph.nodes[member.to].kinds.admits(value)) {
            let loss = self.loss(member.to, value);
            if loss == 0 {
                return Some((loss, member.to));
            }
            best = best.filter(|(least, _)| *least <= loss).or(Some((loss, member.to)));
        }
        best
    }

    fn loss(&mut self, id: NodeId, value: &Value) -> Loss {
        if let Some(&known) = self.losses.get(&(id, address(value))) {
            return known;
        }
        let node = &self.graph.nodes[id];
        let loss = if node.kinds.admits(value) { self.loss_within(node, value) } else { MISS };
        let loss = loss.saturating_add(if loss >= MISS || within_bounds(node, value) { 0 } else { MISS });
        self.losses.extend(Kinds::CONTAINER.admits(value).then_some(((id, address(value)), loss)));
        loss
    }

    fn loss_within(&mut self, node: &'a WireNode, value: &Value) -> Loss {
        let graph = self.graph;
        let mut items = |items: &[Value], edge: &dyn Fn(usize) -> Option<&'a Edge>| {
            total(items.iter().enumerate().map(|(index, item)| edge(index).map_or(MISS, |it| self.loss(it.to, item))))
        };
        match (&node.form, value) {
            (Encoding::Scalar(literals), _) if !literals.allows(value) => MISS,
            (Encoding::List { prefix, rest }, Value::Array(all)) => {
                items(all, &|index| prefix.get(index).or(rest.as_ref()))
            }
            (Encoding::Record(record), Value::Array(all)) => {
                let short = record.fields.get_index(all.len()).is_some_and(|(_, it)| it.presence == Presence::Required);
                if short { MISS } else { items(all, &|index| graph.item_of(record, index)) }
            }
            (Encoding::Record(record), Value::Object(members)) => {
                let absent = record
                    .fields
                    .iter()
                    .filter(|(name, it)| it.presence == Presence::Required && !members.contains_key(*name));
                let slotted = members.iter().map(|(name, value)| match self.slot(record, name, value) {
                    Slot::Field(WireField { value: edge, .. }) | Slot::Rest(edge) => self.loss(edge.to, value),
                    Slot::Dropped if !record.open => MISS,
                    Slot::AsItIs | Slot::Dropped => 1,
                });
                total(absent.map(|_| MISS).chain(slotted))
            }
            (Encoding::Entries { key: keys, value: values, open }, Value::Object(members)) => {
                total(members.iter().map(|(key, value)| {
                    let loss = self.loss(values.to, value);
                    let loss = if *open && loss >= MISS { 1 } else { loss };
                    loss.saturating_add(self.loss(keys.to, &key.as_str().into()))
                }))
            }
            (Encoding::Choice(_) | Encoding::Maybe(_), Value::Null) => 0,
            (Encoding::Union(members), _) => self.best(members.iter(), value).map_or(MISS, |(loss, _)| loss),
            (Encoding::Choice(options), _) => self.best(options.values(), value).map_or(MISS, |(loss, _)| loss),
            (Encoding::Maybe(inner) | Encoding::Boxed { inner, .. }, _) => self.loss(inner.to, value),
            _ => 0,
        }
    }
}

fn total(losses: impl Iterator<Item = Loss>) -> Loss {
    losses.fold(0, Loss::saturating_add)
}

fn entry(key: &str, value: Value) -> Value {
    Value::from_iter([("key", key.into()), ("value", value)])
}

fn within_bounds(node: &WireNode, value: &Value) -> bool {
    let compile = || check::leaf(node.bounds.clone().into()).map(Arc::new);
    node.bounds.is_empty() || node.bounds_checker.get_or_init(compile).as_ref().is_none_or(|it| it.accepts(value))
}
