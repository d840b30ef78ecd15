//! Office's equations (OMML), written on one line as `(a+b)/2`, `x^{2}` and `√(y)`.

use crate::tools::documents::nodes::{note, text};
use crate::tools::documents::xml::XmlNode;
use crate::view::{Node, Style};

pub fn equation(math: &XmlNode) -> Node {
    note("equation", convert(math))
}

fn convert(node: &XmlNode) -> Vec<Node> {
    let part = |name| node.at(name).map(convert).unwrap_or_default();
    let script = |style, name| match part(name) {
        nodes if nodes.is_empty() => nodes,
        nodes => vec![Node::Styled(style, nodes)],
    };
    let scripts = || [script(Style::Subscript, "sub"), script(Style::Superscript, "sup")].concat();
    let sign = |path, default| vec![text(node.val(path).unwrap_or(default))];
    let plain = |content| vec![text(content)];
    let list = |name, separator: &str| node.all(name).map(convert).collect::<Vec<_>>().join(&text(separator));
    let parenthesised = |nodes| [plain("("), nodes, plain(")")].concat();
    let operand = |name| match node.at(name).map(XmlNode::text).unwrap_or_default().trim() {
        simple if simple.chars().count() == 1 || simple.parse::<u64>().is_ok() && is_flat(node, name) => part(name),
        _ => parenthesised(part(name)),
    };
    let parts = match node.name.as_str() {
        "t" => vec![vec![text(node.text())]],
        "r" if node.all("rPr").any(|format| format.toggle("strike") == Some(true)) => {
            vec![vec![Node::Styled(Style::Struck, part("t"))]]
        }
        "f" if node.val("fPr/type") == Some("noBar") => vec![operand("num"), plain(" above "), operand("den")],
        // The spaces keep 1 ½ from reading as 11/2.
        "f" => vec![plain(" "), operand("num"), plain("/"), operand("den"), plain(" ")],
        "sSup" | "sSub" | "sSubSup" if node.at("e/f").is_some() => vec![parenthesised(part("e")), scripts()],
        "sSup" | "sSub" | "sSubSup" => vec![part("e"), scripts()],
        "sPre" => vec![scripts(), part("e")],
        "rad" if part("deg").is_empty() => vec![plain("√"), parenthesised(part("e"))],
        "rad" => vec![plain(" root"), script(Style::Subscript, "deg"), parenthesised(part("e"))],
        "nary" => vec![sign("naryPr/chr", "∫"), scripts(), parenthesised(part("e"))],
        "d" => vec![sign("dPr/begChr", "("), list("e", node.val("dPr/sepChr").unwrap_or("|")), sign("dPr/endChr", ")")],
        "func" if node.at("e/d").is_some() => vec![part("fName"), part("e")],
        "func" => vec![part("fName"), parenthesised(part("e"))],
        "limLow" => vec![part("e"), script(Style::Subscript, "lim")],
        "limUpp" => vec![part("e"), script(Style::Superscript, "lim")],
        "acc" => vec![operand("e"), sign("accPr/chr", "\u{302}")],
        "bar" if node.val("barPr/pos") == Some("top") => vec![plain("overline"), parenthesised(part("e"))],
        "bar" => vec![plain("underline"), parenthesised(part("e"))],
        "m" => vec![plain("matrix"), parenthesised(list("mr", "; "))],
        "mr" => vec![list("e", ", ")],
        "eqArr" => vec![list("e", "; ")],
        "del" => vec![vec![note("deleted", node.children.iter().flat_map(convert).collect())]],
        "ins" => vec![vec![note("inserted", node.children.iter().flat_map(convert).collect())]],
        name if name.ends_with("Pr") => Vec::new(),
        _ => node.children.iter().map(convert).collect(),
    };
    parts.concat()
}

/// Whether this operand is only text, with no structure of its own.
fn is_flat(node: &XmlNode, name: &str) -> bool {
    let is_text = |child: &XmlNode| matches!(child.name.as_str(), "r" | "") || child.name.ends_with("Pr");
    node.at(name).is_some_and(|operand| operand.children.iter().all(is_text))
}
