//! A web page as a browser would show it before any script ran, in the same form as the browser's own view.

mod baseline;
mod builder;
mod cascade;
mod controls;
mod counters;
mod css;
mod elements;
mod grids;
mod links;
mod lists;
mod mathml;
mod media;
mod parse;
mod pictures;
mod resources;
mod scripts;
mod style;
mod surroundings;
mod tables;
mod variables;

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use url::Url;

use self::builder::PageBuilder;
pub use self::resources::read;
use self::surroundings::Surroundings;
use super::Selection;
use super::converter::Converted;
use crate::session::text::excerpt;
use crate::view::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Resource {
    StyleSheet,
    Frame,
}

/// Gives the text of something that a page refers to, if it is at hand.
type Loader<'a> = &'a dyn Fn(Resource, &Url) -> Option<String>;

/// A page and what has been fetched for it. The converter has no network, so it asks for the rest.
#[derive(Serialize, Deserialize)]
pub struct PageInput {
    url: Url,
    html: String,
    is_xhtml: bool,
    /// `None` for one that could not be fetched.
    resources: HashMap<Url, Option<String>>,
    /// No more will be fetched.
    is_final: bool,
}

pub fn convert(input: &PageInput, selection: &Selection) -> Converted {
    let (missing, unread_sheets) = (RefCell::new(IndexSet::new()), RefCell::new(IndexSet::new()));
    let load = |kind, url: &Url| {
        let known = input.resources.get(url);
        // Another site's frame would be fetched with that site's credentials, so the model has to ask for it.
        if known.is_none() && (kind == Resource::StyleSheet || url.origin() == input.url.origin()) {
            missing.borrow_mut().insert((kind, url.clone()));
        }
        if kind == Resource::StyleSheet && known.is_none_or(Option::is_none) {
            unread_sheets.borrow_mut().insert(url.clone());
        }
        known.cloned().flatten()
    };
    let page = parse::parse(&input.html, input.is_xhtml);
    let root = page.root_element();
    let is_waiting = || !input.is_final && !missing.borrow().is_empty();
    let builder = PageBuilder { load: &load, is_waiting: &is_waiting, keeps_hidden_menus: selection.full };
    let mut nodes = builder.document(root, &input.url, Surroundings::default());
    if is_waiting() {
        return Converted { missing: missing.take().into_iter().collect(), ..Converted::default() };
    }

    let dropped = links::shorten(&mut nodes, &input.url, selection.full);
    let mut converted = Converted::from_nodes(&nodes, selection);
    let shows_picture =
        ["{image", "{frame", "](textbox", "](select", "](password"].iter().any(|mark| converted.text.contains(mark));
    let mut scripted = scripts::inspect(root, shows_picture, selection.full);
    (converted.is_stub, converted.page_bytes) = (scripted.is_stub, Some(converted.text.len()));

    let unread = unread_sheets.borrow().len();
    scripted.notes.extend(
        (unread > 0).then(|| format!("{{{unread} of its style sheets not read, so hidden text may be unmarked}}")),
    );
    scripted
        .notes
        .extend((dropped > 0).then(|| format!("{{{dropped} link addresses left out; full=true gives them}}")));
    let title = elements::in_scope(root).find(|element| element.value().name() == "title");
    let title = title.filter(|title| title.value().name.ns == html5ever::ns!(html));
    let title = title.map(|title| excerpt(&title.text().collect::<String>(), 500)).filter(|title| !title.is_empty());
    let lines = title.map(|title| format!("Title: {title}")).into_iter().chain([std::mem::take(&mut converted.text)]);
    converted.text = lines.chain(scripted.notes).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    // The converter exits next, which is quicker than freeing each node.
    std::mem::forget((nodes, page));
    converted
}

/// The HTML inside another document, such as an email's body or a book's chapter.
pub fn fragment(html: &str, is_xhtml: bool, url: Url, load: &dyn Fn(&Url) -> Option<String>) -> Vec<Node> {
    let builder = PageBuilder { load: &|_, url| load(url), is_waiting: &|| false, keeps_hidden_menus: true };
    builder.document(parse::parse(html, is_xhtml).root_element(), &url, Surroundings::default())
}
