//! A PowerPoint presentation (PPTX).

use std::collections::HashMap;

use super::drawing::Drawings;
use super::layout::{Bounds, arrange};
use crate::tools::documents::Unreadable;
use crate::tools::documents::nodes::{line, note, note_by, text};
use crate::tools::documents::package::Package;
use crate::tools::documents::xml::XmlNode;
use crate::view::Node;

pub fn read(package: &Package, path: &str, root: &XmlNode) -> Result<Vec<Node>, Unreadable> {
    let relationships = package.relationships(path)?;
    let lists = [package.related(&relationships, "commentAuthors")?, package.related(&relationships, "authors")?];
    let authors = lists.iter().flat_map(|list| &list.children);
    let authors: HashMap<_, _> = authors.filter_map(|author| author.attr("id").zip(author.attr("name"))).collect();

    let side = |name| root.at("sldSz").and_then(|size| size.number(name)).unwrap_or(i64::MAX);
    let mut nodes = Vec::new();
    let slides = root.at("sldIdLst").into_iter().flat_map(|list| list.all("sldId"));
    for (number, path) in (1..).zip(slides.filter_map(|slide| relationships.target(slide.relationship()))) {
        let (slide, relationships) = (package.xml(path)?, &package.relationships(path)?);
        let drawings = Drawings { package, relationships };
        let hidden = if matches!(slide.attr("show"), Some("0" | "false")) { " (hidden)" } else { "" };
        nodes.push(line(format!("--- Slide {number}{hidden} ---")));
        let shapes = slide.at("cSld/spTree").map_or(&[][..], |tree| &tree.children);
        nodes.extend(arrange(stacked(shapes, &drawings), (side("cx"), side("cy"))));

        for path in relationships.of_kind("notesSlide").filter(|path| package.has(path)) {
            let (notes, relationships) = (package.xml(path)?, &package.relationships(path)?);
            let is_body = |shape: &&XmlNode| shape.find("ph").is_some_and(|node| node.attr("type") == Some("body"));
            let body = notes.descendants().filter(|node| node.name == "sp").find(is_body);
            let content = body.and_then(|shape| shape.at("txBody"));
            let content = content.map(|body| Drawings { package, relationships }.paragraphs(body, false));
            let content = content.filter(|content| !content.is_empty());
            nodes.extend(content.map(|content| Node::Block(vec![note("speaker notes", content)])));
        }
        let comments = package.related(relationships, "comments")?;
        for comment in comments.descendants().filter(|node| matches!(node.name.as_str(), "cm" | "reply")) {
            let content = match comment.at("txBody") {
                Some(body) => drawings.paragraphs(body, false),
                None => vec![text(comment.at("text").map(XmlNode::text).unwrap_or_default())],
            };
            let author = comment.attr("authorId").and_then(|id| authors.get(id).copied());
            nodes.push(Node::Block(vec![note_by("comment", author, content)]));
        }
    }
    Ok(nodes)
}

/// Each shape is drawn over those before it.
fn stacked(shapes: &[XmlNode], drawings: &Drawings) -> Vec<(Option<Bounds>, Node)> {
    let (mut read, mut covers) = (Vec::new(), Vec::<Bounds>::new());
    for shape in shapes.iter().rev() {
        let bounds = Bounds::of(shape);
        let is_covered = bounds.is_some_and(|bounds| covers.iter().any(|cover| cover.contains(bounds)));
        let marked = |node| if is_covered { Node::Block(vec![note("hidden", vec![node])]) } else { node };
        read.extend(drawings.shape(shape).map(|node| (bounds, marked(node))));
        covers.extend(Bounds::of_cover(shape));
    }
    read.reverse();
    read
}
