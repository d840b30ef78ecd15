//! A whole tree as text, with its regions in the order in which a reader needs them.

use super::icon::Palette;
use super::tree::contains;
use super::writer::{Gap, Mode, Writer};
use super::{Node, Region};

/// How the last line starts if hidden text was left out.
pub(super) const OMITTED: &str = "{hidden text left out";

/// The whole view: open dialogs, then the main content, then what surrounds it.
pub fn render(nodes: &[Node]) -> String {
    let palette = Palette::of(nodes);
    let mut writer = Writer::new(&palette, Mode::Lines);
    writer.regions = Some(Vec::new());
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
    Writer::new(&Palette::of(nodes), Mode::Line).line_of(nodes)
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

impl Writer<'_> {
    pub fn region(&mut self, region: Region, children: &[Node]) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{Control, Style};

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
