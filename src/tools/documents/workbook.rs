//! XLSX, XLS and ODS workbooks, some rows of one sheet at a time, as CSV.

use std::fmt::Write;
use std::io::Cursor;

use calamine::{Data, DataRef, Ods, Reader, Sheet, SheetType, SheetVisible, Sheets, Xls};

use super::converter::{damaged, encrypted};
use super::{Selection, Unreadable, cells};
use crate::session::text::excerpt;

type Book<'a> = Sheets<Cursor<&'a [u8]>>;

pub fn read(bytes: &[u8], selection: &Selection) -> Result<String, Unreadable> {
    let mut book = open(bytes)?;
    let sheets: Vec<Sheet> = book.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet).cloned().collect();
    let label = |sheet: &Sheet| format!("{:?}{}", sheet.name, if is_visible(sheet) { "" } else { " (hidden)" });
    let all = sheets.iter().map(label).collect::<Vec<_>>().join(", ");
    let sheet = choose(&sheets, selection.sheet.as_deref()).ok_or_else(|| {
        let wanted = excerpt(selection.sheet.as_deref().unwrap_or_default(), 60);
        Unreadable(format!("There is no sheet {wanted:?}. The sheets are: {all}."))
    })?;

    let mut rows = SheetRows { selection, rows: Vec::new(), bytes: 0, last_seen: 0, next: None };
    let size = rows.fill(&mut book, &sheet.name).map_err(damaged)?;
    let mut text = match (rows.rows.first(), rows.rows.last()) {
        (Some((first, _)), Some((last, _))) => {
            // The size that a file declares for a sheet can be wrong, so it is shown as an estimate.
            let total = match rows.next {
                None => format!(" of {last}"),
                Some(next) if size >= next => format!(" of about {size}"),
                Some(_) => String::new(),
            };
            let (sheet, csv) = (label(sheet), rows.csv().map_err(damaged)?);
            format!(
                "Sheet {sheet}, rows {first} to {last}{total}, as CSV. Each line starts with its row's number.\n{csv}"
            )
        }
        _ if rows.last_seen == 0 => format!("Sheet {} is empty.\n", label(sheet)),
        _ => {
            let (first, last) = (selection.first_row(), rows.last_seen);
            return Err(Unreadable(format!(
                "There is no row {first} in sheet {}: the last is row {last}.",
                label(sheet)
            )));
        }
    };
    if let Some(next) = rows.next {
        _ = writeln!(text, "[For more, call again with sheet={:?} and row={next}.]", sheet.name);
    }
    if sheets.len() > 1 {
        _ = writeln!(text, "[The sheets are: {all}. Choose one with sheet.]");
    }
    Ok(text)
}

fn open(bytes: &[u8]) -> Result<Book<'_>, Unreadable> {
    // calamine's format detection discards the error, so the file is opened again to find out if it is encrypted.
    calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| {
        match (Xls::new(Cursor::new(bytes)), Ods::new(Cursor::new(bytes))) {
            (Err(calamine::XlsError::Password), _) | (_, Err(calamine::OdsError::Password)) => encrypted(),
            _ => Unreadable(
                "The file is damaged, or is an archive or another format that cannot be read. \
                 XLSX, XLS, ODS, DOCX and PPTX can be; unpack or convert anything else first."
                    .into(),
            ),
        }
    })
}

fn is_visible(sheet: &Sheet) -> bool {
    sheet.visible == SheetVisible::Visible
}

/// By name, whatever its case, or else by position. With no name, the first that a person would see.
fn choose<'a>(sheets: &'a [Sheet], wanted: Option<&str>) -> Option<&'a Sheet> {
    let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else {
        return sheets.iter().find(|sheet| is_visible(sheet)).or(sheets.first());
    };
    let loosely = |sheet: &&Sheet| sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase();
    let by_position = || sheets.get(wanted.trim().parse::<usize>().ok()?.checked_sub(1)?);
    sheets.iter().find(|sheet| sheet.name == wanted).or_else(|| sheets.iter().find(loosely)).or_else(by_position)
}

/// The rows that one call shows. Rows are numbered from 1, and empty ones are left out.
struct SheetRows<'a> {
    selection: &'a Selection,
    rows: Vec<(u32, Vec<String>)>,
    bytes: usize,
    last_seen: u32,
    /// The first row that did not fit.
    next: Option<u32>,
}

impl SheetRows<'_> {
    /// Reads the selected rows, and returns the row count that the file declares.
    fn fill(&mut self, book: &mut Book, sheet: &str) -> Result<u32, calamine::Error> {
        // XLSX can be read as a stream, so the first rows of a long sheet come at once.
        if let Sheets::Xlsx(book) = book {
            let mut reader = book.worksheet_cells_reader(sheet)?;
            while self.next.is_none() {
                let Some(cell) = reader.next_cell_with_formula()? else { break };
                self.add(
                    cell.pos,
                    match (cell.value, cell.formula) {
                        // A program that writes a formula often leaves its result to the next spreadsheet that opens it.
                        (DataRef::Empty, Some(formula)) => Data::String(format!("={formula}")),
                        (value, _) => value.into(),
                    },
                );
            }
            return Ok(reader.dimensions().end.0.saturating_add(1));
        }
        let range = book.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            self.add((top + row as u32, left + column as u32), value.clone());
            if self.next.is_some() {
                break;
            }
        }
        Ok(range.end().map_or(0, |(row, _)| row + 1))
    }

    fn add(&mut self, (row, column): (u32, u32), value: Data) {
        if matches!(&value, Data::Empty) || matches!(&value, Data::String(text) if text.is_empty()) {
            return;
        }
        let (row, column) = (row.saturating_add(1), column as usize);
        self.last_seen = row;
        if row < self.selection.first_row() {
            return;
        }
        if self.rows.last().is_none_or(|(current, _)| *current != row) {
            if self.selection.is_full(self.rows.len(), self.bytes) {
                self.next = Some(row);
                return;
            }
            self.rows.push((row, Vec::new()));
            self.bytes += row.ilog10() as usize + 2;
        }
        let Some((_, values)) = self.rows.last_mut() else { return };
        let (text, gap) = (cells::text(value), (column + 1).saturating_sub(values.len()));
        self.bytes += gap + text.len();
        values.resize(values.len() + gap, String::new());
        values[column] = text;
    }

    fn csv(&self) -> Result<String, csv::Error> {
        let mut bytes = Vec::new();
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(&mut bytes);
        for (row, values) in &self.rows {
            writer.write_field(row.to_string())?;
            writer.write_record(values)?;
        }
        drop(writer);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
