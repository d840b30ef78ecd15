//! What a task's runs came to: a batch's results, and one key's history.

mod export;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use export::Export;

use super::listing::{DEFAULT_PAGE, MAX_PAGE, numeric_cursor, page_size};
use super::{Paged, Result, Service};
use crate::session::{
    BatchId, InputState, Outcome, ProducedBy, SessionId, SourceSummary, Timestamp, Usage, ValueChange, Warning,
    without_credentials,
};
use crate::store::{self, Batch, Db, InputFilter, InputRow, State, TaskRun};

/// A page ends early once its values and changes pass this.
const MAX_PAGE_BYTES: usize = 8 << 20;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    pub key: String,
    /// Null until the input starts, and once its session is deleted.
    pub session_id: Option<SessionId>,
    pub status: InputState,
    #[schemars(with = "Option<Map<String, Value>>")]
    pub value: Option<Box<RawValue>>,
    /// The turn's last text, for a task with no `outputSchema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    pub error: Option<String>,
    pub warnings: Vec<Warning>,
    pub sources: Option<SourceSummary>,
    pub produced_by: Option<ProducedBy>,
    #[schemars(with = "Vec<ValueChange>")]
    pub changes: Box<RawValue>,
    /// The session whose value `changes` is against. Null for a key's first.
    pub compared_with: Option<SessionId>,
    pub target_url: Option<String>,
    pub task_version: Option<u32>,
    pub usage: Usage,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum ResultFormat {
    #[default]
    Json,
    Jsonl,
    Csv,
    Xlsx,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultQuery {
    /// Any but `json` gives all that the filters leave, as one file.
    pub format: Option<ResultFormat>,
    #[schemars(with = "Option<String>", extend("enum" = ["pending", "running", "ready", "failed"]))]
    pub status: Option<InputState>,
    pub changed: Option<bool>,
    /// Part of the key or the address.
    pub q: Option<String>,
    /// A page's `nextCursor`.
    pub cursor: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<i64>,
}

impl ResultQuery {
    fn filter(&self) -> InputFilter {
        InputFilter {
            state: self.status,
            changed: self.changed,
            text: self.q.as_deref().map(|text| text.trim().into()),
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    pub key: String,
    /// A page's `nextCursor`.
    pub cursor: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<i64>,
}

impl RunResult {
    fn blank(key: String, status: InputState, target_url: Option<String>) -> Self {
        Self {
            key,
            session_id: None,
            status,
            value: None,
            reply: None,
            error: None,
            warnings: Vec::new(),
            sources: None,
            produced_by: None,
            changes: TaskRun::no_changes(),
            compared_with: None,
            target_url: target_url.map(without_credentials),
            task_version: None,
            usage: Usage::default(),
            finished_at: None,
        }
    }

    fn of_input(db: &Db, batch: &Batch, row: InputRow) -> store::Result<Self> {
        if let Some(run) = row.run.map(|session| db.task_run(session)).transpose()?.flatten() {
            return Self::of_run(db, run);
        }
        let error = match (row.run, batch.status.outcome) {
            (Some(_), _) => Some("its session has been deleted"),
            _ if row.state != InputState::Failed => None,
            (None, Some(Outcome::Errored)) => Some("not run: the batch reached its limit, limits.maxCostUsd"),
            (None, _) => Some("not run: the batch was cancelled"),
        };
        Ok(Self { error: error.map(Into::into), ..Self::blank(row.input.key, row.state, row.input.target_url) })
    }

    fn of_run(db: &Db, run: TaskRun) -> store::Result<Self> {
        let (turn, (session_id, target_url)) = (db.turn(run.session, 1)?, db.session_address(run.session)?);
        let deliverable = turn.deliverable_at.map(|id| db.deliverable_json(run.session, id)).transpose()?.flatten();
        let fields = deliverable.as_ref().map(|json| serde_json::from_str(json.get())).transpose();
        let fields: IndexMap<String, &RawValue> = fields.map_err(store::Error::failed)?.unwrap_or_default();
        let field = |name: &str| fields.get(name).map(|&json| json.to_owned());
        let status = match run.produced_by {
            _ if turn.state != State::Done => InputState::Running,
            Some(_) => InputState::Ready,
            None => InputState::Failed,
        };
        let stop = match turn.outcome {
            Some(Outcome::Succeeded) => "cut short by its share of the batch's limits.maxCostUsd",
            _ => "the turn was cancelled",
        };
        let error = field("error").and_then(|json| serde_json::from_str(json.get()).ok()).or(turn.error);
        Ok(Self {
            session_id: Some(session_id),
            value: field("value"),
            reply: if deliverable.is_none() && status == InputState::Ready {
                db.last_reply(&db.turn(run.session, 1)?)?
            } else {
                None
            },
            error: error.or_else(|| (status == InputState::Failed).then(|| stop.into())),
            warnings: turn.progress.all_warnings(),
            sources: field("sources").and_then(|json| serde_json::from_str(json.get()).ok()),
            produced_by: run.produced_by,
            changes: run.changes,
            compared_with: run.compared_with,
            task_version: run.task.map(|_| run.version),
            usage: turn.progress.usage,
            finished_at: turn.finished_at,
            ..Self::blank(run.key, status, target_url)
        })
    }
}

/// From rows that number one more than `limit` if there are more. `cursor` stands for the row that a page starts at.
fn page<T>(
    rows: Vec<T>,
    limit: u32,
    cursor: impl Fn(&T) -> i64,
    load: impl Fn(T) -> store::Result<RunResult>,
) -> store::Result<(Vec<RunResult>, Option<i64>)> {
    let (mut results, mut bytes) = (Vec::new(), 0);
    for row in rows {
        if results.len() == limit as usize || bytes > MAX_PAGE_BYTES {
            return Ok((results, Some(cursor(&row))));
        }
        let result = load(row)?;
        bytes += result.value.as_ref().map_or(0, |value| value.get().len()) + result.changes.get().len();
        bytes += result.reply.as_ref().map_or(0, String::len);
        results.push(result);
    }
    Ok((results, None))
}

fn batch_page(
    db: &Db,
    id: &BatchId,
    filter: &InputFilter,
    from: i64,
    limit: u32,
) -> store::Result<(Vec<RunResult>, Option<i64>)> {
    let batch = db.find_batch(id)?;
    let rows = db.batch_inputs(batch.key, filter, from.try_into().unwrap_or(u32::MAX), limit + 1)?;
    page(rows, limit, |row| row.position.into(), |row| RunResult::of_input(db, &batch, row))
}

fn paged((items, next): (Vec<RunResult>, Option<i64>)) -> Paged<RunResult> {
    Paged { items, next_cursor: next.map(|next| next.to_string()) }
}

impl Service {
    /// In the order of the inputs.
    pub async fn results(&self, id: BatchId, query: ResultQuery) -> Result<Paged<RunResult>> {
        let (filter, limit, from) = (query.filter(), page_size(query.limit, MAX_PAGE)?, numeric_cursor(query.cursor)?);
        self.read(move |db| batch_page(db, &id, &filter, from.unwrap_or(0), limit)).await.map(paged)
    }

    /// A key's runs, newest first, whether in a batch or alone.
    pub async fn history(&self, task: String, query: HistoryQuery) -> Result<Paged<RunResult>> {
        let (limit, before) = (page_size(query.limit, DEFAULT_PAGE)?, numeric_cursor(query.cursor)?);
        let read = self.read(move |db| {
            let runs = db.key_history(db.task(&task)?.key, query.key.trim(), before.unwrap_or(i64::MAX), limit + 1)?;
            page(runs, limit, |run| run.session.0 + 1, |run| RunResult::of_run(db, run))
        });
        read.await.map(paged)
    }
}
