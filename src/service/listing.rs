//! The session list and a session's transcript, a page at a time.

use schemars::JsonSchema;
use serde::Deserialize;

use super::request::from_query;
use super::{Error, Result, Service};
use crate::session::{DeliverableStatus, Message, MessageId, SessionId, Source, Timestamp, TurnState};
use crate::store::{Filter, Listed, SessionKey};

pub(super) const DEFAULT_PAGE: u32 = 50;
pub(super) const MAX_PAGE: u32 = 1000;
const MAX_METADATA_FILTERS: usize = 8;

pub struct Paged<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

impl<T> Paged<T> {
    /// From a query that asked for one more than `limit`.
    pub(super) fn of(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next_cursor: items.last().filter(|_| has_more).map(cursor), items }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListParameters {
    #[schemars(with = "Option<String>", extend("enum" = ["idle", "running", "errored"]))]
    state: Option<TurnState>,
    /// The status of the newest deliverable.
    #[schemars(with = "Option<String>", extend("enum" = ["pending", "ready", "failed"]))]
    deliverable: Option<DeliverableStatus>,
    /// Created from then on. A bare date works too.
    since: Option<Timestamp>,
    /// Created before then.
    until: Option<Timestamp>,
    user_id: Option<String>,
    source: Option<Source>,
    /// Words that must each start a word of one prompt, or of the target's address.
    q: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    limit: Option<i64>,
    /// A page's `nextCursor`.
    #[schemars(pattern("^[0-9]{0,18}$"))]
    cursor: Option<String>,
    /// These are read apart. The field only puts them among the known keys that an error lists.
    #[serde(rename = "metadata.KEY")]
    #[schemars(skip)]
    _metadata: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ListQuery {
    pub filter: Filter,
    pub limit: u32,
}

impl ListQuery {
    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let ListParameters { state, deliverable: result, since, until, user_id, source, q, limit, cursor, .. } =
            from_query(pairs.iter().filter(|(name, _)| !name.starts_with("metadata.")))?;
        let tags =
            pairs.iter().filter_map(|(name, value)| Some((name.strip_prefix("metadata.")?.into(), value.clone())));
        let metadata: Vec<(String, String)> = tags.filter(|(_, value)| !value.trim().is_empty()).collect();
        if let Some((key, _)) = metadata.get(MAX_METADATA_FILTERS) {
            let problem = format!("at most {MAX_METADATA_FILTERS} metadata filters");
            return Err(Error::invalid(&format!("metadata.{key}"), problem));
        }
        if state == Some(TurnState::Compacting) {
            return Err(Error::invalid("state", "a compacting session is listed as running"));
        }
        let before = numeric_cursor(cursor)?.map(SessionKey);
        let filter = Filter { state, result, since, until, user_id, source, metadata, text: q, before, after: None };
        Ok(Self { filter, limit: page_size(limit, DEFAULT_PAGE)? })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// A page's `nextCursor`.
    #[schemars(pattern("^((msg-)?[0-9]{1,9})?$"))]
    cursor: Option<MessageId>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    limit: Option<i64>,
}

pub(super) fn numeric_cursor(cursor: Option<String>) -> Result<Option<i64>> {
    let number = cursor.map(|cursor| cursor.trim().parse()).transpose();
    number.map_err(|_| Error::invalid("cursor", "must be a page's nextCursor"))
}

pub(super) fn page_size(given: Option<i64>, default: u32) -> Result<u32> {
    let size = given.map_or(Ok(default), u32::try_from).ok().filter(|size| (1..=MAX_PAGE).contains(size));
    size.ok_or_else(|| Error::invalid("limit", format!("must be a whole number from 1 to {MAX_PAGE}")))
}

impl Service {
    pub async fn list(&self, ListQuery { filter, limit }: ListQuery) -> Result<Paged<Listed>> {
        if filter.text.is_some() {
            self.store.write(|tx| tx.catch_up_search()).await?;
        }
        let sessions = self.read(move |db| db.list_sessions(&filter, limit + 1)).await?;
        Ok(Paged::of(sessions, limit, |last| last.key.0.to_string()))
    }

    /// Oldest first.
    pub async fn messages(&self, id: SessionId, paging: Paging) -> Result<Paged<Message>> {
        let (after, limit) = (paging.cursor.unwrap_or_default(), page_size(paging.limit, MAX_PAGE)?);
        let messages = self.read_session(id, move |db, session| db.messages(session.key, after, limit + 1)).await?;
        Ok(Paged::of(messages, limit, |last| last.id.to_string()))
    }
}
