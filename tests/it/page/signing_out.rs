//! When a sign-in ends, every page closes and nothing of it stays in the browser.

use serde_json::json;

use super::{Tab, Visitor, finished, finished_batch, plain_app};

#[tokio::test]
async fn a_page_without_live_updates_closes_too() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::open(&app).await;
    for path in [finished_batch(&app).await, format!("{}/variants", turn.field("shareUrl"))] {
        let invitation = app.cli(&["invite", "Ana"]).await;
        tab.run(&format!(
            "await page.goto('{invitation}'); await page.getByRole('button').press('Enter'); await see('Sessions', '.bar');
             await page.goto('{path}');"
        ))
        .await;
        app.cli(&["people", "revoke", "Ana"]).await;
        assert_eq!(tab.run("await see('Your sign-in has ended'); return page.inputValue('[name=next]')").await, path);
    }
}

#[tokio::test]
async fn signing_out_takes_the_drafts_of_every_tab() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    // A tab out of sight has no stream to tell it.
    tab.run(
        "await page.fill('#text', 'Private');
         await page.evaluate(() => {
           Object.defineProperty(document, 'hidden', {value: true}); document.dispatchEvent(new Event('visibilitychange'));
         });
         const other = await page.context().newPage();
         await other.goto('/'); await other.getByLabel('Sign out').click(); await other.waitForURL(/sign-in/);
         await see('Sign in to Errand'); await other.close();",
    )
    .await;
    tab.sign_in(turn.field("shareUrl")).await;
    assert_eq!(tab.run("return page.inputValue('#text')").await, "");
}

#[tokio::test]
async fn a_download_is_saved_or_else_leads_through_signing_in_to_its_page() {
    let (_model, app) = plain_app().await;
    let batch = finished_batch(&app).await;
    let mut tab = Tab::signed_in(&app, &batch).await;
    let code = "const csv = page.getByRole('link', {name: 'CSV'});
         const [saved] = await Promise.all([page.waitForEvent('download'), csv.click()]);
         await page.context().clearCookies(); await csv.click(); await see('Sign in to Errand');
         return saved.suggestedFilename().split('.').pop()";
    assert_eq!(tab.run(code).await, "csv");
    for (download, page) in [
        (&*format!("{batch}/results?format=csv"), &*batch),
        ("/edit/session-1/messages/msg-3/csv?path=/rows", "/edit/session-1"),
        ("/edit/session-1/files/a/b.txt", "/edit/session-1"),
        ("/edit/session-1/variants/1/script?paths=", "/edit/session-1/variants"),
    ] {
        assert_eq!(Visitor::stranger(&app).get(download).await.header("location"), format!("/sign-in?next={page}"));
    }
}
