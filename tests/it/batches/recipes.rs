//! Scripts that stand in for the model.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::reuse::{by, night};
use super::{Batch, Shop, price_in, price_task, read_price, save};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, assert_has, assert_lacks};

const RECIPE: &str =
    "return { price: Number(await page.evaluate(() => document.querySelector('#price').textContent)) };";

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
    let (model, app, shop, recipe) = cooking("", json!({})).await;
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
    assert!(model.requests().last().unwrap().mentions("written into the script"));
}

#[tokio::test]
async fn a_task_that_may_not_run_scripts_gets_no_recipe() {
    let (model, app, shop, _) = cooking(RECIPE, json!({"tools": {"exclude": ["browser_execute"]}})).await;
    assert_eq!(night(&app, &shop).await, by("model", 1000));
    shop.set_price(0, 1100);
    assert_eq!(night(&app, &shop).await, by("model", 1100));
    assert!(model.requests().iter().all(|seen| !seen.mentions("recipe.js")));
}

#[tokio::test]
async fn a_selector_that_still_matches_is_not_believed_once_its_figure_means_something_else() {
    let (model, app, shop, _) = cooking(RECIPE, json!({})).await;
    for (page, price, why) in [
        ("<p>Solo costs <b id=price>400</b> a year<p>Team costs 1200 a year", 1200, "no longer stands among"),
        ("<p>Team costs 800 a year, down from <s id=price>1000</s>", 800, "is struck out"),
    ] {
        shop.set_price(0, 1000);
        assert_eq!(night(&app, &shop).await, by("model", 1000));
        shop.serve(0, 200, page);
        assert_eq!(night(&app, &shop).await, by("model", price));
        assert!(model.requests().last().unwrap().mentions(why), "{why}");
    }
    assert_eq!(night(&app, &shop).await, by("reuse", 800));
}

#[tokio::test]
async fn a_recipe_reads_what_the_agent_saw_and_outlives_a_night_when_the_page_is_down() {
    let (_model, app, shop, _) =
        cooking("return { price: +await page.locator('#price').innerText() }", json!({})).await;
    let shadowed = |price| format!("<div><template shadowrootmode=open>{}</template></div>", Shop::page(price));
    shop.serve(0, 200, &shadowed(1000));
    assert_eq!(night(&app, &shop).await, by("model", 1000));
    shop.serve(0, 503, "Back soon");
    assert_eq!(night(&app, &shop).await, by("model", Value::Null));
    shop.serve(0, 200, &shadowed(1100));
    assert_eq!(night(&app, &shop).await, by("script", 1100));
}

#[tokio::test]
async fn a_recipe_signs_in_with_the_tasks_secret() {
    const SIGN_IN: &str = "await page.fill('input', secret('password')); await page.click('button');";
    let model = StandIn::scripted(Dialect::Chat, |seen| match (seen.kind, price_in(seen), seen.results.len()) {
        (Kind::Structured, ..) => read_price(seen),
        (_, None, _) => Reply::call("browser_execute", json!({"code": SIGN_IN})),
        (.., 1) => Reply::call("write_file", json!({"path": "recipe.js", "content": format!("{SIGN_IN} {RECIPE}")})),
        _ => Reply::text("Done."),
    })
    .await;
    let (app, shop) = (App::start(&model).await, Shop::open().await);
    let secrets = json!({"password": {"value": "hush-form-71ab", "origins": [shop.site.url]}});
    save(&app, "t", price_task(json!({"reuse": "script", "capabilities": null, "secrets": secrets}))).await;
    shop.serve(
        0,
        200,
        "<input type=password><button onclick=\"if (previousSibling.value.length == 14) location = '/1'\">Go",
    );
    assert_eq!(night(&app, &shop).await, by("model", 1001));
    shop.set_price(1, 1100);
    assert_eq!(night(&app, &shop).await, by("script", 1100));
    assert_lacks(app.get("/api/tasks/t/recipe?key=p0").await, "hush-form");
}
