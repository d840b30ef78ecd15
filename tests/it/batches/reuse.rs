//! Nights that need no model, and those that must not do without one.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Batch, Shop, price_task, pricing, read_price, save, sheet};
use crate::sessions::each;
use crate::sessions::webhooks::assert_signed;
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Site, Turn};

/// Who gave the one input's value, and the price.
pub async fn night(app: &App, shop: &Shop) -> (String, Value) {
    let result = Batch::run(app, json!({"task": "t", "inputs": shop.inputs(1)})).await[0].take();
    (result["producedBy"].as_str().unwrap_or_else(|| panic!("{result}")).into(), result["value"]["price"].clone())
}

pub fn by(who: &str, price: impl Into<Value>) -> (String, Value) {
    (who.into(), price.into())
}

#[tokio::test]
async fn a_value_is_reused_only_while_its_sources_task_and_input_are_the_same() {
    let (model, app, shop) = pricing().await;
    let task = price_task(json!({"reuse": "unchanged", "files": [{"path": "notes.txt", "text": "Yearly prices."}]}));
    save(&app, "t", task.clone()).await;
    assert_eq!(night(&app, &shop).await, by("model", 1000));
    let calls = model.requests().len();
    assert_eq!([night(&app, &shop).await, night(&app, &shop).await], [by("reuse", 1000), by("reuse", 1000)]);
    let one = Turn::new(
        app.post("/api/session", json!({"task": "t", "key": "p0", "targetUrl": shop.url(0)})).await.expect(201),
    );
    let end = one.end(&app).await;
    assert_eq!(
        (&end["deliverable"]["producedBy"], &end["deliverable"]["sources"]["seen"]),
        (&json!("reuse"), &json!(1))
    );
    assert_eq!((&end["warnings"], model.requests().len()), (&json!([]), calls));
    assert_eq!(one.send(&app, "Again?").await.value(&app).await, json!({"price": 1000}));

    shop.set_price(0, 1100);
    assert_eq!([night(&app, &shop).await, night(&app, &shop).await], [by("model", 1100), by("reuse", 1100)]);
    shop.serve(0, 503, "Back soon");
    assert_eq!(
        [night(&app, &shop).await, night(&app, &shop).await],
        [by("model", Value::Null), by("model", Value::Null)]
    );
    shop.set_price(0, 1100);
    assert_eq!(night(&app, &shop).await, by("model", 1100));

    save(&app, "t", super::with(task.clone(), json!({"concurrency": 2}))).await;
    assert_eq!(night(&app, &shop).await, by("reuse", 1100));
    save(&app, "t", super::with(task, json!({"systemPrompt": "Be exact."}))).await;
    assert_eq!(night(&app, &shop).await, by("model", 1100));
    let moved = json!([{"key": "p0", "targetUrl": shop.url(0), "files": [{"path": "more.txt", "text": "New."}]}]);
    assert_eq!(Batch::run(&app, json!({"task": "t", "inputs": moved})).await[0]["producedBy"], "model");
}

#[tokio::test]
async fn every_read_counts_and_one_that_cannot_be_repeated_means_a_real_run() {
    let (shop, call) = (Shop::open().await, Arc::new(Mutex::new(("", Value::Null))));
    let next = call.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match next.lock().unwrap().clone() {
        (name, input) if seen.kind != Kind::Structured && seen.results.is_empty() => Reply::call(name, input),
        _ => read_price(seen),
    })
    .await;
    let app = App::start(&model).await;
    let long = |end: &str| format!("<pre>{}{end}{}</pre>", "word ".repeat(3600), " word".repeat(3600));
    for (name, input, second) in [
        ("run_shell", json!({"command": "echo hello"}), "model"),
        ("fetch_url", json!({"url": shop.url(9), "saveAs": "page.txt"}), "model"),
        ("fetch_url", json!({"url": shop.url(9)}), "reuse"),
    ] {
        shop.serve(9, 200, &long("one"));
        save(&app, "t", price_task(json!({"reuse": "unchanged", "systemPrompt": input.to_string()}))).await;
        *call.lock().unwrap() = (name, input);
        assert_eq!([night(&app, &shop).await.0, night(&app, &shop).await.0], ["model", second], "{name}");
    }
    shop.serve(9, 200, &long("two"));
    assert_eq!(night(&app, &shop).await.0, "model");
}

#[tokio::test]
async fn a_night_when_the_page_is_down_does_not_hide_what_it_said_before() {
    let (_model, app, shop) = pricing().await;
    save(&app, "t", price_task(json!({}))).await;
    let change = |before: Value, after: Value| json!([{"pointer": "/price", "before": before, "after": after}]);
    for (price, changes) in [
        (Some(1000), json!([])),
        (None, change(json!(1000), Value::Null)),
        (None, json!([])),
        (Some(1200), change(json!(1000), json!(1200))),
        (None, change(json!(1200), Value::Null)),
        (Some(1200), change(Value::Null, json!(1200))),
    ] {
        shop.serve(0, if price.is_some() { 200 } else { 503 }, &price.map(Shop::page).unwrap_or_default());
        assert_eq!(Batch::run(&app, json!({"task": "t", "inputs": shop.inputs(1)})).await[0]["changes"], changes);
    }
}

