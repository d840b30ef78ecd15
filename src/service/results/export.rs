//! All of a batch's results as one file, written a page at a time as the reader takes it.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use rust_xlsxwriter::{Format, Workbook};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{ResultFormat, ResultQuery, RunResult, batch_page};
use crate::service::{Error, Result, Service, blocking};
use crate::session::{BatchId, BatchState, ValueChange, table};
use crate::store::InputFilter;

const ROWS_PER_READ: u32 = 1000;
const LEADING: [&str; 3] = ["key", "status", "changed"];
const TRAILING: [&str; 8] =
    ["changes", "unseen", "warnings", "error", "producedBy", "costUsd", "targetUrl", "sessionId"];
/// Excel's limit, in UTF-16 units.
const MAX_CELL_UNITS: usize = 32_767;
const CUT: &str = "… [cut: a cell holds no more; the CSV and JSON Lines have all of it]";

pub struct Export {
    pub file_name: String,
    pub media_type: &'static str,
    /// An error breaks the transfer off, so that a part is never taken for the whole.
    pub chunks: BoxStream<'static, Result<Vec<u8>>>,
}

impl Service {
    pub async fn export_results(self: &Arc<Self>, id: BatchId, query: ResultQuery) -> Result<Export> {
        let (status, filter) = (self.batch(id.clone()).await?.batch, query.filter());
        let (extension, media_type) = match query.format.unwrap_or_default() {
            ResultFormat::Json | ResultFormat::Jsonl => ("jsonl", "application/x-ndjson"),
            ResultFormat::Csv => ("csv", "text/csv; charset=utf-8"),
            ResultFormat::Xlsx => ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        };
        let file_name = format!("{}{id}.{extension}", status.task.map(|name| name + "-").unwrap_or_default());
        let (service, is_running) = (self.clone(), status.status == BatchState::Running);
        let chunks = async_stream::try_stream! {
            // A header must name every field before the first row, and no schema says for sure which there are.
            let (mut found, mut next) = (table::Columns::default(), (extension != "jsonl").then_some(0));
            while let Some(from) = next {
                (found, next) = service.fold_page(&id, &filter, from, found, widen).await?;
            }
            let columns = Columns { fields: found.pointers(), has_more: is_running || found.is_full() };
            let output = Output::default();
            let (sink, mut next) = (output.clone(), Some(0));
            let mut file = blocking(move || File::start(extension, columns, sink).map_err(Error::internal)).await?;
            while let Some(from) = next {
                (file, next) = service.fold_page(&id, &filter, from, file, File::add).await?;
                yield output.take();
            }
            blocking(move || file.finish().map_err(Error::internal)).await?;
            yield output.take();
        };
        Ok(Export { file_name, media_type, chunks: chunks.boxed() })
    }

    async fn fold_page<S: Send + 'static>(
        &self,
        id: &BatchId,
        filter: &InputFilter,
        from: i64,
        mut state: S,
        add: fn(&mut S, &RunResult) -> anyhow::Result<()>,
    ) -> Result<(S, Option<i64>)> {
        let (id, filter) = (id.clone(), filter.clone());
        let (results, next) = self.read(move |db| batch_page(db, &id, &filter, from, ROWS_PER_READ)).await?;
        blocking(move || {
            results.iter().try_for_each(|result| add(&mut state, result)).map_err(Error::internal)?;
            Ok((state, next))
        })
        .await
    }
}

fn parse<T: serde::de::DeserializeOwned + Default>(json: Option<&RawValue>) -> T {
    let mut reader = serde_json::Deserializer::from_str(json.map_or("", RawValue::get));
    // A change wraps a value that was parsed right up to the usual nesting limit.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).unwrap_or_default()
}

impl RunResult {
    /// The value, or the reply as a record of one field.
    pub fn record(&self) -> Value {
        self.reply.as_ref().map_or_else(|| parse(self.value.as_deref()), |reply| json!({ "reply": reply }))
    }

    pub fn change_list(&self) -> Vec<ValueChange> {
        parse(Some(&self.changes))
    }

    /// The pointers of the fields that were not seen in any source.
    pub fn unseen(&self) -> &[String] {
        self.sources.as_ref().map_or(&[], |sources| &sources.unseen)
    }
}

fn widen(columns: &mut table::Columns, result: &RunResult) -> anyhow::Result<()> {
    columns.widen(&result.record());
    Ok(())
}

struct Columns {
    /// As pointers.
    fields: Vec<String>,
    /// Whether the column `more` takes the other fields: those past the limit, or first seen after the header was sent.
    has_more: bool,
}

