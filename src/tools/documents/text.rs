//! Plain text, CSV included, in whatever encoding and line ends it was saved with.

use std::borrow::Cow;

use super::converter::damaged;
use super::{MAX_READ_BYTES, Selection, SourceFile, Unreadable};
use crate::session::text::decode;

pub async fn read(document: &SourceFile<'_>, selection: &Selection) -> Result<String, Unreadable> {
    let charset = document.charset();
    let (bytes, declared, selection) = (document.bytes.clone(), document.declared_format(), selection.clone());
    let work = move || plain(&bytes, charset.as_deref(), declared, &selection);
    tokio::task::spawn_blocking(work).await.map_err(|error| Unreadable(error.to_string()))?
}

fn plain(
    bytes: &[u8],
    charset: Option<&str>,
    declared: Option<&str>,
    selection: &Selection,
) -> Result<String, Unreadable> {
    let Some(declared) = declared.map(str::to_uppercase) else { return lines(&decoded(bytes, charset)?, selection) };
    match decoded(bytes, charset) {
        _ if bytes.is_empty() => Err(Unreadable(format!("The {declared} file is empty: it has 0 bytes."))),
        Ok(text) => Ok(format!(
            "[This is plain text, not the {declared} file that it is said to be.]\n{}",
            lines(&text, selection)?
        )),
        Err(_) => Err(damaged(format!("it does not start as a {declared} file does"))),
    }
}

/// Bytes as text with Unix line ends, unless they are binary.
pub fn decoded<'a>(bytes: &'a [u8], charset: Option<&str>) -> Result<Cow<'a, str>, Unreadable> {
    let text = decode(bytes, charset);
    // A stray NUL does not spoil a text, but one byte in 256 of compressed data is NUL.
    if memchr::memchr_iter(0, text.as_bytes()).count() * 2000 > bytes.len() {
        return Err(Unreadable(format!(
            "The file ({} bytes) has NUL bytes, so it is binary, or UTF-16 without a byte-order mark. \
             Text, PDF, XLSX, XLS, ODS, DOCX and PPTX can be read; convert anything else first.",
            bytes.len()
        )));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

/// All of `text`, unless some lines were asked for or it is very long.
pub fn lines(text: &str, selection: &Selection) -> Result<String, Unreadable> {
    let first = selection.first_row() as usize;
    if first == 1 && selection.count.is_none() && text.len() <= MAX_READ_BYTES {
        return Ok(text.into());
    }
    let (total, mut shown, mut taken) = (text.lines().count(), String::new(), 0);
    if first > total.max(1) {
        return Err(Unreadable(format!("There is no line {first}: the last is line {total}.")));
    }
    for line in text.split_inclusive('\n').skip(first - 1) {
        shown.push_str(line);
        taken += 1;
        if selection.is_full(taken, shown.len()) {
            break;
        }
    }
    let last = first + taken - 1;
    Ok(match (first, last < total) {
        (1, false) => shown,
        (_, false) => format!("Lines {first} to {last} of {total}.\n{shown}"),
        (_, true) => {
            format!("Lines {first} to {last} of {total}.\n{shown}[For more, call again with row={}.]", last + 1)
        }
    })
}
