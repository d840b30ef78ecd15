//! Reads style sheets, and keeps the few properties that change what a page's text means.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use cssparser::{
    AtRuleParser, CowRcStr, DeclarationParser, Delimiter, ParseError, Parser, ParserState, QualifiedRuleParser,
    RuleBodyItemParser, RuleBodyParser, StyleSheetParser, Token,
};

use super::media;

const PROPERTIES: &str = "display visibility opacity content-visibility position left top bottom clip clip-path width \
    height max-width max-height overflow font-size font-variant-position text-decoration text-indent vertical-align \
    white-space content color fill background-image background-color background-clip border transform scale animation \
    backface-visibility list-style-type list-style-image flex-direction grid-template-columns grid-column \
    float margin-left margin-right padding-left padding-right order grid-auto-flow text-transform \
    counter-reset counter-increment counter-set filter grid-template-rows grid-row \
    grid-column-start grid-column-end -webkit-text-fill-color";
static IS_KEPT: LazyLock<HashSet<&str>> = LazyLock::new(|| PROPERTIES.split_whitespace().collect());
/// Each level of nesting can double the length of a selector.
const MAX_SELECTOR_BYTES: usize = 8 << 10;

#[derive(Clone, Debug)]
pub struct CssDeclaration {
    pub name: Cow<'static, str>,
    pub value: String,
    pub is_important: bool,
}

impl CssDeclaration {
    /// The value is put in lower case, unless it is text or has to do with variables, whose names keep their case.
    pub fn new(name: Cow<'static, str>, mut value: String, is_important: bool) -> Self {
        if name != "content" && !name.starts_with("--") && !value.contains("var(") {
            value.make_ascii_lowercase();
        }
        Self { name, value, is_important }
    }
}

pub struct CssRule {
    pub selectors: Vec<String>,
    pub declarations: Vec<CssDeclaration>,
    /// Rules in a `@layer` lose to all others.
    pub is_layered: bool,
}

#[derive(Default)]
pub struct StyleSheet {
    pub rules: Vec<CssRule>,
    pub imports: Vec<String>,
    /// The rule being read, whose selectors the rules nested in it extend.
    selectors: Vec<String>,
    declarations: Vec<CssDeclaration>,
    is_layered: bool,
}

impl StyleSheet {
    pub fn parse(css: &str) -> Self {
        let mut sheet = Self::default();
        StyleSheetParser::new(&mut Parser::new(css), &mut sheet).for_each(drop);
        sheet
    }

    /// Reads a `style` attribute.
    pub fn parse_inline(css: &str) -> Vec<CssDeclaration> {
        let mut sheet = Self::default();
        RuleBodyParser::new(&mut Parser::new(css), &mut sheet).for_each(drop);
        sheet.declarations
    }

    fn block(&mut self, selectors: Vec<String>, is_layer: bool, input: &mut Parser) {
        self.finish_rule();
        let outer = (std::mem::replace(&mut self.selectors, selectors), self.is_layered);
        self.is_layered |= is_layer;
        RuleBodyParser::new(input, self).for_each(drop);
        self.finish_rule();
        (self.selectors, self.is_layered) = outer;
    }

    fn finish_rule(&mut self) {
        if !self.declarations.is_empty() {
            let declarations = std::mem::take(&mut self.declarations);
            self.rules.push(CssRule { selectors: self.selectors.clone(), declarations, is_layered: self.is_layered });
        }
    }

    fn declare(&mut self, name: &str, value: &str, is_important: bool) {
        let name: Cow<_> = match IS_KEPT.get(name) {
            Some(&name) => name.into(),
            None if name.starts_with("--") => name.to_owned().into(),
            None => return,
        };
        self.declarations.push(CssDeclaration::new(name, value.into(), is_important));
    }
}

pub fn rest<'i>(input: &mut Parser<'i>) -> &'i str {
    let start = input.position();
    while input.next().is_ok() {}
    input.slice_from(start).trim()
}

/// The text that a `content` value adds to an element with these attributes.
pub fn generated_text<'a>(value: &str, attribute: impl Fn(&str) -> Option<&'a str>) -> String {
    counted_text(value, attribute, |_, _, _| String::new())
}

/// Like `generated_text`. `counter` writes one from its name, its style, and the separator if all its levels show.
pub fn counted_text<'a>(
    value: &str,
    attribute: impl Fn(&str) -> Option<&'a str>,
    counter: impl Fn(&str, &str, Option<&str>) -> String,
) -> String {
    let (mut input, mut text) = (Parser::new(value), String::new());
    while let Ok(token) = input.next().cloned() {
        match token {
            Token::QuotedString(string) => text += &string,
            Token::Function(name) if name == "attr" => {
                let name = input.parse_nested_block(|input| Ok::<_, ParseError<()>>(rest(input)));
                text += name.ok().and_then(&attribute).unwrap_or_default();
            }
            Token::Function(name) if name.starts_with("counter") => {
                _ = input.parse_nested_block(|input| {
                    let name = input.expect_ident()?.to_ascii_lowercase();
                    _ = input.try_parse(Parser::expect_comma);
                    let separator = input.try_parse(|input| input.expect_string_cloned()).ok();
                    text += &counter(&name, rest(input).trim_start_matches([',', ' ']), separator.as_deref());
                    Ok::<_, ParseError<()>>(())
                });
            }
            // What follows is for screen readers.
            Token::Delim('/') => break,
            _ => {}
        }
    }
    text
}

