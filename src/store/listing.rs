//! The session list: its filters, and the indexes behind them.

use std::collections::BTreeSet;

use rusqlite::{ToSql, params};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::columns::json;
use super::search::TURN_BITS;
use super::{Db, Result, Session, SessionKey, Tx};
use crate::session::{
    DeliverableStatus, Outcome, Question, SessionId, Source, Timestamp, TurnState, Usage, Warning, without_credentials,
};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub state: Option<TurnState>,
    pub result: Option<DeliverableStatus>,
    /// Leaves out the sessions whose last turn was cancelled.
    pub skips_cancelled: bool,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub user_id: Option<String>,
    pub source: Option<Source>,
    pub metadata: Vec<(String, String)>,
    /// Words that one prompt, or the target's address, must all begin a word with.
    pub text: Option<String>,
    /// Only sessions older than this one.
    pub before: Option<SessionKey>,
    /// Only sessions newer than this one, oldest first.
    pub after: Option<SessionKey>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SessionSummary")]
pub struct Listed {
    #[serde(skip)]
    pub key: SessionKey,
    pub session_id: SessionId,
    pub title: String,
    pub target_url: Option<String>,
    pub user_id: Option<String>,
    pub source: Source,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub metadata: Box<RawValue>,
    pub turn_state: TurnState,
    pub deliverable_status: Option<DeliverableStatus>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Over all of the session's turns.
    pub usage: Usage,
    /// These and the open question are of its newest started turn.
    pub warnings: Vec<Warning>,
    pub pending_input: Option<Question>,
    /// Whether a call of it or of a sub-agent waits for a decision.
    pub needs_approval: bool,
    #[serde(skip)]
    pub outcome: Option<Outcome>,
}

