//! Threads for blocking network calls. They are a pool of their own, so that a thousand slow streams cannot hold up a
//! database read.
//!
//! A thread keeps the deepest stack that it has used and a cache of the blocks that it has freed, and hundreds wait on
//! models at once. So one that has served a long call ends, which tokio's blocking pool cannot be told to do.

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Error;

/// Beside a call that takes this long, starting a thread costs nothing.
const LONG_CALL: Duration = Duration::from_millis(500);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

/// The last to become idle is used first, so that any surplus times out.
static IDLE: Mutex<Vec<(ThreadId, SyncSender<Job>)>> = Mutex::new(Vec::new());

/// Starts `job` at once.
pub(super) fn spawn(job: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let (job, idle): (Job, _) = (Box::new(job), IDLE.lock().pop());
    match idle {
        Some((_, thread)) => thread.send(job).map_err(panicked),
        None => match thread::Builder::new().name("errand-net".into()).spawn(move || work(job)) {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::Transport(format!("could not start a thread for the request: {error}"))),
        },
    }
}

fn work(first: Job) {
    let mut next = Some(first);
    while let Some(job) = next {
        let began = Instant::now();
        job();
        next = if began.elapsed() < LONG_CALL { wait_for_job(IDLE_TIMEOUT) } else { None };
    }
}

fn wait_for_job(timeout: Duration) -> Option<Job> {
    let (id, (sender, jobs)) = (thread::current().id(), mpsc::sync_channel(1));
    IDLE.lock().push((id, sender));
    jobs.recv_timeout(timeout).ok().or_else(|| {
        // If someone has just taken the sender, their job still comes. If not, dropping it ends the wait.
        IDLE.lock().retain(|(other, _)| *other != id);
        jobs.recv().ok()
    })
}

/// The panic hook has already reported the cause.
pub(super) fn panicked(_: impl std::error::Error) -> Error {
    Error::Transport("an internal error ended the request".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_job_is_lost_to_a_thread_that_is_timing_out() {
        let (done, finished) = mpsc::channel();
        for number in 0..2000 {
            let waiting = thread::spawn(|| wait_for_job(Duration::from_micros(50)).map(|job| job()));
            thread::yield_now();
            let done = done.clone();
            spawn(move || done.send(number).unwrap()).unwrap();
            assert_eq!(finished.recv_timeout(Duration::from_secs(60)), Ok(number));
            waiting.join().unwrap();
        }
    }
}
