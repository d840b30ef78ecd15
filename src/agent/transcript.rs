//! The history as a run's model sees it, and roughly what that costs in tokens.

use serde_json::Value;

use super::superseded::Superseded;
use crate::session::text::excerpt;
use crate::session::{Compaction, Message, MessageId, Part, Role, Usage, Verdict};
use crate::store;
use crate::tools::Context;
use crate::turn::Lease;

const TOKENS_PER_IMAGE: u64 = 2_000;
const TOKENS_PER_MESSAGE: u64 = 16;
const TRIMMED_RESULT_CHARS: usize = 240;

pub struct Transcript {
    messages: Vec<Message>,
    last_id: MessageId,
    pub compaction: Compaction,
    superseded: Superseded,
    /// The provider's own count of the last request, and how many messages that held.
    measured: (u64, usize),
    /// The most that a step of this run has added to the input, and the most that one has written.
    largest: (u64, u64),
}

impl Transcript {
    pub fn whole(messages: Vec<Message>) -> Self {
        let last_id = messages.last().map(|message| message.id).unwrap_or_default();
        Self {
            messages,
            last_id,
            compaction: Compaction::default(),
            superseded: Superseded::default(),
            measured: (0, 0),
            largest: (0, 0),
        }
    }

    /// Reads only what the summary does not stand for, so a long session costs no more than its window.
    pub async fn load(lease: &Lease, cx: &Context) -> store::Result<Self> {
        let (session, began) = (cx.session.key, cx.session.created_at);
        let read = move |db: &store::Db| {
            let compaction: Compaction = db.note(session)?;
            let mut messages = db.messages(session, compaction.summarised_through, u32::MAX)?;
            messages.iter_mut().for_each(|message| super::later_turns::adapt(message, began));
            Ok((messages, compaction))
        };
        let (messages, compaction) = lease.store().read(read).await?;
        let mut transcript = Self::whole(messages);
        transcript.last_id = transcript.last_id.max(compaction.summarised_through);
        transcript.compact(compaction);
        for part in transcript.messages.iter_mut().flat_map(|message| &mut message.parts) {
            let Part::ToolResult(result) = part else { continue };
            for image in &mut result.images {
                image.bytes = cx.evidence_bytes(&image.evidence_id).await.unwrap_or_default();
            }
        }
        Ok(transcript)
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn last_id(&self) -> MessageId {
        self.last_id
    }

    pub fn push(&mut self, message: Message) {
        self.last_id = message.id;
        self.messages.push(message);
    }

    /// Gives the same view whether it happens in a run or on loading, so that requests keep their prefix.
    pub fn compact(&mut self, compaction: Compaction) {
        let is_new = |id: MessageId| id > self.compaction.trimmed_through && id <= compaction.trimmed_through;
        self.messages.retain(|message| message.id > compaction.summarised_through);
        self.messages.iter_mut().filter(|message| is_new(message.id)).for_each(trim);
        if !compaction.summary.is_empty() {
            let summary =
                Message::new(compaction.summarised_through, 0, Role::User, vec![Part::text(&compaction.summary)]);
            self.messages.insert(0, summary);
        }
        self.superseded.forget_through(compaction.trimmed_through.max(compaction.summarised_through));
        (self.compaction, self.measured) = (compaction, (0, 0));
    }

    /// To be called before each request.
    pub fn drop_superseded(&mut self, is_cached: bool) {
        self.superseded.apply(&mut self.messages, is_cached);
    }

    pub fn note_measured(&mut self, step: Usage) {
        let growth = if self.measured.0 > 0 { step.input_tokens.saturating_sub(self.measured.0) } else { 0 };
        self.largest = (self.largest.0.max(growth), self.largest.1.max(step.output_tokens));
        self.measured = (step.input_tokens, self.messages.len());
    }

    /// The next step's likely input, what it will add to the history, and its output, by the provider's counts so far.
    pub fn forecast(&self, overhead: u64) -> (u64, u64, u64) {
        let ((measured, counted), (growth, output)) = (self.measured, self.largest);
        let since = tokens_of(&self.messages[counted..]);
        match measured {
            0 => (since + overhead, growth, output),
            _ => (measured.saturating_add(since.max(growth)), since.max(growth), output),
        }
    }

    /// The size of a request that adds `overhead` tokens to this history.
    pub fn tokens(&self, overhead: u64) -> u64 {
        let (measured, counted) = self.measured;
        let (earlier, since) = (tokens_of(&self.messages[..counted]), tokens_of(&self.messages[counted..]));
        (earlier + overhead).max(measured).saturating_add(since)
    }

    pub fn image_bytes(&self) -> usize {
        let images = self.messages.iter().filter_map(Message::result).flat_map(|result| &result.images);
        images.map(|image| image.bytes.len()).sum()
    }
}

fn trim(message: &mut Message) {
    let Some(Part::ToolResult(result)) = message.parts.first_mut() else { return };
    if result.output.len() > 2 * TRIMMED_RESULT_CHARS {
        let start = excerpt(&result.output, TRIMMED_RESULT_CHARS);
        result.output = format!("{start}\n[Shortened to save room; read_message {} has it all.]", message.id);
    }
    for image in result.images.drain(..) {
        result.output.push_str(&format!("\n[Image left out; view_image {} shows it again.]", image.evidence_id));
    }
}

/// Errs on the high side: three bytes to a token holds for JSON and for Chinese, and English prose gets four.
pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(3) as u64
}

pub fn tokens_of(messages: &[Message]) -> u64 {
    let part = |part: &Part| match part {
        Part::Text { text } => text_tokens(text),
        Part::ToolCall(call) => TOKENS_PER_MESSAGE + value_tokens(&call.input),
        Part::ToolResult(result) => text_tokens(&result.output) + TOKENS_PER_IMAGE * result.images.len() as u64,
        Part::DataDeliverable { data } => match &data.verdict {
            Verdict::Ready { value, .. } => value_tokens(value),
            Verdict::Failed { error, .. } => text_tokens(error),
            Verdict::Pending => 0,
        },
    };
    messages.iter().map(|message| TOKENS_PER_MESSAGE + message.parts.iter().map(part).sum::<u64>()).sum()
}

fn value_tokens(value: &Value) -> u64 {
    2 + match value {
        Value::String(text) => text_tokens(text),
        Value::Array(items) => items.iter().map(value_tokens).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| text_tokens(key) + value_tokens(value)).sum(),
        _ => 2,
    }
}
