//! Keeps a plan within a provider's caps on optional and union-typed properties, by other encodings.
//!
//! A shared node is charged once for each place where it is used. Providers have been seen not to
//! count through a `$ref`, but none promises that.

use indexmap::IndexMap;

use super::Notes;
use super::wire::{Edge, Encoding, Graph, Literals, NodeId, Presence, WireNode};
use crate::schema::kinds::Kinds;
use crate::schema::rules::{Rules, UNLIMITED};

use crate::schema::text::append;

struct Allowance(usize);

impl Allowance {
    fn take(&mut self, amount: usize) -> bool {
        let enough = amount <= self.0;
        if enough && self.0 != UNLIMITED {
            self.0 -= amount;
        }
        enough
    }
}

pub fn spend(graph: &mut Graph, rules: &Rules, notes: &mut Notes) {
    let parents = graph.parents();
    let (order, uses) = (graph.reachable(), uses(graph, &parents));
    let (mut unions, mut optional) = (Allowance(rules.budgets.unions), Allowance(rules.budgets.optional));

    // Real unions get the allowance first, since a nullable value loses little as a list of one.
    let mut candidates: Vec<_> = order.iter().filter_map(|&id| Some((id, members(graph, id)?.len() == 1))).collect();
    candidates.sort_by_key(|&(_, only_nullable)| only_nullable);
    for (id, _) in candidates {
        // What was inside a union that became text is no longer sent, but stays charged.
        if !unions.take(uses[id]) {
            notes.at(&graph.nodes[id].path, "is past the provider's cap on unions, and travels in another form");
            replace_union(graph, id);
        }
    }

    let mut fields = Vec::new();
    for &id in &order {
        let Encoding::Record(record) = &graph.nodes[id].form else { continue };
        let optional = record.fields.values().enumerate().filter(|(_, field)| field.presence == Presence::Optional);
        fields.extend(optional.map(|(index, field)| (id, index, field.value.to)));
    }
    // One more member costs a union nothing, and a list of lists reads badly.
    let has_room = |graph: &Graph, value: NodeId| {
        matches!(graph.nodes[value].form, Encoding::Union(_)) && parents[value].len() == 1
    };
    fields.sort_by_key(|&(.., value)| (has_room(graph, value), graph.wire_kinds(value) != Kinds::ARRAY));
    let mut marker = None;
    for (id, index, value) in fields {
        let presence = if optional.take(uses[id]) {
            continue;
        } else if !has_room(graph, value) && !unions.take(uses[id]) {
            notes.at(&graph.nodes[value].path, "is past the provider's cap on optional fields, and travels as a list");
            Presence::Listed
        } else if graph.wire_kinds(value).has(Kinds::NULL) {
            Presence::Marker(*marker.get_or_insert_with(|| add_marker(graph)))
        } else {
            Presence::Null
        };
        if let Encoding::Record(record) = &mut graph.nodes[id].form {
            record.fields[index].presence = presence;
        }
    }
    for node in &mut graph.nodes {
        if let Encoding::Record(record) = &mut node.form {
            record.needed = record.fields.values().filter(|field| field.presence != Presence::Optional).count();
        }
    }
}

/// How often each node would appear if every reference were written out. A cycle's nodes count as one.
fn uses(graph: &Graph, parents: &[Vec<NodeId>]) -> Vec<usize> {
    let mut uses = vec![0usize; graph.nodes.len()];
    let mut waiting: Vec<_> = parents.iter().map(Vec::len).collect();
    let mut ready = vec![graph.root.to];
    uses[graph.root.to] = 1;
    while let Some(id) = ready.pop() {
        for child in graph.nodes[id].children() {
            uses[child] = uses[child].saturating_add(uses[id]);
            waiting[child] -= 1;
            ready.extend((waiting[child] == 0).then_some(child));
        }
    }
    uses.into_iter().map(|count| count.max(1)).collect()
}

/// A union's members other than null.
fn members(graph: &Graph, id: NodeId) -> Option<Vec<Edge>> {
    let Encoding::Union(members) = &graph.nodes[id].form else { return None };
    Some(members.iter().filter(|member| graph.nodes[member.to].kinds != Kinds::NULL).cloned().collect())
}

fn replace_union(graph: &mut Graph, id: NodeId) {
    const AS_TEXT: &str = "Any JSON value, written as JSON text inside this string.";
    let all = members(graph, id).unwrap_or_default().into_iter();
    let (free, mut members): (Vec<_>, Vec<_>) = all.partition(|member| graph.nodes[member.to].free);
    let nullable = graph.nodes[id].kinds.has(Kinds::NULL);
    let only_free = members.is_empty();
    if !free.is_empty() {
        let kinds = free.iter().map(|member| graph.nodes[member.to].kinds).collect();
        let to = graph.add(WireNode::new(Encoding::Text, kinds));
        members.push(Edge { to, description: AS_TEXT.into() });
    }
    let (form, how) = if only_free {
        (Encoding::Text, AS_TEXT)
    } else if members.len() == 1 {
        (Encoding::Maybe(members.remove(0)), "A list that holds the one value, or is empty for null.")
    } else {
        let mut options = IndexMap::new();
        for member in members {
            let mut key = format!("as_{}", graph.nodes[member.to].kinds.name());
            if options.contains_key(&graph.fresh(&key)) {
                key = format!("{key}_{}", options.len() + 1);
            }
            options.insert(graph.fresh(&key), member);
        }
        let how = if nullable {
            "Put the one value in the list that suits it and leave the others empty. All empty means null."
        } else {
            "Put the one value in the list that suits it and leave the others empty."
        };
        (Encoding::Choice(options), how)
    };
    graph.nodes[id].form = form;
    append(&mut graph.nodes[id].description, how);
}

/// `{"omit": true}`.
fn add_marker(graph: &mut Graph) -> NodeId {
    let yes = graph.add(WireNode::new(Encoding::Scalar(Literals::new([&true.into()].into_iter())), Kinds::BOOLEAN));
    let marker = graph.boxed("omit", Edge::bare(yes)).to;
    graph.nodes[marker].name = "Omitted".into();
    graph.nodes[marker].description = "Leaves this optional field out, which is not the same as null.".into();
    marker
}
