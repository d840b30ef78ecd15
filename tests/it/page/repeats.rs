//! A second click or a reload over a slow link does nothing twice.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{Tab, finished, plain_app, settled};
use crate::support::App;

/// Clicks twice, each a click of its own, before the server has answered either.
async fn click_twice(tab: &mut Tab, app: &App, button: &str) {
    let place = tab.run(&format!("return page.getByRole('button', {{name: '{button}'}}).boundingBox()")).await;
    let click = format!("await page.mouse.click({} + 9, {} + 9);", place["x"], place["y"]);
    kill_process(app.pid(), Signal::STOP).unwrap();
    tab.run(&click.repeat(2)).await;
    kill_process(app.pid(), Signal::CONT).unwrap();
}

#[tokio::test]
async fn signing_in_starting_and_sharing_each_happen_once() {
    let (_model, app) = plain_app().await;
    let mut tab = Tab::open(&app).await;
    tab.run(&format!("await page.goto('{}')", app.cli(&["invite", "Ana"]).await)).await;
    click_twice(&mut tab, &app, "Sign in").await;
    tab.run("await see('No sessions yet'); await page.fill('[name=text]', 'Once')").await;
    click_twice(&mut tab, &app, "Start session").await;
    let share = "await see('Turn 1 finished'); await page.getByText('Share with a guest').click();
         await page.getByText('Make a link').click(); await see('Your guest link');
         const links = new Set([await page.innerText('#address')]);
         for (const _ of [1, 2]) { await page.reload(); links.add(await page.innerText('#address')); }
         await page.getByText('Back to the session').click(); await see('Turn 1 finished');
         return [links.size, await page.locator('#links li').count()]";
    assert_eq!(tab.run(share).await, json!([1, 1]));
    assert_eq!(app.get("/api/sessions").await["sessions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_draft_whose_answer_was_lost_is_sent_once_and_a_new_one_again() {
    let (model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await page.evaluate(() => { const real = fetch; window.fetch = (...given) => real(...given).then(() => new Promise(() => {})); });
         await page.fill('#text', 'Go on'); await page.press('#text', 'Enter');
         await page.getByText('Turn 2 finished').waitFor(); await page.reload();
         const send = async () => { await page.press('#text', 'Enter'); await page.waitForFunction(() => !text.value); };
         await send(); await page.fill('#text', 'Go on'); await send();",
    )
    .await;
    settled(&app, &turn).await;
    assert_eq!(model.requests().len(), 3);
}
