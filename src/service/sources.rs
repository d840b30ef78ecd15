//! Paging through where a value's fields were seen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{MAX_PAGE, numeric_cursor, page_size};
use super::{Paged, Result, Service};
use crate::session::{Excerpt, FieldSource, RequestId, SessionId};
use crate::store::{self, SOURCES_PER_PAGE};

#[derive(Default, Deserialize, JsonSchema)]
pub struct SourceParameters {
    /// A page's `nextCursor`.
    #[schemars(pattern("^[0-9]{0,9}$"))]
    cursor: Option<String>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    limit: Option<i64>,
    /// Keeps only the fields that were seen, or only those that were not.
    seen: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FieldSource")]
pub struct SourceEntry {
    #[serde(skip)]
    number: usize,
    /// A JSON Pointer into the value.
    pointer: String,
    seen: bool,
    /// An address, a path in the workspace, a tool's name, `message` or `systemPrompt`.
    from: Option<String>,
    /// The text around the match.
    excerpt: Option<String>,
}

impl SourceEntry {
    fn new((number, FieldSource { pointer, from, excerpt, .. }): (usize, FieldSource)) -> Self {
        let excerpt = excerpt.map(|Excerpt(before, found, after)| before + &found + &after);
        Self { number, pointer, seen: from.is_some(), from, excerpt }
    }
}

impl Service {
    /// In the value's order. Empty unless the request's deliverable is ready.
    pub async fn sources(
        &self,
        id: SessionId,
        request: RequestId,
        given: SourceParameters,
    ) -> Result<Paged<SourceEntry>> {
        let limit = page_size(given.limit, MAX_PAGE)?;
        let start = numeric_cursor(given.cursor.filter(|cursor| !cursor.trim().is_empty()))?.unwrap_or(0);
        let start = start.clamp(0, u32::MAX.into()) as usize;
        let is_wanted =
            move |entry: &SourceEntry| entry.number >= start && given.seen.is_none_or(|it| it == entry.seen);
        let entries = self.read_session(id, move |db, session| {
            let (turn, _) = db.find_request(session.key, &request)?.ok_or(store::Error::NotFound("request"))?;
            let (mut entries, mut next) = (Vec::new(), (start / SOURCES_PER_PAGE) as u32);
            while entries.len() <= limit as usize
                && let Some((page, fields)) =
                    db.source_page(session.key, turn.number, next, given.seen == Some(false))?
            {
                entries
                    .extend((page as usize * SOURCES_PER_PAGE..).zip(fields).map(SourceEntry::new).filter(is_wanted));
                next = page + 1;
            }
            Ok(entries)
        });
        Ok(Paged::of(entries.await?, limit, |last| (last.number + 1).to_string()))
    }
}
