//! Everything that applies to one value, gathered through `$ref` and `allOf`.

use std::collections::HashSet;

use serde_json::Value;

use super::{Rule, ShapeBuilder};
use crate::schema::document::{Applies, Keywords, REFERENCES, address, constrains, subschemas};
use crate::schema::kinds::Kinds;

/// References and combinators are followed this deep. Intake refuses deeper ones, but tool schemas skip intake.
pub const MAX_DEPTH: usize = 64;

/// A subschema that may or may not apply. It constrains nothing, but the keys it names must be able to travel.
#[derive(Clone, Copy)]
pub struct Hint<'a> {
    pub schema: &'a Value,
    pub role: HintRole,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HintRole {
    /// When it applies, the value meets it.
    Branch,
    /// The value is tested against it, and may fail.
    Condition,
    /// The value fails it.
    Negation,
}

#[derive(Clone, Default)]
pub struct Conjunction<'a> {
    /// Subschemas with constraints of their own.
    pub parts: Vec<&'a Keywords>,
    /// The others, which may still have a description.
    pub annotations: Vec<&'a Keywords>,
    /// Each `anyOf` and `oneOf` that is still to be split or merged.
    pub unions: Vec<Rule<'a>>,
    /// Those that were merged: their branches are among the hints.
    pub merged: Vec<Rule<'a>>,
    pub hints: Vec<Hint<'a>>,
    /// The `properties` beside a `$ref` that overrides them. They bind nothing, but their author declared them.
    pub overridden: Vec<&'a Keywords>,
    /// The types allowed, once anything states them.
    pub stated: Option<Kinds>,
    /// Undeclared keys can decide whether the value is valid.
    pub needs_extra: bool,
    /// Every union must be merged.
    pub single: bool,
    pub name: Option<&'a str>,
    seen: HashSet<usize>,
}

impl Conjunction<'_> {
    pub fn kinds(&self) -> Kinds {
        self.stated.unwrap_or(Kinds::ALL)
    }

    pub fn restrict(&mut self, kinds: Kinds) {
        self.stated = Some(self.kinds() & kinds);
    }

    /// Equal for two conjunctions that give the same shape.
    pub fn key(&self) -> Vec<usize> {
        let parts = self.parts.iter().chain(&self.overridden).map(|part| address(*part));
        let unions = self.unions.iter().chain(&self.merged).map(|union| address(&union.schema[union.keyword]));
        let hints = self.hints.iter().map(|hint| address(hint.schema) + hint.role as usize);
        parts.chain([0]).chain(unions).chain([0]).chain(hints).chain([usize::from(self.needs_extra)]).collect()
    }

    pub fn weight(&self) -> usize {
        1 + self.seen.len() + self.hints.len()
    }
}

impl<'a> ShapeBuilder<'a, '_> {
    pub(super) fn conjoin(&mut self, all: &[&'a Value], hints: &[Hint<'a>]) -> Conjunction<'a> {
        let mut conjunction = Conjunction { hints: hints.to_vec(), ..Conjunction::default() };
        self.steps += hints.len();
        for schema in all {
            self.include(&mut conjunction, schema, 0);
        }
        conjunction
    }

    pub(super) fn include(&mut self, into: &mut Conjunction<'a>, schema: &'a Value, depth: usize) {
        if schema == &Value::Bool(false) {
            into.restrict(Kinds::NONE);
        }
        let Some(schema) = schema.as_object().filter(|new| depth <= MAX_DEPTH && into.seen.insert(address(*new)))
        else {
            return;
        };
        self.steps += schema.len();
        let document = self.document;
        let constraining = document.keywords(schema).any(|(keyword, _)| constrains(keyword) != Kinds::NONE);
        if !constraining {
            into.annotations.push(schema);
        }
        if document.get(schema, "properties").is_none() {
            into.overridden.extend(schema.get("properties").and_then(Value::as_object));
        }
        // Properties keep the order in which a reader meets them, inherited or not.
        let mut unplaced = constraining;
        for (keyword, value) in document.keywords(schema) {
            match keyword {
                "properties" if std::mem::take(&mut unplaced) => into.parts.push(schema),
                "type" => Kinds::named(value).into_iter().for_each(|kinds| into.restrict(kinds)),
                "allOf" => listed(value).iter().for_each(|member| self.include(into, member, depth + 1)),
                "anyOf" | "oneOf" if !listed(value).is_empty() => into.unions.push(Rule { keyword, schema }),
                "not" if value == &Value::Bool(true) || value.as_object().is_some_and(Keywords::is_empty) => {
                    into.restrict(Kinds::NONE);
                }
                _ if REFERENCES.contains(&keyword) => {
                    if let Some(target) = document.target(value) {
                        into.name = into.name.or(value.as_str().and_then(|path| Some(path.rsplit_once('/')?.1)));
                        self.include(into, target, depth + 1);
                    }
                }
                _ => {}
            }
        }
        if unplaced {
            into.parts.push(schema);
        }
    }

    /// Every subschema that might apply to the value beside the parts: the hints, the parts' conditions, and all that
    /// those lead to.
    pub(super) fn possibilities(&mut self, from: &Conjunction<'a>) -> Vec<(&'a Keywords, HintRole)> {
        let conditions = from.parts.iter().flat_map(|part| self.in_place(part, HintRole::Branch, false));
        let mut pending: Vec<Hint> = from.hints.iter().copied().chain(conditions).collect();
        pending.reverse();
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        while let Some(Hint { schema, role }) = pending.pop() {
            self.steps += 1;
            if let Some(schema) = schema.as_object().filter(|new| seen.insert((address(*new), role))) {
                found.push((schema, role));
                pending.extend(self.in_place(schema, role, true).into_iter().rev());
            }
        }
        found
    }

    fn in_place(&self, schema: &'a Keywords, outer: HintRole, combinators: bool) -> Vec<Hint<'a>> {
        let mut hints = Vec::new();
        for (keyword, value) in self.document.keywords(schema) {
            let role = match keyword {
                "allOf" | "anyOf" | "oneOf" if !combinators => continue,
                "not" if outer == HintRole::Negation => HintRole::Condition,
                "not" => HintRole::Negation,
                "if" => outer.max(HintRole::Condition),
                _ => outer,
            };
            if let Some((Applies::InPlace, schemas)) = subschemas(keyword, value) {
                hints.extend(schemas.into_iter().map(|schema| Hint { schema, role }));
            } else if combinators && REFERENCES.contains(&keyword) {
                hints.extend(self.document.target(value).map(|schema| Hint { schema, role }));
            }
        }
        hints
    }

    /// The values of one keyword across the parts.
    pub(super) fn stated(&self, from: &Conjunction<'a>, keyword: &str) -> Vec<&'a Value> {
        from.parts.iter().filter_map(|part| self.document.get(part, keyword)).collect()
    }
}

/// The items of a keyword that should be an array.
pub fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count such as `minItems`, which may be written `2.0`.
pub fn count(value: &Value) -> Option<usize> {
    value.as_f64().map(|count| count as usize)
}
