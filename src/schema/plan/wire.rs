//! The encodings that a plan is made of.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use crate::schema::check::Checker;
use crate::schema::kinds::{Kinds, identity};

pub type NodeId = usize;

#[derive(Debug)]
pub struct Graph {
    pub nodes: Vec<WireNode>,
    pub root: Edge,
    /// Every property name in the caller's schema, so that the keys we add can differ from them all.
    pub names: HashSet<String>,
}

/// One use of a node, with the description written at that use.
#[derive(Clone, Debug)]
pub struct Edge {
    pub to: NodeId,
    pub description: String,
}

impl Edge {
    pub fn bare(to: NodeId) -> Self {
        Self { to, description: String::new() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct WireNode {
    pub form: Encoding,
    /// The types of the caller's values, which need not be the types on the wire.
    pub kinds: Kinds,
    /// The caller's schema says nothing more of these values.
    pub free: bool,
    pub description: String,
    /// Constraints that the provider enforces.
    pub keywords: Map<String, Value>,
    /// Every simple constraint, enforced or not. Unfolding chooses among union members by them.
    pub bounds: Map<String, Value>,
    pub bounds_checker: OnceLock<Option<Arc<Checker>>>,
    /// What to call it in `$defs`.
    pub name: String,
    /// Where a value first meets it, for notes.
    pub path: String,
}

#[derive(Clone, Debug, Default)]
pub enum Encoding {
    /// An untyped node.
    #[default]
    Any,
    Scalar(Literals),
    /// An array as an array.
    List {
        prefix: Vec<Edge>,
        rest: Option<Edge>,
    },
    Record(WireRecord),
    /// An object as `[{"key": …, "value": …}]`.
    Entries {
        key: Edge,
        value: Edge,
        open: bool,
    },
    /// `anyOf`.
    Union(Vec<Edge>),
    /// A union without `anyOf`: one list for each member, of which one holds the value. All empty is null.
    Choice(IndexMap<String, Edge>),
    /// A nullable value without `anyOf`: a list of at most one.
    Maybe(Edge),
    /// A value as the only property of an object.
    Boxed {
        key: String,
        inner: Edge,
    },
    /// A value as JSON inside a string.
    Text,
}

/// An object with named properties, which stands for an object or for a tuple.
#[derive(Clone, Debug, Default)]
pub struct WireRecord {
    /// By the caller's name, in the caller's order.
    pub fields: IndexMap<String, WireField>,
    /// From wire key to position, for the fields whose names the provider refuses.
    pub renamed: HashMap<String, usize>,
    pub rest: Rest,
    /// The caller's schema allows keys that it says nothing about.
    pub open: bool,
    /// How many fields the model must write.
    pub needed: usize,
    /// The field that goes last on the wire, out of its order.
    pub last: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct WireField {
    pub key: String,
    pub value: Edge,
    pub presence: Presence,
    /// Only some branch or condition declares it, so elsewhere its name may hold anything.
    pub conditional: bool,
}

/// How a field says that it is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    /// By being absent.
    Optional,
    /// By null.
    Null,
    /// By the marker object at this node, since null is one of its values.
    Marker(NodeId),
    /// By an empty list; a value comes as a list of one.
    Listed,
    /// Always: the field is none of the caller's, and only ends its object.
    Filler,
}

/// Where the members or items beyond a record's fields go.
#[derive(Clone, Debug, Default)]
pub enum Rest {
    #[default]
    Nowhere,
    /// Beside the fields, with nothing said of them.
    Unstated,
    /// Beside the fields, under `additionalProperties`.
    Beside(Edge),
    /// In one more property, as entries or as a list.
    Under(String, Edge),
}

impl WireRecord {
    /// The position, name and field for a key on the wire.
    pub fn by_key(&self, key: &str) -> Option<(usize, &String, &WireField)> {
        let index = self.renamed.get(key).copied().or_else(|| self.fields.get_index_of(key))?;
        self.fields.get_index(index).map(|(name, field)| (index, name, field))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.rest, Rest::Nowhere | Rest::Under(..))
    }
}

/// The values that a scalar is limited to; none means no limit.
#[derive(Clone, Debug, Default)]
pub struct Literals {
    pub values: IndexMap<String, Value>,
    /// From lower case to the only value spelt so, or to nothing if there are several.
    by_lower_case: HashMap<String, Option<usize>>,
}

impl Literals {
    pub fn new<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        let values: IndexMap<_, _> = values.map(|value| (identity(value), value.clone())).collect();
        let mut by_lower_case = HashMap::new();
        for (index, text) in values.values().enumerate().filter_map(|(index, value)| Some((index, value.as_str()?))) {
            by_lower_case.entry(text.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(index));
        }
        Self { values, by_lower_case }
    }

    pub fn allows(&self, value: &Value) -> bool {
        self.values.is_empty() || self.values.contains_key(&identity(value))
    }

    /// The one listed value that differs from `value` at most in letter case.
    pub fn respelt(&self, value: &Value) -> Option<&Value> {
        let text = value.as_str().filter(|_| !self.values.is_empty())?;
        Some(&self.values[(*self.by_lower_case.get(&text.to_lowercase())?)?])
    }
}

impl WireNode {
    pub fn new(form: Encoding, kinds: Kinds) -> Self {
        Self { form, kinds, ..Self::default() }
    }

