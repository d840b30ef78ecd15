//! Elements that show something other than text: images, icons, drawings and media.

use std::hash::{DefaultHasher, Hash, Hasher};

use scraper::ElementRef;

use super::css::generated_text;
use super::elements::{Attributes, has_text, has_words};
use super::style::{ComputedStyle, ElementStyles};
use super::surroundings::Surroundings;
use crate::tools::documents::colour::{TRANSPARENT, colour_name, is_vivid};
use crate::tools::documents::nodes::{note, text};
use crate::view::{self, Node};

/// The most pixels that an icon is wide.
const ICON_SIZE: f32 = 48.0;

pub fn is_picture(element: ElementRef) -> bool {
    element.attribute("alt").is_some_and(|alt| !alt.trim().is_empty())
}

/// Icon fonts put their glyphs in Unicode's private use area.
pub fn is_glyph(character: char) -> bool {
    matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..)
}

/// What stands for the element's content, if that is not text. `at` is inside the element.
pub fn picture(element: ElementRef, styles: &ElementStyles, at: Surroundings) -> Option<Vec<Node>> {
    let attr = |name| element.attribute(name).map(str::trim).filter(|value| !value.is_empty());
    let (name, classes) = (element.value().name(), attr("class").unwrap_or_default());
    let label = attr("aria-label").or(attr("title"));
    let labelled = |label: &str| Node::Image(label.into());
    let node = match name {
        "img" => match (
            attr("alt")
                .or(label)
                .filter(|alt| !["icon", "image", "img"].iter().any(|word| alt.eq_ignore_ascii_case(word))),
            attr("src").filter(|source| !source.starts_with("data:")).or(attr("data-src")),
        ) {
            (Some(description), _) => labelled(description),
            // An empty description says that it is decoration, which a cell's value or an item's bullet cannot be.
            _ if element.attribute("alt") == Some("") && !is_value_or_bullet(element) => return Some(Vec::new()),
            (_, source) => icon(element, source.unwrap_or_default(), None, attr("src").unwrap_or_default()),
        },
        "svg" => return Some(drawing(element, label, &styles.own, at).into_iter().collect()),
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
            icon(element, &format!("icon-{}", element.text().collect::<String>().trim()), at.colour, "")
        }
        _ if attr("role") == Some("progressbar") && attr("aria-valuenow").is_some() => {
            note("progress", vec![text(attr("aria-valuenow")?)])
        }
        _ if attr("role") == Some("img") && label.is_some() => labelled(label?),
        "a" | "button" | "input" | "select" | "textarea" | "iframe" | "frame" | "br" | "hr" | "slot" => return None,
        _ if element.child_elements().next().is_some() => return None,
        _ => wordless(element, label, styles, at)?,
    };
    Some(vec![node])
}

fn drawing(svg: ElementRef, label: Option<&str>, style: &ComputedStyle, at: Surroundings) -> Option<Node> {
    let inner = |name| svg.descendent_elements().filter(move |inner| inner.value().name() == name);
    let words: Vec<_> = inner("text").flat_map(|words| words.text()).map(|words| text(format!("{words} "))).collect();
    let title = inner("title").next().map(|title| title.text().collect::<String>());
    let sprite = inner("use").find_map(|inner| inner.attribute("href"));
    let paints =
        svg.descendent_elements().flat_map(|part| [part.attribute("stroke"), part.attribute("fill")]).flatten();
    let paint = [style.get("fill")].into_iter().chain(paints).find_map(|paint| colour_name(&paint.to_lowercase()));
    Some(match label.or(title.as_deref()) {
        _ if !words.is_empty() => note("drawing", words),
        Some(label) => Node::Image(label.into()),
        // A sheet of sprites draws nothing itself.
        None if inner("symbol").next().is_some() => return None,
        None => icon(svg, sprite.unwrap_or_default(), paint.or(at.colour), &svg.inner_html()),
    })
}

