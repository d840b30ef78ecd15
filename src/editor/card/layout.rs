//! Choosing how each part of a value is shown, so that the whole reads as a document.

use std::collections::{HashMap, HashSet};

use askama::Template;
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::list;
use super::marks::{Mark, Marks};
use super::outline::SchemaOutline;
use crate::editor::format;
use crate::editor::markdown::Markup;
use crate::schema::pointer_segment;

/// Past any of these, the rest is left to the raw JSON, and the card says so.
const MAX_DEPTH: usize = 8;
pub const MAX_ENTRIES: usize = 200;
const MAX_NODES: usize = 4_000;
/// What each top-level property may use, however long the ones before it were.
const RESERVED_NODES: usize = 100;
const MAX_TEXT_BYTES: usize = 64 * 1024;

const MAX_COLUMNS: usize = 7;
/// The longest that fits a heading, a fact beside others, a chip and a table's row.
const HEADING_CHARS: usize = 160;
const FACT_CHARS: usize = 36;
const CHIP_CHARS: usize = 28;
const ROW_CHARS: usize = 420;
const HEADING_KEYS: [&str; 5] = ["title", "headline", "heading", "name", "label"];

#[derive(Clone)]
pub struct Thumbnail {
    pub url: String,
    pub title: String,
    pub is_image: bool,
}

/// By evidence id.
pub type Thumbnails = HashMap<String, Thumbnail>;

#[derive(Template)]
#[template(path = "card/node.html")]
pub struct CardNode {
    shape: NodeView,
    /// How many entries were left out.
    omitted: usize,
    mark: Option<Mark>,
    /// Where a list goes on, and where a list of records is as CSV.
    more: Option<String>,
    csv: Option<String>,
}

enum NodeView {
    Nothing(&'static str),
    Flag(bool),
    Number(String),
    Choice(String),
    Text { html: Markup, is_markdown: bool, is_long: bool, is_clipped: bool, cited: Vec<Thumbnail> },
    Chips(Vec<CardNode>),
    List(Vec<CardNode>),
    Table { columns: Vec<Column>, rows: Vec<Vec<CardNode>> },
    Records(Vec<CardRecord>),
    CardRecord(CardRecord),
}

struct Column {
    label: String,
    description: Option<String>,
    is_numeric: bool,
}

/// An object: a heading, a line of short facts, then a section for each longer property.
#[derive(Default, Template)]
#[template(path = "card/record.html")]
pub struct CardRecord {
    heading: Option<String>,
    heading_mark: Option<Mark>,
    facts: Vec<CardField>,
    sections: Vec<CardField>,
    omitted: usize,
    /// Descriptions are written out once in a list, and are tooltips after that.
    explains: bool,
}

struct CardField {
    label: String,
    description: Option<String>,
    node: CardNode,
}

impl CardNode {
    fn new(shape: NodeView) -> Self {
        Self { shape, omitted: 0, mark: None, more: None, csv: None }
    }

