//! MathML on one line, in the same form as Office's equations.

use scraper::ElementRef;

use super::elements::Attributes;
use crate::tools::documents::nodes::{note, text};
use crate::view::{Node, Style};

pub fn equation(math: ElementRef) -> Node {
    note("equation", math.attribute("alttext").map_or_else(|| convert(math), |source| vec![text(source)]))
}

fn convert(element: ElementRef) -> Vec<Node> {
    let children: Vec<_> = element.child_elements().collect();
    let part = |index: usize| children.get(index).copied().map(convert).unwrap_or_default();
    let all = |separator| children.iter().copied().map(convert).collect::<Vec<_>>().join(&text(separator));
    let script = |style, index| vec![Node::Styled(style, part(index))];
    let around = |before, nodes, after| [vec![text(before)], nodes, vec![text(after)]].concat();
    match element.value().name() {
        "annotation" | "annotation-xml" | "mphantom" => Vec::new(),
        "msup" | "mover" => [part(0), script(Style::Superscript, 1)].concat(),
        "msub" | "munder" => [part(0), script(Style::Subscript, 1)].concat(),
        "msubsup" | "munderover" => [part(0), script(Style::Subscript, 1), script(Style::Superscript, 2)].concat(),
        "mfrac" => around(" (", all(")/("), ") "),
        "msqrt" => around("√(", all(""), ")"),
        "mroot" => [vec![text(" root")], script(Style::Subscript, 1), around("(", part(0), ")")].concat(),
        "mfenced" => around("(", all(", "), ")"),
        "mtable" => around("matrix(", all("; "), ")"),
        "mtr" => all(", "),
        _ if children.is_empty() => vec![text(element.text().collect::<String>().trim())],
        _ => all(""),
    }
}
