//! What one element's tag, attributes and style say about it.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::LazyLock;

use scraper::ElementRef;

use super::baseline::script_position;
use super::cascade::Cascade;
use super::css::generated_text;
use super::pictures;
use super::style::{ComputedStyle, ElementStyles};
use super::surroundings::Surroundings;
use crate::tools::documents::nodes::{note, text};
use crate::view::{Node, Region, Style};

pub trait Attributes<'a> {
    /// The library's `attr` interns the name on each call, which is most of the time that a plain element takes.
    fn attribute(&self, name: &str) -> Option<&'a str>;
}

impl<'a> Attributes<'a> for ElementRef<'a> {
    fn attribute(&self, name: &str) -> Option<&'a str> {
        self.value().attrs().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

pub fn is_content(element: ElementRef) -> bool {
    let name = element.value().name();
    !matches!(name, "script" | "style" | "template" | "link" | "meta" | "title" | "datalist" | "noembed" | "rp")
}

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

pub fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

/// Its children, or those of its content if it is a template.
pub fn child_nodes<'a>(element: ElementRef<'a>) -> impl Iterator<Item = <ElementRef<'a> as Deref>::Target> {
    element.first_child().filter(|child| child.value().is_fragment()).unwrap_or(*element).children()
}

/// Pages hide the real box and draw their own, so its state is all there is to read.
pub fn is_tick_box(element: ElementRef) -> bool {
    matches!(element.attribute("type"), Some("checkbox" | "radio"))
}

/// Whether it is several lines with nothing in them that would be lost as plain text.
pub fn is_plain_lines(element: ElementRef, cascade: &Cascade) -> bool {
    let is_plain = |inner: ElementRef| {
        let style = cascade.styles(inner).own;
        matches!(inner.value().name(), "span" | "code" | "a" | "b" | "i" | "em" | "strong")
            && hidden_as(inner, &style).is_none()
            && !style.get("text-decoration").contains("line-through")
    };
    element.text().any(|text| text.contains('\n')) && element.descendent_elements().skip(1).all(is_plain)
}

/// The label for an element that a person would not see.
pub fn hidden_as(element: ElementRef, style: &ComputedStyle) -> Option<&'static str> {
    if is_undisplayed(element, style) {
        Some("hidden")
    } else if style.is_empty() || element.attribute("data-aos").is_some() {
        // That library fades sections in as they are scrolled to.
        None
    } else if style.is_off_screen() {
        Some("screen reader")
    } else {
        style.is_invisible().then_some("hidden")
    }
}

/// Whether it takes no room at all.
pub fn is_undisplayed(element: ElementRef, style: &ComputedStyle) -> bool {
    let is_closed = element.value().name() == "dialog" && element.attribute("open").is_none()
        || element.attribute("popover").is_some();
    match style.get("display") {
        "" => element.attribute("hidden").is_some() || is_closed,
        display => display == "none",
    }
}

/// Inside another region, only a dialog and the site's menu count.
pub fn region(element: ElementRef, is_in_region: bool) -> Option<Region> {
    Some(match element.attribute("role").unwrap_or(element.value().name()) {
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
    let by_role =
        (element.attribute("role") == Some("heading")).then(|| element.attribute("aria-level").unwrap_or("2"));
    by_role.or(element.value().name().strip_prefix('h'))?.parse().ok()
}

/// Puts what CSS adds before and after an element around its content, such as a currency sign or a tick.
pub fn add_generated(element: ElementRef, styles: &ElementStyles, at: Surroundings, nodes: &mut Vec<Node>) {
    // An empty element that is an icon has already been read by these styles.
    let has_icon = matches!(nodes[..], [Node::Icon(_) | Node::Image(_)]) && element.child_elements().next().is_none();
    let generated = |style: &ComputedStyle| {
        if !style.is_generated() {
            return Vec::new();
        }
        let (content, at) =
            (generated_text(style.get("content"), |name| element.attribute(name)), at.inside(element, style));
        if content.trim().is_empty() || content.contains(pictures::is_glyph) {
            return pictures::generated_icon(element, style, &content, at).filter(|_| !has_icon).into_iter().collect();
        }
        let nodes = with_meaning(None, style, vec![at.text(&content)]);
        if style.has_gap() || style.get("display").ends_with("block") { vec![Node::Spaced(nodes)] } else { nodes }
    };
    if styles.before.is_line_through() || styles.after.is_line_through() {
        *nodes = vec![Node::Styled(Style::Struck, std::mem::take(nodes))];
    }
    nodes.splice(..0, generated(&styles.before));
    nodes.extend(generated(&styles.after));
}

/// Wraps content in what its element's tag or its style says of it. A pseudo-element has only the style.
pub fn with_meaning(element: Option<ElementRef>, style: &ComputedStyle, mut nodes: Vec<Node>) -> Vec<Node> {
    let name = element.map_or("", |element| element.value().name());
    let is_struck = match style.get("text-decoration") {
        "" => matches!(name, "del" | "s" | "strike"),
        decoration => decoration.contains("line-through") || name == "del",
    } || style.has_band_through();
    for style in script_position(element, style, &nodes).into_iter().chain(is_struck.then_some(Style::Struck)) {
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

pub fn is_block(name: &str, style: &ComputedStyle) -> bool {
    const BLOCKS: &str = "address article aside blockquote body caption center dd details dialog div dl dt fieldset \
        figcaption figure footer form header hgroup legend li main menu nav ol p pre search section summary table tbody \
        td tfoot th thead tr ul";
    static IS_BLOCK: LazyLock<HashSet<&str>> = LazyLock::new(|| BLOCKS.split_whitespace().collect());
    match style.get("display") {
        "" | "none" => IS_BLOCK.contains(name),
        display => !display.starts_with("inline") && display != "contents",
    }
}

pub fn integer(element: ElementRef, attribute: &str) -> Option<i64> {
    element.attribute(attribute)?.trim().parse::<i32>().ok().map(i64::from)
}
