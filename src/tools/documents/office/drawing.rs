//! DrawingML, which all Office formats share: shapes with text, tables, pictures, charts and diagrams.

use std::collections::BTreeMap;

use super::layout::Bounds;
use super::math::equation;
use crate::tools::documents::colour::colour_name;
use crate::tools::documents::nodes::{RunFormat, cell, counter, link, note, push_item, text};
use crate::tools::documents::package::{Package, Relationships};
use crate::tools::documents::sheets::CellFormat;
use crate::tools::documents::xml::XmlNode;
use crate::view::{Cell, Node, Row, Style};

/// Reads the drawings of one part.
pub struct Drawings<'a> {
    pub package: &'a Package<'a>,
    pub relationships: &'a Relationships,
}

impl Drawings<'_> {
    /// The shapes under `parent`, in the order that a screen reader gives them.
    pub fn shapes(&self, parent: &XmlNode) -> Vec<Node> {
        parent.children.iter().filter_map(|shape| self.shape(shape)).collect()
    }

    /// `None` for one that shows nothing worth reading.
    pub fn shape(&self, shape: &XmlNode) -> Option<Node> {
        let properties = shape.children.iter().find(|child| child.name.starts_with("nv"));
        let placeholder = properties.and_then(|node| node.find("ph")).map(|node| node.attr("type").unwrap_or("body"));
        let mut content = match (shape.name.as_str(), placeholder) {
            ("Fallback", _) | (_, Some("sldNum" | "sldImg")) => return None,
            ("sp", Some("title" | "ctrTitle")) => vec![Node::Heading(2, self.text_body(shape, false))],
            ("sp", _) => self.text_body(shape, placeholder == Some("body") && shape.find("lvl1pPr").is_none()),
            ("pic" | "graphicFrame", _) => self.graphics(shape),
            _ => self.shapes(shape),
        };
        if content.is_empty() {
            content.push(drawn_mark(shape)?);
        }
        let common = properties.and_then(|node| node.at("cNvPr"));
        let address = self.relationships.target(common.and_then(|node| node.at("hlinkClick")?.relationship()));
        if let Some(address) = address.filter(|address| address.contains(':')) {
            content = vec![link(address, content)];
        }
        let is_hidden = common.is_some_and(|node| node.is_true("hidden"));
        Some(Node::Block(if is_hidden { vec![note("hidden", content)] } else { content }))
    }

    /// The pictures, tables, charts and diagrams under `frame`.
    pub fn graphics(&self, frame: &XmlNode) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.collect_graphics(frame, &mut "", &mut nodes);
        nodes
    }

    /// `description` is the alternative text met last, which belongs to the next picture.
    fn collect_graphics<'a>(&self, node: &'a XmlNode, description: &mut &'a str, out: &mut Vec<Node>) {
        let part = |id| self.package.xml(self.relationships.target(id)?).ok();
        let described = ["descr", "alt", "title"].iter().find_map(|name| node.attr(name).filter(|alt| !alt.is_empty()));
        *description = described.unwrap_or(description);
        match node.name.as_str() {
            "blip" | "imagedata" => out.push(match std::mem::take(description) {
                "" => note("image", Vec::new()),
                description => Node::Image(description.into()),
            }),
            "tbl" => out.push(self.table(node)),
            "chart" => {
                out.extend(part(node.relationship()).map_or(vec![note("chart", Vec::new())], |root| chart(&root)))
            }
            "relIds" => {
                let data = part(node.attr("dm")).unwrap_or_default();
                let labels = data.descendants().filter(|node| node.name == "pt").filter_map(|point| point.at("t"));
                out.push(note("diagram", labels.flat_map(|label| self.paragraphs(label, false)).collect()));
            }
            "oleObj" | "OLEObject" => {
                let program = node.attr("progId").or(node.attr("ProgID")).unwrap_or("object");
                out.push(note(format!("embedded {program}, not read"), Vec::new()));
            }
            "videoFile" | "audioFile" => out.push(note(node.name.trim_end_matches("File"), Vec::new())),
            "Fallback" | "txbxContent" => {}
            _ => node.children.iter().for_each(|child| self.collect_graphics(child, description, out)),
        }
    }

    fn text_body(&self, shape: &XmlNode, bulleted: bool) -> Vec<Node> {
        shape.at("txBody").map(|body| self.paragraphs(body, bulleted)).unwrap_or_default()
    }

    /// `bulleted` says whether paragraphs have bullets unless they say otherwise.
    pub fn paragraphs(&self, body: &XmlNode, bulleted: bool) -> Vec<Node> {
        let (mut nodes, mut counts) = (Vec::new(), [0; 9]);
        for paragraph in body.all("p") {
            let mut content = Vec::new();
            self.runs(paragraph, &mut content);
            if content.is_empty() {
                continue;
            }
            let level = paragraph.at("pPr").and_then(|node| node.number::<usize>("lvl")).unwrap_or(0).min(8);
            let numbering = paragraph.at("pPr/buAutoNum");
            counts[level] = if numbering.is_some() { counts[level] + 1 } else { 0 };
            counts[level + 1..].fill(0);
            let has_bullet = paragraph.at("pPr/buChar").is_some() || bulleted && paragraph.at("pPr/buNone").is_none();
            match numbering {
                Some(numbering) => push_item(&mut nodes, level, Node::Item(marker(numbering, counts[level]), content)),
                None if has_bullet => push_item(&mut nodes, level, Node::Item("-".into(), content)),
                None => nodes.push(Node::Block(content)),
            }
        }
        nodes
    }

    fn runs(&self, parent: &XmlNode, out: &mut Vec<Node>) {
        let mut last_size = None;
        for node in &parent.children {
            match node.name.as_str() {
                "r" | "fld" => {
                    let content = node.at("t").map(XmlNode::text).unwrap_or_default();
                    let address = self.relationships.target(node.at("rPr/hlinkClick").and_then(XmlNode::relationship));
                    let address = address.filter(|address| address.contains(':'));
                    node.at("rPr").map(run_format).unwrap_or_default().push(&content, address, &mut last_size, out);
                }
                "br" => out.push(Node::Break),
                "oMath" => out.push(equation(node)),
                "Fallback" => {}
                _ => self.runs(node, out),
            }
        }
    }

    fn table(&self, table: &XmlNode) -> Node {
        let has_header = table.at("tblPr").is_some_and(|node| node.is_true("firstRow"));
        let row = |(index, row): (usize, &XmlNode)| {
            let cells = row.all("tc").filter(|node| !node.is_true("hMerge") && !node.is_true("vMerge"));
            let cells = cells.map(|node| Cell {
                columns: node.number("gridSpan").unwrap_or(1),
                rows: node.number("rowSpan").unwrap_or(1),
                ..cell(self.text_body(node, false), has_header && index == 0)
            });
            Row { cells: cells.collect() }
        };
        Node::Table(table.all("tr").enumerate().map(row).collect())
    }
}

