//! `errand doctor`: tries each thing that the server needs, with the server's settings.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use rustix::fs::Access;
use tracing::Level;

use super::data::{DATABASE, LOCK};
use super::output::{print, printable};
use super::settings::{self, Settings, variable};
use super::trial;
use crate::browser::{Browsers, Viewport};
use crate::mcp::{LIST_TIMEOUT, McpTools};
use crate::net::{Client, Guard};
use crate::provider::{Failure, FailureKind};
use crate::sandbox::Sandbox;
use crate::schema::Schema;
use crate::session::{McpServer, McpTransport};
use crate::traces::Collector;

pub const EXAMPLES: &str =
    "Give it the server's environment and flags, and run it as the server's user. It works beside a \
running server, and makes one model call of 16 tokens. With --model it runs a short session on that model instead, and says what \
worked.

Examples:
  errand doctor
  errand doctor --model groq/openai/gpt-oss-120b
  sudo errandctl doctor      With the Debian package";

const TIMEOUT: Duration = Duration::from_secs(60);
/// One full workspace.
const LEAST_FREE_BYTES: u64 = 1 << 30;
const TRIAL_SCHEMA: &str = r#"{"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"]}"#;

/// What was found, or what is wrong and then its cure.
type Finding = anyhow::Result<String>;

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    // What the server would only log, such as a skill that it leaves out.
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(Level::WARN)
        .with_target(false)
        .without_time()
        .init();
    // A running server has its proxy's socket in the data directory, so these jails get a folder of their own.
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let guard = Arc::new(settings.guard().unwrap_or_else(|_| Guard::new(Default::default())));
    let sandbox = super::serve::sandbox(&settings, &guard, scratch.path().into())?;
    // ERRAND_MODEL fills the same field, and must not lead to a paid session unasked.
    let wants_trial =
        std::env::args_os().any(|argument| argument.to_string_lossy().split('=').next() == Some("--model"));
    let mut passed = if wants_trial { trial::run(&settings.providers()?.model(None)?).await? } else { Vec::new() };
    passed.push(report("settings", async { check_settings(&settings) }).await?);
    if !wants_trial {
        passed.push(report("model", model(&settings)).await?);
    }
    passed.extend([
        report("shell", shell(&sandbox)).await?,
        report("browser", browser(Browsers::new(settings.browser(scratch.path()), sandbox.clone(), guard))).await?,
        report("pdf", async { pdf_tools() }).await?,
        report("disk", async { disk(&settings.data.path()?) }).await?,
        say("database", database(&settings).await)?,
    ]);
    if let Some(collector) = Collector::from_environment(variable).transpose() {
        passed.push(report("traces", traces(collector)).await?);
    }
    if let Some(kernel) = settings.kernel(scratch.path()) {
        kernel.delete_recorded().await;
    }
    if let Some(slack) = settings.slack().transpose() {
        passed.push(report("slack", async { slack?.check().await }).await?);
    }
    if let Some(linear) = settings.linear().transpose() {
        passed.push(report("linear", async { linear?.check().await }).await?);
    }
    // Only a warning, since the server may have been given another address than this command was.
    match own_mcp_server(&settings).await {
        Some(Ok(found)) => say_as("ok", "mcp", &found)?,
        Some(Err(error)) => say_as("warn", "mcp", &error.to_string())?,
        None => {}
    }
    let failed = passed.iter().filter(|passed| !**passed).count();
    ensure!(failed == 0, "{failed} of {} checks failed", passed.len());
    Ok(())
}

async fn report(name: &str, check: impl Future<Output = Finding>) -> anyhow::Result<bool> {
    let silent = |_| Err(anyhow!("no answer in {} s. Check the network and the machine's load", TIMEOUT.as_secs()));
    say(name, tokio::time::timeout(TIMEOUT, check).await.unwrap_or_else(silent))
}

fn say(name: &str, finding: Finding) -> anyhow::Result<bool> {
    let passed = finding.is_ok();
    let text = finding.unwrap_or_else(|error| format!("{error:#}"));
    say_as(if passed { "ok" } else { "FAIL" }, name, &text).map(|()| passed)
}

pub(super) fn say_as(mark: &str, name: &str, text: &str) -> anyhow::Result<()> {
    print(format_args!("{mark:5} {name:9} {}", printable(text)))
}

fn check_settings(settings: &Settings) -> Finding {
    settings.guard()?;
    settings.relay_policy()?;
    let strays = settings::unknown_variables();
    ensure!(strays.is_empty(), "{}", strays.join(". "));
    Ok(format!("all known; skills loaded: {}", settings.skills()?.len()))
}

async fn model(settings: &Settings) -> Finding {
    let model = settings.providers()?.model(None)?;
    let (plan, began) = (Schema::compile(TRIAL_SCHEMA)?.plan(model.rules()), Instant::now());
    let found = match model.probe(model.admit().await, &plan, &model.meter(0)).await {
        Ok(_) => "took a schema",
        Err(failure) if failure.kind == FailureKind::NoFormat => "has no native output format, so values are prompted,",
        Err(failure) => bail!(cure(&failure)),
    };
    Ok(format!("{} {found} and answered in {:.1} s", model.name(), began.elapsed().as_secs_f64()))
}

