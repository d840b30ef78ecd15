//! A refused form says what is wrong beside each field, with the script or without.

use serde_json::json;

use super::{ATTACH, Tab, finished, plain_app};

const PROBLEMS: &str =
    "const problems = () => page.locator('.problem:not(:empty)').evaluateAll((all) => all.map((it) => it.id));";

#[tokio::test]
async fn a_target_that_is_no_address_is_refused_beside_target() {
    let (_model, app) = plain_app().await;
    let mut tab = Tab::signed_in(&app, "/").await;
    let code = "const seen = [];
         await page.fill('[name=text]', 'Read it'); await page.getByText('Site login').click();
         await page.fill('[name=sitePassword]', 'p'); await page.fill('[name=formPassword]', 'p');
         for (const [target, key] of [['http:/x', ''], ['/pricing', ''], ['ana@example.test', '123456']]) {
           await page.evaluate(() => document.getElementById('problem-target').replaceChildren());
           await page.fill('[name=targetUrl]', target); await page.fill('[name=formTotp]', key); await page.keyboard.press('Enter');
           await see('Give a web address'); seen.push([await page.evaluate(() => document.activeElement.name), ...await problems()]);
         }
         return seen";
    let target = ["targetUrl", "problem-target"];
    assert_eq!(
        tab.run(&format!("{PROBLEMS} {code}")).await,
        json!([target, target, ["targetUrl", "problem-target", "problem-form-totp"]])
    );
    assert_eq!(app.get("/api/sessions").await["sessions"], json!([]));
}

#[tokio::test]
async fn without_the_script_a_refused_form_keeps_or_asks_for_everything() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({"capabilities": {"sandbox": false}})).await;
    let mut tab = Tab::without_script(&app).await;
    tab.sign_in("/").await;
    let code = format!(
        "{ATTACH} {PROBLEMS}
         await page.fill('[name=text]', 'Read it'); await page.fill('[name=targetUrl]', '/pricing'); await attach('a.txt', 'A');
         await page.getByText('Output schema').click(); await page.fill('[name=outputSchema]', '{{');
         await page.getByText('Site login').click(); await page.fill('[name=siteUsername]', 'ana'); await page.fill('[name=sitePassword]', 'p');
         await page.getByText('Start session').click(); await see('give again: a.txt, the password');
         const kept = [await page.evaluate(() => document.querySelectorAll('[data-chosen] li').length), await problems()];
         for (const name of ['text', 'targetUrl', 'outputSchema', 'siteUsername']) kept.push(await page.inputValue(`[name=${{name}}]`));
         await page.goto('{}'); await page.fill('#text', 'And this'); await attach('b.txt', 'B');
         await page.getByText('Send', {{exact: true}}).click(); await see('give again: b.txt'); await see('has no workspace');
         return [...kept, await page.inputValue('#text')]",
        turn.field("shareUrl")
    );
    assert_eq!(
        tab.run(&code).await,
        json!([0, ["problem-target", "problem-schema"], "Read it", "/pricing", "{", "ana", "And this"])
    );
}
