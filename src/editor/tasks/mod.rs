//! The pages of saved tasks: the list, one task, a key's history, and making a task from a session.

mod batch;
mod table;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};

use self::table::Table;
use super::badge::Badge;
use super::form::{Form, LargeForm, parameter};
use super::reply::{PageResult, explain, large_page, page, refusal};
use super::visit::{SignedIn, Visit};
use super::{Editor, EditorState, assets, format};
use crate::service::access::Member;
use crate::service::request::{self, CreateBatch, LimitsInput, TaskChoice};
use crate::service::{
    BatchDetails, BatchQuery, Error, HistoryQuery, InputFile, Paged, Result, Sender, Service, TaskDetails, TaskQuery,
    TaskSummary, blocking,
};
use crate::session::{BatchId, Origin, Recipe, Reuse, placeholders, random_token};
use crate::web::query_pairs;

pub fn routes() -> Router<Arc<Editor>> {
    Router::new()
        .route("/tasks", get(list))
        .route("/tasks/{name}", get(show).post(start_batch))
        .route("/tasks/{name}/history", get(history))
        .route("/tasks/{name}/{action}", post(act))
        .route("/edit/{id}/task", get(draft).post(save_session))
        .route("/batches/{batch}", get(batch::show))
        .route("/batches/{batch}/results", get(batch::download))
        .route("/batches/{batch}/{action}", post(batch::act))
}

fn sender(member: &Member) -> Sender {
    Sender::new(member.caller.clone(), Origin::Person)
}

fn history_path(task: &str, key: &str) -> String {
    format!("/tasks/{task}/history?key={}", format::url_path(key))
}

#[derive(Template)]
#[template(path = "tasks/list.html")]
struct ListPage {
    member: Member,
    tasks: Paged<TaskSummary>,
    batches: Paged<BatchDetails>,
}

async fn list(State(editor): EditorState, SignedIn(member): SignedIn, RawQuery(query): RawQuery) -> PageResult {
    let [after, cursor] = ["after", "cursor"].map(|name| parameter(query.as_deref(), name));
    let tasks = editor.service.tasks(TaskQuery { cursor: after, limit: None }).await?;
    let batches = editor.service.batches(BatchQuery { cursor, ..BatchQuery::default() }).await?;
    large_page(ListPage { member, tasks, batches }).await
}

#[derive(Template)]
#[template(path = "tasks/task.html")]
struct TaskPage {
    member: Member,
    task: TaskDetails,
    batches: Paged<BatchDetails>,
    /// The form that starts a batch, as it was sent, and why it was refused.
    form: Form,
    problem: String,
    /// So that a second click starts no second batch.
    token: String,
}

impl TaskPage {
    async fn load(service: &Arc<Service>, member: Member, name: String, cursor: Option<String>) -> Result<Self> {
        let batches = service.batches(BatchQuery { task: Some(name.clone()), cursor, limit: None }).await?;
        let (task, token) = (service.task(name).await?, random_token());
        Ok(Self { member, task, batches, form: Form::default(), problem: String::new(), token })
    }

    /// The first row that a list for this task would have.
    fn headings(&self) -> String {
        let names = placeholders(&self.task.assignment.prompt).filter(|name| !matches!(*name, "key" | "targetUrl"));
        Vec::from_iter(["key", "url"].into_iter().chain(names).collect::<indexmap::IndexSet<_>>()).join(",")
    }

    fn schema(&self) -> Option<String> {
        let schema: serde_json::Value = serde_json::from_str(self.task.profile.output_schema.as_ref()?.get()).ok()?;
        Some(format!("{schema:#}"))
    }
}

