//! Turns the description of a jail into a running bubblewrap.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use tokio::process::Command;

use super::filter::feed;
use super::jail::OWN_EXECUTABLE;
use super::launcher::{self, LaunchSpec};
use super::privilege::PrivilegeDrop;
use super::view::{self, HOSTNAME, INNER_ID, Mount};
use super::{Jail, JailError, Jailed, NoSandbox, WORKSPACE};

pub fn spawn(mut jail: Jail) -> Result<Jailed, JailError> {
    let program = which::which("bwrap")
        .map_err(|_| NoSandbox("bubblewrap is not installed: install the package `bubblewrap`, then restart".into()))?;
    let mut command = Command::new(program);
    // Not `--die-with-parent`, which follows the spawning thread and misses a death during set-up: see `Jailed`.
    command.args(["--unshare-all", "--unshare-user", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]);
    command.args(["--uid", INNER_ID, "--gid", INNER_ID, "--hostname", HOSTNAME, "--proc", "/proc", "--dev", "/dev"]);
    command.args((!jail.user_namespaces).then_some("--disable-userns"));

    let mut privilege_drop = PrivilegeDrop::if_root();
    let mut inherited = Vec::new();
    for mount in view::mounts(&mut jail)? {
        match mount {
            Mount::Public(path) => command.arg("--ro-bind-try").args([&path, &path]),
            Mount::Private { source, writable, at } => {
                let source = match &mut privilege_drop {
                    Some(privilege_drop) => privilege_drop.stage(&source)?,
                    None => std::path::absolute(source)?,
                };
                command.arg(if writable { "--bind" } else { "--ro-bind" }).args([source, at])
            }
            Mount::Link { target, at } => command.arg("--symlink").args([target, at]),
            Mount::Scratch(at) => command.args(["--size", &jail.limits.scratch.to_string(), "--tmpfs", at]),
            Mount::File(bytes, at) => {
                let file = memory_file(&bytes)?;
                command.args(["--file", &file.as_raw_fd().to_string(), &at]);
                inherited.push(file);
                continue;
            }
            Mount::Cover(at) => command.arg("--tmpfs").arg(&at).arg("--remount-ro").arg(&at),
        };
    }
    // Both are in memory and have no size limit.
    command.args(["--remount-ro", "/dev", "--remount-ro", "/"]);
    command.args(["--chdir", if jail.workspace.is_some() { WORKSPACE } else { "/tmp" }]);
    for (name, value) in view::environment(&jail) {
        command.arg("--setenv").args([name, value]);
    }

    let (lifeline, far_end) = UnixStream::pair()?;
    let spec = LaunchSpec {
        lifeline: far_end.as_raw_fd(),
        descriptors: jail.descriptors.iter().map(AsRawFd::as_raw_fd).collect(),
        network: jail.network,
        limits: jail.limits,
    };
    inherited.push(far_end.into());
    inherited.append(&mut jail.descriptors);
    command.args(["--", OWN_EXECUTABLE, launcher::ARGUMENT]);
    command.arg(serde_json::to_string(&spec).map_err(io::Error::from)?).args(&jail.command);

    // Its own process group, so that Ctrl-C at the server's terminal reaches the server alone.
    command.env_clear().process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.stdin(if jail.input.is_some() { Stdio::piped() } else { Stdio::null() });
    let drops_root = privilege_drop.is_some();
    let numbers: Vec<_> = inherited.iter().map(AsRawFd::as_raw_fd).collect();
    // SAFETY: the closure makes only system calls, on descriptors that `inherited` keeps open past the spawn.
    unsafe {
        command.pre_exec(move || {
            numbers.iter().try_for_each(|&number| fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty()))?;
            privilege_drop.as_ref().map_or(Ok(()), PrivilegeDrop::apply)
        });
    }
    match command.spawn() {
        Ok(mut bubblewrap) => {
            feed(bubblewrap.stdin.take(), jail.input.unwrap_or_default());
            Ok(Jailed::new(bubblewrap, lifeline))
        }
        Err(error) if drops_root && matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidInput) => {
            let cure = "run Errand as an ordinary user";
            Err(NoSandbox(format!("root could not start bubblewrap as an unprivileged user ({error}): {cure}")).into())
        }
        Err(error) => Err(error.into()),
    }
}

fn memory_file(bytes: &[u8]) -> io::Result<OwnedFd> {
    let file = File::from(memfd_create("errand", MemfdFlags::CLOEXEC)?);
    file.write_all_at(bytes, 0)?;
    Ok(file.into())
}
