//! Which declarations win for an element, and what they mean for its text.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use scraper::ElementRef;
use scraper::selector::Simple;
use selectors::matching::{self, MatchingContext, SelectorCaches};
use selectors::parser::{Combinator, Component, Selector, SelectorIter};

use super::css::{CssDeclaration, CssRule, StyleSheet};
use super::media::pixels;

/// What a selector styles: the element, or the text that CSS adds before or after it.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Element,
    Before,
    After,
}

struct IndexedRule {
    selector: Selector<Simple>,
    subject: Subject,
    /// Unlayered, specificity, and then order.
    priority: (bool, u32, usize),
    declarations: Rc<[CssDeclaration]>,
}

/// The rules of one document or shadow root.
#[derive(Default)]
pub struct Cascade {
    /// By a name that the element must have, and then by one that an ancestor must have, so that few rules are tried
    /// for each element. A name is an id, a class, a tag or an attribute, or is empty if the selector needs none.
    rules: HashMap<String, HashMap<String, Vec<IndexedRule>>>,
    count: usize,
    caches: RefCell<SelectorCaches>,
}

impl Cascade {
    pub fn add(&mut self, rules: Vec<CssRule>) {
        for rule in rules {
            let declarations: Rc<[_]> = rule.declarations.into();
            self.count += 1;
            for (selector, subject) in rule.selectors.iter().filter_map(|text| parse_selector(text)) {
                let mut parts = selector.iter();
                let (own, mut ancestor) = (rarest_name(&mut parts), (false, String::new()));
                while let Some(combinator) = parts.next_sequence() {
                    let name = rarest_name(&mut parts);
                    if matches!(combinator, Combinator::Child | Combinator::Descendant) && name.0 && !ancestor.0 {
                        ancestor = name;
                    }
                }
                let priority = (!rule.is_layered, selector.specificity(), self.count);
                let rule = IndexedRule { selector, subject, priority, declarations: declarations.clone() };
                self.rules.entry(own.1).or_default().entry(ancestor.1).or_default().push(rule);
            }
        }
    }

    /// The element's own style, and those of its `::before` and `::after`.
    pub fn styles(&self, element: ElementRef) -> [ComputedStyle; 3] {
        let (tag, mut caches) = (element.value(), self.caches.borrow_mut());
        let mut context = MatchingContext::new(
            matching::MatchingMode::Normal,
            None,
            &mut caches,
            matching::QuirksMode::NoQuirks,
            matching::NeedsSelectorFlags::No,
            matching::MatchingForInvalidation::No,
        );
        let keys =
            ["", tag.name()].into_iter().chain(tag.id()).chain(tag.classes()).chain(tag.attrs().map(|(name, _)| name));
        let (mut rules, mut above) = (Vec::new(), None);
        for by_ancestor in keys.filter_map(|key| self.rules.get(key)) {
            rules.extend(by_ancestor.get("").into_iter().flatten());
            if by_ancestor.keys().any(|name| !name.is_empty()) {
                let above: &HashSet<_> = above.get_or_insert_with(|| {
                    let ancestors = element.ancestors().filter_map(|node| node.value().as_element());
                    ancestors.flat_map(|ancestor| ancestor.classes().chain(ancestor.id())).collect()
                });
                rules.extend(above.iter().filter_map(|name| by_ancestor.get(*name)).flatten());
            }
        }
        rules.retain(|rule| matching::matches_selector(&rule.selector, 0, None, &element, &mut context));
        rules.sort_by_key(|rule| rule.priority);

        let inline = tag.attr("style").map(StyleSheet::parse_inline).unwrap_or_default();
        [Subject::Element, Subject::Before, Subject::After].map(|subject| {
            let from_rules =
                rules.iter().filter(|rule| rule.subject == subject).flat_map(|rule| rule.declarations.iter());
            let mut all: Vec<_> =
                from_rules.chain(inline.iter().filter(|_| subject == Subject::Element)).cloned().collect();
            all.sort_by_key(|declaration| declaration.is_important);
            ComputedStyle(all)
        })
    }
}

