//! What a schema says about one place in a value.

use indexmap::IndexSet;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use smallvec::SmallVec;

/// How many subschemas are consulted for one place, which also ends reference cycles.
const MAX_PARTS: usize = 48;
const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// What `x-source` says of a part of the value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provenance {
    /// It must have been seen.
    Quoted,
    /// It is the model's own, and is not checked.
    Judged,
}

impl Provenance {
    pub const KEYWORD: &str = "x-source";

    /// Other tools use this keyword too, so only a near miss is refused. Ignoring it would drop a rule in silence.
    pub fn is_misspelt(name: &Value) -> bool {
        let is_near = |name: String| ["quoted", "judged"].iter().any(|own| strsim::levenshtein(own, &name) <= 2);
        Self::named(name).is_none() && name.as_str().is_some_and(|name| is_near(name.trim().to_lowercase()))
    }

    fn named(name: &Value) -> Option<Self> {
        match name.as_str()? {
            "quoted" => Some(Self::Quoted),
            "judged" => Some(Self::Judged),
            _ => None,
        }
    }
}

/// The subschemas that may apply at one place, the most particular first.
#[derive(Clone)]
pub struct Outline<'s> {
    root: &'s Value,
    parts: SmallVec<[&'s Value; 4]>,
    /// How many of the parts stand at the place itself, rather than behind a reference or in a branch.
    own: usize,
}

/// The subschema that `part` refers to.
fn referent<'s>(root: &'s Value, part: &Value) -> Option<&'s Value> {
    root.pointer(&percent_decode_str(part["$ref"].as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The same as `get`. A subschema has so few keywords that comparing them is quicker than hashing.
fn keyword<'s>(part: &'s Value, name: &str) -> Option<&'s Value> {
    part.as_object()?.iter().find_map(|(own, value)| (own == name).then_some(value))
}

impl<'s> Outline<'s> {
    pub fn root(root: &'s Value, value: &Value) -> Self {
        Self::expand(root, SmallVec::from_slice(&[root]), value)
    }

    /// Follows references and combinators, less the branches whose constants `value` contradicts.
    fn expand(root: &'s Value, mut parts: SmallVec<[&'s Value; 4]>, value: &Value) -> Self {
        let fits = |branch: &&'s Value| {
            let properties = referent(root, branch).unwrap_or(branch)["properties"].as_object().into_iter().flatten();
            let mut constants = properties.filter_map(|(name, rule)| Some((rule.get("const")?, value.get(name)?)));
            constants.all(|(wanted, given)| wanted == given)
        };
        let (own, mut at) = (parts.len(), 0);
        while let Some(&part) = parts.get(at) {
            let branches = BRANCHES.into_iter().filter_map(|word| keyword(part, word)?.as_array()).flatten();
            let (target, room) =
                (keyword(part, "$ref").and_then(|_| referent(root, part)), MAX_PARTS.saturating_sub(parts.len()));
            parts.extend(target.into_iter().chain(branches.filter(fits)).take(room));
            at += 1;
        }
        Self { root, parts, own }
    }

    pub(super) fn keyword(&self, name: &str) -> impl Iterator<Item = &'s Value> {
        self.parts.iter().filter_map(move |part| keyword(part, name))
    }

    pub fn item(&self, index: usize, value: &Value) -> Self {
        let rule = |part: &&'s Value| {
            let items = keyword(part, "items");
            let placed = keyword(part, "prefixItems").or(items).and_then(|placed| placed.get(index));
            placed.or(items.filter(|items| items.is_object()))
        };
        Self::expand(self.root, self.parts.iter().filter_map(rule).collect(), value)
    }

    /// Of a property that the schema lists.
    pub fn declared(&self, name: &str, value: &Value) -> Option<Self> {
        let parts: SmallVec<_> = self.keyword("properties").filter_map(|all| all.get(name)).collect();
        (!parts.is_empty()).then(|| Self::expand(self.root, parts, value))
    }

    /// Of an entry of a map, whichever pattern its key has.
    pub fn entry(&self, value: &Value) -> Self {
        let patterned = self.keyword("patternProperties").filter_map(Value::as_object).flat_map(|all| all.values());
        let rules = self.keyword("additionalProperties").chain(patterned).filter(|rule| rule.is_object());
        Self::expand(self.root, rules.take(MAX_PARTS).collect(), value)
    }

    pub fn member(&self, name: &str, value: &Value) -> Self {
        self.declared(name, value).unwrap_or_else(|| self.entry(value))
    }

    /// The properties that the schema lists here.
    pub fn names(&self) -> IndexSet<&'s str> {
        let listed = self.keyword("properties").filter_map(Value::as_object);
        listed.flat_map(|all| all.keys().map(String::as_str)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// A keyword's value, such as the description.
    pub fn text(&self, name: &str) -> Option<&'s str> {
        self.keyword(name).find_map(Value::as_str).filter(|text| !text.trim().is_empty())
    }

    /// A title behind a reference names the type, not this place.
    pub fn own_title(&self) -> Option<&'s str> {
        self.parts[..self.own].iter().find_map(|part| part["title"].as_str())
    }

    pub fn is_choice(&self) -> bool {
        self.keyword("enum").next().is_some()
    }

    /// Whether the schema itself spells out this value. Another branch may allow any.
    pub fn is_fixed(&self, value: &Value) -> bool {
        let mut choices = self.keyword("enum").filter_map(Value::as_array).flatten().chain(self.keyword("const"));
        choices.any(|choice| choice == value || choice.is_number() && choice.as_f64() == value.as_f64())
    }

    pub fn provenance(&self) -> Option<Provenance> {
        self.keyword(Provenance::KEYWORD).find_map(Provenance::named)
    }
}
