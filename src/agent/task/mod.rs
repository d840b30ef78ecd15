//! What a task's turn adds to an ordinary one: it may do without the model, and its value is compared with the key's last.
//!
//! A stale value is far worse than a model call, so every doubt here ends in an ordinary run.

mod audit;
mod fields;
mod landmarks;
mod recipe;
mod typed;
mod unchanged;

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::to_raw_value;

pub use self::recipe::is_wanted as wants_recipe;
use super::run::{Run, Stop};
use crate::session::{
    Event, Message, Part, ProducedBy, Reuse, Role, SessionId, ToolCall, ToolResult, ValueChange, Verdict, WarningCode,
    changes,
};
use crate::store::{self, Db, Session, TargetLoad, TaskRun, Turn};
use crate::tools::{Context, QUESTION_TOOL};
use crate::turn::{self, Entry};

/// The newest ready run of the same task and key.
struct LastRun {
    basis: String,
    session: Session,
    turn: Turn,
    value: Arc<Value>,
    unseen: Vec<String>,
}

impl LastRun {
    fn load(db: &Db, run: Option<TaskRun>) -> store::Result<Option<Self>> {
        let Some(TaskRun { basis, session, .. }) = run else { return Ok(None) };
        let (session, turn) = (db.session(session)?, db.turn(session, 1)?);
        Ok(match turn::deliverable(db, &session, &turn)?.map(|it| it.verdict) {
            Some(Verdict::Ready { value, sources }) => {
                Some(Self { basis, session, turn, value, unseen: sources.unwrap_or_default().unseen })
            }
            _ => None,
        })
    }
}

fn has_missed(target: Option<&TargetLoad>) -> bool {
    matches!(target, Some(TargetLoad::Unreachable(_) | TargetLoad::Blocked(_)))
}

/// Whether a person may have added to what the task asks, so that the value answers another question.
fn was_steered(messages: &[Message]) -> bool {
    messages.iter().filter(|message| message.role == Role::User).count() > 1
        || messages.iter().filter_map(Message::result).any(|result| result.name == QUESTION_TOOL)
}

/// The session that a value is compared with, and what has changed since.
fn compare(
    db: &Db,
    run: &TaskRun,
    value: &Value,
    missed_target: bool,
) -> store::Result<Option<(SessionId, Vec<ValueChange>)>> {
    let since = |last: &LastRun| (last.session.id.clone(), changes::between(&last.value, value));
    let Some(last) = LastRun::load(db, db.last_ready_run(run)?)? else { return Ok(None) };
    // A page that was down must not hide what it said before. If that still holds, its return is the change.
    if !missed_target && has_missed(last.turn.progress.target.as_ref()) {
        let known = LastRun::load(db, db.last_run_that_read_its_target(run)?)?.as_ref().map(since);
        if let Some(changed) = known.filter(|(_, changes)| !changes.is_empty()) {
            return Ok(Some(changed));
        }
    }
    Ok(Some(since(&last)))
}

/// A value that no model gave, with what the transcript is to show of it.
struct Shortcut {
    value: Arc<Value>,
    produced_by: ProducedBy,
    /// A result with no call was preloaded. Those come first.
    reads: Vec<(Option<ToolCall>, ToolResult)>,
    reply: String,
}

