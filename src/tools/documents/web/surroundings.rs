//! What an element's ancestors mean for it.

use scraper::ElementRef;

use super::cascade::Cascade;
use super::elements::{Attributes, region};
use super::style::ComputedStyle;
use crate::tools::documents::case::TextTransform;
use crate::tools::documents::colour::{TRANSPARENT, colour_name, from_keywords};
use crate::tools::documents::nodes::{note, text, with_spaces_of};
use crate::view::{self, Node, Region};

#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// In the main content, an article or a section, whose header is not the page's.
    pub in_content: bool,
    /// In the page's header, navigation or footer.
    pub in_margin: bool,
    pub in_cell: bool,
    pub is_hidden: bool,
    /// Its parent is a flex or grid container, which sets its children apart.
    pub is_laid_out: bool,
    /// Its parent is a flex container that shows its children last to first.
    pub is_reversed: bool,
    pub frame_depth: usize,
    /// The name of the text's colour, if a style sets one.
    pub colour: Option<&'static str>,
    pub has_no_font_size: bool,
    pub keeps_line_ends: bool,
    pub text_transform: Option<TextTransform>,
}

impl Surroundings {
    pub fn of_frame(self) -> Self {
        Self { in_content: true, frame_depth: self.frame_depth + 1, ..Self::default() }
    }

    pub fn region_of(self, element: ElementRef) -> Option<Region> {
        region(element, self.in_content || self.in_margin)
    }

    /// The surroundings of the element's children.
    pub fn inside(self, element: ElementRef, style: &ComputedStyle) -> Self {
        let (name, region) = (element.value().name(), self.region_of(element));
        // The style sheet that defines a class such as `text-green-500` may not be at hand.
        let from_class = || {
            let classes = element.attribute("class")?.split_ascii_whitespace();
            classes.filter(|class| class.starts_with("text-")).find_map(from_keywords)
        };
        let colour = match style.get("color") {
            // Its background shows through its letters.
            _ if style.get("background-clip") == "text" => None,
            _ if style.get("-webkit-text-fill-color") == TRANSPARENT => Some(TRANSPARENT),
            "" => from_class().or(self.colour),
            "inherit" | "currentcolor" | "unset" => self.colour,
            colour => colour_name(colour).or_else(from_class),
        };
        Self {
            in_content: self.in_content || region == Some(Region::Main) || matches!(name, "article" | "section"),
            in_margin: self.in_margin || matches!(region, Some(Region::Header | Region::Navigation | Region::Footer)),
            is_laid_out: style.get("display").ends_with("flex") || style.get("display").ends_with("grid"),
            is_reversed: style.get("display").ends_with("flex") && style.get("flex-direction").ends_with("reverse"),
            colour,
            text_transform: match style.get("text-transform") {
                "" if matches!(name, "button" | "select" | "textarea") => None,
                "" | "inherit" | "unset" => self.text_transform,
                transform => TextTransform::parse(transform),
            },
            has_no_font_size: match style.get("font-size") {
                // Controls do not inherit their font.
                "" if matches!(name, "button" | "select" | "textarea") => false,
                "" | "inherit" | "unset" => self.has_no_font_size,
                _ => style.number("font-size") == Some(0.0),
            },
            keeps_line_ends: match style.get("white-space") {
                "" => self.keeps_line_ends || name == "pre",
                white_space => white_space.starts_with("pre") || white_space == "break-spaces",
            },
            ..self
        }
    }

    /// Puts an element's children, which these surround, in the order in which they are shown.
    pub fn arrange<'a, T>(self, children: &mut [T], cascade: &Cascade, element: impl Fn(&T) -> Option<ElementRef<'a>>) {
        if self.is_laid_out {
            cascade.sort_by_order(children, element);
        }
        if self.is_reversed {
            children.reverse();
        }
    }

    /// A run of text, as it shows here.
    pub fn text(self, words: &str) -> Node {
        let is_invisible = self.has_no_font_size || self.colour == Some(TRANSPARENT);
        if is_invisible && !self.is_hidden && !words.trim().is_empty() {
            note("hidden", vec![text(words)])
        } else if let Some(label) = self.text_transform.and_then(|transform| transform.label(words)) {
            note(label, vec![text(words)])
        } else if view::is_symbols(words) {
            Node::Symbols(words.into(), self.colour.unwrap_or("black").into())
        } else {
            text(words)
        }
    }

    /// Appends a run of text, with the line ends that show.
    pub fn push_text(self, words: &str, out: &mut Vec<Node>) {
        for (at, line) in words.splitn(if self.keeps_line_ends { usize::MAX } else { 1 }, '\n').enumerate() {
            out.extend((at > 0).then_some(Node::Break));
            out.extend(with_spaces_of(line, self.text(line)));
        }
    }
}
