//! Walks a page's elements, and builds the view's tree of what a browser would show before any script ran.

use scraper::ElementRef;
use url::Url;

use super::cascade::Cascade;
use super::css::StyleSheet;
use super::elements::{
    Attributes, add_generated, child_nodes, has_text, heading_level, hidden_as, in_scope, is_block, is_content,
    is_plain_lines, is_tick_box, with_meaning,
};
use super::lists::ListItems;
use super::style::ComputedStyle;
use super::surroundings::Surroundings;
use super::{Loader, Resource, controls, grids, media, parse, pictures};
use crate::tools::documents::nodes::{note, text};
use crate::view::{Node, Region, Style};

/// Stands in for a style sheet that could not be read. Classes for other screen widths may undo the first two.
const COMMON_CLASSES: &str = r#"
    .hidden:not([class*=":"]), .d-none:not([class*="d-sm-"], [class*="d-md-"], [class*="d-lg-"], [class*="d-xl-"]) { display: none }
    .sr-only, .visually-hidden { position: absolute; clip: rect(0, 0, 0, 0) }
    .line-through, .text-decoration-line-through { text-decoration: line-through }
"#;
const MAX_FRAME_DEPTH: usize = 2;
const MAX_IMPORT_DEPTH: usize = 2;

/// A document or a shadow root. Neither's styles reach into the other.
pub struct Scope<'a> {
    pub cascade: &'a Cascade,
    base: &'a Url,
    /// A shadow root's host, whose children its slots show, and the scope that those belong to.
    host: Option<(ElementRef<'a>, &'a Scope<'a>)>,
}

pub struct PageBuilder<'a> {
    pub load: Loader<'a>,
    /// Whether something has been asked for, so that the page will be built again when it has come.
    pub is_waiting: &'a dyn Fn() -> bool,
    pub keeps_hidden_menus: bool,
}

