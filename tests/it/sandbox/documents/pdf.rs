use serde_json::json;

use super::{assert_refused, read, view};
use crate::support::{assert_has, assert_lacks};

/// A PDF with one line of text on each page.
pub fn pdf(pages: &[String]) -> Vec<u8> {
    pdf_with(pages, "")
}

/// Each page's dictionary also has `entries`.
fn pdf_with(pages: &[String], entries: &str) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|index| format!("{} 0 R ", 4 + 2 * index)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!(
            "<</Type/Pages/Kids[{kids}]/Count {}/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>>>",
            pages.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".to_owned(),
    ];
    for text in pages {
        let content = format!("BT /F 24 Tf 50 700 Td ({text}) Tj ET");
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R{entries}>>", objects.len() + 2));
        objects.push(format!("<</Length {}>>\nstream\n{content}\nendstream", content.len()));
    }
    let (mut file, mut offsets) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (index, object) in objects.iter().enumerate() {
        offsets += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{offsets}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n").into()
}

fn chapters(count: u32) -> Vec<u8> {
    pdf(&(1..=count).map(|page| format!("Chapter {page}")).collect::<Vec<_>>())
}

#[tokio::test]
async fn a_pdf_is_read_by_page() {
    let book = chapters(200);
    let start = read("book", &book, json!({})).await.unwrap();
    assert!(start.starts_with("PDF, pages 1 to 10 of 200.\n\n--- Page 1 ---\nChapter 1\n"), "{start}");
    assert!(start.ends_with("Chapter 10\n\n[For more, call again with page=11.]"), "{start}");
    let end = read("book", &book, json!({"page": 200, "count": 5})).await.unwrap();
    assert_eq!(end, "PDF, pages 200 to 200 of 200.\n\n--- Page 200 ---\nChapter 200\n");
    assert_refused(read("book", &book, json!({"page": u32::MAX})).await, "the last is page 200");
}

#[tokio::test]
async fn a_page_without_text_says_so_and_keeps_its_number() {
    let text = read("scan.pdf", &pdf(&[String::new(), "Second".into(), String::new()]), json!({})).await.unwrap();
    assert!(text.contains("--- Page 1 ---\n[No text") && text.contains("--- Page 2 ---\nSecond"), "{text}");
    assert!(text.contains("--- Page 3 ---\n[No text") && !text.contains("For more"), "{text}");
}

#[tokio::test]
async fn a_page_is_rendered() {
    let document = pdf(&[String::new(), "Ink".into()]);
    for (page, has_ink) in [(1, false), (2, true)] {
        let picture = view(&document, Some(page)).await.unwrap();
        assert_eq!((picture.media_type, picture.width, picture.height), ("image/png", 1350, 1800));
        assert!(picture.caption.contains(&format!("page {page} of 2")), "{}", picture.caption);
        assert_eq!(image::load_from_memory(&picture.bytes).unwrap().as_bytes().contains(&0), has_ink);
    }
    assert_refused(view(&document, Some(3)).await, "the last is page 2");
}

#[tokio::test]
async fn a_bad_pdf_is_refused_with_its_cause() {
    let locked = include_bytes!("files/locked.pdf");
    assert_refused(read("x.pdf", locked, json!({})).await, "encrypted");
    assert_refused(view(locked, None).await, "encrypted");
    assert_refused(read("x.pdf", &chapters(3)[..200], json!({})).await, "damaged");
    assert_refused(read("x.PDF", b"\0\x01", json!({})).await, "does not start as a PDF");
    assert_refused(read("x.pdf", b"", json!({})).await, "empty");
}

