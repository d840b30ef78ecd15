//! Files frozen at public addresses. They are rows, so that they appear, and go, in one commit.

use rusqlite::{Row, params};
use sha2::{Digest, Sha256};

use super::columns::{Json, json};
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::variant::{LastingAddress, Publication, SCRIPT_FILE, Subject, Variant};
use crate::session::{SessionId, random_token};

const MAX_PUBLICATIONS: u32 = 200;
const MAX_PUBLISHED_BYTES: i64 = 256 << 20;

/// Files that are ready to publish.
pub struct Bundle {
    subject: Subject,
    files: Vec<(String, Vec<u8>)>,
    digest: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a session may have {MAX_PUBLICATIONS} publications and {} MiB published at once; withdraw some first",
    MAX_PUBLISHED_BYTES >> 20
)]
pub struct TooMuchPublished;

impl Bundle {
    pub fn new(subject: Subject, files: Vec<(String, Vec<u8>)>) -> Self {
        let mut hash = Sha256::new().chain_update(serde_json::json!(subject).to_string());
        for (path, bytes) in &files {
            hash.update(format!("\0{path}\0{}\0", bytes.len()));
            hash.update(bytes);
        }
        Self { subject, files, digest: hash.finalize().to_vec() }
    }

    pub fn script(session: &SessionId, variant: &Variant, paths: Vec<String>) -> Self {
        let file = (SCRIPT_FILE.into(), variant.script(session, &paths).into_bytes());
        Self::new(Subject::Script { variant_id: variant.id, paths }, vec![file])
    }
}

macro_rules! select_publications {
    ($rest:literal) => {
        concat!(
            "SELECT token, subject, created_at, withdrawn_at NOTNULL FROM publications WHERE session_id = ? ",
            $rest
        )
    };
}

fn publication(row: &Row) -> rusqlite::Result<Publication> {
    Ok(Publication { token: row.get(0)?, subject: json(row, 1)?, created_at: row.get(2)?, is_withdrawn: row.get(3)? })
}

impl Db<'_> {
    /// Oldest first, the withdrawn ones too.
    pub fn publications(&self, session: SessionKey) -> Result<Vec<Publication>> {
        self.all(select_publications!("ORDER BY rowid"), [session], publication)
    }

    pub fn lasting_addresses(&self, session: SessionKey) -> Result<Vec<LastingAddress>> {
        self.all("SELECT token, name, serves, previous FROM lasting_addresses WHERE session_id = ?", [session], |row| {
            Ok(LastingAddress { token: row.get(0)?, name: row.get(1)?, serves: row.get(2)?, previous: row.get(3)? })
        })
    }

    /// Whether any session has something published.
    pub fn has_publications(&self) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM publications LIMIT 1", [])?.is_some())
    }

    /// How many scripts and landing pages would go offline if the session were deleted, with its sub-agents.
    pub fn count_published(&self, root: SessionKey) -> Result<u32> {
        let sql = "SELECT count(*) FROM publications WHERE withdrawn_at IS NULL
                   AND session_id IN (SELECT ?1 UNION SELECT id FROM sessions WHERE root_id = ?1)";
        Ok(self.value(sql, [root])?.unwrap_or(0))
    }

    /// The token of the publication that answers at an address: its own, or the one that a lasting address serves.
    pub fn served_at(&self, token: &str) -> Result<Option<String>> {
        let sql = "SELECT token FROM publications WHERE withdrawn_at IS NULL
                   AND token = coalesce((SELECT serves FROM lasting_addresses WHERE token = ?1), ?1)";
        self.value(sql, [token])
    }

    pub fn is_published(&self, token: &str, path: &str) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM published_files WHERE token = ? AND path = ?", [token, path])?.is_some())
    }

    pub fn published_file(&self, token: &str, path: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT bytes FROM published_files WHERE token = ? AND path = ?", [token, path])
    }
}

