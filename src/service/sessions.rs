//! Reading, cancelling and deleting sessions, and sending their webhooks again.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, Result, Service};
use crate::session::{
    AgentStatus, Caps, DeliveryId, Origin, Plan, PlanStep, Profile, RequestId, RequestState, RequestStatus,
    Requirements, SessionId, Timestamp,
};
use crate::store::{self, Child, Db, Delivery, Session};
use crate::turn;

/// How long a cancel waits for file work that had already begun.
const HALT_TIMEOUT: Duration = Duration::from_millis(500);
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Session", description = "A session and its profile, without secrets.")]
pub struct SessionDetails {
    #[serde(flatten)]
    session: Session,
    share_url: String,
    /// The built-in tools of a turn started through the API.
    offered_tools: Vec<String>,
    plan: Vec<PlanStep>,
    requirements: Vec<String>,
    children: Vec<Child>,
}

pub(super) fn refuse_child(session: &Session) -> Result<()> {
    match &session.profile.child {
        Some(child) => {
            Err(Error::Conflict(format!("this is a sub-agent; act on its parent, {}", child.parent_session_id)))
        }
        None => Ok(()),
    }
}

impl Service {
    /// Runs `query` on one snapshot of the session.
    pub(super) async fn read_session<T: Send + 'static>(
        &self,
        id: SessionId,
        query: impl FnOnce(&Db, Session) -> store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let found = self.read(move |db| db.find_session(&id)?.map(|session| query(db, session)).transpose());
        found.await?.ok_or(Error::NotFound("session"))
    }

    pub async fn session(&self, id: SessionId) -> Result<Session> {
        self.read_session(id, |_, session| Ok(session)).await
    }

    pub async fn details(&self, id: SessionId) -> Result<SessionDetails> {
        let read = self.read_session(id, |db, session| {
            Ok((db.note::<Plan>(session.key)?, db.note::<Requirements>(session.key)?, db.children(&session)?, session))
        });
        let (plan, Requirements { requirements }, children, mut session) = read.await?;
        session.profile.hide_url_secrets();
        let offered_tools = self.offered_tools(&session.profile, Origin::External).await;
        let share_url = format!("/edit/{}", session.id);
        Ok(SessionDetails { session, share_url, offered_tools, plan: plan.steps, requirements, children })
    }

    /// The names of the built-in tools that a turn gets.
    pub async fn offered_tools(&self, profile: &Profile, origin: Origin) -> Vec<String> {
        self.toolbox.offer(profile, origin).await.0.iter().map(|tool| tool.name.to_string()).collect()
    }

    /// The deployment's caps on sub-agents.
    pub fn ceiling(&self) -> Caps {
        self.agent.settings.ceiling
    }

    pub async fn status(self: &Arc<Self>, id: SessionId) -> Result<AgentStatus> {
        let service = self.clone();
        self.read_session(id, move |db, session| service.status_in(db, &session)).await
    }

    /// The same, within a snapshot that the caller holds.
    pub fn status_in(&self, db: &Db, session: &Session) -> store::Result<AgentStatus> {
        let status = turn::agent_status(db, session, self.ceiling())?;
        Ok(AgentStatus { waiting_for: self.turns.waiting_for(db, session)?, ..status })
    }

    pub async fn request_status(&self, id: SessionId, request: RequestId) -> Result<RequestStatus> {
        let turns = self.turns.clone();
        let read = self.read_session(id, move |db, session| {
            let status = turn::request_status(db, &session, &request)?;
            let waiting_for =
                if status.status == RequestState::Completed { None } else { turns.waiting_for(db, &session)? };
            Ok(RequestStatus { waiting_for, ..status })
        });
        read.await
    }

    pub async fn newest_request(&self, id: SessionId) -> Result<RequestId> {
        let newest = self.read_session(id, |db, session| db.newest_request(session.key));
        newest.await?.ok_or(Error::NotFound("request"))
    }

    /// Returns how many open turns it closed.
    pub async fn cancel(&self, id: SessionId) -> Result<usize> {
        let session = self.session(id).await?;
        let key = session.key;
        let closed = self.turns.write(move |change| change.cancel(&session)).await?;
        let _ = tokio::time::timeout(HALT_TIMEOUT, self.turns.until_halted(key)).await;
        Ok(closed)
    }

    pub async fn delete(self: &Arc<Self>, id: SessionId) -> Result<()> {
        let session = self.session(id).await?;
        refuse_child(&session)?;
        let (service, key) = (self.clone(), session.key);
        // Its own task, so that a caller who hangs up does not leave the files behind.
        let erase = tokio::spawn(async move {
            let mut result = Ok(());
            for (key, id) in service.turns.write(move |change| change.delete_session(&change.session(key)?)).await? {
                service.turns.until_halted(key).await;
                result = result.and(service.erase_files(id).await);
            }
            result
        });
        erase.await.map_err(Error::internal)?
    }

    pub async fn deliveries(&self, id: SessionId) -> Result<Vec<Delivery>> {
        self.read_session(id, |db, session| db.deliveries(session.key)).await
    }

    /// Returns how many dropped deliveries will be sent again.
    pub async fn retry_deliveries(&self, since: Timestamp) -> Result<usize> {
        Ok(self.store.write(move |tx| tx.revive_deliveries_since(since)).await?)
    }

    pub async fn retry_delivery(&self, id: SessionId, delivery: DeliveryId) -> Result<()> {
        let revive = self.store.write(move |tx| {
            let session = tx.session_key(&id)?.ok_or(store::Error::NotFound("session"))?;
            Ok(match tx.revive_delivery(session, &delivery)? {
                true => Ok(()),
                false if tx.deliveries(session)?.iter().all(|known| known.id != delivery) => {
                    Err(Error::NotFound("delivery"))
                }
                false => Err(Error::Conflict("only a dropped delivery can be sent again".into())),
            })
        });
        revive.await?
    }

    /// Finishes deletes that a crash cut short and, with a retention period, deletes what has outlived it.
    pub async fn clean_up(self: Arc<Self>, retention: Option<Duration>) {
        loop {
            if let Err(error) = self.sweep(retention).await {
                tracing::error!(%error, "old sessions could not be removed");
            }
            tokio::time::sleep(CLEAN_UP_INTERVAL).await;
        }
    }

    async fn sweep(self: &Arc<Self>, retention: Option<Duration>) -> Result<()> {
        self.erase_each(self.store.read(|db| db.erasures()).await?).await;
        let Some(retention) = retention else { return Ok(()) };
        let cutoff = Timestamp(Timestamp::now().0 - retention.as_millis() as i64);
        loop {
            let erased = self.store.write(move |tx| tx.delete_sessions_untouched_since(cutoff)).await?;
            if erased.is_empty() {
                return self.delete_batches_before(cutoff).await;
            }
            self.erase_each(erased).await;
        }
    }

    /// One that fails stays on the list for the next sweep, and holds up no other.
    async fn erase_each(&self, sessions: Vec<SessionId>) {
        for session in sessions {
            if self.erase_files(session.clone()).await.is_err() {
                tracing::error!(%session, "a deleted session's files could not be removed; trying again later");
            }
        }
    }
}
