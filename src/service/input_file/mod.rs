//! A list of inputs as people keep it: pasted addresses, CSV, XLSX, JSON or JSON Lines.

mod rows;

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};

use self::rows::{sheet_rows, text_rows};
use super::{Error, Result};
use crate::session::placeholders;
use crate::session::text::{decode, excerpt};

/// Headings, as [`letters`] leaves them, in the order that they are preferred.
const KEY_HEADINGS: [&str; 2] = ["key", "id"];
const TARGET_HEADINGS: [&str; 6] = ["targeturl", "url", "link", "website", "page", "address"];
/// Rows of title that may stand above the headings.
const MAX_TITLE_ROWS: usize = 10;
/// Where a spreadsheet's cell links to is kept this many columns to its right, past the last that a sheet has.
const LINK: usize = 1 << 16;

/// A row's number as its author sees it, and its cells that are not blank, by column.
type Row = (usize, BTreeMap<usize, String>);

/// Each input as the API takes it, and the row that it came from.
pub struct InputFile {
    pub inputs: Vec<Value>,
    rows: Vec<usize>,
}

fn refuse(problem: impl std::fmt::Display) -> Error {
    Error::invalid("inputs", problem)
}

impl InputFile {
    /// Of a table's other columns, only those that `prompt` names become values.
    pub fn read(bytes: &[u8], prompt: &str) -> Result<Self> {
        let names: Vec<_> = placeholders(prompt).filter(|name| !matches!(*name, "key" | "targetUrl")).collect();
        if bytes.starts_with(b"PK\x03\x04") {
            let advice = |error| refuse(format!("the file cannot be read as XLSX ({error}); save it as XLSX or CSV"));
            return Self::from_table(sheet_rows(bytes).map_err(advice)?, &names);
        } else if bytes.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(refuse("the file is XLS or has a password; save it as XLSX or CSV, with none"));
        }
        let text = decode(bytes, None).replace("\r\n", "\n").replace('\r', "\n");
        if text.contains('\0') {
            Err(refuse("the file is not text; save it as XLSX, or as CSV in UTF-8"))
        } else if text.trim_start().starts_with(['[', '{']) {
            Self::from_json(&text)
        } else {
            Self::from_table(text_rows(&text, &names)?, &names)
        }
    }

    /// Has an error of the API name the row, in place of `inputs[N]`.
    pub fn locate(&self, message: &str) -> String {
        let located = message.strip_prefix("inputs[").and_then(|rest| {
            let (index, rest) = rest.split_once(']')?;
            Some(format!(
                "row {}{}",
                self.rows.get(index.parse::<usize>().ok()?)?,
                rest.replacen('.', ", ", usize::from(rest.starts_with('.')))
            ))
        });
        located.unwrap_or_else(|| message.into())
    }

    fn from_json(text: &str) -> Result<Self> {
        let mut inputs = Vec::new();
        for value in serde_json::Deserializer::from_str(text).into_iter() {
            match value.map_err(|error| refuse(format!("the file is not valid JSON: {error}")))? {
                Value::Array(items) => inputs.extend(items),
                item => inputs.push(item),
            }
        }
        let input = |item: Value| item.as_str().map(|url| json!({ "targetUrl": url })).unwrap_or(item);
        Ok(Self { rows: (1..=inputs.len()).collect(), inputs: inputs.into_iter().map(input).collect() })
    }

    fn from_table(mut rows: Vec<Row>, names: &[&str]) -> Result<Self> {
        let Some((_, first)) = rows.first() else { return Err(refuse("the list is empty")) };
        let known = |cells: &BTreeMap<usize, String>| cells.values().filter(|cell| is_heading(cell, names)).count();
        let candidates = rows.iter().take(MAX_TITLE_ROWS).enumerate();
        let has_address = |cells: &BTreeMap<usize, String>| cells.values().any(|cell| is_address(cell));
        let rows_above = match candidates.min_by_key(|(_, (_, cells))| std::cmp::Reverse(known(cells))) {
            _ if has_address(first) && known(first) == 0 => 0,
            Some((at, (_, cells))) if known(cells) > 0 => at + 1,
            _ => rows.iter().take(MAX_TITLE_ROWS).position(|(_, cells)| has_address(cells)).map_or(1, |at| {
                // The first full row names the columns, and those below it are inputs even without an address.
                let width = rows[at].1.len().max(2);
                rows[..at].iter().position(|(_, cells)| cells.len() >= width).map_or(at, |headings| headings + 1)
            }),
        };
        let headings = rows.drain(..rows_above).next_back().unwrap_or_default().1;
        let headed =
            |name: &str| headings.iter().find(|(_, heading)| letters(heading) == letters(name)).map(|(at, _)| *at);
        let key = KEY_HEADINGS.into_iter().find_map(headed);
        // The first two say that a column is the target. Any other must look it, since an address may be a street's.
        let target = match TARGET_HEADINGS[..2].iter().copied().find_map(headed) {
            Some(at) => Some(at),
            None => {
                let taken: Vec<_> = names.iter().copied().filter_map(headed).chain(key).collect();
                likeliest_target(&rows, &headings, TARGET_HEADINGS.into_iter().filter_map(headed).collect(), &taken)?
            }
        };
        let column = |name: &&str| {
            headed(name).or(target.filter(|_| TARGET_HEADINGS[..3].contains(&&*letters(name)))).ok_or_else(|| {
                refuse(format!(
                    "no column is headed \"{name}\", which the prompt needs; the first row must name the columns"
                ))
            })
        };
        let values = names.iter().map(column).collect::<Result<Vec<_>>>()?;
        if target.is_none() && key.is_none() && values.is_empty() {
            let first = headings.values().next().map_or("", String::as_str);
            return Err(refuse(format!(
                "no column is headed url or key, and \"{}\" is not an address",
                excerpt(first, 40)
            )));
        }
        if rows.is_empty() {
            return Err(refuse("the list has headings, but no rows"));
        }
        let (mut file, mut seen) = (Self { inputs: Vec::new(), rows: Vec::new() }, HashSet::new());
        for (number, cells) in &rows {
            let cell = |at: Option<usize>| cells.get(&at?);
            if target.is_some() && cell(target).is_none() {
                return Err(refuse(format!("row {number} has no address")));
            }
            let values: Map<_, _> = names
                .iter()
                .zip(&values)
                .map(|(name, at)| (name.to_string(), json!(cells.get(at).map_or("", |it| it))))
                .collect();
            let target_url = target.and_then(|at| address(cells, at)).map(|url| {
                if is_address(url) && !url.contains("://") { format!("https://{url}") } else { url.clone() }
            });
            let input = json!({ "key": cell(key), "targetUrl": target_url, "values": values });
            // A row that is there twice is not paid for twice.
            if seen.insert(input.to_string()) {
                file.inputs.push(input);
                file.rows.push(*number);
            }
        }
        Ok(file)
    }
}

