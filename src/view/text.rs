//! Writes a tree as text. What stands in braces is ours, not the page's.

use std::borrow::Cow;

use super::icon::{Palette, tells_state};
use super::table::{Grid, is_layout};
use super::tree::contains;
use super::{Control, Node, Region, Style};

/// How the last line starts if hidden text was left out.
pub(super) const OMITTED: &str = "{hidden text left out";

/// The whole view: open dialogs, then the main content, then what surrounds it.
pub fn render(nodes: &[Node]) -> String {
    let mut palette = Palette::default();
    nodes.iter().for_each(|node| palette.add(node));
    let mut writer = Writer { regions: Some(Vec::new()), ..Writer::new(&palette, Mode::Lines) };
    writer.nodes(nodes);
    let mut regions = writer.regions.take().unwrap_or_default();
    let has_main = regions.iter().any(|(region, _)| *region == Region::Main);
    regions.push((if has_main { Region::Aside } else { Region::Main }, writer.text));
    regions.retain(|(_, text)| !text.is_empty());
    regions.sort_by_key(|(region, _)| *region);

    let (mut lines, mut current) = (Vec::new(), Region::Main);
    for (region, text) in regions {
        if std::mem::replace(&mut current, region) != region {
            lines.push(format!("{{{}}}", label(region)));
        }
        lines.push(text);
    }
    let mut omitted = 0;
    contains(nodes, |node| {
        omitted += usize::from(matches!(node, Node::Omitted));
        false
    });
    match omitted {
        0 => {}
        1 => lines.push(format!("{OMITTED} in 1 place}}")),
        _ => lines.push(format!("{OMITTED} in {omitted} places}}")),
    }
    lines.join("\n")
}

/// One element's content on one line.
pub fn render_line(nodes: &[Node]) -> String {
    Writer::new(&Palette::default(), Mode::Line).line_of(nodes)
}

fn label(region: Region) -> &'static str {
    match region {
        Region::Dialog => "dialog",
        Region::Main => "main",
        Region::Header => "header",
        Region::Navigation => "navigation",
        Region::Aside => "aside",
        Region::Footer => "footer",
        Region::Frame => "frame",
    }
}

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
enum Gap {
    None,
    Space,
    Line,
}

