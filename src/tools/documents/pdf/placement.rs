//! Writes a page's annotations at the words that they refer to.

use super::annotations::{AnnotationKind, PdfAnnotation};
use super::marks::Token;
use super::raster::PixelBox;

/// Marks `tokens`, which are in the order of `text`. Returns the notes that have no place among them.
pub fn place(
    annotations: &[PdfAnnotation],
    tokens: &mut [Token],
    text: &str,
    locate: impl Fn([f32; 4]) -> PixelBox,
) -> Vec<String> {
    let mut notes = Vec::new();
    // A comment follows the marks around its word, and does not go inside them.
    let mut pinned = Vec::new();
    for PdfAnnotation { kind, note, areas } in annotations {
        let areas: Vec<_> = areas.iter().copied().map(&locate).collect();
        let is_inside = |at: &usize| areas.iter().any(|area| area.contains(&tokens[*at].area));
        let inside: Vec<_> = (0..tokens.len()).filter(is_inside).collect();
        let beside = areas.first().and_then(|area| nearest_on_line(tokens, area));
        match (kind, inside.last(), beside) {
            (AnnotationKind::Markup(label), Some(&last), _) => {
                inside.iter().for_each(|&at| tokens[at].marked = format!("{{{label}: {}}}", tokens[at].marked));
                pinned.push((last, false, note.clone()));
            }
            (AnnotationKind::StrikeOut, Some(&last), _) => {
                // The line may have been seen in the page's image already.
                for at in inside {
                    if !tokens[at].marked.contains("~~") {
                        tokens[at].marked = format!("~~{}~~", tokens[at].marked);
                    }
                }
                pinned.push((last, false, note.clone()));
            }
            (AnnotationKind::Markup(_) | AnnotationKind::StrikeOut, None, _) => {
                let label = if let AnnotationKind::Markup(label) = kind { label } else { "struck" };
                let note = format!("{{{label} in part, see view_image}} {note}").trim_end().to_owned();
                match beside {
                    Some((at, _)) => pinned.push((at, false, note)),
                    None => notes.push(note),
                }
            }
            // A tick is a letter of a symbol font, and would read as 3 or 4.
            (AnnotationKind::TickBox(_), Some(&at), _) if tokens[at].text.chars().count() == 1 => {
                tokens[at].marked = note.clone();
            }
            (AnnotationKind::Field(value), ..)
                if value.split_whitespace().all(|word| text.contains(word)) && !inside.is_empty() => {}
            (AnnotationKind::Pin | AnnotationKind::TickBox(_) | AnnotationKind::Field(_), _, Some((at, is_before))) => {
                pinned.push((at, is_before && !matches!(kind, AnnotationKind::Pin), note.clone()));
            }
            (AnnotationKind::TickBox(name), ..) => notes.push(format!("{{field {name:?}: {note}}}")),
            _ => notes.push(note.clone()),
        }
    }
    for (at, is_before, note) in pinned.into_iter().filter(|(.., note)| !note.is_empty()) {
        let marked = &mut tokens[at].marked;
        *marked = if is_before { format!("{note} {marked}") } else { format!("{marked} {note}") };
    }
    notes.retain(|note| !note.is_empty());
    notes
}

/// The nearest token at the height of `area`, and whether the area comes before it.
fn nearest_on_line(tokens: &[Token], area: &PixelBox) -> Option<(usize, bool)> {
    let ((x, y), on_line) = (area.middle(), |other: &PixelBox| other.top < area.bottom && area.top < other.bottom);
    let distance = |other: &PixelBox| {
        let lines_off = other.middle().1.abs_diff(y) * 2 / other.height().max(1);
        (lines_off, other.left.saturating_sub(x).max(x.saturating_sub(other.right)))
    };
    let candidates = tokens.iter().map(|token| &token.area).enumerate().filter(|(_, other)| on_line(other));
    candidates.min_by_key(|(_, other)| distance(other)).map(|(at, other)| (at, x < other.left))
}
