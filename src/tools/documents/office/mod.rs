//! Files that are containers, either ZIP archives or Microsoft's older compound files. What is inside says which
//! format one is.

pub mod drawing;
mod epub;
mod layout;
mod math;
mod numbering;
mod slides;
mod word;
mod word_styles;

use std::io::Cursor;

use super::converter::{Converted, damaged, encrypted};
use super::package::Package;
use super::{Selection, Unreadable, mail, sheets};

pub fn convert(bytes: &[u8], selection: &Selection) -> Result<Converted, Unreadable> {
    if !bytes.starts_with(b"PK") {
        return compound_file(bytes, selection);
    }
    let package = Package::open(bytes)?;
    let media_type = package.bytes("mimetype").unwrap_or_default();
    match String::from_utf8_lossy(&media_type).trim().trim_end_matches("-template") {
        "application/epub+zip" => return Ok(Converted::from_nodes(&epub::read(&package)?, selection)),
        "application/vnd.oasis.opendocument.spreadsheet" => return sheets::ods(&package, selection),
        "application/vnd.oasis.opendocument.text" => return Err(unsupported("an OpenDocument text (ODT)")),
        "application/vnd.oasis.opendocument.presentation" => {
            return Err(unsupported("an OpenDocument presentation (ODP)"));
        }
        _ => {}
    }
    let relationships = package.relationships("")?;
    let Some(main) = relationships.of_kind("officeDocument").next() else {
        return Err(Unreadable("This is a ZIP archive. Unpack it in the shell, and read the files in it.".into()));
    };
    if main.ends_with(".bin") {
        return sheets::xlsb(bytes, selection);
    }
    let root = package.xml(main)?;
    match root.name.as_str() {
        "workbook" => sheets::xlsx(&package, main, &root, selection),
        "document" => Ok(Converted::from_nodes(&word::read(&package, main, &root)?, selection)),
        "presentation" => Ok(Converted::from_nodes(&slides::read(&package, main, &root)?, selection)),
        other => Err(unsupported(&format!("an Office file of the kind <{other}>"))),
    }
}

fn compound_file(bytes: &[u8], selection: &Selection) -> Result<Converted, Unreadable> {
    let file = cfb::CompoundFile::open(Cursor::new(bytes));
    let has = |stream: &str| file.as_ref().is_ok_and(|file| file.is_stream(stream));
    if has("EncryptedPackage") {
        Err(encrypted())
    } else if has("__properties_version1.0") {
        mail::outlook(bytes)
    } else if has("WordDocument") {
        Err(unsupported("a Word 97 document (DOC)"))
    } else if has("PowerPoint Document") {
        Err(unsupported("a PowerPoint 97 presentation (PPT)"))
    } else if file.is_err() || has("Workbook") || has("Book") {
        // calamine opens some workbooks whose container breaks the rules.
        sheets::xls(bytes, selection)
    } else {
        Err(damaged("it is a compound file that holds no known document"))
    }
}

pub fn unsupported(format: &str) -> Unreadable {
    Unreadable(format!(
        "This is {format}, a format that cannot be read. Convert it in the shell if a program for that is there, \
         or ask for it as PDF, DOCX or PPTX."
    ))
}
