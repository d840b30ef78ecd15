//! Picks, for each shape, the most natural encoding that the provider has.

use std::collections::{HashMap, VecDeque};

use super::cycles::Cycles;
use super::prose::Prose;
use super::wire::{Edge, Encoding, Graph, Literals, NodeId, Presence, Rest, WireField, WireNode, WireRecord};
use super::{MAX_WIRE_BYTES, Notes, constraints};
use crate::schema::document::Document;
use crate::schema::kinds::Kinds;
use crate::schema::rules::Rules;
use crate::schema::shape::{Literal, Object, Rule, Shape, ShapeForm, ShapeId, ShapeRef};
use crate::schema::text::{Pointer, append, clip};

/// How much of a schema one attempt spells out.
#[derive(Clone, Copy)]
pub struct Detail {
    /// A shape that is used twice becomes a definition, and is not written out twice.
    pub share: bool,
    /// Past this many properties, items and members, a sharing attempt turns to JSON text, and any other gives up.
    pub nodes: usize,
    /// The most bytes for one description.
    pub prose: usize,
    /// How often a cycle that the provider cannot take is written out before it turns to JSON text.
    pub copies: usize,
}

/// Nothing if the result would be too large.
pub fn lower<'a>(
    document: &Document<'a>,
    shapes: &[Shape<'a>],
    root: &ShapeRef<'a>,
    cycles: &Cycles,
    rules: &Rules,
    detail: Detail,
) -> Option<(Graph, Notes)> {
    let fields = shapes.iter().filter_map(|shape| match &shape.form {
        ShapeForm::Object(object) => Some(&object.fields),
        _ => None,
    });
    let names = fields.flatten().map(|field| field.name.to_owned()).collect();
    let mut lowering = Lowering {
        shapes,
        cycles,
        rules,
        detail,
        prose: Prose { document, limit: detail.prose },
        graph: Graph { nodes: Vec::new(), root: Edge::bare(0), names },
        notes: Notes::default(),
        known: HashMap::new(),
        pending: VecDeque::new(),
        edges: 0,
        bytes: 0,
    };
    let top = PendingNode { id: 0, shape: usize::MAX, copy: 0, path: String::new(), label: String::new() };
    lowering.graph.root = lowering.edge(&top, root, None);
    while let Some(task) = lowering.pending.pop_front() {
        lowering.graph.nodes[task.id] = lowering.node(&task);
        if lowering.bytes > MAX_WIRE_BYTES || !detail.share && lowering.edges > detail.nodes {
            return None;
        }
    }
    let Lowering { mut graph, mut notes, .. } = lowering;
    settle_root(&mut graph, &mut notes);
    Some((graph, notes))
}

/// Every provider wants an object at the root, written in place.
fn settle_root(graph: &mut Graph, notes: &mut Notes) {
    let root = graph.root.clone();
    let key = match &graph.nodes[root.to].form {
        Encoding::Record(_) if graph.parents()[root.to].is_empty() => return,
        Encoding::Record(_) => {
            graph.root.to = graph.add(graph.nodes[root.to].clone());
            return;
        }
        Encoding::Entries { .. } => "entries",
        Encoding::Text => "json",
        _ => "value",
    };
    notes.at("", "travels as the only property of an object");
    graph.root = graph.boxed(key, root);
}

struct PendingNode {
    id: NodeId,
    shape: ShapeId,
    /// Which repetition of a cycle this is, for a provider without recursion.
    copy: usize,
    path: String,
    /// The name of the nearest property.
    label: String,
}

struct Lowering<'a, 'b> {
    shapes: &'b [Shape<'a>],
    cycles: &'b Cycles,
    rules: &'b Rules,
    detail: Detail,
    prose: Prose<'a, 'b>,
    graph: Graph,
    notes: Notes,
    known: HashMap<(ShapeId, usize), NodeId>,
    /// Shallowest first, so that what is spelt out is what matters most.
    pending: VecDeque<PendingNode>,
    edges: usize,
    bytes: usize,
}

