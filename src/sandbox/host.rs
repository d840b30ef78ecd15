//! What all of a server's jails share: the check that they work here, the proxy and the shell slots.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::{Exit, Jail, JailError, JailLimits};
use crate::net::{Guard, Proxy};
use crate::session::text::excerpt;

const SOCKET: &str = "proxy.sock";

pub struct SandboxSettings {
    /// Errand's own executable, which is the first process of every jail.
    pub executable: PathBuf,
    /// Hidden from every jail, wherever it is.
    pub data_dir: PathBuf,
    pub guard: Arc<Guard>,
    /// By default, as many as memory can hold.
    pub max_shells: Option<usize>,
    /// Certificates for jailed programs to trust, from `SSL_CERT_FILE`.
    pub ca_file: Option<PathBuf>,
}

/// Why nothing can be confined on this machine, and the cure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSandbox(pub String);

pub struct Sandbox {
    pub(super) settings: SandboxSettings,
    availability: OnceCell<Result<(), NoSandbox>>,
    /// With the open data directory, through which it names its socket.
    proxy: Mutex<Option<(Proxy, File)>>,
    shells: OnceLock<Semaphore>,
    filters: OnceLock<Semaphore>,
}

impl Sandbox {
    pub fn new(settings: SandboxSettings) -> Self {
        Self {
            settings,
            availability: OnceCell::new(),
            proxy: Mutex::new(None),
            shells: OnceLock::new(),
            filters: OnceLock::new(),
        }
    }

    pub fn executable(&self) -> &Path {
        &self.settings.executable
    }

    /// A jail for `program`, an absolute path as seen inside.
    pub fn jail(&self, program: impl Into<PathBuf>) -> Jail<'_> {
        Jail::new(self, program.into())
    }

    /// Whether jails work here. The first call runs one; its answer is kept, unless the machine was merely busy.
    pub async fn check(&self) -> Result<(), NoSandbox> {
        self.availability.get_or_try_init(|| self.trial_run()).await?.clone()
    }

    async fn trial_run(&self) -> Result<Result<(), NoSandbox>, NoSandbox> {
        match self.jail("/bin/sh").args(["-c", ":"]).run(Duration::from_secs(20), 2048).await {
            Ok(output) if output.exit == Exit::Code(0) => Ok(Ok(())),
            Ok(_) => Err(NoSandbox("a trial run of bubblewrap did not finish".into())),
            Err(JailError::Unavailable(reason)) => Ok(Err(reason)),
            Err(JailError::NotStarted(stderr_text)) => Ok(Err(diagnose(&stderr_text, kernel_setting))),
            Err(error) => Err(NoSandbox(error.to_string())),
        }
    }

    /// The guarded proxy's socket. The proxy starts on the first call.
    pub(super) fn proxy_socket(&self) -> io::Result<PathBuf> {
        let path = self.settings.data_dir.join(SOCKET);
        let mut proxy = self.proxy.lock();
        if proxy.is_none() {
            // Left by a server that was killed.
            _ = fs::remove_file(&path);
            // A socket's address holds about 100 bytes, which the data directory's own path may pass.
            let folder = File::open(&self.settings.data_dir)?;
            let short = format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd());
            let started = Proxy::listen(short.as_ref(), self.settings.guard.clone())?;
            // A jail may run as another user. The private data directory keeps everyone else away.
            fs::set_permissions(&path, fs::Permissions::from_mode(0o666))?;
            *proxy = Some((started, folder));
        }
        Ok(path)
    }

    pub(super) async fn shell_slot(&self) -> SemaphorePermit<'_> {
        slot(&self.shells, || self.settings.max_shells.unwrap_or_else(jails_that_fit_in_memory)).await
    }

    /// Filters have slots of their own, so that reading a document never waits for a long command.
    pub(super) async fn filter_slot(&self) -> SemaphorePermit<'_> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        slot(&self.filters, || jails_that_fit_in_memory().min(2 * cores())).await
    }
}

async fn slot(slots: &OnceLock<Semaphore>, count: impl FnOnce() -> usize) -> SemaphorePermit<'_> {
    let slots = slots.get_or_init(|| Semaphore::new(count().clamp(1, Semaphore::MAX_PERMITS)));
    super::waiting::for_slot(slots.acquire()).await.expect("the semaphore is never closed")
}

fn jails_that_fit_in_memory() -> usize {
    (machine_memory() / JailLimits::MEMORY).max(2) as usize
}

/// The machine's memory in bytes, or the limit of this process's cgroup if that is lower.
pub fn machine_memory() -> u64 {
    // SAFETY: sysconf only reads its argument.
    let physical = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 };
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let limit_of = |group: &Path| fs::read_to_string(format!("/sys/fs/cgroup{}/memory.max", group.display())).ok();
    Path::new(group).ancestors().filter_map(|group| limit_of(group)?.trim().parse().ok()).fold(physical, u64::min)
}

fn kernel_setting(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}

/// Adds the likeliest cure to what bubblewrap said.
fn diagnose(stderr_text: &str, setting: impl Fn(&str) -> Option<u64>) -> NoSandbox {
    let cure = if stderr_text.contains("Unknown option") {
        "Install bubblewrap 0.8 or later"
    } else if stderr_text.contains("execvp") {
        "The errand executable must be executable by every user, and need no library from outside /usr"
    } else if setting("kernel/apparmor_restrict_unprivileged_userns") == Some(1) {
        "AppArmor restricts user namespaces here, as on Ubuntu 24.04: install errand as /usr/local/bin/errand, copy \
         packaging/errand.apparmor to /etc/apparmor.d/errand and run `apparmor_parser -r` on that"
    } else if setting("kernel/unprivileged_userns_clone") == Some(0) {
        "Set the sysctl kernel.unprivileged_userns_clone to 1"
    } else if setting("user/max_user_namespaces") == Some(0) {
        "Set the sysctl user.max_user_namespaces above 0"
    } else {
        "If Errand runs in a container or a hardened service, allow it to create namespaces and to mount /proc"
    };
    NoSandbox(format!("bubblewrap cannot make a sandbox here ({}). {cure}", excerpt(stderr_text, 300)))
}

#[cfg(test)]
mod tests {
    use super::diagnose;

    #[test]
    fn a_refusal_is_given_with_its_cure() {
        let denied = "bwrap: setting up uid map: Permission denied\n";
        let apparmor = diagnose(denied, |name| name.contains("apparmor").then_some(1)).0;
        assert!(apparmor.contains("uid map: Permission denied") && apparmor.contains("AppArmor"), "{apparmor}");
        assert!(diagnose(denied, |_| None).0.contains("container"));
        assert!(diagnose("bwrap: Unknown option --size", |_| Some(1)).0.contains("0.8 or later"));
    }
}
