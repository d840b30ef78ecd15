//! A shell command in a session's workspace.

use std::io;
use std::time::{Duration, Instant};

use super::{Exit, Folder, JailError, JailLimits, JailOutput, Sandbox};

/// The command is a file, not an argument: any length fits, and the host's process list does not show it.
const SCRIPT: &str = "/run/errand/command";
/// Of each of the two outputs.
const KEPT_OUTPUT: usize = 512 * 1024;
const GROWTH_CHECK: Duration = Duration::from_millis(200);

impl Sandbox {
    /// Waits for a slot, then runs `command` for at most `time`. Dropping the future kills it.
    pub async fn shell(&self, workspace: &Folder, command: &str, time: Duration) -> Result<JailOutput, JailError> {
        let _slot = self.shell_slot().await;
        // Not on a blocking thread, which would outlive a cancel and could bring an erased workspace back.
        let (_, fresh) = workspace.make()?;
        if fresh {
            blocking(workspace, Folder::sync_root).await?;
        }
        let held = blocking(workspace, Folder::chown_for_jail).await?;
        let _invalidate = InvalidateSize(workspace);

        // In a workspace that is already too large, a command can still remove files but can write none.
        let file_size = if held > workspace.limit() { 0 } else { workspace.limit() };
        let shell = if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let mut jail = self.jail(shell).args([SCRIPT]).file(SCRIPT, command).network();
        jail.workspace = Some(workspace.host_path());
        let jailed = jail.limits(JailLimits { file_size, ..JailLimits::default() }).spawn()?;
        let mut output = jailed.finish(time, KEPT_OUTPUT, exceeded(workspace, held.max(workspace.limit()))).await?;

        if blocking(workspace, Folder::restore_permissions).await? > workspace.limit() {
            output.exit = Exit::WorkspaceFull;
        }
        Ok(output)
    }
}

/// However a command ends, a cancel included, what was known of the workspace's size is out of date.
struct InvalidateSize<'a>(&'a Folder);

impl Drop for InvalidateSize<'_> {
    fn drop(&mut self) {
        self.0.forget_size();
    }
}

async fn exceeded(workspace: &Folder, allowed: u64) -> Exit {
    let mut pause = GROWTH_CHECK;
    loop {
        tokio::time::sleep(pause).await;
        let started = Instant::now();
        if blocking(workspace, Folder::size).await.is_ok_and(|held| held > allowed) {
            return Exit::WorkspaceFull;
        }
        // Counting a great many files must not take a core of its own.
        pause = GROWTH_CHECK.max(started.elapsed() * 4);
    }
}

async fn blocking<T: Send + 'static>(workspace: &Folder, work: fn(&Folder) -> io::Result<T>) -> io::Result<T> {
    let workspace = workspace.clone();
    tokio::task::spawn_blocking(move || work(&workspace)).await?
}
