//! Puts the values of CSS variables in the place of `var()`.

use std::cell::Cell;

use cssparser::{ParseError, Parser, Token};
use scraper::ElementRef;

use super::cascade::{Cascade, Subject};
use super::css::{CssDeclaration, rest};
use crate::tools::documents::colour::colour_name;

/// Variables can refer to each other in a circle, or double in length at each step.
const MAX_STEPS: usize = 64;
const MAX_VALUE_BYTES: usize = 8 << 10;

/// A declaration that cannot be resolved stays as it is: a script or an unread sheet may set its variable.
pub fn resolve(
    declaration: &CssDeclaration,
    element: ElementRef,
    subject: Subject,
    cascade: &Cascade,
) -> CssDeclaration {
    let CssDeclaration { name, value, is_important } = declaration;
    if !value.contains("var(") {
        return declaration.clone();
    }
    let resolver = Resolver { cascade, steps_left: Cell::new(MAX_STEPS) };
    // The name in `var(--danger)` says more than a colour in a notation that is not read.
    let is_usable = |value: &String| {
        !name.ends_with("color") && name != "fill" || colour_name(&value.to_ascii_lowercase()).is_some()
    };
    match resolver.substitute(&mut Parser::new(value), element, subject).map(|it| it.trim().into()).filter(is_usable) {
        Some(value) => CssDeclaration::new(name.clone(), value, *is_important),
        None => declaration.clone(),
    }
}

struct Resolver<'a> {
    cascade: &'a Cascade,
    steps_left: Cell<usize>,
}

impl Resolver<'_> {
    fn substitute(&self, input: &mut Parser, element: ElementRef, subject: Subject) -> Option<String> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        let mut text = String::new();
        loop {
            let start = input.position();
            let Ok(token) = input.next_including_whitespace().cloned() else { return Some(text) };
            let is_variable = matches!(&token, Token::Function(name) if *name == "var");
            if !is_variable {
                text += input.slice_from(start);
            }
            if matches!(token, Token::Function(_) | Token::ParenthesisBlock) {
                let read = if is_variable { Self::variable } else { Self::substitute };
                let inner = input.parse_nested_block(|input| {
                    let value = read(self, input, element, subject);
                    rest(input);
                    Ok::<_, ParseError<()>>(value)
                });
                text.extend([inner.ok()??.as_str(), if is_variable { "" } else { ")" }]);
            }
            if text.len() > MAX_VALUE_BYTES {
                return None;
            }
        }
    }

    /// `input` has the arguments of `var()`.
    fn variable(&self, input: &mut Parser, element: ElementRef, subject: Subject) -> Option<String> {
        let name = input.expect_ident_cloned().ok()?;
        let set = self.cascade.inherited(element, subject, &name).filter(|(_, _, value)| &**value != "initial");
        // Variables inside a variable are resolved where that one is set.
        let value = set.and_then(|(owner, subject, value)| self.substitute(&mut Parser::new(&value), owner, subject));
        value.or_else(|| {
            input.expect_comma().ok()?;
            input.skip_whitespace();
            self.substitute(input, element, subject)
        })
    }
}
