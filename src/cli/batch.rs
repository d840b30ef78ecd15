//! `errand batch`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::client::{Api, escaped};
use super::output::{print, print_json, print_table, printable};
use super::sessions::ClientArgs;
use super::tasks::{read_inputs, send_with_inputs, task_path, text};
use crate::net::http::Method;
use crate::session::random_token;

const POLL_PAUSE: Duration = Duration::from_millis(400);
const FAILURES_SHOWN: u32 = 10;

#[derive(Args)]
#[command(after_help = "Examples:
  errand batch run prices --inputs pages.csv --out prices.xlsx
  errand batch results batch-5e0c27b1a9f43d08 --changed --out changed.csv")]
pub struct BatchArgs {
    #[command(subcommand)]
    command: BatchCommand,
    #[command(flatten)]
    common: ClientArgs,
}

#[derive(Subcommand)]
enum BatchCommand {
    /// Run a saved task over a list of inputs, and wait for the results
    Run {
        task: String,
        /// Addresses, CSV, XLSX or JSON; - is standard input. By default, those that the task holds
        #[arg(long, value_name = "FILE")]
        inputs: Option<PathBuf>,
        /// For the whole batch
        #[arg(long, value_name = "USD")]
        max_cost: Option<f64>,
        /// How many inputs run at once
        #[arg(long, value_name = "N")]
        concurrency: Option<u32>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Wait for a batch, and get its results
    Results {
        id: String,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// List batches, newest first
    List { task: Option<String> },
    /// Show a batch's counts and cost
    Show { id: String },
    /// Stop a batch. What is ready stays
    Cancel { id: String },
    /// Run a batch's failed inputs again
    Retry {
        id: String,
        /// A new budget for the whole batch
        #[arg(long, value_name = "USD")]
        max_cost: Option<f64>,
    },
    /// Erase a batch and its sessions
    Delete { id: String },
}

#[derive(Args)]
struct OutputArgs {
    /// A .csv, .xlsx or .jsonl file. By default, JSON Lines on standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only the inputs whose value changed
    #[arg(long)]
    changed: bool,
}

fn batch_path(id: &str) -> String {
    format!("/api/batches/{}", escaped(id.trim().rsplit('/').next().unwrap_or(id)))
}

pub async fn run(BatchArgs { command, common }: BatchArgs) -> anyhow::Result<()> {
    let api = common.server.connect()?;
    let (method, path, body) = match &command {
        BatchCommand::Run { task, inputs, max_cost, concurrency, output } => {
            let (target, saved) = (Target::prepare(output)?, api.call(Method::GET, &task_path(task), None).await?);
            let file = inputs.as_deref().map(|path| read_inputs(path, &saved["prompt"])).transpose()?;
            let request = json!({ "task": task, "concurrency": concurrency, "limits": { "maxCostUsd": max_cost }, "idempotencyKey": random_token() });
            let receipt = send_with_inputs(&api, Method::POST, "/api/batches", request, file).await?;
            eprintln!("Batch: {}", api.link(&text(&receipt["shareUrl"])));
            let path = text(&receipt["statusUrl"]);
            let status = tokio::select! {
                status = wait(&api, &path) => status?,
                _ = tokio::signal::ctrl_c() => {
                    api.call(Method::POST, &format!("{path}/cancel"), None).await?;
                    api.call(Method::GET, &path, None).await?
                }
            };
            return conclude(&api, &status, target).await;
        }
        BatchCommand::Results { id, output } => {
            let target = Target::prepare(output)?;
            return conclude(&api, &wait(&api, &batch_path(id)).await?, target).await;
        }
        BatchCommand::List { task } => {
            (Method::GET, format!("/api/batches?task={}", escaped(task.as_deref().unwrap_or(""))), None)
        }
        BatchCommand::Show { id } => (Method::GET, batch_path(id), None),
        BatchCommand::Cancel { id } => (Method::POST, batch_path(id) + "/cancel", None),
        BatchCommand::Retry { id, max_cost } => {
            (Method::POST, batch_path(id) + "/retry", Some(json!({ "limits": { "maxCostUsd": max_cost } })))
        }
        BatchCommand::Delete { id } => (Method::DELETE, batch_path(id), None),
    };
    let reply = api.call(method, &path, body.as_ref()).await?;
    let row = |batch: &Value| {
        let [id, task, created, status] = ["batchId", "task", "createdAt", "status"].map(|name| text(&batch[name]));
        [id, task, created, status, tally(batch)]
    };
    let head = ["ID", "TASK", "CREATED", "STATUS", "INPUTS"];
    match command {
        _ if common.json => print_json(&reply),
        BatchCommand::List { .. } => print_table(head, reply["batches"].as_array().into_iter().flatten().map(row)),
        BatchCommand::Cancel { .. } => print(format_args!("Inputs cancelled: {}", reply["cancelled"])),
        BatchCommand::Retry { .. } => print(format_args!("Inputs to run again: {}", reply["retried"])),
        BatchCommand::Delete { .. } => print("Deleted."),
        _ => print_table(head, [row(&reply)]),
    }
}

fn tally(batch: &Value) -> String {
    let [total, ready, changed, failed] = ["total", "ready", "changed", "failed"].map(|name| &batch["counts"][name]);
    let cost = batch["usage"]["costUsd"].as_f64().map(|usd| format!(", ${usd:.2}")).unwrap_or_default();
    format!("{ready} of {total} ready, {changed} changed, {failed} failed{cost}")
}

/// Shows a progress bar on a terminal, and rides out a restart of the server.
async fn wait(api: &Api, path: &str) -> anyhow::Result<Value> {
    let style = ProgressStyle::with_template("{bar:30} {wide_msg} {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    loop {
        let status = api.get_patiently(path).await?;
        if status["status"] == "completed" {
            return Ok(status);
        }
        let count = |name: &str| status["counts"][name].as_u64().unwrap_or(0);
        let hold = status["waitingFor"].as_str().map(|why| format!(", waiting for {}", printable(why)));
        bar.set_length(count("total"));
        bar.set_position(count("ready") + count("failed"));
        bar.set_message(tally(&status) + &hold.unwrap_or_default());
        tokio::time::sleep(POLL_PAUSE).await;
    }
}

/// Where the results go. It is made first, so that a wrong path is found out before anything is paid for.
struct Target {
    query: String,
    file: Option<(tempfile::NamedTempFile, PathBuf)>,
}

impl Target {
    fn prepare(output: &OutputArgs) -> anyhow::Result<Self> {
        let path = output.out.as_deref().filter(|path| *path != "-");
        let format = match path.map(|path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase()) {
            None => "jsonl".into(),
            Some(extension) if ["csv", "xlsx", "jsonl"].contains(&&*extension) => extension,
            Some(_) => bail!("--out must end in .csv, .xlsx or .jsonl"),
        };
        let draft = |path: &Path| {
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let draft = tempfile::Builder::new().permissions(mode).tempfile_in(path.parent().unwrap_or(path));
            draft.map(|draft| (draft, path.to_owned())).with_context(|| format!("cannot write {}", path.display()))
        };
        let query = format!("format={format}{}", if output.changed { "&changed=true" } else { "" });
        Ok(Self { query, file: path.map(draft).transpose()? })
    }
}

async fn conclude(api: &Api, status: &Value, Target { query, file }: Target) -> anyhow::Result<()> {
    let results = text(&status["resultsUrl"]);
    match file {
        Some((draft, path)) => {
            api.download(&format!("{results}?{query}"), draft.as_file().try_clone()?).await?;
            draft.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => api.download(&format!("{results}?{query}"), std::io::stdout()).await?,
    }
    eprintln!("{}", tally(status));
    if status["counts"]["failed"] == 0 {
        return Ok(());
    }
    let failed = api.call(Method::GET, &format!("{results}?status=failed&limit={FAILURES_SHOWN}"), None).await?;
    for result in failed["results"].as_array().into_iter().flatten() {
        eprintln!("{}", printable(&format!("{}: {}", text(&result["key"]), text(&result["error"]))));
    }
    bail!("some inputs failed; run them again with `errand batch retry {}`", text(&status["batchId"]))
}
