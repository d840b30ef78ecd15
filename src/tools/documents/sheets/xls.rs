//! Excel's binary workbooks. The record numbers and layouts are those of Microsoft's [MS-XLS].

use std::collections::HashMap;
use std::io::{Cursor, Read};

use calamine::{Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb};

use super::SheetName;
use super::cells::CellFormat;
use super::grid::{CellRange, Grid};
use crate::tools::documents::converter::{Converted, damaged, encrypted};
use crate::tools::documents::nodes::{RunFormat, note, note_by, text};
use crate::tools::documents::{Selection, Unreadable};

const BOF: u16 = 0x809;
const EOF: u16 = 0x0A;
const BOUND_SHEET: u16 = 0x85;
const FONT: u16 = 0x31;
const FORMAT: u16 = 0x41E;
const XF: u16 = 0xE0;
const ROW: u16 = 0x208;
const COL_INFO: u16 = 0x7D;
const MERGE_CELLS: u16 = 0xE5;
const HLINK: u16 = 0x1B8;
const OBJ: u16 = 0x5D;
const TXO: u16 = 0x1B6;
const NOTE: u16 = 0x1C;
const MUL_RK: u16 = 0xBD;
/// Formula, LabelSst, Number, Label and RK, which all start with a row, a column and a style.
const CELLS: [u16; 5] = [0x06, 0xFD, 0x203, 0x204, 0x27E];
const URL_MONIKER: &[u8] = b"\xE0\xC9\xEA\x79\xF9\xBA\xCE\x11\x8C\x82\x00\xAA\x00\x4B\xA9\x0B";

pub fn read(bytes: &[u8], selection: &Selection) -> Result<Converted, Unreadable> {
    let explain = |error| if matches!(error, XlsError::Password) { encrypted() } else { damaged(error) };
    let mut stream = Vec::new();
    _ = cfb::CompoundFile::open(Cursor::new(bytes))
        .and_then(|mut file| file.open_stream("Workbook")?.read_to_end(&mut stream));
    let is_excel_97 = records(&stream).next().is_some_and(|first| first.kind == BOF && first.word(0) == 0x600);
    convert(Xls::new(Cursor::new(bytes)).map_err(explain)?, is_excel_97.then_some(&stream), selection)
}

pub fn read_xlsb(bytes: &[u8], selection: &Selection) -> Result<Converted, Unreadable> {
    convert(Xlsb::new(Cursor::new(bytes)).map_err(damaged)?, None, selection)
}

fn convert<'a, B>(mut book: B, stream: Option<&[u8]>, selection: &Selection) -> Result<Converted, Unreadable>
where
    B: Reader<Cursor<&'a [u8]>, Error: std::fmt::Display>,
{
    let worksheets = book.sheets_metadata().iter().enumerate().filter(|(_, sheet)| sheet.typ == SheetType::WorkSheet);
    let (positions, sheets): (Vec<_>, Vec<_>) = worksheets
        .map(|(at, sheet)| {
            (at, SheetName { name: sheet.name.clone(), is_hidden: sheet.visible != SheetVisible::Visible })
        })
        .unzip();
    super::convert(&sheets, selection, |index, grid| {
        let range = book.worksheet_range(&sheets[index].name).map_err(damaged)?;
        let (globals, sheet) =
            stream.and_then(|stream| Some((stream, sheet_of(stream, positions[index])?))).unwrap_or_default();
        let (styles, cell_styles, unstyled) = (styles(globals), cell_styles(sheet), Default::default());
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let position = (top + row as u32 + 1, left + column as u32 + 1);
            let (format, font) = cell_styles.get(&position).and_then(|&style| styles.get(style)).unwrap_or(&unstyled);
            grid.add(position, format.cell_of(value).with_font(font));
            if grid.next.is_some() {
                break;
            }
        }
        grid.declared_rows = range.end().map_or(0, |(row, _)| row + 1);
        annotate(sheet, grid);
        if sheet.is_empty() {
            grid.overlays
                .push(note("number formats, comments, links and hidden rows are not read in this format", vec![]));
        }
        Ok(())
    })
}

struct BiffRecord<'a> {
    kind: u16,
    data: &'a [u8],
}

impl BiffRecord<'_> {
    fn word(&self, offset: usize) -> u32 {
        self.data.get(offset..offset + 2).map_or(0, |pair| u32::from(pair[0]) | u32::from(pair[1]) << 8)
    }

    /// The row and column that the record starts with, from 1.
    fn position(&self) -> (u32, u32) {
        (self.word(0) + 1, self.word(2) + 1)
    }

    fn range(&self, offset: usize) -> CellRange {
        let bound = |index: usize| self.word(offset + 2 * index) + 1;
        CellRange { rows: bound(0)..=bound(1), columns: bound(2)..=bound(3) }
    }

    /// Up to `length` characters after a flag byte that says whether each takes one byte or two.
    fn string(&self, offset: usize, length: u32) -> String {
        match self.data.get(offset..) {
            Some([flags, rest @ ..]) if flags & 1 == 1 => utf16(rest).chars().take(length as usize).collect(),
            Some([_, rest @ ..]) => rest.iter().take(length as usize).copied().map(char::from).collect(),
            _ => String::new(),
        }
    }
}

