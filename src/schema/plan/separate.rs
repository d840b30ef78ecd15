//! Makes sure that no wire value fits two members of a union which would fold it differently.
//!
//! A map's entries look like a list, JSON text looks like a string, and one object's "absent" is
//! another's null. A member that could be mistaken for an earlier one is put in a box with a key of its own.

use std::cell::Cell;

use super::wire::{Edge, Encoding, Graph, NodeId, Presence, Rest, WireField, WireRecord};
use crate::schema::kinds::Kinds;

/// Comparing is given up past these, and the member boxed, which is always safe.
const MAX_DEPTH: usize = 4;
const MAX_COMPARISONS: usize = 300_000;

pub fn separate(graph: &mut Graph) {
    let comparison = OverlapCheck { graph, unchanged: graph.unchanged(), steps: Cell::new(0) };
    let boxes: Vec<_> = graph.reachable().into_iter().map(|id| (id, comparison.members_to_box(id))).collect();
    for (id, positions) in boxes.into_iter().filter(|(_, positions)| !positions.is_empty()) {
        let Encoding::Union(mut members) = std::mem::take(&mut graph.nodes[id].form) else { continue };
        let mut plain_keys = vec!["entries", "json"];
        for position in positions {
            let plain = match graph.nodes[members[position].to].form {
                Encoding::Entries { .. } => "entries",
                Encoding::Text => "json",
                _ => "",
            };
            let unused = plain_keys.extract_if(.., |key| *key == plain).next();
            let key = unused.map_or_else(|| format!("option{}", position + 1), str::to_owned);
            members[position] = graph.boxed(&key, members[position].clone());
        }
        graph.nodes[id].form = Encoding::Union(members);
    }
}

struct OverlapCheck<'a> {
    graph: &'a Graph,
    unchanged: Vec<bool>,
    steps: Cell<usize>,
}

