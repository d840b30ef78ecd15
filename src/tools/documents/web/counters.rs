//! CSS counters, which number sections, steps and clauses.

use std::collections::HashMap;

use scraper::ElementRef;

use super::cascade::{Cascade, Subject};
use super::css::counted_text;
use super::elements::{Attributes, child_nodes, is_content, is_undisplayed};
use super::lists::ListItems;
use super::parse::NodeId;
use super::style::ComputedStyle;
use crate::tools::documents::nodes::counter;

/// The text of each pseudo-element that shows a counter.
pub type CounterTexts = HashMap<(NodeId, Subject), String>;

/// Each use of a counter looks through those in scope.
const MAX_COUNTERS: usize = 256;

#[derive(Clone)]
struct Counter {
    name: String,
    value: i64,
    /// It lasts until this element ends.
    parent: NodeId,
}

struct Counting<'a> {
    cascade: &'a Cascade,
    /// Outermost first.
    counters: Vec<Counter>,
    texts: CounterTexts,
}

/// Counts through the document or the shadow root that `element` is in.
pub fn count(element: ElementRef, cascade: &Cascade) -> CounterTexts {
    let ancestors = || element.ancestors().filter_map(ElementRef::wrap);
    let root = ancestors().find(|it| it.value().name() == "template").or(ancestors().last()).unwrap_or(element);
    let mut counting = Counting { cascade, counters: Vec::new(), texts: HashMap::new() };
    counting.visit(root, root.id(), None);
    counting.texts
}

/// A number in a counter style such as `upper-roman`. One that is not known gives digits.
pub fn numeral(number: i64, style: &str) -> String {
    const GREEK: &str = "αβγδεζηθικλμνξοπρστυφχψω";
    match style {
        "none" => String::new(),
        "disc" | "circle" | "square" => "-".into(),
        "decimal-leading-zero" => format!("{number:02}"),
        "lower-roman" => counter(number, "i"),
        "upper-roman" => counter(number, "I"),
        "lower-alpha" | "lower-latin" => counter(number, "a"),
        "upper-alpha" | "upper-latin" => counter(number, "A"),
        "lower-greek" if (1..=24).contains(&number) => GREEK.chars().skip(number as usize - 1).take(1).collect(),
        _ => number.to_string(),
    }
}

impl Counting<'_> {
    fn visit(&mut self, element: ElementRef, parent: NodeId, item_number: Option<i64>) {
        let (id, styles) = (element.id(), self.cascade.uncounted_styles(element));
        // What is not displayed is read all the same, and must not move the numbers after it.
        let untouched = is_undisplayed(element, &styles.own).then(|| self.counters.clone());
        self.apply(&styles.own, parent, id);
        if let Some(number) = item_number {
            self.create("list-item", number, parent);
        }
        self.generate(element, Subject::Marker, &styles.marker);
        self.generate(element, Subject::Before, &styles.before);
        let mut items = ListItems::new(element, self.cascade);
        for child in child_nodes(element).filter_map(ElementRef::wrap).filter(|child| is_content(*child)) {
            self.visit(child, id, (child.value().name() == "li").then(|| items.count(child)));
        }
        self.generate(element, Subject::After, &styles.after);
        self.counters.retain(|counter| counter.parent != id);
        if let Some(counters) = untouched {
            self.counters = counters;
        }
    }

    fn generate(&mut self, element: ElementRef, subject: Subject, style: &ComputedStyle) {
        if !style.is_generated() {
            return;
        }
        self.apply(style, element.id(), element.id());
        let write = |name: &str, style: &str, separator: Option<&str>| {
            let named = self.counters.iter().filter(|counter| counter.name == name);
            let mut levels: Vec<_> = named.map(|counter| numeral(counter.value, style)).collect();
            match separator {
                Some(separator) if !levels.is_empty() => levels.join(separator),
                _ => levels.pop().unwrap_or_else(|| numeral(0, style)),
            }
        };
        let text = counted_text(style.get("content"), |name| element.attribute(name), write);
        self.texts.insert((element.id(), subject), text);
    }

    fn apply(&mut self, style: &ComputedStyle, parent: NodeId, element: NodeId) {
        for (name, value) in pairs(style.get("counter-reset"), 0) {
            // A counter inside another of its name does not reach its element's siblings.
            let is_nested = self.counters.iter().any(|other| other.name == name && other.parent != parent);
            self.create(name, value, if is_nested { element } else { parent });
        }
        for (property, default, adds) in [("counter-increment", 1, true), ("counter-set", 0, false)] {
            for (name, value) in pairs(style.get(property), default) {
                match self.counters.iter_mut().rfind(|counter| counter.name == name) {
                    Some(counter) => counter.value = if adds { counter.value + value } else { value },
                    None => self.create(name, value, parent),
                }
            }
        }
    }

    fn create(&mut self, name: &str, value: i64, parent: NodeId) {
        self.counters.retain(|other| other.name != name || other.parent != parent);
        if self.counters.len() < MAX_COUNTERS {
            self.counters.push(Counter { name: name.into(), value, parent });
        }
    }
}

/// The names in a value such as `chapter section 2`, each with its number.
fn pairs(list: &str, default: i32) -> impl Iterator<Item = (&str, i64)> {
    let mut words = list.split_whitespace().filter(|word| *word != "none").peekable();
    std::iter::from_fn(move || {
        let name = words.next()?;
        let number = words.next_if(|word| word.parse::<i32>().is_ok()).and_then(|word| word.parse().ok());
        Some((name, number.unwrap_or(default).into()))
    })
}