impl Db<'_> {
    /// SQLite ignores the case of ASCII letters only. So a name with others is followed through the index a letter at a
    /// time, in each case that some session has it in.
    fn spellings(&self, name: &str) -> Result<Vec<String>> {
        if name.is_ascii() {
            return Ok(vec![name.into()]);
        }
        let is_used = "SELECT 1 FROM sessions WHERE user_id IS NOT NULL
                       AND user_id COLLATE NOCASE >= ?1 AND user_id COLLATE NOCASE < ?1 || char(0x10ffff) LIMIT 1";
        name.chars().try_fold(vec![String::new()], |starts, letter| {
            let upper = letter.to_uppercase().to_string();
            // Greek has a second small sigma, for the end of a word.
            let cases = [letter.into(), upper.to_lowercase(), upper.replace('Σ', "ς"), upper];
            let cases = BTreeSet::from(cases.map(|case: String| case.to_ascii_lowercase()));
            let mut used = Vec::new();
            for start in starts.iter().flat_map(|start| cases.iter().map(move |case| format!("{start}{case}"))) {
                let found: Option<i64> = self.value(is_used, [&start])?;
                used.extend(found.map(|_| start));
            }
            Ok(used)
        })
    }

    /// Newest first, without sub-agents. A search finds only what [`Tx::catch_up_search`] has indexed.
    pub fn list_sessions(&self, filter: &Filter, limit: u32) -> Result<Vec<Listed>> {
        // Keys rise with time, so dates become bounds on the key, which every index is ordered by.
        let first_at =
            |time| self.value("SELECT id FROM sessions WHERE created_at >= ? ORDER BY created_at LIMIT 1", [time]);
        let bound = |time: Option<Timestamp>| time.map(|time| Ok(first_at(time)?.unwrap_or(i64::MAX))).transpose();
        let (since, until): (Result<Option<i64>>, Result<Option<i64>>) = (bound(filter.since), bound(filter.until));
        let highest = i64::MAX >> TURN_BITS;
        let low = since?.unwrap_or(0).max(filter.after.map_or(0, |key| key.0.saturating_add(1))).min(highest);
        let high = until?.unwrap_or(highest).min(filter.before.map_or(highest, |key| key.0)).clamp(0, highest);

        let named = filter.text.as_deref().map(|text| self.session_named(text)).transpose()?.flatten();
        let (low, high) = named.map_or((low, high), |key| (low.max(key.0), high.min(key.0 + 1)));
        let query =
            match filter.text.as_deref().filter(|_| named.is_none()).map(|text| self.search_query(text)).transpose()? {
                // It has no word, so nothing can match.
                Some(None) => return Ok(Vec::new()),
                query => query.flatten(),
            };
        let users = filter.user_id.as_deref().map(|name| self.spellings(name)).transpose()?;
        let (source, order, shift) = match (&query, filter.metadata.first()) {
            (Some(_), _) => {
                (format!("search CROSS JOIN sessions ON id = search.rowid >> {TURN_BITS}"), "search.rowid", TURN_BITS)
            }
            (None, Some(_)) => {
                ("tags AS first CROSS JOIN sessions ON id = first.session_id".into(), "first.session_id", 0)
            }
            (None, None) => ("sessions".into(), "id", 0),
        };
        let mut conditions: Vec<(String, Vec<&dyn ToSql>)> = Vec::new();
        let (low, high) = (low << shift, high << shift);
        conditions.push((format!("{order} >= ? AND {order} < ? AND parent_id IS NULL"), vec![&low, &high]));
        conditions.extend(query.iter().map(|query| ("search MATCH ?".into(), vec![query as &dyn ToSql])));
        conditions.extend(filter.state.iter().map(|state| ("state = ?".into(), vec![state as &dyn ToSql])));
        conditions.extend(filter.result.iter().map(|result| ("result = ?".into(), vec![result as &dyn ToSql])));
        if filter.skips_cancelled {
            let outcome = "SELECT outcome FROM turns WHERE turns.session_id = sessions.id ORDER BY turn DESC LIMIT 1";
            conditions.push((format!("({outcome}) IS NOT ?"), vec![&Outcome::Cancelled]));
        }
        conditions.extend(users.iter().map(|users| {
            let places = vec!["?"; users.len()].join(", ");
            (
                format!("user_id IS NOT NULL AND user_id COLLATE NOCASE IN ({places})"),
                users.iter().map(|user| user as &dyn ToSql).collect(),
            )
        }));
        conditions.extend(filter.source.iter().map(|source| match source {
            Source::Api => ("source = 'api'".into(), vec![]),
            _ => ("source = ? AND source <> 'api'".into(), vec![source as &dyn ToSql]),
        }));
        for (index, (name, value)) in filter.metadata.iter().enumerate() {
            let condition = match index == 0 && query.is_none() {
                true => "first.name = ? AND first.value = ?",
                false => "EXISTS (SELECT 1 FROM tags WHERE name = ? AND value = ? AND tags.session_id = id)",
            };
            conditions.push((condition.into(), vec![name, value]));
        }
        let (conditions, values): (Vec<_>, Vec<_>) = conditions.into_iter().unzip();
        let direction = if filter.after.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT DISTINCT id FROM {source} WHERE {} ORDER BY {order} {direction} LIMIT {limit}",
            conditions.join(" AND ")
        );
        let keys = self.all(&sql, values.concat().as_slice(), |row| row.get(0))?;
        keys.into_iter().filter_map(|key| self.listed(key).transpose()).collect()
    }

    fn listed(&self, key: SessionKey) -> Result<Option<Listed>> {
        let (turn, usage) = (self.current_turn(key)?, self.total_usage(key)?);
        self.one(
            "SELECT public_id, title, target_url, user_id, source, metadata, state, result, created_at, updated_at,
                    EXISTS (SELECT 1 FROM approvals WHERE root_id = sessions.id AND (decision IS NULL) = 1)
             FROM sessions JOIN profiles ON session_id = id WHERE id = ?",
            [key],
            |row| {
                Ok(Listed {
                    key,
                    session_id: row.get(0)?,
                    title: row.get(1)?,
                    target_url: row.get::<_, Option<String>>(2)?.map(without_credentials),
                    user_id: row.get(3)?,
                    source: row.get(4)?,
                    metadata: json(row, 5)?,
                    turn_state: row.get(6)?,
                    deliverable_status: row.get(7)?,
                    created_at: row.get(8)?,
                    updated_at: row.get(9)?,
                    needs_approval: row.get(10)?,
                    outcome: turn.as_ref().and_then(|turn| turn.outcome),
                    usage,
                    warnings: turn.as_ref().map(|turn| turn.progress.all_warnings()).unwrap_or_default(),
                    pending_input: turn.as_ref().and_then(|turn| turn.question().cloned()),
                })
            },
        )
    }
}

impl Tx<'_> {
    /// Makes the scalar values at the top of a session's metadata filterable.
    pub fn tag(&mut self, session: &Session) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO tags (name, value, session_id)
             SELECT key, iif(type IN ('true', 'false'), type, CAST(atom AS TEXT)), ? FROM json_each(?)
             WHERE atom IS NOT NULL",
            params![session.key, session.metadata.get()],
        )
        .map(drop)
    }
}
