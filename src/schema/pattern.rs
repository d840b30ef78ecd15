//! What a regular expression asks of a provider, and of us.

use regex_syntax::ast::{self, AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, LiteralKind};
use regex_syntax::ast::{RepetitionKind, RepetitionRange};

use super::dialect::respelt;
use super::rules::Patterns;

/// `pattern` in a spelling that a provider of this level can take, if there is one.
pub fn for_provider(pattern: &str, level: Patterns) -> Option<String> {
    let spelt = match level {
        Patterns::None => return None,
        // Inside brackets these become nested classes, which are refused below.
        Patterns::Plain if !pattern.contains(r"\\") => pattern.replace(r"\d", "[0-9]").replace(r"\w", "[A-Za-z0-9_]"),
        _ => pattern.to_owned(),
    };
    let tree = parse(&spelt)?;
    let needs = match &tree {
        Ast::Concat(whole) if spelt.starts_with('^') && whole.asts.last().is_some_and(is_end) => {
            most(whole.asts.get(1..whole.asts.len() - 1)?.iter().map(needs))?
        }
        _ => needs(&tree)?.max(Patterns::Portable),
    };
    let small = level > Patterns::Plain || size(&tree) <= 256;
    (needs <= level && small).then_some(spelt)
}

/// Roughly how many states `pattern` compiles to.
pub fn weight(pattern: &str) -> u64 {
    parse(&without_look_around(&respelt(pattern))).map_or_else(
        || {
            // Syntax that only ECMAScript has: assume that the largest count repeats everything.
            let counts = pattern.split(['{', ',', '}']).filter_map(|count| count.parse::<u32>().ok());
            let each = if pattern.contains(r"\p") || pattern.contains(r"\P") { 64 } else { 1 };
            pattern.len() as u64 * each * u64::from(counts.max().unwrap_or(1))
        },
        |tree| size(&tree),
    )
}

/// The parser refuses look-around, but a plain group has the same size and syntax.
fn without_look_around(pattern: &str) -> String {
    ["(?=", "(?!", "(?<=", "(?<!"].iter().fold(pattern.to_owned(), |text, look| text.replace(look, "(?:"))
}

fn parse(pattern: &str) -> Option<Ast> {
    ast::parse::ParserBuilder::new().nest_limit(64).build().parse(pattern).ok()
}

fn is_end(tree: &Ast) -> bool {
    matches!(tree, Ast::Assertion(assertion) if assertion.kind == AssertionKind::EndLine)
}

fn most(mut levels: impl Iterator<Item = Option<Patterns>>) -> Option<Patterns> {
    levels.try_fold(Patterns::Plain, |highest, level| Some(highest.max(level?)))
}

fn plain_if(plain: bool) -> Option<Patterns> {
    Some(if plain { Patterns::Plain } else { Patterns::Portable })
}

/// The lowest level that can take `tree`, or nothing if none can.
fn needs(tree: &Ast) -> Option<Patterns> {
    match tree {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => Some(Patterns::Portable),
        Ast::Flags(_) | Ast::ClassUnicode(_) => None,
        Ast::Assertion(assertion) => {
            matches!(assertion.kind, AssertionKind::StartLine | AssertionKind::EndLine).then_some(Patterns::Portable)
        }
        Ast::Literal(literal) => match literal.kind {
            LiteralKind::Verbatim => plain_if(is_plain(literal.c) && !"]}".contains(literal.c)),
            LiteralKind::Meta => plain_if(".()[]{}|*+?".contains(literal.c)),
            LiteralKind::HexBrace(_) => None,
            _ => Some(Patterns::Portable),
        },
        Ast::ClassBracketed(class) => match &class.kind {
            ClassSet::Item(item) => most([class_needs(item), plain_if(!class.negated)].into_iter()),
            ClassSet::BinaryOp(_) => None,
        },
        Ast::Repetition(repeat) => most(
            [needs(&repeat.ast), plain_if(repeat.greedy && !matches!(*repeat.ast, Ast::Repetition(_)))].into_iter(),
        ),
        Ast::Group(group) => match &group.kind {
            GroupKind::CaptureIndex(_) => needs(&group.ast),
            GroupKind::NonCapturing(flags) if flags.items.is_empty() => {
                Some(needs(&group.ast)?.max(Patterns::Portable))
            }
            _ => None,
        },
        Ast::Alternation(choice) => most(choice.asts.iter().map(needs)),
        Ast::Concat(sequence) => most(sequence.asts.iter().map(needs)),
    }
}

fn class_needs(item: &ClassSetItem) -> Option<Patterns> {
    let verbatim = |literal: &ast::Literal| literal.kind == LiteralKind::Verbatim && literal.c != ']';
    match item {
        ClassSetItem::Literal(literal) => plain_if(verbatim(literal) && is_plain(literal.c)),
        ClassSetItem::Range(range) => {
            plain_if(verbatim(&range.start) && verbatim(&range.end) && (range.start.c..=range.end.c).all(is_plain))
        }
        ClassSetItem::Perl(_) => Some(Patterns::Portable),
        ClassSetItem::Union(union) => most(union.items.iter().map(class_needs)),
        _ => None,
    }
}

/// A grammar matches a pattern against the JSON text, so it may only produce characters that need no escape there.
fn is_plain(character: char) -> bool {
    matches!(character, ' '..='~') && !matches!(character, '"' | '\\')
}

fn size(tree: &Ast) -> u64 {
    let sum = |trees: &[Ast]| trees.iter().map(size).fold(0, u64::saturating_add);
    match tree {
        Ast::Dot(_) | Ast::ClassPerl(_) => 8,
        Ast::ClassUnicode(_) => 300,
        Ast::ClassBracketed(class) => match &class.kind {
            ClassSet::Item(item) => class_size(item) + if class.negated { 8 } else { 1 },
            ClassSet::BinaryOp(_) => 300,
        },
        Ast::Repetition(repeat) => size(&repeat.ast).saturating_mul(match repeat.op.kind {
            RepetitionKind::Range(
                RepetitionRange::Exactly(count) | RepetitionRange::AtLeast(count) | RepetitionRange::Bounded(_, count),
            ) => u64::from(count.max(1)),
            _ => 1,
        }),
        Ast::Group(group) => size(&group.ast),
        Ast::Alternation(choice) => sum(&choice.asts),
        Ast::Concat(sequence) => sum(&sequence.asts),
        _ => 1,
    }
}

fn class_size(item: &ClassSetItem) -> u64 {
    match item {
        ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_) => 300,
        ClassSetItem::Perl(_) => 4,
        ClassSetItem::Literal(literal) => u64::from(!literal.c.is_ascii()),
        ClassSetItem::Range(range) => 8 * u64::from(!range.end.c.is_ascii()),
        ClassSetItem::Union(union) => union.items.iter().map(class_size).sum(),
        _ => 0,
    }
}
