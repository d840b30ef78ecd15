//! What has been added to a PDF's pages: comments, marked words, stamps and filled-in forms. Poppler's tools do not
//! list these, so the converter reads them from the file.

use hayro_syntax::Pdf;
use hayro_syntax::object::{Array, Dict, Name, Object, Rect};
use hayro_syntax::page::{Page, Rotation};
use serde::{Deserialize, Serialize};

use crate::tools::documents::Unreadable;
use crate::tools::documents::converter::damaged;

/// Bits of an annotation's flags.
const NOT_SHOWN: u32 = 1 << 1 | 1 << 5;
/// Bits of a field's flags.
const PASSWORD: u32 = 1 << 13;
const PUSH_BUTTON: u32 = 1 << 16;
/// A field's parents can form a circle.
const MAX_FIELD_DEPTH: usize = 16;
/// Each area of each annotation is compared with every word of its page.
const MAX_ON_PAGE: usize = 1000;
const MAX_AREAS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct PdfAnnotation {
    pub kind: AnnotationKind,
    /// What it says, as marks. Empty if it says nothing.
    pub note: String,
    /// Left, top, right and bottom, in points from the top left of the page as it is shown.
    pub areas: Vec<[f32; 4]>,
}

#[derive(Serialize, Deserialize)]
pub enum AnnotationKind {
    /// It marks the words in its areas with this label.
    Markup(String),
    StrikeOut,
    /// It belongs to the line that it stands on.
    Pin,
    /// A tick box or a radio button, and the name of its field.
    TickBox(String),
    /// A field with this value, which is a part of the page's text if the field is drawn.
    Field(String),
    /// It stands by itself.
    Apart,
}

/// The annotations of `count` pages from `first`, page by page.
pub fn read(file: Vec<u8>, first: u32, count: u32) -> Result<Vec<Vec<PdfAnnotation>>, Unreadable> {
    let pdf = Pdf::new(file).map_err(damaged)?;
    let of_page = |page: &Page| {
        let all = page.raw().get::<Array>("Annots");
        let mut all = all.iter().flat_map(Array::filter_iter).filter_map(|entry| annotation(&entry, page));
        let mut kept: Vec<_> = all.by_ref().take(MAX_ON_PAGE).collect();
        let note = "{more annotations left out, see view_image}".into();
        kept.extend(all.next().map(|next| PdfAnnotation { kind: AnnotationKind::Apart, note, ..next }));
        kept
    };
    Ok(pdf.pages().iter().skip(first as usize - 1).take(count as usize).map(of_page).collect())
}

fn annotation(entry: &Dict, page: &Page) -> Option<PdfAnnotation> {
    let text = |key| entry.get(key).and_then(text_of);
    let by = text("T").map(|author| format!(" by {author}")).unwrap_or_default();
    let mark = |label: &str, content: Option<String>| match content {
        Some(content) => format!("{{{label}{by}: {content}}}"),
        None => format!("{{{label}{by}}}"),
    };
    let comment = |label| text("Contents").map(|content| mark(label, Some(content))).unwrap_or_default();
    let markup = |label: &str| (AnnotationKind::Markup(label.into()), comment("comment"));
    let (mut kind, mut note) = match entry.get::<Name>("Subtype")?.as_str() {
        "Link" | "Popup" | "PrinterMark" | "TrapNet" => return None,
        "Widget" => field(entry)?,
        "Highlight" => markup("highlighted"),
        "Underline" | "Squiggly" => markup("underlined"),
        "Redact" => markup("marked for redaction"),
        "StrikeOut" => (AnnotationKind::StrikeOut, comment("comment")),
        "Text" if entry.contains_key("IRT") => (AnnotationKind::Pin, comment("reply")),
        "Text" => (AnnotationKind::Pin, comment("comment")),
        "Caret" => (AnnotationKind::Pin, mark("inserted", text("Contents"))),
        "Ink" | "Line" | "Square" | "Circle" | "Polygon" | "PolyLine" => {
            (AnnotationKind::Pin, mark("drawing", text("Contents")))
        }
        "FreeText" => (AnnotationKind::Apart, mark("text box", text("Contents"))),
        "Stamp" => (AnnotationKind::Apart, mark("stamp", text("Contents").or_else(|| text("Name")))),
        "FileAttachment" => {
            let name = entry.get::<Dict>("FS").and_then(|file| file.get("UF").or_else(|| file.get("F")));
            (AnnotationKind::Apart, mark("attached file, not read", name.and_then(text_of).or_else(|| text("FS"))))
        }
        _ => (AnnotationKind::Apart, mark("annotation, not read", text("Contents"))),
    };
    if entry.get::<u32>("F").unwrap_or(0) & NOT_SHOWN != 0 {
        if note.is_empty() || matches!(kind, AnnotationKind::TickBox(_)) {
            return None;
        }
        (kind, note) = (AnnotationKind::Apart, format!("{{hidden: {note}}}"));
    }
    Some(PdfAnnotation { kind, note, areas: areas(entry, page) })
}

