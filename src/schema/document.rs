//! A schema as written: its draft, which keywords count, and where its references lead.

use std::collections::{HashMap, HashSet};

use jsonschema::{Draft, ReferencingError, Registry, Retrieve, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value};

use super::dialect::respelt;
use super::kinds::Kinds;

/// A subschema that is not a bare `true` or `false`.
pub type Keywords = Map<String, Value>;

pub const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Identifies a part of the document by where it lies in memory.
pub fn address<T>(part: &T) -> usize {
    std::ptr::from_ref(part).addr()
}

/// What a keyword applies its subschemas to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Applies {
    /// The value that its own schema is looking at.
    InPlace,
    /// That value's members, items or keys.
    Within,
}

/// The subschemas in a keyword's value. Position alone decides, so names and literal data are never taken for keywords.
pub fn subschemas<'a>(keyword: &str, value: &'a Value) -> Option<(Applies, Vec<&'a Value>)> {
    let applies = match keyword {
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "dependentSchemas" | "dependencies" => {
            Applies::InPlace
        }
        "properties"
        | "patternProperties"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "items"
        | "prefixItems"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains" => Applies::Within,
        _ => return None,
    };
    let found = match value {
        Value::Object(named) if names_subschemas(keyword) => named.values().filter(|one| !one.is_array()).collect(),
        Value::Array(listed) => listed.iter().collect(),
        one => vec![one],
    };
    Some((applies, found))
}

pub fn names_subschemas(keyword: &str) -> bool {
    matches!(keyword, "properties" | "patternProperties" | "dependentSchemas" | "dependencies")
}

/// The types that a keyword constrains; nothing for annotations, references and `allOf`, `anyOf` and `oneOf`.
pub fn constrains(keyword: &str) -> Kinds {
    match keyword {
        "minLength" | "maxLength" | "pattern" | "format" | "contentEncoding" | "contentMediaType" => Kinds::STRING,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Kinds::NUMBER,
        "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" | "minItems" | "maxItems"
        | "uniqueItems" => Kinds::ARRAY,
        "properties"
        | "required"
        | "additionalProperties"
        | "patternProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "minProperties"
        | "maxProperties"
        | "dependencies"
        | "dependentRequired"
        | "dependentSchemas" => Kinds::OBJECT,
        "type" | "enum" | "const" | "not" | "if" => Kinds::ALL,
        _ => Kinds::NONE,
    }
}