impl OverlapCheck<'_> {
    fn form(&self, id: NodeId) -> &Encoding {
        &self.graph.nodes[id].form
    }

    fn members_to_box(&self, id: NodeId) -> Vec<usize> {
        let Encoding::Union(members) = self.form(id) else { return Vec::new() };
        if self.unchanged[id] {
            return Vec::new();
        }
        // Members that need no encoding come first, so that it is the others that get boxed.
        let mut order: Vec<_> = members.iter().map(|member| member.to).enumerate().collect();
        order.retain(|&(_, member)| !matches!(self.form(member), Encoding::Scalar(_)));
        order.sort_by_key(|&(_, member)| self.graph.wire_kinds(member) != self.graph.nodes[member].kinds);
        let (mut kept, mut boxed) = (Vec::<(usize, NodeId)>::new(), Vec::new());
        for (position, member) in order {
            // A server that ignores the format would send another member's own values in this one's wire type.
            let disguise = self.graph.wire_kinds(member) & !self.graph.nodes[member].kinds;
            if matches!(self.form(member), Encoding::Text)
                || disguise.meets(self.graph.nodes[id].kinds)
                || kept.iter().any(|&(_, other)| self.clash(member, other, 0))
            {
                boxed.push(position);
            } else {
                kept.push((position, member));
            }
        }
        if !boxed.is_empty() {
            // A box would pass for an object that takes any key.
            let open = |member: NodeId| matches!(self.form(member), Encoding::Record(record) if !record.is_closed());
            boxed.extend(kept.into_iter().filter(|&(_, member)| open(member)).map(|(position, _)| position));
        }
        boxed
    }

    fn gives_up(&self, depth: usize) -> bool {
        self.steps.set(self.steps.get() + 1);
        depth > MAX_DEPTH || self.steps.get() > MAX_COMPARISONS
    }

    /// Whether some wire value might fit both nodes and fold differently.
    fn clash(&self, a: NodeId, b: NodeId, depth: usize) -> bool {
        if self.gives_up(depth) {
            return true;
        }
        if a == b || self.unchanged[a] && self.unchanged[b] || self.disjoint(a, b, depth) {
            return false;
        }
        let inner = |a: &Edge, b: &Edge| self.clash(a.to, b.to, depth + 1);
        match (self.form(a), self.form(b)) {
            (Encoding::List { prefix: ours, rest: Some(a) }, Encoding::List { prefix: theirs, rest: Some(b) }) => {
                !ours.is_empty() || !theirs.is_empty() || inner(a, b)
            }
            (Encoding::Entries { value: a, .. }, Encoding::Entries { value: b, .. }) => inner(a, b),
            (Encoding::Record(ours), Encoding::Record(theirs))
                if self.graph.nodes[a].kinds == self.graph.nodes[b].kinds =>
            {
                let rests = match (&ours.rest, &theirs.rest) {
                    (Rest::Nowhere, Rest::Nowhere) | (Rest::Unstated, Rest::Unstated) => false,
                    (Rest::Under(_, a), Rest::Under(_, b)) => inner(a, b),
                    _ => true,
                };
                let renamed = !ours.renamed.is_empty() || !theirs.renamed.is_empty();
                rests
                    || renamed
                    || ours.fields.iter().any(|(name, a)| {
                        let Some(b) = theirs.fields.get(name) else { return !theirs.is_closed() };
                        let direct = |presence| matches!(presence, Presence::Required | Presence::Optional);
                        let alike = a.presence == b.presence || direct(a.presence) && direct(b.presence);
                        // A null or marker for "absent" that the other cannot take tells them apart too.
                        let apart = |marks, other: &WireField| {
                            direct(other.presence)
                                && (matches!(marks, Presence::Marker(_))
                                    || marks == Presence::Null && !self.kinds(other.value.to).has(Kinds::NULL))
                        };
                        !(alike || apart(a.presence, b) || apart(b.presence, a)) || inner(&a.value, &b.value)
                    })
            }
            _ => true,
        }
    }

    /// The wire types that a node may have once its own members are boxed.
    fn kinds(&self, id: NodeId) -> Kinds {
        let may_box = matches!(self.form(id), Encoding::Union(_)) && !self.unchanged[id];
        self.graph.wire_kinds(id) | if may_box { Kinds::OBJECT } else { Kinds::NONE }
    }

    /// Whether no wire value fits both nodes.
    fn disjoint(&self, a: NodeId, b: NodeId, depth: usize) -> bool {
        if self.gives_up(depth) {
            return false;
        }
        match (self.form(a), self.form(b)) {
            _ if !self.kinds(a).meets(self.kinds(b)) => true,
            (Encoding::Scalar(ours), Encoding::Scalar(theirs)) => {
                !ours.values.is_empty() && !ours.values.values().any(|value| theirs.allows(value))
            }
            (Encoding::Record(ours), Encoding::Record(theirs)) => {
                self.excludes(ours, theirs, depth) || self.excludes(theirs, ours, depth)
            }
            _ => false,
        }
    }

    /// Whether `ours` must have a key that `theirs` cannot have, or cannot have with the same value.
    fn excludes(&self, ours: &WireRecord, theirs: &WireRecord, depth: usize) -> bool {
        let lacks_rest = |key| theirs.is_closed() && !matches!(&theirs.rest, Rest::Under(other, _) if other == key);
        let mut needed = ours.fields.values().filter(|field| field.presence != Presence::Optional);
        matches!(&ours.rest, Rest::Under(key, _) if lacks_rest(key))
            || needed.any(|field| match theirs.by_key(&field.key) {
                None => theirs.is_closed(),
                Some((.., other)) => {
                    let comparable = |one, other| one == Presence::Required && other != Presence::Listed;
                    let nulls = |one: &WireField, other: &WireField| {
                        one.presence == Presence::Null && self.kinds(other.value.to).has(Kinds::NULL)
                    };
                    (comparable(field.presence, other.presence) || comparable(other.presence, field.presence))
                        && !nulls(field, other)
                        && !nulls(other, field)
                        && self.disjoint(field.value.to, other.value.to, depth + 1)
                }
            })
    }
}