#[tokio::test]
async fn what_a_page_shows_besides_its_text_is_marked() {
    let text = read("plans.pdf", include_bytes!("files/plans.pdf"), json!({})).await.unwrap();
    let pages: Vec<_> = text.split("--- Page ").collect();
    assert_has(
        pages[1],
        "Was ~~$80~~ now $64, or $19^{99} for 10^{6} calls. ~~Free shipping for all~~ underlined words",
    );
    assert_has(pages[1], "{hidden: secret offer}. $80 is the");
    assert_has(pages[1], "{not text, see view_image: marks such as ticks or icons beside \"SSO\"}");
    assert_has(pages[2], "Only text here, bold committee HHH EEE 444 and ~~struck small 1,200~~.");
    assert_lacks(pages[2], "{");
    assert_has(pages[3], "{not text, see view_image: pictures or drawings}");
    assert_has(pages[3], "{link on page 1: https://shop.test/terms}");
}

#[tokio::test]
async fn a_short_document_comes_whole() {
    assert!(read("x", &chapters(12), json!({})).await.unwrap().ends_with("--- Page 12 ---\nChapter 12\n"));
}

#[tokio::test]
async fn lowered_digits_are_marked() {
    let water = "H) Tj /F 14 Tf -6 Ts (2) Tj /F 24 Tf 0 Ts (O".into();
    assert_has(read("x", &pdf(&[water]), json!({})).await.unwrap(), "\nH_{2}O");
}

/// Reads a page with these annotations. Its lines start at x = 50, and stand at y = 700, 650 and so on.
async fn annotated(lines: &[&str], annotations: &[&str], rotation: u32) -> String {
    let all: String = annotations.iter().map(|entries| format!("<</Type/Annot/Subtype{entries}>>")).collect();
    let file = pdf_with(&[lines.join(") Tj 0 -50 Td (")], &format!("/Rotate {rotation}/Annots[{all}]"));
    read("x", &file, json!({})).await.unwrap()
}

#[tokio::test]
async fn annotations_are_read_at_their_words() {
    let annotations = [
        "/Highlight/C[1 1 0]/Rect[48 644 136 670]/QuadPoints[48 670 136 670 48 644 136 644]/T(Ann)/Contents(Too short?)",
        "/StrikeOut/Rect[48 594 80 620]/QuadPoints[48 620 80 620 48 594 80 594]",
        "/Text/Rect[400 695 420 715]/T(Bo)/Contents<FEFF04140430>",
        "/Text/Rect[400 100 420 120]/Contents(See the annex)",
        "/Stamp/Rect[100 300 300 350]/Name/Draft",
        "/Link/Rect[48 694 136 720]",
    ];
    for rotation in [0, 90, 270] {
        let text = annotated(&["30 days to pay", "30 days to cancel", "30 seats"], &annotations, rotation).await;
        assert_has(&text, "\n30 days to pay {comment by Bo: Да}\n");
        assert_has(&text, "\n{highlighted: 30 days} {comment by Ann: Too short?} to cancel\n");
        assert_has(&text, "\n~~30~~ seats\n");
        assert_has(&text, "\n{comment: See the annex}\n{stamp: Draft}");
    }
    assert_has(annotated(&[], &annotations[3..4], 0).await, "its page number.]\n{comment: See the annex}");
}

#[tokio::test]
async fn a_form_is_read_as_it_was_filled_in() {
    let fields = [
        "/Widget/Rect[20 700 36 716]/Parent<</FT/Btn/T(plan)/V/Pro/Ff 32768>>/AS/Off",
        "/Widget/Rect[20 650 36 666]/Parent<</FT/Btn/T(plan)/V/Pro/Ff 32768>>/AS/Pro",
        "/Widget/Rect[200 596 300 620]/FT/Ch/T(country)/V(PE)/Opt[[(CL)(Chile)][(PE)(Peru)]]",
        "/Widget/Rect[200 100 300 120]/FT/Tx/T(margin)/V(14%)/F 2",
        "/Widget/Rect[200 200 300 220]/FT/Tx/T(pin)/V(9911)/Ff 8192",
    ];
    let text = annotated(&["Basic", "Pro", "Country"], &fields, 0).await;
    for part in
        ["{unchecked} Basic", "{checked} Pro", "Peru", "{hidden: {field \"margin\": 14%}}", "{field \"pin\": filled}"]
    {
        assert_has(&text, part);
    }
    assert_lacks(&text, "9911");
}
