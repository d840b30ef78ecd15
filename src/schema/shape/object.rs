//! The members of an object, from every schema that applies to it.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::conjunction::{Conjunction, Hint, HintRole, count, listed};
use super::{NEVER, Object, ShapeBuilder, ShapeField, ShapeRef};
use crate::schema::document::Keywords;
use crate::schema::kinds::Kinds;
use crate::schema::{check, pattern};

static ANYTHING: Value = Value::Bool(true);

type Possibilities<'a> = [(&'a Keywords, HintRole)];

impl<'a> ShapeBuilder<'a, '_> {
    pub(super) fn object(&mut self, from: &Conjunction<'a>) -> Option<Object<'a>> {
        let possible = self.possibilities(from);
        let required: IndexSet<&str> = self.stated(from, "required").into_iter().flat_map(strings).collect();
        let mut names: IndexSet<&str> = from.parts.iter().flat_map(|part| self.keys(part, "properties")).collect();
        let declared = names.len();
        names.extend(&required);
        let certain = names.len();
        names.extend(from.overridden.iter().flat_map(|properties| properties.keys().map(String::as_str)));
        names.extend(possible.iter().flat_map(|(schema, _)| self.keys(schema, "properties")));
        // A key that a rule merely asks for has to be able to travel too.
        let positive = possible.iter().filter(|(_, role)| *role != HintRole::Negation).map(|(schema, _)| schema);
        for schema in from.parts.iter().chain(positive) {
            names.extend(self.document.get(schema, "required").into_iter().flat_map(strings));
            for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
                names.extend(self.members(schema, keyword).flat_map(|(name, needs)| strings(needs).chain([name])));
            }
        }

        let mut fields = Vec::new();
        for (index, &name) in names.iter().enumerate() {
            self.steps += from.parts.len() + from.overridden.len() + possible.len() / 4;
            if self.exhausted() {
                return None;
            }
            let (value, required) = (self.property(from, &possible, name), required.contains(name));
            if value.to != NEVER || required {
                fields.push(ShapeField { name, value, required, conditional: index >= certain });
            }
        }

        let limits = |keyword| self.stated(from, keyword).iter().any(|schema| says_something(schema));
        let open = !limits("additionalProperties") && !limits("unevaluatedProperties");
        let counted = self.stated(from, "minProperties").into_iter().filter_map(count).any(|min| min > required.len());
        // A tool's object is open on the wire, so its undeclared keys need no place of their own.
        let needed = !self.rules.lenient && (declared == 0 || counted || from.needs_extra);
        Some(Object { fields, extra: self.extra(from, &possible, needed), open })
    }

    fn property(&mut self, from: &Conjunction<'a>, possible: &Possibilities<'a>, name: &str) -> ShapeRef<'a> {
        let all: Vec<_> = from.parts.iter().flat_map(|part| self.applied_to(part, name)).collect();
        let overridden = from.overridden.iter().filter_map(|properties| properties.get(name));
        let mut hints: Vec<_> = overridden.map(|schema| Hint { schema, role: HintRole::Branch }).collect();
        for &(schema, role) in possible {
            let applied = self.applied_to(schema, name).into_iter().filter(|schema| schema.is_object());
            hints.extend(applied.map(|schema| Hint { schema, role }));
        }
        if all.is_empty() && !hints.is_empty() && hints.iter().all(|hint| hint.role == HintRole::Branch) {
            let either: Vec<_> = hints.iter().map(|hint| hint.schema).collect();
            return self.link_either(Conjunction::default(), &either);
        }
        self.link(&all, &hints)
    }

    /// The subschemas that one schema applies to the member called `name`.
    fn applied_to(&mut self, schema: &'a Keywords, name: &str) -> Vec<&'a Value> {
        let mut applied = Vec::from_iter(self.document.get(schema, "properties").and_then(|all| all.get(name)));
        for (pattern, value) in self.members(schema, "patternProperties") {
            if self.matches(pattern, name) {
                applied.push(value);
            }
        }
        if applied.is_empty() {
            applied.extend(self.document.get(schema, "additionalProperties"));
        }
        applied
    }

    fn matches(&mut self, pattern: &'a str, name: &str) -> bool {
        // Look-around and back-references are matched by backtracking, which can be slow.
        self.steps += if pattern.contains("(?") || pattern.contains(r"\1") { 200 } else { 1 };
        if self.exhausted() {
            return false;
        }
        let steps = &mut self.steps;
        let compiled = self.patterns.entry(pattern).or_insert_with(|| {
            *steps = steps.saturating_add(pattern::weight(pattern).min(1 << 20) as usize / 8);
            check::leaf(json!({ "pattern": pattern }))
        });
        compiled.as_ref().is_some_and(|pattern| pattern.accepts(&name.into()))
    }

    /// The keys and values of members beyond the fields, if the schema gives them a type or has `needed` them.
    fn extra(
        &mut self,
        from: &Conjunction<'a>,
        possible: &Possibilities<'a>,
        mut needed: bool,
    ) -> Option<(ShapeRef<'a>, ShapeRef<'a>)> {
        let (mut all, mut either) = (Vec::new(), Vec::new());
        for part in &from.parts {
            let additional = self.document.get(part, "additionalProperties");
            let patterned: Vec<_> = self.members(part, "patternProperties").map(|(_, value)| value).collect();
            if patterned.is_empty() {
                all.extend(additional);
            } else {
                either.extend(patterned.into_iter().chain(additional));
            }
        }
        let typed = !all.is_empty() || !either.is_empty();
        let mut hints = Vec::new();
        for &(schema, role) in possible {
            let additional = ["additionalProperties", "unevaluatedProperties"].map(|it| self.document.get(schema, it));
            let patterned = self.members(schema, "patternProperties").map(|(_, value)| value);
            let allowed = patterned.chain(additional.into_iter().flatten()).filter(|it| **it != Value::Bool(false));
            hints.extend(allowed.map(|schema| Hint { schema, role }));
            needed |= schema.contains_key("minProperties") || role != HintRole::Branch && limits_keys(schema);
        }
        let names = self.stated(from, "propertyNames");
        let unevaluated = self.stated(from, "unevaluatedProperties");
        if all.is_empty() {
            either.extend(
                hints.drain(..).map(|hint| if hint.role == HintRole::Branch { hint.schema } else { &ANYTHING }),
            );
            either.extend(&unevaluated);
            let counted = !self.stated(from, "minProperties").is_empty() || from.needs_extra;
            let ruled = !unevaluated.is_empty() || !self.stated(from, "additionalProperties").is_empty();
            if !ruled && (needed && (counted || !typed) || !typed && !names.is_empty()) {
                either.push(&ANYTHING);
            }
            if either.is_empty() {
                return None;
            }
        }
        let mut seen = HashSet::new();
        either.retain(|schema| seen.insert(std::ptr::from_ref(*schema)));
        let base = self.conjoin(&all, &hints);
        let value = self.link_either(base, &either);
        let mut key = self.conjoin(&names, &[]);
        key.restrict(Kinds::STRING);
        let key = self.link_either(key, &[]);
        (key.to != NEVER && value.to != NEVER).then_some((key, value))
    }

    fn members(&self, schema: &'a Keywords, keyword: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        let members = self.document.get(schema, keyword).and_then(Value::as_object);
        members.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    fn keys(&self, schema: &'a Keywords, keyword: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.members(schema, keyword).map(|(name, _)| name)
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    listed(list).iter().filter_map(Value::as_str)
}

/// Whether one more key, of any name, can make a value fail `schema`.
fn limits_keys(schema: &Keywords) -> bool {
    ["maxProperties", "propertyNames", "additionalProperties", "unevaluatedProperties"]
        .iter()
        .any(|it| schema.contains_key(*it))
}

fn says_something(schema: &Value) -> bool {
    schema != &ANYTHING && !schema.as_object().is_some_and(Keywords::is_empty)
}
