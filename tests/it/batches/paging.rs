//! Recipes that read a list over several pages.

use serde_json::{Value, json};

use super::{Batch, Shop, save};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::App;

/// Gathers the price of each page. `NEXT` turns one.
const RECIPE: &str = "const out = { prices: [], note: null };
    for (;;) {
      if (await page.locator('aside').count()) out.note = await page.locator('aside').innerText();
      out.prices.push(...(await page.locator('b').allInnerTexts()).map(Number));
      if (!(await page.locator('a').count())) return out;
      const next = await page.locator('a').getAttribute('href');
      NEXT;
      await page.waitForURL((url) => url.pathname == next);
    }";

fn page(price: u32, next: Option<u32>) -> String {
    let link = next.map(|next| format!("<a href=/{next}>Next</a>")).unwrap_or_default();
    format!("<!doctype html><title>List</title><p>An item costs <b>{price}</b></p>{link}")
}

async fn night(app: &App, shop: &Shop) -> Value {
    Batch::run(app, json!({"task": "t", "inputs": shop.inputs(1)})).await[0].take()
}

/// A list of four pages whose recipe, which turns them in that way, has been kept and has then read a change on the second.
async fn kept(next: &str) -> (StandIn, App, Shop) {
    let recipe = RECIPE.replace("NEXT", next);
    let model = StandIn::scripted(Dialect::Chat, move |seen| match (seen.kind, seen.results.len()) {
        (Kind::Structured, _) => Reply::json(json!({"prices": [700, 701, 702, 703], "note": null})),
        (_, 0) => Reply::call("browser_execute", json!({ "code": recipe }))
            .and_call("write_file", json!({"path": "recipe.js", "content": recipe})),
        _ => Reply::text("Done."),
    })
    .await;
    let (app, shop) = (App::start(&model).await, Shop::open().await);
    let properties =
        json!({"prices": {"type": "array", "items": {"type": "number"}}, "note": {"type": ["string", "null"]}});
    let schema = json!({"type": "object", "properties": properties, "required": ["prices", "note"]});
    save(&app, "t", json!({"prompt": "List the prices.", "outputSchema": schema, "reuse": "script"})).await;
    (0..4).for_each(|at| shop.serve(at, 200, &page(700 + at, (at < 3).then_some(at + 1))));
    let first = night(&app, &shop).await;
    assert_eq!((&first["producedBy"], &first["warnings"]), (&json!("model"), &json!([])));

    shop.serve(1, 200, &page(811, Some(2)));
    let second = night(&app, &shop).await;
    assert_eq!((&second["producedBy"], &second["value"]["prices"]), (&json!("script"), &json!([700, 811, 702, 703])));
    assert_eq!(second["sources"], json!({"checked": 4, "seen": 4, "unseen": []}));
    (model, app, shop)
}

async fn assert_doubted((model, app, shop): &(StandIn, App, Shop), why: &str) {
    assert_eq!(night(app, shop).await["producedBy"], "model");
    assert!(model.requests().last().unwrap().mentions(why), "{why}");
}

#[tokio::test]
async fn a_recipe_may_click_through_a_list_but_not_stop_short() {
    let all = kept("await page.click('a')").await;
    all.2.serve(2, 200, &page(702, None));
    assert_doubted(&all, "It read 3 pages, where there were 4").await;
}

#[tokio::test]
async fn a_recipe_may_load_each_page_but_not_pass_one_that_is_down() {
    let all = kept("await page.goto(next)").await;
    all.2.serve(2, 503, "<p>Back soon</p><a href=/3>Next</a>");
    assert_doubted(&all, "answered HTTP 503").await;
}

#[tokio::test]
async fn a_recipe_may_turn_pages_from_inside_but_not_read_what_they_hide() {
    let all = kept("await page.evaluate(() => { setTimeout(() => document.querySelector('a').click(), 50) })").await;
    all.2.serve(2, 200, "<p>Sold out <b hidden>702</b></p><a href=/3>Next</a>");
    assert_doubted(&all, "/prices/* is not on the page").await;
}
