//! Whole jobs on real applications. The model acts only on what it was shown.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{execute, look, play, reference};
use crate::standin::Reply;
use crate::support::{assert_has, assert_lacks, declared, installed};

const PASSWORD: &str = "tr0ub4dor-and-3";

struct Application {
    origin: String,
    _process: Child,
    _folder: tempfile::TempDir,
}

impl Application {
    async fn start(script: &str) -> Self {
        let steps = ["python3 -m venv venv", "venv/bin/pip install --quiet --requirement requirements.txt"];
        let install = move || installed("apps-python", "apps", &["requirements.txt"], &steps);
        let (home, folder) = (tokio::task::spawn_blocking(install).await.unwrap(), tempfile::tempdir().unwrap());
        let mut command = Command::new(home.join("venv/bin/python"));
        command.arg(declared("apps", script)).arg(PASSWORD).current_dir(&folder).kill_on_drop(true);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        Self {
            origin: format!("http://127.0.0.1:{}", port.expect("it did not start")),
            _process: process,
            _folder: folder,
        }
    }

    fn allowance(&self) -> String {
        self.origin.replace("http://", "agent=")
    }
}

#[tokio::test]
async fn djangos_admin_is_signed_in_to_filtered_exported_and_totalled() {
    let django = Application::start("django_shop.py").await;
    let target = format!("{}/admin/shop/order/", django.origin);
    let fields = json!({"targetUrl": target, "secrets": {"password": {"value": PASSWORD, "origins": [django.origin]}}});
    let (app, turn, told) = play(&django.allowance(), fields, move |told| {
        let of = |name| reference(&told.join("\n"), name);
        Some(match told.len() {
            0 => look(),
            1 => execute(&format!(
                "await page.fill('{}', 'ana'); await page.fill('{}', secret('password')); await page.click('{}')",
                of("Username:"),
                of("Password:"),
                of("Log in")
            )),
            2 => execute(&format!("await page.click('{}')", of("Paid"))),
            3 => execute(&format!("await page.check('{}')", of("Select all objects on this page for an action"))),
            4 => execute(&format!(
                "await page.click('{}'); await page.selectOption('{}', 'Export as CSV'); await page.click('{}')",
                of("Select all 160 orders"),
                of("Action:"),
                of("Go")
            )),
            5 => {
                let (path, lines) = told[4].split_once(" bytes to ")?.1.split_once(". ")?;
                let column = 1 + lines.lines().nth(1)?.split(',').position(|name| name == "amount")?;
                Reply::call(
                    "run_shell",
                    json!({"command": format!("awk -F, '{{ sum += ${column} }} END {{ print sum }}' {path}")}),
                )
            }
            6 => Reply::call("fetch_url", json!({"url": target})),
            _ => return None,
        })
    })
    .await;
    assert_has(&told[5], &(0..240).filter(|n| n % 3 != 0).map(|n| n * 7).sum::<u32>().to_string());
    assert_has(&told[6], "Customer 239");
    assert_eq!(turn.status(&app).await["warnings"], json!([]));
    assert_lacks(told.concat(), PASSWORD);
}

#[tokio::test]
async fn every_row_of_a_paginated_datasette_table_is_collected() {
    let datasette = Application::start("datasette_trees.py").await;
    let fields = json!({"targetUrl": format!("{}/park/trees", datasette.origin)});
    let (app, turn, told) = play(&datasette.allowance(), fields, |told| match told {
        [] => Some(look()),
        [view] if view.contains("350 rows") && view.contains("[Next page e") => {
            let code = "const rows = [], next = page.getByRole('link', { name: 'Next page' });
                for (;; await next.click(), await page.waitForLoadState()) {
                  rows.push(...(await page.tables())[0]);
                  if (!(await next.count())) return rows;
                }";
            Some(Reply::call("browser_execute", json!({"code": code, "saveAs": "trees.json"})))
        }
        _ => None,
    })
    .await;
    assert_has(&told[1], "The first 5 of 350 lines");
    let saved: Value =
        serde_json::from_slice(&app.call("GET", &format!("{}/files/trees.json", turn.path), "").await.bytes).unwrap();
    let expected =
        (1..=350).map(|n| json!({"id": n.to_string(), "name": format!("Oak | {n}"), "height": (n * 3).to_string()}));
    assert_eq!(saved, Value::from_iter(expected));
}
