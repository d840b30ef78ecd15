//! Elements that show something other than text: images, icons, drawings and media.

use std::hash::{DefaultHasher, Hash, Hasher};

use scraper::ElementRef;

use super::cascade::ComputedStyle;
use super::css::generated_text;
use super::elements::has_text;
use crate::tools::documents::nodes::{note, text};
use crate::view::{self, Node};

pub fn is_picture(element: ElementRef) -> bool {
    element.attr("alt").is_some_and(|alt| !alt.trim().is_empty())
}

/// Icon fonts put their glyphs in Unicode's private use area.
pub fn is_glyph(character: char) -> bool {
    matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..)
}

/// What stands for the element's content, if that is not text. `styles` are its own, `::before`'s and `::after`'s.
pub fn picture(element: ElementRef, styles: [&ComputedStyle; 3]) -> Option<Vec<Node>> {
    let attr = |name| element.attr(name).map(str::trim).filter(|value| !value.is_empty());
    let (name, classes) = (element.value().name(), attr("class").unwrap_or_default());
    let label = attr("aria-label").or(attr("title"));
    let icon = |hints: &str, shape: &str| {
        let colour = styles.iter().rev().map(|style| style.get("color")).find(|colour| !colour.is_empty());
        let colour = colour.or(attr("fill")).or(attr("stroke")).or_else(|| colour_class(classes));
        let colour = colour.filter(|colour| !matches!(*colour, "none" | "currentColor" | "inherit"));
        let colour = colour.map(|colour| format!("color:{}", colour.replace(' ', ""))).unwrap_or_default();
        let named = attr("data-icon")
            .or(attr("data-lucide"))
            .or(attr("data-feather"))
            .or(attr("name").filter(|_| name.contains("icon")));
        let named = named.map(|name| format!("icon-{name}")).unwrap_or_default();
        Node::Icon(format!("{named} {hints} {classes} {colour} shape:{}", fingerprint(shape)))
    };
    let labelled = |label: &str| Node::Image(label.into());
    let node = match name {
        "img" => match (
            attr("alt").or(label),
            attr("src").filter(|source| !source.starts_with("data:")).or(attr("data-src")),
        ) {
            (Some(description), _) => labelled(description),
            // An empty description says that it is decoration, which a cell's only content cannot be.
            _ if element.attr("alt").is_some() && !is_alone_in_cell(element) => return Some(Vec::new()),
            (_, source) => icon(source.unwrap_or_default(), attr("src").unwrap_or_default()),
        },
        "svg" => {
            let inner = |name| element.descendent_elements().filter(move |inner| inner.value().name() == name);
            let words: Vec<_> = inner("text").map(|words| text(words.text().collect::<String>() + " ")).collect();
            let title = inner("title").next().map(|title| title.text().collect::<String>());
            let sprite = inner("use").find_map(|inner| inner.value().attrs().find(|(name, _)| *name == "href"));
            match label.or(title.as_deref()) {
                _ if !words.is_empty() => note("drawing", words),
                Some(label) => labelled(label),
                // A sheet of sprites draws nothing itself.
                None if inner("symbol").next().is_some() => return Some(Vec::new()),
                None => icon(sprite.map_or("", |(_, address)| address), &element.inner_html()),
            }
        }
        "video" | "audio" | "canvas" | "object" | "embed" => {
            let source = attr("data").or(attr("src")).filter(|source| !source.starts_with("data:"));
            note(name, label.or(source).map(text).into_iter().collect())
        }
        "progress" | "meter" => {
            let amount = attr("value").map(|value| text(format!("{value} of {}", attr("max").unwrap_or("1"))));
            note(name, amount.into_iter().collect())
        }
        // These fonts draw the word as a picture.
        _ if classes.contains("material-icons") || classes.contains("material-symbols") => {
            icon(&format!("icon-{}", element.text().collect::<String>().trim()), "")
        }
        _ if attr("role") == Some("img") && label.is_some() => labelled(label?),
        "a" | "button" | "input" | "select" | "textarea" | "iframe" | "frame" | "br" | "hr" | "slot" => return None,
        _ if element.child_elements().next().is_some() => return None,
        _ => {
            let own: String = element.text().collect();
            let added: String =
                styles[1..].iter().map(|style| generated_text(style.get("content"), |_| None)).collect();
            let background =
                styles.iter().map(|style| style.get("background-image")).find(|value| value.contains("url("));
            let is_drawn = background.is_some() || added.contains(is_glyph) || own.contains(is_glyph);
            let has_words =
                has_text(element) && !own.trim().chars().all(is_glyph) || !added.trim().chars().all(is_glyph);
            let is_named = view::is_icon(classes)
                || name.contains("icon")
                || attr("data-lucide").or(attr("data-feather")).is_some();
            let is_bar = matches!(name, "div" | "span" | "i")
                && attr("style").is_some_and(|style| style.contains("width"))
                && styles[0].get("width").ends_with('%')
                && !classes.is_empty();
            match label.filter(|_| attr("role").is_none()) {
                _ if has_words => return None,
                // A rating or a share is often drawn as a bar, and nothing but its width says how much.
                _ if is_bar && label.is_none() => note("bar", vec![text(styles[0].get("width"))]),
                Some(label) => labelled(label),
                None if is_drawn || is_named => {
                    let file = background.and_then(|value| value.split("url(").nth(1)?.split(')').next());
                    let file = file.map_or("", |file| file.trim_matches(['"', '\'']));
                    icon(
                        if file.starts_with("data:") { "" } else { file },
                        &format!("{own}{added}{}", background.unwrap_or(classes)),
                    )
                }
                None => return None,
            }
        }
    };
    Some(vec![node])
}

fn is_alone_in_cell(element: ElementRef) -> bool {
    let cell = element.ancestors().take(3).filter_map(ElementRef::wrap).find(|parent| parent.value().name() == "td");
    cell.is_some_and(|cell| !has_text(cell))
}

/// The colour in a class such as `text-green-500` or `text-success`, for when no style sheet gives it.
fn colour_class(classes: &str) -> Option<&str> {
    let is_colour = |word: &&str| {
        "green red gray grey slate yellow success danger muted".split(' ').any(|colour| word.starts_with(colour))
    };
    classes.split_whitespace().filter_map(|class| class.strip_prefix("text-")).find(is_colour)
}

/// A short word that is the same for the same drawing, so that a nameless tick and a nameless cross read differently.
fn fingerprint(drawing: &str) -> String {
    let mut hasher = DefaultHasher::new();
    drawing.split_whitespace().for_each(|word| word.hash(&mut hasher));
    format!("{:03x}", hasher.finish() & 0xFFF)
}
