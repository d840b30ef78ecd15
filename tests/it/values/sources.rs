//! Where a value's fields were seen.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use serde_json::{Value, json};

use super::{done, plans, price, price_schema, record, serving, shell};
use crate::page::{Visitor, text_of};
use crate::sessions::each;
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Site, Turn, assert_has, assert_lacks};

async fn sources(app: &App, turn: &Turn, query: &str) -> Value {
    app.get(&format!("{}/sources{query}", turn.field("statusUrl"))).await
}

#[tokio::test]
async fn a_figure_that_no_page_showed_is_marked_everywhere() {
    let (site, receiver) = (plans().await, Site::receiver().await);
    let (_model, app) =
        serving([Reply::text("It is $1000."), price(1000), Reply::text("Sorry: $47."), price(47)]).await;
    let callback = json!({"url": receiver.url, "events": ["run.completed"]});
    let first = app.create(json!({"targetUrl": site.url, "outputSchema": price_schema(), "callback": callback})).await;
    let (end, summary) = (first.end(&app).await, json!({"checked": 2, "seen": 1, "unseen": ["/monthlyUsd"]}));
    for told in [
        &end,
        &first.status(&app).await,
        &first.request_status(&app).await,
        &receiver.wait_for(1).await[0].json()["data"],
    ] {
        assert_eq!((&told["deliverable"]["sources"], &told["reply"]), (&summary, &json!("It is $1000.")));
        assert_eq!(told["warnings"], json!([]));
    }
    let unseen = json!([{"pointer": "/monthlyUsd", "seen": false, "from": null, "excerpt": null}]);
    assert_eq!(sources(&app, &first, "?seen=false").await["sources"], unseen);

    // What an earlier turn saw still counts.
    let second = first.send(&app, "Look again.").await;
    assert_eq!(second.end(&app).await["deliverable"]["sources"], json!({"checked": 2, "seen": 2, "unseen": []}));
    let page = sources(&app, &second, "?limit=1").await;
    let next = sources(&app, &second, &format!("?limit=1&cursor={}", page["nextCursor"].as_str().unwrap())).await;
    assert_eq!((&next["sources"][0]["pointer"], &next["nextCursor"]), (&json!("/monthlyUsd"), &Value::Null));
    assert_has(&next["sources"][0]["excerpt"], "$47 a month");
    assert_has(&next["sources"][0]["from"], &site.url);
    assert_eq!(first.request_status(&app).await["reply"], "It is $1000.");

    let html = Visitor::member(&app).await.open(first.field("shareUrl")).await;
    ["1 of 2 seen", "1000 Not seen", "2 of 2 seen", "read before the first step"]
        .iter()
        .for_each(|part| assert_has(text_of(&html), part));
    assert_has(&html, "$<mark>47</mark> a month");
}

#[tokio::test]
async fn the_models_own_words_are_no_source_however_they_come_back() {
    let site = Site::start(async |hit| format!("You asked for {}. There are 808 of them.", hit.path)).await;
    let work = [
        shell("echo 101"),
        Reply::call("write_file", json!({"path": "a.txt", "content": "202"})),
        shell("echo 303 > b.txt"),
        Reply::call("read_file", json!({"path": "a.txt"})),
        shell("cat b.txt"),
        Reply::call("fetch_url", json!({"url": format!("{}/404404", site.url)})),
        Reply::call("update_plan", json!({"steps": [{"title": "Find 505"}]})),
        Reply::call("read_message", json!({"id": "msg-2"})),
        shell("echo $((300 * 3))"),
        Reply::text("It is 606."),
    ];
    let value = json!({"all": [101, 202, 303, 404404, 505, 606, 0, 808, 900]});
    let (_model, app) = serving(work.into_iter().chain([Reply::json(value)])).await;
    let schema = record(json!({"all": {"type": "array", "items": {"type": "number"}}}));
    let turn = app.create(json!({ "outputSchema": schema })).await;
    turn.value(&app).await;
    let from = each(&sources(&app, &turn, "").await["sources"], "from");
    assert_eq!(
        json!(from),
        json!([null, null, null, null, null, null, null, format!("{}/404404", site.url), "run_shell"])
    );
}

