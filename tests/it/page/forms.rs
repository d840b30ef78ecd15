use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use serde_json::json;

use super::visitor::find_all;
use super::{Visitor, app_replying, ask_colour, finished, ok_schema, plain_app, settled, text_of};
use crate::standin::{Gate, Reply};
use crate::support::{Response, Site, Turn, assert_has, assert_lacks, eventually};

#[track_caller]
fn started(response: &Response) -> Turn {
    assert_eq!(response.status, 303, "{}", text_of(&response.text()));
    let page = response.header("location");
    Turn::new(json!({"sessionId": page.strip_prefix("/edit/").unwrap(), "shareUrl": page}))
}

#[tokio::test]
async fn the_form_starts_a_session_as_it_was_typed() {
    let (_model, app) = plain_app().await;
    let schema = format!("\u{feff}{:#}", ok_schema()).replace('\n', "\r\n");
    let site = Site::receiver().await;
    let typed = format!(" 127.0.0.1:{}/pricing ", site.port);
    let fields = [("text", "One\r\nTwo"), ("targetUrl", &*typed), ("outputSchema", &schema), ("siteOrigin", "")];
    let turn = started(&Visitor::member(&app).await.post("/", &fields).await);
    assert_eq!(settled(&app, &turn).await["deliverable"]["value"], json!({"ok": true}));
    let profile = turn.get(&app, "").await;
    assert_eq!([&profile["targetUrl"], &profile["source"]], [&format!("https://{}", typed.trim()), "web"]);
    assert_eq!(turn.parts(&app, "text").await[0]["text"], "One\nTwo");
}

