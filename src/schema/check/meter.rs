//! A view of a JSON value that counts what the validator does with it.
//!
//! Some schemas make validation exponential in a value's depth, and the validator has no limit of
//! its own. Once the allowance is spent every array and object looks empty, so validation runs out
//! quickly and its result is thrown away.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique};
use serde_json::{Map, Number, Value};

/// Half of the smallest stack that a caller has.
const MAX_STACK: usize = 1 << 20;
/// Steps cannot see inside a regular expression, so the clock is the backstop for those.
const MAX_TIME: Duration = Duration::from_secs(2);

/// A step is about one visit to one value. Enough for tens of megabytes of real data.
const MAX_STEPS: usize = 50_000_000;
/// An error may copy its part of the value, which costs memory as well as time.
const STEPS_PER_COPY: usize = 100;

/// What is unusually costly about one schema.
#[derive(Clone, Copy, Debug)]
pub struct CostWeights {
    has_patterns: bool,
    /// An error also copies the keyword that was missed, if it is one of a few.
    steps_per_error: usize,
}

impl CostWeights {
    /// Names and data that look like keywords can only raise the estimate, so position is ignored.
    pub fn of(schema: &Value) -> Self {
        let mut weights = Self { has_patterns: false, steps_per_error: 1000 };
        let mut pending = vec![schema];
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            for (keyword, value) in value.as_object().into_iter().flatten() {
                weights.has_patterns |= keyword.starts_with("pattern");
                if matches!(keyword.as_str(), "not" | "pattern" | "required") {
                    weights.steps_per_error = weights.steps_per_error.max(value.to_string().len() * 25);
                }
                pending.push(value);
            }
        }
        weights
    }
}

thread_local! {
    static STEPS_PER_ERROR: Cell<usize> = const { Cell::new(0) };
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The result of `work`, unless it cost too much.
pub fn metered<T>(weights: CostWeights, work: impl FnOnce() -> T) -> Option<T> {
    STEPS.set(MAX_STEPS);
    STEPS_PER_ERROR.set(weights.steps_per_error);
    STACK_START.set(stack_position());
    DEADLINE.set(weights.has_patterns.then(|| Instant::now() + MAX_TIME));
    let result = work();
    (STEPS.get() > 0).then_some(result)
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Whether any allowance is left afterwards.
fn spend(steps: usize) -> bool {
    let too_deep = STACK_START.get().abs_diff(stack_position()) > MAX_STACK;
    STEPS.set(if too_deep { 0 } else { STEPS.get().saturating_sub(steps) });
    STEPS.get() > 0
}

/// Charges for text that a pattern may be about to search.
fn spend_on_match(text: &str) -> bool {
    let late = DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline);
    spend(if late { usize::MAX } else { 1 + text.len() / 32 })
}

/// Charges for going through all of `value`, at `rate` steps for each part.
fn spend_on(value: &Value, rate: usize) -> bool {
    let text = |text: &str| spend(rate * (1 + text.len() / 64));
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => spend(rate) && items.iter().all(|item| spend_on(item, rate)),
        Value::Object(members) => spend(rate) && members.iter().all(|(key, value)| text(key) && spend_on(value, rate)),
        _ => spend(rate),
    }
}

pub struct Metered;

#[derive(Clone, Copy)]
pub struct Counted<T>(pub T);

impl Json for Metered {
    type Node<'a> = Counted<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, read: impl FnOnce(Self::Node<'_>) -> T) -> T {
        SerdeJson::with_string_node(&mut (), string, |node| read(Counted(node)))
    }
}

impl<'a> Counted<&'a Value> {
    fn look(&self) -> &'a Value {
        spend(1);
        self.0
    }
}

impl<'a> Node<'a, Metered> for Counted<&'a Value> {
    type Object = Counted<&'a Map<String, Value>>;
    type Array = Counted<&'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look().as_object().map(Counted)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look().as_array().map(|items| Counted(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.0.as_str()?;
        Some(Cow::Borrowed(if spend_on_match(text) { text } else { "" }))
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.look().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.look())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        spend(1) && cmp::equal(self.0, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let paid = spend(STEPS_PER_ERROR.get()) && spend_on(self.0, STEPS_PER_COPY);
        if paid { Cow::Borrowed(self.0) } else { Cow::Owned(Value::Null) }
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.look())
    }
}

impl<'a> Object<'a, Metered> for Counted<&'a Map<String, Value>> {
    type Node = Counted<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = Counted<serde_json::map::Iter<'a>>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        spend(1).then(|| self.0.get(key).map(Counted))?
    }

    fn members(&self) -> Self::MembersIter {
        Counted(self.0.iter())
    }
}

impl<'a> Iterator for Counted<serde_json::map::Iter<'a>> {
    type Item = (&'a str, Counted<&'a Value>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().filter(|(key, _)| spend_on_match(key)).map(|(key, value)| (key.as_str(), Counted(value)))
    }
}

impl<'a> Array<'a, Metered> for Counted<&'a [Value]> {
    type Node = Counted<&'a Value>;
    type ElementsIter = Counted<std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        Counted(self.0.iter())
    }

    fn is_unique(&self) -> bool {
        self.0.iter().all(|item| spend_on(item, 1)) && unique::is_unique(self.0)
    }
}

impl<'a> Iterator for Counted<std::slice::Iter<'a, Value>> {
    type Item = Counted<&'a Value>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().filter(|_| spend(1)).map(Counted)
    }
}
