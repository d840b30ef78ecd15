//! Reading, listing, cancelling and deleting sessions.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::{Error, Result, Service};
use crate::session::{
    AgentStatus, DeliveryId, Message, MessageId, RequestId, RequestState, RequestStatus, SessionId, Timestamp,
    TurnState,
};
use crate::store::{self, Db, Filter, Listed, Session, SessionKey};

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 1000;
const MAX_METADATA_FILTERS: usize = 8;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(600);

pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// From a query that asked for one more than `limit`.
    fn of(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next_cursor: items.last().filter(|_| has_more).map(cursor), items }
    }
}

#[derive(Clone, Debug)]
pub struct ListQuery {
    pub filter: Filter,
    pub limit: u32,
}

impl ListQuery {
    /// From a query string's pairs. A blank value, as an unused form field sends, filters nothing.
    pub fn parse(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let (mut filter, mut limit) = (Filter::default(), DEFAULT_PAGE);
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
            let invalid = |problem: &dyn std::fmt::Display| Error::invalid(&name, problem);
            let word = value.trim().to_ascii_lowercase();
            let choice = || IntoDeserializer::<serde::de::value::Error>::into_deserializer(word.as_str());
            match name.as_str() {
                "limit" => limit = page_size(Some(&value))?,
                "cursor" => {
                    filter.before = Some(SessionKey(word.parse().map_err(|_| invalid(&"must be a page's nextCursor"))?))
                }
                "state" => match TurnState::deserialize(choice()).map_err(|error| invalid(&error))? {
                    TurnState::Compacting => return Err(invalid(&"a compacting session is listed as running")),
                    state => filter.state = Some(state),
                },
                "deliverable" if matches!(word.as_str(), "pending" | "ready" | "failed") => filter.result = Some(word),
                "deliverable" => return Err(invalid(&"must be pending, ready or failed")),
                "since" => filter.since = Some(value.parse().map_err(|why| invalid(&why))?),
                "until" => filter.until = Some(value.parse().map_err(|why| invalid(&why))?),
                "source" => filter.source = Some(Deserialize::deserialize(choice()).map_err(|error| invalid(&error))?),
                "userId" => filter.user_id = Some(value),
                "q" => filter.text = Some(value),
                _ => match name.strip_prefix("metadata.") {
                    Some(key) if filter.metadata.len() < MAX_METADATA_FILTERS => {
                        filter.metadata.push((key.into(), value))
                    }
                    Some(_) => return Err(invalid(&format!("at most {MAX_METADATA_FILTERS} metadata filters"))),
                    None => {
                        let known =
                            "state, deliverable, since, until, userId, source, metadata.KEY, q, limit and cursor";
                        return Err(invalid(&format!("unknown parameter; the known ones are {known}")));
                    }
                },
            }
        }
        Ok(Self { filter, limit })
    }
}

fn page_size(given: Option<&str>) -> Result<u32> {
    let size = given
        .map_or(Some(DEFAULT_PAGE), |given| given.trim().parse().ok())
        .filter(|size| (1..=MAX_PAGE).contains(size));
    size.ok_or_else(|| Error::invalid("limit", format!("must be a whole number from 1 to {MAX_PAGE}")))
}

pub(super) fn refuse_child(session: &Session) -> Result<()> {
    match &session.profile.child {
        Some(child) => {
            Err(Error::Conflict(format!("this is a sub-agent; act on its parent, {}", child.parent_session_id)))
        }
        None => Ok(()),
    }
}

fn of_session<T>(
    id: SessionId,
    query: impl FnOnce(&Db, Session) -> store::Result<T>,
) -> impl FnOnce(&Db) -> store::Result<T> {
    move |db| query(db, db.find_session(&id)?.ok_or(store::Error::Closed)?)
}

