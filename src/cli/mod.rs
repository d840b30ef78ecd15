//! The `errand` command: parses settings and wires the parts together.

mod backup;
mod batch;
mod client;
mod completions;
mod data;
mod doctor;
mod export;
mod keys;
mod output;
mod people;
mod progress;
mod prompts;
mod run;
mod schema;
mod serve;
mod sessions;
mod settings;
mod tasks;
mod trial;
mod usage;
mod vacuum;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "Examples:
  ANTHROPIC_API_KEY=… errand                       Serve on 127.0.0.1:8787
  errand run \"List the plans\" --target-url https://example.com/pricing --schema plans.json
  errand keys create backend";

/// A self-hosted agent server: post a task and a JSON Schema, get a validated value.
///
/// With no command, it serves.
#[derive(Parser)]
#[command(name = "errand", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<CliCommand>,
    #[command(flatten)]
    serve: settings::Settings,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Run the server
    #[command(after_help = "Examples:
  ANTHROPIC_API_KEY=… errand serve
  errand serve --data /srv/errand --public-url https://errand.example.com")]
    Serve(Box<settings::Settings>),
    /// Run one turn on a server and print its result
    Run(run::RunArgs),
    /// List, show, cancel or delete sessions on a server
    Sessions(sessions::SessionsArgs),
    /// Save, list, pause or delete tasks on a server
    Tasks(tasks::TasksArgs),
    /// Run a saved task over many inputs, and get the results
    Batch(batch::BatchArgs),
    /// Send dropped webhooks again
    Deliveries(sessions::DeliveriesArgs),
    /// Make, list or revoke API keys
    Keys(keys::KeysArgs),
    /// Print a one-time link that signs a person in to the page
    Invite(people::InviteArgs),
    /// List or revoke the people who were invited
    #[command(after_help = "Examples:\n  errand people list\n  errand people revoke \"Ana Lima\"")]
    People(people::PeopleArgs),
    /// Show tokens and cost by day, key and model
    Usage(usage::UsageArgs),
    /// Save the database, workspaces and evidence in one archive; the server may be running
    #[command(after_help = "Example:\n  errand backup errand.tar.gz")]
    Backup(backup::BackupArgs),
    /// Unpack a backup into an empty or missing data directory
    #[command(after_help = "Example:\n  errand restore errand.tar.gz --data /srv/errand")]
    Restore(backup::BackupArgs),
    /// Shrink a stopped server's database, erasing fragments of deleted sessions
    #[command(after_help = "Example:\n  errand vacuum --data /srv/errand")]
    Vacuum(data::DataDir),
    /// Print one session as a file, without secrets
    Export(export::ExportArgs),
    /// See what a provider is sent for a schema
    #[command(subcommand, after_help = schema::EXAMPLE)]
    Schema(schema::SchemaCommand),
    /// Check the model, shell, browser, disk and database
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(Box<settings::Settings>),
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
}

/// For file and CPU work. Database reads and network calls have threads of their own.
const BLOCKING_THREADS: usize = 32;

pub fn main() -> ExitCode {
    let cli = settings::parse();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A blocked read of the terminal must not hold the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        None => serve::serve(cli.serve).await,
        Some(CliCommand::Serve(settings)) => serve::serve(*settings).await,
        Some(CliCommand::Run(arguments)) => run::run(arguments).await,
        Some(CliCommand::Sessions(arguments)) => sessions::run(arguments).await,
        Some(CliCommand::Tasks(arguments)) => tasks::run(arguments).await,
        Some(CliCommand::Batch(arguments)) => batch::run(arguments).await,
        Some(CliCommand::Deliveries(arguments)) => sessions::retry_deliveries(arguments).await,
        Some(CliCommand::Keys(arguments)) => keys::run(arguments).await,
        Some(CliCommand::Invite(arguments)) => people::invite(arguments).await,
        Some(CliCommand::People(arguments)) => people::run(arguments).await,
        Some(CliCommand::Usage(arguments)) => usage::run(arguments).await,
        Some(CliCommand::Backup(arguments)) => backup::backup(arguments).await,
        Some(CliCommand::Restore(arguments)) => backup::restore(arguments).await,
        Some(CliCommand::Vacuum(data)) => vacuum::run(data),
        Some(CliCommand::Export(arguments)) => export::run(arguments).await,
        Some(CliCommand::Schema(command)) => schema::run(command),
        Some(CliCommand::Doctor(settings)) => doctor::run(*settings).await,
        Some(CliCommand::Completions(arguments)) => completions::run(arguments),
    }
}