/// What a cell shows if that is a whole address, or else where it links to.
fn address(cells: &BTreeMap<usize, String>, at: usize) -> Option<&String> {
    let shown = cells.get(&at)?;
    cells.get(&(at + LINK)).filter(|_| !shown.contains("://")).or(Some(shown))
}

/// The column of addresses. One that is `named` like it comes first, then one whose addresses are whole.
fn likeliest_target(
    rows: &[Row],
    headings: &BTreeMap<usize, String>,
    named: Vec<usize>,
    taken: &[usize],
) -> Result<Option<usize>> {
    let Some((_, first)) = rows.first() else { return Ok(None) };
    let sample = |at: usize| rows.iter().find_map(|(_, cells)| address(cells, at)).filter(|it| is_address(it));
    if let Some(at) = named.into_iter().find(|at| sample(*at).is_some()) {
        return Ok(Some(at));
    }
    let is_free = |at: &usize| *at < LINK && (!taken.contains(at) || first.contains_key(&(at + LINK)));
    let found = first.keys().copied().filter(is_free).filter_map(|at| Some((at, sample(at)?.contains("://"))));
    let (whole, bare): (Vec<_>, Vec<_>) = found.partition(|(_, is_whole)| *is_whole);
    let name =
        |at: usize| headings.get(&at).map_or_else(|| (at + 1).to_string(), |it| format!("\"{}\"", excerpt(it, 40)));
    match (if whole.is_empty() { bare } else { whole })[..] {
        [] => Ok(None),
        [(at, _)] => Ok(Some(at)),
        [(one, _), (other, _), ..] => Err(refuse(format!(
            "columns {} and {} both hold addresses; head the one to open url",
            name(one),
            name(other)
        ))),
    }
}