/// `None` for a field that holds nothing.
fn field(widget: &Dict) -> Option<(AnnotationKind, String)> {
    let flags = inherited::<u32>(widget, "Ff").unwrap_or(0);
    let name = ["TU", "T"].into_iter().find_map(|key| text_of(inherited(widget, key)?)).unwrap_or_default();
    match inherited::<Name>(widget, "FT")?.as_str() {
        "Btn" if flags & PUSH_BUTTON != 0 => None,
        "Btn" => {
            // The buttons of a group share one value, and each has its own state.
            let state = widget.get::<Name>("AS").or_else(|| inherited(widget, "V"));
            let is_on = state.is_some_and(|state| !matches!(state.as_str(), "Off" | ""));
            Some((AnnotationKind::TickBox(name), if is_on { "{checked}" } else { "{unchecked}" }.into()))
        }
        "Sig" => inherited::<Dict>(widget, "V").map(|_| (AnnotationKind::Pin, "{signature, not verified}".into())),
        _ => {
            let value = text_of(inherited(widget, "V")?)?;
            let value =
                if flags & PASSWORD == 0 { shown_option(widget, &value).unwrap_or(value) } else { "filled".into() };
            Some((AnnotationKind::Field(value.clone()), format!("{{field {name:?}: {value}}}")))
        }
    }
}

/// A list can store `PE` for the option that it shows as `Peru`.
fn shown_option(widget: &Dict, stored: &str) -> Option<String> {
    inherited::<Array>(widget, "Opt")?.filter_iter::<Array>().find_map(|option| {
        let mut pair = option.iter::<Object>().map(text_of);
        (pair.next()?? == stored).then(|| pair.next()?)?
    })
}

fn inherited<'a, T: TryFrom<Object<'a>>>(widget: &Dict<'a>, key: &str) -> Option<T> {
    let fields = std::iter::successors(Some(widget.clone()), |field| field.get("Parent"));
    fields.take(MAX_FIELD_DEPTH).find_map(|field| field.get::<Object>(key))?.try_into().ok()
}

/// On one line. `None` if it is blank.
fn text_of(object: Object) -> Option<String> {
    let text = match object {
        Object::String(string) => decode(string.as_bytes()),
        Object::Stream(stream) => decode(&stream.decoded().ok()?),
        Object::Name(name) => name.as_str().into(),
        Object::Array(all) => {
            let strings = all.filter_iter::<hayro_syntax::object::String>();
            strings.map(|string| decode(string.as_bytes())).collect::<Vec<_>>().join("; ")
        }
        _ => return None,
    };
    Some(text.replace(['\r', '\n', '\0'], " ").trim().to_owned()).filter(|text| !text.is_empty())
}

/// A text string has a byte-order mark, or else is in PDFDocEncoding.
fn decode(bytes: &[u8]) -> String {
    /// Where that differs from Latin-1, from 0x80 on.
    const SPECIAL: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";
    let letter =
        |byte: &u8| byte.checked_sub(0x80).and_then(|at| SPECIAL.chars().nth(at.into())).unwrap_or((*byte).into());
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into(),
        None => bytes.iter().map(letter).collect(),
    }
}

/// Marked words have an area for each line.
fn areas(entry: &Dict, page: &Page) -> Vec<[f32; 4]> {
    let media = page.media_box();
    let shown = |x: f64, y: f64| match page.rotation() {
        Rotation::None => (x - media.x0, media.y1 - y),
        Rotation::Horizontal => (y - media.y0, x - media.x0),
        Rotation::Flipped => (media.x1 - x, y - media.y0),
        Rotation::FlippedHorizontal => (media.y1 - y, media.x1 - x),
    };
    let bounds = |corners: &[f64]| {
        let points = corners.chunks_exact(2).map(|point| shown(point[0], point[1]));
        let none = [f64::MAX, f64::MAX, f64::MIN, f64::MIN];
        let edges = points
            .fold(none, |[left, top, right, bottom], (x, y)| [left.min(x), top.min(y), right.max(x), bottom.max(y)]);
        edges.map(|edge| edge as f32)
    };
    match entry.get::<Vec<f64>>("QuadPoints").filter(|points| (8..=8 * MAX_AREAS).contains(&points.len())) {
        Some(points) => points.chunks_exact(8).map(bounds).collect(),
        None => entry.get("Rect").map(|Rect { x0, y0, x1, y1 }| bounds(&[x0, y0, x1, y1])).into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_strings_are_decoded() {
        assert_eq!(decode(b"\xa05 \x84 caf\xe9"), "€5 — café");
        assert_eq!(decode(b"\xfe\xff\x04\x14\x04\x30"), "Да");
    }
}
