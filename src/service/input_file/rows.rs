//! Delimited text and sheets as rows of cells.

use std::collections::BTreeMap;
use std::io::Cursor;

use calamine::{Data, Reader, SheetVisible, Xlsx};
use regex::Regex;

use super::{LINK, MAX_TITLE_ROWS, Row, is_address, is_heading, refuse};
use crate::service::Result;
use crate::service::request::MAX_INPUTS;

const MAX_CELLS: usize = 50 * MAX_INPUTS;
const MAX_UNPACKED_BYTES: u128 = 256 << 20;

pub fn text_rows(text: &str, names: &[&str]) -> Result<Vec<Row>> {
    const END: &str = "\u{4}";
    let lines = || (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let first = lines().next().map_or("", |(_, line)| line);
    // An address may hold commas and semicolons, so a list of them is not split.
    if is_address(first) && !first.contains('\t') {
        // One with a space in it is several, as they are pasted from a message.
        let several = Regex::new(r"(?i)[,;]?\s+(https?://)").expect("the pattern is valid");
        let split = |(number, line): (usize, &str)| {
            several.replace_all(line, "\n$1").lines().map(|address| (number, address.to_owned())).collect::<Vec<_>>()
        };
        let addresses: Vec<_> = lines().flat_map(split).collect();
        let ends_in_cell =
            |(_, line): &(usize, String)| line.rsplit('/').next().is_some_and(|end| end.contains([',', ';']));
        if addresses.len() > 1 && addresses.iter().all(ends_in_cell) {
            return Err(refuse(
                "every line has a comma or semicolon; add a first row that names the columns, such as url",
            ));
        }
        return Ok(addresses.into_iter().map(|(number, address)| (number, BTreeMap::from([(0, address)]))).collect());
    }
    // Excel's own way to name the delimiter.
    let named = first.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let count = |delimiter: u8| {
        let outside_quotes =
            |line: &str| line.split('"').step_by(2).map(|it| it.matches(char::from(delimiter)).count()).sum::<usize>();
        (lines().take(MAX_TITLE_ROWS).filter(|(_, line)| outside_quotes(line) > 0).count(), outside_quotes(first))
    };
    let delimiters = [b',', b';', b'\t'];
    let likeliest = delimiters.into_iter().max_by_key(|&delimiter| count(delimiter)).unwrap_or(b',');
    // Under a single heading nothing is split.
    let is_single = delimiters.into_iter().all(|delimiter| count(delimiter).1 == 0)
        && (is_heading(first, names) || lines().nth(1).is_some_and(|(_, second)| is_address(second)));
    let delimiter = named.unwrap_or(if is_single { 0 } else { likeliest });
    // An open quote would take in all the rows below it, and so this one too.
    let text = format!("{text}\n{END}");
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let (mut rows, mut line, mut read) = (Vec::new(), 1, 0);
    for record in reader.records().skip(usize::from(named.is_some())) {
        let record = record.map_err(refuse)?;
        // A record's position is that of the blank lines before it.
        let start =
            text.len() - text[record.position().map_or(0, |at| at.byte() as usize)..].trim_start_matches('\n').len();
        (line, read) = (line + text[read..start].matches('\n').count(), start);
        let cells: BTreeMap<_, _> =
            record.iter().map(|cell| cell.trim().to_owned()).enumerate().filter(|(_, it)| !it.is_empty()).collect();
        rows.extend((!cells.is_empty()).then_some((line, cells)));
    }
    match rows.pop() {
        Some((_, cells)) if cells.values().eq([END]) => Ok(rows),
        _ => Err(refuse(format!("row {line} has a quote that is never closed"))),
    }
}

/// Of the first visible sheet that has any.
pub fn sheet_rows(bytes: &[u8]) -> anyhow::Result<Vec<Row>> {
    let unpacked = zip::ZipArchive::new(Cursor::new(bytes))?.decompressed_size().unwrap_or(0);
    anyhow::ensure!(unpacked <= MAX_UNPACKED_BYTES, "it unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20);
    let (mut workbook, mut rows) = (Xlsx::new(Cursor::new(bytes))?, BTreeMap::<usize, BTreeMap<_, _>>::new());
    for sheet in workbook.sheets_metadata().to_vec().iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let (mut cells, mut count, mut length) = (workbook.worksheet_cells_reader(&sheet.name)?, 0, 0);
        while let Some(cell) = cells.next_cell()? {
            let text = match Data::from(cell.get_value().clone()) {
                Data::DateTime(time) => match time.to_ymd_hms_milli() {
                    (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
                    (year, month, day, hour, minute, ..) => format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}"),
                },
                other => other.to_string().trim().to_owned(),
            };
            (count, length) = (count + 1, length + text.len() as u128);
            anyhow::ensure!(count <= MAX_CELLS && length <= MAX_UNPACKED_BYTES, "it has too many cells");
            let (row, column) = cell.get_position();
            if !text.is_empty() {
                rows.entry(row as usize + 1).or_default().insert(column as usize, text);
            }
        }
        drop(cells);
        for link in workbook.hyperlinks_by_sheet_name(&sheet.name)? {
            let ((row, column), place) = (link.range.start, link.location.map(|place| format!("#{place}")));
            let target = link.target.filter(|target| target.starts_with("http"));
            if let Some((cells, target)) = rows.get_mut(&(row as usize + 1)).zip(target) {
                cells.insert(column as usize + LINK, target + &place.unwrap_or_default());
            }
        }
        if !rows.is_empty() {
            break;
        }
    }
    Ok(rows.into_iter().collect())
}
