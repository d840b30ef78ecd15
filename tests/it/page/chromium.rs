use serde_json::json;

use super::{Tab, app_replying, ask_colour, finished, ideas, plain_app, settled};
use crate::standin::{Dialect, Fault, Gate, Reply, StandIn};
use crate::support::{App, Site, assert_has};

const BLOCKS: &str = "return page.locator('#transcript > *').evaluateAll((all) => all.map((block) => block.id))";

#[tokio::test]
async fn a_turn_streams_in_and_ends_in_a_card() {
    let (start, middle, schema) = (Gate::new(), Gate::new(), ideas::schema());
    let (_model, app) = app_replying([
        Reply::call("write_file", json!({"path": "notes.md", "content": "Three plans"})).held(&start),
        Reply::text("**Early** words. And then a good many words that come last.").held_midway(&middle),
        Reply::value(Dialect::Chat, &schema, &ideas::value()),
    ])
    .await;
    let turn = app.create(json!({"outputSchema": schema})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    // The queued message can only have come by the stream, so the stream is open.
    let queued = turn.send(&app, "Later").await;
    tab.run("await see('Later', '#activity')").await;
    start.open();
    tab.run("await see('Early', '#draft strong'); await page.click('.call summary'); await see('notes.md', '#work')")
        .await;
    middle.open();
    queued.end(&app).await;
    tab.run("await see('Turn 2 errored'); await see('Three plans', '.call')").await;
    assert_eq!(tab.run("return page.getByText('words that come last').count()").await, 1);
    assert_eq!(
        tab.run("return page.locator('.records > li > h3').allInnerTexts()").await,
        json!(["Lead with the annual discount", "Give the Team plan the only filled button"])
    );
    let copied = "const [label, text] = await copy(); return [label, JSON.parse(text)]";
    assert_eq!(tab.run(copied).await, json!(["Copied", ideas::value()]));
    let live = tab.run(BLOCKS).await;
    assert_eq!(tab.run(&format!("await page.reload(); {BLOCKS}")).await, live);
}

#[tokio::test]
async fn a_person_regains_a_tool_and_answers_its_question() {
    let replies = [Reply::text("Headless."), ask_colour(), Reply::text("Going green."), Reply::text("Headless again.")];
    let (model, app) = app_replying(replies).await;
    let turn = finished(&app, json!({"tools": {"externalTurnExclude": ["elicit_user_input"]}})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await see('elicit_user_input', '#regained');
         await page.keyboard.press('/'); await page.keyboard.type('Ask');
         await page.keyboard.press('Shift+Enter'); await page.keyboard.type('me'); await page.keyboard.press('Enter');
         await see('Which colour?'); await see('Question', '#status'); await see('Answer', '#controls');
         await page.getByRole('button', {name: 'Green'}).click();
         await see('Going green.'); await see('Idle', '#status');",
    )
    .await;
    assert_eq!(tab.run("return page.getByLabel('Message').inputValue()").await, "");
    turn.send(&app, "From the backend").await.end(&app).await;
    let offered =
        model.requests().iter().map(|seen| seen.tools.contains(&"elicit_user_input".into())).collect::<Vec<_>>();
    assert_eq!(offered, [false, true, true, false]);
    assert_eq!(model.requests()[1].user_texts.last().unwrap(), "Ask\nme");
    assert_eq!(model.requests()[2].results[0].text, "Green");
    let senders = "await see('Headless again.'); return page.locator('.prompt header b').allInnerTexts()";
    assert_eq!(tab.run(senders).await, json!(["API", "operator", "API"]));
}

#[tokio::test]
async fn a_crash_loses_and_repeats_nothing_and_keeps_scroll_and_draft() {
    let gate = Gate::new();
    let (_model, mut app) = app_replying([
        Reply::text("A paragraph.\n\n".repeat(60)),
        Reply::text("Lost words, cut off by the crash before their end.").held_midway(&gate),
        Reply::text("Said again.").and_call("list_files", json!({})),
        Reply::text("The end."),
    ])
    .await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await page.getByLabel('Message').fill('Go on'); await page.keyboard.press('Enter');
         await see('Lost words', '#draft');
         await page.getByLabel('Message').fill('Half a thought');
         await page.evaluate(() => { scrollTo(0, 300); window.isSamePage = true; });",
    )
    .await;
    app.signal(rustix::process::Signal::KILL).await;
    tab.run("await see('Reconnecting')").await;
    app.launch().await;
    settled(&app, &turn).await;
    let kept = "await see('Turn 2 finished');
                return page.evaluate(() => [isSamePage, scrollY, text.value, draft.textContent, offline.hidden])";
    assert_eq!(tab.run(kept).await, json!([true, 300, "Half a thought", "", true]));
    let live = tab.run(BLOCKS).await;
    assert_eq!(tab.run(&format!("await page.reload(); {BLOCKS}")).await, live);
    assert_eq!(tab.run("return page.getByLabel('Message').inputValue()").await, "Half a thought");
}

