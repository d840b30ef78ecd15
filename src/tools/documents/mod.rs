//! Converts files for a model: documents to text, pictures to a PNG or JPEG of bounded size.
//!
//! All but plain text is parsed in a child process, so a file that crashes its parser fails only one call.

mod cells;
mod converter;
mod html;
mod pdf;
mod picture;
mod tables;
mod text;
pub(super) mod view_image;
mod workbook;

use bytes::Bytes;
use mime::Mime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub use converter::converter_main;

use self::converter::Conversion;
use self::picture::ModelImage;
use crate::sandbox::Sandbox;

/// The largest file that is read.
pub const MAX_BYTES: u64 = 32 << 20;
/// Roughly the text that one call returns without a `count`. It is small enough not to be clipped.
const DEFAULT_READ_BYTES: usize = 16_000;
/// The most text that one call returns.
const MAX_READ_BYTES: usize = 500_000;

/// Why a file cannot be read, in words for the model.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

/// Which part of a document to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// PDF: the first page to read, from 1.
    pub page: Option<u32>,
    /// Spreadsheet: the sheet's name.
    pub sheet: Option<String>,
    /// Spreadsheet or text: the first row or line to read, from 1.
    pub row: Option<u32>,
    /// How many pages, rows or lines.
    pub count: Option<u32>,
}

impl Selection {
    fn first_row(&self) -> u32 {
        self.row.unwrap_or(1).max(1)
    }

    /// Whether the call should stop after `taken` pages or rows that total `bytes`.
    fn is_full(&self, taken: usize, bytes: usize) -> bool {
        match self.count.filter(|&count| count > 0) {
            Some(count) => taken >= count as usize || bytes >= MAX_READ_BYTES,
            None => bytes >= DEFAULT_READ_BYTES,
        }
    }
}

pub struct SourceFile<'a> {
    pub bytes: Bytes,
    /// A path or the path of a URL.
    pub name: &'a str,
    /// The `Content-Type` header, if there was one.
    pub media_type: Option<&'a Mime>,
}

enum FileKind {
    Pdf,
    Office,
    Picture,
    Other,
}

impl SourceFile<'_> {
    /// Decided by content, since names and headers are often wrong.
    fn kind(&self) -> FileKind {
        let start = &self.bytes[..self.bytes.len().min(1024)];
        // A PDF may have other bytes before its header.
        let late_header = || self.declared_format() == Some("pdf") && memchr::memmem::find(start, b"%PDF-").is_some();
        if start.starts_with(b"%PDF-") || late_header() {
            FileKind::Pdf
        } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xD0\xCF\x11\xE0") {
            FileKind::Office
        } else if image::guess_format(start).is_ok_and(|format| format.reading_enabled()) {
            FileKind::Picture
        } else {
            FileKind::Other
        }
    }

    fn charset(&self) -> Option<String> {
        self.media_type?.get_param(mime::CHARSET).map(|charset| charset.to_string())
    }

    /// Whether a browser would show this download as a web page.
    pub fn is_page(&self) -> bool {
        let start = self.bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.bytes).trim_ascii_start();
        let starts_with = |mark: &[u8]| start.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark));
        let is_html = match self.media_type {
            Some(declared) => matches!(declared.essence_str(), "text/html" | "application/xhtml+xml"),
            None => starts_with(b"<!doctype html") || starts_with(b"<html"),
        };
        is_html && matches!(self.kind(), FileKind::Other)
    }

    /// The binary format that the name or header says this is.
    fn declared_format(&self) -> Option<&'static str> {
        let extension = self.name.rsplit_once('.').map_or("", |(_, extension)| extension);
        ["pdf", "xlsx", "xls", "ods", "docx", "pptx"].into_iter().find(|format| {
            let is_declared =
                |declared: &Mime| mime_guess::from_ext(format).first_raw() == Some(declared.essence_str());
            extension.eq_ignore_ascii_case(format) || self.media_type.is_some_and(is_declared)
        })
    }
}

/// One part of a document as text, which says what else there is and how to ask for it.
pub async fn read(sandbox: &Sandbox, document: SourceFile<'_>, selection: &Selection) -> Result<String, Unreadable> {
    match document.kind() {
        FileKind::Pdf => pdf::read(sandbox, document.bytes, selection).await,
        FileKind::Office => {
            let text = converter::run(sandbox, &Conversion::Office(selection.clone()), document.bytes).await?;
            Ok(String::from_utf8_lossy(&text).into_owned())
        }
        FileKind::Picture => Err(Unreadable("This is a picture. Look at it with view_image.".into())),
        FileKind::Other => text::read(&document, selection).await,
    }
}

/// A web page as Markdown: the chosen part, and how many bytes the whole has.
pub async fn read_page(
    sandbox: &Sandbox,
    page: SourceFile<'_>,
    url: Url,
    selection: &Selection,
) -> Result<(String, usize), Unreadable> {
    let markdown = converter::run(sandbox, &Conversion::Page { url, charset: page.charset() }, page.bytes).await?;
    Ok((text::lines(&String::from_utf8_lossy(&markdown), selection)?, markdown.len()))
}

/// A picture, or one page of a PDF, fit for a model.
pub async fn view(sandbox: &Sandbox, document: SourceFile<'_>, page: Option<u32>) -> Result<ModelImage, Unreadable> {
    match document.kind() {
        FileKind::Pdf => pdf::render(sandbox, document.bytes, page.unwrap_or(1).max(1)).await,
        FileKind::Picture => ModelImage::new(converter::run(sandbox, &Conversion::Picture, document.bytes).await?),
        FileKind::Office | FileKind::Other => Err(Unreadable(
            "This is not a PNG, JPEG, GIF, WebP or PDF file. Read a document with read_file or fetch_url; \
             see a web page or an SVG in the browser."
                .into(),
        )),
    }
}
