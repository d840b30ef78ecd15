//! Threads for blocking network calls. They are apart from tokio's blocking pool, so that a thousand
//! slow streams cannot hold up a database read.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::Error;

/// Only the pages that a thread touches take memory.
const STACK_SIZE: usize = 512 * 1024;
const IDLE_LIFE: Duration = Duration::from_secs(10);
/// A used thread holds on to all the stack and allocator cache that it ever needed. Beside a job this long, a fresh
/// thread costs nothing.
const LONG_JOB: Duration = Duration::from_millis(250);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Worker {
    job: Mutex<Option<Job>>,
    woken: Condvar,
}

/// A stack: the warmest thread works next, and those left over from a burst time out.
static IDLE: Mutex<Vec<Arc<Worker>>> = Mutex::new(Vec::new());

pub(super) fn spawn(job: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let job: Job = Box::new(job);
    let idle = IDLE.lock().pop();
    if let Some(worker) = idle {
        *worker.job.lock() = Some(job);
        worker.woken.notify_one();
        return Ok(());
    }
    match thread::Builder::new().name("errand-net".into()).stack_size(STACK_SIZE).spawn(|| work(job)) {
        Ok(_) => Ok(()),
        Err(why) => Err(Error::Transport(format!("could not start a network thread: {why}"))),
    }
}

pub(super) async fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    let (done, result) = oneshot::channel();
    spawn(move || drop(done.send(job())))?;
    result.await.map_err(panicked)
}

/// A job that panics drops its sender, after the panic hook has reported it.
pub(super) fn panicked(_: oneshot::error::RecvError) -> Error {
    Error::Transport("an internal error ended the request".into())
}

fn work(first: Job) {
    let worker = Arc::new(Worker::default());
    let mut next = Some(first);
    while let Some(job) = next {
        let began = Instant::now();
        let _ = catch_unwind(AssertUnwindSafe(job));
        next = if began.elapsed() < LONG_JOB { wait_for_job(&worker) } else { None };
    }
}

fn wait_for_job(worker: &Arc<Worker>) -> Option<Job> {
    let mut job = worker.job.lock();
    IDLE.lock().push(worker.clone());
    while job.is_none() {
        if worker.woken.wait_for(&mut job, IDLE_LIFE).timed_out() {
            // A worker that is no longer listed has been claimed, and its job is on the way.
            let mut idle = IDLE.lock();
            if let Some(position) = idle.iter().position(|listed| Arc::ptr_eq(listed, worker)) {
                idle.remove(position);
                return None;
            }
        }
    }
    job.take()
}
