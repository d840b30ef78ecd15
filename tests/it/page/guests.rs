use serde_json::{Value, json};

use super::visitor::find_all;
use super::{Tab, Visitor, app_replying, finished, plain_app, settled, text_of};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, Site, Turn, assert_has, assert_lacks, eventually};

async fn guest(app: &App, turn: &Turn, asked: Value) -> (Visitor, Value) {
    let (link, visitor) = (app.post(&format!("{}/links", turn.path), asked).await.expect(201), Visitor::stranger(app));
    assert_eq!(visitor.get(link["url"].as_str().unwrap()).await.header("location"), turn.field("shareUrl"));
    (visitor, link)
}

#[tokio::test]
async fn a_watcher_reads_one_session_and_changes_nothing() {
    let ((_model, app), receiver) = (plain_app().await, Site::receiver().await);
    let private = json!({
        "systemPrompt": "private-prompt",
        "metadata": {"account": "private-account"},
        "callback": {"url": format!("{}/private-hook", receiver.url), "secret": "whsec_0123456789abcdef"},
    });
    let (turn, other) = (finished(&app, private).await, finished(&app, json!({})).await);
    let (page, (watcher, link)) = (turn.field("shareUrl"), guest(&app, &turn, json!({})).await);
    assert_eq!(link["role"], "watch");
    let html = watcher.open(page).await;
    assert_has(&html, "Done.");
    for hidden in ["private-", "<form", "run.completed", &other.session_id] {
        assert_lacks(&html, hidden);
    }
    assert!(!watcher.is_let_in("/").await && !watcher.is_let_in(other.field("shareUrl")).await);
    for route in ["messages", "stop", "delete", "links", "links/x/revoke", "deliveries/x/retry"] {
        assert_eq!(watcher.post(&format!("{page}/{route}"), &[("text", "Hi")]).await.status, 403, "{route}");
    }

    assert_eq!(turn.get(&app, "/links").await["links"][0]["id"], link["id"]);
    let own = format!("{}/links/{}", turn.path, link["id"].as_str().unwrap());
    assert_eq!(app.call("DELETE", &own, "").await.expect(200)["revoked"], 1);
    app.call("DELETE", &own, "").await.error(404, "not_found");
    assert!(!watcher.is_let_in(page).await);
    assert_eq!(watcher.get(link["url"].as_str().unwrap()).await.status, 410);
}

#[tokio::test]
async fn a_guest_who_joins_is_a_person_until_the_link_ends() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let (page, (joiner, _)) =
        (turn.field("shareUrl"), guest(&app, &turn, json!({"role": "join", "name": "Kim"})).await);
    assert_eq!(joiner.post(&format!("{page}/messages"), &[("text", "And more")]).await.status, 303);
    settled(&app, &turn).await;
    assert_has(text_of(&joiner.open(page).await), "Kim Person");
    assert_eq!(joiner.post(&format!("{page}/links"), &[("role", "join")]).await.status, 403);
    app.call("DELETE", &format!("{}/links", turn.path), "").await.expect(200);
    assert!(!joiner.is_let_in(page).await);

    let brief = app.post(&format!("{}/links", turn.path), json!({"expiresInSeconds": 1.0})).await.expect(201);
    eventually(async || (joiner.get(brief["url"].as_str().unwrap()).await.status == 410).then_some(())).await;
}

#[tokio::test]
async fn links_follow_the_rights_of_whoever_made_them() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let (links, key) = (format!("{}/links", turn.path), app.cli(&["keys", "create", "backend", "--api-only"]).await);
    app.call_as(&key, "POST", &links, r#"{"role": "join"}"#).await.error(403, "forbidden");
    assert!(app.post(&links, json!({"role": "own"})).await.error(400, "invalid_request").starts_with("role: "));
    for body in [r#"{} "expiresInSeconds": 60}"#, r#"["join", null, null]"#] {
        assert_has(app.call("POST", &links, body).await.error(400, "invalid_request"), "body: ");
    }
    let by_key = app.call_as(&key, "POST", &links, "").await.expect(201)["url"].as_str().unwrap().to_owned();

    let person = Visitor::stranger(&app);
    person.post(&app.cli(&["invite", "Ana"]).await, &[]).await;
    let made = person.post(&format!("{}/links", turn.field("shareUrl")), &[("role", "join")]).await.text();
    let by_person = find_all(&made, &format!(r"{}(/guest/\w+)", app.url)).remove(0);

    for (link, revoke) in [(by_key, ["keys", "revoke", "backend"]), (by_person, ["people", "revoke", "Ana"])] {
        assert_eq!(Visitor::stranger(&app).get(&link).await.status, 303);
        app.cli(&revoke).await;
        assert_eq!(Visitor::stranger(&app).get(&link).await.status, 410);
    }
}