pub(super) struct Writer<'a> {
    palette: &'a Palette<'a>,
    mode: Mode,
    text: String,
    gap: Gap,
    /// The list markers that the next line starts with.
    bullets: String,
    list_depth: usize,
    styles: Vec<Style>,
    /// How many of `styles` have their opening marker on this line. It is written only once there is text.
    opened: usize,
    drops_decoration: bool,
    /// The last icon, how many of it stand in a row, and the range of `text` that says so.
    icons: Option<(String, usize, std::ops::Range<usize>)>,
    /// Collects the regions to be reordered. `None` where they stay in place, as inside the main content.
    regions: Option<Vec<(Region, String)>>,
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

    fn one_line(&self) -> Mode {
        if self.mode == Mode::Value { Mode::Value } else { Mode::Line }
    }

    fn apart(&self, nodes: &[Node], mode: Mode, drops_decoration: bool) -> String {
        let mut writer = Writer { drops_decoration, ..Writer::new(self.palette, mode) };
        writer.nodes(nodes);
        writer.text
    }

    fn nodes(&mut self, nodes: &[Node]) {
        nodes.iter().for_each(|node| self.node(node));
    }

    fn node(&mut self, node: &Node) {
        match node {
            Node::Text(text) => self.words(text),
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

    fn separate(&mut self, gap: Gap) {
        if gap > self.gap {
            self.gap = gap;
        }
    }

    fn between(&mut self, gap: Gap, write: impl FnOnce(&mut Self)) {
        self.separate(gap);
        write(self);
        self.separate(gap);
    }

    fn lines(&mut self, text: &str) {
        self.between(Gap::Line, |writer| writer.put(text));
    }

    /// Appends `text` as it is, after the pending gap and markers.
    fn put(&mut self, text: &str) {
        let gap = std::mem::replace(&mut self.gap, Gap::None);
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

    fn words(&mut self, text: &str) {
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

    fn note(&mut self, label: &str, children: &[Node]) {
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

    fn control(&mut self, control: &Control) {
        let Control { role, children, target, value, options, states, .. } = control;
        let name = self.apart(&[Node::Text(control.name.clone())], self.one_line(), false);
        let has_words = contains(children, |node| match node {
            Node::Text(text) | Node::Image(text) => text.contains(char::is_alphabetic),
            _ => false,
        });
        let mut content = self.apart(children, self.one_line(), has_words || !name.is_empty() || self.drops_decoration);
        // A control that shows only an icon goes by the icon's name.
        if let Some(icon) = content.strip_prefix("{icon: ").and_then(|rest| rest.strip_suffix('}'))
            && !icon.contains(['{', '#'])
            && self.mode != Mode::Value
        {
            content = icon.into();
        }
        let (content, name) = match content {
            _ if content.is_empty() => (name, None),
            _ if content.to_lowercase().contains(&name.to_lowercase()) => (content, None),
            _ => (content, Some(name)),
        };
        if self.mode == Mode::Value {
            let is_ticked = matches!(role.as_str(), "checkbox" | "radio" | "switch");
            let state = if states.iter().any(|state| state == "checked") { "{checked}" } else { "{unchecked}" };
            let text = if is_ticked { format!("{content} {state}") } else { value.clone().unwrap_or(content) };
            let gap = if role == "link" { Gap::None } else { Gap::Space };
            return self.between(gap, |writer| writer.words(&text));
        }
        let mut facts: Vec<String> = Vec::new();
        // Most of a page's controls only take a click, and their reference says all there is to say.
        let is_reference = target.strip_prefix('e').is_some_and(|rest| rest.parse::<usize>().is_ok());
        let is_short = is_reference && matches!(role.as_str(), "link" | "button");
        facts.extend((!is_short && (role != "link" || target.is_empty())).then(|| role.clone()));
        facts.extend((!target.is_empty()).then(|| target.clone()));
        facts.extend(name.map(|name| format!("\"{name}\"")));
        facts.extend(states.iter().cloned());
        facts.extend(value.as_deref().map(|value| format!("={}", serde_json::Value::from(value))));
        facts.extend((!options.is_empty()).then(|| format!("or {}", options.join("; "))));
        let gap = if role == "link" { Gap::None } else { Gap::Space };
        let facts = facts.join(" ");
        let text = if is_short { format!("[{content} {facts}]") } else { format!("[{content}]({facts})") };
        self.between(gap, |writer| writer.put(&text));
    }

    fn region(&mut self, region: Region, children: &[Node]) {
        let stays = self.regions.is_none() || (region == Region::Header && is_introduction(children));
        if region == Region::Frame || (region == Region::Dialog && stays) {
            self.between(Gap::Line, |writer| writer.note(label(region), children));
        } else if stays {
            self.between(Gap::Line, |writer| writer.nodes(children));
        } else {
            // Many pages open their main element with the site's menu.
            let is_content = |node: &Node| match node {
                Node::Region(Region::Navigation, _) | Node::Break => region != Region::Main,
                Node::Text(text) => !text.trim().is_empty(),
                _ => true,
            };
            let (menu, children) = children.split_at(children.iter().position(is_content).unwrap_or(0));
            self.nodes(menu);
            let text = self.apart(children, Mode::Lines, false);
            self.regions.get_or_insert_default().push((region, text));
            self.separate(Gap::Line);
        }
    }
}

/// A header with the page's title, or with more words than links, is a part of the content.
fn is_introduction(header: &[Node]) -> bool {
    let is_words = |node: &Node| matches!(node, Node::Text(text) if text.split_whitespace().nth(3).is_some());
    let has_menu = contains(header, |node| matches!(node, Node::Region(Region::Navigation, _) | Node::Item(..)));
    contains(header, |node| matches!(node, Node::Heading(1, _))) || (!has_menu && header.iter().any(is_words))
}

/// Keeps a page's own text from reading as one of our markers.
fn escape(word: &str) -> Cow<'_, str> {
    const NOTES: [&str; 5] = ["{hidden", "{icon", "{image", "{merged", "{end"];
    if !word.contains(['~', ']', '{']) {
        return word.into();
    }
    let word = word.replace("~~", "\\~\\~").replace("](", "]\\(").replace("^{", "^\\{");
    NOTES.iter().fold(word, |word, note| word.replace(note, &format!("\\{note}"))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Node {
        Node::Text(text.into())
    }

    fn control(role: &str, children: Vec<Node>) -> Control {
        Control { role: role.into(), children, target: "e1".into(), ..Control::default() }
    }

    #[test]
    fn styles_hug_their_text_and_are_closed_on_each_line() {
        let cents = Node::Styled(Style::Superscript, vec![text("99 ")]);
        assert_eq!(render(&[text(" $19"), cents, text("a  month")]), "$19^{99} a month");
        let struck = Node::Styled(Style::Struck, vec![text(" $80"), Node::Break, text("$70")]);
        assert_eq!(render(&[text("Was"), struck, Node::Styled(Style::Bold, vec![])]), "Was ~~$80~~\n~~$70~~");
        assert_eq!(render(&[text("~~$80~~ [a](e1) {hidden: x}")]), r"\~\~$80\~\~ [a]\(e1) \{hidden: x}");
    }

    #[test]
    fn the_main_content_comes_first_and_what_is_left_out_is_counted() {
        let region = |region, words| Node::Region(region, vec![text(words)]);
        let page = [region(Region::Navigation, "Menu"), text("Banner"), region(Region::Main, "Plans"), Node::Omitted];
        assert_eq!(render(&page), "Plans\n{navigation}\nMenu\n{aside}\nBanner\n{hidden text left out in 1 place}");
        assert_eq!(render(&[text("Plans"), region(Region::Dialog, "Cookies?")]), "{dialog}\nCookies?\n{main}\nPlans");
    }

    #[test]
    fn icons_are_counted_and_dropped_only_where_they_decorate() {
        let icon = |hints: &str| Node::Icon(hints.into());
        let stars = [icon("bi-star color:yellow"), text(" "), icon("bi-star color:yellow"), icon("bi-star color:grey")];
        assert_eq!(render(&stars), "{icon: yellow star ×2} {icon: grey star}");
        let button = |children| Node::Control(Box::new(control("button", children)));
        let buttons = [button(vec![icon("fa-trash")]), button(vec![icon("fa-trash"), text("Delete")])];
        assert_eq!(render(&buttons), "[trash e1] [Delete e1]");
    }

    #[test]
    fn lists_nest_and_controls_show_their_state() {
        let size =
            Control { value: Some("M".into()), options: vec!["S".into()], ..control("select", vec![text("Size")]) };
        let inner = Node::Item("-".into(), vec![Node::Control(Box::new(size))]);
        let list = [Node::Item("1.".into(), vec![Node::Block(vec![text("Choose")]), inner])];
        assert_eq!(render(&list), "1. Choose\n  - [Size](select e1 =\"M\" or S)");
    }
}
