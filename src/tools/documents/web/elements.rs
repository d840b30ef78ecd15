//! What one element's tag, attributes and style say about it.

use scraper::ElementRef;

use super::cascade::ComputedStyle;
use super::css::generated_text;
use super::pictures;
use crate::tools::documents::nodes::{counter, note, text};
use crate::view::{Node, Region, Style};

/// `root` and the elements under it, but not those in its templates.
pub fn in_scope(root: ElementRef) -> impl Iterator<Item = ElementRef> {
    let mut stack = vec![*root];
    let nodes = std::iter::from_fn(move || {
        let node = stack.pop()?;
        if node == *root || node.value().as_element().is_none_or(|element| element.name() != "template") {
            stack.extend(node.children().rev());
        }
        Some(node)
    });
    nodes.filter_map(ElementRef::wrap)
}

pub fn has_text(element: ElementRef) -> bool {
    element.text().any(|text| !text.trim().is_empty())
}

/// Pages hide the real box and draw their own, so its state is all there is to read.
pub fn is_tick_box(element: ElementRef) -> bool {
    matches!(element.attr("type"), Some("checkbox" | "radio"))
}

/// Whether it is several lines with nothing in them that would be lost as plain text.
pub fn is_plain_lines(element: ElementRef) -> bool {
    let is_plain =
        |inner: ElementRef| matches!(inner.value().name(), "span" | "code" | "a" | "b" | "i" | "em" | "strong");
    element.text().any(|text| text.contains('\n')) && element.descendent_elements().skip(1).all(is_plain)
}

/// The label for an element that a person would not see.
pub fn hidden_as(element: ElementRef, style: &ComputedStyle) -> Option<&'static str> {
    let is_closed =
        element.value().name() == "dialog" && element.attr("open").is_none() || element.attr("popover").is_some();
    match style.get("display") {
        "none" => Some("hidden"),
        "" if element.attr("hidden").is_some() || is_closed => Some("hidden"),
        _ if style.is_off_screen() => Some("screen reader"),
        _ => style.is_invisible().then_some("hidden"),
    }
}

/// Inside another region, only a dialog and the site's menu count.
pub fn region(element: ElementRef, is_in_region: bool) -> Option<Region> {
    Some(match element.attr("role").unwrap_or(element.value().name()) {
        "dialog" | "alertdialog" => Region::Dialog,
        // Templates often put the site's menu inside <main>.
        "nav" if element.value().classes().any(|class| class == "navbar") => Region::Navigation,
        _ if is_in_region => return None,
        "main" => Region::Main,
        "header" | "banner" => Region::Header,
        "nav" | "navigation" => Region::Navigation,
        "aside" | "complementary" => Region::Aside,
        "footer" | "contentinfo" => Region::Footer,
        _ => return None,
    })
}

pub fn heading_level(element: ElementRef) -> Option<u8> {
    let by_role = (element.attr("role") == Some("heading")).then(|| element.attr("aria-level").unwrap_or("2"));
    by_role.or(element.value().name().strip_prefix('h'))?.parse().ok()
}

/// The text that CSS adds before or after an element, such as a currency sign or a tick.
pub fn generated(element: ElementRef, style: &ComputedStyle) -> Vec<Node> {
    let content = generated_text(style.get("content"), |name| element.attr(name));
    if content.trim().is_empty()
        || content.contains(pictures::is_glyph)
        || style.get("display") == "none"
        || style.is_invisible()
    {
        return Vec::new();
    }
    let nodes = with_meaning("", style, vec![text(content)]);
    if style.has_gap() || style.get("display").ends_with("block") { vec![Node::Spaced(nodes)] } else { nodes }
}

/// Wraps an element's content in what its tag or its style says of it.
pub fn with_meaning(name: &str, style: &ComputedStyle, mut nodes: Vec<Node>) -> Vec<Node> {
    let is_struck = match style.get("text-decoration") {
        "" => matches!(name, "del" | "s" | "strike"),
        decoration => decoration.contains("line-through") || name == "del",
    };
    let styles = [
        (matches!(name, "sup") || style.is_raised() && !matches!(name, "td" | "th"), Style::Superscript),
        (name == "sub" || style.get("vertical-align") == "sub" && name != "img", Style::Subscript),
        (is_struck, Style::Struck),
    ];
    for (_, style) in styles.into_iter().filter(|(applies, _)| *applies) {
        nodes = vec![Node::Styled(style, nodes)];
    }
    match name {
        "ins" if !nodes.is_empty() => vec![note("inserted", nodes)],
        "rt" => vec![note("reading", nodes)],
        "blockquote" => vec![note("quote", nodes)],
        "q" => [vec![text("“")], nodes, vec![text("”")]].into_iter().flatten().collect(),
        _ => nodes,
    }
}

/// Numbers the items of one list.
pub struct ListCounter<'a> {
    /// `None` for bullets.
    style: Option<&'a str>,
    next: i64,
    step: i64,
}

impl<'a> ListCounter<'a> {
    pub fn new(list: ElementRef<'a>) -> Self {
        let style = (list.value().name() == "ol").then(|| list.attr("type").unwrap_or("1"));
        let is_reversed = style.is_some() && list.attr("reversed").is_some();
        let first = if is_reversed { list.child_elements().count() as i64 } else { 1 };
        Self { style, next: integer(list, "start").unwrap_or(first), step: if is_reversed { -1 } else { 1 } }
    }

    pub fn next(&mut self, item: ElementRef) -> String {
        let number = integer(item, "value").unwrap_or(self.next);
        self.next = number + self.step;
        self.style.map_or("-".into(), |style| counter(number, style) + ".")
    }
}

pub fn integer(element: ElementRef, attribute: &str) -> Option<i64> {
    element.attr(attribute)?.trim().parse::<i32>().ok().map(i64::from)
}
