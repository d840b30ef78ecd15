use std::io::{Cursor, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::pdf::pdf;
use super::{assert_refused, read, rows, session};
use crate::support::assert_has;

fn email() -> String {
    let invoice = BASE64_STANDARD.encode(pdf(&["Total 42".into()]));
    format!(
        "From: =?UTF-8?Q?J=C3=BCrgen?= <j@shop.test>\nTo: a@shop.test, Bo <b@shop.test>\nSubject: Offer\n\
         Date: Fri, 1 Mar 2024 14:30:00 +0100\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=a\n\n\
         --a\nContent-Type: multipart/alternative; boundary=b\n\n--b\nContent-Type: text/plain\n\n80 64\n\
         --b\nContent-Type: text/html; charset=iso-8859-15\nContent-Transfer-Encoding: quoted-printable\n\n\
         <del>80</del> 64 =A4\n--b--\n\
         --a\nContent-Type: application/pdf; name=invoice.pdf\nContent-Transfer-Encoding: base64\n\n{invoice}\n\
         --a\nContent-Type: message/rfc822\n\nFrom: c@shop.test\nContent-Type: multipart/mixed; boundary=c\n\n\
         --c\n\nEarlier\n--c\nContent-Type: text/csv\nContent-Disposition: attachment; filename=a.csv\n\nzip;n\n02134;1\n--c--\n\
         --a--\n"
    )
}

#[tokio::test]
async fn an_email_is_read_with_its_attachments_however_it_was_saved() {
    let text = read("message", email().as_bytes(), json!({})).await.unwrap();
    let head = "From: Jürgen <j@shop.test>\nTo: a@shop.test, Bo <b@shop.test>\nDate: 2024-03-01T14:30:00+01:00\n\
        Subject: Offer\n\n~~80~~ 64 €\n{attachment 1: invoice.pdf, ";
    assert!(text.starts_with(head), "{text}");
    assert_has(&text, "{attached message}\nFrom: c@shop.test\n\nEarlier\n{attachment 2: a.csv, 13 bytes}");
    assert_has(&text, "--- Attachment 1: invoice.pdf ---\nPDF, pages 1 to 1 of 1.\n\n--- Page 1 ---\nTotal 42");
    assert!(text.ends_with("--- Attachment 2: a.csv ---\nzip;n\n02134;1"), "{text}");
    let windows = format!("\u{feff}\r\n{}", email().replace('\n', "\r\n"));
    assert_eq!(read("m.EML", windows.as_bytes(), json!({})).await.unwrap(), text.replace("13 bytes", "14 bytes"));
}

#[tokio::test]
async fn an_attachment_can_be_chosen_and_saved() {
    let calls = [
        ("read_file", json!({"path": "m.eml", "attachment": 1, "saveAs": "invoice.pdf"})),
        ("read_file", json!({"path": "invoice.pdf"})),
        ("read_file", json!({"path": "m.eml", "attachment": 3})),
    ];
    let (mut results, _) = session(&[("m.eml", email().as_bytes())], json!({}), &calls).await;
    assert_refused(results.remove(2), "the email has 2");
    assert_has(results.remove(1).unwrap(), "Total 42");
    assert_eq!(rows(email().as_bytes(), json!({"attachment": 2})).await.unwrap(), json!([{"zip": "02134", "n": "1"}]));
}

#[tokio::test]
async fn text_without_a_charset_is_read_as_it_was_written_and_saved_as_it_was_sent() {
    let message = "From: a@shop.test\nContent-Type: multipart/mixed; boundary=a\n\n\
        --a\nContent-Transfer-Encoding: quoted-printable\n\nLe caf=E9 est pr=EAt\n\
        --a\nContent-Type: text/csv; name=a.csv\nContent-Disposition: attachment\nContent-Transfer-Encoding: base64\n\n\
        UmVu6TtjYWbpDQo=\n--a--\n";
    let calls = [
        ("read_file", json!({"path": "m.eml"})),
        ("read_file", json!({"path": "m.eml", "attachment": 1, "saveAs": "a.csv"})),
        ("run_shell", json!({"command": "base64 a.csv"})),
    ];
    let (results, _) = session(&[("m.eml", message.as_bytes())], json!({}), &calls).await;
    for (index, part) in [(0, "Le café est prêt"), (0, "René;café"), (2, "UmVu6TtjYWbpDQo=")] {
        assert_has(results[index].as_ref().unwrap(), part);
    }
}

#[tokio::test]
async fn an_outlook_message_is_read_with_its_attachments() {
    let mut file = cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    file.create_storage("__attach_version1.0_#00000000").unwrap();
    for (name, content) in [
        ("__properties_version1.0", vec![0; 32]),
        ("__substg1.0_0037001F", utf16("Köln")),
        ("__substg1.0_1000001F", utf16("See the list.")),
        ("__attach_version1.0_#00000000/__substg1.0_3707001F", utf16("list.txt")),
        ("__attach_version1.0_#00000000/__substg1.0_37010102", b"boots".to_vec()),
    ] {
        file.create_stream(name).unwrap().write_all(&content).unwrap();
    }
    let expected =
        "Subject: Köln\n\nSee the list.\n{attachment 1: list.txt, 5 bytes}\n\n--- Attachment 1: list.txt ---\nboots";
    assert_eq!(read("x", &file.into_inner().into_inner(), json!({})).await.unwrap(), expected);
}