#[tokio::test]
async fn children_are_listed_and_their_pages_are_read_only() {
    let model = StandIn::scripted(Dialect::Chat, |seen| {
        match (seen.tools.contains(&"submit_result".into()), seen.results.len()) {
            (true, _) => Reply::call("submit_result", json!({"result": "Three plans."})),
            (false, 0) => Reply::call("spawn_agents", json!({"agents": [{"objective": "Count the plans"}]})),
            (false, 1) => Reply::call("wait_for_agents", json!({})),
            _ => Reply::text("Done."),
        }
    });
    let model = model.await;
    let app = App::start(&model).await;
    let turn = finished(&app, json!({"subAgents": true})).await;
    let (joiner, _) = guest(&app, &turn, json!({"role": "join"})).await;
    let html = joiner.open(turn.field("shareUrl")).await;
    assert_has(text_of(&html), "Sub-agents 1 Count the plans Done");
    let child = find_all(&html, r#"class="name" href="(/edit/session-\w+)""#).remove(0);
    let html = joiner.open(&child).await;
    assert_has(&html, "Parent agent");
    assert_lacks(&html, "<textarea");
    assert_eq!(joiner.post(&format!("{child}/messages"), &[("text", "Hi")]).await.status, 409);
}

#[tokio::test]
async fn a_guest_is_marked_and_gets_files_only_by_choice() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    app.call("PUT", &format!("{}/files/cookies.txt", turn.path), "id=1").await.expect(200);
    let page = turn.field("shareUrl");
    for (asked, status) in [(json!({"role": "join", "name": "operator"}), 403), (json!({"files": true}), 200)] {
        let (visitor, _) = guest(&app, &turn, asked).await;
        assert_eq!(visitor.get(&format!("{page}/files/cookies.txt")).await.status, status);
        assert_eq!(visitor.open(page).await.contains("cookies.txt"), status == 200);
        visitor.post(&format!("{page}/messages"), &[("text", "Hi")]).await;
    }
    settled(&app, &turn).await;
    assert_has(text_of(&Visitor::member(&app).await.open(page).await), "operator Person Guest");
}

