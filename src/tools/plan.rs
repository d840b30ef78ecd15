//! The plan and the requirements: shown on the page, and kept through compaction.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Builtin, Context, Effect, ToolOutcome, Touches};
use crate::session::policy::Class;
use crate::session::{Note, Plan, Requirements};

/// Both ride along in every compacted request, so they must stay small.
const MAX_NOTE_BYTES: usize = 16 * 1024;

#[derive(Deserialize, JsonSchema)]
pub struct UpdatePlan(Plan);

impl Builtin for UpdatePlan {
    const NAME: &'static str = "update_plan";
    const DESCRIPTION: &'static str = "Replaces the checklist that people watching see. For work of several stages.";
    const CLASS: Class = Class::Outside;
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        save(&cx, self.0).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RecordRequirements(Requirements);

impl Builtin for RecordRequirements {
    const NAME: &'static str = "record_requirements";
    const DESCRIPTION: &'static str = "Replaces the list of what the finished work must satisfy.";
    const CLASS: Class = Class::Outside;
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        save(&cx, self.0).await
    }
}

async fn save<N: Note + Serialize + Send + 'static>(cx: &Context, note: N) -> ToolOutcome {
    if serde_json::to_vec(&note)?.len() > MAX_NOTE_BYTES {
        return Err(format!("Keep it under {MAX_NOTE_BYTES} bytes.").into());
    }
    cx.write(move |tx, session| tx.set_note(session, &note)).await?;
    Ok(format!("Saved the {}.", N::NAME).into())
}
