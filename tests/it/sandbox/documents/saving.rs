//! `saveAs`, long reads, and secrets that a site echoes.

use axum::response::IntoResponse;
use serde_json::json;

use super::pdf::pdf;
use super::{assert_refused, read, rows, session};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Site, assert_has, assert_lacks};

const TABLES: &str =
    "<table><tr><th>A<tr><td>1</table><table><tr><th>Plan<th>Price<tr><td>Pro<td>$19<sup>99</sup></table>";

#[tokio::test]
async fn csv_is_saved_as_the_same_rows_however_it_was_written() {
    let expected = json!([{"name": "Müller, J", "zip": "02134"}, {"name": "René", "zip": "1,5"}]);
    let saved = [
        "name,zip\n\"Müller, J\",02134\nRené,\"1,5\"\n".as_bytes().to_vec(),
        "\u{feff}\r\nname;zip\r\nMüller, J;02134\r\n\r\nRené;1,5".into(),
        b"name\tzip\rM\xfcller, J\t02134\rRen\xe9\t1,5\r".to_vec(),
        "# Exported today\nSales;\n\nname; zip;\nMüller, J; 02134;\nRené; 1,5;\n".into(),
        "sep=|\nname|zip\nMüller, J|02134\nRené|1,5\n|\n".into(),
    ];
    for bytes in saved {
        assert_eq!(rows(&bytes, json!({})).await.unwrap(), expected);
    }
    assert_eq!(
        rows(b"Report\na,a\n1,2,3", json!({"row": 2})).await.unwrap(),
        json!([{"a": "1", "a 2": "2", "column 3": "3"}])
    );
    assert_eq!(rows(b",2024\nA,1\nB,2", json!({})).await.unwrap()[0], json!({"column 1": "A", "2024": "1"}));
    assert_refused(rows(&pdf(&["Text".into()]), json!({})).await, "Nothing was saved. Only a sheet");
}

#[tokio::test]
async fn a_title_above_a_sheet_s_header_is_passed_over() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write(0, 1, "Sales").unwrap();
    sheet.write_row_matrix(2, 1, [["Item", "City"], ["Boot", "Oslo"]]).unwrap();
    let bytes = book.save_to_buffer().unwrap();
    assert_eq!(rows(&bytes, json!({})).await.unwrap(), json!([{"Item": "Boot", "City": "Oslo"}]));
    assert_eq!(rows(&bytes, json!({"row": 1})).await.unwrap()[0]["Sales"], "Item");
}

#[tokio::test]
async fn a_download_is_saved_as_it_came_and_a_table_as_rows() {
    let site = Site::start(async |hit| match &*hit.path {
        "/page" => ([("content-type", "text/html")], TABLES).into_response(),
        "/login" => ([("content-type", "text/html")], "<input type=password>").into_response(),
        "/api" => r#"{"a": 1.0}"#.into_response(),
        _ => b"caf\xe9,1\r\n".as_slice().into_response(),
    })
    .await;
    let fetch = |path, name, table: Option<u32>| {
        ("fetch_url", json!({"url": format!("{}{path}", site.url), "saveAs": name, "table": table}))
    };
    let calls = [
        fetch("/export", "in/a.csv", None),
        fetch("/api", "a.json", None),
        fetch("/page", "plans.json", Some(2)),
        fetch("/page", "none.json", Some(3)),
        fetch("/login", "export.csv", None),
        ("run_shell", json!({"command": "od -An -tx1 in/a.csv; cat a.json plans.json; ls"})),
    ];
    let (results, _) = session(&[], json!({}), &calls).await;
    assert_has(results[0].as_ref().unwrap(), "Saved 8 bytes to in/a.csv");
    assert_has(results[2].as_ref().unwrap(), "table 2 of 2");
    assert_refused(
        results[3].clone(),
        "There is no table 3. The tables are:\n1: 1 rows of A\n2: 1 rows of Plan, Price",
    );
    assert_refused(results[4].clone(), "a sign-in form answered");
    let files =
        " 63 61 66 e9 2c 31 0d 0a\n{\"a\": 1.0}[{\"Plan\":\"Pro\",\"Price\":\"$19^{99}\"}]\na.json\nin\nplans.json";
    assert_eq!(results[5].as_ref().unwrap(), files);
}

