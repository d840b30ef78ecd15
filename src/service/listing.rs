//! The session list and a session's transcript, a page at a time.

use std::sync::Arc;

use futures_util::Stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::request::from_query;
use super::{Error, Result, Service};
use crate::session::{
    Deliverable, DeliverableStatus, Message, MessageId, Part, SessionId, Source, Timestamp, TurnState, Verdict,
};
use crate::store::{self, Db, Filter, Listed, Session, SessionKey};

pub(super) const DEFAULT_PAGE: u32 = 50;
pub(super) const MAX_PAGE: u32 = 1000;
const MAX_METADATA_FILTERS: usize = 8;
const EXPORT_PAGE: u32 = 100;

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
        let filter =
            Filter { state, result, since, until, user_id, source, metadata, text: q, before, ..Filter::default() };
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

    /// A line of JSON for each session of the list that has a deliverable, with one page in memory at a time.
    pub fn deliverable_lines(self: Arc<Self>, filter: Filter) -> impl Stream<Item = Result<String>> {
        futures_util::stream::try_unfold(Some(filter), move |filter| {
            let service = self.clone();
            async move {
                let Some(filter) = filter else { return Ok(None) };
                let page = service.list(ListQuery { filter: filter.clone(), limit: EXPORT_PAGE }).await?;
                let last = page.items.last().filter(|_| page.next_cursor.is_some()).map(|listed| listed.key);
                let lines = service.read(move |db| page.items.iter().map(|it| deliverable_line(db, it)).collect());
                Ok(Some((lines.await?, last.map(|last| Filter { before: Some(last), ..filter }))))
            }
        })
    }

    /// A media type and all of a message: a deliverable's value as JSON, anything else as text.
    pub async fn whole_message(&self, session: &Session, id: MessageId) -> Result<(&'static str, String)> {
        const TEXT: &str = "text/plain; charset=utf-8";
        let key = session.key;
        let found = self.read(move |db| {
            let Some(message) = db.message(key, id)? else { return Ok(None) };
            Ok(Some(match message.parts.last() {
                Some(Part::ToolResult(result)) => (TEXT, db.output(key, id)?.unwrap_or_else(|| result.output.clone())),
                Some(Part::DataDeliverable { data: Deliverable { verdict, .. } }) => match verdict {
                    Verdict::Ready { value, .. } => ("application/json", format!("{value:#}\n")),
                    Verdict::Failed { raw_text, .. } => (TEXT, raw_text.clone().unwrap_or_default()),
                    Verdict::Pending => return Ok(None),
                },
                _ => (TEXT, message.text()),
            }))
        });
        found.await?.ok_or(Error::NotFound("message"))
    }

    /// Oldest first.
    pub async fn messages(&self, id: SessionId, paging: Paging) -> Result<Paged<Message>> {
        let (after, limit) = (paging.cursor.unwrap_or_default(), page_size(paging.limit, MAX_PAGE)?);
        let messages = self.read_session(id, move |db, session| db.messages(session.key, after, limit + 1)).await?;
        Ok(Paged::of(messages, limit, |last| last.id.to_string()))
    }
}

fn deliverable_line(db: &Db, listed: &Listed) -> store::Result<String> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        about: serde_json::Value,
        /// Apart, so that its numbers stay as they were sent.
        metadata: &'a serde_json::value::RawValue,
        #[serde(flatten)]
        deliverable: Deliverable,
    }
    let Some(turn) = db.current_turn(listed.key)? else { return Ok(String::new()) };
    let Some(deliverable) = crate::turn::deliverable(db, &db.session(listed.key)?, &turn)? else {
        return Ok(String::new());
    };
    let about = json!({
        "sessionId": listed.session_id,
        "title": listed.title,
        "targetUrl": listed.target_url,
        "createdAt": listed.created_at,
        "usage": turn.progress.usage,
        "warnings": turn.progress.all_warnings(),
    });
    let text = serde_json::to_string(&Line { about, metadata: &listed.metadata, deliverable });
    Ok(text.map_err(|error| store::Error::Failed(error.to_string()))? + "\n")
}
