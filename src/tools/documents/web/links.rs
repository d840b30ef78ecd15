//! Keeps link addresses from crowding out a page's text.

use url::{Position, Url};

use crate::view::{Control, Node, Region};

/// Addresses may take this share of the text's size, and never less than the minimum.
const TEXT_PER_ADDRESS_BYTE: usize = 4;
const MIN_ADDRESS_BYTES: usize = 1500;

/// Unless the addresses are few, writes those on `page`'s own site as paths. Then, unless `keeps_all`, drops
/// addresses until the rest fit: first those outside the main content, and the longest first. Returns how many.
pub fn shorten(nodes: &mut [Node], page: &Url, keeps_all: bool) -> usize {
    let (mut links, mut text_bytes) = (Vec::new(), 0);
    collect(nodes, false, &mut links, &mut text_bytes);
    let room = MIN_ADDRESS_BYTES.max(text_bytes / TEXT_PER_ADDRESS_BYTE);
    if links.iter().map(|(_, address)| address.len()).sum::<usize>() <= MIN_ADDRESS_BYTES {
        return 0;
    }
    let site = &page[..Position::BeforePath];
    for (_, address) in &mut links {
        if address.strip_prefix(site).is_some_and(|path| path.starts_with('/') && !path.starts_with("//")) {
            address.drain(..site.len());
        }
    }
    links.sort_by_key(|(in_margin, address)| (*in_margin, address.len()));
    let mut room = if keeps_all { usize::MAX } else { room };
    let mut dropped = 0;
    for (_, address) in links {
        match room.checked_sub(address.len()) {
            Some(rest) => room = rest,
            None => {
                address.clear();
                dropped += 1;
            }
        }
    }
    dropped
}

fn collect<'a>(
    nodes: &'a mut [Node],
    in_margin: bool,
    links: &mut Vec<(bool, &'a mut String)>,
    text_bytes: &mut usize,
) {
    for node in nodes {
        match node {
            Node::Text(text) | Node::Symbols(text, _) | Node::Pre(text) => *text_bytes += text.trim().len(),
            Node::Control(control) => {
                let Control { target, children, .. } = &mut **control;
                links.extend((!target.is_empty()).then_some((in_margin, target)));
                collect(children, in_margin, links, text_bytes);
            }
            Node::Region(region, children) => {
                collect(children, in_margin || !matches!(region, Region::Main | Region::Frame), links, text_bytes);
            }
            Node::Table(rows) => {
                let cells = rows.iter_mut().flat_map(|row| &mut row.cells);
                cells.for_each(|cell| collect(&mut cell.children, in_margin, links, text_bytes));
            }
            Node::Block(children)
            | Node::Spaced(children)
            | Node::Heading(_, children)
            | Node::Item(_, children)
            | Node::Styled(_, children)
            | Node::Note(_, children) => collect(children, in_margin, links, text_bytes),
            Node::Edge | Node::Break | Node::Image(_) | Node::Icon(_) | Node::Omitted => {}
        }
    }
}
