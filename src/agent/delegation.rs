//! Commanding sub-agents. An order and its tool result commit together, so it takes effect exactly once.

use serde_json::{Value, json};

use super::repeats;
use super::run::{Run, Stop};
use crate::session::text::excerpt;
use crate::session::{Caps, Origin, Outcome, Part, Role, SessionId, ToolCall};
use crate::store::{self, Child, NewSession, Terms, Wait};
use crate::tools::{AgentOrder, Delegate};
use crate::turn::{Change, Intent, Journal, Lease, NewTurn, TITLE_CHARS};

enum Handled {
    Done(Value),
    Refused(String),
    Waits(Wait),
}

/// Carries out one parent's command, inside a transaction.
struct Delegator<'a, 't, 'c> {
    change: &'a mut Change<'t, 'c>,
    run: &'a Lease,
    caps: Caps,
    terms: &'a Terms,
}

impl Run<'_> {
    pub async fn delegate(&mut self, call: ToolCall, order: Delegate) -> Result<(), Stop> {
        let caps = self.session.profile.delegation.under(self.agent.settings.ceiling);
        let terms = Terms { root_turn: self.terms.root_turn.or(Some(self.journal.lease.turn)), ..self.terms.clone() };
        let terms = Terms { traceparent: self.journal.lease.trace.as_ref().map(|trace| trace.traceparent()), ..terms };
        let (name, recent) = (call.name.clone(), self.journal.progress.repeats.clone());
        self.journal.mark_moved();
        let answered = self.journal.commit(move |change, run| {
            let mut result = match (Delegator { change, run, caps, terms: &terms }).handle(&order)? {
                Handled::Done(value) => call.answer(value.to_string()),
                Handled::Refused(why) => call.fail(why),
                Handled::Waits(wait) => return change.park(run, &call.call_id, wait).map(|()| None),
            };
            let (mut recent, is_error) = (recent.clone(), result.is_error);
            let count = repeats::count(&mut recent, &call, &result);
            result.output.extend(repeats::notice(count).map(|notice| format!("\n\n[{notice}]")));
            let turn = change.turn(run.session.key, run.turn)?;
            let message = change.append(&run.session, &turn, Role::Tool, vec![Part::ToolResult(result)])?;
            Ok(Some((message, recent, count, is_error)))
        });
        let (message, recent, count, is_error) = answered.await?.ok_or(Stop::Parked)?;
        self.journal.progress.repeats = recent;
        self.transcript.push(message);
        self.check_repeats(&name, count, is_error)
    }
}

/// Why a sub-agent that handed nothing in was stopped. It has no value to show for its work, so it has not succeeded.
pub fn cut_short(journal: &Journal) -> Option<String> {
    let is_silent_child = journal.lease.session.parent.is_some() && journal.progress.submitted.is_none();
    let stop = journal.progress.warnings.iter().find(|warning| is_silent_child && warning.code.is_cut_short());
    stop.map(|warning| warning.message.clone())
}

