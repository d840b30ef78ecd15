//! Gathering the tools of one run.

use std::sync::Arc;

use crate::mcp::Skipped;
use crate::session::{Event, Origin, Warning, WarningCode};
use crate::store;
use crate::tools::{Tool, Toolbox};
use crate::turn::Journal;

/// The built-in tools and then the MCP servers'. Whatever the run must do without goes into its warnings.
pub async fn tools(
    toolbox: &Toolbox,
    journal: &mut Journal,
    origin: Origin,
    most: usize,
) -> store::Result<Vec<Arc<Tool>>> {
    let session = journal.lease.session.clone();
    let (mut tools, mut warnings) = toolbox.offer(&session.profile, origin).await;
    let (remote, skipped) = toolbox.connect(&session, origin).await?;
    tools.extend(remote);
    if tools.len() > most {
        let message = format!(
            "{} MCP tools, from {} on, were left out: a model takes {most}. Choose which with tools.exclude.",
            tools.len() - most,
            tools[most].spec().name()
        );
        warnings.push(Warning { code: WarningCode::McpSkipped, message });
        tools.truncate(most);
    }
    for Skipped { server, reason } in skipped {
        warnings.push(Warning {
            code: WarningCode::McpSkipped,
            message: format!("The MCP server {server} was skipped: {reason}"),
        });
        journal.notify(Event::McpSkipped { server, reason });
    }
    warnings.into_iter().for_each(|warning| journal.progress.warn(warning));
    Ok(tools)
}
