//! The side panel.

use std::collections::HashSet;

use axum::response::Html;
use serde_json::json;

use super::{Tab, app_replying, finished, plain_app};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Site};

#[tokio::test]
async fn like_screenshots_webhooks_and_sub_agents_can_be_told_apart() {
    let site = Site::start(async |_| Html("<title>Pricing</title><h1>Plans</h1>")).await;
    let (picture, twin) = (json!({"url": site.url}), json!({"objective": "Count the plans"}));
    let model = StandIn::scripted(Dialect::Chat, move |seen| {
        match (seen.tools.contains(&"submit_result".into()), seen.results.len()) {
            (true, _) => Reply::call("submit_result", json!({"result": "Three."})),
            (_, 0 | 1) => Reply::call("capture_preview", picture.clone()),
            (_, 2) => Reply::call("spawn_agents", json!({"agents": [twin, twin]})),
            (_, 3) => Reply::call("wait_for_agents", json!({})),
            _ => Reply::text("Done."),
        }
    })
    .await;
    let app = App::start(&model).await;
    let callback = json!({"url": site.url, "events": ["run.completed"]});
    let turn = finished(&app, json!({"subAgents": true, "callback": callback})).await;
    turn.send(&app, "Again").await.end(&app).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    for entry in [".gallery li", ".agent", ".delivery > p"] {
        let texts = tab.run(&format!("return page.locator('{entry}').allInnerTexts()")).await;
        assert_eq!(HashSet::<_>::from_iter(texts.as_array().unwrap()).len(), 2, "{texts}");
    }
}

#[tokio::test]
async fn on_a_phone_a_late_refusal_is_shown_on_whichever_side_is_in_view() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    app.post(&format!("{}/links", turn.path), json!({})).await.expect(201);
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await page.setViewportSize({width: 390, height: 844});
         await page.evaluate(() => { window.fetch = () => new Promise((answer) => (window.fail = () => answer(new Response('', {status: 500})))); });
         await page.fill('#text', 'Hello'); await page.getByText('Send', {exact: true}).click();
         await page.getByRole('button', {name: 'Details'}).click(); await page.evaluate(() => fail()); await see('did not work', '#panel');
         await page.getByText('Share with a guest').click(); await page.getByText('Revoke').click();
         await page.getByText('Close', {exact: true}).click(); await page.evaluate(() => fail()); await see('did not work', '#composer');",
    )
    .await;
    let turned = "await page.getByRole('button', {name: 'Details'}).click(); await page.setViewportSize({width: 1180, height: 820});
         const [thread, panel] = [await page.locator('.thread').boundingBox(), await page.locator('#panel').boundingBox()];
         return thread.x + thread.width <= panel.x";
    assert_eq!(tab.run(turned).await, true);
}

#[tokio::test]
async fn deleting_asks_first_when_something_is_published() {
    let (_model, app) = app_replying([
        Reply::call("write_file", json!({"path": "site/index.html", "content": "<h1>Hello</h1>"})),
        Reply::call("deploy_landing_page", json!({"directory": "site"})),
        Reply::text("Deployed."),
    ])
    .await;
    let turn = finished(&app, json!({})).await;
    let address = turn.get(&app, "/variants").await["sites"][0]["url"].as_str().unwrap().to_owned();
    let statuses = async || [app.call("GET", &turn.path, "").await.status, app.call("GET", &address, "").await.status];
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let ask = "await page.getByText('Delete', {exact: true}).press('Enter'); await page.getByText('Delete this session').press('Enter');
         await see('a published script or landing page'); const faults = await audit();";
    let keep =
        format!("{ask} await page.getByText('Keep the session').press('Enter'); await see('Deployed.'); return faults");
    assert_eq!(tab.run(&keep).await, json!([]));
    assert_eq!(statuses().await, [200, 200]);
    tab.run(&format!(
        "{ask} await page.getByText('take everything offline').press('Enter'); await see('No sessions yet')"
    ))
    .await;
    assert_eq!(statuses().await, [404, 404]);
}
