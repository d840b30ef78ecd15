//! An XLSX workbook. A sheet is read as a stream, so the first rows of a long one come quickly.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::SheetName;
use super::cells::{CellFormat, SheetCell};
use super::grid::{CellRange, Grid, position};
use crate::tools::documents::colour::{colour_name, is_vivid};
use crate::tools::documents::converter::Converted;
use crate::tools::documents::nodes::{RunFormat, note, note_by, push_run, text};
use crate::tools::documents::office::drawing::Drawings;
use crate::tools::documents::package::{Package, Relationships};
use crate::tools::documents::xml::{XmlList, XmlNode, XmlStream};
use crate::tools::documents::{Selection, Unreadable};
use crate::view::Node;

const MAX_RANGES_NAMED: usize = 20;

pub fn read(package: &Package, path: &str, root: &XmlNode, selection: &Selection) -> Result<Converted, Unreadable> {
    let relationships = package.relationships(path)?;
    let sheet = |node: &XmlNode| {
        let is_hidden = node.attr("state").is_some_and(|state| state != "visible");
        Some((SheetName { name: node.attr("name")?.into(), is_hidden }, relationships.target(node.relationship())?))
    };
    let listed = root.at("sheets").into_iter().flat_map(|list| list.all("sheet"));
    let (sheets, paths): (Vec<_>, Vec<_>) = listed.filter_map(sheet).unzip();
    super::convert(&sheets, selection, |index, grid| {
        let is_1904 = root.at("workbookPr").is_some_and(|node| node.is_true("date1904"));
        let styles = package.related(&relationships, "styles")?;
        if styles.at("fills").is_some_and(|fills| fills.descendants().any(is_vivid_fill)) {
            grid.overlays.push(Node::Block(vec![note("the colours of cells are left out", Vec::new())]));
        }
        let styles = cell_styles(&styles, is_1904);
        let strings = match relationships.of_kind("sharedStrings").find(|path| package.has(path)) {
            Some(path) => XmlList::new(package.bytes(path)?)?,
            None => XmlList::default(),
        };
        let own = package.relationships(paths[index])?;
        package.stream(paths[index], |stream| Tables { styles, strings }.sheet(stream, &own, grid))?;
        add_comments(package, &own, &package.related(&relationships, "person")?, grid)?;
        for path in own.of_kind("drawing").filter(|path| package.has(path)) {
            let relationships = &package.relationships(path)?;
            grid.overlays.extend(Drawings { package, relationships }.shapes(&package.xml(path)?));
        }
        Ok(())
    })
}

/// What cells refer to by index.
struct Tables {
    styles: Vec<(CellFormat, RunFormat)>,
    /// A workbook can have millions, of which one call needs few.
    strings: XmlList,
}

impl Tables {
    fn sheet(&self, stream: &mut XmlStream, links: &Relationships, grid: &mut Grid) -> Result<(), Unreadable> {
        let (mut number, mut hidden_columns, mut merged) = (0u32, Vec::new(), Vec::new());
        let mut conditional = Vec::new();
        while let Some(node) = stream.next_start()? {
            let range = || CellRange::parse(node.attr("ref")?);
            match node.name.as_str() {
                "dimension" => grid.declared_rows = range().map_or(0, |range| *range.rows.end()),
                "col" if is_hidden(&node, "width") => hidden_columns.extend(node.number("min").zip(node.number("max"))),
                "row" => {
                    number = node.number("r").unwrap_or(number.saturating_add(1));
                    if grid.is_before_selection(number) {
                        grid.last_seen = number;
                        stream.skip()?;
                        continue;
                    }
                    self.row(number, &stream.complete(node)?, grid);
                    if grid.next.is_some() {
                        stream.jump_past("sheetData>")?;
                    }
                }
                "mergeCell" => merged.extend(range()),
                "hyperlink" => {
                    let place = node.attr("location").map(|place| format!("#{place}")).unwrap_or_default();
                    let address = format!("{}{place}", links.target(node.relationship()).unwrap_or_default());
                    range().into_iter().for_each(|range| grid.link(range, &address));
                }
                "conditionalFormatting" => {
                    let cells = node.attr("sqref").unwrap_or_default();
                    conditional.extend((conditional.len() < MAX_RANGES_NAMED).then(|| text(format!("{cells} "))));
                }
                "extLst" => stream.skip()?,
                _ => {}
            }
        }
        if !conditional.is_empty() {
            grid.overlays.push(Node::Block(vec![note("conditional formats are left out", conditional)]));
        }
        grid.merge(merged);
        hidden_columns.into_iter().for_each(|(first, last)| grid.hide_columns(first..=last));
        Ok(())
    }

