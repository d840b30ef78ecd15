//! Walks a page's elements, and builds the view's tree of what a browser would show before any script ran.

use std::collections::HashSet;
use std::sync::LazyLock;

use scraper::ElementRef;
use url::Url;

use super::cascade::{Cascade, ComputedStyle};
use super::css::StyleSheet;
use super::elements::{
    ListCounter, generated, has_text, heading_level, hidden_as, in_scope, is_plain_lines, is_tick_box, region,
    with_meaning,
};
use super::{Loader, Resource, controls, media, parse, pictures};
use crate::tools::documents::nodes::{note, text};
use crate::view::{Node, Region};

const BLOCKS: &str = "address article aside blockquote body caption center dd details dialog div dl dt fieldset \
    figcaption figure footer form header hgroup legend li main menu nav ol p pre search section summary table tbody td \
    tfoot th thead tr ul";
static IS_BLOCK: LazyLock<HashSet<&str>> = LazyLock::new(|| BLOCKS.split_whitespace().collect());
const MAX_FRAME_DEPTH: usize = 2;
const MAX_IMPORT_DEPTH: usize = 2;

/// A document or a shadow root. Neither's styles reach into the other.
pub struct Scope<'a> {
    pub cascade: &'a Cascade,
    base: &'a Url,
    /// A shadow root's host, whose children its slots show, and the scope that those belong to.
    host: Option<(ElementRef<'a>, &'a Scope<'a>)>,
}

/// Where in the page an element stands.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// In the main content, an article or a section, whose header is not the page's.
    in_content: bool,
    /// In the page's header, navigation or footer.
    in_margin: bool,
    is_hidden: bool,
    /// Its parent is a flex or grid container, which sets its children apart.
    is_laid_out: bool,
    has_no_font_size: bool,
    frame_depth: usize,
}

pub struct PageBuilder<'a> {
    pub load: Loader<'a>,
    /// Whether something has been asked for, so that the page will be built again when it has come.
    pub is_waiting: &'a dyn Fn() -> bool,
    pub keeps_hidden_menus: bool,
}