#[tokio::test]
async fn a_steered_run_neither_reuses_a_value_nor_leaves_one_to_reuse() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.kind {
        Kind::Structured if seen.mentions("In cents.") => Reply::json(json!({"price": 100_000})),
        _ => read_price(seen),
    })
    .await;
    let (app, is_open) = (App::start(&model).await, tokio::sync::watch::Sender::new(true));
    let door = is_open.subscribe();
    let site = Site::start(move |_| {
        let mut door = door.clone();
        async move { door.wait_for(|is_open| *is_open).await.map(|_| axum::response::Html(Shop::page(1000))).unwrap() }
    })
    .await;
    save(&app, "t", price_task(json!({"reuse": "unchanged", "targetUrl": site.url}))).await;
    let start = async || Turn::new(app.post("/api/session", json!({"task": "t"})).await.expect(201));
    assert_eq!(start().await.value(&app).await["price"], 1000);

    is_open.send_replace(false);
    let steered = start().await;
    site.wait_for(2).await;
    steered.try_send(&app, json!({"text": "In cents.", "steer": true})).await.expect(202);
    is_open.send_replace(true);
    assert_eq!(steered.value(&app).await["price"], 100_000);
    assert_eq!(start().await.value(&app).await["price"], 1000);
}

#[tokio::test]
async fn a_value_that_tells_the_day_of_its_run_is_not_reused_on_another() {
    let schema = json!({"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]});
    for (day, next) in [("2001-09-09", "model"), ("9 September 2001", "model"), ("8 September 2001", "reuse")] {
        let model = StandIn::delivering(Dialect::Chat, json!({ "day": day })).await;
        let (app, batch) = (App::start(&model).await, json!({"task": "t", "inputs": [{}]}));
        save(&app, "t", json!({"prompt": "Date it.", "outputSchema": schema, "reuse": "unchanged"})).await;
        Batch::run(&app, batch.clone()).await;
        let database = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
        database.execute("UPDATE sessions SET created_at = 1000000000000", []).unwrap();
        assert_eq!(Batch::run(&app, batch).await[0]["producedBy"], next, "{day}");
    }
}

/// The walk of `docs/tasks.md`.
#[tokio::test]
async fn of_200_pages_three_change_and_the_schedule_names_those_for_three_model_runs() {
    let ((model, mut app, shop), receiver) = (pricing().await, Site::receiver().await);
    let home = app.home.path().to_owned();
    std::fs::write(home.join("task.json"), price_task(json!({"reuse": "unchanged"})).to_string()).unwrap();
    std::fs::write(home.join("pages.txt"), (0..200).map(|n| shop.url(n) + "\n").collect::<String>()).unwrap();
    app.cli(&["tasks", "save", "prices", "--from", "task.json"]).await;
    let first =
        app.command(&["batch", "run", "prices", "--inputs", "pages.txt", "--out", "prices.xlsx"]).output().await;
    assert!(first.unwrap().status.success());
    assert_eq!(
        (sheet(std::fs::read(home.join("prices.xlsx")).unwrap()).len(), model.requests_of(Kind::Structured).len()),
        (201, 200)
    );

    let changed = [7, 99, 180].map(|n| {
        shop.set_price(n, 5000 + n);
        shop.url(n)
    });
    app.set("ERRAND_CALLBACK_SECRET", "s");
    let nightly = ["--inputs", "pages.txt", "--cron", "* * * * * *", "--callback", &receiver.url];
    app.cli(&[&["tasks", "save", "prices", "--from", "task.json"], &nightly[..]].concat()).await;
    let hook = receiver.wait_for(1).await.remove(0);
    app.cli(&["tasks", "pause", "prices"]).await;
    assert_signed(&hook, "s");
    let (batch, data) = (hook.json()["batchId"].take(), hook.json()["data"].take());
    assert_eq!((&data["changedKeys"], &data["counts"]["ready"]), (&json!(changed), &json!(200)));
    app.cli(&["batch", "results", batch.as_str().unwrap(), "--changed", "--out", "changed.xlsx"]).await;
    let rows = sheet(std::fs::read(home.join("changed.xlsx")).unwrap());
    assert_eq!(rows[1..].iter().map(|row| row[0].clone()).collect::<Vec<_>>(), changed);
    assert_eq!(rows[1][2..5], ["true", "5007", "price: 1007 → 5007"]);
    let reused =
        each(&Batch(data["statusUrl"].as_str().unwrap().into()).results(&app, "changed=false").await, "producedBy");
    assert_eq!((reused, model.requests_of(Kind::Structured).len()), (vec![json!("reuse"); 197], 203));
}
