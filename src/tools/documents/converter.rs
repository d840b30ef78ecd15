//! Errand's own executable as the child process that parses web pages, office files, emails and pictures.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use super::mail::MailAttachment;
use super::web::Resource;
use super::{Selection, Unreadable, blocking, mail, office, pdf, picture, rows, web};
use crate::sandbox::{Exit, FILTER_TIME, JailLimits, JailOutput, Sandbox};
use crate::session::text::excerpt;
use crate::tools::Context;
use crate::tools::save::json_lines;
use crate::view::{self, Node};

const ARGUMENT: &str = "--convert-document";
/// The exit code that says standard output holds a message for the model.
const REFUSED: u8 = 65;

#[derive(Serialize, Deserialize)]
pub enum Conversion {
    Office(Selection),
    Page(Selection),
    Csv(Selection),
    Mail,
    Picture,
    /// Of these pages of a PDF.
    Annotations {
        first: u32,
        count: u32,
    },
}

/// The outcome of any conversion but a picture's or a PDF's.
#[derive(Default, Serialize, Deserialize)]
pub struct Converted {
    pub text: String,
    /// Whether `text` is the whole document, from which the selected part has yet to be cut.
    pub is_whole: bool,
    /// If JSON rows were asked for: they, or else nothing, and a line about them.
    pub rows: Option<String>,
    pub rows_note: String,
    pub attachments: Vec<MailAttachment>,
    /// What a web page needs before it can be converted.
    pub missing: Vec<(Resource, Url)>,
    /// How many bytes of text a web page shows.
    pub page_bytes: Option<usize>,
    /// A web page that shows nothing until its scripts have run.
    pub is_stub: bool,
}

impl Converted {
    pub fn from_nodes(nodes: &[Node], selection: &Selection) -> Self {
        let mut converted = Self { text: view::render(nodes), is_whole: true, ..Self::default() };
        if selection.wants_rows() {
            let (tables, number) = (view::tables(nodes), selection.table.unwrap_or(1).max(1) as usize);
            let describe = |(index, rows): (usize, &Vec<serde_json::Map<_, _>>)| {
                let names: Vec<_> = rows
                    .first()
                    .into_iter()
                    .flat_map(|row| row.keys())
                    .map(String::as_str)
                    .filter(|name| name.len() <= 40)
                    .take(6)
                    .collect();
                format!("\n{}: {} rows of {}", index + 1, rows.len(), names.join(", "))
            };
            let list: String = tables.iter().enumerate().take(30).map(describe).collect();
            converted.rows_note = match (tables.get(number - 1), tables.len()) {
                (_, 0) => "It has no table.".into(),
                (Some(_), 1) => String::new(),
                (Some(_), count) => format!("That is table {number} of {count}. Choose another with table:{list}"),
                (None, _) => format!("There is no table {number}. The tables are:{list}"),
            };
            tables.get(number - 1).into_iter().for_each(|rows| converted.set_rows(rows));
        }
        converted
    }

    pub fn set_rows(&mut self, rows: &[impl Serialize]) {
        self.rows = Some(String::from_utf8_lossy(&json_lines(rows)).into_owned());
    }
}

/// Converts a document. Secrets are taken out of the outcome before any of it is cut or saved.
pub async fn convert(cx: &Context, conversion: &Conversion, input: Bytes) -> Result<Converted, Unreadable> {
    let (json, redactor) = (run(&cx.toolbox.sandbox, conversion, input).await?, cx.redactor());
    blocking(move || {
        let converted: Converted = serde_json::from_slice(&json).map_err(damaged)?;
        let rows = converted.rows.map(|rows| redactor.text(rows));
        Ok(Converted { text: redactor.text(converted.text), rows, ..converted })
    })
    .await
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
        Exit::Code(0) => {
            format!("more than {} MiB of output", (output.stdout.bytes.len() + output.stdout.tail.len()) >> 20)
        }
        Exit::Code(_) if !ran_out_of_memory(output.stderr.text()) => return Ok(output),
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
        let (code, answer) = match convert_here(conversion, input) {
            Ok(answer) => (0, answer),
            Err(Unreadable(message)) => (REFUSED, message.into()),
        };
        io::stdout().write_all(&answer).and_then(|()| io::stdout().flush()).map(|()| code)
    });
    Some(answered.map_or(ExitCode::FAILURE, ExitCode::from))
}

fn convert_here(conversion: Conversion, input: Vec<u8>) -> Result<Vec<u8>, Unreadable> {
    let converted = match conversion {
        Conversion::Office(selection) => office::convert(&input, &selection)?,
        Conversion::Page(selection) => web::convert(&serde_json::from_slice(&input).map_err(damaged)?, &selection),
        Conversion::Csv(selection) => rows::csv_rows(&String::from_utf8_lossy(&input), &selection)?,
        Conversion::Mail => mail::eml(&input)?,
        Conversion::Picture => return picture::fit(input).map(|picture| picture.bytes),
        Conversion::Annotations { first, count } => {
            return serde_json::to_vec(&pdf::annotations::read(input, first, count)?).map_err(damaged);
        }
    };
    serde_json::to_vec(&converted).map_err(damaged)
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