fn utf16(bytes: &[u8]) -> String {
    encoding_rs::UTF_16LE.decode_without_bom_handling(bytes).0.into_owned()
}

/// The records of the substream that `stream` starts with, less those of the charts inside it.
fn records(mut stream: &[u8]) -> impl Iterator<Item = BiffRecord<'_>> {
    let mut depth = 0;
    std::iter::from_fn(move || {
        loop {
            let (&[a, b, c, d], rest) = stream.split_first_chunk()?;
            let (kind, data);
            (kind, (data, stream)) =
                (u16::from_le_bytes([a, b]), rest.split_at_checked(u16::from_le_bytes([c, d]).into())?);
            depth += i32::from(kind == BOF) - i32::from(kind == EOF);
            match depth {
                1 => return Some(BiffRecord { kind, data }),
                ..=0 => return None,
                _ => {}
            }
        }
    })
    .fuse()
}

fn sheet_of(stream: &[u8], position: usize) -> Option<&[u8]> {
    let sheet = records(stream).filter(|record| record.kind == BOUND_SHEET).nth(position)?;
    stream.get((sheet.word(0) | sheet.word(2) << 16) as usize..)
}

fn styles(globals: &[u8]) -> Vec<(CellFormat, RunFormat)> {
    let (mut fonts, mut codes, mut styles) = (Vec::new(), HashMap::new(), Vec::new());
    for record in records(globals) {
        match record.kind {
            FONT => {
                let mut font = RunFormat::default();
                font.struck = record.word(2) & 8 != 0;
                font.set_position(["", "superscript", "subscript"].get(record.word(8) as usize).unwrap_or(&""));
                font.set_font(&record.string(15, record.word(14) & 0xFF));
                fonts.push(font);
            }
            FORMAT => drop(codes.insert(record.word(0), record.string(4, record.word(2)))),
            XF => {
                // calamine has already turned dates into dates, so their epoch does not matter here.
                let code = codes.get(&record.word(2));
                let format =
                    code.map_or(CellFormat::built_in(record.word(2), false), |code| CellFormat::parse(code, false));
                // There is no font number 4.
                let font = record.word(0) as usize - usize::from(record.word(0) > 4);
                styles.push((format, fonts.get(font).cloned().unwrap_or_default()));
            }
            _ => {}
        }
    }
    styles
}

fn cell_styles(sheet: &[u8]) -> HashMap<(u32, u32), usize> {
    let mut styles = HashMap::new();
    for record in records(sheet).filter(|record| record.kind == MUL_RK || CELLS.contains(&record.kind)) {
        let (row, column) = record.position();
        let count = if record.kind == MUL_RK { record.data.len().saturating_sub(6) / 6 } else { 1 };
        styles.extend((0..count).map(|index| ((row, column + index as u32), record.word(4 + 6 * index) as usize)));
    }
    styles
}

/// Adds what is hidden, merged, linked, drawn or commented on.
fn annotate(sheet: &[u8], grid: &mut Grid) {
    let (mut merged, mut hidden_columns, mut comments) = (Vec::new(), Vec::new(), Vec::new());
    let (mut records, mut texts, mut object) = (records(sheet), HashMap::new(), (0, 0));
    while let Some(record) = records.next() {
        match record.kind {
            ROW if record.word(12) & 0x20 != 0 => grid.hide_row(record.word(0) + 1),
            COL_INFO if record.word(8) & 1 != 0 => hidden_columns.push(record.word(0) + 1..=record.word(2) + 1),
            MERGE_CELLS => merged.extend((2..record.data.len()).step_by(8).map(|offset| record.range(offset))),
            HLINK => {
                let found = memchr::memmem::find(record.data, URL_MONIKER);
                let address = found.and_then(|start| record.data.get(start + URL_MONIKER.len() + 4..)).map(utf16);
                let address = address.as_deref().and_then(|address| address.split('\0').next());
                grid.link(record.range(0), address.unwrap_or("link"));
            }
            OBJ => {
                object = (record.word(4), record.word(6));
                let label = [(5, "chart"), (8, "image")].into_iter().find(|(kind, _)| *kind == object.0);
                grid.overlays.extend(label.map(|(_, label)| note(label, Vec::new())));
            }
            // The text of the object before it, which is in the next record.
            TXO if record.word(10) > 0 => {
                let content = records.next().map(|next| next.string(0, record.word(10))).unwrap_or_default();
                const COMMENT: u32 = 0x19;
                match object {
                    (COMMENT, id) => drop(texts.insert(id, content)),
                    _ => grid.overlays.push(note("text box", vec![text(content)])),
                }
            }
            NOTE => {
                let content = vec![text(texts.remove(&record.word(6)).unwrap_or_default())];
                comments
                    .push((record.position(), note_by("comment", Some(&record.string(10, record.word(8))), content)));
            }
            _ => {}
        }
    }
    grid.merge(merged);
    hidden_columns.into_iter().for_each(|columns| grid.hide_columns(columns));
    for (position, comment) in comments {
        grid.cell(position).into_iter().for_each(|cell| cell.append(comment.clone()));
    }
}
