//! Refuses a schema that no value could be checked against cheaply, before the validator sees it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::schema::document::{Applies, Document, REFERENCES, address, subschemas};
use crate::schema::text::clip;
use crate::schema::{Provenance, SchemaError, pattern};

/// Subschemas that one value may have to be checked against. Only reuse gets a 64 KiB schema past this.
const MAX_APPLICATIONS: u64 = 25_000;
/// References and combinators that may be stacked on one value.
const MAX_DEPTH: usize = 64;
const MAX_PATTERN_WEIGHT: u64 = 500_000;

/// Returns the weight of the schema's patterns.
pub fn review(document: &Document<'_>) -> Result<u64, SchemaError> {
    let mut review = Review { document, costs: HashMap::new(), pending: vec![document.root], patterns: HashSet::new() };
    while let Some(schema) = review.pending.pop() {
        review.cost(schema, 0)?;
    }
    let weight = review.patterns.into_iter().map(pattern::weight).fold(0, u64::saturating_add);
    if weight > MAX_PATTERN_WEIGHT {
        return Err(SchemaError::TooCostly("its patterns repeat too much; use minLength and maxLength for lengths"));
    }
    Ok(weight)
}

#[derive(Clone, Copy)]
struct Cost {
    applications: u64,
    depth: usize,
}

struct Review<'a, 'b> {
    document: &'b Document<'a>,
    /// Nothing while a subschema is still being added up.
    costs: HashMap<usize, Option<Cost>>,
    pending: Vec<&'a Value>,
    patterns: HashSet<&'a str>,
}

impl<'a> Review<'a, '_> {
    /// What `schema` applies to the very value it is given.
    fn cost(&mut self, schema: &'a Value, depth: usize) -> Result<Cost, SchemaError> {
        const TOO_DEEP: SchemaError = SchemaError::TooCostly("it stacks more than 64 references and combinators");
        let mut total = Cost { applications: 1, depth: 0 };
        let Some(keywords) = schema.as_object() else { return Ok(total) };
        match self.costs.get(&address(schema)) {
            Some(known) => return known.ok_or(SchemaError::Loop),
            None if depth > MAX_DEPTH => return Err(TOO_DEEP),
            None => self.costs.insert(address(schema), None),
        };
        if let Some(name) = keywords.get(Provenance::KEYWORD).filter(|name| Provenance::is_misspelt(name)) {
            return Err(SchemaError::Provenance(clip(&name.to_string(), 80)));
        }
        let document = self.document;
        for (keyword, value) in document.keywords(keywords) {
            match (keyword, value) {
                ("pattern", Value::String(pattern)) => self.patterns.extend([pattern.as_str()]),
                ("patternProperties", Value::Object(all)) => self.patterns.extend(all.keys().map(String::as_str)),
                _ => {}
            }
            let applied = match subschemas(keyword, value) {
                Some((Applies::InPlace, applied)) => applied,
                Some((Applies::Within, inner)) => {
                    self.pending.extend(inner);
                    continue;
                }
                None if REFERENCES.contains(&keyword) => {
                    let unresolved = || SchemaError::Reference(clip(&value.to_string(), 200));
                    vec![document.target(value).ok_or_else(unresolved)?]
                }
                None => continue,
            };
            for schema in applied {
                let cost = self.cost(schema, depth + 1)?;
                total.applications += cost.applications;
                total.depth = total.depth.max(cost.depth + 1);
            }
        }
        if total.depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        if total.applications > MAX_APPLICATIONS {
            return Err(SchemaError::TooCostly("its references apply more than 25,000 subschemas to a single value"));
        }
        self.costs.insert(address(schema), Some(total));
        Ok(total)
    }
}
