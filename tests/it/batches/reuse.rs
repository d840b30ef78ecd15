//! Nights that need no model, and those that must not do without one.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Batch, Shop, price_in, price_task, pricing, read_price, save, sheet};
use crate::sessions::each;
use crate::sessions::webhooks::assert_signed;
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Site, Turn, assert_has};

const RECIPE: &str =
    "return { price: Number(await page.evaluate(() => document.querySelector('#price').textContent)) };";

/// Who gave the one input's value, and the price.
async fn night(app: &App, shop: &Shop) -> (String, Value) {
    let result = Batch::run(app, json!({"task": "t", "inputs": shop.inputs(1)})).await[0].take();
    (result["producedBy"].as_str().unwrap_or_else(|| panic!("{result}")).into(), result["value"]["price"].clone())
}

fn by(who: &str, price: impl Into<Value>) -> (String, Value) {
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

/// A server whose model leaves whatever recipe the test has put in the cell.
async fn cooking(recipe: &str, more: Value) -> (StandIn, App, Shop, Arc<Mutex<String>>) {
    let recipe = Arc::new(Mutex::new(recipe.to_owned()));
    let wanted = recipe.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| {
        match seen.system.contains("recipe.js") && price_in(seen).is_some() {
            true if seen.kind != Kind::Structured && seen.results.is_empty() => {
                Reply::call("write_file", json!({"path": "recipe.js", "content": *wanted.lock().unwrap()}))
            }
            _ => read_price(seen),
        }
    })
    .await;
    let app = App::with(&model, &[("ERRAND_MAX_BROWSERS", "1")]).await;
    save(&app, "t", price_task(super::with(json!({"reuse": "script", "capabilities": null}), more))).await;
    (model, app, Shop::open().await, recipe)
}

#[tokio::test]
async fn a_recipe_reads_a_changed_page_and_is_mended_when_it_breaks() {
    let (model, app, shop, recipe) = cooking(RECIPE, json!({})).await;
    assert_eq!(night(&app, &shop).await, by("model", 1000));
    let calls = model.requests().len();
    assert_eq!(night(&app, &shop).await, by("reuse", 1000));
    shop.set_price(0, 1100);
    assert_eq!((night(&app, &shop).await, model.requests().len()), (by("script", 1100), calls));
    let last = app.get("/api/tasks/t/history?key=p0").await["results"][0].take();
    assert_eq!(
        (&last["changes"][0]["before"], &last["sources"]["seen"], &last["warnings"]),
        (&json!(1000), &json!(1), &json!([]))
    );

    // The old element is still there, but hidden.
    shop.serve(0, 200, "<b id=price hidden>1100</b><p>Team costs <b id=cost>1200</b> a year</p>");
    *recipe.lock().unwrap() = RECIPE.replace("#price", "#cost");
    assert_eq!(night(&app, &shop).await, by("model", 1200));
    assert!(model.requests().last().unwrap().mentions("/price is not on the page"));
    shop.serve(0, 200, "<p>Team costs <b id=cost>1300</b> a year</p>");
    assert_eq!(night(&app, &shop).await, by("script", 1300));
    shop.set_price(0, 1400);
    *recipe.lock().unwrap() = RECIPE.into();
    assert_eq!(night(&app, &shop).await, by("model", 1400));
    assert!(model.requests().last().unwrap().mentions("It threw"));

    let database = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    database.execute("UPDATE recipes SET recipe = json_set(recipe, '$.recipe.uses', 25)", []).unwrap();
    shop.set_price(0, 1500);
    assert_eq!(night(&app, &shop).await, by("model", 1500));
    assert_eq!(app.cli(&["tasks", "recipe", "t", "p0"]).await, RECIPE);
    app.cli(&["tasks", "recipe", "t", "p0", "--discard"]).await;
    shop.set_price(0, 1600);
    assert_eq!(night(&app, &shop).await, by("model", 1600));
}

#[tokio::test]
async fn a_recipe_is_not_kept_unless_it_reads_the_delivered_value() {
    let (_model, app, shop, recipe) = cooking("", json!({})).await;
    for (price, code, why) in [
        (1010, "return { price: 1010 };", "written into the script"),
        (1020, &RECIPE.replace("Number", "1 + Number"), "it gave 1021"),
    ] {
        shop.set_price(0, price);
        *recipe.lock().unwrap() = code.into();
        let result = Batch::run(&app, json!({"task": "t", "inputs": shop.inputs(1)})).await[0].take();
        assert_eq!(
            (&result["value"]["price"], &result["warnings"][0]["code"]),
            (&json!(price), &json!("recipe_rejected"))
        );
        assert_has(&result["warnings"][0]["message"], why);
        app.call("GET", "/api/tasks/t/recipe?key=p0", "").await.error(404, "not_found");
    }
}

#[tokio::test]
async fn a_task_that_may_not_run_scripts_gets_no_recipe() {
    let (model, app, shop, _) = cooking(RECIPE, json!({"tools": {"exclude": ["browser_execute"]}})).await;
    assert_eq!(night(&app, &shop).await, by("model", 1000));
    shop.set_price(0, 1100);
    assert_eq!(night(&app, &shop).await, by("model", 1100));
    assert!(model.requests().iter().all(|seen| !seen.mentions("recipe.js")));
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
