//! PDF, by poppler's command-line tools.

use std::fmt::Write;

use bytes::Bytes;

use super::converter::{self, Conversion, damaged, encrypted};
use super::{ModelImage, Selection, Unreadable, picture};
use crate::sandbox::{Exit, JailOutput, Sandbox};

/// The most pages converted for one call, without a count and with one.
const DEFAULT_PAGES: u32 = 10;
const MAX_PAGES: u32 = 200;
/// Small print stays legible at this many pixels on the longer side.
const RENDERED_SIDE: &str = "1800";

pub async fn read(sandbox: &Sandbox, bytes: Bytes, selection: &Selection) -> Result<String, Unreadable> {
    let first = selection.page.unwrap_or(1).max(1);
    let wanted = selection.count.filter(|&count| count > 0).unwrap_or(DEFAULT_PAGES).min(MAX_PAGES);
    let (from, to) = (first.to_string(), first.saturating_add(wanted - 1).to_string());
    // `-layout` keeps a table's cells on their row.
    let args = ["-f", &from, "-l", &to, "-layout", "-enc", "UTF-8", "-", "-"];
    let (total, output) =
        tokio::join!(count_pages(sandbox, &bytes, first), poppler(sandbox, "pdftotext", &args, &bytes));
    let (total, output) = (total?, output?);

    let (mut pages, mut last) = (String::new(), first);
    for (number, page) in (first..).zip(output.stdout.text().split_terminator('\x0c')) {
        let page = match page.trim_end().trim_start_matches('\n') {
            "" => "[No text: this page is blank or a scan. See it with view_image and its page number.]",
            page => page,
        };
        _ = write!(pages, "\n--- Page {number} ---\n{page}\n");
        last = number;
        if selection.is_full((number - first + 1) as usize, pages.len()) {
            break;
        }
    }
    let mut text = format!("PDF, pages {first} to {last} of {total}.\n{pages}");
    if output.stderr.text().contains("Syntax Error") {
        text.push_str("\n[The file has faults, so some text may be missing. view_image shows how a page looks.]");
    }
    if last < total {
        _ = write!(text, "\n[For more, call again with page={}.]", last + 1);
    }
    Ok(text)
}

pub async fn render(sandbox: &Sandbox, bytes: Bytes, page: u32) -> Result<ModelImage, Unreadable> {
    let number = page.to_string();
    let args = ["-f", &number, "-l", &number, "-singlefile", "-cropbox", "-png", "-scale-to", RENDERED_SIDE, "-"];
    let (total, output) = tokio::join!(count_pages(sandbox, &bytes, page), poppler(sandbox, "pdftoppm", &args, &bytes));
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

async fn poppler(sandbox: &Sandbox, tool: &str, args: &[&str], bytes: &Bytes) -> Result<JailOutput, Unreadable> {
    let missing = "PDF files cannot be read here: the server's operator must install the package poppler-utils.";
    let program = which::which(tool).map_err(|_| Unreadable(missing.into()))?;
    let output = converter::filter(sandbox, &program, args, bytes.clone()).await?;
    match (output.exit, output.stderr.text()) {
        (Exit::Code(0), _) => Ok(output),
        (_, stderr) if stderr.contains("password") || stderr.contains("security handler") => Err(encrypted()),
        (_, stderr) => Err(damaged(stderr.lines().next_back().unwrap_or("the reader crashed on it"))),
    }
}
