//! `errand tasks`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::client::{Api, escaped};
use super::output::{print, print_json, print_table, printable, read_bytes, read_json, read_text};
use super::sessions::ClientArgs;
use super::settings::variable;
use crate::net::http::Method;
use crate::service::InputFile;
use crate::session::table::cell_text;
use crate::session::text::excerpt;

#[derive(Args)]
#[command(after_help = "Examples:
  errand tasks save prices --prompt \"List the plans\" --schema plans.json --reuse unchanged
  errand tasks save prices --from task.json --inputs pages.csv --cron \"30 2 * * *\" --timezone Europe/Berlin
  errand tasks history prices https://example.com/pricing")]
pub struct TasksArgs {
    #[command(subcommand)]
    command: TasksCommand,
    #[command(flatten)]
    common: ClientArgs,
}

#[derive(Subcommand)]
enum TasksCommand {
    /// List the saved tasks
    List,
    /// Save a task. It takes the place of the whole of the last version
    Save(Box<SaveArgs>),
    /// Print a task, without its secrets
    Show { name: String },
    /// Delete a task. Its batches and sessions stay
    Delete { name: String },
    /// Stop a task's schedule from firing
    Pause { name: String },
    /// Let a paused schedule fire again
    Resume { name: String },
    /// Show one key's values over time
    History { name: String, key: String },
    /// Print one key's recipe, or discard it
    Recipe {
        name: String,
        key: String,
        #[arg(long)]
        discard: bool,
    },
}

#[derive(Args)]
struct SaveArgs {
    name: String,
    /// The task as JSON, as the API takes it. The other options are laid over it
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// With {{name}} where an input's value goes; - reads it from standard input
    #[arg(long, required_unless_present = "from")]
    prompt: Option<String>,
    /// A JSON Schema for the result
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// When a run may do without the model
    #[arg(long, value_parser = ["never", "unchanged", "script"])]
    reuse: Option<String>,
    /// Addresses, CSV, XLSX or JSON, for the schedule and for a batch that brings none
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// When it fires, such as "30 2 * * *"
    #[arg(long)]
    cron: Option<String>,
    /// Of the schedule; by default UTC
    #[arg(long, value_name = "ZONE", requires = "cron")]
    timezone: Option<String>,
    /// Where batch.completed goes, signed with ERRAND_CALLBACK_SECRET if that is set
    #[arg(long, value_name = "URL")]
    callback: Option<String>,
}

pub fn task_path(name: &str) -> String {
    format!("/api/tasks/{}", escaped(name.trim()))
}

pub fn read_inputs(path: &Path, prompt: &Value) -> anyhow::Result<InputFile> {
    InputFile::read(&read_bytes(path)?, prompt.as_str().unwrap_or_default()).with_context(|| path.display().to_string())
}

pub fn text(value: &Value) -> String {
    cell_text(value).into()
}

pub async fn run(TasksArgs { command, common }: TasksArgs) -> anyhow::Result<()> {
    let api = common.server.connect()?;
    let keyed = |name: &str, route: &str, key: &str| format!("{}/{route}?key={}", task_path(name), escaped(key));
    let reply = match &command {
        TasksCommand::List => api.call(Method::GET, "/api/tasks", None).await,
        TasksCommand::Save(arguments) => save(&api, arguments).await,
        TasksCommand::Show { name } => api.call(Method::GET, &task_path(name), None).await,
        TasksCommand::Delete { name } => api.call(Method::DELETE, &task_path(name), None).await,
        TasksCommand::Pause { name } => api.call(Method::POST, &(task_path(name) + "/pause"), None).await,
        TasksCommand::Resume { name } => api.call(Method::POST, &(task_path(name) + "/resume"), None).await,
        TasksCommand::History { name, key } => api.call(Method::GET, &keyed(name, "history", key), None).await,
        TasksCommand::Recipe { name, key, discard } => {
            api.call(if *discard { Method::DELETE } else { Method::GET }, &keyed(name, "recipe", key), None).await
        }
    }?;
    let items = |name: &str| reply[name].as_array().into_iter().flatten();
    match command {
        _ if common.json => print_json(&reply),
        TasksCommand::Show { .. } => print_json(&reply),
        TasksCommand::List => print_table(
            ["NAME", "VERSION", "REUSE", "INPUTS", "NEXT RUN", "PROMPT"],
            items("tasks").map(|task| {
                let [name, version, reuse, inputs] =
                    ["name", "version", "reuse", "inputCount"].map(|it| text(&task[it]));
                [name, version, reuse, inputs, next_run(task), excerpt(&text(&task["prompt"]), 60)]
            }),
        ),
        TasksCommand::History { .. } => print_table(
            ["FINISHED", "STATUS", "BY", "VALUE"],
            items("results").map(|run| {
                let outcome = ["value", "reply", "error"].map(|it| text(&run[it])).concat();
                [text(&run["finishedAt"]), text(&run["status"]), text(&run["producedBy"]), excerpt(&outcome, 100)]
            }),
        ),
        TasksCommand::Recipe { discard: false, .. } => print(printable(&text(&reply["code"]))),
        TasksCommand::Recipe { .. } => print("Discarded. The agent writes a new one when the page next changes."),
        TasksCommand::Delete { .. } => print("Deleted."),
        TasksCommand::Save(_) | TasksCommand::Pause { .. } | TasksCommand::Resume { .. } => print(format_args!(
            "{} is at version {}. Next run: {}",
            text(&reply["name"]),
            reply["version"],
            next_run(&reply)
        )),
    }
}

fn next_run(task: &Value) -> String {
    task["nextRunAt"].as_str().unwrap_or(if task["schedule"].is_null() { "no schedule" } else { "paused" }).into()
}

async fn save(api: &Api, arguments: &SaveArgs) -> anyhow::Result<Value> {
    let mut task = arguments.from.as_deref().map(read_json).transpose()?.unwrap_or_else(|| json!({ "source": "cli" }));
    let fields = task.as_object_mut().context("--from must hold a JSON object")?;
    let prompt = match arguments.prompt.as_deref() {
        Some("-") => Some(read_text(Path::new("-"))?.replace("\r\n", "\n").trim().to_owned()),
        prompt => prompt.map(Into::into),
    };
    let given = [
        ("prompt", json!(prompt)),
        ("outputSchema", json!(arguments.schema.as_deref().map(read_json).transpose()?)),
        ("reuse", json!(arguments.reuse)),
        (
            "schedule",
            json!(arguments.cron.as_ref().map(|cron| json!({ "cron": cron, "timezone": arguments.timezone }))),
        ),
        (
            "callback",
            json!(
                arguments
                    .callback
                    .as_ref()
                    .map(|url| json!({ "url": url, "secret": variable("ERRAND_CALLBACK_SECRET") }))
            ),
        ),
    ];
    fields.extend(given.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.into(), value)));
    let file = arguments.inputs.as_deref().map(|path| read_inputs(path, &task["prompt"])).transpose()?;
    send_with_inputs(api, Method::PUT, &task_path(&arguments.name), task, file).await
}

/// A refusal names the file's row.
pub async fn send_with_inputs(
    api: &Api,
    method: Method,
    path: &str,
    mut body: Value,
    file: Option<InputFile>,
) -> anyhow::Result<Value> {
    let Some(mut file) = file else { return api.call(method, path, Some(&body)).await };
    body["inputs"] = std::mem::take(&mut file.inputs).into();
    api.call(method, path, Some(&body)).await.map_err(|error| anyhow::anyhow!(file.locate(&format!("{error:#}"))))
}