impl Service {
    /// Runs `query` on one snapshot of the session.
    pub async fn read_session<T: Send + 'static>(
        &self,
        id: SessionId,
        query: impl FnOnce(&Db, Session) -> store::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.store.read(of_session(id, query)).await?)
    }

    pub async fn session(&self, id: SessionId) -> Result<Session> {
        Ok(self.store.peek(of_session(id, |_, session| Ok(session))).await?)
    }

    pub async fn status(&self, id: SessionId) -> Result<AgentStatus> {
        let agent = self.agent.clone();
        let read = of_session(id, move |db, session| {
            let mut status = db.agent_status(&session, agent.settings.ceiling)?;
            if status.turn_state == TurnState::Running && status.active_run_id.is_none() {
                status.waiting_for = agent.hold(db)?;
            }
            Ok(status)
        });
        Ok(self.store.peek(read).await?)
    }

    pub async fn request_status(&self, id: SessionId, request: RequestId) -> Result<RequestStatus> {
        let agent = self.agent.clone();
        let read = of_session(id, move |db, session| {
            let mut status = db.request_status(&session, &request)?;
            if let Some(status) = status.as_mut().filter(|status| status.status == RequestState::Pending) {
                status.waiting_for = agent.hold(db)?;
            }
            Ok(status)
        });
        self.store.peek(read).await?.ok_or(Error::NotFound("request"))
    }

    pub async fn list(&self, query: ListQuery) -> Result<Page<Listed>> {
        let ListQuery { filter, limit } = query;
        if filter.text.is_some() {
            self.store.write(|tx| tx.catch_up_search()).await?;
        }
        let sessions = self.store.read(move |db| db.list_sessions(&filter, limit + 1)).await?;
        Ok(Page::of(sessions, limit, |last| last.key.0.to_string()))
    }

    /// Oldest first.
    pub async fn messages(&self, id: SessionId, cursor: Option<String>, limit: Option<&str>) -> Result<Page<Message>> {
        let limit = limit.map_or(Ok(MAX_PAGE), |limit| page_size(Some(limit)))?;
        let cursor = cursor.filter(|cursor| !cursor.trim().is_empty());
        let after = cursor.map(MessageId::try_from).transpose().map_err(|why| Error::invalid("cursor", why))?;
        let read = move |db: &Db, session: Session| db.messages(session.key, after.unwrap_or_default(), limit + 1);
        Ok(Page::of(self.read_session(id, read).await?, limit, |last| last.id.to_string()))
    }

    /// Returns how many open turns it closed.
    pub async fn cancel(&self, id: SessionId) -> Result<usize> {
        Ok(self.store.write(move |tx| tx.cancel(&tx.find_session(&id)?.ok_or(store::Error::Closed)?)).await?)
    }

    pub async fn delete(self: &Arc<Self>, id: SessionId) -> Result<()> {
        let key = {
            let session = self.session(id).await?;
            refuse_child(&session)?;
            session.key
        };
        let service = self.clone();
        // Its own task, so that a caller who hangs up does not leave the files behind.
        let erase = tokio::spawn(async move {
            for (key, id) in service.store.write(move |tx| tx.delete_session(&tx.session(key)?)).await? {
                service.agent.quiet(key).await;
                service.erase_files(id).await?;
            }
            Ok(())
        });
        erase.await.map_err(Error::internal)?
    }

    pub async fn retry_delivery(&self, id: SessionId, delivery: DeliveryId) -> Result<()> {
        let revive = self.store.write(move |tx| {
            let session = tx.session_key(&id)?.ok_or(store::Error::Closed)?;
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
    pub async fn keep_house(self: Arc<Self>, retention: Option<Duration>) {
        loop {
            if let Err(error) = self.sweep(retention).await {
                tracing::error!(%error, "old sessions could not be removed");
            }
            tokio::time::sleep(UPKEEP_INTERVAL).await;
        }
    }

    async fn sweep(self: &Arc<Self>, retention: Option<Duration>) -> Result<()> {
        for id in self.store.read(|db| db.erasures()).await? {
            self.erase_files(id).await?;
        }
        let Some(retention) = retention else { return Ok(()) };
        let cutoff = Timestamp(Timestamp::now().0 - retention.as_millis() as i64);
        loop {
            let erased = self.store.write(move |tx| tx.delete_sessions_untouched_since(cutoff)).await?;
            if erased.is_empty() {
                return Ok(());
            }
            for id in erased {
                self.erase_files(id).await?;
            }
        }
    }
}