/// A name that one compound selector needs, and whether that is an id or a class, which few elements have.
fn rarest_name(compound: &mut SelectorIter<Simple>) -> (bool, String) {
    let names = compound.filter_map(|component| match component {
        Component::ID(name) | Component::Class(name) => Some((true, name.0.to_string())),
        Component::LocalName(name) => Some((false, name.lower_name.0.to_string())),
        Component::AttributeInNoNamespace { local_name, .. }
        | Component::AttributeInNoNamespaceExists { local_name, .. } => Some((false, local_name.0.to_string())),
        _ => None,
    });
    names.max().unwrap_or_default()
}

/// `None` for a selector that cannot match a page at rest, such as one with `:hover`.
fn parse_selector(text: &str) -> Option<(Selector<Simple>, Subject)> {
    let (text, subject) = match (text.strip_suffix(":before"), text.strip_suffix(":after")) {
        (Some(rest), _) => (rest.trim_end_matches(':'), Subject::Before),
        (_, Some(rest)) => (rest.trim_end_matches(':'), Subject::After),
        _ => (text, Subject::Element),
    };
    let mut text = text.to_owned();
    for (state, at_rest) in
        [(":checked", "[checked]"), (":disabled", "[disabled]"), (":not(:focus)", ""), (":not(:focus-within)", "")]
    {
        text = text.replace(state, at_rest);
    }
    let mut input = cssparser::Parser::new(&text);
    Some((input.parse_entirely(|input| Selector::parse(&scraper::selector::Parser, input)).ok()?, subject))
}

/// Declarations from the weakest to the strongest. Nothing is inherited.
pub struct ComputedStyle(Vec<CssDeclaration>);

impl ComputedStyle {
    /// Empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().rfind(|declaration| declaration.name == name).map_or("", |declaration| &declaration.value)
    }

    fn pixels(&self, name: &str) -> Option<f32> {
        Some(self.get(name)).filter(|value| !value.is_empty()).and_then(pixels)
    }

    /// Whether it takes part in the layout, or would, but cannot be seen.
    pub fn is_invisible(&self) -> bool {
        let is_zero = |name| self.pixels(name) == Some(0.0);
        matches!(self.get("visibility"), "hidden" | "collapse")
            || self.get("content-visibility") == "hidden"
            || is_zero("opacity")
            || self.get("overflow") == "hidden" && ["height", "max-height", "width"].into_iter().any(is_zero)
    }

    /// Whether its own text has no size. Its children may set one again.
    pub fn hides_own_text(&self) -> bool {
        self.pixels("font-size") == Some(0.0)
    }

    /// Whether it is clipped or moved off the screen, as text for screen readers is.
    pub fn is_off_screen(&self) -> bool {
        let at_most = |name, most| self.pixels(name).is_some_and(|length| length <= most);
        matches!(self.get("position"), "absolute" | "fixed")
            && (at_most("left", -999.0)
                || at_most("top", -999.0)
                || at_most("width", 1.0) && at_most("height", 1.0)
                || ["rect(0", "rect(1px"].iter().any(|start| self.get("clip").starts_with(start))
                || self.get("clip-path") == "inset(50%)")
    }

    pub fn is_raised(&self) -> bool {
        let is_small_inline = !self.get("font-size").is_empty() && !self.get("display").contains("cell");
        let is_shifted = self.get("position") == "relative" && self.pixels("top").is_some_and(|top| top < -2.0);
        self.get("vertical-align") == "super"
            || is_small_inline && (is_shifted || self.get("vertical-align").ends_with("top"))
    }

    /// Whether an inline element stands apart from its neighbours.
    pub fn has_gap(&self) -> bool {
        let sides = ["margin-left", "margin-right", "padding-left", "padding-right"];
        sides.iter().any(|side| !self.get(side).is_empty() && self.pixels(side).is_none_or(|length| length > 1.0))
            || matches!(self.get("float"), "left" | "right")
            || self.get("position") == "absolute"
    }
}