/// Which of `fields` are unseen after that work.
async fn unseen_after(work: Vec<Reply>, mut request: Value, fields: Value) -> Value {
    let (_model, app) = serving(work.into_iter().chain([done(), Reply::json(json!({ "all": fields }))])).await;
    let items = json!({"anyOf": [{"type": "number"}, {"type": "string"}]});
    request["outputSchema"] = record(json!({"all": {"type": "array", "items": items}}));
    let deliverable = app.create(request).await.end(&app).await["deliverable"].take();
    let unseen = deliverable["sources"]["unseen"].as_array().unwrap().iter();
    unseen.map(|pointer| deliverable["value"].pointer(pointer.as_str().unwrap()).unwrap().clone()).collect()
}

#[tokio::test]
async fn errands_own_words_are_no_source() {
    let site = Site::start(async |_| "word ".repeat(111)).await;
    let work = vec![
        Reply::call("fetch_url", json!({"url": site.url, "saveAs": "words.txt"})),
        Reply::call("read_file", json!({"path": "lines.txt", "row": 21, "count": 10})),
        Reply::call("read_file", json!({"path": "lines.txt", "row": 9999})),
    ];
    let files = json!([{"path": "lines.txt", "text": "word\n".repeat(444)}]);
    // The sizes of the two files, the lines that were read, the next, and the last.
    let fields = json!([555, 2220, 21, 30, 31, 444]);
    assert_eq!(unseen_after(work, json!({ "files": files }), fields.clone()).await, fields);
}

#[tokio::test]
async fn of_a_failed_call_only_what_was_printed_or_answered_counts() {
    let site = Site::start(async |_| (StatusCode::GONE, "Ask room 707.")).await;
    let work = vec![
        shell("echo $((6 * 7)); echo line $((8 * 9)) >&2; exit $((4 * 5))"),
        Reply::call("fetch_url", json!({"url": site.url})),
    ];
    assert_eq!(
        unseen_after(work, json!({}), json!([42, 72, 20, 410, 707, "not read"])).await,
        json!([72, 20, "not read"])
    );
}

#[tokio::test]
async fn a_guess_in_an_address_is_an_echo_and_a_scripts_syntax_is_none() {
    let site = Site::start(async |_| Html("<p>You asked for price 1000. It is 47.")).await;
    let url = format!("{}/?q=price%201000", site.url);
    let sizes = "expr ${#a[@]} 2>/dev/null; expr ${#a[0]}";
    let count = Reply::call(
        "run_shell",
        json!({"command": format!("a=({} y); {sizes}", "x".repeat(60)), "timeout_seconds": 60}),
    );
    let work = vec![Reply::call("fetch_url", json!({ "url": url })), count];
    assert_eq!(unseen_after(work, json!({}), json!([1000, 47, 2, 60])).await, json!([1000]));

    let go = Reply::call("browser_execute", json!({"code": format!("await page.goto('{url}')")}));
    assert_eq!(
        unseen_after(vec![go, Reply::call("browser_search", json!({}))], json!({}), json!([1000, 47])).await,
        json!([1000])
    );
}