impl Tx<'_> {
    /// What is published already keeps the address that it has. A variant's first publication makes its lasting address.
    pub fn publish(
        &mut self,
        session: SessionKey,
        bundle: Bundle,
    ) -> Result<std::result::Result<Publication, TooMuchPublished>> {
        let sql = select_publications!("AND withdrawn_at IS NULL AND substr(digest, 1, 32) = ?");
        if let Some(same) = self.one(sql, params![session, bundle.digest], publication)? {
            return Ok(Ok(same));
        }
        let bytes: i64 = bundle.files.iter().map(|(_, bytes)| bytes.len() as i64).sum();
        if !self.make_room(session, bytes)? {
            return Ok(Err(TooMuchPublished));
        }
        let token = random_token();
        // Digests are unique within a session, and a withdrawn publication may have the same files.
        let digest = [&bundle.digest, token.as_bytes()].concat();
        let sql = "INSERT INTO publications (token, session_id, subject, digest, bytes, created_at)
                   SELECT ?, id, ?, ?, ?, ? FROM sessions WHERE id = ?";
        if self.execute(sql, params![token, Json(&bundle.subject), digest, bytes, self.now, session])? == 0 {
            return Err(Error::NotFound("session"));
        }
        for (path, bytes) in &bundle.files {
            let sql = "INSERT INTO published_files (token, path, session_id, bytes) VALUES (?, ?, ?, ?)";
            self.execute(sql, params![token, path, session, bytes])?;
        }
        if let Subject::Script { variant_id, .. } = bundle.subject {
            let sql = "INSERT OR IGNORE INTO lasting_addresses (token, session_id, name, serves)
                       SELECT ?, session_id, name, ? FROM variants WHERE session_id = ? AND id = ?";
            self.execute(sql, params![random_token(), token, session, variant_id])?;
        }
        Ok(Ok(Publication { token, subject: bundle.subject, created_at: self.now, is_withdrawn: false }))
    }

    /// Erases withdrawn publications, longest withdrawn first, until one of `bytes` fits. Says whether it does.
    fn make_room(&mut self, session: SessionKey, bytes: i64) -> Result<bool> {
        let fits = |tx: &Self, with_withdrawn: bool| {
            let sql = "SELECT count(*) < ? AND total(bytes) <= ? FROM publications
                       WHERE session_id = ? AND (? OR withdrawn_at IS NULL)";
            let limits = params![MAX_PUBLICATIONS, MAX_PUBLISHED_BYTES - bytes, session, with_withdrawn];
            tx.value(sql, limits).map(|fits| fits == Some(true))
        };
        if !fits(self, false)? {
            return Ok(false);
        }
        while !fits(self, true)? {
            let sql =
                "SELECT token FROM publications WHERE session_id = ? AND withdrawn_at NOTNULL ORDER BY withdrawn_at";
            let token: Option<String> = self.value(sql, [session])?;
            self.execute("DELETE FROM published_files WHERE token = ?", [&token])?;
            self.execute("DELETE FROM publications WHERE token = ?", [&token])?;
        }
        Ok(true)
    }

    /// Withdraws a publication or restores it. Says whether the session had one that was not so already.
    pub fn set_withdrawn(&mut self, session: SessionKey, token: &str, is_withdrawn: bool) -> Result<bool> {
        let sql = "UPDATE publications SET withdrawn_at = ?1
                   WHERE token = ?2 AND session_id = ?3 AND (withdrawn_at IS NULL) <> (?1 IS NULL)";
        Ok(self.execute(sql, params![is_withdrawn.then_some(self.now), token, session])? == 1)
    }

    /// Points its variant's lasting address at a publication. Says whether the session has such a script, not withdrawn.
    pub fn make_live(&mut self, session: SessionKey, token: &str) -> Result<bool> {
        let sql = "UPDATE lasting_addresses SET previous = iif(serves = ?1, previous, serves), serves = ?1
                   WHERE session_id = ?2 AND name = (
                       SELECT name FROM variants WHERE session_id = ?2 AND id = (
                           SELECT subject ->> '$.variantId' FROM publications
                           WHERE token = ?1 AND session_id = ?2 AND withdrawn_at IS NULL))";
        Ok(self.execute(sql, params![token, session])? == 1)
    }
}
