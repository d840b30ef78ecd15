//! Tokens and cost by day, key and model.

use rusqlite::{Row, params};
use serde::Serialize;

use super::columns::{Json, json};
use super::{Db, Result, SessionKey, Tx};
use crate::session::{Timestamp, Usage};

#[derive(Debug, Serialize)]
pub struct Spending {
    pub day: String,
    /// `None` for the key in the environment.
    pub key: Option<String>,
    pub model: String,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Db<'_> {
    pub fn spending(&self, since: Timestamp) -> Result<Vec<Spending>> {
        self.all(
            "SELECT day, name, model, input_tokens, cached_tokens, output_tokens, cost_usd
             FROM spending LEFT JOIN keys ON id = key_id WHERE day >= ? ORDER BY day, key_id, model",
            [since.date()],
            |row| {
                let tokens = |column| row.get(column).map(i64::unsigned_abs);
                let usage = Usage {
                    estimated: false,
                    input_tokens: tokens(3)?,
                    cached_tokens: tokens(4)?,
                    output_tokens: tokens(5)?,
                    cost_usd: row.get(6)?,
                };
                Ok(Spending { day: row.get(0)?, key: row.get(1)?, model: row.get(2)?, usage })
            },
        )
    }

    /// Whether any model of the provider has ever written something for this data directory.
    pub fn has_output_from(&self, provider: &str) -> Result<bool> {
        let sql = "SELECT day FROM spending WHERE instr(model, ? || '/') = 1 AND output_tokens > 0";
        Ok(self.value::<String>(sql, [provider])?.is_some())
    }

    pub fn spent_on(&self, day: Timestamp) -> Result<f64> {
        Ok(self.value("SELECT total(cost_usd) FROM spending WHERE day = ?", [day.date()])?.unwrap_or(0.0))
    }
}

impl Tx<'_> {
    /// Keeps what a running turn's model call has used so far. The next save of the turn's progress drops it.
    pub fn note_open_call(&mut self, session: SessionKey, turn: u32, model: &str, usage: Usage) -> Result<()> {
        let sql = "UPDATE turns SET progress = json_set(progress, '$.openCall', json(?))
                   WHERE session_id = ? AND turn = ? AND state = 'running'";
        self.execute(sql, params![Json((model, usage)), session, turn]).map(drop)
    }

    /// Bills the calls that a crash cut off. A damaged row is passed over.
    pub fn bill_open_calls(&mut self) -> Result<()> {
        let sql =
            "SELECT session_id, turn, (SELECT key_id FROM sessions WHERE id = session_id), progress -> '$.openCall'
                   FROM turns WHERE state = 'running' AND due_at IS NOT NULL
                                    AND iif(json_valid(progress), progress -> '$.openCall', NULL) IS NOT NULL";
        let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, json::<(String, Usage)>(row, 3).ok()));
        for (session, number, key_id, call) in self.all(sql, [], read)? {
            let (Ok(mut turn), Some((model, usage))) = (self.turn(session, number), call) else { continue };
            turn.progress.usage += usage;
            self.save_turn(&turn)?;
            self.add_spending(key_id, &model, usage)?;
        }
        Ok(())
    }

    pub fn add_spending(&mut self, key_id: Option<i64>, model: &str, usage: Usage) -> Result<()> {
        // A provider may claim any number; the sums must not overflow.
        let tokens = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        self.execute(
            "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET
                 input_tokens = input_tokens + ?4, cached_tokens = cached_tokens + ?5,
                 output_tokens = output_tokens + ?6, cost_usd = coalesce(cost_usd + ?7, cost_usd, ?7)",
            params![
                self.now.date(),
                key_id.unwrap_or(0),
                model,
                tokens(usage.input_tokens),
                tokens(usage.cached_tokens),
                tokens(usage.output_tokens),
                usage.cost_usd
            ],
        )
        .map(drop)
    }
}
