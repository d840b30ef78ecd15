//! A file to be read, and what its content says that it is.

use bytes::Bytes;
use mime::Mime;
use url::Url;

use super::mail;

#[derive(Clone)]
pub struct SourceFile {
    pub bytes: Bytes,
    /// A path, the path of a URL, or an attachment's name.
    pub name: String,
    /// The `Content-Type` header, if there was one.
    pub media_type: Option<Mime>,
    /// Where it was fetched from, after any redirects.
    pub url: Option<Url>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Pdf,
    /// A ZIP archive or a compound file.
    Office,
    Picture,
    Rtf,
    Mail,
    Page,
    Other,
}

impl SourceFile {
    pub fn named(name: &str, bytes: Bytes) -> Self {
        Self { bytes, name: name.into(), media_type: None, url: None }
    }

    /// Decided by content, since names and headers are often wrong.
    pub(super) fn kind(&self) -> FileKind {
        let start = &self.bytes[..self.bytes.len().min(1024)];
        // A PDF may have other bytes before its header.
        let late_header = || self.declared_format() == Some("pdf") && memchr::memmem::find(start, b"%PDF-").is_some();
        let declared = self.media_type.as_ref().map(Mime::essence_str);
        let looks_like_page =
            || self.url.is_some() && (self.starts_with("<!doctype html") || self.starts_with("<html"));
        if start.starts_with(b"%PDF-") || late_header() {
            FileKind::Pdf
        } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xD0\xCF\x11\xE0") {
            FileKind::Office
        } else if image::guess_format(start).is_ok_and(|format| format.reading_enabled()) {
            FileKind::Picture
        } else if self.starts_with("{\\rtf") {
            FileKind::Rtf
        } else if self.has_extension("eml") || declared == Some("message/rfc822") || mail::has_mail_headers(&self.bytes)
        {
            FileKind::Mail
        } else if self.declared_format() == Some("xls")
            && ["<!doctype html", "<html", "<table"].iter().any(|tag| self.starts_with(tag))
        {
            // Many sites export a table as HTML under this name, and Excel opens it.
            FileKind::Page
        } else if declared
            .map_or_else(looks_like_page, |declared| matches!(declared, "text/html" | "application/xhtml+xml"))
        {
            FileKind::Page
        } else {
            FileKind::Other
        }
    }

    /// Whether a browser would show this as a web page. An HTML file in the workspace is read as its source.
    pub fn is_page(&self) -> bool {
        self.kind() == FileKind::Page
    }

    /// In any letter case, and after any byte-order mark and blank lines.
    pub(super) fn starts_with(&self, mark: &str) -> bool {
        let start = self.bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.bytes).trim_ascii_start();
        start.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark.as_bytes()))
    }

    fn has_extension(&self, wanted: &str) -> bool {
        self.name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case(wanted))
    }

    pub(super) fn charset(&self) -> Option<&str> {
        self.media_type.as_ref()?.get_param(mime::CHARSET).map(|charset| charset.as_str())
    }

    /// The binary format that the name or header says this is.
    pub(super) fn declared_format(&self) -> Option<&'static str> {
        let declared = self.media_type.as_ref().map(Mime::essence_str);
        let is_declared = |format| declared.is_some() && mime_guess::from_ext(format).first_raw() == declared;
        ["pdf", "xlsx", "xls", "ods", "docx", "pptx"]
            .into_iter()
            .find(|format| self.has_extension(format) || is_declared(format))
    }
}
