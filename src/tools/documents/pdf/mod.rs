//! PDF, by poppler's command-line tools.

pub mod annotations;
mod marks;
mod placement;
mod raster;

use std::fmt::Write;

use bytes::Bytes;

use self::annotations::PdfAnnotation;
use self::marks::PdfWord;
use self::raster::{PageImage, PixelBox};
use super::converter::{self, Conversion, damaged, encrypted};
use super::xml::XmlStream;
use super::{MAX_READ_BYTES, ModelImage, Selection, Unreadable, blocking, picture};
use crate::sandbox::{Exit, JailOutput, Sandbox};

/// A document of up to this many pages comes whole, if its text fits.
const WHOLE_PAGES: u32 = 30;
/// The most pages of a longer one for one call, without a count and with one.
const DEFAULT_PAGES: u32 = 10;
const MAX_PAGES: u32 = 200;
/// Small print stays legible at this many pixels on the longer side.
const RENDERED_SIDE: &str = "1800";
/// Enough to tell a line through a word from its letters.
const INSPECTED_SIDE: &str = "1600";
/// Their images must fit in one program's output.
const PAGES_INSPECTED_AT_ONCE: usize = 10;
const NO_TEXT: &str = "[No text: this page is blank or a scan. See it with view_image and its page number.]";

pub async fn read(sandbox: &Sandbox, bytes: Bytes, selection: &Selection) -> Result<String, Unreadable> {
    let first = selection.page.unwrap_or(1).max(1);
    let total = count_pages(sandbox, &bytes, first).await?;
    let may_be_whole = selection.page.is_none() && total <= WHOLE_PAGES;
    let default = if may_be_whole { total } else { DEFAULT_PAGES };
    let wanted = selection.count.filter(|&count| count > 0).unwrap_or(default).min(MAX_PAGES);
    // `-layout` keeps a table's cells on their row.
    let (output, annotations) = tokio::join!(
        on_pages(sandbox, "pdftotext", first, wanted, &["-layout", "-enc", "UTF-8", "-", "-"], &bytes),
        annotations_of(sandbox, &bytes, first, wanted),
    );
    let (output, has_annotations) = (output?, annotations.is_some());
    let mut annotations = annotations.into_iter().flatten().chain(std::iter::repeat_with(Vec::new));

    let all = output.stdout.text();
    let (limit, mut size) = (selection.byte_limit(if may_be_whole { all.len() } else { usize::MAX }), 0);
    let fits = |page: &&str| {
        let before = size;
        size += page.len();
        before == 0 || before < limit && size <= MAX_READ_BYTES
    };
    let pages = all.split_terminator('\x0c').take_while(fits).map(|page| page.trim_end().trim_start_matches('\n'));
    let pages: Vec<String> = pages.map(Into::into).collect();
    let last = first + (pages.len() as u32).saturating_sub(1);

    let mut text = format!("PDF, pages {first} to {last} of {total}.\n");
    let starts = (first..).step_by(PAGES_INSPECTED_AT_ONCE);
    for (start, pages) in starts.zip(pages.chunks(PAGES_INSPECTED_AT_ONCE)) {
        let unchecked = |page| format!("{page}\n{{not checked for pictures, marks and comments, see view_image}}");
        let marked = with_marks(sandbox, &bytes, start, pages.iter().cloned().zip(&mut annotations).collect()).await;
        for (number, page) in (start..).zip(marked.unwrap_or_else(|_| pages.iter().map(unchecked).collect())) {
            _ = write!(text, "\n--- Page {number} ---\n{page}\n");
        }
    }
    if !has_annotations {
        text.push_str("\n{comments and form fields not read}");
    }
    // Poppler before 21.11 cannot list links.
    if let Ok(links) = on_pages(sandbox, "pdfinfo", first, last - first + 1, &["-url", "-"], &bytes).await {
        text += &unprinted_links(&links.stdout.text(), &all);
    }
    if output.stderr.text().contains("Syntax Error") {
        text.push_str("\n[The file has faults, so some text may be missing. view_image shows how a page looks.]");
    }
    if last < total {
        _ = write!(text, "\n[For more, call again with page={}.]", last + 1);
    }
    Ok(text)
}

/// `None` if the converter cannot read the file, which poppler may all the same.
async fn annotations_of(sandbox: &Sandbox, bytes: &Bytes, first: u32, count: u32) -> Option<Vec<Vec<PdfAnnotation>>> {
    let json = converter::run(sandbox, &Conversion::Annotations { first, count }, bytes.clone()).await.ok()?;
    blocking(move || serde_json::from_slice(&json).map_err(damaged)).await.ok()
}

