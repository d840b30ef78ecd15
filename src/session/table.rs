//! Values as the rows of a table.

use std::borrow::Cow;

use serde_json::Value;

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

/// `/address/city` is headed `address.city`.
pub fn heading(pointer: &str) -> String {
    pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~")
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
    fn nested_records_spread_over_columns_and_only_text_is_guarded() {
        let record = json!({"a": {"b/c": -1, "d": "-1"}, "e": ["=x"], "f": " =1+1", "g": null});
        let row: Vec<_> =
            cells(&record).iter().map(|(at, cell)| format!("{}:{}", heading(at), csv_cell(cell))).collect();
        assert_eq!(row, ["a.b/c:-1", "a.d:'-1", r#"e:["=x"]"#, "f:' =1+1", "g:"]);
    }
}
