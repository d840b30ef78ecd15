//! A Word document (DOCX).

use std::collections::HashMap;

use super::drawing::Drawings;
use super::math::equation;
use super::numbering::Numbering;
use super::word_styles::{WordStyles, default_size, heading_level, run_format};
use crate::tools::documents::Unreadable;
use crate::tools::documents::colour::{colour_name, is_vivid};
use crate::tools::documents::nodes::{RunFormat, cell, link, note, note_by, push_item, push_run, text};
use crate::tools::documents::package::{Package, Relationships};
use crate::tools::documents::xml::XmlNode;
use crate::view::{self, Node, Row};

pub fn read(package: &Package, path: &str, root: &XmlNode) -> Result<Vec<Node>, Unreadable> {
    let relationships = package.relationships(path)?;
    let (styles, numbering) =
        (package.related(&relationships, "styles")?, package.related(&relationships, "numbering")?);
    let (default_size, styles) = (default_size(&styles), WordStyles::new(&styles));
    let mut notes = Notes::new();
    let reader = |relationships, notes| WordReader {
        package,
        relationships,
        styles: &styles,
        numbering: Numbering::new(&numbering),
        notes,
        fields: Vec::new(),
        on_white: true,
        default_size,
        last_size: None,
    };

    let (mut margins, mut on_notes) = ([Vec::new(), Vec::new()], Vec::new());
    for kind in ["footnote", "endnote", "comment"] {
        for path in relationships.of_kind(&format!("{kind}s")).filter(|path| package.has(path)) {
            let mut reader = reader(package.relationships(path)?, Notes::new());
            for entry in package.xml(path)?.all(kind) {
                let comments = entry.descendants().filter(|node| node.name == "commentReference");
                on_notes.extend(comments.filter_map(|node| Some((node.name.clone(), node.attr("id")?.to_owned()))));
                let content = note_by(kind, entry.attr("author"), reader.content(entry, &RunFormat::default()));
                notes.insert((format!("{kind}Reference"), entry.attr("id").unwrap_or_default().into()), content);
            }
        }
    }
    // Word keeps a first-page or even-page margin after it has been switched off.
    let has_first = root.descendants().any(|node| node.toggle("titlePg") == Some(true));
    let has_even = package.related(&relationships, "settings")?.toggle("evenAndOddHeaders") == Some(true);
    let is_off = |node: &&XmlNode| match node.attr("type") {
        Some("first") => !has_first,
        Some("even") => !has_even,
        _ => false,
    };
    let unused: Vec<_> =
        root.descendants().filter(is_off).filter_map(|node| relationships.target(node.relationship())).collect();
    for (kind, nodes) in ["header", "footer"].into_iter().zip(&mut margins) {
        for path in relationships.of_kind(kind).filter(|path| package.has(path)) {
            let content =
                reader(package.relationships(path)?, Notes::new()).content(&package.xml(path)?, &<_>::default());
            let is_blank = view::render(&content).trim().is_empty();
            let margin = Node::Block(vec![note(
                format!("{}page {kind}", if unused.contains(&path) { "unused " } else { "" }),
                content,
            )]);
            if !is_blank && !nodes.contains(&margin) {
                nodes.push(margin);
            }
        }
    }
    let mut reader = reader(relationships, notes);
    let mut body = reader.content(root, &RunFormat::default());
    // Comments on footnotes and endnotes, which were read before them.
    body.extend(on_notes.iter().filter_map(|key| reader.notes.remove(key)).map(|comment| Node::Block(vec![comment])));
    let [headers, footers] = margins;
    Ok(headers.into_iter().chain(body).chain(footers).collect())
}

/// Footnotes, endnotes and comments, by the name and id of the element that refers to each.
type Notes = HashMap<(String, String), Node>;

/// Reads one part: the body, a header, or the footnotes.
struct WordReader<'a> {
    package: &'a Package<'a>,
    relationships: Relationships,
    styles: &'a WordStyles<'a>,
    numbering: Numbering<'a>,
    notes: Notes,
    /// The instructions of the fields that are open, such as `HYPERLINK "…"`.
    fields: Vec<String>,
    /// Not in a table, a drawing or a shaded paragraph, where white text is usual.
    on_white: bool,
    default_size: Option<f32>,
    last_size: Option<f32>,
}

