//! `errand run`: one turn, from prompt to result.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::client::{Api, ServerArgs, session_path};
use super::output::{print, print_json, printable, read_json, read_text};
use super::progress::TurnDisplay;
use super::prompts::{Keyboard, describe_call};
use crate::net::http::Method;
use crate::session::random_token;
use crate::session::text::excerpt;
use crate::tools::QUESTION_TOOL;

const QUIET: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = "Examples:
  errand run \"List the plans\" --target-url https://example.com/pricing --schema plans.json
  errand run \"Total these by month\" --file invoices.xlsx
  errand run \"Only the annual ones\" --session session-5e0c27b1a9f4")]
pub struct RunArgs {
    /// The task, or - to read it from standard input
    prompt: String,
    /// A JSON Schema for the result. Without one, the reply is printed
    #[arg(long, value_name = "FILE", conflicts_with = "session")]
    schema: Option<PathBuf>,
    /// The page that the task is about
    #[arg(long, value_name = "URL", conflicts_with = "session")]
    target_url: Option<String>,
    /// A file to put in the workspace; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Follow up in this session instead of starting one
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// With --session: reach the running turn before its next step, instead of queueing
    #[arg(long, requires = "session")]
    steer: bool,
    /// A tool whose calls wait for approval, here or on the page; may end in * and be repeated
    #[arg(long, value_name = "TOOL", conflicts_with = "session")]
    approve: Vec<String>,
    /// A model that the server allows, in place of its default
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How hard the model thinks [default: the provider's choice]
    #[arg(long, value_name = "LEVEL", value_parser = ["none", "minimal", "low", "medium", "high", "xhigh", "max"], ignore_case = true)]
    effort: Option<String>,
    /// How the value is collected; prompted costs less, and takes any schema [default: native]
    #[arg(long, value_name = "WAY", value_parser = ["native", "prompted"], ignore_case = true, requires = "schema")]
    collect: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(arguments: RunArgs) -> anyhow::Result<()> {
    let api = arguments.server.connect()?;
    let can_ask = io::stdin().is_terminal() && arguments.prompt != "-";
    let path = arguments.session.as_deref().map_or("/api/session".into(), |id| session_path(id) + "/agent/messages");
    let receipt = api.call(Method::POST, &path, Some(&request(&arguments, can_ask)?)).await?;
    let field = |name: &str| receipt[name].as_str().with_context(|| format!("the server's answer has no {name}"));
    let session = session_path(field("sessionId")?);
    eprintln!("Session: {}", api.link(field("shareUrl")?));

    let (sender, events) = mpsc::unbounded_channel();
    let turn = async {
        tokio::try_join!(
            api.follow(field("streamUrl")?, sender),
            watch(&api, &session, field("statusUrl")?, events, can_ask)
        )
    };
    tokio::select! {
        watched = turn => {
            let ((), (ending, reply)) = watched?;
            conclude(&ending, &reply)
        }
        _ = tokio::signal::ctrl_c() => {
            api.call(Method::POST, &format!("{session}/agent/cancel"), None).await?;
            bail!("the turn was cancelled")
        }
    }
}

fn request(arguments: &RunArgs, can_ask: bool) -> anyhow::Result<Value> {
    let prompt = if arguments.prompt == "-" { read_text(Path::new("-"))? } else { arguments.prompt.clone() };
    let attach = |path: &PathBuf| {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        anyhow::Ok(json!({ "path": name, "base64": BASE64_STANDARD.encode(bytes) }))
    };
    Ok(json!({
        "messages": [{ "role": "user", "parts": [{ "type": "text", "text": prompt.replace("\r\n", "\n").trim() }] }],
        "outputSchema": arguments.schema.as_deref().map(read_json).transpose()?,
        "targetUrl": arguments.target_url,
        "files": arguments.files.iter().map(attach).collect::<anyhow::Result<Vec<_>>>()?,
        "model": arguments.model,
        "effort": arguments.effort.as_deref().map(str::to_lowercase),
        "collect": arguments.collect.as_deref().map(str::to_lowercase),
        "source": "cli",
        "idempotencyKey": random_token(),
        "steer": arguments.steer,
        // Without a terminal, approvals can wait for the page, but questions wait for nobody.
        "tools": { "approve": arguments.approve, "externalTurnExclude": (!can_ask && !arguments.approve.is_empty()).then_some([QUESTION_TOOL]) },
        "limits": { "maxWaitSeconds": (!can_ask && arguments.approve.is_empty()).then_some(0) },
    }))
}

/// Returns `run.completed` and the model's last words.
async fn watch(
    api: &Api,
    session: &str,
    status: &str,
    mut events: mpsc::UnboundedReceiver<Value>,
    can_ask: bool,
) -> anyhow::Result<(Value, String)> {
    let (mut display, mut reply, mut keyboard) = (TurnDisplay::start(), String::new(), None);
    // Events that came while a prompt was up.
    let mut backlog = VecDeque::new();
    loop {
        let event = match backlog.pop_front() {
            Some(event) => event,
            None => next_event(api, status, &mut events, &mut display)
                .await
                .context("the stream ended before the turn did")?,
        };
        display.show(&event);
        match (event["kind"].as_str(), event["text"].as_str()) {
            (Some("run.completed"), _) => return Ok((event, reply)),
            (Some("message.completed"), Some(text)) if !text.is_empty() => reply = text.into(),
            (Some("input.requested" | "approval.requested"), _) if can_ask => {
                drop(display);
                // Someone on the page, or the deadline, may be first.
                let settled_elsewhere = async {
                    let settles = |later: &Value| ["inputId", "approvalId"].iter().all(|id| later[id] == event[id]);
                    let mut is_settled = backlog.iter().any(settles);
                    while !is_settled && let Some(later) = events.recv().await {
                        is_settled = settles(&later);
                        backlog.push_back(later);
                    }
                };
                tokio::select! {
                    biased;
                    () = settled_elsewhere => eprintln!("\nAnswered elsewhere."),
                    typed = keyboard.get_or_insert_with(Keyboard::open).reply_to(&event) => {
                        let (route, body) = typed.context("the turn still waits; go on at the session's page")?;
                        api.call(Method::POST, &format!("{session}/{route}"), Some(&body)).await?;
                    }
                }
                display = TurnDisplay::start();
            }
            (Some("approval.requested"), _) => eprintln!("Waiting for approval on the page: {}", describe_call(&event)),
            _ => {}
        }
    }
}

/// No event tells of a wait for a slot, the budget or the provider, so a quiet turn's status is read.
async fn next_event(
    api: &Api,
    status: &str,
    events: &mut mpsc::UnboundedReceiver<Value>,
    progress: &mut TurnDisplay,
) -> Option<Value> {
    let watch_status = async {
        loop {
            tokio::time::sleep(QUIET).await;
            if let Ok(status) = api.call(Method::GET, status, None).await {
                progress.show_wait(status["waitingFor"].as_str());
            }
        }
    };
    tokio::select! {
        event = events.recv() => event,
        never = watch_status => never,
    }
}

/// Names each field that no page, file or message showed.
fn report_unseen(deliverable: &Value) {
    let (sources, value) = (&deliverable["sources"], &deliverable["value"]);
    let count = |name: &str| sources[name].as_u64().unwrap_or_default();
    let listed: Vec<_> = sources["unseen"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    for pointer in &listed {
        let given = excerpt(&value.pointer(pointer).unwrap_or_default().to_string(), 80);
        eprintln!("not seen in any source: {} = {}", printable(pointer), printable(&given));
    }
    let more = count("checked").saturating_sub(count("seen") + listed.len() as u64);
    if more > 0 {
        eprintln!("not seen in any source: {more} more fields");
    }
}

fn conclude(ending: &Value, reply: &str) -> anyhow::Result<()> {
    for warning in ending["warnings"].as_array().into_iter().flatten() {
        eprintln!("warning: {}", printable(warning["message"].as_str().unwrap_or_default()));
    }
    let deliverable = &ending["deliverable"];
    report_unseen(deliverable);
    match ending["error"].as_str().or(deliverable["error"].as_str()) {
        _ if ending["outcome"] == "cancelled" => bail!("the turn was cancelled"),
        Some(error) => bail!("{error}"),
        None if !deliverable.is_null() => print_json(&deliverable["value"]),
        None if !io::stdout().is_terminal() => print(reply),
        // A terminal that shows the progress has just shown the reply.
        None if io::stderr().is_terminal() => Ok(()),
        None => print(printable(reply)),
    }
}
