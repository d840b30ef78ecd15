//! Results as a table: a row for each run and a column for each field.

use askama::Template;
use serde_json::Value;

use crate::editor::badge::Badge;
use crate::editor::format;
use crate::service::RunResult;
use crate::session::table::is_within;
use crate::session::text::excerpt;
use crate::session::{ValueChange, table};

/// The downloads have the rest.
const MAX_COLUMNS: usize = 40;
const CELL_CHARS: usize = 160;
const CHANGES_SHOWN: usize = 4;

#[derive(Template)]
#[template(path = "tasks/table.html")]
pub struct Table {
    /// A batch's rows are led by their keys, and a key's by their times.
    is_batch: bool,
    headings: Vec<String>,
    more_columns: usize,
    rows: Vec<TableRow>,
}

struct TableRow {
    result: RunResult,
    history: Option<String>,
    cells: Vec<TableCell>,
}

struct TableCell {
    text: String,
    is_number: bool,
    is_unseen: bool,
    /// What it was or, for a list, what changed inside it.
    changes: Vec<String>,
}

impl Table {
    /// `batch` is given for a batch's results, with its task's name if it has one.
    pub fn of(results: Vec<RunResult>, batch: Option<Option<String>>) -> Self {
        let records: Vec<_> = results.iter().map(RunResult::record).collect();
        let mut columns = table::Columns::default();
        records.iter().for_each(|record| columns.widen(record));
        let mut columns = columns.pointers();
        let more_columns = columns.len().saturating_sub(MAX_COLUMNS);
        columns.truncate(MAX_COLUMNS);
        let row = |(result, record): (RunResult, &Value)| {
            let (changes, unseen) = (result.change_list(), result.unseen());
            TableRow {
                cells: columns.iter().map(|column| TableCell::of(column, record, &changes, unseen)).collect(),
                history: batch.iter().flatten().next().map(|task| super::history_path(task, &result.key)),
                result,
            }
        };
        let rows = results.into_iter().zip(&records).map(row).collect();
        Self {
            is_batch: batch.is_some(),
            headings: columns.iter().map(|it| table::heading(it)).collect(),
            more_columns,
            rows,
        }
    }
}

fn show(value: &Value) -> String {
    let text = match value {
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            format!("{} item{}", items.len(), if items.len() == 1 { "" } else { "s" })
        }
        Value::Array(items) => items.iter().take(CELL_CHARS).map(table::cell_text).collect::<Vec<_>>().join(", "),
        other => table::name(other).map_or_else(|| table::cell_text(other).into(), Into::into),
    };
    excerpt(&text, CELL_CHARS)
}

impl TableCell {
    fn of(column: &str, record: &Value, changes: &[ValueChange], unseen: &[String]) -> Self {
        let value = record.pointer(column).unwrap_or_default();
        let or_empty = |value: &Value| Some(show(value)).filter(|text| !text.is_empty()).unwrap_or("empty".into());
        let line = |change: &ValueChange| match change.pointer.strip_prefix(column) {
            None | Some("") => {
                let inner = column.strip_prefix(change.pointer.as_str()).unwrap_or("");
                format!("was {}", or_empty(change.before.pointer(inner).unwrap_or_default()))
            }
            Some(inner) => table::describe(value, inner, change, or_empty),
        };
        let own =
            changes.iter().filter(|change| is_within(&change.pointer, column) || is_within(column, &change.pointer));
        let more = own.clone().count().checked_sub(CHANGES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        Self {
            text: show(value),
            is_number: value.is_number(),
            is_unseen: unseen.iter().any(|pointer| is_within(pointer, column)),
            changes: own.take(CHANGES_SHOWN).map(line).chain(more).collect(),
        }
    }
}