impl WordReader<'_> {
    fn content(&mut self, parent: &XmlNode, format: &RunFormat) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.children(parent, format, &mut nodes);
        nodes
    }

    fn children(&mut self, parent: &XmlNode, format: &RunFormat, out: &mut Vec<Node>) {
        parent.children.iter().for_each(|child| self.element(child, format, out));
    }

    fn element(&mut self, node: &XmlNode, format: &RunFormat, out: &mut Vec<Node>) {
        let may_be_shaded = matches!(node.name.as_str(), "tbl" | "txbxContent") || node.at("pPr/shd").is_some();
        let on_white = self.on_white;
        self.on_white &= !may_be_shaded;
        match node.name.as_str() {
            "p" => self.paragraph(node, out),
            "tbl" => out.push(self.table(node)),
            "r" => {
                let mut format = run_format(format, &self.styles.chain(node, "rPr/rStyle"));
                let is_white = node.val("rPr/color").is_some_and(|colour| colour.eq_ignore_ascii_case("ffffff"));
                format.white = is_white && self.on_white && !format.highlighted && node.at("rPr/shd").is_none();
                self.children(node, &format, out);
            }
            "t" | "delText" => {
                let address = self.fields.iter().find_map(|field| field_address(field));
                format.push(&node.text(), address, &mut self.last_size, out);
            }
            "sym" => {
                let (mut format, code) = (format.clone(), u32::from_str_radix(node.attr("char").unwrap_or(""), 16));
                format.set_font(node.attr("font").unwrap_or_default());
                push_run(out, format.apply(&code.ok().and_then(char::from_u32).unwrap_or('\u{fffd}').to_string()));
            }
            "tab" | "ptab" => push_run(out, text(" ")),
            "noBreakHyphen" => push_run(out, format.apply("-")),
            "br" | "cr" => out.push(Node::Break),
            "ins" | "del" | "moveTo" | "moveFrom" => push_run(out, revision(node, self.content(node, format))),
            "hyperlink" | "fldSimple" => {
                let content = self.content(node, format);
                let address = self.relationships.target(node.relationship());
                match (address.or_else(|| field_address(node.attr("instr")?)), node.attr("anchor")) {
                    (Some(address), Some(anchor)) => out.push(link(&format!("{address}#{anchor}"), content)),
                    (Some(address), None) => out.push(link(address, content)),
                    (None, _) => out.extend(content),
                }
            }
            "fldChar" if node.attr("fldCharType") == Some("begin") => {
                self.fields.push(String::new());
                out.extend(node.at("ffData").and_then(form_field));
            }
            "fldChar" if node.attr("fldCharType") == Some("end") => drop(self.fields.pop()),
            "instrText" => self.fields.last_mut().into_iter().for_each(|field| field.push_str(&node.text())),
            "footnoteReference" | "endnoteReference" | "commentReference" => {
                out.extend(self.notes.remove(&(node.name.clone(), node.attr("id").unwrap_or_default().into())));
            }
            "sdt" if node.toggle("sdtPr/showingPlcHdr") == Some(true) => {
                out.push(note("placeholder", self.content(node, format)));
            }
            "oMath" => out.push(equation(node)),
            "rt" => out.push(note("reading", self.content(node, format))),
            "txbxContent" => out.push(note("text box", self.content(node, &RunFormat::default()))),
            "drawing" | "pict" | "object" => self.drawing(node, format, out),
            "altChunk" => out.push(Node::Block(vec![note("embedded document, not read", Vec::new())])),
            // It repeats the choice before it, for older programs.
            "Fallback" => {}
            name if name.ends_with("Pr") => {}
            _ => self.children(node, format, out),
        }
        self.on_white = on_white;
    }

    fn paragraph(&mut self, node: &XmlNode, out: &mut Vec<Node>) {
        let chain = self.styles.chain(node, "pPr/pStyle");
        let mut format = run_format(&RunFormat::default(), &chain);
        // A whole paragraph's weight is decoration.
        (format.bold, format.italic) = (false, false);
        format.size = format.size.or(self.default_size);
        let mut content = self.content(node, &format);

        let level = chain.iter().find_map(|node| node.at("pPr/numPr/ilvl")?.number("val")).unwrap_or(0);
        let is_removed = ["pPr/rPr/del", "pPr/rPr/moveFrom"].iter().any(|path| node.at(path).is_some());
        let list = chain.iter().find_map(|node| node.val("pPr/numPr/numId")).filter(|_| !is_removed);
        match (heading_level(&chain), list.and_then(|list| self.numbering.next(list, level))) {
            _ if content.is_empty() => {}
            (Some(heading), marker) => {
                content.splice(..0, marker.map(|marker| text(marker + " ")));
                out.push(Node::Heading(heading, content));
            }
            (None, Some(marker)) => push_item(out, level, Node::Item(marker, content)),
            (None, None) => out.push(Node::Block(content)),
        }
    }

    fn table(&mut self, table: &XmlNode) -> Node {
        let mut rows: Vec<Row> = Vec::new();
        // For each grid column, the row and index of the cell that a vertical merge there continues.
        let mut above: HashMap<usize, (usize, usize)> = HashMap::new();
        for row in unwrapped(table, "tr") {
            let header = row.toggle("trPr/tblHeader").unwrap_or(rows.is_empty());
            let mut column = row.at("trPr/gridBefore").and_then(|node| node.number::<u8>("val")).map_or(0, usize::from);
            let mut cells = vec![cell(Vec::new(), header); column];
            for node in unwrapped(row, "tc") {
                let columns = node.at("tcPr/gridSpan").and_then(|span| span.number::<u8>("val")).map_or(1, usize::from);
                let continues = node.at("tcPr/vMerge").is_some_and(|merge| merge.attr("val") != Some("restart"));
                let merged = above.get(&column).filter(|_| continues);
                if let Some(first) = merged.and_then(|&(row, index)| rows.get_mut(row)?.cells.get_mut(index)) {
                    first.rows += 1;
                } else {
                    let mut content = self.content(node, &RunFormat::default());
                    let change = ["trPr/ins", "trPr/del"].into_iter().find_map(|path| row.at(path));
                    content.extend(change.filter(|_| cells.is_empty()).map(|change| {
                        note(if change.name == "ins" { "row inserted" } else { "row deleted" }, Vec::new())
                    }));
                    content.extend(cell_note(node, content.is_empty()));
                    above.insert(column, (rows.len(), cells.len()));
                    cells.push(view::Cell { columns, ..cell(content, header) });
                }
                column += columns;
            }
            rows.push(Row { cells });
        }
        Node::Table(rows)
    }

    fn drawing(&mut self, node: &XmlNode, format: &RunFormat, out: &mut Vec<Node>) {
        let mut content = Drawings { package: self.package, relationships: &self.relationships }.graphics(node);
        self.children(node, format, &mut content);
        if content.is_empty() {
            content.push(note("drawing", Vec::new()));
        }
        out.extend(if format.hidden { vec![note("hidden", content)] } else { content });
    }
}

