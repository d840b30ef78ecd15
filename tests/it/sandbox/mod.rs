//! Workspace files, the jail and the shell, with the real bubblewrap.

mod documents;
mod files;
mod jail;
mod limits;
mod shell;
mod tools;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use errand::net::Guard;
use errand::sandbox::{Exit, FOLDER_LIMIT, Folder, Folders, JailOutput, Sandbox, SandboxSettings};
use errand::session::SessionId;
use tempfile::TempDir;

const LONG: Duration = Duration::from_secs(60);

/// A sandbox over a private data directory, and one session's workspace in it.
struct Fixture {
    data: TempDir,
    sandbox: Sandbox,
    folders: Folders,
    workspace: Folder,
}

impl Fixture {
    fn new() -> Self {
        Self::with(FOLDER_LIMIT, |_| ())
    }

    fn with(limit: u64, change: impl FnOnce(&mut SandboxSettings)) -> Self {
        let data = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir().unwrap();
        let mut settings = SandboxSettings {
            executable: env!("CARGO_BIN_EXE_errand").into(),
            data_dir: data.path().into(),
            guard: Arc::new(Guard::new(Default::default())),
            max_shells: None,
            ca_file: None,
        };
        change(&mut settings);
        let folders = Folders::with_limit(data.path().join("workspaces"), limit);
        let workspace = folders.of(&SessionId("mine".into()));
        Self { data, sandbox: Sandbox::new(settings), folders, workspace }
    }

    fn host_path(&self, path: &str) -> PathBuf {
        self.data.path().join("workspaces/mine").join(path)
    }

    async fn run(&self, command: &str) -> JailOutput {
        self.sandbox.shell(&self.workspace, command, LONG).await.unwrap()
    }

    /// The standard output of a command that must succeed.
    async fn ok(&self, command: &str) -> String {
        let output = self.run(command).await;
        assert_eq!(output.exit, Exit::Code(0), "{command}: {}", output.stderr.text());
        output.stdout.text()
    }
}

/// A number of seconds for `sleep` that no other process on the host has in its arguments.
fn marker() -> String {
    format!("600.{}", rand::random::<u64>())
}

fn is_sleeping(marker: &str) -> bool {
    let wanted = format!("sleep\0{marker}\0");
    let arguments = |process: &Path| std::fs::read(process.join("cmdline")).unwrap_or_default();
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| arguments(&process.path()) == wanted.as_bytes())
}

/// Processes of another PID namespace send this one no event, so they are looked for.
async fn until(condition: impl Fn() -> bool) {
    let looking = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(LONG, looking).await.expect("the condition never held");
}
