//! What differs between two values.

mod pairing;

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// With more differences than this, a change is given for each top-level property as a whole.
const MAX_CHANGES: usize = 10_000;

/// `before` is null for what was added, and `after` for what was removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValueChange {
    /// A JSON Pointer into the new value or, for what was removed from a list, with its place in the old list.
    pub pointer: String,
    pub before: Value,
    pub after: Value,
}

/// One step down into a value, and what is found there.
#[derive(Clone, Copy)]
pub enum Step<'v> {
    Property(&'v str, &'v Value),
    Item(usize, &'v Value),
}

/// With neither side, the list at `path` has its items in a new order.
pub struct Difference<'v> {
    pub path: Vec<Step<'v>>,
    pub before: Option<&'v Value>,
    pub after: Option<&'v Value>,
}

/// Stops once it has more than `most`.
pub fn differences<'v>(before: &'v Value, after: &'v Value, most: usize) -> Vec<Difference<'v>> {
    Walk::run(before, after, most, usize::MAX)
}

/// A new order alone is no change here.
pub fn between(before: &Value, after: &Value) -> Vec<ValueChange> {
    let mut found = differences(before, after, MAX_CHANGES);
    if found.len() > MAX_CHANGES {
        found = Walk::run(before, after, usize::MAX, 1);
    }
    let change = |Difference { path, before, after }| ValueChange {
        pointer: pointer(&path),
        before: before.cloned().unwrap_or_default(),
        after: after.cloned().unwrap_or_default(),
    };
    found.into_iter().filter(|found| found.before.or(found.after).is_some()).map(change).collect()
}

pub fn pointer(path: &[Step]) -> String {
    path.iter().fold(String::new(), |mut pointer, step| {
        let _ = match step {
            Step::Property(name, _) => write!(pointer, "/{}", name.replace('~', "~0").replace('/', "~1")),
            Step::Item(index, _) => write!(pointer, "/{index}"),
        };
        pointer
    })
}

struct Walk<'v> {
    path: Vec<Step<'v>>,
    found: Vec<Difference<'v>>,
    most: usize,
    deepest: usize,
}

