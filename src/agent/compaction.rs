//! Keeping requests inside the model's window. Old tool results and images go first, then older steps
//! become a summary. The stored transcript is never changed.

use super::run::{Run, Stop};
use super::step::Ask;
use super::transcript::{text_tokens, tokens_of};
use crate::provider::MAX_IMAGE_BYTES;
use crate::session::{Compaction, Event, Message, MessageId, Role};
use crate::tools::render;

impl Run<'_> {
    /// Compacts ahead of a call that would leave the model less than a fifth of its window to answer in.
    pub async fn make_room(&mut self, ask: Ask<'_>) -> Result<(), Stop> {
        let window = self.caller.model.context_window().map(u64::from);
        let is_full = window.is_some_and(|window| self.transcript.tokens(self.overhead(ask)) > window / 5 * 4);
        if is_full || self.transcript.image_bytes() > MAX_IMAGE_BYTES {
            self.compact(ask, window.unwrap_or(u32::MAX.into())).await?;
        }
        Ok(())
    }

    /// The window is evidently smaller than this request. False if nothing could be taken out.
    pub async fn recover_from_overflow(&mut self, ask: Ask<'_>) -> Result<bool, Stop> {
        let refused = tokens_of(self.transcript.messages()) + self.overhead(ask);
        self.compact(ask, (refused / 5 * 4).min(self.caller.model.context_window().map_or(u64::MAX, u64::from))).await
    }

    /// What a request holds besides the history.
    pub fn overhead(&self, ask: Ask) -> u64 {
        let tools = || self.specs.iter().map(|spec| spec.size().div_ceil(3) as u64).sum();
        let own: u64 = match ask {
            Ask::Step => tools(),
            // The schema can count twice: as the format, and in the last message.
            Ask::Value(closing) => {
                let shape = self.plan().map_or_else(tools, |plan| 2 * text_tokens(plan.wire().get()));
                shape + closing.iter().map(|(_, text)| text_tokens(text)).sum::<u64>()
            }
        };
        own + text_tokens(&self.system.text)
    }

    /// Brings the history down to about half of the room that `window` leaves it. False if it cannot shrink.
    async fn compact(&mut self, ask: Ask<'_>, window: u64) -> Result<bool, Stop> {
        let overhead = self.overhead(ask);
        let (room, before) = (window.saturating_sub(overhead), self.transcript.tokens(overhead));
        let messages = self.transcript.messages();
        let cut = cut_point(messages, self.transcript.compaction.summarised_through, room);
        let newest_step = messages.iter().rfind(|message| message.role != Role::Tool).map(|message| message.id);
        let trimmed_through = newest_step.unwrap_or_default().max(self.transcript.compaction.trimmed_through);
        let untrimmed =
            |message: &Message| message.id > self.transcript.compaction.trimmed_through && message.id < trimmed_through;
        if cut.is_none() && !messages.iter().any(|message| message.role == Role::Tool && untrimmed(message)) {
            return Ok(false);
        }

        self.journal.progress.compacting = true;
        self.journal.notify(Event::CompactionStarted { tokens: before });
        // The summary is written from the results as they were, not from what trimming leaves of them.
        let untouched: Vec<String> = messages.iter().map(render).collect();
        self.transcript.compact(Compaction { trimmed_through, ..self.transcript.compaction.clone() });
        let messages = self.transcript.messages();
        let cut = cut_point(messages, self.transcript.compaction.summarised_through, room);
        let cut = cut.filter(|_| tokens_of(messages) > room / 2);
        let summarised_through = cut.map(|cut| messages[cut - 1].id);
        if let (Some(cut), Some(through)) = (cut, summarised_through) {
            match self.summarise(&untouched[..cut], through, window, overhead).await {
                Ok(summary) => self.transcript.compact(summary),
                Err(stop) => {
                    // The run ends here, and streams must not be left at a compaction that never completes.
                    self.journal.notify(Event::CompactionCompleted { tokens: before, summarised_through: None });
                    return Err(stop);
                }
            }
        }

        let (note, tokens) = (self.transcript.compaction.clone(), self.transcript.tokens(overhead));
        self.journal.progress.compacting = false;
        self.journal.record(move |change, run| change.set_note(run.session.key, &note));
        self.journal.notify(Event::CompactionCompleted { tokens, summarised_through });
        Ok(true)
    }
}

/// How many messages from the start to summarise. The cut falls between whole steps, keeps a quarter of
/// `room` (or the newest step, if it fits in half), and is `None` when it would take out nothing new.
fn cut_point(messages: &[Message], summarised_through: MessageId, room: u64) -> Option<usize> {
    let (mut cut, mut kept) = (messages.len(), 0);
    for (index, message) in messages.iter().enumerate().rev() {
        kept += tokens_of(std::slice::from_ref(message));
        if message.role == Role::Tool {
            continue;
        }
        let is_newest = cut == messages.len();
        // A request that has not been worked on yet is kept at any size.
        if kept > room / 4 && !(is_newest && (kept <= room / 2 || message.role == Role::User)) {
            break;
        }
        cut = index;
    }
    let is_only_the_request = cut == 1 && messages[0].turn == messages.last()?.turn;
    (cut > 0 && messages[cut - 1].id > summarised_through && !is_only_the_request).then_some(cut)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Part;

    #[test]
    fn the_cut_falls_between_whole_steps_and_never_takes_the_request_alone() {
        let roles = [Role::User, Role::Assistant, Role::Tool, Role::Assistant, Role::Tool, Role::Tool];
        // A hundred tokens each.
        let message = |(id, role)| Message::new(MessageId(id), 1, role, vec![Part::text("x".repeat(252))]);
        let messages: Vec<_> = (1..).zip(roles).map(message).collect();
        let cuts = [500, 600, 1_600, 2_000].map(|room| cut_point(&messages, MessageId(0), room));
        assert_eq!(cuts, [Some(6), Some(3), Some(3), None]);
        assert_eq!(cut_point(&messages, MessageId(3), 1_600), None);
    }
}
