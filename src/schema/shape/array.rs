//! The items of an array, from every schema that applies to it.

use serde_json::Value;

use super::conjunction::{Conjunction, Hint, HintRole, count, listed};
use super::{NEVER, ShapeBuilder, ShapeForm};
use crate::schema::document::Keywords;

/// What one schema says of items, in either the old or the 2020-12 spelling.
struct Items<'a> {
    prefix: &'a [Value],
    rest: Option<&'a Value>,
}

impl<'a> Items<'a> {
    fn at(&self, position: usize) -> Option<&'a Value> {
        self.prefix.get(position).or(self.rest)
    }
}

impl<'a> ShapeBuilder<'a, '_> {
    pub(super) fn array(&mut self, from: &Conjunction<'a>) -> Option<ShapeForm<'a>> {
        let possible = self.possibilities(from);
        let mut certain: Vec<_> = from.parts.iter().map(|part| self.items(part)).collect();
        let mut hinted: Vec<_> = possible.iter().map(|(schema, role)| (self.items(schema), *role)).collect();
        let contained = from.parts.iter().chain(possible.iter().map(|(schema, _)| schema));
        let contained = contained.filter_map(|schema| self.document.get(schema, "contains"));
        hinted.extend(contained.map(|schema| (Items { prefix: &[], rest: Some(schema) }, HintRole::Condition)));
        hinted.retain(|(items, _)| items.at(0).is_some());

        let length = certain.iter().map(|items| items.prefix.len()).max().unwrap_or(0);
        let leftovers_known = hinted.is_empty() && certain.iter().all(|items| items.rest.is_none());
        // Only the outermost `unevaluatedItems` sees what all the others evaluated, so one alone can be relied on.
        let unevaluated = match self.stated(from, "unevaluatedItems")[..] {
            [only] if leftovers_known => Some(only),
            _ => None,
        };
        let most = self.stated(from, "maxItems").into_iter().filter_map(count).min().unwrap_or(usize::MAX);
        let fewest = self.stated(from, "minItems").into_iter().filter_map(count).max().unwrap_or(0);

        let mut prefix = Vec::new();
        for position in 0..most.min(length + 1) {
            self.steps += certain.len() + hinted.len();
            if self.exhausted() {
                return None;
            }
            let beyond = position == length;
            if beyond {
                certain.push(Items { prefix: &[], rest: unevaluated });
            }
            let all: Vec<_> = certain.iter().filter_map(|items| items.at(position)).collect();
            let mut hints = Vec::new();
            for (items, role) in &hinted {
                let later = items.prefix.get(position + 1..).filter(|_| beyond).unwrap_or_default();
                let schemas = items.at(position).into_iter().chain(later).chain(items.rest.filter(|_| beyond));
                hints.extend(schemas.map(|schema| Hint { schema, role: *role }));
            }
            let item = self.link(&all, &hints);
            if item.to == NEVER {
                break;
            }
            prefix.push(item);
        }
        let rest = if prefix.len() > length { prefix.pop() } else { None };
        Some(ShapeForm::Array { required: fewest.min(prefix.len()), prefix, rest })
    }

    fn items(&self, schema: &'a Keywords) -> Items<'a> {
        let get = |keyword| self.document.get(schema, keyword);
        match get("items") {
            Some(Value::Array(prefix)) => Items { prefix, rest: get("additionalItems") },
            rest => Items { prefix: get("prefixItems").map_or(&[], listed), rest },
        }
    }
}
