//! Turns a conjunction into a flat union, splitting each `anyOf` and `oneOf` into its branches or merging them.

use std::collections::HashSet;

use serde_json::Value;

use super::conjunction::{Conjunction, Hint, HintRole, MAX_DEPTH, listed};
use super::{Container, NEVER, Rule, Shape, ShapeBuilder, ShapeForm, ShapeId, ShapeRef, outline};
use crate::schema::document::{address, constrains};
use crate::schema::kinds::Kinds;

/// Unions that apply to the same value multiply. Past this many combinations the rest are merged.
const MAX_COMBINATIONS: usize = 32;

#[derive(Default)]
pub struct Members<'a> {
    pub links: Vec<ShapeRef<'a>>,
    /// Types of which every value is allowed.
    free: Kinds,
    /// A `oneOf` was split whose branches might overlap.
    exclusive: bool,
}

impl<'a> ShapeBuilder<'a, '_> {
    /// Links to the shape of a value that meets `base` and, if any are given, one of `either`.
    pub(super) fn link_either(&mut self, mut base: Conjunction<'a>, either: &[&'a Value]) -> ShapeRef<'a> {
        if let [only] = either {
            self.include(&mut base, only, 0);
        }
        let either = if either.len() > 1 { either } else { &[] };
        let annotations = std::mem::take(&mut base.annotations);
        let mut key = base.key();
        key.extend(either.iter().map(|schema| address(*schema)).chain([usize::MAX]));
        let key = (base.kinds(), key);
        if let Some(&to) = self.known.get(&key) {
            return ShapeRef { to, annotations };
        }
        let mut members = Members::default();
        for schema in either {
            let branch = self.branch(&base, &[schema]);
            self.expand(branch, either.len(), 0, &mut members);
        }
        let name = base.name;
        let sources = base.parts.iter().copied().chain(base.unions.iter().map(|union| union.schema)).collect();
        if either.is_empty() {
            self.expand(base, 1, 0, &mut members);
        }
        let mut link = self.unite(members, Shape { name, sources, ..Shape::new(ShapeForm::Never, Kinds::NONE) });
        if link.annotations.is_empty() {
            self.known.insert(key, link.to);
        }
        link.annotations.splice(0..0, annotations);
        link
    }

    fn branch(&mut self, base: &Conjunction<'a>, schemas: &[&'a Value]) -> Conjunction<'a> {
        self.steps += base.weight();
        let mut branch = base.clone();
        branch.name = None;
        if !self.exhausted() {
            schemas.iter().for_each(|schema| self.include(&mut branch, schema, 0));
        }
        branch
    }

    fn expand(&mut self, mut from: Conjunction<'a>, combinations: usize, depth: usize, into: &mut Members<'a>) {
        if from.kinds() == Kinds::NONE {
            return;
        }
        if self.exhausted() {
            into.free = into.free | from.kinds();
            return;
        }
        if from.unions.is_empty() {
            return self.leaves(from, into);
        }
        let union = from.unions.remove(0);
        let schemas = listed(&union.schema[union.keyword]);
        let alone: Vec<_> =
            schemas.iter().map_while(|schema| (!self.exhausted()).then(|| self.conjoin(&[schema], &[]))).collect();
        let outlines: Vec<_> = alone.iter().map(|branch| self.outline(branch, from.kinds())).collect();
        // Only a union that meets another union, or is met by one, multiplies anything.
        let product = if from.unions.is_empty() && from.parts.is_empty() { 1 } else { combinations * schemas.len() };
        let too_many = combinations > 1 && product > MAX_COMBINATIONS || depth > MAX_DEPTH;
        if from.single || too_many || self.reads_better_merged(&from, &outlines) || self.exhausted() {
            if !self.exhausted() && alone.iter().all(|branch| branch.stated.is_some()) {
                from.restrict(alone.iter().map(Conjunction::kinds).collect());
            }
            // What is left of a long list of unions would otherwise be merged one stack frame at a time.
            let rest = if depth > MAX_DEPTH { std::mem::take(&mut from.unions) } else { Vec::new() };
            for union in [union].into_iter().chain(rest) {
                let branches = listed(&union.schema[union.keyword]);
                from.hints.extend(branches.iter().map(|schema| Hint { schema, role: HintRole::Branch }));
                from.merged.push(union);
            }
            return self.expand(from, combinations, depth + 1, into);
        }
        let exclusive = union.keyword == "oneOf";
        for (schema, ours) in schemas.iter().zip(&outlines) {
            let mut branch = self.branch(&from, &[schema]);
            if let Some(ours) = ours.as_ref().filter(|_| exclusive && !self.exhausted()) {
                for theirs in outlines.iter().flatten().filter(|it| !std::ptr::eq(ours, *it) && !ours.tagged_apart(it))
                {
                    into.exclusive = true;
                    // Without its undeclared keys, such a value could come to match the other branch too.
                    branch.needs_extra |= theirs.required.is_subset(&ours.required);
                }
            }
            self.expand(branch, product, depth + 1, into);
        }
        if !exclusive && !self.rules.lenient {
            for together in outline::overlaps(schemas, &outlines) {
                let mut branch = self.branch(&from, &together);
                branch.restrict(Kinds::OBJECT);
                self.expand(branch, product, depth + 1, into);
            }
        }
    }

    /// One shape for each type that a conjunction without unions allows.
    fn leaves(&mut self, from: Conjunction<'a>, into: &mut Members<'a>) {
        if let Some(values) = self.literals(&from) {
            return self.literal_leaves(&from, values, into);
        }
        let kinds = from.stated.unwrap_or_else(|| self.implied_kinds(&from));
        // A tool's author meant the implied type. A deliverable has to allow whatever its schema does.
        if from.stated.is_none() && (kinds == Kinds::NONE || !self.rules.lenient) {
            into.free = into.free | !kinds;
        }
        if kinds == Kinds::NONE && !(from.parts.is_empty() && from.merged.is_empty()) {
            // Only `not` or `if` is here, which must still be put into words.
            let annotations = from.parts.iter().copied().chain(from.merged.iter().map(|it| it.schema)).collect();
            into.links.push(ShapeRef { to: NEVER, annotations });
        }
        for kind in kinds.each() {
            let key = (kind, from.key());
            let to = self.known.get(&key).copied().unwrap_or_else(|| self.leaf(&from, kind));
            self.known.insert(key, to);
            into.links.push(ShapeRef { to, annotations: from.annotations.clone() });
        }
    }

    /// The types that an untyped schema's keywords speak of.
    fn implied_kinds(&mut self, from: &Conjunction<'a>) -> Kinds {
        let document = self.document;
        let of =
            |schema| document.keywords(schema).map(|(keyword, _)| constrains(keyword)).filter(|it| *it != Kinds::ALL);
        let hinted: Kinds = self.possibilities(from).into_iter().flat_map(|(schema, _)| of(schema)).collect();
        from.parts.iter().flat_map(|part| of(part)).collect::<Kinds>() | hinted & Kinds::OBJECT
    }

    fn leaf(&mut self, from: &Conjunction<'a>, kind: Kinds) -> ShapeId {
        let container = kind.meets(Kinds::CONTAINER);
        let form = if container { ShapeForm::Opaque } else { ShapeForm::Scalar(Vec::new()) };
        let rules = self.rules_of(from, kind);
        let id = self.add(Shape { sources: from.parts.clone(), rules, name: from.name, ..Shape::new(form, kind) });
        if container {
            self.unfilled.push_back((id, Container::Schemas(Box::new(from.clone()))));
        }
        id
    }

    pub(super) fn rules_of(&mut self, from: &Conjunction<'a>, kind: Kinds) -> Vec<Rule<'a>> {
        let mut rules = from.merged.clone();
        for &schema in &from.parts {
            self.steps += schema.len();
            let keywords = self.document.keywords(schema).map(|(keyword, _)| keyword);
            rules.extend(keywords.filter(|it| constrains(it).meets(kind)).map(|keyword| Rule { keyword, schema }));
        }
        rules
    }

    /// The members as one shape, which takes its name and sources from `whole`.
    fn unite(&mut self, members: Members<'a>, mut whole: Shape<'a>) -> ShapeRef<'a> {
        let Members { links, free, exclusive } = members;
        let (unformed, mut links): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.to == NEVER);
        let unformed = unformed.into_iter().flat_map(|link| link.annotations).collect();
        if free == Kinds::ALL && (links.is_empty() || self.rules.lenient) {
            return ShapeRef { to: self.anything(), annotations: unformed };
        }
        links.extend(self.free_members(free));
        let mut seen = HashSet::new();
        links.retain(|link| seen.insert(link.to));
        let mut members = self.join_literals(links);
        if members.len() < 2 {
            return members.pop().unwrap_or(ShapeRef::bare(NEVER));
        }
        whole.kinds = members.iter().map(|member| self.shapes[member.to].kinds).collect();
        whole.form = ShapeForm::Union { members, exclusive };
        ShapeRef { to: self.add(whole), annotations: unformed }
    }
}
