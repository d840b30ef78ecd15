//! Errand's own executable as the child process that parses web pages, office files and pictures.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use undoc::FormatType;
use url::Url;

use super::{Selection, Unreadable, html, picture, text, workbook};
use crate::sandbox::{Exit, FILTER_TIME, JailLimits, JailOutput, Sandbox};
use crate::session::text::excerpt;

const ARGUMENT: &str = "--convert-document";
/// The exit code that says standard output holds a message for the model.
const REFUSED: u8 = 65;

#[derive(Serialize, Deserialize)]
pub enum Conversion {
    Office(Selection),
    Page { url: Url, charset: Option<String> },
    Picture,
}

pub async fn run(sandbox: &Sandbox, conversion: &Conversion, input: Bytes) -> Result<Vec<u8>, Unreadable> {
    let conversion = serde_json::to_string(conversion).map_err(|error| Unreadable(error.to_string()))?;
    let output = filter(sandbox, sandbox.executable(), &[ARGUMENT, &conversion], input).await?;
    match output.exit {
        Exit::Code(0) => Ok(output.stdout.bytes),
        Exit::Code(code) if code == i32::from(REFUSED) => Err(Unreadable(output.stdout.text())),
        _ => Err(damaged("the reader crashed on it")),
    }
}

/// Runs `program` on `input`. Passing a limit is an error; an exit code is left to the caller.
pub async fn filter(sandbox: &Sandbox, program: &Path, args: &[&str], input: Bytes) -> Result<JailOutput, Unreadable> {
    let output = sandbox.filter(program, args, input).await.map_err(|error| Unreadable(error.to_string()))?;
    // What Rust, C++ and poppler print when an allocation fails.
    let ran_out_of_memory = |stderr: String| {
        ["memory allocation of", "out of memory", "bad_alloc"].iter().any(|sign| stderr.to_lowercase().contains(sign))
    };
    let excess = match output.exit {
        Exit::OutOfTime => format!("more than {} seconds", FILTER_TIME.as_secs()),
        Exit::Code(0) if output.stdout.omitted == 0 => return Ok(output),
        Exit::Code(code) if code != 0 && !ran_out_of_memory(output.stderr.text()) => return Ok(output),
        _ => format!("more than {} MiB of memory", JailLimits::MEMORY >> 20),
    };
    Err(Unreadable(format!("The file is too large or complex once unpacked: reading it takes {excess}.")))
}

/// Acts as the converter if that is how this process was started. Call it first thing in `main`.
pub fn converter_main() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == ARGUMENT)?;
    let conversion = serde_json::from_slice(args.next()?.as_encoded_bytes()).ok()?;
    let mut input = Vec::new();
    let answered = io::stdin().read_to_end(&mut input).and_then(|_| {
        let (code, answer) = match convert(conversion, input) {
            Ok(answer) => (0, answer),
            Err(Unreadable(message)) => (REFUSED, message.into()),
        };
        io::stdout().write_all(&answer).and_then(|()| io::stdout().flush()).map(|()| code)
    });
    Some(answered.map_or(ExitCode::FAILURE, ExitCode::from))
}

fn convert(conversion: Conversion, input: Vec<u8>) -> Result<Vec<u8>, Unreadable> {
    match conversion {
        Conversion::Office(selection) => office(&input, &selection).map(String::into_bytes),
        Conversion::Page { url, charset } => html::markdown(&input, url, charset.as_deref()).map(String::into_bytes),
        Conversion::Picture => picture::fit(input).map(|picture| picture.bytes),
    }
}

fn office(bytes: &[u8], selection: &Selection) -> Result<String, Unreadable> {
    match undoc::detect_format_from_bytes(bytes) {
        Ok(FormatType::Docx | FormatType::Pptx) => text::lines(&markdown(bytes).map_err(explain)?, selection),
        Ok(format @ (FormatType::Doc | FormatType::Ppt)) => {
            Err(Unreadable(format!("This is a {format}, which cannot be read. Ask for it as DOCX, PPTX or PDF.")))
        }
        Err(error @ (undoc::Error::Encrypted | undoc::Error::ZipArchive(_))) => Err(explain(error)),
        _ => workbook::read(bytes, selection),
    }
}

fn markdown(bytes: &[u8]) -> undoc::Result<String> {
    let options = undoc::render::RenderOptions {
        escape_special_chars: false,
        preserve_line_breaks: true,
        include_headers_footers: true,
        ..Default::default()
    };
    undoc::render::to_markdown(&undoc::parse_bytes(bytes)?, &options)
}

fn explain(error: undoc::Error) -> Unreadable {
    match error {
        undoc::Error::Encrypted => encrypted(),
        undoc::Error::ZipArchive(cause) if cause.contains("decompression bomb") => {
            Unreadable("The file is too large once unpacked: it expands far more than real documents do.".into())
        }
        error => damaged(error),
    }
}

pub fn encrypted() -> Unreadable {
    Unreadable("The file is encrypted with a password. Ask for a copy without one.".into())
}

pub fn damaged(cause: impl ToString) -> Unreadable {
    Unreadable(format!(
        "The file is damaged or cut short ({}). Ask for another copy.",
        excerpt(&cause.to_string(), 200)
    ))
}
