//! The items of a list: their markers, and those that are greyed out.

use std::cell::OnceCell;

use scraper::ElementRef;

use super::cascade::Cascade;
use super::counters::numeral;
use super::css::generated_text;
use super::elements::{Attributes, has_words, hidden_as, integer};
use super::pictures;
use super::style::{ComputedStyle, ElementStyles};
use super::surroundings::Surroundings;
use crate::tools::documents::nodes::{counter, note};
use crate::view::Node;

/// Any element can hold items, so nothing is worked out before the first.
pub struct ListItems<'a> {
    list: ElementRef<'a>,
    cascade: &'a Cascade,
    style: OnceCell<ComputedStyle>,
    is_pale_at_ends: OnceCell<[Option<bool>; 2]>,
    last_number: Option<i64>,
}

impl<'a> ListItems<'a> {
    pub fn new(list: ElementRef<'a>, cascade: &'a Cascade) -> Self {
        Self { list, cascade, style: OnceCell::new(), is_pale_at_ends: OnceCell::new(), last_number: None }
    }

    /// `at` is inside the list.
    pub fn next(&mut self, item: ElementRef, styles: &ElementStyles, at: Surroundings, mut content: Vec<Node>) -> Node {
        let number = self.count(item);
        let inherited = |name| match styles.own.get(name) {
            "" => self.style.get_or_init(|| self.cascade.styles(self.list).own).get(name),
            own => own,
        };
        let is_beside = styles.own.number("padding-left").is_some_and(|padding| padding > 8.0);
        let images = [inherited("list-style-image"), if is_beside { styles.own.get("background-image") } else { "" }];
        content.splice(..0, images.into_iter().find_map(|image| pictures::painted(item, image)));
        if self.is_greyed_out(item, &styles.own, at) {
            content = vec![note("greyed out", content)];
        }
        let kind = inherited("list-style-type");
        let given =
            generated_text(if styles.marker.is_generated() { styles.marker.get("content") } else { kind }, |_| None);
        let is_numbering = |word: &&str| ["lower-", "upper-", "decimal"].iter().any(|start| word.starts_with(start));
        let marker = match (given.trim(), kind.split_whitespace().find(is_numbering)) {
            ("", Some(kind)) => numeral(number, kind) + ".",
            ("", None) if self.list.value().name() != "ol" => "-".into(),
            // The page writes its own numbers.
            ("", None) if kind.contains("none") && styles.before.is_generated() => String::new(),
            ("", None) => counter(number, self.list.attribute("type").unwrap_or("1")) + ".",
            (given, _) => given.into(),
        };
        Node::Item(marker, content)
    }

    pub fn count(&mut self, item: ElementRef) -> i64 {
        let is_reversed = self.list.attribute("reversed").is_some();
        let first = || if is_reversed { self.list.child_elements().count() as i64 } else { 1 };
        let continued = self.last_number.map(|last| if is_reversed { last - 1 } else { last + 1 });
        let number = integer(item, "value").or(continued).or_else(|| integer(self.list, "start")).unwrap_or_else(first);
        *self.last_number.insert(number)
    }

    /// Whether it is an item that is paler than the list's first or last, as a feature that a plan lacks is.
    pub fn is_greyed_out(&self, item: ElementRef, style: &ComputedStyle, at: Surroundings) -> bool {
        let is_item = |item: ElementRef, style: &ComputedStyle| {
            let is_marked_up = item.value().name() == "li" || item.attribute("role") == Some("listitem");
            (is_marked_up || style.get("display") == "flex" && starts_with_icon(item))
                && !item.descendent_elements().any(|inner| matches!(inner.value().name(), "a" | "button"))
        };
        let is_pale = |item: ElementRef, style: &ComputedStyle| {
            // In a list that is grey as a whole, only opacity sets an item apart.
            is_item(item, style).then(|| self.has_pale_words(item, style, at, at.colour != Some("grey"))).flatten()
        };
        let at_ends = || {
            let ends = [self.list.child_elements().next(), self.list.child_elements().last()];
            ends.map(|end| end.and_then(|end| is_pale(end, &self.cascade.styles(end).own)))
        };
        is_pale(item, style) == Some(true) && self.is_pale_at_ends.get_or_init(at_ends).contains(&Some(false))
    }

    /// Whether all of its words are faint or grey. `None` if it shows none.
    fn has_pale_words(
        &self,
        element: ElementRef,
        style: &ComputedStyle,
        at: Surroundings,
        grey_is_pale: bool,
    ) -> Option<bool> {
        if style.is_faint() {
            return Some(true);
        }
        let (at, mut is_pale) = (at.inside(element, style), None);
        for child in element.children() {
            let of_child = match (ElementRef::wrap(child), child.value().as_text()) {
                (Some(child), _) if child.text().any(has_words) => {
                    let style = self.cascade.styles(child).own;
                    let is_shown = hidden_as(child, &style).is_none();
                    is_shown.then(|| self.has_pale_words(child, &style, at, grey_is_pale)).flatten()
                }
                (_, Some(text)) if has_words(text) => Some(grey_is_pale && at.colour == Some("grey")),
                _ => None,
            };
            if of_child == Some(false) {
                return of_child;
            }
            is_pale = is_pale.or(of_child);
        }
        is_pale
    }
}

/// A row that starts with an icon, as an item of a list that is not marked up as one does.
fn starts_with_icon(row: ElementRef) -> bool {
    let first = row.children().find(|child| child.value().as_text().is_none_or(|text| !text.trim().is_empty()));
    first
        .and_then(ElementRef::wrap)
        .is_some_and(|icon| matches!(icon.value().name(), "svg" | "i" | "img" | "span") && !icon.text().any(has_words))
}
