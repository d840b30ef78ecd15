//! Running the workspace's browser tests while the agent goes on.

use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::compare::open_with;
use super::title;
use crate::browser::{self, Viewport, script};
use crate::sandbox::{FileError, Folder};
use crate::session::policy::{Class, Need};
use crate::session::text::{decode, excerpt};
use crate::session::variant::{TestResult, TestRun, TestStatus};
use crate::tools::{Builtin, Context, Effect, Facility, ToolError, ToolOutcome, Touches};
use crate::turn::Lease;

const MAX_TESTS: usize = 50;
const MAX_TEST_BYTES: u64 = 256 << 10;
const MAX_CONCURRENT_RUNS: usize = 3;
const MAX_OUTPUT_BYTES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub struct RunTests {
    /// Files or folders. Default: tests/
    paths: Option<Vec<String>>,
    /// The variant to test. Default: the one applied last
    name: Option<String>,
    /// desktop (the default), tablet, mobile or a size such as 1440x900
    viewport: Option<String>,
}

impl Builtin for RunTests {
    const NAME: &'static str = "run_tests";
    const DESCRIPTION: &'static str = "Starts the workspace's tests/*.js, each on a fresh load of the target page with the \
        variant. A file is written as for browser_execute, with or without test(): \
        `await expect(page.locator('h1')).toHaveText('Hi')`. Call wait_for_test_results before you end the turn.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let viewport = self.viewport.as_deref().filter(|size| !size.trim().is_empty()).unwrap_or("desktop").parse()?;
        let variant = match self.name.as_deref().filter(|name| !name.trim().is_empty()) {
            Some(name) => Some(cx.variant(Some(name), None).await?),
            None => cx.applied().await?,
        };
        let (workspace, paths) = (cx.workspace(), self.paths.unwrap_or_default());
        let tests = cx.blocking(move || read_tests(&workspace, &paths)).await?;
        {
            let mut running = cx.editing.test_runs.lock();
            running.retain(|_, task| task.try_join_next().is_none());
            if running.len() >= MAX_CONCURRENT_RUNS {
                return Err(format!("{MAX_CONCURRENT_RUNS} test runs are under way. Wait for one first.").into());
            }
        }
        let unfinished = |(path, _): &(String, String)| TestResult {
            path: path.clone(),
            status: TestStatus::Unfinished,
            output: String::new(),
        };
        let run = TestRun {
            id: format!("tests-{}", hex::encode(rand::random::<[u8; 3]>())),
            variant_id: variant.as_ref().map(|variant| variant.id),
            results: tests.iter().map(unfinished).collect(),
        };
        let runner = Runner {
            browser: cx.browser().await?,
            lease: cx.lease.clone(),
            viewport,
            url: cx.default_page().await?,
            script: variant.as_ref().map(|variant| variant.draft_script(&cx.session.id)),
        };
        runner.save(&run).await?;
        let against = variant.as_ref().map_or("the page with no variant".into(), title);
        let started = format!("Started {}, against {against}. Files: {}.", run.id, tests.len());
        let (id, mut task) = (run.id.clone(), JoinSet::new());
        task.spawn(runner.run(run, tests));
        cx.editing.test_runs.lock().insert(id, task);
        Ok(started.into())
    }
}

/// Each test's path and code.
fn read_tests(workspace: &Folder, paths: &[String]) -> Result<Vec<(String, String)>, ToolError> {
    let list = |path: &str| workspace.list(path.trim().trim_end_matches("*.js"));
    let listings = match paths {
        [] => match list("tests") {
            Err(FileError::NotFound(_)) => Vec::new(),
            listing => vec![listing?],
        },
        paths => paths.iter().take(MAX_TESTS + 1).map(|path| list(path)).collect::<Result<_, _>>()?,
    };
    let files = listings.into_iter().flat_map(|listing| listing.files).map(|file| file.path);
    let files: IndexSet<_> = files.filter(|path| path.to_ascii_lowercase().ends_with(".js")).collect();
    if files.is_empty() {
        return Err("There are no tests. Write one with write_file first, such as tests/cta.js.".into());
    }
    if files.len().max(paths.len()) > MAX_TESTS {
        return Err(format!("A run takes at most {MAX_TESTS} files. Name some in paths.").into());
    }
    let read = |path: String| Ok((path.clone(), decode(&workspace.read(&path, MAX_TEST_BYTES)?, None).into_owned()));
    files.into_iter().map(read).collect()
}

/// It holds no [`Context`], which would then outlive its run.
struct Runner {
    browser: Arc<browser::BrowserContext>,
    lease: Arc<Lease>,
    viewport: Viewport,
    url: Option<String>,
    script: Option<String>,
}

impl Runner {
    async fn run(self, mut run: TestRun, tests: Vec<(String, String)>) {
        for (at, (path, code)) in tests.into_iter().enumerate() {
            let (status, mut output) = match self.run_one(&code).await {
                Ok(printed) => (TestStatus::Passed, printed),
                Err(ToolError(why)) => (TestStatus::Failed, why),
            };
            self.browser.redact(&mut output);
            output.truncate(output.floor_char_boundary(MAX_OUTPUT_BYTES));
            run.results[at] = TestResult { path, status, output: output.trim().into() };
            if let Err(error) = self.save(&run).await {
                return tracing::warn!("test results could not be saved: {error}");
            }
        }
    }

    async fn run_one(&self, code: &str) -> Result<String, ToolError> {
        if code.trim().is_empty() {
            return Err("The file is empty.".into());
        }
        let page = open_with(&self.browser, self.viewport, self.script.as_deref(), self.url.as_deref()).await?;
        let script::ScriptOutcome { result, printed, .. } =
            script::run(&self.browser, &page, code, script::Hooks::default()).await;
        match result {
            Ok(Some(value)) if value == "false" => Err(format!("It returned false.\n{printed}").into()),
            Ok(_) => Ok(printed),
            Err(why) => Err(format!("{why}\n{printed}").into()),
        }
    }

    async fn save(&self, run: &TestRun) -> crate::store::Result<()> {
        let run = run.clone();
        self.lease.write(move |tx, session| tx.save_test_run(session, &run)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct WaitForTestResults {
    /// From run_tests. Default: the newest run
    id: Option<String>,
}

impl Builtin for WaitForTestResults {
    const NAME: &'static str = "wait_for_test_results";
    const DESCRIPTION: &'static str = "Waits for a test run to end, and gives each file's result.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Browser;
    const FACILITY: Option<Facility> = Some(Facility::Browser);
    const EFFECT: Effect = Effect::Writes;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        let id = self.id.as_deref().map(str::trim).filter(|id| !id.is_empty());
        let find = async || {
            let runs = cx.read(|db, session| db.test_runs(session)).await?;
            let missing =
                || format!("There is no test run {}. run_tests starts one.", excerpt(id.unwrap_or("yet"), 40));
            Ok::<_, ToolError>(runs.into_iter().rfind(|run| id.is_none_or(|id| id == run.id)).ok_or_else(missing)?)
        };
        let started = find().await?;
        let task = cx.editing.test_runs.lock().remove(&started.id);
        if let Some(mut task) = task {
            task.join_next().await;
        }
        let run = find().await?;
        let mut lines = vec![format!("{}: {}.", run.id, run.tally())];
        for TestResult { path, status, output } in &run.results {
            lines.push(format!("{path} {}\n{output}", status.word()).trim_end().into());
        }
        if run.results.iter().any(|result| result.status == TestStatus::Unfinished) {
            lines.push("The run was cut off when its turn ended or waited. Call run_tests again.".into());
        }
        Ok(lines.join("\n").into())
    }
}
