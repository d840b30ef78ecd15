//! Files frozen at public addresses. They are rows, so that they appear, and go, in one commit.

use rusqlite::{Row, params};
use sha2::{Digest, Sha256};

use super::columns::{Json, json};
use super::{Db, Error, Result, SessionKey, Tx};
use crate::session::variant::{Publication, SCRIPT_FILE, Subject, Variant};
use crate::session::{SessionId, random_token};

const MOST_PUBLICATIONS: u32 = 200;
const MOST_PUBLISHED_BYTES: i64 = 256 << 20;

/// Files that are ready to publish.
pub struct Bundle {
    subject: Subject,
    files: Vec<(String, Vec<u8>)>,
    digest: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a session may have {MOST_PUBLICATIONS} publications and {} MiB published at once; withdraw some first",
    MOST_PUBLISHED_BYTES >> 20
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

fn publication(row: &Row) -> rusqlite::Result<Publication> {
    Ok(Publication { token: row.get(0)?, subject: json(row, 1)?, created_at: row.get(2)? })
}

impl Db<'_> {
    /// Oldest first.
    pub fn publications(&self, session: SessionKey) -> Result<Vec<Publication>> {
        let sql = "SELECT token, subject, created_at FROM publications WHERE session_id = ? ORDER BY rowid";
        self.all(sql, [session], publication)
    }

    /// Whether any session has something published.
    pub fn has_publications(&self) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM publications LIMIT 1", [])?.is_some())
    }

    pub fn is_published(&self, token: &str, path: &str) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM published_files WHERE token = ? AND path = ?", [token, path])?.is_some())
    }

    pub fn published_file(&self, token: &str, path: &str) -> Result<Option<Vec<u8>>> {
        self.value("SELECT bytes FROM published_files WHERE token = ? AND path = ?", [token, path])
    }
}

impl Tx<'_> {
    /// What is published already keeps the address that it has.
    pub fn publish(
        &mut self,
        session: SessionKey,
        bundle: Bundle,
    ) -> Result<std::result::Result<Publication, TooMuchPublished>> {
        let sql = "SELECT token, subject, created_at FROM publications WHERE session_id = ? AND digest = ?";
        if let Some(same) = self.one(sql, params![session, bundle.digest], publication)? {
            return Ok(Ok(same));
        }
        let bytes: i64 = bundle.files.iter().map(|(_, bytes)| bytes.len() as i64).sum();
        let sql = "SELECT count(*) < ? AND total(bytes) <= ? FROM publications WHERE session_id = ?";
        if self.value(sql, params![MOST_PUBLICATIONS, MOST_PUBLISHED_BYTES - bytes, session])? != Some(true) {
            return Ok(Err(TooMuchPublished));
        }
        let token = random_token();
        let sql = "INSERT INTO publications (token, session_id, subject, digest, bytes, created_at)
                   SELECT ?, id, ?, ?, ?, ? FROM sessions WHERE id = ?";
        if self.execute(sql, params![token, Json(&bundle.subject), bundle.digest, bytes, self.now, session])? == 0 {
            return Err(Error::NotFound("session"));
        }
        for (path, bytes) in &bundle.files {
            let sql = "INSERT INTO published_files (token, path, session_id, bytes) VALUES (?, ?, ?, ?)";
            self.execute(sql, params![token, path, session, bytes])?;
        }
        Ok(Ok(Publication { token, subject: bundle.subject, created_at: self.now }))
    }

    /// Says whether the session had such a publication.
    pub fn withdraw(&mut self, session: SessionKey, token: &str) -> Result<bool> {
        self.execute("DELETE FROM published_files WHERE token = ? AND session_id = ?", params![token, session])?;
        Ok(self.execute("DELETE FROM publications WHERE token = ? AND session_id = ?", params![token, session])? == 1)
    }
}
