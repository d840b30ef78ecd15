//! Plain words for colours, the same as in the browser's view.

use cssparser::color::{parse_hash_color, parse_named_color};

pub const TRANSPARENT: &str = "transparent";

/// What the names of classes and variables say of a colour.
const KEYWORDS: [(&str, &str); 6] = [
    ("green", "green emerald lime success"),
    ("red", "red rose danger error"),
    ("yellow", "yellow amber warning"),
    ("blue", "blue sky primary"),
    ("grey", "gray grey slate zinc neutral muted secondary"),
    ("white", "white"),
];

/// The name of a CSS colour in lower case. `None` for one that is inherited or unknown.
pub fn colour_name(value: &str) -> Option<&'static str> {
    let from_function = || {
        let arguments = value.strip_prefix("rgba(").or(value.strip_prefix("rgb("))?;
        let mut numbers = arguments.split([',', ' ', '/', ')']).filter(|number| !number.is_empty());
        let mut next = || numbers.next()?.parse::<f32>().ok();
        Some((next()? as u8, next()? as u8, next()? as u8, next().unwrap_or(1.0)))
    };
    let channels = match value.strip_prefix('#') {
        _ if value.is_empty() => return None,
        _ if value == TRANSPARENT => return Some(TRANSPARENT),
        Some(digits) => parse_hash_color(digits.as_bytes()).ok(),
        None => parse_named_color(value).ok().map(|(red, green, blue)| (red, green, blue, 1.0)).or_else(from_function),
    };
    channels.map(from_channels).or_else(|| from_keywords(value))
}

/// The colour that a name such as `text-green-500` or `var(--bs-danger)` speaks of.
pub fn from_keywords(name: &str) -> Option<&'static str> {
    let words = || name.split(|c: char| !c.is_ascii_alphanumeric());
    let (colour, _) = KEYWORDS.iter().find(|(_, known)| known.split(' ').any(|known| words().any(|it| it == known)))?;
    let is_dark = *colour == "grey" && words().any(|shade| matches!(shade, "600" | "700" | "800" | "900" | "950"));
    Some(if is_dark { "black" } else { colour })
}

/// Whether a background in this colour says something, unlike the stripes of a table.
pub fn is_vivid(name: &str) -> bool {
    !matches!(name, "white" | "grey" | "black" | TRANSPARENT)
}

fn from_channels((red, green, blue, alpha): (u8, u8, u8, f32)) -> &'static str {
    const HUES: [(f32, &str); 6] =
        [(15.0, "red"), (40.0, "orange"), (70.0, "yellow"), (175.0, "green"), (255.0, "blue"), (330.0, "purple")];
    let (max, min) = (red.max(green).max(blue), red.min(green).min(blue));
    let [red, green, blue] = [red, green, blue].map(f32::from);
    let hue = (3f32.sqrt() * (green - blue)).atan2(2.0 * red - green - blue).to_degrees().rem_euclid(360.0);
    match max - min {
        _ if alpha == 0.0 => TRANSPARENT,
        45.. => HUES.iter().find(|(end, _)| hue <= *end).map_or("red", |(_, name)| name),
        _ if min > 245 => "white",
        _ if max > 105 || alpha < 0.63 => "grey",
        _ => "black",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_is_named_however_it_is_written() {
        for (value, name) in [
            ("#28a745", Some("green")),
            ("gold", Some("yellow")),
            ("rgb(156 163 175/var(--tw-text-opacity))", Some("grey")),
            ("rgba(0, 0, 0, 0)", Some(TRANSPARENT)),
            ("rgba(var(--bs-danger-rgb), 1)", Some("red")),
            ("var(--color-gray-900)", Some("black")),
            ("inherit", None),
        ] {
            assert_eq!(colour_name(value), name, "{value}");
        }
    }
}