impl<'a> Lowering<'a, '_> {
    /// `step` is what the link adds to the path: a property's name, or `*` for any item or member.
    fn edge(&mut self, from: &PendingNode, link: &ShapeRef<'a>, step: Option<&str>) -> Edge {
        let crossed = usize::from(self.cycles.cuts.contains(&(from.shape, link.to)));
        let copy = if self.cycles.before_cut.contains(&link.to) { from.copy + crossed } else { 0 };
        let label = step.filter(|step| *step != "*").unwrap_or(&from.label);
        let shared = self.detail.share || self.cycles.anchors.contains(&link.to);
        let to = self.known.get(&(link.to, copy)).copied().filter(|_| shared).unwrap_or_else(|| {
            let id = self.graph.add(WireNode::default());
            let step = step.map(|step| Pointer::Key(&Pointer::Root, step).to_string()).unwrap_or_default();
            let path = clip(&format!("{}{step}", from.path), 200);
            self.known.insert((link.to, copy), id);
            self.pending.push_back(PendingNode { id, shape: link.to, copy, path, label: clip(label, 100) });
            id
        });
        let mut description = String::new();
        if self.bytes <= MAX_WIRE_BYTES {
            description = self.prose.annotations(&link.annotations, label);
            // A value of any type has no shape of its own to hold such rules.
            for &schema in &link.annotations {
                let keywords = self.prose.document.keywords(schema).map(|(keyword, _)| keyword);
                let rules = keywords.filter(|keyword| matches!(*keyword, "not" | "if"));
                let sentences = rules.filter_map(|keyword| self.prose.rule(Rule { keyword, schema }));
                sentences.for_each(|sentence| append(&mut description, &sentence));
            }
        }
        self.edges += 1;
        self.bytes += description.len();
        Edge { to, description }
    }

    fn node(&mut self, task: &PendingNode) -> WireNode {
        let shape = &self.shapes[task.shape];
        let name = shape.name.unwrap_or(&task.label);
        let mut node = WireNode {
            kinds: shape.kinds,
            free: shape.free,
            name: clip(name, 40),
            path: task.path.clone(),
            ..WireNode::default()
        };
        if let Some(reason) = self.reason_for_text(task, shape) {
            self.notes.at(&task.path, &format!("travels as JSON inside a string, {reason}"));
            node.form = Encoding::Text;
            // This is all that the model learns of the value, so it gets a fair share of the room that is left.
            let share = (MAX_WIRE_BYTES / 2).saturating_sub(self.bytes) / (2 + self.pending.len());
            let prose = Prose { limit: share.max(self.prose.limit.min(1000)), ..self.prose };
            node.description = prose.json_text(shape.kinds, &shape.sources);
            self.bytes += node.description.len();
            return node;
        }

        node.description = self.prose.annotations(&shape.sources, &task.label);
        let mut remark = String::new();
        node.form = match &shape.form {
            ShapeForm::Never => {
                node.kinds = Kinds::NULL;
                remark.push_str("No value is valid here.");
                Encoding::Scalar(Literals::default())
            }
            ShapeForm::Any | ShapeForm::Opaque => Encoding::Any,
            ShapeForm::Scalar(literals) => self.scalar(literals, &mut remark),
            ShapeForm::Array { prefix, required, rest } => self.array(task, prefix, *required, rest, &mut remark),
            ShapeForm::Object(object) => self.object(task, object, &mut remark),
            ShapeForm::Union { members, exclusive } => {
                remark.extend(exclusive.then_some("Must match exactly one of the alternatives."));
                Encoding::Union(members.iter().map(|member| self.edge(task, member, None)).collect())
            }
        };
        let described = constraints::apply(&mut node, &shape.rules, self.rules, &self.prose);
        if !described.is_empty() {
            self.notes.at(&task.path, &format!("{} moved into the description", described.join(", ")));
        }
        append(&mut node.description, &remark);
        self.bytes += node.description.len() + node.bounds.get("pattern").map_or(0, |it| it.to_string().len());
        node
    }

    fn reason_for_text(&self, task: &PendingNode, shape: &Shape<'a>) -> Option<&'static str> {
        let width = shape.children().len();
        match shape.form {
            ShapeForm::Opaque if shape.free => Some("if it nests, since it is free-form"),
            ShapeForm::Opaque => Some("since its combinators multiply too far"),
            _ if task.copy >= self.detail.copies => Some("since the provider cannot take this recursion"),
            // A union's members are weighed one by one.
            ShapeForm::Union { .. } if width < 8 && self.detail.nodes > 0 => None,
            _ if self.detail.share
                && (width > 0 || self.detail.nodes == 0)
                && self.edges + width > self.detail.nodes =>
            {
                Some("since the schema is too large to spell out")
            }
            _ => None,
        }
    }

    fn scalar(&mut self, literals: &[Literal<'a>], remark: &mut String) -> Encoding {
        for Literal { value, annotations } in literals {
            let meaning = self.prose.annotations(annotations, value.as_str().unwrap_or_default());
            if !meaning.is_empty() && remark.len() < self.prose.limit {
                append(remark, &format!("{value}: {}", meaning.replace('\n', " ")));
            }
        }
        let literals = Literals::new(literals.iter().map(|literal| literal.value));
        self.bytes += literals.values.keys().map(String::len).sum::<usize>();
        Encoding::Scalar(literals)
    }

    fn array(
        &mut self,
        task: &PendingNode,
        prefix: &[ShapeRef<'a>],
        required: usize,
        rest: &Option<ShapeRef<'a>>,
        remark: &mut String,
    ) -> Encoding {
        let positions = prefix.iter().enumerate();
        let prefix: Vec<_> = positions.map(|(index, item)| self.edge(task, item, Some(&index.to_string()))).collect();
        let rest = rest.as_ref().map(|item| self.edge(task, item, Some("*")));
        if prefix.is_empty() || self.rules.tuples {
            return Encoding::List { prefix, rest };
        }
        self.notes.at(&task.path, "a tuple, travels as an object with a property for each position");
        remark.push_str("A list, written as one property for each position.");
        let mut record = WireRecord::default();
        for (index, value) in prefix.into_iter().enumerate() {
            let key = format!("item_{}", index + 1);
            let presence = if index < required { Presence::Required } else { Presence::Optional };
            record.fields.insert(key.clone(), WireField { key, value, presence, conditional: false });
        }
        if rest.is_some() {
            let list = self.graph.add(WireNode::new(Encoding::List { prefix: Vec::new(), rest }, Kinds::ARRAY));
            let description = "The items after those, if there are any.".into();
            record.rest = Rest::Under("more_items".into(), Edge { to: list, description });
        }
        Encoding::Record(record)
    }

    fn object(&mut self, task: &PendingNode, object: &Object<'a>, remark: &mut String) -> Encoding {
        let mut record = WireRecord { open: object.open, ..WireRecord::default() };
        for (index, field) in object.fields.iter().enumerate() {
            let mut value = self.edge(task, &field.value, Some(field.name));
            let key = self.key_for(field.name);
            if key != field.name {
                append(&mut value.description, &format!("Stands for the property {:?}.", field.name));
                record.renamed.insert(key.clone(), index);
            }
            self.bytes += field.name.len();
            let presence = if field.required { Presence::Required } else { Presence::Optional };
            record.fields.insert(field.name.into(), WireField { key, value, presence, conditional: field.conditional });
        }
        let Some((key, value)) = &object.extra else {
            record.rest = if self.rules.lenient && object.open { Rest::Unstated } else { Rest::Nowhere };
            return Encoding::Record(record);
        };
        let value = self.edge(task, value, Some("*"));
        if self.rules.maps {
            return Encoding::Record(WireRecord { rest: Rest::Beside(value), ..record });
        }
        self.notes.at(&task.path, "keys that are not named in the schema travel as {key, value} entries");
        let entries = Encoding::Entries { key: self.edge(task, key, None), value, open: object.open };
        if record.fields.is_empty() {
            remark.push_str("An object, written as a list of its key/value entries.");
            return entries;
        }
        let to = self.graph.add(WireNode::new(entries, Kinds::OBJECT));
        let description = "This object's other keys, if it has any, as key/value entries.".into();
        Encoding::Record(WireRecord {
            rest: Rest::Under(self.graph.fresh("other_entries"), Edge { to, description }),
            ..record
        })
    }

    /// `name`, or a stand-in if the provider refuses it as a property name.
    fn key_for(&mut self, name: &str) -> String {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let odd = !(1..=64).contains(&name.len()) || !name.chars().all(plain);
        if !(self.rules.plain_names && odd
            || name.contains(self.rules.banned)
            || self.rules.reserved_names.contains(&name))
        {
            return name.to_owned();
        }
        let spelt: String = name.chars().map(|c| if plain(c) { c } else { '_' }).take(56).collect();
        let mut key = if spelt.is_empty() { "_".into() } else { spelt };
        if self.graph.names.contains(&key) {
            key = self.graph.fresh(&format!("{key}_{}", self.graph.names.len()));
        }
        self.graph.names.insert(key.clone());
        key
    }
}
