//! The browser and its tools, with the real Chromium in the real jail.

mod applications;
mod confinement;
mod files;
mod kernel;
mod lifecycle;
mod meanings;
mod pages;
pub mod processes;
mod remote;
mod scripts;
mod secrets;
#[path = "../../site/mod.rs"]
pub mod site;
mod styles;
mod tools;
mod turns;
mod view;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use errand::browser::{BrowserContext, Browsers, Page, Settings, Viewport, script};
use errand::net::Guard;
use errand::sandbox::{self, Sandbox};
use errand::session::SiteAuth;
use tempfile::TempDir;

use self::site::Site;
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Turn};

/// A browser that may reach the site and nothing else.
struct Fixture {
    site: Site,
    browsers: Browsers,
    data: TempDir,
}

impl Fixture {
    async fn new() -> Self {
        Self::with(Site::start().await, Settings::default())
    }

    fn with(site: Site, settings: Settings) -> Self {
        let data = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir().unwrap();
        let guard = Arc::new(Guard::new(site.allowance().parse().unwrap()));
        let sandbox = Sandbox::new(sandbox::SandboxSettings {
            executable: env!("CARGO_BIN_EXE_errand").into(),
            data_dir: data.path().into(),
            guard: guard.clone(),
            max_shells: None,
            ca_file: None,
        });
        Self { site, browsers: Browsers::new(settings, Arc::new(sandbox), guard), data }
    }

    async fn open(&self, path: &str) -> Tab {
        self.open_with(path, &[]).await
    }

    async fn open_with(&self, path: &str, auth: &[SiteAuth]) -> Tab {
        let context = self.browsers.open(auth).await.unwrap();
        let page = context.new_page(Viewport::DESKTOP).await.unwrap();
        page.visit(&self.site.url(path)).await.unwrap();
        Tab { context, page }
    }

    fn credentials(&self) -> SiteAuth {
        SiteAuth {
            origin: self.site.auth()[0]["origin"].as_str().unwrap().into(),
            basic: Some(("team".into(), site::PASSWORD.into())),
            headers: vec![("X-Bypass".into(), site::TOKEN.into())],
            cookies: vec![("preview".into(), site::COOKIE.into())],
        }
    }
}

struct Tab {
    context: BrowserContext,
    page: Arc<Page>,
}

impl Tab {
    async fn run(&self, code: &str) -> script::ScriptOutcome {
        script::run(&self.context, &self.page, code, script::Hooks::default()).await
    }

    /// What a script that must succeed returns.
    async fn value(&self, code: &str) -> String {
        self.run(code).await.result.unwrap_or_else(|error| panic!("{code}\n{error}")).unwrap_or_default()
    }

    /// Asserts that a script fails, and that its message has each of `parts`.
    async fn fails(&self, code: &str, parts: &[&str]) {
        let error = self.run(code).await.result.expect_err(code);
        assert!(parts.iter().all(|part| error.contains(part)), "{code}\n{error}");
    }

    fn notices(&self) -> String {
        self.page.take_notices().join("\n")
    }
}

async fn until(condition: impl Fn() -> bool) {
    crate::support::eventually(async || condition().then_some(())).await
}

/// A server whose model takes these steps, and then stops.
async fn server(site: &Site, steps: Vec<Reply>, settings: &[(&str, &str)]) -> (App, StandIn) {
    let model = StandIn::replying(Dialect::Chat, steps.into_iter().chain([Reply::text("Done.")])).await;
    let allowance = site.allowance();
    (App::with(&model, &[&[("ERRAND_ALLOW_PRIVATE", allowance.as_str())], settings].concat()).await, model)
}

/// What the model was told by each call, once the turn has ended.
async fn outputs(app: &App, turn: &Turn) -> Vec<String> {
    assert_eq!(turn.end(app).await["outcome"], "succeeded");
    let text = |result: &serde_json::Value| result["output"].as_str().unwrap().to_owned();
    let mut told: Vec<_> = turn.parts(app, "tool-result").await.iter().map(text).collect();
    // How the target's load went is told with its preloaded view, and counts here as told by the first call.
    let views = turn.preloaded(app).await.into_iter().filter(|result| result["name"] == "browser_search");
    for (view, first) in views.zip(&mut told) {
        let notes =
            text(&view).split_inclusive('\n').take_while(|line| line.trim_end().ends_with(".]")).collect::<String>();
        first.insert_str(0, &notes);
    }
    told
}

fn execute(code: &str) -> Reply {
    Reply::call("browser_execute", serde_json::json!({"code": code}))
}

fn look() -> Reply {
    Reply::call("browser_search", serde_json::json!({}))
}

/// The reference of the last control with this name in a view.
fn reference(view: &str, name: &str) -> String {
    let control = regex::Regex::new(&format!(r"\[{}(?: |\]\(\w+ )(e\d+)", regex::escape(name))).unwrap();
    control.captures_iter(view).last().unwrap_or_else(|| panic!("no {name} in {view}"))[1].into()
}

/// Runs a turn whose model chooses each call from the results so far, and stops when there is none.
async fn play(
    allowance: &str,
    fields: serde_json::Value,
    choose: impl Fn(&[String]) -> Option<Reply> + Send + Sync + 'static,
) -> (App, Turn, Vec<String>) {
    let model = StandIn::start(Dialect::Chat, move |seen| {
        let told: Vec<_> = seen.results.iter().map(|result| result.text.clone()).collect();
        choose(&told).unwrap_or_else(|| Reply::text("Done."))
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", allowance)]).await;
    let turn = app.create(fields).await;
    let told = outputs(&app, &turn).await;
    (app, turn, told)
}
