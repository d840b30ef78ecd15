//! Writes nodes as lines of text. What stands in braces is ours, not the page's.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::icon::{Palette, tells_state};
use super::table::{Grid, is_layout};
use super::tree::contains;
use super::{Node, Region, Style};

fn markers(style: Style) -> (&'static str, &'static str) {
    match style {
        Style::Superscript => ("^{", "}"),
        Style::Subscript => ("_{", "}"),
        Style::Struck => ("~~", "~~"),
        Style::Bold => ("**", "**"),
        Style::Italic => ("*", "*"),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Lines,
    /// For a cell, a heading or a control: semicolons stand for line ends.
    Line,
    /// Like `Line`, for JSON: a control is only its text or value, and nothing is escaped.
    Value,
}

/// What separates the text so far from the next.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Gap {
    None,
    /// A space, but only between two digits.
    Edge,
    Space,
    Line,
}

pub(super) struct Writer<'a> {
    palette: &'a Palette<'a>,
    pub mode: Mode,
    pub text: String,
    gap: Gap,
    /// The list markers that the next line starts with.
    bullets: String,
    list_depth: usize,
    styles: Vec<Style>,
    /// How many of `styles` have their opening marker on this line. It is written only once there is text.
    opened: usize,
    pub drops_decoration: bool,
    /// The last icon, how many of it stand in a row, and the range of `text` that says so.
    icons: Option<(String, usize, std::ops::Range<usize>)>,
    /// Collects the regions to be reordered. `None` where they stay in place, as inside the main content.
    pub regions: Option<Vec<(Region, String)>>,
}

impl<'a> Writer<'a> {
    pub fn new(palette: &'a Palette<'a>, mode: Mode) -> Self {
        Self {
            palette,
            mode,
            text: String::new(),
            gap: Gap::None,
            bullets: String::new(),
            list_depth: 0,
            styles: Vec::new(),
            opened: 0,
            drops_decoration: false,
            icons: None,
            regions: None,
        }
    }

    /// Renders `nodes` apart from the text so far, on one line.
    pub fn line_of(&self, nodes: &[Node]) -> String {
        let line = self.apart(nodes, self.one_line(), self.drops_decoration);
        let is_hidden = line.is_empty() && contains(nodes, |node| matches!(node, Node::Omitted));
        if is_hidden { "{hidden}".into() } else { line }
    }

    /// A header cell as a key, without the icons and arrows that sort its column.
    pub fn key_of(&self, nodes: &[Node]) -> String {
        let words = self.apart(nodes, self.one_line(), true);
        let words = words.trim_matches([' ', ';', '▲', '▼', '↑', '↓']);
        if words.is_empty() { self.line_of(nodes) } else { words.into() }
    }

    pub fn one_line(&self) -> Mode {
        if self.mode == Mode::Value { Mode::Value } else { Mode::Line }
    }

    pub fn apart(&self, nodes: &[Node], mode: Mode, drops_decoration: bool) -> String {
        let mut writer = Writer { drops_decoration, ..Writer::new(self.palette, mode) };
        writer.nodes(nodes);
        writer.text
    }

    pub fn nodes(&mut self, nodes: &[Node]) {
        nodes.iter().for_each(|node| self.node(node));
    }

    fn node(&mut self, node: &Node) {
        match node {
            Node::Text(text) => self.words(text),
            Node::Symbols(symbols, colour) if self.palette.tells_apart(symbols) => {
                self.note(colour, &[Node::Text(symbols.clone())]);
                self.words(&symbols[symbols.trim_end().len()..]);
            }
            Node::Symbols(symbols, _) => self.words(symbols),
            Node::Edge => self.separate(Gap::Edge),
            Node::Break => self.separate(Gap::Line),
            Node::Block(children) => self.between(Gap::Line, |writer| writer.nodes(children)),
            Node::Spaced(children) => self.between(Gap::Space, |writer| writer.nodes(children)),
            Node::Heading(level, children) => self.heading(*level, children),
            Node::Item(marker, children) => self.item(marker, children),
            Node::Pre(text) if self.mode == Mode::Lines && !text.trim().is_empty() => {
                let fence = if text.contains("```") { "````" } else { "```" };
                self.lines(&format!("{fence}\n{}\n{fence}", text.trim_end().trim_start_matches('\n')));
            }
            Node::Pre(text) => text.lines().for_each(|line| self.between(Gap::Line, |writer| writer.words(line))),
            Node::Styled(style, children) => self.styled(*style, children),
            Node::Note(label, children) => self.note(label, children),
            Node::Image(description) => self.note("image", &[Node::Text(description.clone())]),
            Node::Icon(hints) if self.drops_decoration && !tells_state(hints) => self.separate(Gap::Space),
            Node::Icon(hints) => self.icon(self.palette.describe(hints)),
            Node::Control(control) => self.control(control),
            Node::Table(rows) if is_layout(rows) => {
                let cells = rows.iter().flat_map(|row| &row.cells);
                cells.for_each(|cell| self.between(Gap::Line, |writer| writer.nodes(&cell.children)));
            }
            Node::Table(rows) => {
                let grid = Grid::new(rows, |cell| self.line_of(&cell.children));
                grid.lines().iter().for_each(|line| self.lines(line));
            }
            Node::Region(region, children) => self.region(*region, children),
            Node::Omitted => {}
        }
    }

    pub fn separate(&mut self, gap: Gap) {
        if gap > self.gap {
            self.gap = gap;
        }
    }

    pub fn between(&mut self, gap: Gap, write: impl FnOnce(&mut Self)) {
        self.separate(gap);
        write(self);
        self.separate(gap);
    }

