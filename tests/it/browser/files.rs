//! Data between pages and the workspace: downloads, uploads and saved values.

use serde_json::{Value, json};

use super::{Site, execute, outputs, server};
use crate::standin::Reply;
use crate::support::{App, Turn, assert_has, assert_lacks};

async fn file(app: &App, turn: &Turn, path: &str) -> Vec<u8> {
    app.call("GET", &format!("{}/files/{path}", turn.path), "").await.bytes
}

#[tokio::test]
async fn downloads_are_saved_however_they_start() {
    let site = Site::behind_login().await;
    site.add(
        "/files",
        "<a id=link href=/report.csv>Link</a> <a id=tab href=/report.csv target=_blank>Tab</a> <a id=named href=/api/plans download='a plan.json'>Named</a>
         <button onclick=\"Object.assign(document.createElement('a'), { download: 'all.bin', href: self.URL.createObjectURL(new Blob([new Uint8Array(3e6).map((_, at) => at)])) }).click()\">Blob</button>",
    );
    let steps = [
        "await page.click('#link')",
        "const [download] = await Promise.all([page.waitForEvent('download'), page.click('#tab')]); return download.path()",
        "await page.click('#named')",
        "const waiting = page.waitForEvent('download'); await page.click('button'); await (await waiting).saveAs('out/blob.bin')",
        "await page.goto('/report.csv')",
    ];
    let (app, _model) = server(&site, steps.map(execute).into(), &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/files"), "siteAuth": site.auth()})).await;
    let told = outputs(&app, &turn).await;
    assert_has(&told[0], "Download: Saved 8 bytes to downloads/report.csv. It holds:\na,b\n1,2");
    assert_has(&told[1], "downloads/report-2.csv\n");
    assert_has(&told[2], "downloads/a_plan.json");
    assert_has(&told[3], "Saved 3000000 bytes to out/blob.bin.");
    assert_lacks(&told[3], "downloads/");
    assert_has(&told[4], "downloads/report-3.csv");
    assert_eq!(file(&app, &turn, "downloads/report-2.csv").await, b"a,b\n1,2\n");
    assert!(file(&app, &turn, "out/blob.bin").await.into_iter().eq((0..3_000_000).map(|at| at as u8)));
}

#[tokio::test]
async fn a_script_uploads_a_file_of_the_workspace_and_no_other() {
    let site = Site::start().await;
    site.add(
        "/upload",
        "<label>Attach <input type=file hidden onchange='files[0].text().then((text) => out.textContent = [files[0].name, files[0].type, text])'></label><p id=out>",
    );
    let steps = vec![
        Reply::call("write_file", json!({"path": "in/prices.csv", "content": "café;9"})),
        execute(
            "await page.setInputFiles('label', 'in/prices.csv'); await page.waitForSelector('#out:has-text(\"9\")')",
        ),
        execute("await page.locator('input').setInputFiles('../other.csv')"),
        execute("await page.locator('input').setInputFiles(['absent.csv'])"),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/upload")})).await;
    let told = outputs(&app, &turn).await;
    assert_has(&told[1], "+ [Attach](file e1 =\"prices.csv\")\n+ prices.csv,text/csv,café;9");
    assert!(
        told[2].starts_with("Error: ") && told[3].starts_with("Error: ") && told[3].contains("absent.csv"),
        "{told:?}"
    );
}

#[tokio::test]
async fn a_table_is_saved_as_rows_without_passing_through_the_model() {
    let site = Site::start().await;
    let rows: String = (1..=50)
        .map(|row| format!("<tr><td><a href=#>Bean {row}</a><td>${row}<sup>99</sup><td><input type=checkbox checked>"))
        .collect();
    site.add("/beans", &format!("<table><tr><th>Name<th>Price<th>Stocked{rows}</table>"));
    let save = |code| Reply::call("browser_execute", json!({"code": code, "saveAs": "beans.json"}));
    let (app, _model) =
        server(&site, vec![save("(await page.tables())[0]"), save("await page.tables()\nreturn")], &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/beans")})).await;
    let told = outputs(&app, &turn).await;
    assert_has(&told[0], "to beans.json. The first 5 of 50 lines:");
    assert_lacks(&told[0], "Bean 6");
    assert_has(&told[1], "beans.json was not written");
    let saved: Vec<Value> = serde_json::from_slice(&file(&app, &turn, "beans.json").await).unwrap();
    assert_eq!(
        (saved.len(), &saved[49]),
        (50, &json!({"Name": "Bean 50", "Price": "$50^{99}", "Stocked": "{checked}"}))
    );
}
