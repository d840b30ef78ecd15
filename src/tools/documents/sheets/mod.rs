//! Workbooks, some rows of one sheet at a time: as CSV to read, or as JSON rows to save.
//!
//! calamine reads the values of XLS and XLSB files. It gives no number formats, comments or hidden rows, so XLSX and
//! ODS are read from their XML, and a second pass over an XLS file collects those.

mod cells;
mod grid;
mod ods;
mod xls;
mod xlsx;

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

pub use self::cells::CellFormat;
use self::cells::SheetCell;
use self::grid::{Grid, GridRow, MAX_SAVED_CELLS};
pub use self::ods::read as ods;
pub use self::xls::{read as xls, read_xlsb as xlsb};
pub use self::xlsx::read as xlsx;
use super::converter::{Converted, damaged};
use super::rows::rows_above_header;
use super::{Selection, Unreadable};
use crate::session::text::excerpt;
use crate::view;

struct SheetName {
    name: String,
    is_hidden: bool,
}

impl SheetName {
    fn label(&self) -> String {
        format!("{:?}{}", self.name, if self.is_hidden { " (hidden)" } else { "" })
    }
}

/// Chooses one of `sheets`, has `fill` read it by its index, and writes the answer.
fn convert(
    sheets: &[SheetName],
    selection: &Selection,
    fill: impl FnOnce(usize, &mut Grid) -> Result<(), Unreadable>,
) -> Result<Converted, Unreadable> {
    let all = sheets.iter().map(SheetName::label).collect::<Vec<_>>().join(", ");
    let index = choose(sheets, selection.sheet.as_deref()).ok_or_else(|| {
        let wanted = excerpt(selection.sheet.as_deref().unwrap_or_default(), 60);
        Unreadable(format!("There is no sheet {wanted:?}. The sheets are: {all}."))
    })?;
    let (sheet, mut grid) = (&sheets[index], Grid::new(selection));
    fill(index, &mut grid)?;

    let mut converted = Converted::default();
    if grid.rows.is_empty() && grid.last_seen > 0 {
        let (first, sheet, last) = (selection.first_row(), sheet.label(), grid.last_seen);
        return Err(Unreadable(format!("There is no row {first} in sheet {sheet}: the last is row {last}.")));
    } else if selection.wants_rows() && grid.is_too_large() {
        return Err(Unreadable(format!(
            "The sheet is too large to save at once: it has over {MAX_SAVED_CELLS} cells. Choose rows with row and count."
        )));
    } else if selection.wants_rows() {
        let left = grid.rows.values().filter_map(|row| row.cells.keys().next()).min();
        let shapes = grid.rows.values().map(|row| (row.cells.keys().next() == left, row.cells.len()));
        for _ in 0..rows_above_header(shapes, selection) {
            grid.rows.pop_first();
        }
        let header = grid.rows.keys().next().unwrap_or(&1);
        converted.rows_note =
            format!("That is sheet {}, with row {header} as its header. Choose another with row.\n", sheet.label());
        converted.set_rows(&json_rows(grid));
    } else {
        converted.text = csv_text(sheet, &grid, selection).map_err(damaged)?;
    }
    if sheets.len() > 1 {
        let text = if selection.wants_rows() { &mut converted.rows_note } else { &mut converted.text };
        _ = writeln!(text, "[The sheets are: {all}. Choose one with sheet.]");
    }
    Ok(converted)
}

/// By name, whatever its case, or else by position. With no name, the first that a person would see.
fn choose(sheets: &[SheetName], wanted: Option<&str>) -> Option<usize> {
    let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else {
        return sheets.iter().position(|sheet| !sheet.is_hidden).or((!sheets.is_empty()).then_some(0));
    };
    let loosely = |sheet: &SheetName| sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase();
    let by_position = || wanted.trim().parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < sheets.len());
    sheets
        .iter()
        .position(|sheet| sheet.name == wanted)
        .or_else(|| sheets.iter().position(loosely))
        .or_else(by_position)
}

fn csv_text(sheet: &SheetName, grid: &Grid, selection: &Selection) -> Result<String, csv::Error> {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    // Each row's number, and where its line ends.
    let mut ends = Vec::new();
    for (number, row) in &grid.rows {
        writer.write_field(format!("{number}{}", if row.is_hidden { " {hidden}" } else { "" }))?;
        let columns = 1..=row.cells.keys().next_back().copied().unwrap_or(0);
        writer.write_record(columns.map(|column| row.cells.get(&column).map_or("", |cell| &cell.text)))?;
        writer.flush()?;
        ends.push((*number, writer.get_ref().len()));
    }
    let csv = String::from_utf8_lossy(writer.get_ref());
    let limit = selection.byte_limit(if grid.next.is_some() { usize::MAX } else { csv.len() });
    let shown = (ends.partition_point(|&(_, end)| end < limit) + 1).min(ends.len());
    let next = ends.get(shown).map(|&(number, _)| number).or(grid.next);

    let mut text = format!("Sheet {} is empty.\n", sheet.label());
    if let (Some((first, _)), Some(&(last, end))) = (ends.first(), ends[..shown].last()) {
        let total = match (grid.next, ends.last()) {
            (None, Some((total, _))) => format!(" of {total}"),
            (Some(next), _) if grid.declared_rows >= next => format!(" of about {}", grid.declared_rows),
            _ => String::new(),
        };
        let (sheet, csv) = (sheet.label(), &csv[..end]);
        text = format!(
            "Sheet {sheet}, rows {first} to {last}{total}, as CSV. Each line starts with its row's number.\n{csv}"
        );
    }
    if !grid.overlays.is_empty() && selection.first_row() == 1 {
        _ = writeln!(text, "{}", view::render(&grid.overlays));
    }
    if let Some(next) = next {
        _ = writeln!(text, "[For more, call again with sheet={:?} and row={next}.]", sheet.name);
    }
    Ok(text)
}

/// The rows under the first, with stored values. A column that shows more than its values gets a second one for that.
fn json_rows(grid: Grid) -> Vec<serde_json::Map<String, Value>> {
    let columns: BTreeSet<u32> = grid.rows.values().flat_map(|row| row.cells.keys().copied()).collect();
    let mut rows = grid.rows.into_values();
    let (first, rows): (_, Vec<_>) = (rows.next().unwrap_or_default(), rows.collect());
    let any = |column, test: fn(&SheetCell) -> bool| rows.iter().any(|row| row.cells.get(&column).is_some_and(test));
    let columns: Vec<_> = columns
        .into_iter()
        .map(|column| (column, any(column, |cell| cell.text_says_more), any(column, SheetCell::is_code)))
        .collect();
    let any_hidden = rows.iter().any(|row| row.is_hidden);

    let mut header = Vec::new();
    for &(column, says_more, _) in &columns {
        let name = first.cells.get(&column).map_or("", |cell| cell.value.as_str().unwrap_or(&cell.text));
        header.push(name.to_owned());
        header.extend(says_more.then(|| format!("{name} (shown)")));
    }
    header.extend(any_hidden.then(|| "(hidden row)".into()));
    let values = |mut row: GridRow| {
        let mut values = Vec::new();
        for &(column, says_more, has_codes) in &columns {
            let cell = row.cells.remove(&column).unwrap_or_default();
            // If 02134 is a code and so text, then so is 90210 below it.
            values.push(if has_codes && cell.value.is_u64() { cell.value.to_string().into() } else { cell.value });
            values.extend(says_more.then(|| cell.text.into()));
        }
        values.extend(any_hidden.then(|| row.is_hidden.into()));
        values
    };
    view::json_rows(&header, rows.into_iter().map(values))
}
