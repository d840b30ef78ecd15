//! What a PDF page shows that its text does not say: pictures, drawn marks such as ticks, lines through words,
//! raised digits, and words that cannot be seen. A PDF has no markup for these, so they are found by comparing the
//! page's image with the boxes of its words.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::annotations::{AnnotationKind, PdfAnnotation};
use super::placement::place;
use super::raster::{PageImage, PixelBox};

/// A drawn thing up to this many points wide and high is a mark, and a larger one a picture.
const MAX_MARK_POINTS: f32 = 24.0;
/// Smaller ones are bullets, and the corners of boxes.
const MIN_MARK_POINTS: f32 = 6.5;
const MAX_ROWS_NAMED: usize = 12;

/// A word as `pdftotext -bbox` gives it.
pub struct PdfWord {
    pub text: String,
    pub area: PixelBox,
}

/// Words with no space between them, which the page's text has as one.
pub struct Token {
    pub text: String,
    pub marked: String,
    pub area: PixelBox,
}

/// `text` with marks added, for a page whose image has `scale` pixels to a point.
pub fn annotate(text: &str, words: &[PdfWord], annotations: &[PdfAnnotation], image: &PageImage, scale: f32) -> String {
    let turn = turn_to_read(words);
    let upright = |area: PixelBox| turn.map_or(area, |is_clockwise| area.turned(is_clockwise, image));
    let mut tokens = tokens(words, image, upright);
    // The order of the page's text: by line, and then from the left.
    tokens.sort_by_key(|token| token.area.bottom);
    for line in tokens.chunk_by_mut(|a, b| b.area.bottom - a.area.bottom <= a.area.height() / 4) {
        line.sort_by_key(|token| token.area.left);
    }
    let unplaced = place(annotations, &mut tokens, text, |edges| upright(PixelBox::of_points(edges, scale)));
    let (mut text, mut notes) = mark_tokens(text, &tokens);
    notes.extend(unplaced);

    let tick_boxes = annotations.iter().filter(|it| matches!(it.kind, AnnotationKind::TickBox(_)));
    let tick_boxes = tick_boxes.flat_map(|it| &it.areas).map(|edges| PixelBox::of_points(*edges, scale));
    let boxes: Vec<_> = words.iter().map(|word| word.area).chain(tick_boxes).collect();
    let points = |area: &PixelBox| (area.width() as f32 / scale, area.height() as f32 / scale);
    let (mut pictures, mut marks, mut rows) = (0, 0, Vec::new());
    for area in image.drawings(&boxes, scale).into_iter().map(upright) {
        let (width, height) = points(&area);
        if width.min(height) < MIN_MARK_POINTS {
            continue;
        } else if width.max(height) > MAX_MARK_POINTS {
            pictures += 1;
            continue;
        }
        marks += 1;
        let middle = (area.top + area.bottom) / 2;
        let row = tokens.iter().filter(|token| (token.area.top..=token.area.bottom).contains(&middle));
        // Whole words, since a secret that had been cut would not be redacted.
        let row = row.take(4).map(|token| token.text.as_str()).collect::<Vec<_>>().join(" ");
        if !row.is_empty() && !rows.contains(&row) {
            rows.push(row);
        }
    }
    let mut found = Vec::new();
    found.extend((pictures > 0).then(|| "pictures or drawings".to_owned()));
    // The small parts of a chart are not worth naming one by one.
    if marks > 0 && (pictures == 0 || !rows.is_empty()) {
        let named: Vec<_> = rows.iter().take(MAX_ROWS_NAMED).map(|row| format!("{row:?}")).collect();
        let (beside, more) =
            (if rows.is_empty() { "" } else { " beside " }, if rows.len() > named.len() { "…" } else { "" });
        found.push(format!("marks such as ticks or icons{beside}{}{more}", named.join(", ")));
    }
    notes.extend((!found.is_empty()).then(|| format!("{{not text, see view_image: {}}}", found.join("; "))));
    text.extend(notes.iter().flat_map(|note| ["\n", note]));
    text
}

/// For a page that lies on its side, whether it is read by turning it clockwise.
fn turn_to_read(words: &[PdfWord]) -> Option<bool> {
    let long = || words.iter().filter(|word| word.text.len() > 3 && word.text.is_ascii());
    let is_sideways = long().filter(|word| word.area.height() > word.area.width()).count() * 2 > long().count();
    let on_one_line = words.windows(2).filter(|pair| pair[0].area.left == pair[1].area.left);
    let upwards: i64 = on_one_line.map(|pair| if pair[1].area.top < pair[0].area.top { 1 } else { -1 }).sum();
    is_sideways.then_some(upwards > 0)
}