#[tokio::test]
async fn page_turns_keep_the_first_limits_and_a_link_its_allowance() {
    let gate = Gate::new();
    let held = gate.clone();
    // Each call costs a dollar.
    let model = StandIn::scripted(Dialect::Chat, move |seen| {
        match seen.last_user_text() {
            "Loop" => Reply::call("list_files", json!({"path": seen.number.to_string()})),
            "Hold" => Reply::text("Done.").held(&held),
            _ => Reply::text("Done."),
        }
        .using(100, 0, 1_000)
    })
    .await;
    let app = App::with(&model, &[("ERRAND_PRICES", "openai-compatible/scripted=0:0:1000")]).await;
    let turn = finished(&app, json!({"limits": {"maxSteps": 3}})).await;
    let composer = format!("{}/messages", turn.field("shareUrl"));
    Visitor::member(&app).await.post(&composer, &[("text", "Loop")]).await;
    assert_eq!(settled(&app, &turn).await["warnings"][0]["code"], "step_limit");

    let (joiner, link) = guest(&app, &turn, json!({"role": "join", "maxTurns": 4, "maxCostUsd": 20})).await;
    let route = format!("{}/links/{}", turn.path, link["id"].as_str().unwrap());
    let say = async |text| joiner.post(&composer, &[("text", text)]).await.status;
    assert_eq!(
        [say("Hold").await, say("Two").await, say("Three").await, say("Four").await, say("Five").await],
        [303, 303, 303, 303, 403]
    );
    gate.reached().await;
    app.call("PATCH", &route, r#"{"maxCostUsd": 1, "maxTurns": 9}"#).await.expect(200);
    gate.open();
    // The turns that were queued already find the money gone.
    assert_has(&settled(&app, &turn).await["error"], "allowance");
    assert_eq!(
        (say("Five").await, &turn.get(&app, "/links").await["links"][0]["used"]),
        (403, &json!({"turns": 4, "costUsd": 1.0}))
    );
    app.call("PATCH", &route, r#"{"maxCostUsd": 20}"#).await.expect(200);
    assert_eq!(say("Five").await, 303);
    assert_eq!(settled(&app, &turn).await["turnState"], "idle");
}

#[tokio::test]
async fn a_link_made_on_the_page_marks_its_guest_and_gives_files_only_when_ticked() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({"files": [{"path": "cookies.txt", "text": "id=1"}]})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "const links = [];
         for (const withFiles of [false, true]) {
           await page.getByText('Share with a guest').press('Enter'); await page.fill('[name=name]', 'operator');
           await page.selectOption('[name=role]', 'join'); if (withFiles) await page.press('[name=files][type=checkbox]', 'Space');
           await page.getByText('Make a link').press('Enter'); await see('Your guest link'); links.push(await page.innerText('#address'));
           await page.getByText('Back to the session').press('Enter'); await see('Turn 1 finished');
         }
         await page.fill('#text', 'From the team'); await page.press('#text', 'Enter'); await see('Turn 2 finished');
         // An open page that found its sign-in gone would leave for the sign-in form, in place of the link.
         await page.goto('about:blank'); await page.context().clearCookies();
         const files = [];
         for (const link of links.reverse()) {
           await page.goto(link); await see('Turn 2 finished'); files.push(await page.locator('#work a.name').count());
         }
         await page.fill('#text', 'From outside'); await page.press('#text', 'Enter'); await see('Turn 3 finished');
         return [files, await page.locator('.prompt header').evaluateAll((all) => all.map((it) => it.querySelector('.badge')?.textContent ?? ''))]";
    assert_eq!(tab.run(code).await, json!([[1, 0], ["", "", "Guest"]]));
}

#[tokio::test]
async fn a_guest_can_send_again_only_the_links_own_stopped_message() {
    let gate = Gate::new();
    let (model, app) = app_replying([Reply::text("Slow").held(&gate), Reply::text("Done.")]).await;
    let turn = app.create(json!({})).await;
    gate.reached().await;
    let (page, (joiner, _)) = (turn.field("shareUrl"), guest(&app, &turn, json!({"role": "join"})).await);
    turn.send(&app, "Delete everything").await;
    joiner.post(&format!("{page}/messages"), &[("text", "Mine")]).await;
    turn.cancel(&app).await;
    let buttons = async |visitor: &Visitor| find_all(&visitor.open(page).await, r"/turns/(\d)/resend");
    assert_eq!(buttons(&Visitor::member(&app).await).await, ["2", "3"]);
    assert_eq!(buttons(&joiner).await, ["3"]);
    assert_eq!(joiner.post(&format!("{page}/turns/2/resend"), &[]).await.status, 404);
    assert_eq!(joiner.post(&format!("{page}/turns/3/resend"), &[]).await.status, 303);
    settled(&app, &turn).await;
    assert_has(model.requests()[1].last_user_text(), "Mine");
    assert!(!model.requests()[1].mentions("Delete everything"));
}

#[tokio::test]
async fn revoking_a_link_or_its_maker_ends_its_queued_turns() {
    let gate = Gate::new();
    let (model, app) = app_replying([Reply::text("Slow").held(&gate), Reply::text("Done.")]).await;
    let turn = app.create(json!({})).await;
    let (links, key) = (format!("{}/links", turn.path), app.cli(&["keys", "create", "laptop"]).await);
    let by_key = app.call_as(&key, "POST", &links, r#"{"role": "join"}"#).await.expect(201);
    let ((first, link), second) = (guest(&app, &turn, json!({"role": "join"})).await, Visitor::stranger(&app));
    second.get(by_key["url"].as_str().unwrap()).await;
    let (kept, _) = guest(&app, &turn, json!({"role": "join"})).await;
    for (visitor, text) in [(first, "Revoked"), (second, "Revoked"), (kept, "Kept")] {
        assert_eq!(visitor.post(&format!("{}/messages", turn.field("shareUrl")), &[("text", text)]).await.status, 303);
    }
    app.call("DELETE", &format!("{links}/{}", link["id"].as_str().unwrap()), "").await.expect(200);
    app.cli(&["keys", "revoke", "laptop"]).await;
    gate.open();
    settled(&app, &turn).await;
    assert_eq!(Vec::from_iter(model.requests().iter().map(|seen| seen.last_user_text())), ["Do the task.", "Kept"]);
    assert!(!model.requests()[1].mentions("Revoked"));
}
