//! Reading again all that the last run read. Its transcript is the list, and what to compare with.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{LastRun, Shortcut, recipe, was_steered};
use crate::agent::run::{Run, Stop};
use crate::session::{MessageId, Part, ProducedBy, Role, Timestamp, ToolCall, ToolResult, WarningCode};
use crate::sources::{self, Source};
use crate::store::{self, Db};
use crate::tools::{Context, Output};
use crate::turn::Entry;

/// They change nothing outside, and show the model all that they learn.
const REREADABLE: [&str; 11] = [
    "fetch_url",
    "browser_search",
    "dom_query",
    "inspect_frames",
    "capture_preview",
    "screenshot",
    "web_search",
    "read_file",
    "view_image",
    "list_skills",
    "load_skill",
];
/// They bring nothing into the session that it does not have already.
const INWARD: [&str; 9] = [
    "write_file",
    "list_files",
    "update_plan",
    "record_requirements",
    "list_evidence",
    "read_tool_result",
    "list_transcript",
    "read_message",
    "search_transcript",
];

static EVIDENCE_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new("ev-[0-9a-f]{10}").expect("the pattern is valid"));

/// One thing that the last run read. With no call, it was preloaded.
struct Reading {
    call: Option<ToolCall>,
    /// Its `output` is whole.
    result: ToolResult,
}

/// `None` if the run used anything that cannot be read again, or did without anything.
fn readings(db: &Db, last: &LastRun) -> store::Result<Option<Vec<Reading>>> {
    let is_harmless = |code| {
        matches!(code, WarningCode::ShellUnavailable | WarningCode::BrowserUnavailable | WarningCode::RecipeRejected)
    };
    let value = last.value.to_string();
    // Evidence belongs to its session, and is not carried over.
    if !last.turn.progress.all_warnings().iter().all(|warning| is_harmless(warning.code))
        || EVIDENCE_ID.is_match(&value)
    {
        return Ok(None);
    }
    let messages = db.messages(last.session.key, MessageId(0), last.turn.deliverable_at.map_or(0, |id| id.0 - 1))?;
    // Nor is a file that the run wrote.
    let written = messages.iter().flat_map(|message| message.calls()).filter(|call| call.name == "write_file");
    if was_steered(&messages) || written.filter_map(|call| call.input["path"].as_str()).any(|path| value.contains(path))
    {
        return Ok(None);
    }
    let (mut readings, mut calls) = (Vec::new(), HashMap::new());
    for message in &messages {
        calls.extend(message.calls().map(|call| (&call.call_id, call)));
        let Some(result) = message.result().filter(|result| !INWARD.contains(&&*result.name)) else { continue };
        // What the agent was told of its recipe is no source.
        if result.is_error && result.preloaded.as_deref() == Some(recipe::PATH) {
            continue;
        }
        let call = calls.remove(&result.call_id).cloned();
        // What went straight to a file was never shown, so there is nothing to compare it with.
        let saves = |call: &ToolCall| {
            ["saveAs", "save_as"].iter().any(|name| !call.input[name].is_null() && call.input[name] != "")
        };
        if result.is_error || !REREADABLE.contains(&&*result.name) || call.as_ref().is_some_and(saves) {
            return Ok(None);
        }
        let output = db.output(last.session.key, message.id)?.unwrap_or_else(|| result.output.clone());
        readings.push(Reading { call, result: ToolResult { output, ..result.clone() } });
    }
    let day = last.session.created_at.date();
    let is_quoted = || readings.iter().any(|it| it.result.output.contains(&day));
    // The model is told the date, and a value that repeats it is out of date a day later.
    let is_dated = day != Timestamp::now().date() && (value.contains(&day) && !is_quoted() || spells_out(last, &day));
    Ok((!is_dated).then_some(readings))
}

/// Whether a text that no source had is that day in another spelling.
fn spells_out(last: &LastRun, day: &str) -> bool {
    let texts = last.unseen.iter().filter_map(|pointer| last.value.pointer(pointer)).filter(|field| field.is_string());
    let texts: Value = texts.cloned().collect();
    sources::check(&texts, &json!({}), &[Source::new(day)]).iter().any(|finding| finding.place.is_some())
}

async fn read_again(tools: &Arc<Context>, old: &Reading) -> Option<ToolResult> {
    match (&old.call, &old.result.preloaded) {
        (Some(call), _) => match tools.tool(&call.name)?.call(&call.input, tools.clone()).await.ok()? {
            Output::Content { text, images } => Some(ToolResult { images, ..call.answer(text) }),
            Output::Command(_) => None,
        },
        // By the tool that read it then, whichever would be chosen now.
        (None, subject) => {
            let input = match &*old.result.name {
                "read_file" => json!({ "path": subject }),
                "fetch_url" => json!({ "url": tools.session.profile.target_url }),
                _ => json!({}),
            };
            tools.preload(&old.result.name, input, subject.as_deref()?).await
        }
    }
}

impl Run<'_> {
    /// The last value, if every source gives what it gave then. It stops at the first that does not.
    pub(super) async fn reread(&self, last: &Arc<LastRun>) -> Result<Option<Shortcut>, Stop> {
        let listed = last.clone();
        let Some(readings) = self.journal.lease.store().read(move |db| readings(db, &listed)).await? else {
            return Ok(None);
        };
        let (tools, mut reads) = (self.fresh_tools(), Vec::new());
        for old in readings {
            let Some(new) = read_again(&tools, &old).await.filter(|new| !new.is_error) else { return Ok(None) };
            let (session, evidence) = (self.session.clone(), self.agent.toolbox.evidence.of(&last.session.id));
            let compare = move || {
                let has_same_images = old.result.images.len() == new.images.len()
                    && old.result.images.iter().zip(&new.images).all(|(old, new)| {
                        evidence.read(&old.evidence_id, u64::MAX).is_ok_and(|bytes| bytes == new.bytes)
                    });
                // As it would be stored, since the old one was redacted too.
                let stored = Entry::new(&session, MessageId(0), 1, Role::Tool, vec![Part::ToolResult(new.clone())]);
                let [before, now] =
                    [&*old.result.output, stored.output()].map(|text| EVIDENCE_ID.replace_all(text, ""));
                let is_same = has_same_images && old.result.name == new.name && before == now;
                is_same.then_some((old.call, new))
            };
            let Some(read) = tokio::task::spawn_blocking(compare).await.map_err(Stop::errored)? else {
                return Ok(None);
            };
            reads.push(read);
        }
        let reply =
            format!("Nothing that the last run read has changed, so its value stands: that of {}.", last.session.id);
        Ok(Some(Shortcut { value: last.value.clone(), produced_by: ProducedBy::Reuse, reads, reply }))
    }
}
