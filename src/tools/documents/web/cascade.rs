//! Which declarations win for an element.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use scraper::ElementRef;
use scraper::selector::Simple;
use selectors::matching::{self, MatchingContext, SelectorCaches};
use selectors::parser::{Combinator, Component, Selector, SelectorIter};

use super::counters::{self, CounterTexts};
use super::css::{CssDeclaration, CssRule, StyleSheet};
use super::elements::Attributes;
use super::parse::NodeId;
use super::style::{ComputedStyle, ElementStyles};
use super::variables;

/// What a selector styles: the element, or the text that CSS adds before or after it, or its list marker.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// By a name that the element must have, and then by one that an ancestor must have, so that few rules are tried
/// for each element. A name is an id, a class, a tag or an attribute, or is empty if the selector needs none.
type RuleIndex = HashMap<String, HashMap<String, Vec<IndexedRule>>>;

/// The element that sets a variable, and the value.
type Setting = (NodeId, Rc<str>);

/// The rules of one document or shadow root.
#[derive(Default)]
pub struct Cascade {
    rules: RuleIndex,
    /// Each variable's rules, and those for `order`, which are looked up one at a time. Frameworks set dozens of
    /// variables on every element.
    by_property: HashMap<String, RuleIndex>,
    /// By variable, for each parent met so far.
    settings: RefCell<HashMap<String, HashMap<NodeId, Option<Setting>>>>,
    counter_texts: OnceCell<CounterTexts>,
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
            let is_apart =
                |declaration: &CssDeclaration| declaration.name.starts_with("--") || declaration.name == "order";
            let (apart, together): (Vec<_>, Vec<_>) = rule.declarations.into_iter().partition(is_apart);
            let apart = apart.into_iter().map(|declaration| (Some(declaration.name.clone()), Rc::from([declaration])));
            let groups: Vec<(_, Rc<[_]>)> =
                apart.chain((!together.is_empty()).then(|| (None, together.into()))).collect();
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
                for (property, declarations) in &groups {
                    let index = match property {
                        Some(property) => self.by_property.entry(property.to_string()).or_default(),
                        None => &mut self.rules,
                    };
                    let (selector, declarations) = (selector.clone(), declarations.clone());
                    let rules = index.entry(own.1.clone()).or_default().entry(ancestor.1.clone()).or_default();
                    rules.push(IndexedRule { selector, subject, priority, declarations });
                }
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
        let mut styles = self.uncounted_styles(element);
        let ElementStyles { before, after, marker, .. } = &mut styles;
        for (subject, style) in [(Subject::Before, before), (Subject::After, after), (Subject::Marker, marker)] {
            if style.get("content").contains("counter") {
                let texts = self.counter_texts.get_or_init(|| counters::count(element, self));
                texts.get(&(element.id(), subject)).into_iter().for_each(|text| style.set_text(text));
            }
        }
        styles
    }

    /// The styles with their counters still as they are written.
    pub fn uncounted_styles(&self, element: ElementRef) -> ElementStyles {
        let rules = self.matching(&self.rules, element);
        let inline = element.attribute("style").map(StyleSheet::parse_inline).unwrap_or_default();
        let style = |subject| {
            let from_rules =
                rules.iter().filter(|rule| rule.subject == subject).flat_map(|rule| rule.declarations.iter());
            let all = from_rules.chain(inline.iter().filter(|_| subject == Subject::Element));
            ComputedStyle::new(all.map(|declaration| variables::resolve(declaration, element, subject, self)))
        };
        let [own, before, after, marker] =
            [Subject::Element, Subject::Before, Subject::After, Subject::Marker].map(style);
        ElementStyles { own, before, after, marker }
    }

    /// The children of a flex or grid container in the order in which it shows them.
    pub fn sort_by_order<'a, T>(&self, children: &mut [T], element: impl Fn(&T) -> Option<ElementRef<'a>>) {
        let order = |element| {
            let declared = self.declared(element, Subject::Element, "order")?;
            variables::resolve(&declared, element, Subject::Element, self).value.parse::<i64>().ok()
        };
        children.sort_by_cached_key(|child| element(child).and_then(order).unwrap_or(0));
    }

    /// Where a variable is set, here or on the nearest ancestor, and to what.
    pub fn inherited<'a>(
        &self,
        element: ElementRef<'a>,
        subject: Subject,
        name: &str,
    ) -> Option<(ElementRef<'a>, Subject, Rc<str>)> {
        match self.declared(element, subject, name).filter(|it| !matches!(&*it.value, "inherit" | "unset")) {
            Some(declared) => return Some((element, subject, declared.value.into())),
            None if subject != Subject::Element => return self.inherited(element, Subject::Element, name),
            None => {}
        }
        let parent = element.parent().and_then(ElementRef::wrap)?;
        let known = self.settings.borrow().get(name).and_then(|settings| settings.get(&parent.id()).cloned());
        let (owner, value) = known.unwrap_or_else(|| {
            let setting = self.inherited(parent, subject, name).map(|(owner, _, value)| (owner.id(), value));
            self.settings.borrow_mut().entry(name.into()).or_default().insert(parent.id(), setting.clone());
            setting
        })?;
        Some((ElementRef::wrap(element.tree().get(owner)?)?, subject, value))
    }

    /// The winning declaration of a property in `by_property`.
    fn declared(&self, element: ElementRef, subject: Subject, name: &str) -> Option<CssDeclaration> {
        let rules = self.by_property.get(name).map(|index| self.matching(index, element)).unwrap_or_default();
        let inline = element.attribute("style").filter(|style| subject == Subject::Element && style.contains(name));
        let inline = inline.map(StyleSheet::parse_inline).unwrap_or_default();
        let from_rules = rules.iter().filter(|rule| rule.subject == subject).flat_map(|rule| rule.declarations.iter());
        from_rules.chain(&inline).filter(|it| it.name == name).max_by_key(|it| it.is_important).cloned()
    }

    /// From the weakest to the strongest.
    fn matching<'a>(&self, index: &'a RuleIndex, element: ElementRef) -> Vec<&'a IndexedRule> {
        if index.is_empty() {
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
        for by_ancestor in keys.filter_map(|key| index.get(key)) {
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
