//! How the object branches of a union relate to each other, at a glance.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::ShapeBuilder;
use super::conjunction::{Conjunction, listed};
use crate::schema::kinds::{Kinds, identity};

pub struct BranchOutline<'a> {
    /// The branch stands on its own, and is not just a condition on its parent.
    whole: bool,
    closed: bool,
    declared: HashSet<&'a str>,
    pub required: HashSet<&'a str>,
    /// Properties with listed values.
    tags: HashMap<&'a str, HashSet<String>>,
}

impl BranchOutline<'_> {
    pub fn tagged_apart(&self, other: &Self) -> bool {
        self.tags.iter().any(|(name, ours)| other.tags.get(name).is_some_and(|theirs| ours.is_disjoint(theirs)))
    }

    /// Whether one value can match both, with keys that neither alone could carry.
    fn complements(&self, other: &Self) -> bool {
        let nested = self.declared.is_subset(&other.declared) || other.declared.is_subset(&self.declared);
        !(self.closed || other.closed || nested || self.tagged_apart(other))
    }
}

/// The groups of an `anyOf`'s branches that a value may be meant to match at once, as in "an email, a phone, or both".
///
/// Branches that are references are a generator's "one of these classes", where a mixture would only confuse.
pub fn overlaps<'a>(schemas: &'a [Value], outlines: &[Option<BranchOutline<'a>>]) -> Vec<Vec<&'a Value>> {
    let written_here = schemas.iter().zip(outlines).filter(|(schema, _)| schema.get("$ref").is_none());
    let objects: Vec<_> = written_here.filter_map(|(schema, outline)| Some((schema, outline.as_ref()?))).collect();
    let groups: &[&[usize]] = match objects.len() {
        2 => &[&[0, 1]],
        3 => &[&[0, 1], &[0, 2], &[1, 2], &[0, 1, 2]],
        _ => &[],
    };
    let mixes = |group: &&&[usize]| {
        group.iter().all(|&one| group.iter().all(|&other| one == other || objects[one].1.complements(objects[other].1)))
    };
    groups.iter().filter(mixes).map(|group| group.iter().map(|&index| objects[index].0).collect()).collect()
}

impl<'a> ShapeBuilder<'a, '_> {
    /// Nothing for a branch that cannot be an object.
    pub(super) fn outline(&mut self, branch: &Conjunction<'a>, within: Kinds) -> Option<BranchOutline<'a>> {
        let listed_values = self.literals(branch);
        let lists_no_object = listed_values.as_ref().is_some_and(|values| !values.iter().any(|it| it.is_object()));
        if !(branch.kinds() & within).has(Kinds::OBJECT) || lists_no_object {
            return None;
        }
        let (mut declared, mut tags) = (HashSet::new(), HashMap::new());
        for (name, schema) in self.stated(branch, "properties").into_iter().filter_map(Value::as_object).flatten() {
            if self.exhausted() {
                break;
            }
            declared.insert(name.as_str());
            let property = self.conjoin(&[schema], &[]);
            if let Some(values) = self.literals(&property) {
                tags.insert(name.as_str(), values.into_iter().map(identity).collect());
            }
        }
        let required: HashSet<_> =
            self.stated(branch, "required").into_iter().flat_map(listed).filter_map(Value::as_str).collect();
        self.steps += required.len();
        let closes = |keyword| self.stated(branch, keyword).contains(&&Value::Bool(false));
        Some(BranchOutline {
            whole: branch.stated.is_some() || !branch.unions.is_empty() || declared.is_empty() && required.is_empty(),
            closed: closes("additionalProperties") || closes("unevaluatedProperties") || listed_values.is_some(),
            declared,
            required,
            tags,
        })
    }

    /// Branches that only add conditions to one object ("give `a` or `b`") would each repeat all of it.
    pub(super) fn reads_better_merged(
        &mut self,
        base: &Conjunction<'a>,
        outlines: &[Option<BranchOutline<'a>>],
    ) -> bool {
        let objects: Vec<_> = outlines.iter().flatten().collect();
        if objects.len() < 2 || objects.len() < outlines.len() && base.kinds() != Kinds::OBJECT {
            return false;
        }
        self.steps += objects.len() * objects.len() / 16;
        let tagged =
            |(index, ours): (usize, &&BranchOutline)| objects[..index].iter().all(|other| ours.tagged_apart(other));
        let conditions = objects.iter().all(|it| !it.whole) || !self.stated(base, "properties").is_empty();
        conditions && !self.exhausted() && !objects.iter().enumerate().all(tagged)
    }
}
