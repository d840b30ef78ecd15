//! Which item of an old list each item of a new one is.

use std::collections::{HashMap, HashSet, VecDeque};

use indexmap::IndexMap;
use serde_json::Value;

/// Last words of the fields that identify a record, the surest first.
const IDENTIFYING: [&str; 18] = [
    "id", "uuid", "sku", "isbn", "gtin", "asin", "key", "slug", "code", "url", "href", "link", "email", "title",
    "headline", "heading", "name", "label",
];
/// Likeness compares each with each, so a larger group is paired by place alone.
const MAX_COMPARISONS: usize = 40_000;

/// Text that is the same exactly when two values are: property order, and `1.0` for `1`, do not count.
pub fn canonical(value: &Value) -> String {
    fn normalise(value: &mut Value) {
        match value {
            Value::Number(number) if number.is_f64() => {
                let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(63));
                whole.into_iter().for_each(|whole| *number = (whole as i64).into());
            }
            Value::Array(items) => items.iter_mut().for_each(normalise),
            Value::Object(properties) => {
                properties.sort_keys();
                properties.values_mut().for_each(normalise);
            }
            _ => {}
        }
    }
    let mut value = value.clone();
    normalise(&mut value);
    value.to_string()
}

/// An item's fields: a record's properties, or a row's cells by their place.
type Fields = IndexMap<String, String>;

fn fields(item: &Value) -> Fields {
    let field = |name: String, value: &Value| (!value.is_null()).then(|| (name, canonical(value)));
    match item {
        Value::Object(properties) => properties.iter().filter_map(|(name, value)| field(name.clone(), value)).collect(),
        Value::Array(cells) => cells.iter().enumerate().filter_map(|(at, cell)| field(at.to_string(), cell)).collect(),
        _ => Fields::new(),
    }
}

/// For each item of `after`, its place in `before`.
pub fn partners(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    if before.len() == after.len() && before.iter().chain(after).all(Value::is_number) {
        return (0..after.len()).map(Some).collect();
    }
    let mut pairs = Pairs { partners: vec![None; after.len()], is_taken: vec![false; before.len()] };
    let mut equals: HashMap<String, VecDeque<usize>> = HashMap::new();
    before.iter().enumerate().for_each(|(at, item)| equals.entry(canonical(item)).or_default().push_back(at));
    for (new, item) in after.iter().enumerate() {
        equals.get_mut(&canonical(item)).and_then(VecDeque::pop_front).into_iter().for_each(|old| pairs.join(old, new));
    }
    let [before, after] = [before, after].map(|items| items.iter().map(fields).collect::<Vec<_>>());
    let identities = identities(&before, &after);
    for name in identities.iter().filter(|name| is_unique(&before, name) && is_unique(&after, name)) {
        pairs.join_alike(&before, &after, Some(name));
    }
    pairs.join_alike(&before, &after, identities.first().copied());
    // What is left of items that nothing identifies is taken for changed where it keeps its place.
    let is_nameless = |item: &Fields| identities.iter().all(|name| !item.contains_key(*name));
    for at in 0..before.len().min(after.len()) {
        if pairs.partners[at].is_none() && !pairs.is_taken[at] && is_nameless(&before[at]) && is_nameless(&after[at]) {
            pairs.join(at, at);
        }
    }
    pairs.partners
}

struct Pairs {
    partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs {
    fn join(&mut self, old: usize, new: usize) {
        (self.partners[new], self.is_taken[old]) = (Some(old), true);
    }

    /// Pairs the free items that agree on `identity`, the most alike first. With none, they must agree on half their fields.
    fn join_alike(&mut self, before: &[Fields], after: &[Fields], identity: Option<&str>) {
        let mut groups: HashMap<&str, [Vec<usize>; 2]> = HashMap::new();
        for (side, items) in [before, after].into_iter().enumerate() {
            for (at, item) in items.iter().enumerate().filter(|(_, item)| !item.is_empty()) {
                let is_free = if side == 0 { !self.is_taken[at] } else { self.partners[at].is_none() };
                let group = identity.map_or(Some(""), |name| item.get(name).map(String::as_str)).filter(|_| is_free);
                group.into_iter().for_each(|group| groups.entry(group).or_default()[side].push(at));
            }
        }
        for [olds, news] in groups.into_values() {
            let candidates: Vec<_> = match olds.len() * news.len() > MAX_COMPARISONS {
                true => olds.into_iter().zip(news).collect(),
                false => olds.iter().flat_map(|&old| news.iter().map(move |&new| (old, new))).collect(),
            };
            let rate = |(old, new): (usize, usize)| {
                let shared = after[new].iter().filter(|(name, value)| before[old].get(*name) == Some(value)).count();
                (identity.is_some() || 2 * shared >= after[new].len()).then_some((std::cmp::Reverse(shared), old, new))
            };
            let mut rated: Vec<_> = candidates.into_iter().filter_map(rate).collect();
            rated.sort_unstable();
            for (_, old, new) in rated {
                if self.partners[new].is_none() && !self.is_taken[old] {
                    self.join(old, new);
                }
            }
        }
    }
}

fn column<'f>(items: &'f [Fields], name: &'f str) -> impl Iterator<Item = &'f String> {
    items.iter().filter_map(move |item| item.get(name))
}

fn is_unique(items: &[Fields], name: &str) -> bool {
    let mut seen = HashSet::new();
    column(items, name).all(|value| seen.insert(value))
}

/// Whether a field only counts the rows, as a model's own `id` often does.
fn is_row_number(items: &[Fields], name: &str) -> bool {
    let counts_from =
        |first: usize| column(items, name).zip(first..).all(|(it, n)| it.trim_matches('"') == n.to_string());
    counts_from(0) || counts_from(1)
}

/// `product_id`, `productId` and `Product ID` all end in `id`, and `paid` does not.
fn rank(name: &str) -> Option<usize> {
    IDENTIFYING.iter().position(|word| {
        let Some((start, end)) = name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at)) else {
            return false;
        };
        let is_word = !start.ends_with(char::is_alphabetic)
            || start.ends_with(char::is_lowercase) && end.starts_with(char::is_uppercase);
        is_word && end.eq_ignore_ascii_case(word)
    })
}

/// The fields that say which record is which, the surest first.
fn identities<'f>(before: &'f [Fields], after: &'f [Fields]) -> Vec<&'f str> {
    let Some(first) = after.iter().find(|item| !item.is_empty()) else { return Vec::new() };
    let is_distinct = |name: &str| is_unique(before, name) && is_unique(after, name);
    let names = || first.keys().map(String::as_str).filter(|name| column(before, name).next().is_some());
    let mut named: Vec<_> = names().filter(|name| rank(name).is_some()).collect();
    named.retain(|name| !(is_row_number(before, name) && is_row_number(after, name)));
    named.sort_by_cached_key(|name| (!is_distinct(name), rank(name)));
    // Any other text will do if it differs from row to row, and most of it is still there.
    let lasts = |name: &&str| {
        let old: HashSet<_> = column(before, name).collect();
        let kept = column(after, name).filter(|value| old.contains(value)).count();
        first[*name].starts_with('"') && is_distinct(name) && kept > 0 && 2 * kept >= before.len().min(after.len())
    };
    if !named.first().is_some_and(|name| is_distinct(name)) {
        named.extend(names().find(lasts));
    }
    named
}