/// An element with neither words nor children that shows something all the same.
fn wordless(element: ElementRef, label: Option<&str>, styles: &ElementStyles, at: Surroundings) -> Option<Node> {
    if element.text().any(has_words) {
        return None;
    }
    let (name, classes) = (element.value().name(), element.attribute("class").unwrap_or_default());
    let width = styles.own.get("width");
    let is_bar = matches!(name, "div" | "span" | "i")
        && element.attribute("style").is_some_and(|style| style.contains("width"))
        && width.ends_with('%')
        && (!classes.is_empty() || element.text().any(view::is_symbols));
    // A rating or a share is often drawn as a bar, and nothing but its width says how much.
    if is_bar && label.is_none() {
        return Some(note("bar", vec![text(width)]));
    }
    let pseudo = || [&styles.before, &styles.after].into_iter().filter(|style| style.is_generated());
    let added = pseudo().map(|style| generated_text(style.get("content"), |name| element.attribute(name)));
    let glyphs = element.text().collect::<String>() + &added.collect::<String>();
    let glyphs = glyphs.trim();
    let image = pseudo().flat_map(|style| [style.get("content"), style.get("background-image")]);
    let image = image.chain([styles.own.get("background-image")]).find(|value| value.contains("url("));
    let is_named = view::is_icon(classes)
        || name.contains("icon")
        || element.attribute("data-lucide").or(element.attribute("data-feather")).is_some();
    let colour = pseudo().fold(at, |at, style| at.inside(element, style)).colour;
    let background = colour_name(styles.own.get("background-color").trim()).filter(|colour| *colour != TRANSPARENT);
    let is_square = styles.own.get("height") == width && !width.ends_with('%');
    let is_swatch = is_square && styles.own.number("width") >= Some(6.0) && background.is_some_and(is_vivid);
    Some(match label.filter(|_| element.attribute("role").is_none()) {
        _ if !glyphs.chars().all(is_glyph) => return None,
        Some(label) => Node::Image(label.into()),
        None if image.is_some() || !glyphs.is_empty() || is_named => {
            let hints = format!("{} {}", glyph_name(glyphs), image.and_then(file_of).unwrap_or_default());
            icon(element, &hints, colour, &format!("{glyphs}{}", image.unwrap_or(classes)))
        }
        // In a cell, even a coloured dot or a shape made of borders is a value.
        None if at.in_cell && pseudo().next().is_some() => icon(element, "", colour, classes),
        None if matches!(name, "td" | "th") => {
            note(format!("shaded {}", background.filter(|it| is_vivid(it))?), vec![])
        }
        None if (at.in_cell || is_swatch) && styles.own.number("width").is_some_and(|width| width <= ICON_SIZE) => {
            Node::Icon(format!("{classes} color:{}", background?))
        }
        None => return None,
    })
}

/// The icon that a `::before` or `::after` draws beside an element's content.
pub fn generated_icon(element: ElementRef, style: &ComputedStyle, glyphs: &str, at: Surroundings) -> Option<Node> {
    if glyphs.contains(is_glyph) {
        return Some(icon(element, glyph_name(glyphs.trim()), at.colour, glyphs));
    }
    let is_small = style.number("width").is_some_and(|width| width <= ICON_SIZE) && !style.get("width").ends_with('%');
    painted(element, style.get("content"))
        .or_else(|| painted(element, style.get("background-image")).filter(|_| is_small))
}

/// The icon that a CSS value such as `url(tick.svg)` paints.
pub fn painted(element: ElementRef, image: &str) -> Option<Node> {
    image.contains("url(").then(|| icon(element, file_of(image).unwrap_or_default(), None, image))
}

fn file_of(image: &str) -> Option<&str> {
    let file = image.split("url(").nth(1)?.split(')').next()?.trim_matches(['"', '\'']);
    (!file.starts_with("data:")).then_some(file)
}

/// Font Awesome's tick and cross have these characters in every version.
fn glyph_name(glyph: &str) -> &'static str {
    match glyph {
        "\u{f00c}" => "icon-check",
        "\u{f00d}" => "icon-cross",
        _ => "",
    }
}

fn icon(element: ElementRef, hints: &str, colour: Option<&str>, shape: &str) -> Node {
    let named = ["data-icon", "data-lucide", "data-feather"].into_iter().find_map(|name| element.attribute(name));
    let named = named.or(element.attribute("name").filter(|_| element.value().name().contains("icon")));
    let named = named.map(|name| format!("icon-{name}")).unwrap_or_default();
    let (classes, colour) =
        (element.attribute("class").unwrap_or_default(), colour.map(|colour| format!("color:{colour}")));
    Node::Icon(format!("{named} {classes} {hints} {} shape:{}", colour.unwrap_or_default(), fingerprint(shape)))
}

fn is_value_or_bullet(image: ElementRef) -> bool {
    let parents = || image.ancestors().take(3).filter_map(ElementRef::wrap);
    let holder = parents().find(|parent| matches!(parent.value().name(), "td" | "li"));
    holder.is_some_and(|holder| (holder.value().name() == "li") == has_text(holder))
}

/// A short word that is the same for the same drawing, so that a nameless tick and a nameless cross read differently.
fn fingerprint(drawing: &str) -> String {
    let mut hasher = DefaultHasher::new();
    drawing.split_whitespace().for_each(|word| word.hash(&mut hasher));
    format!("{:03x}", hasher.finish() & 0xFFF)
}