impl PageBuilder<'_> {
    pub fn document(&self, root: ElementRef, url: &Url, at: Surroundings) -> Vec<Node> {
        let base =
            in_scope(root).filter(|element| element.value().name() == "base").find_map(|base| base.attribute("href"));
        let base = &base.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
        let scope = Scope { cascade: &self.cascade(root, base), base, host: None };
        if (self.is_waiting)() {
            return Vec::new();
        }
        // The body's own style is passed over: pages hide it until their scripts have loaded.
        let bodies = root.child_elements().filter(|element| element.value().name() != "head");
        bodies.flat_map(|body| self.children(body, &scope, at)).collect()
    }

    fn cascade(&self, root: ElementRef, base: &Url) -> Cascade {
        let mut cascade = Cascade::default();
        for element in in_scope(root) {
            let is_sheet = element
                .attribute("rel")
                .is_some_and(|rel| rel.to_lowercase().split(' ').any(|rel| rel == "stylesheet"));
            let is_off = element.attribute("disabled").is_some()
                || element.attribute("rel").is_some_and(|rel| rel.contains("alternate"));
            // Sheets that must not hold up the page are marked for print, and switched on when they have loaded.
            let applies = || {
                element.attribute("onload").is_some() || media::matches(element.attribute("media").unwrap_or_default())
            };
            match (element.value().name(), element.attribute("href")) {
                ("style", _) if applies() => self.add_sheet(&mut cascade, &element.text().collect::<String>(), base, 0),
                ("link", Some(address)) if is_sheet && !is_off && applies() => {
                    self.import(&mut cascade, address, base, 0)
                }
                _ => {}
            }
        }
        cascade
    }

    fn import(&self, cascade: &mut Cascade, address: &str, base: &Url, depth: usize) {
        let Some(url) = base.join(address).ok().filter(|_| depth <= MAX_IMPORT_DEPTH) else { return };
        match (self.load)(Resource::StyleSheet, &url) {
            Some(css) => self.add_sheet(cascade, &css, &url, depth),
            None => cascade.add_defaults(COMMON_CLASSES),
        }
    }

    fn add_sheet(&self, cascade: &mut Cascade, css: &str, base: &Url, depth: usize) {
        let sheet = StyleSheet::parse(css);
        sheet.imports.iter().for_each(|address| self.import(cascade, address, base, depth + 1));
        cascade.add(sheet.rules);
    }

    pub fn children(&self, parent: ElementRef, scope: &Scope, at: Surroundings) -> Vec<Node> {
        let is_shadow_root =
            |child: &ElementRef| child.attribute("shadowrootmode").or(child.attribute("shadowroot")).is_some();
        let Some(template) =
            parent.child_elements().filter(|child| child.value().name() == "template").find(is_shadow_root)
        else {
            return self.nodes(parent, |_| true, scope, at);
        };
        let shadow =
            Scope { cascade: &self.cascade(template, scope.base), base: scope.base, host: Some((parent, scope)) };
        self.nodes(template, |_| true, &shadow, at)
    }

    /// The children of `parent` whose `slot` attribute passes `in_slot`.
    fn nodes(&self, parent: ElementRef, in_slot: impl Fn(&str) -> bool, scope: &Scope, at: Surroundings) -> Vec<Node> {
        let (mut nodes, mut items) = (Vec::new(), ListItems::new(parent, scope.cascade));
        let mut children: Vec<_> = child_nodes(parent).collect();
        at.arrange(&mut children, scope.cascade, |child| ElementRef::wrap(*child));
        for child in children {
            match (ElementRef::wrap(child), child.value().as_text()) {
                (Some(element), _) if in_slot(element.attribute("slot").unwrap_or_default()) => {
                    self.element(element, scope, at, &mut items, &mut nodes);
                }
                (_, Some(words)) if in_slot("") => at.push_text(words, &mut nodes),
                _ => {}
            }
        }
        nodes
    }

    pub fn element(
        &self,
        element: ElementRef,
        scope: &Scope,
        outer: Surroundings,
        items: &mut ListItems,
        out: &mut Vec<Node>,
    ) {
        if !is_content(element) {
            return;
        }
        let (name, styles) = (element.value().name(), scope.cascade.styles(element));
        let (style, mut at) = (&styles.own, outer.inside(element, &styles.own));
        let hidden = hidden_as(element, style).filter(|_| !outer.is_hidden);
        at.is_hidden |= hidden.is_some();
        if hidden == Some("hidden") && at.in_margin && !self.keeps_hidden_menus {
            out.extend(has_text(element).then_some(Node::Omitted));
            return;
        }
        let is_plain_box = hidden.is_none() && matches!(name, "div" | "li") && style.get("text-decoration").is_empty();
        let rows = element.attribute("role").is_none().then(|| self.visual_rows(element, style, scope, at));
        let adds_content = || {
            let mut added = Vec::new();
            add_generated(element, &styles, at, &mut added);
            !added.is_empty()
        };
        let mut nodes = match rows.flatten() {
            Some(rows) if is_plain_box && rows.len() == 1 && !adds_content() => return grids::push_rows(rows, out),
            Some(rows) => vec![Node::Table(rows)],
            None => pictures::picture(element, &styles, at).unwrap_or_else(|| self.content(element, style, scope, at)),
        };
        add_generated(element, &styles, at, &mut nodes);
        if let Some(control) = controls::control(element, scope.base, &mut nodes) {
            nodes = vec![control];
        }
        let mut nodes = with_meaning(Some(element), style, nodes);

        let is_block = is_block(name, style);
        let stands_apart = outer.is_laid_out || style.get("display").starts_with("inline-") || style.has_gap();
        let has_edges = matches!(name, "small" | "big") || name != "mark" && style.has_edges();
        nodes = match (outer.region_of(element).filter(|_| !at.is_hidden), heading_level(element)) {
            _ if nodes.is_empty() && !is_block && !stands_apart => return,
            (Some(region), _) => vec![Node::Region(region, nodes)],
            (_, Some(level)) => vec![Node::Heading(level, nodes)],
            _ if name == "li" && hidden.is_none() => vec![items.next(element, &styles, outer, nodes)],
            _ if hidden.is_none() && items.is_greyed_out(element, style, outer) => {
                vec![Node::Block(vec![note("greyed out", nodes)])]
            }
            _ if name == "dd" && hidden.is_none() => vec![Node::Item(":".into(), nodes)],
            _ if outer.is_laid_out && matches!(nodes[..], [Node::Icon(_)]) => nodes,
            _ if is_block => vec![Node::Block(nodes)],
            _ if matches!(nodes[..], [Node::Styled(Style::Superscript | Style::Subscript, _)]) => nodes,
            _ if stands_apart => vec![Node::Spaced(nodes)],
            _ if has_edges => [Node::Edge].into_iter().chain(nodes).chain([Node::Edge]).collect(),
            _ => nodes,
        };
        match hidden {
            Some(label) if has_text(element) || pictures::is_picture(element) => out.push(note(label, nodes)),
            Some(_) if is_tick_box(element) => out.extend(nodes),
            Some(_) => {}
            None => out.extend(nodes),
        }
    }

    fn content(&self, element: ElementRef, style: &ComputedStyle, scope: &Scope, at: Surroundings) -> Vec<Node> {
        if let Some(table) = self.table(element, scope, at) {
            return table;
        }
        match element.value().name() {
            "br" | "hr" => vec![Node::Break],
            "select" | "textarea" => Vec::new(),
            "iframe" | "frame" => self.frame(element, scope, at),
            "math" => vec![super::mathml::equation(element)],
            name if (name == "pre" || style.get("white-space") == "pre") && is_plain_lines(element, scope.cascade) => {
                vec![Node::Pre(element.text().collect())]
            }
            "slot" => {
                let name = element.attribute("name").unwrap_or_default();
                let assigned = scope.host.map(|(host, outer)| self.nodes(host, |slot| slot == name, outer, at));
                let is_blank = |node: &Node| matches!(node, Node::Text(text) if text.trim().is_empty());
                assigned
                    .filter(|nodes| !nodes.iter().all(is_blank))
                    .unwrap_or_else(|| self.children(element, scope, at))
            }
            _ => self.children(element, scope, at),
        }
    }

    fn frame(&self, element: ElementRef, scope: &Scope, at: Surroundings) -> Vec<Node> {
        let address =
            element.attribute("src").or(element.attribute("data-src")).filter(|address| !address.trim().is_empty());
        let url =
            address.and_then(|address| scope.base.join(address).ok()).filter(|url| url.scheme().starts_with("http"));
        let content = match (element.attribute("srcdoc"), &url) {
            _ if at.frame_depth == MAX_FRAME_DEPTH => None,
            (Some(html), _) => Some((html.to_owned(), scope.base)),
            (None, Some(url)) if !at.is_hidden => (self.load)(Resource::Frame, url).map(|html| (html, url)),
            _ => None,
        };
        let Some((html, url)) = content else {
            let has_content = url.is_some() || address.is_some_and(|address| address.starts_with("data:"));
            let unread = || Node::Block(vec![note("frame, not read", url.map(text).into_iter().collect())]);
            return has_content.then(unread).into_iter().collect();
        };
        vec![Node::Region(Region::Frame, self.document(parse::parse(&html, false).root_element(), url, at.of_frame()))]
    }
}
