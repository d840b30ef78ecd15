//! Variants, from the first edit to the published script, through the binary and with the real Chromium.

mod applying;
mod checking;
mod embedded;
mod export;
mod finding;
mod frameworks;
mod lasting;
mod page;
mod publishing;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::browser::site::Site;
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has};

const GREEN: &str = "rgb(22, 163, 74)";
const BLUE: &str = "rgb(37, 99, 235)";
const GREEN_CSS: &str = "#hero-cta { background: rgb(22, 163, 74) }";
/// An expression for a script: the button's colour.
const COLOUR: &str = "await page.locator('#hero-cta').evaluate((cta) => getComputedStyle(cta).backgroundColor)";

type Call = (&'static str, Value);

/// A server, the shop, and a model that makes the calls that it is handed, one to a step.
struct Studio {
    app: App,
    site: Site,
    model: StandIn,
    calls: Arc<Mutex<VecDeque<Call>>>,
}

impl Studio {
    async fn open() -> Self {
        let (site, calls) = (Site::start().await, Arc::new(Mutex::new(VecDeque::<Call>::new())));
        let queue = calls.clone();
        let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
            Kind::Structured => Reply::json(json!({"ok": true})),
            _ => queue.lock().pop_front().map_or(Reply::text("Done."), |(name, input)| Reply::call(name, input)),
        })
        .await;
        let settings = [("ERRAND_ALLOW_PRIVATE", &*site.allowance()), ("ERRAND_MAX_BROWSERS", "1")];
        Self { app: App::with(&model, &settings).await, site, model, calls }
    }

    /// A session whose target is the shop's home page.
    async fn edit<const N: usize>(&self, calls: [Call; N]) -> (Turn, [Told; N]) {
        self.start(json!({"targetUrl": self.site.url("/")}), calls).await
    }

    /// A session that has no browser.
    async fn blind<const N: usize>(&self, calls: [Call; N]) -> (Turn, [Told; N]) {
        self.start(json!({"capabilities": {"browser": false}}), calls).await
    }

    async fn start<const N: usize>(&self, fields: Value, calls: [Call; N]) -> (Turn, [Told; N]) {
        self.calls.lock().extend(calls);
        let turn = self.app.create(fields).await;
        let told = self.told(&turn).await;
        (turn, told)
    }

    async fn go_on<const N: usize>(&self, turn: &Turn, calls: [Call; N]) -> [Told; N] {
        self.calls.lock().extend(calls);
        self.told(&turn.send(&self.app, "Go on.").await).await
    }

    async fn told<const N: usize>(&self, turn: &Turn) -> [Told; N] {
        assert_eq!(turn.end(&self.app).await["outcome"], "succeeded");
        let messages = turn.get(&self.app, "/messages?limit=1000").await;
        let parts = messages["messages"].as_array().unwrap().iter().map(|message| &message["parts"][0]);
        let results: Vec<_> = parts.filter(|part| part["type"] == "tool-result").collect();
        std::array::from_fn(|at| Told(results[results.len() - N + at].clone()))
    }

    /// The versions of the session's first variant.
    async fn versions(&self, turn: &Turn) -> Vec<Value> {
        turn.get(&self.app, "/variants").await["variants"][0]["versions"].as_array().cloned().unwrap_or_default()
    }
}

/// A call's result.
struct Told(Value);

impl Told {
    #[track_caller]
    fn text(&self) -> &str {
        assert_eq!(self.0["isError"], false, "{}", self.0);
        self.0["output"].as_str().unwrap()
    }

    #[track_caller]
    fn says(&self, part: &str) {
        assert_has(self.text(), part);
    }

    #[track_caller]
    fn fails(&self, part: &str) {
        assert_eq!(self.0["isError"], true, "{}", self.0);
        assert_has(self.0["output"].as_str().unwrap(), part);
    }

    /// What a script made by [`execute`] returned.
    #[track_caller]
    fn value(&self) -> Value {
        let line = self.text().lines().find_map(|line| line.strip_prefix("=> "));
        serde_json::from_str(line.unwrap_or_else(|| panic!("{}", self.0))).unwrap()
    }

    /// The first address in it.
    #[track_caller]
    fn url(&self) -> String {
        self.text().split_whitespace().find(|word| word.starts_with("http://")).unwrap().into()
    }
}

fn apply(name: &str, css: &str, js: &str) -> Call {
    ("apply_variant", json!({"name": name, "css": css, "js": js}))
}

fn execute(code: &str) -> Call {
    let code = format!("return '=> ' + JSON.stringify(await (async () => {{ {code} }})() ?? null)");
    ("browser_execute", json!({"code": code}))
}

fn accept_cookies() -> Call {
    execute("await page.click('text=Accept all'); await page.waitForFunction(() => document.cookie)")
}

fn write(path: &str, content: &str) -> Call {
    ("write_file", json!({"path": path, "content": content}))
}

fn named(tool: &'static str, name: &str) -> Call {
    (tool, json!({"name": name}))
}