#[tokio::test]
async fn a_watching_guest_sees_it_live_and_is_put_out_when_revoked() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let link = app.post(&format!("{}/links", turn.path), json!({"role": "watch"})).await.expect(201);
    let mut tab = Tab::open(&app).await;
    tab.run(&format!("await page.goto({}); await see('watching as a guest')", link["url"])).await;
    turn.send(&app, "A second task").await;
    assert_eq!(tab.run("await see('Turn 2 finished'); return page.locator('form').count()").await, 0);
    app.call("DELETE", &format!("{}/links", turn.path), "").await.expect(200);
    tab.run("await see('Sign in to Errand')").await;
}

#[tokio::test]
async fn the_new_session_form_keeps_its_file_through_an_error_and_stop_works() {
    let gate = Gate::new();
    let (model, app) = app_replying([Reply::text("Slow").held(&gate)]).await;
    let mut tab = Tab::open(&app).await;
    tab.run(&format!(
        "await page.goto('{}'); await page.getByRole('button', {{name: 'Sign in'}}).click(); await see('No sessions yet');
         await page.getByLabel('Prompt', {{exact: true}}).fill('Sum it');
         await page.setInputFiles('input[type=file]', {{name: 'a.csv', mimeType: 'text/csv', buffer: Buffer.from('1,2')}});
         await page.getByText('Output schema').click(); await page.fill('[name=outputSchema]', '{{');
         await page.getByText('Start session').click(); await see('This is not JSON', '#problem-schema');
         await page.fill('[name=outputSchema]', ''); await page.getByText('Start session').click();
         await see('a.csv', '#work');",
        app.cli(&["invite", "Ana"]).await
    ))
    .await;
    gate.reached().await;
    assert_has(model.requests()[0].user_texts.concat(), "a.csv (3 bytes)");
    tab.run("await page.getByRole('button', {name: 'Stop'}).click(); await see('Turn 1 stopped')").await;
    gate.abandoned().await;
}

#[tokio::test]
async fn earlier_messages_load_in_place() {
    let (_model, app) = plain_app().await;
    let messages: Vec<_> = (1..=200).map(|number| App::messages(&format!("Note {number}."))[0].clone()).collect();
    let turn = finished(&app, json!({"messages": messages})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let moved = "await page.evaluate(() => scrollTo(0, 0));
                 const top = async () => (await page.locator('#msg-60').boundingBox()).y, before = await top();
                 await page.getByText('Show earlier messages').click(); await see('Note 1.');
                 return [Math.abs(await top() - before) < 2, await page.locator('.prompt').count()]";
    assert_eq!(tab.run(moved).await, json!([true, 200]));
}

#[tokio::test]
async fn a_form_on_another_site_cannot_post() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let action = format!("{}{}/messages", app.url, turn.field("shareUrl"));
    let form = axum::response::Html(format!("<form method=post action={action}><input name=text value=Hi><button>Go"));
    // Another port of the same host, so the browser does send the cookie.
    let site = Site::start(move |_| std::future::ready(form.clone())).await;
    let mut tab = Tab::signed_in(&app, "/").await;
    tab.run(&format!("await page.goto('{}'); await page.click('button'); await see('Not allowed')", site.url)).await;
    assert_eq!(turn.messages(&app).await.len(), 2);
}

