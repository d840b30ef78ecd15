//! Giving up root before bubblewrap starts.
//!
//! A jail that root starts would read root's files and escape the process limit, whatever id it shows inside.
//! But another user cannot reach a workspace through the private data directory. So the child first mounts what
//! the jail needs where anyone can reach it, in a mount namespace that nobody else sees, and only then changes user.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use rustix::fs::{Mode, OFlags};

use super::tree::JAIL_ID;

/// Present on every system, and of no use to bubblewrap.
const STAGE: &CStr = c"/sys";

pub struct PrivilegeDrop(Vec<Staged>);

struct Staged {
    source: CString,
    at: CString,
    is_folder: bool,
}

impl PrivilegeDrop {
    pub fn if_root() -> Option<Self> {
        rustix::process::geteuid().is_root().then(|| Self(Vec::new()))
    }

    /// Where the unprivileged user will find `source`.
    pub fn stage(&mut self, source: &Path) -> io::Result<PathBuf> {
        let at = format!("{}/{}", STAGE.to_string_lossy(), self.0.len());
        let is_folder = source.metadata()?.is_dir();
        self.0.push(Staged {
            source: CString::new(source.as_os_str().as_bytes())?,
            at: CString::new(&*at)?,
            is_folder,
        });
        Ok(at.into())
    }

    /// Runs between fork and exec, so it must not allocate.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: plain system calls, given pointers to live C strings or null where that is allowed.
        unsafe {
            check(libc::unshare(libc::CLONE_NEWNS))?;
            check(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_SLAVE, null()))?;
            check(libc::mount(c"tmpfs".as_ptr(), STAGE.as_ptr(), c"tmpfs".as_ptr(), 0, c"mode=755".as_ptr().cast()))?;
            for Staged { source, at, is_folder } in &self.0 {
                if *is_folder {
                    rustix::fs::mkdir(&**at, Mode::RWXU)?;
                } else {
                    rustix::fs::open(&**at, OFlags::CREATE | OFlags::CLOEXEC, Mode::RUSR)?;
                }
                check(libc::mount(source.as_ptr(), at.as_ptr(), null(), libc::MS_BIND | libc::MS_REC, null()))?;
            }
            // Opening /dev/stdout or /dev/stderr checks the owner of the pipe behind it.
            check(libc::fchown(1, JAIL_ID, JAIL_ID))?;
            check(libc::fchown(2, JAIL_ID, JAIL_ID))?;
            check(libc::chdir(c"/".as_ptr()))?;
            check(libc::setgroups(0, null()))?;
            check(libc::setgid(JAIL_ID))?;
            check(libc::setuid(JAIL_ID))
        }
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
