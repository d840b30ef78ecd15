//! What a person has typed or attached is never lost, doubled or put to another use.

use serde_json::json;

use super::visitor::find_all;
use super::{ATTACH, Tab, Visitor, app_replying, finished, plain_app, settled, text_of};
use crate::standin::{Gate, Reply};
use crate::support::{assert_has, assert_lacks};

fn ask(question: &str) -> Reply {
    Reply::call("elicit_user_input", json!({"question": question}))
}

#[tokio::test]
async fn a_draft_stays_tied_to_what_it_was_typed_for() {
    let gate = Gate::new();
    let replies = [
        ask("Keep the logo?").held(&gate),
        ask("Delete the old variants?"),
        Reply::text("Kept."),
        Reply::text("Footer."),
    ];
    let (model, app) = app_replying(replies).await;
    let turn = app.create(json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run("await page.fill('#text', 'Also the footer')").await;
    gate.open();
    tab.run(
        "await see('before the question came'); await see('Queue', '#controls'); await page.press('#text', 'Enter');
         await see('Also the footer', '#activity'); await page.waitForFunction(() => !text.value); await page.fill('#text', 'Yes');",
    )
    .await;
    turn.send(&app, "Sure").await;
    let audit = tab
        .run(
            "await see('Delete the old variants?'); await page.reload(); await see('a question that has closed');
             await page.press('#text', 'Enter'); await see('nothing was sent', '#problem'); return audit();",
        )
        .await;
    assert_eq!(audit, json!([]));
    assert_eq!(turn.status(&app).await["pendingInput"]["question"], "Delete the old variants?");
    tab.run("await page.getByText('Use it anyway').press('Enter'); await page.keyboard.press('Enter'); await see('Turn 2 finished')")
        .await;
    assert_eq!(model.requests()[2].last_result(), "Yes");
    assert_eq!(model.requests()[3].last_user_text(), "Also the footer");
}

#[tokio::test]
async fn a_stopped_message_is_not_sent_until_its_button_sends_it_with_its_file() {
    let gate = Gate::new();
    let read = Reply::call("read_file", json!({"path": "a.txt"}));
    let (model, app) = app_replying([Reply::text("Slow").held(&gate), read, Reply::text("Read.")]).await;
    let turn = app.create(json!({})).await;
    gate.reached().await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code =
        "await attach('a.txt', 'Inside'); await page.fill('#text', 'Read it'); await page.press('#text', 'Enter');
         await see('a.txt', '#activity'); await page.getByRole('button', {name: 'Stop'}).press('Enter');
         await see('Not sent'); await see('Stopped', '#status'); const faults = await audit();
         const focus = () => page.evaluate(() => document.activeElement.id), afterStop = await focus();
         await page.getByText('Send it').press('Enter'); await see('Sent again below'); await see('Turn 3 finished');
         return [faults, afterStop, await focus(), await page.innerText('#turn-2-end')]";
    assert_eq!(tab.run(&format!("{ATTACH} {code}")).await, json!([[], "text", "text", "Turn 2 stopped"]));
    assert_has(model.requests()[2].last_result(), "Inside");
    Visitor::member(&app).await.post(&format!("{}/turns/2/resend", turn.field("shareUrl")), &[]).await;
    assert_eq!(turn.status(&app).await["turnState"], "idle");
}

#[tokio::test]
async fn files_can_be_removed_and_overwrite_nothing() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({"files": [{"path": "a.txt", "text": "Old"}]})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "await attach('a.txt', 'New'); await attach('a.txt', 'Newer');
         await page.evaluate(() => {
           const [chosen, input] = [new DataTransfer(), document.querySelector('[type=file]')];
           chosen.items.add(new File([new Uint8Array(33 << 20)], 'huge.bin'));
           input.files = chosen.files; input.dispatchEvent(new Event('input', {bubbles: true}));
         });
         await see('over their limit'); await page.fill('#text', 'Compare'); await page.press('#text', 'Enter');
         await page.getByLabel('Remove huge.bin').press('Enter'); await page.keyboard.press('Enter');
         await see('a (3).txt', '#work'); return page.locator('[data-chosen] li').count()";
    assert_eq!(tab.run(&format!("{ATTACH} {code}")).await, 0);
    for (path, text) in [("a.txt", "Old"), ("a%20(2).txt", "New"), ("a%20(3).txt", "Newer")] {
        assert_eq!(app.call("GET", &format!("{}/files/{path}", turn.path), "").await.text(), text);
    }
    let twins = "await page.goto('/'); await attach('b.txt', 'One'); await attach('b.txt', 'Two'); await page.fill('[name=text]', 'Go');
         await page.getByText('Start session').click(); await see('Turn 1 finished'); return page.locator('#work a.name').allInnerTexts()";
    assert_eq!(tab.run(&format!("{ATTACH} {twins}")).await, json!(["b (2).txt", "b.txt"]));
}

