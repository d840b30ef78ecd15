//! Starting, sharing and stopping the local browser.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use errand::browser::{BrowserTimeouts, Settings};
use futures_util::FutureExt;
use tempfile::TempDir;

use super::processes::{all_ended, descendants, running};
use super::{Fixture, Site, until};

/// A shell script to give as `ERRAND_CHROMIUM`, outside the system's folders.
fn wrapper(script: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
    let path = folder.path().join("browser");
    std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    (folder, path)
}

#[tokio::test]
async fn the_browser_starts_on_first_use_and_stops_when_idle() {
    let (_folder, path) = wrapper("chromium-headless-shell \"$@\"");
    let started =
        || running().into_iter().find(|process| process.arguments.starts_with(&format!("/bin/sh {} ", path.display())));
    let timeouts = BrowserTimeouts { idle: Duration::from_millis(50), ..BrowserTimeouts::default() };
    let fixture =
        Fixture::with(Site::start().await, Settings { chromium: Some(path.clone()), timeouts, ..Settings::default() });
    fixture.browsers.check().await.unwrap();
    assert!(started().is_none());
    for _ in 0..2 {
        let tabs = tokio::join!(fixture.open("/controls"), fixture.open("/tall"));
        let processes = descendants(started().unwrap().id);
        assert_eq!(processes.iter().filter(|process| process.arguments.contains("--type=utility")).count(), 1);
        assert!(processes.iter().all(|process| !process.arguments.contains("--no-sandbox")));
        drop(tabs);
        until(|| all_ended(&processes) && started().is_none()).await;
    }
}

#[tokio::test]
async fn the_browsers_process_cannot_see_the_hosts_files() {
    let canary = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile().unwrap();
    std::fs::write(&canary, "canary-5521").unwrap();
    let (_folder, path) = wrapper(&format!("cat {} >&2", canary.path().display()));
    let fixture = Fixture::with(Site::start().await, Settings { chromium: Some(path), ..Settings::default() });
    let said = fixture.browsers.open(&[]).await.err().unwrap().to_string();
    assert!(said.contains("No such file") && !said.contains("canary-5521"), "{said}");
}

#[tokio::test]
async fn callers_wait_for_a_slot() {
    let fixture = Fixture::with(Site::start().await, Settings { max_contexts: Some(1), ..Settings::default() });
    let first = fixture.open("/controls").await;
    let mut second = Box::pin(fixture.open("/tall"));
    assert!((&mut second).now_or_never().is_none());
    assert_eq!(first.value("page.title()").await, "Order");
    assert!((&mut second).now_or_never().is_none());
    drop(first);
    assert_eq!(second.await.value("page.title()").await, "Journal");
}

#[tokio::test]
async fn a_missing_or_broken_chromium_is_named() {
    let with = async |path: &str| {
        Fixture::with(Site::start().await, Settings { chromium: Some(Path::new(path).into()), ..Settings::default() })
    };
    let missing = with("/no/such/chromium").await.browsers.check().await.unwrap_err().to_string();
    assert!(missing.contains("ERRAND_CHROMIUM is /no/such/chromium"), "{missing}");
    let broken = with("cat").await.browsers.open(&[]).await.err().unwrap().to_string();
    assert!(broken.contains("cat did not start") && broken.contains("--help"), "{broken}");
}