impl Delegator<'_, '_, '_> {
    fn handle(&mut self, order: &Delegate) -> store::Result<Handled> {
        let children = self.change.children(&self.run.session)?;
        let named = match order {
            Delegate::Spawn(_) | Delegate::List => &[][..],
            Delegate::Wait(ids) => ids,
            Delegate::Message(id, _) | Delegate::Cancel(id) => std::slice::from_ref(id),
        };
        if let Some(stranger) = named.iter().find(|id| children.iter().all(|child| child.id != **id)) {
            return Ok(Handled::Refused(format!("You have no sub-agent {stranger}. list_agents gives the ids.")));
        }
        let chosen: Vec<_> =
            children.into_iter().filter(|child| named.is_empty() || named.contains(&child.id)).collect();
        match order {
            Delegate::Spawn(orders) => self.spawn(orders),
            Delegate::List => Ok(Handled::Done(json!({ "agents": chosen.iter().map(describe).collect::<Vec<_>>() }))),
            Delegate::Wait(ids) => self.collect(&chosen, !ids.is_empty()),
            Delegate::Message(_, text) => self.message(&chosen[0], text),
            Delegate::Cancel(id) => {
                let cancelled = self.change.cancel(&self.change.session(chosen[0].key)?)? > 0;
                Ok(Handled::Done(
                    json!({ "id": id, "status": if cancelled { "cancelled" } else { "had already ended" } }),
                ))
            }
        }
    }

    fn spawn(&mut self, orders: &[AgentOrder]) -> store::Result<Handled> {
        let parent = &self.run.session;
        let browsers = orders.iter().filter(|order| order.wants_browser()).count();
        if orders.is_empty() || orders.iter().any(|order| order.objective.trim().is_empty()) {
            return Ok(Handled::Refused("Give at least one agent, each with an objective.".into()));
        }
        if browsers > 0 && !parent.profile.capabilities.browser {
            return Ok(Handled::Refused("This session has no browser to give. Spawn with browser \"none\".".into()));
        }
        if let Some(why) = self.over_cap(orders.len(), browsers)? {
            return Ok(Handled::Refused(why));
        }
        let mut agents = Vec::new();
        for order in orders {
            let title = excerpt(&order.objective, TITLE_CHARS);
            let child = NewSession {
                idempotency_key: None,
                key_id: parent.key_id,
                user_id: parent.user_id.clone(),
                source: parent.source,
                title: title.clone(),
                metadata: parent.metadata.clone(),
                profile: parent.profile.for_child(&parent.id, order.wants_browser()),
                warnings: Vec::new(),
            };
            let id = self.change.spawn_child(self.run, child, self.task(&order.objective))?;
            agents.push(json!({ "id": id, "objective": title }));
        }
        Ok(Handled::Done(json!({ "agents": agents })))
    }

    fn message(&mut self, child: &Child, text: &str) -> store::Result<Handled> {
        if text.trim().is_empty() {
            return Ok(Handled::Refused("The text is blank.".into()));
        }
        if child.outcome.is_some()
            && let Some(why) = self.over_cap(1, child.has_browser.into())?
        {
            return Ok(Handled::Refused(why));
        }
        Ok(match self.change.send(&self.change.session(child.key)?, self.task(text), None, &Intent::FollowUp)? {
            Ok(_) => Handled::Done(json!({ "id": child.id, "status": "running" })),
            Err(refusal) => Handled::Refused(refusal.to_string()),
        })
    }

    /// A child with nothing new is left out, unless it was asked for by name.
    fn collect(&mut self, children: &[Child], are_named: bool) -> store::Result<Handled> {
        let live: Vec<SessionId> =
            children.iter().filter(|child| child.outcome.is_none()).map(|child| child.id.clone()).collect();
        if !live.is_empty() {
            return Ok(Handled::Waits(Wait::Children(live)));
        }
        let mut agents = Vec::new();
        for child in children {
            let (mut agent, mut results, mut warnings) = (describe(child), Vec::new(), Vec::new());
            for turn in self.change.take_results(self.run.session.key, child.key)? {
                warnings.extend(turn.progress.all_warnings().into_iter().map(|warning| warning.message));
                warnings.retain(|warning| Some(warning) != turn.error.as_ref());
                let said = self.change.last_reply(&turn)?;
                results.push(match (turn.progress.submitted, turn.error, said) {
                    (None, Some(error), Some(said)) => format!("{error}\nIts last words: {said}"),
                    (submitted, error, said) => submitted.or(error).or(said).unwrap_or_default(),
                });
            }
            match results.is_empty() {
                true if !are_named => continue,
                true => agent["note"] = "its result was given earlier".into(),
                false => agent["result"] = results.join("\n\n").into(),
            }
            if !warnings.is_empty() {
                agent["warnings"] = warnings.into();
            }
            agents.push(agent);
        }
        Ok(Handled::Done(json!({ "agents": agents })))
    }

    /// Why that many more children and browsers may not be live, if they may not.
    fn over_cap(&self, children: usize, browsers: usize) -> store::Result<Option<String>> {
        let mut live = self.change.descendants(self.run.session.root)?;
        live.retain(|child| child.outcome.is_none());
        let live_browsers = live.iter().filter(|child| child.has_browser).count();
        let counts = [
            ("maxLiveChildren", self.caps.max_live_children, live.len(), children),
            ("maxLiveBrowsers", self.caps.max_live_browsers, live_browsers, browsers),
        ];
        let over = counts.into_iter().find(|&(_, cap, live, more)| more > 0 && live + more > cap as usize);
        Ok(over.map(|(name, cap, live, more)| {
            format!("Nothing was started: {live} live and {more} more would pass {name}, which is {cap}. Ask for fewer, or wait first.")
        }))
    }

    fn task(&self, text: &str) -> NewTurn {
        NewTurn::of_text(text, Origin::External, self.terms.clone())
    }
}

fn describe(child: &Child) -> Value {
    let status = match child.outcome {
        None => "running",
        Some(Outcome::Succeeded) => "succeeded",
        Some(Outcome::Errored) => "errored",
        Some(Outcome::Cancelled) => "cancelled",
    };
    json!({ "id": child.id, "objective": child.title, "status": status })
}
