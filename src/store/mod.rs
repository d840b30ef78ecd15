//! Reads and writes rows; all SQL is here. The database is the queue and the journal: what is not committed here has not happened.

mod approvals;
mod backup;
mod batches;
mod children;
mod columns;
mod deliveries;
mod erasing;
mod events;
mod evidence;
mod format;
mod health;
mod hub;
mod inbox;
mod keys;
mod links;
mod listing;
mod litestream;
mod log;
mod messages;
mod notes;
mod overview;
mod people;
mod progress;
mod published;
mod queue;
mod readers;
mod recipes;
mod sealing;
mod search;
mod secrets;
mod sessions;
mod sources;
mod spending;
mod task_inputs;
mod task_runs;
mod tasks;
mod turns;
mod variants;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::ErrorCode::{DatabaseBusy, DiskFull, SystemIoFailure};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use rusqlite_migration::{M, Migrations};

pub use backup::{Original, vacuum};
pub use batches::{Batch, InputFilter, InputRow, Pending};
pub use children::Child;
pub use deliveries::{Attempt, Delivery, DeliveryState, DueDelivery, Parcel};
pub use evidence::Evidence;
pub use hub::{Frame, Hub, Place, Subscription};
pub use inbox::{Attachment, Input, NewMessage, SentMessages};
pub use keys::{Key, KeyGrants};
pub use links::{Link, LinkAllowance, LinkRole, LinkUsage};
pub use listing::{Filter, Listed};
pub use people::{Holder, Person, TokenHashes};
pub use progress::{Begun, FileStamp, Hold, Phase, Progress, Repeat, Retries, TargetLoad, Wait};
pub use published::Bundle;
pub use queue::{Head, Lane};
pub use sealing::{LOCKED, set_secret_key};
pub use sessions::{NewSession, Session, SessionKey};
pub use sources::{SOURCES_PER_PAGE, SourcePage};
pub use spending::Spending;
pub use task_inputs::{InputList, PackedFiles};
pub use task_runs::TaskRun;
pub use tasks::{Task, TaskPlan, TaskVersion};
pub use turns::{Receipt, State, Terms, Turn};
pub use writer::{Committed, Tx};

const MIGRATIONS: &[M] = &[
    M::up(include_str!("migrations/001_sessions.sql")),
    M::up(include_str!("migrations/002_people.sql")),
    M::up(include_str!("migrations/003_variants.sql")),
    M::up(include_str!("migrations/004_terms.sql")),
    M::up(include_str!("migrations/005_inbox.sql")),
    M::up(include_str!("migrations/006_lanes.sql")),
    M::up(include_str!("migrations/007_tasks.sql")),
    M::up(include_str!("migrations/008_lasting_addresses.sql")),
    M::up(include_str!("migrations/009_control.sql")),
    M::up(include_str!("migrations/010_sources.sql")),
];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A write of a run lost a race with whatever closed that run.
    #[error("the run is no longer open")]
    RunClosed,
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// Worth trying again: the disk is full, failing or locked.
    #[error("the database cannot be written to just now ({0})")]
    Unwritable(String),
    #[error("the database was written by a newer version of Errand; upgrade, or restore a backup")]
    TooNew,
    #[error("the file is not an Errand database")]
    Foreign,
    #[error("database: {0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(DiskFull | SystemIoFailure | DatabaseBusy) => Self::Unwritable(error.to_string()),
            _ => Self::failed(error),
        }
    }
}

impl Error {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

#[derive(Clone)]
pub struct Store {
    readers: readers::Readers,
    writer: writer::Writer,
    hub: Arc<Hub>,
}

impl Store {
    /// Opens the file, making or migrating it first where needed.
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        configure(&mut connection)?;
        format::check(&connection)?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")?;
        connection.pragma_update(None, "cache_size", -1024)?;
        connection.pragma_update(None, "journal_size_limit", log::MAX_LOG_BYTES as i64)?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).map_err(Error::failed)?;
        let readers = readers::Readers::new(path);
        let hub = Arc::new(Hub::default());
        Ok(Self { readers, writer: writer::Writer::start(connection, hub.clone())?, hub })
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    /// Runs `query` on one snapshot.
    pub async fn read<T: Send + 'static>(&self, query: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.readers.read(query).await
    }

    /// Queues `job` at once. It is whole or absent, and runs whether or not the result is awaited.
    pub fn write<T: Send + 'static>(&self, job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Committed<T> {
        self.writer.submit(job)
    }
}

fn configure(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Without this, a cached statement is planned afresh whenever a bound value could change its plan.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.pragma_update(None, "temp_store", "MEMORY")
}

/// A snapshot to read. Each file of this module adds its own queries.
pub struct Db<'c>(&'c Connection);

impl Db<'_> {
    /// Lets the rest of a read see what has been committed since it began.
    pub fn renew_snapshot(&self) -> Result<()> {
        ["COMMIT", "BEGIN"].iter().try_for_each(|sql| self.execute(sql, []).map(drop))
    }

    /// Returns how many rows changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, map).optional()?)
    }

    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.one(sql, params, |row| row.get(0))
    }

    fn all<T>(&self, sql: &str, params: impl Params, map: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, map)?.collect::<rusqlite::Result<_>>()?)
    }
}
