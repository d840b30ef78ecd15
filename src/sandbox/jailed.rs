//! A running jail, from the server's side.
//!
//! The server holds one end of a socket, the lifeline, and the jail's first process holds the other. When the
//! lifeline closes, on purpose or because the server died, that process exits and the kernel kills the rest.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::sync::Notify;

use super::{Captured, JailError};

/// What the first process reports on the lifeline, one byte each.
pub(super) const STARTED: u8 = b'S';
pub(super) const OUT_OF_MEMORY: u8 = b'M';

/// JailOutput past what is kept costs only time, but a program that writes this much more is in a loop.
const MAX_OMITTED: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The program ended by itself. A signal reads as 128 plus its number.
    Code(i32),
    OutOfMemory,
    OutOfTime,
    TooMuchOutput,
    WorkspaceFull,
    Stopped,
    /// The jail or the program could not be started; standard error says why.
    NotStarted,
}

#[derive(Debug)]
pub struct JailOutput {
    pub exit: Exit,
    pub stdout: Captured,
    pub stderr: Captured,
}

/// Dropping it kills everything in the jail.
pub struct Jailed {
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    bubblewrap: Child,
    lifeline: UnixStream,
    exit: Option<Exit>,
}

impl Jailed {
    pub(super) fn new(mut bubblewrap: Child, lifeline: UnixStream) -> Self {
        Self { stdout: bubblewrap.stdout.take(), stderr: bubblewrap.stderr.take(), bubblewrap, lifeline, exit: None }
    }

    /// The process that all of the jail's descend from, while it runs.
    pub fn id(&self) -> Option<u32> {
        self.bubblewrap.id()
    }

    /// Waits until no process of the jail is left. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.bubblewrap.wait().await?;
        // Only matters if something outside killed bubblewrap itself.
        _ = self.lifeline.shutdown(Shutdown::Write);
        self.lifeline.set_nonblocking(true)?;
        Ok(*self.exit.get_or_insert_with(|| {
            let mut reports = [0; 2];
            _ = self.lifeline.read(&mut reports);
            match (reports, status.code()) {
                ([STARTED, OUT_OF_MEMORY], _) => Exit::OutOfMemory,
                (_, None) => Exit::Stopped,
                ([STARTED, _], Some(code)) => Exit::Code(code),
                _ => Exit::NotStarted,
            }
        }))
    }

    /// Kills everything in the jail and waits until it is gone.
    pub async fn stop(&mut self) -> io::Result<Exit> {
        _ = self.lifeline.shutdown(Shutdown::Write);
        self.exit.get_or_insert(Exit::Stopped);
        self.wait().await
    }

    /// Collects the output until the program ends, `time` passes or `interruption` gives a reason to stop.
    pub(super) async fn finish(
        mut self,
        time: Duration,
        keep_bytes: usize,
        interruption: impl Future<Output = Exit>,
    ) -> Result<JailOutput, JailError> {
        let overflowed = Notify::new();
        let stdout = Captured::read(self.stdout.take(), keep_bytes, MAX_OMITTED, || overflowed.notify_one());
        let stderr = Captured::read(self.stderr.take(), keep_bytes, MAX_OMITTED, || overflowed.notify_one());
        let ending = async {
            let reason = tokio::select! {
                exit = self.wait() => return exit,
                () = tokio::time::sleep(time) => Exit::OutOfTime,
                () = overflowed.notified() => Exit::TooMuchOutput,
                reason = interruption => reason,
            };
            self.stop().await.map(|_| reason)
        };
        let (exit, stdout, stderr) = tokio::join!(ending, stdout, stderr);
        match exit? {
            Exit::NotStarted => {
                let stderr_text = stderr.text();
                tracing::warn!(?stderr_text, "a sandbox did not start");
                Err(JailError::NotStarted(stderr_text))
            }
            exit => Ok(JailOutput { exit, stdout, stderr }),
        }
    }
}
