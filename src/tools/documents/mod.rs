//! Converts files for a model: documents to text or JSON rows, pictures to a PNG or JPEG of bounded size.
//!
//! Two inputs that mean different things to a person must not read the same, and whatever is left out is marked.
//! All but plain text is parsed in a child process, so a file that crashes its parser fails only one call.

mod case;
mod colour;
mod converter;
mod mail;
mod nodes;
mod office;
mod package;
mod pdf;
mod picture;
mod rows;
mod selection;
mod sheets;
mod source;
mod text;
pub(super) mod view_image;
mod web;
mod xml;

use std::fmt::Write;

use bytes::Bytes;

pub use self::converter::converter_main;
use self::converter::{Conversion, Converted, convert};
use self::picture::ModelImage;
pub use self::selection::Selection;
use self::source::FileKind;
pub use self::source::SourceFile;
use super::{Context, ToolError};
use crate::sandbox::Sandbox;
use crate::session::text::decode;

/// The largest file that is read.
pub const MAX_BYTES: u64 = 32 << 20;
/// About the most text that one call returns: 25,000 tokens.
const MAX_READ_BYTES: usize = 100_000;
/// How many of an email's attachments are read along with it.
const MAX_ATTACHMENTS_READ: usize = 10;

/// Why a file cannot be read, in words for the model.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

/// What a call got from a file. Nothing has been saved yet.
#[derive(Default)]
pub struct Reading {
    /// The selected part, which says what else there is and how to ask for it.
    pub text: String,
    /// How many bytes of text a web page shows.
    pub page_bytes: Option<usize>,
    /// A web page that shows nothing until its scripts have run.
    pub is_stub: bool,
    to_save: Option<Bytes>,
    save_note: String,
}

impl Reading {
    /// Saves what was to be saved, and returns the tool's result.
    pub async fn answer(self, cx: &Context, selection: &Selection) -> Result<String, ToolError> {
        match (selection.save_path(), self.to_save) {
            (None, _) => Ok(self.text),
            (Some(_), None) => Err(format!("Nothing was saved. {}", self.save_note).into()),
            (Some(path), Some(bytes)) => {
                Ok(format!("{}\n{}", cx.save_as(path, bytes).await?, self.save_note).trim_end().into())
            }
        }
    }
}

pub async fn read(cx: &Context, mut file: SourceFile, selection: &Selection) -> Result<Reading, Unreadable> {
    // Models fill in arguments that do not apply, so this one is ignored for anything but an email.
    if let Some(number) = selection.attachment.filter(|&number| number > 0)
        && let Some(mut attachments) = attachments(cx, &file).await?
    {
        let (index, count) = (number as usize - 1, attachments.len());
        if index >= count {
            return Err(Unreadable(format!("There is no attachment {number}: the email has {count}.")));
        }
        file = attachments.swap_remove(index);
    }
    let is_json = file.starts_with("{") || file.starts_with("[");
    if selection.save_path().is_some() && (!selection.wants_rows() || is_json && file.kind() == FileKind::Other) {
        // A page is read all the same, so that a sign-in form is not saved in place of a download.
        let page = if file.is_page() { web::read(cx, &file, selection).await? } else { Converted::default() };
        let (length, bytes) = (file.bytes.len(), without_secrets(cx, file).await?);
        let notes = [
            page.is_stub.then_some("It is a stub that its scripts fill in, which only a browser can run."),
            (bytes.len() != length).then_some("A secret in it was redacted, and it is now UTF-8."),
        ];
        let (to_save, save_note) = (Some(bytes), notes.into_iter().flatten().collect::<Vec<_>>().join(" "));
        return Ok(Reading { text: page.text, page_bytes: page.page_bytes, to_save, save_note, ..Reading::default() });
    }
    let (mut reading, attachments) = read_one(cx, file, selection).await?;
    if selection.save_path().is_none() && selection.page.unwrap_or(1) <= 1 && selection.first_row() == 1 {
        append_attachments(cx, &mut reading.text, attachments).await;
    }
    Ok(reading)
}

