//! `ERRAND_BROWSER_URL`, against a Chromium that the test starts outside any jail.

use std::process::Stdio;

use errand::browser::{Area, Settings, TileFormat};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::confinement::{assert_credentials_stay_home, assert_guarded, assert_no_file_access};
use super::{Fixture, Site, execute, outputs, processes, server, until};
use crate::standin::Reply;
use crate::support::{assert_has, assert_lacks};

pub struct Remote {
    pub url: String,
    process: Child,
    _profile: TempDir,
}

impl Remote {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut process = Command::new("chromium-headless-shell")
            .args([
                "--remote-debugging-port=0",
                "--disable-background-networking",
                "--disable-component-update",
                "--site-per-process",
            ])
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .process_group(0)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let url = loop {
            if let Some(url) = lines.next_line().await.unwrap().unwrap().strip_prefix("DevTools listening on ") {
                break url.to_owned();
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Self { url, process, _profile: profile }
    }

    fn fixture(&self, site: Site) -> Fixture {
        Fixture::with(site, Settings { remote_url: Some(self.url.as_str().into()), ..Settings::default() })
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_raw(self.process.id().unwrap() as i32).unwrap();
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    }
}

#[tokio::test]
async fn a_remote_browser_is_driven_and_its_loss_noticed() {
    let remote = Remote::start().await;
    let fixture = remote.fixture(Site::start().await);
    let tab = fixture.open("/").await;
    let code = "await page.click('text=Reject'); await page.click('#hero-cta');
        return [await page.title(), await page.frameLocator('iframe').locator('button').innerText()]";
    assert_eq!(tab.value(code).await, r#"["Trial started","Send message"]"#);
    assert_eq!(tab.page.screenshot(Area::Viewport, TileFormat::Jpeg).await.unwrap().pictures.len(), 1);
    assert_eq!(tab.value("page.evaluate('navigator.onLine')").await, "true");
    drop(remote);
    until(|| !tab.context.is_alive() && tab.page.is_closed()).await;
}

#[tokio::test]
async fn a_remote_browsers_requests_are_checked() {
    let remote = Remote::start().await;
    let fixture = remote.fixture(Site::start().await);
    // Another session's connection must not let this one's new pages start early.
    let other = fixture.open("/controls").await;
    assert_guarded(&fixture).await;
    let canary = fixture.data.path().join("canary.txt");
    std::fs::write(&canary, "canary-5521").unwrap();
    assert_no_file_access(&other, &format!("file://{}", canary.display())).await;
    assert_credentials_stay_home(&remote.fixture(Site::behind_login().await)).await;
}

#[tokio::test]
async fn a_wrong_address_is_reported_without_its_token() {
    let site = Site::start().await;
    for url in ["http", "ws", "wss"].map(|scheme| site.url("/status/401?token=hush-41").replace("http", scheme)) {
        let fixture =
            Fixture::with(Site::start().await, Settings { remote_url: Some(url.into()), ..Settings::default() });
        let error = fixture.browsers.open(&[]).await.err().unwrap().to_string();
        assert!(error.contains("ERRAND_BROWSER_URL") && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn an_address_with_a_query_and_no_path_makes_a_valid_request() {
    let service = crate::support::Site::receiver().await;
    let url = format!("{}?apiKey=K", service.url.replace("http", "ws"));
    let fixture = Fixture::with(Site::start().await, Settings { remote_url: Some(url.into()), ..Settings::default() });
    assert!(fixture.browsers.open(&[]).await.is_err());
    assert_eq!(service.hits()[0].path, "/?apiKey=K");
}

#[tokio::test]
async fn the_server_browses_through_its_setting_and_starts_no_browser() {
    let (remote, site, forbidden) = (Remote::start().await, Site::start().await, Site::start().await);
    let steps = vec![
        Reply::call("browser_search", json!({"query": "send message"})),
        Reply::call("capture_preview", json!({})),
        execute(&format!("page.goto('/redirect?{}')", forbidden.origin)),
    ];
    let (app, model) = server(&site, steps, &[("ERRAND_BROWSER_URL", &remote.url)]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/")})).await).await;
    assert_has(&told[0], r#""frame":1"#);
    assert_eq!(model.requests().last().unwrap().images.len(), 1);
    assert_has(&told[2], "ERRAND_ALLOW_PRIVATE");
    assert!(forbidden.visits().is_empty() && processes::descendants(app.pid().as_raw_nonzero().get()).is_empty());
    assert_lacks(app.log(), &remote.url);
}