#[tokio::test]
async fn the_form_shows_every_mistake_and_keeps_or_asks_for_every_field() {
    let (_model, app) = plain_app().await;
    let mut tab = Tab::signed_in(&app, "/").await;
    let code = "await page.fill('[name=targetUrl]', 'http:/x'); await attach('a.txt', 'A');
         await page.getByText('Output schema').click(); await page.fill('[name=outputSchema]', '{\"type\": \"array\"}');
         await page.getByText('Site login').click(); await page.fill('[name=siteUsername]', 'a:b');
         await page.fill('[name=siteCookies]', 'id=sécret'); await page.fill('[name=siteHeaders]', 'secret');
         await page.getByText('Start session').click(); await see('Say what');
         const problems = await page.locator('.problem:not(:empty)').evaluateAll((all) => all.map((it) => `${it.id} ${it.textContent}`));
         const [faults, stored] = [await audit(), await page.evaluate(() => JSON.stringify(sessionStorage))];
         await page.getByRole('link', {name: 'Running'}).click(); await page.waitForURL(/running/); await page.reload();
         await see('give again: a.txt, the cookies, the headers');
         const kept = await page.evaluate(() => ['targetUrl', 'outputSchema', 'siteUsername'].map((name) => document.forms.new[name].value));
         await page.getByLabel('Sign out').click(); await see('Sign in to Errand'); await page.waitForLoadState();
         return {problems, faults, stored, kept, left: await page.evaluate(() => sessionStorage.length)}";
    let seen = tab.run(&format!("{ATTACH} {code}")).await;
    let expected = [
        "problem Say what the agent should do.",
        "problem-target Give a web address",
        "problem-schema The root must be an object schema",
        "problem-user This must not contain a colon.",
        "problem-cookies “id” has a character",
        "problem-headers Write each header",
    ];
    assert_eq!(seen["problems"].as_array().unwrap().len(), expected.len(), "{seen}");
    expected.iter().zip(0..).for_each(|(start, at)| assert_has(&seen["problems"][at], start));
    assert_lacks(&seen["stored"], "cret");
    assert_eq!(
        json!([seen["faults"], seen["kept"], seen["left"]]),
        json!([[], ["http:/x", r#"{"type": "array"}"#, "a:b"], 0])
    );

    let member = Visitor::member(&app).await;
    assert_has(text_of(&member.upload("/", " ", "b.csv", b"1").await.text()), "give again: b.csv");
    let refused = member.post("/", &[("text", "Go"), ("targetUrl", "/pricing"), ("sitePassword", "p")]).await.text();
    assert_eq!(find_all(&refused, r#"id="([\w-]+)" class="problem" role="alert">[^<]"#), ["problem-target"]);
    assert_has(text_of(&refused), "give again: the password");
}

#[tokio::test]
async fn a_form_that_is_posted_twice_acts_once() {
    let (_model, app) = plain_app().await;
    let key = |html: String| find_all(&html, r#"name="idempotencyKey" value="(\w+)""#).pop().unwrap();
    let (link, member) = (app.cli(&["invite", "Ana"]).await, Visitor::stranger(&app));
    let once = key(member.open(&link).await);
    // The answer to the first click never reaches the browser.
    Visitor::stranger(&app).post(&link, &[("idempotencyKey", &once)]).await;
    assert_eq!(member.post(&link, &[("idempotencyKey", &once)]).await.status, 303);
    assert_eq!(Visitor::stranger(&app).post(&link, &[("idempotencyKey", &"x".repeat(40))]).await.status, 410);

    let once = key(member.open("/").await);
    let start =
        async |text| member.post("/", &[("text", text), ("idempotencyKey", &once)]).await.header("location").to_owned();
    let page = start("One").await;
    assert!(start("One").await == page && start("Changed after going back").await != page);

    let once = key(member.open(&page).await);
    let share = async || member.post(&format!("{page}/links"), &[("idempotencyKey", &once)]).await;
    assert_eq!(find_all(&share().await.text(), r"(/guest/\w+)"), find_all(&share().await.text(), r"(/guest/\w+)"));
    let links = format!("{}/links", page.replace("/edit/", "/api/sessions/"));
    assert_eq!(app.call("DELETE", &links, "").await.expect(200)["revoked"], 1);
    assert_eq!(share().await.status, 409);

    let mut tab = Tab::signed_in(&app, "/").await;
    let twice = "await page.fill('[name=text]', 'Two');
         await page.evaluate(() => { document.forms.new.requestSubmit(); document.forms.new.requestSubmit(); });
         await see('Turn 1 finished'); await page.goBack(); await see('Sessions', 'h1 >> xpath=..'); return page.inputValue('[name=text]')";
    assert_eq!(tab.run(twice).await, "");
    assert_eq!(app.get("/api/sessions?q=two").await["sessions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn the_word_of_an_outage_ends_with_it() {
    let (_model, mut app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    app.signal(rustix::process::Signal::KILL).await;
    tab.run("await page.fill('#text', 'Hello'); await page.press('#text', 'Enter'); await see('cannot be reached')")
        .await;
    app.launch().await;
    tab.run("await page.waitForFunction(() => !problem.textContent); await page.press('#text', 'Enter'); await see('Turn 2 finished')")
        .await;
    assert_eq!(settled(&app, &turn).await["queued"], 0);
}

#[tokio::test]
async fn a_draft_too_long_to_keep_is_asked_for_again() {
    let (_model, app) = plain_app().await;
    let mut tab = Tab::signed_in(&app, "/").await;
    let code = "await page.fill('[name=text]', 'An older draft');
         await page.locator('[name=outputSchema]').evaluate((schema) => {
           schema.value = 'x'.repeat(12e6); schema.dispatchEvent(new Event('input', {bubbles: true}));
         });
         await page.goto('/?state=running'); await see('give again: the text'); return page.inputValue('[name=text]')";
    assert_eq!(tab.run(code).await, "");
}