#[tokio::test]
async fn a_refused_form_comes_back_with_the_error_in_place() {
    let (_model, app) = plain_app().await;
    let member = Visitor::member(&app).await;
    for (field, value, place) in [
        ("outputSchema", "{nope", "problem-schema"),
        ("outputSchema", r#"{"type": "array"}"#, "problem-schema"),
        ("targetUrl", "ftp://files.test", "problem-target"),
        ("sitePassword", "hunter2-secret", "problem-site"),
    ] {
        let response = member.post("/", &[("text", "Keep this"), (field, value)]).await;
        assert_eq!(response.status, 400);
        assert_eq!(find_all(&response.text(), r#"id="([\w-]+)" class="problem" role="alert">[^<]"#), [place]);
        assert_has(response.text(), "Keep this</textarea>");
        assert_lacks(response.text(), "hunter2");
    }
    assert_has(member.post("/", &[("text", " ")]).await.text(), "Say what the agent should do.");
    assert_eq!(app.get("/api/sessions").await["sessions"], json!([]));
}

#[tokio::test]
async fn a_site_login_reaches_the_site_and_never_the_page() {
    let site = Site::start(async |_| "Members only").await;
    let (_model, app) = app_replying([Reply::call("fetch_url", json!({"url": site.url})), Reply::text("Read.")]).await;
    let member = Visitor::member(&app).await;
    let fields = [
        ("text", "Read it"),
        ("targetUrl", &format!("{}/inside", site.url)),
        ("siteUsername", "ana"),
        ("sitePassword", "secret-1"),
        ("siteCookies", "a=secret-2; b=secret=3"),
        ("siteHeaders", "X-Stage: secret-4\r\n\r\n"),
    ];
    let turn = started(&member.post("/", &fields).await);
    let hit = site.wait_for(1).await.remove(0);
    let sent = ["authorization", "cookie", "x-stage"].map(|name| hit.header(name));
    assert_eq!(sent, ["Basic YW5hOnNlY3JldC0x", "a=secret-2; b=secret=3", "secret-4"]);
    settled(&app, &turn).await;
    assert_lacks(member.open(turn.field("shareUrl")).await, "secret");
}

#[tokio::test]
async fn a_forms_password_becomes_a_secret_and_never_reaches_the_page() {
    let (_model, app) = plain_app().await;
    let member = Visitor::member(&app).await;
    let fields = |key| {
        let sites = ("formSites", "shop.test/login, https://id.test");
        [("text", "Sign in"), sites, ("formPassword", "hidden-5"), ("formTotp", key)]
    };
    let refused = member.post("/", &fields("123456")).await.text();
    assert_has(&refused, "must be the base32 key");
    let turn = started(&member.post("/", &fields("jbsw y3dp")).await);
    settled(&app, &turn).await;
    let page = member.open(turn.field("shareUrl")).await;
    ["password", "code"]
        .iter()
        .for_each(|name| assert_has(&page, &format!("{name} for https://shop.test, https://id.test")));
    assert_lacks(refused + &page, "hidden-5");
}

#[tokio::test]
async fn both_forms_take_files() {
    let (_model, app) = plain_app().await;
    let member = Visitor::member(&app).await;
    let turn = started(&member.upload("/", "Read it", "büdget #1.csv", b"a,b\r\n\xff").await);
    let composer = format!("{}/messages", turn.field("shareUrl"));
    assert_eq!(member.upload(&composer, "And this", "page.html", b"<script>1</script>").await.status, 303);
    assert_eq!(member.upload(&composer, "Nothing chosen", "", b"").await.status, 303);
    settled(&app, &turn).await;

    let links = find_all(&member.open(turn.field("shareUrl")).await, r#"href="([^"]*/files/[^"]*)""#);
    assert_eq!(links.len(), 2);
    assert_has(
        text_of(&member.open(turn.field("shareUrl")).await),
        "Read it büdget #1.csv 6 B read_file büdget #1.csv",
    );
    assert_eq!(member.get(&links[0]).await.bytes, b"a,b\r\n\xff");
    assert!(member.get(&links[1]).await.header("content-security-policy").starts_with("sandbox;"));

    let outside = member.upload(&composer, "Keep this", "../x", b"x").await;
    assert_eq!(outside.status, 400);
    assert_has(outside.text(), "Keep this</textarea>");
    let large = member.upload(&composer, "Large", "huge.bin", &vec![0; (32 << 20) + 1]).await;
    assert_eq!(large.status, 413);
    assert_has(large.text(), "32 MiB at huge.bin");
}

#[tokio::test]
async fn a_question_is_in_the_html_and_the_composer_answers_it() {
    let (model, mut app) = app_replying([ask_colour(), Reply::text("Teal it is.")]).await;
    let turn = app.create(json!({})).await;
    turn.stream(&app).await.until("input.requested").await;
    app.restart().await;
    let (member, page) = (Visitor::member(&app).await, turn.field("shareUrl"));
    let html = member.open(page).await;
    assert_has(text_of(&html), "Which colour? Green Blue");
    assert_has(text_of(&member.open("/").await), "Question Do the task. Via the API Which colour?");
    let input = find_all(&html, r#"name="inputId" value="([^"]*)""#).remove(0);

    let answer = async |text| member.post(&format!("{page}/messages"), &[("text", text), ("inputId", &input)]).await;
    assert_eq!(answer("Teal").await.status, 303);
    turn.end(&app).await;
    assert_eq!(model.requests()[1].results[0].text, "Teal");
    let late = answer("Mauve").await;
    assert_eq!(late.status, 409);
    assert_has(late.text(), "Mauve</textarea>");
    // The answer was a person's, and the message that began the turn still was not.
    let shown = text_of(&late.text());
    assert_has(&shown, "The agent asked Which colour? operator Person Teal Teal it is.");
    assert_eq!(shown.matches("Person").count(), 1);
}

#[tokio::test]
async fn a_message_queues_during_a_turn_and_stop_ends_both() {
    let gate = Gate::new();
    let (_model, app) = app_replying([Reply::text("Slow").held(&gate)]).await;
    let turn = app.create(json!({})).await;
    gate.reached().await;
    let (member, page) = (Visitor::member(&app).await, turn.field("shareUrl"));
    member.post(&format!("{page}/messages"), &[("text", "Then this")]).await;
    assert_has(text_of(&member.open(page).await), "Working operator Person Queued Then this");
    member.post(&format!("{page}/stop"), &[]).await;
    assert_eq!(turn.end(&app).await["outcome"], "cancelled");
    let shown = text_of(&member.open(page).await);
    assert_has(&shown, "Turn 1 stopped");
    assert_has(&shown, "Then this Turn 2 stopped");

    assert_eq!(member.post(&format!("{page}/delete"), &[]).await.header("location"), "/");
    assert_eq!(app.call("GET", &turn.path, "").await.status, 404);
}

#[tokio::test]
async fn a_dropped_webhook_is_sent_again_by_its_button() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let status = move || if seen.load(Ordering::SeqCst) { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
    let (receiver, (_model, app)) = (Site::start(move |_| std::future::ready(status())).await, plain_app().await);
    let callback = json!({"url": format!("{}/?token=hidden", receiver.url), "secret": "whsec_hidden_0123456789", "events": ["run.completed"]});
    let turn = finished(&app, json!({"callback": callback})).await;
    let (member, page) = (Visitor::member(&app).await, turn.field("shareUrl"));
    let retry = eventually(async || find_all(&member.open(page).await, r#"action="([^"]*/retry)""#).pop()).await;
    is_up.store(true, Ordering::SeqCst);
    assert_eq!(member.post(&retry, &[]).await.status, 303);
    let html = eventually(async || Some(member.open(page).await).filter(|html| html.contains("Delivered"))).await;
    assert_lacks(&html, "=hidden");
    assert_lacks(&html, "whsec");
}
