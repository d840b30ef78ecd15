//! A table's rows and cells, whether it is made of table elements or of others with table roles.

use scraper::ElementRef;

use super::builder::{PageBuilder, Scope};
use super::elements::{Attributes, add_generated, has_text, hidden_as, integer, is_content, with_meaning};
use super::lists::ListItems;
use super::pictures;
use super::surroundings::Surroundings;
use crate::tools::documents::nodes::note;
use crate::view::{Cell, Node, Row};

impl PageBuilder<'_> {
    /// `None` if the element is no table.
    pub fn table(&self, table: ElementRef, scope: &Scope, at: Surroundings) -> Option<Vec<Node>> {
        let has_role = matches!(table.attribute("role"), Some("table" | "grid" | "treegrid"));
        if table.value().name() != "table" && !has_role
            || matches!(table.attribute("role"), Some("presentation" | "none"))
        {
            return None;
        }
        table.descendent_elements().find(|row| is_row(*row) && row.child_elements().next().is_some())?;
        let (mut nodes, mut rows) = (Vec::new(), Vec::new());
        self.rows(table, false, scope, at, &mut rows, &mut nodes);
        nodes.push(Node::Table(rows));
        Some(nodes)
    }

    /// Collects the rows under `parent`, and into `rest` what is in no row, such as the caption.
    fn rows(
        &self,
        parent: ElementRef,
        is_hidden: bool,
        scope: &Scope,
        at: Surroundings,
        rows: &mut Vec<Row>,
        rest: &mut Vec<Node>,
    ) {
        let mut children: Vec<_> = parent.child_elements().collect();
        children.sort_by_key(|child| child.value().name() == "tfoot");
        let first = rows.len();
        for child in children {
            let style = scope.cascade.styles(child).own;
            let is_hidden = is_hidden || hidden_as(child, &style) == Some("hidden");
            if is_row(child) {
                let mut row = self.row(child, parent.value().name() == "thead", scope, at.inside(child, &style));
                for cell in row.cells.iter_mut().filter(|cell| !cell.children.is_empty()) {
                    let content = with_meaning(Some(child), &style, std::mem::take(&mut cell.children));
                    cell.children = match (is_hidden, style.is_faint() && !style.is_invisible()) {
                        (true, _) => vec![note("hidden", content)],
                        (_, true) => vec![note("greyed out", content)],
                        _ => content,
                    };
                }
                rows.push(row);
            } else if child.descendent_elements().any(is_row) {
                self.rows(child, is_hidden, scope, at.inside(child, &style), rows, rest);
            } else {
                self.element(child, scope, at, &mut ListItems::new(parent, scope.cascade), rest);
            }
        }
        // A cell ends with its group of rows.
        for (rows_left, row) in (1..).zip(rows[first..].iter_mut().rev()) {
            row.cells.iter_mut().for_each(|cell| cell.rows = cell.rows.min(rows_left));
        }
    }

    fn row(&self, row: ElementRef, in_head: bool, scope: &Scope, at: Surroundings) -> Row {
        let (mut cells, mut hidden): (Vec<Cell>, _) = (Vec::new(), Vec::new());
        for element in row.child_elements().filter(|cell| is_content(*cell)) {
            let (styles, name) = (scope.cascade.styles(element), element.value().name());
            let (style, mut at) = (&styles.own, at.inside(element, &styles.own));
            at.in_cell = true;
            let mut content =
                pictures::picture(element, &styles, at).unwrap_or_else(|| self.children(element, scope, at));
            add_generated(element, &styles, at, &mut content);
            let mut children = with_meaning(Some(element), style, content);
            if let Some(label) = hidden_as(element, style) {
                children = has_text(element).then(|| Node::Spaced(vec![note(label, children)])).into_iter().collect();
                // A cell that is not displayed takes no column, so it joins a neighbour.
                if style.get("display") == "none" || element.attribute("hidden").is_some() {
                    cells.last_mut().map_or(&mut hidden, |last| &mut last.children).extend(children);
                    continue;
                }
            }
            children.append(&mut hidden);
            let span = |name: &str| integer(element, name).or(integer(element, &format!("aria-{name}")));
            let header =
                in_head || name == "th" || element.attribute("role").is_some_and(|role| role.ends_with("header"));
            // A row span of 0 reaches to the end.
            let rows = span("rowspan").map_or(1, |rows| if rows == 0 { usize::MAX } else { rows.max(1) as usize });
            cells.push(Cell { children, header, columns: span("colspan").unwrap_or(1).max(1) as usize, rows });
        }
        if !hidden.is_empty() {
            cells.push(Cell { children: hidden, ..Cell::default() });
        }
        Row { cells }
    }
}

fn is_row(element: ElementRef) -> bool {
    element.value().name() == "tr" || element.attribute("role") == Some("row")
}
