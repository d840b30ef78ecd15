//! Threads for blocking network calls. They are a pool of their own, so that a thousand slow streams cannot hold up a
//! database read.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use super::Error;

/// Far above what the limits on runs and deliveries allow, so that no call waits for a thread.
const MAX_THREADS: usize = 1 << 16;

/// Only its blocking pool is used.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let pool = Builder::new_current_thread().thread_name("errand-net").max_blocking_threads(MAX_THREADS).build();
    pool.expect("a runtime without drivers opens nothing that could fail")
});

/// Starts `job` at once. It runs whether or not the result is awaited.
pub(super) fn spawn<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    POOL.spawn_blocking(job)
}

/// The panic hook has already reported the cause.
pub(super) fn panicked(_: impl std::error::Error) -> Error {
    Error::Transport("an internal error ended the request".into())
}
