//! Word's named styles, through which a run can be hidden or a paragraph be a heading without saying so itself.

use std::collections::HashMap;

use crate::tools::documents::nodes::RunFormat;
use crate::tools::documents::xml::XmlNode;

/// Also ends a chain of styles that is a loop.
const MAX_ANCESTORS: usize = 20;

pub struct WordStyles<'a>(HashMap<&'a str, &'a XmlNode>);

impl<'a> WordStyles<'a> {
    pub fn new(root: &'a XmlNode) -> Self {
        Self(root.all("style").filter_map(|style| Some((style.attr("styleId")?, style))).collect())
    }

    /// A paragraph or run, followed by the style that it names at `path` and then by that style's ancestors.
    pub fn chain<'b>(&self, owner: &'b XmlNode, path: &str) -> Vec<&'b XmlNode>
    where
        'a: 'b,
    {
        let style = |id: Option<&str>| self.0.get(id?).copied();
        let styles = std::iter::successors(style(owner.val(path)), |last| style(last.val("basedOn")));
        std::iter::once(owner).chain(styles.take(MAX_ANCESTORS)).collect()
    }
}

pub fn heading_level(chain: &[&XmlNode]) -> Option<u8> {
    let level = chain.iter().find_map(|node| {
        let name = node.val("name").unwrap_or_default().to_lowercase();
        let named = if name == "title" { Some(1) } else { name.strip_prefix("heading ").and_then(|n| n.parse().ok()) };
        named.or_else(|| node.at("pPr/outlineLvl")?.number::<u8>("val")?.checked_add(1))
    });
    // Outline level 9 stands for body text.
    level.filter(|level| (1..=9).contains(level)).map(|level| level.min(6))
}

/// The size of text whose style gives none.
pub fn default_size(styles: &XmlNode) -> Option<f32> {
    let normal = styles.all("style").find(|style| style.attr("type") == Some("paragraph") && style.is_true("default"));
    [normal.and_then(|style| style.at("rPr")), styles.at("docDefaults/rPrDefault/rPr")]
        .into_iter()
        .flatten()
        .find_map(size)
}

fn size(properties: &XmlNode) -> Option<f32> {
    properties.at("sz")?.number("val").map(|half_points: f32| half_points / 2.0)
}

/// `inherited` as changed by the run properties along `chain`, of which the first has the last word.
pub fn run_format(inherited: &RunFormat, chain: &[&XmlNode]) -> RunFormat {
    let mut format = inherited.clone();
    for properties in chain.iter().rev().filter_map(|node| node.at("rPr")) {
        let set = |flag: &mut bool, name| *flag = properties.toggle(name).unwrap_or(*flag);
        set(&mut format.bold, "b");
        set(&mut format.italic, "i");
        set(&mut format.hidden, "vanish");
        set(&mut format.highlighted, "highlight");
        set(&mut format.struck, "strike");
        set(&mut format.capitals, "caps");
        format.size = size(properties).or(format.size);
        format.struck |= properties.toggle("dstrike") == Some(true);
        if let Some(position) = properties.val("vertAlign") {
            format.set_position(position);
        }
        // In half points. Smaller shifts only set equations and pictures on their line.
        match properties.at("position").and_then(|position| position.number("val")) {
            Some(6..) => format.set_position("superscript"),
            Some(..=-6) => format.set_position("subscript"),
            _ => {}
        }
        if let Some(font) = properties.at("rFonts").and_then(|fonts| fonts.attr("ascii")) {
            format.set_font(font);
        }
    }
    format
}
