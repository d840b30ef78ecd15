//! A shell in the workspace.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Context, Effect, Facility, ToolError, ToolOutcome, Touches};
use crate::sandbox::{Exit, FOLDER_LIMIT, JailLimits};
use crate::session::policy::Need;

const DEFAULT_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 600;

/// What models reach for first. Each that is missing would cost a step to find out.
const PROGRAMS: &str =
    "python3 node perl awk jq curl wget git sqlite3 unzip pdftotext pandoc soffice tesseract convert ffmpeg gcc";
const PYTHON_PACKAGES: &str = "pandas numpy openpyxl requests bs4 matplotlib";

/// Says which of the usual programs and Python packages a jail has. It reads the disk, so it is called once, at start.
pub(super) fn installed_programs() -> String {
    // A link that leads out of /usr leads nowhere in a jail.
    let is_in_jail =
        |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with("/usr") || path.starts_with("/bin"));
    let is_installed = |name: &&str| {
        ["/usr/local/bin", "/usr/bin", "/bin"].iter().any(|folder| is_in_jail(&Path::new(folder).join(name)))
    };
    let (mut found, missing): (Vec<_>, Vec<_>) = PROGRAMS.split(' ').partition(is_installed);

    let libraries =
        ["/usr/local/lib", "/usr/lib", "/usr/lib64"].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let pythons = libraries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    let folders: Vec<_> =
        pythons.flat_map(|entry| ["dist-packages", "site-packages"].map(|name| entry.path().join(name))).collect();
    let packages: Vec<_> =
        PYTHON_PACKAGES.split(' ').filter(|name| folders.iter().any(|folder| folder.join(name).is_dir())).collect();
    let python = format!(
        "python3 ({})",
        if packages.is_empty() { "no pandas or the like".into() } else { format!("with {}", packages.join(", ")) }
    );
    if found.first() == Some(&"python3") {
        found[0] = &python;
    }
    let sentence = |start, names: Vec<&str>| (!names.is_empty()).then(|| format!("{start} {}.", names.join(", ")));
    sentence("It has", found).into_iter().chain(sentence("It lacks", missing)).collect::<Vec<_>>().join(" ")
}

impl Context {
    /// `None` if this run has no shell.
    pub fn shell_programs(&self) -> Option<&str> {
        self.offered(RunShell::NAME).map(|_| self.toolbox.shell_programs.as_str())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RunShell {
    command: String,
    /// Default 120, at most 600.
    timeout_seconds: Option<u64>,
}

impl Builtin for RunShell {
    const NAME: &'static str = "run_shell";
    const DESCRIPTION: &'static str = "Runs a bash script in /workspace, without root or a terminal. Only files in \
        /workspace last: /tmp, variables and background processes end with the call. The only network is the HTTP \
        proxy that is already set, so reach a server of your own with curl --noproxy '*'.";
    const NEED: Need = Need::Sandbox;
    const FACILITY: Option<Facility> = Some(Facility::Shell);
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let seconds = self.timeout_seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        let output = cx.toolbox.sandbox.shell(&cx.workspace(), &self.command, Duration::from_secs(seconds)).await?;

        let mut sections = vec![output.stdout.text()];
        if !output.stderr.bytes.is_empty() {
            sections.push(format!("[standard error]\n{}", output.stderr.text()));
        }
        let failure = failure(output.exit, seconds);
        sections.extend(failure.iter().map(|failure| format!("[{failure}]")));
        let sections =
            sections.iter().map(|section| section.trim_end_matches('\n')).filter(|section| !section.is_empty());
        match (sections.collect::<Vec<_>>().join("\n"), failure) {
            (text, Some(_)) => Err(ToolError(text)),
            (text, None) if text.trim().is_empty() => Ok("[Exit code 0, no output.]".to_owned().into()),
            (text, None) => Ok(text.into()),
        }
    }
}

fn failure(exit: Exit, seconds: u64) -> Option<String> {
    Some(match exit {
        Exit::Code(0) => return None,
        Exit::Code(code) => format!("Exit code {code}."),
        Exit::OutOfTime => format!(
            "Stopped at its time limit of {seconds} s. Do less in one call, or set timeout_seconds, up to {MAX_SECONDS}."
        ),
        Exit::OutOfMemory => {
            format!("Stopped at its memory limit of {} MiB. Work in smaller pieces.", JailLimits::MEMORY >> 20)
        }
        Exit::TooMuchOutput => "Stopped because it wrote far too much output. Filter it, or write it to a file.".into(),
        Exit::WorkspaceFull => format!(
            "The workspace is past its limit of {} MiB or 100 levels of folders, and the command may have been stopped. \
             Nothing more can be written until you remove some of it.",
            FOLDER_LIMIT >> 20
        ),
        Exit::Stopped | Exit::NotStarted => "The sandbox was stopped from outside, so the outcome is unknown.".into(),
    })
}