impl Run<'_> {
    /// `None` unless this turn runs a task.
    fn reuse(&self) -> Option<Reuse> {
        self.terms.reuse.filter(|_| self.session.parent.is_none() && self.journal.lease.turn == 1)
    }

    /// The same tools, with a browser that has seen nothing. It holds a slot only while it lives.
    fn fresh_tools(&self) -> Arc<Context> {
        Arc::new(Context::new(self.agent.toolbox.clone(), self.journal.lease.clone(), self.tools.tools.clone()))
    }

    /// The turn's verdict, if its task lets it do without the model and nothing speaks against that.
    pub async fn try_without_model(&mut self) -> Result<Option<Verdict>, Stop> {
        let is_untouched = self.transcript.messages().len() == 1 && !self.journal.progress.is_opened;
        let is_allowed = is_untouched && self.reuse().is_some_and(|reuse| reuse != Reuse::Never);
        let Some(format) = self.format.clone().filter(|_| is_allowed) else { return Ok(None) };
        let session = self.session.key;
        let earlier = self.journal.lease.store().read(move |db| {
            let Some(own) = db.task_run(session)? else { return Ok(None) };
            Ok(Some((LastRun::load(db, db.last_ready_run(&own)?)?.filter(|last| last.basis == own.basis), own)))
        });
        let Some((last, own)) = earlier.await? else { return Ok(None) };
        let last = last.map(Arc::new);
        let mut shortcut = match &last {
            Some(last) => Box::pin(self.reread(last)).await?,
            None => None,
        };
        if shortcut.is_none() && wants_recipe(self.terms, &self.tools) {
            shortcut = Box::pin(self.follow_recipe(&own, last, &format.schema)).await?;
        }
        // A steering message that has come meanwhile is for the model.
        let shortcut = shortcut.filter(|_| self.journal.lease.live.steering.close());
        let Some(Shortcut { value, produced_by, reads, reply }) = shortcut else { return Ok(None) };
        for (call, result) in reads {
            call.into_iter().for_each(|call| self.say(Part::ToolCall(call)));
            self.append_result(result).await?;
        }
        self.journal.sync().await?;
        let verdict = self.judge(&format.schema, value, None).await?;
        if !matches!(verdict, Verdict::Ready { .. }) {
            return Ok(None);
        }
        self.say(Part::text(reply));
        if self.session.profile.target_url.is_some() {
            self.journal.progress.note_target(TargetLoad::Loaded);
        }
        self.conclude_task(Some(&verdict), produced_by).await.map(|()| Some(verdict))
    }

    fn say(&mut self, part: Part) {
        let entry = Entry::new(&self.session, self.transcript.last_id(), 1, Role::Assistant, vec![part]);
        let completed = Event::MessageCompleted { message_id: entry.message.id, text: entry.message.text() };
        let started = entry.message.calls().next().map(|call| Event::ToolStarted {
            call_id: call.call_id.clone(),
            name: call.name.clone(),
            summary: call.summary(super::calls::SUMMARY_CHARS),
        });
        self.append(entry);
        std::iter::once(completed).chain(started).for_each(|event| self.journal.notify(event));
    }

    /// Records who gave a task's value and what has changed. That must commit with the turn's ending, so the caller
    /// awaits nothing in between.
    pub async fn conclude_task(&mut self, verdict: Option<&Verdict>, produced_by: ProducedBy) -> Result<(), Stop> {
        let value = match verdict {
            _ if self.reuse().is_none() => return Ok(()),
            Some(Verdict::Ready { value, .. }) => Some(value.clone()),
            Some(_) => return Ok(()),
            None => None,
        };
        let (session, warnings) = (self.session.key, &self.journal.progress.warnings);
        let hit_cost_limit = warnings.iter().any(|warning| warning.code == WarningCode::CostLimit);
        let missed_target = has_missed(self.journal.progress.target.as_ref());
        let compared = self.journal.lease.store().read(move |db| {
            let Some(mut run) = db.task_run(session)? else { return Ok(None) };
            // What a batch's budget cut short counts as failed, so that a retry runs it and nothing is compared with it.
            if let Some((batch, _)) = run.place.filter(|_| hit_cost_limit)
                && db.batch(batch)?.status.limits.max_cost_usd.is_some()
            {
                return Ok(None);
            }
            run.produced_by = Some(produced_by);
            if let Some((last, changes)) = value.map(|it| compare(db, &run, &it, missed_target)).transpose()?.flatten()
            {
                (run.compared_with, run.changes) = (Some(last), to_raw_value(&changes).map_err(store::Error::failed)?);
            }
            Ok(Some(run))
        });
        let Some(run) = compared.await? else { return Ok(()) };
        // An odd run says nothing for or against a recipe, so the one that there is stays.
        let is_usual = produced_by == ProducedBy::Model && !missed_target && !was_steered(self.transcript.messages());
        if let Some(verdict) = verdict.filter(|_| is_usual && wants_recipe(self.terms, &self.tools)) {
            Box::pin(self.adopt_recipe(&run, verdict)).await?;
        }
        self.journal.progress.produced_by = Some(produced_by);
        self.journal.record(move |change, _| change.save_task_run(&run, missed_target));
        Ok(())
    }
}
