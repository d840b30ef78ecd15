//! The caller's schema in normal form: a graph of flat unions over single-typed shapes, with every
//! reference followed and every `allOf` merged.
//!
//! A shape allows at least what its schema allows, undeclared keys aside. What it cannot express
//! stays attached as [`Rule`]s, to be put into words.

mod array;
mod conjunction;
mod object;
mod outline;
mod scalar;
mod union;

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use self::conjunction::{Conjunction, Hint};
use super::check::Checker;
use super::document::{Document, Keywords};
use super::kinds::Kinds;
use super::rules::Rules;

/// Combinators can multiply without end, so building stops at these and leaves the rest opaque.
const MAX_SHAPES: usize = 12_000;
const MAX_STEPS: usize = 400_000;

pub type ShapeId = usize;

pub struct Shape<'a> {
    pub form: ShapeForm<'a>,
    pub kinds: Kinds,
    /// The subschemas that it was made from, whose annotations describe it.
    pub sources: Vec<&'a Keywords>,
    pub rules: Vec<Rule<'a>>,
    /// The name of the definition that it came from.
    pub name: Option<&'a str>,
    /// It stands for values of which the schema says nothing.
    pub free: bool,
}

pub enum ShapeForm<'a> {
    /// No value is valid.
    Never,
    /// Any value at all, for a provider that takes an untyped node.
    Any,
    /// A value whose structure is not spelt out.
    Opaque,
    /// With the allowed values, if they are listed.
    Scalar(Vec<Literal<'a>>),
    Array {
        prefix: Vec<ShapeRef<'a>>,
        required: usize,
        rest: Option<ShapeRef<'a>>,
    },
    Object(Object<'a>),
    /// Two or more shapes, none of them a union.
    Union {
        members: Vec<ShapeRef<'a>>,
        exclusive: bool,
    },
}

#[derive(Clone)]
pub struct Literal<'a> {
    pub value: &'a Value,
    /// Subschemas that describe this value alone.
    pub annotations: Vec<&'a Keywords>,
}

#[derive(Default)]
pub struct Object<'a> {
    pub fields: Vec<ShapeField<'a>>,
    /// The keys and values of members that are not fields, where they have to travel.
    pub extra: Option<(ShapeRef<'a>, ShapeRef<'a>)>,
    /// The schema allows keys that it says nothing about.
    pub open: bool,
}

pub struct ShapeField<'a> {
    pub name: &'a str,
    pub value: ShapeRef<'a>,
    pub required: bool,
    /// Only some branch or condition declares it.
    pub conditional: bool,
}

/// One use of a shape, with the annotations written at that use.
#[derive(Clone)]
pub struct ShapeRef<'a> {
    pub to: ShapeId,
    pub annotations: Vec<&'a Keywords>,
}

impl ShapeRef<'_> {
    fn bare(to: ShapeId) -> Self {
        Self { to, annotations: Vec::new() }
    }
}

/// A keyword that a shape's form does not express.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub keyword: &'a str,
    pub schema: &'a Keywords,
}

impl<'a> Shape<'a> {
    fn new(form: ShapeForm<'a>, kinds: Kinds) -> Self {
        Self { form, kinds, sources: Vec::new(), rules: Vec::new(), name: None, free: false }
    }

    fn free(form: ShapeForm<'a>, kinds: Kinds) -> Self {
        Self { free: true, ..Self::new(form, kinds) }
    }

    /// The shapes directly inside this one, each with whether it is an optional property.
    pub fn children(&self) -> Vec<(ShapeId, bool)> {
        match &self.form {
            ShapeForm::Array { prefix, rest, .. } => prefix.iter().chain(rest).map(|item| (item.to, false)).collect(),
            ShapeForm::Object(object) => {
                let extra = object.extra.iter().flat_map(|(key, value)| [(key.to, false), (value.to, false)]);
                object.fields.iter().map(|field| (field.value.to, !field.required)).chain(extra).collect()
            }
            ShapeForm::Union { members, .. } => members.iter().map(|member| (member.to, false)).collect(),
            _ => Vec::new(),
        }
    }
}

/// Every shape in the document, and the link to its root.
pub fn build<'a>(document: &Document<'a>, rules: &Rules) -> (Vec<Shape<'a>>, ShapeRef<'a>) {
    let mut builder = ShapeBuilder {
        document,
        rules,
        shapes: vec![Shape::new(ShapeForm::Never, Kinds::NONE)],
        known: HashMap::new(),
        free: HashMap::new(),
        unfilled: VecDeque::new(),
        patterns: HashMap::new(),
        steps: 0,
    };
    let mut root = builder.conjoin(&[document.root], &[]);
    root.restrict(Kinds::OBJECT);
    // No provider takes a union as a tool's parameters.
    root.single = rules.lenient;
    let mut root = builder.link_either(root, &[]);
    if root.to == NEVER {
        root.to = builder.add(Shape::new(ShapeForm::Object(Object::default()), Kinds::OBJECT));
    }
    while let Some((id, content)) = builder.unfilled.pop_front() {
        builder.fill(id, content);
    }
    (builder.shapes, root)
}

const NEVER: ShapeId = 0;

/// What an array or object is made from. It waits in a queue, so that a long chain of references needs no deep stack.
enum Container<'a> {
    Schemas(Box<Conjunction<'a>>),
    Literal(&'a Value),
}

struct ShapeBuilder<'a, 'b> {
    document: &'b Document<'a>,
    rules: &'b Rules,
    shapes: Vec<Shape<'a>>,
    /// Shapes by what they were made from. Finding a shape here again is what closes a cycle.
    known: HashMap<(Kinds, Vec<usize>), ShapeId>,
    /// Shapes that only have a type.
    free: HashMap<Kinds, ShapeId>,
    unfilled: VecDeque<(ShapeId, Container<'a>)>,
    patterns: HashMap<&'a str, Option<Checker>>,
    steps: usize,
}

impl<'a> ShapeBuilder<'a, '_> {
    fn add(&mut self, shape: Shape<'a>) -> ShapeId {
        self.steps += 1 + shape.sources.len();
        self.shapes.push(shape);
        self.shapes.len() - 1
    }

    fn exhausted(&self) -> bool {
        self.steps > MAX_STEPS || self.shapes.len() > MAX_SHAPES
    }

    /// Links to the shape of a value that meets every schema in `all`.
    fn link(&mut self, all: &[&'a Value], hints: &[Hint<'a>]) -> ShapeRef<'a> {
        let conjunction = self.conjoin(all, hints);
        self.link_either(conjunction, &[])
    }

    /// Gives an array or object its form. It stays opaque if that takes more steps than are left.
    fn fill(&mut self, id: ShapeId, content: Container<'a>) {
        if self.exhausted() {
            return;
        }
        let form = match content {
            Container::Literal(value) => Some(self.literal_form(value)),
            Container::Schemas(from) if self.shapes[id].kinds == Kinds::ARRAY => self.array(&from),
            Container::Schemas(from) => self.object(&from).map(ShapeForm::Object),
        };
        self.shapes[id].form = form.unwrap_or(ShapeForm::Opaque);
    }
}
