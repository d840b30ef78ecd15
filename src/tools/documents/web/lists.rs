//! The items of a list: their markers, and those that are greyed out.

use std::cell::OnceCell;

use scraper::ElementRef;

use super::cascade::Cascade;
use super::css::generated_text;
use super::elements::{Attributes, integer};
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
        let kinds = [("lower-roman", "i"), ("upper-roman", "I"), ("lower-", "a"), ("upper-", "A"), ("decimal", "1")];
        let kind = kinds.into_iter().find(|(name, _)| kind.contains(name)).map(|(_, kind)| kind);
        let kind = kind.or((self.list.value().name() == "ol").then(|| self.list.attribute("type").unwrap_or("1")));
        let marker = match given.trim() {
            "" => kind.map_or("-".into(), |kind| counter(number, kind) + "."),
            given => given.into(),
        };
        Node::Item(marker, content)
    }

    fn count(&mut self, item: ElementRef) -> i64 {
        let is_reversed = self.list.attribute("reversed").is_some();
        let first = || if is_reversed { self.list.child_elements().count() as i64 } else { 1 };
        let continued = self.last_number.map(|last| if is_reversed { last - 1 } else { last + 1 });
        let number = integer(item, "value").or(continued).or_else(|| integer(self.list, "start")).unwrap_or_else(first);
        *self.last_number.insert(number)
    }

    /// Whether it is paler than the list's first or last item, as a feature that a plan lacks is.
    fn is_greyed_out(&self, item: ElementRef, style: &ComputedStyle, at: Surroundings) -> bool {
        let is_pale = |item: ElementRef, style: &ComputedStyle| {
            let is_faint = style.number("opacity").is_some_and(|opacity| opacity < 0.75);
            is_faint || at.colour != Some("grey") && at.inside(item, style).colour == Some("grey")
        };
        let has_link =
            |item: ElementRef| item.descendent_elements().any(|inner| matches!(inner.value().name(), "a" | "button"));
        let at_ends = || {
            let ends = [self.list.child_elements().next(), self.list.child_elements().last()];
            ends.map(|end| end.filter(|end| !has_link(*end)).map(|end| is_pale(end, &self.cascade.styles(end).own)))
        };
        is_pale(item, style) && !has_link(item) && self.is_pale_at_ends.get_or_init(at_ends).contains(&Some(false))
    }
}
