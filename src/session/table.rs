//! Values as the rows of a table.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;

use super::ValueChange;
use super::text::excerpt;

const NAME_CHARS: usize = 40;
/// Records nested deeper than this stay whole, in one cell.
const MAX_NESTING: usize = 3;

/// A record's cells, each under the JSON Pointer that leads to it. A list is one cell.
pub fn cells(record: &Value) -> Vec<(String, &Value)> {
    fn gather<'v>(value: &'v Value, pointer: String, depth: usize, cells: &mut Vec<(String, &'v Value)>) {
        match value.as_object().filter(|properties| depth == 0 || depth < MAX_NESTING && !properties.is_empty()) {
            Some(properties) => properties.iter().for_each(|(name, value)| {
                gather(value, format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), depth + 1, cells);
            }),
            None if depth > 0 => cells.push((pointer, value)),
            None => {}
        }
    }
    let mut cells = Vec::new();
    gather(record, String::new(), 0, &mut cells);
    cells
}

/// The pointers of a table's columns in the order that they first appear, each with whether any row fills it.
#[derive(Default)]
pub struct Columns(IndexMap<String, bool>);

impl Columns {
    /// Fields past this many get no column.
    const MAX: usize = 1000;

    pub fn widen(&mut self, record: &Value) {
        for (pointer, cell) in cells(record) {
            if !self.is_full() || self.0.contains_key(&pointer) {
                *self.0.entry(pointer).or_default() |= !cell.is_null();
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == Self::MAX
    }

    /// A record that is null in some rows has columns only for its fields.
    pub fn pointers(&self) -> Vec<String> {
        let has_fields = |outer: &str| self.0.keys().any(|pointer| pointer != outer && is_within(pointer, outer));
        self.0.iter().filter(|(at, is_filled)| **is_filled || !has_fields(at)).map(|(at, _)| at.clone()).collect()
    }
}

pub fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `/address/city` is headed `address.city`.
pub fn heading(pointer: &str) -> String {
    pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~")
}

/// A record goes by its first text.
pub fn name(value: &Value) -> Option<&str> {
    value.as_object()?.values().find_map(Value::as_str)
}

/// The way down into a value, with a list's items by name.
fn place(mut value: &Value, pointer: &str) -> String {
    let steps = pointer.split('/').skip(1).map(|step| {
        let (step, is_item) = (format!("/{step}"), value.is_array());
        value = value.pointer(&step).unwrap_or_default();
        name(value).filter(|_| is_item).map_or_else(|| heading(&step), |name| excerpt(name, NAME_CHARS))
    });
    steps.collect::<Vec<_>>().join(" › ")
}

/// One line for a change at `pointer` in `value`, which is the new one.
pub fn describe(value: &Value, pointer: &str, change: &ValueChange, show: impl Fn(&Value) -> String) -> String {
    let (ValueChange { before, after, .. }, outer) = (change, pointer.rsplit_once('/').unwrap_or_default().0);
    let (at, what) = match value.pointer(outer) {
        Some(Value::Array(_)) if before.is_null() => (outer, format!("added {}", show(after))),
        Some(Value::Array(_)) if after.is_null() => (outer, format!("removed {}", show(before))),
        _ => (pointer, format!("{} → {}", show(before), show(after))),
    };
    if at.is_empty() { what } else { format!("{}: {what}", place(value, at)) }
}

pub fn cell_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// A spreadsheet would run text that starts like a formula, so that gets an apostrophe in front.
pub fn csv_cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) if text.starts_with(['\t', '\r']) || starts_like_a_formula(text) => {
            format!("'{text}").into()
        }
        other => cell_text(other),
    }
}

fn starts_like_a_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_that_is_sometimes_null_has_no_column_of_its_own() {
        let mut columns = Columns::default();
        [json!({"at": null, "note": null}), json!({"at": {"city": "Bern"}})].iter().for_each(|row| columns.widen(row));
        assert_eq!(columns.pointers(), ["/note", "/at/city"]);
    }

    #[test]
    fn a_change_in_a_list_names_its_item() {
        let before = json!({"plans": [{"name": "Solo"}, {"name": "Team", "price": 25}]});
        let after = json!({"plans": [{"name": "Team", "price": null}]});
        let line = |change: &ValueChange| describe(&after, &change.pointer, change, Value::to_string);
        let lines: Vec<_> = crate::session::changes::between(&before, &after).iter().map(line).collect();
        assert_eq!(lines, ["plans › Team › price: 25 → null", r#"plans: removed {"name":"Solo"}"#]);
    }

    #[test]
    fn nested_records_spread_over_columns_and_only_text_is_guarded() {
        let record = json!({"a": {"b/c": -1, "d": "-1"}, "e": ["=x"], "f": " =1+1", "g": null});
        let row: Vec<_> =
            cells(&record).iter().map(|(at, cell)| format!("{}:{}", heading(at), csv_cell(cell))).collect();
        assert_eq!(row, ["a.b/c:-1", "a.d:'-1", r#"e:["=x"]"#, "f:' =1+1", "g:"]);
    }
}