/// A model's failure, and what to do about it.
pub(super) fn cure(failure: &Failure) -> String {
    let cure = match failure.kind {
        FailureKind::BadKey => "Check the provider's API key",
        FailureKind::Quota => "Add credit at the provider, or raise the spending limit there",
        FailureKind::RateLimited => "Try again in a minute",
        FailureKind::Transient => "Check the provider's base URL, HTTPS_PROXY and the network",
        FailureKind::Overflow => "Give the model a larger context, and Errand its size in ERRAND_CONTEXT_WINDOW",
        _ => "Check that the model takes tools and that this key may use it; if so, please report this output",
    };
    format!("{}. {cure}", failure.to_string().trim_end_matches('.'))
}

async fn shell(sandbox: &Sandbox) -> Finding {
    sandbox.check().await?;
    Ok("bubblewrap confined a trial command".into())
}

async fn browser(browsers: Browsers) -> Finding {
    browsers.check().await?;
    let is_remote = browsers.is_remote();
    let open = async { browsers.open(&[]).await?.new_page(Viewport::DESKTOP).await.map(drop) };
    let cure = match is_remote {
        true => "Check the network, and ERRAND_BROWSER_URL or KERNEL_API_KEY",
        false => "Chromium needs to make user namespaces and executable memory; ERRAND_CHROMIUM picks another build",
    };
    open.await.map_err(|error| anyhow!("{}. {cure}", error.to_string().trim_end_matches('.')))?;
    let which = if is_remote { "the remote browser" } else { "Chromium" };
    Ok(format!("{which} opened a page; {} sessions may browse at once", browsers.cap()))
}

async fn traces(collector: anyhow::Result<Collector>) -> Finding {
    let collector = collector?;
    let content = if collector.captures_content { "included" } else { "left out" };
    let found = format!("{} took an export; prompts and results are {content}", collector.origin);
    let cure = "Check OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS";
    collector.check().await.map(|()| found).map_err(|error| anyhow!("{error}. {cure}"))
}

/// Calls `/mcp` as a client would. `None` without a key, or unless a server is running on this data directory.
async fn own_mcp_server(settings: &Settings) -> Option<Finding> {
    let key = variable("ERRAND_API_KEY")?;
    std::fs::File::open(settings.data.path().ok()?.join(LOCK)).ok()?.try_lock_shared().err()?;
    let origin = variable("ERRAND_SERVER").unwrap_or_else(|| format!("http://{}", settings.listen));
    let url = format!("{}/mcp", origin.trim_end_matches('/'));
    let headers = vec![("Authorization".into(), format!("Bearer {key}").into())];
    let server = McpServer { url: url.parse().ok()?, transport: McpTransport::Http, headers };
    let listed = McpTools::connect(&Client::direct(), [("errand", &server)], LIST_TIMEOUT).await;
    Some(match listed.skipped.first() {
        Some(failure) => Err(anyhow!("{url}: {}. Check ERRAND_SERVER and ERRAND_API_KEY", failure.reason)),
        None => Ok(format!("{url} lists {} tools", listed.tools.len())),
    })
}

fn pdf_tools() -> Finding {
    match ["pdfinfo", "pdftotext", "pdftoppm"].into_iter().find(|tool| which::which(tool).is_err()) {
        Some(tool) => bail!("{tool} is missing, so the agent cannot read PDF files. Install the package poppler-utils"),
        None => Ok("Poppler is installed".into()),
    }
}

fn disk(data: &Path) -> Finding {
    let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(data);
    ensure!(
        nearest.is_dir() && rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
        "this user cannot write in {}. Run as the server's user, or choose another --data",
        nearest.display()
    );
    let space = rustix::fs::statvfs(nearest)?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    let found = format!("{:.1} GiB free for {}", free as f64 / f64::from(1 << 30), data.display());
    ensure!(free >= LEAST_FREE_BYTES, "only {found}. Free some space, or set ERRAND_RETENTION_DAYS");
    Ok(found)
}

/// Has no time limit, since it reads the whole file.
async fn database(settings: &Settings) -> Finding {
    const CURE: &str = "Stop the server, move the data directory aside and run `errand restore` on a backup";
    let path = settings.data.path()?.join(DATABASE);
    if !path.try_exists().map_err(|error| anyhow!("{}: {error}. Run as the server's user", path.display()))? {
        return Ok("none yet; the first start makes it".into());
    }
    let check = async { anyhow::Ok(settings.data.open()?.read(|db| Ok((db.damage()?, db.size_bytes()?))).await?) };
    let (damage, size) = check.await.map_err(|error| anyhow!("{error:#}. If it is damaged: {CURE}"))?;
    ensure!(damage.is_empty(), "{} is damaged ({}). {CURE}", path.display(), damage.join("; ").replace('\n', " "));
    Ok(format!("{:.1} MiB, and sound", size as f64 / f64::from(1 << 20)))
}
