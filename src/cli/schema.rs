//! `errand schema project`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::Subcommand;
use serde_json::json;

use super::output::{print_json, read_json};
use crate::provider::rules_for;
use crate::schema::Schema;

pub const EXAMPLE: &str = "Example:\n  errand schema project ideas.json --provider anthropic --example value.json";

#[derive(Subcommand)]
pub enum SchemaCommand {
    /// Print the schema as a provider gets it. Needs no server or key
    #[command(after_help = EXAMPLE)]
    Project {
        /// A JSON Schema, or - for standard input
        file: PathBuf,
        /// A provider, such as openai, or a model, such as anthropic/claude-sonnet-5-6
        #[arg(long, value_name = "NAME")]
        provider: String,
        /// A value to show as that provider's model would have to write it
        #[arg(long, value_name = "FILE")]
        example: Option<PathBuf>,
    },
}

pub fn run(SchemaCommand::Project { file, provider, example }: SchemaCommand) -> anyhow::Result<()> {
    let rules = rules_for(&provider)
        .context("--provider must be anthropic, openai, gemini, openai-compatible or another built-in one")?;
    let schema = Schema::compile(&read_json(&file)?.to_string()).map_err(|why| anyhow!("{}: {why}", file.display()))?;
    let plan = schema.plan(rules);
    let mut report = json!({ "schema": plan.wire(), "example": null, "dropped": [], "notes": plan.notes() });
    if let Some(path) = example {
        let value = read_json(&path)?;
        let violations: Vec<_> = schema.violations(&value).iter().map(ToString::to_string).collect();
        if !violations.is_empty() {
            bail!("{} does not match the schema:\n  {}", path.display(), violations.join("\n  "));
        }
        let unfolded = plan.unfold(&value);
        (report["example"], report["dropped"]) = (unfolded.example, unfolded.dropped.into());
    }
    print_json(&report)
}
