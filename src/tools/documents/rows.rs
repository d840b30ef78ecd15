//! CSV as JSON rows, and finding the header of a table that has a title above it.

use csv::StringRecord;
use serde_json::Value;

use super::converter::Converted;
use super::{Selection, Unreadable};
use crate::view;

/// How many rows are looked at to find the separator and the header.
const SAMPLE_ROWS: usize = 50;

/// How many rows stand above the header: those that start in the first column and fill at most half as many cells
/// as is usual. Each row is given as whether its first cell is filled, and how many are. A row that the model chose
/// is the header whatever it looks like.
pub fn rows_above_header(rows: impl Iterator<Item = (bool, usize)>, selection: &Selection) -> usize {
    let rows: Vec<_> = rows.take(if selection.row.is_some() { 0 } else { SAMPLE_ROWS }).collect();
    let mut widths: Vec<_> = rows.iter().map(|&(_, filled)| filled).collect();
    widths.sort_unstable();
    let usual = widths.get(widths.len() / 2).copied().unwrap_or(0);
    rows.iter().take_while(|&&(starts_left, filled)| starts_left && filled * 2 <= usual).count()
}

/// Every value stays a string, since `02134` and `1,200` cannot be told from numbers.
pub fn csv_rows(text: &str, selection: &Selection) -> Result<Converted, Unreadable> {
    let text = text.split_inclusive('\n').skip(selection.first_row() as usize - 1).collect::<String>();
    // Excel's way to name the separator.
    let declared = text.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let records = |separator| {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let records = builder.from_reader(text.as_bytes()).into_records().flatten().skip(declared.is_some().into());
        records.filter(|record| filled(record) > 0)
    };
    // The separator that cuts the most lines into the same number of fields.
    let score = |separator: &u8| {
        let widths: Vec<_> = records(*separator).take(SAMPLE_ROWS).map(|record| record.len()).collect();
        let lines = |width: usize| widths.iter().filter(|&&other| other == width).count();
        widths.iter().filter(|&&width| width > 1).map(|&width| (lines(width), width)).max()
    };
    let separator = declared.or([b'|', b'\t', b';', b','].into_iter().max_by_key(score)).unwrap_or(b',');
    let shapes = records(separator).map(|record| (!record[0].is_empty(), filled(&record)));
    let above = rows_above_header(shapes, selection);

    let mut records = records(separator).skip(above);
    let header = records.next().ok_or(Unreadable("It has no rows.".into()))?;
    let mut header: Vec<String> = header.iter().map(Into::into).collect();
    while header.pop_if(|name| name.is_empty()).is_some() {}
    let values = |record: StringRecord| {
        let mut values: Vec<_> = record.iter().map(Value::from).collect();
        // A separator at the end of a line makes no column.
        while values.len() > header.len() && values.pop_if(|value| *value == "").is_some() {}
        values
    };
    let mut converted = Converted::default();
    converted.set_rows(&view::json_rows(&header, records.take(selection.count().unwrap_or(usize::MAX)).map(values)));
    if above > 0 {
        converted.rows_note =
            format!("{above} of its lines, above the header, were left out. Choose the header with row.");
    }
    Ok(converted)
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|field| !field.is_empty()).count()
}
