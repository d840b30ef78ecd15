//! A workbook as a batch's inputs.

use rust_xlsxwriter::{ExcelDateTime, Format, Url, Workbook};
use serde_json::{Value, json};

use super::{Batch, Shop, price_task, pricing, save, sheet};
use crate::page::visitor::Visitor;
use crate::sessions::each;

/// As people keep one: a hidden sheet, a title, a blank row, a number for a key, a date, and a link behind its words.
fn workbook(shop: &Shop) -> Vec<u8> {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_hidden(true).write(0, 0, shop.url(9)).unwrap();
    let (list, date) = (workbook.add_worksheet().set_active(true), Format::new().set_num_format("dd.mm.yyyy"));
    list.write(0, 0, "Pages to watch").unwrap();
    list.write_row(2, 0, ["ID", "Target URL", "Since ", "Owner"]).unwrap();
    list.write(3, 0, 17).unwrap().write(3, 1, format!(" {} ", shop.url(1))).unwrap();
    list.write(5, 0, "Zoë").unwrap().write(5, 1, Url::new(shop.url(2)).set_text("Their prices")).unwrap();
    for (row, day) in [(3, 9), (5, 10)] {
        list.write_datetime_with_format(row, 2, ExcelDateTime::from_ymd(2027, 3, day).unwrap(), &date).unwrap();
    }
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
async fn a_workbook_gives_the_same_inputs_from_a_shell_and_from_the_page() {
    let (model, app, shop) = pricing().await;
    save(&app, "t", price_task(json!({"prompt": "Give the Team price since {{since}}."}))).await;
    std::fs::write(app.home.path().join("pages.xlsx"), workbook(&shop)).unwrap();
    app.cli(&["batch", "run", "t", "--inputs", "pages.xlsx", "--out", "out.xlsx"]).await;
    let rows = sheet(std::fs::read(app.home.path().join("out.xlsx")).unwrap());
    let column = |name: &str| {
        let at = rows[0].iter().position(|heading| heading == name).unwrap();
        rows[1..].iter().map(|row| row[at].as_str()).collect::<Vec<_>>()
    };
    assert_eq!([column("key"), column("price")], [["17", "Zoë"], ["1001", "1002"]]);
    for day in ["since 2027-03-09.", "since 2027-03-10."] {
        assert!(model.requests().iter().any(|seen| seen.mentions(day)), "{day}");
    }

    let posted = Visitor::member(&app).await.upload("/tasks/t", "", "pages.xlsx", &workbook(&shop)).await;
    let batch = Batch(format!("/api{}", posted.header("location")));
    batch.end(&app).await;
    let results = batch.results(&app, "").await;
    assert_eq!(json!(each(&results, "targetUrl")), json!([shop.url(1), shop.url(2)]));
    assert_eq!(json!(each(&results, "key")), json!(["17", "Zoë"]));
    assert_ne!(results[1]["comparedWith"], Value::Null);
}
