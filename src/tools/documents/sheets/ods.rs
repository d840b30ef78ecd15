//! An OpenDocument workbook, in which each cell holds both its value and the text that shows it.

use std::collections::HashMap;

use super::SheetName;
use super::cells::SheetCell;
use super::grid::{CellRange, Grid, MAX_COLUMNS};
use crate::tools::documents::converter::{Converted, encrypted};
use crate::tools::documents::nodes::{RunFormat, link, note, note_by, push_run, text};
use crate::tools::documents::package::Package;
use crate::tools::documents::xml::{XmlNode, XmlStream};
use crate::tools::documents::{Selection, Unreadable};
use crate::view::Node;

const CONTENT: &str = "content.xml";

pub fn read(package: &Package, selection: &Selection) -> Result<Converted, Unreadable> {
    if package.xml("META-INF/manifest.xml").is_ok_and(|manifest| manifest.find("encryption-data").is_some()) {
        return Err(encrypted());
    }
    let (mut sheets, mut styles) = (Vec::new(), XmlNode::default());
    package.stream(CONTENT, |stream| {
        while let Some(node) = stream.next_start()? {
            if node.name == "automatic-styles" {
                styles = stream.complete(node)?;
            } else if node.name == "table" {
                let style = styles.all("style").find(|style| style.attr("name") == node.attr("style-name"));
                let is_hidden = style.and_then(|style| style.at("table-properties")?.attr("display")) == Some("false");
                sheets.push(SheetName { name: node.attr("name").unwrap_or_default().into(), is_hidden });
                stream.skip()?;
            }
        }
        Ok(())
    })?;
    let fonts = styles.all("style").filter_map(|style| Some((style.attr("name")?, font(style.at("text-properties")?))));
    let mut reader = OdsReader { fonts: fonts.collect(), column_styles: Vec::new(), merged: Vec::new() };
    super::convert(&sheets, selection, |index, grid| {
        package.stream(CONTENT, |stream| reader.sheet(stream, index, grid))
    })
}

fn font(properties: &XmlNode) -> RunFormat {
    let mut font = RunFormat::default();
    font.struck = properties.attr("text-line-through-style").is_some_and(|style| style != "none");
    match properties.attr("text-position").and_then(|position| position.split(' ').next()) {
        None | Some("0%") => {}
        Some(offset) if offset == "sub" || offset.starts_with('-') => font.set_position("subscript"),
        Some(_) => font.set_position("superscript"),
    }
    font.set_font(properties.attr("font-name").unwrap_or_default());
    font
}

struct OdsReader<'a> {
    fonts: HashMap<&'a str, RunFormat>,
    /// For each column, the style of its cells that name none.
    column_styles: Vec<String>,
    merged: Vec<CellRange>,
}

