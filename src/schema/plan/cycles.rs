//! Where a schema's recursion is, and which of it a provider cannot take.

use std::collections::HashSet;

use crate::schema::rules::Recursion;
use crate::schema::shape::{Shape, ShapeId};

pub struct Cycles {
    /// Edges that close a cycle which the provider refuses. Crossing one starts another copy of the cycle.
    pub cuts: HashSet<(ShapeId, ShapeId)>,
    /// Shapes from which a cut can be reached. Only those differ from one copy to the next.
    pub before_cut: HashSet<ShapeId>,
    /// A shape on every cycle that is kept. These can never be written in place.
    pub anchors: HashSet<ShapeId>,
}

impl Cycles {
    pub fn find(shapes: &[Shape<'_>], root: ShapeId, recursion: Recursion) -> Self {
        let children: Vec<_> = shapes.iter().map(Shape::children).collect();
        let cuts = back_edges(&children, root, |_, optional| match recursion {
            Recursion::Never => true,
            Recursion::ThroughOptional => !optional,
            Recursion::Free => false,
        });
        let kept = back_edges(&children, root, |edge, _| !cuts.contains(&edge));

        let mut parents = vec![Vec::new(); shapes.len()];
        for (id, children) in children.iter().enumerate() {
            children.iter().for_each(|&(child, _)| parents[child].push(id));
        }
        let mut before_cut = HashSet::new();
        let mut pending: Vec<_> = cuts.iter().map(|&(from, _)| from).collect();
        while let Some(id) = pending.pop() {
            if before_cut.insert(id) {
                pending.extend(&parents[id]);
            }
        }
        Self { cuts, before_cut, anchors: kept.into_iter().map(|(_, to)| to).collect() }
    }
}

/// Edges without which those that are `followed` form no cycle.
fn back_edges(
    children: &[Vec<(ShapeId, bool)>],
    root: ShapeId,
    followed: impl Fn((ShapeId, ShapeId), bool) -> bool,
) -> HashSet<(ShapeId, ShapeId)> {
    let mut found = HashSet::new();
    let (mut seen, mut open) = (vec![false; children.len()], vec![false; children.len()]);
    for start in [root].into_iter().chain(0..children.len()) {
        let mut path = Vec::from_iter((!seen[start]).then(|| (start, children[start].iter())));
        while let Some((id, rest)) = path.last_mut() {
            let id = *id;
            (seen[id], open[id]) = (true, true);
            match rest.find(|&&(child, optional)| followed((id, child), optional)) {
                Some(&(child, _)) if open[child] => found.extend([(id, child)]),
                Some(&(child, _)) if seen[child] => {}
                Some(&(child, _)) => path.push((child, children[child].iter())),
                None => {
                    open[id] = false;
                    path.pop();
                }
            }
        }
    }
    found
}
