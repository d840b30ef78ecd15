//! Shapes with no schema inside them: listed values, and values that are free-form.

use std::collections::HashSet;

use serde_json::Value;

use super::conjunction::{Conjunction, listed};
use super::union::Members;
use super::{Container, Literal, Object, Shape, ShapeBuilder, ShapeField, ShapeForm, ShapeId, ShapeRef};
use crate::schema::kinds::{Kinds, identity};
use crate::schema::rules::Recursion;

impl<'a> ShapeBuilder<'a, '_> {
    /// The values that every `enum` and `const` allows, if there is any such keyword.
    pub(super) fn literals(&mut self, from: &Conjunction<'a>) -> Option<Vec<&'a Value>> {
        let constants = self.stated(from, "const").into_iter().map(std::slice::from_ref);
        let mut lists = constants.chain(self.stated(from, "enum").into_iter().filter(|it| it.is_array()).map(listed));
        let first = lists.next()?;
        self.steps += first.len();
        let mut values: Vec<_> = first.iter().filter(|value| from.kinds().admits(value)).collect();
        for list in lists {
            self.steps += list.len() + values.len();
            let allowed: HashSet<_> = list.iter().map(identity).collect();
            values.retain(|value| Kinds::CONTAINER.admits(value) || allowed.contains(&identity(value)));
        }
        Some(values)
    }

    pub(super) fn literal_leaves(&mut self, from: &Conjunction<'a>, values: Vec<&'a Value>, into: &mut Members<'a>) {
        let present: Kinds = values.iter().map(|value| Kinds::of(value)).collect();
        let fractions = present.meets(Kinds::NUMBER & !Kinds::INTEGER);
        let present = if fractions { present | Kinds::NUMBER } else { present };
        let mut leaves = Vec::new();
        for kind in (present & !Kinds::CONTAINER).each() {
            let of_kind = values.iter().filter(|value| kind.admits(value) && !value.is_null());
            let literals = of_kind.map(|value| Literal { value, annotations: Vec::new() }).collect();
            let rules = self.rules_of(from, kind);
            leaves.push(self.add(Shape { rules, ..Shape::new(ShapeForm::Scalar(literals), kind) }));
        }
        leaves.extend(values.iter().filter(|value| Kinds::CONTAINER.admits(value)).map(|value| self.literal(value)));
        for to in leaves {
            self.steps += from.weight();
            if self.exhausted() {
                into.links.push(ShapeRef::bare(to));
                continue;
            }
            self.shapes[to].sources.clone_from(&from.parts);
            self.shapes[to].name = from.name;
            into.links.push(ShapeRef { to, annotations: from.annotations.clone() });
        }
    }

    /// The shape of exactly one value.
    fn literal(&mut self, value: &'a Value) -> ShapeId {
        let kind = Kinds::of(value);
        if kind.meets(Kinds::CONTAINER) {
            let id = self.add(Shape::new(ShapeForm::Opaque, kind));
            self.unfilled.push_back((id, Container::Literal(value)));
            return id;
        }
        let literals = Vec::from_iter((!value.is_null()).then(|| Literal { value, annotations: Vec::new() }));
        self.add(Shape::new(ShapeForm::Scalar(literals), if value.is_f64() { Kinds::NUMBER } else { kind }))
    }

    pub(super) fn literal_form(&mut self, value: &'a Value) -> ShapeForm<'a> {
        let Value::Object(members) = value else {
            let prefix: Vec<_> = listed(value).iter().map(|item| ShapeRef::bare(self.literal(item))).collect();
            return ShapeForm::Array { required: prefix.len(), prefix, rest: None };
        };
        let field = |(name, value): (&'a String, &'a Value)| ShapeField {
            name,
            value: ShapeRef::bare(self.literal(value)),
            required: true,
            conditional: false,
        };
        ShapeForm::Object(Object { fields: members.iter().map(field).collect(), ..Object::default() })
    }

    /// Makes one enum of the members that only list values of one type, as in a `oneOf` of titled constants.
    pub(super) fn join_literals(&mut self, links: Vec<ShapeRef<'a>>) -> Vec<ShapeRef<'a>> {
        let listing = |shape: &Shape| {
            let only_lists = shape.rules.iter().all(|rule| matches!(rule.keyword, "type" | "enum" | "const"));
            (matches!(&shape.form, ShapeForm::Scalar(values) if !values.is_empty()) && only_lists)
                .then_some(shape.kinds)
        };
        let mut groups: Vec<(Option<Kinds>, Vec<ShapeRef>)> = Vec::new();
        for link in links {
            let kind = listing(&self.shapes[link.to]);
            match kind.and_then(|_| groups.iter_mut().find(|(other, _)| *other == kind)) {
                Some((_, group)) => group.push(link),
                None => groups.push((kind, vec![link])),
            }
        }
        let join = |(kind, mut group): (Option<Kinds>, Vec<ShapeRef<'a>>)| {
            let Some(kind) = kind.filter(|_| group.len() > 1) else { return group.remove(0) };
            // What every branch shares describes the whole enum, not each value.
            let sources = |link: &ShapeRef<'a>| [link.annotations.as_slice(), &self.shapes[link.to].sources].concat();
            let (mut shared, last) = (sources(&group[0]), sources(&group[group.len() - 1]));
            shared.retain(|source| last.iter().any(|other| std::ptr::eq(*source, *other)));
            let mut literals = Vec::new();
            for link in &group {
                let ShapeForm::Scalar(values) = &self.shapes[link.to].form else { continue };
                let mut own = sources(link);
                own.retain(|source| !shared.iter().any(|other| std::ptr::eq(*source, *other)));
                literals
                    .extend(values.iter().map(|it| Literal { value: it.value, annotations: std::mem::take(&mut own) }));
            }
            ShapeRef::bare(self.add(Shape { sources: shared, ..Shape::new(ShapeForm::Scalar(literals), kind) }))
        };
        groups.into_iter().map(join).collect()
    }

    /// The shape of any JSON value.
    pub(super) fn anything(&mut self) -> ShapeId {
        if let Some(&id) = self.free.get(&Kinds::ALL) {
            return id;
        }
        let id = self.add(Shape { name: Some("JsonValue"), ..Shape::free(ShapeForm::Any, Kinds::ALL) });
        self.free.insert(Kinds::ALL, id);
        if !self.rules.lenient {
            self.shapes[id].form = ShapeForm::Union { members: self.free_members(Kinds::ALL), exclusive: false };
        }
        id
    }

    /// Shapes that between them hold every value of the given types.
    pub(super) fn free_members(&mut self, kinds: Kinds) -> Vec<ShapeRef<'a>> {
        if self.rules.lenient || self.rules.recursion == Recursion::Free {
            return kinds.each().map(|kind| ShapeRef::bare(self.free(kind))).collect();
        }
        // Nesting of any depth needs recursion. Scalars and lists of strings, the common cases, do not.
        let spelt_out = (kinds & !Kinds::OBJECT).each();
        let mut members: Vec<_> = spelt_out.map(|kind| ShapeRef::bare(self.free(kind))).collect();
        if kinds.meets(Kinds::CONTAINER) {
            members.push(ShapeRef::bare(self.add(Shape::free(ShapeForm::Opaque, kinds & Kinds::CONTAINER))));
        }
        members
    }

    pub(super) fn free(&mut self, kind: Kinds) -> ShapeId {
        if let Some(&id) = self.free.get(&kind) {
            return id;
        }
        let id = self.add(Shape::free(ShapeForm::Scalar(Vec::new()), kind));
        self.free.insert(kind, id);
        if kind.meets(Kinds::CONTAINER) {
            let string = ShapeRef::bare(self.free(Kinds::STRING));
            let nests = self.rules.lenient || self.rules.recursion == Recursion::Free;
            let inner = if nests { ShapeRef::bare(self.anything()) } else { string.clone() };
            self.shapes[id].form = if kind == Kinds::ARRAY {
                ShapeForm::Array { prefix: Vec::new(), required: 0, rest: Some(inner) }
            } else {
                ShapeForm::Object(Object { extra: Some((string, inner)), ..Object::default() })
            };
        }
        id
    }
}
