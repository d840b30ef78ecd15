//! Chromium or, with `PAGE_BROWSER=firefox`, Firefox, driven by `tests/peers/page/driver.cjs`. It needs Node.js with npm.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::{App, KEY, declared, installed};

/// Closes when dropped, since the driver's input ends.
pub struct Tab {
    driver: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Tab {
    pub async fn open(app: &App) -> Self {
        Self::launch(app, &[]).await
    }

    pub async fn without_script(app: &App) -> Self {
        Self::launch(app, &["--no-script"]).await
    }

    async fn launch(app: &App, flags: &[&str]) -> Self {
        let files = ["package.json", "package-lock.json"];
        let install = move || installed("page-node", "page", &files, &["npm ci --ignore-scripts --no-audit"]);
        let home = tokio::task::spawn_blocking(install).await.unwrap();
        let names: &[_] = match std::env::var("PAGE_BROWSER").as_deref() {
            Ok("firefox") => &["firefox-esr"],
            _ => &["chromium-headless-shell", "chromium"],
        };
        let browser = names.iter().find_map(|name| which::which(name).ok());
        let mut command = Command::new(which::which("node").expect("the page's tests need Node.js"));
        command.arg(declared("page", "driver.cjs")).arg(&app.url);
        command.arg(browser.unwrap_or_else(|| panic!("the page's tests need one of {names:?}"))).args(flags);
        command.env("NODE_PATH", home.join("node_modules")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut driver = command.spawn().unwrap();
        Self { answers: BufReader::new(driver.stdout.take().unwrap()).lines(), driver }
    }

    /// Opens `path`, signing in on the way as a person would.
    pub async fn signed_in(app: &App, path: &str) -> Self {
        let mut tab = Self::open(app).await;
        tab.sign_in(path).await;
        tab
    }

    pub async fn sign_in(&mut self, path: &str) {
        self.run(&format!(
            "await page.goto('{path}');
             await page.getByLabel('API key').fill('{KEY}');
             await page.keyboard.press('Enter');
             await page.waitForURL('{path}');"
        ))
        .await;
    }

    /// Runs the body of an async function that has Playwright's `page`, and the driver's `see`, `audit`, `picture` and
    /// `copy`. After a click that loads a page or posts a form, `see` something before going on.
    pub async fn run(&mut self, code: &str) -> Value {
        self.driver.stdin.as_mut().unwrap().write_all(format!("{}\n", json!(code)).as_bytes()).await.unwrap();
        let line = self.answers.next_line().await.unwrap().expect("the driver has ended");
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(answer["faults"], json!([]), "in: {code}");
        answer["value"].take()
    }
}