    fn row(&self, number: u32, row: &XmlNode, grid: &mut Grid) {
        let mut column = 0;
        for node in row.all("c") {
            column = node.attr("r").and_then(position).map_or(column + 1, |(_, column)| column);
            grid.add((number, column), self.cell(node));
        }
        if is_hidden(row, "ht") {
            grid.hide_row(number);
        }
    }

    fn cell(&self, node: &XmlNode) -> SheetCell {
        let unstyled = Default::default();
        let (format, font) = self.styles.get(node.number("s").unwrap_or(0)).unwrap_or(&unstyled);
        let (value, formula) = (node.at("v").map(XmlNode::text), node.at("f").map(XmlNode::text));
        let mut cell = match (node.attr("t"), value.as_deref().map(str::trim)) {
            (Some("inlineStr"), _) if node.at("is").is_some() => {
                format.text_cell(node.at("is").map(rich_text).unwrap_or_default())
            }
            (Some("s"), Some(index)) => match index.parse().ok().and_then(|index: usize| self.strings.get(index)) {
                // Its runs have fonts of their own.
                Some(string) if has_marks(&string) => return format.text_cell(rich_text(&string)),
                Some(string) => format.text_cell(rich_text(&string)),
                None => SheetCell::default(),
            },
            (Some("str" | "inlineStr"), Some(_)) => {
                format.text_cell(SheetCell::string(unescape(value.unwrap_or_default())))
            }
            // A program that writes a formula often leaves its result to the next spreadsheet that opens it.
            (_, None | Some("")) => {
                return formula.map(|formula| SheetCell::string(format!("={formula}"))).unwrap_or_default();
            }
            (Some("e"), _) if node.attr("vm").is_some() => SheetCell::string("{image or linked data}".into()),
            (Some("b"), Some(value)) => SheetCell::boolean(!matches!(value, "0" | "false")),
            (Some("d"), Some(date)) => SheetCell::iso_date(date),
            (_, Some(value)) => value.parse().map_or_else(|_| SheetCell::string(value.into()), |n| format.cell(n)),
        };
        let address = formula.as_deref().and_then(|formula| formula.strip_prefix("HYPERLINK(\"")?.split_once("\","));
        if let Some((address, _)) = address.filter(|(address, _)| !address.contains('"')) {
            cell.mark(|text| format!("[{text}]({address})"));
        }
        cell.with_font(font)
    }
}

fn cell_styles(root: &XmlNode, is_1904: bool) -> Vec<(CellFormat, RunFormat)> {
    let list = |name| root.at(name).into_iter().flat_map(|list| &list.children).filter(|node| !node.name.is_empty());
    let codes: HashMap<u32, _> =
        list("numFmts").filter_map(|node| node.number("numFmtId").zip(node.attr("formatCode"))).collect();
    let fonts: Vec<_> = list("fonts").map(font).collect();
    let style = |node: &XmlNode| {
        let id = node.number("numFmtId").unwrap_or(0);
        let format = codes.get(&id).map_or(CellFormat::built_in(id, is_1904), |code| CellFormat::parse(code, is_1904));
        (format, fonts.get(node.number("fontId").unwrap_or(0)).cloned().unwrap_or_default())
    };
    list("cellXfs").map(style).collect()
}

