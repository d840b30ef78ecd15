//! Approving, steering and trying again, and a page that says truly what is going on.

use serde_json::json;

use super::{Tab, Visitor, app_replying, database, finished, ok_schema, plain_app, settled};
use crate::standin::{Fault, Gate, Reply};
use crate::support::{App, Site, assert_has, assert_lacks, eventually};

#[tokio::test]
async fn a_member_decides_under_the_exact_arguments_and_a_guest_cannot() {
    let step = Reply::call("write_file", json!({"path": "a.txt", "content": "safe\u{202e}txt"}))
        .and_call("write_file", json!({"path": "b.txt", "content": "x"}));
    let (model, app) = app_replying([step, Reply::text("One of two.")]).await;
    let turn = app.create(json!({"tools": {"approve": ["write_file"]}})).await;
    let id = turn.stream(&app).await.until("approval.requested").await.data["approvalId"].take();
    let (page, guest) = (turn.field("shareUrl"), Visitor::stranger(&app));
    let link = app.post(&format!("{}/links", turn.path), json!({"role": "join"})).await.expect(201);
    guest.get(link["url"].as_str().unwrap()).await;
    assert_has(guest.open(page).await, "A guest cannot decide");
    assert_eq!(
        guest.post(&format!("{page}/approvals/{}", id.as_str().unwrap()), &[("approve", "true")]).await.status,
        403
    );

    let undecided = Visitor::member(&app).await.post(&format!("{page}/approvals/{}", id.as_str().unwrap()), &[]).await;
    assert_eq!(undecided.status, 400);
    let mut tab = Tab::signed_in(&app, page).await;
    let code = r"await see('Approval', '#status'); await see('safe\\u{202e}txt', '#approvals');
         await page.getByLabel('Reason').last().fill('Not b.'); await page.keyboard.press('Control+Enter');
         await page.getByRole('button', {name: 'Approve'}).first().dblclick(); await see('operator approved write_file');
         await page.getByRole('button', {name: 'Refuse'}).press('Enter'); await see('Turn 1 finished');
         await see('operator refused write_file'); return page.evaluate(() => document.activeElement.id)";
    assert_eq!(tab.run(code).await, "text");
    assert_has(model.requests()[1].last_result(), "Not b.");
    assert_eq!(turn.get(&app, "/files").await["files"], json!([{"path": "a.txt", "bytes": 10}]));
}

#[tokio::test]
async fn a_late_reader_has_the_whole_reply_and_send_now_joins_the_turn() {
    let gate = Gate::new();
    let warning = Reply::text("Do NOT delete the files, whatever else you may come to do.").held_midway(&gate);
    let (model, app) = app_replying([warning, Reply::text("Briefly.")]).await;
    let turn = app.create(json!({})).await;
    gate.reached().await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await see('Do NOT delete', '#draft'); await page.reload(); await see('Do NOT delete', '#draft');
         await page.evaluate(() => { draft.replaceChildren(); dispatchEvent(new Event('online')); }); await see('Do NOT delete', '#draft');
         await page.fill('#text', 'Be brief'); await page.getByText('Send now').click(); await see('Before the next step');",
    )
    .await;
    assert_has(Visitor::member(&app).await.open(turn.field("shareUrl")).await, "Do NOT delete");
    gate.open();
    let senders = "await see('Turn 1 finished'); return page.locator('.prompt header b').allInnerTexts()";
    assert_eq!(tab.run(senders).await, json!(["API", "operator"]));
    assert_eq!(model.requests()[1].last_user_text(), "Be brief");
}

