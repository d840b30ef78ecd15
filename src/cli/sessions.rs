//! `errand sessions` and `errand deliveries`.

use std::io::{IsTerminal, stdin};

use clap::{Args, Subcommand};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::client::{ServerArgs, session_path};
use super::output::{print, print_json, print_table, printable};
use super::prompts::describe_call;
use crate::net::http::Method;
use crate::session::Timestamp;
use crate::session::text::excerpt;

#[derive(Args)]
#[command(after_help = "Examples:
  errand sessions list --deliverable failed --since 2027-01-01
  errand sessions show session-5e0c27b1a9f4 --json")]
pub struct SessionsArgs {
    #[command(subcommand)]
    command: SessionsCommand,
    #[command(flatten)]
    common: ClientArgs,
}

#[derive(Args)]
pub struct ClientArgs {
    /// Print the server's answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub server: ServerArgs,
}

#[derive(Subcommand)]
enum SessionsCommand {
    /// List sessions, newest first
    List(ListArgs),
    /// Show a session's state and newest result
    Show { id: String },
    /// Let a call run that waits for approval; `show` lists them
    Approve { id: String, approval: String },
    /// Refuse such a call
    Refuse {
        id: String,
        approval: String,
        /// What the model is told
        #[arg(long)]
        reason: Option<String>,
    },
    /// Stop a session's running and queued turns
    Cancel { id: String },
    /// Erase a session and all that belongs to it
    Delete {
        id: String,
        /// Do not ask, even if it has published scripts or landing pages
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct ListArgs {
    /// Words in a prompt or the target's address
    #[arg(value_name = "WORDS")]
    q: Option<String>,
    /// idle, running or errored
    #[arg(long)]
    state: Option<String>,
    /// pending, ready or failed
    #[arg(long, value_name = "STATUS")]
    deliverable: Option<String>,
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    #[arg(long, value_name = "ID")]
    user_id: Option<String>,
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Where the last page ended
    #[arg(long)]
    cursor: Option<String>,
}

pub async fn run(SessionsArgs { command, common }: SessionsArgs) -> anyhow::Result<()> {
    let (method, path) = match &command {
        SessionsCommand::List(filter) => {
            (Method::GET, format!("/api/sessions?{}", serde_urlencoded::to_string(filter)?))
        }
        SessionsCommand::Show { id } => (Method::GET, session_path(id) + "/agent/status"),
        SessionsCommand::Cancel { id } => (Method::POST, session_path(id) + "/agent/cancel"),
        SessionsCommand::Delete { id, .. } => (Method::DELETE, session_path(id)),
        SessionsCommand::Approve { id, approval } | SessionsCommand::Refuse { id, approval, .. } => (
            Method::POST,
            format!("{}/agent/approvals/{}", session_path(id), utf8_percent_encode(approval.trim(), NON_ALPHANUMERIC)),
        ),
    };
    let body = match &command {
        SessionsCommand::Approve { .. } => Some(json!({ "approve": true })),
        SessionsCommand::Refuse { reason, .. } => Some(json!({ "approve": false, "reason": reason })),
        _ => None,
    };
    let api = common.server.connect()?;
    if let SessionsCommand::Delete { id, yes: false } = &command {
        confirm_delete(&api.call(Method::GET, &(session_path(id) + "/variants"), None).await?)?;
    }
    let reply = api.call(method, &path, body.as_ref()).await?;
    match command {
        _ if common.json => print_json(&reply),
        SessionsCommand::List(_) => list(&reply),
        SessionsCommand::Show { .. } => show(&reply, &api.link(&format!("/edit/{}", cell(&reply["sessionId"])))),
        SessionsCommand::Approve { .. } => print(format_args!("Approved {}", describe_call(&reply))),
        SessionsCommand::Refuse { .. } => print(format_args!("Refused {}", describe_call(&reply))),
        SessionsCommand::Cancel { .. } => print(format_args!("Turns cancelled: {}", reply["cancelled"])),
        SessionsCommand::Delete { id, .. } => print(format_args!("Deleted {id}")),
    }
}

/// Asks at a terminal, and otherwise only warns, if deleting would end something that a site may be loading.
fn confirm_delete(variants: &Value) -> anyhow::Result<()> {
    let Some(published @ 1..) = variants["published"].as_u64() else { return Ok(()) };
    eprintln!("Published scripts and landing pages that go offline with this session: {published}");
    if stdin().is_terminal() {
        eprint!("Delete it all the same? [y/N] ");
        let answer = stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase();
        anyhow::ensure!(answer == "y" || answer == "yes", "nothing was deleted");
    }
    Ok(())
}

fn cell(value: &Value) -> String {
    value.as_str().unwrap_or("-").into()
}

fn list(reply: &Value) -> anyhow::Result<()> {
    let row = |session: &Value| {
        let [id, created, state, result, title] =
            ["sessionId", "createdAt", "turnState", "deliverableStatus", "title"].map(|name| cell(&session[name]));
        [id, created, state, result, excerpt(&title, 60)]
    };
    print_table(
        ["SESSION", "CREATED", "STATE", "RESULT", "TASK"],
        reply["sessions"].as_array().into_iter().flatten().map(row),
    )?;
    reply["nextCursor"].as_str().iter().for_each(|cursor| eprintln!("There are more: --cursor {cursor}"));
    Ok(())
}

fn show(status: &Value, link: &str) -> anyhow::Result<()> {
    let (deliverable, usage) = (&status["deliverable"], &status["usage"]);
    let tokens = Value::from(format!("{} in, {} out", usage["inputTokens"], usage["outputTokens"]));
    let cost = Value::from(usage["costUsd"].as_f64().map(|cost| format!("${cost:.4}")));
    let facts = [
        ("Page", &link.into()),
        ("State", &status["turnState"]),
        ("Waits for", &status["waitingFor"]),
        ("Question", &status["pendingInput"]["question"]),
        ("Tokens", &tokens),
        ("Cost", &cost),
        ("Result", &deliverable["status"]),
        ("Error", if status["error"].is_null() { &deliverable["error"] } else { &status["error"] }),
    ];
    let warnings = status["warnings"].as_array().into_iter().flatten().map(|warning| ("Warning", &warning["message"]));
    for (label, value) in facts.into_iter().chain(warnings) {
        value.as_str().map_or(Ok(()), |text| print(format_args!("{label:10} {}", printable(text))))?;
    }
    for approval in status["pendingApprovals"].as_array().into_iter().flatten() {
        print(format_args!("{:10} {} {}", "Approval", cell(&approval["approvalId"]), describe_call(approval)))?;
    }
    deliverable.get("value").map_or(Ok(()), print_json)
}

#[derive(Args)]
#[command(after_help = "Example:\n  errand deliveries retry --since 2027-01-01T09:00:00Z")]
pub struct DeliveriesArgs {
    #[command(subcommand)]
    command: DeliveryCommand,
    #[command(flatten)]
    common: ClientArgs,
}

#[derive(Subcommand)]
enum DeliveryCommand {
    /// Give every dropped delivery since a time five more attempts
    Retry {
        /// A date or time, such as 2027-01-31 or 2027-01-31T09:30:00Z
        #[arg(long, value_name = "TIME")]
        since: Timestamp,
    },
}

pub async fn retry_deliveries(DeliveriesArgs { command, common }: DeliveriesArgs) -> anyhow::Result<()> {
    let DeliveryCommand::Retry { since } = command;
    let reply =
        common.server.connect()?.call(Method::POST, &format!("/api/deliveries/retry?since={since}"), None).await?;
    if common.json { print_json(&reply) } else { print(format_args!("Deliveries queued again: {}", reply["retried"])) }
}
