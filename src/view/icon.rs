//! Names an icon from its classes, its sprite or its file.

use std::collections::HashMap;

use super::Node;

/// How the classes of common icon sets start.
const PREFIXES: [&str; 20] = [
    "fa-",
    "bi-",
    "icon-tabler-",
    "icon--",
    "icon-",
    "icon_",
    "ico-",
    "glyphicon-",
    "mdi-",
    "ti-",
    "lucide-",
    "feather-",
    "ri-",
    "ion-",
    "octicon-",
    "la-",
    "bx-",
    "ph-",
    "pi-",
    "dashicons-",
];
/// What follows those prefixes in classes that set a size or a style.
const MODIFIERS: &str = "fw xs sm md lg xl small large solid regular light thin brands duotone sharp bold fill spin \
    pulse stack inverse li ul border pull rotate flip wrapper only left right";
/// Classes that name a mark without any prefix.
const MARKS: &str = "check checked checkmark tick yes no cross close x dash minus plus included excluded available \
    unavailable true false on off star lock warning";

/// Whether an empty element with these classes is an icon.
pub fn is_icon(classes: &str) -> bool {
    name(classes).is_some() || classes.split_whitespace().any(|class| class == "icon")
}

/// Whether a text is only characters that pages use as icons, whose colour can say on or off.
pub fn is_symbols(text: &str) -> bool {
    let mut characters = text.chars().filter(|c| !c.is_whitespace() && *c != '\u{fe0f}').peekable();
    characters.peek().is_some() && characters.all(|c| "★☆✓✔✗✘✕✖●⬤■◆♥".contains(c))
}

fn first_symbol(symbols: &str) -> &str {
    symbols.trim_start().split_inclusive(|_| true).next().unwrap_or_default()
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn name(hints: &str) -> Option<&str> {
    let words = || hints.split_whitespace().filter(|word| !word.starts_with("color:") && !word.starts_with("shape:"));
    let is_modifier = |rest: &str| {
        let is_size = rest.starts_with(|first: char| first.is_ascii_digit()) || rest.starts_with("w-");
        let has_argument = ["stack-", "pull-", "rotate-", "flip-"].iter().any(|start| rest.starts_with(start));
        is_size || has_argument || is_listed(MODIFIERS, rest)
    };
    let unprefixed = |word| PREFIXES.iter().find_map(|prefix| str::strip_prefix(word, prefix));
    let from_set = words().filter_map(unprefixed).find(|rest| !rest.is_empty() && !is_modifier(rest));
    let from_address = || {
        let address = words()
            .find(|word| word.contains(['#', '/', '.']) && !word.contains(['[', ':']) || word.contains("://"))?;
        let file = address
            .rsplit_once('#')
            .map_or_else(|| address.split('?').next()?.rsplit('/').next(), |(_, id)| Some(id))?;
        let stem = file.split('.').next()?;
        // Utility classes such as `w-1/2` and `h-3.5` look like addresses.
        (stem.matches(char::is_alphabetic).count() > 1 && stem.len() <= 40).then(|| unprefixed(stem).unwrap_or(stem))
    };
    let from_mark =
        || words().find(|word| word.split(['-', '_']).any(|part| is_listed(MARKS, part)) && !is_utility(word));
    from_set.or_else(from_address).or_else(from_mark)
}

/// Layout classes that happen to hold one of the marks' words.
fn is_utility(class: &str) -> bool {
    class.starts_with("no-") || class.contains("-x-") || class.starts_with("form-")
}

fn hint<'a>(hints: &'a str, key: &str) -> Option<&'a str> {
    hints.split_whitespace().find_map(|word| word.strip_prefix(key))
}

/// Beside a control's text most icons are decoration. These say something about its state.
pub(super) fn tells_state(hints: &str) -> bool {
    name(hints).is_some_and(|name| name.split(['-', '_']).any(|part| matches!(part, "check" | "tick" | "lock")))
}

/// The colour of each icon on a page, or `None` for one that comes in several, such as a green and a grey tick.
pub(super) struct Palette<'a>(HashMap<&'a str, Option<&'a str>>);

impl<'a> Palette<'a> {
    pub fn of(nodes: &'a [Node]) -> Self {
        let mut palette = Self(HashMap::new());
        nodes.iter().for_each(|node| palette.add(node));
        palette
    }

    fn add(&mut self, node: &'a Node) {
        let coloured = match node {
            Node::Icon(hints) => name(hints).zip(hint(hints, "color:")),
            Node::Symbols(symbols, colour) => Some((first_symbol(symbols), colour.as_str())),
            // A link's icon takes the link's colour, which says nothing.
            Node::Control(_) => None,
            _ => return node.children().for_each(|child| self.add(child)),
        };
        if let Some((name, colour)) = coloured {
            self.0.entry(name).or_insert(Some(colour)).take_if(|known| *known != colour);
        }
    }

    /// Whether the page shows these symbols in several colours.
    pub fn tells_apart(&self, symbols: &str) -> bool {
        self.0.get(first_symbol(symbols)) == Some(&None)
    }

    /// Its name, with its colour where that tells it from others. Empty if nothing is known of it.
    pub fn describe(&self, hints: &str) -> String {
        let colour = hint(hints, "color:");
        let words = match name(hints) {
            Some(name) => [colour.filter(|_| self.0.get(name) == Some(&None)), Some(name)],
            None => [colour, hint(hints, "shape:")],
        };
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_icon_is_named_by_its_most_telling_hint() {
        for (hints, expected) in [
            ("fas fa-fw fa-2x fa-check text-success", Some("check")),
            ("fa-solid fa-stack-1x fa-xmark", Some("xmark")),
            ("bi bi-star-fill color:yellow", Some("star-fill")),
            ("icon /sprite.svg#icon-cross", Some("cross")),
            ("https://cdn.example/img/tick.3fa9.png?v=2", Some("tick")),
            ("feature feature--yes", Some("feature--yes")),
            ("w-1/2 h-3.5 no-print space-x-2 shape:a1", None),
        ] {
            assert_eq!(name(hints), expected, "{hints}");
        }
    }
}