#[tokio::test]
async fn a_failure_offers_another_try_and_a_retry_names_the_tools_that_it_lost() {
    let (miss, done) = (Reply::json(json!({"ok": 1})), Reply::text("Done."));
    let invalid = Reply::fault(Fault::Invalid("no luck".into()));
    let replies = [
        done.clone(),
        miss.clone(),
        miss,
        invalid,
        Reply::fault(Fault::Overloaded),
        done,
        Reply::json(json!({"ok": true})),
    ];
    let (_model, app) = app_replying(replies).await;
    let turn =
        finished(&app, json!({"outputSchema": ok_schema(), "tools": {"externalTurnExclude": ["fetch_url"]}})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "const again = page.getByRole('button', {name: 'Try again'});
         await see('what to fix'); await again.click(); await see('Turn 2 errored'); await see('once the cause has passed');
         await again.click(); await see('The turn goes on without fetch_url'); await see('Ready', '#status'); return again.count()";
    assert_eq!(tab.run(code).await, 0);
    // A page of earlier messages that ends in a failure has nothing to try again.
    assert_lacks(
        Visitor::member(&app).await.open(&format!("{}?before=msg-4", turn.field("shareUrl"))).await,
        "/resend",
    );
}

#[tokio::test]
async fn a_stopped_turn_and_its_call_say_so() {
    let (sleep, miss) = (Reply::call("run_shell", json!({"command": "sleep 600"})), Reply::json(json!({"ok": 1})));
    let (_model, app) = app_replying([sleep.clone(), Reply::text("Done."), miss.clone(), miss, sleep]).await;
    let turn = app.create(json!({"outputSchema": ok_schema()})).await;
    turn.stream(&app).await.until("tool.started").await;
    turn.cancel(&app).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "const shown = [await page.innerText('#status'), await page.innerText('.call .aside'), await page.innerText('.card .badge')];
         const failures = await page.getByText('Failed').count(); await page.goto('/');
         return [...shown, await page.innerText('.sessions .badge'), failures]";
    assert_eq!(tab.run(code).await, json!(["Stopped", "Stopped", "Stopped", "Stopped", 0]));
    turn.send(&app, "Go on").await.end(&app).await;
    let failed = "await page.goto('/?deliverable=failed'); return page.locator('.sessions .badge').allInnerTexts()";
    let stopped = app.create(json!({"outputSchema": ok_schema()})).await;
    stopped.stream(&app).await.until("tool.started").await;
    stopped.cancel(&app).await;
    assert_eq!(tab.run(failed).await, json!(["Failed"]));
    assert_eq!(app.get("/api/sessions?deliverable=failed").await["sessions"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_turns_time_leaves_out_its_wait() {
    let gate = Gate::new();
    let (_model, app) = app_replying([Reply::text("Slow.").held(&gate), Reply::text("Quick.")]).await;
    let turn = app.create(json!({})).await;
    turn.send(&app, "Next").await;
    database(&app).execute_batch("UPDATE turns SET accepted_at = accepted_at - 7200000 WHERE turn = 2").unwrap();
    gate.open();
    settled(&app, &turn).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let took = tab.run("return page.innerText('#turn-2-end .tally span >> nth=1')").await;
    assert!(took.as_str().unwrap().ends_with('s'), "{took}");
}

#[tokio::test]
async fn a_row_under_the_pointer_stays_put_and_stays_true() {
    let gate = Gate::new();
    let (_model, app) = app_replying([Reply::text("Slow.").held(&gate), Reply::text("Done.")]).await;
    app.create(json!({})).await;
    gate.reached().await;
    let mut tab = Tab::signed_in(&app, "/").await;
    tab.run("await page.hover('.sessions a'); await see('Running', '.sessions')").await;
    finished(&app, json!({"messages": App::messages("Newer")})).await;
    gate.open();
    assert_eq!(tab.run("await see('Idle', '.sessions'); return page.locator('.sessions li').count()").await, 1);
    tab.run("await page.hover('h1'); await see('Newer', '.sessions')").await;
}

#[tokio::test]
async fn a_list_and_a_guests_page_close_and_say_why() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let link = app.post(&format!("{}/links", turn.path), json!({})).await.expect(201);
    let mut tab = Tab::open(&app).await;
    let enter = "await page.getByRole('button', {name: 'Sign in'}).dblclick(); await page.hover('.sessions a')";
    tab.run(&format!("await page.goto('{}'); {enter}", app.cli(&["invite", "Ana"]).await)).await;
    app.cli(&["people", "revoke", "Ana"]).await;
    tab.run("await see('Your sign-in has ended'); await page.context().clearCookies()").await;
    tab.run(&format!("await page.goto({}); await see('watching as a guest')", link["url"])).await;
    app.call("DELETE", &format!("{}/links", turn.path), "").await.expect(200);
    assert_eq!(tab.run("await see('Your guest link has expired or was revoked'); return audit()").await, json!([]));
}

#[tokio::test]
async fn a_large_value_is_copied_and_a_download_leads_to_signing_in() {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let (_model, app) =
        app_replying([Reply::text("Done."), Reply::json(json!({"text": "word ".repeat(30_000)}))]).await;
    let turn = finished(&app, json!({"outputSchema": schema})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "const [label, copied] = await copy();
         const [saved] = await Promise.all([page.waitForEvent('download'), page.getByText('Download', {exact: true}).click()]);
         await page.goto('/?deliverable=ready'); await page.context().clearCookies();
         await page.evaluate(() => document.querySelector('[href^=\"/deliverables\"]').click());
         await see('Sign in to Errand'); return [label, JSON.parse(copied).text.length, saved.suggestedFilename(), await page.inputValue('[name=next]')]";
    assert_eq!(
        tab.run(code).await,
        json!(["Copied", 150_000, format!("{}-turn-1.json", turn.session_id), "/?deliverable=ready"])
    );
}

#[tokio::test]
async fn on_a_phone_a_refusal_in_the_panel_is_shown_there() {
    let (receiver, (_model, app)) = (Site::receiver().await, plain_app().await);
    let turn = finished(&app, json!({"callback": {"url": receiver.url}, "messages": App::messages("Go")})).await;
    app.post(&format!("{}/links", turn.path), json!({"role": "join"})).await.expect(201);
    // A delivery that ended later would move the panel's controls under the pointer.
    let (member, page) = (Visitor::member(&app).await, turn.field("shareUrl"));
    eventually(async || (!member.open(page).await.contains("Not tried yet")).then_some(())).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "await page.setViewportSize({width: 390, height: 844}); await page.getByRole('button', {name: 'Details'}).click();
         await see('Turn 1 ·', '#deliveries'); await page.getByText('Share with a guest').click();
         await page.getByText('Used 0 of 20 turns').click(); await page.locator('#links [name=maxTurns]').evaluate((turns) => (turns.value = 30));
         await page.getByText('Save', {exact: true}).click(); await see('Used 0 of 30 turns'); const faults = await audit();
         await page.evaluate(() => document.querySelector('[action$=revoke]').setAttribute('action', `${location.pathname}/links/gone/revoke`));
         await page.getByText('Revoke').click(); await see('There is no such link', '#panel'); return faults";
    assert_eq!(tab.run(code).await, json!([]));
}
