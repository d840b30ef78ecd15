//! The message that stands in for older steps: what users said, word for word, and the model's notes on the rest.

use std::fmt::Write;

use super::caller::{Completion, Request};
use super::prompt;
use super::run::{Run, Stop};
use super::transcript::tokens_of;
use crate::provider::{Call, FailureKind};
use crate::session::{Compaction, Message, MessageId, Part, Plan, Requirements, Role, Warning, WarningCode};
use crate::store;
use crate::tools::QUESTION_TOOL;

const MAX_SUMMARY_TOKENS: u64 = 4_000;
const SUMMARY_TRIES: u32 = 3;
/// A model that refuses even this much as too long cannot be helped.
const SMALLEST_WINDOW: u64 = 1_000;
const MOST_EVIDENCE_KEPT: usize = 100;
const MOST_SAYINGS_KEPT: u32 = 200;

impl Run<'_> {
    /// `older` are the messages to stand in for, as text. It goes through them a piece at a time, each with the whole of
    /// the notes so far, so that nothing is dropped unread.
    pub async fn summarise(
        &mut self,
        mut older: &[String],
        through: MessageId,
        mut window: u64,
        overhead: u64,
    ) -> Result<Compaction, Stop> {
        let earlier = self.transcript.compaction.clone();
        older = &older[usize::from(!earlier.summary.is_empty())..];
        let (mut notes, mut failure) = (earlier.notes.unwrap_or(earlier.summary), None);
        while !older.is_empty() && failure.is_none() {
            // Three bytes to a token, in three fifths of the window.
            let (count, piece) = first_piece(older, ((window * 9 / 5) as usize).saturating_sub(notes.len()).max(1024));
            match self.write_notes(&notes, &piece, window.saturating_sub(overhead)).await {
                Ok(Ok(written)) => (notes, older) = (written, &older[count..]),
                Ok(Err(why)) => failure = Some(why),
                Err(Stop::Provider(refusal)) if refusal.kind == FailureKind::Overflow && window > SMALLEST_WINDOW => {
                    window /= 2
                }
                Err(stop) => return Err(stop),
            }
        }
        if let Some(why) = &failure {
            let _ = write!(
                notes,
                "\n[Steps up to {through} are missing from these notes: {why}. Read them again if you need them.]"
            );
        }
        let (summary, has_all_sayings) = self.preamble(&notes, through, window.saturating_sub(overhead)).await?;
        if let Some(why) = failure {
            let message = format!("Earlier steps left the model's context without a summary: {why}.");
            if !has_all_sayings {
                return Err(Stop::Errored(format!("the history is too long for the model, and {why}")));
            }
            self.journal.progress.warn(Warning { code: WarningCode::SummaryFailed, message });
        }
        Ok(Compaction { summarised_through: through, summary, notes: Some(notes), ..earlier })
    }

    /// The inner error says why there are no whole notes.
    async fn write_notes(&mut self, notes: &str, piece: &str, room: u64) -> Result<Result<String, String>, Stop> {
        let tokens = (room / 8).clamp(256, MAX_SUMMARY_TOKENS) as u32;
        let notes =
            if notes.is_empty() { String::new() } else { format!("<earlier-notes>\n{notes}\n</earlier-notes>\n\n") };
        let text =
            format!("{notes}<transcript>\n{piece}\n</transcript>\n\nWrite the notes, in at most {} words.", tokens / 2);
        let history = [Message::new(MessageId(1), 0, Role::User, vec![Part::text(text)])];
        let mut why = String::new();
        // Reasoning counts as output, so each try has more room.
        for max_tokens in (0..SUMMARY_TRIES).map(|doublings| Some(tokens << doublings)) {
            let call = Call {
                system: prompt::SUMMARISE,
                history: &history,
                cache_key: &self.session.id.0,
                max_tokens,
                ..Call::default()
            };
            let request = Request::Reply { call, tokens: tokens_of(&history), streams_as: None };
            why = match self.caller.call(self.journal, request).await? {
                Completion::Whole(reply) if !reply.text().trim().is_empty() => return Ok(Ok(reply.text())),
                Completion::Whole(_) => "the model's summary was empty".into(),
                Completion::CutOff(_) => "the model's summary was cut off".into(),
                Completion::Refused(_, reason) => format!("the model refused to summarise ({reason})"),
            };
        }
        Ok(Err(why))
    }

    /// The message for everything up to `through`, and whether it holds all that users said, whole.
    async fn preamble(&self, notes: &str, through: MessageId, room: u64) -> store::Result<(String, bool)> {
        let (session, turn) = (self.session.key, self.journal.lease.turn);
        let read = move |db: &store::Db| {
            let lost = |turn| {
                Ok::<_, store::Error>(db.request_message(session, turn)?.filter(|message| message.id <= through))
            };
            let requests = (if turn > 1 { lost(1)? } else { None }, lost(turn)?);
            let said = db.said_by_users(session, through, QUESTION_TOOL, MOST_SAYINGS_KEPT)?;
            Ok((requests, said, db.note::<Plan>(session)?, db.note::<Requirements>(session)?, db.evidence(session)?))
        };
        let ((first, latest), mut said, plan, requirements, evidence) = self.journal.lease.store().read(read).await?;
        let is_all_read = said.len() < MOST_SAYINGS_KEPT as usize;
        said.retain(|message| first.iter().chain(&latest).all(|request| request.id != message.id));
        // An eighth of the room each.
        let bytes = ((room * 3 / 8) as usize).max(1024);
        let (first, (said, is_whole)) = (first.map(|task| task.text()).unwrap_or_default(), quote(&said, bytes));
        let mut text = format!(
            "[The conversation up to {through} was replaced by these notes to save room. list_transcript, read_message and \
             search_transcript still reach all of it.]\n"
        );
        let mut section = |title: &str, body: String| {
            if !body.is_empty() {
                let _ = write!(text, "\n## {title}\n{body}\n");
            }
        };
        section("The session's first request", shorten(&first, bytes));
        section("What else the user said", said);
        section("Notes", notes.into());
        section("Plan", plan.steps.iter().map(|step| format!("- [{:?}] {}\n", step.status, step.title)).collect());
        section("Requirements", requirements.requirements.iter().map(|item| format!("- {item}\n")).collect());
        let recent = &evidence[evidence.len().saturating_sub(MOST_EVIDENCE_KEPT)..];
        section(
            "Evidence",
            recent.iter().map(|item| format!("- {}: {}\n", item.id, shorten(&item.title, 80))).collect(),
        );
        section("The request to work on now", latest.map(|request| request.text()).unwrap_or_default());
        Ok((text, is_all_read && is_whole && first.len() <= bytes))
    }
}

/// As many of these messages, given newest first, as fit in `bytes`, oldest first; and whether that is all of them.
fn quote(messages: &[Message], mut bytes: usize) -> (String, bool) {
    let mut lines = Vec::new();
    for message in messages {
        let line = format!(
            "- {}: {}\n",
            message.id,
            message.result().map_or_else(|| message.text(), |answer| answer.output.clone())
        );
        if let Some(left) = bytes.checked_sub(line.len()) {
            bytes = left;
            lines.push(line);
        }
    }
    lines.reverse();
    (lines.concat(), lines.len() == messages.len())
}

/// How many of the texts fit in `bytes`, and those joined. One that alone is too long is shortened.
fn first_piece(texts: &[String], bytes: usize) -> (usize, String) {
    let ends = texts.iter().scan(0, |end, text| {
        *end += text.len() + 2;
        Some(*end)
    });
    let count = ends.take_while(|&end| end <= bytes).count().max(1);
    (count, shorten(&texts[..count].join("\n\n"), bytes))
}

/// Head and tail, within about `bytes`.
fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 4 * 3), text.ceil_char_boundary(text.len() - bytes / 4));
    format!("{} […] {}", &text[..head], &text[tail..])
}