/// The children with this name, through any content controls around them.
fn unwrapped<'a>(parent: &'a XmlNode, name: &str) -> Vec<&'a XmlNode> {
    let children = parent.children.iter().flat_map(|child| match child.name.as_str() {
        "sdt" | "sdtContent" | "customXml" => unwrapped(child, name),
        other if other == name => vec![child],
        _ => Vec::new(),
    });
    children.collect()
}

/// A tracked change to a whole cell, or the colour that is all that it shows.
fn cell_note(cell: &XmlNode, is_empty: bool) -> Option<Node> {
    let changes = [("tcPr/cellIns", "cell inserted"), ("tcPr/cellDel", "cell deleted")];
    let change = changes.into_iter().find(|(path, _)| cell.at(path).is_some()).map(|(_, label)| label.to_owned());
    let fill = cell.at("tcPr/shd").and_then(|shading| colour_name(&format!("#{}", shading.attr("fill")?)));
    let shading = fill.filter(|colour| is_empty && is_vivid(colour)).map(|colour| format!("shaded {colour}"));
    change.or(shading).map(|label| note(label, Vec::new()))
}

fn revision(change: &XmlNode, content: Vec<Node>) -> Node {
    let label = match change.name.as_str() {
        "ins" => "inserted",
        "del" => "deleted",
        "moveTo" => "moved here",
        _ => "moved away",
    };
    note_by(label, change.attr("author"), content)
}

/// Where a `HYPERLINK` field leads, unless that is inside the document.
fn field_address(instruction: &str) -> Option<&str> {
    let rest = instruction.trim().strip_prefix("HYPERLINK")?.trim_start();
    let address = rest.strip_prefix('"').map_or(rest.split(' ').next(), |quoted| quoted.split('"').next());
    address.filter(|address| !address.is_empty() && !address.starts_with('\\'))
}

/// The state of a tick box or a drop-down list of Word's older forms, which no run of text holds.
fn form_field(data: &XmlNode) -> Option<Node> {
    if let Some(tick) = data.at("checkBox") {
        return Some(text(if tick.toggle("checked").or(tick.toggle("default")) == Some(true) { "☒" } else { "☐" }));
    }
    let list = data.at("ddList")?;
    let chosen = list.at("result").or(list.at("default")).and_then(|node| node.number("val")).unwrap_or(0);
    list.all("listEntry").nth(chosen)?.attr("val").map(text)
}
