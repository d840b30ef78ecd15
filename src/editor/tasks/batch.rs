//! A batch as a table that follows it.

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect};

use super::table::Table;
use crate::editor::badge::Badge;
use crate::editor::form::Form;
use crate::editor::reply::{PageResult, large_page};
use crate::editor::visit::SignedIn;
use crate::editor::{EditorState, assets, format};
use crate::service::access::Member;
use crate::service::request::{self, RetryBatch};
use crate::service::{BatchDetails, Error, Paged, ResultQuery, blocking};
use crate::session::{BatchId, BatchState, Outcome};
use crate::web::query_pairs;

const ROWS: i64 = 200;

#[derive(Template)]
#[template(path = "tasks/batch.html")]
struct BatchPage {
    member: Member,
    details: BatchDetails,
    query: ResultQuery,
    table: Table,
    next_cursor: Option<String>,
    /// What deleting the batch would take offline.
    published: u32,
}

impl BatchPage {
    /// The tab's part of a query string.
    fn tab(&self) -> String {
        match (self.query.changed, self.query.status) {
            (Some(true), _) => "changed=true".into(),
            (_, Some(status)) => format!("status={}", format::word(status)),
            _ => String::new(),
        }
    }

    fn filters(&self, tab: &str) -> String {
        format!("{tab}&q={}", format::url_path(self.query.q.as_deref().unwrap_or_default()))
    }

    fn tabs(&self) -> [(&'static str, &'static str, u32); 5] {
        let counts = self.details.batch.counts;
        [
            ("All", "", counts.total),
            ("Changed", "changed=true", counts.changed),
            ("Ready", "status=ready", counts.ready),
            ("Failed", "status=failed", counts.failed),
            ("Running", "status=running", counts.running),
        ]
    }
}

pub async fn show(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    Path(id): Path<BatchId>,
    RawQuery(query): RawQuery,
) -> PageResult {
    let query = ResultQuery { limit: Some(ROWS), ..request::from_query(&query_pairs(query.as_deref()))? };
    // Read first, so that a page which says that the batch is over has all of its rows.
    let details = editor.service.batch(id.clone()).await?;
    let (Paged { items, next_cursor }, task) =
        (editor.service.results(id, query.clone()).await?, details.batch.task.clone());
    let table = blocking(move || Ok(Table::of(items, Some(task)))).await?;
    let published = editor.service.count_published_by_batch(details.batch.batch_id.clone()).await?;
    large_page(BatchPage { member, details, query, table, next_cursor, published }).await
}

pub async fn download(
    State(editor): EditorState,
    _: SignedIn,
    Path(id): Path<BatchId>,
    RawQuery(query): RawQuery,
) -> PageResult {
    Ok(editor.service.export_results(id, request::from_query(&query_pairs(query.as_deref()))?).await?.into_response())
}

pub async fn act(
    State(editor): EditorState,
    _: SignedIn,
    Path((id, action)): Path<(BatchId, String)>,
    form: Form,
) -> PageResult {
    let (service, own) = (&editor.service, format!("/batches/{}", format::url_path(&id.0)));
    let next = match action.as_str() {
        "cancel" => service.cancel_batch(id).await.map(|_| own),
        "retry" => service.retry_batch(id, RetryBatch { limits: super::budget(&form)? }).await.map(|_| own),
        "delete" => service.delete_batch(id).await.map(|()| "/tasks".into()),
        _ => Err(Error::NotFound("page")),
    };
    Ok(Redirect::to(&next?).into_response())
}