impl PageBuilder<'_> {
    pub fn document(&self, root: ElementRef, url: &Url, at: Surroundings) -> Vec<Node> {
        let base = in_scope(root).filter(|element| element.value().name() == "base").find_map(|base| base.attr("href"));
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
            let is_sheet =
                element.attr("rel").is_some_and(|rel| rel.to_lowercase().split(' ').any(|rel| rel == "stylesheet"));
            let is_off =
                element.attr("disabled").is_some() || element.attr("rel").is_some_and(|rel| rel.contains("alternate"));
            // Sheets that must not hold up the page are marked for print, and switched on when they have loaded.
            let applies =
                || element.attr("onload").is_some() || media::matches(element.attr("media").unwrap_or_default());
            match (element.value().name(), element.attr("href")) {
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
        if let Some(url) = base.join(address).ok().filter(|_| depth <= MAX_IMPORT_DEPTH)
            && let Some(css) = (self.load)(Resource::StyleSheet, &url)
        {
            self.add_sheet(cascade, &css, &url, depth);
        }
    }

    fn add_sheet(&self, cascade: &mut Cascade, css: &str, base: &Url, depth: usize) {
        let sheet = StyleSheet::parse(css);
        sheet.imports.iter().for_each(|address| self.import(cascade, address, base, depth + 1));
        cascade.add(sheet.rules);
    }

    pub fn children(&self, parent: ElementRef, scope: &Scope, at: Surroundings) -> Vec<Node> {
        let is_shadow_root = |child: &ElementRef| child.attr("shadowrootmode").or(child.attr("shadowroot")).is_some();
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
        let (mut nodes, mut items) = (Vec::new(), ListCounter::new(parent));
        let content = parent.first_child().filter(|child| child.value().is_fragment()).unwrap_or(*parent);
        for child in content.children() {
            match (ElementRef::wrap(child), child.value().as_text()) {
                (Some(element), _) if in_slot(element.attr("slot").unwrap_or_default()) => {
                    self.element(element, scope, at, &mut items, &mut nodes);
                }
                (_, Some(words)) if at.has_no_font_size && !at.is_hidden && !words.trim().is_empty() => {
                    nodes.push(note("hidden", vec![text(&**words)]));
                }
                (_, Some(words)) if in_slot("") => nodes.push(text(&**words)),
                _ => {}
            }
        }
        nodes
    }

    fn element(
        &self,
        element: ElementRef,
        scope: &Scope,
        outer: Surroundings,
        items: &mut ListCounter,
        out: &mut Vec<Node>,
    ) {
        let name = element.value().name();
        if matches!(name, "script" | "style" | "template" | "link" | "meta" | "title" | "datalist" | "noembed" | "rp") {
            return;
        }
        let [style, before, after] = scope.cascade.styles(element);
        let (region, hidden) = (
            region(element, outer.in_content || outer.in_margin),
            hidden_as(element, &style).filter(|_| !outer.is_hidden),
        );
        let is_margin = matches!(region, Some(Region::Header | Region::Navigation | Region::Footer));
        let at = Surroundings {
            in_content: outer.in_content || region == Some(Region::Main) || matches!(name, "article" | "section"),
            in_margin: outer.in_margin || is_margin,
            is_hidden: outer.is_hidden || hidden.is_some(),
            is_laid_out: style.get("display").ends_with("flex") || style.get("display").ends_with("grid"),
            has_no_font_size: if style.get("font-size").is_empty() {
                outer.has_no_font_size
            } else {
                style.hides_own_text()
            },
            ..outer
        };
        if hidden == Some("hidden") && at.in_margin && !self.keeps_hidden_menus {
            out.extend(has_text(element).then_some(Node::Omitted));
            return;
        }
        let mut nodes = match pictures::picture(element, [&style, &before, &after]) {
            Some(picture) => picture,
            None => self.content(element, &style, scope, at),
        };
        nodes.splice(..0, generated(element, &before));
        nodes.extend(generated(element, &after));
        if let Some(control) = controls::control(element, scope.base, &mut nodes) {
            nodes = vec![control];
        }
        let mut nodes = with_meaning(name, &style, nodes);

        let is_block = match style.get("display") {
            "" | "none" => IS_BLOCK.contains(name),
            display => !display.starts_with("inline") && display != "contents",
        };
        let stands_apart = outer.is_laid_out || style.get("display").starts_with("inline-") || style.has_gap();
        nodes = match (region.filter(|_| !at.is_hidden), heading_level(element)) {
            _ if nodes.is_empty() && !is_block && !stands_apart => return,
            (Some(region), _) => vec![Node::Region(region, nodes)],
            (_, Some(level)) => vec![Node::Heading(level, nodes)],
            _ if name == "li" && hidden.is_none() => vec![Node::Item(items.next(element), nodes)],
            _ if outer.is_laid_out && matches!(nodes[..], [Node::Icon(_)]) => nodes,
            _ if is_block => vec![Node::Block(nodes)],
            _ if stands_apart && !style.is_raised() && name != "sup" => vec![Node::Spaced(nodes)],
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
            name if (name == "pre" || style.get("white-space") == "pre") && is_plain_lines(element) => {
                vec![Node::Pre(element.text().collect())]
            }
            "slot" => {
                let name = element.attr("name").unwrap_or_default();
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
        let address = element.attr("src").or(element.attr("data-src")).filter(|address| !address.trim().is_empty());
        let url =
            address.and_then(|address| scope.base.join(address).ok()).filter(|url| url.scheme().starts_with("http"));
        let content = match (element.attr("srcdoc"), &url) {
            _ if at.frame_depth == MAX_FRAME_DEPTH => None,
            (Some(html), _) => Some((html.to_owned(), scope.base)),
            (None, Some(url)) if !at.is_hidden => (self.load)(Resource::Frame, url).map(|html| (html, url)),
            _ => None,
        };
        let Some((html, url)) = content else {
            return url.map(|url| Node::Block(vec![note("frame, not read", vec![text(url)])])).into_iter().collect();
        };
        let at = Surroundings { in_content: true, frame_depth: at.frame_depth + 1, ..Surroundings::default() };
        vec![Node::Region(Region::Frame, self.document(parse::parse(&html, false).root_element(), url, at))]
    }
}
