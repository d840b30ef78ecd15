//! Leaving checkpoints to Litestream while it runs. It lets go of the log for a moment to make its own, and one of
//! ours in that moment makes it miss commits, which damages its copy without a word.

use std::ffi::c_int;

use rusqlite::{Connection, ffi};

/// SQLite's default.
const CHECKPOINT_PAGES: u32 = 1000;
/// Looks in a row that must miss its read before it counts as gone, and not as between two reads.
const LOOKS_TO_FORGET: u32 = 4;

#[derive(Default)]
pub(super) struct Litestream {
    looks_left: u32,
}

impl Litestream {
    pub fn is_running(&self) -> bool {
        self.looks_left > 0
    }

    /// Turns SQLite's automatic checkpoints off when it has come, and on again when it has gone.
    pub fn look(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let was_running = self.is_running();
        // The table stays after it has stopped, and is in every restored copy.
        let is_seen = has_outside_reader(connection) && connection.table_exists(None, "_litestream_seq")?;
        self.looks_left = if is_seen { LOOKS_TO_FORGET } else { self.looks_left.saturating_sub(1) };
        match (was_running, self.is_running()) {
            (false, true) => {
                tracing::info!("Litestream is reading the database, and makes the checkpoints from here on")
            }
            (true, false) => tracing::info!("Litestream has stopped reading the database"),
            _ => return Ok(()),
        }
        connection.pragma_update(None, "wal_autocheckpoint", if self.is_running() { 0 } else { CHECKPOINT_PAGES })
    }
}

fn has_outside_reader(connection: &Connection) -> bool {
    let mut answer: c_int = 0;
    // SAFETY: the handle is open and used by this thread alone, and this operation writes one int.
    unsafe {
        let operation = ffi::SQLITE_FCNTL_EXTERNAL_READER;
        ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), operation, (&raw mut answer).cast());
    }
    answer != 0
}