#[tokio::test]
async fn a_saved_stub_says_what_it_is() {
    let site = Site::start(async |_| axum::response::Html("<div id=root></div><script src=app.js></script>")).await;
    let calls = [("fetch_url", json!({"url": site.url, "saveAs": "a.html"}))];
    let saved = session(&[], json!({}), &calls).await.0.remove(0).unwrap();
    assert!(saved.starts_with("Saved 47 bytes to a.html") && saved.contains("\nIt is a stub"), "{saved}");
}

#[tokio::test]
async fn rows_are_keyed_by_a_header_with_an_empty_corner_and_do_not_repeat_it() {
    let page = b"<table><tr><td><td>Pro<tr><td>Seats<td>5<tfoot><tr><td><td>Pro</table>";
    assert_eq!(rows(page, json!({})).await.unwrap(), json!([{"column 1": "Seats", "Pro": "5"}]));
}

#[tokio::test]
async fn a_call_sees_what_an_earlier_one_of_its_step_saved() {
    let site = Site::start(async |_| "a,b\n1,2\n").await;
    let step = Reply::call("fetch_url", json!({"url": site.url, "saveAs": "a.csv"}))
        .and_call("read_file", json!({"path": "a.csv"}));
    let model = StandIn::replying(Dialect::Chat, [step, Reply::text("Done.")]).await;
    let app = App::start(&model).await;
    app.create(json!({})).await.end(&app).await;
    assert_eq!(model.requests().pop().unwrap().last_result(), "a,b\n1,2\n");
}

#[tokio::test]
async fn nothing_is_saved_in_a_session_without_a_workspace() {
    let site = Site::start(async |_| "a").await;
    let calls = [("fetch_url", json!({"url": site.url, "saveAs": "a.txt"}))];
    assert_refused(session(&[], json!({"capabilities": {"sandbox": false}}), &calls).await.0.remove(0), "workspace");
}

#[tokio::test]
async fn a_read_comes_whole_up_to_a_generous_size() {
    let csv: String = (0..6000).map(|row| format!("{row},item {row}\n")).collect();
    assert!(csv.len() > 80_000);
    assert_eq!(read("a.csv", csv.as_bytes(), json!({})).await.unwrap(), csv);
    let long = read("a.csv", csv.repeat(3).as_bytes(), json!({"count": 20_000})).await.unwrap();
    assert!(long.len() > 99_000 && long.ends_with(".]") && !long.contains("left out"));
}

#[tokio::test]
async fn an_echoed_secret_is_in_no_result_and_no_saved_file() {
    const SECRET: &str = "sk_live_9|x~~y](z)_0123";
    let site = Site::start(async |hit| {
        let key = hit.header("x-key");
        match &*hit.path {
            "/csv" => format!("key\n{key}\n").into_response(),
            _ => {
                let page = format!(
                    "<title>{} {key}</title><table><tr><th>Key<tr><td>{key}</table><a href='/?k={key}'>x</a>",
                    "a".repeat(490)
                );
                ([("content-type", "text/html")], page).into_response()
            }
        }
    })
    .await;
    let fetch = |path, name: Option<&str>| ("fetch_url", json!({"url": format!("{}{path}", site.url), "saveAs": name}));
    let calls = [
        fetch("/", None),
        fetch("/", Some("a.html")),
        fetch("/", Some("a.json")),
        fetch("/csv", Some("b.json")),
        fetch("/csv", Some("b.csv")),
        ("run_shell", json!({"command": "cat * | rev"})),
    ];
    let auth = json!({"siteAuth": [{"origin": site.url, "headers": {"X-Key": SECRET}}]});
    let results: Vec<_> = session(&[], auth, &calls).await.0.into_iter().map(Result::unwrap).collect();
    assert_has(&results[0], "| [redacted] |");
    assert_has(&results[4], "A secret in it was redacted");
    assert_has(&results[5], "detcader");
    for part in ["live", "evil", "_0123", "3210_"] {
        assert_lacks(results.concat(), part);
    }
}
