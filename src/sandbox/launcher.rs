//! The first process of every jail, which is Errand's own executable given a hidden argument.
//!
//! It starts the program under its limits, carries a loopback port to the proxy's socket, and exits when the
//! program ends, memory runs out or the lifeline closes. The kernel then kills all that is left.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::process::{self, DumpableBehavior, Pid, Resource, WaitOptions};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::{TcpListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::filter::lower;
use super::jailed::{OUT_OF_MEMORY, STARTED};
use super::{JailLimits, PROXY_URL, memory};

pub const ARGUMENT: &str = "--launch-in-jail";
pub const PROXY_SOCKET: &str = "/run/errand/proxy.sock";

const KILLED: u8 = 128 + libc::SIGKILL as u8;
const MEMORY_CHECK: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct LaunchSpec {
    pub lifeline: RawFd,
    /// To become the program's 3, 4 and so on.
    pub descriptors: Vec<RawFd>,
    pub network: bool,
    pub limits: JailLimits,
}

/// Acts as a jail's first process if that is how this one was started. Call it first thing in `main`.
pub fn launcher_main() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == ARGUMENT && process::getpid().is_init())?;
    Some(ExitCode::from(launch(args).unwrap_or_else(|error| {
        eprintln!("the jail's program could not be started: {error}");
        127
    })))
}

fn launch(mut args: impl Iterator<Item = OsString>) -> io::Result<u8> {
    let spec: LaunchSpec = serde_json::from_slice(args.next().unwrap_or_default().as_encoded_bytes())?;
    let mut program = Command::new(args.next().unwrap_or_default());
    program.args(args);

    // When the host runs out of memory, a jail goes before the server does. A host may forbid this.
    _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // Keeps the program, which has the same user, from tracing this process or taking its descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // SAFETY: no pointer is passed. Namespaces do not separate the session keyring, so it is left for a new one.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) };
    let (lifeline, handed) = take_descriptors(&spec)?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if spec.network {
            let address: std::net::SocketAddr = PROXY_URL["http://".len()..].parse().map_err(io::Error::other)?;
            tokio::spawn(forward(TcpListener::bind(address).await?));
        }
        let endings = signal(SignalKind::child())?;
        // SAFETY: `restrict` makes only system calls.
        let child = unsafe { program.pre_exec(move || restrict(spec.limits)) }.spawn()?;
        drop(handed);
        (&lifeline).write_all(&[STARTED])?;

        lifeline.set_nonblocking(true)?;
        let mut watched = UnixStream::from_std(lifeline.try_clone()?)?;
        tokio::select! {
            code = reap(Pid::from_child(&child), endings) => code,
            _ = watched.read_u8() => Ok(KILLED),
            () = exceeded(spec.limits.memory) => (&lifeline).write_all(&[OUT_OF_MEMORY]).map(|()| KILLED),
        }
    })
}

/// Numbers the handed descriptors from 3, keeps the lifeline from the program, and closes all others.
fn take_descriptors(spec: &LaunchSpec) -> io::Result<(std::os::unix::net::UnixStream, Vec<OwnedFd>)> {
    let open: Vec<RawFd> = memory::numbered("/proc/self/fd").collect();
    let first_free = 3 + spec.descriptors.len() as RawFd;
    // SAFETY: nothing in this process has opened a descriptor yet, so all above 2 were inherited and have no owner.
    unsafe {
        let owned =
            |number| if number < 0 { Err(io::Error::last_os_error()) } else { Ok(OwnedFd::from_raw_fd(number)) };
        let set_aside = |&number: &RawFd| owned(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, first_free));
        let lifeline = set_aside(&spec.lifeline)?;
        let aside = spec.descriptors.iter().map(set_aside).collect::<io::Result<Vec<_>>>()?;
        for number in open {
            if number > 2 && !aside.iter().chain([&lifeline]).any(|kept| kept.as_raw_fd() == number) {
                libc::close(number);
            }
        }
        let handed =
            aside.iter().zip(3..).map(|(descriptor, number)| owned(libc::dup2(descriptor.as_raw_fd(), number)));
        Ok((lifeline.into(), handed.collect::<io::Result<_>>()?))
    }
}

fn restrict(limits: JailLimits) -> io::Result<()> {
    // Not the address space, of which Node and Chromium reserve far more than they use.
    lower(Resource::Data, limits.memory.unwrap_or(u64::MAX))?;
    lower(Resource::Nproc, limits.processes)?;
    lower(Resource::Fsize, limits.file_size)?;
    lower(Resource::Core, 0)
}

/// Collects every orphan, as a first process must, until `program` ends.
async fn reap(program: Pid, mut endings: Signal) -> io::Result<u8> {
    loop {
        while let Some((ended, status)) = process::wait(WaitOptions::NOHANG)? {
            if ended == program {
                return Ok(status.exit_status().or(status.terminating_signal().map(|n| 128 + n)).unwrap_or(1) as u8);
            }
        }
        endings.recv().await;
    }
}

async fn exceeded(limit: Option<u64>) {
    let Some(limit) = limit else { return std::future::pending().await };
    loop {
        tokio::time::sleep(MEMORY_CHECK).await;
        if memory::exceeds(limit) {
            return;
        }
    }
}

async fn forward(listener: TcpListener) {
    loop {
        let Ok((mut inside, _)) = listener.accept().await else {
            // Out of descriptors, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        tokio::spawn(async move {
            inside.set_nodelay(true)?;
            copy_bidirectional(&mut inside, &mut UnixStream::connect(PROXY_SOCKET).await?).await
        });
    }
}
