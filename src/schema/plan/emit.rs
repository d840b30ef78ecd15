//! Writes a plan out as the provider's schema.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::wire::{Edge, Encoding, Graph, Literals, NodeId, Presence, Rest, WireField, WireRecord};
use super::{MAX_WIRE_BYTES, Notes};
use crate::schema::kinds::Kinds;
use crate::schema::rules::{Order, Rules, UNLIMITED};
use crate::schema::text::append;

/// Nothing if the schema would be past one of the provider's budgets, or our own.
pub fn emit(graph: &Graph, rules: &Rules, notes: &mut Notes) -> Option<Box<RawValue>> {
    let uses: Vec<_> = graph.parents().iter().map(Vec::len).collect();
    let unlisted = unlisted_enums(graph, &uses, rules, notes);
    let mut emitter =
        Emitter { graph, rules, uses, unlisted, definitions: IndexMap::new(), properties: 0, characters: 0 };
    let mut root = emitter.written_out(graph.root.to, 0);
    describe(&mut root, &graph.root.description);
    let mut definitions = Map::new();
    while let Some((&id, name)) = emitter.definitions.get_index(definitions.len()) {
        definitions.insert(name.clone(), emitter.written_out(id, 0));
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    let Emitter { properties, characters, .. } = emitter;
    if properties >= rules.budgets.crowded {
        let provider = rules.name;
        notes
            .overall
            .push(format!("{properties} properties: {provider} has refused schemas of this size as too complex"));
    }
    let wire = to_raw_value(&root).ok()?;
    let fits = properties <= rules.budgets.properties && characters <= rules.budgets.characters;
    (fits && wire.get().len() <= MAX_WIRE_BYTES).then_some(wire)
}

/// Enums whose values go into the description: those that the provider refuses, and the longest if all are too many.
fn unlisted_enums(graph: &Graph, uses: &[usize], rules: &Rules, notes: &mut Notes) -> HashSet<NodeId> {
    let mut enums = Vec::new();
    for id in graph.reachable() {
        match &graph.nodes[id].form {
            Encoding::Scalar(Literals { values, .. }) if !values.is_empty() => enums.push((id, values)),
            _ => {}
        }
    }
    enums.sort_by_key(|(_, values)| values.len());
    let (mut room, (long, long_characters)) = (rules.budgets.enum_values, rules.budgets.long_enum);
    let mut unlisted = HashSet::new();
    for (id, values) in enums {
        let count = values.len() * if is_definition(graph, uses, id) { 1 } else { uses[id] };
        let texts = || values.values().filter_map(Value::as_str);
        let refused = count > room
            || values.len() > long && texts().map(str::len).sum::<usize>() > long_characters
            || texts().any(|text| text.contains(rules.banned))
            || graph.nodes[id].kinds == Kinds::BOOLEAN && !rules.boolean_enums;
        if refused {
            notes.at(&graph.nodes[id].path, "enum moved into the description");
            unlisted.insert(id);
        } else {
            room -= count;
        }
    }
    unlisted
}

/// A node used in several places is written once, unless it is no longer than a reference to it.
fn is_definition(graph: &Graph, uses: &[usize], id: NodeId) -> bool {
    let node = &graph.nodes[id];
    let listed = match &node.form {
        Encoding::Any => 0,
        Encoding::Scalar(literals) => literals.values.keys().take(60).map(String::len).sum(),
        _ => return uses[id] > 1,
    };
    let pattern = node.keywords.get("pattern").and_then(Value::as_str).map_or(0, str::len);
    uses[id] > 1 && listed + pattern + node.description.len() > 40
}

/// Puts `text` before whatever the schema says already.
fn describe(schema: &mut Value, text: &str) {
    let own = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    if !text.is_empty() && !own.starts_with(text) {
        let mut description = text.to_owned();
        let said: HashSet<_> = text.lines().filter(|line| !line.is_empty()).collect();
        let new: Vec<_> = own.lines().filter(|line| !said.contains(line)).collect();
        append(&mut description, &new.join("\n"));
        schema["description"] = description.into();
    }
}

fn list_of(items: Value) -> Value {
    Value::from_iter([("type", "array".into()), ("items", items)])
}

fn any_of(members: Vec<Value>) -> Value {
    Value::from_iter([("anyOf", members)])
}

struct Emitter<'a> {
    graph: &'a Graph,
    rules: &'a Rules,
    uses: Vec<usize>,
    unlisted: HashSet<NodeId>,
    definitions: IndexMap<NodeId, String>,
    properties: usize,
    characters: usize,
}

