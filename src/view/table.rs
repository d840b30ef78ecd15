//! Lays a table's cells out in a grid, so that each value stands under its own header.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::icon::Palette;
use super::tree::contains;
use super::writer::{Mode, Writer};
use super::{Cell, Node, Row};

/// A merged cell with more text than this is not repeated in the other places that it covers.
const MAX_REPEATED: usize = 200;
/// A cell with paragraphs and more text than this holds a part of the page, not a value.
const MAX_VALUE: usize = 600;

/// Whether the table only arranges a page.
pub(super) fn is_layout(rows: &[Row]) -> bool {
    let cells = || rows.iter().flat_map(|row| &row.cells);
    // Rows of equal length are data, even if a cell has a small table in it.
    let is_regular = rows.len() > 2 && rows.iter().all(|row| row.cells.len() == rows[0].cells.len().max(2));
    let holds_page = |cell: &Cell| {
        let (mut length, mut has_lines) = (0, false);
        contains(&cell.children, |node| {
            match node {
                Node::Text(text) => length += text.trim().len(),
                Node::Break | Node::Block(_) | Node::Item(..) | Node::Table(_) => has_lines = true,
                _ => {}
            }
            let is_section = matches!(node, Node::Region(..)) || matches!(node, Node::Table(_)) && !is_regular;
            is_section || (has_lines && length > MAX_VALUE)
        })
    };
    !cells().any(|cell| cell.header) && (cells().count() == 1 || cells().any(holds_page))
}

#[derive(Clone, Default)]
struct Slot {
    text: String,
    header: bool,
    /// Its cell also covers other slots.
    merged: bool,
}

pub(super) struct Grid {
    rows: Vec<Vec<Slot>>,
    header_rows: usize,
}

impl Grid {
    pub fn new(rows: &[Row], mut text_of: impl FnMut(&Cell) -> String) -> Self {
        let mut grid: Vec<Vec<Option<Slot>>> = vec![Vec::new(); rows.len()];
        // Spans are ignored past this many slots, so that a few bytes of markup cannot make a huge grid.
        let mut budget = 10_000 + 20 * rows.iter().map(|row| row.cells.len()).sum::<usize>();
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        for (top, row) in rows.iter().enumerate() {
            let mut left = 0;
            for cell in &row.cells {
                left += grid[top].iter().skip(left).take_while(|slot| slot.is_some()).count();
                // `colspan="100"` is a common way to say "the whole row".
                let columns = if row.cells.len() == 1 { cell.columns.min(width) } else { cell.columns.min(1000) };
                let (mut columns, mut height) = (columns.max(1), cell.rows.clamp(1, rows.len() - top));
                match budget.checked_sub(columns + (left + columns) * (height - 1)) {
                    Some(rest) => budget = rest,
                    None => (columns, height) = (1, 1),
                }
                let header =
                    cell.header || (top == 0 && contains(&cell.children, |node| matches!(node, Node::Heading(..))));
                let slot = Slot { text: text_of(cell), header, merged: columns * height > 1 };
                let repeated = if slot.merged && slot.text.len() <= MAX_REPEATED { &slot.text } else { "" };
                for covered in &mut grid[top..top + height] {
                    covered.resize(covered.len().max(left + columns), None);
                    covered[left..left + columns].fill(Some(Slot { text: repeated.into(), ..slot }));
                }
                grid[top][left] = Some(slot);
                left += columns;
            }
        }
        let rows = grid.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>());
        let rows: Vec<_> = rows.filter(|row| row.iter().any(|slot| !slot.text.is_empty())).collect();
        // The corner above the rows' own headers is often an ordinary cell.
        let is_header = |row: &[Slot]| {
            let rest = &row[usize::from(row.len() > 1)..];
            rest.iter().any(|slot| slot.header) && rest.iter().all(|slot| slot.header || slot.text.is_empty())
        };
        let heads = |(at, row): &(usize, &Vec<Slot>)| is_header(row) && (*at == 0 || !is_banner(row));
        let header_rows = rows.iter().enumerate().take_while(heads).count();
        Self { header_rows: if header_rows == rows.len() { header_rows.min(1) } else { header_rows }, rows }
    }

    pub fn lines(&self) -> Vec<String> {
        let shown = |slot: &Slot| {
            let text = slot.text.replace('|', "\\|");
            if slot.merged { format!("{text} {{merged}}").trim_start().to_owned() } else { text }
        };
        let mut lines = Vec::new();
        for (at, row) in self.rows.iter().enumerate() {
            let slots = if is_banner(row) { &row[..1] } else { row };
            lines.push(format!("| {} |", slots.iter().map(shown).collect::<Vec<_>>().join(" | ")));
            if at + 1 == self.header_rows {
                lines.push(format!("|{}", " - |".repeat(row.len())));
            }
        }
        lines
    }

    fn into_json(mut self) -> Vec<Map<String, Value>> {
        // A table that marks no header has one all the same if only its corner is empty.
        let has_corner = self.rows.len() > 1
            && self.rows[0].iter().enumerate().all(|(column, slot)| slot.text.is_empty() == (column == 0));
        let mut body = self.rows.split_off(self.header_rows.max(has_corner.into()));
        // Long tables repeat their header, often as their footer.
        let is_same = |a: &[Slot], b: &[Slot]| a.iter().map(|slot| &slot.text).eq(b.iter().map(|slot| &slot.text));
        body.retain(|row| row.len() == 1 || !self.rows.iter().any(|header| is_same(header, row)));
        let name = |column: usize| {
            let mut words: Vec<_> = self.rows.iter().filter_map(|row| Some(row.get(column)?.text.as_str())).collect();
            words.dedup();
            words.join(" ").trim().to_owned()
        };
        let header: Vec<_> = (0..self.rows.iter().map(Vec::len).max().unwrap_or(0)).map(name).collect();
        let values = |mut row: Vec<Slot>| {
            row.truncate(if is_banner(&row) { 1 } else { row.len() });
            row.into_iter().map(|slot| slot.text.into()).collect()
        };
        json_rows(&header, body.into_iter().map(values))
    }
}