    /// How many records or rows it has, for its label.
    fn count(&self) -> Option<usize> {
        match &self.shape {
            NodeView::Records(records) => Some(records.len() + self.omitted),
            NodeView::Table { rows, .. } => Some(rows.len() + self.omitted),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Nesting {
    depth: usize,
    is_first: bool,
}

pub struct Layout<'a> {
    thumbnails: &'a Thumbnails,
    marks: Marks<'a>,
    /// The address of the whole value.
    message: &'a str,
    /// Of what is being laid out.
    pointer: String,
    nodes: usize,
}

/// The property that names an object.
pub fn heading(object: &Map<String, Value>) -> Option<(&str, &str)> {
    HEADING_KEYS.iter().find_map(|wanted| {
        let (key, value) = object.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        let text = value.as_str().filter(|text| fits(text, HEADING_CHARS) && !text.trim().is_empty())?;
        Some((key.as_str(), text))
    })
}

fn fits(text: &str, chars: usize) -> bool {
    text.chars().nth(chars).is_none() && !text.contains('\n')
}

impl<'a> Layout<'a> {
    pub fn new(thumbnails: &'a Thumbnails, marks: Marks<'a>, message: &'a str) -> Self {
        Self { thumbnails, marks, message, pointer: String::new(), nodes: 0 }
    }

    /// The items of the list at `pointer` from `start` on, and the index after the last that is shown.
    pub fn list(mut self, all: &[Value], pointer: &str, start: usize, outline: &SchemaOutline) -> (CardNode, usize) {
        self.pointer = pointer.into();
        let node = self.array(all, start, outline, Nesting { depth: 1, is_first: true });
        let end = all.len() - node.omitted;
        (node, end)
    }

    /// Lays out a property or an item.
    fn within<T>(&mut self, name: impl ToString, lay: impl FnOnce(&mut Self) -> T) -> T {
        let parent = self.pointer.len();
        self.pointer.extend(["/", &pointer_segment(&name.to_string())]);
        let laid = lay(self);
        self.pointer.truncate(parent);
        laid
    }

    pub fn root(mut self, value: &Value, outline: &SchemaOutline) -> CardRecord {
        let place = Nesting { depth: 0, is_first: true };
        value.as_object().map(|object| self.record(object, outline, place, &HashSet::new())).unwrap_or_default()
    }

    fn cited(&self, text: &str) -> Vec<Thumbnail> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let ids: IndexSet<&str> = words.filter(|word| self.thumbnails.contains_key(*word)).collect();
        ids.into_iter().map(|id| self.thumbnails[id].clone()).collect()
    }

    fn is_short(&self, value: &Value, chars: usize) -> bool {
        match value {
            Value::String(text) => {
                let is_address = text.starts_with("http") && !text.contains(' ');
                fits(text, if is_address { chars * 2 } else { chars }) && self.cited(text).is_empty()
            }
            Value::Array(items) => items.is_empty(),
            Value::Object(object) => object.is_empty(),
            _ => true,
        }
    }

    /// Lays out as many of `entries` as the limits allow.
    fn some<E, T>(&mut self, entries: impl Iterator<Item = E>, mut lay: impl FnMut(&mut Self, E) -> T) -> Vec<T> {
        entries.take(MAX_ENTRIES).map_while(|entry| (self.nodes < MAX_NODES).then(|| lay(self, entry))).collect()
    }

    /// `long` names the properties that are sections in a sibling, so that all of a list's records look alike.
    fn record(
        &mut self,
        object: &Map<String, Value>,
        outline: &SchemaOutline,
        place: Nesting,
        long: &HashSet<&str>,
    ) -> CardRecord {
        let named = heading(object).filter(|(_, text)| object.len() > 1 && self.cited(text).is_empty());
        let properties = object.iter().filter(|(key, _)| named.is_none_or(|(heading, _)| heading != *key));
        let fields = self.some(properties, |layout, (key, value)| {
            let (label, outline) = outline.property(key, value);
            let node = layout.within(key, |it| it.node(value, &outline, Nesting { depth: place.depth + 1, ..place }));
            if place.depth == 0 {
                layout.nodes = layout.nodes.min(MAX_NODES - RESERVED_NODES);
            }
            let is_fact = !long.contains(key.as_str()) && layout.is_short(value, FACT_CHARS);
            (is_fact, CardField { label, description: outline.text("description").map(Into::into), node })
        });
        let omitted = object.len() - fields.len() - usize::from(named.is_some());
        let heading = named.map(|(_, text)| text.to_owned());
        let heading_mark = named.and_then(|(key, _)| self.within(key, |it| it.marks.of(&it.pointer)));
        let mut record =
            CardRecord { heading, heading_mark, omitted, explains: place.is_first, ..CardRecord::default() };
        for (is_fact, field) in fields {
            if is_fact { &mut record.facts } else { &mut record.sections }.push(field);
        }
        record
    }

    fn node(&mut self, value: &Value, outline: &SchemaOutline, place: Nesting) -> CardNode {
        self.nodes += 1;
        let shape = match value {
            Value::Null => NodeView::Nothing("—"),
            Value::Bool(flag) => NodeView::Flag(*flag),
            Value::Number(number) => NodeView::Number(number.to_string()),
            Value::String(text) if text.trim().is_empty() => NodeView::Nothing("Blank"),
            Value::String(text) if outline.is_choice() && fits(text, FACT_CHARS) => NodeView::Choice(text.clone()),
            Value::String(text) => self.text(text, outline.is_markdown()),
            Value::Array(items) if items.is_empty() => NodeView::Nothing("None"),
            Value::Object(object) if object.is_empty() => NodeView::Nothing("None"),
            _ if place.depth >= MAX_DEPTH => self.text(&value.to_string(), false),
            Value::Array(items) => return self.array(items, 0, outline, place),
            Value::Object(object) => NodeView::CardRecord(self.record(object, outline, place, &HashSet::new())),
        };
        CardNode { mark: self.marks.of(&self.pointer), ..CardNode::new(shape) }
    }

    fn text(&self, text: &str, is_markdown: bool) -> NodeView {
        let (shown, is_clipped) = format::clip(text, MAX_TEXT_BYTES);
        let html = if is_markdown { Markup::markdown(shown) } else { Markup::plain(shown) };
        NodeView::Text { html, is_markdown, is_long: format::is_long(text), is_clipped, cited: self.cited(shown) }
    }

    fn array(&mut self, all: &[Value], start: usize, outline: &SchemaOutline, place: Nesting) -> CardNode {
        let items = &all[start..all.len().min(start + MAX_ENTRIES)];
        let inner = |index| Nesting { depth: place.depth + 1, is_first: place.is_first && index == 0 };
        let objects: Option<Vec<_>> = items.iter().map(|item| item.as_object().filter(|it| !it.is_empty())).collect();
        let csv = (objects.is_some() && all.len() > 1 && place.is_first)
            .then(|| list::csv_address(self.message, &self.pointer));
        let (shown, shape) = match objects {
            Some(objects) => match self.columns(&objects) {
                Some(keys) => self.table(items, start, &keys, outline, inner(0)),
                None => {
                    let properties = objects.iter().flat_map(|object| object.iter());
                    let long = properties.filter(|(_, value)| !self.is_short(value, FACT_CHARS));
                    let long = long.map(|(key, _)| key.as_str()).collect();
                    let records = self.some(objects.iter().enumerate(), |layout, (index, object)| {
                        let outline = outline.item(start + index, &items[index]);
                        layout.within(start + index, |it| it.record(object, &outline, inner(index), &long))
                    });
                    (records.len(), NodeView::Records(records))
                }
            },
            None => {
                let nodes = self.some(items.iter().enumerate(), |layout, (index, item)| {
                    layout.within(start + index, |it| it.node(item, &outline.item(start + index, item), inner(index)))
                });
                let are_chips = items.iter().all(|item| self.is_short(item, CHIP_CHARS));
                (nodes.len(), if are_chips { NodeView::Chips(nodes) } else { NodeView::List(nodes) })
            }
        };
        let omitted = all.len() - start - shown;
        let more = (omitted > 0).then(|| list::address(self.message, &self.pointer, start + shown));
        CardNode { omitted, more, csv, ..CardNode::new(shape) }
    }

    /// The columns, if the objects are flat and brief enough to be a table's rows.
    fn columns<'v>(&self, objects: &[&'v Map<String, Value>]) -> Option<IndexSet<&'v str>> {
        let width = |value: &Value| match value {
            Value::Object(_) => None,
            Value::Array(items) => items.iter().all(|item| self.is_short(item, CHIP_CHARS)).then_some(items.len() * 16),
            Value::String(text) => (fits(text, ROW_CHARS) && self.cited(text).is_empty()).then(|| text.chars().count()),
            _ => Some(0),
        };
        let is_row = |object: &&Map<String, Value>| {
            object.values().map(width).sum::<Option<usize>>().is_some_and(|width| width <= ROW_CHARS)
        };
        let keys: IndexSet<_> = objects.iter().flat_map(|object| object.keys().map(String::as_str)).collect();
        (keys.len() <= MAX_COLUMNS && objects.iter().all(is_row)).then_some(keys)
    }

    fn table(
        &mut self,
        items: &[Value],
        start: usize,
        keys: &IndexSet<&str>,
        outline: &SchemaOutline,
        place: Nesting,
    ) -> (usize, NodeView) {
        let column = |key: &&str| {
            let (index, sample) = items.iter().enumerate().find(|(_, item)| item.get(key).is_some()).unzip();
            let sample = sample.unwrap_or(&Value::Null);
            let (label, outline) = outline.item(index.unwrap_or(0), sample).property(key, &sample[key]);
            let is_numeric = items.iter().all(|item| item[key].is_number() || item[key].is_null());
            (Column { label, description: outline.text("description").map(Into::into), is_numeric }, outline)
        };
        let (columns, outlines): (Vec<_>, Vec<_>) = keys.iter().map(column).unzip();
        let rows = self.some((start..).zip(items), |layout, (index, item)| {
            let cell = |row: &mut Self, key: &str, outline| row.within(key, |it| it.node(&item[key], outline, place));
            layout
                .within(index, |row| keys.iter().zip(&outlines).map(|(key, outline)| cell(row, key, outline)).collect())
        });
        (rows.len(), NodeView::Table { columns, rows })
    }
}