    pub fn children(&self) -> Vec<NodeId> {
        match &self.form {
            Encoding::Any | Encoding::Scalar(_) | Encoding::Text => Vec::new(),
            Encoding::List { prefix, rest } => prefix.iter().chain(rest).map(|item| item.to).collect(),
            Encoding::Entries { key, value, .. } => vec![key.to, value.to],
            Encoding::Union(members) => members.iter().map(|member| member.to).collect(),
            Encoding::Choice(options) => options.values().map(|option| option.to).collect(),
            Encoding::Maybe(inner) | Encoding::Boxed { inner, .. } => vec![inner.to],
            Encoding::Record(record) => {
                let mut children = Vec::new();
                for field in record.fields.values() {
                    children.push(field.value.to);
                    if let Presence::Marker(marker) = field.presence {
                        children.push(marker);
                    }
                }
                if let Rest::Beside(rest) | Rest::Under(_, rest) = &record.rest {
                    children.push(rest.to);
                }
                children
            }
        }
    }

    /// Whether this node, its children aside, leaves a value as it is.
    fn is_plain(&self) -> bool {
        match &self.form {
            Encoding::Any | Encoding::Scalar(_) | Encoding::List { .. } | Encoding::Union(_) => true,
            Encoding::Record(record) => {
                let plain = |field: &WireField| matches!(field.presence, Presence::Required | Presence::Optional);
                self.kinds == Kinds::OBJECT
                    && record.renamed.is_empty()
                    && !matches!(record.rest, Rest::Under(..))
                    && record.fields.values().all(plain)
            }
            _ => false,
        }
    }
}

impl Graph {
    pub fn add(&mut self, node: WireNode) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// A key that is none of the caller's.
    pub fn fresh(&self, key: &str) -> String {
        let numbered = (2..).map(|number| format!("{key}_{number}"));
        let mut spellings = [key.to_owned(), format!("_{key}")].into_iter().chain(numbered);
        spellings.find(|spelling| !self.names.contains(spelling)).unwrap_or_default()
    }

    /// Puts what `inner` leads to into an object of one property.
    pub fn boxed(&mut self, key: &str, inner: Edge) -> Edge {
        let kinds = self.nodes[inner.to].kinds;
        Edge::bare(self.add(WireNode::new(Encoding::Boxed { key: self.fresh(key), inner }, kinds)))
    }

    /// The node of each member or item beyond a record's fields.
    pub fn rest_of<'a>(&'a self, record: &'a WireRecord) -> Option<&'a Edge> {
        match &record.rest {
            Rest::Nowhere | Rest::Unstated => None,
            Rest::Beside(value) => Some(value),
            Rest::Under(_, holder) => match &self.nodes[holder.to].form {
                Encoding::Entries { value, .. } => Some(value),
                Encoding::List { rest, .. } => rest.as_ref(),
                _ => None,
            },
        }
    }

    /// The node of one item of a tuple.
    pub fn item_of<'a>(&'a self, tuple: &'a WireRecord, index: usize) -> Option<&'a Edge> {
        tuple.fields.get_index(index).map(|(_, field)| &field.value).or_else(|| self.rest_of(tuple))
    }

    /// The JSON types that a node has on the wire.
    pub fn wire_kinds(&self, id: NodeId) -> Kinds {
        match &self.nodes[id].form {
            Encoding::Any | Encoding::Scalar(_) => self.nodes[id].kinds,
            Encoding::List { .. } | Encoding::Entries { .. } | Encoding::Maybe(_) => Kinds::ARRAY,
            Encoding::Record(_) | Encoding::Choice(_) | Encoding::Boxed { .. } => Kinds::OBJECT,
            Encoding::Text => Kinds::STRING,
            Encoding::Union(members) => members.iter().map(|member| self.wire_kinds(member.to)).collect(),
        }
    }

    /// The nodes in use, shallowest first.
    pub fn reachable(&self) -> IndexSet<NodeId> {
        let mut found = IndexSet::from([self.root.to]);
        let mut next = 0;
        while let Some(&id) = found.get_index(next) {
            found.extend(self.nodes[id].children());
            next += 1;
        }
        found
    }

    /// For each node, the nodes that lead to it, once for each edge.
    pub fn parents(&self) -> Vec<Vec<NodeId>> {
        let mut parents = vec![Vec::new(); self.nodes.len()];
        for id in self.reachable() {
            self.nodes[id].children().into_iter().for_each(|child| parents[child].push(id));
        }
        parents
    }

    /// For each node, whether all its values travel exactly as they are.
    pub fn unchanged(&self) -> Vec<bool> {
        let parents = self.parents();
        let mut unchanged = vec![true; self.nodes.len()];
        let mut pending: Vec<_> = (0..self.nodes.len()).filter(|&id| !self.nodes[id].is_plain()).collect();
        while let Some(id) = pending.pop() {
            if std::mem::take(&mut unchanged[id]) {
                pending.extend(&parents[id]);
            }
        }
        unchanged
    }
}
