//! The description of a jail, for the shell, the browser and document tools alike.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{FOLDER_LIMIT, JailOutput, Jailed, NoSandbox, Sandbox};

/// The guarded proxy as a jail with a network sees it.
pub const PROXY_URL: &str = "http://127.0.0.1:3128";
/// Errand's executable as a jail sees it.
pub(super) const OWN_EXECUTABLE: &str = "/run/errand/errand";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JailLimits {
    /// Bytes, for each process and for all together.
    pub memory: Option<u64>,
    /// Threads count too.
    pub processes: u64,
    /// The size of `/tmp`, and of `/dev/shm`.
    pub scratch: u64,
    pub file_size: u64,
}

impl JailLimits {
    pub const MEMORY: u64 = 1 << 30;
}

impl Default for JailLimits {
    fn default() -> Self {
        Self { memory: Some(Self::MEMORY), processes: 256, scratch: 256 << 20, file_size: FOLDER_LIMIT }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum JailError {
    #[error(transparent)]
    Unavailable(#[from] NoSandbox),
    /// Holds bubblewrap's complaint, which may name paths of the host and so is not shown.
    #[error("the sandbox did not start; the server's log says why")]
    NotStarted(String),
    #[error("the sandbox could not be set up: {0}")]
    Io(#[from] io::Error),
}

/// A program that will see the system's programs and nothing else of the host, unless given more here.
#[must_use]
pub struct Jail<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) command: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) read_only: Vec<PathBuf>,
    pub(super) files: Vec<(String, Vec<u8>)>,
    pub(super) descriptors: Vec<OwnedFd>,
    pub(super) input: Option<Bytes>,
    pub(super) workspace: Option<PathBuf>,
    pub(super) network: bool,
    pub(super) user_namespaces: bool,
    pub(super) limits: JailLimits,
}

impl<'a> Jail<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, program: PathBuf) -> Self {
        Self {
            sandbox,
            command: vec![program.into()],
            env: Vec::new(),
            read_only: Vec::new(),
            files: Vec::new(),
            descriptors: Vec::new(),
            input: None,
            workspace: None,
            network: false,
            user_namespaces: false,
            limits: JailLimits::default(),
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Shows a file or folder of the host at its own absolute path.
    pub fn read_only(mut self, path: impl Into<PathBuf>) -> Self {
        self.read_only.push(path.into());
        self
    }

    /// Puts a file at `path` inside. It is read-only, except under `/tmp`.
    pub fn file(mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), bytes.into()));
        self
    }

    /// Hands over a descriptor: the first becomes the program's 3, the next its 4, and so on.
    pub fn descriptor(mut self, descriptor: impl Into<OwnedFd>) -> Self {
        self.descriptors.push(descriptor.into());
        self
    }

    /// The program's standard input, which is otherwise empty.
    pub fn input(mut self, bytes: Bytes) -> Self {
        self.input = Some(bytes);
        self
    }

    /// Offers the guarded proxy at `PROXY_URL`. There is no other way out.
    pub fn network(mut self) -> Self {
        self.network = true;
        self
    }

    /// For a program that builds a sandbox of its own, as Chromium does.
    pub fn allow_user_namespaces(mut self) -> Self {
        self.user_namespaces = true;
        self
    }

    pub fn limits(mut self, limits: JailLimits) -> Self {
        self.limits = limits;
        self
    }

    #[cfg(target_os = "linux")]
    pub fn spawn(self) -> Result<Jailed, JailError> {
        super::bubblewrap::spawn(self)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn spawn(self) -> Result<Jailed, JailError> {
        Err(NoSandbox("confinement needs bubblewrap, which runs on Linux only".into()).into())
    }

    /// Runs the program for at most `time`, keeping `keep_bytes` of each of its two outputs.
    pub async fn run(self, time: Duration, keep_bytes: usize) -> Result<JailOutput, JailError> {
        self.spawn()?.finish(time, keep_bytes, std::future::pending()).await
    }
}
