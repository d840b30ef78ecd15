//! `errand usage`.

use clap::Args;

use super::data::DataDir;
use super::output::{print_json, print_table};
use crate::session::{Timestamp, Usage};

#[derive(Args)]
#[command(after_help = "Example:\n  errand usage --since 2027-01-01")]
pub struct UsageArgs {
    /// The first UTC day to count [default: all]
    #[arg(long, value_name = "DATE")]
    since: Option<Timestamp>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataDir,
}

pub async fn run(UsageArgs { since, json, data }: UsageArgs) -> anyhow::Result<()> {
    let days = data.open_existing()?.read(move |db| db.spending(since.unwrap_or_default())).await?;
    if json {
        return print_json(&days);
    }
    let row = |day: &str, key: &str, model: &str, usage: Usage| {
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(|n| n.to_string());
        let cost = usage.cost_usd.map_or("unknown".into(), |cost| format!("{cost:.4}"));
        [day.into(), key.into(), model.into(), input, cached, output, cost]
    };
    let mut total = Usage::default();
    days.iter().for_each(|day| total += day.usage);
    let is_partial = total.cost_usd.is_some() && days.iter().any(|day| day.usage.cost_usd.is_none());
    let rows =
        days.iter().map(|day| row(&day.day, day.key.as_deref().unwrap_or("ERRAND_API_KEY"), &day.model, day.usage));
    let total = row("total", "", if is_partial { "(cost of priced models only)" } else { "" }, total);
    print_table(["DAY", "KEY", "MODEL", "INPUT", "CACHED", "OUTPUT", "USD"], rows.chain([total]))
}