impl<'v> Walk<'v> {
    fn run(before: &'v Value, after: &'v Value, most: usize, deepest: usize) -> Vec<Difference<'v>> {
        let mut walk = Self { path: Vec::new(), found: Vec::new(), most, deepest };
        walk.compare(Some(before), Some(after));
        walk.found
    }

    fn note(&mut self, before: Option<&'v Value>, after: Option<&'v Value>) {
        self.found.push(Difference { path: self.path.clone(), before, after });
    }

    fn descend(&mut self, step: Step<'v>, before: Option<&'v Value>, after: Option<&'v Value>) {
        self.path.push(step);
        self.compare(before, after);
        self.path.pop();
    }

    fn compare(&mut self, before: Option<&'v Value>, after: Option<&'v Value>) {
        match (before, after) {
            _ if self.found.len() > self.most || before == after => {}
            _ if self.path.len() >= self.deepest => self.note(before, after),
            // An optional property may be left out one night and be null the next.
            (None, Some(Value::Null)) | (Some(Value::Null), None)
                if matches!(self.path.last(), Some(Step::Property(..))) => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                for (name, value) in new.iter().chain(old.iter().filter(|(name, _)| !new.contains_key(*name))) {
                    self.descend(Step::Property(name, value), old.get(name), new.get(name));
                }
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) => self.compare_lists(old, new),
            (Some(old @ Value::Number(_)), Some(new)) if pairing::canonical(old) == pairing::canonical(new) => {}
            _ => self.note(before, after),
        }
    }

    fn compare_lists(&mut self, before: &'v [Value], after: &'v [Value]) {
        let partners = pairing::partners(before, after);
        let mut is_kept = vec![false; before.len()];
        for (index, (item, partner)) in after.iter().zip(&partners).enumerate() {
            partner.iter().for_each(|&at| is_kept[at] = true);
            self.descend(Step::Item(index, item), partner.map(|at| &before[at]), Some(item));
        }
        for (index, item) in before.iter().enumerate().filter(|(index, _)| !is_kept[*index]) {
            self.descend(Step::Item(index, item), Some(item), None);
        }
        if !partners.iter().flatten().is_sorted() {
            self.note(None, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(before: Value, after: Value) -> Vec<String> {
        let line = |ValueChange { pointer, before, after }| format!("{pointer} {before} {after}");
        between(&json!({"a": before}), &json!({"a": after})).into_iter().map(line).collect()
    }

    #[test]
    fn a_type_is_a_difference_and_a_spelling_is_none() {
        assert_eq!(changes(json!("1"), json!(1)), [r#"/a "1" 1"#]);
        assert_eq!(changes(json!({"x/y": 1}), json!({"x/y": 2})), ["/a/x~1y 1 2"]);
        assert_eq!(changes(json!([{"x": 1, "y": 2, "z": null}]), json!([{"y": 2.0, "x": 1}])), [""; 0]);
        assert_eq!(changes(json!(9007199254740993u64), json!(9007199254740992u64)).len(), 1);
    }

    #[test]
    fn a_removed_first_row_renames_nothing_whatever_its_fields_are_called() {
        for name in ["name", "sku", "productId", "Stadt"] {
            let row = |id: &str, price: u32| json!({"open": true, "price": price, name: id});
            let found =
                changes(json!([row("A", 1), row("B", 2), row("C", 3)]), json!([row("B", 2), row("C", 4), row("D", 1)]));
            assert_eq!(
                found,
                ["/a/1/price 3 4".into(), format!("/a/2 null {}", row("D", 1)), format!("/a/0 {} null", row("A", 1))]
            );
        }
    }

    #[test]
    fn a_row_number_identifies_nothing() {
        let found = changes(json!([{"id": 1, "name": "A"}, {"id": 2, "name": "B"}]), json!([{"id": 1, "name": "B"}]));
        assert_eq!(found, ["/a/0/id 2 1", r#"/a/0 {"id":1,"name":"A"} null"#]);
    }

    #[test]
    fn an_id_outlasts_a_rename_and_a_shared_name_is_told_apart_by_the_rest() {
        let found = changes(json!([{"sku": 71, "name": "A"}]), json!([{"sku": 71, "name": "B"}]));
        assert_eq!(found, [r#"/a/0/name "A" "B""#]);
        let plan = |period: &str, price: u32| json!({"name": "Team", "period": period, "price": price});
        let found = changes(json!([plan("month", 1), plan("year", 10)]), json!([plan("year", 20), plan("month", 2)]));
        assert_eq!(found, ["/a/0/price 10 20", "/a/1/price 1 2"]);
    }

    #[test]
    fn words_may_move_but_a_figure_means_what_its_place_says() {
        assert_eq!(changes(json!(["a", "b"]), json!(["b", "a"])), [""; 0]);
        assert_eq!(changes(json!(["a", "b"]), json!(["b", "c"])), [r#"/a/1 null "c""#, r#"/a/0 "a" null"#]);
        assert_eq!(changes(json!([52.5, 13.4]), json!([13.4, 52.5])), ["/a/0 52.5 13.4", "/a/1 13.4 52.5"]);
        assert_eq!(changes(json!([1, 2, 3]), json!([2, 3])), ["/a/0 1 null"]);
    }

    #[test]
    fn rows_that_are_lists_are_known_by_their_first_cell() {
        assert_eq!(changes(json!([["A", 1], ["B", 2]]), json!([["B", 3]])), ["/a/0/1 2 3", r#"/a/0 ["A",1] null"#]);
    }

    #[test]
    fn too_many_changes_become_one_and_are_never_dropped() {
        let rows = |price: u32| (0..=MAX_CHANGES).map(|n| json!({"code": format!("R{n}"), "price": price})).collect();
        let (before, after): (Value, Value) = (rows(1), rows(2));
        assert_eq!(changes(before.clone(), after.clone()), [format!("/a {before} {after}")]);
    }
}
