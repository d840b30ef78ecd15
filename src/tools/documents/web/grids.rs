//! Tables that are built from flex boxes or a CSS grid. Without a layout, they are known by their equal rows of
//! short cells.

use scraper::ElementRef;

use super::builder::{PageBuilder, Scope};
use super::elements::{Attributes, is_content, is_undisplayed};
use super::lists::ListItems;
use super::style::ComputedStyle;
use super::surroundings::Surroundings;
use crate::view::{Cell, Node, Row};

const MIN_COLUMNS: usize = 3;
/// With more than this in it, a box is a card or a column of the page.
const MAX_CELL_BYTES: usize = 100;
const MAX_CELL_NODES: usize = 30;

impl PageBuilder<'_> {
    /// The rows that this container shows, if it is a table or one row of a table.
    pub fn visual_rows(
        &self,
        container: ElementRef,
        style: &ComputedStyle,
        scope: &Scope,
        at: Surroundings,
    ) -> Option<Vec<Row>> {
        if at.in_cell || at.in_margin || !lays_out_rows(style) {
            return None;
        }
        let mut cells = short_cells(container)?;
        let tracks =
            if style.get("display").ends_with("grid") { tracks(style.get("grid-template-columns")) } else { 0 };
        let is_whole = tracks >= MIN_COLUMNS && cells.len() > tracks;
        let lines_up = |other: ElementRef| {
            short_cells(other).is_some_and(|theirs| theirs.len() == cells.len())
                && lays_out_rows(&scope.cascade.styles(other).own)
        };
        let (previous, next) = (
            container.prev_siblings().find_map(ElementRef::wrap),
            container.next_siblings().find_map(ElementRef::wrap),
        );
        // A header row often stands apart from the element that holds the other rows.
        let mut neighbours = [previous, next, next.and_then(|next| next.child_elements().next())].into_iter().flatten();
        let is_row = style.get("display") == "table-row" || cells.len() >= MIN_COLUMNS && neighbours.any(lines_up);
        if !is_whole && !is_row {
            return None;
        }

        at.arrange(&mut cells, scope.cascade, |cell| Some(*cell));
        if is_whole && style.get("grid-auto-flow").contains("column") {
            let height = cells.len().div_ceil(tracks);
            cells = (0..height).flat_map(|row| cells.iter().copied().skip(row).step_by(height)).collect();
        }
        let styles: Vec<_> = cells.iter().map(|cell| scope.cascade.styles(*cell).own).collect();
        // Cells that choose their own rows cannot be put in columns by counting.
        if is_whole && styles.iter().any(|style| !matches!(style.get("grid-row"), "" | "auto")) {
            return None;
        }
        let width = if is_whole { tracks } else { usize::MAX };
        let (mut rows, mut used) = (vec![Row::default()], 0);
        let (at, mut items) = (Surroundings { in_cell: true, ..at }, ListItems::new(container, scope.cascade));
        let mut children = Vec::new();
        for (element, style) in cells.into_iter().zip(styles) {
            self.element(element, scope, at, &mut items, &mut children);
            let placement = match [style.get("grid-column-start"), style.get("grid-column-end")] {
                ["", ""] => style.get("grid-column").to_owned(),
                [start, ""] => format!("{start} / {}", style.get("grid-column").rsplit('/').next().unwrap_or_default()),
                [start, end] => format!("{start} / {end}"),
            };
            let (columns, start) = (span(&placement, tracks), first_column(&placement).filter(|start| *start < tracks));
            // A cell that is not displayed takes no column, so it joins a neighbour.
            if is_undisplayed(element, &style) || element.attribute("type") == Some("hidden") {
                if let Some(last) = rows.last_mut()?.cells.last_mut() {
                    last.children.append(&mut children);
                }
                continue;
            } else if used > 0 && (used + columns > width || start.is_some_and(|start| start < used)) {
                rows.push(Row::default());
                used = 0;
            }
            let skipped = start.map_or(0, |start| start.saturating_sub(used));
            rows.last_mut()?.cells.extend(vec![Cell::default(); skipped]);
            used += skipped + columns;
            rows.last_mut()?.cells.push(Cell {
                children: std::mem::take(&mut children),
                header: false,
                columns,
                rows: 1,
            });
        }
        children.is_empty().then_some(rows)
    }
}

