//! The rows of a sheet that one call asked for, whichever format they came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::cells::SheetCell;
use crate::tools::documents::{MAX_READ_BYTES, Selection};
use crate::view::Node;

/// About 30 MB as JSON.
pub const MAX_SAVED_CELLS: usize = 1_500_000;
/// As many as Excel has.
pub const MAX_COLUMNS: u32 = 16_384;
/// A merged cell's text is repeated in the places that it covers, unless it is longer than this.
const MAX_REPEATED_BYTES: usize = 60;

/// Rows and columns, counted from 1.
#[derive(Clone, Debug)]
pub struct CellRange {
    pub rows: RangeInclusive<u32>,
    pub columns: RangeInclusive<u32>,
}

impl CellRange {
    /// Reads `B2` or `B2:D4`.
    pub fn parse(reference: &str) -> Option<Self> {
        let (first, last) = reference.split_once(':').unwrap_or((reference, reference));
        let (first, last) = (position(first)?, position(last)?);
        Some(Self { rows: first.0..=last.0, columns: first.1..=last.1 })
    }
}

/// The row and column of a reference such as `B2`.
pub fn position(reference: &str) -> Option<(u32, u32)> {
    let (letters, digits) = reference.split_at(reference.find(|c: char| c.is_ascii_digit())?);
    let mut letters = letters.bytes().filter(u8::is_ascii_alphabetic).take(4);
    let column = letters.try_fold(0, |sum, letter| Some(sum * 26 + u32::from(letter.to_ascii_uppercase() - b'@')));
    Some((digits.parse().ok()?, column.filter(|column| (1..=MAX_COLUMNS).contains(column))?))
}

#[derive(Default)]
pub struct GridRow {
    pub is_hidden: bool,
    /// By column.
    pub cells: BTreeMap<u32, SheetCell>,
}

/// Empty rows are left out.
pub struct Grid<'a> {
    selection: &'a Selection,
    pub rows: BTreeMap<u32, GridRow>,
    bytes: usize,
    cells: usize,
    /// The last row with a value that was met, selected or not.
    pub last_seen: u32,
    /// The first row that did not fit.
    pub next: Option<u32>,
    /// How many rows the file says that the sheet has, which can be wrong.
    pub declared_rows: u32,
    /// What lies over the cells, such as pictures and charts.
    pub overlays: Vec<Node>,
}

impl<'a> Grid<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let (rows, overlays) = (BTreeMap::new(), Vec::new());
        Self { selection, rows, bytes: 0, cells: 0, last_seen: 0, next: None, declared_rows: 0, overlays }
    }

    pub fn is_before_selection(&self, row: u32) -> bool {
        row < self.selection.first_row()
    }

    /// Whether there were more cells than can be saved.
    pub fn is_too_large(&self) -> bool {
        self.cells >= MAX_SAVED_CELLS
    }

    /// Cells must come row by row. Once [`Self::next`] is set, no more are taken.
    pub fn add(&mut self, (row, column): (u32, u32), cell: SheetCell) {
        if cell.text.is_empty() || self.next.is_some() {
            return;
        }
        self.last_seen = row;
        if self.is_before_selection(row) {
            return;
        }
        let is_full = self.selection.count().is_some_and(|count| self.rows.len() >= count)
            || if self.selection.wants_rows() { self.is_too_large() } else { self.bytes >= MAX_READ_BYTES };
        if is_full && !self.rows.contains_key(&row) {
            self.next = Some(row);
            return;
        }
        (self.bytes, self.cells) = (self.bytes + cell.text.len() + 1, self.cells + 1);
        self.rows.entry(row).or_default().cells.insert(column, cell);
    }

    pub fn hide_row(&mut self, row: u32) {
        self.rows.entry(row).and_modify(|row| row.is_hidden = true);
    }

    /// A cell of the selected rows, made empty if it holds no value, for a comment or a link to be added.
    pub fn cell(&mut self, (row, column): (u32, u32)) -> Option<&mut SheetCell> {
        let is_selected = !self.is_before_selection(row) && self.next.is_none_or(|next| row < next);
        is_selected.then(|| self.rows.entry(row).or_default().cells.entry(column).or_default())
    }

    fn cells_in(&mut self, range: CellRange) -> impl Iterator<Item = &mut SheetCell> {
        let rows = (!range.rows.is_empty() && !range.columns.is_empty()).then(|| self.rows.range_mut(range.rows));
        rows.into_iter()
            .flatten()
            .flat_map(move |(_, row)| row.cells.range_mut(range.columns.clone()))
            .map(|(_, cell)| cell)
    }

    pub fn hide_columns(&mut self, columns: RangeInclusive<u32>) {
        self.cells_in(CellRange { rows: 0..=u32::MAX, columns }).for_each(SheetCell::hide);
    }

    pub fn link(&mut self, range: CellRange, address: &str) {
        for cell in self.cells_in(range).filter(|cell| cell.text != address.trim_start_matches("mailto:")) {
            cell.mark(|text| format!("[{text}]({address})"));
        }
    }

    /// Fills the places that merged cells cover, in the selected rows. A row's only cell in the first column is a
    /// title, and is not repeated. Nor is a value in columns that hold nothing else.
    pub fn merge(&mut self, ranges: Vec<CellRange>) {
        let used: BTreeSet<u32> = self.rows.values().flat_map(|row| row.cells.keys().copied()).collect();
        for CellRange { rows, columns } in ranges.into_iter().filter(|range| !range.rows.is_empty()) {
            let first = (*rows.start(), *columns.start());
            let mut copy = match self.rows.get(&first.0).and_then(|row| row.cells.get(&first.1)) {
                Some(cell) if cell.text.len() <= MAX_REPEATED_BYTES => cell.clone(),
                Some(cell) => SheetCell { value: cell.value.clone(), ..SheetCell::default() },
                None if self.is_before_selection(first.0) => SheetCell::default(),
                None => continue,
            };
            // A label can be repeated freely, but a repeated amount must not be added up unawares.
            copy.text_says_more |= copy.value.is_number();
            copy.text = format!("{} {{merged}}", copy.text).trim_start().into();
            for (&number, row) in self.rows.range_mut(rows) {
                let is_title = number == first.0 && row.cells.len() == 1 && used.first() == Some(&first.1);
                let covered = used.range(first.1..).take_while(|&column| column <= columns.end());
                for &column in covered.filter(|&&column| !is_title && (number, column) != first) {
                    row.cells.insert(column, copy.clone());
                }
            }
        }
    }
}
