//! Results as files.

use serde_json::{Value, json};

use super::{Batch, sheet};
use crate::standin::{Dialect, StandIn};
use crate::support::App;

#[tokio::test]
async fn every_format_has_every_row_and_text_stays_text() {
    let long = "é".repeat(40_000);
    let value = json!({"status": "=1+1", "at": {"zip": "00501", "low": -3.5}, "tags": ["a,\"b\"\n"], "id": 9007199254740993u64, "long": long});
    let model = StandIn::delivering(Dialect::Chat, value.clone()).await;
    let app = App::start(&model).await;
    let text = json!({"type": "string"});
    let properties = json!({
        "status": text, "tags": {"type": "array", "items": text}, "id": {"type": "integer"}, "long": text,
        "at": {"type": "object", "properties": {"zip": text, "low": {"type": "number"}}, "required": ["zip", "low"]},
    });
    let schema =
        json!({"type": "object", "properties": properties, "required": ["status", "at", "tags", "id", "long"]});
    let inputs = json!([{"key": "@first"}, {"key": "second"}]);
    let batch = Batch::start(&app, json!({"task": {"prompt": "Go.", "outputSchema": schema}, "inputs": inputs})).await;
    batch.end(&app).await;

    let lines = String::from_utf8(batch.download(&app, "format=jsonl").await).unwrap();
    let lines: Value = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!((&lines, &lines[1]["value"]), (&batch.results(&app, "").await, &value));

    let cells = |rows: &[Vec<String>], names: [&str; 6]| {
        names.map(|name| rows[1][rows[0].iter().position(|it| it == name).unwrap()].clone())
    };
    let names = ["key", "value.status", "at.zip", "at.low", "tags", "id"];
    let file = batch.download(&app, "format=CSV").await;
    let csv: Vec<Vec<String>> =
        csv::ReaderBuilder::new().has_headers(false).from_reader(&file[..]).deserialize().map(Result::unwrap).collect();
    assert_eq!(cells(&csv, names), ["'@first", "'=1+1", "00501", "-3.5", r#"["a,\"b\"\n"]"#, "9007199254740993"]);
    let xlsx = sheet(batch.download(&app, "format=xlsx").await);
    assert_eq!(cells(&xlsx, names), ["@first", "=1+1", "00501", "-3.5", r#"["a,\"b\"\n"]"#, "9007199254740993"]);
    assert_eq!((csv.len(), xlsx.len(), &csv[0]), (3, 3, &xlsx[0]));
    assert!(csv[1].contains(&long) && xlsx[1].iter().any(|cell| cell.ends_with("have all of it]")));
}

#[tokio::test]
async fn a_file_runs_on_past_a_page() {
    let model = StandIn::delivering(Dialect::Chat, json!({})).await;
    let app = App::start(&model).await;
    let batch =
        Batch::start(&app, json!({"task": {"prompt": "Go."}, "inputs": vec![json!({}); 2500], "concurrency": 1})).await;
    app.call("POST", &format!("{}/cancel", batch.0), "").await.expect(200);
    let rows = sheet(batch.download(&app, "format=xlsx").await);
    assert_eq!((rows.len(), &*rows[2500][0]), (2501, "default (2500)"));
}
