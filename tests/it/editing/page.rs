//! Variants on the session's page, and published pages in a signed-in browser.

use serde_json::json;

use super::{GREEN, GREEN_CSS, Studio, accept_cookies, apply, named, write};
use crate::page::{Tab, Visitor};
use crate::support::{assert_has, assert_lacks, send};

#[tokio::test]
async fn a_person_compares_publishes_embeds_and_withdraws() {
    let studio = Studio::open().await;
    let (turn, _) = studio
        .edit([
            accept_cookies(),
            apply("green-cta", ".cta { background: green }", ""),
            apply("green-cta", GREEN_CSS, "document.querySelector('#hero-cta').textContent = 'Try it free'"),
            named("check_variant", "green-cta"),
            write("tests/label.js", "await expect(page.locator('#hero-cta')).toHaveText('Try it free')"),
            write("tests/title.js", "expect(await page.title()).toBe('Bramble Tea')"),
            ("run_tests", json!({})),
            ("wait_for_test_results", json!({})),
        ])
        .await;
    let mut tab = Tab::signed_in(&studio.app, turn.field("shareUrl")).await;
    let seen = tab
        .run(
            "await see('Tests failed');
             await page.click('a.variant'); await see('Only on these paths');
             await page.locator('[name=paths]').first().fill('/, /blog/*');
             await page.getByRole('button', {name: 'Publish'}).first().click(); await see('Copy snippet');
             await page.getByRole('button', {name: 'Copy snippet'}).click();
             const [before, after] = await page.locator('.sides img').evaluateAll((all) =>
                 Promise.all(all.map((img) => Object.assign(img, {loading: 'eager'}).decode().then(() => img.getBoundingClientRect().toJSON()))));
             return [before.top === after.top && before.right < after.left, await page.textContent('.snippet')]",
        )
        .await;
    assert_eq!(seen[0], true);
    let published = studio.versions(&turn).await[1]["publications"][0].clone();
    assert_eq!((&published["snippet"], &published["paths"]), (&seen[1], &json!(["/", "/blog/*"])));

    studio.site.embed(seen[1].as_str().unwrap());
    let on_site = format!(
        "const visitor = await page.context().newPage();
         await visitor.goto('{}');
         await visitor.waitForSelector('#hero-cta');
         await visitor.evaluate('rerender()');
         return visitor.locator('#hero-cta').evaluate((cta) => [getComputedStyle(cta).backgroundColor, cta.textContent])",
        studio.site.url("/")
    );
    assert_eq!(tab.run(&on_site).await, json!([GREEN, "Try it free"]));
    tab.run("await page.click('text=Withdraw…'); await page.getByRole('button', {name: 'Withdraw'}).click(); await page.waitForSelector('.snippet', {state: 'detached'})").await;
    assert_eq!(tab.run(&on_site).await, json!([super::BLUE, "Start free trial"]));
}

#[tokio::test]
async fn a_guest_sees_variants_as_text_and_changes_none() {
    let studio = Studio::open().await;
    let name = "<b>\"bold\"</b>";
    let (turn, [_, published]) =
        studio.blind([apply(name, "a {} /* </pre><i> */", "// </pre><u>"), named("publish_variant", name)]).await;
    let link = studio.app.post(&format!("{}/links", turn.path), json!({"role": "join"})).await.expect(201);
    let (guest, base) = (Visitor::stranger(&studio.app), turn.field("shareUrl"));
    assert!(!guest.is_let_in(&format!("{base}/variants")).await);
    guest.get(link["url"].as_str().unwrap()).await;
    let html = guest.open(&format!("{base}/variants")).await;
    assert_has(&html, "&#60;/pre&#62;&#60;u&#62;");
    ["<b>\"", "<i>", "<u>", "Withdraw", ">Publish<", "Publish anyway"]
        .iter()
        .for_each(|markup| assert_lacks(&html, markup));
    assert_lacks(guest.open(base).await, name);

    let token = published.url().split('/').nth(4).unwrap().to_owned();
    for action in ["variants/1/publish".into(), format!("published/{token}/withdraw")] {
        assert_eq!(guest.post(&format!("{base}/{action}"), &[("paths", "/")]).await.status, 403);
    }
    let download = guest.get(&format!("{base}/variants/1/script")).await;
    assert_has(download.header("content-disposition"), "attachment");
    assert_eq!(download.text(), send("GET", &published.url(), &[], "").await.text());
}

#[tokio::test]
async fn a_published_page_cannot_act_with_a_viewers_sign_in() {
    let studio = Studio::open().await;
    let (turn, _) = studio.blind([]).await;
    let base = turn.field("shareUrl");
    let script = format!(
        "const attempt = async (act) => {{ try {{ return await act() }} catch {{ return 'refused' }} }};
         const post = {{method: 'POST', mode: 'no-cors', credentials: 'include', body: new URLSearchParams('text=Hello')}};
         window.outcome = Promise.all([
             origin,
             attempt(() => document.cookie),
             attempt(() => sessionStorage.length),
             attempt(async () => (await fetch('{base}', {{credentials: 'include'}})).text()),
             attempt(() => fetch('{base}/messages', post)).then(() => 'sent'),
         ]);"
    );
    let html = format!("<script src=app.js></script><form method=post action={base}/delete><button>Go</button></form>");
    let [.., deployed] = studio
        .go_on(
            &turn,
            [write("app.js", &script), write("index.html", &html), ("deploy_landing_page", json!({"directory": "/"}))],
        )
        .await;
    let before = turn.messages(&studio.app).await.len();
    let mut tab = Tab::signed_in(&studio.app, base).await;
    let seen = tab
        .run(&format!(
            "const viewer = await page.context().newPage();
             await viewer.goto('{}');
             const outcome = await viewer.evaluate('outcome');
             const [posted] = await Promise.all([viewer.waitForResponse(/delete$/), viewer.click('button')]);
             return [...outcome, posted.status()]",
            deployed.url()
        ))
        .await;
    assert_eq!(seen, json!(["null", "refused", "refused", "refused", "sent", 403]));
    let on_own_page =
        format!("return page.addScriptTag({{url: '{}app.js'}}).then(() => 'ran', () => 'refused')", deployed.url());
    assert_eq!(tab.run(&on_own_page).await, "refused");
    assert_eq!(turn.status(&studio.app).await["turnState"], "idle");
    assert_eq!(turn.messages(&studio.app).await.len(), before);
}
