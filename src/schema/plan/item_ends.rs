//! Claude models after 5.5 may stop a list after its first item when each item ends in free text. So each such item
//! ends in a short property instead: one of its own, moved there, or else one that is added and folded away.

use super::wire::{Edge, Encoding, Graph, Literals, NodeId, Presence, Rest, WireField, WireNode, WireRecord};
use crate::schema::kinds::Kinds;

pub fn shorten(graph: &mut Graph) {
    let parents = graph.parents();
    let mut filler = None;
    for id in graph.reachable() {
        let Encoding::Record(record) = &graph.nodes[id].form else { continue };
        let ends_in_text = record.fields.last().is_some_and(|(_, field)| is_free_text(graph, field.value.to));
        let is_plain_object = graph.nodes[id].kinds == Kinds::OBJECT && matches!(record.rest, Rest::Nowhere);
        if !(ends_in_text && is_plain_object && is_item(graph, &parents, id)) {
            continue;
        }
        let last = short_field(graph, record);
        let key = graph.fresh("end_of_item");
        let added = last.is_none().then(|| *filler.get_or_insert_with(|| add_filler(graph)));
        let Encoding::Record(record) = &mut graph.nodes[id].form else { continue };
        record.last = last;
        if let Some(to) = added {
            let field =
                WireField { key: key.clone(), value: Edge::bare(to), presence: Presence::Filler, conditional: false };
            record.fields.insert(key, field);
        }
    }
}

fn is_item(graph: &Graph, parents: &[Vec<NodeId>], id: NodeId) -> bool {
    parents[id].iter().any(|&parent| match graph.nodes[parent].form {
        Encoding::List { .. } => true,
        // Unions are flat, so this goes one level deep.
        Encoding::Union(_) => is_item(graph, parents, parent),
        _ => false,
    })
}

fn is_free_text(graph: &Graph, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    match &node.form {
        Encoding::Text => true,
        Encoding::Scalar(literals) => {
            node.kinds.has(Kinds::STRING) && literals.values.is_empty() && !node.keywords.contains_key("format")
        }
        Encoding::Union(members) => members.iter().any(|member| is_free_text(graph, member.to)),
        _ => false,
    }
}

/// The last required scalar that is not free text. A constant stays where it is, since it may pick a union's member.
fn short_field(graph: &Graph, record: &WireRecord) -> Option<usize> {
    record.fields.values().rposition(|field| {
        matches!(&graph.nodes[field.value.to].form, Encoding::Scalar(literals) if literals.values.len() != 1)
            && field.presence == Presence::Required
            && !is_free_text(graph, field.value.to)
    })
}

fn add_filler(graph: &mut Graph) -> NodeId {
    graph.add(WireNode::new(Encoding::Scalar(Literals::new([&true.into()].into_iter())), Kinds::BOOLEAN))
}
