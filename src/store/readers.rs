//! The read connections, and the threads that use them.

use std::path::Path;
use std::sync::LazyLock;

use r2d2_sqlite::SqliteConnectionManager;
use rusqlite::Connection;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::{Db, Error, Result, configure};

const READERS: u32 = 4;

/// Only its blocking pool is used. With a thread for each connection, a read that must wait does so without one.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let pool = Builder::new_current_thread().thread_name("reader").max_blocking_threads(READERS as usize).build();
    pool.expect("a runtime without drivers opens nothing that could fail")
});

#[derive(Clone)]
pub(super) struct Readers(r2d2::Pool<SqliteConnectionManager>);

impl Readers {
    pub fn new(path: &Path) -> Self {
        let manager = SqliteConnectionManager::file(path).with_init(|connection| {
            configure(connection)?;
            connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512;")
        });
        let pool = r2d2::Pool::builder().max_size(READERS).min_idle(Some(0)).test_on_check_out(false);
        Self(pool.max_lifetime(None).build_unchecked(manager))
    }

    pub async fn read<T: Send + 'static>(&self, query: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (pool, (reply, result)) = (self.0.clone(), oneshot::channel());
        // Boxed, so that the pool's code is compiled once and not for every query.
        let job: Box<dyn FnOnce() + Send> = Box::new(move || {
            let _ = reply.send(pool.get().map_err(Error::failed).and_then(|connection| snapshot(&connection, query)));
        });
        THREADS.spawn_blocking(job);
        result.await.map_err(|_| Error::failed("a read panicked"))?
    }
}

fn snapshot<T>(connection: &Connection, query: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    /// Also after a panic, since the connection goes back to the pool.
    struct Open<'c>(Db<'c>);
    impl Drop for Open<'_> {
        fn drop(&mut self) {
            let _ = self.0.execute("COMMIT", []);
        }
    }
    let open = Open(Db(connection));
    open.0.execute("BEGIN", [])?;
    query(&open.0)
}