#[tokio::test]
async fn links_are_read_from_the_address_that_a_redirect_led_to() {
    let shop = Site::start(async |_| Html(r#"<main><p><a href="/team">Team</a></main>"#)).await;
    let moved = format!("{}/plans", shop.url);
    let old = Site::start(move |_| std::future::ready(Redirect::to(&moved).into_response())).await;
    let (right, wrong) = (format!("{}/team", shop.url), format!("{}/team", old.url));
    let work = vec![Reply::call("fetch_url", json!({"url": old.url}))];
    assert_eq!(unseen_after(work, json!({}), json!([right, wrong])).await, json!([wrong]));
}

#[tokio::test]
async fn messages_attachments_and_what_sub_agents_read_count() {
    let site = plans().await;
    let url = site.url.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| {
        match (seen.kind, seen.offers("submit_result"), seen.results.len()) {
            (Kind::Structured, ..) => Reply::json(json!({"all": [11, 22, 1234.5, 47, 33, 44, 55]})),
            (_, true, 0) => Reply::call("fetch_url", json!({ "url": url })),
            (_, true, _) => Reply::call("submit_result", json!({"result": "It costs 44."})),
            (_, _, 0) => Reply::call("spawn_agents", json!({"agents": [{"objective": "Check whether it is 33."}]}))
                .and_call("write_file", json!({"path": "changed.txt", "content": "55"})),
            (_, _, 2) => Reply::call("wait_for_agents", json!({})),
            _ => done(),
        }
    })
    .await;
    let app = App::start(&model).await;
    let files = json!([{"path": "long.txt", "text": format!("{}1.234,50 €", "word ".repeat(9000))}, {"path": "changed.txt", "text": "0"}]);
    let schema = record(json!({"all": {"type": "array", "items": {"type": "number"}}}));
    let fields = json!({"messages": App::messages("We have 11 seats."), "systemPrompt": "At most 22.", "files": files, "subAgents": true, "outputSchema": schema});
    let turn = app.create(fields).await;
    turn.value(&app).await;
    let from = each(&sources(&app, &turn, "").await["sources"], "from");
    assert_eq!(json!(from), json!(["message", "systemPrompt", "long.txt", site.url, null, null, null]));
}

#[tokio::test]
async fn a_quoted_field_gets_one_correction_and_then_fails() {
    let site = plans().await;
    let (model, app) =
        serving([done(), price(1000), price(47), done(), price(1000), price(48), done(), price(1000)]).await;
    let mut schema = price_schema();
    schema["x-source"] = "quoted".into();
    let create =
        async |schema: &Value| app.create(json!({"targetUrl": site.url, "outputSchema": schema})).await.end(&app).await;

    assert_eq!(create(&schema).await["deliverable"]["value"]["monthlyUsd"], 47);
    assert_has(&model.requests_of(Kind::Step)[0].system, "must stand in a page");
    assert_has(model.requests().pop().unwrap().last_user_text(), "/monthlyUsd: x-source: 1000 was not seen");
    let failed = create(&schema).await["deliverable"].take();
    assert_eq!(failed["status"], "failed");
    assert_has(&failed["violations"][0], "48 was not seen");
    assert_has(&failed["rawText"], "48");

    schema["properties"]["monthlyUsd"]["x-source"] = "judged".into();
    assert_eq!(create(&schema).await["deliverable"]["sources"], json!({"checked": 1, "seen": 1, "unseen": []}));
    schema["x-source"] = "Quoted".into();
    assert_has(app.try_create(json!({ "outputSchema": schema })).await.error(400, "invalid_request"), "x-source");
}

#[tokio::test]
async fn an_unread_target_and_invented_evidence_are_warned_of() {
    let site = plans().await;
    let cited = || Reply::json(json!({"plan": "See ev-0123456789, on ev-charging", "monthlyUsd": 47}));
    let (_model, app) =
        serving([done(), cited(), shell(&format!("curl -s {}", site.url)), done(), price(47), done(), price(47)]).await;
    let tools = json!({"exclude": ["browser_search", "fetch_url"]});
    let turn = app.create(json!({"targetUrl": site.url, "outputSchema": price_schema(), "tools": tools})).await;
    let warnings = turn.end(&app).await["warnings"].take();
    assert_eq!(each(&warnings, "code"), ["evidence_not_found", "target_not_read"]);
    assert_has(&warnings, "ev-0123456789");
    assert_lacks(&warnings, "ev-charging");
    assert!(site.hits().is_empty());
    for text in ["Use the shell.", "Again."] {
        assert_eq!(turn.send(&app, text).await.end(&app).await["warnings"], json!([]));
    }
}

#[tokio::test]
async fn the_command_names_what_was_not_seen() {
    let (_model, app) = serving([done(), price(1000)]).await;
    let schema = app.home.path().join("schema.json");
    std::fs::write(&schema, price_schema().to_string()).unwrap();
    let output = app.try_cli(&["run", "Team is $47.", "--schema", schema.to_str().unwrap()]).await;
    assert_has(String::from_utf8_lossy(&output.stderr), "not seen in any source: /monthlyUsd = 1000");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["monthlyUsd"], 1000);
}
