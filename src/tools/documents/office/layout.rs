//! Finds the tables that a slide makes of separate shapes. A file has those in the order in which they were made.

use crate::tools::documents::nodes::{cell, note};
use crate::tools::documents::xml::XmlNode;
use crate::view::{self, Node, Row};

/// A quarter of an inch. Shapes whose middles are closer than this are in one row or column.
const TOLERANCE: i64 = 228_600;
/// Shapes with several lines, or more text than this, are columns of the slide, not cells.
const MAX_CELL_BYTES: usize = 100;

/// In English Metric Units.
#[derive(Clone, Copy)]
pub struct Bounds {
    left: i64,
    top: i64,
    width: i64,
    height: i64,
}

impl Bounds {
    /// `None` for a placeholder that stays where the slide's layout has it.
    pub fn of(shape: &XmlNode) -> Option<Self> {
        let transform = ["spPr/xfrm", "grpSpPr/xfrm", "xfrm"].into_iter().find_map(|path| shape.at(path))?;
        let number = |child, name| transform.at(child)?.number::<i32>(name).map(i64::from);
        Some(Self {
            left: number("off", "x")?,
            top: number("off", "y")?,
            width: number("ext", "cx")?,
            height: number("ext", "cy")?,
        })
    }

    pub fn is_icon_sized(self) -> bool {
        [self.width, self.height].iter().all(|side| (TOLERANCE / 4..=2 * TOLERANCE).contains(side))
    }

    /// Those of a shape that hides all that lies under it: an upright rectangle with a solid fill.
    pub fn of_cover(shape: &XmlNode) -> Option<Self> {
        let properties = shape
            .at("spPr")
            .filter(|_| shape.name == "sp" && shape.find("cNvPr").is_none_or(|it| !it.is_true("hidden")))?;
        let is_upright = properties.at("xfrm")?.number("rot").unwrap_or(0) == 0;
        let is_solid = match properties.children.iter().find(|child| child.name.ends_with("Fill")) {
            Some(fill) => fill.name == "solidFill" && fill.find("alpha").is_none(),
            None => shape.at("style/fillRef").is_some_and(|fill| fill.attr("idx") != Some("0")),
        };
        Self::of(shape).filter(|_| {
            is_upright && is_solid && properties.at("prstGeom").and_then(|it| it.attr("prst")) == Some("rect")
        })
    }

    pub fn contains(self, other: Self) -> bool {
        let reaches =
            self.left + self.width >= other.left + other.width && self.top + self.height >= other.top + other.height;
        self.left <= other.left && self.top <= other.top && reaches
    }

    fn middle(self) -> (i64, i64) {
        (self.left + self.width / 2, self.top + self.height / 2)
    }
}

/// Rows of short shapes side by side make a table, and a slide with one is read from the top. Any other keeps its
/// order, in which a column's heading is usually followed by its text.
pub fn arrange(shapes: Vec<(Option<Bounds>, Node)>, (width, height): (i64, i64)) -> Vec<Node> {
    let (mut nodes, mut placed, mut outside) = (Vec::new(), Vec::new(), Vec::new());
    let mut in_order = Vec::new();
    for (bounds, node) in shapes {
        match bounds {
            Some(it) if it.left >= width || it.top >= height || it.left + it.width < 0 || it.top + it.height < 0 => {
                outside.push(Node::Block(vec![note("hidden", vec![node])]));
                continue;
            }
            Some(bounds) => placed.push((bounds, node.clone())),
            None => nodes.push(node.clone()),
        }
        in_order.push(node);
    }
    placed.sort_by_key(|(bounds, _)| bounds.middle().1);
    let mut rows: Vec<_> = placed.chunk_by_mut(|(a, _), (b, _)| b.middle().1 - a.middle().1 < TOLERANCE / 2).collect();
    rows.iter_mut().for_each(|row| row.sort_by_key(|(bounds, _)| bounds.left));
    let is_cells = |row: &[(Bounds, Node)]| {
        let is_short = |node: &Node| {
            let text = view::render(std::slice::from_ref(node));
            text.len() <= MAX_CELL_BYTES && !text.contains('\n')
        };
        row.len() > 1 && row.iter().all(|(_, node)| is_short(node))
    };
    for run in rows.chunk_by(|a, b| is_cells(a) && is_cells(b)) {
        match run {
            [row] => nodes.extend(row.iter().map(|(_, node)| node.clone())),
            _ => nodes.push(table(run)),
        }
    }
    let has_table = nodes.iter().any(|node| matches!(node, Node::Table(_)));
    let nodes = if has_table { nodes } else { in_order };
    nodes.into_iter().chain(outside).collect()
}

/// Each shape goes under those above it, so a missing tick leaves an empty cell.
fn table(rows: &[&mut [(Bounds, Node)]]) -> Node {
    let mut all: Vec<_> = rows.iter().flat_map(|row| row.iter().map(|(bounds, _)| *bounds)).collect();
    all.sort_by_key(|bounds| bounds.middle().0);
    let in_one_column =
        |a: &Bounds, b: &Bounds| b.middle().0 - a.middle().0 < TOLERANCE || (a.left - b.left).abs() < TOLERANCE;
    let starts: Vec<_> = all.chunk_by(in_one_column).map(|column| column[0].middle().0).collect();
    let row = |shapes: &&mut [(Bounds, Node)]| {
        let mut cells = vec![cell(Vec::new(), false); starts.len()];
        for (bounds, node) in shapes.iter() {
            cells[starts.partition_point(|start| *start <= bounds.middle().0) - 1].children.push(node.clone());
        }
        Row { cells }
    };
    Node::Table(rows.iter().map(row).collect())
}
