//! A token in a target's address, which only its own site is given.

use axum::http::StatusCode;
use axum::response::Html;
use serde_json::json;

use super::{done, serving};
use crate::batches::{Batch, price_task, pricing, save};
use crate::standin::Reply;
use crate::support::{Hit, Site, assert_has, assert_lacks};

const TOKEN: &str = "zqx1a2b3c4d";

#[tokio::test]
async fn the_model_opens_the_target_without_knowing_its_token() {
    let site = Site::start(async |hit: Hit| match hit.path.ends_with(TOKEN) {
        true => (StatusCode::OK, Html(format!("<p>Welcome to {}", &hit.path[..2]))),
        false => (StatusCode::FORBIDDEN, Html("<p>No".into())),
    })
    .await;
    let (other, at) =
        (Site::receiver().await, |site: &Site, path: &str| format!("{}/{path}?access_token=redacted", site.url));
    let (model, app) = serving([
        Reply::call("fetch_url", json!({"url": at(&site, "b")})),
        Reply::call("browser_execute", json!({"code": "await page.goto('/c?page=2&access_token=[redacted]')"})),
        Reply::call("fetch_url", json!({"url": at(&other, "d")})),
        done(),
    ])
    .await;
    let turn = app.create(json!({"targetUrl": format!("{}/a?access_token={TOKEN}", site.url)})).await;
    assert_eq!(turn.end(&app).await["warnings"], json!([]));
    let last = model.requests().pop().unwrap();
    assert_has(&last.system, &at(&site, "a"));
    assert_has(&last.results[0].text, "Welcome to /b");
    assert_has(&last.results[1].text, "Welcome to /c");
    assert_eq!(other.hits()[0].path, "/d?access_token=redacted");
    assert_lacks(&last.body, "zqx");
    assert_lacks(turn.get(&app, "/messages").await, "zqx");
}

#[tokio::test]
async fn neither_a_tasks_prompt_nor_the_search_index_has_the_token() {
    let (model, app, shop) = pricing().await;
    let address = format!("{}?plan=kettle&access_token={TOKEN}", shop.url(0));
    save(&app, "t", price_task(json!({"prompt": "Price {{targetUrl}} today."}))).await;
    assert_eq!(Batch::run(&app, json!({"task": "t", "inputs": [{"targetUrl": address}]})).await[0]["status"], "ready");
    model.requests().iter().for_each(|seen| assert_lacks(&seen.body, "zqx"));
    for (text, count) in [("kettle", 1), (&*address, 1), ("zqx", 0), (TOKEN, 0)] {
        let list = app.get(&format!("/api/sessions?{}", serde_urlencoded::to_string([("q", text)]).unwrap())).await;
        assert_eq!(list["sessions"].as_array().unwrap().len(), count, "{text}");
    }
}