#[tokio::test]
async fn markup_stays_text_in_every_field() {
    const X: &str = r#""'></textarea></title></pre><img class=x src=x onerror=alert(1)>"#;
    let site = Site::start(async |_| X).await;
    let rows =
        json!({"type": "array", "items": {"type": "object", "properties": {X: {"type": "string", "description": X}}}});
    let properties =
        json!({"title": {"type": "string"}, X: {"type": "string", "title": X, "description": X}, "rows": rows});
    let schema = json!({"type": "object", "title": X, "description": X, "properties": properties});
    let value = |text: &str| Reply::value(Dialect::Chat, &schema, &json!({"title": X, X: text, "rows": [{X: X}]}));
    let said = format!("{X}\n\n[a](javascript:alert(1)) ![b](http://pictures.test/b.png)\n\n```{X}\n{X}\n```");
    let file = X.replace('/', "");
    let (gate, miss) = (Gate::new(), Reply::json(json!({"rows": X})));
    let replies = [
        Reply::text(said)
            .and_call("fetch_url", json!({"url": site.url}))
            .and_call("write_file", json!({"path": file, "content": X, X: X}))
            .and_call("update_plan", json!({"steps": [{"title": X}]}))
            .and_call("record_requirements", json!({"requirements": [X]}))
            .held(&gate),
        Reply::call("elicit_user_input", json!({"question": X, "options": [X]})),
        Reply::text(X),
        value("javascript:alert(1)"),
        Reply::text(X),
        value(&format!("https://a.test/{X}")),
        Reply::text(X),
        miss.clone(),
        miss,
        Reply::fault(Fault::Invalid(X.into())),
    ];
    let model = StandIn::replying(Dialect::Chat, replies).await;
    let app = App::start(&model).await;
    let fields = json!({
        "messages": App::messages(X), "userId": X, "metadata": {X: X}, "systemPrompt": X, "outputSchema": schema,
        "targetUrl": format!("https://a.test/?{}", X.replace(' ', "/")),
        "tools": {"exclude": ["fetch_url", "browser_search"], "externalTurnExclude": [format!("mcp_{X}")]},
    });
    let turn = app.create(fields).await;
    app.post(&format!("{}/links", turn.path), json!({"name": X})).await.expect(201);
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let injected = "return page.locator('.x, [onerror], a[href^=javascript], main img:not([src^=\"/\"])').count()";
    gate.open();
    assert_eq!(
        tab.run(&format!("await page.click('.choices button'); await see('Turn 1 finished'); {injected}")).await,
        0
    );
    for _ in 0..3 {
        turn.send(&app, X).await;
    }
    assert_eq!(tab.run(&format!("await see('Turn 4 errored'); {injected}")).await, 0);
    assert_eq!(tab.run(&format!("await page.reload(); {injected}")).await, 0);
    assert_eq!(tab.run("return page.innerText('.answer .plain')").await, X);
    let search = serde_urlencoded::to_string([("q", X), ("userId", X)]).unwrap();
    assert_eq!(
        tab.run(&format!("await page.goto('/?{search}'); await see('onerror', '.sessions'); {injected}")).await,
        0
    );
}

#[tokio::test]
async fn any_markdown_can_be_read_by_keyboard_and_screen_reader() {
    let (wide, long) = ("| Column ".repeat(12), "a line\n".repeat(60));
    let said = format!(
        "## A\n\n#### B\n\n# C\n\n- [x] One\n- [ ] Two\n\n{wide}|\n{}|\n{wide}|\n\n```\n{long}```",
        "|:-:".repeat(12)
    );
    let (_model, app) = app_replying([Reply::text(said)]).await;
    let turn = finished(&app, json!({})).await;
    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    let code = "await page.setViewportSize({width: 390, height: 844});
         return [await audit(), await page.locator('.reply > *').evaluateAll((all) => all.map((it) => it.localName).join(' '))]";
    assert_eq!(tab.run(code).await, json!([[], "h3 h4 h3 ul table pre"]));
}
