use std::sync::atomic::Ordering;

use errand::session::Timestamp;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::slack_standin::SlackApi;
use super::{SECRET, doctor, model, python, sessions, settled_deliveries, sign, slack_headers, vet};
use crate::standin::{Gate, StandIn};
use crate::support::{App, Site, assert_has, assert_lacks, eventually, send, soon};

async fn start(gate: &Gate, more: &[(&str, &str)]) -> (SlackApi, StandIn, App) {
    let (slack, model) = (SlackApi::start().await, model(gate).await);
    let app = App::with(&model, &[&slack.settings(), more].concat()).await;
    (slack, model, app)
}

async fn post_signed(app: &App, body: String, age_seconds: i64) -> crate::support::Response {
    let headers = slack_headers(&body, Timestamp(Timestamp::now().0 - 1000 * age_seconds));
    let headers = headers.each_ref().map(|(name, value)| (*name, value.as_str()));
    send("POST", &format!("{}/relay/slack", app.url), &headers, body).await
}

/// A message of Ana's in the thread `1.1`, but for `fields`.
fn event(ts: &str, text: &str, fields: Value) -> Value {
    let mut event = json!({"type": "message", "channel": "C1", "user": "U1", "ts": ts, "text": text, "thread_ts": (ts != "1.1").then_some("1.1")});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"type": "event_callback", "event_id": format!("Ev{ts}"), "event": event})
}

async fn say(app: &App, ts: &str, text: &str, fields: Value) {
    assert_eq!(post_signed(app, event(ts, text, fields).to_string(), 0).await.status, 200);
}

async fn click(app: &App, user: &str, message: &Value, label: &str) {
    let blocks = message["blocks"].as_array().unwrap();
    let buttons = blocks.iter().find(|block| block["type"] == "actions").unwrap()["elements"].as_array().unwrap();
    let button = buttons.iter().find(|button| button["text"]["text"] == label).unwrap();
    let message = json!({"ts": "9.9", "thread_ts": message["thread_ts"], "blocks": blocks});
    let payload = json!({"type": "block_actions", "user": {"id": user}, "channel": {"id": "C1"}, "message": message, "actions": [button]});
    let form = serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap();
    assert_eq!(post_signed(app, form, 0).await.status, 200);
}