async fn show(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> PageResult {
    large_page(TaskPage::load(&editor.service, member, name, parameter(query.as_deref(), "cursor")).await?).await
}

async fn start_batch(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    Path(name): Path<String>,
    LargeForm(mut form): LargeForm,
) -> PageResult {
    let (sender, again) = (sender(&member), TaskPage::load(&editor.service, member, name, None).await?);
    match batch_from(&editor.service, sender, &again.task, &mut form).await {
        Ok(id) => Ok(Redirect::to(&format!("/batches/{id}")).into_response()),
        Err((error, problem)) => Ok(refusal(&error, large_page(TaskPage { form, problem, ..again }).await?)),
    }
}

/// A refusal comes with its words for a person, which name the row.
async fn batch_from(
    service: &Arc<Service>,
    sender: Sender,
    task: &TaskDetails,
    form: &mut Form,
) -> std::result::Result<BatchId, (Error, String)> {
    let plain = |error: Error| {
        let problem = explain(&error);
        (error, problem.strip_prefix("inputs: ").map_or(problem.clone(), format::sentence))
    };
    let upload = form.take_files().pop().and_then(|file| file.bytes);
    let list = match (upload, form.get("list")) {
        (Some(_), Some(_)) => {
            return Err(plain(Error::invalid("inputs", "give either a file or pasted addresses, not both")));
        }
        (None, None) if task.inputs.is_empty() => {
            return Err(plain(Error::invalid("inputs", "paste some addresses, or choose a file")));
        }
        (upload, pasted) => upload.or(pasted.map(|text| text.to_owned().into())),
    };
    let prompt = task.assignment.prompt.clone();
    let read = blocking(move || {
        let Some(file) = list.map(|bytes| InputFile::read(&bytes, &prompt)).transpose()? else {
            return Ok((None, None));
        };
        let input = |(at, input): (usize, &serde_json::Value)| {
            request::from_json(input.to_string().as_bytes()).map_err(|error| error.under(&format!("inputs[{at}]")))
        };
        Ok((Some(file.inputs.iter().enumerate().map(input).collect::<Result<_>>()?), Some(file)))
    });
    let (inputs, file) = read.await.map_err(plain)?;
    let request = CreateBatch {
        task: TaskChoice::Saved(task.standing.name.clone()),
        inputs,
        limits: budget(form).map_err(plain)?,
        idempotency_key: form.get("idempotencyKey").map(Into::into),
        ..CreateBatch::default()
    };
    let (error, problem) = match service.create_batch(sender, request).await {
        Ok(accepted) => return Ok(accepted.batch_id),
        Err(error) => plain(error),
    };
    Err((error, file.map_or(problem.clone(), |file| format::sentence(&file.locate(&problem)))))
}

fn budget(form: &Form) -> Result<Option<LimitsInput>> {
    let amount = form.get("maxCostUsd").map(str::parse).transpose();
    let max_cost_usd = amount.map_err(|_| Error::invalid("budget", "must be a number, such as 2.50"))?;
    Ok(Some(LimitsInput { max_cost_usd, ..LimitsInput::default() }))
}

async fn act(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    Path((name, action)): Path<(String, String)>,
    form: Form,
) -> PageResult {
    let (service, task) = (&editor.service, format::url_path(&name));
    let next = match action.as_str() {
        "pause" | "resume" => {
            service.set_paused(member.caller, name, action == "pause").await.map(|_| format!("/tasks/{task}"))
        }
        "delete" => service.delete_task(name).await.map(|()| "/tasks".into()),
        "discard" => {
            service.discard_recipe(name, form.raw("key").into()).await.map(|()| history_path(&task, form.raw("key")))
        }
        _ => Err(Error::NotFound("page")),
    };
    Ok(Redirect::to(&next?).into_response())
}

#[derive(Template)]
#[template(path = "tasks/history.html")]
struct HistoryPage {
    member: Member,
    task: String,
    key: String,
    table: Table,
    older: Option<String>,
    recipe: Option<Recipe>,
}

async fn history(
    State(editor): EditorState,
    SignedIn(member): SignedIn,
    Path(task): Path<String>,
    RawQuery(query): RawQuery,
) -> PageResult {
    let query: HistoryQuery = request::from_query(&query_pairs(query.as_deref()))?;
    let key = query.key.clone();
    let Paged { items, next_cursor } = editor.service.history(task.clone(), query).await?;
    let older = next_cursor.map(|cursor| format!("{}&cursor={cursor}", history_path(&task, &key)));
    let recipe = editor.service.recipe(task.clone(), key.clone()).await?;
    let table = blocking(move || Ok(Table::of(items, None))).await?;
    large_page(HistoryPage { member, task, key, table, older, recipe }).await
}

#[derive(Template)]
#[template(path = "tasks/from_session.html")]
struct DraftPage<'a> {
    visit: &'a Visit,
    name: &'a str,
    prompt: &'a str,
    reuse: &'a str,
    problem: &'a str,
}

async fn draft(_: SignedIn, visit: Visit) -> PageResult {
    let prompt = visit.service.first_prompt(visit.session.key).await?;
    Ok(page(&DraftPage { visit: &visit, name: "", prompt: &prompt, reuse: "never", problem: "" }))
}

async fn save_session(SignedIn(member): SignedIn, visit: Visit, LargeForm(form): LargeForm) -> PageResult {
    let (name, prompt) = (form.raw("name").trim(), form.raw("prompt"));
    let reuse: Reuse = serde_json::from_value(form.raw("reuse").into()).unwrap_or_default();
    match visit
        .service
        .save_session_as_task(sender(&member), visit.session.id.clone(), name.into(), prompt.into(), reuse)
        .await
    {
        Ok(()) => Ok(Redirect::to(&format!("/tasks/{name}")).into_response()),
        Err(error) => {
            let again = DraftPage { visit: &visit, name, prompt, reuse: form.raw("reuse"), problem: &explain(&error) };
            Ok(refusal(&error, page(&again)))
        }
    }
}
