//! Plain text, CSV included, in whatever encoding and line ends it was saved with.

use std::borrow::Cow;

use super::converter::damaged;
use super::{MAX_READ_BYTES, Selection, SourceFile, Unreadable};
use crate::session::Redactor;
use crate::session::text::decode;
use crate::view;

/// A text up to this long is returned whole. If that is too long to show, the transcript shows its head and tail.
const MAX_UNCUT_BYTES: usize = 500_000;

/// The selected lines of a text file. It blocks.
pub fn read(file: &SourceFile, redactor: &Redactor, selection: &Selection) -> Result<String, Unreadable> {
    let text = decoded(&file.bytes, file.charset()).map(|text| redactor.text(text.into_owned()));
    let Some(declared) = file.declared_format().map(str::to_uppercase) else { return lines(&text?, selection) };
    match text {
        _ if file.bytes.is_empty() => Err(Unreadable(format!("The {declared} file is empty: it has 0 bytes."))),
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
             Text, PDF, XLSX, XLS, ODS, DOCX, PPTX, EPUB, EML and MSG can be read; convert anything else first.",
            bytes.len()
        )));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

/// All of `text`, unless some lines were asked for or it is very long.
pub fn lines(text: &str, selection: &Selection) -> Result<String, Unreadable> {
    let first = selection.first_row() as usize;
    if first == 1 && selection.count().is_none() && text.len() <= MAX_UNCUT_BYTES {
        return Ok(text.into());
    }
    let (total, mut shown, mut taken) = (text.lines().count(), String::new(), 0);
    if first > total.max(1) {
        return Err(Unreadable(format!("There is no line {first}: the last is line {total}.")));
    }
    let limit = selection.byte_limit(text.len());
    for line in text.split_inclusive('\n').skip(first - 1) {
        if taken > 0 && shown.len() + line.len() > MAX_READ_BYTES {
            break;
        }
        shown.push_str(line);
        taken += 1;
        if selection.count() == Some(taken) || shown.len() >= limit {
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

/// The selected part of a converted document, which is cut so that no table loses its header.
pub fn part(text: &str, selection: &Selection) -> Result<String, Unreadable> {
    if selection.first_row() > 1 || selection.count().is_some() && selection.page.is_none() {
        return lines(text, selection);
    }
    let (parts, number) = (view::parts(text, view::PART_BYTES), selection.page.unwrap_or(1).max(1) as usize);
    match (parts.get(number - 1), parts.len()) {
        (None, last) => Err(Unreadable(format!("There is no page {number}: the last is page {last}."))),
        (Some(part), 1) => Ok(part.clone()),
        (Some(part), last) if number == last => Ok(format!("Part {number} of {last}.\n{part}")),
        (Some(part), last) => {
            Ok(format!("Part {number} of {last}.\n{part}\n[For more, call again with page={}.]", number + 1))
        }
    }
}
