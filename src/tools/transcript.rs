//! Looking back: long results, and the parts of the transcript that the model no longer sees.

use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Context, ToolOutcome};
use crate::session::text::excerpt;
use crate::session::{Message, MessageId, Part, Role};

/// Short enough to be shown whole.
const PAGE_BYTES: usize = 20_000;
const MESSAGES_PER_PAGE: u32 = 100;
const MOST_MATCHES: usize = 30;

/// A message as plain text, its speaker first.
pub fn render(message: &Message) -> String {
    let parts = message.parts.iter().map(|part| match part {
        Part::Text { text } => text.clone(),
        Part::ToolCall(call) => format!("[calls {} {}]", call.name, call.input),
        Part::ToolResult(result) => {
            format!("[{} {}] {}", result.name, if result.is_error { "failed" } else { "gave" }, result.output)
        }
        Part::DataDeliverable { data } => format!("[structured result] {}", serde_json::json!(data.verdict)),
    });
    let speaker = match message.role {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "tool",
    };
    format!("{} {speaker}: {}", message.id, parts.collect::<Vec<_>>().join("\n"))
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadToolResult {
    id: String,
    #[schemars(with = "Option<String>")]
    message: Option<MessageId>,
    /// In bytes.
    offset: Option<usize>,
}

impl Builtin for ReadToolResult {
    const NAME: &'static str = "read_tool_result";
    const DESCRIPTION: &'static str = "Reads on where a long tool result was cut.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let mut found = cx.read(move |db, session| db.outputs_of_call(session, &self.id)).await?;
        found.retain(|id| self.message.is_none_or(|message| message == *id));
        let id = match found[..] {
            [id] => id,
            [] => return Err("No long result has that id. Copy it from where the result was cut.".into()),
            _ => {
                return Err(
                    format!("Several results have that id. Give one message of {}.", serde_json::json!(found)).into()
                );
            }
        };
        let whole = cx.read(move |db, session| db.output(session, id)).await?.unwrap_or_default();
        let start = whole.floor_char_boundary(self.offset.unwrap_or(0));
        let end = whole.floor_char_boundary(start + PAGE_BYTES);
        let rest = match end < whole.len() {
            true => format!("The next page is at offset {end}"),
            false => "That is the end".into(),
        };
        Ok(format!("{}\n\n[Bytes {start} to {end} of {}. {rest}.]", &whole[start..end], whole.len()).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTranscript {
    /// A message id.
    #[schemars(with = "Option<String>")]
    after: Option<MessageId>,
}

impl Builtin for ListTranscript {
    const NAME: &'static str = "list_transcript";
    const DESCRIPTION: &'static str = "Lists this session's messages, those out of view too.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let after = self.after.unwrap_or_default();
        let page = cx.read(move |db, session| db.messages(session, after, MESSAGES_PER_PAGE)).await?;
        let mut lines: Vec<_> = page.iter().map(|message| excerpt(&render(message), 140)).collect();
        lines.push(match page.last() {
            Some(last) if page.len() == MESSAGES_PER_PAGE as usize => format!("For more, pass after: \"{}\".", last.id),
            _ => "That is the end.".into(),
        });
        Ok(lines.join("\n").into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadMessage {
    /// Such as msg-7.
    #[schemars(with = "String")]
    id: MessageId,
}

impl Builtin for ReadMessage {
    const NAME: &'static str = "read_message";
    const DESCRIPTION: &'static str = "Reads one message in full.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let message = cx.read(move |db, session| db.message(session, self.id)).await?;
        Ok(render(&message.ok_or("There is no such message. list_transcript gives the ids.")?).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchTranscript {
    /// Exact text, in any case.
    query: String,
}

impl Builtin for SearchTranscript {
    const NAME: &'static str = "search_transcript";
    const DESCRIPTION: &'static str = "Finds text in this session's messages and tool results.";

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        if self.query.trim().is_empty() {
            return Err("The query is blank.".into());
        }
        let pattern = regex::RegexBuilder::new(&regex::escape(self.query.trim())).case_insensitive(true).build()?;
        let (mut found, mut after) = (Vec::new(), MessageId::default());
        // A page at a time, so that neither memory nor a snapshot is held for the whole transcript.
        while found.len() < MOST_MATCHES {
            let pattern = pattern.clone();
            let search = move |db: &crate::store::Db, session| {
                let page = db.messages(session, after, MESSAGES_PER_PAGE)?;
                let mut matches = Vec::new();
                for message in page.iter().filter(|message| !is_own_search(message)) {
                    matches.extend(find(&pattern, message, db.output(session, message.id)?));
                }
                Ok((matches, page.last().map(|message| message.id)))
            };
            let (matches, Some(last)) = cx.read(search).await? else { break };
            found.extend(matches);
            after = last;
        }
        let mut text = found[..found.len().min(MOST_MATCHES)].join("\n");
        match found.len() {
            0 => text.push_str("Nothing matches."),
            MOST_MATCHES.. => {
                write!(text, "\nThose are the first {MOST_MATCHES} matches; narrow the query for others.")?
            }
            _ => {}
        }
        Ok(text.into())
    }
}

/// A search would otherwise always find its own query.
fn is_own_search(message: &Message) -> bool {
    message.parts.iter().all(|part| match part {
        Part::ToolCall(call) => call.name == SearchTranscript::NAME,
        Part::ToolResult(result) => result.name == SearchTranscript::NAME,
        _ => false,
    })
}

fn find(pattern: &regex::Regex, message: &Message, long_result: Option<String>) -> Option<String> {
    let handle = long_result.as_ref().and(message.result()).map(|result| &result.call_id);
    let text = long_result.unwrap_or_else(|| render(message));
    let hit = pattern.find(&text)?;
    let start = text.floor_char_boundary(hit.start().saturating_sub(80));
    let around = excerpt(&text[start..text.floor_char_boundary(hit.end() + 160)], 400);
    let place = handle
        .map(|id| format!(" (read_tool_result id {id}, message {}, offset {start})", message.id))
        .unwrap_or_default();
    Some(format!("{}{place}: {around}", message.id))
}
