//! A web page's table with every value in its own column. htmd by itself ignores spans, and runs the cells of a
//! table without headers together.

use htmd::element_handler::{Context, Element, HandlerResult, Handlers};
use htmd::node::Node;

const MAX_SPAN: usize = 100;

/// What `table` hands to `layout`, and otherwise reads itself.
pub const PARTS: [&str; 6] = ["thead", "tbody", "tfoot", "tr", "th", "td"];

/// A part of a table that only arranges the page, as a plain block.
pub fn layout(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(format!("\n\n{}\n\n", handlers.walk_children_content(element.node, Context::BLOCK).trim()).into())
}

pub fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let table = element.node;
    // A table around other tables, or around the page's headings, is layout and not data.
    let is_layout = |node: &Node| node != table && matches!(node.tag_name(), Some("table" | "h1" | "h2"));
    if table.find(is_layout).is_some() {
        return layout(handlers, element);
    }
    let text = |node: &Node| {
        let content = handlers.walk_children_content(node, Context::BLOCK);
        content.split_whitespace().collect::<Vec<_>>().join(" ").replace("\\|", "|").replace('|', "\\|")
    };

    let (mut markdown, mut is_first) = (String::from("\n\n"), true);
    for group in table.children().iter() {
        if group.tag_name() == Some("caption") {
            markdown += &format!("{}\n\n", text(&group));
        }
        // For each column, how many more rows a cell from above covers.
        let mut covered: Vec<usize> = Vec::new();
        for row in group.children().iter().filter(|row| row.tag_name() == Some("tr")) {
            let mut values = Vec::new();
            for cell in row.children().iter().filter(|cell| matches!(cell.tag_name(), Some("td" | "th"))) {
                while covered.get(values.len()).is_some_and(|&rows| rows > 0) {
                    values.push(String::new());
                }
                let span = |name| cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1usize).max(1);
                let (start, end) = (values.len(), values.len() + span("colspan").min(MAX_SPAN));
                values.push(text(&cell));
                values.resize(end, String::new());
                covered.resize(covered.len().max(end), 0);
                covered[start..end].fill(span("rowspan"));
            }
            covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
            if values.iter().any(|value| !value.is_empty()) {
                markdown += &format!("| {} |\n", values.join(" | "));
                if std::mem::take(&mut is_first) {
                    markdown += &format!("|{}\n", " - |".repeat(values.len()));
                }
            }
        }
    }
    Some((markdown + "\n").into())
}