async fn turn_count(app: &App) -> usize {
    let path = format!("/api/sessions/{}/messages", sessions(app).await[0]["sessionId"].as_str().unwrap());
    app.get(&path).await["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "user").count()
}

#[tokio::test]
async fn a_thread_is_a_session_and_a_repeated_event_is_one_turn() {
    let (slack, _model, mut app) = start(&Gate::new(), &[]).await;
    say(&app, "0.1", "Not for the bot.", json!({"thread_ts": null})).await;
    say(&app, "0.2", "<@UBOT> from a bot", json!({"bot_id": "B1"})).await;
    tokio::join!(
        say(&app, "1.1", "<@UBOT> Go.", json!({})),
        say(&app, "1.1", "<@UBOT> Go.", json!({"type": "app_mention"}))
    );
    let result = slack.posted("two").await;
    assert_eq!([&result["channel"], &result["thread_ts"]], ["C1", "1.1"]);
    assert_eq!(
        result["blocks"][0]["text"],
        json!({"type": "mrkdwn", "text": "Done, &lt;!here&gt; &lt;@U9&gt; @ana: *two* plans.", "verbatim": true})
    );
    assert_eq!([&result["unfurl_links"], &result["unfurl_media"]], [false, false]);
    let listed = sessions(&app).await;
    assert_eq!(
        (listed.len(), [&listed[0]["source"], &listed[0]["userId"]]),
        (1, [&json!("slack"), &json!("slack:U1")])
    );
    assert_has(result.to_string(), &format!("/edit/{}", listed[0]["sessionId"].as_str().unwrap()));

    let files = json!({"subtype": "file_share", "files": [{"name": "note.txt", "url_private_download": format!("{}/files/note.txt", slack.site.url)}]});
    say(&app, "1.2", "Long.", json!({})).await;
    say(&app, "1.3", "Read.", files.clone()).await;
    slack.posted("from Slack").await;
    app.restart().await;
    say(&app, "1.1", "<@UBOT> Go.", json!({})).await;
    say(&app, "1.3", "Read.", files).await;
    assert_eq!(turn_count(&app).await, 3);
    vet("blocks", "", slack.calls("chat.postMessage").into()).await;
}

#[tokio::test]
async fn only_a_fresh_signature_passes() {
    let (_slack, _model, app) = start(&Gate::new(), &[]).await;
    let body = json!({"type": "url_verification", "challenge": "abc"}).to_string();
    assert_eq!(post_signed(&app, body.clone(), 0).await.text(), "abc");
    assert_eq!(post_signed(&app, body.clone(), 400).await.status, 401);
    let time = (Timestamp::now().0 / 1000).to_string();
    let signature = format!("v0={}", sign(&format!("v0:{time}:{body}")));
    let headers = [("x-slack-request-timestamp", &*time), ("x-slack-signature", &signature)];
    assert_eq!(send("POST", &format!("{}/relay/slack", app.url), &headers, format!("{body} ")).await.status, 401);
    vet("signature", SECRET, json!({"body": body, "timestamp": time, "signature": signature})).await;

    let off = App::without_model(&[]).await;
    assert_eq!(post_signed(&off, body, 0).await.status, 404);
    assert_has(
        off.try_create(json!({"callback": {"url": "slack://C1"}})).await.error(400, "invalid_request"),
        "not configured",
    );
}

#[tokio::test]
async fn questions_and_approvals_are_buttons_that_act_once() {
    let (slack, _model, app) =
        start(&Gate::new(), &[("ERRAND_RELAY_SESSION", r#"{"tools": {"approve": ["write_file"]}}"#)]).await;
    say(&app, "1.1", "Ask.", json!({"channel_type": "im"})).await;
    let question = slack.posted("Which?").await;
    click(&app, "UGUEST", &question, "Red").await;
    click(&app, "U1", &question, "Blue").await;
    assert_has(slack.posted("Got:").await.to_string(), "Blue");
    assert_lacks(slack.called("chat.update", "Ana answered: Blue").await.to_string(), "button");
    click(&app, "U1", &question, "Red").await;
    slack.called("chat.postEphemeral", "no longer open").await;

    say(&app, "2.1", "<@UBOT> Write.", json!({"thread_ts": null})).await;
    let approval = slack.posted("needs approval").await;
    assert_has(approval.to_string(), "a.txt");
    click(&app, "U1", &approval, "Approve").await;
    let file = format!("/api/sessions/{}/files/a.txt", sessions(&app).await[0]["sessionId"].as_str().unwrap());
    eventually(async || (app.call("GET", &file, "").await.text() == "x").then_some(())).await;
    vet("blocks", "", [slack.calls("chat.postMessage"), slack.calls("chat.update")].concat().into()).await;
}

#[tokio::test]
async fn work_shows_progress_and_stops_by_button_or_word() {
    let gate = Gate::new();
    let (slack, _model, app) = start(&gate, &[]).await;
    say(&app, "1.1", "<@UBOT> Wait.", json!({})).await;
    slack.called("chat.update", "list_files").await;
    let working = slack.posted("Working").await;
    click(&app, "U1", &working, "Stop").await;
    slack.posted("Stopped.").await;
    slack.called("chat.delete", "9.1").await;

    say(&app, "1.2", "Wait.", json!({})).await;
    click(&app, "U1", &working, "Stop").await;
    slack.called("chat.postEphemeral", "already ended").await;
    say(&app, "1.3", "stop", json!({})).await;
    let stops =
        async || slack.calls("chat.postMessage").iter().filter(|call| call.to_string().contains("Stopped.")).count();
    eventually(async || (stops().await == 2).then_some(())).await;
}

#[tokio::test]
async fn an_acknowledged_event_gets_its_reply_through_a_kill_and_a_rate_limit() {
    let gate = Gate::new();
    let (slack, _model, mut app) = start(&gate, &[]).await;
    say(&app, "1.1", "<@UBOT> Wait.", json!({})).await;
    slack.posted("Working").await;
    app.crash_and_restart().await;
    slack.is_throttled.store(true, Ordering::SeqCst);
    gate.open();
    let all = settled_deliveries(&app).await;
    slack.posted("Late.").await;
    slack.called("chat.delete", "9.1").await;
    let attempts: Vec<_> = all.iter().flat_map(|it| it["attempts"].as_array().unwrap()).collect();
    assert!(attempts.iter().any(|attempt| attempt["durationMs"].as_u64().unwrap() >= 1000), "{attempts:?}");
}

#[tokio::test]
async fn guests_outsiders_and_floods_are_turned_away() {
    let (slack, _model, mut app) = start(&Gate::new(), &[("ERRAND_RELAY_TURNS_PER_HOUR", "1")]).await;
    for user in ["UGUEST", "UOTHER"] {
        say(&app, "1.1", "<@UBOT> Go.", json!({"user": user})).await;
        assert_has(&slack.called("chat.postEphemeral", user).await["text"], "only full members");
    }
    say(
        &app,
        "0.1",
        "<@UBOT> Read.",
        json!({"files": [{"name": "x", "url_private_download": format!("{}/x", app.url)}]}),
    )
    .await;
    slack.posted("is not stored in Slack").await;
    assert_eq!(sessions(&app).await.len(), 0);
    say(&app, "1.1", "<@UBOT> Go.", json!({})).await;
    say(&app, "1.2", "More.", json!({})).await;
    slack.posted("within an hour").await;

    app.set("ERRAND_RELAY_ALLOW_GUESTS", "true");
    app.restart().await;
    say(&app, "2.1", "<@UBOT> Go.", json!({"user": "UGUEST", "thread_ts": null})).await;
    assert_eq!(sessions(&app).await.len(), 2);
}

#[tokio::test]
async fn a_reply_that_arrived_just_before_a_kill_is_not_posted_again() {
    let (slack, _model, mut app) = start(&Gate::new(), &[]).await;
    *slack.answers.withheld.lock() = Some("two");
    say(&app, "1.1", "<@UBOT> Go.", json!({"user": "UGRID"})).await;
    slack.posted("two").await;
    app.crash_and_restart().await;
    settled_deliveries(&app).await;
    slack.called("chat.delete", "9.1").await;
    assert_eq!(slack.calls("chat.postMessage").len(), 2);
}

#[tokio::test]
async fn what_is_no_task_starts_nothing_and_a_failed_download_is_asked_for_again() {
    let (slack, _model, app) = start(&Gate::new(), &[]).await;
    app.call("PUT", "/api/tasks/prices", json!({"prompt": "{{plan}}?"}).to_string()).await.json();
    let cases = [("Stop", "in the thread of"), ("", "what to do"), ("run prices plan=Team plus", "not “plus”")];
    for (index, (text, why)) in cases.into_iter().enumerate() {
        say(&app, &format!("2.{index}"), &format!("<@UBOT> {text}"), json!({"thread_ts": null})).await;
        slack.posted(why).await;
    }
    let files = json!({"files": [{"name": "x", "url_private_download": format!("{}/files/busy", slack.site.url)}]});
    assert_eq!(post_signed(&app, event("1.1", "<@UBOT> Read.", files).to_string(), 0).await.status, 503);
    assert_eq!(sessions(&app).await.len(), 0);
}

#[tokio::test]
async fn a_session_of_the_api_is_approved_in_its_channel_with_nothing_hidden() {
    let (slack, _model, app) = start(&Gate::new(), &[]).await;
    let callback = json!({"url": "slack://C1", "events": ["approval.requested", "run.completed"]});
    app.create(json!({"messages": App::messages("Hide."), "tools": {"approve": ["write_file"]}, "callback": callback}))
        .await;
    let approval = slack.posted("needs approval").await;
    assert_has(approval["blocks"][0]["text"]["text"].as_str().unwrap(), r"x\u{202e}y");
    click(&app, "U1", &approval, "Refuse").await;
    assert_has(slack.posted("Got:").await, "refused");
}

#[tokio::test]
async fn socket_mode_acknowledges_and_moves_to_a_new_socket() {
    // Installed first, since the server replaces a socket that is silent for long.
    python().await;
    let (slack, _model, app) =
        start(&Gate::new(), &[("SLACK_APP_TOKEN", "xapp-test"), ("SLACK_SIGNING_SECRET", "")]).await;
    let mut old = slack.accept().await;
    old.deliver("e1", event("1.1", "<@UBOT> Go.", json!({}))).await;
    assert_eq!(sessions(&app).await.len(), 1);
    old.send(json!({"type": "disconnect", "reason": "warning"})).await;
    let mut new = slack.accept().await;
    old.deliver("e2", event("1.2", "More.", json!({}))).await;
    drop(old);
    new.deliver("e3", event("1.3", "Ask.", json!({}))).await;
    slack.posted("Which?").await;
    assert_has(doctor(&app, "slack").await, r#"signed in as "errand" of "Acme"; events come by Socket Mode"#);

    // The stand-in speaks as Slack's own SDK expects.
    let url = format!("{}/", slack.site.url);
    tokio::join!(vet("socket", &url, json!(null)), async {
        slack.accept().await.deliver("e4", event("1.1", "", json!({}))).await
    });
}

#[tokio::test]
async fn a_saved_task_is_named_and_its_schedule_posts_only_changes() {
    let (slack, _model, app) = start(&Gate::new(), &[]).await;
    let task = |word: &str, schedule: Value| {
        let schema = json!({"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]});
        let inputs = json!([{"key": "team", "values": {"plan": word}}]);
        json!({"prompt": "Price of {{plan}}?", "outputSchema": schema, "inputs": inputs, "callback": {"url": "slack://C7"}, "schedule": schedule}).to_string()
    };
    app.call("PUT", "/api/tasks/prices", task("cheap", json!(null))).await.json();
    say(&app, "1.1", "<@UBOT> run prices plan=\"a dear one\"", json!({})).await;
    assert_has(slack.posted("*price:* 12").await, "*Not seen in any source:* price");

    let every_second = json!({"cron": "* * * * * *"});
    app.call("PUT", "/api/tasks/prices", task("cheap", every_second.clone())).await.json();
    let completed = async || {
        app.get("/api/batches").await["batches"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["status"] == "completed")
            .count()
    };
    eventually(async || (completed().await >= 2).then_some(())).await;
    app.call("PUT", "/api/tasks/prices", task("dear", every_second)).await.json();
    let news = slack.posted("price: 9 → 12").await;
    assert_eq!((&news["channel"], news.get("thread_ts")), (&json!("C7"), None));
    assert_eq!(slack.calls("chat.postMessage").iter().filter(|call| call["channel"] == "C7").count(), 1);
}

#[tokio::test]
async fn a_named_task_takes_no_comma_into_a_value_and_no_value_twice() {
    let (slack, model, app) = start(&Gate::new(), &[]).await;
    app.call("PUT", "/api/tasks/prices", json!({"prompt": "Price of {{plan}} in {{region}}?"}).to_string())
        .await
        .json();
    say(&app, "1.1", "<@UBOT> run prices plan=Team, region=EU", json!({})).await;
    slack.posted("plans").await;
    assert!(model.requests().pop().unwrap().mentions("Price of Team in EU?"));
    say(&app, "2.1", "<@UBOT> run prices plan=Team region=EU plan=Pro", json!({"thread_ts": null})).await;
    slack.posted("and not “plan=Pro”").await;
}

#[tokio::test]
async fn socket_mode_goes_through_the_proxy() {
    let api = Site::start(async |_| axum::Json(json!({"ok": true, "url": "ws://slack.test/link?ticket=1"}))).await;
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let tokens = [("SLACK_BOT_TOKEN", "xoxb-test"), ("SLACK_APP_TOKEN", "xapp-test")];
    let _app =
        App::without_model(&[tokens, [("ERRAND_SLACK_URL", &api.url), ("HTTPS_PROXY", &address)]].concat()).await;

    let (mut stream, mut head) = (BufReader::new(soon(proxy.accept()).await.unwrap().0), String::new());
    while soon(stream.read_line(&mut head)).await.unwrap() > 2 {}
    assert_has(head, "CONNECT slack.test:80 HTTP/1.1");
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    soon(tokio_tungstenite::accept_async(stream)).await.unwrap();
}