/// `Target URL` and `target_url` are one heading.
fn letters(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

fn is_heading(cell: &str, names: &[&str]) -> bool {
    KEY_HEADINGS.iter().chain(&TARGET_HEADINGS).chain(names).any(|name| letters(name) == letters(cell))
}

/// With its scheme, or as in an address bar.
fn is_address(text: &str) -> bool {
    let text = text.to_lowercase();
    let host = text.split(['/', '?', '#', ':']).next().unwrap_or_default();
    let is_domain = host.chars().all(|c| c.is_alphanumeric() || "-.".contains(c))
        && host.rsplit_once('.').is_some_and(|(_, end)| end.len() > 1 && end.chars().all(char::is_alphabetic));
    text.starts_with("http://") || text.starts_with("https://") || is_domain && !text.contains(' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>, prompt: &str) -> String {
        InputFile::read(bytes.as_ref(), prompt)
            .map_or_else(|error| error.to_string(), |file| json!(file.inputs).to_string())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let clean = "key,url,city\na,https://a.example/x,Köln\n";
        let expected = r#"[{"key":"a","targetUrl":"https://a.example/x","values":{"city":"Köln"}}]"#;
        let utf16: Vec<u8> =
            format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet().write(0, 0, "Our pages").unwrap();
        sheet.write_row(2, 1, ["ID", "Link", "City"]).unwrap().write_row(3, 1, ["a", "a.example/x", "Köln"]).unwrap();
        for saved in [
            clean.into(),
            utf16,
            workbook.save_to_buffer().unwrap(),
            encoding_rs::WINDOWS_1252.encode(clean).0.into(),
            clean.replace('\n', "\r").into(),
            "\u{feff}sep=;\r\n KEY ;Target URL;City;Note\r\n\r\n;;;\r\na; https://a.example/x ;\"Köln\";1,5\r\na;https://a.example/x;Köln".into(),
            "Pages\nExported, as of May\nID:;7\n\nKey;Homepage;City\na;a.example/x;Köln\n".into(),
            expected.into(),
        ] {
            assert_eq!(read(&saved, "In {{city}}."), expected, "{}", String::from_utf8_lossy(&saved));
        }
    }

    #[test]
    fn a_list_of_addresses_needs_no_heading_and_keeps_its_commas() {
        let input = |url: &str| json!({"key": null, "targetUrl": url, "values": {}});
        let expected = json!([input("https://a.example/1,2"), input("https://b.example")]).to_string();
        for list in [
            "https://a.example/1,2\n\n b.example \n",
            "URL\r\nhttps://a.example/1,2\r\nb.example",
            "https://a.example/1,2, https://b.example",
            "Rivals\nas of May\nName;Pricing\nA.com;https://a.example/1,2\nB.com;https://b.example",
        ] {
            assert_eq!(read(list, ""), expected, "{list}");
        }
        assert!(read("a.example", "Open {{url}}.").contains(r#""values":{"url":"a.example"}"#));
    }

    #[test]
    fn a_cell_that_links_to_a_page_stands_for_it() {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet().write(0, 0, "Company").unwrap();
        sheet.write_url_with_text(1, 0, "https://a.example/pricing", "A.example").unwrap();
        assert_eq!(
            read(workbook.save_to_buffer().unwrap(), "{{company}}"),
            r#"[{"key":null,"targetUrl":"https://a.example/pricing","values":{"company":"A.example"}}]"#
        );
    }

    #[test]
    fn what_cannot_be_read_is_named_with_its_row() {
        assert!(read("url\na.example", "{{plan}}").contains("no column is headed \"plan\""));
        assert!(read("key,url\n\n\na,\n", "").contains("row 4 has no address"));
        assert!(read("Company,Where\nAcme,\nGlobex,globex.com", "").contains("no column is headed url"));
        assert!(read("https://a.example/,A\nhttps://b.example/,B", "").contains("add a first row"));
        assert!(read("Ours,Theirs\na.example,b.example", "").contains("\"Ours\" and \"Theirs\" both hold"));
        assert!(read("url,note\na.example,\"big\nb.example,small", "").contains("row 2 has a quote"));
        assert!(read("Acme\nGlobex", "").contains("\"Acme\" is not an address"));
        let file = InputFile::read(b"url\n\na.example\nnonsense", "").unwrap();
        assert_eq!(file.locate("inputs[1].targetUrl: must be"), "row 4, targetUrl: must be");
    }
}
