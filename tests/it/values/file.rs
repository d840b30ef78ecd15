//! `deliverable.json`.

use serde_json::{Value, json};

use super::{done, record, serving, shell};
use crate::page::{Visitor, text_of};
use crate::standin::{Gate, Kind, Reply};
use crate::support::{Site, assert_has, assert_lacks};

fn rows_schema() -> Value {
    json!({"type": "array", "items": record(json!({"code": {"type": "string"}, "size": {"type": "integer"}}))})
}

fn rows(count: u32) -> Value {
    (0..count).map(|row| json!({"code": format!("R{row:05}"), "size": row * 7})).collect()
}

fn write(content: Value) -> Reply {
    Reply::call("write_file", json!({"path": "deliverable.json", "content": content.to_string()}))
}

#[tokio::test]
async fn a_file_is_the_value_with_no_final_call_and_is_stored_once() {
    let value = json!({"rows": rows(5000)});
    let body = value.to_string();
    let (site, receiver) = (Site::start(move |_| std::future::ready(body.clone())).await, Site::receiver().await);
    let download = shell(&format!("curl -s {} -o deliverable.json", site.url));
    let (model, app) =
        serving([download, done(), Reply::text("There are 5000."), Reply::json(json!({"rows": []}))]).await;
    let callback = json!({"url": receiver.url, "events": ["run.completed"]});
    let turn = app.create(json!({"outputSchema": record(json!({"rows": rows_schema()})), "callback": callback})).await;
    assert_eq!(turn.value(&app).await, value);
    assert_eq!(model.kinds(), [Kind::Probe, Kind::Step, Kind::Step]);
    assert_has(&model.requests()[1].system, "deliverable.json");
    assert_has(model.requests()[2].last_result(), "holds rows (5000 items). That is the whole result");

    let deliverable = turn.request_status(&app).await["deliverable"].take();
    assert_eq!(deliverable["sources"], json!({"checked": 10_000, "seen": 10_000, "unseen": []}));
    turn.events(&app)
        .await
        .iter()
        .rev()
        .take(2)
        .for_each(|replayed| assert_eq!(replayed.data["deliverable"], deliverable));
    let hook = receiver.wait_for(1).await[0].json();
    assert_eq!((&hook["truncated"], &hook["data"]["reply"]), (&json!(true), &json!("Done.")));
    let db = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    let sql = "SELECT count(*) FROM (SELECT parts AS text FROM messages UNION ALL SELECT data FROM events
               UNION ALL SELECT body FROM deliveries) WHERE instr(text, 'R04999')";
    assert_eq!(db.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap(), 1);
    let last = app.get(&format!("{}/sources?cursor=9999", turn.field("statusUrl"))).await;
    assert_eq!(
        last["sources"],
        json!([{"pointer": "/rows/4999/size", "seen": true, "from": "deliverable.json", "excerpt": null}])
    );

    let (visitor, message) = (Visitor::member(&app).await, format!("{}/messages/msg-5", turn.field("shareUrl")));
    assert_has(visitor.open(turn.field("shareUrl")).await, "msg-5/list?at=%2Frows&#38;start=200");
    let page = visitor.open(&format!("{message}/list?at=/rows&start=4900")).await;
    assert_has(text_of(&page), "4,901 to 5,000 of 5,000");
    let codes = regex::Regex::new(r"R04\d{3}").unwrap().find_iter(&page).count();
    assert_eq!((codes, page.matches(r#"aria-label="Seen""#).count()), (100, 200));
    let csv = visitor.get(&format!("{message}/csv?at=/rows")).await.text();
    assert!(csv.starts_with("code,size\nR00000,0\n") && csv.ends_with("R04999,34993\n") && csv.lines().count() == 5001);
    assert_eq!(visitor.get(&format!("{message}/csv?at=/other")).await.status, 404);

    // The next turn is told of the value without being sent it, and an old file is not its result.
    let end = turn.send(&app, "How many?").await.end(&app).await;
    assert_eq!(
        (&end["deliverable"]["value"], &end["warnings"][0]["code"]),
        (&json!({"rows": []}), &json!("value_shortened"))
    );
    assert_has(&end["warnings"], "rows has 0 fields, and had 10000");
    let later = model.requests().pop().unwrap();
    assert!(later.mentions("R00001") && later.mentions("5000 items") && !later.mentions("R00100"));
}

#[tokio::test]
async fn the_final_call_asks_only_for_the_rest() {
    let schema = record(json!({"rows": rows_schema(), "note": {"type": "string", "maxLength": 8}}));
    let note = |text: &str| Reply::json(json!({ "note": text }));
    let prompted = Reply::text(r#"Here it is. {"rows": [], "note": "fine"}"#);
    let file = || write(json!({"rows": rows(3)}));
    let (model, app) = serving([file(), done(), note("far too long"), note("fine"), file(), prompted]).await;
    for collect in ["native", "prompted"] {
        let end = app.create(json!({"outputSchema": schema, "collect": collect})).await.end(&app).await;
        assert_eq!(end["deliverable"]["value"], json!({"rows": rows(3), "note": "fine"}));
        // The model typed this file.
        assert_eq!(end["deliverable"]["sources"]["seen"], 0);
    }
    assert_has(model.requests_of(Kind::Step)[1].last_result(), "Still to give: note");
    model.requests_of(Kind::Structured).iter().for_each(|call| assert_lacks(call.format.as_ref().unwrap(), "rows"));
}

#[tokio::test]
async fn a_bad_file_is_told_at_once_and_never_becomes_a_shorter_value() {
    let (bad, gate) = (|| write(json!({"rows": [{"code": "A", "size": "big"}]})), Gate::new());
    let mended = shell(r#"printf '\xef\xbb\xbf{"rows": []}\r\n' > deliverable.json"#);
    let too_large = shell("head -c 33554433 /dev/zero > deliverable.json");
    let replies = [write(rows(1)), bad(), mended, done().held(&gate), done(), bad(), done(), too_large, done()];
    let (model, mut app) = serving(replies).await;
    let fields = json!({"outputSchema": record(json!({"rows": rows_schema()}))});
    let turn = app.create(fields.clone()).await;
    gate.reached().await;
    app.crash_and_restart().await;
    assert_eq!(turn.value(&app).await, json!({"rows": []}));
    let results = model.requests().pop().unwrap().results;
    assert_has(&results[0].text, "must be an object with some or all of the result's properties: rows");
    assert_has(&results[1].text, "/rows/0/size: type");
    for why in ["/rows/0/size: type", "over the limit"] {
        let deliverable = app.create(fields.clone()).await.end(&app).await["deliverable"].take();
        assert_eq!(deliverable["status"], "failed");
        assert_has(&deliverable["violations"], why);
    }
    assert!(model.requests_of(Kind::Structured).is_empty());
}

#[tokio::test]
async fn typing_a_file_does_not_get_past_the_quoted_rule() {
    // The second review must not find the figure in the first, which came with a shell's result.
    let (model, app) = serving([write(json!({"total": 1000})), shell("touch deliverable.json"), done()]).await;
    let schema = record(json!({"total": {"type": "number", "x-source": "quoted"}}));
    let end = app.create(json!({ "outputSchema": schema })).await.end(&app).await;
    assert_has(model.requests().pop().unwrap().last_result(), "1000 was not seen");
    assert_eq!(end["deliverable"]["status"], "failed");
}

#[tokio::test]
async fn a_follow_up_keeps_a_long_property_that_the_model_leaves_out() {
    let body = json!({"rows": rows(2000)}).to_string();
    let site = Site::start(move |_| std::future::ready(body.clone())).await;
    let schema = record(json!({"rows": rows_schema(), "tags": {"type": "array", "items": {"type": "string"}}}));
    let (first, second) = (json!({"tags": ["a", "b", "c", "d", "fifth"]}), json!({"tags": ["R00001"]}));
    for collect in ["native", "prompted"] {
        let answer = |value: &Value| (collect == "native").then(done).into_iter().chain([Reply::json(value.clone())]);
        let download = shell(&format!("curl -s {} -o deliverable.json", site.url));
        let (model, app) = serving([download].into_iter().chain(answer(&first)).chain(answer(&second))).await;
        let turn = app.create(json!({"outputSchema": schema, "collect": collect})).await;
        turn.value(&app).await;
        let end = turn.send(&app, "Which is the second?").await.end(&app).await;
        assert_eq!(end["deliverable"]["value"], json!({"rows": rows(2000), "tags": ["R00001"]}));
        assert_eq!(end["deliverable"]["sources"], json!({"checked": 4001, "seen": 4001, "unseen": []}));
        assert_eq!(end["warnings"], json!([]));
        let last = model.requests().pop().unwrap();
        assert!(last.mentions("fifth") && last.mentions("2000 items") && !last.mentions("R00100"));
    }
}

#[tokio::test]
async fn a_follow_up_that_drops_or_shortens_a_long_property_says_so() {
    let schema = json!({"type": "object", "properties": {"report": {"type": "string"}}});
    for second in [json!({}), json!({"report": "All is well."})] {
        let first = write(json!({"report": "All is well. ".repeat(2000)}));
        let (_model, app) = serving([first, done(), done(), Reply::json(second.clone())]).await;
        let turn = app.create(json!({ "outputSchema": schema })).await;
        turn.value(&app).await;
        let end = turn.send(&app, "Less, please.").await.end(&app).await;
        assert_eq!(end["deliverable"]["value"], second);
        assert_eq!(end["warnings"][0]["code"], "value_shortened");
    }
}

#[tokio::test]
async fn a_file_that_the_user_sends_is_not_the_value() {
    let (gate, total) = (Gate::new(), |total: u32| json!({ "total": total }));
    let (_model, app) = serving([done().held(&gate), done(), Reply::json(total(3))]).await;
    let files = |value: Value| json!([{"path": "deliverable.json", "text": value.to_string()}]);
    let turn = app
        .create(json!({"outputSchema": record(json!({"total": {"type": "number"}})), "files": files(total(1))}))
        .await;
    gate.reached().await;
    assert_eq!(
        turn.try_send(&app, json!({"text": "Use this.", "steer": true, "files": files(total(2))})).await.status,
        202
    );
    gate.open();
    assert_eq!(turn.value(&app).await, total(3));
}

#[tokio::test]
async fn the_card_shows_what_follows_a_wide_list() {
    let row: Value = (0..30).map(|column| (format!("c{column}"), column)).collect();
    let value = json!({"rows": vec![row; 200], "verdict": "All is well"});
    let (_model, app) = serving([write(value), done()]).await;
    let turn = app
        .create(json!({"outputSchema": record(json!({"rows": {"type": "array"}, "verdict": {"type": "string"}}))}))
        .await;
    turn.value(&app).await;
    assert_has(text_of(&Visitor::member(&app).await.open(turn.field("shareUrl")).await), "Verdict All is well");
}

#[tokio::test]
async fn a_lists_csv_keeps_its_text_and_has_a_column_for_each_field() {
    let people = json!([{"name": "=Zoë, \"Z\"", "home": null}, {"name": "Al", "home": {"city": "Oslo"}, "debt": -5}]);
    let (_model, app) = serving([write(json!({ "people": people })), done()]).await;
    let turn = app.create(json!({"outputSchema": record(json!({"people": {"type": "array"}}))})).await;
    turn.value(&app).await;
    let csv =
        Visitor::member(&app).await.get(&format!("{}/messages/msg-5/csv?at=/people", turn.field("shareUrl"))).await;
    assert_eq!(csv.text(), "\u{feff}name,home.city,debt\n\"'=Zoë, \"\"Z\"\"\",,\nAl,Oslo,-5\n");
}

#[tokio::test]
async fn reading_a_file_never_saves_over_it() {
    let save = |path: &str| Reply::call("read_file", json!({"path": "a.csv", "count": 1, "table": 1, "saveAs": path}));
    let (model, app) = serving([save("./a.csv"), save("/workspace/a.csv"), shell("cat a.csv"), done()]).await;
    app.create(json!({"files": [{"path": "a.csv", "text": "id\n1\n2"}]})).await.end(&app).await;
    let results = model.requests().pop().unwrap().results;
    results[..2].iter().for_each(|result| assert_has(&result.text, "would replace the file itself"));
    assert_eq!(results[2].text, "id\n1\n2");
}