/// One cell across the whole row, such as a section's title.
fn is_banner(row: &[Slot]) -> bool {
    row.iter().all(|slot| slot.merged && slot.text == row[0].text)
}

/// Each table of data as rows keyed by its header, in document order.
pub fn tables(nodes: &[Node]) -> Vec<Vec<Map<String, Value>>> {
    let (palette, mut found) = (Palette::of(nodes), Vec::new());
    contains(nodes, |node| {
        if let Node::Table(rows) = node
            && !is_layout(rows)
        {
            let writer = Writer::new(&palette, Mode::Value);
            let grid = Grid::new(rows, |cell| {
                if cell.header { writer.key_of(&cell.children) } else { writer.line_of(&cell.children) }
            });
            found.extend((!grid.rows.is_empty()).then(|| grid.into_json()));
        }
        false
    });
    found
}

/// Keys each row by `header`. A column without a name is `column 3`, and a second `Price` is `Price 2`.
pub fn json_rows(header: &[String], rows: impl IntoIterator<Item = Vec<Value>>) -> Vec<Map<String, Value>> {
    let (mut keys, mut taken) = (Vec::<String>::new(), HashSet::new());
    let keyed = |row: Vec<Value>| {
        for column in keys.len()..row.len() {
            let given = header.get(column).map(|name| name.trim()).filter(|name| !name.is_empty());
            let name = given.map_or_else(|| format!("column {}", column + 1), str::to_owned);
            let numbered = (2..).map(|number| format!("{name} {number}"));
            keys.extend([name.clone()].into_iter().chain(numbered).find(|key| taken.insert(key.clone())));
        }
        keys.iter().cloned().zip(row).collect()
    };
    rows.into_iter().map(keyed).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::render;

    /// Cells are written `text`, `!header`, `text>columns` or `text^rows`.
    fn table(rows: &[&[&str]]) -> Vec<Node> {
        let cell = |written: &&str| {
            let span = |mark| written.split_once(mark).map_or(1, |(_, count)| count.parse().unwrap());
            let text = written.trim_start_matches('!').split(['>', '^']).next().unwrap();
            Cell {
                children: vec![Node::Text(text.into())],
                header: written.starts_with('!'),
                columns: span('>'),
                rows: span('^'),
            }
        };
        vec![Node::Table(rows.iter().map(|row| Row { cells: row.iter().map(cell).collect() }).collect())]
    }

    #[test]
    fn a_merged_cell_stands_under_each_of_its_headers() {
        let plans = table(&[&["", "!Free", "!Pro"], &["!Limits>3"], &["Seats^2", "a|b>2"], &["1", ""]]);
        let expected = "|  | Free | Pro |\n| - | - | - |\n| Limits {merged} |\n\
            | Seats {merged} | a\\|b {merged} | a\\|b {merged} |\n| Seats {merged} | 1 |  |";
        assert_eq!(render(&plans), expected);
        let rows = json!([[
            {"column 1": "Limits"},
            {"column 1": "Seats", "Free": "a|b", "Pro": "a|b"},
            {"column 1": "Seats", "Free": "1", "Pro": ""},
        ]]);
        assert_eq!(json!(tables(&plans)), rows);
    }

    #[test]
    fn stacked_and_repeated_headers_give_distinct_keys() {
        let sales = table(&[&["!Shop^2", "!2026>2", "!Shop^2"], &["!H1", "!H2"], &["a", "1", "2", "b"]]);
        assert_eq!(json!(tables(&sales)), json!([[{"Shop": "a", "2026 H1": "1", "2026 H2": "2", "Shop 2": "b"}]]));
    }

    #[test]
    fn huge_spans_do_not_make_a_huge_grid() {
        let row: &[&str] = &["a>1000", "b^60000"];
        assert!(render(&table(&vec![row; 2000])).len() < 2_000_000);
    }
}