fn font(properties: &XmlNode) -> RunFormat {
    let mut font = RunFormat::default();
    font.struck = properties.toggle("strike") == Some(true);
    font.set_position(properties.val("vertAlign").unwrap_or_default());
    font.set_font(properties.val("name").or(properties.val("rFont")).unwrap_or_default());
    font
}

/// Whether a row or column is hidden, or its `size` is nothing.
fn is_hidden(node: &XmlNode, size: &str) -> bool {
    node.is_true("hidden") || node.number(size) == Some(0.0)
}

fn is_vivid_fill(node: &XmlNode) -> bool {
    let digits =
        node.attr("rgb").filter(|_| node.name == "fgColor").and_then(|rgb| rgb.get(rgb.len().saturating_sub(6)..));
    // The themes from 4 on are the accents.
    let is_accent = node.name == "fgColor" && node.number("theme").is_some_and(|theme: u8| theme >= 4);
    is_accent || digits.and_then(|digits| colour_name(&format!("#{digits}"))).is_some_and(is_vivid)
}

fn has_marks(string: &XmlNode) -> bool {
    string.all("r").filter_map(|run| run.at("rPr")).any(|run| font(run) != RunFormat::default())
}

fn rich_text(node: &XmlNode) -> SheetCell {
    let mut runs = Vec::new();
    for child in &node.children {
        let (content, properties) = match child.name.as_str() {
            "t" => (Some(child), None),
            "r" => (child.at("t"), child.at("rPr")),
            _ => continue,
        };
        let (is_exact, content) =
            content.map(|node| (node.attr("space") == Some("preserve"), node.text())).unwrap_or_default();
        let content = unescape(if is_exact { content } else { content.trim_ascii().into() });
        push_run(&mut runs, properties.map(font).unwrap_or_default().apply(&content));
    }
    SheetCell::rich(&runs, String::new())
}

/// Excel writes a character that XML cannot hold as `_x000D_`.
fn unescape(text: String) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new("_x([0-9A-Fa-f]{4})_").expect("a valid pattern"));
    if !text.contains("_x") {
        return text;
    }
    let character = |found: &Captures| {
        let character = u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32);
        character.map_or(found[0].into(), String::from)
    };
    ESCAPE.replace_all(&text, character).replace("\r\n", "\n")
}

fn add_comments(package: &Package, own: &Relationships, persons: &XmlNode, grid: &mut Grid) -> Result<(), Unreadable> {
    let (threads, notes) = (package.related(own, "threadedComment")?, package.related(own, "comments")?);
    let authors: Vec<_> =
        notes.at("authors").into_iter().flat_map(|list| list.all("author")).map(XmlNode::text).collect();
    let threaded = threads.all("threadedComment").map(|comment| {
        let person = persons.all("person").find(|person| person.attr("id") == comment.attr("personId"));
        (comment, person.and_then(|person| person.attr("displayName")))
    });
    let plain = notes.at("commentList").into_iter().flat_map(|list| list.all("comment"));
    let plain =
        plain.map(|comment| (comment, authors.get(comment.number("authorId").unwrap_or(0)).map(String::as_str)));
    // Each thread is stored a second time as a plain note, for older programs.
    let is_copy =
        |author: Option<&str>| !threads.children.is_empty() && author.is_some_and(|name| name.starts_with("tc="));
    for (comment, author) in threaded.chain(plain.filter(|(_, author)| !is_copy(*author))) {
        let content = comment.at("text").map(XmlNode::text).unwrap_or_default();
        if let Some(cell) = comment.attr("ref").and_then(position).and_then(|position| grid.cell(position)) {
            cell.append(note_by("comment", author, vec![text(unescape(content))]));
        }
    }
    Ok(())
}