impl Columns {
    /// A field that is named like one of Errand's own columns is headed `value.NAME`.
    fn header(&self) -> Vec<Value> {
        let fields = self.fields.iter().map(|pointer| match table::heading(pointer) {
            name if LEADING.contains(&&*name) || TRAILING.contains(&&*name) => format!("value.{name}").into(),
            name => name.into(),
        });
        let more = self.has_more.then(|| "more".into());
        LEADING.map(Value::from).into_iter().chain(fields).chain(more).chain(TRAILING.map(Value::from)).collect()
    }

    fn row(&self, result: &RunResult) -> Vec<Value> {
        let (record, changes) = (result.record(), result.change_list());
        let mut cells: HashMap<_, _> = table::cells(&record).into_iter().filter(|(_, it)| !it.is_null()).collect();
        let mut row =
            vec![json!(result.key), json!(result.status), json!(result.produced_by.map(|_| !changes.is_empty()))];
        row.extend(self.fields.iter().map(|pointer| cells.remove(pointer).cloned().unwrap_or_default()));
        row.extend(self.has_more.then(|| if cells.is_empty() { Value::Null } else { json!(cells) }));
        let change = |change: &ValueChange| table::describe(&record, &change.pointer, change, Value::to_string);
        let lists: [Vec<String>; 3] = [
            changes.iter().map(change).collect(),
            result.unseen().iter().map(|pointer| table::heading(pointer)).collect(),
            result.warnings.iter().map(|warning| warning.message.clone()).collect(),
        ];
        row.extend(lists.map(|lines| lines.join("\n").into()));
        let RunResult { error, produced_by, usage, target_url, session_id, .. } = result;
        row.extend([json!(error), json!(produced_by), json!(usage.cost_usd), json!(target_url), json!(session_id)]);
        row
    }
}

/// What has been written and not yet sent.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Output {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

enum File {
    Lines(Output),
    Csv(Box<csv::Writer<Output>>, Columns),
    Xlsx(Box<Workbook>, Columns, u32),
}

impl File {
    fn start(extension: &str, columns: Columns, output: Output) -> anyhow::Result<Self> {
        let header = columns.header();
        let mut file = match extension {
            "csv" => Self::Csv(csv::Writer::from_writer(output).into(), columns),
            "xlsx" => {
                let mut workbook = Workbook::new();
                workbook.save_to_writer_start(output)?;
                let sheet = workbook.add_worksheet_with_streaming()?.set_name("Results")?.set_freeze_panes(1, 1)?;
                sheet
                    .set_column_range_width(0, header.len() as u16 - 1, 18)?
                    .set_row_format(0, &Format::new().set_bold())?;
                Self::Xlsx(workbook.into(), columns, 0)
            }
            _ => Self::Lines(output),
        };
        file.write_row(&header)?;
        Ok(file)
    }

    fn add(&mut self, result: &RunResult) -> anyhow::Result<()> {
        match self {
            Self::Lines(output) => Ok(writeln!(output, "{}", serde_json::to_string(result)?)?),
            Self::Csv(_, columns) | Self::Xlsx(_, columns, _) => {
                let row = columns.row(result);
                self.write_row(&row)
            }
        }
    }

    fn write_row(&mut self, cells: &[Value]) -> anyhow::Result<()> {
        match self {
            Self::Lines(_) => {}
            Self::Csv(writer, _) => writer.write_record(cells.iter().map(|cell| table::csv_cell(cell).into_owned()))?,
            Self::Xlsx(workbook, _, row) => {
                let sheet = workbook.worksheet_from_index(0)?;
                for (column, cell) in (0..).zip(cells) {
                    // A spreadsheet keeps fifteen digits, so a longer whole number goes as text.
                    match (cell, cell.as_f64().filter(|number| cell.is_f64() || number.abs() < 1e15)) {
                        (_, Some(number)) => sheet.write_number(*row, column, number)?,
                        (Value::Bool(truth), _) => sheet.write_boolean(*row, column, *truth)?,
                        _ => sheet.write_string(*row, column, fitted(table::cell_text(cell).into()))?,
                    };
                }
                *row += 1;
            }
        }
        Ok(())
    }

    fn finish(self) -> anyhow::Result<()> {
        match self {
            Self::Lines(_) => Ok(()),
            Self::Csv(mut writer, _) => Ok(writer.flush()?),
            Self::Xlsx(mut workbook, ..) => Ok(workbook.save_to_writer_finish()?),
        }
    }
}

fn fitted(text: String) -> String {
    if text.len() <= MAX_CELL_UNITS || text.encode_utf16().count() <= MAX_CELL_UNITS {
        return text;
    }
    let kept: Vec<u16> = text.encode_utf16().take(MAX_CELL_UNITS - CUT.len()).collect();
    String::from_utf16_lossy(&kept) + CUT
}
