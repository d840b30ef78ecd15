use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Stdio;

use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};

/// What a server prints. It is a file in memory and not a pipe, so a line can be read as soon as it has been written.
pub struct Log(File);

impl Log {
    pub fn new() -> Self {
        let file = memfd_create("log", MemfdFlags::CLOEXEC).unwrap();
        fcntl_setfl(&file, OFlags::APPEND).unwrap();
        Self(file.into())
    }

    pub fn writer(&self) -> Stdio {
        self.0.try_clone().unwrap().into()
    }

    /// The whole lines so far.
    pub fn text(&self) -> String {
        let mut bytes = std::fs::read(format!("/proc/self/fd/{}", self.0.as_raw_fd())).unwrap();
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
        String::from_utf8_lossy(&bytes).into()
    }
}
