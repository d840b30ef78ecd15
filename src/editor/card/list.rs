//! One list of a value: a page of it at a time, or all of it as CSV.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, RawQuery};
use axum::response::IntoResponse;
use serde_json::Value;

use super::layout::{CardNode, Layout, MAX_ENTRIES};
use super::marks::Marks;
use super::outline::SchemaOutline;
use crate::editor::assets;
use crate::editor::downloads::save_as;
use crate::editor::form::parameter;
use crate::editor::reply::{PageResult, large_page};
use crate::editor::visit::Visit;
use crate::service::{Error, blocking};
use crate::session::{MessageId, SessionId, table};
use crate::store;
use crate::web::untrusted_headers;

/// As many as a value of the largest size could fill.
const MAX_CELLS: usize = 32 << 20;

#[derive(Template)]
#[template(path = "card/list.html")]
struct ListPage {
    session_title: String,
    back: String,
    label: String,
    node: CardNode,
    /// The first and last item shown, from 1, and how many there are.
    shown: (usize, usize, usize),
    previous: Option<String>,
    next: Option<String>,
}

/// The address of a list's items from `start` on. `message` is that of the whole value.
pub fn address(message: &str, pointer: &str, start: usize) -> String {
    format!("{message}/list?{}&start={start}", place(pointer))
}

pub fn csv_address(message: &str, pointer: &str) -> String {
    format!("{message}/csv?{}", place(pointer))
}

fn place(pointer: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("at", pointer).finish()
}

/// The value of a message, and its turn.
async fn value(visit: &Visit, id: MessageId) -> PageResult<(u32, Arc<Value>)> {
    let session = visit.session.key;
    let found = visit.service.read(move |db| super::value_in(db, session, id)).await?;
    Ok(found.ok_or(Error::NotFound("value"))?)
}

pub async fn show(visit: Visit, Path((_, id)): Path<(SessionId, MessageId)>, RawQuery(query): RawQuery) -> PageResult {
    let pointer = parameter(query.as_deref(), "at").unwrap_or_default();
    let start = parameter(query.as_deref(), "start").and_then(|start| start.parse().ok()).unwrap_or(0);
    let ((turn, value), service) = (value(&visit, id).await?, visit.service.clone());
    let page = service.read(move |db| {
        let items = value.pointer(&pointer).and_then(Value::as_array).filter(|items| start < items.len());
        let (items, session) = (items.ok_or(store::Error::NotFound("list"))?, &visit.session);
        let (schema, turn) = (super::schema_of(session), db.turn(session.key, turn)?);
        let (label, outline) = SchemaOutline::root(&schema).at(&value, &pointer);
        let (thumbnails, message) = (super::thumbnails(db, session)?, format!("{}/messages/{id}", visit.path()));
        let layout = Layout::new(&thumbnails, Marks::new(db, &session.id, &turn, &value)?, &message);
        let (node, end) = layout.list(items, &pointer, start, &outline);
        Ok(ListPage {
            session_title: session.title.clone(),
            back: format!("{}#{id}-0", visit.path()),
            label,
            node,
            shown: (start + 1, end, items.len()),
            previous: (start > 0).then(|| address(&message, &pointer, start.saturating_sub(MAX_ENTRIES))),
            next: (end < items.len()).then(|| address(&message, &pointer, end)),
        })
    });
    large_page(page.await?).await
}

pub async fn csv(visit: Visit, Path((_, id)): Path<(SessionId, MessageId)>, RawQuery(query): RawQuery) -> PageResult {
    let pointer = parameter(query.as_deref(), "at").unwrap_or_default();
    let (turn, value) = value(&visit, id).await?;
    let name = format!("{}-turn-{turn}{}.csv", visit.session.id, pointer.replace('/', "-"));
    let write = move || {
        let records = value.pointer(&pointer).and_then(Value::as_array).ok_or(Error::NotFound("list"))?;
        let mut found = table::Columns::default();
        records.iter().for_each(|record| found.widen(record));
        let columns = found.pointers();
        if columns.is_empty() || found.is_full() || columns.len() * records.len() > MAX_CELLS {
            return Err(Error::invalid("at", "this list is not one of records that share their properties"));
        }
        to_csv(records, &columns).map_err(Error::internal)
    };
    Ok((untrusted_headers("text/csv; charset=utf-8"), save_as(&name), blocking(write).await?).into_response())
}

fn to_csv(records: &[Value], columns: &[String]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| table::csv_cell(&table::heading(column).into()).into_owned()))?;
    for record in records {
        let cells = columns.iter().map(|column| table::csv_cell(record.pointer(column).unwrap_or_default()));
        writer.write_record(cells.map(String::from))?;
    }
    let text = writer.into_inner()?;
    // Without the mark, Excel reads other letters in the machine's own code page.
    Ok(if text.is_ascii() { text } else { ["\u{feff}".as_bytes(), &text].concat() })
}