/// The texts of the pages from `first` on, each with its annotations and with what only its image shows.
async fn with_marks(
    sandbox: &Sandbox,
    bytes: &Bytes,
    first: u32,
    pages: Vec<(String, Vec<PdfAnnotation>)>,
) -> Result<Vec<String>, Unreadable> {
    let without_text = |annotations: &[PdfAnnotation]| {
        [vec![NO_TEXT.into()], placement::place(annotations, &mut [], "", |edges| PixelBox::of_points(edges, 1.0))]
            .concat()
            .join("\n")
    };
    if pages.iter().all(|(text, _)| text.is_empty()) {
        return Ok(pages.iter().map(|(_, annotations)| without_text(annotations)).collect());
    }
    let count = pages.len() as u32;
    let (words, images) = tokio::try_join!(
        on_pages(sandbox, "pdftotext", first, count, &["-bbox", "-enc", "UTF-8", "-", "-"], bytes),
        on_pages(sandbox, "pdftoppm", first, count, &["-gray", "-scale-to", INSPECTED_SIDE, "-"], bytes),
    )?;
    blocking(move || {
        let (xml, mut images) = (words.stdout.text(), &images.stdout.bytes[..]);
        // The document's own title comes before this, and poppler does not always escape it.
        let mut xml = xml.rsplit_once("<doc>").map_or("", |(_, pages)| pages).as_bytes();
        let mut stream = XmlStream::new(&mut xml);
        let annotate = |(text, annotations): (String, Vec<PdfAnnotation>)| {
            let (page, image) =
                stream.next_start()?.zip(PageImage::take(&mut images)).ok_or(damaged("a page is missing"))?;
            let page = stream.complete(page)?;
            let side = ["width", "height"].iter().filter_map(|side| page.number(side)).fold(1.0, f32::max);
            let scale = image.width.max(image.height) as f32 / side;
            let words = page.all("word").map(|word| {
                let edges = ["xMin", "yMin", "xMax", "yMax"].map(|name| word.number(name).unwrap_or(0.0));
                PdfWord { text: word.text(), area: PixelBox::of_points(edges, scale) }
            });
            Ok(match text.as_str() {
                "" => without_text(&annotations),
                text => marks::annotate(text, &words.collect::<Vec<_>>(), &annotations, &image, scale),
            })
        };
        pages.into_iter().map(annotate).collect()
    })
    .await
}

/// The addresses in `pdfinfo -url`'s table that `text` does not spell out.
fn unprinted_links(table: &str, text: &str) -> String {
    let mut links = indexmap::IndexSet::new();
    for line in table.lines().skip(1) {
        if let [page, _, address] = line.split_whitespace().collect::<Vec<_>>()[..]
            && !text.contains(
                address.rsplit("//").next().unwrap_or(address).trim_start_matches("mailto:").trim_end_matches('/'),
            )
        {
            links.insert(format!("\n{{link on page {page}: {address}}}"));
        }
    }
    links.into_iter().collect()
}

pub async fn render(sandbox: &Sandbox, bytes: Bytes, page: u32) -> Result<ModelImage, Unreadable> {
    let args = ["-singlefile", "-cropbox", "-png", "-scale-to", RENDERED_SIDE, "-"];
    let (total, output) =
        tokio::join!(count_pages(sandbox, &bytes, page), on_pages(sandbox, "pdftoppm", page, 1, &args, &bytes));
    let (total, mut png) = (total?, output?.stdout.bytes);
    if png.len() > picture::MAX_BYTES {
        png = converter::run(sandbox, &Conversion::Picture, png.into()).await?;
    }
    Ok(ModelImage { page: Some((page, total)), ..ModelImage::new(png)? })
}

/// The number of pages, if `page` is one of them.
async fn count_pages(sandbox: &Sandbox, bytes: &Bytes, page: u32) -> Result<u32, Unreadable> {
    let info = poppler(sandbox, "pdfinfo", &["-"], bytes).await?.stdout.text();
    // Searched from the end, because the title comes first and could itself contain "Pages:".
    let total = info.lines().rev().find_map(|line| line.strip_prefix("Pages:")?.trim().parse().ok());
    match total.ok_or_else(|| damaged("it has no pages"))? {
        total if page > total => Err(Unreadable(format!("There is no page {page}: the last is page {total}."))),
        total => Ok(total),
    }
}

/// Runs `tool` on `count` pages from `first`.
async fn on_pages(
    sandbox: &Sandbox,
    tool: &str,
    first: u32,
    count: u32,
    args: &[&str],
    bytes: &Bytes,
) -> Result<JailOutput, Unreadable> {
    let (from, to) = (first.to_string(), first.saturating_add(count - 1).to_string());
    poppler(sandbox, tool, &[&["-f", &from, "-l", &to], args].concat(), bytes).await
}

async fn poppler(sandbox: &Sandbox, tool: &str, args: &[&str], bytes: &Bytes) -> Result<JailOutput, Unreadable> {
    let missing = "PDF files cannot be read here: the server's operator must install the package poppler-utils.";
    let tool = tool.to_owned();
    let program = blocking(|| which::which(tool).map_err(|_| Unreadable(missing.into()))).await?;
    let output = converter::filter(sandbox, &program, args, bytes.clone()).await?;
    match (output.exit, output.stderr.text()) {
        (Exit::Code(0), _) => Ok(output),
        (_, stderr) if stderr.contains("password") || stderr.contains("security handler") => Err(encrypted()),
        (_, stderr) => Err(damaged(stderr.lines().next_back().unwrap_or("the reader crashed on it"))),
    }
}
