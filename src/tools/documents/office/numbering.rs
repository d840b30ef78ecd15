//! The markers of Word's lists and numbered headings, such as `3.2` or `(b)`. A file stores only how to count.

use std::collections::{HashMap, HashSet};

use crate::tools::documents::nodes::counter;
use crate::tools::documents::xml::XmlNode;

const LEVELS: usize = 9;

pub struct Numbering<'a> {
    lists: HashMap<&'a str, &'a XmlNode>,
    definitions: HashMap<&'a str, &'a XmlNode>,
    /// By definition, since lists that share one count on from each other.
    counters: HashMap<&'a str, [Option<i64>; LEVELS]>,
    /// The levels of each list that have had an item.
    started: HashSet<(&'a str, usize)>,
}

impl<'a> Numbering<'a> {
    pub fn new(root: &'a XmlNode) -> Self {
        let by_id = |name, id| root.all(name).filter_map(|node| Some((node.attr(id)?, node))).collect();
        let (lists, definitions) = (by_id("num", "numId"), by_id("abstractNum", "abstractNumId"));
        Self { lists, definitions, counters: HashMap::new(), started: HashSet::new() }
    }

    /// Counts one more item of this list and level, and returns its marker.
    pub fn next(&mut self, list_id: &str, level: usize) -> Option<String> {
        let (&list_id, &list) = self.lists.get_key_value(list_id).filter(|_| level < LEVELS)?;
        let mut definition = *self.definitions.get(list.val("abstractNumId")?)?;
        if let Some(style) = definition.val("numStyleLink") {
            definition = self.definitions.values().find(|other| other.val("styleLink") == Some(style))?;
        }
        let at_level =
            |parent: &'a XmlNode, name, level| parent.all(name).find(|node| node.number("ilvl") == Some(level));
        let rule = |level| {
            let overridden = at_level(list, "lvlOverride", level).and_then(|node| node.at("lvl"));
            overridden.or_else(|| at_level(definition, "lvl", level))
        };
        let start = |level| rule(level).and_then(|rule| rule.at("start")?.number::<i32>("val")).map_or(0, i64::from);

        let restart =
            at_level(list, "lvlOverride", level).and_then(|node| node.at("startOverride")?.number::<i32>("val"));
        let is_first = self.started.insert((list_id, level));
        let counters = self.counters.entry(definition.attr("abstractNumId")?).or_default();
        let continued = counters[level].map_or(start(level), |last| last + 1);
        counters[level] = Some(restart.filter(|_| is_first).map_or(continued, i64::from));
        counters[level + 1..].fill(None);

        let own = rule(level)?;
        if own.val("numFmt") == Some("bullet") {
            return Some("-".into());
        }
        let mut marker = own.val("lvlText")?.to_owned();
        for (level, count) in counters.iter_mut().enumerate().take(level + 1) {
            let count = *count.get_or_insert(start(level));
            let written = match rule(level).and_then(|rule| rule.val("numFmt")) {
                _ if own.toggle("isLgl") == Some(true) => count.to_string(),
                Some("lowerLetter") => counter(count, "a"),
                Some("upperLetter") => counter(count, "A"),
                Some("lowerRoman") => counter(count, "i"),
                Some("upperRoman") => counter(count, "I"),
                Some("decimalZero") => format!("{count:02}"),
                Some("none") => String::new(),
                _ => count.to_string(),
            };
            marker = marker.replace(&format!("%{}", level + 1), &written);
        }
        Some(marker)
    }
}
