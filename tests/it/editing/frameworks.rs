//! Published scripts on real React, Vue and Svelte, in two browsers. The cases are in `tests/peers/frameworks/`.

use serde_json::{Map, Value};
use tokio::process::Command;

use super::{Call, Studio, apply, named};
use crate::support::{declared, installed};

async fn run_cases(browser: &str, executables: [&str; 2]) {
    let executable = executables.into_iter().find_map(|name| which::which(name).ok());
    let executable = executable.unwrap_or_else(|| panic!("these tests need {}", executables[0]));
    let files = ["package.json", "package-lock.json", ".npmrc"];
    let install = move || installed("frameworks-node", "frameworks", &files, &["npm ci --ignore-scripts --no-audit"]);
    let home = tokio::task::spawn_blocking(install).await.unwrap();

    let studio = Studio::open().await;
    let variants: Map<_, _> = serde_json::from_str(include_str!("../../peers/frameworks/variants.json")).unwrap();
    let mut addresses = Map::new();
    for (name, code) in variants {
        let [css, js] = ["css", "js"].map(|part| code[part].as_str().unwrap());
        let calls: [Call; 2] = [apply(&name, css, js), named("publish_variant", &name)];
        addresses.insert(name, studio.blind(calls).await.1[1].url().into());
    }
    let mut node = Command::new(which::which("node").expect("these tests need Node.js"));
    node.arg("--test-reporter=spec").arg(declared("frameworks", "safety.cjs"));
    node.arg(browser).arg(executable).arg(Value::from(addresses).to_string());
    let output = node.env("NODE_PATH", home.join("node_modules")).current_dir(&home).output().await.unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && report.contains("fail 0"), "{report}{errors}");
}

#[tokio::test]
async fn variants_are_safe_on_frameworks_in_chromium() {
    run_cases("chrome", ["chromium-headless-shell", "chromium"]).await;
}

#[tokio::test]
async fn variants_are_safe_on_frameworks_in_firefox() {
    run_cases("firefox", ["firefox-esr", "firefox"]).await;
}
