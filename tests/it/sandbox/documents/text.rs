use serde_json::json;

use super::{assert_refused, read};

#[tokio::test]
async fn text_reads_the_same_however_it_was_saved() {
    let clean = "name;city\nJürgen Müller;Köln\nRené;Besançon\n";
    let windows = clean.replace('\n', "\r\n");
    let saved = [
        clean.as_bytes().to_vec(),
        clean.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{windows}").into_bytes(),
        format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(&windows).0.into_owned(),
    ];
    for bytes in saved {
        assert_eq!(read("people.csv", &bytes, json!({})).await.unwrap(), clean);
    }
}

#[tokio::test]
async fn lines_can_be_chosen_and_a_very_long_text_comes_in_portions() {
    let middle = read("a.txt", b"a\nb\nc\nd", json!({"row": 2, "count": 2})).await.unwrap();
    assert_eq!(middle, "Lines 2 to 3 of 4.\nb\nc\n[For more, call again with row=4.]");
    assert_eq!(read("a.txt", b"", json!({"count": 5})).await.unwrap(), "[The file is empty.]");
    assert_refused(read("a.txt", b"a\n", json!({"row": 2})).await, "the last is line 1");
    let long = read("a.log", "123456789\n".repeat(100_000).as_bytes(), json!({})).await.unwrap();
    assert!(long.starts_with("Lines 1 to 1600 of 100000.\n") && long.ends_with("row=1601.]"));
}

#[tokio::test]
async fn content_decides_what_a_file_is() {
    let page = read("report.pdf", b"<h1>Sign in</h1>", json!({})).await.unwrap();
    assert_eq!(page, "[This is plain text, not the PDF file that it is said to be.]\n<h1>Sign in</h1>");
    for text in ["BMW,Munich", "See %PDF-1.7 in the header", "PK,Pakistan"] {
        assert_eq!(read("notes.txt", text.as_bytes(), json!({})).await.unwrap(), text);
    }
    assert_refused(read("a.txt", b"\x89PNG\r\n\x1a\n", json!({})).await, "view_image");
    assert_refused(read("a.txt", b"\x7fELF\0\0", json!({})).await, "binary");
}
