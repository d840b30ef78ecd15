//! Programs that turn untrusted bytes into other bytes, such as a PDF into text.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};

use super::{Captured, Exit, JailError, JailLimits, JailOutput, Sandbox};

/// How long a filter may run.
pub const FILTER_TIME: Duration = Duration::from_secs(30);
const KEPT_OUTPUT: usize = 32 << 20;

impl Sandbox {
    /// Feeds `input` to `program`, a path of the host, under limits on time and memory. It runs in a jail with no
    /// network where jails work, and as a plain child with an empty environment elsewhere.
    pub async fn filter(&self, program: &Path, args: &[&str], input: Bytes) -> Result<JailOutput, JailError> {
        let _slot = self.filter_slot().await;
        // Outside /usr, a program may need libraries that no jail has.
        let jailable = program == self.executable() || program.starts_with("/usr") || program.starts_with("/bin");
        if !jailable || self.check().await.is_err() {
            return Ok(unjailed(program, args, input).await?);
        }
        let inside = if program == self.executable() { Path::new(super::jail::OWN_EXECUTABLE) } else { program };
        self.jail(inside).args(args).input(input).run(FILTER_TIME, KEPT_OUTPUT).await
    }
}

/// Ends when the program has read all of `input` or has gone.
pub(super) fn feed(stdin: Option<ChildStdin>, input: Bytes) {
    if let Some(mut stdin) = stdin {
        tokio::spawn(async move { stdin.write_all(&input).await });
    }
}

async fn unjailed(program: &Path, args: &[&str], input: Bytes) -> io::Result<JailOutput> {
    use std::os::unix::process::ExitStatusExt;

    let mut command = Command::new(program);
    command.args(args).env_clear().current_dir("/").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: the closure makes only system calls.
    unsafe {
        command.pre_exec(|| {
            // The limit on processor time ends it even if the server has died.
            lower(Resource::Cpu, FILTER_TIME.as_secs() + 1)?;
            lower(Resource::Core, 0)?;
            lower(Resource::Data, JailLimits::MEMORY)
                .or_else(|error| if cfg!(target_os = "linux") { Err(error) } else { Ok(()) })
        });
    }
    let mut child = command.spawn()?;
    feed(child.stdin.take(), input);
    let stdout = Captured::read(child.stdout.take(), KEPT_OUTPUT, u64::MAX, || ());
    let stderr = Captured::read(child.stderr.take(), KEPT_OUTPUT, u64::MAX, || ());
    let all = async { tokio::join!(child.wait(), stdout, stderr) };
    let Ok((status, stdout, stderr)) = tokio::time::timeout(FILTER_TIME, all).await else {
        return Ok(JailOutput { exit: Exit::OutOfTime, stdout: Captured::default(), stderr: Captured::default() });
    };
    let status = status?;
    Ok(JailOutput { exit: Exit::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0))), stdout, stderr })
}

/// Lowers one of this process's limits for good. Safe between fork and exec.
pub(super) fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