impl Emitter<'_> {
    /// A node in place, or a bare reference to it. `depth` counts the objects, arrays and unions around it.
    fn schema(&mut self, id: NodeId, depth: usize) -> Value {
        let node = &self.graph.nodes[id];
        // A union stays in place, so that a field can add its null to it. Up to five levels may follow before the next test.
        let nests = !matches!(node.form, Encoding::Any | Encoding::Scalar(_) | Encoding::Text | Encoding::Union(_));
        if !(is_definition(self.graph, &self.uses, id) || nests && depth + 6 > self.rules.budgets.depth) {
            return self.written_out(id, depth);
        }
        if !self.definitions.contains_key(&id) {
            let mut name: String = node.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
            name = if name.is_empty() { "Part".into() } else { name };
            if self.definitions.values().any(|taken| *taken == name) {
                // No other name has a hyphen.
                name = format!("{name}-{}", self.definitions.len());
            }
            self.characters += name.len();
            self.definitions.insert(id, name);
        }
        json!({ "$ref": format!("#/$defs/{}", self.definitions[&id]) })
    }

    /// A reference may have no description beside it. Where wrapping it would cost a union, the description goes to
    /// `parent` under `label`.
    fn edge(&mut self, edge: &Edge, depth: usize, label: &str, parent: &mut String) -> Value {
        let schema = self.schema(edge.to, depth);
        self.described(schema, &edge.description, label, parent)
    }

    fn described(&self, mut schema: Value, description: &str, label: &str, parent: &mut String) -> Value {
        if description.is_empty() || schema.get("$ref").is_none() {
            describe(&mut schema, description);
        } else if self.rules.budgets.unions == UNLIMITED && !label.is_empty() {
            schema = json!({ "anyOf": [schema], "description": description });
        } else {
            let name = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            append(parent, &format!("{}: {description}", if label.is_empty() { name } else { label }));
        }
        schema
    }

    fn written_out(&mut self, id: NodeId, depth: usize) -> Value {
        let node = &self.graph.nodes[id];
        let (mut description, depth) = (node.description.clone(), depth + 1);
        let said = &mut description;
        let mut schema = match &node.form {
            Encoding::Any => json!({}),
            Encoding::Text => json!({ "type": "string" }),
            Encoding::Scalar(literals) => self.scalar(id, literals, said),
            Encoding::List { prefix, rest } => self.list(prefix, rest.as_ref(), depth, said),
            Encoding::Record(record) => self.record(record, id, depth, said),
            Encoding::Entries { key, value, .. } => {
                let mut property = |name: &str, edge| (name.to_owned(), self.edge(edge, depth + 1, name, said), true);
                let properties = vec![property("key", key), property("value", value)];
                list_of(self.object(properties, Some(false.into())))
            }
            Encoding::Union(members) => self.union(members, depth, said),
            Encoding::Choice(options) => {
                let list =
                    |(key, edge): (&String, _)| (key.clone(), list_of(self.edge(edge, depth + 1, key, said)), true);
                let properties = options.iter().map(list).collect();
                self.object(properties, Some(false.into()))
            }
            Encoding::Maybe(inner) => list_of(self.edge(inner, depth, "The value", said)),
            Encoding::Boxed { key, inner } => {
                let properties = vec![(key.clone(), self.edge(inner, depth, key, said), true)];
                self.object(properties, Some(false.into()))
            }
        };
        for (keyword, value) in &node.keywords {
            // A closed tuple has already stated its own, tighter, `maxItems`.
            if schema.get(keyword).is_none() {
                schema[keyword] = value.clone();
            }
        }
        if !description.is_empty() {
            schema["description"] = description.into();
        }
        schema
    }

    fn scalar(&mut self, id: NodeId, literals: &Literals, description: &mut String) -> Value {
        let mut schema = json!({ "type": self.graph.nodes[id].kinds.name() });
        let values = Value::from_iter(literals.values.values().cloned());
        if self.unlisted.contains(&id) {
            append(description, &format!("Must be one of {values}"));
        } else if !literals.values.is_empty() {
            self.characters += literals.values.keys().map(String::len).sum::<usize>();
            schema["enum"] = values;
        }
        schema
    }

    fn union(&mut self, members: &[Edge], depth: usize, description: &mut String) -> Value {
        let shared = description.clone();
        let shared: HashSet<_> = shared.lines().collect();
        let member = |member| {
            let mut schema = self.edge(member, depth, "", description);
            // What the union says of its value need not be said again by each member.
            if let Some(members) = schema.as_object_mut()
                && let Some(Value::String(own)) = members.shift_remove("description")
            {
                let rest: Vec<_> = own.lines().filter(|line| !shared.contains(line)).collect();
                describe(&mut schema, &rest.join("\n"));
            }
            schema
        };
        any_of(members.iter().map(member).collect())
    }

    fn list(&mut self, prefix: &[Edge], rest: Option<&Edge>, depth: usize, description: &mut String) -> Value {
        let mut schema = json!({ "type": "array" });
        if !prefix.is_empty() {
            schema["prefixItems"] = prefix.iter().map(|item| self.edge(item, depth, "An item", description)).collect();
        }
        if let Some(rest) = rest {
            schema["items"] = self.edge(rest, depth, "Each item", description);
            return schema;
        }
        // Providers want `items` even where no item can reach it.
        schema["items"] = json!({ "type": "string" });
        if self.rules.keywords.contains(&"maxItems") && prefix.len() as u64 <= self.rules.max_count {
            schema["maxItems"] = prefix.len().into();
        } else {
            append(description, &super::prose::bound("maxItems", &prefix.len().into()));
        }
        schema
    }

    fn record(&mut self, record: &WireRecord, id: NodeId, depth: usize, description: &mut String) -> Value {
        let property = |field: &WireField| {
            (field.key.clone(), self.field(field, depth, description), field.presence != Presence::Optional)
        };
        let mut properties: Vec<_> = record.fields.values().map(property).collect();
        if let Some(last) = record.last {
            properties[last..].rotate_left(1);
        }
        let additional = match &record.rest {
            Rest::Nowhere => Some(false.into()),
            // A grammar would read an empty `properties` as "no keys".
            Rest::Unstated => (properties.is_empty() && id != self.graph.root.to).then_some(true.into()),
            Rest::Beside(value) => {
                let schema = self.edge(value, depth, "The value of any other key", description);
                Some(if schema == json!({}) { true.into() } else { schema })
            }
            Rest::Under(key, rest) => {
                properties.push((key.clone(), self.edge(rest, depth, key, description), true));
                Some(false.into())
            }
        };
        self.object(properties, additional)
    }

    fn field(&mut self, field: &WireField, depth: usize, parent: &mut String) -> Value {
        let (absent, how) = match field.presence {
            Presence::Required | Presence::Optional | Presence::Filler => {
                return self.edge(&field.value, depth, &field.key, parent);
            }
            Presence::Listed => {
                let mut list = list_of(self.schema(field.value.to, depth + 1));
                describe(&mut list, "Optional: a list that holds the one value, or is empty to leave it out.");
                describe(&mut list, &field.value.description);
                return list;
            }
            Presence::Null => (json!({ "type": "null" }), "Optional: null leaves it out."),
            Presence::Marker(marker) => (self.schema(marker, depth + 1), ""),
        };
        let is_union = matches!(self.graph.nodes[field.value.to].form, Encoding::Union(_));
        let mut schema = self.schema(field.value.to, depth + usize::from(!is_union));
        if let Some(Value::Array(members)) = schema.get_mut("anyOf") {
            members.push(absent);
        } else {
            let own = schema.as_object_mut().and_then(|keywords| keywords.shift_remove("description"));
            schema = any_of(vec![schema, absent]);
            describe(&mut schema, own.as_ref().and_then(Value::as_str).unwrap_or_default());
        }
        let mut description = schema.get("description").and_then(Value::as_str).unwrap_or_default().to_owned();
        append(&mut description, how);
        if !description.is_empty() {
            schema["description"] = description.into();
        }
        self.described(schema, &field.value.description, &field.key, parent)
    }

    /// Each property comes with whether it is required.
    fn object(&mut self, mut properties: Vec<(String, Value, bool)>, additional: Option<Value>) -> Value {
        if self.rules.order == Order::RequiredFirst {
            properties.sort_by_key(|(.., required)| !required);
        }
        self.properties += properties.len();
        self.characters += properties.iter().map(|(key, ..)| key.len()).sum::<usize>();
        let keys = |all: bool| Value::from_iter(properties.iter().filter(|it| all || it.2).map(|it| it.0.as_str()));
        let (required, order) =
            (keys(false), (self.rules.order == Order::Listed && properties.len() > 1).then(|| keys(true)));
        let mut schema = json!({ "type": "object" });
        schema["properties"] = properties.into_iter().map(|(key, value, _)| (key, value)).collect();
        let required = Some(required).filter(|required| !self.rules.lenient || *required != json!([]));
        for (keyword, value) in
            [("required", required), ("additionalProperties", additional), ("propertyOrdering", order)]
        {
            if let Some(value) = value {
                schema[keyword] = value;
            }
        }
        schema
    }
}