impl OdsReader<'_> {
    fn sheet(&mut self, stream: &mut XmlStream, index: usize, grid: &mut Grid) -> Result<(), Unreadable> {
        let (mut sheets, mut row, mut hidden_columns) = (0, 1u32, Vec::new());
        while let Some(node) = stream.next_start()?.filter(|_| grid.next.is_none()) {
            let is_hidden = node.attr("visibility").is_some_and(|visibility| visibility != "visible");
            match node.name.as_str() {
                "table" if sheets > index => break,
                "table" => {
                    sheets += 1;
                    if sheets <= index {
                        stream.skip()?;
                    }
                }
                "table-column" => {
                    let first = self.column_styles.len() as u32 + 1;
                    let last = (first - 1).saturating_add(repeats(&node, "number-columns-repeated")).min(MAX_COLUMNS);
                    self.column_styles.resize(last as usize, node.attr("default-cell-style-name").unwrap_or("").into());
                    hidden_columns.extend(is_hidden.then_some(first..=last));
                }
                "shapes" => grid.overlays.extend(stream.complete(node)?.children.iter().filter_map(drawing)),
                "table-row" => {
                    let end = row.saturating_add(repeats(&node, "number-rows-repeated"));
                    let cells = self.row(row, &stream.complete(node)?);
                    for number in row..end {
                        if cells.is_empty() || grid.next.is_some() {
                            break;
                        }
                        cells.iter().for_each(|(column, cell)| grid.add((number, *column), cell.clone()));
                        if is_hidden {
                            grid.hide_row(number);
                        }
                    }
                    row = end;
                }
                _ => {}
            }
        }
        grid.merge(std::mem::take(&mut self.merged));
        hidden_columns.into_iter().for_each(|columns| grid.hide_columns(columns));
        Ok(())
    }

    /// The cells of a row that hold something, each with its column.
    fn row(&mut self, number: u32, row: &XmlNode) -> Vec<(u32, SheetCell)> {
        let (mut cells, mut column) = (Vec::new(), 1u32);
        for node in row.children.iter().filter(|node| node.name.ends_with("table-cell")) {
            let end = column.saturating_add(repeats(node, "number-columns-repeated")).min(MAX_COLUMNS + 1);
            let cell = self.cell(node, column);
            if !cell.text.is_empty() {
                cells.extend((column..end).map(|column| (column, cell.clone())));
            }
            let (down, across) =
                (repeats(node, "number-rows-spanned") - 1, repeats(node, "number-columns-spanned") - 1);
            if down > 0 || across > 0 {
                let (rows, columns) = (number..=number.saturating_add(down), column..=column.saturating_add(across));
                self.merged.push(CellRange { rows, columns });
            }
            column = end;
        }
        cells
    }

    fn cell(&self, node: &XmlNode, column: u32) -> SheetCell {
        let (runs, plain) = self.paragraphs(node);
        let cell = match (node.attr("value-type"), node.number("value")) {
            (Some("date"), _) => SheetCell::iso_date(node.attr("date-value").unwrap_or(&plain)),
            (Some("time"), _) => SheetCell::iso_duration(node.attr("time-value").unwrap_or(&plain)),
            (Some("boolean"), _) => SheetCell::boolean(node.is_true("boolean-value")),
            (Some("float" | "percentage" | "currency"), Some(number)) => SheetCell::number(number, &plain),
            _ if runs.is_empty() => SheetCell::string(node.attr("string-value").unwrap_or_default().into()),
            _ => SheetCell::rich(&runs, plain),
        };
        let style = node.attr("style-name").or(self.column_styles.get(column as usize - 1).map(String::as_str));
        let mut cell = match style.and_then(|style| self.fonts.get(style)) {
            Some(font) => cell.with_font(font),
            None => cell,
        };
        for comment in node.all("annotation") {
            let author = comment.at("creator").map(XmlNode::text);
            cell.append(note_by("comment", author.as_deref(), self.paragraphs(comment).0));
        }
        node.children.iter().filter_map(drawing).for_each(|drawing| cell.append(drawing));
        cell
    }

    /// The text of the paragraphs in `parent`, with and without its marks.
    fn paragraphs(&self, parent: &XmlNode) -> (Vec<Node>, String) {
        let (mut runs, mut plain) = (Vec::new(), String::new());
        for (index, paragraph) in parent.all("p").enumerate() {
            if index > 0 {
                push_run(&mut runs, text("\n"));
                plain.push('\n');
            }
            self.runs(paragraph, &RunFormat::default(), &mut runs, &mut plain);
        }
        (runs, plain)
    }

    fn runs(&self, parent: &XmlNode, font: &RunFormat, out: &mut Vec<Node>, plain: &mut String) {
        for node in &parent.children {
            let content = match node.name.as_str() {
                "" => node.text(),
                "s" => " ".repeat(node.number::<u8>("c").unwrap_or(1).into()),
                "tab" => "\t".into(),
                "line-break" => "\n".into(),
                "a" => {
                    let mut content = Vec::new();
                    self.runs(node, font, &mut content, plain);
                    out.push(link(node.attr("href").unwrap_or_default(), content));
                    continue;
                }
                _ => {
                    let own = node.attr("style-name").and_then(|style| self.fonts.get(style));
                    self.runs(node, own.unwrap_or(font), out, plain);
                    continue;
                }
            };
            plain.push_str(&content);
            push_run(out, font.apply(&content));
        }
    }
}

fn repeats(node: &XmlNode, attribute: &str) -> u32 {
    node.number(attribute).unwrap_or(1).max(1)
}

fn drawing(node: &XmlNode) -> Option<Node> {
    let label = match node.name.as_str() {
        "frame" if node.at("object").is_some() => "chart or embedded object",
        "frame" if node.at("image").is_some() => "image",
        "frame" | "custom-shape" | "g" => "drawing",
        _ => return None,
    };
    let words =
        node.descendants().filter(|node| matches!(node.name.as_str(), "p" | "title" | "desc")).map(XmlNode::text);
    Some(note(label, words.filter(|words| !words.is_empty()).map(|words| text(words + " ")).collect()))
}