/// A small shape without text, such as a tick or a status light.
fn drawn_mark(shape: &XmlNode) -> Option<Node> {
    Bounds::of(shape).filter(|bounds| shape.name == "sp" && bounds.is_icon_sized())?;
    let outline = shape.at("spPr/prstGeom").and_then(|outline| outline.attr("prst")).unwrap_or("drawing");
    let fill = shape.val("spPr/solidFill/srgbClr").and_then(|digits| colour_name(&format!("#{digits}")));
    let colour = fill.or(shape.val("spPr/solidFill/schemeClr")).map(|colour| format!(" color:{colour}"));
    Some(Node::Icon(format!("icon-{outline}{}", colour.unwrap_or_default())))
}

fn run_format(properties: &XmlNode) -> RunFormat {
    let mut format = RunFormat::default();
    format.bold = properties.is_true("b");
    format.italic = properties.is_true("i");
    format.struck = properties.attr("strike").is_some_and(|strike| strike != "noStrike");
    format.capitals = properties.attr("cap") == Some("all");
    format.size = properties.number("sz").map(|hundredths: f32| hundredths / 100.0);
    format.highlighted = properties.at("highlight").is_some();
    format.position = match properties.attr("baseline").and_then(|offset| offset.trim_end_matches('%').parse().ok()) {
        Some(1..) => Some(Style::Superscript),
        Some(..=-1) => Some(Style::Subscript),
        _ => None,
    };
    format.set_font(properties.at("latin").and_then(|font| font.attr("typeface")).unwrap_or_default());
    format
}

