//! Text that is raised above its line or lowered below it.

use scraper::ElementRef;

use super::elements::is_block;
use super::style::ComputedStyle;
use crate::view::{Node, Style};

/// Whether `nodes` are raised or lowered. They are the content of `element`, or of a pseudo-element if there is none.
pub fn script_position(element: Option<ElementRef>, style: &ComputedStyle, nodes: &[Node]) -> Option<Style> {
    let name = element.map_or("", |element| element.value().name());
    let (align, variant) = (style.get("vertical-align"), style.get("font-variant-position"));
    let is_raised = match name {
        "sup" => return Some(Style::Superscript),
        "sub" => return Some(Style::Subscript),
        _ if style.is_empty() || matches!(name, "td" | "th" | "tr" | "img") || is_block(name, style) => return None,
        _ if align == "super" || variant == "super" => return Some(Style::Superscript),
        _ if variant == "sub" => return Some(Style::Subscript),
        _ if align == "sub" => false,
        _ if is_short(nodes) && style.rise().abs() > 2.0 => style.rise() > 0.0,
        _ => return None,
    };
    let position = if is_raised { Style::Superscript } else { Style::Subscript };
    element.is_none_or(|element| is_attached(element, style, is_raised)).then_some(position)
}

/// Cents, powers and ordinals are short. Anything longer that stands off its line is only aligned.
fn is_short(nodes: &[Node]) -> bool {
    let [Node::Text(text)] = nodes else { return false };
    text.trim().chars().nth(4).is_none() && text.matches(char::is_alphabetic).count() < 3
}

/// Badges and units are nudged too. A script belongs to the word or number that it touches.
fn is_attached(element: ElementRef, style: &ComputedStyle, is_raised: bool) -> bool {
    let (before, after) = (text_beside(element, true), text_beside(element, false));
    let has_margin = style.number("margin-left").is_some_and(|margin| margin >= 3.0);
    let touched = before.chars().next_back().filter(|last| !last.is_whitespace() && !has_margin);
    match (touched, element.text().flat_map(str::chars).next()) {
        _ if is_raised => {
            touched.is_some()
                || before.trim_end().ends_with(char::is_numeric)
                || after.starts_with(|next: char| !next.is_whitespace())
        }
        (Some(last), Some(first)) if last.is_numeric() => first.is_numeric(),
        (Some(last), Some(first)) => (last.is_alphabetic() || ")]".contains(last)) && first.is_alphanumeric(),
        _ => false,
    }
}

/// The nearest text on one side of an element, in its own line.
fn text_beside(element: ElementRef<'_>, is_before: bool) -> &str {
    let found = if is_before {
        element.prev_siblings().find_map(|node| node.descendants().filter_map(|it| it.value().as_text()).last())
    } else {
        element.next_siblings().find_map(|node| node.descendants().find_map(|it| it.value().as_text()))
    };
    let is_inline = |parent: &ElementRef| matches!(parent.value().name(), "span" | "a" | "b" | "i" | "em" | "strong");
    match (found, element.parent().and_then(ElementRef::wrap).filter(is_inline)) {
        (Some(text), _) => text,
        (None, Some(parent)) => text_beside(parent, is_before),
        (None, None) => "",
    }
}
