//! Counting a value's fields, with all the items of a list taken together.

use serde_json::Value;

use crate::session::Tally;
use crate::session::changes::{self, Step};

/// Calls `visit` with each scalar and empty list or record, and the way to it.
pub fn walk<'v>(value: &'v Value, path: &mut Vec<Step<'v>>, visit: &mut impl FnMut(&[Step<'v>], &'v Value)) {
    let steps: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(name, member)| (Step::Property(name, member), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (Step::Item(at, item), item)).collect(),
        _ => Vec::new(),
    };
    if steps.is_empty() {
        visit(path, value);
    }
    for (step, inner) in steps {
        path.push(step);
        walk(inner, path, visit);
        path.pop();
    }
}

/// `/plans/3/price` and `/plans/4/price` are one field.
pub fn field(pointer: &str) -> String {
    let is_index = |step: &str| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit());
    pointer.split('/').map(|step| if is_index(step) { "*" } else { step }).collect::<Vec<_>>().join("/")
}

pub fn tally<'p>(pointers: impl IntoIterator<Item = &'p String>) -> Tally {
    let mut tally = Tally::new();
    pointers.into_iter().for_each(|pointer| *tally.entry(field(pointer)).or_default() += 1);
    tally
}

/// How often each field is filled, and how often it is empty.
pub fn shape(value: &Value) -> (Tally, Tally) {
    let (mut filled, mut empty) = (Tally::new(), Tally::new());
    walk(value, &mut Vec::new(), &mut |path, leaf| {
        let is_empty = match leaf {
            Value::Bool(_) => false,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => text.trim().is_empty(),
            _ => true,
        };
        *(if is_empty { &mut empty } else { &mut filled }).entry(field(&changes::pointer(path))).or_default() += 1;
    });
    (filled, empty)
}
