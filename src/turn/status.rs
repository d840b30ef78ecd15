//! Status, derived from a session's turns in this one place.

use serde_json::value::{RawValue, to_raw_value};

use super::Change;
use crate::session::{
    AgentStatus, Caps, Deliverable, DeliverableStatus, Outcome, Part, RequestId, RequestState, RequestStatus,
    StartupStatus, TurnState, Verdict,
};
use crate::store::{Db, Error, Result, Session, State, Turn};

/// A session's newest started turn, and how many wait behind it.
fn standing(db: &Db, session: &Session) -> Result<(Option<Turn>, u32)> {
    let current = db.current_turn(session.key)?;
    let queued = db.turn_count(session.key)? - current.as_ref().map_or(0, |turn| turn.number);
    Ok((current, queued))
}

fn turn_state(current: Option<&Turn>, queued: u32) -> TurnState {
    match current {
        Some(turn) if turn.state == State::Running && turn.progress.compacting => TurnState::Compacting,
        Some(Turn { outcome: Some(Outcome::Errored), .. }) if queued == 0 => TurnState::Errored,
        Some(Turn { state: State::Done, .. }) if queued == 0 => TurnState::Idle,
        _ => TurnState::Running,
    }
}

pub fn agent_status(db: &Db, session: &Session, ceiling: Caps) -> Result<AgentStatus> {
    let (current, queued) = standing(db, session)?;
    let turn = current.as_ref();
    // Between attempts no run is open; one waiting to resume still is.
    let is_active = |turn: &&Turn| match turn.state {
        State::Running => true,
        State::Ready | State::Parked => turn.resume,
        State::Queued | State::Done => false,
    };
    Ok(AgentStatus {
        session_id: session.id.clone(),
        turn_state: turn_state(turn, queued),
        active_run_id: turn.filter(is_active).map(|turn| turn.run_id.clone()),
        last_run_id: turn.map(|turn| turn.run_id.clone()),
        deliverable: turn.map(|turn| deliverable_json(db, session, turn)).transpose()?.flatten(),
        deliverable_status: turn.and_then(|turn| turn.result),
        reply: turn.map(|turn| reply(db, turn)).transpose()?.flatten(),
        error: turn.and_then(|turn| turn.error.clone()),
        model: turn.and_then(|turn| turn.progress.model.clone()),
        usage: turn.map(|turn| turn.progress.usage).unwrap_or_default(),
        warnings: turn.map(|turn| turn.progress.all_warnings()).unwrap_or_default(),
        queued,
        waiting_for: None,
        pending_input: turn.and_then(Turn::question).cloned(),
        pending_approvals: db.pending_approvals(session)?.into_iter().map(|(_, approval)| approval).collect(),
        outcome: turn.and_then(|turn| turn.outcome),
        startup_status: match session.profile.capabilities.sandbox {
            true => StartupStatus::Ready,
            false => StartupStatus::Uninitialized,
        },
        delegation: session.profile.delegation.under(ceiling),
    })
}

pub fn request_status(db: &Db, session: &Session, id: &RequestId) -> Result<RequestStatus> {
    let (turn, _) = db.find_request(session.key, id)?.ok_or(Error::NotFound("request"))?;
    Ok(RequestStatus {
        session_id: session.id.clone(),
        request_id: id.clone(),
        status: match turn.state {
            State::Done => RequestState::Completed,
            _ if turn.attempt == 0 => RequestState::Pending,
            _ => RequestState::Running,
        },
        waiting_for: None,
        deliverable: deliverable_json(db, session, &turn)?,
        reply: reply(db, &turn)?,
        warnings: turn.progress.all_warnings(),
        model: turn.progress.model.clone(),
        usage: turn.progress.usage,
        run_id: turn.run_id,
        outcome: turn.outcome,
        error: turn.error,
    })
}

fn reply(db: &Db, turn: &Turn) -> Result<Option<String>> {
    if turn.state == State::Done { db.last_reply(turn) } else { Ok(None) }
}

/// As it is stored, since status is polled and a large value is slow to take apart.
fn deliverable_json(db: &Db, session: &Session, turn: &Turn) -> Result<Option<Box<RawValue>>> {
    match turn.deliverable_at {
        Some(id) => db.deliverable_json(session.key, id),
        None => deliverable(db, session, turn)?.as_ref().map(to_raw_value).transpose().map_err(Error::failed),
    }
}

pub fn deliverable(db: &Db, session: &Session, turn: &Turn) -> Result<Option<Deliverable>> {
    let Some(id) = turn.deliverable_at else {
        let is_pending = session.profile.output_schema.is_some() && turn.attempt > 0;
        return Ok(is_pending.then(|| Deliverable {
            run_id: turn.run_id.clone(),
            produced_by: None,
            verdict: Verdict::Pending,
        }));
    };
    Ok(db.message(session.key, id)?.and_then(|mut message| match message.parts.pop()? {
        Part::DataDeliverable { data } => Some(data),
        _ => None,
    }))
}

impl Change<'_, '_> {
    /// Refreshes the copies that the session list filters on.
    pub(super) fn update_listing(&mut self, session: &Session) -> Result<()> {
        let (current, queued) = standing(self, session)?;
        let (state, result) = match turn_state(current.as_ref(), queued) {
            TurnState::Running | TurnState::Compacting => {
                (TurnState::Running, session.profile.output_schema.as_ref().map(|_| DeliverableStatus::Pending))
            }
            settled => (settled, current.and_then(|turn| turn.result)),
        };
        self.set_listed_state(session.key, state, result)
    }
}