pub struct Document<'a> {
    pub root: &'a Value,
    draft: Draft,
    /// From the value of a reference keyword to the subschema it names.
    targets: HashMap<usize, &'a Value>,
    /// Why no reference could be followed, such as an `$id` that is not a URI.
    pub fault: Option<ReferencingError>,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value, draft: Draft) -> Self {
        let mut document = Self { root, draft, targets: HashMap::new(), fault: None };
        document.fault = document.resolve().err();
        document
    }

    /// A keyword's value, unless the draft ignores it there.
    pub fn get(&self, schema: &'a Keywords, keyword: &str) -> Option<&'a Value> {
        schema.get(keyword).filter(|_| self.counts(schema, keyword))
    }

    /// The keywords that the draft does not ignore, in the order written.
    pub fn keywords(&self, schema: &'a Keywords) -> impl Iterator<Item = (&'a str, &'a Value)> {
        schema.iter().map(|(keyword, value)| (keyword.as_str(), value)).filter(|(key, _)| self.counts(schema, key))
    }

    fn counts(&self, schema: &Keywords, keyword: &str) -> bool {
        let overridden = self.draft < Draft::Draft201909 && keyword != "$ref" && schema.contains_key("$ref");
        // The validator honours these two in every draft.
        !overridden && (self.draft.is_known_keyword(keyword) || matches!(keyword, "dependencies" | "additionalItems"))
    }

    /// Where the value of a reference keyword leads, if that is inside the document.
    pub fn target(&self, reference: &Value) -> Option<&'a Value> {
        self.targets.get(&address(reference)).copied()
    }

    /// A copy of `part` with the escapes that the validator needs and generators leave out, as in a reference to
    /// `Page<User>`.
    pub fn escaped(&self, part: &Value) -> Value {
        const NOT_IN_URIS: &AsciiSet = &CONTROLS
            .add(b' ')
            .add(b'"')
            .add(b'<')
            .add(b'>')
            .add(b'[')
            .add(b']')
            .add(b'{')
            .add(b'}')
            .add(b'|')
            .add(b'^')
            .add(b'`')
            .add(b'\\');
        match part {
            Value::String(reference) if self.target(part).is_some() => {
                utf8_percent_encode(reference, NOT_IN_URIS).to_string().into()
            }
            Value::Array(items) => items.iter().map(|item| self.escaped(item)).collect(),
            Value::Object(members) => {
                let member = |(key, value): (&String, &Value)| {
                    let value = match (key.as_str(), value) {
                        ("const" | "enum", data) => data.clone(),
                        ("pattern", Value::String(pattern)) => respelt(pattern).into(),
                        ("patternProperties", Value::Object(all)) => {
                            all.iter().map(|(pattern, one)| (respelt(pattern), self.escaped(one))).collect()
                        }
                        (key, Value::Object(all))
                            if names_subschemas(key) || matches!(key, "$defs" | "definitions") =>
                        {
                            all.iter().map(|(name, one)| (name, self.escaped(one))).collect()
                        }
                        _ => self.escaped(value),
                    };
                    (key.clone(), value)
                };
                members.iter().map(member).collect()
            }
            other => other.clone(),
        }
    }

    fn resolve(&mut self) -> Result<(), ReferencingError> {
        const BASE: &str = "json-schema:///";
        let objects = every_possible_schema(self.root);
        let refers = |schema: &&Value| REFERENCES.iter().any(|keyword| schema.get(keyword).is_some());
        if !objects.values().any(refers) {
            return Ok(());
        }
        let registry = Registry::new().draft(self.draft).retriever(NothingOutside);
        let registry = registry.add(BASE, self.draft.create_resource_ref(self.root))?.prepare()?;
        let outside = registry.resolver(jsonschema::uri::from_str(BASE)?);
        let mut pending = vec![(self.root, outside.in_subresource(self.draft.create_resource_ref(self.root))?)];
        let mut seen = HashSet::new();
        while let Some((schema, scope)) = pending.pop() {
            let Some(keywords) = schema.as_object().filter(|_| seen.insert(address(schema))) else { continue };
            for (keyword, value) in keywords {
                // A dynamic reference is bound once, by the first route that reaches it.
                let found = match (keyword.as_str(), value.as_str()) {
                    ("$ref", Some(reference)) => scope.lookup(reference).ok(),
                    ("$dynamicRef", Some(reference)) => scope.lookup_dynamic_ref(reference).ok(),
                    ("$recursiveRef", _) => scope.lookup_recursive_ref().ok(),
                    _ => None,
                };
                if let Some(found) = found
                    && let Some(&target) = objects.get(&address(found.contents()))
                {
                    self.targets.insert(address(value), target);
                    pending.push((target, found.into_inner().1));
                }
                for child in subschemas(keyword, value).into_iter().flat_map(|(_, children)| children) {
                    let inner = scope.in_subresource(self.draft.create_resource_ref(child));
                    pending.push((child, inner.unwrap_or_else(|_| scope.clone())));
                }
            }
        }
        Ok(())
    }
}

/// A pointer may name any object or boolean, even under a keyword that no draft knows.
fn every_possible_schema(root: &Value) -> HashMap<usize, &Value> {
    let mut found = HashMap::new();
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(members.values()),
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
        if value.is_object() || value.is_boolean() {
            found.insert(address(value), value);
        }
    }
    found
}

/// Stands in for every other document, so that one outside reference does not stop the local ones from resolving.
struct NothingOutside;

impl Retrieve for NothingOutside {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Value::Bool(true))
    }
}
