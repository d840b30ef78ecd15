//! Truncates the write-ahead log after a delete, since it still holds the deleted rows, and when overlapping readers
//! have kept SQLite from reusing it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::BUSY_TIMEOUT;
use super::litestream::Litestream;

/// SQLite shrinks the file to this size whenever it restarts the log, so a longer log means that readers prevent that.
pub(super) const MAX_LOG_BYTES: u64 = 16 << 20;
/// All writes wait while the writer waits for readers. Errand's own are brief; another program's may never end.
const READER_TIMEOUT: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LITESTREAM_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Log {
    path: PathBuf,
    must_empty: bool,
    next_check: Instant,
    pause: Duration,
    litestream: Litestream,
}

impl Log {
    pub fn of(connection: &Connection) -> Self {
        let path = format!("{}-wal", connection.path().unwrap_or_default()).into();
        let litestream = Litestream::default();
        let mut log = Self { path, must_empty: false, next_check: Instant::now(), pause: FIRST_PAUSE, litestream };
        log.tend(connection, false);
        log
    }

    /// How long the writer may sleep if no work comes.
    pub fn rest(&self) -> Duration {
        if self.must_empty { self.next_check.saturating_duration_since(Instant::now()) } else { Duration::MAX }
    }

    /// For between transactions.
    pub fn tend(&mut self, connection: &Connection, holds_deleted: bool) {
        let is_first_delete = holds_deleted && !self.must_empty;
        if !is_first_delete && Instant::now() < self.next_check {
            return;
        }
        self.must_empty |= holds_deleted || self.path.metadata().is_ok_and(|file| file.len() > MAX_LOG_BYTES);
        let _ = self.litestream.check(connection);
        self.pause = if self.litestream.is_running() {
            LITESTREAM_PAUSE
        } else {
            self.must_empty = self.must_empty && !empty(connection).unwrap_or(false);
            if self.must_empty { (self.pause * 2).min(LONGEST_PAUSE) } else { FIRST_PAUSE }
        };
        self.next_check = Instant::now() + self.pause;
    }
}

/// False if a reader is in the way.
fn empty(connection: &Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(READER_TIMEOUT)?;
    let is_held = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    is_held.map(|is_held| !is_held)
}