impl<'i> DeclarationParser<'i> for StyleSheet {
    type Declaration = ();
    type Error = ();

    fn parse_value(
        &mut self,
        name: CowRcStr<'i>,
        input: &mut Parser<'i>,
        _: &ParserState,
    ) -> Result<(), ParseError<()>> {
        let value =
            input.parse_until_before(Delimiter::Bang | Delimiter::CurlyBracketBlock, |input| Ok(rest(input)))?;
        let is_important = input.try_parse(cssparser::parse_important).is_ok();
        // A block here means that this was a selector, such as `li:first-child`.
        input.expect_exhausted()?;
        let mut declare = |name: &str, value: &str| self.declare(name, value, is_important);
        match name.to_ascii_lowercase().as_str() {
            _ if name.starts_with("--") => declare(&name, value),
            "flex-flow" => {
                let is_direction = |word: &&str| word.starts_with("row") || word.starts_with("column");
                declare("flex-direction", value.split_whitespace().find(is_direction).unwrap_or("row"));
            }
            name @ ("margin" | "padding") => {
                let sides: Vec<_> = value.split_whitespace().collect();
                let right = sides.get(1).unwrap_or(&value);
                declare(&format!("{name}-right"), right);
                declare(&format!("{name}-left"), sides.get(3).unwrap_or(right));
            }
            "margin-inline" | "margin-inline-start" | "margin-inline-end" => declare("margin-left", value),
            "padding-inline" => declare("padding-left", value),
            "text-decoration-line" => declare("text-decoration", value),
            "overflow-x" | "overflow-y" => declare("overflow", value),
            "border-width" | "border-left" | "border-right" => declare("border", value),
            "animation-name" => declare("animation", value),
            "-webkit-background-clip" => declare("background-clip", value),
            "font" if value.starts_with("0/") => declare("font-size", "0"),
            "font" if !matches!(value, "inherit" | "unset") => declare("font-size", "initial"),
            "list-style" if value.contains("url(") => declare("list-style-image", value),
            "list-style" => declare("list-style-type", value),
            "background" | "mask" | "mask-image" | "-webkit-mask-image" if value.contains("url(") => {
                declare("background-image", value);
            }
            "background" if value.contains("gradient(") => {
                declare("background-image", value);
                declare("background-color", value);
            }
            "grid-area" | "grid-row-start" | "grid-row-end" => declare("grid-row", value),
            "background" => declare("background-color", value),
            name => declare(name, value),
        }
        Ok(())
    }
}

impl<'i> QualifiedRuleParser<'i> for StyleSheet {
    type Prelude = Vec<String>;
    type QualifiedRule = ();
    type Error = ();

    fn parse_prelude(&mut self, input: &mut Parser<'i>) -> Result<Vec<String>, ParseError<()>> {
        let own = input.parse_comma_separated(|input| Ok(rest(input)))?;
        let parent = match &self.selectors[..] {
            [] => return Ok(own.into_iter().map(Into::into).collect()),
            [only] => only.clone(),
            several => format!(":is({})", several.join(",")),
        };
        let nested = |own: &str| if own.contains('&') { own.replace('&', &parent) } else { format!("{parent} {own}") };
        Ok(own.into_iter().map(nested).filter(|selector| selector.len() <= MAX_SELECTOR_BYTES).collect())
    }

    fn parse_block(
        &mut self,
        selectors: Vec<String>,
        _: &ParserState,
        input: &mut Parser<'i>,
    ) -> Result<(), ParseError<()>> {
        if !selectors.is_empty() {
            self.block(selectors, false, input);
        }
        Ok(())
    }
}

impl<'i> AtRuleParser<'i> for StyleSheet {
    /// Whether it is a `@layer`.
    type Prelude = bool;
    type AtRule = ();
    type Error = ();

    fn parse_prelude(&mut self, name: CowRcStr<'i>, input: &mut Parser<'i>) -> Result<bool, ParseError<()>> {
        let name = name.to_ascii_lowercase();
        let address = if name == "import" { Some(input.expect_url_or_string()?.to_string()) } else { None };
        match (name.as_str(), rest(input)) {
            ("import", query) if query.starts_with("layer") || media::matches(query) => self.imports.extend(address),
            ("media", query) if media::matches(query) => {}
            ("supports", condition) if !condition.starts_with("not") => {}
            ("layer", _) => return Ok(true),
            _ => return Err(ParseError::unexpected_token()),
        }
        Ok(false)
    }

    fn parse_block(&mut self, is_layer: bool, _: &ParserState, input: &mut Parser<'i>) -> Result<(), ParseError<()>> {
        self.block(self.selectors.clone(), is_layer, input);
        Ok(())
    }
}

impl RuleBodyItemParser<'_, (), ()> for StyleSheet {
    fn parse_declarations(&self) -> bool {
        true
    }

    fn parse_qualified(&self) -> bool {
        true
    }
}
