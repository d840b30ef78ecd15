//! A projection is a plan: one graph of encodings, from which come the wire schema, the fold back
//! and its inverse.
//!
//! `lower` picks an encoding for each shape, `budget` swaps those that the provider would count
//! against us, `separate` makes union members tell themselves apart, and `emit` writes the result.

mod budget;
mod constraints;
mod cycles;
mod emit;
mod fit;
mod fold;
mod item_ends;
mod lower;
mod prose;
mod separate;
mod unfold;
mod wire;

use jsonschema::Draft;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::fold::Folded;
use self::lower::Detail;
use self::wire::{Encoding, Graph};
use super::document::Document;
use super::rules::{Order, Rules};
use super::shape;

/// No wire schema is larger than this.
const MAX_WIRE_BYTES: usize = 256 * 1024;

/// Tried in turn until one fits. Writing everything in place reads best, so it comes first.
const DETAILS: [Detail; 7] = [
    // Providers also have an unpublished ceiling on grammar size, so a larger cycle is repeated less.
    Detail { share: false, nodes: 100, prose: 80_000, copies: 3 },
    Detail { share: false, nodes: 200, prose: 80_000, copies: 2 },
    Detail { share: false, nodes: 400, prose: 80_000, copies: 1 },
    Detail { share: true, nodes: 4500, prose: 80_000, copies: 1 },
    Detail { share: true, nodes: 2500, prose: 1000, copies: 1 },
    Detail { share: true, nodes: 600, prose: 200, copies: 1 },
    // The whole value as JSON text, which every provider takes.
    Detail { share: true, nodes: 0, prose: 1000, copies: 1 },
];

/// How values of one schema travel to and from one provider.
#[derive(Debug)]
pub struct Plan {
    graph: Graph,
    wire: Box<RawValue>,
    notes: Vec<String>,
    identity: bool,
}

/// A value as the provider's model would have to write it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unfolded {
    pub example: Value,
    /// JSON Pointers to the undeclared keys that a closed object cannot carry.
    pub dropped: Vec<String>,
}

impl Plan {
    pub(super) fn new(document: &Document<'_>, rules: &Rules) -> Self {
        let (shapes, root) = shape::build(document, rules);
        let cycles = cycles::Cycles::find(&shapes, root.to, rules.recursion);
        let attempt = |detail| {
            let (mut graph, mut notes) = lower::lower(document, &shapes, &root, &cycles, rules, detail)?;
            if rules.order == Order::ShortLast {
                item_ends::shorten(&mut graph);
            }
            budget::spend(&mut graph, rules, &mut notes);
            separate::separate(&mut graph);
            let wire = emit::emit(&graph, rules, &mut notes)?;
            let identity = graph.unchanged()[graph.root.to];
            Some(Self { graph, wire, notes: notes.finish(), identity })
        };
        let mut details = DETAILS.into_iter().filter(|detail| detail.copies == 1 || !cycles.cuts.is_empty());
        details.find_map(attempt).expect("the last attempt is one clipped string, which always fits")
    }

    /// Makes any tool's parameter schema acceptable to the provider as a non-strict tool schema.
    pub fn for_tool(parameters: &Value, rules: &'static Rules) -> Self {
        // Whatever draft a tool names, its author meant every keyword that they wrote.
        Self::new(&Document::new(parameters, Draft::Draft202012), rules.tool.unwrap_or(rules))
    }

    /// The schema that the provider is sent.
    pub fn wire(&self) -> &RawValue {
        &self.wire
    }

    /// Turns what the model wrote into the caller's shape. A part that is not in its wire form passes unchanged.
    pub fn fold(&self, wire: Value) -> Value {
        if self.identity { wire } else { self.folded(&wire).value }
    }

    pub(super) fn folded(&self, wire: &Value) -> Folded {
        fold::fold(&self.graph, wire)
    }

    /// The inverse of [`Self::fold`].
    pub fn unfold(&self, value: &Value) -> Unfolded {
        unfold::unfold(&self.graph, value)
    }

    /// What was moved into descriptions, travels in another form, or is near the provider's limits.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Values travel as they are, so folding and unfolding a tool's arguments can be skipped.
    pub fn is_identity(&self) -> bool {
        self.identity
    }

    /// Some value may have to travel as JSON inside a string, where the provider enforces nothing.
    pub fn needs_json_text(&self) -> bool {
        self.graph.reachable().into_iter().any(|id| matches!(self.graph.nodes[id].form, Encoding::Text))
    }
}

/// Notes for the person who reads a projection, few enough to read.
#[derive(Default)]
struct Notes {
    listed: indexmap::IndexSet<String>,
    left_out: usize,
    overall: Vec<String>,
}

impl Notes {
    fn at(&mut self, path: &str, note: &str) {
        if self.listed.len() < 100 {
            self.listed.insert(format!("{}: {note}", if path.is_empty() { "(root)" } else { path }));
        } else {
            self.left_out += 1;
        }
    }

    fn finish(self) -> Vec<String> {
        let more = (self.left_out > 0).then(|| format!("and {} more like these", self.left_out));
        self.overall.into_iter().chain(self.listed).chain(more).collect()
    }
}
