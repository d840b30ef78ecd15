//! What an element's declarations mean for its text.

use super::css::CssDeclaration;
use super::media::pixels;

/// The styles of an element, its `::before`, its `::after` and its `::marker`.
pub struct ElementStyles {
    pub own: ComputedStyle,
    pub before: ComputedStyle,
    pub after: ComputedStyle,
    pub marker: ComputedStyle,
}

/// Declarations from the weakest to the strongest. Nothing is inherited.
pub struct ComputedStyle(Vec<CssDeclaration>);

impl ComputedStyle {
    pub fn new(in_order: impl Iterator<Item = CssDeclaration>) -> Self {
        let mut all: Vec<_> = in_order.collect();
        all.sort_by_key(|declaration| declaration.is_important);
        Self(all)
    }

    /// Replaces its `content` with this text.
    pub fn set_text(&mut self, text: &str) {
        let mut value = String::new();
        _ = cssparser::serialize_string(text, &mut value);
        self.0.push(CssDeclaration::new("content".into(), value, true));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().rfind(|declaration| declaration.name == name).map_or("", |declaration| &declaration.value)
    }

    /// A length in pixels, a percentage or a plain number.
    pub fn number(&self, name: &str) -> Option<f32> {
        Some(self.get(name)).filter(|value| !value.is_empty()).and_then(pixels)
    }

    fn at_most(&self, name: &str, most: f32) -> bool {
        self.number(name).is_some_and(|number| number <= most)
    }

    /// Whether it is set to something other than a reset.
    fn has(&self, name: &str) -> bool {
        let resets = ["0", "0px", "none", "normal", "inherit", "initial", "unset", "transparent", "100%", "1em"];
        self.get(name).split_whitespace().next().is_some_and(|value| !resets.contains(&value))
    }

    /// Whether a `::before` or `::after` with this style is drawn at all.
    pub fn is_generated(&self) -> bool {
        self.has("content") && self.get("display") != "none" && !self.is_invisible()
    }

    /// Whether it takes part in the layout, or would, but cannot be seen.
    pub fn is_invisible(&self) -> bool {
        let is_zero = |name| self.number(name) == Some(0.0);
        let transforms = |ways: &[&str]| ways.iter().any(|way| self.get("transform").contains(way));
        let is_faded = self.at_most("opacity", 0.04)
            || is_zero("scale")
            || self
                .get("filter")
                .split_once("blur(")
                .and_then(|(_, rest)| pixels(rest))
                .is_some_and(|blur| blur >= 4.0)
            || transforms(&["scale(0)", "scale(0,", "scalex(0)", "scaley(0)"]);
        matches!(self.get("visibility"), "hidden" | "collapse")
            || self.get("content-visibility") == "hidden"
            || self.get("grid-template-rows") == "0fr"
            || is_faded && !self.has("animation")
            || self.get("backface-visibility") == "hidden" && transforms(&["rotatex(180deg)", "rotatey(180deg)"])
            || ["inset(50%)", "inset(100%)", "circle(0)", "circle(0px)"].contains(&self.get("clip-path"))
            || matches!(self.get("overflow"), "hidden" | "clip")
                && ["height", "max-height", "width", "max-width"].into_iter().any(is_zero)
    }

    /// Whether it is clipped or moved off the screen, as text for screen readers is.
    pub fn is_off_screen(&self) -> bool {
        let is_moved = |far| self.at_most("left", far) || self.at_most("top", far);
        self.at_most("text-indent", -999.0)
            || self.get("position") == "relative" && is_moved(-9000.0)
            || matches!(self.get("position"), "absolute" | "fixed")
                && (is_moved(-999.0)
                    || self.at_most("width", 1.0) && self.at_most("height", 1.0)
                    || ["rect(0", "rect(1px"].iter().any(|start| self.get("clip").starts_with(start))
                    || self.get("clip-path") == "inset(50%)")
    }

    /// How far an element with a font size of its own stands above its line. Zero for a box or a cell.
    pub fn rise(&self) -> f32 {
        let shift = || self.number("top").map(|top| -top).or(self.number("bottom"));
        match self.get("vertical-align") {
            _ if !self.has("font-size") || self.number("width").is_some() || self.get("display").contains("cell") => {
                0.0
            }
            "top" | "text-top" => f32::INFINITY,
            _ if self.get("position") == "relative" => shift().unwrap_or(0.0),
            _ => self.number("vertical-align").unwrap_or(0.0),
        }
    }

    /// Whether a `::before` or `::after` with this style is a line through the middle of its element.
    pub fn is_line_through(&self) -> bool {
        let is_halfway =
            self.get("top").ends_with('%') && self.number("top").is_some_and(|top| (35.0..=60.0).contains(&top));
        let is_wide = self.get("width").is_empty() && self.at_most("left", 0.0)
            || self.get("width").ends_with('%') && !self.at_most("width", 80.0);
        let is_thin = self.get("height").is_empty() || self.at_most("height", 3.0);
        self.is_generated() && self.get("position") == "absolute" && is_halfway && is_wide && is_thin
    }

    /// Whether its background is clear but for a thin band through the middle.
    pub fn has_band_through(&self) -> bool {
        let Some(gradient) = self.get("background-image").strip_prefix("linear-gradient(") else { return false };
        let percentages = gradient.split([' ', ',', '(', ')']).filter_map(|word| word.strip_suffix('%')?.parse().ok());
        let stops: Vec<f32> = percentages.filter(|stop| stop % 100.0 != 0.0).collect();
        gradient.split(',').take(2).any(|stop| stop.contains("transparent"))
            && gradient.rsplit(',').next().is_some_and(|stop| stop.contains("transparent"))
            && stops.len() > 1
            && stops.iter().all(|stop| (35.0..=65.0).contains(stop))
    }

    pub fn is_faint(&self) -> bool {
        self.number("opacity").is_some_and(|opacity| opacity < 0.75)
    }

    /// Whether an inline element stands apart from its neighbours.
    pub fn has_gap(&self) -> bool {
        let sides = ["margin-left", "margin-right", "padding-left", "padding-right"];
        sides.iter().any(|side| !self.get(side).is_empty() && !self.at_most(side, 1.0))
            || matches!(self.get("float"), "left" | "right")
            || self.get("position") == "absolute"
    }

    /// Whether a person sees where an inline element starts and ends.
    pub fn has_edges(&self) -> bool {
        ["font-size", "border", "background-color"].into_iter().any(|name| self.has(name))
    }
}