/// Also returns the file's attachments.
async fn read_one(
    cx: &Context,
    file: SourceFile,
    selection: &Selection,
) -> Result<(Reading, Vec<SourceFile>), Unreadable> {
    let (chosen, redactor) = (selection.clone(), cx.redactor());
    let converted = match file.kind() {
        FileKind::Picture => return Err(Unreadable("This is a picture. Look at it with view_image.".into())),
        FileKind::Rtf => return Err(office::unsupported("Rich Text Format (RTF)")),
        FileKind::Pdf if selection.wants_rows() => Converted::default(),
        FileKind::Pdf => {
            Converted { text: pdf::read(&cx.toolbox.sandbox, file.bytes, selection).await?, ..<_>::default() }
        }
        FileKind::Office => convert(cx, &Conversion::Office(chosen), file.bytes).await?,
        FileKind::Mail => convert(cx, &Conversion::Mail, file.bytes).await?,
        FileKind::Page => web::read(cx, &file, selection).await?,
        FileKind::Other if selection.wants_rows() && file.starts_with("<") => web::read(cx, &file, selection).await?,
        FileKind::Other if selection.wants_rows() => {
            let text = blocking(move || Ok(redactor.text(text::decoded(&file.bytes, file.charset())?.into_owned())));
            convert(cx, &Conversion::Csv(chosen), text.await?.into()).await?
        }
        FileKind::Other => {
            let text = blocking(move || text::read(&file, &redactor, &chosen)).await?;
            return Ok((Reading { text, ..Reading::default() }, Vec::new()));
        }
    };
    let selection = selection.clone();
    blocking(move || {
        let Converted { text, is_whole, rows, mut rows_note, attachments, page_bytes, is_stub, .. } = converted;
        if rows.is_none() && rows_note.is_empty() {
            rows_note =
                "Only a sheet, a CSV file, or a table in a web page, DOCX or PPTX can be saved as JSON rows.".into();
        }
        let text = if is_whole && !selection.wants_rows() { text::part(&text, &selection)? } else { text };
        let reading = Reading { text, page_bytes, is_stub, to_save: rows.map(Into::into), save_note: rows_note };
        Ok((reading, attachments.into_iter().map(mail::MailAttachment::into_file).collect()))
    })
    .await
}

/// `None` if the file is no email.
async fn attachments(cx: &Context, file: &SourceFile) -> Result<Option<Vec<SourceFile>>, Unreadable> {
    if file.kind() != FileKind::Mail && (file.kind() != FileKind::Office || file.starts_with("PK")) {
        return Ok(None);
    }
    let (_, attachments) = read_one(cx, file.clone(), &Selection::default()).await?;
    Ok((file.kind() == FileKind::Mail || !attachments.is_empty()).then_some(attachments))
}

/// Adds the text of an email's attachments, as far as there is room.
async fn append_attachments(cx: &Context, text: &mut String, attachments: Vec<SourceFile>) {
    let mut read = 0;
    for (number, file) in (1..).zip(attachments) {
        _ = write!(text, "\n\n--- Attachment {number}: {} ---\n", file.name);
        if file.kind() == FileKind::Picture {
            _ = write!(
                text,
                "[A picture. Save it with attachment={number} and saveAs, and look at it with view_image.]"
            );
            continue;
        }
        read += 1;
        let reading =
            if read <= MAX_ATTACHMENTS_READ { Some(read_one(cx, file, &Selection::default()).await) } else { None };
        _ = match reading {
            Some(Ok((reading, _))) if text.len() + reading.text.len() <= MAX_READ_BYTES => {
                let hint = format!("call again with attachment={number} and");
                write!(text, "{}", reading.text.trim_end().replace("call again with", &hint))
            }
            Some(Err(Unreadable(why))) => write!(text, "[{why} Save it with attachment={number} and saveAs.]"),
            _ => write!(text, "[Left out. Read it with attachment={number}.]"),
        };
    }
}

/// The file as it came, unless it is text in which a site has echoed a secret.
async fn without_secrets(cx: &Context, file: SourceFile) -> Result<Bytes, Unreadable> {
    let redactor = cx.redactor();
    let is_text = !matches!(file.kind(), FileKind::Pdf | FileKind::Office | FileKind::Picture);
    blocking(move || {
        if is_text && text::decoded(&file.bytes, file.charset()).is_ok() {
            let text = decode(&file.bytes, file.charset());
            let redacted = redactor.text(text.to_string());
            if redacted != text {
                return Ok(redacted.into());
            }
        }
        Ok(file.bytes)
    })
    .await
}

/// A picture, or one page of a PDF, fit for a model.
async fn view(sandbox: &Sandbox, file: SourceFile, page: Option<u32>) -> Result<ModelImage, Unreadable> {
    match file.kind() {
        FileKind::Pdf => pdf::render(sandbox, file.bytes, page.unwrap_or(1).max(1)).await,
        FileKind::Picture => ModelImage::new(converter::run(sandbox, &Conversion::Picture, file.bytes).await?),
        _ => Err(Unreadable(
            "This is not a PNG, JPEG, GIF, WebP or PDF file. Read a document with read_file or fetch_url; \
             see a web page or an SVG in the browser."
                .into(),
        )),
    }
}

/// Runs work that only computes, off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Unreadable> + Send + 'static,
) -> Result<T, Unreadable> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Unreadable(error.to_string()))?
}
