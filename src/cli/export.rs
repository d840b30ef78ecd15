//! `errand export`.

use clap::Args;

use super::data::DataDir;
use super::output::print_json;
use crate::session::SessionId;

#[derive(Args)]
#[command(after_help = "Example:\n  errand export session-3f9a1c0b7e42 > hero.json")]
pub struct ExportArgs {
    /// The session
    id: String,
    #[command(flatten)]
    data: DataDir,
}

pub async fn run(ExportArgs { id, data }: ExportArgs) -> anyhow::Result<()> {
    print_json(&crate::service::export(&data.open_existing()?, SessionId(id.trim().to_lowercase())).await?)
}