    fn lines(&mut self, text: &str) {
        self.between(Gap::Line, |writer| writer.put(text));
    }

    /// Appends `text` as it is, after the pending gap and markers.
    pub fn put(&mut self, text: &str) {
        let is_digit = |c: char| c.is_ascii_digit();
        let gap = match std::mem::replace(&mut self.gap, Gap::None) {
            Gap::Edge if self.text.ends_with(is_digit) && text.starts_with(is_digit) => {
                if self.opened == self.styles.len() { Gap::Space } else { Gap::None }
            }
            Gap::Edge => Gap::None,
            gap => gap,
        };
        if self.mode == Mode::Lines && (gap == Gap::Line || self.text.is_empty()) {
            self.close_styles(0);
            self.text.extend((!self.text.is_empty()).then_some('\n'));
            self.text.extend(std::iter::repeat_n("  ", self.list_depth.saturating_sub(1)));
            self.text.push_str(&std::mem::take(&mut self.bullets));
        } else if gap != Gap::None && !self.text.is_empty() {
            let is_punctuated = self.text.ends_with(['.', ',', ':', ';', '}', '|']);
            self.text.push_str(if gap == Gap::Space || is_punctuated { " " } else { "; " });
        }
        self.text.extend(self.styles[self.opened..].iter().map(|style| markers(*style).0));
        self.opened = self.styles.len();
        self.text.push_str(text);
    }

    fn close_styles(&mut self, keep: usize) {
        let open = &self.styles[keep.min(self.opened)..self.opened];
        self.text.extend(open.iter().rev().map(|style| markers(*style).1));
        self.opened = self.opened.min(keep);
    }

    pub fn words(&mut self, text: &str) {
        for (at, word) in text.split(char::is_whitespace).enumerate() {
            if at > 0 {
                self.separate(Gap::Space);
            }
            let word = if self.mode == Mode::Value { word.into() } else { escape(word) };
            let word = if word.contains(['\u{ad}', '\u{200b}']) {
                word.replace(['\u{ad}', '\u{200b}'], "").into()
            } else {
                word
            };
            if !word.is_empty() {
                self.put(&word);
            }
        }
    }

    fn styled(&mut self, style: Style, children: &[Node]) {
        if style == Style::Struck && self.styles.contains(&style) {
            return self.nodes(children);
        }
        self.styles.push(style);
        self.nodes(children);
        self.close_styles(self.styles.len() - 1);
        self.styles.pop();
    }

    fn heading(&mut self, level: u8, children: &[Node]) {
        let text = self.apart(children, self.one_line(), self.drops_decoration);
        match self.mode {
            _ if text.is_empty() => {}
            Mode::Lines => self.lines(&format!("{} {text}", "#".repeat(level.clamp(1, 6).into()))),
            _ => self.lines(&text),
        }
    }

    fn item(&mut self, marker: &str, children: &[Node]) {
        self.separate(Gap::Line);
        match self.mode {
            _ if marker.is_empty() => {}
            Mode::Lines => self.bullets.extend([marker, " "]),
            _ if marker == "-" => {}
            _ => self.put(&format!("{marker} ")),
        }
        self.list_depth += 1;
        self.between(if self.mode == Mode::Lines { Gap::Line } else { Gap::None }, |writer| writer.nodes(children));
        self.list_depth -= 1;
        self.bullets.clear();
        self.separate(Gap::Line);
    }

    pub fn note(&mut self, label: &str, children: &[Node]) {
        let text = self.apart(children, self.mode, self.drops_decoration);
        if text.contains('\n') {
            return self.lines(&format!("{{{label}}}\n{text}\n{{end of {label}}}"));
        }
        let is_block = |node: &Node| matches!(node, Node::Break | Node::Block(_) | Node::Heading(..) | Node::Item(..));
        let gap = if children.iter().any(is_block) { Gap::Line } else { Gap::None };
        match text.as_str() {
            "" if children.is_empty() => self.put(&format!("{{{label}}}")),
            "" => {}
            _ => self.between(gap, |writer| writer.put(&format!("{{{label}: {text}}}"))),
        }
    }

    /// A row of equal icons, such as a rating's stars, is counted.
    fn icon(&mut self, name: String) {
        let run = self
            .icons
            .take()
            .filter(|(last, _, at)| *last == name && at.end == self.text.len() && self.gap < Gap::Line);
        let count = run.as_ref().map_or(1, |(_, count, _)| count + 1);
        let described = if name.is_empty() { "icon".into() } else { format!("icon: {name}") };
        let marker = if count > 1 { format!("{{{described} ×{count}}}") } else { format!("{{{described}}}") };
        match run {
            Some((.., at)) => self.text.replace_range(at, &marker),
            None => self.put(&marker),
        }
        self.icons = Some((name, count, self.text.len() - marker.len()..self.text.len()));
    }
}

/// Keeps a page's own text from reading as one of our markers.
fn escape(word: &str) -> Cow<'_, str> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        let notes = "hidden|icon|image|merged|end|greyed|screen|inserted|deleted|comment|checked|unchecked";
        Regex::new(&format!(r"\{{(?:{notes})|^(e[0-9]+)\]")).expect("a valid pattern")
    });
    if !word.contains(['~', ']', '{']) {
        return word.into();
    }
    let word = MARKER.replace_all(word, |found: &regex::Captures| match found.get(1) {
        Some(reference) => format!("{}\\]", reference.as_str()),
        None => format!("\\{}", &found[0]),
    });
    word.replace("~~", "\\~\\~").replace("](", "]\\(").replace("^{", "^\\{").replace("_{", "_\\{").into()
}
