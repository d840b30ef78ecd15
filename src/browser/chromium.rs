//! Finds the local Chromium and starts it in the jail.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::ChildStderr;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use super::cdp::CdpConnection;
use super::{Error, transport};
use crate::sandbox::{JailLimits, PROXY_URL, Sandbox};
use crate::session::text::excerpt;

/// The headless shells come first: they take less than half the memory.
const NAMES: [&str; 6] = [
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
];

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    // The jail's /tmp is memory that goes when the jail does.
    "--user-data-dir=/tmp/profile",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    // Without this, loopback addresses go around the proxy.
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-extensions",
    "--disable-default-apps",
    "--disable-popup-blocking",
    // A spare renderer serves one context only, so most are started, beside a page that is loading, for nothing.
    // RenderDocument builds a frame's compositor anew for each document, within the same process.
    "--disable-features=SpareRendererForSitePerProcess,RenderDocument,Translate,MediaRouter,OptimizationHints,\
     HttpsUpgrades,PaintHolding,AutofillServerCommunication",
    // A screenshot waits for the next frame alone, not also for a redraw before it.
    "--enable-features=CDPScreenshotNewSurface",
    "--password-store=basic",
    // Every session's page counts as in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-back-forward-cache",
    "--disable-ipc-flooding-protection",
    "--allow-pre-commit-input",
    // The headless shell alone would let sites share a process.
    "--site-per-process",
    "--js-flags=--max-old-space-size=1024",
    // A desktop with a mouse, so that hover styles apply.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    "--disable-gpu",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
    "--mute-audio",
];

/// What the launch scripts of Debian's full Chromium read.
const SYSTEM_SETTINGS: &str = "/etc/chromium.d";

pub(super) fn find(configured: Option<&Path>) -> Result<PathBuf, Error> {
    let names = configured.map_or_else(|| NAMES.map(Path::new).to_vec(), |path| vec![path]);
    let mut found = names.iter().filter_map(|name| which::which(name).ok()?.canonicalize().ok()).peekable();
    let has_any = found.peek().is_some();
    found.find(|program| !is_snap(program)).ok_or_else(|| {
        Error::Unavailable(match configured {
            _ if has_any => {
                "This Chromium is a snap, as on Ubuntu, and a snap cannot run in the sandbox. Install Google's \
                  google-chrome-stable package, or set ERRAND_CHROMIUM or ERRAND_BROWSER_URL"
                    .into()
            }
            Some(path) => format!("ERRAND_CHROMIUM is {}, which is not a program", path.display()),
            None => "Chromium was not found. Install it (`apt install chromium-headless-shell`), or set \
                     ERRAND_CHROMIUM or ERRAND_BROWSER_URL"
                .into(),
        })
    })
}

/// Ubuntu's Chromium is a link to `snap`, or a short script that runs that link.
fn is_snap(program: &Path) -> bool {
    let is_short = program.metadata().is_ok_and(|file| file.len() < 16 * 1024);
    let wraps_it = || std::fs::read_to_string(program).is_ok_and(|text| text.contains("/snap/bin/chromium"));
    program.ends_with("snap") || (is_short && wraps_it())
}

/// Runs until the connection closes. Once no process is left, the task returns Chromium's last error line.
pub(super) fn start(
    sandbox: &Sandbox,
    program: &Path,
    contexts: usize,
    connection: Arc<CdpConnection>,
    outgoing: UnboundedReceiver<String>,
) -> io::Result<JoinHandle<String>> {
    let (their_commands, commands) = io::pipe()?;
    let (answers, their_answers) = io::pipe()?;
    let (commands, answers) =
        (pipe::Sender::from_owned_fd(commands.into())?, pipe::Receiver::from_owned_fd(answers.into())?);
    let contexts = contexts as u64;
    let limits = JailLimits {
        memory: None,
        processes: 1024 + 512 * contexts,
        scratch: (1024 + 128 * contexts) << 20,
        ..JailLimits::default()
    };
    let shell = sandbox.jail("/bin/sh").args(["-c", include_str!("launch.sh"), "launch"]);
    let mut jail = shell.args([program]).args(FLAGS).args([format!("--proxy-server={PROXY_URL}")]).limits(limits);
    let install = program.parent().filter(|folder| !folder.starts_with("/usr"));
    for folder in install.into_iter().chain([Path::new(SYSTEM_SETTINGS)]).filter(|folder| folder.exists()) {
        jail = jail.read_only(folder);
    }
    let jail = jail.network().allow_user_namespaces().descriptor(their_commands).descriptor(their_answers);
    let mut jailed = jail.spawn().map_err(io::Error::other)?;
    drop(jailed.stdout.take());
    let error_line = last_error(jailed.stderr.take());
    Ok(tokio::spawn(async move {
        let run = async {
            transport::over_pipes(&connection, outgoing, commands, answers).await;
            let _ = jailed.stop().await;
        };
        tokio::join!(run, error_line).1
    }))
}

/// The first fatal line, which a stack trace follows, or else the last line.
async fn last_error(stderr: Option<ChildStderr>) -> String {
    let mut error_line = String::new();
    let Some(mut lines) = stderr.map(|stderr| BufReader::new(stderr).split(b'\n')) else { return error_line };
    while let Ok(Some(line)) = lines.next_segment().await {
        if !error_line.contains("FATAL") && !line.is_empty() {
            error_line = excerpt(&String::from_utf8_lossy(&line), 400);
        }
    }
    error_line
}
