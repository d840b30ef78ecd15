//! What the agent has captured.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Context, ToolOutcome, Touches};

#[derive(Deserialize, JsonSchema)]
pub struct ListEvidence {}

impl Builtin for ListEvidence {
    const NAME: &'static str = "list_evidence";
    const DESCRIPTION: &'static str = "Lists screenshots, saved pages and reports, with ids to cite.";
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let evidence = cx.read(|db, session| db.evidence(session)).await?;
        let lines: Vec<_> =
            evidence.iter().map(|item| format!("{} ({}): {}", item.id, item.kind, item.title)).collect();
        Ok(if lines.is_empty() { "Nothing has been captured yet.".into() } else { lines.join("\n") }.into())
    }
}