fn tokens(words: &[PdfWord], image: &PageImage, upright: impl Fn(PixelBox) -> PixelBox) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let (mut marked, area) = (marked(word, image), upright(word.area));
        let touches = |before: &PixelBox| {
            area.left.abs_diff(before.right) <= before.height() / 8
                && area.top < before.bottom
                && before.top < area.bottom
        };
        let before = index.checked_sub(1).map(|index| upright(words[index].area)).filter(touches);
        let (Some(token), Some(before)) = (tokens.last_mut(), before) else {
            tokens.push(Token { text: word.text.clone(), marked, area });
            continue;
        };
        if area.height() * 10 < before.height() * 9 && area.bottom + before.height() / 5 < before.bottom {
            marked = format!("^{{{marked}}}");
        } else if area.height() * 10 < before.height() * 9 && area.bottom > before.bottom + before.height() / 16 {
            marked = format!("_{{{marked}}}");
        }
        token.text += &word.text;
        token.marked += &marked;
        token.area.right = area.right;
    }
    tokens
}

/// The word, marked if it is struck or cannot be seen.
fn marked(word: &PdfWord, image: &PageImage) -> String {
    // Punctuation at its ends is often outside the mark. One such character is at most a third of a line wide.
    let start = word.text.len() - word.text.trim_start_matches(['(', '[']).len();
    let core = word.text[start..].trim_end_matches(['.', ',', ';', ':', ')', ']', '!']);
    let (before, after) = (&word.text[..start], &word.text[start + core.len()..]);
    // A word that runs down the page is as wide as a line is high.
    let third = word.area.height().min(word.area.width()) / 3;
    let right = word.area.right.saturating_sub(after.len() * third);
    let area = PixelBox { left: word.area.left + before.len() * third, right, ..word.area };
    // Other scripts have letters that are joined by a line.
    let is_separate = |c: char| c < '\u{530}' || ('\u{2000}'..'\u{20d0}').contains(&c);
    // A single letter may be a symbol font's bullet, which lies outside its box.
    if !core.contains(char::is_alphanumeric) || core.len() == 1 && !core.contains(char::is_numeric) {
        word.text.clone()
    } else if image.is_blank(area) {
        format!("{before}{{hidden: {core}}}{after}")
    } else if core.chars().all(is_separate) && core.chars().count() > 1 && image.has_line_through(area) {
        format!("{before}~~{core}~~{after}")
    } else {
        word.text.clone()
    }
}

/// Writes each token's marks into `text`. Those whose place in it is in doubt are returned as notes.
fn mark_tokens(text: &str, tokens: &[Token]) -> (String, Vec<String>) {
    let mut places: HashMap<&str, Vec<Range<usize>>> = HashMap::new();
    for word in text.split_whitespace() {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        places.entry(word).or_default().push(start..start + word.len());
    }
    let mut alike: HashMap<&str, Vec<&Token>> = HashMap::new();
    tokens.iter().for_each(|token| alike.entry(&token.text).or_default().push(token));

    let (mut edits, mut notes) = (Vec::new(), Vec::new());
    for (word, tokens) in alike {
        let places = places.remove(word).filter(|places| places.len() == tokens.len());
        for (index, token) in tokens.into_iter().enumerate().filter(|(_, t)| t.marked != t.text) {
            let marked = token.marked.clone();
            match &places {
                Some(places) => edits.push((places[index].clone(), marked)),
                None => notes.push(marked),
            }
        }
    }
    edits.sort_by_key(|(place, _)| place.start);
    let (mut marked, mut copied) = (String::new(), 0);
    for (place, replacement) in edits {
        marked.extend([&text[copied..place.start], &replacement]);
        copied = place.end;
    }
    marked += &text[copied..];
    notes.sort();
    notes.dedup();
    let notes = (!notes.is_empty()).then(|| format!("{{on this page: {}}}", notes.join(", ")));
    (join_marks(&marked), notes.into_iter().collect())
}

/// Gives neighbouring words with the same mark one between them.
fn join_marks(text: &str) -> String {
    const LABELS: [&str; 4] = ["hidden", "highlighted", "underlined", "marked for redaction"];
    static RUNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let run = |label| format!(r"\{{{label}: [^{{}}]*\}}([.,;:]? \{{{label}: [^{{}}]*\}})+");
        LABELS.map(|label| Regex::new(&run(label)).expect("a valid pattern"))
    });
    let joined = LABELS.iter().zip(&*RUNS).fold(text.to_owned(), |text, (label, runs)| {
        let start = format!("{{{label}: ");
        runs.replace_all(&text, |run: &Captures| format!("{start}{}}}", run[0].replace(&start, "").replace('}', "")))
            .into()
    });
    joined.replace("~~ ~~", " ")
}
