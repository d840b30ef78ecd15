//! Leaves checkpoints to Litestream while it runs. It releases its read lock briefly to make its own, and one of
//! ours in that gap makes it miss commits, which silently damages its replica.

use std::fs::File;

use rusqlite::Connection;
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// SQLite's default.
const CHECKPOINT_PAGES: u32 = 1000;
/// Litestream holds no lock between two of its reads, so it counts as stopped only after this many checks find none.
const CHECKS_UNTIL_STOPPED: u32 = 4;

#[derive(Default)]
pub(super) struct Litestream {
    checks_left: u32,
    /// The `-shm` file. It is never closed: closing any descriptor of a file releases all of the process's POSIX
    /// locks on it, SQLite's included.
    wal_index: Option<&'static File>,
}

impl Litestream {
    pub fn is_running(&self) -> bool {
        self.checks_left > 0
    }

    /// Turns SQLite's automatic checkpoints off when Litestream starts, and on again when it stops.
    pub fn check(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let was_running = self.is_running();
        // Its table alone proves nothing, since that stays after it stops and is in every restored copy.
        let is_seen = connection.table_exists(None, "_litestream_seq")? && self.has_outside_reader(connection);
        self.checks_left = if is_seen { CHECKS_UNTIL_STOPPED } else { self.checks_left.saturating_sub(1) };
        match (was_running, self.is_running()) {
            (false, true) => {
                tracing::info!("Litestream is reading the database, and makes the checkpoints from here on")
            }
            (true, false) => tracing::info!("Litestream has stopped reading the database"),
            _ => return Ok(()),
        }
        connection.pragma_update(None, "wal_autocheckpoint", if self.is_running() { 0 } else { CHECKPOINT_PAGES })
    }

    /// Readers lock bytes 123 to 127 of the WAL index (<https://sqlite.org/walformat.html#wal_locks>), and `F_GETLK`
    /// reports only the locks of other processes.
    fn has_outside_reader(&mut self, connection: &Connection) -> bool {
        let open = || Some(&*Box::leak(Box::new(File::open(format!("{}-shm", connection.path()?)).ok()?)));
        self.wal_index = self.wal_index.or_else(open);
        let read_locks = Flock { start: 123, length: 5, ..FlockType::WriteLock.into() };
        self.wal_index.is_some_and(|file| matches!(fcntl_getlk(file, &read_locks), Ok(Some(_))))
    }
}