/// Adds rows to the table that the element before has begun, if it has.
pub fn push_rows(rows: Vec<Row>, out: &mut Vec<Node>) {
    match out.iter_mut().rfind(|node| !matches!(node, Node::Text(text) if text.trim().is_empty())) {
        Some(Node::Table(earlier)) => earlier.extend(rows),
        _ => out.push(Node::Table(rows)),
    }
}

fn lays_out_rows(style: &ComputedStyle) -> bool {
    let display = style.get("display");
    let is_flex_row = display.ends_with("flex") && matches!(style.get("flex-direction"), "" | "row" | "row-reverse");
    is_flex_row || display == "table-row" || display.ends_with("grid") && !style.get("grid-template-columns").is_empty()
}

/// The container's children, if it has no text of its own and each of them has little.
fn short_cells(container: ElementRef) -> Option<Vec<ElementRef>> {
    let length = |node: &scraper::Node| node.as_text().map_or(0, |text| text.trim().len());
    let is_short = |cell: &ElementRef| {
        cell.descendants().nth(MAX_CELL_NODES).is_none()
            && cell.descendants().map(|node| length(node.value())).sum::<usize>() <= MAX_CELL_BYTES
    };
    let cells = container.child_elements().filter(|child| is_content(*child));
    let cells = cells.map(|cell| Some(cell).filter(is_short)).collect::<Option<Vec<_>>>()?;
    (cells.len() > 1 && container.children().all(|child| length(child.value()) == 0)).then_some(cells)
}

/// How many columns `grid-template-columns` makes. Zero if that depends on the layout.
fn tracks(template: &str) -> usize {
    let mut depth = 0;
    let is_between = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && c.is_whitespace()
    };
    let count = |track: &str| match track.strip_prefix("repeat(").and_then(|rest| rest.strip_suffix(')')) {
        Some(repeated) => {
            let (times, inner) = repeated.split_once(',')?;
            Some(
                usize::from(times.trim().parse::<u8>().ok()?)
                    * if inner.contains("repeat(") { 0 } else { tracks(inner) },
            )
        }
        None => Some(usize::from(!track.is_empty() && !track.starts_with('['))),
    };
    template.split(is_between).map(count).sum::<Option<usize>>().unwrap_or(0)
}

/// How many columns a `grid-column` passes over, if it says where it starts.
fn first_column(placement: &str) -> Option<usize> {
    placement.split('/').next()?.trim().parse::<usize>().ok()?.checked_sub(1)
}

/// How many of `tracks` columns a `grid-column` covers.
fn span(placement: &str, tracks: usize) -> usize {
    let line = |text: &str| {
        text.trim().parse::<i16>().ok().map(|line| i64::from(line) + if line < 0 { tracks as i64 + 2 } else { 0 })
    };
    let stated = placement.split('/').find_map(|end| line(end.trim().strip_prefix("span")?));
    let between = || placement.split_once('/').and_then(|(start, end)| Some(line(end)? - line(start)?));
    (stated.or_else(between).unwrap_or(1).max(1) as usize).min(tracks.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_and_spans_are_counted() {
        let templates = ["2fr 1fr 1fr", "[a] 200px repeat(3, minmax(0, 1fr))", "repeat(auto-fit, 9em)", ""];
        assert_eq!(templates.map(tracks), [3, 4, 0, 0]);
        assert_eq!(["span 2 / span 2", "1 / -1", "2 / 4", "auto"].map(|placement| span(placement, 4)), [2, 4, 2, 1]);
    }
}
