//! Copying and rewriting a whole database. Nothing here migrates it.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::{Db, Error, Result, configure, format};

/// A database file, open for reading alone.
pub struct Original(Connection);

impl Original {
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        configure(&mut connection)?;
        format::check(&connection)?;
        Ok(Self(connection))
    }

    /// Writes one snapshot to a new file, and opens that. Writers go on meanwhile.
    pub fn copy_to(&self, path: &Path) -> Result<Self> {
        let name = path.to_str().ok_or_else(|| Error::failed("the path is not valid UTF-8"))?;
        self.0.execute("VACUUM INTO ?", [name])?;
        Self::open(path)
    }

    /// The public ids, sub-agents included.
    pub fn sessions(&self) -> Result<HashSet<String>> {
        Ok(Db(&self.0).all("SELECT public_id FROM sessions", [], |row| row.get(0))?.into_iter().collect())
    }
}

/// Rebuilds the file from its live rows, which removes free pages and any fragments of deleted rows.
pub fn vacuum(path: &Path) -> Result<()> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // The exclusive lock is refused while any other program has the database open. A checkpoint beside Litestream
    // could damage its replica.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    format::check(&connection)?;
    Ok(connection.execute_batch("PRAGMA synchronous = FULL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
}
