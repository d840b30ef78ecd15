//! Which declarations win for an element.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use scraper::ElementRef;
use scraper::selector::Simple;
use selectors::matching::{self, MatchingContext, SelectorCaches};
use selectors::parser::{Combinator, Component, Selector, SelectorIter};

use super::css::{CssDeclaration, CssRule, StyleSheet};
use super::elements::Attributes;
use super::parse::NodeId;
use super::style::{ComputedStyle, ElementStyles};

/// What a selector styles: the element, or the text that CSS adds before or after it, or its list marker.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Element,
    Before,
    After,
    Marker,
}

struct IndexedRule {
    selector: Selector<Simple>,
    subject: Subject,
    /// The page's own, unlayered, specificity, and then order.
    priority: (bool, bool, u32, usize),
    declarations: Rc<[CssDeclaration]>,
}

/// The rules of one document or shadow root.
#[derive(Default)]
pub struct Cascade {
    /// By a name that the element must have, and then by one that an ancestor must have, so that few rules are tried
    /// for each element. A name is an id, a class, a tag or an attribute, or is empty if the selector needs none.
    rules: HashMap<String, HashMap<String, Vec<IndexedRule>>>,
    ancestor_names: HashSet<Rc<str>>,
    /// For each parent met so far, which of those names it and its ancestors have.
    names_within: RefCell<HashMap<NodeId, Rc<[Rc<str>]>>>,
    count: usize,
    has_defaults: bool,
    caches: RefCell<SelectorCaches>,
}

impl Cascade {
    pub fn add(&mut self, rules: Vec<CssRule>) {
        self.add_ranked(rules, true);
    }

    fn add_ranked(&mut self, rules: Vec<CssRule>, is_own: bool) {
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
                self.ancestor_names.insert(ancestor.1.as_str().into());
                let priority = (is_own, !rule.is_layered, selector.specificity(), self.count);
                let rule = IndexedRule { selector, subject, priority, declarations: declarations.clone() };
                self.rules.entry(own.1).or_default().entry(ancestor.1).or_default().push(rule);
            }
        }
    }

    /// Adds rules that lose to the page's own, once.
    pub fn add_defaults(&mut self, css: &str) {
        if !std::mem::replace(&mut self.has_defaults, true) {
            self.add_ranked(StyleSheet::parse(css).rules, false);
        }
    }

    pub fn styles(&self, element: ElementRef) -> ElementStyles {
        let rules = self.matching(element);
        let inline = element.attribute("style").map(StyleSheet::parse_inline).unwrap_or_default();
        let style = |subject| {
            let from_rules =
                rules.iter().filter(|rule| rule.subject == subject).flat_map(|rule| rule.declarations.iter());
            ComputedStyle::new(from_rules.chain(inline.iter().filter(|_| subject == Subject::Element)))
        };
        let [own, before, after, marker] =
            [Subject::Element, Subject::Before, Subject::After, Subject::Marker].map(style);
        ElementStyles { own, before, after, marker }
    }

    /// From the weakest to the strongest.
    fn matching(&self, element: ElementRef) -> Vec<&IndexedRule> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let (tag, mut caches) = (element.value(), self.caches.borrow_mut());
        let mut context = MatchingContext::new(
            matching::MatchingMode::Normal,
            None,
            &mut caches,
            matching::QuirksMode::NoQuirks,
            matching::NeedsSelectorFlags::No,
            matching::MatchingForInvalidation::No,
        );
        let keys = ["", tag.name()].into_iter().chain(names(element)).chain(tag.attrs().map(|(name, _)| name));
        let (mut rules, mut above) = (Vec::new(), None);
        for by_ancestor in keys.filter_map(|key| self.rules.get(key)) {
            rules.extend(by_ancestor.get("").into_iter().flatten());
            if by_ancestor.keys().any(|name| !name.is_empty()) {
                let above = above.get_or_insert_with(|| self.names_above(element));
                rules.extend(above.iter().filter_map(|name| by_ancestor.get(&**name)).flatten());
            }
        }
        rules.retain(|rule| matching::matches_selector(&rule.selector, 0, None, &element, &mut context));
        rules.sort_by_key(|rule| rule.priority);
        rules
    }

    /// The ids and classes of the element's ancestors that some rule asks for.
    fn names_above(&self, element: ElementRef) -> Rc<[Rc<str>]> {
        let Some(parent) = element.parent().and_then(ElementRef::wrap) else { return Rc::default() };
        if let Some(known) = self.names_within.borrow().get(&parent.id()) {
            return known.clone();
        }
        let mut all = self.names_above(parent);
        for name in names(parent).filter_map(|name| self.ancestor_names.get(name)) {
            if !all.contains(name) {
                all = all.iter().chain([name]).cloned().collect();
            }
        }
        self.names_within.borrow_mut().insert(parent.id(), all.clone());
        all
    }
}

/// An element's id and classes.
fn names(element: ElementRef<'_>) -> impl Iterator<Item = &str> {
    element.attribute("id").into_iter().chain(element.attribute("class").unwrap_or_default().split_ascii_whitespace())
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
    let pseudo = [(":before", Subject::Before), (":after", Subject::After), (":marker", Subject::Marker)];
    let pseudo = pseudo.into_iter().find_map(|(name, subject)| Some((text.strip_suffix(name)?, subject)));
    let (text, subject) =
        pseudo.map_or((text, Subject::Element), |(rest, subject)| (rest.trim_end_matches(':'), subject));
    let mut text = text.to_owned();
    for (state, at_rest) in
        [(":checked", "[checked]"), (":disabled", "[disabled]"), (":not(:focus)", ""), (":not(:focus-within)", "")]
    {
        text = text.replace(state, at_rest);
    }
    let mut input = cssparser::Parser::new(&text);
    Some((input.parse_entirely(|input| Selector::parse(&scraper::selector::Parser, input)).ok()?, subject))
}