/// The marker of the `count`th item under a scheme such as `alphaLcParenR`.
fn marker(numbering: &XmlNode, count: i64) -> String {
    let scheme = numbering.attr("type").unwrap_or_default();
    let styles = [("alphaLc", "a"), ("alphaUc", "A"), ("romanLc", "i"), ("romanUc", "I")];
    let style = styles.iter().find(|(name, _)| scheme.starts_with(name)).map_or("1", |(_, style)| style);
    let number = counter(numbering.number::<i32>("startAt").map_or(1, i64::from) + count - 1, style);
    if scheme.contains("Paren") { format!("{number})") } else { format!("{number}.") }
}

/// A chart's kind and titles, and the values that it was drawn from as a table.
fn chart(root: &XmlNode) -> Vec<Node> {
    let words = |node: &XmlNode| -> String {
        node.descendants().filter(|node| matches!(node.name.as_str(), "t" | "v")).map(XmlNode::text).collect()
    };
    let points = |series: &XmlNode, names: [&str; 2]| -> BTreeMap<u32, String> {
        let Some(data) = names.iter().find_map(|name| series.at(name)) else { return BTreeMap::new() };
        let format = data.find("formatCode").map(|code| CellFormat::parse(&code.text(), false));
        let mut points = BTreeMap::<_, String>::new();
        for point in data.descendants().filter(|node| node.name == "pt") {
            let value = words(point);
            let shown =
                format.as_ref().zip(value.parse().ok()).map_or(value, |(format, number)| format.cell(number).text);
            // Categories in several levels have a point for each.
            let entry = points.entry(point.number("idx").unwrap_or(0)).or_default();
            *entry = format!("{shown} {entry}");
        }
        points
    };
    let mut columns: Vec<(String, BTreeMap<u32, String>)> = Vec::new();
    let mut categories = BTreeMap::new();
    for series in root.descendants().filter(|node| node.name == "ser") {
        let own = points(series, ["cat", "xVal"]);
        if own != categories && !own.is_empty() {
            columns.push(("Category".into(), own.clone()));
            categories = own;
        }
        columns.push((series.at("tx").map(words).unwrap_or_default(), points(series, ["val", "yVal"])));
    }
    let row = |values: Vec<&str>, header| Row {
        cells: values.into_iter().map(|value| cell(vec![text(value)], header)).collect(),
    };
    let indexes: std::collections::BTreeSet<_> = columns.iter().flat_map(|(_, points)| points.keys()).collect();
    let values = |index| columns.iter().map(|(_, points)| points.get(index).map_or("", String::as_str)).collect();
    let header = row(columns.iter().map(|(name, _)| name.as_str()).collect(), true);
    let rows = std::iter::once(header).chain(indexes.into_iter().map(|index| row(values(index), false)));

    let kind = root.descendants().find_map(|node| node.name.strip_suffix("Chart")).unwrap_or_default();
    let titles = root.descendants().filter(|node| node.name == "title").map(words).filter(|title| !title.is_empty());
    let titles = titles.collect::<Vec<_>>().join("; ");
    let titles = if titles.is_empty() { Vec::new() } else { vec![text(titles)] };
    vec![note(format!("{kind} chart").trim(), titles), Node::Table(rows.collect())]
}
