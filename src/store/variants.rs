//! Variants' versions, and the test runs made against them.

use rusqlite::{Row, params};

use super::columns::{Json, json, optional_json};
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::variant::{Check, Comparison, TestRun, Variant};

macro_rules! select_variants {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, version, turn, created_at, css, js, checked, previews FROM variants WHERE session_id = ?1 ",
            $rest
        )
    };
}

fn variant(row: &Row) -> rusqlite::Result<Variant> {
    Ok(Variant {
        id: row.get(0)?,
        name: row.get(1)?,
        version: row.get(2)?,
        turn: row.get(3)?,
        created_at: row.get(4)?,
        css: row.get(5)?,
        js: row.get(6)?,
        check: optional_json(row, 7)?,
        previews: json(row, 8)?,
    })
}

impl Db<'_> {
    /// Every version, oldest first.
    pub fn variants(&self, session: SessionKey) -> Result<Vec<Variant>> {
        self.all(select_variants!("ORDER BY id"), [session], variant)
    }

    pub fn variant(&self, session: SessionKey, id: u32) -> Result<Option<Variant>> {
        self.one(select_variants!("AND id = ?2"), params![session, id], variant)
    }

    /// Without a `version`, the newest.
    pub fn variant_named(&self, session: SessionKey, name: &str, version: Option<u32>) -> Result<Option<Variant>> {
        let sql = select_variants!("AND name = ?2 AND version = coalesce(?3, version) ORDER BY version DESC LIMIT 1");
        self.one(sql, params![session, name, version], variant)
    }

    /// The newest version of each variant, by name.
    pub fn newest_variants(&self, session: SessionKey) -> Result<Vec<Variant>> {
        let sql = select_variants!(
            "AND (name, version) IN (SELECT name, max(version) FROM variants WHERE session_id = ?1 GROUP BY name)
             ORDER BY name"
        );
        self.all(sql, [session], variant)
    }

    /// Each variant's name and how many versions it has.
    pub fn variant_names(&self, session: SessionKey) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT name, max(version) FROM variants WHERE session_id = ? GROUP BY name";
        self.all(sql, [session], |row| row.try_into())
    }

    /// Every version's id, name and number, oldest first.
    pub fn variant_versions(&self, session: SessionKey) -> Result<Vec<(u32, String, u32)>> {
        self.all("SELECT id, name, version FROM variants WHERE session_id = ? ORDER BY id", [session], |row| {
            row.try_into()
        })
    }

    /// Oldest first.
    pub fn test_runs(&self, session: SessionKey) -> Result<Vec<TestRun>> {
        self.all("SELECT record FROM test_runs WHERE session_id = ? ORDER BY rowid", [session], |row| json(row, 0))
    }
}

impl Tx<'_> {
    /// Adds the next version of `name`.
    pub fn add_variant(&mut self, session: SessionKey, turn: u32, name: &str, css: &str, js: &str) -> Result<Variant> {
        let last = self.variant_named(session, name, None)?;
        let (name, version) = last.as_ref().map_or((name, 1), |last| (&last.name, last.version + 1));
        let sql = "INSERT INTO variants (session_id, id, name, version, turn, created_at, css, js)
                   SELECT id, (SELECT coalesce(max(id), 0) + 1 FROM variants WHERE session_id = ?1), ?2, ?3, ?4, ?5, ?6, ?7
                   FROM sessions WHERE id = ?1";
        self.execute(sql, params![session, name, version, turn, self.now, css, js])?;
        self.variant_named(session, name, Some(version))?.ok_or(Error::NotFound("session"))
    }

    pub fn set_check(&mut self, session: SessionKey, id: u32, check: &Check) -> Result<()> {
        let sql = "UPDATE variants SET checked = ? WHERE session_id = ? AND id = ?";
        self.execute(sql, params![Json(check), session, id]).map(drop)
    }

    pub fn set_previews(&mut self, session: SessionKey, id: u32, previews: &[Comparison]) -> Result<()> {
        let sql = "UPDATE variants SET previews = ? WHERE session_id = ? AND id = ?";
        self.execute(sql, params![Json(previews), session, id]).map(drop)
    }

    pub fn save_test_run(&mut self, session: SessionKey, run: &TestRun) -> Result<()> {
        let sql = "INSERT INTO test_runs (session_id, public_id, record) SELECT id, ?, ? FROM sessions WHERE id = ?
                   ON CONFLICT DO UPDATE SET record = excluded.record";
        self.execute(sql, params![run.id, Json(run), session]).map(drop)
    }
}
